"""The tokens that a constraint has already decided, so that a model need not choose them."""

import bisect
import codecs
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fsm_guide.errors import VocabularyError
from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary

_CONTEXT_TOKENS = 4  # How far back a tokenizer is shown. They split at words, so little is needed.


def forced_tokens(guide: Any, vocabulary: Vocabulary) -> list[int]:
    """Return tokens for the bytes that must come next, split as the tokenizer would split them.

    Those at the end are left out if an allowed token would cover them and go further: a model
    that is fed `"` where it has always seen `",` writes worse. The guide does not move.
    """
    forced = guide.forced_bytes()
    if not forced:
        return []
    taken = guide.tokens
    if vocabulary.strips_leading_space and not taken:
        forced = b" " + forced  # The tokenizer opens a text with a space, which decoding drops.
    token_ids = _split(vocabulary, taken[-_CONTEXT_TOKENS:], forced)
    del token_ids[guide.validate_tokens(token_ids) :]  # A token budget can forbid a spelling.

    start, n_words = 0, (len(vocabulary) + 31) // 32
    for count, token_id in enumerate(token_ids):
        longer = _sorted_tokens(vocabulary).longer_than(forced[start:])
        if len(longer) and _allows_any(guide, token_ids[:count], longer, n_words):
            return token_ids[:count]
        start += len(vocabulary.tokens[token_id] or b"")
    # Tokenizers give the last space of an indent to the word after it.
    return token_ids[:-1] if forced[:start].endswith(b"  ") else token_ids


def _split(vocabulary: Vocabulary, before: Sequence[int], forced: bytes) -> list[int]:
    """Tokenize the whole characters of `forced`, after the tokens `before` if they end cleanly."""
    context = b"".join(vocabulary.tokens[token_id] or b"" for token_id in before)
    for prefix in (context.lstrip(bytes(range(0x80, 0xC0))), b""):
        try:
            token_ids = vocabulary.encode(codecs.utf_8_decode(prefix + forced, None, False)[0])
        except (UnicodeDecodeError, VocabularyError):
            continue
        lengths = (len(vocabulary.tokens[token_id] or b"") for token_id in token_ids)
        starts = list(itertools.accumulate(lengths, initial=0))
        if len(prefix) in starts:
            return token_ids[starts.index(len(prefix)) :]
    return []


def _allows_any(guide: Any, path: list[int], candidates: NDArray[np.int32], n_words: int) -> bool:
    ahead = guide.fork()
    for token_id in path:
        ahead.advance(token_id)
    ahead.fill_bitmask(bitmask := np.empty((1, n_words), np.int32), 0)
    return bool((bitmask[0, candidates >> 5] >> (candidates & 31) & 1).any())


class _SortedTokens:
    """A vocabulary's ordinary tokens in byte order, so that those with one prefix are a range."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        pairs = sorted((token, i) for i, token in enumerate(vocabulary.tokens) if token)
        self._tokens = [token for token, _ in pairs]
        self._ids = np.array([token_id for _, token_id in pairs], dtype=np.int32)

    def longer_than(self, prefix: bytes) -> NDArray[np.int32]:
        """Return the ids of the tokens that begin with `prefix` and go on."""
        first = bisect.bisect_right(self._tokens, prefix)
        end = bisect.bisect_right(self._tokens, prefix, first, key=lambda t: t[: len(prefix)])
        return self._ids[first:end]


_sorted_tokens = per_vocabulary(_SortedTokens)
