"""A masked log-softmax that works on a few positions at a time.

It keeps nothing as large as the logits: the backward pass computes each softmax again.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fsm_guide.native import Int32s
from fsm_guide.runtime.bitmask import apply_bitmask

_CPU_CELLS = 2**18  # Logits in a chunk, which then stays in the processor's cache.
_DEVICE_CHUNKS = 16  # Elsewhere each call is costly, so chunks are as large as memory allows.


class MaskedSoftmax(torch.autograd.Function):  # type: ignore[misc]
    """Gives log-probabilities and entropies, which are 0 where a token's id is negative."""

    @staticmethod
    def forward(
        ctx: Any,
        logits: Any,
        token_ids: NDArray[np.int64],
        bitmasks: Int32s,
        temperature: float,
        with_entropy: bool,
    ) -> tuple[Any, Any]:
        ids = torch.from_numpy(token_ids).to(logits.device)[..., None]
        logprobs = logits.new_zeros(ids.shape, dtype=_precise(logits))
        entropies = torch.zeros_like(logprobs)
        for at, scores in _chunks(logits, token_ids, bitmasks, temperature):
            scores = scores.log_softmax(1)
            logprobs[at] = scores.gather(1, ids[at])
            if with_entropy:
                entropies[at] = _entropy_terms(scores.softmax(1), scores).sum(1, keepdim=True)
        ctx.save_for_backward(logits, ids)
        ctx.set_materialize_grads(False)
        ctx.masking = token_ids, bitmasks, temperature
        return logprobs.squeeze(2), entropies.squeeze(2)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, by_logprob: Any, by_entropy: Any) -> tuple[Any, ...]:
        """With chances p and terms h = -p log p, the slopes are onehot - p, and h - p sum(h)."""
        logits, ids = ctx.saved_tensors
        token_ids, _, temperature = ctx.masking
        if by_logprob is None:
            by_logprob = logits.new_zeros(token_ids.shape, dtype=_precise(logits))
        weights = by_logprob[..., None] / temperature
        gradient = logits.new_empty(logits.shape)
        gradient[torch.from_numpy(token_ids < 0)] = 0
        for at, scores in _chunks(logits, *ctx.masking):
            chances = scores.softmax(1)
            if by_entropy is None:
                slopes = chances.mul_(-weights[at])
            else:
                terms = _entropy_terms(chances, scores.log_softmax(1))
                terms *= by_entropy[at][:, None] / temperature
                slopes = terms.addcmul_(chances, weights[at] + terms.sum(1, keepdim=True), value=-1)
            gradient[at] = slopes.scatter_add_(1, ids[at], weights[at])
        return gradient, None, None, None, None


def _chunks(
    logits: Any, token_ids: NDArray[np.int64], bitmasks: Int32s, temperature: float
) -> Iterator[tuple[tuple[int, slice], Any]]:
    """Yield runs of positions that have a token, each with a masked copy of its scores."""
    n_cells = _CPU_CELLS if logits.is_cpu else logits.numel() // _DEVICE_CHUNKS
    step = max(n_cells // logits.shape[2], 1)
    for row, ids in enumerate(token_ids):
        edges = np.flatnonzero(np.diff(ids >= 0, prepend=False, append=False))
        for first, end in edges.reshape(-1, 2).tolist():
            for start in range(first, end, step):
                at = row, slice(start, min(start + step, end))
                scores = logits[at].to(_precise(logits), copy=True)
                apply_bitmask(scores, bitmasks[at])
                yield at, scores if temperature == 1 else scores.div_(temperature)


def _entropy_terms(chances: Any, logprobs: Any) -> Any:
    """Turn `logprobs` into -p log p, which is 0 and not NaN for a forbidden token."""
    return logprobs.clamp_(min=torch.finfo(logprobs.dtype).min).mul_(chances).neg_()


def _precise(logits: Any) -> Any:
    return torch.promote_types(logits.dtype, torch.float32)
