"""`instructions`: what a model is told, and what the author of the examples is told."""

import datetime
import decimal
import json
from typing import Literal

import pytest
from pydantic import BaseModel, Field
from schema_cases import INT, STR, closed

import fsm_guide as fg
from fsm_guide.regex.formats import FORMATS


class Item(BaseModel):
    name: str = Field(max_length=20, description="What to\n buy")
    grams: float | None = Field(gt=0)


class Order(BaseModel):
    """A shopping list."""

    items: list[Item] = Field(min_length=1, max_length=5)
    urgency: Literal["now", "later", "unknown"]
    code: str = Field("A1", pattern="^[A-Z][0-9]$")


FULL = {"urgency": "now", "items": [{"grams": 2.5, "name": "café"}]}
EMPTY = Order(items=[Item(name="salt", grams=None)], urgency="unknown")


def test_every_field_is_described_in_order():
    assert fg.instructions(Order).splitlines() == [
        "Answer with JSON and nothing else: an object.",
        "A shopping list.",
        '- "items": a list of 1 to 5 items.',
        "  - each item: an object.",
        '    - "name": a string of at most 20 characters. What to buy.',
        '    - "grams": a number (above 0) or null. Use null if there is no right value.',
        '- "urgency": one of "now", "later", "unknown". Use "unknown" if there is no right value.',
        '- "code" (optional, "A1" by default): a string that matches ^[A-Z][0-9]$.',
    ]


def test_unions_list_their_forms_and_definitions_are_spelt_out_once():
    leaf = closed(kind={"const": "leaf"}, n=INT)
    text = fg.instructions({"oneOf": [leaf, closed(kind={"const": "pair"}, left={"$ref": "#"})]})
    assert text.count("Form ") == 2 and "(the same fields as the whole answer)" in text
    links = {str(i): closed(**{k: {"$ref": f"#/$defs/{i + 1}"} for k in "ab"}) for i in range(40)}
    assert fg.instructions({"$ref": "#/$defs/0", "$defs": {**links, "40": INT}}).count("\n") < 200


def test_examples_are_written_as_the_guide_wants_them():
    constraint = fg.JsonSchema(Order, whitespace="compact")
    text = fg.instructions(constraint, [FULL, EMPTY], inputs=["Coffee, quick!", "Salt."])
    assert 'Input: Coffee, quick!\nAnswer:\n{"items":[{"name":"café","grams":2.5}],"urg' in text
    assert constraint.parse(text.splitlines()[-1]) == EMPTY
    assert fg.instructions(closed(n=INT), [{"n": 2.0}]).endswith(json.dumps({"n": 2}, indent=2))


def test_each_branch_of_a_union_has_its_own_order():
    schema = {"anyOf": [closed(t={"const": 1}, a=INT, b=INT), closed(b=INT, a=INT, t={"const": 2})]}
    text = fg.instructions(fg.JsonSchema(schema, whitespace="spaced"), [{"a": 0, "t": 2, "b": 0}])
    assert text.endswith('{"b": 0, "a": 0, "t": 2}')


def test_an_example_that_the_constraint_forbids_is_an_error():
    with pytest.raises(fg.ValidationError, match="example 2 .*#/urgency"):
        fg.instructions(Order, [EMPTY, {**FULL, "urgency": "soon"}])
    with pytest.raises(fg.ValidationError, match="example 1 .*options"):
        fg.instructions(fg.JsonSchema({"properties": {"a": INT}}, extra_keys=False), [{"b": 1}])
    with pytest.raises(fg.ValidationError, match="example 1"):
        fg.instructions({}, [object()])


@pytest.mark.parametrize("value", ["string", "String", "<name>", "...", "First Name", "TODO"])
def test_a_placeholder_gives_a_warning(value):
    with pytest.warns(fg.FsmGuideWarning, match="example 1: #/a/0/first_name: .* placeholder"):
        schema = closed(a={"type": "array", "items": closed(first_name=STR)})
        fg.instructions(schema, [{"a": [{"first_name": value}]}])


def test_a_placeholder_is_found_where_the_schema_says_nothing():
    with pytest.warns(fg.FsmGuideWarning, match="#/a/0: .* placeholder"):
        fg.instructions({"type": "object"}, [{"a": ["string"]}])


def test_a_member_is_no_placeholder():
    assert '"string"' in fg.instructions({"enum": ["string", "number"]}, ["string"])


def test_a_way_out_that_no_example_takes_gives_a_warning():
    with pytest.warns(fg.FsmGuideWarning, match="no example shows the way out") as caught:
        fg.instructions(Order, [FULL])
    pointers = [str(warning.message).partition(":")[0] for warning in caught]
    assert pointers == ["#/$defs/Item/properties/grams", "#/properties/urgency"]


def test_bad_arguments():
    for call in (
        lambda: fg.instructions(Order, FULL),
        lambda: fg.instructions(Order, [FULL], inputs=["a", "b"]),
        lambda: fg.instructions(fg.Regex("a")),
    ):
        with pytest.raises(fg.UsageError):
            call()


def test_generated_patterns_are_put_into_words():
    text = fg.instructions(tuple[datetime.datetime, datetime.timedelta, decimal.Decimal])
    assert "YYYY-MM-DDThh:mm:ss" in text and "ISO 8601 duration" in text and "^" not in text


def test_every_format_is_spelt_out():
    for name in FORMATS:
        assert f"in {name} format (" in fg.instructions({"type": "string", "format": name})
    assert "(YYYY-MM-DD)" in fg.instructions({"type": "string", "format": "date"})
