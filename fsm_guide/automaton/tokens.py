"""A module that takes one token, whatever its text."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fsm_guide.automaton.builder import Builder
from fsm_guide.automaton.caps import capped_module
from fsm_guide.automaton.encode import encode
from fsm_guide.automaton.kernels.encode import UTF8
from fsm_guide.regex.algebra import any_text
from fsm_guide.tables.layout import EXIT, TOKEN_IN
from fsm_guide.vocabulary.tables import special_token
from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary, token_trie


def token_except(builder: Builder, vocabulary: Vocabulary, excluded: frozenset[int]) -> int:
    """Return the entry of a module that takes one ordinary token; 0 if all are excluded."""
    is_kept = _starts_text(vocabulary).copy()
    is_kept[list(excluded)] = False
    if not is_kept.any():
        return 0
    members = int.from_bytes(np.packbits(is_kept, bitorder="little").tobytes(), "little")
    module = builder.n_modules  # The text's, which is the next.
    fragment = encode(any_text(), UTF8, builder.quota)
    entry = capped_module(builder, replace(fragment, accepting=fragment.accepting[:0]), 1)
    entry = builder.action(module, TOKEN_IN, entry, builder.bitset(members))
    # No token has this spelling. It shows a budget's planner one that will do.
    tokens, kept = vocabulary.tokens, np.flatnonzero(is_kept).tolist()
    example = next((each for each in kept if (tokens[each] or b"").isalnum()), kept[0])
    return builder.text(module, special_token(example), builder.state(module, EXIT), entry)


@per_vocabulary
def _starts_text(vocabulary: Vocabulary) -> NDArray[np.bool_]:
    """Return, by token, whether it is UTF-8 but for a last character that others can finish."""
    may_be_open = token_trie(vocabulary).single_bytes.issuperset(range(0x80, 0xC0))
    found = np.zeros(len(vocabulary), np.bool_)
    for token_id, token in enumerate(vocabulary.tokens):
        if token and token.isascii():
            found[token_id] = True
        elif token:  # One of the two can fill up any character that is open.
            for text in (token + byte * 3 * may_be_open for byte in (b"\x80", b"\xa0")):
                found[token_id] |= text.decode(errors="ignore").encode().startswith(token)
    return found
