"""One case for each kind of fault that users of other engines have reported in public."""

import json

import pytest
from naive import accepts, toy_vocabulary
from schema_cases import INT, STR, closed

import fsm_guide as fg

VOCABULARY = toy_vocabulary('{"', '": ', '", "', "},", "[]", " bay", "east", "<plan>", "\n ")


def schema(source, good, bad):
    """`good` and `bad` hold values, or as bytes the very texts."""

    def spell(value):
        return value.decode() if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False)

    return fg.JsonSchema(source), [*map(spell, good)], [*map(spell, bad)]


def nested(depth, leaf):
    return {"in": nested(depth - 1, leaf)} if depth else leaf


CHAIN = {f"m{i}": closed(**{"in": {"$ref": f"#/$defs/m{i + 1}"}}) for i in range(9)} | {"m9": INT}
PAYMENTS = [closed(by={"const": "card"}, last4=INT), closed(by={"const": "bank"}, iban=STR)]

CASES = {
    "bounded strings in a bounded list": schema(
        {"items": {"maxLength": 120}, "maxItems": 30},
        [["é" * 120] * 30],
        [["é" * 121], [""] * 31],
    ),
    "a long enum": schema({"enum": [f"gate {i}" for i in range(900)]}, ["gate 899"], ["gate 900"]),
    "a schema that holds itself": schema(
        closed(replies={"type": "array", "items": {"$ref": "#"}}),
        [{"replies": [{"replies": [{"replies": [{"replies": [{"replies": []}]}]}]}]}],
        [{"replies": [{"replies": [{}]}]}],
    ),
    "a long chain of references": schema(
        {"$ref": "#/$defs/m0", "$defs": CHAIN}, [nested(9, 1)], [nested(9, "1"), nested(8, 1)]
    ),
    "anchors in a pattern": schema({"pattern": "^v[0-9]$"}, ["v1"], ["^v1$", "v12", "av1"]),
    "a pattern without anchors": schema({"pattern": "#[0-9]"}, ["#4", "see #4 too"], ["#"]),
    "shorthand classes": schema({"pattern": r"^\d\s\w$"}, ["1 _", "2\tx"], ["dsw", "1 -"]),
    "a reserved prefix": (fg.Regex(r"^(?:/\d+|(?!/)[a-z/]+)$"), ["/7", "a/b"], ["/a"]),
    "an empty alternative": (fg.Regex("walk(?:|s|ed)"), ["walk", "walked"], ["walksed"]),
    "case beyond ASCII": (fg.Regex("(?i)größe"), ["GRÖßE", "Größe"], ["groesse"]),
    "raw control characters": schema(STR, ["\n\x02"], [b'"\n"', b'"\x02"']),
    "escapes in a bounded string": schema({"maxLength": 2}, ['""', "\\\t"], ['"""', rb'"\x"']),
    "members in Python's spelling": schema(
        {"enum": [True, None, 'a"b']}, [True, None, 'a"b'], [b"True", b"None", b'"a"b"']
    ),
    "containers as members": schema(
        {"enum": [[0, 1], {"on": True}]}, [[0, 1], {"on": True}], [[1, 0], {"on": 1}]
    ),
    "just below zero": schema({"minimum": -9, "maximum": 9}, [-0.5, -0.001, -9], [-9.5, 10]),
    "the point of a bound": schema({"maximum": 2.5}, [2.5, 2.49], [b"2a5", 205, 2.51]),
    "multiples and unique items": schema(
        {"items": {"multipleOf": 4, "enum": [4, 6, 8]}, "uniqueItems": True},
        [[8, 4]],
        [[6], [4, 4]],
    ),
    "the size of a list": schema({"minItems": 1, "maxItems": 2}, [[0], [0, 0]], [[], [0, 0, 0]]),
    "keywords without a type": schema({"pattern": "^a", "maxLength": 2}, ["ab"], ["abc", "b"]),
    "bounds, formats and optional fields": schema(
        {"properties": {"floor": {**INT, "minimum": 1, "maximum": 99}, "ip": {"format": "ipv4"}}},
        [{}, {"floor": 99, "ip": "10.0.0.1"}],
        [{"floor": 0}, {"floor": 100}, {"ip": "10.0.0.256"}],
    ),
    "a required key among optional ones": schema(
        {"properties": {f"k{i}": INT for i in range(40)}, "required": ["k25"]},
        [{"k25": 0}, {"k1": 0, "k25": 0, "k39": 0}, {"k25": 0, "k1": 0}],
        [{"k1": 0}, b'{,"k25": 0}'],
    ),
    "a tagged union": schema(
        {"oneOf": PAYMENTS, "discriminator": {"propertyName": "by"}},
        [{"by": "card", "last4": 4242}, {"by": "bank", "iban": "DE"}],
        [{"by": "card", "iban": "DE"}],
    ),
    "a dictionary of unions": schema(
        dict[str, bool | list[int]], [{}, {"a": True, "b": [1]}], [{"a": "x"}]
    ),
    "a tuple": schema(tuple[int, str], [[1, "a"]], [[1], ["a", 1], [1, "a", 1]]),
    "spaces at the start of a token": (
        fg.Regex("east bay|bay"),
        ["east bay", "bay"],
        [" bay", "eastbay"],
    ),
    "a bounded run of whitespace": (fg.Regex(r"a\s{0,3}b"), ["ab", "a\n  b"], ["a\n \n b"]),
    "thinking before the answer": (
        fg.Regex(r"<plan>[^<]*</plan>(?:yes|no)"),
        ['<plan>{"a"}</plan>no'],
        ["<plan>no", "<plan></plan>maybe"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_fault(name):
    constraint, good, bad = CASES[name]
    index = fg.compile(constraint, VOCABULARY, cache=None)
    assert [text for text in good + bad if accepts(index, text)] == good
