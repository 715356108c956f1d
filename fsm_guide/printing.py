"""Showing users' and models' text safely."""

import re

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, but for tabs and newlines, and lone surrogates."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
