"""Gemini's requests, tools that the client runs, and conversations that change their tools.

The tests of the SDKs' own types run in `make test-engines ENGINES=serve`, which installs them.
"""

import datetime
import enum
import json
import re
import typing
from typing import Literal

import pydantic
import pytest
from test_nothing_is_dropped import ANTHROPIC, FLAT, FORMAT, SCHEMA, WORDS, call, verdicts

import fsm_guide as fg

JSON = "application/json"
DECLARED = {"functionDeclarations": [{"name": "f", "parameters": SCHEMA}, {"name": "g"}]}
TURNS = "hi", call('{"x": 1}'), call("{}", "g"), call("{}")


@pytest.mark.parametrize(
    "body",
    [
        {"generationConfig": {"responseMimeType": JSON, "responseSchema": SCHEMA}},
        {"generation_config": {"response_json_schema": SCHEMA}},
        {"config": {"response_mime_type": JSON, "response_schema": SCHEMA}},
        {"responseJsonSchema": SCHEMA},
        {"generationConfig": {"responseFormat": [{"text": {"schema": SCHEMA}}]}},
        {"response_format": {"type": "text", "mime_type": JSON, "schema": SCHEMA}},
        {"input": [{"type": "configuration_update", "text": {"format": FORMAT}}], "text": {}},
    ],
)
def test_schemas_in_every_place(body):
    assert fg.from_request(body) == fg.JsonSchema(SCHEMA)


def test_geminis_types_of_text():
    def asked(kind, **more):
        return fg.from_request({"config": {"responseMimeType": kind, **more}})

    assert asked("text/plain") is None
    assert asked(JSON) == fg.JsonSchema({"type": "object"})
    assert asked("text/x.enum", responseSchema={"enum": ["a", "b"]}) == fg.Choice(["a", "b"])


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": "STRING", "enum": ["1"], "nullable": True}, "1010"),
        ({"type": "INTEGER", "enum": ["1"], "format": "enum"}, "0100"),
        ({"any_of": [{"type": "INTEGER"}], "nullable": True, "default": None}, "0111"),
        ({"ref": "#/defs/a", "nullable": True}, "0110"),
    ],
)
def test_what_geminis_schemas_mean(schema, expected):
    whole = {"type": "OBJECT", "properties": {"x": schema}, "defs": {"a": {"enum": [1]}}}
    texts = [f'{{"x": {value}}}' for value in ('"1"', 1, "null", 2)]
    assert verdicts(fg.from_request({"responseSchema": whole}), *texts) == expected
    tools = [{"function_declarations": [{"name": "f", "parameters": whole}]}]
    assert verdicts(fg.from_request({"tools": tools}), *map(call, texts)) == expected


@pytest.mark.parametrize(
    ("calling", "expected"),
    [
        ({}, "1110"),
        ({"mode": "NONE"}, "1000"),
        ({"mode": "ANY"}, "0110"),
        ({"mode": "ANY", "allowedFunctionNames": ["g"]}, "0010"),
        ({"mode": "VALIDATED", "allowed_function_names": ["f"]}, "1100"),
    ],
)
def test_geminis_tools(calling, expected):
    body = {"tools": [{"googleSearch": {}}, DECLARED]}
    body["toolConfig"] = {"functionCallingConfig": calling}
    assert verdicts(fg.from_request(body), *TURNS) == expected
    assert fg.from_request({"config": body}) == fg.from_request(body)


def system(*blocks):
    return {"messages": [{"role": "system", "content": list(blocks)}]}


def updates(*changes):
    return {"input": [{"type": "configuration_update", "tools": each} for each in changes]}


G = {"type": "function", "name": "g"}
F = {"type": "function", "name": "f"}
WITHOUT_F = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "f"}}
WITH_G = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": G}}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (system(WITH_G), "1110"),
        (system(WITH_G, WITHOUT_F), "1010"),
        (system(WITHOUT_F, {**WITHOUT_F, "type": "tool_addition"}), "1100"),
        (system({"type": "compaction", "tool_changes": [WITH_G, WITHOUT_F]}), "1010"),
        (updates({"add": [{"definition": G}], "remove": [F, {"type": "web_search"}]}), "1010"),
        (updates({"replace": [{"definition": G}]}), "1010"),
        (updates({"replace": []}, {"add": [{"reference": F}]}), "1100"),
        ({"tools": [ANTHROPIC, {**G, "allowed_callers": ["programmatic"]}]}, "1100"),
        ({"tools": [FLAT, G], "generation_config": {"tool_choice": "any"}}, "0110"),
    ],
)
def test_the_tools_on_offer(body, expected):
    assert verdicts(fg.from_request({"tools": [ANTHROPIC], **body}), *TURNS) == expected


def test_a_search_for_tools_that_the_client_runs():
    search = {"type": "tool_search", "execution": "client", "parameters": SCHEMA}
    tools = fg.from_request({"tools": [search, G], "tool_choice": {"type": "tool_search"}})
    texts = call('{"x": 1}', "tool_search"), call("{}", "tool_search"), call("{}", "g")
    assert verdicts(tools, *texts) == "100"


def test_tools_that_a_server_runs():
    shell = {"type": "shell", "environment": {"type": "container_auto"}}
    tools = [shell, {"type": "tool_search"}, {"type": "video_read", "execution": "server"}]
    choice = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "shell"}]}
    assert fg.from_request({"tools": tools, "tool_choice": choice}) is None


@pytest.mark.parametrize(
    ("body", "words"),
    [
        *(({"tools": [{"type": kind}]}, kind) for kind in ("shell", "apply_patch", "computer")),
        ({"tools": [G, {"type": "bash_20250124", "name": "bash"}]}, "#/tools/1/type"),
        ({"tools": [{"computerUse": {}}]}, "computerUse"),
        ({"config": {"cached_content": "c"}}, "#/config/cached_content"),
        ({"config": {"responseMimeType": "text/csv"}}, "#/config/responseMimeType"),
        ({"responseMimeType": "text/plain", "responseSchema": SCHEMA}, "#/responseMimeType"),
        ({"responseSchema": SCHEMA, "responseJsonSchema": {}}, "conflicting"),
        ({"response_format": [{"type": "image"}]}, "#/response_format/0/type"),
        ({"toolConfig": {"functionCallingConfig": {"mode": "ANY"}}}, "Config: a call is required"),
        ({"tools": [G], "config": {"tools": [DECLARED]}}, "tools and config.tools"),
        (system(WITHOUT_F), "#/messages/0/content/0/tool/name: no tool"),
        (updates({"replace": [], "add": []}), "'add' is unknown"),
    ],
)
def test_what_is_not_enforced_is_refused(body, words):
    with pytest.raises(fg.ConstraintError, match=re.escape(words)):
        fg.compile(fg.from_request(body), WORDS, cache=None)


class Pick(pydantic.BaseModel):
    x: Literal["a", "b"] | None


def f(x: int):
    """Take a number."""


def sent_to_gemini(config):
    """Return the body that Google's client sends. Its transport is a function: no socket opens."""
    genai, httpx, bodies = pytest.importorskip("google.genai"), pytest.importorskip("httpx"), []

    def refuse(request):
        bodies.append(request.content)
        return httpx.Response(400, json={})

    transport = httpx.Client(transport=httpx.MockTransport(refuse), trust_env=False)
    options = {"base_url": "http://server.invalid", "httpx_client": transport}
    client = genai.Client(api_key="none", http_options=options)
    with pytest.raises(genai.errors.ClientError):
        client.models.generate_content(model="m", contents="Hi", config=config)
    return bodies[0]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"response_mime_type": JSON, "response_schema": Pick}, "100000"),
        ({"response_mime_type": JSON, "response_schema": SCHEMA}, "010000"),
        ({"response_mime_type": JSON, "response_schema": list[datetime.date]}, "001000"),
        (
            {"response_mime_type": "text/x.enum", "response_schema": enum.Enum("E", {"A": "a"})},
            "000100",
        ),
        ({"tools": [f], "tool_config": {"function_calling_config": {"mode": "ANY"}}}, "000010"),
        ({"tools": [DECLARED], "response_mime_type": JSON}, "110010"),
    ],
)
def test_googles_sdk(config, expected):
    texts = '{"x": null}', '{"x": 1}', '["2026-01-02"]', "a", call('{"x": 1}'), call("{}")
    wire = sent_to_gemini(config)
    typed = pytest.importorskip("google.genai.types").GenerateContentConfig(**config)
    for body in (wire, {"config": config}, {"config": typed}, typed):
        assert verdicts(fg.from_request(body), *texts) == expected, body


@pytest.mark.parametrize(
    ("module", "union", "run_by_the_client"),
    [
        ("openai.types.responses", "ToolParam", "apply_patch|computer|(local_)?shell|video_read"),
        (
            "anthropic.types.beta",
            "BetaToolUnionParam",
            "bash|browser|computer|memory|text_editor|wait",
        ),
    ],
)
def test_every_tool_of_the_sdks_is_hosted_or_refused_by_name(module, union, run_by_the_client):
    members = typing.get_args(getattr(pytest.importorskip(module), union))
    hints = json.dumps([str(typing.get_type_hints(each)["type"]) for each in members])
    kinds = set(re.findall(r"'(\w+)'", hints)) - {"function", "custom", "namespace"}
    assert len(kinds) > 10
    for kind in kinds:
        if re.match(run_by_the_client, kind):
            with pytest.raises(fg.UnsupportedError, match=kind):
                fg.from_request({"tools": [{"type": kind}]})
        else:
            assert fg.from_request({"tools": [{"type": kind}]}) is None
