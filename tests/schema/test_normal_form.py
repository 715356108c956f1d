"""The normal form and the validator against `jsonschema`, on generated schemas."""

import contextlib
import random

import pytest
from normal_forms import TooDeepError, check_invariants, form_of, matches, sample
from random_schemas import oracle, random_schema, random_value
from schema_cases import INT, STR, closed

from fsm_guide.errors import LimitError, UnsatisfiableError, UnsupportedError
from fsm_guide.schema.normalize import any_json
from fsm_guide.schema.validate import first_error

BATCH = 250


def check(schema, values, rng):
    """Return whether the schema has an exact form."""
    is_valid = oracle(schema)
    valid = [is_valid(value) for value in values]
    assert [first_error(schema, value) is None for value in values[:5]] == valid[:5]
    try:
        form = form_of(schema)
    except UnsatisfiableError:
        assert not any(valid)
        return True
    except (UnsupportedError, LimitError):
        with contextlib.suppress(LimitError):
            wide = form_of(schema, defer=True)
            held = [matches(wide.root, value) for value in values]
            assert wide.narrowed or all(map(bool.__ge__, held, valid))
        return False
    check_invariants(form.root)
    held = [matches(form.root, value) for value in values]
    assert all(map(bool.__le__, held, valid)) if form.narrowed else held == valid
    for _ in range(10):
        with contextlib.suppress(TooDeepError):
            assert is_valid(value := sample(form.root, rng)), value
    return not form.narrowed


@pytest.mark.parametrize("first", range(0, 4 * BATCH, BATCH))
def test_generated_schemas(first):
    exact = 0
    for seed in range(first, first + BATCH):
        rng = random.Random(seed)
        schema, focus = random_schema(rng)
        exact += check(schema, [random_value(rng, 2, focus) for _ in range(30)], rng)
    assert exact > 0.88 * BATCH


def test_equal_parts_are_one_object():
    schema = closed(a=closed(x=INT), b=closed(x={**INT, "title": "X"}), c={}, d=True)
    a, b, c, d = (part.value for part in form_of(schema).root.objects[0].properties)
    assert a is b
    assert c is d is any_json()


def test_a_format_is_marked_as_shared():
    assert form_of({**STR, "format": "uuid"}).root.strings[0].shared == "format:uuid"
    assert form_of({**STR, "format": "uuid", "pattern": "^a"}).root.strings[0].shared is None


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({}, '#: the key "a/b" is missing (schema: #/required)'),
        ({"a/b": [], "c": 1}, "#/c: no value is allowed here (schema: #/additionalProperties)"),
        ({"a/b": [1, "x"]}, '#/a~1b/1: "x" is not of type integer (schema: #/$defs/n/type)'),
        ({"a/b": [0]}, "#/a~1b/0: 0 is not above 0 (schema: #/$defs/n/exclusiveMinimum)"),
        ({"a/b": [float("nan")]}, "#/a~1b/0: NaN is not of type integer (schema: #/$defs/n/type)"),
    ],
)
def test_an_error_points_into_the_value_and_the_schema(value, message):
    schema = closed(**{"a/b": {"items": {"$ref": "#/$defs/n"}}})
    assert first_error({**schema, "$defs": {"n": {**INT, "exclusiveMinimum": 0}}}, value) == message
