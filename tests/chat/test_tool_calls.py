"""Tool calls in every format and under every choice, and their parser."""

import functools
import json
import random
import re
from typing import Literal

import pydantic
import pytest
from naive import accepts, after, assert_mask_is_walk, toy_vocabulary
from openai.types.chat import ChatCompletionMessage

import fsm_guide as fg

WORDS = toy_vocabulary(
    *["<tool", "_call>\n", '{"', '":', '", "', "}}", "}}\n", '"}}', "}]", ".<", ">\n<", '"add'],
    singles=[bytes([byte]) for byte in (*b"\t\n\xc3\xa9", *range(32, 127))],
)


def function(name, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    parameters = {**schema, "additionalProperties": False}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


TOOLS = [
    function("add", a={"type": "integer"}),
    function("add_note", text={"type": "string", "maxLength": 40}),
    {"type": "function", "function": {"name": "now"}},
]
ADD, NOTE, NOW = ("add", {"a": 1}), ("add_note", {"text": '</tool_call> {"name": é'}), ("now", {})


def written(form, *calls):
    key = "parameters" if form == "llama3" else "arguments"
    texts = [json.dumps({"name": name, key: value}, ensure_ascii=False) for name, value in calls]
    return {
        "hermes": "\n".join(f"<tool_call>\n{text}\n</tool_call>" for text in texts),
        "llama3": "; ".join(texts),
        "mistral": f"[TOOL_CALLS][{', '.join(texts)}]",
        "json": texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]",
    }[form]


def compiled(tools=TOOLS, vocabulary=WORDS, **options):
    return fg.compile(fg.ToolCalls(tools, **options), vocabulary, cache=None)


def calls_in(message):
    calls = ChatCompletionMessage.model_validate(message).tool_calls or []
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls]


def allowed(mode, *names):
    tools = [{"type": "function", "function": {"name": name}} for name in names]
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}


FORMS = ["hermes", "llama3", "mistral", "json"]
CHOICES = [
    ("auto", True, "text add note both around"),
    ("auto", False, "text add note"),
    ("none", True, "text"),
    ("required", True, "add note both"),
    ("required", False, "add note"),
    ({"type": "function", "function": {"name": "add"}}, True, "add"),
    ({"type": "function", "name": "add_note"}, True, "note"),
    (allowed("auto", "add"), True, "text add around"),
    (allowed("required", "add_note", "now"), True, "note"),
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("choice", "parallel", "expected"), CHOICES)
def test_choices(form, choice, parallel, expected):
    index = compiled(format=form, tool_choice=choice, parallel=parallel)
    turns = {
        "text": ("It is {4} < 5.", []),
        "add": (written(form, ADD), [ADD]),
        "note": (written(form, NOTE), [NOTE]),
        "both": (written(form, ADD, NOTE, NOW), [ADD, NOTE, NOW]),
        "around": (f"So. {written(form, ADD)} Done.", [ADD]),
        "unknown": (written(form, ("ad", {"a": 1})), []),
        "mixed up": (written(form, ("add", NOTE[1])), []),
        "surplus": (written(form, ("now", {"a": 1})), []),
        "cut off": (written(form, ADD)[:-1], []),
    }
    assert [name for name, (text, _) in turns.items() if accepts(index, text)] == expected.split()
    for name in expected.split():
        message = index.constraint.parse(turns[name][0])
        assert calls_in(message) == turns[name][1]
        assert message["content"] == {"text": turns[name][0], "around": "So.  Done."}.get(name)
    for name in ("unknown", "mixed up", "surplus", "cut off"):
        with pytest.raises(fg.ValidationError):
            index.constraint.parse(turns[name][0])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_random_walks_end_in_output_that_parses(form, choice):
    index, rng = compiled(format=form, tool_choice=choice), random.Random(form)
    sample, n_calls = written(form, NOTE, ADD), 0
    for _ in range(6):
        guide = after(index, sample[: rng.randrange(len(sample))])
        while not guide.is_finished:
            tokens = assert_mask_is_walk(guide)
            closers = [t for t in tokens if not t or set(WORDS.tokens[t]) & set(b'"}]>')]
            guide.advance(rng.choice(closers if closers and rng.random() < 0.8 else tokens))
        n_calls += len(calls_in(index.constraint.parse(guide.tokens, WORDS)))
    assert n_calls


def test_mistrals_own_encoding(tekken, mistral_data):
    from mistral_common.protocol.instruct.messages import AssistantMessage
    from mistral_common.protocol.instruct.tool_calls import FunctionCall, ToolCall
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    tokenizer = MistralTokenizer.from_file(mistral_data / "tekken_240911.json").instruct_tokenizer
    calls = [
        ToolCall(function=FunctionCall(name=n, arguments=json.dumps(v))) for n, v in (ADD, NOTE)
    ]
    tokens = tokenizer._encode_tool_calls_in_assistant_message(AssistantMessage(tool_calls=calls))
    assert tokens[0] == tekken.special_tokens["[TOOL_CALLS]"]
    index = compiled(vocabulary=tekken, format="mistral")
    guide = index.guide()
    for token in [*tekken.encode("One moment."), *tokens, tekken.eos_token_ids[0]]:
        assert token in guide.allowed_tokens()
        guide.advance(token)
    message = index.constraint.parse(guide.tokens, tekken)
    assert (message["content"], calls_in(message)) == ("One moment.", [ADD, NOTE])


class Place(pydantic.BaseModel):
    city: str


def weather(place: Place, unit: Literal["C", "F"] = "C"):
    """Report the weather."""


def test_python_functions():
    index = compiled([weather, TOOLS[0]], tool_choice="required")
    assert index.constraint.definitions[0]["function"]["description"] == "Report the weather."
    good = {"place": {"city": "Oslo"}}
    texts = [
        written("hermes", ("weather", v)) for v in (good, {**good, "unit": "K"}, {**good, "x": 1})
    ]
    assert [accepts(index, text) for text in texts] == [True, False, False]


def test_a_pydantic_model_is_a_tool():
    index = compiled([Place], tool_choice="required")
    assert accepts(index, written("hermes", ("Place", {"city": "Oslo"})))
    assert not accepts(index, written("hermes", ("Place", {})))
    assert "description" not in index.constraint.definitions[0]["function"]


def test_each_tool_keeps_its_own_definitions():
    def tool(name, kind):
        schema = {"properties": {"x": {"$ref": "#/$defs/X"}}, "$defs": {"X": {"type": kind}}}
        return {"name": name, "parameters": schema}

    index = compiled([tool("f", "integer"), tool("g", "string")])
    for name, value, valid in [
        ("f", 1, True),
        ("g", "a", True),
        ("f", "a", False),
        ("g", 1, False),
    ]:
        assert accepts(index, written("hermes", (name, {"x": value}))) == valid
    assert not accepts(index, written("hermes", ("f", 3)))


@pytest.mark.parametrize(
    ("form", "invalid"),
    [
        ({"type": "text"}, 7),
        ({"type": "grammar", "syntax": "regex", "definition": r'\(+"\n\)+'}, "()"),
        (
            {
                "type": "grammar",
                "grammar": {"syntax": "lark", "definition": r'start: "(" start ")" | "\"\n"'},
            },
            '(("\n)',
        ),
    ],
)
def test_custom_tools(form, invalid):
    choice = {"type": "custom", "custom": {"name": "run"}}
    index = compiled(
        [{"type": "custom", "custom": {"name": "run", "format": form}}], tool_choice=choice
    )
    text = written("hermes", ("run", {"input": '(("\n))'}))
    assert accepts(index, text)
    assert not accepts(index, written("hermes", ("run", {"input": invalid})))
    (call,) = ChatCompletionMessage.model_validate(index.constraint.parse(text)).tool_calls
    assert (call.custom.name, call.custom.input) == ("run", '(("\n))')


def test_a_format_of_ones_own(tmp_path):
    form = fg.ToolFormat("<function=$name>$arguments</function>", triggers=["<function="])
    compiled(format=form, answer=fg.Choice(["yes"])).save(tmp_path / "tools.index")
    index = fg.Index.load(tmp_path / "tools.index", WORDS)
    text = '<function=add>{"a": 1}</function><function=now>{}</function>'
    assert [accepts(index, each) for each in (text, "yes", "no", f"yes{text}")] == [1, 1, 0, 0]
    assert calls_in(index.constraint.parse(text)) == [ADD, NOW]
    assert index.constraint.parse("yes") == {"role": "assistant", "content": "yes"}


def test_many_tools_share_one_trie_of_names():
    def size(n):
        return compiled([function(f"tool_{i}", a={"type": "integer"}) for i in range(n)]).n_states

    assert size(128) - size(64) <= 2.1 * (size(64) - size(32))


def positional(a: int, /): ...


@pytest.mark.parametrize(
    ("tools", "options", "kind", "words"),
    [
        ([*TOOLS, TOOLS[0]], {}, fg.ConstraintError, "#/tools/3/function/name: duplicate"),
        ([{"name": 'a"b'}], {}, fg.ConstraintError, "no quote"),
        ([{"type": "functon", "name": "f"}], {}, fg.UnsupportedError, "#/tools/0/type"),
        ([{"name": "f", "parameter": {}}], {}, fg.UnsupportedError, "parameters"),
        ([function("f", a={"type": 1})], {}, fg.ConstraintError, "parameters/properties/a/type"),
        ([function("f", a=False)], {}, fg.UnsatisfiableError, "in 'f'"),
        ([{"name": "f", "parameters": {"type": "array"}}], {}, fg.UnsatisfiableError, "an object"),
        ([positional], {}, fg.ConstraintError, "by position"),
        ([functools.partial(weather, unit="F")], {}, fg.UsageError, "has no name"),
        ([], {"tool_choice": "required"}, fg.UnsatisfiableError, "no tool"),
        (TOOLS, {"tool_choice": "add"}, fg.ConstraintError, "To force a tool"),
        (TOOLS, {"tool_choice": allowed("auto", "sub")}, fg.ConstraintError, "'sub'"),
        (TOOLS, {"format": "xml"}, fg.UsageError, "hermes"),
        (TOOLS, {"answer": 3}, fg.UsageError, "Constraint"),
        (TOOLS[0], {}, fg.UsageError, "a list"),
    ],
)
def test_errors(tools, options, kind, words):
    with pytest.raises(kind, match=re.escape(words)):
        compiled(tools, **options)


@pytest.mark.parametrize(
    "arguments",
    [
        ("<$name>", ["<"]),
        ("<$name>$arguments", "<"),
        ("<$name>$arguments", ["["]),
        ("$name $arguments", [""]),
    ],
)
def test_faulty_formats(arguments):
    with pytest.raises(fg.UsageError):
        fg.ToolFormat(*arguments)
