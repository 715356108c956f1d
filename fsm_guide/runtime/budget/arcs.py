"""An index's code as a graph for Python to search: each state's arcs, and bounds on their cost."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fsm_guide.errors import LimitError
from fsm_guide.native import Int32s
from fsm_guide.runtime.kernels import arcs as fields
from fsm_guide.runtime.kernels import conditions, records
from fsm_guide.runtime.kernels.arcs import ARC_SIZE, NONE, Graph, count_states, list_arcs
from fsm_guide.runtime.kernels.distances import (
    FAR,
    SIZE_BITS,
    SIZE_MASK,
    Distances,
    find_distances,
    spell_best,
)
from fsm_guide.tables import layout
from fsm_guide.vocabulary.kernels.tokens import SPECIAL

Costs = NDArray[np.int64]
Action = tuple[int, int, int]  # Its op, A (a bitset as bits, or a SETTLE itself) and B.

_RARE = 1000  # What a byte costs that is no token by itself.
_PREFERRED = bytes(dict.fromkeys(b"a0A" + bytes(range(33, 256)) + bytes(range(32, -1, -1))))
_MOST_ARCS = 2**23


class Arc(NamedTuple):
    """One byte, standing for all that take the same way."""

    byte: int
    cost: int
    actions: tuple[Action, ...]
    source: int  # The state that consumes the byte.
    target: int
    spares: bytes = b""  # If the source hashes it: the bytes that would do as well.


@dataclass(slots=True)
class Bounds:
    """What the tests in one module ask of its registers."""

    size: int = 0  # States.
    floor: int = 0  # From this count on, no test wants a higher one.
    ceiling: int = FAR  # Up to this count, no test wants a lower one.
    required: int = 0  # The members that must be marked.
    has_conditions: bool = False
    hub: int = 0  # The state after a marked member, if some are required; see `routes.py`.

    def clip(self, count: int) -> int:
        """Return the floor in place of a count from which a shortest way meets no bound."""
        return self.floor if self.floor < count <= self.ceiling - self.size else count


class Arcs:
    """Arrays go by ordinal or by arc, as in `kernels/arcs.py`. Methods take states."""

    def __init__(self, code: Int32s, single_bytes: frozenset[int]) -> None:
        self.code = code.data
        usable = np.isin(np.arange(256), [*single_bytes, SPECIAL])
        turns = np.argsort(np.frombuffer(_PREFERRED, np.uint8)) + 256 * ~usable
        self.graph = graph = _graph_of(code, turns.astype(np.int32))
        self.table = table = graph.table("arcs")[: ARC_SIZE * graph.n_arcs].reshape(-1, ARC_SIZE)
        self.states, self.modules = graph.table("states"), graph.table("modules")
        self.flags = flags = code[self.states + layout.FLAGS]
        self.byte_costs = np.where(usable, 1, _RARE).astype(np.int64)
        sizes = self.byte_costs[table[:, fields.BYTE]]
        # In a bounded string the fewest characters always fit, and the fewest bytes may not.
        is_free = flags[table[:, fields.REACHED]] & layout.LIMITED > 0
        is_free &= flags[table[:, fields.TAKER]] & layout.BOUNDARY == 0
        self.weights = (sizes - is_free << SIZE_BITS) + sizes
        self.weights[table[:, fields.REACHED] == NONE] = FAR
        self.least = self.distances(self.weights).table("costs")  # If every test passed.
        untested = np.where(table[:, fields.IS_TESTED], FAR, self.weights)
        # An *easy* state has a shortest way that meets no test, so its registers do not matter.
        self._sure = self.distances(untested)
        self.is_easy = self._sure.table("costs") == self.least
        self.tested = self._find_bounds(code)
        self.floors = np.zeros(len(self.states), np.int32)
        self.floors[list(self.tested)] = [bounds.floor for bounds in self.tested.values()]
        self.floors = self.floors[self.modules]
        self._paths = graph.table("paths").data
        self._of: dict[int, list[Arc]] = {}
        self.settle = functools.lru_cache(4096)(functools.partial(_settle, code))
        self._usable = bytes(byte for byte in _PREFERRED if byte in single_bytes)

    def distances(self, weights: Costs, inner: Costs | None = None) -> Distances:
        """Return each state's cost to its exit, and each arc's until its module goes on."""
        costs, spans = np.empty(len(self.states), np.int64), np.empty(len(weights), np.int64)
        work = Distances(weights=weights, costs=costs, spans=spans)
        work.inner = costs if inner is None else inner
        work.zeros(best=len(costs))
        find_distances(self.graph, work)
        return work

    def ordinal(self, state: int) -> int:
        return self.code[state + layout.FLAGS] >> layout.FLAG_BITS

    def least_of(self, state: int) -> int:
        cost: int = self.least.item(self.code[state + layout.FLAGS] >> layout.FLAG_BITS)
        return cost

    def bounds_of(self, state: int) -> Bounds:
        return self.tested.get(self.modules.item(self.ordinal(state)), _UNTESTED)

    def easy_text(self, state: int) -> bytes:
        """Return the shortest way from an easy state to its exit, which must be within reach."""
        out = np.empty(self.least_of(state) & SIZE_MASK, np.int32)
        n = spell_best(self.graph, self._sure, self.ordinal(state), out)
        return out[:n].astype(np.uint8).tobytes()

    def of(self, state: int) -> list[Arc]:
        """Return the state's arcs; of those that differ only in their byte, the best."""
        if state not in self._of:
            number, cheapest = self.ordinal(state), dict[object, Arc]()
            first, end = self.graph.table("first_arcs")[number : number + 2].tolist()
            rows, costs = self.table[first:end].tolist(), self.weights[first:end].tolist()
            for row, cost in zip(rows, costs, strict=True):
                if cost < FAR:
                    source, target = (
                        self.states.item(row[i]) for i in (fields.TAKER, fields.REACHED)
                    )
                    arc = Arc(
                        row[fields.BYTE], cost, self._actions(row[fields.PATH]), source, target
                    )
                    if cost < cheapest.setdefault(arc[2:], arc).cost:
                        cheapest[arc[2:]] = arc
            self._of[state] = [self._with_spares(state, arc) for arc in cheapest.values()]
        return self._of[state]

    def _with_spares(self, state: int, arc: Arc) -> Arc:
        if not layout.has_flag(self.code, arc.source, layout.HASHED):
            return arc
        entry = functools.partial(layout.entry_of, self.code)
        alike = (byte for byte in self._usable if entry(state, byte) == entry(state, arc.byte))
        return arc._replace(spares=bytes(b for b in alike if entry(arc.source, b) == arc.target))

    def _actions(self, path: int) -> tuple[Action, ...]:
        """Return those that use a register."""
        actions, paths = [], self._paths
        while path:
            action, path = paths[path + fields.ACTION], paths[path + fields.BEFORE]
            op, a, b = self.code[action : action + layout.TARGET]
            if op != layout.JUMP and not layout.NEVER < op <= layout.NEW_KEY:
                is_set = op in (layout.ANY_UNSEEN, layout.ALL_SEEN)
                a = action if op == layout.SETTLE else a
                actions.append((op, self._members(a) if is_set else a, b))
        return tuple(actions[::-1])

    def _members(self, bitset: int) -> int:
        skipped, n_words = self.code[bitset : (start := bitset + layout.BITSET_WORDS)]
        return bits_of(self.code, start, n_words) << 32 * skipped

    def _find_bounds(self, code: Int32s) -> dict[int, Bounds]:
        """Return the bounds of each module that has a test."""
        sizes, found = np.bincount(self.modules), dict[int, Bounds]()
        for op, a, b, target, _ in layout.actions_of(code).tolist():
            if fields.is_test(op) or op == layout.SETTLE:
                module = self.modules.item(self.ordinal(target))
                bounds = found.get(module) or found.setdefault(module, Bounds(sizes.item(module)))
                bounds.has_conditions |= op == layout.SETTLE
                if op == layout.COUNT_IN:
                    bounds.floor = max(bounds.floor, a)
                    bounds.ceiling = min(bounds.ceiling, b if b < layout.UNBOUNDED else FAR)
                elif op == layout.ALL_SEEN:
                    bounds.required |= self._members(a)
        marking = self.table[self.table[:, fields.MEMBER] != NONE]
        for hub in np.unique(marking[:, fields.ONWARD]).tolist():
            marked = found.get(self.modules.item(hub))
            if marked and marked.required and not marked.has_conditions and hub != NONE:
                marked.hub = self.states.item(hub)
        return found


_UNTESTED = Bounds()


def bits_of(words: memoryview, start: int, n: int) -> int:
    """Return a set that lies in `n` words as one integer."""
    return int.from_bytes(np.asarray(words[start : start + n], "<i4").tobytes(), "little")


def _settle(code: Int32s, action: int, marked: int) -> int:
    """Return a set after a SETTLE, which the kernel carries out on an arena with only that set."""
    group = code[layout.BITSETS_AT] + code[action + layout.A] + layout.BITSET_WORDS
    n = layout.N_ROWS * code.item(group + layout.ROW_WORDS)
    start = records.HEADER_SIZE + records.SET_WORDS
    arena = np.zeros(start + 2 * (n + records.SLACK), np.int32)
    arena[records.TOP], arena[records.HEADER_SIZE + records.N_SET_WORDS] = start + n, n
    arena[start : start + n] = np.frombuffer(
        (marked % 2 ** (32 * n)).to_bytes(4 * n, "little"), "<i4"
    )
    settled = conditions.settle_set(code, arena, action, records.HEADER_SIZE)
    return bits_of(arena.data, settled + records.SET_WORDS, n)


def _graph_of(code: Int32s, turns: Int32s) -> Graph:
    graph = Graph(code=code, turns=turns)
    graph.zeros(states=(n := count_states(graph)), first_arcs=n + 1, modules=n, depths=n)
    count_states(graph)
    n_arcs = 8 * n + 1024
    while True:
        graph.scratch(arcs=ARC_SIZE * n_arcs, paths=2 * n_arcs, stack=n_arcs)
        if list_arcs(graph):
            return graph
        if n_arcs > _MOST_ARCS:
            raise LimitError(
                "the constraint has too many ways to go on for a token budget to be planned. Make "
                "it less ambiguous, or do without max_tokens."
            )
        n_arcs *= 4
