"""`masked_logprobs`: the log-probabilities of whole outputs, under the masks that shaped them."""

import math
import numbers
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from fsm_guide._util.arguments import as_index
from fsm_guide.errors import TokenError, UsageError
from fsm_guide.index import Index
from fsm_guide.native import Int32s
from fsm_guide.runtime.guide import Guide

IGNORED = -100  # As in the labels of torch and transformers.


def masked_logprobs(
    logits: Any,
    token_ids: Any,
    index: Index | Sequence[Index],
    *,
    temperature: float = 1.0,
    max_tokens: int | None = None,
    entropy: bool = False,
) -> Any:
    """Return each token's log-probability among the tokens that were allowed in its place.

    `logits` is a torch tensor [batch, time, vocabulary], in which `logits[b, t]` chose
    `token_ids[b][t]`. The ids are a tensor [batch, time], or lists that may be shorter. `index` is
    for all rows, or a list with one for each. `temperature` and the budget `max_tokens` are those
    that the tokens were sampled with.

    The result is [batch, time] and has gradients. It is float32, or float64 if the logits are. It
    is 0 after EOS, past the end of a list, and where the id is -100, which marks a prompt or
    padding. With `entropy`, return a pair: that, and the entropy of each masked distribution.
    A token that is not allowed raises `TokenError`.
    """
    torch = sys.modules.get("torch")
    if not (torch and torch.is_tensor(logits) and logits.is_floating_point() and logits.ndim == 3):
        raise UsageError(
            f"logits is {_described(logits)}, but must be a torch tensor of floats with the shape "
            "[batch, time, vocabulary]"
        )
    if not (isinstance(temperature, numbers.Real) and 0 < temperature < math.inf):
        raise UsageError(f"temperature is {temperature!r}, but must be a number above 0")
    n_rows, n_steps, width = logits.shape
    rows, indexes = _rows(token_ids, n_rows, n_steps), _indexes(index, n_rows)
    n_words = max(((len(each.vocabulary) + 31) // 32 for each in indexes), default=0)
    bitmasks = np.zeros((n_rows, n_steps, n_words), np.int32)
    taken = np.full((n_rows, n_steps), IGNORED, np.int64)
    for number, (row, each) in enumerate(zip(rows, indexes, strict=True)):
        guide = each.guide(max_tokens)
        for position, token_id in enumerate(row):
            if token_id != IGNORED and not guide.is_finished:
                try:
                    _take(guide, token_id, bitmasks[number], position, width)
                except TokenError as error:
                    raise TokenError(f"row {number}, position {position}: {error}") from None
                taken[number, position] = token_id

    from fsm_guide.integrations.training.softmax import MaskedSoftmax

    found = MaskedSoftmax.apply(logits, taken, bitmasks, float(temperature), bool(entropy))
    return found if entropy else found[0]


def _take(guide: Guide, token_id: Any, bitmask: Int32s, position: int, width: int) -> None:
    if as_index(token_id) >= width:
        raise TokenError(f"the token id is {token_id}, but there are only {width} logits")
    guide.fill_bitmask(bitmask, position)
    try:
        guide.advance(token_id)
    except TokenError as error:
        raise TokenError(
            f"{error} If it belongs to a prompt or to padding, put {IGNORED} in its place."
        ) from None


def _rows(token_ids: Any, n_rows: int, n_steps: int) -> list[Sequence[Any]]:
    shape = getattr(token_ids, "shape", None)
    if shape == (n_rows, n_steps):
        return list(token_ids.tolist())
    if isinstance(token_ids, list | tuple) and len(token_ids) == n_rows:
        rows = [row.tolist() if hasattr(row, "tolist") else row for row in token_ids]
        if all(isinstance(row, list | tuple) and len(row) <= n_steps for row in rows):
            return rows
    raise UsageError(
        f"token_ids is {_described(token_ids)}, but these logits need the shape ({n_rows}, "
        f"{n_steps}), or {n_rows} lists of at most {n_steps} ids. logits[b, t] must be what chose "
        "token_ids[b, t], so take a model's logits from one position earlier."
    )


def _indexes(index: Any, n_rows: int) -> list[Index]:
    indexes = list(index) if isinstance(index, list | tuple) else [index] * n_rows
    for each in indexes:
        if not isinstance(each, Index):
            raise UsageError(
                "index must be an Index, or a list with one for each row, not a "
                f"{type(each).__name__}. Call fsm_guide.compile first."
            )
    if len(indexes) != n_rows:
        raise UsageError(f"there are {n_rows} rows of logits, but {len(indexes)} indexes")
    return indexes


def _described(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"a {type(value).__name__} of {value.dtype} with the shape {tuple(value.shape)}"
    return f"{value!r:.60}"
