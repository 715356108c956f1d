"""Sets of code points, and the classes into which several sets cut the alphabet."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from fsm_guide.limits import Quota

# Ascending bounds of half-open ranges that neither touch nor overlap: [a-c] is (97, 100).
CharSet = tuple[int, ...]

CODE_POINTS = 0x110000
SURROGATES: CharSet = (0xD800, 0xE000)
EVERYTHING: CharSet = (0, CODE_POINTS)


def from_ranges(ranges: Iterable[tuple[int, int]]) -> CharSet:
    """Return the union of half-open, non-empty ranges given in any order."""
    bounds: list[int] = []
    for low, high in sorted(ranges):
        if not bounds or low > bounds[-1]:
            bounds += (low, high)
        elif high > bounds[-1]:
            bounds[-1] = high
    return tuple(bounds)


def from_chars(chars: str) -> CharSet:
    return from_ranges((code, code + 1) for code in map(ord, chars))


def ranges_of(chars: CharSet) -> Iterable[tuple[int, int]]:
    return zip(chars[::2], chars[1::2], strict=True)


def unite(*sets: CharSet) -> CharSet:
    return from_ranges(pair for chars in sets for pair in ranges_of(chars))


def invert(chars: CharSet) -> CharSet:
    chars = chars[1:] if chars and chars[0] == 0 else (0, *chars)
    return chars[:-1] if chars and chars[-1] == CODE_POINTS else (*chars, CODE_POINTS)


def contains(chars: CharSet, code: int) -> bool:
    return bisect_right(chars, code) % 2 == 1


def overlap(a: CharSet, b: CharSet) -> bool:
    """Return whether two sets share a character. `a` should be the one with fewer ranges."""
    for low, high in ranges_of(a):
        at = bisect_right(b, low)
        if at % 2 or (at < len(b) and b[at] < high):
            return True
    return False


def partition(
    sets: Sequence[CharSet], quota: Quota
) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.bool_]]:
    """Group the code points that no set tells apart. Surrogates count as members of no set.

    Returns each interval's first code point, each interval's class, and [set, class] -> whether
    the set holds the class.
    """
    _check_size(len(sets), len(sets), quota)
    toggles = dict.fromkeys((0, *SURROGATES), 0)
    for number, chars in enumerate(sets):
        if len(chars) > 64:
            quota.check_time("The table of character classes")
        bit = 1 << number
        for bound in chars:
            toggles[bound] = toggles.get(bound, 0) ^ bit
    toggles.pop(CODE_POINTS, None)
    starts = sorted(toggles)
    class_of = {0: 0}
    classes = []
    inside = 0
    low, high = SURROGATES
    for start in starts:
        inside ^= toggles[start]
        classes.append(0 if low <= start < high else class_of.setdefault(inside, len(class_of)))
    _check_size(len(sets), len(class_of), quota)
    width = len(sets) // 8 + 1
    packed = np.frombuffer(b"".join([key.to_bytes(width, "little") for key in class_of]), np.uint8)
    members = np.unpackbits(packed.reshape(-1, width), axis=1, count=len(sets), bitorder="little")
    return np.array(starts, np.int32), np.array(classes, np.int32), members.T.view(np.bool_)


def _check_size(n_sets: int, n_classes: int, quota: Quota) -> None:
    if 4 * n_sets * n_classes > quota.limits.max_memory:
        raise quota.exceeded("max_memory", "The table of character classes")


def is_writable(text: str) -> bool:
    """Return whether `text` is free of lone surrogates, which UTF-8 cannot hold."""
    return text.isascii() or not any("\ud800" <= char <= "\udfff" for char in text)
