"""A model's tokens, as bytes."""

from collections.abc import Iterable


class Vocabulary:
    """`tokens[id]` is a token's bytes, or None for a special token."""

    def __init__(self, tokens: Iterable[bytes | None], eos_token_ids: Iterable[int]) -> None:
        self.tokens = tuple(tokens)
        self.eos_token_ids = tuple(sorted(set(eos_token_ids)))

    def __len__(self) -> int:
        return len(self.tokens)
