"""Guides for engines that only ever show a processor each row's token history.

Such an engine does not say which row came from which, or that it has taken tokens back. Beam
search reorders and copies rows, speculation rewinds them and tries forbidden tokens, and finished
rows keep arriving. So a row's state is made a function of its tokens alone; the guides of the
last call only make that function cheap.
"""

import enum
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fsm_guide import Guide, Index, allocate_bitmask
from fsm_guide.errors import TokenError, UsageError
from fsm_guide.runtime.bitmask import allow_only

_ID = np.dtype(np.int64)  # Outputs are kept as bytes, which compare and hash fast.


class Status(enum.Enum):
    """Where a row stands, and so what its mask allows."""

    FREE = enum.auto()  # It has no index: everything.
    ACTIVE = enum.auto()  # What its guide allows.
    ENDED = enum.auto()  # It holds an EOS or a forbidden token, so the rest is unused: only EOS.


class _Follower:
    """A guide, and the output that it follows as far as the first EOS or forbidden token."""

    __slots__ = ("depth", "guide", "output")

    def __init__(self, guide: Guide, output: bytes = b"", depth: int = 0) -> None:
        self.guide = guide
        self.output = output
        self.depth = depth  # How many tokens of `output` the guide has taken.

    def fork(self) -> "_Follower":
        return _Follower(self.guide.fork(), self.output, self.depth)

    def move_to(self, output: bytes) -> Status:
        if not output.startswith(self.output):
            shared = _shared_tokens(output, self.output)
            if shared < self.depth:
                self.guide.rollback(self.depth - shared)
                self.depth = shared
        self.output = output
        for token_id in memoryview(output).cast("q")[self.depth :]:
            if self.guide.is_finished:
                break
            try:
                self.guide.advance(token_id)
            except TokenError:
                return Status.ENDED
            self.depth += 1
        return Status.ENDED if self.guide.is_finished else Status.ACTIVE


def _shared_tokens(first: bytes, second: bytes) -> int:
    length = min(len(first), len(second)) // _ID.itemsize
    differ = np.flatnonzero(np.frombuffer(first, _ID, length) != np.frombuffer(second, _ID, length))
    return int(differ[0]) if len(differ) else length


class Histories:
    """Turns batches of token histories into masks. For one thread at a time.

    With n indexes, a batch is n groups of adjacent rows, one for each; None leaves a group free.
    `max_tokens` is each row's token budget.
    """

    def __init__(self, indexes: Sequence[Index | None], max_tokens: int | None = None) -> None:
        self._max_tokens = max_tokens
        self._indexes = tuple(indexes)
        self._min_width = max((len(i.vocabulary) for i in indexes if i is not None), default=1)
        self._bitmask = np.empty((0, 0), dtype=np.int32)
        self.reset()

    def reset(self) -> None:
        """Forget everything, so that the next rows count as prompts."""
        self._prompts: NDArray[np.int64] | None = None
        self._outputs: list[bytes] = []
        self._groups: list[list[_Follower]] = []

    def outputs_of(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Cut the prompts off `rows`, for an engine that does not say where they end.

        The rows carry on from the last call if each is a row of that call, perhaps cut short,
        plus at most one token: no decoding loop goes further at once. Otherwise they are prompts.
        """
        prompts = self._prompts
        if prompts is not None and np.array_equal(rows[:, : prompts.shape[1]], prompts):
            outputs = rows[:, prompts.shape[1] :]
            last = set(self._outputs)
            stems = (row.astype(_ID, copy=False).tobytes() for row in outputs[:, :-1])
            if all(s in last or any(old.startswith(s) for old in last) for s in stems):
                return outputs
        self._prompts = rows.copy()
        return rows[:, :0]

    def masks(
        self, outputs: NDArray[np.int64], width: int
    ) -> tuple[NDArray[np.int32], list[Status]]:
        """Return a bitmask for at least `width` logits, and each row's status.

        `outputs` is [rows, tokens], without the prompts. The next call overwrites the bitmask.
        """
        n_rows = len(outputs)
        copies, rest = divmod(n_rows, len(self._indexes))
        if rest or not copies:
            raise UsageError(
                f"the batch has {n_rows} rows, but there are {len(self._indexes)} indexes. Give "
                "one index for all the prompts, or a list with an index or None for each."
            )
        if n_rows != len(self._outputs):
            self._groups = [
                [_Follower(index.guide(self._max_tokens)) for _ in range(copies)] if index else []
                for index in self._indexes
            ]
        bitmask = self._bitmask_for(n_rows, max(width, self._min_width))
        self._outputs = [row.tobytes() for row in outputs.astype(_ID, copy=False)]
        statuses = [Status.FREE] * n_rows
        for start, index, group in zip(
            range(0, n_rows, copies), self._indexes, self._groups, strict=True
        ):
            if index is None:
                continue  # Its rows stay as they were allocated.
            texts = self._outputs[start : start + copies]
            if copies > 1:
                _follow_parents(group, texts)
            for row, (follower, output) in enumerate(zip(group, texts, strict=True), start):
                statuses[row] = follower.move_to(output)
                if statuses[row] is Status.ACTIVE:
                    follower.guide.fill_bitmask(bitmask, row)
                else:
                    allow_only(bitmask[row], index.vocabulary.eos_token_ids)
        return bitmask, statuses

    def guide_after(self, output: NDArray[np.int64]) -> Guide | None:
        """Return the first row's guide after these tokens, or None if the row has ended."""
        follower = self._groups[0][0]
        is_active = follower.move_to(output.astype(_ID).tobytes()) is Status.ACTIVE
        return follower.guide if is_active else None

    def _bitmask_for(self, n_rows: int, width: int) -> NDArray[np.int32]:
        if self._bitmask.shape != (n_rows, (width + 31) // 32):
            self._bitmask = allocate_bitmask(n_rows, width)
        return self._bitmask


def _follow_parents(followers: list[_Follower], outputs: list[bytes]) -> None:
    """Give each row that continues another row a copy of that row's follower."""
    parents = None
    for row, output in enumerate(outputs):
        if not output.startswith(followers[row].output):
            parents = parents or {follower.output: follower for follower in followers}
            if (parent := parents.get(output[: -_ID.itemsize])) is not None:
                followers[row] = parent.fork()
