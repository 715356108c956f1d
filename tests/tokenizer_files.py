"""Small tokenizers of each family, built with their own libraries."""

from pathlib import Path

import gguf
import tiktoken
import tokenizers

SAMPLES = Path(__file__).parent / "samples"


def byte_level():
    """Byte-level BPE with two special tokens, and ordinary text stored as added tokens."""
    return tokenizers.Tokenizer.from_file(str(SAMPLES / "byte_level.tokenizer.json"))


def byte_fallback():
    """A SentencePiece model as Llama 2's tokenizer.json holds it."""
    return tokenizers.Tokenizer.from_file(str(SAMPLES / "byte_fallback.tokenizer.json"))


def usable(tokenizer):
    """Return what encodes and decodes: from tokenizers 1.0 on, a compiled tokenizer."""
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def ranked():
    """A tiktoken encoding, with a gap between its ordinary and its special ids."""
    tokens = [bytes([byte]) for byte in range(256)] + [
        b"ab",
        b" a",
        b'",',
        "é".encode(),
        b"\xe6\x97",
    ]
    return tiktoken.Encoding(
        "toy",
        pat_str=r" ?\w+|[^\w\s]+|\s+",
        mergeable_ranks={token: rank for rank, token in enumerate(tokens)},
        special_tokens={"<|endoftext|>": 270, "<|fim|>": 272},
    )


def write_gguf(path, family, pieces, kinds, eos, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_context_length(64)
    writer.add_tokenizer_model(family)
    writer.add_token_list(pieces)
    writer.add_token_types(kinds)
    writer.add_eos_token_id(eos)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def as_gguf(path, tokenizer, family, **options):
    """Write a tokenizer above as llama.cpp's converter would."""
    tokenizer = usable(tokenizer)
    added = tokenizer.get_added_tokens_decoder()
    pieces = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    kinds = [
        gguf.TokenType.BYTE if piece.startswith("<0x") else gguf.TokenType.NORMAL
        for piece in pieces
    ]
    for token_id, token in added.items():
        kinds[token_id] = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
    return write_gguf(path, family, pieces, kinds, 2 if family == "llama" else 0, **options)
