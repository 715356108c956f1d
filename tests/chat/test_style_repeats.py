"""In every model's format, no item of a set and no key comes twice, and conditions add up."""

import itertools
import json
import random

import jsonschema
import pytest
from conditions import random_object
from naive import assert_mask_is_walk, toy_vocabulary
from wire import SPECIAL, TEXT, WIRES, takes, tokens_of, walk, written

import fsm_guide as fg

STYLED = ["qwen3_coder", "glm_4_7", "deepseek_v3_2", "minimax_m3", "gemma_4", "llama4"]
STRING, INT = {"type": "string"}, {"type": "integer"}


def compiled(form, parameters, vocabulary=TEXT, **options):
    tools = [{"name": "f", "parameters": {"type": "object", **parameters}}]
    options = {"tool_choice": "required", "parallel": False, "extra_keys": True} | options
    calls = fg.ToolCalls(tools, format=form, **options)
    return fg.compile(calls, vocabulary, cache=None)


def with_set(items, **more):
    tags = {"type": "array", "items": items, "uniqueItems": True, **more}
    return {"properties": {"t": tags}, "required": ["t"], "additionalProperties": False}


def arguments_of(guide):
    vocabulary = guide.index.vocabulary
    names = {i: name.encode() for name, i in vocabulary.special_tokens.items()}
    text = b"".join(vocabulary.tokens[t] or names.get(t, b"") for t in guide.tokens[:-1]).decode()
    (call,) = guide.index.constraint.parse(text)["tool_calls"]
    return json.loads(call["function"]["arguments"])


def label(tags: set[str]):
    """Label an issue."""


@pytest.mark.parametrize("form", WIRES)
def test_a_set_of_strings_in_every_format(form):
    index = fg.compile(fg.ToolCalls([label], format=form), SPECIAL, cache=None)
    words = ["a", "ab", " a", "", 'é"', "<"]
    for tags in itertools.product(words, repeat=3):
        text = written(form, ("label", {"tags": list(tags)}))
        assert takes(index, text) == (len(set(tags)) == 3), text


@pytest.mark.parametrize("form", ["gemma_4", "minimax_m3"])
def test_the_spelling_of_a_marker_makes_no_item_new(form):
    index = compiled(form, with_set(STRING), SPECIAL)
    for last in "ab":
        text = written(form, ("f", {"t": ["a", last]}))
        cut = text.rindex("," if form == "gemma_4" else "]<]minimax[>[<item>")
        middle = text[cut:].partition("}" if form == "gemma_4" else "]<]minimax[>[</t>")[0]
        end = text[cut + len(middle) :]
        tokens = [
            *tokens_of(text[:cut], SPECIAL)[:-1],
            *TEXT.encode(middle),
            *tokens_of(end, SPECIAL),
        ]
        assert (index.guide().validate_tokens(tokens) == len(tokens)) == (last == "b")


@pytest.mark.parametrize(
    ("form", "items", "values"),
    [
        ("llama4", True, [1, 1.0, True, None, "1", [1], {"a": 1, "b": 2}, {"b": 2, "a": 1}]),
        ("llama4", {**STRING, "maxLength": 1}, ["", "a", '"']),
        ("gemma_4", {"type": ["number", "array"], "items": INT}, [1, 1.0, 10, [1], [1, 2], []]),
        ("gemma_4", {**STRING, "minLength": 2, "pattern": "^[ab]+$"}, ["aa", "aab", "ba"]),
    ],
)
def test_other_items(form, items, values):
    index = compiled(form, schema := with_set(items))
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    for pair in itertools.product(values, repeat=2):
        value = {"t": list(pair)}
        assert takes(index, written(form, ("f", value))) == is_valid(value), value


@pytest.mark.filterwarnings("ignore:.*keys that are not declared")
@pytest.mark.parametrize("form", ["gemma_4", "minimax_m3"])
@pytest.mark.parametrize("items", [{**STRING, "maxLength": 9}, {**STRING, "format": "date"}, True])
def test_items_that_a_style_cannot_keep_apart_are_refused_or_deferred(form, items):
    with pytest.raises(fg.UnsupportedError, match="defer=True"):
        compiled(form, with_set(items))
    assert compiled(form, with_set(items), defer=True).deferred


def with_keys(form, keys):
    """Return a call whose keys may repeat, which no dict can hold."""
    text = written(form, ("f", {f"k{i}_": 1 for i in range(len(keys))}))
    for i, key in enumerate(keys):
        text = text.replace(f"k{i}_", key)
    return text


@pytest.mark.parametrize("key_order", ["declared", "any"])
@pytest.mark.parametrize("form", [form for form in STYLED if form != "minimax_m3"])
def test_no_key_comes_twice(form, key_order):
    rules = {"dependentRequired": {"x": ["y"], "v": ["w"]}}
    for more in ({}, rules):
        index = compiled(form, {"properties": {"ab": INT}, **more}, key_order=key_order)
        for keys in itertools.product(["ab", "a", "abc", "z"], repeat=3):
            is_in_order = "ab" not in keys[1:] or key_order == "any" or form == "gemma_4"
            expected = len(set(keys)) == 3 and is_in_order
            assert takes(index, with_keys(form, keys)) == expected, keys


def test_a_gap_makes_no_key_new():
    index = compiled("llama4", {})
    for gaps in itertools.product(["", " ", "\n"], repeat=2):
        assert takes(index, "[f(a=1,{}b=1,{}c=1)]".format(*gaps))
        assert not takes(index, "[f(a=1,{}b=1,{}b=1)]".format(*gaps))
    assert takes(index, '[f(a={"a": {"a": 1}, "b": 2})]')
    assert not takes(index, '[f(a={"a": {"b": 1}, "a": 2})]')


LONG = toy_vocabulary(
    *("a", "aa", " a", "a=", "a:", "a>", ",a", ",a=", "1,a:", "=1,a=", "(a=1,a=", "{a:1,a:"),
    *('a<|"|>', '<|"|>,<|"|>', '<|"|>a<|"|>', '"|>]', "a]<", '","', '"a"', "=a>", "a</arg_key>"),
    singles=[bytes([byte]) for byte in range(256) if byte != ord("a")],
)


@pytest.mark.parametrize("form", STYLED)
def test_masks_agree_with_steps_along_repeats(form):
    for parameters, text in (
        (with_set(STRING), written(form, ("f", {"t": ["a", "", "aa", "aaa"]}))),
        ({"properties": {"ab": INT}}, with_keys(form, ["a", "aa", "aaa"])),
    ):
        if form != "minimax_m3" or "required" in parameters:
            guide = compiled(form, parameters, LONG).guide()
            for character in text:
                assert_mask_is_walk(guide)
                guide.advance(LONG.tokens.index(character.encode()[:1]))
                for byte in character.encode()[1:]:
                    guide.advance(LONG.tokens.index(bytes([byte])))
            assert guide.is_accepting


@pytest.mark.parametrize("form", STYLED)
def test_a_budget_finds_enough_different_items(form):
    index, rng = compiled(form, schema := with_set(STRING, minItems=3)), random.Random(form)
    guide = index.guide(max_tokens=(budget := 260 if form == "minimax_m3" else 150))
    while not guide.is_finished:
        guide.advance(rng.choice(guide.allowed_tokens().tolist()))
    assert len(guide.tokens) <= budget
    jsonschema.validate(arguments_of(guide), schema)


def test_a_budget_finds_short_items_in_a_style():
    index = compiled("gemma_4", with_set(INT, minItems=30))
    text = written("gemma_4", ("f", {"t": [*range(30)]}))
    tokens = tokens_of(text, TEXT)
    assert index.guide(max_tokens=len(tokens)).validate_tokens(tokens[:9]) == 9


@pytest.mark.parametrize("spare", [0, 1, 3, 9])
def test_a_budget_at_the_maximum_length_of_a_string(spare):
    index = compiled("gemma_4", {"properties": {"s": {**STRING, "maxLength": 4}}})
    tokens = tokens_of(written("gemma_4", ("f", {"s": "xx<x"})), TEXT)
    guide = index.guide(max_tokens=len(tokens) + spare)
    for token in tokens:
        assert token in assert_mask_is_walk(guide)
        guide.advance(token)


def thirty_rules(kind):
    names = [f"{letter}{i:02}" for letter in "ab" for i in range(30)]
    schema, pairs = {"properties": dict.fromkeys(names, INT)}, zip(names, names[30:], strict=False)
    if kind == "dependentRequired":
        return {**schema, kind: {a: [b] for a, b in pairs}}
    conditions = [
        {
            "if": {"properties": {a: {"const": 1}}, "required": [a]},
            "then": {"properties": {b: {"minimum": 1}}, "required": [b]},
        }
        for a, b in pairs
    ]
    return {**schema, "allOf": conditions, "additionalProperties": False}


@pytest.mark.filterwarnings("ignore:.*keys that are not declared")
@pytest.mark.parametrize("key_order", ["declared", "any"])
@pytest.mark.parametrize("kind", ["dependentRequired", "if"])
@pytest.mark.parametrize("form", STYLED)
def test_thirty_rules(form, kind, key_order):
    index = compiled(form, schema := thirty_rules(kind), key_order=key_order)
    is_valid, rng = jsonschema.Draft202012Validator(schema).is_valid, random.Random(form)
    names, verdicts = [*schema["properties"], "extra"][: 60 + (form != "minimax_m3")], []
    for _ in range(60):
        chosen = sorted(rng.sample(names, rng.choice([0, 1, 3, 58, 60])))
        chosen = rng.sample(chosen, len(chosen)) if key_order == "any" else chosen
        value = {name: rng.choices([0, 1, 2], [1, 20, 5])[0] for name in chosen}
        verdicts.append(is_valid(value))
        assert takes(index, written(form, ("f", value))) == verdicts[-1], value
    assert 10 < sum(verdicts) < 55
    if kind == "if":
        assert is_valid(arguments_of(walk(index, rng)))
    guide = index.guide(max_tokens=300)
    while not guide.is_finished:
        guide.advance(rng.choice(guide.allowed_tokens().tolist()))
    assert len(guide.tokens) <= 300 and is_valid(arguments_of(guide))


@pytest.mark.parametrize("form", ["qwen3_coder", "gemma_4", "llama4"])
def test_a_budget_can_be_filled_and_gets_past_a_repeated_key(form):
    index = compiled(form, {"properties": {"s": STRING}})
    tokens = tokens_of(written(form, ("f", {"s": "x" * 150})), TEXT)
    assert index.guide(max_tokens=len(tokens) + 2).validate_tokens(tokens) == len(tokens)
    text = with_keys(form, ["z", "z"])
    start = TEXT.encode(text[: text.rindex("z") + 1])
    for spare in (90, 120):
        guide = index.guide(max_tokens=len(start) + spare)
        for token in start:
            guide.advance(token)
        while not guide.is_finished:
            guide.advance(guide.allowed_tokens()[-1])
        assert len(guide.tokens) <= len(start) + spare and len(arguments_of(guide)) > 1


@pytest.mark.parametrize("key_order", ["declared", "any"])
@pytest.mark.parametrize("form", ["glm_4_7", "gemma_4", "llama4"])
def test_generated_conditions(monkeypatch, form, key_order):
    monkeypatch.setattr("fsm_guide.schema.objects._MAX_MULTIPLIED", 1)
    n_valid = 0
    for seed in range(8):
        schema, names = random_object(rng := random.Random(seed), 4)
        is_valid = jsonschema.Draft202012Validator(schema).is_valid
        try:
            index = compiled(form, schema, key_order=key_order)
        except fg.UnsatisfiableError:
            continue
        guide = index.guide(max_tokens=400 if form == "glm_4_7" else 99)
        while not guide.is_finished:
            guide.advance(rng.choice(guide.allowed_tokens().tolist()))
        jsonschema.validate(value := arguments_of(guide), schema)
        for name, new in itertools.product([*names, "z"], (1, 2, None, ...)):
            order = [*names, "z"]
            order = rng.sample(order, len(order)) if key_order == "any" else order
            changed = {**value, name: new}
            changed = {key: changed[key] for key in order if changed.get(key, ...) is not ...}
            n_valid += (expected := is_valid(changed))
            assert takes(index, written(form, ("f", changed))) == expected, (schema, changed)
    assert n_valid > 50
