"""What a budget must know of repeats, which the stored code alone does not show."""

import numpy as np

from fsm_guide.native import Int32s
from fsm_guide.runtime.guide import Guide, heap_of, run_kernel
from fsm_guide.runtime.kernels import records, repeats
from fsm_guide.tables import layout
from fsm_guide.tables.program import Program
from fsm_guide.tables.suspects import all_openers, watches_of
from fsm_guide.vocabulary.vocabulary import token_trie


class Repeats:
    """For the guides of one program. An *escape* is a text after which every item is novel."""

    def __init__(self, program: Program) -> None:
        watches = watches_of(program.code)
        self.are_possible = bool(watches)
        self.are_demanding = any(b & layout.DEMANDING for _, _, b in watches)
        self._trie, self._n_words = token_trie(program.vocabulary), program.tables.n_words
        self._openers = all_openers(program.code, program.vocabulary) if watches else None

    def escape(self, guide: Guide) -> bytes:
        """Return the guide's escape, which is empty if it needs none."""
        size = 64
        while is_watched(guide):
            run_kernel(guide, repeats.write_escape, found := np.empty(size, np.int32))
            if (n := found.item(0)) < size:
                return bytes(found[size - n :].tolist())
            size = n + 1
        return b""

    def in_doubt(self, guide: Guide) -> list[list[int]]:
        """Return each allowed token that leaves a repeat possible, with a hash of its escape."""
        if self._openers is None or not (len(self._openers) or is_watched(guide)):
            return []
        mask: Int32s = np.empty((1, self._n_words), np.int32)
        guide.fill_bitmask(mask)
        work = repeats.Escapes(trie=self._trie.nodes, synonyms=self._trie.synonyms, mask=mask)
        work.openers = self._openers
        work.notes = notes = np.empty(6 * len(self._trie.synonyms) + 1, np.int32)
        run_kernel(guide, repeats.note_escapes, work)
        pairs: list[list[int]] = notes[1 : notes.item(0)].reshape(-1, 2).tolist()
        return pairs


def is_watched(guide: Guide) -> bool:
    """Return whether the guide is in a container whose items or keys it remembers."""
    heap = heap_of(guide)
    return heap.item(heap.item(records.CURRENT) + records.READERS) != 0


def advance_blindly(guide: Guide, token: int) -> None:
    """Take a token as if nothing could repeat, and forget the earlier items until a rollback."""
    heap_of(guide)[records.BLIND] = 1
    try:
        guide.advance(token)
    finally:
        heap_of(guide)[records.BLIND] = 0
