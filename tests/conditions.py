"""Random objects with independent conditions on pairs of keys."""

import itertools

INT = {"type": "integer"}


def when(name, value, then, **more):
    return {
        "if": {"properties": {name: {"const": value}}, "required": [name]},
        "then": then,
        **more,
    }


def rules_over(a, b):
    """Return conditions of every kind on two keys."""
    return [
        {"dependentRequired": {a: [b]}},
        {"dependentRequired": {b: [a]}},
        {"dependentSchemas": {a: {"properties": {b: {"type": "null"}}}}},
        when(a, 1, {"required": [b]}),
        when(b, 1, {"properties": {a: {**INT, "minimum": 2}}, "required": [a]}),
        when(a, 2, {"required": [b]}, **{"else": {"not": {"required": [b]}}}),
        {"if": {"properties": {a: {"const": None}}}, "then": {"required": [b]}},
        {"anyOf": [{"required": [a]}, {"required": [b]}]},
        {"oneOf": [{"required": [a]}, {"required": [b]}]},
    ]


def random_object(rng, n_pairs):
    pairs = [(f"a{i}", f"b{i}") for i in range(n_pairs)]
    names = [*itertools.chain(*pairs), "p", "q"]
    rng.shuffle(names)
    schema = {
        "type": "object",
        "properties": {name: {"enum": [1, 2, None]} for name in names},
        "required": rng.sample(names, 2),
        "allOf": [rng.choice(rules_over(*pair)) for pair in pairs],
        "additionalProperties": rng.choice([False, {"const": 1}]),
    }
    return schema, names
