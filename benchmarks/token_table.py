"""A vocabulary as plain data, from which every engine builds its own."""

import functools
import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any


@dataclass
class TokenTable:
    """`tokens[id]` is a token's bytes, or None if it is special.

    llguidance also tokenises, so it gets a tiktoken `pattern` or the text of a tokenizer.json.
    """

    tokens: list[bytes | None]
    eos_token_ids: list[int]
    special_tokens: dict[str, int] = field(default_factory=dict)
    strips_leading_space: bool = False
    pattern: str | None = None
    tokenizer_json: str | None = None

    @classmethod
    def of_bytes(cls) -> "TokenTable":
        """Return the smallest useful table: each byte, and EOS."""
        return cls([*(bytes([byte]) for byte in range(256)), None], [256], pattern="(?s).")

    @classmethod
    def load(cls, path: Path) -> "TokenTable":
        data = json.loads(path.read_bytes())
        data["tokens"] = [token.encode("latin-1") or None for token in data["tokens"]]
        return cls(**data)

    def save(self, path: Path) -> None:
        tokens = [(token or b"").decode("latin-1") for token in self.tokens]
        data = {each.name: getattr(self, each.name) for each in fields(self)}
        path.write_text(json.dumps(data | {"tokens": tokens}))

    @property
    def n_words(self) -> int:
        """The width of a bitmask."""
        return (len(self.tokens) + 31) // 32

    def ranks(self) -> dict[bytes, int]:
        """Return the id of each ordinary token."""
        return {token: token_id for token_id, token in enumerate(self.tokens) if token}

    def encode(self, text: str) -> list[int]:
        """Return the tokenizer's own ids for a text."""
        if self.tokenizer_json is None:
            return list(self._tokenizer.encode_ordinary(text))
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    @functools.cached_property
    def _tokenizer(self) -> Any:
        if self.tokenizer_json is not None:
            import tokenizers

            tokenizer = tokenizers.Tokenizer.from_str(self.tokenizer_json)
            return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        import tiktoken

        ranks = self.ranks()
        return tiktoken.Encoding("", pat_str=self.pattern, mergeable_ranks=ranks, special_tokens={})
