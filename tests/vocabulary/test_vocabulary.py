"""Vocabularies from token lists, and from every family of tokenizer."""

import copy
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import gguf
import huggingface_hub
import pytest
import sentencepiece
import tokenizer_files
import tokenizers

from fsm_guide.errors import TokenError, UsageError, VocabularyError
from fsm_guide.vocabulary.vocabulary import Vocabulary

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXTS = [
    '{"name": "José O\'Neil", "n": 25}',
    " two  spaces ",
    "日本語 😀\n\tx",
    "<s></s>",
    "\ufffd",
]


def hub_tokenizer(name):
    return tokenizers.Tokenizer.from_file(huggingface_hub.hf_hub_download(name, "tokenizer.json"))


def assert_decodes_alike(vocabulary, decode, tidy=str):
    """Compare with the tokenizer's own decoder on random ids, wherever those make valid UTF-8."""
    rng = random.Random(0)
    ordinary = [i for i, token in enumerate(vocabulary.tokens) if token]
    odd = [i for i in ordinary if vocabulary.tokens[i].isspace() or len(vocabulary.tokens[i]) == 1]
    compared = 0
    for _ in range(3000):
        token_ids = [rng.choice(rng.choice([ordinary, odd])) for _ in range(rng.randint(1, 4))]
        try:
            text = vocabulary.decode(token_ids).decode()
        except UnicodeDecodeError:
            continue
        assert tidy(text) == decode(token_ids), token_ids
        compared += 1
    assert compared > 500


def test_a_token_list_is_checked_and_frozen():
    tokens = [b"a", bytearray(b"b"), b"", None, b"</s>", b"<t>"]
    vocabulary = Vocabulary(tokens, eos_token_ids=[4, 3, 4], special_tokens={"<t>": 5})
    tokens[0] = b"z"
    assert vocabulary.tokens == (b"a", b"b", None, None, None, None)
    assert vocabulary.eos_token_ids == (3, 4)
    assert vocabulary.decode([1, 5, 0, 4]) == b"ba"
    with pytest.raises(AttributeError):
        vocabulary.tokens = ()
    with pytest.raises(TokenError, match="-1"):
        vocabulary.decode([-1])


@pytest.mark.parametrize(
    ("tokens", "eos", "message"),
    [
        (["a", None], [1], "token 0 is of type str"),
        ({b"a": 0}, [0], "sequence in id order"),
        ([], [0], "empty"),
        ([b"a", None], [], "no output could end"),
        ([b"a", None], [2], r"range\(2\)"),
        ([b"a", None], [-1], r"range\(2\)"),
        ([b"a", None], [True], "integer"),
        ([b"a", None], None, "integer"),
    ],
)
def test_a_bad_token_list_is_refused(tokens, eos, message):
    with pytest.raises(VocabularyError, match=message):
        Vocabulary(tokens, eos)


def test_the_fingerprint_covers_whatever_changes_a_mask():
    tokens = [b"a", b"bc", None, None]
    vocabularies = [
        Vocabulary(tokens, [2]),
        Vocabulary(tokens, [3]),
        Vocabulary([b"ab", b"c", None, None], [2]),
        Vocabulary([*tokens, None], [2]),
        Vocabulary(tokens, [2], special_tokens={"<t>": 3}),
        Vocabulary(tokens, [2], strips_leading_space=True),
    ]
    assert len({vocabulary.fingerprint for vocabulary in vocabularies}) == len(vocabularies)
    assert Vocabulary(tokens, 2).fingerprint == vocabularies[0].fingerprint


def test_without_a_tokenizer_a_text_gets_the_fewest_tokens():
    vocabulary = Vocabulary([b"a", b"ab", b"bcd", b"c", b"d", None], [5])
    assert vocabulary.encode("abcd") == [0, 2]
    with pytest.raises(VocabularyError, match="'é' at index 2"):
        vocabulary.encode("abé")
    with pytest.raises(UsageError, match="surrogate"):
        vocabulary.encode("\ud800")


@pytest.mark.parametrize(
    ("fixture", "name"),
    [("smollm2", SMOLLM2), ("gpt2", "openai-community/gpt2"), ("t5", "google-t5/t5-small")],
)
def test_hub_models_decode_as_their_tokenizers_do(request, fixture, name):
    assert_decodes_alike(
        request.getfixturevalue(fixture), tokenizer_files.usable(hub_tokenizer(name)).decode
    )


@pytest.mark.parametrize("build", [tokenizer_files.byte_level, tokenizer_files.byte_fallback])
def test_tokenizer_objects_and_their_files_agree(build, tmp_path):
    tokenizer = build()
    tokenizer.save(str(tmp_path / "saved.json"))
    vocabulary = Vocabulary.from_pretrained(tokenizer)
    assert_decodes_alike(vocabulary, tokenizer_files.usable(tokenizer).decode)
    for source in (tmp_path / "saved.json", tokenizer_files.usable(tokenizer)):
        assert Vocabulary.from_pretrained(source).fingerprint == vocabulary.fingerprint
    # Bundles are found by it, so it must not depend on the release of tokenizers.
    assert vocabulary.fingerprint[:10] in ("bdef68b95f", "558115a720")
    assert vocabulary.decode(vocabulary._encoder("ab a<s>")) == b"ab a<s>"


def test_sentencepiece_with_byte_fallback(mistral, mistral_data):
    processor = sentencepiece.SentencePieceProcessor(str(mistral_data / "tokenizer.model.v1"))
    assert_decodes_alike(mistral, processor.decode)
    assert Vocabulary.from_pretrained(processor).fingerprint == mistral.fingerprint
    assert mistral.strips_leading_space
    assert mistral.tokens.count(b"a") == 2  # The piece, and <0x61>.
    assert mistral.encode(" hello world") == processor.encode("hello world")


@pytest.mark.model
def test_sentencepiece_without_byte_fallback():
    path = huggingface_hub.hf_hub_download("google-t5/t5-small", "spiece.model")
    vocabulary = Vocabulary.from_pretrained(path)
    assert vocabulary.tokens[2] is None  # <unk>
    assert b"{" not in vocabulary.tokens
    decode = sentencepiece.SentencePieceProcessor(path).decode
    # This decoder drops every space that opens a text, and not only the first.
    assert_decodes_alike(vocabulary, decode, tidy=lambda text: text.lstrip(" "))


def test_tekken(tekken, mistral_data):
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    tokenizer = Tekkenizer.from_file(mistral_data / "tekken_240911.json")
    assert (len(tekken), tekken.eos_token_ids) == (131_072, (tokenizer.eos_id,))
    assert tekken.tokens[:1000] == (None,) * 1000
    assert tekken.special_tokens["[TOOL_CALLS]"] == tokenizer.get_special_token("[TOOL_CALLS]")
    assert tekken.encode(TEXTS[0]) == tokenizer.encode(TEXTS[0], bos=False, eos=False)
    assert_decodes_alike(tekken, tokenizer.decode)


def test_tiktoken():
    encoding = tokenizer_files.ranked()
    vocabulary = Vocabulary.from_pretrained(encoding)
    assert (len(vocabulary), vocabulary.eos_token_ids) == (273, (270,))
    assert set(vocabulary.tokens[261:]) == {None}
    assert_decodes_alike(vocabulary, encoding.decode)


@pytest.mark.parametrize("order", [gguf.GGUFEndian.LITTLE, gguf.GGUFEndian.BIG])
@pytest.mark.parametrize(
    ("build", "family"),
    [(tokenizer_files.byte_level, "gpt2"), (tokenizer_files.byte_fallback, "llama")],
)
def test_gguf_holds_the_same_vocabulary_as_its_source(build, family, order, tmp_path):
    tokenizer = build()
    path = tokenizer_files.as_gguf(tmp_path / "m.gguf", tokenizer, family, endianess=order)
    expected = Vocabulary.from_pretrained(tokenizer).fingerprint
    assert Vocabulary.from_pretrained(path).fingerprint == expected
    assert Vocabulary.from_pretrained(tmp_path).fingerprint == expected


def test_a_cut_gguf_file_is_refused(tmp_path):
    path = tokenizer_files.as_gguf(tmp_path / "m.gguf", tokenizer_files.byte_level(), "gpt2")
    data = path.read_bytes()
    for size in range(0, len(data) - 1, 97):
        path.write_bytes(data[:size])
        with pytest.raises(VocabularyError, match="m.gguf"):
            Vocabulary.from_pretrained(path)


def test_added_tokens_are_text_unless_they_are_special():
    tokenizer = tokenizer_files.usable(tokenizer_files.byte_level())
    vocabulary = Vocabulary.from_pretrained(tokenizer)
    for text in ("<think>", "    ", "café au lait", "\ufffd"):
        assert vocabulary.tokens[tokenizer.token_to_id(text)] == text.encode()
    assert vocabulary.tokens[:2] == (None, None)
    assert vocabulary.special_tokens == {"<|endoftext|>": 0, "<|im_end|>": 1}


def test_partial_characters_are_not_replacement_characters(gpt2):
    assert b"\xe6" in gpt2.tokens
    assert gpt2.tokens.count("\ufffd".encode()) == 1


@pytest.mark.parametrize("fixture", ["smollm2", "gpt2", "tekken", "mistral"])
def test_encoding_spells_the_text_exactly_with_ordinary_tokens(request, fixture):
    vocabulary = request.getfixturevalue(fixture)
    for text in [*TEXTS, *list(vocabulary.special_tokens)[:3]]:
        assert b"".join(vocabulary.tokens[i] for i in vocabulary.encode(text)) == text.encode()


def test_a_copy_for_a_worker_encodes_alike(smollm2):
    expected = hub_tokenizer(SMOLLM2).encode(TEXTS[0]).ids
    assert copy.deepcopy(smollm2).encode(TEXTS[0]) == smollm2.encode(TEXTS[0]) == expected


def test_eos_ids_come_from_the_tokenizer_and_the_generation_config(tmp_path, smollm2):
    import transformers

    for name in ("tokenizer.json", "tokenizer_config.json", "config.json"):
        shutil.copy(huggingface_hub.hf_hub_download(SMOLLM2, name), tmp_path)
    assert Vocabulary.from_pretrained(tmp_path).fingerprint == smollm2.fingerprint
    assert smollm2.eos_token_ids == (2,)
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [0, 198]}))
    for source in (tmp_path, transformers.AutoTokenizer.from_pretrained(tmp_path)):
        vocabulary = Vocabulary.from_pretrained(source)
        assert vocabulary.eos_token_ids == (0, 2, 198)
        assert vocabulary.tokens[198] is None  # A newline, but generation stops at it.
    assert Vocabulary.from_pretrained(tmp_path, eos_token_ids=1).eos_token_ids == (1,)


@pytest.mark.parametrize(("fixture", "name"), [("smollm2", SMOLLM2), ("t5", "google-t5/t5-small")])
def test_a_transformers_tokenizer_is_the_same_as_its_name(request, fixture, name):
    import transformers

    vocabulary = Vocabulary.from_pretrained(transformers.AutoTokenizer.from_pretrained(name))
    assert vocabulary.fingerprint == request.getfixturevalue(fixture).fingerprint


def test_the_older_pair_of_files(tmp_path, gpt2):
    for name in ("vocab.json", "merges.txt", "config.json"):
        shutil.copy(huggingface_hub.hf_hub_download("openai-community/gpt2", name), tmp_path)
    assert Vocabulary.from_pretrained(tmp_path).tokens == gpt2.tokens


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a tokenizer.json"),
        (b'{"model": 1}', "not a valid tokenizer.json"),
        (b'{"model": ', "malformed"),
        (b"\n\x01\x02", "not a valid SentencePiece"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    (tmp_path / "tokenizer.json").write_bytes(content)
    with pytest.raises(VocabularyError, match=message) as caught:
        Vocabulary.from_pretrained(tmp_path)
    assert str(tmp_path) in str(caught.value)


def test_other_bad_sources(tmp_path):
    word_pieces = tokenizers.Tokenizer(tokenizers.models.WordPiece({"[UNK]": 0, "##a": 1}))
    word_pieces.decoder = tokenizers.decoders.WordPiece()
    endless = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0}, []))
    for source, message in [
        (tmp_path, "has none of"),
        (str(tmp_path / "absent.json"), "No such file"),
        (7, "no known kind"),
        (word_pieces, "depend on its neighbours"),
        (endless, "Pass eos_token_ids"),
    ]:
        with pytest.raises(VocabularyError, match=message):
            Vocabulary.from_pretrained(source)


def test_loading_imports_no_torch(smollm2):
    folder = Path(huggingface_hub.hf_hub_download(SMOLLM2, "tokenizer.json")).parent
    code = (
        "import sys; from fsm_guide.vocabulary.vocabulary import Vocabulary\n"
        "print(len(Vocabulary.from_pretrained(sys.argv[1])), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, folder]).split() == [
        b"49152",
        b"False",
    ]
