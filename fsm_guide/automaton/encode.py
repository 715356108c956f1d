"""From an automaton over characters to one over the bytes that spell them."""

from dataclasses import dataclass

import numpy as np

from fsm_guide.automaton.kernels.encode import Encoding, spell
from fsm_guide.automaton.kernels.nodes import EDGE_SIZE
from fsm_guide.limits import Quota
from fsm_guide.native import Int32s
from fsm_guide.regex.dfa import CharDfa, SparseDfa


@dataclass(slots=True, eq=False)
class Fragment:
    """A byte automaton with states 1 to `n_states`, which starts in 1.

    The character automaton's states keep their numbers; those inside a character follow.
    """

    n_states: int
    n_boundaries: int
    edges: Int32s  # [edge] -> source, first byte, last byte, target
    accepting: Int32s  # The accepting states.
    needs: Int32s  # [state - 1] -> characters still to be started, if `encode` was told


def encode(dfa: CharDfa, spelling: int, quota: Quota, needs: Int32s | None = None) -> Fragment:
    """Spell the non-empty `dfa` in bytes, in one of the spellings of `kernels/encode.py`.

    `needs` gives its states' distances to acceptance.
    """
    work, n_chars, n_classes = Encoding(), len(dfa.accepting), 0
    capacity = 1 << (4 * n_chars + 64).bit_length()
    if isinstance(dfa, SparseDfa):
        work.row_at, work.codes, work.targets = dfa.row_at, dfa.codes, dfa.successors
        capacity *= 4  # Room for escapes, which is cheaper than a second try.
    else:
        n_classes = dfa.targets.shape[1]
        work.starts, work.classes, work.targets = (
            np.ascontiguousarray(each, np.int32) for each in (dfa.starts, dfa.classes, dfa.targets)
        )
    lists = np.empty((6, 12 * len(dfa.starts) + 1024), np.int32)
    work.outgoing, work.pieces, work.spare, work.escaped, work.root, work.draft = lists
    while True:
        work.edges = edges = np.empty((8 * capacity, EDGE_SIZE), np.int32)
        work.needs = all_needs = np.zeros(capacity, np.int32)
        if needs is not None:
            all_needs[:n_chars] = needs
        work.keys, work.slots = np.empty(24 * capacity, np.int32), np.zeros(2 * capacity, np.int32)
        fits = spell(work, n_chars, n_classes, spelling)
        if (n_states := work.n_states) > quota.limits.max_states:
            raise quota.exceeded("max_states", "The byte automaton")
        if fits:
            accepting = np.flatnonzero(dfa.accepting).astype(np.int32)
            edges, all_needs = edges[: work.n_edges], all_needs[1:n_states]
            return Fragment(n_states - 1, n_chars - 1, edges, accepting, all_needs)
        capacity *= 4
        if edges.nbytes > quota.limits.max_memory:
            raise quota.exceeded("max_memory", "The byte automaton")
