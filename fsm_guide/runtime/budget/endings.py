"""A short text that takes a thread to the end of its module, found by A* and remembered."""

import functools
import heapq
import itertools
from collections.abc import Generator, Iterator
from typing import Any

from fsm_guide.runtime.budget.moves import Bounds, Moves
from fsm_guide.runtime.budget.places import NO_ENDING, Ending, Place, after, chain, least_of
from fsm_guide.runtime.budget.routes import Routes
from fsm_guide.runtime.kernels.distances import FAR, MAX_ENDING
from fsm_guide.tables import layout

_MAX_EFFORT = 1_000_000  # Moves that one ending may try, with those of the endings that it needs.
_BYTES_PER_EFFORT = 64
_MAX_REMEMBERED = 2**26  # Bytes.
_OVERHEAD = 256  # Of remembering one ending.


_Search = Generator[Place, Ending, Ending]  # Asks for the endings of other places on its way.


class Endings:
    """An ending depends on its place alone, not on those that were found before it."""

    def __init__(self, moves: Moves) -> None:
        self.moves = moves
        self._known: dict[Place, Ending] = {}
        self._n_bytes = 0
        self._routes = functools.cache(functools.partial(Routes, moves))
        self._members: dict[tuple[int, int], Ending] = {}  # By hub and bit: the best of its routes.

    def of(self, place: Place) -> Ending:
        """Return NO_ENDING if there is none, or if it is too long or too hard to find."""
        if self._n_bytes > _MAX_REMEMBERED:
            self._known, self._n_bytes = {}, 0
        known = self._known
        if place in known:
            return known[place]
        # Recursion would follow the schema's nesting, so searches wait on a stack of our own.
        effort, first_bytes = itertools.count(0, -1), self._n_bytes
        searches = {place: self._search(place, effort)}
        failed: set[Place] = set()  # Perhaps only for want of a search that is still going on.
        answer: Any = None
        while searches:
            if (self._n_bytes - first_bytes) // _BYTES_PER_EFFORT - next(effort) > _MAX_EFFORT:
                return known.setdefault(place, NO_ENDING)
            current = next(reversed(searches))
            try:
                asked = searches[current].send(answer)
            except StopIteration as stop:
                del searches[current]
                answer = stop.value
                if answer is NO_ENDING and searches:
                    failed.add(current)
                else:
                    answer = known.setdefault(current, answer)
                    self._n_bytes += len(answer.text) + _OVERHEAD
                    failed.clear()
                continue
            answer = NO_ENDING if asked in searches or asked in failed else known.get(asked)
            if answer is None:
                searches[asked] = self._search(asked, effort)
        return known[place]

    def _search(self, start: Place, effort: Iterator[int]) -> _Search:
        moves = self.moves
        bounds, least = moves.bounds_of(start.state), moves.least_of(start.state)
        if least == FAR:
            return NO_ENDING
        if moves.is_easy[moves.ordinal(start.state)]:
            if start != (plain := Place(start.state)):
                return (yield plain)
            return Ending(least, moves.easy_text(start.state))
        if (count := bounds.clip(start.count)) != start.count:
            return (yield start._replace(count=count))
        if bounds.floor - start.count > MAX_ENDING:
            return NO_ENDING
        if first := self._member_ahead(start, bounds):
            ending = yield from self._through_members(start, first, self._routes(bounds.hub))
            if ending is not NO_ENDING:
                return ending
        # A member or a key that nothing asks for comes last, or all subsets would be tried.
        ending = yield from self._best_first(start, False, effort)
        if ending is NO_ENDING:
            return (yield from self._best_first(start, True, effort))
        return ending

    def _member_ahead(self, place: Place, bounds: Bounds) -> int:
        if not (bounds.hub and bounds.required & ~place.marked):
            return 0
        return self._routes(bounds.hub).member_ahead(place)

    def _through_members(self, start: Place, first: int, routes: Routes) -> _Search:
        """Finish the member `first`, write all the other missing ones, and then end."""
        missing = [first, *(bit for bit in routes.to if not bit & (start.marked | first))]
        pieces = []
        for bit in missing:
            if (best := self._members.get((routes.hub, bit))) is None:
                best, is_final = NO_ENDING, True
                for estimate, ending, callees in routes.to[bit]:
                    if estimate < best.cost:
                        for callee in callees:
                            ending = chain(ending, (yield callee))
                        best, is_final = min(best, ending), is_final and ending is not NO_ENDING
                if is_final:
                    self._members[routes.hub, bit] = best
            pieces.append(best)
        rest = yield start._replace(state=routes.hub, marked=start.marked | sum(missing))
        whole, done = chain(*pieces, rest), routes.starts[start.state]
        if whole is NO_ENDING or not whole.text.startswith(done.text):
            return NO_ENDING
        return Ending(whole.cost - done.cost, whole.text[len(done.text) :])

    def _best_first(self, start: Place, any_mark: bool, effort: Iterator[int]) -> _Search:
        """`effort` counts down, which also breaks ties in favour of the latest move."""
        moves, bounds = self.moves, self.moves.bounds_of(start.state)
        visits: dict[object, set[int]] = {}
        # Estimate, tie-break, cost so far, place, callees still to be ended, path.
        queue: list[tuple[int, int, int, Place, tuple[Place, ...], Any]] = [
            (0, 0, 0, start, (), None)
        ]
        while queue:
            _, _, cost, place, callees, path = heapq.heappop(queue)
            if callees:
                for callee in callees:
                    ending = yield callee
                    cost, path = cost + ending.cost, (path, ending.text)
                if cost < FAR:
                    entry = cost + moves.least_of(place.state), next(effort), cost, place, (), path
                    heapq.heappush(queue, entry)
                continue
            has_marked = place.marked != start.marked or place.used_keys != start.used_keys
            has_counted = start.count < min(place.count, bounds.floor)
            is_known = moves.is_easy[moves.ordinal(place.state)]
            if (
                has_marked
                or has_counted
                or is_known
                or (path and self._member_ahead(place, bounds))
            ):
                # No choice is a dead end, so the other ways can be dropped.
                way = _joined(cost, path)
                if place == start._replace(count=start.count + 1):
                    way, place = self._repeated(way, place, bounds)
                if (ending := chain(way, (yield place))) is not NO_ENDING:
                    return ending
                continue
            # Of the keys that lead to one state, some may turn out to have been used.
            hashes = visits.setdefault(place[:2], set())
            if place.key_hash in hashes or len(hashes) > len(place.used_keys):
                continue
            hashes.add(place.key_hash)
            for move in moves.of(place.state):
                if (order := next(effort)) < -_MAX_EFFORT:
                    return NO_ENDING
                places = after(moves, place, move)
                if places is None:
                    continue
                new = places[0].marked & ~place.marked
                if new or places[0].used_keys != place.used_keys:
                    if not (any_mark or new & bounds.required or place.count < bounds.floor):
                        continue
                spent, step = cost + move.cost, (path, bytes((move.byte,)))
                estimate = spent + least_of(moves, places)
                heapq.heappush(queue, (estimate, order, spent, places[0], places[:0:-1], step))
        return NO_ENDING

    def _repeated(self, way: Ending, place: Place, bounds: Bounds) -> tuple[Ending, Place]:
        """Go round a loop that adds one to the count, until that is just below the floor."""
        last = min(bounds.floor - 1, bounds.ceiling)
        if self.moves.code[place.state + layout.FLAGS] & layout.METERED:
            last = min(last, self.moves.code[place.state + layout.ROOM] - 1)
        n = max(last - place.count, 0)
        if way is NO_ENDING or len(way.text) * (n + 1) > MAX_ENDING:
            return NO_ENDING, Place(place.state, bounds.floor)
        return Ending(way.cost * (n + 1), way.text * (n + 1)), place._replace(count=place.count + n)


def _joined(cost: int, path: Any) -> Ending:
    pieces = []
    while path:
        path, piece = path
        pieces.append(piece)
    if sum(map(len, pieces)) > MAX_ENDING:
        return NO_ENDING
    return Ending(cost, b"".join(reversed(pieces)))
