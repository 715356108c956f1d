"""A guide follows one sequence through a program."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import Any, NoReturn, Protocol

import numpy as np
from numpy.typing import NDArray

from fsm_guide._util.arguments import as_index, whole_number
from fsm_guide.errors import BitmaskError, LimitError, TokenError, UsageError
from fsm_guide.native import Int32s
from fsm_guide.runtime.bitmask import tensor_row, writable_rows
from fsm_guide.runtime.drafts import checked_draft, walk_draft
from fsm_guide.runtime.forced import forced_tokens
from fsm_guide.runtime.guessing.guesser import Guesser
from fsm_guide.runtime.kernels import advance, arena, drafts, fill, records
from fsm_guide.runtime.kernels.records import N_TAKEN
from fsm_guide.runtime.scanner import pointer_at
from fsm_guide.tables.layout import START, TEXT_START
from fsm_guide.tables.program import Compiled, expectation_of, program_of

DEFAULT_DRAFT_TOKENS = 8
MAX_ARENA_BYTES = 2**29
MAX_FORCED_BYTES = 2**16
# Of a new arena, beside one row of scratch: enough for some 1,500 tokens, since growing costs as
# much as 30 steps. Words that are never touched take no memory.
_SPARE_WORDS = 24_576
_BOOL = np.dtype(np.bool_)
_REFUSING = np.ones(records.HEADER_SIZE, np.int32)  # An arena that is claimed for good.


class _Budget(Protocol):
    """What `budget/budget.py` does for a guide. Each call is told how many tokens that has."""

    def fork(self, n_taken: int) -> "_Budget": ...
    def shaped(self, n_taken: int) -> list[int]: ...
    def narrow(self, n_taken: int, bitmask: Any, row: int) -> None: ...
    def take(self, n_taken: int, token_id: int) -> int: ...
    def refusal(self, n_taken: int, token_id: int) -> str: ...


class _HasArena:
    """The arena for calls that go straight to a kernel. Under a budget, it refuses them all."""

    __slots__ = ("_direct",)  # In a class of its own, so that `kernels/batch.py` knows where it is.
    _direct: Int32s


class Guide(_HasArena):
    """Where one sequence stands in its constraint. Get one from `Index.guide`.

    A guide is for one thread at a time: a call that meets another thread's raises `UsageError`.
    A call that raises leaves it as it was.
    """

    __slots__ = ("__weakref__", "_arena", "_budget", "_guesser", "_index", "_program")

    def __init__(self, index: Compiled, budget: _Budget | None = None) -> None:
        self._index, self._program, self._budget = index, program_of(index), budget
        self._guesser: Guesser | None = None
        self._start_in(self._program.code.item(START))

    def _start_in(self, state: int) -> None:
        self._use(self._new_arena(0))
        arena.start_arena(self._arena, self._program.tables.address, state)

    def _use(self, words: Int32s) -> None:
        self._arena, self._direct = words, _REFUSING if self._budget else words

    def _new_arena(self, n_used: int) -> Int32s:
        return np.empty(n_used + self._program.tables.n_words + _SPARE_WORDS, np.int32)

    def _now(self, field: int) -> int:
        if (value := arena.read_checkpoint(self._arena, field)) < 0:
            raise busy()
        return value

    @property
    def index(self) -> Any:
        """The `Index` that it came from."""
        return self._index

    @property
    def is_accepting(self) -> bool:
        """Whether the text so far is complete, so that EOS is allowed."""
        return self._now(records.ACCEPTING) != 0

    @property
    def is_finished(self) -> bool:
        """Whether EOS has been taken. From then on, only EOS is allowed."""
        return not self._now(records.THREADS)

    @property
    def tokens(self) -> list[int]:
        """The ids that have been taken."""
        run_kernel(self, arena.list_tokens, ids := np.empty(self._now(N_TAKEN), np.int32))
        return list(ids.tolist())

    @property
    def pointer(self) -> str:
        """The JSON Pointer of the value that is being written, if the text is JSON."""
        return pointer_at(self._program.vocabulary.decode(self.tokens))

    @property
    def budget_shaped(self) -> list[int]:
        """The positions in `tokens` at which a token budget narrowed the mask."""
        return self._budget.shaped(self._now(N_TAKEN)) if self._budget else []

    def fill_bitmask(self, bitmask: Any, row: int = 0) -> None:
        """Overwrite `bitmask[row]` with the tokens that may come next."""
        if fill.fill(self._direct, bitmask, row):
            if not self._budget or fill.fill(self._arena, bitmask, row):
                self._fill_unusual(bitmask, row)
            if self._budget:
                self._budget.narrow(self._now(N_TAKEN), bitmask, row)

    def _fill_unusual(self, bitmask: Any, row: Any) -> None:
        if not (place := tensor_row(bitmask, row)) or fill.fill_at(self._arena, *place):
            rows = writable_rows(bitmask, self._program.tables.n_words)
            if not 0 <= (number := as_index(row)) < len(rows):
                raise BitmaskError(f"row is {row!r}, but must be an integer in range({len(rows)})")
            run_kernel(self, fill.fill, rows, number)

    def fill_draft(
        self, bitmask: Any, token_ids: Any, parents: Any = None, *, row: int = 0
    ) -> NDArray[np.bool_]:
        """Fill the masks of a speculative draft, and return which of its nodes are legal.

        Node i has the token `token_ids[i]`, and follows the earlier node `parents[i]`, or for -1
        the text so far. Without `parents` the draft is a chain. `bitmask[row]` gets this guide's
        mask, and `bitmask[row + 1 + i]` the mask after node i, which is only EOS if the node is
        illegal. The guide does not move.
        """
        if type(token_ids) is list and (parents is None or type(parents) is list):
            is_legal = np.empty(len(token_ids), _BOOL)
            if not drafts.fill_draft(self._direct, token_ids, parents, bitmask, row, is_legal):
                return is_legal
        tokens, parents = checked_draft(token_ids, parents)
        rows, n_nodes = writable_rows(bitmask, self._program.tables.n_words), len(tokens)
        if not 0 <= (first := as_index(row)) < len(rows) - n_nodes:
            raise BitmaskError(
                f"a draft of {n_nodes} nodes needs {n_nodes + 1} rows from row {row!r} on, but "
                f"the bitmask has {len(rows)} in all"
            )
        if self._budget:
            eos = self._program.vocabulary.eos_token_ids
            return walk_draft(self, self._try, tokens, parents, rows[first:], eos)
        is_legal = np.empty(n_nodes, _BOOL)
        run_kernel(self, drafts.fill_draft, tokens, parents, rows, first, is_legal)
        return is_legal

    def advance(self, token_id: int) -> None:
        """Take a token. If it is not allowed, raise `TokenError`."""
        if advance.advance(self._direct, token_id) and (status := self._try_unusual(token_id)):
            self._refuse(token_id, status)

    def _try(self, token_id: Any) -> int:
        """Take a token and return OK, or return FORBIDDEN or OUT_OF_RANGE."""
        status = advance.advance(self._direct, token_id)
        return status if status <= records.FORBIDDEN else self._try_unusual(token_id)

    def _try_unusual(self, token_id: Any) -> int:
        number = as_index(token_id)
        if self._budget and (status := self._budget.take(self._now(N_TAKEN), number)):
            return status
        return run_kernel(self, advance.advance, number)

    def _refuse(self, token_id: Any, status: int) -> NoReturn:
        vocabulary = self._program.vocabulary
        if status == records.OUT_OF_RANGE:
            raise TokenError(
                f"token id is {token_id!r}, but must be an integer in range({len(vocabulary)})"
            )
        number = as_index(token_id)
        special = "EOS" if number in vocabulary.eos_token_ids else "special"
        spelling = vocabulary.tokens[number]
        text = vocabulary.decode(taken := self.tokens)[-60:].decode(errors="replace")
        where = "after EOS" if self.is_finished else f"after {text!r}" if text else "at the start"
        why = self._budget.refusal(self._now(N_TAKEN), number) if self._budget else ""
        if not why and (cap := self._now(records.CAP_REACHED)):
            why = f", where a part of the text has had its {cap} tokens"
        raise TokenError(
            f"token {number} ({special if spelling is None else repr(spelling)}) is not allowed "
            f"{where}{why}. Sample only from logits that this guide's bitmask has been applied to.",
            str if why or self.is_finished else partial(expectation_of, self._index, taken),
        )

    def _grow(self) -> None:
        if 2 * self._arena.nbytes > MAX_ARENA_BYTES:
            raise LimitError(
                f"following this text takes more than {MAX_ARENA_BYTES >> 20} MiB. Make the "
                "constraint less ambiguous, or the text shorter."
            )
        larger = np.empty(2 * len(self._arena), np.int32)
        larger[records.TOP], direct = 0, _REFUSING if self._budget else larger
        try:
            run_kernel(self, arena.copy_arena, larger, True)
        finally:  # Ctrl-C may come just after the old arena has been given up.
            if larger[records.TOP]:
                self._arena, self._direct = larger, direct

    def rollback(self, n: int = 1) -> None:
        """Take back the last `n` tokens, EOS included."""
        if run_kernel(self, arena.rewind, min(whole_number(n, "n"), 2**31)):
            taken = self._now(N_TAKEN)
            raise UsageError(f"cannot roll back {n} tokens, since only {taken} have been taken")
        if self._guesser and self._guesser.work.n_tokens > self._now(N_TAKEN):
            self._guesser = None

    def reset(self) -> None:
        """Go back to the start."""
        self.rollback(self._now(N_TAKEN))

    def fork(self) -> "Guide":
        """Return an independent guide with the same past."""
        other = object.__new__(Guide)
        other._index, other._program, other._guesser = self._index, self._program, None
        other._budget = self._budget and self._budget.fork(self._now(N_TAKEN))
        other._use(self._new_arena(self._arena.item(records.TOP)))
        run_kernel(self, arena.copy_arena, other._arena, False)
        return other

    def __copy__(self) -> "Guide":
        return self.fork()

    def __deepcopy__(self, _memo: object) -> "Guide":
        return self.fork()

    def __reduce__(self) -> NoReturn:
        raise UsageError("a guide cannot leave its process. Send guide.tokens, and replay them.")

    def validate_tokens(self, token_ids: Iterable[int]) -> int:
        """Return how many of the tokens could be taken in a row. The guide does not move."""
        before = self._now(N_TAKEN)
        try:
            return take_legal(self, token_ids)
        finally:
            self.rollback(self._now(N_TAKEN) - before)

    def allowed_tokens(self) -> NDArray[np.intp]:
        """Return the ids that may come next, in ascending order."""
        row = np.empty((1, self._program.tables.n_words), np.int32)
        self.fill_bitmask(row)
        bits = np.unpackbits(row.astype("<i4", copy=False).view(np.uint8), bitorder="little")
        return np.flatnonzero(bits)

    def forced_bytes(self) -> bytes:
        """Return the bytes that must come next, up to 64 KiB. They may end inside a character."""
        for most in (256, MAX_FORCED_BYTES):
            run_kernel(self, advance.find_forced, found := np.empty(1 + most, np.int32))
            if (n := found.item(0)) < most:
                break
        return bytes(found[1 : 1 + n].tolist())

    def forced_tokens(self) -> list[int]:
        """Return tokens that can be fed without asking the model. The guide does not move."""
        return forced_tokens(self, self._program.vocabulary)

    def propose(
        self,
        max_tokens: int = DEFAULT_DRAFT_TOKENS,
        *,
        prompt: Any = None,
        min_probability: float = 0.2,
    ) -> list[int]:
        """Return the likeliest next tokens, as a draft for the model to check.

        They are all legal, and EOS is never among them. The draft stops where its rough
        probability would fall below `min_probability`. With the token ids of the `prompt`, text
        that is copied from there is guessed too; pass the same object each time. The guide does not
        move.
        """
        if self._guesser is None or self._guesser.prompt is not prompt:
            self._guesser = Guesser(self._program, prompt)
        most, run = whole_number(max_tokens, "max_tokens"), partial(run_kernel, self)
        token_ids = self._guesser.tokens(run, most, min_probability)
        return token_ids and token_ids[: self.validate_tokens(token_ids)]


def guide_at_text(index: Compiled) -> Guide:
    """Return a new guide that takes no leading space for a tokenizer to drop."""
    guide = Guide(index)
    guide._start_in(guide._program.code.item(TEXT_START))
    return guide


def arena_of(guide: Guide) -> Int32s:
    """Return a guide's arena, as `kernels/records.py` lays it out. It moves when it grows.

    For a guide with a budget, return one that every kernel refuses.
    """
    return guide._direct


def now_of(guide: Guide, field: int) -> int:
    """Return a field of a guide's current checkpoint."""
    return guide._now(field)


def take_legal(guide: Guide, token_ids: Iterable[int]) -> int:
    """Take tokens up to the first that is not allowed, and return how many."""
    n = advance.advance_along(guide._direct, token_ids) if type(token_ids) is list else 0
    for token_id in islice(token_ids, n, None):
        if guide._try(token_id):
            break
        n += 1
    return n


def try_token(guide: Guide, token_id: int) -> bool:
    """Take a token if it is allowed. A refusal costs less than the error of `advance` does."""
    return not guide._try(token_id)


def run_kernel(guide: Guide, kernel: Callable[..., int], *arguments: Any) -> int:
    """Call an entry point on a guide's arena, with as much room as it needs. Return its status."""
    while (status := kernel(guide._arena, *arguments)) == records.FULL:
        guide._grow()
    if status <= records.OUT_OF_RANGE:
        return status
    if status == records.CROWDED:
        raise LimitError(
            f"the text so far can be read in more than {records.MAX_THREADS} ways at once. Make "
            "the constraint less ambiguous."
        )
    raise busy()


def busy() -> UsageError:
    """Return the error for a call that has met another thread's."""
    return UsageError(
        "another thread is using this guide or its bitmask. Wait until that call has returned, or "
        "give each thread a guide.fork()."
    )
