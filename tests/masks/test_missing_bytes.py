"""A vocabulary that lacks some bytes is never led where it could not finish."""

import pytest
from naive import toy_vocabulary

import fsm_guide as fg


def reachable_texts(index, depth):
    """Return the finished texts within `depth` tokens. No mask on the way may be empty."""
    texts, level = set(), [index.guide()]
    for _ in range(depth):
        deeper = []
        for guide in level:
            allowed = guide.allowed_tokens().tolist()
            assert allowed, guide.tokens
            if guide.is_accepting:
                texts.add(index.vocabulary.decode(guide.tokens).decode())
            for token in set(allowed) - {0}:
                deeper.append(guide.fork())
                deeper[-1].advance(token)
        level = deeper
    return texts


@pytest.mark.parametrize(
    ("constraint", "tokens", "texts"),
    [
        (fg.Choice(["ax", "b"]), ["a", "b"], {"b"}),
        (fg.Choice(["abc"]), ["a", "ab", "c"], {"abc"}),
        (fg.Choice(["abc"]), ["a", "ab", "bc"], {"abc"}),
        (fg.Regex("[^a]"), ["b", b"\xc3", b"\xa9", b"\xed"], {"b", "é"}),
        (fg.JsonSchema({"enum": [[1], [2]]}), [*"[]1"], {"[1]"}),
        (fg.JsonSchema({"type": ["array", "null"]}), ["[", "null"], {"null"}),
    ],
)
def test_what_cannot_be_finished_is_masked(constraint, tokens, texts):
    index = fg.compile(constraint, toy_vocabulary(singles=tokens), cache=None)
    assert reachable_texts(index, 6) == texts


@pytest.mark.parametrize("key_order", ["declared", "any"])
def test_the_error_names_the_character(key_order):
    schema = {"type": "object", "properties": {"aé": {"const": 1}}, "required": ["aé"]}
    vocabulary = toy_vocabulary(singles=[*'{}":,a1'])
    with pytest.raises(fg.VocabularyError, match=r"'é' \(U\+00E9\)"):
        fg.compile(fg.JsonSchema(schema, key_order=key_order), vocabulary, cache=None)


def test_t5_has_no_brace(t5):
    with pytest.raises(fg.VocabularyError, match="'{'"):
        fg.compile(fg.JsonSchema({"type": "object"}), t5, cache=None)
