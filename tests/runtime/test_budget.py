"""Under a token budget, every walk ends in time with valid text."""

import json
import random
import re

import jsonschema
import pytest
from naive import toy_vocabulary, walked_tokens

import fsm_guide as fg

TOY = toy_vocabulary(
    *['{"', '":', '":"', '","', '"}', '"]', "},", "]}", "[]", "{}", ", ", "null", "true", "name"],
    *["aa", "aaaa", "ab", "12", "100", "é", "éé", b"a\xc3", "\\n", "\n  ", "((", "))", "x)"],
)
STRING = {"type": "string"}
SCHEMAS = {
    "any": {},
    "record": {
        "type": "object",
        "properties": {"name": STRING, "age": {"type": "integer", "minimum": 100}, "z": STRING},
        "required": ["name", "age"],
    },
    "long string": {"type": "array", "items": {**STRING, "minLength": 9, "maxLength": 12}},
    "pattern and bounds": {**STRING, "pattern": "^(a+é|b{5})$", "minLength": 3, "maxLength": 5},
    "many items": {"type": "array", "items": {"type": "integer"}, "minItems": 4, "maxItems": 9},
    "contains": {"type": "array", "contains": {"const": "name"}, "minContains": 2},
    "unique": {
        "type": "array", "uniqueItems": True, "minItems": 3, "items": {"enum": [1, 2, 3, "aa"]},
    },
    "fresh keys": {"type": "object", "minProperties": 3, "additionalProperties": {"type": "null"}},
    "few fresh keys": {
        "type": "object", "minProperties": 2, "propertyNames": {"pattern": "^[ab]$"},
    },
    "recursion": {
        "type": "object", "required": ["k"],
        "properties": {"k": {"type": "array", "items": {"$ref": "#"}}},
    },
    "union": {"anyOf": [
        {"type": "object", "properties": {"a": STRING}, "required": ["a", "name"]},
        {"type": "object", "properties": {"a": {"minItems": 2}}, "required": ["a"]},
    ]},
    "date": {**STRING, "format": "date"},
}  # fmt: skip


def smallest_budget(index):
    for n in range(1, 200):
        try:
            index.guide(max_tokens=n)
        except fg.LimitError:
            continue
        return n


def stubborn_walk(index, n, rng, check_masks=False):
    """Take EOS only when nothing else is allowed. Return the guide."""
    guide, ends = index.guide(max_tokens=n), index.vocabulary.eos_token_ids
    while not guide.is_finished:
        allowed = guide.allowed_tokens().tolist()
        if check_masks:
            assert allowed == walked_tokens(guide)
        guide.advance(rng.choice([token for token in allowed if token not in ends] or allowed))
    assert len(guide.tokens) <= n
    return guide


def texts(index, seed=0):
    rng, least = random.Random(seed), smallest_budget(index)
    for i, n in enumerate([least, least + 1, least + 3, least + 10, least + 10, least + 40]):
        guide = stubborn_walk(index, n, rng, check_masks=i in (2, 3))
        yield index.vocabulary.decode(guide.tokens).decode()


@pytest.mark.parametrize("key_order", ["declared", "any"])
@pytest.mark.parametrize("name", SCHEMAS)
def test_schemas_end_in_time(name, key_order):
    index = fg.compile(fg.JsonSchema(SCHEMAS[name], key_order=key_order), TOY, cache=None)
    for text in texts(index):
        jsonschema.validate(
            json.loads(text), SCHEMAS[name], format_checker=jsonschema.FormatChecker()
        )


@pytest.mark.parametrize("pattern", [r"a*b{6}", r"(ab|é)+\d{3}", r".*name", r"", r"[^a]{4,}"])
def test_regexes_end_in_time(pattern):
    for text in texts(fg.compile(fg.Regex(pattern), TOY, cache=None)):
        assert re.fullmatch(pattern, text, re.ASCII)


@pytest.mark.parametrize(
    "source",
    [
        'start: "(" start ")" | "x"',
        'start: start "-" start | "(" start ")" | "x"',
        'start: a\na: b "x" | "name"\nb: a "(" a ")" | a',
    ],
)
def test_grammars_end_in_time(source):
    import lark

    for text in texts(fg.compile(fg.Grammar(source), TOY, cache=None)):
        lark.Lark(source).parse(text)


def test_a_thought_ends_in_time_for_the_answer():
    index = fg.compile(fg.Reasoning(fg.Choice(["true"])), TOY, cache=None)
    for text in texts(index):
        assert re.search(r"</think>\s*true$", text)


def test_a_capped_thought_takes_no_budget():
    index = fg.compile(fg.Reasoning(fg.Choice(["a"]), max_tokens=3), TOY, cache=None)
    with pytest.raises(fg.UsageError, match="Drop one"):
        index.guide(max_tokens=20)


@pytest.mark.parametrize("name", ["smollm2", "tekken", "mistral"])
def test_the_budget_counts_tokens_as_the_tokenizer_writes_them(name, request):
    vocabulary = request.getfixturevalue(name)
    schema = {
        "type": "object",
        "properties": {"description": STRING, "priority": {"enum": ["critical", "lowest"]}},
        "required": ["description", "priority"],
    }
    index = fg.compile(fg.JsonSchema(schema), vocabulary, cache=None)
    n = len(vocabulary.encode('{"description":"","priority":"lowest"}')) + 1
    assert smallest_budget(index) <= n
    for budget in (n, n + 12):
        guide = stubborn_walk(index, budget, random.Random(0))
        jsonschema.validate(json.loads(vocabulary.decode(guide.tokens)), schema)


def test_the_fewest_tokens_need_not_be_the_fewest_bytes():
    index = fg.compile(fg.Choice(["xyz", "aaaa"]), TOY, cache=None)
    assert smallest_budget(index) == 2


def test_a_budget_that_is_too_small_is_refused_at_the_start():
    index = fg.compile(fg.Regex("x{5}"), TOY, cache=None)
    with pytest.raises(fg.LimitError, match="takes 6 tokens"):
        index.guide(max_tokens=5)


def test_an_ending_that_is_too_long_to_plan_is_refused(monkeypatch):
    monkeypatch.setattr("fsm_guide.runtime.budget.endings._MAX_EFFORT", 1000)
    index = fg.compile(fg.JsonSchema({"type": "array", "minItems": 10**6}), TOY, cache=None)
    with pytest.raises(fg.LimitError, match="too long to plan"):
        index.guide(max_tokens=50)


def test_planning_has_a_time_limit(monkeypatch):
    monkeypatch.setattr("fsm_guide.runtime.budgeted._MAX_SECONDS", -1)
    index = fg.compile(fg.Regex("x{5}"), TOY, cache=None)
    with pytest.raises(fg.LimitError, match="takes 6 tokens"):
        index.guide(max_tokens=5)
    with pytest.raises(fg.LimitError, match="too long to plan"):
        index.guide(max_tokens=6).allowed_tokens()


@pytest.mark.parametrize("budget", [0, -1, 2.5, "9", True])
def test_a_budget_is_a_positive_integer(budget):
    with pytest.raises(fg.UsageError, match="max_tokens"):
        fg.compile(fg.Regex("x"), TOY, cache=None).guide(max_tokens=budget)


def test_a_roomy_budget_changes_no_mask():
    index = fg.compile(fg.JsonSchema(SCHEMAS["record"]), TOY, cache=None)
    plain, budgeted = index.guide(), index.guide(max_tokens=200)
    for token in TOY.encode('{"name": "aé", "age": 120, "other": [1]}'):
        assert budgeted.allowed_tokens().tolist() == plain.allowed_tokens().tolist()
        plain.advance(token)
        budgeted.advance(token)
    assert budgeted.budget_shaped == plain.budget_shaped == []


def test_shaped_positions_follow_rollback_and_fork():
    index = fg.compile(fg.Regex("x*y"), TOY, cache=None)
    guide, (x, y) = index.guide(max_tokens=4), TOY.encode("xy")
    for token in (x, x):
        assert guide.allowed_tokens().tolist() == [x, y]
        guide.advance(token)
    assert guide.allowed_tokens().tolist() == [y]
    with pytest.raises(fg.TokenError, match="max_tokens=4"):
        guide.advance(x)
    guide.advance(y)
    twin = guide.fork()
    guide.rollback(2)
    assert (guide.budget_shaped, twin.budget_shaped) == ([], [2])
    assert guide.validate_tokens([x, x, y]) == 1
    assert twin.allowed_tokens().tolist() == [0]


def test_budgeted_guides_work_in_a_batch():
    index = fg.compile(fg.Regex("x*y"), TOY, cache=None)
    guides, (x, y) = [index.guide(max_tokens=2), index.guide()], TOY.encode("xy")
    bitmask = fg.allocate_bitmask(2, len(TOY))
    fg.fill_bitmasks(guides, bitmask)
    assert [int(row[x // 32]) >> x % 32 & 1 for row in bitmask] == [0, 1]
    fg.advance_guides(guides, [y, x])
    assert [guide.is_accepting for guide in guides] == [True, False]
