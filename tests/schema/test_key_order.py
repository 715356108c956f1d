"""By default, required keys keep their order, and a key that may be left out can come anywhere."""

import itertools
import json
import random

import jsonschema
import pytest
from conditions import INT, random_object, when
from naive import accepts, assert_mask_is_walk, toy_vocabulary

import fsm_guide as fg

VOCABULARY = toy_vocabulary('{"', '":', '":1,"', ',"a', '"ab"', "1}", 'b":')
DIGIT = {"const": 1}


def index_of(schema, **options):
    return fg.compile(fg.JsonSchema(schema, **options), VOCABULARY, cache=None)


def takes(index, keys):
    return accepts(index, json.dumps(dict.fromkeys(keys, 1)))


def finished(guide, rng, check=False):
    while not guide.is_finished:
        guide.advance(rng.choice(assert_mask_is_walk(guide) if check else guide.allowed_tokens()))
    return json.loads(VOCABULARY.decode(guide.tokens))


def is_in_order(keys, required, declared):
    before = itertools.takewhile(declared.__contains__, keys)
    return [key for key in keys if key in required] == required and set(required) <= set(before)


@pytest.mark.parametrize(
    "required", [[], ["ab"], ["b", "a"], ["b", "ab", "c"], ["b", "ab", "a", "c"]]
)
@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"additionalProperties": False},
        {"minProperties": 4},
        {"maxProperties": 4, "minProperties": 2},
        {"patternProperties": {"^z$": DIGIT}, "additionalProperties": False},
    ],
)
def test_every_small_set_of_keys(required, rules):
    declared = ["b", "ab", "a", "c"]
    schema = {"type": "object", "properties": dict.fromkeys(declared, DIGIT), **rules}
    index = index_of(schema := schema | {"required": required[::-1]})
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    for n in range(6):
        for keys in itertools.permutations([*declared, "z"], n):
            expected = is_valid(dict.fromkeys(keys, 1)) and is_in_order(keys, required, declared)
            assert takes(index, keys) == expected, keys
    assert is_valid(finished(index.guide(max_tokens=50), random.Random(0), check=True))


def test_a_required_key_out_of_turn_is_not_steered_to_a_misspelling():
    properties = {"reason": DIGIT, "note": DIGIT, "answer": DIGIT}
    guide = index_of({"properties": properties, "required": ["reason", "answer"]}).guide()
    for token_id in VOCABULARY.encode('{"'):
        guide.advance(token_id)
    assert {VOCABULARY.tokens[each] for each in guide.allowed_tokens()} == {b"r", b"n"}


@pytest.mark.parametrize("n_required", [31, 32, 33, 70])
def test_many_required_keys(n_required):
    rng = random.Random(n_required)
    declared = rng.sample([f"k{i}" for i in range(100)], 100)
    required = sorted(rng.sample(declared, n_required), key=declared.index)
    schema = {"type": "object", "properties": dict.fromkeys(declared, DIGIT), "required": required}
    index, keys = index_of(schema), required.copy()
    for key in sorted({*declared} - {*required}):
        keys.insert(rng.randrange(len(keys)), key)
    assert takes(index, keys)
    for i in range(n_required - 1):
        assert not takes(index, [*required[:i], required[i + 1], required[i], *required[i + 2 :]])
    assert is_in_order(
        [*finished(index.guide(max_tokens=12 * n_required), rng)], required, declared
    )


def test_a_key_that_a_condition_requires_does_not_choose_the_branch():
    properties = {"kind": {"enum": [1, 2]}, "size": INT}
    schema = {
        "properties": properties,
        "required": ["kind"],
        **when("kind", 1, {"required": ["size"]}),
    }
    index = index_of(schema)
    assert all(accepts(index, f'{{"size": 5, "kind": {kind}}}') for kind in (1, 2))
    assert not accepts(index, '{"kind": 1}')


@pytest.mark.parametrize("seed", range(12))
def test_generated_conditions(monkeypatch, seed):
    monkeypatch.setattr("fsm_guide.schema.objects._MAX_MULTIPLIED", 1)
    schema, names = random_object(rng := random.Random(seed), 4)
    is_valid, free = (
        jsonschema.Draft202012Validator(schema).is_valid,
        index_of(schema, key_order="any"),
    )
    index = index_of(schema)
    for _ in range(5):
        assert is_valid(value := finished(index.guide(max_tokens=120), rng))
        assert [key for key in value if key in schema["required"]] == [
            name for name in names if name in schema["required"]
        ]
        value = finished(free.guide(max_tokens=120), rng)
        assert accepts(index, json.dumps({name: value[name] for name in names if name in value}))


def test_conditions_leave_optional_keys_free():
    pairs = {"a": ["b"], "c": ["d"]}
    properties = dict.fromkeys("xabycd", DIGIT)
    index = index_of({"properties": properties, "required": ["x", "y"], "dependentRequired": pairs})
    for keys in itertools.permutations("xaby"):
        assert takes(index, keys) == (keys.index("x") < keys.index("y")), keys
