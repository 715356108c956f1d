"""Everything that the kernels read of one index."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fsm_guide.automaton.layout import EXIT, FLAGS, START
from fsm_guide.memory import Directory, Int32s, address
from fsm_guide.runtime import layout as r
from fsm_guide.vocabulary.tables import TokenTables

_SPARE_WORDS = 2048  # Of a new heap, beside one row of scratch.


@dataclass(frozen=True, eq=False)
class SharedPool:
    """The masks of a module that many indexes of one vocabulary have in common."""

    words: Int32s

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.words.astype("<i4", copy=False).data).hexdigest()


class Program:
    """Code with its masks, and the directory that lists them. Immutable."""

    def __init__(
        self, code: Int32s, pool: Int32s, shared: Sequence[SharedPool], tokens: TokenTables
    ) -> None:
        self.code, self.pool, self.shared, self.tokens = code, pool, tuple(shared), tokens
        code.flags.writeable = pool.flags.writeable = False
        self._directory = Directory(
            [code, *vocabulary_tables(tokens), pool, *(s.words for s in shared)]
        )
        self.first_heap = self.heap_from(int(code[START]))

    def heap_from(self, state: int) -> Int32s:
        """Return the used part of a heap whose only thread stands in `state`; 0 is after EOS."""
        thread, moment = r.HEADER_SIZE, r.HEADER_SIZE + r.THREAD_SIZE
        words = [0] * (moment + r.MOMENT_SIZE)
        words[r.TOP], words[r.CURRENT], words[thread + r.STATE] = len(words), moment, state
        words[moment + r.THREADS] = thread if state else 0
        words[moment + r.ACCEPTING] = int(self.code[state + FLAGS]) & EXIT if state else 1
        heap = np.array(words, np.int32)
        heap[:2].view(np.int64)[0] = address(self._directory.entries)
        return heap

    def spacious(self, used: Int32s, size: int = 0) -> Int32s:
        """Return a heap of at least `size` words that starts as `used`."""
        heap = np.empty(max(size, len(used) + self.tokens.n_words + _SPARE_WORDS), np.int32)
        heap[: len(used)] = used
        heap[r.SIZE] = len(heap)
        return heap


def vocabulary_tables(tokens: TokenTables) -> list[np.ndarray]:
    """Return the tables that stand between the code and the pools in a directory."""
    return [tokens.data, tokens.spans, tokens.eos, tokens.characters, tokens.blanks]
