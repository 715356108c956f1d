"""An index's code as a graph for Python to search: each state's moves, and bounds on their cost."""

import functools
import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fsm_guide.native import Int32s
from fsm_guide.runtime.budget.conditions import Group
from fsm_guide.tables import layout

FAR = 2**60
_RARE = 1000  # What a byte costs that is no token by itself.
_PREFERRED = b"a0A" + bytes(range(33, 256)) + bytes(range(32, -1, -1))

Action = tuple[int, int, int]  # Its op, A (for a bitset, the members as bits) and B.


class Move(NamedTuple):
    """One byte, standing for all that take the same way."""

    byte: int
    cost: int
    actions: tuple[Action, ...]
    source: int  # The state that consumes the byte.
    target: int


@dataclass(slots=True)
class Bounds:
    """What the tests in one module ask of its registers."""

    size: int = 0  # States.
    floor: int = 0  # From this count on, no test wants a higher one.
    ceiling: int = FAR  # Up to this count, no test wants a lower one.
    required: int = 0  # The members that must be marked.

    def clip(self, count: int) -> int:
        """Return the floor in place of a count from which a shortest way meets no bound."""
        return self.floor if self.floor < count <= self.ceiling - self.size else count


class Moves:
    def __init__(self, code: Int32s, single_bytes: frozenset[int]) -> None:
        self.code: list[int] = code.tolist()
        self._single_bytes = single_bytes
        self._examples: dict[tuple[int, int], int] = {}
        self.group = functools.cache(functools.partial(Group, self.code))
        self.of: dict[int, list[Move]] = {}
        for state in layout.states_of(self.code):
            cheapest: dict[object, Move] = {}
            for move in self._ways(state):
                if move.cost < cheapest.setdefault(move[2:], move).cost:
                    cheapest[move[2:]] = move
            self.of[state] = list(cheapest.values())
        self.bounds = self._find_bounds()
        self.floors = np.array([self.bounds[state].floor for state in self.of], np.int32)
        self.least = self._find_least()

    def _ways(self, state: int) -> Iterator[Move]:
        code = self.code
        pending: list[tuple[int, int, int, tuple[Action, ...], tuple[int, ...]]]
        pending = [(state, 0, 255, (), ())]
        while pending:
            state, first, last, actions, via = pending.pop()
            for low, high, entry in layout.ranges_of(code, state):
                span = max(low, first), min(high, last)
                if not entry or span[0] > span[1]:
                    continue
                while entry < 0:
                    op, a, b, target, entry = code[-entry : layout.ACTION_SIZE - entry]
                    if op != layout.NEVER and target not in via:  # Left recursion is never shorter.
                        a = self._members(a) if op in (layout.ANY_UNSEEN, layout.ALL_SEEN) else a
                        is_idle = op == layout.JUMP or layout.NEVER < op <= layout.NEW_KEY
                        more = actions if is_idle else (*actions, (op, a, b))
                        pending.append((target, *span, more, (*via, target)))
                if entry:
                    byte = self._example(*span)
                    cost = 1 if byte in self._single_bytes else _RARE
                    if (
                        code[entry + layout.FLAGS] & layout.METERED
                        and not code[state + layout.FLAGS] & layout.BOUNDARY
                    ):
                        cost -= 1  # The fewest characters always fit; the fewest bytes may not.
                    yield Move(byte, cost, actions, state, entry)

    def _example(self, first: int, last: int) -> int:
        if (first, last) not in self._examples:
            usable = (b for b in _PREFERRED if first <= b <= last and b in self._single_bytes)
            self._examples[first, last] = next(usable, first)
        return self._examples[first, last]

    def _members(self, bitset: int) -> int:
        skipped, n_words = self.code[bitset : (start := bitset + layout.BITSET_WORDS)]
        words = self.code[start : start + n_words]
        return sum((word & 0xFFFFFFFF) << 32 * i for i, word in enumerate(words, skipped))

    def _find_bounds(self) -> dict[int, Bounds]:
        """A module is a connected part of the graph, if a call only leads to where it resumes."""
        parents = {state: state for state in self.of}

        def root(state: int) -> int:
            while parents[state] != state:
                parents[state] = parents[parents[state]]
                state = parents[state]
            return state

        tests: list[tuple[int, Action]] = []
        for state, moves in self.of.items():
            for move in moves:
                here, start = state, 0
                for end, (op, resume, _) in enumerate(
                    (*move.actions, (layout.CALL, move.target, 0))
                ):
                    if op == layout.CALL:
                        parents[root(resume)] = root(here or resume)
                        tests += [(resume, action) for action in move.actions[start:end]]
                        here, start = 0, end + 1
        modules: dict[int, Bounds] = {}
        bounds = {state: modules.setdefault(root(state), Bounds()) for state in self.of}
        for module in bounds.values():
            module.size += 1
        for state, (op, a, b) in tests:
            if op == layout.COUNT_IN:
                bounds[state].floor = max(bounds[state].floor, a)
                bounds[state].ceiling = min(
                    bounds[state].ceiling, b if b < layout.UNBOUNDED else FAR
                )
            elif op == layout.ALL_SEEN:
                bounds[state].required |= a
        return bounds

    def _find_least(self) -> dict[int, int]:
        """Return each state's cost to its exit if every test passed (Knuth's algorithm)."""
        waiting: dict[int, list[list[int]]] = {state: [] for state in self.of}
        for state, moves in self.of.items():
            for move in moves:
                needs = [move.target, *(a for op, a, _ in move.actions if op == layout.CALL)]
                tally = [state, move.cost, len(needs)]
                for need in needs:
                    waiting[need].append(tally)
        least = dict.fromkeys(self.of, FAR)
        queue = [(0, state) for state in self.of if self.code[state + layout.FLAGS] & layout.EXIT]
        while queue:
            cost, state = heapq.heappop(queue)
            if state in waiting:
                least[state] = cost
                for tally in waiting.pop(state):
                    tally[1:] = tally[1] + cost, tally[2] - 1
                    if not tally[2]:
                        heapq.heappush(queue, (tally[1], tally[0]))
        return least
