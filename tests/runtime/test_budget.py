"""Under a token budget, every walk ends in time with valid text."""

import json
import random
import re

import jsonschema
import pytest
from naive import toy_vocabulary, walked_tokens

import fsm_guide as fg
from fsm_guide.runtime.budget.planner import Planner, Scout, planner_for
from fsm_guide.runtime.budget.splitting import Splitter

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
    for i, n in enumerate([least, least + 1, least + 3, least + 10, least + 40, least + 160]):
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


@pytest.mark.parametrize("special", [False, True])
@pytest.mark.parametrize("cap", [0, 3, 30])
def test_a_budget_combines_with_a_cap_on_thought(cap, special):
    tokens = [*TOY.tokens, b"k>true", b"</thi"]
    vocabulary = fg.Vocabulary(tokens, [0], special_tokens={"</think>": 1} if special else {})
    index = fg.compile(fg.Reasoning(fg.Choice(["true"]), max_tokens=cap), vocabulary, cache=None)
    least, rng = smallest_budget(index), random.Random(cap)
    for n in (least, least + 1, least + 4, least + 20, 150):
        guide = stubborn_walk(index, n, rng, check_masks=n < 30)
        spelt = [b"</think>" if token == 1 else tokens[token] for token in guide.tokens[:-1]]
        assert re.search(rb"</think>\s*true$", b"".join(spelt))
        assert b"</think>" in b"".join(spelt[: cap + 3 + len("</think>")])


@pytest.mark.parametrize(
    "content",
    [
        {"type": "any_text", "max_tokens": 3},
        {"type": "exclude_token", "exclude_tokens": ["a", "0"]},
    ],
)
def test_a_budget_combines_with_a_tag_that_counts_tokens(content):
    tag = {"type": "tag", "begin": "(", "content": content, "end": ")"}
    repeat = {"type": "repeat", "content": tag, "min": 2, "max": 30}
    for text in texts(fg.compile(fg.StructuralTag({"format": repeat}), TOY, cache=None)):
        assert re.fullmatch(r"(\(.{0,18}\)){2,30}", text, re.DOTALL)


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


@pytest.mark.parametrize(("kind", "least"), [("integer", 142), ("number", 142), ("string", 152)])
def test_distinct_items_are_as_short_as_they_can_be(kind, least):
    schema = {"type": "array", "items": {"type": kind}, "uniqueItems": True, "minItems": 50}
    index = fg.compile(fg.JsonSchema(schema), TOY, cache=None)
    plan = planner_for(index._program).plan(Scout(index.guide()))
    assert len(plan) < least and index.guide(max_tokens=least).validate_tokens(plan[:9]) == 9
    jsonschema.validate(json.loads(TOY.decode(plan)), schema)


def test_a_mask_over_unique_strings_is_what_advance_takes(smollm2):
    schema = {"type": "array", "items": STRING, "uniqueItems": True, "minItems": 15}
    index = fg.compile(fg.JsonSchema(schema), smollm2, cache=None)
    guide = stubborn_walk(index, 256, random.Random(0))
    jsonschema.validate(json.loads(smollm2.decode(guide.tokens)), schema)


def test_the_fewest_tokens_need_not_be_the_fewest_bytes():
    index = fg.compile(fg.Choice(["xyz", "aaaa"]), TOY, cache=None)
    assert smallest_budget(index) == 2


def test_a_budget_that_is_too_small_is_refused_at_the_start():
    index = fg.compile(fg.Regex("x{5}"), TOY, cache=None)
    with pytest.raises(fg.LimitError, match="takes 6 tokens"):
        index.guide(max_tokens=5)


def test_an_ending_that_is_too_long_to_plan_is_refused():
    index = fg.compile(fg.JsonSchema({"type": "array", "minItems": 10**7}), TOY, cache=None)
    for budget in (50, 5000):
        with pytest.raises(fg.LimitError, match="too long to plan"):
            index.guide(max_tokens=budget)


@pytest.mark.parametrize("budget", [20, 400])
def test_a_member_that_is_too_long_to_plan_is_only_forbidden(budget):
    schema = {"properties": {"a": {"type": "array", "minItems": 10**7}}, "type": "object"}
    guide = fg.compile(fg.JsonSchema(schema), TOY, cache=None).guide(max_tokens=budget)
    assert guide.validate_tokens(TOY.encode('{"a":[')) < len(TOY.encode('{"a":['))
    assert guide.validate_tokens(TOY.encode('{"ab":1}')) == len(TOY.encode('{"ab":1}'))


@pytest.mark.parametrize("limit", ["planner._MAX_EFFORT", "completions._MAX_EFFORT"])
def test_a_guide_that_finds_no_other_plan_keeps_to_its_own(limit, monkeypatch):
    guide = fg.compile(fg.JsonSchema(SCHEMAS["union"]), TOY, cache=None).guide(max_tokens=30)
    monkeypatch.setattr(f"fsm_guide.runtime.budget.{limit}", -1)
    while not guide.is_finished:
        guide.advance(guide.allowed_tokens()[-1])
    jsonschema.validate(json.loads(TOY.decode(guide.tokens)), SCHEMAS["union"])


DEMANDING = {
    "minLength": {"properties": {"a": {**STRING, "minLength": 500}}, "required": ["a"]},
    "both lengths": {**STRING, "minLength": 300, "maxLength": 300, "pattern": "^(a+|é+)$"},
    "minItems": {"type": "array", "items": SCHEMAS["record"], "minItems": 12},
    "keys": {"properties": (KEYS := {f"key{i}": STRING for i in range(25)}), "required": [*KEYS]},
    "conditions": {
        "properties": KEYS, "additionalProperties": False,
        "dependentRequired": {f"key{i}": [f"key{i + 12}"] for i in range(12)},
    },
}  # fmt: skip


@pytest.mark.parametrize("key_order", ["declared", "any"])
@pytest.mark.parametrize("name", [*SCHEMAS, *DEMANDING])
def test_endings_are_what_the_step_takes_and_fit_their_estimate(name, key_order):
    schema = {"type": "object", **DEMANDING[name]} if name in DEMANDING else SCHEMAS[name]
    index = fg.compile(fg.JsonSchema(schema, key_order=key_order), TOY, cache=None)
    planner, rng = planner_for(index._program), random.Random(name)
    marks = [token for token, text in enumerate(TOY.tokens) if text and text[0] in b'{}[]",:']
    for _ in range(3):
        scout, needs = Scout(guide := index.guide()), {}
        while not guide.is_finished and len(guide.tokens) < 60:
            estimate = planner.estimate(guide, needs)
            allowed = guide.allowed_tokens().tolist()
            guide.advance(rng.choice(rng.choice([allowed, [*set(allowed) & {*marks}] or allowed])))
            plan = planner.plan(scout)
            assert guide.validate_tokens([*plan, 0]) == len(plan) + 1
            assert len(TOY.decode(plan)) <= estimate


@pytest.mark.parametrize("name", DEMANDING)
def test_a_roomy_budget_plans_only_near_its_end(name, monkeypatch):
    schema = {"type": "object", **DEMANDING[name]}
    index = fg.compile(fg.JsonSchema(schema, key_order="any"), TOY, cache=None)
    with monkeypatch.context() as patch:
        patch.setattr(Planner, "plan", None)
        guide, plain, rng = index.guide(max_tokens=4200), index.guide(), random.Random(0)
        while len(guide.tokens) < 200 and not guide.is_finished:
            allowed = guide.allowed_tokens().tolist()
            assert allowed == plain.allowed_tokens().tolist()
            guide.advance(token := rng.choice(allowed))
            plain.advance(token)
    guide = stubborn_walk(index, 700, rng)
    jsonschema.validate(json.loads(TOY.decode(guide.tokens)), schema)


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


def test_a_long_ending_is_split_into_the_fewest_tokens():
    rng, splitter = random.Random(0), Splitter(TOY)
    for size in range(0, 900, 37):
        text = "".join(rng.choices(['{"', "aa", "a", '","', "é", "name", "\n"], k=size)).encode()
        plan = splitter.split(text)
        assert TOY.decode(plan) == text and len(plan) == len(TOY.encode(text.decode()))
