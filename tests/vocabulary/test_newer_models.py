"""Small tokenizers in the formats of Kimi K2 and Gemma 4, and the names at which models stop."""

import base64
import json

import gguf
import pytest
import tiktoken
import tokenizer_files

from fsm_guide import Vocabulary, VocabularyError

RANKS = [*(bytes([byte]) for byte in range(256)), b"ab", b" ab", "é".encode()]
N = len(RANKS)
ADDED = {N: "[BOS]", N + 1: "[EOS]", N + 2: "<|im_end|>", N + 9: "[EOT]", N + 254: "[UNK]"}
CALL = N + 11  # An added token that is not special.


@pytest.fixture
def kimi(tmp_path):
    lines = [b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(RANKS)]
    (tmp_path / "tiktoken.model").write_bytes(b"".join(lines))
    added = {i: {"content": name, "special": True} for i, name in ADDED.items()}
    added[CALL] = {"content": "<|tool_call_begin|>", "special": False}
    config = {"added_tokens_decoder": dict(sorted(added.items())), "eos_token": "[EOS]"}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": N + 2}))
    return tmp_path


def test_kimis_files(kimi):
    vocabulary = Vocabulary.from_pretrained(kimi)
    reserved = [b"<|tool_call_begin|>" if i == CALL else None for i in range(N, N + 256)]
    assert vocabulary.tokens == (*RANKS, *reserved)
    assert vocabulary.eos_token_ids == (N + 1, N + 2)
    assert vocabulary.special_tokens == {name: i for i, name in ADDED.items()}
    assert Vocabulary.from_pretrained(kimi / "tiktoken.model").fingerprint == vocabulary.fingerprint


def test_a_slow_tokenizer_like_kimis_equals_its_files(kimi):
    transformers = pytest.importorskip("transformers")

    class Slow(transformers.PreTrainedTokenizer):
        def __init__(self, added_tokens_decoder, **options):
            named = {i: token.content for i, token in added_tokens_decoder.items()}
            self.names = {named.get(i, f"<|reserved_token_{i}|>"): i for i in range(N, N + 256)}
            ranks = {token: rank for rank, token in enumerate(RANKS)}
            self.model = tiktoken.Encoding(
                "kimi", pat_str=r" ?\w+|.", mergeable_ranks=ranks, special_tokens=self.names
            )
            super().__init__(added_tokens_decoder=added_tokens_decoder, **options)

        def get_vocab(self):
            return {token.hex(): rank for rank, token in enumerate(RANKS)} | self.names

    vocabulary = Vocabulary.from_pretrained(Slow.from_pretrained(kimi))
    assert vocabulary.fingerprint == Vocabulary.from_pretrained(kimi).fingerprint
    assert vocabulary.encode("ab ab") == [256, 257]


@pytest.mark.parametrize("line", [b"YQ==", b"YQ== x", b"Y?== 300", b"YQ== -1", b"YQ== 99999999999"])
def test_a_damaged_line_of_ranks(kimi, line):
    with (kimi / "tiktoken.model").open("ab") as file:
        file.write(line)
    with pytest.raises(VocabularyError, match="Cannot read a vocabulary"):
        Vocabulary.from_pretrained(kimi)


def test_gemma_4_in_gguf(tmp_path):
    kind = gguf.TokenType
    pieces = {"<pad>": kind.CONTROL, "<eos>": kind.CONTROL, "<turn|>": kind.CONTROL}
    pieces |= {"<|tool_response>": kind.USER_DEFINED, "</s>": kind.NORMAL, "<0xC3>": kind.BYTE}
    pieces |= {"\u2581é": kind.NORMAL, "\n": kind.NORMAL, '<|"|>': kind.USER_DEFINED}
    path = tokenizer_files.write_gguf(
        tmp_path / "m.gguf", "gemma4", [*pieces], [*pieces.values()], 1
    )
    vocabulary = Vocabulary.from_pretrained(path)
    assert vocabulary.tokens == (*[None] * 4, b"</s>", b"\xc3", " é".encode(), b"\n", b'<|"|>')
    assert vocabulary.eos_token_ids == (1, 2, 3) and not vocabulary.strips_leading_space


@pytest.mark.parametrize("name", ["<turn|>", "<|tool_response>", "[EOS]", "[EOT]", "[e~["])
def test_a_newer_stop_name_never_adds_to_an_eos_that_is_known(name, tmp_path):
    def eos_among(*names):
        specials = {each: i for i, each in enumerate(names, 1)}
        encoding = tiktoken.Encoding(
            "t", pat_str=".", mergeable_ranks={b"a": 0}, special_tokens=specials
        )
        return Vocabulary.from_pretrained(encoding).eos_token_ids

    assert eos_among("<pad>", name) == (2,)
    assert eos_among("<|endoftext|>", name) == (1,)
    kinds = [gguf.TokenType.CONTROL] * 2
    path = tokenizer_files.write_gguf(tmp_path / "m.gguf", "gpt2", ["<stop>", name], kinds, 0)
    assert Vocabulary.from_pretrained(path).eos_token_ids == (0,)
