"""Applying a bitmask to torch tensors that the CPU's kernel cannot reach."""

import functools
import importlib.util
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from fsm_guide.errors import BitmaskError, FsmGuideWarning

_MAX_TEMPORARY_BYTES = 2**23
_without_triton: set[Any] = set()  # The devices on which Triton has failed.


def to_device(values: Any, device: Any) -> Any:
    """Return an array or a tensor as a tensor on `device`. The original may be refilled at once.

    Only CUDA has read pageable memory by the time that a non-blocking copy returns. It reads
    pinned memory later, and MPS reads any memory later, even if that has been freed.
    """
    torch = sys.modules["torch"]
    tensor = values if isinstance(values, torch.Tensor) else torch.from_numpy(np.array(values))
    is_safe = device.type == "cuda" and tensor.is_cpu and not tensor.is_pinned()
    return tensor.to(device, non_blocking=is_safe)


def apply_with_triton(cells: Any, bitmask: Any, indices: Any, value: int) -> bool:
    """Write `value` over the forbidden cells on a CUDA device. Return False if Triton cannot."""
    torch, device = sys.modules["torch"], cells.device
    if not _has_triton() or device in _without_triton:
        return False
    with torch.cuda.device(device):
        on_host = [x for x in (bitmask, indices) if x is not None and not getattr(x, "is_cuda", 0)]
        if on_host and torch.cuda.is_current_stream_capturing():
            raise BitmaskError("in a CUDA graph, the bitmask and the indices must be on the device")
        words = to_device(bitmask, device)
        rows = None if indices is None else to_device(indices, device).contiguous()
        try:
            from fsm_guide.runtime.triton_kernel import launch

            launch(cells, words, rows, value)
        except Exception as error:  # Triton needs a C compiler, and a GPU that it knows.
            _without_triton.add(device)
            message = f"Triton failed on {device}, so masks are applied more slowly: {error!r}"
            warnings.warn(message, FsmGuideWarning, stacklevel=3)
            return False
    return True


@functools.cache
def _has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None


def apply_with_torch(logits: Any, bitmask: Any, runs: Iterable[range]) -> None:
    """Mask some runs of rows on any device, a few rows at a time, with a byte for each token."""
    torch = sys.modules["torch"]
    packed = to_device(bitmask, logits.device).contiguous().view(torch.uint8)
    bits = (1 << torch.arange(8, dtype=torch.int32, device=logits.device)).to(torch.uint8)
    width = min(logits.shape[1], 8 * packed.shape[1])
    step = max(_MAX_TEMPORARY_BYTES // max(8 * packed.shape[1], 1), 1)
    for run in runs:
        for start in run[::step]:
            rows = slice(start, min(start + step, run.stop))
            forbidden = (packed[rows, :, None] & bits).logical_not_().view(torch.bool).flatten(1)
            logits[rows, :width].masked_fill_(forbidden[:, :width], -torch.inf)
        if width < logits.shape[1]:
            logits[run.start : run.stop, width:].fill_(-torch.inf)
