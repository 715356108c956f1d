"""What a budget must know of repeats, which the stored code alone does not show."""

import numpy as np

from fsm_guide.native import Int32s
from fsm_guide.runtime.budget.arcs import Arcs
from fsm_guide.runtime.guide import Guide, now_of, run_kernel
from fsm_guide.runtime.kernels import records, repeats
from fsm_guide.runtime.kernels.distances import SIZE_MASK
from fsm_guide.tables import layout
from fsm_guide.tables.program import Program
from fsm_guide.tables.suspects import all_openers, watches_of
from fsm_guide.vocabulary.vocabulary import token_trie


class Repeats:
    """For the guides of one program. A *witness* is a text after which every item is distinct."""

    def __init__(self, program: Program, arcs: Arcs) -> None:
        watches = watches_of(layout.actions_of(program.code))
        self.are_possible = bool(watches)
        self.are_demanding = any(b & layout.DEMANDING for _, _, b in watches)
        self._trie, self._n_words = token_trie(program.vocabulary), program.tables.n_words
        self._openers = all_openers(watches, program.vocabulary) if watches else None
        self._costs = np.concatenate([arcs.byte_costs, arcs.least & SIZE_MASK]).astype(np.int32)

    def witness(self, guide: Guide) -> bytes:
        """Return the guide's cheapest witness, which is empty if it needs none."""
        size = 64
        while self.are_possible:
            run_kernel(guide, repeats.write_witness, self._costs, found := np.empty(size, np.int32))
            if (n := found.item(0)) < size:
                return bytes(found[size - n :].tolist())
            size = n + 1
        return b""

    def in_doubt(self, guide: Guide) -> list[list[int]]:
        """Return each allowed token that leaves a repeat possible, with a hash of its witness."""
        if self._openers is None or not (len(self._openers) or now_of(guide, records.TRACKERS)):
            return []
        mask: Int32s = np.empty((1, self._n_words), np.int32)
        guide.fill_bitmask(mask)
        work = repeats.Witnesses(trie=self._trie.nodes, same_bytes=self._trie.same_bytes, mask=mask)
        work.openers = self._openers
        work.notes = notes = np.empty(6 * len(self._trie.same_bytes) + 1, np.int32)
        run_kernel(guide, repeats.note_witnesses, work)
        pairs: list[list[int]] = notes[1 : notes.item(0)].reshape(-1, 2).tolist()
        return pairs
