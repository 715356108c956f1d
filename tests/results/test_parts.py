"""Thought, answer and calls: their fields, their flags, and the events of a stream."""

import json
import random

import pydantic
import pytest
from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide.chat.output.parts import Parts
from fsm_guide.cli.app import app
from fsm_guide.results.events import Announcer
from fsm_guide.results.result import Observation

BYTES = fg.Vocabulary([*(bytes([byte]) for byte in range(256)), None], [256])
BOOKING = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "guests": {"type": "integer", "maximum": 8}},
}
TOOLS = [{"name": name, "parameters": BOOKING} for name in ("book", "book_again")]
ARGUMENTS = '{"name": "Zoë", "guests": 1}'
CALL = f'{{"name": "book", "arguments": {ARGUMENTS}}}'
OTHER = '{"name": "book_again", "arguments": {}}'
HERMES = f"<tool_call>\n{CALL}\n</tool_call>"
AT = "/tool_calls/0/function"


def result_of(constraint, script, ends=True):
    """Spell `script` byte by byte. `~x` says that the model wanted x in place of what follows."""
    guide, observations, wanted = fg.compile(constraint, BYTES).guide(), [], None
    data = iter([*script.encode(), *[256] * ends])
    for token_id in data:
        if token_id == ord("~"):
            wanted = next(data)
            continue
        guide.advance(token_id)
        observations.append(Observation(0.1 if wanted else 0.9, wanted, -1.0))
        wanted = None
    return fg.Result(guide, observations)


def events_of(constraint, text, size=1):
    parts, data = Parts(constraint), text.encode()
    announcer = Announcer(parts)
    for at in range(0, len(data) + size, size):
        parts.feed(data[at : at + size], has_ended=at >= len(data))
        yield from announcer.news()


def test_a_wrong_argument_is_flagged_by_its_pointer_and_a_right_one_is_not():
    tools = fg.ToolCalls(TOOLS, tool_choice="required")
    assert result_of(tools, "~I" + HERMES).flagged == ()
    result = result_of(tools, HERMES.replace("1}", "1~2}"))
    assert result.flagged == (f"{AT}/arguments/guests",)
    assert {pointer: (field.text, field.logprob) for pointer, field in result.fields.items()} == {
        f"{AT}/name": ("book", -4),
        f"{AT}/arguments/name": ('"Zoë"', -6),
        f"{AT}/arguments/guests": ("1", -1),
    }
    assert (result.fields[""].text, result.fields[""].flagged) == (HERMES, False)
    assert result_of(tools, HERMES.replace("book", "b~aook")).flagged == (f"{AT}/name",)
    cut = result_of(tools, HERMES[: HERMES.index("ë")], ends=False)
    assert cut.error.pointer == f"{AT}/arguments/name"


@pytest.mark.parametrize(
    ("form", "script"),
    [
        (
            "qwen3_coder",
            "<tool_call>\n<function=book>\n<parameter=n~xame>\nZoë\n</parameter>\n"
            "<parameter=guests>\n1~2\n</parameter>\n</function>\n</tool_call>",
        ),
        (
            "glm_4_7",
            "<tool_call>book<arg_key>name</arg_key><arg_value>Zoë~\n</arg_value>"
            "<arg_key>guests</arg_key><arg_value>1~2</arg_value></tool_call>",
        ),
        ("llama3", '{"type": "function", "name": "book", "parameters": JSON}'),
        ("mistral_v11", "[TOOL_CALLS]book[CALL_ID]abcdefghi[ARGS]JSON"),
        (
            "kimi_k2",
            "<|tool_calls_section_begin|><|tool_call_begin|>functions.book:0"
            "<|tool_call_argument_begin|>JSON<|tool_call_end|><|tool_calls_section_end|>",
        ),
        (
            "harmony",
            "<|channel|>analysis<|message|>H~im<|end|><|start|>assistant"
            " to=functions.book<|channel|>commentary json<|message|>JSON<|call|>",
        ),
    ],
)
def test_other_formats_have_the_same_fields(form, script):
    script = script.replace("JSON", ARGUMENTS.replace("1}", "1~2}"))
    result = result_of(fg.ToolCalls(TOOLS, format=form), script)
    assert (result.status, result.flagged) == ("complete", (f"{AT}/arguments/guests",))
    assert [field.text.strip('"') for field in result.fields.values()] == ["book", "Zoë", "1"]


def test_an_answer_after_reasoning_has_the_fields_of_a_plain_one():
    schema, answer = fg.JsonSchema(BOOKING), ARGUMENTS.replace("1}", "1~2}")
    result = result_of(fg.Reasoning(schema), '<think>{"a": ~x1}</think>\n\n' + answer)
    assert result.fields == result_of(schema, answer).fields
    assert result.flagged == ("/guests",)
    field = result_of(fg.Reasoning(fg.Choice(["no"])), "So</think>~yno").fields[""]
    assert (field.text, field.wanted, field.logprob) == ("no", "y", -3)


def test_wanting_a_newline_in_place_of_eos_is_no_overruling():
    assert result_of(fg.Choice(["no"]), "no~\n").flagged == ()
    assert result_of(fg.Choice(["no"]), "no~t").flagged == ("",)


def test_an_array_is_flagged_only_for_its_own_length():
    schema = fg.JsonSchema({"type": "array", "maxItems": 1})
    assert result_of(schema, "[~21]").flagged == ("/0",)
    assert result_of(schema, "[1~,]").flagged == ("",)


def test_a_report_files_arguments_under_their_tool(tmp_path):
    result = result_of(fg.ToolCalls(TOOLS), "Yes." + HERMES.replace("1}", "1~2}"))
    fg.ResultLog(tmp_path / "log", values=False).write(result)
    output = CliRunner().invoke(app, ["report", str(tmp_path / "log")]).output
    rows = {line.split()[0]: line.split()[-2] for line in output.splitlines() if " /" in line}
    assert rows == {
        "/content": "0%",
        "/tool_calls/*/name": "0%",
        "/tool_calls/*/book/name": "0%",
        "/tool_calls/*/book/guests": "100%",
    }


def test_an_invalid_result_shows_its_text_and_why(tmp_path):
    class Even(pydantic.BaseModel):
        n: int

        @pydantic.field_validator("n")
        @classmethod
        def even(cls, n):
            raise ValueError(f"{n} is odd")

    result = result_of(fg.JsonSchema(Even), '{"n":777}')
    log, page = tmp_path / "log", tmp_path / "page"
    fg.ResultLog(log).write(result)
    table = CliRunner().invoke(app, ["report", str(log), "--html", str(page)]).output
    for shown in (str(result.error), table):
        assert "777 is odd" in shown and '{"n":777}' in shown
    assert "777 is odd" in page.read_text()
    fg.ResultLog(tmp_path / "bare", values=False).write(result)
    assert "odd" not in (tmp_path / "bare").read_text()


def test_a_line_that_the_first_release_wrote_is_read(tmp_path):
    (tmp_path / "log").write_text(
        '{"format": 1, "schema": "A", "status": "invalid", "n_tokens": 1, "stopped_in": null, '
        '"budget_shaped": false, "fields": [{"path": "", "kept": 0.25, "flagged": true, '
        '"budget_shaped": false, "unknown": false}], "tokens": [["17", 0.25, "x", true]]}\n'
    )
    output = CliRunner().invoke(app, ["report", str(tmp_path / "log")]).output
    assert "0.25" in output and "Invalid: 17" in output and "Damaged" not in output


BOOK, AGAIN = ("call", "book", ARGUMENTS), ("call", "book_again", "{}")


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    ("constraint", "text", "expected"),
    [
        (
            fg.Reasoning(fg.ToolCalls(TOOLS)),
            f"<think>a</b></think>\nI <b>é\n{HERMES}\n{HERMES}Done<",
            [
                ("thought", None, "a</b>"),
                ("answer", None, "I <b>é\n"),
                BOOK,
                BOOK,
                ("answer", None, "Done<"),
            ],
        ),
        (fg.ToolCalls(TOOLS, format="json"), f"[{CALL}, {OTHER}]", [BOOK, AGAIN]),
        (fg.ToolCalls(TOOLS, format="mistral"), f"[TOOL_CALLS] [{OTHER}, {CALL}]", [AGAIN, BOOK]),
        (
            fg.ToolCalls(TOOLS, format="llama3"),
            "<|python_tag|>" + CALL.replace("arguments", "parameters"),
            [BOOK],
        ),
        (
            fg.ToolCalls(TOOLS, format="json", answer=fg.JsonSchema(BOOKING)),
            '{"name": "book"}',
            [("answer", None, '{"name": "book"}')],
        ),
        (
            fg.ToolCalls(TOOLS, format="llama4"),
            '[x] [book(name="(a)"), book_again()]',
            [("answer", None, "[x] "), ("call", "book", 'name="(a)"'), ("call", "book_again", "")],
        ),
        (
            fg.ToolCalls(TOOLS, format="harmony"),
            "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant"
            "<|channel|>final<|message|>Hi<|return|>",
            [("thought", None, "Hm"), ("answer", None, "Hi")],
        ),
        (fg.Regex("a*"), "", [("answer", None, "")]),
    ],
)
def test_each_part_begins_grows_and_ends(constraint, text, expected, size):
    assert result_of(constraint, text).status == "complete"
    seen, is_open = [], False
    for event in events_of(constraint, text, size):
        assert is_open == (event.kind != "begin")
        is_open = event.kind != "end"
        so_far = "" if event.kind == "begin" else seen.pop()[2]
        seen.append((event.part, event.name, so_far + event.text))
    assert (seen, is_open) == (expected, False)


def is_prefix(partial, final):
    if isinstance(partial, dict):
        return isinstance(final, dict) and is_prefix([*partial.items()], [*final.items()])
    if isinstance(partial, tuple):
        return partial[0] == final[0] and is_prefix(partial[1], final[1])
    if isinstance(partial, list) and partial:
        n = len(partial) - 1
        return partial[:n] == final[:n] and is_prefix(partial[n], final[n])
    return final[: len(partial)] == partial if isinstance(partial, str | list) else partial == final


def random_value(rng, depth):
    text = "".join(rng.choices('a"\\\né😀]},:u', k=rng.randrange(4)))
    if not depth or rng.random() < 0.3:
        return rng.choice([text, text, 125, -1.5e-9, True, None])
    members = [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    return rng.choice([members, {f"{text}{i}": each for i, each in enumerate(members)}])


def test_each_partial_value_is_a_prefix_of_the_next():
    rng = random.Random(0)
    for _ in range(200):
        value = random_value(rng, 3)
        text = json.dumps(value, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))
        values = [event.value for event in events_of(fg.JsonSchema(True), text)]
        assert values[-1] == value
        while len(values) > 1 and values[0] is None:
            del values[0]
        assert all(map(is_prefix, values, values[1:])), text
    values = [event.value for event in events_of(fg.JsonSchema(True), '{"a":[12,"b"]}')]
    assert {"a": [12]} in values and {"a": [12, ""]} in values


def test_a_turn_without_tools_waits_for_its_first_text():
    assert result_of(fg.ToolCalls([]), "", ends=False).status == "truncated"


def values_in(value, pointer=""):
    """Yield each value with its pointer, members before what holds them."""
    members = enumerate(value) if isinstance(value, list) else ()
    for key, member in value.items() if isinstance(value, dict) else members:
        yield from values_in(member, f"{pointer}/{key}")
    yield pointer, value


def test_each_field_is_finished_once_and_with_its_final_value():
    rng = random.Random(1)
    for _ in range(100):
        value = random_value(rng, 3)
        text = json.dumps(value, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))
        events = events_of(fg.JsonSchema(True), text, rng.choice([1, 5]))
        assert [each for event in events for each in event.finished.items()] == [*values_in(value)]


def test_a_field_is_finished_as_soon_as_it_is_sure():
    events = [each for each in events_of(fg.JsonSchema(True), '[125,"a"]') if each.finished]
    assert [(each.text, each.finished) for each in events] == [
        (",", {"/0": 125}),
        ('"', {"/1": "a"}),
        ("]", {"": [125, "a"]}),
    ]


@pytest.mark.parametrize(
    ("form", "text", "expected"),
    [
        ("hermes", HERMES, {"/name": "Zoë", "/guests": 1, "": json.loads(ARGUMENTS)}),
        (
            "qwen3_coder",
            "<tool_call>\n<function=book>\n<parameter=name>\nZoë\n</parameter>\n"
            "<parameter=guests>\n1\n</parameter>\n</function>\n</tool_call>",
            {"/name": "Zoë", "/guests": "1"},
        ),
    ],
)
def test_arguments_are_finished_under_the_pointers_of_a_result(form, text, expected):
    events = events_of(fg.Reasoning(fg.ToolCalls(TOOLS, format=form)), "[1]</think>" + text)
    found = [each for event in events for each in event.finished.items()]
    assert found == [(f"{AT}/arguments{at}", value) for at, value in expected.items()]
