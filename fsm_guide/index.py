"""An index: a constraint compiled for one vocabulary."""

from __future__ import annotations

import dataclasses
import functools
import os
from typing import TYPE_CHECKING, Any

from fsm_guide._util.arguments import whole_number
from fsm_guide._util.paths import checked_path, file_errors, write_whole
from fsm_guide.errors import UsageError
from fsm_guide.runtime.flat import TokenFsm
from fsm_guide.runtime.guide import Guide
from fsm_guide.storage import index_file
from fsm_guide.storage.store import DEFAULT_CACHE, open_store
from fsm_guide.tables.program import Compiled
from fsm_guide.vocabulary.vocabulary import Vocabulary, check_vocabulary

# The compiler and the budget planner are imported where they are used: a process that only loads
# indexes starts much sooner without them.
if TYPE_CHECKING:
    from fsm_guide.constraints.base import Constraint
    from fsm_guide.inspection.explanation import Explanation


class Index(Compiled):
    """Every state's token mask. Immutable, and safe to share between threads.

    Get one from `compile` or `Index.load`.
    """

    def __init__(
        self,
        contents: index_file.Contents,
        vocabulary: Vocabulary,
        constraint: Constraint | None = None,
        from_cache: bool = False,
    ) -> None:
        super().__init__(contents.program)
        self._contents, self._vocabulary = contents, vocabulary
        self._constraint, self._from_cache = constraint, from_cache
        self._original: Index | None = None  # See `with_constraint`.

    def guide(self, max_tokens: int | None = None) -> Guide:
        """Return a new guide at the start of the text.

        With `max_tokens`, its masks make the text end validly within that many tokens, EOS
        included. If no valid text is found to fit, raise `LimitError`.
        """
        if max_tokens is None:
            return Guide(self)
        from fsm_guide.runtime.budget.budget import Budget

        return Guide(self, Budget(self, whole_number(max_tokens, "max_tokens", 1)))

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocabulary

    @property
    def constraint(self) -> Constraint:
        """What was compiled. A Python type comes back from a file as its schema."""
        if self._constraint is None:
            from fsm_guide.storage.kinds import from_source

            self._constraint = from_source(self._contents.source, "the index")
        return self._constraint

    @property
    def n_states(self) -> int:
        return self._contents.n_states

    @property
    def n_lazy_states(self) -> int:
        """The states whose masks the limits left to each step. Higher limits compute them all."""
        return self._contents.n_lazy_states

    @property
    def nbytes(self) -> int:
        """The size of its own tables: without those that a vocabulary's indexes share."""
        return self._program.code.nbytes + self._program.pool.nbytes

    @property
    def from_cache(self) -> bool:
        """Whether `compile` found it, and so built no mask."""
        return self._from_cache

    @property
    def deferred(self) -> tuple[str, ...]:
        """Pointers of the keywords that masks do not enforce, and `JsonSchema.parse` checks."""
        return self._contents.deferred

    @property
    def narrowed(self) -> tuple[str, ...]:
        """For each kind of valid output that is left out: where, and why."""
        return self._contents.narrowed

    @functools.cached_property
    def fsm(self) -> TokenFsm:
        """The flat token-level automaton of a `Regex`, a `Choice` or an `Fsm`."""
        from fsm_guide.constraints.text import Regular

        if not isinstance(self.constraint, Regular):
            raise UsageError(
                f"the index of a {type(self.constraint).__name__} has a stack and registers, so it "
                "has no flat view. Step through it with index.guide()."
            )
        return TokenFsm(self)

    def explain(self, text: str) -> Explanation:
        """Say where the masks refuse `text`, and what they expect there. Print the result.

        A special token is written as its name.
        """
        from fsm_guide.inspection.explanation import explain

        if not isinstance(text, str):
            raise UsageError(f"text is a {type(text).__name__}, but must be a str")
        return explain(self, self.constraint, self.narrowed, text)

    def sample(self, n: int = 5, seed: int = 0) -> list[str]:
        """Return `n` short, readable texts that it allows. They repeat only if it has few."""
        from fsm_guide.inspection.sampling import sample

        return sample(self, self.constraint, whole_number(n, "n"), whole_number(seed, "seed"))

    def _expectation(self, token_ids: list[int]) -> str:
        from fsm_guide.inspection.explanation import expectation

        return expectation(self, self.constraint, token_ids)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained index file. A reader never sees it half written."""
        with file_errors("write", name := checked_path(path)):
            write_whole(name, [index_file.encode(self._contents)])

    @classmethod
    def load(cls, path: str | os.PathLike[str], vocabulary: Vocabulary) -> Index:
        """Read an index file that was compiled for `vocabulary`.

        One of an older format is compiled again from its stored constraint, through the cache.
        """
        name = checked_path(path)
        check_vocabulary(vocabulary)
        with file_errors("read", name), open(name, "rb") as stream:
            data = stream.read(len(index_file.MAGIC))
            data += stream.read() if data == index_file.MAGIC else b""
        return _from_bytes(data, vocabulary, name)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle an index as its file, which is checked when it is unpickled."""
        return _from_bytes, (index_file.encode(self._contents), self._vocabulary, "the index")

    def __deepcopy__(self, _memo: object) -> Index:
        return self

    def __repr__(self) -> str:
        return f"<Index of {self.n_states:,} states, {self.nbytes:,} bytes>"


def contents_of(index: Index) -> index_file.Contents:
    """Return what a file keeps of an index."""
    return index._contents


def with_constraint(index: Index, constraint: Constraint) -> Index:
    """Return the index under a constraint with the same masks, and its own words and type.

    The original stays alive meanwhile, so that its bundle need not read it a second time.
    """
    from fsm_guide.constraints.base import source_of

    contents = index._contents
    if contents.source != source_of(constraint):
        contents = dataclasses.replace(contents, source=source_of(constraint))
    found = Index(contents, index._vocabulary, constraint, index._from_cache)
    found._original = index
    return found


def _from_bytes(data: bytes, vocabulary: Vocabulary, name: str) -> Index:
    if not index_file.is_older(data):
        return Index(index_file.decode(data, vocabulary, name), vocabulary)
    from fsm_guide.migration import recompiled

    source = index_file.source_in(data, vocabulary, name)
    return Index(recompiled(source, vocabulary, open_store(DEFAULT_CACHE)), vocabulary)
