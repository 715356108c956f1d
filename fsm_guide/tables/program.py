"""Everything that the kernels read of one index."""

import functools
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fsm_guide.native import Int32s, addresses_of
from fsm_guide.tables.layout import OP, TOKEN_IN, actions_of
from fsm_guide.tables.pools import Tables
from fsm_guide.tables.soundness import Inspection, is_sound
from fsm_guide.tables.suspects import suspect_tables
from fsm_guide.vocabulary.vocabulary import Vocabulary, token_tables


@dataclass(frozen=True, eq=False)
class SharedPool:
    """The masks of a module that many indexes of one vocabulary have in common."""

    words: Int32s
    n_tokens: int

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.words.astype("<i4", copy=False).data).hexdigest()

    @functools.cached_property
    def marks(self) -> np.ndarray | None:
        """The kind of blob that starts at each word, as `soundness.py` has it; None if unsound."""
        marks = np.zeros(len(self.words), np.uint8)
        work = Inspection(pool=self.words, pool_marks=marks, n_tokens=self.n_tokens)
        return marks if is_sound(work, False) else None


class Program:
    """Code with its masks, for one vocabulary. Immutable."""

    def __init__(
        self, code: Int32s, pool: Int32s, shared: Sequence[SharedPool], vocabulary: Vocabulary
    ) -> None:
        self.code, self.pool, self.shared, self.vocabulary = code, pool, tuple(shared), vocabulary
        code.flags.writeable = pool.flags.writeable = False
        pools = addresses_of([each.words for each in shared])
        actions = actions_of(code)
        tables = token_tables(vocabulary).by_name | suspect_tables(actions, vocabulary)
        tables["has_token_sets"] = TOKEN_IN in actions[:, OP].tolist()
        self.tables = Tables(code=code, pool=pool, shared=pools, **tables)

    def is_sound(self) -> bool:
        """Return whether no kernel can be led out of these tables, as it could by a bad file."""
        marks = [each.marks for each in self.shared if each.marks is not None]
        work = Inspection(code=self.code, pool=self.pool, n_tokens=len(self.vocabulary))
        work.code_marks = np.zeros(len(self.code), np.uint8)
        work.pool_marks = np.zeros(len(self.pool), np.uint8)
        work.shared_marks = addresses_of(marks)
        return len(marks) == len(self.shared) and bool(is_sound(work, True))


class Compiled:
    """Whatever has a program, and so can have guides. `Index` is the one that users see."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def _expectation(self, token_ids: list[int]) -> str:
        """Say what may follow these tokens. That takes the constraint, which only an index has."""
        return ""


def expectation_of(compiled: Compiled, token_ids: list[int]) -> str:
    return compiled._expectation(token_ids)


def program_of(compiled: Compiled) -> Program:
    """Return the program of an index."""
    return compiled._program
