"""The subset construction, which also serves for products and for erasing markers.

A symbol is a class of characters or, from `Nfa.n_chars` on, a marker that takes up no room in the
text.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fsm_guide.limits import Quota
from fsm_guide.native import Int32s
from fsm_guide.regex.kernels import subsets as kernels
from fsm_guide.regex.kernels.subsets import DONE, EDGE_SIZE, SLOW, Subsets

_STEPS_PER_SECOND = 100_000_000  # A kernel cannot read the clock, so it counts its steps.
_WHAT = "The automaton of a pattern or a set of strings"
# Most automata are tiny, and setting up their tables would take longer than the work.
_FEW_STATES, _FEW_EDGES, _FEW_SYMBOLS = 256, 1024, 128
_IDLE: list[Subsets] = []


class Nfa(NamedTuple):
    """A nondeterministic automaton that starts in state 0."""

    edges: Int32s  # [edge] -> source, label, target
    members: NDArray[np.bool_]  # [label, symbol] -> whether the label reads the symbol
    flags: NDArray[np.uint8]  # [state] -> bits, whose meaning is the caller's except for FINAL
    n_chars: int
    # [kind, state] -> a state that names its family, or -1. Within a family, a lower state
    # accepts all that a higher one does, so a subset keeps only the lowest.
    families: Int32s = np.empty((0, 0), np.int32)


def determinise(nfa: Nfa, quota: Quota, needs: int = 0) -> tuple[Int32s, NDArray[np.uint8]]:
    """Return the edges (source, symbol, target) between subsets, and each subset's flags.

    Subset 0 is the start. A subset's flags are the OR of its states'; edges to subsets that
    lack one of the flags `needs` are left out.
    """
    limits = quota.limits
    max_states, max_cells = min(int(limits.max_states), 2**28), min(limits.max_memory // 8, 2**30)
    steps = int(min(limits.max_seconds * _STEPS_PER_SECOND, 2**62))
    n_labels, n_symbols = nfa.members.shape
    if len(nfa.flags) <= _FEW_STATES and len(nfa.edges) <= _FEW_EDGES:
        if max(n_labels, n_symbols) <= _FEW_SYMBOLS and max_cells >= 16 * _FEW_EDGES:
            found = _determinise_small(nfa, needs, steps)
            quota.check_time(_WHAT)
            if found and len(found[1]) <= max_states:
                return found
    states = 256 + 2 * len(nfa.flags)
    cells = 32 * states + 4 * nfa.edges.size
    while True:
        states, cells = min(states, max_states), int(min(cells, max_cells))
        work = _tables(len(nfa.flags), len(nfa.edges), n_labels, n_symbols, states, cells)
        if (status := _run(work, nfa, needs, steps)) == SLOW:
            raise quota.exceeded("max_seconds", _WHAT)
        quota.check_time(_WHAT)
        if status == DONE:
            return _result(work)
        if work.n_subsets == max_states:
            raise quota.exceeded("max_states", _WHAT)
        if work.n_subsets < states and cells == max_cells:
            raise quota.exceeded("max_memory", _WHAT)
        states, cells = 16 * states, 16 * cells


def _determinise_small(nfa: Nfa, needs: int, steps: int) -> tuple[Int32s, NDArray[np.uint8]] | None:
    try:
        work = _IDLE.pop()
    except IndexError:
        sizes = _FEW_STATES, _FEW_EDGES, _FEW_SYMBOLS, _FEW_SYMBOLS
        work = _tables(*sizes, _FEW_STATES - 1, 16 * _FEW_EDGES)
    is_done = _run(work, nfa, needs, steps) == DONE
    edges, flags = _result(work)
    found = (edges.copy(), flags.copy()) if is_done else None
    _IDLE.append(work)
    return found


def _run(work: Subsets, nfa: Nfa, needs: int, steps: int) -> int:
    work.edges, work.members = np.ascontiguousarray(nfa.edges), np.ascontiguousarray(nfa.members)
    work.flags, work.families, work.n_chars = nfa.flags, nfa.families, nfa.n_chars
    (work.n_labels, work.n_symbols), work.needs, work.steps = nfa.members.shape, needs, steps
    return kernels.find_subsets(work)


def _result(work: Subsets) -> tuple[Int32s, NDArray[np.uint8]]:
    edges = work.table("out_edges")[: EDGE_SIZE * work.n_out].reshape(-1, EDGE_SIZE)
    return edges, work.table("out_flags")[: work.n_subsets]


def _tables(
    n: int, n_edges: int, n_labels: int, n_symbols: int, max_subsets: int, max_cells: int
) -> Subsets:
    work = Subsets()
    work.scratch(
        first_free=n, first_reading=n, next_edge=n_edges, found=4 * n, lowest=4 * n, seen=4 * n,
        symbols_at=n_labels + 1, symbols=n_labels * n_symbols, pool_at=max_subsets + 1,
        next_subset=max_subsets, buckets=1 << max_subsets.bit_length(), first_move=n_symbols + 1,
        touched=n_symbols + 1, moves=max_cells // 2 + 2, pool=max_cells,
    )  # fmt: skip
    work.scratch(out_edges=max_cells - max_cells % EDGE_SIZE)  # It outlives the others.
    work.out_flags = np.empty(max_subsets, np.uint8)
    return work
