"""Splits completions into the fewest tokens. Long ones mostly differ only at their start."""

import functools
import re
from collections.abc import Iterator

import numpy as np

from fsm_guide.vocabulary.tables import special_token
from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary, token_tables, token_trie

Plan = list[int]
_STRIDE = 128  # Bytes between the points near which a text is cut, counted from its end.
_BY_ID = re.compile(rb"\xff([0-9]{7})")  # As `special_token` spells it.


@per_vocabulary
def _joined_pairs(vocabulary: Vocabulary) -> bytes:
    """Return, by 256 times one byte plus the next, whether some token has them side by side."""
    tables, pairs = token_tables(vocabulary), np.zeros(2**16, np.bool_)
    data, is_inside = tables.data.astype(np.int32), np.ones(len(tables.data) + 1, np.bool_)
    is_inside[tables.spans] = False
    pairs[(data[:-1] << 8 | data[1:])[is_inside[1:-1]]] = True
    return pairs.tobytes()


class Splitter:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._fewest = functools.lru_cache(256)(token_trie(vocabulary).fewest_tokens)
        self._is_joined = _joined_pairs(vocabulary)
        self._tokens, named = vocabulary.tokens, vocabulary.special_tokens.items()
        self._stops = {
            special_token(token): name.encode(errors="replace")
            for name, token in named
            if name and token in vocabulary.eos_token_ids
        }

    def spelling(self, plan: Plan) -> bytes:
        """Return the bytes that an automaton sees for tokens."""
        return b"".join([self._tokens[token] or special_token(token) for token in plan])

    def plans(self, text: bytes) -> Iterator[tuple[Plan, bool]]:
        """Yield splits of a text, and whether they spell all of it: EOS may stand for its end."""
        for spelling, name in self._stops.items():
            text = text.replace(spelling, name)
        for start in [*map(text.removesuffix, filter(text.endswith, self._stops.values())), text]:
            if (plan := self.split(start)) is not None:
                yield plan, start is text

    def split(self, text: bytes) -> Plan | None:
        """Return None if the tokens cannot spell the text. The result must not be changed."""
        start = len(text) % _STRIDE + _STRIDE // 2
        for cut in range(start, min(start + _STRIDE, len(text))):
            if not self._is_joined[text[cut - 1] << 8 | text[cut]]:  # So every split is cut here.
                head, tail = self._whole(text[:cut]), self._whole(text[cut:])
                return None if head is None or tail is None else head + tail
        return self._whole(text)

    def _whole(self, text: bytes) -> Plan | None:
        plan = []
        for i, piece in enumerate(_BY_ID.split(text)):
            tokens, end = ([int(piece)], len(piece)) if i % 2 else self._fewest(piece)
            if end < len(piece) or (i % 2 and tokens[0] >= len(self._tokens)):
                return None
            plan += tokens
        return plan
