"""Takes a guide through text, in the tokens of its own vocabulary."""

from collections.abc import Iterator

import numpy as np

from fsm_guide.runtime.guide import guide_at_text, try_token
from fsm_guide.tables.program import Compiled, program_of
from fsm_guide.vocabulary.kernels.tokens import SPECIAL
from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary, token_tables


class Spellings:
    """Each token's text. That of a special token is its name, and EOS has none."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.texts = [text or b"" for text in vocabulary.tokens]
        for name, token_id in vocabulary.special_tokens.items():
            self.texts[token_id] = self.texts[token_id] or name.encode(errors="replace")
        for token_id in vocabulary.eos_token_ids:
            self.texts[token_id] = b""
        self.ids: dict[bytes, list[int]] = {}
        for token_id, text in enumerate(self.texts):
            self.ids.setdefault(text, []).append(token_id)
        self.longest = max(map(len, self.ids))


spellings_of = per_vocabulary(Spellings)


class Walker:
    """A guide at the start of the text, after any space that the tokenizer would drop."""

    def __init__(self, index: Compiled) -> None:
        self.guide, self.vocabulary = guide_at_text(index), program_of(index).vocabulary
        self.spellings = spellings_of(self.vocabulary)

    def spelt(self, token_ids: list[int]) -> bytes:
        return b"".join(map(self.spellings.texts.__getitem__, token_ids))

    def follow(self, data: bytes) -> int:
        """Take as many whole characters as any tokens can, and return how many bytes they have.

        Long tokens are tried first, so that caps on tokens count about as they do for a model.
        """
        guide, seen = self.guide, {0}
        path: list[int] = []
        best, best_path, n_shared = 0, list[int](), 0  # So much of both paths is the same.
        ways = [self._tokens_at(data, 0)]
        while ways and best < len(data):
            for token_id, end in ways[-1]:
                if end not in seen and try_token(guide, token_id):
                    seen.add(end)
                    path.append(token_id)
                    ways.append(self._tokens_at(data, end))
                    if end > best and (end == len(data) or data[end] & 0xC0 != 0x80):
                        best, best_path[n_shared:], n_shared = end, path[n_shared:], len(path)
                    break
            else:
                ways.pop()
                if path:
                    guide.rollback()
                    path.pop()
                    n_shared = min(n_shared, len(path))
        for token_id in best_path[len(path) :]:
            guide.advance(token_id)
        return best

    def _tokens_at(self, data: bytes, at: int) -> Iterator[tuple[int, int]]:
        for end in range(min(at + self.spellings.longest, len(data)), at, -1):
            yield from ((token_id, end) for token_id in self.spellings.ids.get(data[at:end], ()))

    def next_tokens(self) -> tuple[list[int], list[int]]:
        """Return the bytes that an allowed token starts with, and the allowed special tokens."""
        tables, allowed = token_tables(self.vocabulary), self.guide.allowed_tokens()
        starts, ends = tables.spans[allowed].T
        allowed, firsts = allowed[starts < ends], tables.data[starts[starts < ends]]
        specials = [
            each for each in allowed[firsts == SPECIAL].tolist() if self.spellings.texts[each]
        ]
        return np.flatnonzero(np.bincount(firsts)[:SPECIAL]).tolist(), specials
