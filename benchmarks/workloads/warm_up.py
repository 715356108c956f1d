"""What each engine does before it is measured. The cost is reported as a one-off."""

import json
from typing import Any

from benchmarks.cases import Case

_FORMATS = """
    date time date-time duration email idn-email hostname idn-hostname ipv4 ipv6 uuid uri
    uri-reference iri iri-reference uri-template json-pointer relative-json-pointer regex
""".split()  # noqa: SIM905
_PAIR = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}
# A schema for each kind of table that an engine may build once, or of code that it may load.
_SHAPES: list[tuple[Any, Any]] = [
    ({}, {"x": [1.5, "é\n", None, {"y": True}]}),
    ({"type": "array", "items": {"type": "string", "maxLength": 9}, "maxItems": 3}, ["x", "y"]),
    ({"type": "string", "minLength": 1}, "x"),
    ({"type": "string", "pattern": r"^(?!y)\w\S*$", "maxLength": 99}, "x"),
    ({"type": "number", "minimum": -7.5, "maximum": 77, "multipleOf": 0.5}, 1.5),
    ({"type": "integer", "minimum": 0}, 1),
    ({"type": "integer", "minimum": 1}, 1),
    ({"type": "number", "minimum": 0}, 1),
    ({"type": "array", "items": {"enum": ["x", "y"]}, "uniqueItems": True}, ["y", "x"]),
    ({"anyOf": [_PAIR, {"type": "object", "required": ["y"]}]}, {"x": 1, "y": 2}),
    ({"oneOf": [{"type": "string", "pattern": "x"}, {"enum": ["xy", 1]}]}, 1),
    ({"patternProperties": {"^x": {"$ref": "#/$defs/x"}}, "$defs": {"x": _PAIR}}, {"x": {"x": 1}}),
]
LARK = Case("", "lark", 'start: "<" start* ">" | /x+/\n%ignore " "', ["<x <xx>>"])


def warm_up_cases(thorough: bool) -> list[Case]:
    """Return a small regex and schema; if `thorough`, each format and kind of keyword too."""
    shapes = [(_PAIR, {"x": 1}), *(_SHAPES if thorough else [])]
    cases = [Case("", "regex", "x[0-9]+", ["x1"])]
    cases += [Case("", "schema", json.dumps(s), [json.dumps(value)]) for s, value in shapes]
    for name in _FORMATS if thorough else []:
        cases.append(Case("", "schema", json.dumps({"type": "string", "format": name}), ['"1"']))
    return cases
