"""The terminals that llguidance adds to Lark: quotes from a text, and budgets of tokens."""

import re

import numpy as np

from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import from_table
from fsm_guide.regex.dfa import START, CharDfa

_WORDS = re.compile(r"\w+|\s+|[^\w\s]+")
_UTF8_STARTS = np.array([0, 0x80, 0x800, 0x10000])  # Of the characters with 1 to 4 bytes.


def chunks_of(settings: object) -> list[str] | None:
    """Return the pieces of which `%regex` allows any run; None if it is malformed."""
    match settings:
        case {"substring_words": str(text), **others} if not others:
            return _WORDS.findall(text)
        case {"substring_chars": str(text), **others} if not others:
            return list(text)
        case {"substring_chunks": list(chunks), **others} if not others:
            return chunks if all(isinstance(chunk, str) for chunk in chunks) else None
    return None


def within_bytes(most: int, quota: Quota) -> CharDfa:
    """Return the texts of up to `most` bytes, which no tokenizer spells in more tokens."""
    if most >= quota.limits.max_states:
        raise quota.exceeded("max_states", f"Counting to max_tokens={most}")
    states = np.arange(START + most + 1)
    targets = states[:, None] + np.arange(1, 5)
    targets[(targets > states[-1]) | (states[:, None] < START)] = 0
    return from_table(_UTF8_STARTS, np.arange(4), targets, states >= START, quota)
