"""Forced tokens, and random walks in each family of tokenizer."""

import json
import random
import re

import huggingface_hub
import jsonschema
import pytest
import sentencepiece
import tokenizer_files
import tokenizers

import fsm_guide as fg

SCHEMA = {
    "type": "object",
    "properties": {
        "first_name": {"type": "string", "maxLength": 4},
        "größe": {"enum": ["日本語", "日本人", "<|im_end|></s>", 12.5]},
        "tags": {"type": "array", "items": {"type": "boolean"}, "maxItems": 2},
    },
    "required": ["first_name", "größe", "tags"],
    "additionalProperties": False,
}
PATTERNS = ["(yes|no), [a-zé]{1,4}( [0-9])?", " ?x  .{2}\n[\ufffd😀]"]


def hub(name):
    return tokenizers.Tokenizer.from_file(huggingface_hub.hf_hub_download(name, "tokenizer.json"))


@pytest.fixture
def family(request, mistral_data, tmp_path):
    """A vocabulary, and its tokenizer's own decoder."""
    name = request.param
    if name in ("smollm2", "t5"):
        model = {"smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct", "t5": "google-t5/t5-small"}[name]
        return request.getfixturevalue(name), hub(model).decode
    if name == "mistral":
        processor = sentencepiece.SentencePieceProcessor(str(mistral_data / "tokenizer.model.v1"))
        return request.getfixturevalue(name), processor.decode
    if name == "tekken":
        from mistral_common.tokens.tokenizers.tekken import Tekkenizer

        tokenizer = Tekkenizer.from_file(mistral_data / "tekken_240911.json")
        return request.getfixturevalue(name), tokenizer.decode
    if name == "gguf":
        tokenizer = tokenizer_files.byte_fallback()
        path = tokenizer_files.as_gguf(tmp_path / "m.gguf", tokenizer, "llama")
        return fg.Vocabulary.from_pretrained(path), tokenizer_files.usable(tokenizer).decode
    tokenizer = getattr(tokenizer_files, name)()
    return fg.Vocabulary.from_pretrained(tokenizer), tokenizer_files.usable(tokenizer).decode


def walk(index, rng, take_forced):
    """Return the tokens of a random output, without EOS."""
    guide = index.guide()
    while not guide.is_finished:
        forced = guide.forced_tokens() if take_forced else []
        if forced:
            before = index.vocabulary.decode(guide.tokens)
            after = index.vocabulary.decode([*guide.tokens, *forced])
            assert (before + guide.forced_bytes()).startswith(after)
        for token_id in forced or [int(rng.choice(guide.allowed_tokens()))]:
            guide.advance(token_id)
    return list(guide.tokens[:-1])


@pytest.mark.parametrize(
    "family",
    ["smollm2", "tekken", "mistral", "gguf", "byte_level", "byte_fallback", "ranked"],
    indirect=True,
)
def test_random_walks_fit_when_the_tokenizer_decodes_them(family):
    vocabulary, decode = family
    rng = random.Random(0)
    for source in (SCHEMA, *PATTERNS):
        constraint = fg.JsonSchema(source) if source is SCHEMA else fg.Regex(source)
        index = fg.compile(constraint, vocabulary)
        for attempt in range(20):
            token_ids = walk(index, rng, take_forced=attempt % 2)
            text = decode(token_ids)
            assert text.encode() == vocabulary.decode(token_ids)
            if source is SCHEMA:
                jsonschema.validate(json.loads(text), SCHEMA)
            else:
                assert re.fullmatch(source, text)


@pytest.mark.parametrize("family", ["t5"], indirect=True)
def test_a_vocabulary_without_byte_fallback(family):
    vocabulary, decode = family
    rng = random.Random(0)
    for pattern in (PATTERNS[0], "a.{3}"):
        index = fg.compile(fg.Regex(pattern), vocabulary)
        for attempt in range(20):
            assert re.fullmatch(pattern, decode(walk(index, rng, take_forced=attempt % 2)))
    with pytest.raises(fg.VocabularyError, match="{"):
        fg.compile(fg.JsonSchema({"type": "object"}), vocabulary)


@pytest.mark.parametrize("fixture", ["smollm2", "gpt2", "tekken", "mistral"])
@pytest.mark.parametrize("whitespace", ["compact", "spaced", 2])
def test_forced_tokens_never_leave_the_tokenizers_own_split(request, fixture, whitespace):
    vocabulary = request.getfixturevalue(fixture)
    value = {"first_name": "Bob.", "größe": "日本語", "tags": [True]}
    layout = {"compact": {"separators": (",", ":")}, "spaced": {}, 2: {"indent": 2}}[whitespace]
    text = json.dumps(value, ensure_ascii=False, **layout)
    token_ids = vocabulary.encode(" " * vocabulary.strips_leading_space + text)
    guide = fg.compile(fg.JsonSchema(SCHEMA, whitespace=whitespace), vocabulary).guide()
    n_forced = 0
    while rest := token_ids[len(guide.tokens) :]:
        forced = guide.forced_tokens()
        assert forced == rest[: len(forced)]
        n_forced += len(forced)
        for token_id in forced or rest[:1]:
            guide.advance(token_id)
    assert n_forced >= 0.4 * len(token_ids)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("abc", [b"ab", b"c"]),
        ("abc[de]", [b"ab"]),  # "cd" is a token.
        ("abc[ef]", [b"ab", b"c"]),  # And no "cd" can come here.
        ("abc(d)?", [b"ab"]),
        ("(abc)?", []),
        ("c[ée]", [b"c"]),
        ("c[éè]", [b"c"]),  # Half a character is not forced.
    ],
)
def test_the_last_token_is_left_where_it_could_merge(pattern, expected):
    tokens = [bytes([byte]) for byte in range(256)] + [b"ab", b"cd", None]
    guide = fg.compile(fg.Regex(pattern), fg.Vocabulary(tokens, [258])).guide()
    assert [tokens[token_id] for token_id in guide.forced_tokens()] == expected
    assert len(guide.tokens) == 0
