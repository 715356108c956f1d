"""Splits endings into the fewest tokens. Long endings mostly differ only in their beginnings."""

import functools

import numpy as np

from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary, token_tables, token_trie

Plan = list[int]
_STRIDE = 128  # Bytes between the places near which a text is cut, counted from its end.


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

    def split(self, text: bytes) -> Plan | None:
        """Return None if the tokens cannot spell the text. The result must not be changed."""
        start = len(text) % _STRIDE + _STRIDE // 2
        for cut in range(start, min(start + _STRIDE, len(text))):
            if not self._is_joined[text[cut - 1] << 8 | text[cut]]:  # So every split is cut here.
                head, tail = self._whole(text[:cut]), self._whole(text[cut:])
                return None if head is None or tail is None else head + tail
        return self._whole(text)

    def _whole(self, text: bytes) -> Plan | None:
        tokens, end = self._fewest(text)
        return tokens if end == len(text) else None
