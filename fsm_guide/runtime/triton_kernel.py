"""The Triton kernel that applies a bitmask on a GPU. It sees floats as integers of the same width.

It reads one bit for each token, and no logit. It writes only the forbidden logits.
"""

from typing import Any

import triton
import triton.language as tl

BLOCK_WORDS = 128  # Of one row, for each program: 4,096 tokens.


@triton.jit  # type: ignore[untyped-decorator]
def mask_block(  # type: ignore[no-untyped-def]
    cells,
    words,
    indices,
    height,
    width,
    n_words,
    cells_row_stride,
    cell_stride,
    words_row_stride,
    word_stride,
    value: tl.constexpr,
    block_words: tl.constexpr,
):
    if indices is None:
        row = tl.program_id(0).to(tl.int64)
    else:
        row = tl.load(indices + tl.program_id(0)).to(tl.int64)
    if (row < 0) | (row >= height):  # The host cannot check indices that are on the device.
        return
    word = tl.program_id(1).to(tl.int64) * block_words + tl.arange(0, block_words)
    packed = tl.load(words + row * words_row_stride + word * word_stride, word < n_words, other=0)
    bit = tl.arange(0, 32)
    token = word[:, None] * 32 + bit[None, :]
    is_forbidden = ((packed[:, None] >> bit[None, :]) & 1) == 0
    tl.store(
        cells + row * cells_row_stride + token * cell_stride,
        tl.full((block_words, 32), value, cells.dtype.element_ty),
        is_forbidden & (token < width),
    )


def launch(cells: Any, words: Any, indices: Any, value: int) -> None:
    """Write `value` over the forbidden cells. `indices` is a contiguous tensor, or None for all."""
    height, width = min(len(cells), len(words)), cells.shape[1]
    grid = height if indices is None else len(indices), -(-width // (32 * BLOCK_WORDS))
    if all(grid):
        sizes = height, width, words.shape[1], *cells.stride(), *words.stride()
        mask_block[grid](cells, words, indices, *sizes, value, BLOCK_WORDS)
