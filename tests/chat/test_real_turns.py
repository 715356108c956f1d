"""What real templates and models write, though it is not the first way to write a call."""

import json
import tarfile
from pathlib import Path

import pytest
from wire import M3, SPECIAL, TEXT, takes, written

import fsm_guide as fg
from fsm_guide.constraints.base import fields_of

DATA = Path(__file__).parents[3] / "shared" / "data" / "rendered-calls.tar.xz"
STRING = {"type": "string"}
PROPERTIES = {
    "n": {"type": "integer"},
    "b": {"type": "boolean"},
    "s": {"type": ["string", "null"]},
    "short": {"type": "string", "maxLength": 3},
    "list": {"type": "array"},
    "map": {"type": "object", "additionalProperties": STRING},
}
TOOLS = [{"name": "f", "parameters": {"properties": PROPERTIES}}]
BARE = "<function=f>\n<parameter=n>\n1\n</parameter>\n</function>"
HERMES = '<tool_call>\n{"name": "f", "arguments": {"n": 1}}\n</tool_call>'


def qwen(key, text):
    parameter = f"<parameter={key}>\n{text}\n</parameter>"
    return f"<tool_call>\n<function=f>\n{parameter}\n</function>\n</tool_call>"


def arguments_in(message):
    return [json.loads(call["function"]["arguments"]) for call in message.get("tool_calls", [])]


def verdicts(constraint, *texts):
    """Return whether each text is taken, which must not depend on how markers are spelt."""
    indexes = [fg.compile(constraint, each, cache=None) for each in (TEXT, SPECIAL)]
    first, second = ([takes(index, text) for text in texts] for index in indexes)
    assert first == second
    return first


@pytest.mark.parametrize(
    ("form", "text", "meant"),
    [
        ("qwen3_coder", qwen("b", "False"), [{"b": False}]),
        ("qwen3_coder", qwen("s", "None"), [{"s": None}]),
        ("qwen3_coder", qwen("short", "Nah"), [{"short": "Nah"}]),
        ("qwen3_coder", qwen("list", r'["<\/parameter>"]'), [{"list": ["</parameter>"]}]),
        ("qwen3_coder", f"{BARE}\n</tool_call>\n{BARE}", [{"n": 1}] * 2),
        ("gemma_4", "<|tool_call>call:f{list:[None,null]}<tool_call|>", [{"list": [None] * 2}]),
        ("mistral", '[TOOL_CALLS][{"name": "f", "arguments": {}, "id": "abc123XYZ"}]', [{}]),
        ("hermes", f" {HERMES}{HERMES}\n\n{HERMES}\n", [{"n": 1}] * 3),
        ("llama3", json.dumps({"name": "f", "parameters": {"n": 1}}, indent=4), [{"n": 1}]),
        ("llama3", '{"type":"function","name":"f","parameters":{}}', [{}]),
        ("json", json.dumps([{"name": "f", "arguments": {}}] * 2, indent=2), [{}] * 2),
        ("llama4", r"""[f(s='a\'"\n', short='"\'é')]""", [{"s": "a'\"\n", "short": "\"'é"}]),
        ("llama4", "[f(list=[{'k': ['],', None]}])]", [{"list": [{"k": ["],", None]}]}]),
        ("harmony", "<|channel|>analysis to=functions.f<|message|>{}<|call|>", [{}]),
        *(
            (form, written(form, ("f", value)), [value])
            for form in ("minimax_m3", "gemma_4")
            for value in [{"map": {"2024": "b", "Content-Type": "a", "größe": "1"}}]
        ),
    ],
)
def test_it_is_taken_and_read(form, text, meant):
    for choice in ("auto", "required"):
        tools = fg.ToolCalls(TOOLS, format=form, tool_choice=choice)
        assert verdicts(tools, text) == [True]
        assert arguments_in(tools.parse(text)) == meant


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("qwen3_coder", BARE.replace("1", "one")),
        ("qwen3_coder", qwen("list", '["</parameter>"]')),
        ("qwen3_coder", qwen("list", "[None]")),
        ("llama3", '{\n  "name": "f",\n  "parameters": {"n": "x"}\n}'),
        ("llama3", '{ "name" :  "f" , "arguments": {"n": "x"}}'),
        ("llama3", '{"name": "no/such tool", "parameters": {}}'),
        ("llama4", "[f(short='abcd')]"),
        (
            "minimax_m3",
            written("minimax_m3", ("f", {"map": {"a": "", "b": ""}})).replace("b>", "a>"),
        ),
        ("minimax_m3", written("minimax_m3", ("f", {"n": 1})).replace(f"{M3}</n>", "")),
    ],
)
def test_no_wrong_call_passes_as_free_text(form, text):
    tools = fg.ToolCalls(TOOLS, format=form)
    assert verdicts(tools, text) == [False]
    with pytest.raises(fg.ValidationError):
        tools.parse(text)


@pytest.mark.parametrize("form", ["llama3", "json"])
def test_a_name_in_prose_is_no_call(form):
    tools, text = (
        fg.ToolCalls(TOOLS, format=form),
        'Try {"name": "Ada"} or [{"name": "f", "a": 1}].',
    )
    assert verdicts(tools, text) == [True] and tools.parse(text)["content"] == text


def test_blanks_around_required_calls_are_few():
    tools = fg.ToolCalls(TOOLS, tool_choice="required")
    assert verdicts(tools, f"\n\n\n{HERMES}", f"{HERMES}\n\n\n", "\n") == [False] * 3


@pytest.mark.parametrize("cap", [None, 30])
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_call_ends_a_thought(choice, cap):
    thinking = fg.Reasoning(fg.ToolCalls(TOOLS, tool_choice=choice), max_tokens=cap)
    good, bad = f"\n<think>So.\n{HERMES}", f"So.{HERMES.replace('1', 'true')}</think>{HERMES}"
    assert verdicts(thinking, good, bad) == [True, False]
    assert thinking.split(good) == ("So.", HERMES)


def test_a_mention_of_a_marker_is_closed_as_any_thought_at_its_cap():
    guide = fg.compile(fg.Reasoning(fg.ToolCalls(TOOLS), max_tokens=3), TEXT, cache=None).guide()
    for token in TEXT.encode("<to"):
        guide.advance(token)
    assert guide.validate_tokens(end := TEXT.encode("</think>")) == len(end)


def test_an_optional_thought():
    thinking = fg.Reasoning(bool, optional=True)
    texts = ["true", "<think>a</think>true", "a</think>true", "<think>true"]
    assert verdicts(thinking, *texts) == [True, True, False, False]
    assert [thinking.split(text) for text in texts[:2]] == [("", "true"), ("a", "true")]


def test_a_response_format_alone_keeps_the_channels_of_harmony():
    request = {"response_format": {"type": "json_object"}}
    texts = [
        f"<|channel|>final{each}<|message|>{{}}<|return|>" for each in ("", " <|constrain|>json")
    ]
    assert verdicts(fg.from_request(request, "harmony"), *texts, "{}") == [True, True, False]


def test_a_style_may_be_the_text_of_one_argument():
    form = fg.ToolFormat("<f=$name>$arguments</f>", ["<f="], style="<arg $key>$value</arg>")
    tools, text = fg.ToolCalls(TOOLS, format=form), "<f=f>\n<arg b>True</arg>\n<arg s>x</arg></f>"
    assert verdicts(tools, text, text.replace("True", "1")) == [True, False]
    assert arguments_in(tools.parse(text)) == [{"b": True, "s": "x"}]
    for style in ("<$key$value</a>", "<a $key>$value, ", "<a>$value</a>", "xml", 3):
        with pytest.raises(fg.UsageError, match=r"\$key"):
            fg.ToolFormat("<f=$name>$arguments</f>", ["<f="], style=style)


def test_a_source_holds_the_name_of_a_named_format():
    assert fields_of(fg.ToolCalls(TOOLS, format="Qwen3.5"))["format"] == "qwen3_coder"


@pytest.mark.skipif(not DATA.exists(), reason="needs ../shared/data")
def test_turns_as_public_templates_render_them():
    with tarfile.open(DATA) as archive:
        files = {Path(m.name).name: archive.extractfile(m).read() for m in archive if m.isfile()}
    definitions, indexes = json.loads(files["tools.json"]), {}
    for case in map(json.loads, files["calls.jsonl"].splitlines()):
        text, markers = case["text"], tuple(case.get("reasoning", ()))
        if (key := (case["format"], case["tool_choice"], markers)) not in indexes:
            tools = fg.ToolCalls(definitions, format=key[0], tool_choice=key[1])
            whole = fg.Reasoning(tools, begin=markers[0], end=markers[1]) if markers else tools
            indexes[key] = tools, whole, [fg.compile(whole, v, cache=None) for v in (TEXT, SPECIAL)]
        tools, whole, both = indexes[key]
        assert all(takes(index, text) for index in both), case
        calls = tools.parse(whole.split(text)[1] if markers else text).get("tool_calls", [])
        found = [(c["function"]["name"], json.loads(c["function"]["arguments"])) for c in calls]
        assert found == [(call["name"], call["arguments"]) for call in case["calls"]], case
