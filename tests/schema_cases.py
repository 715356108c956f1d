"""Schemas, each with texts that a guide must accept and texts that it must reject.

A rejected text is invalid, unless the case is in `SPELLING`.
"""

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"
INT, STR = {"type": "integer"}, {"type": "string"}


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


# name: (schema, accepted, rejected). Texts are split at " | ".
MEANING = {
    "types": ({"type": ["null", "integer"]}, "null | -7", 'true | 1.5 | "1" | 01 | -'),
    "any JSON": ({}, '{"a": [1, {"b": null}]} | "x" | -1.5e3', "[1,] | {1: 2} | NaN"),
    "nullable": ({**STR, "nullable": True}, 'null | "a"', "1"),
    "keywords without a type": ({"maxLength": 1, "minimum": 3}, '"a" | 3 | []', '"ab" | 2'),
    "members are JSON": (
        {"enum": [False, None, '5"', "a\\z", 1]},
        r'false | null | "5\"" | "a\\z" | 1 | 1.0',
        'False | None | "5"" | true | 0',
    ),
    "container members": (
        {"enum": [{"x": [1]}, [1, {}]]},
        '{"x": [1]} | [1, {}]',
        '{"x": [1], "y": 1} | [{}, 1] | {"x": []}',
    ),
    "members are filtered": ({**STR, "enum": ["a", "bb", 1], "minLength": 2}, '"bb"', '"a" | 1'),
    "range across zero": (
        {"minimum": -2, "maximum": 3},
        "-0.25 | -2 | 3 | 0 | 2.999",
        "-2.01 | 3.5 | 4 | 1e1",
    ),
    "fractional bounds": ({"type": "number", "minimum": 1.25}, "1.25 | 2", "1x25 | 1,25 | 1.24"),
    "exclusive bounds": (
        {"exclusiveMinimum": 0, "exclusiveMaximum": 1},
        "0.5 | 1e-07",
        "0 | 1 | 1.0 | 0.99999999999999999999 | 1e-999",
    ),
    "decimal multiples": ({"multipleOf": 0.01}, "0.07 | 19.99 | 3", "0.075"),
    "sparse multiples": (
        {**INT, "multipleOf": 1000003, "minimum": 1, "maximum": 10**7},
        "1000003 | 9000027",
        "1000004 | 0 | 10000030",
    ),
    "escapes in free text": (
        STR,
        r'"a\tb" | "\u00e9\/" | "\ud83d\ude00"',
        '"a\tb" | "\\q" | "\x01"',
    ),
    "escapes count as one": (
        {**STR, "minLength": 2, "maxLength": 3},
        r'"a\"b" | "\n\n" | "\ud83d\ude00ab" | "😀😀😀"',
        r'"a\"bc" | "\u00e9" | "😀"',
    ),
    "anchors": ({"pattern": "^[A-Z]{2}\\d$"}, '"QX2"', r'"QX20" | "^QX2$" | "QX2\n" | "QX٢"'),
    "a pattern is a search": ({"pattern": "[0-9]kg"}, '"5kg" | "net 5kg box"', '"kg"'),
    "patterns see characters": ({"pattern": '^["\\\\\\n]+$'}, r'"\"\\\n"', '"n"'),
    "lookahead and properties": (
        {"pattern": "^(?!É)\\p{Lu}\\p{Ll}+\\b"},
        '"Ärger" | "Bob Smith"',
        '"Élan" | "bob"',
    ),
    "pattern and lengths": (
        {"pattern": "^a*b{3}$", "minLength": 4, "maxLength": 5},
        '"abbb" | "aabbb"',
        '"bbb" | "aaabbb"',
    ),
    "dates": ({"format": "date"}, '"2024-02-29" | 5', '"2023-02-29" | "2024-04-31" | "1900-02-29"'),
    "unknown format": ({"format": "colour", "maxLength": 3}, '"any"', '"more"'),
    "array sizes": ({"minItems": 2, "maxItems": 3}, "[1, 2] | [[], [], []]", "[1] | [1, 2, 3, 4]"),
    "tuple": (
        {"prefixItems": [STR, INT], "items": False, "minItems": 1},
        '["a"] | ["a", 1]',
        '[] | [1, "a"] | ["a", 1, 2]',
    ),
    "contains": (
        {"contains": STR, "minContains": 2, "maxContains": 3},
        '["a", 1, "b"] | ["a", "b", "c"]',
        '["a", 1] | ["a", "b", "c", "d"]',
    ),
    "unique members": (
        {"items": {"enum": ["a", "b", 1, [0]]}, "uniqueItems": True},
        '["b", "a"] | [1, [0]] | []',
        '["a", "a"] | [1, 1.0] | [[0], [0.0]]',
    ),
    "unique in a range": (
        {"items": {**INT, "minimum": 1, "maximum": 12}, "uniqueItems": True},
        "[1, 12, 11]",
        "[1, 12, 1] | [13]",
    ),
    "unevaluated items": (
        {"allOf": [{"prefixItems": [INT]}], "contains": STR, "unevaluatedItems": False},
        '[1, "a", "b"]',
        '[1, "a", 2]',
    ),
    "dictionary": (
        {"additionalProperties": {"anyOf": [INT, STR]}},
        '{} | {"a": 1, "b": "x"}',
        '{"a": null}',
    ),
    "a declared key in disguise": (
        {"properties": {"a": INT}},
        '{"a": 1, "ab": "x"}',
        r'{"\u0061": "x"} | {"a": 1, "a": "x"} | {"b": 1, "a": "x"}',
    ),
    "pattern properties": (
        {
            "properties": {"ab": {"maximum": 5}},
            "patternProperties": {"^a": INT, "b$": {"minimum": 2}},
            "additionalProperties": False,
        },
        '{"ab": 3, "ax": 0, "xb": "y"}',
        '{"ab": 1} | {"ab": 6} | {"ax": "y"} | {"x": 1}',
    ),
    "property names": ({"propertyNames": {"maxLength": 2}}, '{"ab": 1}', '{"abc": 1}'),
    "bounded names": (
        {"propertyNames": {"pattern": "^[^b]", "maxLength": 2}, "additionalProperties": INT},
        r'{"a😀": 1, "\n\u00e9": 2}',
        r'{"abc": 1} | {"b": 1} | {"\u0062": 1} | {"": 1} | {"a": "x"}',
    ),
    "patterns in an open object": (
        {"properties": {"x-a": {"minimum": 2}}, "patternProperties": {"^x-": INT, "^\\d+$": STR}},
        r'{"x-a": 2, "x-é\n": 1, "x": [], "12": "a", "12é": 1, "": null}',
        r'{"x-é": "a"} | {"x-a": 1} | {"x\u002da": 1} | {"12": 1} | {"\u0031": 1}',
    ),
    "repeated keys are one": (
        {"minProperties": 2, "maxProperties": 3},
        '{"a": 1, "b": 1}',
        r'{"a": 1} | {"a": 1, "a": 2} | {"a": 1, "\u0061": 2} | {"a":1,"b":1,"c":1,"d":1}',
    ),
    "dependencies": (
        {
            "properties": {"a": {}, "b": {}, "c": {}},
            "dependentRequired": {"a": ["b"]},
            "dependentSchemas": {"c": {"properties": {"b": INT}}},
        },
        '{"a": 1, "b": "x"} | {"b": 1, "c": 1} | {}',
        '{"a": 1} | {"b": "x", "c": 1}',
    ),
    "unevaluated properties": (
        {
            "anyOf": [{"properties": {"a": INT}}, {"properties": {"b": INT}}],
            "unevaluatedProperties": False,
        },
        '{"a": 1, "b": 2} | {"b": 2}',
        '{"a": 1, "b": "x"} | {"c": 1}',
    ),
    "siblings of anyOf": ({**INT, "anyOf": [{"maximum": 1}, {"minimum": 9}]}, "1 | 9", '5 | "a"'),
    "oneOf is exclusive": (
        {"oneOf": [{"multipleOf": 2}, {"multipleOf": 3}]},
        "4 | 9",
        "6 | 5 | []",
    ),
    "oneOf over required keys": (
        {"type": "object", "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        '{"a": 1} | {"b": 1}',
        '{"a": 1, "b": 1} | {"b": 1, "a": 1} | {}',
    ),
    "tagged union": (
        {"oneOf": [closed(t={"const": "sq"}, side=INT), closed(t={"const": "ci"}, r=INT)]},
        '{"t": "sq", "side": 2} | {"t": "ci", "r": 1}',
        '{"t": "sq", "r": 1}',
    ),
    "2.0 is an integer": ({"enum": [2, "a"], "not": INT}, '"a"', "2 | 2.0"),
    "not": ({**STR, "not": {"enum": ["a", "b"]}}, '"ab" | ""', r'"a" | "\u0062"'),
    "an extra key is not a declared one": (
        {"type": "object", "not": {"properties": {"b": {}}, "additionalProperties": False}},
        '{"x": 1} | {"b": 1, "x": 1}',
        '{"b": 1} | {}',
    ),
    "conditional": (
        {
            "properties": {"k": {"enum": ["n", "s"]}, "v": {}},
            "if": {"properties": {"k": {"const": "n"}}},
            "then": {"properties": {"v": INT}},
            "else": {"properties": {"v": STR}},
        },
        '{"k": "n", "v": 1} | {"k": "s", "v": "x"} | {"v": 1}',
        '{"k": "n", "v": "x"} | {"k": "s", "v": 1} | {"v": "x"}',
    ),
    "recursion": (
        {"type": "array", "items": {"$ref": "#"}},
        "[" * 40 + "]" * 40,
        "[" * 40 + "1" + "]" * 40,
    ),
    "anchors and ids": (
        {
            "$id": "https://example.com/a/root",
            "prefixItems": [{"$ref": "#n"}, {"$ref": "s"}, {"$ref": "#/$defs/a~1b%20c"}],
            "$defs": {"n": {"$anchor": "n", **INT}, "s": {"$id": "s", **STR}, "a/b c": False},
        },
        '[1, "a"]',
        '["a"] | [1, 1] | [1, "a", 1]',
    ),
    "siblings of $ref": ({"$ref": "#/$defs/n", "maximum": 1, "$defs": {"n": INT}}, "1", "2 | 0.5"),
    "draft 7 hides them": (
        {"$schema": DRAFT_7, "$ref": "#/definitions/n", "maximum": 1, "definitions": {"n": INT}},
        "2",
        "0.5",
    ),
    "draft 4": (
        {"$schema": DRAFT_4, "items": [{"maximum": 1, "exclusiveMaximum": True}], "const": 1},
        "[0.5, 7]",
        "[1]",
    ),
    "old keywords without a draft": (
        {"items": [INT], "additionalItems": False, "dependencies": {"a": ["b"]}},
        '[1] | {"a": 1, "b": 1}',
        '[1, 2] | {"a": 1}',
    ),
    "$recursiveRef": (
        {
            "$schema": DRAFT_2019,
            "$recursiveAnchor": True,
            "$ref": "https://example.com/tree",
            "maxItems": 1,
            "$defs": {
                "tree": {
                    "$id": "https://example.com/tree",
                    "$recursiveAnchor": True,
                    "items": {"$recursiveRef": "#"},
                }
            },
        },
        "[[[]]]",
        "[[[], []]]",
    ),
}

SPELLING = {
    "numbers stay finite": ({}, "1e308", "1e999"),
    "declared order": (
        {"properties": {"z": INT, "a": INT}, "required": ["q", "a"]},
        '{"z": 1, "a": 1, "q": 1, "x": 1} | {"a": 1, "q": 1}',
        '{"a": 1, "z": 1, "q": 1} | {"q": 1, "a": 1} | {"a": 1, "x": 1, "q": 1}',
    ),
    "merged left to right": (
        {
            "allOf": [{"properties": {"c": INT}}, {"properties": {"b": INT}}],
            "properties": {"a": {}},
        },
        '{"c": 1, "b": 1, "a": 1}',
        '{"a": 1, "b": 1} | {"b": 1, "c": 1}',
    ),
    "integers have no point": ({**INT, "enum": [1, 2.0]}, "1 | 2", "1.0 | 2.0"),
    "whitespace": (
        {"items": INT},
        "[1,2] | [ 1, 2 ] | [\n\t1,\n" + " " * 64 + "2\n]",
        "[1 ,2] | [1,  2] | [\n\n1] | [1] \n | [\n" + " " * 65 + "1]",
    ),
}
