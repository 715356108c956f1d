"""Python types as constraints: what is dumped is accepted, and what is accepted is parsed."""

import dataclasses
import datetime as dt
import enum
import ipaddress
import json
import random
import re
import typing
import uuid
from decimal import Decimal
from fractions import Fraction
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
    (Annotated[str, Field(pattern=r"^\w+$")], "Müller", '"a b"'),
    (Annotated[str, Field(pattern=re.compile("^a$", re.IGNORECASE))], "A", '"b"'),
    (dict[Annotated[str, Field(pattern=r"^\w$")], int], {"é": 1}, '{"-": 1}'),
    (Annotated[str, pydantic.AfterValidator(str), Field(pattern="^a")], "ab", '"ba"'),
    (pydantic.constr(strip_whitespace=True, min_length=2, max_length=3), "a b", '" a"'),
    (Annotated[bytes, Field(max_length=2)], b"ab", '"éé"'),
    (pydantic.PostgresDsn, pydantic.PostgresDsn("postgres://db.example/a"), '"db"'),
    (pydantic.ByteSize, pydantic.ByteSize(3), '"3 apples"'),
    (ipaddress.IPv4Interface, ipaddress.IPv4Interface("10.0.0.1/8"), '"10.0.0.1/33"'),
    (ipaddress.IPv4Network, ipaddress.IPv4Network("10.1.64.0/18"), '"10.1.64.0/17"'),
    (pydantic.conint(gt=0) | Annotated[dt.timedelta, Field(gt=dt.timedelta())], 1, '"PT0S"'),
    (dict[dt.datetime, int], {dt.datetime(2024, 1, 1): 1}, '{"now": 1}'),
    (dict[int | Literal["all"], int], {"all": 1}, '{"some": 1}'),
    (tuple[Size, dict[Size, Size]], (Size.S, {Size.L: Size.S}), '[1, {"3": 1}]'),
    (Fraction, Fraction(3, 4), '"1/0"'),
    (complex, 1 + 2j, '"j1"'),
    (pydantic.HttpUrl, pydantic.HttpUrl("https://example.com/a?b"), '"mailto:a@example.com"'),
]


@pytest.mark.parametrize(("python_type", "value", "bad"), CASES, ids=[c[2] for c in CASES])
def test_round_trip(python_type, value, bad):
    constraint = fg.JsonSchema(python_type)
    index = fg.compile(constraint, VOCABULARY, cache=None)
    text = json.dumps(to_jsonable_python(value, by_alias=True, fallback=str))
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


NOON = dt.datetime(2024, 5, 9, 12)
MOMENTS = [
    f"{day}T{clock}{zone}"
    for day in ("2023-12-31", "2024-05-09", "2024-05-10")
    for clock in ("11:59:59.9", "12:00:00", "12:00:01", "20:00:00")
    for zone in ("", "Z", "-08:00")
]


@pytest.mark.parametrize("name", ["gt", "ge", "lt", "le"])
def test_bounds_on_moments_and_on_keys(name):
    def bounded(base, bound):
        return Annotated[base, Field(**{name: bound})]

    cases = [
        (bounded(dt.datetime, NOON), MOMENTS),
        (bounded(dt.datetime, NOON.replace(microsecond=5)), MOMENTS),
        (bounded(dt.time, NOON.time()), [moment[11:] for moment in MOMENTS]),
    ]
    keys = [{str(n): 0} for n in (*range(-12, 13), *range(95, 125), -100, 1000)]
    cases += [(dict[bounded(int, n), int], keys) for n in (-10, -1, 0, 1, 9, 99, 109)]
    for python_type, values in cases:
        index = fg.compile(fg.JsonSchema(python_type), VOCABULARY, cache=None)
        adapter = pydantic.TypeAdapter(python_type)
        for text in map(json.dumps, values):
            try:
                is_valid = adapter.validate_json(text) is not None
            except pydantic.ValidationError:
                is_valid = False
            assert accepts(index, text) == is_valid, (python_type, text)


PATTERNS = [
    *(r"^\w+$", r"^\W\D$", r"^[^\W\d]{1,2}$", r"^a\s\S?$", r"^[^\d]$", r"\b1\b", r"\Aa\B"),
    *(r"(?x) ^ a \w $", r"(?i)^\wk$"),
]
RUST_ONLY = [r"^\pL\P{Greek}?\z", r"^[[:alpha:]1]+$", r"^[a-z&&[^k]]$", r"^[\w--\d]$"]
LETTERS = "akK1_ \n\x85\ufeffü٣²\u0301\u212aλ-"


@pytest.mark.parametrize(
    "pattern", [*PATTERNS, *RUST_ONLY, *map(re.compile, [*PATTERNS, r"(?a)^\w\Z"])], ids=str
)
def test_patterns_mean_what_they_do_to_pydantic(pattern):
    python_type = Annotated[str, Field(pattern=pattern)]
    validates = pydantic.TypeAdapter(python_type).validator.isinstance_python
    root, rng = form_of(fg.JsonSchema(python_type).schema).root, random.Random(0)
    (rule,) = root.strings
    texts = ["", *LETTERS, *(a + b for a in LETTERS for b in LETTERS), "a \x85", "a\x85\ufeff"]
    assert [*filter(rule.text.accepts, texts)] == [*filter(validates, texts)] != []
    assert all(validates(sample(root, rng)) for _ in range(50))


def test_a_pattern_without_an_automaton_is_checked_by_its_own_engine():
    constraint = fg.JsonSchema(Annotated[str, Field(pattern=re.compile(r"^(\w)\1$"))], defer=True)
    assert constraint.parse('"üü"') == "üü"
    with pytest.raises(fg.ValidationError, match="does not match"):
        constraint.parse('"üa"')


@pytest.mark.parametrize("pattern", [r"^\d{5}$", r"^[A-Z].*\.$", r"^[\s\S]\\w[^a]", r"^[\d\-\[]$"])
def test_a_pattern_that_reads_alike_keeps_its_source(pattern):
    schema = {"pattern": pattern, "type": "string"}
    assert fg.JsonSchema(Annotated[str, Field(pattern=pattern)]) == fg.JsonSchema(schema)


def test_stripping_changes_nothing_where_no_space_can_stand():
    stripped = pydantic.constr(strip_whitespace=True, pattern="^[a-z]+$")
    assert fg.JsonSchema(stripped) == fg.JsonSchema(pydantic.constr(pattern="^[a-z]+$"))


@pytest.mark.parametrize("python_type", [pydantic.EmailStr, pydantic.NameEmail])
def test_email_addresses(python_type):
    pytest.importorskip("email_validator")
    constraint = fg.JsonSchema(python_type)
    index = fg.compile(constraint, VOCABULARY, cache=None)
    validates = pydantic.TypeAdapter(python_type).validator.isinstance_python
    domains = [
        "acme",
        "acme.com",
        "a.b-c.io",
        "a.test",
        "test.Tests",
        "a.LOCAL",
        "a.c1",
        "ab--c.de",
    ]
    domains += ["[1.2.3.4]", "1.2.3.4", "a-.com", "a" * 63 + ".com", "a" * 64 + ".com"]
    for address in [*(f"john@{d}" for d in domains), '"j"@a.com', "j..k@a.com", "j.k+l@a.com"]:
        assert accepts(index, json.dumps(address)) == validates(address), address
    root, rng = form_of(constraint.schema).root, random.Random(0)
    assert all(validates(sample(root, rng)) for _ in range(200))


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


def test_a_pattern_that_pydantic_refuses():
    with pytest.raises(fg.ConstraintError, match="Pydantic refuses .*look-around"):
        fg.JsonSchema(Annotated[str, Field(pattern="(?=a)")])
