"""Kernels that apply a bitmask to logits. They see floats as integers of the same width."""

from fsm_guide.native.bits import get_bit, lowest_bit
from fsm_guide.native.kernel import (
    Object,
    Words,
    entry,
    halves_at,
    inline,
    long_entry,
    longs_at,
    words_at,
)
from fsm_guide.native.objects import row_of, rows_of

# The bits of minus infinity as a float32, and of the lowest finite one, which some ban with.
_MINUS_INFINITY, _FLOOR = -(1 << 23), -(1 << 23) - 1


@inline
def _put(start: int, width: int, item_size: int, token: int, value: int) -> None:
    if item_size == 2:
        halves_at(start, width)[token] = value
    elif item_size == 4:
        words_at(start, width)[token] = value
    else:
        longs_at(start, width)[token] = value


@inline
def _apply_row(start: int, width: int, item_size: int, words: Words, value: int) -> None:
    """Take 64 bits at a time: most of the cost is the mispredicted branch after each word."""
    n_whole = min(width >> 6, len(words) >> 1)
    for i in range(n_whole):
        forbidden = ~(words[2 * i] & 0xFFFFFFFF | words[2 * i + 1] << 32)
        if forbidden == -1:
            for bit in range(64):
                _put(start, width, item_size, 64 * i + bit, value)
            continue
        while forbidden:
            _put(start, width, item_size, 64 * i + lowest_bit(forbidden), value)
            forbidden &= forbidden - 1
    for token in range(64 * n_whole, width):
        if token >> 5 >= len(words) or not get_bit(words, 0, token):
            _put(start, width, item_size, token, value)


@long_entry
def apply(logits: Object, item_size: int, bitmask: Object, value: int) -> None:
    """Write `value` over the logits of forbidden tokens. Rows must be contiguous."""
    cells, masks = rows_of(logits), rows_of(bitmask)
    for row in range(cells.height):
        start, words = cells.start + row * cells.stride, row_of(masks, row)
        if item_size == 2:  # Each constant gets a loop of its own.
            _apply_row(start, cells.width, 2, words, value)
        elif item_size == 4:
            _apply_row(start, cells.width, 4, words, value)
        else:
            _apply_row(start, cells.width, 8, words, value)


@entry
def copy_allowed(source: Object, bitmask: Object, target: Object) -> bool:
    """Mask float32 scores into `target`, and tell whether some row has no score left."""
    any_empty = False
    for row in range(rows_of(source).height):
        scores, masked = row_of(rows_of(source), row), row_of(rows_of(target), row)
        words, is_empty = row_of(rows_of(bitmask), row), True
        for start in range(0, len(scores), 32):
            bits = words[start >> 5] if start >> 5 < len(words) else 0
            end = min(start + 32, len(scores))
            if not bits:
                for i in range(start, end):
                    masked[i] = _MINUS_INFINITY
                continue
            for i in range(start, end):
                masked[i] = scores[i] if bits >> (i - start) & 1 else _MINUS_INFINITY
            for i in range(start, end if is_empty else start):
                is_empty &= _FLOOR <= masked[i] <= _MINUS_INFINITY
        any_empty |= is_empty
    return any_empty
