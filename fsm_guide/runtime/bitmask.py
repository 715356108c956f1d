"""Bitmasks: making them, checking them, and applying them to logits."""

import functools
import sys
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from fsm_guide.arguments import whole_number
from fsm_guide.errors import BitmaskError
from fsm_guide.native import Int32s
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


def keep_only(bitmask: Any, row: int, kept: NDArray[np.bool_]) -> bool:
    """Forbid, in one row, the tokens that are not `kept`. Return whether any was allowed."""
    bits = np.packbits(kept, bitorder="little")
    kept_words = np.pad(bits, (0, -len(bits) % 4)).view("<i4")
    words = writable_rows(bitmask, 0)[row, : len(kept_words)]
    changes = bool((words & ~kept_words).any())
    words &= kept_words
    return changes


def apply_bitmask(logits: Any, bitmask: Any) -> None:
    """Set the logits of forbidden tokens to minus infinity, in place.

    `logits` is [batch, width], or [width] for a bitmask of one row. Each may be a numpy array or
    a torch tensor. Logits past the end of a bitmask's row are forbidden.
    """
    bitmask, is_tensor = _checked(bitmask), _is_tensor(logits)
    if not is_tensor and not isinstance(logits, np.ndarray):
        raise BitmaskError(f"logits is a {type(logits).__name__}, not a numpy array or a tensor")
    integers, minus_infinity = _as_integers(logits.dtype)
    shape = logits.shape
    if len(shape) not in (1, 2) or (shape[0] if len(shape) == 2 else 1) != bitmask.shape[0]:
        raise BitmaskError(
            f"logits has shape {tuple(shape)}, but must have one row for each of the "
            f"bitmask's {len(bitmask)}. Pass the last position's logits, and slice the bitmask."
        )
    rows = logits if len(shape) == 2 else logits[None]
    if is_tensor and (not rows.is_cpu or rows.requires_grad):
        apply_with_torch(rows, bitmask)
        return
    cells = rows.view(integers).numpy() if is_tensor else np.asarray(rows).view(integers)
    if not cells.flags.writeable:
        raise BitmaskError("logits is read-only, but is changed in place. Pass a copy.")
    if len(cells) > 1 and not cells.strides[0]:
        raise BitmaskError("the rows of logits share their memory. Pass a copy.")
    words = _on_host(bitmask)
    if not words.flags.carray:
        words = words.copy()
    packed = cells if cells.strides[1] == cells.itemsize else np.ascontiguousarray(cells)
    kernels.apply(packed, cells.itemsize, words, minus_infinity)
    if packed is not cells:
        cells[...] = packed


@functools.cache
def _as_integers(dtype: Any) -> tuple[Any, int]:
    """Return the integer type, of the same library, as which logits are seen; and -inf in it."""
    name = str(dtype).removeprefix("torch.")
    if name not in _FLOATS:
        raise BitmaskError(f"logits has dtype {dtype}, not one of {', '.join(_FLOATS)}")
    library = np if isinstance(dtype, np.dtype) else sys.modules["torch"]
    return getattr(library, _FLOATS[name][0]), _FLOATS[name][1]


def apply_with_torch(logits: Any, bitmask: Any) -> None:
    """Mask [batch, width] logits on any device, without making the host wait for it."""
    torch = sys.modules["torch"]
    if not _is_tensor(bitmask):
        bitmask = torch.from_numpy(np.array(bitmask))  # The caller may refill the original.
    words = bitmask.to(logits.device, non_blocking=logits.device.type != "cpu")
    shifts = torch.arange(32, dtype=torch.int32, device=logits.device)
    forbidden = ((words.unsqueeze(-1) >> shifts) & 1).flatten(1) == 0
    width = min(logits.shape[1], forbidden.shape[1])
    logits[:, :width].masked_fill_(forbidden[:, :width], -torch.inf)
    logits[:, width:].fill_(-torch.inf)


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
