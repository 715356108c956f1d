"""Sets of characters from Unicode's tables, each made on first use."""

import functools
import re
from bisect import bisect_left
from typing import Literal

import numpy as np

from fsm_guide.regex.charset import CODE_POINTS, SURROGATES, CharSet, from_ranges, ranges_of

CaseRules = Literal["ascii", "python", "ecma"]

_PROPERTY = re.compile(r"[A-Za-z0-9_=]{1,80}")
_CASED_END = 0x20000  # No later plane has letters with case.


def _all_chars(end: int = CODE_POINTS) -> str:
    return np.arange(end, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@functools.cache
def python_shorthand(letter: str) -> CharSet:
    """Return what `re` matches for the shorthand `d`, `s` or `w` in a str pattern."""
    runs = re.finditer(rf"\{letter}+", _all_chars())
    return tuple(bound for run in runs for bound in run.span())


@functools.lru_cache(maxsize=256)
def property_chars(name: str) -> CharSet | None:
    """Return the characters with an ECMA-262 property such as `Lu` or `Script=Greek`, or None.

    The tables are those of an ECMA-262 engine, so names and Unicode version agree with it.
    """
    import regress

    if not _PROPERTY.fullmatch(name):
        return None
    try:
        expression = regress.Regex(rf"\p{{{name}}}+", "u")
    except regress.RegressError:
        return None
    encoded = _all_chars().encode(errors="ignore")  # Matches are ranges of UTF-8 bytes.
    matches = expression.find_iter(encoded.decode()) or ()
    runs = (encoded[match.range()].decode() for match in matches)
    return from_ranges((ord(run[0]), ord(run[-1]) + 1) for run in runs)


@functools.lru_cache(maxsize=256)
def rust_class(pattern: str) -> CharSet | None:
    """Return the characters of a class in Rust's `regex`, or None if it is malformed.

    Pydantic's own engine is asked, so the version of Unicode is the one that it validates with.
    """
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        has_any, has_only = (
            SchemaValidator(core_schema.str_schema(pattern=test)).isinstance_python
            for test in (pattern, f"^(?:{pattern})*$")
        )
    except (SchemaError, UnicodeError):
        return None
    chars, ranges = _all_chars(), []
    pending = [(0, SURROGATES[0]), (SURROGATES[1], CODE_POINTS)]
    while pending:
        low, high = pending.pop()
        if has_only(text := chars[low:high]):
            ranges.append((low, high))
        elif has_any(text):
            pending += [(low, (low + high) // 2), ((low + high) // 2, high)]
    return from_ranges(ranges)


@functools.cache
def _case_groups(rules: CaseRules) -> tuple[list[int], list[list[int]]]:
    """Return the characters that have case, ascending, and each one's equals."""
    text = _all_chars(128 if rules == "ascii" else _CASED_END)
    if rules == "ecma":  # Simple case folding leaves the Turkish dotted and dotless i alone.
        text = text.replace("\u0130\u0131", "")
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


def fold_case(chars: CharSet, rules: CaseRules) -> CharSet:
    """Add to `chars` the characters that differ from its members only by case."""
    codes, groups = _case_groups(rules)
    ranges = list(ranges_of(chars))
    for low, high in ranges_of(chars):
        for group in groups[bisect_left(codes, low) : bisect_left(codes, high)]:
            if group[0] < low or group[-1] >= high:
                ranges += [(code, code + 1) for code in group]
    return from_ranges(ranges)
