"""A guide follows one sequence through an index."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
from numba import types
from numpy import ndarray
from numpy.typing import NDArray

from fsm_guide.errors import BitmaskError, LimitError, TokenError, UsageError
from fsm_guide.jit import pin
from fsm_guide.memory import Int32s, address
from fsm_guide.runtime import layout as r
from fsm_guide.runtime.advance import advance, find_forced
from fsm_guide.runtime.bitmask import whole_number, writable_rows
from fsm_guide.runtime.fill import fill
from fsm_guide.runtime.forced import forced_tokens
from fsm_guide.runtime.pointer import pointer_at

if TYPE_CHECKING:
    from fsm_guide.index.index import Index

_Self = TypeVar("_Self", bound="Guide")

MAX_HEAP_BYTES = 2**29
MAX_FORCED_BYTES = 2**16

_advance = advance  # Replaced, when the first guide is made, by a call that checks no types.


def _load_kernels() -> None:
    global _advance
    pin(fill, types.int64, types.int32[:, ::1], types.int64)
    _advance = pin(advance, types.int64, types.int64)


class Guide:
    """Where one sequence stands in its constraint. Get one from `Index.guide`.

    A guide is for one thread at a time. A call that raises leaves it as it was.
    """

    __slots__ = ("__weakref__", "_address", "_heap", "_index", "_words")

    def __init__(self, index: Index) -> None:
        if _advance is advance:
            _load_kernels()
        self._index = index
        self._use(index._program.first_heap)

    def _use(self, used: Int32s, size: int = 0) -> None:
        heap = self._index._program.spacious(used, size)
        self._heap, self._words, self._address = heap, heap.data, address(heap)

    def _now(self, field: int) -> int:
        return self._words[self._words[r.CURRENT] + field]

    @property
    def index(self) -> Index:
        return self._index

    @property
    def is_accepting(self) -> bool:
        """Whether the text so far is complete, so that EOS is allowed."""
        return self._now(r.ACCEPTING) != 0

    @property
    def is_finished(self) -> bool:
        """Whether EOS has been taken. From then on, only EOS is allowed."""
        return not self._now(r.THREADS)

    @property
    def tokens(self) -> list[int]:
        """The ids that have been taken."""
        words, ids = self._words, []
        moment = words[r.CURRENT]
        while words[moment + r.PREVIOUS]:
            ids.append(words[moment + r.LAST_TOKEN])
            moment = words[moment + r.PREVIOUS]
        return ids[::-1]

    @property
    def pointer(self) -> str:
        """The JSON Pointer of the value that is being written, if the text is JSON."""
        return pointer_at(self._index.vocabulary.decode(self.tokens))

    @property
    def budget_shaped(self) -> list[int]:
        """The positions in `tokens` at which a token budget narrowed the mask."""
        return []

    def fill_bitmask(self, bitmask: Any, row: int = 0) -> None:
        """Overwrite `bitmask[row]` with the tokens that may come next."""
        if type(bitmask) is ndarray and type(row) is int:
            try:
                if not fill(self._address, bitmask, row):
                    return
            except (TypeError, OverflowError):
                pass
        self._fill_checked(bitmask, row)

    def _fill_checked(self, bitmask: Any, row: Any) -> None:
        rows = writable_rows(bitmask, self._index._program.tokens.n_words)
        if not 0 <= (number := _as_integer(row)) < len(rows):
            raise BitmaskError(f"row is {row!r}, but must be an integer in range({len(rows)})")
        while status := fill(self._address, rows[number][None], 0):
            self._make_room(status)

    def advance(self, token_id: int) -> None:
        """Take a token. If it is not allowed, raise `TokenError`."""
        if type(token_id) is int:
            try:
                if not _advance(self._address, token_id):
                    return
            except OverflowError:
                pass
        if status := self._try(token_id):
            self._refuse(token_id, status)

    def _try(self, token_id: Any) -> int:
        """Take a token and return OK, or return FORBIDDEN or OUT_OF_RANGE."""
        number = _as_integer(token_id)
        while (status := _advance(self._address, number)) > r.OUT_OF_RANGE:
            self._make_room(status)
        return status

    def _refuse(self, token_id: Any, status: int) -> NoReturn:
        vocabulary = self._index.vocabulary
        if status == r.OUT_OF_RANGE:
            raise TokenError(
                f"token id is {token_id!r}, but must be an integer in range({len(vocabulary)})"
            )
        number = _as_integer(token_id)
        special = "EOS" if number in vocabulary.eos_token_ids else "special"
        spelling = vocabulary.tokens[number]
        text = vocabulary.decode(self.tokens)[-60:].decode(errors="replace")
        where = "after EOS" if self.is_finished else f"after {text!r}" if text else "at the start"
        raise TokenError(
            f"token {number} ({special if spelling is None else repr(spelling)}) is not allowed "
            f"{where}. Sample only from logits that this guide's bitmask has been applied to."
        )

    def _make_room(self, status: int) -> None:
        if status == r.CROWDED:
            raise LimitError(
                f"the text so far can be read in more than {r.MAX_THREADS} ways at once. Make "
                "the constraint less ambiguous."
            )
        if 2 * self._heap.nbytes > MAX_HEAP_BYTES:
            raise LimitError(
                f"following this text takes more than {MAX_HEAP_BYTES >> 20} MiB. Make the "
                "constraint less ambiguous, or the text shorter."
            )
        self._use(self._heap[: self._words[r.TOP]], 2 * len(self._heap))

    def rollback(self, n: int = 1) -> None:
        """Take back the last `n` tokens, EOS included."""
        n, taken, words = whole_number(n, "n"), self._now(r.N_TAKEN), self._words
        if n > taken:
            raise UsageError(f"cannot roll back {n} tokens, since only {taken} have been taken")
        moment = words[r.CURRENT]
        for _ in range(n):
            moment = words[moment + r.PREVIOUS]
        words[r.CURRENT], words[r.TOP] = moment, moment + r.MOMENT_SIZE

    def reset(self) -> None:
        """Go back to the start."""
        self.rollback(self._now(r.N_TAKEN))

    def fork(self: _Self) -> _Self:
        """Return an independent guide with the same past."""
        twin = object.__new__(type(self))
        twin._index = self._index
        twin._use(self._heap[: self._words[r.TOP]])
        return twin

    def __copy__(self: _Self) -> _Self:
        return self.fork()

    def __deepcopy__(self: _Self, _memo: object) -> _Self:
        return self.fork()

    def __reduce__(self) -> NoReturn:
        raise UsageError("a guide cannot leave its process. Send guide.tokens, and replay them.")

    def validate_tokens(self, token_ids: Iterable[int]) -> int:
        """Return how many of the tokens could be taken in a row. The guide does not move."""
        n = 0
        try:
            for token_id in token_ids:
                if self._try(token_id):
                    break
                n += 1
        finally:
            self.rollback(n)
        return n

    def allowed_tokens(self) -> NDArray[np.intp]:
        """Return the ids that may come next, in ascending order."""
        row = np.empty((1, self._index._program.tokens.n_words), np.int32)
        self.fill_bitmask(row)
        bits = np.unpackbits(row.astype("<i4", copy=False).view(np.uint8), bitorder="little")
        return np.flatnonzero(bits)

    def forced_bytes(self) -> bytes:
        """Return the bytes that must come next, up to 64 KiB. They may end inside a character."""
        for most in (256, MAX_FORCED_BYTES):
            while (n := find_forced(self._address, most)) < 0:
                self._make_room(-n)
            if n < most:
                break
        top = self._words[r.TOP]
        return bytes(self._words[top : top + n].tolist())

    def forced_tokens(self) -> list[int]:
        """Return tokens that can be fed without asking the model. The guide does not move."""
        return forced_tokens(self)


def _as_integer(value: Any) -> int:
    """Return `value` as an int that fits a kernel's argument, or -1."""
    try:
        number = operator.index(value)
    except TypeError:
        return -1
    return number if 0 <= number < 2**31 and not isinstance(value, bool) else -1
