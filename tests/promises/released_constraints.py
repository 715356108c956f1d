"""Constraints made in every way that format version 1 knows. None of them may be edited.

tests/samples/v1-sources.bundle holds their indexes, which a later release must find by source.
"""

import enum
import fractions
from typing import Annotated, Literal

import interegular
import pydantic

import fsm_guide as fg

POINT = {"type": "object", "properties": {"x": {"enum": [1, 2.5, "é"]}}, "required": ["x"]}
FUNCTION = {"name": "f", "description": "Does f.", "parameters": POINT, "strict": True}
TOOLS = [{"type": "function", "function": FUNCTION}, {"type": "function", "name": "g"}]
CUSTOM = {"type": "grammar", "syntax": "regex", "definition": "a+"}
TAG = {"type": "tag", "begin": "<a>", "content": {"type": "json_schema", "json_schema": POINT}}
TRIGGERED = {"type": "triggered_tags", "triggers": ["<a"], "tags": [TAG | {"end": "</a>"}]}
LEGACY = {"structures": [{"begin": "<a>", "schema": POINT, "end": "</a>"}], "triggers": ["<a"]}


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


class Order(pydantic.BaseModel):
    """An order."""

    size: Size
    code: Annotated[str, pydantic.Field(pattern="^[ab]{2}$")]
    count: int = pydantic.Field(default=1, ge=0, le=9)


def book(guests: Literal[1, 2], late: bool = False):
    """Book a table."""


def _schemas():
    options = {
        "any order": {"key_order": "any"},
        "compact": {"whitespace": "compact"},
        "spaced": {"whitespace": "spaced"},
        "indented": {"whitespace": 2, "max_indent": 8},
        "closed": {"extra_keys": False},
    }
    return {name: fg.JsonSchema(POINT, **each) for name, each in options.items()} | {
        "schema as text": fg.JsonSchema('{"const": "\\u00e9", "title": "é"}'),
        "true": fg.JsonSchema(True),
        "deferred": fg.JsonSchema({"type": "array", "uniqueItems": True}, defer=True),
        "registry": fg.JsonSchema({"$ref": "urn:point"}, registry={"urn:point": POINT}),
        "model": fg.JsonSchema(Order),
        "annotation": fg.JsonSchema(list[bool]),
    }


def _texts():
    return {
        "regex": fg.Regex(r"(?i)é\d{2,3}"),
        "choice": fg.Choice(["b", "a"]),
        "set": fg.Choice({"d", "c"}),
        "fsm": fg.Fsm(interegular.parse_pattern("a+").to_fsm()),
        "lark": fg.Grammar('start: WORD+\r\nWORD: /[ab]+/\r\n%ignore " "\r\n'),
        "gbnf": fg.Grammar('root ::= "(" root ")" | [ab]'),
        "start": fg.Grammar('other: "a" other?', syntax="lark", start="other"),
    }


def _chat():
    own = fg.ToolFormat("<$name>$arguments;", ("<",), ("$call",), " ")
    formats = ("hermes", "llama3", "mistral", "json")
    named = {"type": "function", "function": {"name": "g"}}
    return {name: fg.ToolCalls(TOOLS, format=name) for name in formats} | {
        "own format": fg.ToolCalls(TOOLS, format=own, parallel=False, key_order="any"),
        "named tool": fg.ToolCalls(TOOLS, tool_choice=named),
        "function": fg.ToolCalls([book, Order], tool_choice="required"),
        "custom tool": fg.ToolCalls([{"type": "custom", "name": "c", "format": CUSTOM}]),
        "tools or answer": fg.ToolCalls(TOOLS, answer=fg.Choice(["no"])),
        "tag": fg.StructuralTag({"type": "structural_tag", "format": TRIGGERED}),
        "legacy tag": fg.StructuralTag({"type": "structural_tag", **LEGACY}),
        "reasoning": fg.Reasoning(fg.JsonSchema(POINT), begin="[", end="]"),
        "capped": fg.Reasoning(fg.ToolCalls(TOOLS), max_tokens=2),
    }


def _requests():
    named = {"name": "n", "schema": POINT | {"title": "response"}, "strict": True}
    bodies = {
        "response format": {"response_format": {"type": "json_schema", "json_schema": named}},
        "json object": {"response_format": {"type": "json_object"}},
        "guided": {"guided_regex": "b+"},
        "outputs": {"structured_outputs": {"json": POINT, "whitespace_pattern": ""}},
        "request with tools": {"tools": TOOLS, "parallel_tool_calls": False},
        "functions": {"functions": [FUNCTION], "function_call": {"name": "f"}},
    }
    return {name: fg.from_request(body) for name, body in bodies.items()}


def by_name():
    return _schemas() | _texts() | _chat() | _requests()


class Account(pydantic.BaseModel):
    name: str = pydantic.Field(pattern=r"^\w\S$")
    codes: dict[Annotated[str, pydantic.Field(pattern=r"^\w$")], bool]
    share: fractions.Fraction


def greet(name: Annotated[str, pydantic.Field(pattern=r"^\w$")]):
    """Greet someone."""


def with_types():
    """Those of v1-types.bundle. Their Python types have had other schemas since."""
    account = fg.JsonSchema(Account, whitespace="compact")
    word = pydantic.create_model("Word", a=(str, pydantic.Field(pattern=r"^\w$")))
    tag = {"format": {"type": "json_schema", "json_schema": word}}
    return {
        "model": account,
        "reasoning": fg.Reasoning(fg.JsonSchema(word)),
        "tools": fg.ToolCalls([greet, {"name": "f", "parameters": word}], tool_choice="required"),
        "answer": fg.ToolCalls(TOOLS, answer=fg.JsonSchema(word)),
        "tag": fg.StructuralTag({"type": "structural_tag", **tag}),
        "request": fg.from_request({"response_format": word}),
    }
