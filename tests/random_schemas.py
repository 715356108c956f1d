"""Seeded schemas and values over a small world, where rules collide often, and their oracle."""

from fractions import Fraction

import jsonschema

KEYS = ["a", "b", "c", "ab"]
STRINGS = ["", "a", "b", "ab", "ba", "abc", "aab", "é", "2024-02-29"]
NUMBERS = [-3, -1, 0, 1, 2, 3, 4, 6, 10, 0.5, -1.5, 2.25]
# Python's `re`, which jsonschema uses, reads these as ECMA-262 does.
PATTERNS = ["^a", "b", "^[ab]*(?![\\s\\S])", "^(ab)+", "^[^a]", "a[\\s\\S]"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def _decimal_multiple(validator, step, value, schema):
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield jsonschema.ValidationError(f"{value} is no multiple of {step}")


_Oracle = jsonschema.validators.extend(
    jsonschema.Draft202012Validator, {"multipleOf": _decimal_multiple}
)


def oracle(schema):
    return _Oracle(schema, format_checker=_Oracle.FORMAT_CHECKER).is_valid


def random_value(rng, depth=2, focus=None):
    kind = focus if focus and rng.random() < 0.8 else rng.choice(TYPES[: 7 if depth else 5])
    if kind == "object":
        return {key: random_value(rng, depth - 1) for key in _some(rng, [*KEYS, "x"], 0, 4)}
    if kind == "array":
        return [random_value(rng, depth - 1) for _ in range(rng.randint(0, 4))]
    pools = {"null": [None], "boolean": [True, False], "string": STRINGS}
    return rng.choice(pools.get(kind, NUMBERS))


def random_schema(rng):
    """Return a schema, and the type that most of its keywords speak of."""
    focus = rng.choice(["object", "object", "object", "array", "array", "string", "number"])
    schema = _schema(rng, 3, focus, False)
    if "#/$defs/shared" in str(schema):
        schema["$defs"] = {"shared": _schema(rng, 1, focus, False, refer=False)}
    return schema, focus


def _some(rng, pool, least, most):
    return rng.sample(pool, rng.randint(least, most))


def _schema(rng, depth, focus, below, refer=True):
    """`below` says that a property or an item was entered, so that the root may be named."""

    def same():
        return _schema(rng, depth - 1, focus, below, refer)

    def inner():
        if rng.random() < 0.15:
            return rng.random() < 0.5
        if depth <= 0 or rng.random() < 0.4:
            return rng.choice(
                [{"type": rng.choice(TYPES)}, {"enum": _some(rng, [1, 2, "a"], 1, 3)}]
            )
        kind = rng.choice(["object", "array", "string", "number"])
        return _schema(rng, depth - 2, kind, True, refer)

    def count():
        return rng.randint(0, 3)

    def number():
        return rng.choice(NUMBERS)

    def branches():
        return [same() for _ in range(rng.randint(1, 3))]

    makers = {
        "number": {
            "minimum": number,
            "maximum": number,
            "exclusiveMinimum": number,
            "exclusiveMaximum": number,
            "multipleOf": lambda: rng.choice([1, 2, 3, 0.5, 0.25]),
        },
        "string": {
            "minLength": count,
            "maxLength": count,
            "pattern": lambda: rng.choice(PATTERNS),
            "format": lambda: rng.choice(["date", "unheard-of"]),
        },
        "array": {
            "items": inner,
            "prefixItems": lambda: [inner() for _ in range(rng.randint(1, 2))],
            "minItems": count,
            "maxItems": count,
            "contains": inner,
            "minContains": count,
            "maxContains": count,
            "uniqueItems": lambda: rng.random() < 0.7,
            "unevaluatedItems": inner,
        },
        "object": {
            "properties": lambda: {key: inner() for key in _some(rng, KEYS, 1, 3)},
            "required": lambda: _some(rng, KEYS, 1, 2),
            "additionalProperties": inner,
            "patternProperties": lambda: {key: inner() for key in _some(rng, PATTERNS, 1, 2)},
            "propertyNames": lambda: _schema(rng, min(depth, 1), "string", False, False),
            "minProperties": count,
            "maxProperties": count,
            "dependentRequired": lambda: {rng.choice(KEYS): _some(rng, KEYS, 1, 2)},
            "unevaluatedProperties": inner,
        },
    }[focus]
    favoured = ["properties", "required"] * 3 if focus == "object" else []
    schema = {name: makers[name]() for name in _some(rng, [*makers, *favoured], 0, 3)}
    if rng.random() < 0.4:
        schema["type"] = focus if rng.random() < 0.7 else _some(rng, TYPES, 1, 3)
    if rng.random() < 0.08:
        schema["enum"] = [random_value(rng, 2, focus) for _ in range(rng.randint(1, 4))]
    if rng.random() < 0.03:
        schema["const"] = random_value(rng, 2, focus)
    if refer and rng.random() < 0.1:
        schema["$ref"] = "#" if below and rng.random() < 0.5 else "#/$defs/shared"
    for _ in range(rng.choice([0, 1, 1, 2] if depth == 3 else [0, 0, 1]) if depth > 0 else 0):
        keyword = rng.choice(["allOf", "anyOf", "oneOf", "oneOf", "not", "if", "dependentSchemas"])
        if keyword == "if":
            schema |= {name: same() for name in ["if", *_some(rng, ["then", "else"], 0, 2)]}
        elif keyword == "dependentSchemas":
            schema[keyword] = {rng.choice(KEYS): same()}
        else:
            schema[keyword] = same() if keyword == "not" else branches()
    return schema
