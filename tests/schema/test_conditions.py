"""Independent conditions on one object add up, and mean what `jsonschema` takes them to mean."""

import itertools
import json
import random

import jsonschema
import pytest
from conditions import INT, random_object, when
from naive import accepts, assert_mask_is_walk, check_every_configuration, toy_vocabulary

import fsm_guide as fg
from fsm_guide.tables import layout

VOCABULARY = toy_vocabulary('{"', '":', ',"', '":1', "1,", "1}", "true", "null", '"a', '0":', ',"b')


def index_of(schema, **options):
    return fg.compile(fg.JsonSchema(schema, **options), VOCABULARY, cache=None)


def has_groups(index):
    code = index._program.code
    return layout.SETTLE in code[code[layout.ACTIONS_AT] : code[layout.BITSETS_AT] : 5]


def walk(guide, rng, check):
    likes = {VOCABULARY.encode(c)[0] for c in '",:}'} | set(range(258, len(VOCABULARY)))
    while not guide.is_finished:
        allowed = check(guide)
        guide.advance(
            rng.choice([t for t in allowed if t in likes and rng.random() < 0.5] or allowed)
        )
    return json.loads(VOCABULARY.decode(guide.tokens))


@pytest.mark.parametrize("key_order", ["declared", "any"])
def test_generated_conditions(monkeypatch, key_order):
    monkeypatch.setattr("fsm_guide.schema.objects._MAX_MULTIPLIED", 1)
    n_grouped = n_valid = 0
    for seed in range(12):
        rng = random.Random(seed)
        schema, names = random_object(rng, 5)
        if key_order == "any":  # Or a random walk would hardly ever spell a required key.
            schema["additionalProperties"] = False
        is_valid = jsonschema.Draft202012Validator(schema).is_valid
        try:
            index = index_of(schema, key_order=key_order, whitespace="compact")
        except fg.UnsatisfiableError:
            continue
        n_grouped += has_groups(index)
        for turn in range(4):
            check = assert_mask_is_walk if not turn else lambda g: g.allowed_tokens().tolist()
            value = walk(index.guide(), rng, check)
            assert is_valid(value), (schema, value)
            for name, new in itertools.product(names, (1, 2, None, ...)):
                order = rng.sample(names, len(names)) if key_order == "any" else names
                changed = {**value, name: new}
                changed = {key: changed[key] for key in order if changed.get(key, ...) is not ...}
                n_valid += (expected := is_valid(changed))
                text = json.dumps(changed, separators=(",", ":"))
                assert accepts(index, text) == expected, (schema, text)
    assert n_grouped > 6
    assert n_valid > 400


@pytest.mark.parametrize("key_order", ["declared", "any"])
@pytest.mark.parametrize("kind", ["dependentRequired", "if"])
def test_thirty_rules(kind, key_order):
    names = [f"{letter}{i}" for letter in "ab" for i in range(30)]
    schema = {"type": "object", "properties": dict.fromkeys(names, INT)}
    if kind == "if":
        then = [{"properties": {f"b{i}": {"minimum": 1}}, "required": [f"b{i}"]} for i in range(30)]
        schema["allOf"] = [when(f"a{i}", 1, then[i]) for i in range(30)]
    else:
        schema[kind] = {f"a{i}": [f"b{i}"] for i in range(30)}
    index, rng = index_of(schema, key_order=key_order), random.Random(0)
    assert index.n_states < 5000
    assert not index.narrowed
    assert accepts(index, "{}")
    assert accepts(index, json.dumps(dict.fromkeys([*names, "extra"], 1)))
    for missing in names:
        text = json.dumps({name: 1 for name in names if name != missing})
        assert accepts(index, text) == missing.startswith("a")
    assert accepts(index, '{"a3": 1, "b3": 0}') == (kind != "if")
    assert accepts(index, '{"a3": 2, "b3": 0}')
    guide = index.guide(max_tokens=40)
    for token in VOCABULARY.encode('{"a0":1,"a17":1'):
        guide.advance(token)
    jsonschema.validate(walk(guide, rng, lambda g: g.allowed_tokens().tolist()), schema)
    assert len(guide.tokens) <= 40


@pytest.mark.parametrize("key_order", ["declared", "any"])
def test_the_planner_reads_groups_as_the_step_does(monkeypatch, key_order):
    monkeypatch.setattr("fsm_guide.schema.objects._MAX_MULTIPLIED", 1)
    schema, _ = random_object(random.Random(1), 4)
    schema["additionalProperties"] = False
    index = index_of(schema, key_order=key_order, whitespace="compact")
    assert has_groups(index)
    assert check_every_configuration(index, 7 if key_order == "any" else 12) > 50


def test_conditions_keep_their_meaning_inside_other_logic():
    rules = {"type": "object", "dependentRequired": {f"a{i}": [f"b{i}"] for i in range(5)}}
    values = [None, {}, {"a0": 1}, {"a0": 1, "b0": 1}, {"a0": 1, "b0": 1, "a1": 1}, {"b4": 1}]
    for schema in (
        {"anyOf": [rules, {"type": "null"}]},
        {"not": rules},
        {"not": {"not": rules}},
        {"oneOf": [rules, {"required": ["a0"]}]},
        {**rules, "maxProperties": 1},
        {**rules, "minProperties": 1},
        {"allOf": [rules, {"dependentRequired": {"b0": ["a1"]}}]},
        {**rules, "required": ["a0"], "properties": {"b0": False}, "type": ["object", "null"]},
    ):
        index = index_of(schema, key_order="any")
        for value in values:
            expected = jsonschema.Draft202012Validator(schema).is_valid(value)
            assert accepts(index, json.dumps(value)) == expected, (schema, value)


def test_without_extra_keys_a_key_needs_a_keyword_that_allows_it():
    schema = {
        "properties": {f"a{i}": INT for i in range(12)},
        "allOf": [when(f"a{i}", 1, {"properties": {f"b{i}": INT}}) for i in range(12)],
    }
    index = index_of(schema, extra_keys=False)
    assert accepts(index, '{"a2": 1, "b2": 5}')
    assert not accepts(index, '{"a2": 2, "b2": 5}')
    assert not accepts(index, '{"c": 1}')
