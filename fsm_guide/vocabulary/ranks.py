"""Tokenizers that rank raw byte strings: tiktoken, and Mistral's Tekken."""

import binascii
import functools
from typing import Any

from fsm_guide.vocabulary.source import Source

# Tekken files with no list of special tokens have these, in id order.
_EARLY_TEKKEN_SPECIALS = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]"),
    *("[IMG_END]", "[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"),
    "[TOOL_CONTENT]",
)


def read_tiktoken(encoding: Any) -> Source:
    """Read a `tiktoken.Encoding`."""
    source = Source([], encoder=encoding.encode_ordinary)
    for token in encoding.token_byte_values():
        source.set_token(encoding.encode_single_token(token), token)
    for name in encoding.special_tokens_set:
        source.set_special(encoding.encode(name, allowed_special={name})[0], name)
    return source


def read_tekken(spec: dict[str, Any]) -> Source:
    """Read a parsed Tekken file. Its special tokens come first, and its ranks after them."""
    config = spec["config"]
    n_special = config["default_num_special_tokens"]
    entries = spec["vocab"][: config["default_vocab_size"] - n_special]
    source = Source([])
    for entry in entries:
        source.set_token(n_special + entry["rank"], binascii.a2b_base64(entry["token_bytes"]))
    listed = [(entry["rank"], entry["token_str"]) for entry in spec.get("special_tokens") or ()]
    for token_id, name in listed or enumerate(_EARLY_TEKKEN_SPECIALS[:n_special]):
        source.set_special(token_id, name)
    if "</s>" in source.special_tokens:
        source.eos_token_ids.add(source.special_tokens["</s>"])
    source.encoder = _TekkenEncoder(config["pattern"], tuple(source.tokens))
    return source


class _TekkenEncoder:
    """Encodes with tiktoken; without it, returns nothing and so leaves the text to `encode`."""

    def __init__(self, pattern: str, tokens: tuple[bytes | None, ...]) -> None:
        self._pattern = pattern
        self._tokens = tokens

    def __call__(self, text: str) -> list[int]:
        return [] if self._encoding is None else list(self._encoding.encode_ordinary(text))

    def __reduce__(self) -> tuple[Any, ...]:
        return _TekkenEncoder, (self._pattern, self._tokens)

    @functools.cached_property
    def _encoding(self) -> Any:
        try:
            import tiktoken
        except ImportError:
            return None
        # Shifting every rank by the same amount keeps the order of merges.
        ranks = {token: token_id for token_id, token in enumerate(self._tokens) if token}
        return tiktoken.Encoding(
            "tekken", pat_str=self._pattern, mergeable_ranks=ranks, special_tokens={}
        )
