"""Tokenizers that rank raw byte strings: tiktoken, and Mistral's Tekken."""

import base64
import binascii
import re
from typing import Any

from fsm_guide.vocabulary.source import Encoder, LazyEncoder, Source

RANK_LINE = re.compile(rb"[A-Za-z0-9+/]+=* \d+\r?\n")
_N_RESERVED = 256  # The ids after a file's ranks, which Kimi and Llama keep for special tokens.

# Tekken files with no list of special tokens have these, in id order.
_EARLY_TEKKEN_SPECIALS = (
    *("<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"),
    *("[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]"),
    *("[IMG_END]", "[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]"),
    "[TOOL_CONTENT]",
)


def read_rank_file(data: bytes) -> Source:
    """Read a file such as tiktoken.model. Each line has a token in base64, and its id."""
    source = Source([])
    for line in filter(None, data.splitlines()):
        token, rank = line.split()
        source.set_token(int(rank), base64.b64decode(token, validate=True))
    source.least_size = len(source.tokens) + _N_RESERVED
    return source


def read_wrapped_tiktoken(tokenizer: Any) -> Source:
    """Read a slow tokenizer of transformers around an encoding, as its files would be read."""
    source = _read_ranks(tokenizer.model)
    source.least_size = tokenizer.model.n_vocab
    for token_id, added in tokenizer.added_tokens_decoder.items():
        source.ids_by_piece[added.content] = token_id
        if added.special:
            source.set_special(token_id, added.content)
        else:
            source.set_token(token_id, added.content.encode())
    return source


def _read_ranks(encoding: Any) -> Source:
    source = Source([], encoder=encoding.encode_ordinary)
    for token in encoding.token_byte_values():
        source.set_token(encoding.encode_single_token(token), token)
    return source


def read_tiktoken(encoding: Any) -> Source:
    """Read a `tiktoken.Encoding`."""
    source = _read_ranks(encoding)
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
    source.encoder = LazyEncoder(_tekken_encoder, config["pattern"], tuple(source.tokens))
    return source


def _tekken_encoder(pattern: str, tokens: tuple[bytes | None, ...]) -> Encoder:
    """Encode with tiktoken. Without it, give no ids, so that `Vocabulary.encode` finds its own."""
    try:
        import tiktoken
    except ImportError:
        return lambda text: []
    # Shifting every rank by the same amount keeps the order of merges.
    ranks = {token: token_id for token_id, token in enumerate(tokens) if token}
    encoding = tiktoken.Encoding(
        "tekken", pat_str=pattern, mergeable_ranks=ranks, special_tokens={}
    )
    return lambda text: encoding.encode_ordinary(text)
