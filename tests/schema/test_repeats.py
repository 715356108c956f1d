"""No item of a unique array and no key comes twice, and forbidding that makes no dead end."""

import itertools
import json
import random
import struct
from decimal import Decimal

import jsonschema
import pytest
from naive import accepts, after, assert_mask_is_walk, toy_vocabulary

import fsm_guide as fg
from fsm_guide.schema import finite

WORDS = (
    *('["', '"]', '",', '","', '", "', '"a"', 'a"', 'a",', 'b"]', '","a"', '",""', '""'),
    *("ab", "aa", "\\u0061", "é", "\\u00e9", "1,", ",1", "1]", "[1,1]", ".0", "10", "e0", "true"),
    *('{"', '":', '"a":', '"}', "},", "},{", "}]", ',"', ',"a"', ':1,"a"', '{"a":1,"a"', "{}"),
    *("],[", "]]", "\n  ", ", ", "null", '":1}', ',"a":1}', '["a","a"]', "[]"),
)  # fmt: skip
VOCABULARY = toy_vocabulary(*WORDS)
EOS = 0
STR, INT, BOOL = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
AB = {**STR, "pattern": "^[ab]{1,2}$"}
POINT = {"type": "object", "properties": {"a": BOOL, "b": INT}, "additionalProperties": False}


def unique(items=True, **more):
    return {"type": "array", "items": items, "uniqueItems": True, **more}


SCHEMAS = {
    "strings": unique(STR),
    "three strings": unique(STR, minItems=3),
    "short strings": unique({**STR, "maxLength": 2}, minItems=2),
    "dates": unique({**STR, "format": "date"}),
    "integers": unique(INT, minItems=2),
    "numbers": unique({"type": "number"}),
    "fractions": unique({"type": "number", "minimum": 0, "maximum": 1}, minItems=2, maxItems=9),
    "anything": unique(),
    "strings or null": unique({"type": ["string", "null"]}),
    "closed objects": unique(POINT, minItems=2),
    "open objects": unique({"type": "object", "properties": {"a": INT}}),
    "sets of sets": unique(unique(STR)),
    "a tuple": unique(prefixItems=[BOOL, BOOL], minItems=2),
    "contains": unique(STR, contains={"const": "a"}),
    "a union": {"anyOf": [unique(STR), {"type": "array", "items": STR, "maxItems": 2}]},
    "a map": {"type": "object", "additionalProperties": INT},
    "any object": {"type": "object", "properties": {"b": INT}, "minProperties": 3},
    "few names": {"type": "object", "propertyNames": AB, "additionalProperties": INT},
    "short names": {"type": "object", "propertyNames": {"maxLength": 2}, "minProperties": 3},
}
STYLES = [{}, {"whitespace": "compact", "key_order": "any"}, {"whitespace": 2}]


def index_of(schema, vocabulary=VOCABULARY, **options):
    return fg.compile(fg.JsonSchema(schema, **options), vocabulary, cache=None)


def no_repeated_keys(pairs):
    assert len(dict(pairs)) == len(pairs), pairs
    return dict(pairs)


def parroting_walk(guide, rng, n_free, check=assert_mask_is_walk):
    """Copy earlier text wherever the mask lets it, then close. Return the value."""
    likes = [VOCABULARY.encode(c)[0] for c in '",:ab01.[]{}'] + list(range(258, len(VOCABULARY)))
    closers = [EOS, *(VOCABULARY.encode(c)[0] for c in ']}":')]
    source = 0
    while not guide.is_finished:
        allowed, taken = set(check(guide)), guide.tokens
        assert allowed, VOCABULARY.decode(taken)
        assert len(taken) < 2000
        if source >= len(taken) or taken[source] not in allowed:
            starts = [i for i in range(1, len(taken)) if taken[i - 1] == taken[-1]]
            source = rng.choice(starts) if starts else len(taken)
        if len(taken) >= n_free:
            choices = [t for t in closers if t in allowed] * (rng.random() < 0.9)
        elif source < len(taken) and taken[source] in allowed and rng.random() < 0.9:
            choices = [taken[source]]
        else:
            choices = [t for t in likes if t in allowed]
        token = rng.choice(choices or sorted(allowed))
        guide.advance(token)
        source += 1
        if guide.is_accepting and len(taken) < n_free // 2 and rng.random() < 0.9:
            guide.rollback(1)
    return json.loads(VOCABULARY.decode(guide.tokens), object_pairs_hook=no_repeated_keys)


@pytest.mark.parametrize("name", SCHEMAS)
def test_a_walker_that_repeats_itself_writes_valid_text(name):
    rng = random.Random(name)
    for options in STYLES:
        index = index_of(SCHEMAS[name], **options)
        jsonschema.validate(parroting_walk(index.guide(), rng, 24), SCHEMAS[name])
        for _ in range(3):
            value = parroting_walk(index.guide(), rng, 80, lambda g: g.allowed_tokens().tolist())
            jsonschema.validate(value, SCHEMAS[name])


@pytest.mark.parametrize("name", [*SCHEMAS, "required keys"])
def test_a_budget_holds_beside_repeats(name):
    schema = SCHEMAS.get(name, {"type": "object", "required": ["a", "b"]})
    index, rng = index_of(schema, **STYLES[1]), random.Random(name)

    def check(guide):
        allowed = guide.allowed_tokens().tolist()
        for token in (*rng.sample(range(258), 4), *rng.sample(range(258, len(VOCABULARY)), 8)):
            assert guide.validate_tokens([token]) == (token in allowed)
        return allowed

    guide = index.guide(max_tokens=30)
    jsonschema.validate(parroting_walk(guide, rng, 10**6, check), schema)
    assert len(guide.tokens) <= 30


def spellings(value):
    """Yield the compact texts of a value, with its keys in every order."""
    if not isinstance(value, dict):
        yield json.dumps(value, separators=(",", ":"))
        return
    for pairs in itertools.permutations(value.items()):
        yield json.dumps(dict(pairs), separators=(",", ":"))


FLAGS = {**POINT, "properties": {"a": BOOL, "b": {"const": None}}, "required": ["a"]}
FINITE = [
    ({**STR, "pattern": "^(a|ab|b)$"}, ["a", "ab", "b"]),
    ({**INT, "minimum": 9, "maximum": 11}, [9, 10, 11]),
    (FLAGS, [{"a": a, **b} for a in (True, False) for b in ({}, {"b": None})]),
    (unique(BOOL, minItems=1), [[True], [False], [True, False], [False, True]]),
]


@pytest.mark.parametrize(("items", "values"), FINITE)
@pytest.mark.parametrize("least", [0, 3])
def test_masks_are_exact_until_every_value_is_used(monkeypatch, items, values, least):
    monkeypatch.setattr("fsm_guide.schema.arrays.list_members", lambda *_: None)
    index = index_of(unique(items, minItems=least), whitespace="compact", key_order="any")
    texts = {
        f"[{','.join(spelt)}]".encode()
        for n in range(least, len(values) + 1)
        for chosen in itertools.permutations(values, n)
        for spelt in itertools.product(*map(spellings, chosen))
    }
    prefixes = {text[:n] for text in texts for n in range(len(text) + 1)}
    for prefix in random.Random(0).sample(sorted(prefixes), min(len(prefixes), 300)):
        guide = after(index, prefix.decode())
        fitting = [i for i, t in enumerate(VOCABULARY.tokens) if t and prefix + t in prefixes]
        assert guide.allowed_tokens().tolist() == [EOS] * (prefix in texts) + fitting
        rests = [text[len(prefix) :] for text in texts if text.startswith(prefix)]
        first, last = min(rests), max(rests)
        n_common = next((i for i, byte in enumerate(first) if byte != last[i]), len(first))
        assert guide.forced_bytes() == first[:n_common]


TEXTS = [
    *('"a"', '"\\u0061"', '"é"', '"\\u00E9"', '"😀"', '"\\ud83d\\uDE00"', '"\\n"'),
    *('"\\u000a"', '"n"', "true", "false", "null"),
    *('"/"', '"\\/"', '"\\""', '"\\\\"', '""', '"1"', '"€"', '"\\u20ac"', '","'),
    *("1", "1.0", "1e0", "0", "-0.0", "-1", "10", "1e1", "0.1", "0.10000000000000001", "1e-1"),
    *("9007199254740992", "9007199254740993", "9007199254740993.0", "1e22", "1" + "0" * 22),
    *("1e23", "1" + "0" * 23, "5e-324", "4e-324", "2e-324", "[]", "[ ]", "{}", "[[]]", "[{}]"),
    *("[1]", "[1.0]", "[true]", "[1,2]", "[2,1]", "[12]", "[[1],2]", "[[1,2]]", '{"a":1,"b":2}'),
    *('{"b": 2.0, "a": 1}', '{"a":2,"b":1}', '{"a":{"b":1}}', '{"a":{},"b":1}', '{"a":1}'),
]  # fmt: skip


def test_items_are_equal_when_their_values_are():
    index, plain = index_of(unique()), index_of({"type": "array"})
    for pair in itertools.product(TEXTS, repeat=2):
        text = "[{}, {}]".format(*pair)
        first, second = map(finite.identity, json.loads(text))
        assert accepts(index, text) == (accepts(plain, text) and first != second), text


def test_floats_are_rounded_as_python_rounds_them():
    schema, rng, n_equal = {"type": "array", "items": {"type": "number"}}, random.Random(0), 0
    index, plain = index_of({**schema, "uniqueItems": True}), index_of(schema)
    for _ in range(1500):
        bits = rng.getrandbits(52) | rng.choice([0, 1, 1020, 1075, 1076, rng.randrange(2040)]) << 52
        low, high = struct.unpack("<2d", struct.pack("<2q", bits, bits + 1))
        between = f"{(Decimal(low) + Decimal(high)) / 2:.{rng.randint(15, 16)}e}"
        if 1e-3 < low < 1e18:
            between = f"{(Decimal(low) + Decimal(high)) / 2:.{rng.randint(15, 24)}f}"
        text = f"[{rng.choice([low, high])!r},{between}]"
        is_equal = len(set(json.loads(text))) == 1
        n_equal += is_equal and accepts(plain, text)
        assert accepts(index, text) == (accepts(plain, text) and not is_equal), text
    assert 400 < n_equal < 1000


@pytest.mark.parametrize("options", STYLES[:2])
def test_no_key_comes_twice(options):
    index = index_of({"properties": {"id": INT}}, **options)
    assert accepts(index, '{"id":1,"a":{"a":{"a":1,"b":[{"a":1}]},"b":"a"},"b":1,"ab":2}')
    for text in (
        '{"a":1,"a":2}',
        '{"":1,"":2}',
        '{"é":1,"b":1,"\\u00e9":2}',
        '{"\\"a\\\\":1,"\\"a\\\\":2}',
        '{"a":{"b":{"c":1}},"a":2}',
        '{"a":[{"b":1,"b":1}]}',
    ):
        assert not accepts(index, text), text


def test_thousands_of_items_and_keys():
    names = [f"k{i}" for i in range(4000)]
    index = index_of({"type": "object", "propertyNames": {"maxLength": 9}, "minProperties": 4000})
    assert not index.narrowed
    assert accepts(index, json.dumps(dict.fromkeys(names, 0)))
    assert not accepts(index, json.dumps(dict.fromkeys(names[1:], 0)))
    index = fg.compile(fg.JsonSchema(set[str]), VOCABULARY, cache=None)
    assert accepts(index, json.dumps(names))
    assert not accepts(index, json.dumps([*names, "k77"]))


def test_deep_objects_need_one_reader():
    assert accepts(index_of({}), '{"a":' * 5000 + "1" + ',"b":1}' * 5000)


def test_rollback_and_fork_take_the_memory_with_them():
    guide = after(index_of(unique(STR)), '["x","y","y')
    (quote,), (x,) = VOCABULARY.encode('"'), VOCABULARY.encode("x")
    fork = guide.fork()
    while VOCABULARY.decode(guide.tokens) != b'["x","':
        guide.rollback(1)
    assert guide.validate_tokens([x + 1, quote]) == 2
    assert guide.validate_tokens([x, quote]) == 1
    assert quote not in assert_mask_is_walk(fork)


def test_a_vocabulary_without_quotes():
    vocabulary = toy_vocabulary("1,", singles=[bytes([byte]) for byte in b"[],-0123456789"])
    guide = after(index_of(unique(INT), vocabulary, whitespace="compact"), "[1,1")
    assert {vocabulary.tokens[t][:1] for t in assert_mask_is_walk(guide)}.isdisjoint([b",", b"]"])


@pytest.mark.parametrize(
    "schema",
    [
        unique({**INT, "minimum": 1, "maximum": 2000}, minItems=2001),
        unique(prefixItems=[STR, {"const": "a"}], minItems=2),
    ],
)
def test_an_array_that_could_run_out_of_values_is_refused(schema):
    with pytest.raises(fg.UnsupportedError, match="use up") as caught:
        index_of(schema)
    assert caught.value.pointer == "/uniqueItems"
    assert index_of(schema, defer=True).deferred == ("/uniqueItems",)


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (unique(STR), '["a", "b"]', '["a", "a"]'),
        (unique(INT, minItems=2), "[1, 2]", "[1, 1]"),
        (unique(), "[[], {}]", "[{}, {}]"),
        (unique(prefixItems=[STR, STR]), '["a", "b"]', '["a", "a"]'),
        (unique({"enum": [1, 2]}), "[2, 1]", "[2, 2]"),
    ],
)
def test_what_can_be_enforced_is_not_deferred(schema, good, bad):
    index = index_of(schema, defer=True)
    assert not index.deferred and accepts(index, good) and not accepts(index, bad)


def test_each_deferred_array_is_listed_and_the_others_are_enforced():
    crowded = unique(prefixItems=[STR, {"const": "a"}], minItems=2)
    index = index_of({"properties": {"a": crowded, "b": crowded, "c": unique(STR)}}, defer=True)
    assert index.deferred == ("/properties/a/uniqueItems", "/properties/b/uniqueItems")
    assert accepts(index, '{"b": ["a", "a"]}') and not accepts(index, '{"c": ["a", "a"]}')
