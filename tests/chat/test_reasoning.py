"""Thought and then an answer, with and without a cap."""

import random

import numpy as np
import pytest
from naive import accepts, after, assert_mask_is_walk, toy_vocabulary

import fsm_guide as fg

PIECES = ["<think>", "</think>", "</", "think", ">\n\n", ".</", ">y", "é", b"a\xe2", b"\x82\xac"]
PLAIN = toy_vocabulary(*PIECES[2:])
SPECIAL = toy_vocabulary(*PIECES, special_tokens={"<think>": 258, "</think>": 259})
BEGIN, END = 258, 259
ANSWER = fg.Choice(["yes", "no"])


def compiled(vocabulary, answer=ANSWER, **options):
    return fg.compile(fg.Reasoning(answer, **options), vocabulary, cache=None)


@pytest.mark.parametrize("vocabulary", [PLAIN, SPECIAL])
def test_markers_as_text(vocabulary):
    index = compiled(vocabulary)
    valid = ["<think>\nno</think>\n\nyes", "é </thin <</think>no", "</think> no"]
    invalid = ["yes", "<think>a", "a</think>", "a</think>b</think>yes", "</think>\n\n\nyes"]
    assert [text for text in valid + invalid if accepts(index, text)] == valid
    assert index.constraint.split(valid[0]) == ("no", "yes")
    with pytest.raises(fg.ValidationError, match="no </think>"):
        index.constraint.split("a")


def test_markers_as_special_tokens():
    index, thought, answer = compiled(SPECIAL), SPECIAL.encode("a<"), SPECIAL.encode("\nno")
    for opening in ([], [BEGIN]):
        tokens = [*opening, *thought, END, *answer, 0]
        assert index.guide().validate_tokens(tokens) == len(tokens)
        assert index.constraint.split(tokens, SPECIAL) == ("a<", "no")
    assert index.guide().validate_tokens([BEGIN, BEGIN]) == 1
    assert {0, 1, BEGIN}.isdisjoint(assert_mask_is_walk(after(index, "a")))


@pytest.mark.parametrize("vocabulary", [PLAIN, SPECIAL])
@pytest.mark.parametrize("cap", [0, 1, 4])
def test_the_cap_ends_every_thought(vocabulary, cap):
    index, rng = compiled(vocabulary, max_tokens=cap), random.Random(cap)
    free = compiled(vocabulary)
    for _ in range(25):
        guide, twin = index.guide(), free.guide()
        while not guide.is_finished:
            allowed = assert_mask_is_walk(guide)
            text = b"".join(vocabulary.tokens[t] or b"</think>" * (t == END) for t in guide.tokens)
            if len(guide.tokens) < cap or b"</think>" in text:
                assert allowed == twin.allowed_tokens().tolist()
            else:
                assert len(guide.tokens) < cap + 3 + len("</think>")
            token = rng.choice([t for t in allowed if t > 257 and rng.random() < 0.5] or allowed)
            guide.advance(token)
            twin.advance(token)
            if rng.random() < 0.2:
                guide = guide.fork()
                guide.rollback(n := rng.randint(0, min(2, len(guide.tokens))))
                twin.rollback(n)
        assert index.constraint.split(guide.tokens, vocabulary)[1] in ("yes", "no")


def test_at_the_cap(tmp_path):
    compiled(SPECIAL, max_tokens=2).save(tmp_path / "capped.index")
    guide = after(fg.Index.load(tmp_path / "capped.index", SPECIAL), "a<")
    assert guide.allowed_tokens().tolist() == [END]
    with pytest.raises(fg.TokenError, match="had its 2 tokens"):
        guide.advance(SPECIAL.encode("a")[0])
    bitmask = fg.allocate_bitmask(2, len(SPECIAL) + 64)
    fg.fill_bitmasks([None, guide], bitmask)
    assert np.flatnonzero(np.unpackbits(bitmask[1].view(np.uint8), bitorder="little")) == [END]
    fg.advance_guides([None, guide], [0, END])
    assert guide.validate_tokens([*SPECIAL.encode("yes"), 0]) == 4
    assert after(compiled(PLAIN, max_tokens=2), "a</").forced_bytes() == b"think>"


def test_a_cap_need_not_be_outermost():
    guide = after(compiled(SPECIAL, fg.Reasoning(ANSWER, max_tokens=2)), "long thought</think>ab")
    assert guide.allowed_tokens().tolist() == [END]


def test_the_last_token_of_a_thought_may_leave_a_character_open():
    guide = compiled(SPECIAL, max_tokens=1).guide()
    guide.advance(SPECIAL.tokens.index(b"a\xe2"))
    assert all(0x80 <= SPECIAL.tokens[token][0] < 0xC0 for token in assert_mask_is_walk(guide))
    guide.advance(SPECIAL.tokens.index(b"\x82\xac"))
    assert assert_mask_is_walk(guide) == [END]


def test_markers_of_several_tokens():
    begin, end = "<think>thought\n", "</think>final<think>"
    index = compiled(SPECIAL, begin=begin, end=end, max_tokens=4)
    guide = index.guide()
    for token in (BEGIN, *SPECIAL.encode("thought\nab<")):
        guide.advance(token)
    while not guide.is_finished:
        guide.advance(assert_mask_is_walk(guide)[-1])
    assert [token for token in guide.tokens if token in (BEGIN, END)] == [BEGIN, END, BEGIN]
    assert index.constraint.split(guide.tokens, SPECIAL) == ("ab<", "yes")


def test_thought_before_tool_calls():
    tools = fg.ToolCalls([{"name": "now"}], tool_choice="required")
    index = compiled(PLAIN, tools, begin="[THINK]", end="[/THINK]")
    call = '<tool_call>\n{"name": "now", "arguments": {}}\n</tool_call>'
    text = f"[THINK]Use <tool_call>.[/THINK]\n{call}"
    assert accepts(index, text)
    assert (
        tools.parse(index.constraint.split(text)[1])["tool_calls"][0]["function"]["name"] == "now"
    )


@pytest.mark.parametrize(
    ("answer", "options"),
    [
        (["yes", "no"], {}),
        (ANSWER, {"end": ""}),
        (ANSWER, {"max_tokens": -1}),
    ],
)
def test_errors(answer, options):
    with pytest.raises(fg.UsageError):
        fg.Reasoning(answer, **options)


@pytest.mark.parametrize("answer", [bool, {"type": "boolean"}])
def test_a_type_or_a_schema_stands_for_its_json(answer):
    assert fg.Reasoning(answer) == fg.Reasoning(fg.JsonSchema(answer))
