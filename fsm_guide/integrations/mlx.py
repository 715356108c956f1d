"""A logits processor for mlx-lm."""

import collections
import functools
from typing import Any

import mlx.core as mx
import numpy as np

from fsm_guide import Index
from fsm_guide.errors import BitmaskError, UsageError
from fsm_guide.integrations.histories import Histories

__all__ = ["LogitsProcessor"]

_REMEMBERED = 4096  # Histories: more than a batch and its drafts have between two steps.


class LogitsProcessor:
    """Forbids every token that would break a constraint. For one thread at a time.

    One processor may serve all the sequences of a batch, and a draft model too. `max_tokens` is
    a budget within which every output ends validly.
    """

    def __init__(self, index: Index, *, max_tokens: int | None = None) -> None:
        if not isinstance(index, Index):
            raise UsageError(
                f"LogitsProcessor takes an Index, not a {type(index).__name__}. Call "
                "fsm_guide.compile first."
            )
        index.guide(max_tokens=max_tokens)  # Refuses a budget that is too small.
        self._index, self._max_tokens = index, max_tokens
        # By the hash of a recent history: its prompt's length, and what follows that prompt.
        self._seen: collections.OrderedDict[int, tuple[int, Histories]] = collections.OrderedDict()

    def __reduce__(self) -> tuple[Any, ...]:
        """Let a processor travel to a worker process, where it starts as if it had not run."""
        return functools.partial(type(self), max_tokens=self._max_tokens), (self._index,)

    def __call__(self, tokens: Any, logits: Any) -> Any:
        history, width = np.array(tokens).astype(np.int64), logits.shape[-1]
        if history.ndim != 1 or logits.size != width:
            raise BitmaskError(
                f"tokens has shape {history.shape} and logits {logits.shape}, but they must be "
                "those of one sequence"
            )
        start, histories = self._sequence_of(history)
        bitmask, _ = histories.masks(history[None, start:], width)
        bits = np.unpackbits(bitmask.astype("<i4").view(np.uint8), count=width, bitorder="little")
        allowed = mx.array(bits.view(np.bool_))
        # Where another processor has banned every legal token, the constraint wins. Raising would
        # mean waiting for the forward pass.
        is_stuck = mx.where(allowed, logits, -mx.inf).max() == -mx.inf
        return mx.where(allowed, mx.where(is_stuck, 0, logits), -mx.inf)

    def _sequence_of(self, history: Any) -> tuple[int, Histories]:
        """A history is a prompt, unless it is at most one token more than one that was seen."""
        key = hash(history.tobytes())
        sequence = self._seen.pop(key, None) or self._seen.get(hash(history[:-1].tobytes()))
        self._seen[key] = sequence or (len(history), Histories([self._index], self._max_tokens))
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
        return self._seen[key]
