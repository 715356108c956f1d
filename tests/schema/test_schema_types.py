"""Python types as constraints: what is dumped is accepted, and what is accepted is parsed."""

import dataclasses
import datetime as dt
import enum
import ipaddress
import json
import random
import typing
import uuid
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
import pytest
from naive import accepts, toy_vocabulary
from normal_forms import TooDeepError, form_of, sample
from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python

import fsm_guide as fg

VOCABULARY = toy_vocabulary()


class Level(enum.Enum):
    LOW = "low"
    HIGH = "high"


class Size(enum.IntEnum):
    S = 1
    L = 2


class Point(typing.TypedDict, total=False):
    y: int
    x: int


@dataclasses.dataclass
class Tree:
    at: Point
    kids: list["Tree"] = dataclasses.field(default_factory=list)


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    full_name: str = Field(alias="fullName", max_length=5)


class Open(BaseModel, extra="allow"):
    a: int


class Budget(BaseModel):
    most: float = float("inf")


class Odd(BaseModel):
    n: int

    @pydantic.field_validator("n")
    @classmethod
    def _odd(cls, n):
        assert n % 2, "even"
        return n


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
Price = Annotated[Decimal, Field(max_digits=5, decimal_places=2)]

# A type, one of its values, and a text that is none.
CASES = [
    (int, 3, "3.5"),
    (list[int], [1, 2], '["1"]'),
    (int | None, None, '"a"'),
    (tuple[str, float], ("a", 0.5), '["a"]'),
    (Literal["a", 1], 1, '"b"'),
    (Level, Level.HIGH, '"HIGH"'),
    (set[Level], {Level.LOW}, '["low", "low"]'),
    (Annotated[int, Field(ge=1, lt=5)], 4, "5"),
    (Point, {"y": 1}, '{"z": 1}'),
    (Tree, Tree({"x": 1}, [Tree({})]), '{"at": {}, "more": 1}'),
    (Dog, Dog(fullName="Rex"), '{"fullName": "Rex", "age": 1}'),
    (Open, Open(a=1, b=2), '{"b": 2}'),
    (Pet, Cat(), "{}"),
    (dict[str, Any], {"a": [None]}, "[]"),
    (dict[int, bool], {-4: True}, '{"a": true}'),
    (dict[Size, int], {Size.L: 0}, '{"3": 0}'),
    (dict[Annotated[str, Field(pattern="^a")], int], {"ab": 1}, '{"b": 1}'),
    (Decimal, Decimal("-1.50"), '"many"'),
    (Price, Decimal("999.99"), "1000"),
    (Annotated[Decimal, Field(max_digits=3, gt=0)], Decimal("1.25"), '"0.0"'),
    (dt.date, dt.date(2024, 2, 29), '"2023-02-29"'),
    (Annotated[dt.date, Field(ge=dt.date(2020, 3, 9))], dt.date(2020, 3, 9), '"2020-03-08"'),
    (Annotated[dt.date, Field(lt=dt.date(2020, 3, 9))], dt.date(1999, 12, 31), '"2020-03-09"'),
    (Annotated[int, pydantic.AfterValidator(int), Field(gt=3)], 4, "3"),
    (Annotated[str | list[int], Field(max_length=1)], [7], "[1, 2]"),
    (pydantic.IPvAnyAddress, ipaddress.ip_address("::1"), '"localhost"'),
    (pydantic.FileUrl, pydantic.FileUrl("file:///a/b"), '"https://example.com"'),
    (Budget, Budget(most=5.0), '{"most": "x"}'),
    (dt.datetime, dt.datetime(2024, 2, 29, 1, 2, 3), '"2023-02-29T01:02:03"'),
    (
        pydantic.AwareDatetime,
        dt.datetime(2024, 1, 1, tzinfo=dt.timezone.utc),
        '"2024-01-01T01:02:03"',
    ),
    (dt.time, dt.time(23, 59), '"24:00:00"'),
    (dt.timedelta, dt.timedelta(days=400, seconds=1.5), '"P99999999999D"'),
    (pydantic.UUID4, uuid.UUID(int=1, version=4), f'"{uuid.UUID(int=1, version=1)}"'),
    (pydantic.HttpUrl, pydantic.HttpUrl("https://example.com/a?b"), '"mailto:a@example.com"'),
]


@pytest.mark.parametrize(("python_type", "value", "bad"), CASES, ids=[c[2] for c in CASES])
def test_round_trip(python_type, value, bad):
    constraint = fg.JsonSchema(python_type)
    index = fg.compile(constraint, VOCABULARY, cache=None)
    text = json.dumps(to_jsonable_python(value, by_alias=True))
    assert accepts(index, text) and not accepts(index, bad)
    parsed = constraint.parse(text)
    assert parsed == value and type(parsed) is type(value)
    with pytest.raises(fg.ValidationError):
        constraint.parse(bad)
    root, rng = form_of(constraint.schema).root, random.Random(0)
    for _ in range(30):
        try:
            drawn = sample(root, rng)
        except TooDeepError:
            continue
        constraint.parse(json.dumps(drawn))


def test_members_and_fields_keep_their_order():
    assert fg.JsonSchema(list[Literal["a", "b"]]).schema["items"]["enum"] == ["a", "b"]
    assert list(fg.JsonSchema(Point).schema["properties"]) == ["y", "x"]


def test_a_models_own_validators_run_when_parsing():
    with pytest.raises(fg.ValidationError, match="#/n: .*even"):
        fg.JsonSchema(Odd).parse('{"n": 2}')


@dataclasses.dataclass
class Dangling:
    field: "Missing"  # noqa: F821


@pytest.mark.parametrize("python_type", [random.Random, typing.Callable[[], int], Dangling, Cat()])
def test_a_type_without_a_json_form_is_refused(python_type):
    with pytest.raises(fg.ConstraintError, match="has no JSON form"):
        fg.JsonSchema(python_type)
