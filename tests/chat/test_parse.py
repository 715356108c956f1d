"""Whatever a guide lets finish, `parse` reads; and a stream reads it in the same way."""

import json
import random

import pytest
from conditions import when
from wire import SPECIAL, TEXT, WIRES, takes, written

import fsm_guide as fg
from fsm_guide.chat.output.parts import Parts

STRING, INT, NULL = {"type": "string"}, {"type": "integer"}, {"type": "null"}
UNTYPED = ["qwen3_coder", "glm_4_7", "minimax_m2", "minimax_m3"]  # The text shows no type.
pytestmark = pytest.mark.filterwarnings("ignore:.*keys that are not declared")


def tools_of(form, schema, **options):
    return fg.ToolCalls([{"name": "f", "parameters": schema}], format=form, **options)


def assert_read_back(form, schema, arguments, meant=None):
    tools, text = tools_of(form, schema), written(form, ("f", arguments))
    assert takes(fg.compile(tools, SPECIAL, cache=None), text)
    (call,) = tools.parse(text)["tool_calls"]
    assert call["function"]["arguments"] == json.dumps(meant or arguments, ensure_ascii=False)


@pytest.mark.parametrize("form", WIRES)
def test_many_strings_that_look_like_numbers(form):
    arguments = {f"zip{i:02}": str(10001 + i) for i in range(40)}
    schema = {"properties": {key: {"anyOf": [STRING, NULL]} for key in arguments}}
    assert_read_back(form, schema, arguments)
    whole = [{"properties": dict.fromkeys(arguments, each)} for each in ({"const": 0}, STRING)]
    assert_read_back(form, {"anyOf": whole}, arguments)
    assert_read_back(form, {"properties": {"a": {"items": STRING}}}, {"a": [*arguments.values()]})


@pytest.mark.parametrize("form", WIRES)
@pytest.mark.parametrize(
    "text",
    [
        "8e12345",
        "[" * 1500,
        "[" * 400 + "]" * 400,
        "NaN",
        "01",
        '"a"',
        "  1",
        '{"a": 1, "a": 2}',
        ")]",
    ],
    ids=lambda text: text[:9],
)
def test_a_string_that_is_no_other_value(form, text):
    assert_read_back(form, {"properties": {"a": {}}}, {"a": text})


@pytest.mark.parametrize("form", UNTYPED)
@pytest.mark.parametrize(
    ("schema", "arguments"),
    [
        ({"properties": {"a": {"type": ["string", "integer"], "minimum": 5}}}, {"a": "1"}),
        ({"properties": {"a": {"type": ["string", "integer"]}}}, {"a": "1.5"}),
        ({"properties": {"a": {"enum": ["true", None]}}}, {"a": "true"}),
        (
            {"properties": {"a": {"anyOf": [STRING, {"type": "array", "maxItems": 1}]}}},
            {"a": "[1,2]"},
        ),
        (
            {
                "properties": {
                    "a": {
                        "anyOf": [STRING, {"type": "array", "items": STRING, "uniqueItems": True}]
                    }
                }
            },
            {"a": '["x","x"]'},
        ),
        ({"properties": {"a": {"prefixItems": [STRING, INT], "type": "array"}}}, {"a": ["1", 1]}),
        (
            {"properties": {"a": {"type": "object", "properties": {"item": INT}}}},
            {"a": {"item": 1}},
        ),
        ({"properties": {"a": {"type": "object"}, "b": {"type": "array"}}}, {"a": {}, "b": []}),
        (
            when("k", 1, {"properties": {"a": STRING}}, **{"else": {"properties": {"a": INT}}}),
            {"a": "7", "k": 1},
        ),
        (
            {"allOf": [when(k, 1, {"properties": {k * 2: STRING}}) for k in "abcdefghijkl"]},
            {"aa": "1", "a": 1, "bb": 1, "b": 2},
        ),
    ],
)
def test_the_schema_chooses_each_type(form, schema, arguments):
    assert_read_back(form, schema, arguments)


@pytest.mark.parametrize("form", UNTYPED)
def test_where_both_fit_a_text_is_no_string(form):
    assert_read_back(form, {"properties": {"a": {}}}, {"a": "1"}, {"a": 1})


@pytest.mark.parametrize("form", UNTYPED)
def test_an_error_names_the_argument_that_is_wrong(form):
    tools = tools_of(form, {"properties": {"s": STRING, "n": {**INT, "maximum": 5}}})
    with pytest.raises(fg.ValidationError, match="#/n.*5"):
        tools.parse(written(form, ("f", {"s": "1", "n": 6})))


@pytest.mark.parametrize("form", WIRES)
def test_a_stream_finds_the_same_parts_as_parse(form):
    tools = tools_of(form, {"properties": {"s": STRING, "o": {}}})
    calls = [("f", {"s": 'é)], f(s="x")', "o": [1, [True, None]]}), ("f", {})]
    data, rng = f"So [a] <b>{written(form, *calls)}".encode(), random.Random(form)
    whole, pieces = Parts(tools), Parts(tools)
    whole.feed(data, has_ended=True)
    while len(pieces.text) < len(data):
        pieces.feed(data[len(pieces.text) :][: rng.randint(1, 3)], has_ended=False)
    pieces.feed(b"", has_ended=True)
    spans = [
        [(p.kind, p.name, p.start, p.end, p.is_whole) for p in each.found]
        for each in (whole, pieces)
    ]
    assert spans[0] == spans[1] and [span[0] for span in spans[0]] == ["answer", "call", "call"]
    assert whole.fault is pieces.fault is None


@pytest.mark.parametrize("form", WIRES)
def test_a_call_that_is_cut_off_or_damaged_never_crashes_the_reader(form):
    tools = tools_of(form, {"properties": {"s": STRING, "o": {}}}, tool_choice="required")
    text = written(form, ("f", {"s": "x", "o": [1, [None]]})).rstrip()
    for end in range(len(text)):
        with pytest.raises(fg.ValidationError):
            tools.parse(text[:end])
        try:
            assert tools.parse(text[:end] + text[end + 1 :])["tool_calls"]
        except fg.ValidationError as error:
            assert str(error)


@pytest.mark.parametrize("form", ["qwen3_coder", "gemma_4", "llama4"])
def test_an_argument_that_comes_twice_is_malformed(form):
    with pytest.raises(fg.ValidationError, match="malformed"):
        tools_of(form, {}).parse(written(form, ("f", {"k1": 1, "k2": 2})).replace("k2", "k1"))


def test_a_bracket_that_never_closes_was_free_text():
    tools, call = tools_of("json", {}), '{"name": "f", "arguments": {}}'
    text = f"[{call}, {call} ok"
    assert takes(fg.compile(tools, TEXT, cache=None), text)
    message = tools.parse(text)
    assert (message["content"], len(message["tool_calls"])) == ("[,  ok", 2)


def test_an_answer_may_start_as_a_call_does():
    tools = tools_of("json", {"properties": {"a": INT}}, answer=fg.JsonSchema({"type": "object"}))
    for text in (
        '{"name": "f", "arguments": {}, "more": 1}',
        '{"name": "f", "arguments": {"a": "x"}}',
    ):
        assert takes(fg.compile(tools, TEXT, cache=None), text)
        assert tools.parse(text) == {"role": "assistant", "content": text}
    with pytest.raises(fg.ValidationError, match="cut off"):
        tools.parse('{"name": "f", "arguments": {"a": 1')


@pytest.mark.parametrize("form", ["glm_4_7", "gemma_4", "llama4"])
def test_arrays_nested_hundreds_deep(form):
    nested = {"type": "array", "items": {"$ref": "#/properties/a"}}
    deep = "[" * 350 + "]" * 350
    text = written(form, ("f", {"a": [7]})).replace("[7]", deep)
    (call,) = tools_of(form, {"properties": {"a": nested}}).parse(text)["tool_calls"]
    assert call["function"]["arguments"] == f'{{"a": {deep}}}'
