"""Tools and calls in prompts, streams of events, and pipelines."""

import concurrent.futures
import copy
import json
import runpy
from typing import Literal

import pydantic
import pytest

import fsm_guide as fg
from fsm_guide.integrations.transformers import generate, stream

TURN = "{% for m in messages %}<{{ m.role }}>{{ m.content }}CALLS{% endfor %}"
CALLS = "{% for c in m.tool_calls or [] %}({{ c.function.name }} ARGUMENTS){% endfor %}"
TOOLS_FIRST = "{% for t in tools or [] %}[{{ t.function.name }}]{% endfor %}"


def visit(city: Literal["Rome"]) -> str:
    """Go to a city."""


TOOLS = fg.ToolCalls(
    [visit], tool_choice="required", parallel=False, whitespace="spaced", extra_keys=False
)
SPELT = '<tool_call>\n{"name": "visit", "arguments": {"city": "Rome"}}\n</tool_call>'


@pytest.fixture(scope="module")
def tiny(tiny_model, smollm2_model):
    return tiny_model(), smollm2_model[1]


def shown(tiny, prompt, constraint=TOOLS, template=None, **options):
    """Return what each forward pass read, and the result."""
    (model, tokenizer), passes = tiny, []
    if template is not None:
        settings = options.get("chat_template_kwargs", {})
        options["chat_template_kwargs"] = settings | {"chat_template": template}
    hook = model.get_input_embeddings().register_forward_hook
    with hook(lambda _, inputs, __: passes.append(tokenizer.batch_decode(inputs[0]))):
        result = generate(model, tokenizer, prompt, constraint, **options)
    return passes, result


@pytest.fixture(scope="module")
def history(tiny):
    message = generate(*tiny, "Go", TOOLS).value
    reply = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "Sunny"}
    return [{"role": "user", "content": "Go"}, message, reply]


@pytest.mark.filterwarnings("ignore:The constraint's format")
@pytest.mark.parametrize(
    "arguments", ["{{ c.function.arguments | tojson }}", "{{ '' + c.function.arguments }}"]
)
def test_a_template_gets_tools_and_arguments_that_are_encoded_once(tiny, history, arguments):
    template = TOOLS_FIRST + TURN.replace("CALLS", CALLS.replace("ARGUMENTS", arguments))
    before = copy.deepcopy(history)
    passes, _ = shown(tiny, history, template=template)
    assert passes[0][0].startswith('[visit]<user>Go<assistant>(visit {"city": "Rome"})<tool>Sunny')
    assert history == before
    own = {"tools": [{"type": "function", "function": {"name": "mine"}}]}
    assert shown(tiny, "Go", template=template, chat_template_kwargs=own)[0][0][0][:7] == "[mine]<"


def test_a_template_that_knows_no_tools_gets_them_as_text(tiny, history):
    ((text,), *_), _ = shown(tiny, history, fg.Reasoning(TOOLS, max_tokens=1))
    assert 'visit: Go to a city.\nArguments:\n- "city": "Rome".\n' in text
    assert f"assistant\n{SPELT}<|im_end|>\n<|im_start|>user\nThe tool returned:\nSunny" in text
    ((text,), *_), _ = shown(tiny, history, fg.Choice(["a"]))
    assert '{"name": "visit", "arguments": {"city": "Rome"}}' in text
    for options in ({"show_tools": False}, {"chat": False}):
        assert "Go to a city" not in shown(tiny, "Go", **options)[0][0][0]


def test_a_result_shows_the_prompt_that_was_sent_and_no_log_does(tiny, tmp_path):
    log = tmp_path / "log"
    passes, results = shown(tiny, ["My secret , it is", "Hi"], log=log, skip_forced=False)
    assert results[0].prompt == passes[0][0] and "My secret , it is" in passes[0][0]
    assert results[1].prompt == passes[0][1].replace("<|endoftext|>", "")  # Without the padding.
    assert "secret" not in log.read_text() + repr(results)
    assert stream(*tiny, "Hi", TOOLS).result.prompt == results[1].prompt
    result = generate(*tiny, "Hi", fg.Choice(["a"]), free_text_tokens=1, format_request="Again!")
    assert "Again!" in result.prompt
    assert generate(*tiny, "Hi", TOOLS, chat=False).prompt == "Hi"


def test_plain_chat_and_content_in_parts(tiny):
    parts = [{"type": "text", "text": "One"}, {"type": "input_text", "text": "Two"}]
    chat = [{"role": "user", "content": parts}]
    result = generate(*tiny, chat, fg.from_request({"messages": chat}), max_tokens=3)
    assert "user\nOne\nTwo<|im_end|>" in result.prompt and result.value == result.text != ""
    only_lists = "{% for p in messages[0].content %}({{ p.text }}){% endfor %}"
    assert shown(tiny, chat, fg.Choice(["a", "b"]), only_lists)[1].prompt == "(One\nTwo)"
    data = [*chat, {"role": "tool", "content": [{"a": 1}]}]
    as_json = "{% for m in messages %}{{ m.content | tojson }}{% endfor %}"
    assert shown(tiny, data, fg.Choice(["a", "b"]), as_json)[1].prompt == '"One\\nTwo"[{"a": 1}]'


def test_messages_that_cannot_be_shown(tiny):
    with pytest.raises(fg.UsageError, match="only text can be read"):
        generate(*tiny, [{"role": "user", "content": [{"type": "image"}]}], TOOLS)
    with pytest.raises(fg.UsageError, match="template refuses these messages: No users"):
        shown(tiny, "Go", template="{{ raise_exception('No users') }}")
    with pytest.raises(fg.UsageError, match="a tool call in the chat"):
        generate(*tiny, [{"role": "assistant", "tool_calls": ["visit"]}], TOOLS)


@pytest.mark.model
def test_the_example_takes_two_turns():
    chat = runpy.run_module("examples.agent_step")["chat"]
    assert [each["content"] for each in chat if each["role"] == "tool"] == ["Monday", "Friday"]


def test_a_stream_gives_events_and_partial_values(tiny):
    pieces = stream(*tiny, "Go", fg.Reasoning(TOOLS, max_tokens=2))
    marks = [(e.kind, e.part, e.value) for e in pieces.events() if e.kind != "text"]
    assert [mark[:2] for mark in marks[:2]] == [("begin", "thought"), ("end", "thought")]
    assert marks[2:] == [("begin", "call", None), ("end", "call", {"city": "Rome"})]
    assert pieces.result.status == "complete"

    pieces = stream(*tiny, "Go", {"type": "string", "minLength": 20, "maxLength": 20})
    partials = [pieces.partial for _ in pieces]
    assert len(set(partials)) > 2 and partials[-1] == pieces.result.value
    assert all(pieces.result.value.startswith(each or "") for each in partials)
    with pytest.raises(fg.TruncatedError):
        list(stream(*tiny, "Go", fg.Regex("[0-9]{9}"), max_new_tokens=3).events())


def test_batches_give_what_one_batch_does(tiny):
    prompts, digits = [f"Number {'1' * n}" for n in range(5)], fg.Regex("[0-9]{3}")
    passes, results = shown(tiny, prompts, digits, batch_size=2)
    assert max(map(len, passes)) == 2
    assert [each.text for each in results] == [r.text for r in generate(*tiny, prompts, digits)]
    samples = generate(*tiny, ["Hi"] * 3, digits, batch_size=1, temperature=9, seed=0)
    assert len({each.text for each in samples}) == 3


def test_a_refused_output_is_tried_again(tiny, tmp_path):
    calls = []

    class Fussy(pydantic.BaseModel, extra="forbid"):
        size: Literal["S"]

        @pydantic.field_validator("size")
        @classmethod
        def not_at_first(cls, size):
            calls.append(size)
            if len(calls) in (2, 3):
                raise ValueError("sold out")
            return size

    constraint, log = fg.JsonSchema(Fussy, whitespace="compact"), tmp_path / "log"
    passes, results = shown(tiny, ["A", "B"], constraint, retries=5, log=log)
    assert [each.value.size for each in results] == ["S", "S"]
    statuses = [json.loads(line)["status"] for line in log.read_text().splitlines()]
    assert statuses == ["complete", "invalid", "invalid", "complete"]
    (retry,) = passes[-1]
    assert "\nB<" in retry and '{"size":"S"}<|im_end|>' in retry and "sold out" in retry
    del calls[1:]
    with pytest.raises(fg.ValidationError, match="sold out"):
        generate(*tiny, "A", constraint, retries=1)
    with pytest.raises(fg.UsageError, match="no retries"):
        stream(*tiny, "A", constraint, retries=1)


def test_a_bundle_is_asked_first(tiny, smollm2):
    with concurrent.futures.ThreadPoolExecutor(1) as executor:
        bundle = fg.compile_many([fg.Regex("a")], smollm2, executor=executor)
    assert generate(*tiny, "Hi", fg.Regex("a"), bundle=bundle, bundle_only=True).text == "a"
    with pytest.raises(fg.ConstraintError, match="not in the bundle"):
        generate(*tiny, "Hi", fg.Regex("b"), bundle=bundle, bundle_only=True)
