"""Bitmasks: making them, checking them, and applying them to logits."""

import functools
import operator
import sys
from typing import Any

import numpy as np

from fsm_guide.errors import BitmaskError, UsageError
from fsm_guide.jit import bare_kernel
from fsm_guide.memory import Int32s, address, popcount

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
    skip = -address(words) % 64 // 4  # Rows are copied fastest to the start of a cache line.
    return words[skip : skip + size].reshape(shape)


def whole_number(value: Any, name: str, least: int = 0) -> int:
    try:
        if not isinstance(value, bool) and (number := operator.index(value)) >= least:
            return number
    except TypeError:
        pass
    raise UsageError(f"{name} is {value!r}, but must be an integer of at least {least}")


def writable_rows(bitmask: Any, n_words: int) -> Int32s:
    """Return `bitmask` as a numpy array whose rows a kernel may overwrite."""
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
    return rows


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
    if cells.flags.c_contiguous:
        _apply(cells, words, minus_infinity)
        return
    for row in range(len(cells)):
        packed = np.ascontiguousarray(cells[row : row + 1])
        _apply(packed, words[row : row + 1], minus_infinity)
        if not np.may_share_memory(packed, cells):
            cells[row] = packed[0]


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


@bare_kernel
def _apply(cells: np.ndarray, words: np.ndarray, value: int) -> None:
    """Take 64 bits at a time: most of the cost is the mispredicted branch after each word."""
    width, n_words = cells.shape[1], words.shape[1]
    n_whole = min(width >> 6, n_words >> 1)
    for row in range(len(cells)):
        for i in range(n_whole):
            low, high = words[row, np.uint64(2 * i)], words[row, np.uint64(2 * i + 1)]
            forbidden, start = ~(low & 0xFFFFFFFF | np.int64(high) << 32), np.uint64(64 * i)
            if forbidden == -1:
                for bit in range(64):
                    cells[row, start + np.uint64(bit)] = value
                continue
            while forbidden:
                cells[row, start + np.uint64(popcount((forbidden & -forbidden) - 1))] = value
                forbidden &= forbidden - 1
        for token in range(64 * n_whole, width):
            if token >> 5 >= n_words or not words[row, token >> 5] >> (token & 31) & 1:
                cells[row, token] = value
