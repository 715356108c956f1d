"""Sets of characters from Unicode's tables, each made on first use."""

import functools
import re
from bisect import bisect_left
from typing import Any

import numpy as np

from fsm_guide.text.charset import CODE_POINTS, CharSet, from_ranges, ranges_of

_CASED_END = 0x20000  # No later plane has letters with case.


def _all_chars(end: int = CODE_POINTS) -> str:
    return np.arange(end, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


def _scan(runs: Any) -> CharSet:
    """Return the characters that a compiled pattern of the form `[set]+` matches."""
    return tuple(bound for match in runs.finditer(_all_chars()) for bound in match.span())


@functools.cache
def python_shorthand(letter: str) -> CharSet:
    """Return what `re` matches for the shorthand `d`, `s` or `w` in a str pattern."""
    return _scan(re.compile(rf"\{letter}+"))


@functools.lru_cache(maxsize=256)
def property_chars(name: str) -> CharSet | None:
    """Return the characters that have a property such as `Lu` or `Script=Greek`, if it exists."""
    import regex

    if not re.fullmatch(r"\w+(=\w+)?", name, re.ASCII):
        return None
    try:
        return _scan(regex.compile(rf"\p{{{name}}}+"))
    except (regex.error, OverflowError, ValueError):
        return None


@functools.cache
def _case_groups(ascii_only: bool) -> tuple[list[int], list[list[int]]]:
    """Return the characters that have case, ascending, and each one's equals."""
    text = _all_chars(128 if ascii_only else _CASED_END)
    groups: dict[str, list[int]] = {}
    for start in range(0, len(text), 128):
        block = text[start : start + 128]
        if block.lower() != block or block.upper() != block:
            for char in block:
                # As in `re`: by simple lower case, joined where those have one upper case.
                groups.setdefault(char.lower()[0].upper(), []).append(ord(char))
    equals = {code: group for group in groups.values() if len(group) > 1 for code in group}
    codes = sorted(equals)
    return codes, [equals[code] for code in codes]


def fold_case(chars: CharSet, ascii_only: bool) -> CharSet:
    """Add to `chars` what `re.IGNORECASE` takes for the same characters."""
    codes, groups = _case_groups(ascii_only)
    ranges = list(ranges_of(chars))
    for low, high in ranges_of(chars):
        for group in groups[bisect_left(codes, low) : bisect_left(codes, high)]:
            if group[0] < low or group[-1] >= high:
                ranges += [(code, code + 1) for code in group]
    return from_ranges(ranges)
