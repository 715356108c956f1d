"""A vocabulary that lacks some bytes is never led where it could not finish."""

import json
import random

import jsonschema
import pytest
from naive import BYTES, accepts, assert_mask_is_walk, toy_vocabulary

import fsm_guide as fg
from fsm_guide.chat.tool_formats import FORMATS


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
        (fg.JsonSchema({"items": {"const": 1}, "maxItems": 3, "type": "array"}), [*"[],"], {"[]"}),
        (fg.Regex("x{200,300};|b"), [*";b"], {"b"}),
        (fg.JsonSchema({"pattern": "^aé*$", "minLength": 3}), [*'"a', "null"], {"null"}),
        (fg.JsonSchema({"pattern": "^(?:b|(?:a+-){30,40})$"}), [*'"b'], {'"b"'}),
        (fg.JsonSchema({"pattern": "^(?:b|a(?:-a*){1,40})$"}), [*'"b'], {'"b"'}),
        # Two frames wait for one call, and only one of them can go on.
        (fg.Grammar('root ::= e "x" | "a"? e "y"\ne ::= "(" e? ")"'), ["()", "x"], {"()x"}),
        (fg.Grammar('root ::= e "x" | "a"? e "y"\ne ::= "(" e? ")"'), ["()", "y"], {"()y"}),
    ],
)
def test_what_cannot_be_finished_is_masked(constraint, tokens, texts):
    index = fg.compile(constraint, toy_vocabulary(singles=tokens), cache=None)
    assert reachable_texts(index, 6) == texts


@pytest.mark.parametrize("key_order", ["declared", "required", "any"])
def test_the_error_names_the_character(key_order):
    schema = {"type": "object", "properties": {"aé": {"const": 1}}, "required": ["aé"]}
    vocabulary = toy_vocabulary(singles=[*'{}":,a1'])
    with pytest.raises(fg.VocabularyError, match=r"'é' \(U\+00E9\)"):
        fg.compile(fg.JsonSchema(schema, key_order=key_order), vocabulary, cache=None)


def test_t5_has_no_brace(t5):
    with pytest.raises(fg.VocabularyError, match="'{'"):
        fg.compile(fg.JsonSchema({"type": "object"}), t5, cache=None)


def test_a_token_that_runs_through_an_unsafe_return_is_no_trap():
    schema = {"type": ["array", "null"], "items": {"const": 1}, "minItems": 1}
    index = fg.compile(
        fg.JsonSchema(schema), toy_vocabulary(singles=["[", "1]", "null"]), cache=None
    )
    assert "null" in reachable_texts(index, 4)


@pytest.mark.parametrize("extra_keys", [True, False])
@pytest.mark.parametrize("key_order", ["declared", "required", "any"])
@pytest.mark.parametrize("odd", [{"aé": {"const": 1}}, {"b": {"const": "é"}}])
def test_an_optional_key_that_cannot_be_written_is_left_out(odd, key_order, extra_keys):
    schema = {"type": "object", "properties": {**odd, "a": {"const": 1}}, "required": ["a"]}
    vocabulary = toy_vocabulary(singles=[*'{}":,ab1'])
    options = {"key_order": key_order, "extra_keys": extra_keys, "whitespace": "compact"}
    index = fg.compile(fg.JsonSchema(schema, **options), vocabulary, cache=None)
    assert accepts(index, '{"a":1}') and accepts(index, '{"a":1,"ab":1}') == extra_keys
    rng = random.Random(0)
    for _ in range(30):
        guide = index.guide()
        while not guide.is_accepting and len(guide.tokens) < 40:
            guide.advance(rng.choice(assert_mask_is_walk(guide)))


@pytest.mark.parametrize("key_order", ["declared", "required", "any"])
@pytest.mark.parametrize("demand", [{"required": ["aé"]}, {"minProperties": 2}])
def test_an_object_that_needs_such_a_key_is_refused(demand, key_order):
    properties = {"aé": {"const": 1}, "a": {"const": 1}}
    schema = {"type": "object", "properties": properties, "additionalProperties": False, **demand}
    with pytest.raises(fg.VocabularyError, match="'é'"):
        fg.compile(fg.JsonSchema(schema, key_order=key_order), toy_vocabulary(singles=[*'{}":,a1']))


@pytest.mark.parametrize("key_order", ["declared", "required", "any"])
def test_a_styled_key_that_cannot_be_written_is_refused_if_it_is_required(key_order):
    parameters = {"properties": {"a\4": {}}, "required": ["a\4"], "additionalProperties": True}
    tools = [{"name": "f", "parameters": parameters}]
    calls = fg.ToolCalls(tools, format="glm_4_7", tool_choice="required", key_order=key_order)
    with pytest.raises(fg.VocabularyError, match=r"U\+0004"):
        fg.compile(calls, toy_vocabulary(singles=BYTES[5:]), cache=None)


READ = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "minLength": 2, "maxLength": 9},
        "limit": {"type": "integer"},
        "tags": {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": 2},
        "at": {"type": "object", "properties": {"x": {"type": "boolean"}, "y": {"enum": ["a"]}}},
    },
    "required": ["path", "limit"],
}


@pytest.mark.parametrize("key_order", ["declared", "required", "any"])
@pytest.mark.parametrize("form", FORMATS)
def test_every_tool_format_compiles_and_walks_with_smollm2(smollm2, form, key_order):
    tools, rng = [{"name": "read", "parameters": READ}], random.Random(0)
    calls = fg.ToolCalls(tools, format=form, tool_choice="required", key_order=key_order)
    index = fg.compile(calls, smollm2, cache=None)
    guide = index.guide(max_tokens=200)
    while not guide.is_finished:
        guide.advance(rng.choice(guide.allowed_tokens()))
    text = smollm2.decode(guide.tokens).decode()
    assert accepts(index, text)
    for call in calls.parse(text)["tool_calls"]:
        jsonschema.validate(json.loads(call["function"]["arguments"]), READ)


@pytest.mark.parametrize("form", ["hermes", "gemma_4"])
@pytest.mark.parametrize(
    "extras",
    [
        {"patternProperties": {"^é": {"const": 1}}, "additionalProperties": False},
        {"additionalProperties": {"const": "é"}},
    ],
)
def test_a_comma_is_not_offered_for_extra_keys_that_cannot_be_written(form, extras):
    vocabulary = toy_vocabulary(singles=[each for each in BYTES[:128] if each != b"\\"])
    tools = [{"name": "f", "parameters": {"properties": {"a": {"const": 1}}, **extras}}]
    with pytest.raises(fg.VocabularyError):
        fg.compile(fg.ToolCalls(tools, format=form), vocabulary, cache=None)


def test_a_marker_may_end_in_an_eos_whose_name_cannot_be_spelt():
    vocabulary = fg.Vocabulary([None, b"a", b"b"], [0], special_tokens={"</s>": 0})
    tag = {"type": "tag", "begin": "a", "content": {"type": "const_string", "value": "b"}}
    index = fg.compile(fg.StructuralTag({"format": tag | {"end": "</s>"}}), vocabulary, cache=None)
    assert reachable_texts(index, 4) == {"ab"}
