"""Our constraints inside `Annotated` are enforced or refused, and never dropped."""

import dataclasses
import itertools
import json
from typing import Annotated, Any, Literal, Optional

import interegular
import pydantic
import pytest
from naive import accepts, toy_vocabulary
from pydantic import BaseModel, Field
from typing_extensions import NotRequired, TypeAliasType, TypedDict

import fsm_guide as fg

TOY = toy_vocabulary()
# Each takes "12" and "345", and neither "1" nor "x12".
CONSTRAINTS = [fg.Regex("[0-9]{2,3}"), fg.Choice(["12", "345"]), fg.Substring("12 345")]
MaybeText = TypeAliasType("MaybeText", str | None)


def index_of(constraint):
    return fg.compile(constraint, TOY, cache=None)


def passes(check, *arguments):
    try:
        check(*arguments)
    except (fg.ValidationError, pydantic.ValidationError):
        return False
    return True


def taken(python_type, values):
    """Return the values that the masks take, which `parse` and Pydantic must agree on."""
    index = index_of(constraint := fg.JsonSchema(python_type))
    found = [value for value in values if accepts(index, json.dumps(value))]
    for check in (constraint.parse, pydantic.TypeAdapter(python_type).validate_json):
        assert [value for value in values if passes(check, json.dumps(value))] == found
    return found


def holders(text):
    """Yield types that hold the type `text`, each with a way to put a value there."""
    yield text, lambda v: v
    yield Optional[text], lambda v: v  # noqa: UP045
    yield text | list[int], lambda v: v
    yield list[text], lambda v: [v]
    yield set[text], lambda v: [v]
    yield tuple[int, text], lambda v: [1, v]
    yield dict[str, text], lambda v: {"a": v}
    yield dict[text, int], lambda v: {v: 1}
    yield dict[text, Any], lambda v: {v: 1}
    yield dict[Optional[text], int], lambda v: {v: 1}  # noqa: UP045
    yield dict[text | Literal["a"], int], lambda v: {v: 1}
    yield dict[TypeAliasType("Key", text), int], lambda v: {v: 1}
    yield pydantic.create_model("Model", a=(text, ...), b=(text, "12")), lambda v: {"a": v}
    yield pydantic.RootModel[text], lambda v: v
    yield dataclasses.make_dataclass("Data", [("a", text)]), lambda v: {"a": v}
    yield TypedDict("Typed", {"a": NotRequired[text]}), lambda v: {"a": v}


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=repr)
def test_enforced_wherever_a_string_can_stand(constraint):
    for python_type, put in holders(Annotated[str, constraint]):
        values = [put(text) for text in ("12", "345", "1", "x12", "12\n")]
        assert taken(python_type, values) == values[:2], python_type


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=repr)
def test_none_stays_allowed(constraint):
    for base in (str | None, MaybeText):
        assert taken(Annotated[base, constraint], ["12", "1", None, 12]) == ["12", None]


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=repr)
@pytest.mark.parametrize("base", [str, str | None])
@pytest.mark.parametrize(
    "other",
    [Field(max_length=2), Field(pattern="2"), fg.Regex("1."), fg.Choice(["1", "12"])],
    ids=["length", "pattern", "regex", "choice"],
)
def test_several_annotations_all_hold(constraint, base, other):
    values = ["12", "345", "1", "1x", None]
    wanted = ["12"] if base is str else ["12", None]
    assert taken(Annotated[base, constraint, other], values) == wanted
    assert taken(Annotated[base, other, constraint], values) == wanted


@pytest.mark.parametrize(
    "pattern",
    [
        r"\d\w?",
        r"(?u)\d\w?",
        "a|k1",
        "(?i)k.",
        "(?x) a k? # comment",
        "a$",
        r"\ba\s?",
        "",
        "[a1]{2,40}",
    ],
)
def test_a_regex_means_what_it_does_alone(pattern):
    texts = ["".join(t) for n in range(3) for t in itertools.product("akK1٣é\u212a\n\r", repeat=n)]
    alone = index_of(regex := fg.Regex(pattern))
    assert taken(Annotated[str, regex], texts) == [t for t in texts if accepts(alone, t)] != []


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=repr)
def test_in_the_parameters_of_a_tool(constraint):
    def dial(code: Annotated[str, constraint]): ...

    index = index_of(tools := fg.ToolCalls([dial], tool_choice="required"))
    for code in ("12", "1"):
        call = json.dumps({"name": "dial", "arguments": {"code": code}})
        text = f"<tool_call>\n{call}\n</tool_call>"
        assert accepts(index, text) == passes(tools.parse, text) == (code == "12")


@pytest.mark.parametrize("validator", [pydantic.PlainValidator(str), pydantic.SkipValidation()])
def test_a_validator_that_replaces_pydantics_leaves_the_masks_alone(validator):
    index = index_of(fg.JsonSchema(Annotated[str, CONSTRAINTS[0], validator]))
    assert [text for text in ('"12"', '"1"', "1") if accepts(index, text)] == ['"12"']


@pytest.mark.parametrize(
    "constraint",
    [
        fg.Grammar('root ::= "a"'),
        fg.Fsm(interegular.parse_pattern("a").to_fsm()),
        fg.JsonSchema({"maxLength": 1}),
        fg.ToolCalls([{"name": "f"}]),
        fg.Reasoning(fg.Regex("a")),
        fg.StructuralTag({"format": {"type": "const_string", "value": "a"}}),
    ],
    ids=lambda constraint: type(constraint).__name__,
)
def test_other_constraints_are_refused(constraint):
    for python_type in (Annotated[str, constraint], list[Annotated[int, constraint]]):
        with pytest.raises(fg.UnsupportedError, match="cannot annotate a type"):
            fg.JsonSchema(python_type)


@pytest.mark.parametrize("constraint", CONSTRAINTS, ids=repr)
@pytest.mark.parametrize("base", [int, bytes, Any, None, list[str], str | int, pydantic.Json[str]])
def test_other_types_are_refused(constraint, base):
    with pytest.raises(fg.UnsupportedError, match="applies to a str"):
        fg.JsonSchema(Annotated[base, constraint])


def test_a_bad_pattern():
    with pytest.raises(fg.ConstraintError):
        fg.JsonSchema(Annotated[str, fg.Regex("a)|(b")])
    doubled = Annotated[str, fg.Regex(r"(\w)\1")]
    with pytest.raises(fg.UnsupportedError, match="#/pattern"):
        index_of(fg.JsonSchema(doubled))
    parse = fg.JsonSchema(doubled, defer=True).parse
    assert [t for t in ("aa", "ab", "éé", "aa\n") if passes(parse, json.dumps(t))] == ["aa"]


def test_a_model_may_still_hold_a_constraint():
    class Job(BaseModel, arbitrary_types_allowed=True):
        constraint: fg.Constraint
        regex: fg.Regex

    assert Job(constraint=CONSTRAINTS[1], regex=CONSTRAINTS[0]).regex == CONSTRAINTS[0]
