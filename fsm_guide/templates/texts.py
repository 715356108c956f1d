"""What texts have in common, without cutting a marker or a word in two."""

import itertools
import re

MARKER = re.compile(r'<[^<>\n"]{1,60}>|\[/?[A-Z_ ]{2,40}\]')
_UNIT = re.compile(rf"{MARKER.pattern}|\$(?:space|word|index|name|key)|[^\W_]+|\s+|.", re.DOTALL)


def units(text: str) -> list[str]:
    """Cut a text into markers, holes, words, runs of blanks and other characters."""
    return _UNIT.findall(text)


def _common(first: list[str], second: list[str]) -> list[str]:
    pairs = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return [unit for unit, _ in pairs]


def common_start(first: str, second: str) -> str:
    return "".join(_common(units(first), units(second)))


def common_end(first: str, second: str) -> str:
    return "".join(_common(units(first)[::-1], units(second)[::-1])[::-1])


def between(text: str, start: str, end: str) -> str | None:
    """Return what stands between the first `start` and the next `end`."""
    inside, found, _ = text.partition(start)[2].partition(end)
    return inside if found else None
