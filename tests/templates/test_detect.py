"""Formats and thoughts, read from chat templates."""

import os
import types
from pathlib import Path

import pytest
from dialects import DIALECTS, HERMES, JSON, NAMED, each, template, thinking
from naive import accepts, toy_vocabulary

import fsm_guide as fg
from fsm_guide.templates import probes

BYTES = toy_vocabulary()
TOOLS = [{"name": "f", "parameters": {"properties": {"n": {"type": "integer"}}}}]
CALL = '<tool_call>\n{"name": "f", "arguments": {"n": 1}}\n</tool_call>'
PUBLIC = sorted(Path(os.environ.get("CHAT_TEMPLATES", "absent")).rglob("*.jinja"))


@pytest.fixture(scope="module")
def verdict():
    pytest.importorskip("transformers")
    from benchmarks.checks.templates import verdict

    return verdict


@pytest.mark.parametrize("name", DIALECTS)
def test_a_format_is_derived_that_takes_other_calls_and_blocks_wrong_ones(verdict, name):
    assert verdict(DIALECTS[name]) == ("derived", [])


@pytest.mark.skipif(not PUBLIC, reason="needs a folder of templates in CHAT_TEMPLATES")
@pytest.mark.parametrize("path", PUBLIC or [None], ids=lambda path: path and path.name)
def test_no_public_template_gets_a_wrong_format(verdict, path):
    assert verdict(path.read_text("utf-8"))[0] != "wrong"


def test_a_named_format_comes_first_and_a_tokenizer_may_have_several_templates():
    tokenizer = types.SimpleNamespace(chat_template={"default": "", "tool_use": template(**HERMES)})
    assert fg.ToolCalls(TOOLS, format=fg.ToolFormat.detect(tokenizer)) == fg.ToolCalls(TOOLS)


@pytest.mark.parametrize("name", ["xml with types", "python", "counted"])
def test_a_derived_format_is_stored_with_its_index(name, tmp_path):
    tools = fg.ToolCalls(TOOLS, format=fg.ToolFormat.detect(DIALECTS[name]))
    fg.compile(tools, BYTES, cache=None).save(tmp_path / "index")
    stored = fg.Index.load(tmp_path / "index", BYTES).constraint
    assert stored == tools and stored.format == tools.format


def test_what_is_only_the_templates_own_is_not_demanded_of_the_model():
    indented = template(NAMED, "<acts>", "    {{ ',' }}", "{{ '    ' }}</acts>")
    with_notice = indented.replace("<|done|>", "{{ '<|done|>' if not m.tool_calls }}").replace(
        "{% if add_generation_prompt %}",
        "<|from|>system Mind the rules.<|done|>{% if add_generation_prompt %}",
    )
    call = '{"name": "f", "arguments": {}}'
    for source in (indented, with_notice):
        tools = fg.ToolCalls(TOOLS, format=fg.ToolFormat.detect(source), tool_choice="required")
        assert taken(tools, f"<acts>{call},{call}</acts>", f"<acts>{call}    </acts>") == [True] * 2
    assert fg.ChatTemplate(DIALECTS["label"]).answer_start(fg.JsonSchema(bool)) == ""


def test_an_id_that_the_model_writes_is_kept():
    tools = fg.ToolCalls(TOOLS, format=fg.ToolFormat.detect(DIALECTS["id first"]))
    assert tools.parse("<|act|>call_7<|name|>f<|input|>{}")["tool_calls"][0]["id"] == "call_7"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (template("[{{ name }}(" + each("{{ k }}={{ v }}", ", ") + ")]"), r"fn_alpha\(kay_a=Vxv"),
        (template("<act>" + JSON + " {{ name }}</act>"), "such as '<act>"),
        (template("<act>" + NAMED.replace("tojson", "tojson | upper") + "</act>"), "KAY_A"),
        ("{{ raise_exception('No tool_calls.') }}", "fails on a tool call.*No tool_calls"),
        ("{% if %}", "TemplateSyntaxError"),
        ("{{ cycler.__init__.__globals__.os.getcwd() }}", "SecurityError"),
        ("{% macro f() %}{{ f() }}{{ f() }}{% endmacro %}{{ f() }}", "RecursionError"),
    ],
)
def test_what_cannot_be_read_is_refused(source, words):
    with pytest.raises(fg.UsageError, match=f"{words}.*format="):
        fg.ToolFormat.detect(source)


@pytest.mark.parametrize(
    "source",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{{ ('x' * 10**5 * 10**5) | length }}",
        "{{ 'x' | center(10**10) | length }}",
        "{% for a in range(99999) %}many{% endfor %}",
    ],
)
def test_a_template_has_bounds(source, monkeypatch):
    monkeypatch.setitem(probes.BOUNDS, "seconds", 1)
    with pytest.raises(fg.LimitError, match="too costly"):
        fg.ToolFormat.detect(source)


SWITCH = "{{ '<t>\\n' if mode == 'open' else '<t>\\n</t>\\n\\n' if mode == 'closed' }}"
THINKER = template(**HERMES, thought=thinking("<t>\n", "\n</t>\n\n"), prompt=SWITCH)


def taken(constraint, *texts):
    index = fg.compile(constraint, BYTES, cache=None)
    return [accepts(index, text) for text in texts]


@pytest.mark.parametrize(
    ("mode", "expected", "start"),
    [
        ("open", [False, True, True], "\n</t>\n\n"),
        ("closed", [True, False, False], ""),
        ("neither", [True, False, True], ""),
    ],
)
def test_the_prompt_decides_whether_a_thought_comes(mode, expected, start):
    chat = fg.ChatTemplate(THINKER, mode=mode)
    assert chat.thought_markers == ("<t>", "</t>")
    texts = ["true", "Hm.</t>true", "<t>Hm.</t>\n\ntrue"]
    assert taken(chat.adapt(fg.Reasoning(bool)), *texts) == expected
    assert chat.adapt(plain := fg.JsonSchema(bool)) is plain
    assert chat.answer_start(plain) == start
    assert chat.answer_start(fg.Regex("(?s).*</t>true")) == ""
    assert chat.adapt(fg.Reasoning(bool), "<|from|>assistant\n<t></t>") == plain


@pytest.mark.parametrize(
    ("source", "markers"),
    [
        (template("", prompt="<think>"), ("<think>", "</think>")),
        (template("", answer="{{ m.content.split('[/THINK]')[-1] }}"), ("[THINK]", "[/THINK]")),
        (DIALECTS["opened reply"], ("<|in|>think<|to|>", "<|out|>think<|to|><|in|>reply<|to|>")),
        (template(""), None),
    ],
    ids=["only opened", "only taken out", "in words", "none"],
)
def test_the_markers_of_thought(source, markers):
    assert fg.ChatTemplate(source).thought_markers == markers


def test_free_text_may_start_with_a_thought_and_given_markers_stay():
    chat = fg.ChatTemplate(THINKER, mode="neither")
    adapted = chat.adapt(fg.ToolCalls(TOOLS))
    assert adapted.split(f"<t>Hm.</t>\n{CALL}") == ("Hm.", CALL)
    assert adapted.split("Hello") == ("", "Hello")
    own = fg.Reasoning(bool, begin="[", end="]", max_tokens=3)
    assert chat.adapt(own) == own


def test_an_answer_with_markers_of_its_own():
    chat = fg.ChatTemplate(DIALECTS["channels"])
    assert chat.answer_start(fg.JsonSchema(bool)) == "<|to|>user<|body|>"
    assert chat.answer_start(fg.Regex(r"<\|to\|>user<\|body\|>yes")) == ""
    text = "<|to|>self<|body|>Hm.<|next|><|to|>user<|body|>true"
    tools = chat.adapt(fg.Reasoning(fg.ToolCalls([], answer=bool)))
    for constraint in (chat.adapt(fg.Reasoning(bool)), tools):
        assert taken(constraint, text, text + "!", "true") == [True, False, False]
    assert tools.parse(text) == {"role": "assistant", "content": "true", "reasoning": "Hm."}


def test_a_constraint_that_does_not_fit_is_reported():
    chat = fg.ChatTemplate(THINKER, mode="closed")
    chat.check(fg.ToolCalls(TOOLS, format="hermes"))
    with pytest.warns(fg.FsmGuideWarning, match="'mistral', is not that of the chat template"):
        chat.check(fg.ToolCalls(TOOLS, format="mistral"))
    with pytest.warns(fg.FsmGuideWarning, match="has closed the thought"):
        chat.check(fg.Reasoning(bool, end="</t>"))


@pytest.mark.model
def test_generate_follows_the_template(tiny_model, smollm2_model):
    from fsm_guide.integrations.transformers import generate

    def run(constraint, source, **variables):
        variables["chat_template"] = source
        pair = tiny_model(), smollm2_model[1]
        return generate(*pair, "Go", constraint, chat_template_kwargs=variables, max_tokens=80)

    def ping():
        """Say that you are there."""

    tools = fg.ToolCalls([ping], tool_choice="required", parallel=False)
    result = run(tools, DIALECTS["name outside"])
    assert result.text.strip().startswith("<act=ping>") and "<act=ping>" in result.prompt
    assert [call.name for call in tools.calls(result.value)] == ["ping"]
    with pytest.warns(fg.FsmGuideWarning, match="'json', is not that"):
        run(fg.ToolCalls([ping], format="json"), DIALECTS["name outside"])
    thinking = fg.Reasoning(bool, max_tokens=2)
    assert run(thinking, THINKER, mode="closed").text in ("true", "false")
    assert "</t>" in run(thinking, THINKER, mode="open").text
    assert run(bool, THINKER, mode="open").prompt.endswith("</t>\n\n")
    with pytest.warns(fg.FsmGuideWarning, match="'hermes', is not that"):
        index = fg.compile(tools, fg.Vocabulary.from_pretrained(smollm2_model[1]))
        run(index, DIALECTS["name outside"])
