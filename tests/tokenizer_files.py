"""Small tokenizers of each family, built with their own libraries."""

import gguf
import tiktoken
import tokenizers
from tokenizers import AddedToken, decoders, models, normalizers, pre_tokenizers, trainers

CORPUS = ['{"name": "José", "city": "Paris", "tags": ["a b", "日本"], "age": 25}\n'] * 9


def byte_level():
    """Byte-level BPE with two special tokens, and ordinary text stored as added tokens."""
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=300,
        special_tokens=["<|endoftext|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    added = ["<think>", "    ", "café au lait", "\ufffd"]
    tokenizer.add_tokens([AddedToken(text, special=False) for text in added])
    return tokenizer


def byte_fallback():
    """A SentencePiece model as Llama 2's tokenizer.json holds it."""
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    pieces += ["▁", "a", "b", "é", "{", '"', "▁a", "ab", "▁▁", '▁"', "▁{"]
    merges = [("▁", "a"), ("a", "b"), ("▁", "▁"), ("▁", '"'), ("▁", "{")]
    ids = {piece: token_id for token_id, piece in enumerate(pieces)}
    tokenizer = tokenizers.Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    tokenizer.add_special_tokens(pieces[:3])
    return tokenizer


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
    added = tokenizer.get_added_tokens_decoder()
    pieces = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    kinds = [
        gguf.TokenType.BYTE if piece.startswith("<0x") else gguf.TokenType.NORMAL
        for piece in pieces
    ]
    for token_id, token in added.items():
        kinds[token_id] = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
    return write_gguf(path, family, pieces, kinds, 2 if family == "llama" else 0, **options)
