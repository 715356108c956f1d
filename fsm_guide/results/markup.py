"""Finds the arguments of a call in a style that marks them up, as `<parameter=KEY>` does."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fsm_guide._util.pointers import escaped
from fsm_guide.chat.styles.descriptions import GAP, STYLES

_HOLES = {GAP: r"\s*", "$key": "(?P<key>.*?)", "$type": r"\w+"}


class Argument(NamedTuple):
    """The value at `pointer` is the bytes `start:end` of the arguments."""

    pointer: str
    start: int
    end: int


def is_flat(style: str) -> bool:
    """Tell whether only a call's own arguments are marked up, and what they hold is JSON."""
    return style in STYLES and STYLES[style].objects is None


def arguments_in(text: bytes, style: str) -> Iterator[Argument]:
    """Yield each argument, without the blanks around it. The last may be cut off."""
    layout = STYLES[style].arguments
    pieces = re.split(r"(\$gap|\$key|\$type)", layout.member.partition("$value")[0])
    opener = "".join(_HOLES.get(piece, re.escape(piece)) for piece in pieces)
    pattern = rf"{opener}(?P<value>.*?)(?:{re.escape(layout.closer)}|\Z)"
    for found in re.finditer(pattern.encode(), text, re.DOTALL):
        key, value = layout.keys.read(found["key"].decode(errors="replace")), found["value"]
        start = found.end("value") - len(value.lstrip())
        yield Argument(f"/{escaped(key)}", start, start + len(value.strip()))
