"""The benchmark of right answers: its judge, its statistics, its decoding, and resuming."""

import json
import tarfile
from pathlib import Path

import pytest

from benchmarks.accuracy import __main__ as command
from benchmarks.accuracy.judging import is_right
from benchmarks.accuracy.questions import Question, read_questions
from benchmarks.accuracy.report import METHODS, report, sign_test, wilson_interval
from benchmarks.cases import HarnessError

BFCL = Path(__file__).parents[3] / "shared" / "data" / "bfcl.tar.xz"
PROPERTIES = {"city": {"enum": ["New York"]}, "days": {"type": "integer"}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["city"]}
CALL = '<tool_call>\n{"name": "a.go", "arguments": {"city": "New York"}}\n</tool_call>'


def question(name="q", text="Go!", **answer):
    answer = answer or {"ground_truth": [{"a.go": {"city": ["New York"], "days": [1, ""]}}]}
    tools = [{"type": "function", "function": {"name": "a.go", "parameters": SCHEMA}}]
    return Question(name=name, messages=[{"role": "user", "content": text}], tools=tools, **answer)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CALL, True),
        (CALL * 2, True),
        (CALL.replace("}}", "}"), True),
        (CALL.replace("}}", "}}}") + " That's all (I think", True),
        (
            'So: ```json\n[{\n "parameters": {"days": 1.0, "city": "new-york"}, "name": "a.go"}]',
            True,
        ),
        ("{'name': 'a.go', 'city': 'New York', 'days': 1,}", True),
        ('{"name": "a.go", "arguments": "{\\"city\\": \\"New York\\"}"}', True),
        ("print(a.go(city='New York'))", True),
        ("a.go(city='New York', days=true)", False),
        ("a.go(city='New York', days='1')", False),
        ("a.go(city='New York', hours=1)", False),
        ("a.go(days=1)", False),
        ("b.go(city='New York')", False),
        (CALL + CALL.replace("New", "Old"), False),
        (CALL[:50], False),
        ("{" * 300 + "}" * 300, False),
    ],
    ids=lambda each: str(each)[:40],
)
def test_syntax_is_forgiven_and_values_are_not(text, expected):
    assert is_right(question(), text) is expected


def test_plain_calls_are_right_in_any_order():
    calls = [{"name": "f", "arguments": {"a": [{"b": n}]}} for n in (1, 2)]
    assert is_right(question(calls=calls), json.dumps(calls[::-1]))
    assert not is_right(question(calls=calls), json.dumps(calls[:1] * 2))


@pytest.mark.skipif(not BFCL.exists(), reason="needs the shared data")
def test_bfcls_own_answers_are_right():
    questions = read_questions(BFCL, 0)
    texts = (json.dumps([call.model_dump() for call in each.calls]) for each in questions)
    assert len(questions) == 800 and all(map(is_right, questions, texts))


def test_the_statistics():
    assert wilson_interval(40, 100) == pytest.approx((0.3094, 0.4980), abs=1e-4)
    assert (sign_test(0, 0), sign_test(6, 0), sign_test(1, 4)) == (1, 1 / 32, 0.375)


def test_each_lost_answer_is_listed_with_its_cause():
    def written(*texts):
        rest = {"is_cut_off": False, "n_overruled": 0, "refusal": None}
        return {method: {"text": t, **rest} for method, t in zip(METHODS, texts, strict=True)}

    answers = {"a": written(CALL.lower(), "", CALL), "b": written(CALL, "\x1b", CALL)}
    text = report([question("a"), question("b")], answers)
    assert "| fsm_guide against free | 0 | 2 |" in text and "llguidance: none" in text
    assert text.index("schema forbids") < text.index("'b'") < text.index("free calls are valid")
    assert "\x1b" not in text


def test_questions_come_from_a_file_a_folder_or_an_archive(tmp_path):
    file = tmp_path / "q.jsonl"
    file.write_text("\n".join(question(name).model_dump_json() for name in "abcdef"))
    with tarfile.open(tmp_path / "q.tar.xz", "w:xz") as archive:
        archive.add(file, "set/q.jsonl")
    drawn = read_questions(file, 0)
    assert drawn == read_questions(tmp_path, 0) == read_questions(tmp_path / "q.tar.xz", 0)
    assert drawn != read_questions(file, 1)
    file.write_text('\n{"name": "a"}')
    with pytest.raises(HarnessError, match="line 2"):
        read_questions(file, 0)


def test_a_run_equals_separate_ones_and_resumes(tmp_path, smollm2_model, tiny_model, monkeypatch):
    import torch

    from benchmarks.accuracy import decoding
    from fsm_guide import ToolCalls
    from fsm_guide.integrations.transformers import generate

    model, tokenizer = tiny_model(), smollm2_model[1]
    model.save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    questions = [question("a"), question("b", "Go there for a day, please!"), question("c", "Now")]
    (tmp_path / "q.jsonl").write_text("\n".join(each.model_dump_json() for each in questions))
    # A model with random weights calls no tool unless it must.
    monkeypatch.setitem(ToolCalls.__init__.__kwdefaults__, "tool_choice", "required")
    arguments = f"--model {tmp_path} --questions {tmp_path} --results {tmp_path}/r.json".split()
    batches, answer = [], decoding.Decoder.answer
    monkeypatch.setattr(
        decoding.Decoder, "answer", lambda self, new: batches.append(len(new)) or answer(self, new)
    )
    for count in "233":
        assert command.main([*arguments, "--max-new-tokens", "12", "--count", count]) == 0
    assert batches == [2, 1]
    answers = json.loads((tmp_path / "r.json").read_text())["answers"]
    for each in questions:
        tools = ToolCalls(each.tools)
        options = {"max_new_tokens": 12, "skip_forced": False}
        (ours,) = generate(model, tokenizer, [each.messages], tools, **options)
        prompt = torch.tensor([tokenizer.encode(ours.prompt)])
        free = tokenizer.decode(model.generate(prompt, max_new_tokens=12)[0, prompt.shape[1] :])
        texts = [answers[each.name][method]["text"] for method in METHODS]
        assert texts == [free, ours.error.partial_text, free]
        assert answers[each.name]["fsm_guide"]["is_cut_off"]
    with pytest.raises(HarnessError, match="differs in: max_new_tokens"):
        command.main(arguments)
    monkeypatch.setattr(command, "_digest_of_code", lambda: "other")
    with pytest.raises(HarnessError, match="differs in: code"):
        command.main([*arguments, "--max-new-tokens", "12"])
