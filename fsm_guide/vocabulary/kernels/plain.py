"""Finds the tokens of *plain text*, which nearly every string and comment takes.

Plain text is UTF-8 without quotes, backslashes and control characters. It may stop inside a
character. Most of a vocabulary is of this kind.
"""

from fsm_guide.native.bits import set_bit
from fsm_guide.native.kernel import Bytes, KernelArgs, Words, inline, long_entry
from fsm_guide.vocabulary.kernels.tokens import span_of


class PlainTokens(KernelArgs):
    data: Bytes  # These three are as in `TokenTables`. The last starts as zeros.
    spans: Words
    plain: Words


@inline
def starts_plain(byte: int) -> bool:
    """Return whether a character of plain text can begin with the byte."""
    if byte >= 127:
        return 0xC2 <= byte < 0xF5
    return byte >= 32 and byte != 34 and byte != 39 and byte != 92 and byte != 96


@inline
def after_lead(byte: int) -> tuple[int, int, int]:
    """Return the range of the byte after a character's first, and how many bytes must follow."""
    low = 0xA0 if byte == 0xE0 else 0x90 if byte == 0xF0 else 0x80
    high = 0x9F if byte == 0xED else 0x8F if byte == 0xF4 else 0xBF
    return low, high, (byte >= 0xC2) + (byte >= 0xE0) + (byte >= 0xF0)


@inline
def _is_plain(data: Bytes, start: int, end: int) -> bool:
    low = high = lacking = 0
    for at in range(start, end):
        if lacking and low <= data[at] <= high:
            low, high, lacking = 0x80, 0xBF, lacking - 1
        elif not lacking and starts_plain(data[at]):
            low, high, lacking = after_lead(data[at])
        else:
            return False
    return start < end


@long_entry
def mark_plain(work: PlainTokens) -> None:
    for token in range(len(work.spans) >> 1):
        start, end = span_of(work.spans, token)
        if _is_plain(work.data, start, end):
            set_bit(work.plain, 0, token)
