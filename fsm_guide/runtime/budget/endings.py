"""A short text that takes a thread to the end of its module, found by A* and remembered."""

import heapq
import itertools
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

from fsm_guide.errors import LimitError
from fsm_guide.runtime.budget.moves import FAR, Move, Moves
from fsm_guide.runtime.kernels.step import hash_on
from fsm_guide.tables import layout

MAX_ENDING = 2**20  # Bytes. A longer ending counts as none.
_MAX_EFFORT = 1_000_000  # Moves that one ending may try, with those of the endings that it needs.
TOO_LONG = (
    "the shortest way to end the text is too long to plan for a token budget. Lower the "
    "constraint's minimum lengths, or do without max_tokens."
)
_MAX_REMEMBERED = 500_000


class Place(NamedTuple):
    """A thread without its frames."""

    state: int
    count: int = 0  # type: ignore[assignment]
    marked: int = 0
    key_hash: int = 0
    used_keys: frozenset[int] = frozenset()


class Ending(NamedTuple):
    cost: int
    text: bytes


NO_ENDING = Ending(FAR, b"")
_Search = Generator[Place, Ending, Ending]  # Asks for the endings of other places on its way.


class Endings:
    def __init__(self, moves: Moves) -> None:
        self.moves = moves
        self._known: dict[Place, Ending] = {}

    def of(self, place: Place) -> Ending:
        place = place._replace(count=self.moves.bounds[place.state].clip(place.count))
        if len(self._known) > _MAX_REMEMBERED:
            self._known = {}
        known = self._known
        if place in known:
            return known[place]
        # Recursion would follow the schema's nesting, so searches wait on a stack of our own.
        effort = itertools.count(0, -1)
        searches = {place: self._search(place, effort)}
        failed: set[Place] = set()  # Perhaps only for want of a search that is still going on.
        answer: Any = None
        while searches:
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
                    failed.clear()
                continue
            answer = NO_ENDING if asked in searches or asked in failed else known.get(asked)
            if answer is None:
                searches[asked] = self._search(asked, effort)
        return known[place]

    def _search(self, start: Place, effort: Iterator[int]) -> _Search:
        """Marking a member that nothing asks for comes last, or all subsets would be tried."""
        ending = yield from self._best_first(start, False, effort)
        if ending is NO_ENDING:
            return (yield from self._best_first(start, True, effort))
        return ending

    def _best_first(self, start: Place, any_mark: bool, effort: Iterator[int]) -> _Search:
        """`effort` counts down, which also breaks ties in favour of the latest move."""
        code, least = self.moves.code, self.moves.least
        bounds = self.moves.bounds[start.state]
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
                    entry = cost + least[place.state], next(effort), cost, place, (), path
                    heapq.heappush(queue, entry)
                continue
            if code[place.state + layout.FLAGS] & layout.EXIT:
                return _joined(cost, path)
            if place.marked != start.marked or place.used_keys != start.used_keys:
                # No choice is a dead end, so the other ways can be dropped.
                rest = yield place
                if rest is not NO_ENDING:
                    return _joined(cost + rest.cost, (path, rest.text))
                continue
            # Of the keys that lead to one state, some may turn out to have been used.
            hashes = visits.setdefault(place[:2], set())
            if place.key_hash in hashes or len(hashes) > len(place.used_keys):
                continue
            hashes.add(place.key_hash)
            for move in self.moves.of[place.state]:
                if (order := next(effort)) < -_MAX_EFFORT:
                    raise LimitError(TOO_LONG)
                places = self._after(place, move)
                if places is None:
                    continue
                if new := places[0].marked & ~place.marked:
                    if not (any_mark or new & bounds.required or place.count < bounds.floor):
                        continue
                spent = cost + move.cost
                estimate = spent + sum([least[other.state] for other in places])
                step = path, bytes((move.byte,))
                heapq.heappush(queue, (estimate, order, spent, places[0], places[:0:-1], step))
        return NO_ENDING

    def _after(self, place: Place, move: Move) -> tuple[Place, ...] | None:
        """Return the thread after a move, with the frames that it made, outermost first."""
        code, bounds = self.moves.code, self.moves.bounds
        _, count, marked, key_hash, used_keys = place
        frames: tuple[Place, ...] = ()
        for op, a, b in move.actions:
            if op == layout.CALL:
                frames += (Place(a, bounds[a].clip(count), marked, 0, used_keys),)
                count, marked, key_hash, used_keys = 0, 0, 0, frozenset()
            elif op == layout.TALLY:
                count += 1
            elif op == layout.MARK:
                marked |= 1 << a
            elif op == layout.SETTLE:
                marked = self.moves.group(a).settle(marked, b)
            elif op == layout.FRESH_KEY and key_hash not in used_keys:
                used_keys |= {key_hash}
            elif not (
                a <= count <= b
                if op == layout.COUNT_IN
                else op != layout.FRESH_KEY and bool(a & ~marked) == (op == layout.ANY_UNSEEN)
            ):
                return None
        flags = code[move.source + layout.FLAGS]
        count += bool(flags & layout.BOUNDARY and code[move.target + layout.FLAGS] & layout.COUNTED)
        key_hash = hash_on(key_hash, move.byte) if flags & layout.HASHED else 0
        count = bounds[move.target].clip(count)
        return *frames, Place(move.target, count, marked, key_hash, used_keys)


def _joined(cost: int, path: Any) -> Ending:
    pieces = []
    while path:
        path, piece = path
        pieces.append(piece)
    if sum(map(len, pieces)) > MAX_ENDING:
        return NO_ENDING
    return Ending(cost, b"".join(reversed(pieces)))
