"""Each field that carries a constraint is enforced or refused, whichever client wrote it."""

import json
import re

import pydantic
import pytest
from naive import accepts, toy_vocabulary

import fsm_guide as fg

WORDS = toy_vocabulary()
SCHEMA = {"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]}
FORMAT = {"type": "json_schema", "schema": SCHEMA}
FLAT = {"type": "function", "name": "f", "parameters": SCHEMA}
ANTHROPIC = {"name": "f", "input_schema": SCHEMA, "cache_control": {"type": "ephemeral"}}
SEARCH = {"type": "web_search"}
NAMED_SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def call(arguments, name="f"):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


def verdicts(constraint, *texts):
    index = fg.compile(constraint, WORDS, cache=None)
    return "".join(str(int(accepts(index, text))) for text in texts)


@pytest.mark.parametrize(
    "body",
    [
        {"tools": [{"name": "f", "inputSchema": SCHEMA, "annotations": {"title": "F"}}]},
        {"tools": [ANTHROPIC, NAMED_SEARCH], "tool_choice": {"type": "auto"}},
        {"tools": [{"type": "custom", **ANTHROPIC}]},
        {"tools": [SEARCH, FLAT], "tool_choice": "required"},
        {"messages": [{"role": "system", "content": "", "tools": [FLAT]}]},
        {"input": [{"type": "additional_tools", "tools": [FLAT]}], "tools": [FLAT]},
        {
            "tools": [FLAT, SEARCH],
            "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [SEARCH, FLAT]},
        },
    ],
)
def test_tools_in_every_shape(body, tmp_path):
    tools = fg.from_request(body)
    assert verdicts(tools, call('{"x": 1}'), call("{}"), call('{"x": ""}')) == "100"
    function = {"name": "f", "parameters": SCHEMA}
    assert tools.definitions == [{"type": "function", "function": function}]
    fg.compile(tools, WORDS, cache=None).save(tmp_path / "index")
    assert fg.Index.load(tmp_path / "index", WORDS).constraint == tools


def test_objects_of_the_mcp_package():
    tool = pytest.importorskip("mcp.types").Tool(name="f", inputSchema=SCHEMA)
    assert verdicts(fg.ToolCalls([tool]), call('{"x": 1}'), call("{}")) == "10"


def test_a_namespace():
    body = {"tools": [{"type": "namespace", "name": "n", "description": "", "tools": [FLAT]}]}
    texts = call('{"x": 1}', "n__f"), call("{}", "n__f"), call('{"x": 1}'), "hi"
    assert verdicts(fg.from_request(body), *texts) == "1001"
    body["tool_choice"] = {"type": "function", "namespace": "n", "name": "f"}
    assert verdicts(fg.from_request(body), *texts) == "1000"


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"type": "auto"}, "111"),
        ({"type": "none"}, "100"),
        ({"type": "any"}, "011"),
        ({"type": "any", "disable_parallel_tool_use": True}, "010"),
        ({"type": "tool", "name": "f"}, "011"),
        ({"type": "tool", "name": "f", "disable_parallel_tool_use": True}, "010"),
    ],
)
def test_anthropics_choices(choice, expected):
    one = call('{"x": 1}')
    tools = fg.from_request({"tools": [ANTHROPIC], "tool_choice": choice})
    assert verdicts(tools, "hi", one, f"{one}\n{one}") == expected


@pydantic.dataclasses.dataclass
class Params:
    """With the fields of vLLM's `StructuredOutputsParams`."""

    json: dict | None = None
    regex: str | None = None
    json_object: bool | None = None
    disable_any_whitespace: bool = False
    _backend: str | None = "xgrammar"
    _backend_was_auto: bool = False


class Text(pydantic.BaseModel):
    format: dict


@pytest.mark.parametrize(
    "body",
    [
        {"format": SCHEMA},
        {"output_config": {"format": FORMAT, "effort": "low"}},
        {"output_format": FORMAT},
        {"text": Text(format=FORMAT)},
        Params(json=SCHEMA),
        {"structured_outputs": Params(json=SCHEMA, json_object=True)},
        {"sampling_params": {"structured_outputs": Params(json=SCHEMA)}},
        {"response_format": {"type": "json_object"}, "guided_json": SCHEMA},
        {"response_format": FORMAT, "json_schema": SCHEMA},
        {"response_format": FORMAT, "tools": [SEARCH]},
    ],
)
def test_schemas_in_every_place(body):
    assert fg.from_request(body) == fg.JsonSchema(SCHEMA)


def test_requests_that_ask_for_little():
    assert fg.from_request({"format": "json"}) == fg.JsonSchema({"type": "object"})
    assert fg.from_request({"format": "", "tools": [SEARCH], "grammar_lazy": False}) is None


def test_objects_of_outlines():
    types = pytest.importorskip("outlines.types")
    for body in (types.Regex("a+"), {"response_format": types.Regex("a+")}):
        assert fg.from_request(body) == fg.Regex("a+")
    assert fg.from_request(types.JsonSchema(SCHEMA)).schema == SCHEMA
    assert fg.from_request(types.Choice(["a"])) == fg.Choice(["a"])
    assert fg.from_request(types.CFG('start: "a"')) == fg.Grammar('start: "a"')
    with pytest.raises(fg.UnsupportedError, match="to_regex"):
        fg.from_request(types.Regex("a") + "b")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", "10000"),
        (" ?", "11000"),
        ("[ \\t]*", "11000"),
        ("[\\n ]?", "11100"),
        ("[\\n\\t ]{0,3}", "11110"),
        ("\\s*", "11111"),
    ],
)
def test_whitespace_patterns(pattern, expected):
    body = {"structured_outputs": {"json": SCHEMA, "whitespace_pattern": pattern}}
    texts = [f'{{"x":{gap}1}}' for gap in ("", " ", "\n", "\n  ", "\n   ")]
    assert verdicts(fg.from_request(body), *texts) == expected


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"tools": [{"name": "f", "parameter": SCHEMA}]}, "#/tools/0/parameter: "),
        ({"tools": [{"function": {"name": "f"}, "parameters": SCHEMA}]}, "belongs inside"),
        ({"tools": [{**FLAT, "inputSchema": {}}]}, "Keep one"),
        ({"tools": [{**FLAT, "type": "tool"}]}, "#/tools/0/type"),
        ({"tools": [SEARCH, FLAT], "tool_choice": SEARCH}, "hosted"),
        ({"tools": [SEARCH], "tool_choice": "required"}, "hosted"),
        ({"tools": [NAMED_SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}}, "host"),
        ({"tools": [FLAT], "tool_choice": {"type": "any", "name": "f"}}, "'name' is unknown"),
        ({"messages": [{"role": "system", "tools": [{}]}]}, "#/messages/0/tools/0"),
        ({"tools": [SEARCH, {"name": "f", "inputSchema": {"required": 1}}]}, "1/inputSchema/req"),
        ({"grammar": 'root ::= "a"', "grammar_lazy": True}, "#/grammar_lazy"),
        ({"format": "yaml"}, "#/format"),
        ({"response_format": {"type": "text", "schema": SCHEMA}}, "has no schema"),
        ({"response_format": {"type": "json_object", "value": SCHEMA}}, "'value' is unknown"),
        ({"toolConfig": {"tools": [{"toolSpec": {}}]}}, "#/toolConfig: the field 'tools'"),
        ({"prompt": {"id": "pmpt_1"}}, "#/prompt"),
        (fg.Limits(), "none of a request's fields"),
    ],
)
def test_what_is_not_enforced_is_refused(body, words):
    with pytest.raises(fg.ConstraintError, match=re.escape(words)):
        fg.compile(fg.from_request(body), WORDS, cache=None)


def holders(schema):
    """Return a request for each place that can hold a schema, and how its value is written."""
    tag = {"type": "structural_tag", "format": {"type": "json_schema", "json_schema": schema}}
    old = {"structures": [{"begin": "<", "schema": schema, "end": ""}], "triggers": ["<"]}
    return [
        ({"json_schema": schema}, str),
        ({"tools": [{"name": "f", "parameters": schema}]}, call),
        ({"response_format": tag}, str),
        ({"structural_tag": old}, "<{}".format),
    ]


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        ({"key_order": "any"}, '{"y": 1, "x": 1}', "01"),
        ({"extra_keys": False}, '{"x": 1, "z": 1}', "10"),
        ({"whitespace": "spaced"}, '{"x":1}', "10"),
    ],
)
def test_options_reach_every_schema(options, text, expected, tmp_path):
    for body, written in holders({**SCHEMA, "properties": {"x": {"const": 1}, "y": {"const": 1}}}):
        strict = {"key_order": "declared", "extra_keys": True}
        both = fg.from_request(body, **strict), fg.from_request(body, **strict | options)
        assert "".join(verdicts(each, written(text)) for each in both) == expected
        fg.compile(both[1], WORDS, cache=None).save(tmp_path / "index")
        assert fg.Index.load(tmp_path / "index", WORDS).constraint == both[1]


def test_an_errors_advice_can_be_taken():
    for body, written in holders({"type": "object", "properties": {"x": {"$ref": "urn:x"}}}):
        with pytest.raises(fg.ConstraintError, match="registry="):
            fg.compile(fg.from_request(body), WORDS, cache=None)
        constraint = fg.from_request(body, registry={"urn:x": {"const": 1}})
        assert verdicts(constraint, written('{"x": 1}'), written('{"x": 2}')) == "10"


def test_what_is_deferred_is_listed_in_its_place_and_checked_by_parse():
    crowded = {"uniqueItems": True, "prefixItems": [{}, {"const": 1}], "minItems": 2}
    schema = {"properties": {"x": crowded}}
    tools = fg.from_request({"tools": [{"name": "f", "inputSchema": schema}]}, defer=True)
    index = fg.compile(tools, WORDS, cache=None)
    assert index.deferred == ("/tools/0/inputSchema/properties/x/uniqueItems",)
    assert accepts(index, call('{"x": [1, 1]}'))
    with pytest.raises(fg.ValidationError):
        tools.parse(call('{"x": [1, 1]}'))


@pytest.mark.parametrize(
    ("docstring", "rest"),
    [
        ("Look.\n\nArguments:\n    city: Its name.", "Look."),
        ("Look.\n\n:param city: Its name.", "Look."),
        ("Look.\n\nParameters\n----------\ncity : str\n    Its name.", "Look."),
        ("Look.\n\nArgs:\n    city: Its name.\n    gone: Old.", None),
        (
            "Look.\n\nArgs:\n    city: Its name.\n\nNever call it twice.",
            "Look.\n\nNever call it twice.",
        ),
    ],
)
def test_docstrings_of_every_style_lose_no_word(docstring, rest):
    def weather(city: str): ...

    weather.__doc__ = docstring
    function = fg.ToolCalls([weather]).definitions[0]["function"]
    assert function["parameters"]["properties"]["city"]["description"] == "Its name."
    assert function["description"] == (rest or docstring)


def test_a_docstring_describes_the_parameters():
    def weather(city: str, days: int = 1):
        """Report the weather.

        Args:
            city: Its name,
                in English: no code.
            days (int): How far ahead.

        Returns:
            A sentence.
        """

    tools = fg.ToolCalls([weather])
    function = tools.definitions[0]["function"]
    described = [each["description"] for each in function["parameters"]["properties"].values()]
    assert described == ["Its name, in English: no code.", "How far ahead."]
    assert function["description"] == "Report the weather.\n\nReturns:\n    A sentence."
    assert "Args:" in json.dumps(tools._fields())  # Bundles are found by the docstring as it is.
