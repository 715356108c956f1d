"""Masks equal a token-by-token walk, and a plain Python reading of the automaton."""

import itertools
import json
import random

import pytest
from naive import (
    BYTES,
    accepts,
    after,
    assert_mask_is_walk,
    check_every_configuration,
    toy_vocabulary,
)

import fsm_guide as fg
from fsm_guide.constraints import json_schema

DEPTH = 9  # Tokens. Every configuration (states, stacks, registers) within it is visited.

# Tokens that cross calls, returns and bounds, end inside a character, or repeat another's bytes.
WORDS = [
    *['""', '"a', 'a"', '"a"', '"ab"', 'b"', 'ab",', '",', '","', '"}', '"]', '"},', '"],'],
    *['":', '":"', '":[', '":{"', '"a":', 'a":1', '"b":', '{"', '{"a":', "{}", "{},", "{}}", "}}"],
    *["[]", "[],", "[[", "]]", "],", "],[", "]}", "},", "},{", "}]", '["', "[1,", "1,2,"],
    *["1,", "1]", "12", "10", "1}", "2]]", ',"', ", ", ',"a', "1.", ".5", "-1", "null", "null,"],
    *["aa", "ab", "ab", "aaa", "abab", "ba", "bb", "aab", "a a", " a", "é", "éé", "aé", "é\""],
    *["\\n", "\\\\", '\\"', '\\"a"', "\\u00", 'n"', b"a\xc3", b"\xa9a", b'\xa9",'],
    *[b"\xff", b"a\xff"],
    *["\n ", "\n  ", "\n   ", "  ", "   ", ' "', '  "', '   "', "\t\t", " }", "\n}", "  ]", ",\n "],
]  # fmt: skip
COMPLETE = toy_vocabulary(*WORDS)
SMALL = toy_vocabulary(*WORDS, singles=[*'ab012.{}[],:"\\nu \n', b"\xc3", b"\xa9"])

OBJECT, STRING = {"type": "object"}, {"type": "string"}
INTEGER = {"type": "integer", "minimum": 0, "maximum": 12}
AB = {"a": INTEGER, "b": {"type": "string", "maxLength": 1}}
SCHEMAS = {
    "bounded strings": {"items": {**STRING, "minLength": 2, "maxLength": 3}, "type": "array"},
    "minimum length": {"type": "array", "items": {**STRING, "minLength": 2}, "maxItems": 2},
    "pattern and length": {
        "type": "array", "items": {**STRING, "pattern": "^a*b{2}é?$", "maxLength": 4},
    },
    "searched pattern": {**STRING, "pattern": "ab", "maxLength": 4},
    "words": {**STRING, "pattern": "^([ab]+ +){0,4}[ab]+$"},
    "words, bounded": {**STRING, "pattern": "^([aé]+ +){0,4}[aé]+$", "maxLength": 8},
    "all but some, bounded": {**STRING, "maxLength": 4, "not": {"enum": ["a", "ab", "abab", "bé"]}},
    "counted items": {"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 3},
    "tuple": {"type": "array", "prefixItems": [INTEGER, {"const": "a"}], "items": False},
    "contains": {"type": "array", "items": INTEGER, "contains": {"const": 1}, "maxItems": 3},
    "recursion": {"type": "array", "items": {"$ref": "#"}, "maxItems": 2},
    "unique": {"type": "array", "uniqueItems": True, "items": {"enum": [1, 10, "a", [], {"a": 1}]}},
    "closed": {**OBJECT, "properties": AB, "required": ["b"], "additionalProperties": False},
    "open": {"type": "object", "properties": {**AB, "ab": False}, "additionalProperties": INTEGER},
    "non-ASCII": {**OBJECT, "properties": {"é": INTEGER}, "additionalProperties": INTEGER},
    "counted keys": {
        "type": "object", "properties": AB, "additionalProperties": INTEGER,
        "minProperties": 1, "maxProperties": 2,
    },
    "patterned keys": {
        "type": "object", "properties": AB, "additionalProperties": False,
        "patternProperties": {"^a+$": {"type": "integer"}, "^bb": {"type": "null"}},
    },
    "forks": {
        "type": "array", "maxItems": 2,
        "items": {"anyOf": [
            {**STRING, "maxLength": 2}, {**STRING, "pattern": "^a+$"}, {"enum": ["bbb", 1, 12]},
            {"type": "array", "items": INTEGER, "maxItems": 1}, {"type": "array", "items": STRING},
        ]},
    },
}  # fmt: skip


def compiled(constraint, vocabulary):
    return fg.compile(constraint, vocabulary, cache=None)


@pytest.mark.parametrize("vocabulary", [COMPLETE, SMALL], ids=["complete", "small"])
@pytest.mark.parametrize("name", SCHEMAS)
def test_every_configuration_of_a_schema(name, vocabulary):
    is_object = SCHEMAS[name]["type"] == "object"
    for key_order in ("declared", "any")[: 1 + is_object]:
        schema = fg.JsonSchema(SCHEMAS[name], key_order=key_order, max_indent=2)
        depth = 4 if name == "recursion" else DEPTH
        assert check_every_configuration(compiled(schema, vocabulary), depth) > 10


@pytest.mark.parametrize("whitespace", ["flexible", "compact", "spaced", 0, 2])
def test_every_configuration_of_any_json(whitespace):
    schema = fg.JsonSchema(True, whitespace=whitespace, max_indent=3)
    assert check_every_configuration(compiled(schema, SMALL), 3) > 50


def twice_then(schema, ending):
    value = {"type": "json_schema", "json_schema": schema}
    parts = [
        {"type": "const_string", "value": "a"},
        value,
        {"type": "const_string", "value": ending},
    ]
    return fg.StructuralTag({"format": {"type": "sequence", "elements": parts * 2}})


@pytest.mark.parametrize("ending", [",", "a"], ids=["JSON follows", "other text follows"])
@pytest.mark.parametrize(
    "schema", [{}, OBJECT, {**OBJECT, "properties": AB}, {"type": "array", "uniqueItems": False}]
)
def test_any_value_allows_the_same_whether_or_not_it_is_shared(schema, ending, monkeypatch):
    index, rng = compiled(twice_then(schema, ending), COMPLETE), random.Random(0)
    monkeypatch.setattr(json_schema, "share_any_value", lambda *_: None)
    twin = compiled(twice_then(schema, ending), COMPLETE)
    assert index.nbytes < twin.nbytes or ending == "a"
    for _ in range(20):
        guide, other = index.guide(), twin.guide()
        while not guide.is_finished and len(guide.tokens) < 16:
            allowed = assert_mask_is_walk(guide)
            assert allowed == other.allowed_tokens().tolist()
            guide.advance(token := rng.choice([t for t in allowed if t > 257] or allowed))
            other.advance(token)


def test_every_configuration_with_keys_told_apart():
    schema = {
        "type": "object", "propertyNames": {"pattern": "^a+$"}, "minProperties": 2,
        "additionalProperties": {"const": 1},
    }  # fmt: skip
    index = compiled(fg.JsonSchema(schema, whitespace="compact"), SMALL)
    assert check_every_configuration(index, 5, by_text=True) > 50
    assert accepts(index, '{"a":1,"aa":1}')
    assert not accepts(index, '{"a":1,"a":1}')


@pytest.mark.parametrize("vocabulary", [COMPLETE, SMALL], ids=["complete", "small"])
@pytest.mark.parametrize(
    "pattern", [".{0,7}", "(ab|é)*a{2,4}", '[^"]{3,6}"', r"(?s).*a.{2}", r"[ab ]{2,9}\n?", ""]
)
def test_every_configuration_of_a_regex(pattern, vocabulary):
    assert check_every_configuration(compiled(fg.Regex(pattern), vocabulary), DEPTH)


@pytest.mark.parametrize("seed", range(6))
def test_random_vocabularies(seed):
    rng = random.Random(seed)
    pieces = [*'ab1{}[],:" \n\\n', "é", '"', '"', '":', "null"]
    words = ["".join(rng.choices(pieces, k=rng.randint(2, 6))) for _ in range(1500)]
    vocabulary = toy_vocabulary(*words, singles=BYTES)
    for schema, key_order in itertools.product(SCHEMAS.values(), ("declared", "any")):
        index = compiled(fg.JsonSchema(schema, key_order=key_order, max_indent=1), vocabulary)
        guide = index.guide()
        for _ in range(12):
            allowed = assert_mask_is_walk(guide)
            guide.advance(rng.choice([t for t in allowed if t > 257] or allowed))


RECORD = {
    "type": "object",
    "properties": {
        "name": {**STRING, "minLength": 1, "maxLength": 12},
        "code": {**STRING, "pattern": "^[A-Z][a-z ]+$", "maxLength": 9},
        "day": {**STRING, "format": "date"},
        "tags": {"type": "array", "items": {"enum": ["red", "green"]}, "maxItems": 2},
        "score": {"anyOf": [{"type": "number"}, {"type": "null"}]},
    },
    "required": ["name"],
}
VALUE = {
    "name": "José O'Neil",
    "code": "Ab cd",
    "day": "2024-02-29",
    "tags": ["red"],
    "x": {"y": "z"},
}


@pytest.mark.parametrize("name", ["tekken", "smollm2", "mistral"])
@pytest.mark.parametrize("key_order", ["declared", "any"])
def test_samples_of_a_real_vocabulary(request, name, key_order):
    vocabulary = request.getfixturevalue(name)
    index = compiled(fg.JsonSchema(RECORD, key_order=key_order), vocabulary)
    tokens = vocabulary.encode(json.dumps(VALUE, ensure_ascii=False, indent=2))
    sampled = random.Random(name + key_order).sample(range(len(tokens)), 8)
    guide = index.guide()
    for position, token in enumerate(tokens):
        assert token in (
            assert_mask_is_walk(guide) if position in sampled else guide.allowed_tokens()
        )
        guide.advance(token)
    assert guide.is_accepting


@pytest.mark.parametrize("length", [0, 440, 490, 499, 500])
def test_a_long_counted_repeat_with_a_real_vocabulary(gpt2, length):
    assert_mask_is_walk(after(compiled(fg.Regex(".{0,500}"), gpt2), "x" * length))


@pytest.mark.parametrize(
    ("keywords", "text"),
    [
        ({"pattern": r"^(?:\S+\s+){0,5}\S+$"}, r"one  two\nthree \u00e9\u0020é five"),
        ({"maxLength": 7, "not": {"enum": ["the", "then", "these", "there's"]}}, "there't"),
        ({"pattern": r"^(?:\S+\s+){0,19}\S+$", "maxLength": 9}, r"a b\n\u00e9 end"),
        ({"pattern": "ing$", "minLength": 2, "maxLength": 12}, r"sin\tsinging"),
    ],
)
def test_masks_that_derive_from_a_similar_state(tekken, keywords, text):
    vocabulary = fg.Vocabulary(tekken.tokens[:5000], tekken.eos_token_ids)
    guide = fg.compile(fg.JsonSchema({**STRING, **keywords}), vocabulary, cache=None).guide()
    for byte in f'"{text}"'.encode():
        guide.advance(vocabulary.tokens.index(bytes([byte])))
        assert_mask_is_walk(guide)
