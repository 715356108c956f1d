"""Request bodies, the OpenAI ones as the real client puts them on the wire."""

import json
import re

import httpx2
import openai
import pydantic
import pytest
from naive import accepts, toy_vocabulary
from openai.types.chat import ChatCompletionMessage

import fsm_guide as fg

WORDS = toy_vocabulary()
CALL = '<tool_call>\n{"name": "Point", "arguments": {"x": 1}}\n</tool_call>'
TEXTS = ['{"x": 1}', '{"x":1}', '{"x": 1, "y": 2}', "{}", "ab", CALL, f"{CALL}\n{CALL}"]
CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
RESPONSES = {"model": "m", "input": "Hello"}


class Point(pydantic.BaseModel):
    x: int


SCHEMA = Point.model_json_schema()
TOOL = openai.pydantic_function_tool(Point)
FLAT_TOOL = {"type": "function", "name": "Point", "parameters": SCHEMA, "strict": False}


def sent(method, **arguments):
    """Return the body that the client sends. Its transport is a function, so no socket opens."""
    bodies = []

    def refuse(request):
        bodies.append(request.content)
        return httpx2.Response(400, json={})

    transport = httpx2.Client(transport=httpx2.MockTransport(refuse), trust_env=False)
    target = openai.OpenAI(api_key="none", base_url="http://server.invalid", http_client=transport)
    for name in method.split("."):
        target = getattr(target, name)
    with pytest.raises(openai.BadRequestError):
        target(**(CHAT if method.startswith("chat") else RESPONSES), **arguments)
    return bodies[0]


def verdicts(body):
    """Return a digit for each of TEXTS: whether the request allows it."""
    index = fg.compile(fg.from_request(body), WORDS, cache=None)
    return "".join(str(int(accepts(index, text))) for text in TEXTS)


@pytest.mark.parametrize(
    ("method", "arguments", "expected"),
    [
        ("chat.completions.parse", {"response_format": Point}, "1100000"),
        ("chat.completions.create", {"response_format": {"type": "json_object"}}, "1111000"),
        ("chat.completions.parse", {"tools": [TOOL]}, "1111111"),
        ("chat.completions.create", {"tools": [TOOL], "tool_choice": "none"}, "1111100"),
        ("chat.completions.create", {"tools": [TOOL], "parallel_tool_calls": False}, "1111110"),
        ("chat.completions.parse", {"tools": [TOOL], "response_format": Point}, "1100011"),
        (
            "chat.completions.parse",
            {"tools": [TOOL], "tool_choice": "required", "response_format": Point},
            "0000011",
        ),
        (
            "chat.completions.create",
            {"functions": [TOOL["function"]], "function_call": {"name": "Point"}},
            "0000010",
        ),
        (
            "chat.completions.create",
            {"extra_body": {"structured_outputs": {"regex": "a."}}},
            "0000100",
        ),
        ("responses.parse", {"text_format": Point}, "1100000"),
        ("responses.parse", {"tools": [TOOL], "tool_choice": "required"}, "0000011"),
        (
            "responses.create",
            {"tools": [FLAT_TOOL], "tool_choice": {"type": "function", "name": "Point"}},
            "0000010",
        ),
        (
            "responses.create",
            {
                "tools": [FLAT_TOOL, {"type": "custom", "name": "run"}],
                "tool_choice": {
                    "type": "allowed_tools",
                    "mode": "required",
                    "tools": [{"type": "function", "name": "Point"}],
                },
            },
            "0000011",
        ),
    ],
)
def test_bodies_of_the_openai_client(method, arguments, expected):
    body = sent(method, **arguments)
    assert verdicts(body) == verdicts(json.loads(body)) == verdicts(arguments) == expected


def test_openais_types_take_the_parsed_calls():
    tools = fg.from_request(sent("chat.completions.create", tools=[TOOL]))
    message = ChatCompletionMessage.model_validate(
        tools.parse(f"Here.\n{CALL}\n{CALL}"), strict=True
    )
    first, second = message.tool_calls
    assert message.content == "Here."
    assert first.id != second.id
    assert Point.model_validate_json(first.function.arguments) == Point(x=1)


TAG = {"type": "structural_tag", "format": {"type": "const_string", "value": "ab"}}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"structured_outputs": {"json": json.dumps(SCHEMA), "regex": None}}, "1110000"),
        (
            {"structured_outputs": {"json": SCHEMA, "disable_additional_properties": True}},
            "1100000",
        ),
        ({"structured_outputs": {"json": SCHEMA, "disable_any_whitespace": True}}, "0100000"),
        ({"structured_outputs": {"json_object": True, "whitespace_pattern": ""}}, "0101000"),
        ({"structured_outputs": {"choice": ["ab", "{}"], "json_object": False}}, "0001100"),
        ({"structured_outputs": {"grammar": 'start: "a" "b"'}}, "0000100"),
        ({"structured_outputs": {"structural_tag": json.dumps(TAG)}}, "0000100"),
        ({"response_format": TAG}, "0000100"),
        ({"json_schema": json.dumps(SCHEMA), "regex": None, "ebnf": ""}, "1110000"),
        ({"ebnf": "root ::= [a-z]+", "response_format": {"type": "text"}}, "0000100"),
        ({"text": "A prompt", "sampling_params": {"regex": "ab"}}, "0000100"),
        ({"guided_choice": ["ab"], "tools": [TOOL], "tool_choice": "none"}, "0000100"),
    ],
)
def test_bodies_for_vllm_and_sglang(body, expected):
    assert verdicts(body) == expected


@pytest.mark.parametrize(
    "body",
    [
        CHAT,
        {"response_format": {"type": "text"}, "tools": [], "tool_choice": "none"},
        {"text": {"verbosity": "low"}, "tools": None, "structured_outputs": {}},
    ],
)
def test_free_requests(body):
    assert fg.from_request(body) is None


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"regex": "a", "ebnf": 'root ::= "a"'}, "conflicting constraints: regex and ebnf"),
        ({"regex": "a", "response_format": {"type": "json_object"}}, "conflicting"),
        ({"structured_outputs": {"json": {}, "choice": ["a"]}}, "conflicting"),
        ({"regex": "a", "tools": [TOOL], "tool_choice": "required"}, "regex and tool_choice"),
        ({"tool_choice": "required"}, "no tool"),
        ({"tools": [TOOL, FLAT_TOOL]}, "duplicate tool name"),
        ({"response_format": {"type": "yaml"}}, "#/response_format/type"),
        ({"response_format": {"type": "json_schema", "json_schema": SCHEMA}}, "unknown"),
        ({"response_format": {"type": "json_schema"}}, "'schema' is missing"),
        ({"structured_outputs": {"jsn": {}}}, "'jsn' is unknown"),
        ({"structured_outputs": {"json": {}, "whitespace_pattern": " +"}}, "whitespace_pattern"),
        ({"json_schema": "{"}, "#/json_schema"),
        ("{", "not JSON"),
        ([], "expected an object"),
    ],
)
def test_errors(body, words):
    with pytest.raises(fg.ConstraintError, match=re.escape(words)):
        fg.from_request(body)
