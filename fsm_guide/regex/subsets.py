"""The subset construction, which also serves for products and for erasing markers.

A symbol is a class of characters or, from `Nfa.n_chars` on, a marker that takes up no room in the
text.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fsm_guide.limits import Quota
from fsm_guide.native import Int32s
from fsm_guide.regex.kernels.subsets import DONE, EDGE_SIZE, SLOW, Subsets, find_subsets

_STEPS_PER_SECOND = 100_000_000  # A kernel cannot read the clock, so it counts its steps.
_WHAT = "The automaton of a pattern or a set of strings"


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
    states = 256 + 2 * len(nfa.flags)
    cells = 32 * states + 4 * nfa.edges.size
    while True:
        states, cells = min(states, max_states), int(min(cells, max_cells))
        work = _tables(nfa, states, cells)
        work.needs, work.steps = needs, steps
        if (status := find_subsets(work)) == SLOW:
            raise quota.exceeded("max_seconds", _WHAT)
        quota.check_time(_WHAT)
        if status == DONE:
            edges = work.table("out_edges")[: EDGE_SIZE * work.n_out].reshape(-1, EDGE_SIZE)
            return edges, work.table("out_flags")[: work.n_subsets]
        if work.n_subsets == max_states:
            raise quota.exceeded("max_states", _WHAT)
        if work.n_subsets < states and cells == max_cells:
            raise quota.exceeded("max_memory", _WHAT)
        states, cells = 16 * states, 16 * cells


def _tables(nfa: Nfa, max_subsets: int, max_cells: int) -> Subsets:
    (n_labels, n_symbols), n = nfa.members.shape, len(nfa.flags)
    work = Subsets(n_chars=nfa.n_chars, flags=nfa.flags, families=nfa.families)
    work.edges, work.members = np.ascontiguousarray(nfa.edges), np.ascontiguousarray(nfa.members)
    work.scratch(
        first_free=n, first_reading=n, next_edge=len(nfa.edges), found=4 * n, lowest=4 * n,
        seen=4 * n, symbols_at=n_labels + 1, symbols=nfa.members.size, pool_at=max_subsets + 1,
        next_subset=max_subsets, buckets=1 << max_subsets.bit_length(), first_move=n_symbols + 1,
        touched=n_symbols + 1, moves=max_cells // 2 + 2, pool=max_cells,
    )  # fmt: skip
    work.scratch(out_edges=max_cells - max_cells % EDGE_SIZE)  # It outlives the others.
    work.out_flags = np.empty(max_subsets, np.uint8)
    return work
