"""Requests and files from the wild. The data is not in the repository, so these may be skipped."""

import json
import tarfile
from pathlib import Path

import pytest
from naive import accepts
from wire import SPECIAL, TEXT, takes, written

import fsm_guide as fg

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="needs ../shared/data")


def real_files(prefix):
    with tarfile.open(DATA / "real-files.tar.xz") as archive:
        members = [each for each in archive if Path(each.name).name.startswith(prefix)]
        return [json.load(archive.extractfile(each)) for each in members]


def requests():
    lines = (DATA / "requests.jsonl").read_text("utf-8").splitlines() if DATA.exists() else []
    return [pytest.param(case, id=case["name"]) for case in map(json.loads, lines)]


@pytest.mark.filterwarnings("ignore::fsm_guide.errors.FsmGuideWarning")
@pytest.mark.parametrize("case", requests())
def test_requests(case):
    try:
        if "grammar" in case:
            constraint = fg.Grammar(case["grammar"])
        else:
            constraint = fg.from_request(case["request"], **case.get("options", {}))
        constraint = fg.Reasoning(constraint) if "reasoning" in case else constraint
        index = fg.compile(constraint, TEXT, cache=None)
    except fg.UnsupportedError:
        assert case.get("may_refuse")
        return
    assert [text for text in case["accept"] if not accepts(index, text)] == []
    assert [text for text in case["reject"] if accepts(index, text)] == []
    for text, arguments in zip(case["accept"], case.get("arguments", ()), strict=False):
        (call,) = constraint.parse(text)["tool_calls"]
        assert json.loads(call["function"]["arguments"]) == arguments


def test_schemas_of_schemastore():
    dependabot, tsconfig = sorted(real_files("schemastore"), key=lambda each: each["title"])
    update = {"package-ecosystem": "npm", "directory": "/", "schedule": {"interval": "daily"}}
    for schema, good, bad in (
        (dependabot, {"version": 2, "updates": [update]}, {"version": 2}),
        (tsconfig, *({"compilerOptions": {"types": ["a", last]}} for last in "ba")),
    ):
        assert fg.compile(fg.JsonSchema(schema), TEXT, cache=None).guide().allowed_tokens().size
        index = fg.compile(fg.JsonSchema(schema, key_order="any"), TEXT, cache=None)
        assert accepts(index, json.dumps(good)) and not accepts(index, json.dumps(bad))


def least_value(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if "type" not in schema and (options := schema.get("anyOf") or schema.get("oneOf")):
        return least_value(options[0])
    kind = schema["type"][0] if isinstance(schema.get("type"), list) else schema.get("type")
    if kind == "object":
        properties, required = schema.get("properties", {}), schema.get("required", [])
        return {name: least_value(each) for name, each in properties.items() if name in required}
    if kind == "array":
        return [least_value(schema.get("items", {}))] * schema.get("minItems", 0)
    return schema.get("minimum", 1) if kind in ("number", "integer") else kind == "boolean" or "abc"


@pytest.mark.parametrize("form", ["kimi_k2", "qwen3_coder", "gemma_4"])
def test_the_tools_of_githubs_server(form):
    (tools,) = real_files("github")
    index = fg.compile(fg.ToolCalls(tools, format=form), SPECIAL, cache=None)
    for tool in tools:
        name, arguments = tool["name"], least_value(tool["inputSchema"])
        text = written(form, (name, arguments))
        assert takes(index, text), name
        (call,) = index.constraint.parse(text)["tool_calls"]
        assert json.loads(call["function"]["arguments"]) == arguments
        for left_out in arguments:
            fewer = {key: value for key, value in arguments.items() if key != left_out}
            assert not takes(index, written(form, (name, fewer))), name
