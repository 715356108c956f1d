"""A short text that takes a thread to the end of its module, found by A* and remembered."""

import functools
import heapq
import itertools
from collections.abc import Generator, Iterator
from typing import Any

from fsm_guide.runtime.budget.arcs import Arcs, Bounds
from fsm_guide.runtime.budget.configs import (
    NO_COMPLETION,
    Completion,
    Config,
    after,
    chain,
    least_of,
    with_new_hash,
)
from fsm_guide.runtime.budget.routes import Routes
from fsm_guide.runtime.kernels.distances import FAR, MAX_COMPLETION
from fsm_guide.tables import layout

_MAX_EFFORT = 1_000_000  # Arcs that one completion may try, with those of the ones that it needs.
_BYTES_PER_EFFORT = 64
_MAX_REMEMBERED = 2**26  # Bytes.
_OVERHEAD = 256  # Of remembering one completion.

_Search = Generator[Config, Completion, Completion]  # Asks for other completions on its way.
# In a queue: estimate, tie-break, cost so far, configuration, callees still to be ended, path.
_Entry = tuple[int, int, int, Config, tuple[Config, ...], Any]


class Completions:
    """A completion depends on its configuration alone, not on those found before it."""

    def __init__(self, arcs: Arcs) -> None:
        self.arcs = arcs
        self._known: dict[Config, Completion] = {}
        self._n_bytes = 0
        self._routes = functools.cache(functools.partial(Routes, arcs))
        self._members: dict[tuple[int, int], Completion] = {}  # By hub and bit: its best route.

    def of(self, config: Config) -> Completion:
        """Return NO_COMPLETION if there is none, or if it is too long or too hard to find."""
        if self._n_bytes > _MAX_REMEMBERED:
            self._known, self._n_bytes = {}, 0
        known = self._known
        if config in known:
            return known[config]
        # Recursion would follow the schema's nesting, so searches wait on a stack of our own.
        effort, first_bytes = itertools.count(0, -1), self._n_bytes
        searches = {config: self._search(config, effort)}
        failed: set[Config] = set()  # Perhaps only for want of a search that is still going on.
        answer: Any = None
        while searches:
            if (self._n_bytes - first_bytes) // _BYTES_PER_EFFORT - next(effort) > _MAX_EFFORT:
                return known.setdefault(config, NO_COMPLETION)
            current = next(reversed(searches))
            try:
                asked = searches[current].send(answer)
            except StopIteration as stop:
                del searches[current]
                answer = stop.value
                if answer is NO_COMPLETION and searches:
                    failed.add(current)
                else:
                    answer = known.setdefault(current, answer)
                    self._n_bytes += len(answer.text) + _OVERHEAD
                    failed.clear()
                continue
            answer = NO_COMPLETION if asked in searches or asked in failed else known.get(asked)
            if answer is None:
                searches[asked] = self._search(asked, effort)
        return known[config]

    def _search(self, start: Config, effort: Iterator[int]) -> _Search:
        arcs = self.arcs
        bounds, least = arcs.bounds_of(start.state), arcs.least_of(start.state)
        if least == FAR:
            return NO_COMPLETION
        if arcs.is_easy[arcs.ordinal(start.state)]:
            if start != (plain := Config(start.state)):
                return (yield plain)
            return Completion(least, arcs.easy_text(start.state))
        if (count := bounds.clip(start.count)) != start.count:
            return (yield start._replace(count=count))
        if bounds.floor - start.count > MAX_COMPLETION:
            return NO_COMPLETION
        if first := self._member_ahead(start, bounds):
            completion = yield from self._through_members(start, first, self._routes(bounds.hub))
            if completion is not NO_COMPLETION:
                return completion
        # A member or a key that nothing asks for comes last, or all subsets would be tried.
        completion = yield from self._best_first(start, False, effort)
        if completion is NO_COMPLETION:
            return (yield from self._best_first(start, True, effort))
        return completion

    def _member_ahead(self, config: Config, bounds: Bounds) -> int:
        if not (bounds.hub and bounds.required & ~config.marked):
            return 0
        return self._routes(bounds.hub).member_ahead(config)

    def _through_members(self, start: Config, first: int, routes: Routes) -> _Search:
        """Finish the member `first`, write all the other missing ones, and then end."""
        missing = [first, *(bit for bit in routes.to if not bit & (start.marked | first))]
        pieces = []
        for bit in missing:
            if (best := self._members.get((routes.hub, bit))) is None:
                best, is_final = NO_COMPLETION, True
                for estimate, completion, callees in routes.to[bit]:
                    if estimate < best.cost:
                        for callee in callees:
                            completion = chain(completion, (yield callee))
                        best = min(best, completion)
                        is_final &= completion is not NO_COMPLETION
                if is_final:
                    self._members[routes.hub, bit] = best
            pieces.append(best)
        rest = yield start._replace(state=routes.hub, marked=start.marked | sum(missing))
        whole, done = chain(*pieces, rest), routes.starts[start.state]
        if whole is NO_COMPLETION or not whole.text.startswith(done.text):
            return NO_COMPLETION
        return Completion(whole.cost - done.cost, whole.text[len(done.text) :])

    def _best_first(self, start: Config, any_mark: bool, effort: Iterator[int]) -> _Search:
        """`effort` counts down, which also breaks ties in favour of the latest arc."""
        arcs, bounds = self.arcs, self.arcs.bounds_of(start.state)
        visits: dict[object, set[int]] = {}
        queue: list[_Entry] = [(0, 0, 0, start, (), None)]
        while queue:
            _, _, cost, config, callees, path = heapq.heappop(queue)
            if callees:
                for callee in callees:
                    completion = yield callee
                    cost, path = cost + completion.cost, (path, completion.text)
                if cost < FAR:
                    entry = cost + arcs.least_of(config.state), next(effort), cost, config, (), path
                    heapq.heappush(queue, entry)
                continue
            has_marked = config.marked != start.marked or config.used_keys != start.used_keys
            has_counted = start.count < min(config.count, bounds.floor)
            has_arrived = has_marked or has_counted or arcs.is_easy[arcs.ordinal(config.state)]
            if has_arrived or (path and self._member_ahead(config, bounds)):
                # No choice is a dead end, so the other ways can be dropped.
                way = _joined(cost, path)
                if config == start._replace(count=start.count + 1):
                    way, config = self._repeated(way, config)
                if (completion := chain(way, (yield config))) is not NO_COMPLETION:
                    return completion
                continue
            # Of the keys that lead to one state, some may turn out to have been used.
            hashes = visits.setdefault(config[:2], set())
            if config.key_hash in hashes or len(hashes) > len(config.used_keys):
                continue
            hashes.add(config.key_hash)
            for arc in arcs.of(config.state):
                if (order := next(effort)) < -_MAX_EFFORT:
                    return NO_COMPLETION
                if arc.spares and config.used_keys:
                    arc = with_new_hash(config, arc)
                configs = after(arcs, config, arc)
                if configs is None:
                    continue
                new = configs[0].marked & ~config.marked
                if new or configs[0].used_keys != config.used_keys:
                    if not (any_mark or new & bounds.required or config.count < bounds.floor):
                        continue
                spent, step = cost + arc.cost, (path, bytes((arc.byte,)))
                estimate = spent + least_of(arcs, configs)
                heapq.heappush(queue, (estimate, order, spent, configs[0], configs[:0:-1], step))
        return NO_COMPLETION

    def _repeated(self, way: Completion, config: Config) -> tuple[Completion, Config]:
        """Go round a loop that adds one to the count, until that is just below the floor."""
        bounds = self.arcs.bounds_of(config.state)
        last = min(bounds.floor - 1, bounds.ceiling)
        if self.arcs.code[config.state + layout.FLAGS] & layout.LIMITED:
            last = min(last, self.arcs.code[config.state + layout.LIMIT] - 1)
        n = max(last - config.count, 0)
        if way is NO_COMPLETION or len(way.text) * (n + 1) > MAX_COMPLETION:
            return NO_COMPLETION, Config(config.state, bounds.floor)
        config = config._replace(count=config.count + n)
        return Completion(way.cost * (n + 1), way.text * (n + 1)), config


def _joined(cost: int, path: Any) -> Completion:
    pieces = []
    while path:
        path, piece = path
        pieces.append(piece)
    return chain(Completion(cost, b"".join(reversed(pieces))))
