"""Bitmasks: making them, checking them, and applying them to logits."""

import functools
import sys
from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from fsm_guide._util.arguments import as_index, whole_number
from fsm_guide.errors import BitmaskError
from fsm_guide.native import Int32s
from fsm_guide.runtime import devices
from fsm_guide.runtime.kernels import apply as kernels

# By the name of a float type: an integer type as wide, and minus infinity in it.
_FLOATS = {
    "float64": ("int64", -(1 << 52)),
    "float32": ("int32", -(1 << 23)),
    "float16": ("int16", -(1 << 10)),
    "bfloat16": ("int16", -(1 << 7)),
}


def allocate_bitmask(batch: int, vocab_size: int) -> Int32s:
    """Return an int32 array of shape [batch, ceil(vocab_size / 32)] that allows every token."""
    shape = whole_number(batch, "batch"), (whole_number(vocab_size, "vocab_size", 1) + 31) // 32
    size = shape[0] * shape[1]
    words = np.full(size + 16, -1, np.int32)
    skip = -words.ctypes.data % 64 // 4  # Rows are copied fastest to the start of a cache line.
    return words[skip : skip + size].reshape(shape)


def tensor_row(bitmask: Any, row: Any) -> tuple[int, int] | None:
    """Return the address and the width of a row of a usual torch bitmask; else None.

    This takes a fraction of the time that a view as a numpy array does.
    """
    torch = sys.modules.get("torch")
    if torch and type(bitmask) is torch.Tensor and bitmask.dtype is torch.int32 and bitmask.is_cpu:
        shape = bitmask.shape
        if len(shape) == 2 and type(row) is int and 0 <= row < shape[0] and bitmask.is_contiguous():
            return bitmask.data_ptr() + 4 * row * shape[1], shape[1]
    return None


def writable_rows(bitmask: Any, n_words: int) -> Int32s:
    """Return `bitmask` as a numpy array whose rows a kernel may overwrite."""
    if (place := tensor_row(bitmask, 0)) and place[1] >= n_words:
        return cast(Int32s, bitmask.numpy())
    if _is_tensor(bitmask) and bitmask.device.type != "cpu":
        raise BitmaskError(
            f"the bitmask is on {bitmask.device}, but is filled on the CPU. Move it afterwards."
        )
    rows = _on_host(_checked(bitmask))
    if not rows.flags.writeable:
        raise BitmaskError("the bitmask is read-only. Get one from allocate_bitmask.")
    apart = len(rows) < 2 or abs(rows.strides[0]) >= 4 * rows.shape[1]
    if not (rows.flags.aligned and apart and (rows.strides[1] == 4 or rows.shape[1] < 2)):
        raise BitmaskError(
            f"the bitmask has strides {rows.strides}, but each row must be contiguous and apart "
            "from the others. Get one from allocate_bitmask."
        )
    if rows.shape[1] < n_words:
        raise BitmaskError(
            f"the bitmask has {rows.shape[1]} words in a row, but the vocabulary needs {n_words}. "
            "Allocate it for the larger of the vocabulary and the logits."
        )
    return rows.view(np.int32)  # A kernel knows the dtype by its identity.


def allow_only(words: Int32s, token_ids: Iterable[int]) -> None:
    """Overwrite one row of a bitmask with just these tokens."""
    words[:] = 0
    for token_id in token_ids:
        words.view(np.uint32)[token_id // 32] |= np.uint32(1 << token_id % 32)


def apply_bitmask(logits: Any, bitmask: Any, *, indices: Any = None) -> None:
    """Set the logits of forbidden tokens to minus infinity, in place.

    `logits` is [batch, width], or [width] for a bitmask of one row. Each may be a numpy array or
    a torch tensor. Logits past the end of a bitmask's row are forbidden. With `indices`, only
    those rows are masked, each by the bitmask's row of the same number.
    """
    bitmask, is_tensor = _checked(bitmask), _is_tensor(logits)
    if not is_tensor and not isinstance(logits, np.ndarray):
        raise BitmaskError(f"logits is a {type(logits).__name__}, not a numpy array or a tensor")
    integers, minus_infinity = _as_integers(logits.dtype)
    shape = logits.shape
    height = shape[0] if len(shape) == 2 else 1
    if len(shape) not in (1, 2) or (indices is None and height != bitmask.shape[0]):
        raise BitmaskError(
            f"logits has shape {tuple(shape)}, but must have one row for each of the "
            f"bitmask's {len(bitmask)}. Pass the last position's logits, and slice the bitmask."
        )
    rows = logits if len(shape) == 2 else logits[None]
    if not is_tensor and not rows.flags.writeable:
        raise BitmaskError("logits is read-only, but is changed in place. Pass a copy.")
    if height > 1 and shape[1] and not (rows.stride(0) if is_tensor else rows.strides[0]):
        raise BitmaskError("the rows of logits share their memory. Pass a copy.")
    height = min(height, bitmask.shape[0])
    if is_tensor and rows.is_cuda and not rows.requires_grad:
        chosen = None if indices is None else _for_gpu(indices, height)
        if devices.apply_with_triton(rows.view(integers), bitmask, chosen, minus_infinity):
            return
    runs = [range(height)] if indices is None else _runs(_listed(indices, height))
    if is_tensor and (not rows.is_cpu or rows.requires_grad):
        devices.apply_with_torch(rows, bitmask, runs)
        return
    cells = rows.view(integers).numpy() if is_tensor else np.asarray(rows).view(integers)
    words = _on_host(bitmask)
    if not words.flags.carray:
        words = words.copy()
    for run in runs:
        part = cells[run.start : run.stop]
        packed = part if part.strides[1] == part.itemsize else np.ascontiguousarray(part)
        kernels.apply(packed, part.itemsize, words[run.start : run.stop], minus_infinity)
        if packed is not part:
            part[...] = packed


def _listed(indices: Any, height: int) -> list[int]:
    """Return the rows that `indices` names, in order and each once."""
    values = indices.tolist() if hasattr(indices, "tolist") else indices
    if not isinstance(values, Iterable):
        raise BitmaskError(f"indices is {indices!r}, but must be a list of rows")
    rows = set()
    for value in values:
        if isinstance(value, bool) or not 0 <= (row := as_index(value)) < height:
            raise BitmaskError(
                f"indices holds {value!r}, but each must be a row of both the logits and the "
                f"bitmask: an integer in range({height})."
            )
        rows.add(row)
    return sorted(rows)


def _for_gpu(indices: Any, height: int) -> Any:
    """Leave indices on their device, unchecked: to read them would make the host wait."""
    torch = sys.modules["torch"]
    if _is_tensor(indices) and indices.is_cuda and indices.ndim == 1:
        if indices.dtype in (torch.int32, torch.int64):
            return indices
    return np.array(_listed(indices, height), np.int32)


def _runs(rows: list[int]) -> list[range]:
    """Return ascending rows as runs of adjacent ones."""
    runs: list[range] = []
    for row in rows:
        runs.append(range(runs.pop().start if runs and runs[-1].stop == row else row, row + 1))
    return runs


@functools.cache
def _as_integers(dtype: Any) -> tuple[Any, int]:
    """Return the integer type, of the same library, as which logits are seen; and -inf in it."""
    name = str(dtype).removeprefix("torch.")
    if name not in _FLOATS:
        raise BitmaskError(f"logits has dtype {dtype}, not one of {', '.join(_FLOATS)}")
    library = np if isinstance(dtype, np.dtype) else sys.modules["torch"]
    return getattr(library, _FLOATS[name][0]), _FLOATS[name][1]


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _checked(bitmask: Any) -> Any:
    if isinstance(bitmask, np.ndarray):
        is_int32 = bitmask.dtype == np.int32
    elif _is_tensor(bitmask):
        is_int32 = bitmask.dtype == sys.modules["torch"].int32
    else:
        raise BitmaskError(
            f"the bitmask is a {type(bitmask).__name__}, but must be a numpy array or a torch "
            "tensor. Get one from allocate_bitmask."
        )
    if not is_int32 or bitmask.ndim != 2:
        raise BitmaskError(
            f"the bitmask is {bitmask.dtype} of shape {tuple(bitmask.shape)}, but must be int32 "
            "of shape (batch, words). Get one from allocate_bitmask."
        )
    return bitmask


def _on_host(bitmask: Any) -> Int32s:
    if not isinstance(bitmask, np.ndarray):
        bitmask = (bitmask if bitmask.is_cpu else bitmask.cpu()).numpy()
    return np.asarray(bitmask)
