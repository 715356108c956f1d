"""Structural tags, in both request shapes."""

import itertools
import random
import re

import pytest
from naive import accepts, after, assert_mask_is_walk, check_every_configuration, toy_vocabulary

import fsm_guide as fg

SPECIALS = {"<eos>": 0, "<|call|>": 258, "<|end|>": 259}
WORDS = toy_vocabulary(
    *["<|call|>", "<|end|>", "so<f", "=a>{", "}</", "f>ok", "><f=", "<f=b>", "é<"],
    special_tokens=SPECIALS,
)
CALL, END = 258, 259
ABC = toy_vocabulary("ab", "ba", "aab", "c1", "1c", "b1", singles="abc12")
NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def compiled(node, vocabulary=WORDS):
    spec = {"type": "structural_tag", "format": node}
    return fg.compile(fg.StructuralTag(spec), vocabulary, cache=None)


def takes(index, *pieces):
    tokens = [t for p in pieces for t in (WORDS.encode(p) if isinstance(p, str) else [p])]
    return index.guide().validate_tokens([*tokens, 0]) == len(tokens) + 1


def const(value):
    return {"type": "const_string", "value": value}


def tag(begin, content, end):
    return {"type": "tag", "begin": begin, "content": content, "end": end}


def json_body(schema, **options):
    return {"type": "json_schema", "json_schema": schema, **options}


def sequence(*elements):
    return {"type": "sequence", "elements": elements}


def triggered(triggers, tags, **options):
    return {"type": "triggered_tags", "triggers": triggers, "tags": tags, **options}


ANY = {"type": "any_text"}
TAGS = [tag("<f=a>", json_body(NUMBER), "</f>"), tag("<f=b>", const("x"), "</f>")]
F_A, F_B = '<f=a>{"n": 1}</f>', "<f=b>x</f>"


def test_both_shapes_mean_the_same():
    structures = [{"begin": "<f=a>", "schema": NUMBER, "end": "</f>"}]
    old = fg.StructuralTag(
        {"type": "structural_tag", "structures": structures, "triggers": ["<f="]}
    )
    for index in (fg.compile(old, WORDS, cache=None), compiled(triggered(["<f="], TAGS[:1]))):
        assert all(accepts(index, text) for text in ["", "é<f", f"so{F_A}ok{F_A}{F_A}<", f"<{F_A}"])
        assert not any(accepts(index, text) for text in ["<f=", "<f=c>", "<f=a>{}</f>", F_A[:-1]])
        assert check_every_configuration(index, 5) > 20


@pytest.mark.parametrize(
    ("node", "valid", "invalid"),
    [
        (triggered(["<f"], TAGS, at_least_one=True), [F_B, f"{F_A} {F_B}."], ["", f" {F_B}"]),
        (triggered(["<f"], TAGS, stop_after_first=True), ["hi", f"hi{F_B}"], [f"{F_B}."]),
        (triggered(["<f"], TAGS, excludes=["no", "<"]), ["n o", F_B], ["a no", "<g"]),
        (tag("<t>", ANY, ["</t>", "."]), ["<t></t>", "<t>a</."], ["<t>a", "<t></t></t>", "<t>.."]),
        (tag("", triggered(["<f"], TAGS), "!"), [f"a{F_B}!", "!"], ["a!b!", F_B]),
        (tag("[", sequence(ANY, const("=1")), "]"), ["[a=b=1]"], ["[]=1]", "[a]"]),
        (tag("[", ANY, ""), ["[", "[a]"], [""]),
        (sequence({**ANY, "excludes": ["ab"]}, const("ab")), ["aab"], ["abab", "a"]),
        (tag("", const("a"), ["", "b", "bc", "b"]), ["a", "ab", "abc"], ["ac"]),
        (
            {"type": "tags_with_separator", "tags": TAGS, "separator": ","},
            ["", F_A, f"{F_B},{F_A}"],
            [F_B + F_B, f"{F_B},", f" {F_B}"],
        ),
        (
            {"type": "dispatch", "rules": [["x:", const("1")], ["y:", const("2")]], "loop": False},
            ["", "ax:1", "y:2"],
            ["x:2", "x:1a"],
        ),
        ({"type": "or", "elements": [const(""), const("a"), const("ab")]}, ["", "a", "ab"], ["b"]),
        ({"type": "repeat", "min": 2, "max": 3, "content": const("a")},
         ["aa", "aaa"], ["a", "aaaa"]),
        ({"type": "plus", "content": {"type": "regex", "pattern": "a?b?"}}, ["", "bba"], ["c"]),
        ({"type": "star", "content": json_body(NUMBER)}, ["", '{"n":1}{"n":2}'], ["{}"]),
        ({"type": "optional", "content": {"type": "grammar", "grammar": 'root ::= "(" root? ")"'}},
         ["", "(())"], ["()()"]),
        (json_body({"required": ["a", "b"]}, any_order=True, max_whitespace_cnt=0),
         ['{"b":1,"a":2}'], ['{"b": 1,"a":2}']),
    ],
)  # fmt: skip
def test_nodes(node, valid, invalid):
    index = compiled(node)
    assert [text for text in valid + invalid if accepts(index, text)] == valid
    for text in valid:
        guide = index.guide()
        for token in WORDS.encode(text):
            assert_mask_is_walk(guide)
            guide.advance(token)


def fits(text, triggers, tags):
    """The slow twin: at the first complete trigger, a tag that holds a whole trigger must run."""
    ends = (n for n in range(len(text) + 1) if text[:n].endswith(triggers))
    if (fired := next(ends, None)) is None:
        return True
    last_start = max(fired - len(each) for each in triggers if text[:fired].endswith(each))
    return any(
        text.startswith(whole, start) and fits(text[start + len(whole) :], triggers, tags)
        for start in range(last_start + 1)
        for whole in tags
        if start + len(whole) > fired
    )


def test_overlapping_triggers_against_a_search():
    rng = random.Random(0)
    texts = ["".join(each) for n in range(6) for each in itertools.product("ab1", repeat=n)]
    for _ in range(40):
        triggers = [
            "".join(rng.choices("ab", k=rng.randint(1, 3))) for _ in range(rng.randint(1, 3))
        ]
        begins = [each + rng.choice(["", "a", "b"]) for each in rng.choices(triggers, k=3)]
        index = compiled(triggered(triggers, [tag(b, const("1"), "") for b in begins]), ABC)
        wholes = [begin + "1" for begin in begins]
        wrong = [t for t in texts if accepts(index, t) != fits(t, tuple(triggers), wholes)]
        assert not wrong, (triggers, begins)
        check_every_configuration(index, 4)


def test_special_tokens_as_triggers_and_ends():
    index = compiled(triggered(["<|call|>"], [tag("<|call|>f", json_body(NUMBER), "<|end|>")]))
    assert takes(index, "a<", CALL, 'f{"n":1}', END, "b")
    assert takes(index, '<|call|>f{"n":1}<|end|>')
    assert not any(takes(index, *each) for each in ([CALL], ["<|call|>g"], [END], [1]))
    guide = index.guide()
    for token in [*WORDS.encode("a<|"), CALL, *WORDS.encode('f{"n":1}'), END]:
        assert token in assert_mask_is_walk(guide)
        guide.advance(token)


@pytest.mark.parametrize("trigger", ["<|c", "x<|call|>", "<|call|>f"])
def test_a_trigger_that_is_part_of_a_special_token_or_holds_one(trigger):
    lead = "x" * trigger.startswith("x")
    index = compiled(triggered([trigger], [tag(f"{lead}<|call|>f", const("1"), "")]))
    assert takes(index, "a", lead, CALL, "f1")
    assert not takes(index, lead, CALL, "f2")


def test_token_nodes():
    begin, end = {"type": "token", "token": "<|call|>"}, {"type": "token", "token": END}
    tags = [tag(begin, {"type": "any_tokens", "exclude_tokens": ["<eos>", "é<"]}, end)]
    index = compiled({"type": "token_triggered_tags", "trigger_tokens": [CALL], "tags": tags})
    assert takes(index, "a", CALL, "b", END)
    assert not takes(index, CALL, "b")
    assert not takes(index, CALL, "é<", END)
    assert compiled(begin).guide().allowed_tokens().tolist() == [CALL]
    dispatch = compiled({"type": "token_dispatch", "rules": [[CALL, const("1")]]})
    assert takes(dispatch, CALL, "1")
    assert not takes(dispatch, CALL, "2")


@pytest.mark.parametrize("end", ["<eos>", ["<|end|>", "x<eos>"], {"type": "token", "token": 0}])
@pytest.mark.parametrize("content", [ANY, const("a"), {**ANY, "max_chars": 3}])
def test_an_end_that_is_eos(content, end):
    node, last = tag("[", content, end), "x" * isinstance(end, list)
    assert takes(compiled(node), f"[a{last}")
    assert takes(compiled(node), f"[a{last}<eos>")
    assert takes(compiled(node), "[a") == (not last)
    assert not takes(compiled(sequence(node, const("!"))), f"[a{last}")


@pytest.mark.parametrize(("least", "most"), [(0, -1), (1, 1), (1, 2), (0, 3)])
def test_a_repeat_may_end_in_eos(least, most):
    content = tag("[", const("a"), ["]", "<eos>"])
    index = compiled({"type": "repeat", "min": least, "max": most, "content": content})
    for n in range(1, 5):
        assert takes(index, "[a]" * (n - 1) + "[a") == (most < 0 or n <= most)
    assert not takes(index, "[a[a]")


@pytest.mark.parametrize("most", [0, 1, 3])
def test_max_chars(most):
    text = {**ANY, "max_chars": most, "excludes": ["bb"]}
    texts = ["".join(each) for n in range(5) for each in itertools.product("bé<", repeat=n)]
    for node in (tag("[", text, "</f>"), sequence(const("["), text, const("</f>"))):
        index = compiled(sequence(node, node))
        for each in texts:
            valid = len(each) <= most and "bb" not in each
            assert accepts(index, f"[{each}</f>" * 2) == valid
        check_every_configuration(index, 3)


@pytest.mark.parametrize("cap", [1, 3])
@pytest.mark.parametrize("kind", ["any_text", "any_tokens"])
def test_max_tokens(kind, cap, tmp_path):
    part = tag("<|call|>", {"type": kind, "max_tokens": cap}, "<|end|>")
    compiled(sequence(part, part)).save(tmp_path / "index")
    index, rng, word = (
        fg.Index.load(tmp_path / "index", WORDS),
        random.Random(0),
        WORDS.encode("so<f"),
    )
    for n in range(5):
        assert takes(index, *[CALL, *word * n, END] * 2) == (n <= cap)
    for _ in range(10):
        guide = index.guide()
        while not guide.is_finished:
            guide.advance(rng.choice(assert_mask_is_walk(guide)))
            if rng.random() < 0.2:
                guide = guide.fork()
                guide.rollback(1)
        assert len(guide.tokens) <= 2 * (len("<|call|><|end|>") + cap + 3) + 1


def test_a_cap_holds_only_for_its_own_branch():
    short = sequence({**ANY, "max_tokens": 1}, const("!"))
    index = compiled({"type": "or", "elements": [short, sequence(ANY, const("?"))]})
    assert [takes(index, text) for text in ("a!", "ab!", "ab?")] == [True, False, True]


def test_exclude_token():
    node = {"type": "exclude_token", "exclude_tokens": [END, "so<f"]}
    index = compiled(node)
    assert [takes(index, each) for each in ("s", "f>ok", "é", CALL)] == [True] * 4
    assert not any(takes(index, each) for each in ("", "ab", "so<f", END))
    first = assert_mask_is_walk(compiled(sequence(node, ANY)).guide())
    assert {END, 0, *WORDS.encode("so<f")}.isdisjoint(first)


def test_exclude_token_is_one_whole_token():
    index = compiled(sequence(const("s"), {"type": "exclude_token"}, const("ok")))
    assert takes(index, "s", "f>ok", "ok") and not takes(index, "s", "f>ok")
    assert not takes(index, "so<f", "ok")


def test_a_ban_holds_only_for_its_own_branch():
    word, letter = WORDS.encode("so<f")[0], WORDS.encode("a")[0]
    others = {"type": "exclude_token", "exclude_tokens": [word, letter]}
    index = compiled(sequence({"type": "star", "content": others}, const("so<f")))
    assert takes(index, "b", "é<", word) and not takes(index, word, word)
    allowed = assert_mask_is_walk(index.guide())
    assert word in allowed and letter not in allowed


@pytest.mark.parametrize("name", ["smollm2", "tekken"])
def test_thousands_of_bans(name, request, tmp_path):
    vocabulary = request.getfixturevalue(name)
    anything = {*compiled(ANY, vocabulary).guide().allowed_tokens().tolist()}
    banned = random.Random(0).sample(range(len(vocabulary)), 5000)
    compiled({"type": "exclude_token", "exclude_tokens": banned}, vocabulary).save(tmp_path / "x")
    guide = fg.Index.load(tmp_path / "x", vocabulary).guide()
    allowed = {token for token in assert_mask_is_walk(guide) if vocabulary.tokens[token]}
    assert allowed == anything - {*banned, *vocabulary.eos_token_ids}


@pytest.mark.parametrize("stop", [CALL, "<|call|>"])
def test_a_named_eos_ends_any_turn_of_a_repeat(stop):
    vocabulary = fg.Vocabulary(WORDS.tokens, [0, CALL], special_tokens=SPECIALS)
    ending = {"type": "or", "elements": [const(";"), {"type": "token", "token": stop}]}
    index = compiled({"type": "plus", "content": sequence(const("a"), ending)}, vocabulary)
    for text, stops in [("a", {CALL}), ("a;a", {CALL}), ("a;a;a", {CALL}), ("a;", {0, CALL})]:
        assert {0, CALL} & {*assert_mask_is_walk(after(index, text))} == stops
    assert index.guide(max_tokens=2).validate_tokens([*WORDS.encode("a"), CALL]) == 2


def test_excludes_in_a_schema():
    schema = {"properties": {"e": {"enum": ["a", "no!"]}, "s": {"minLength": 2}}}
    index = compiled(json_body(schema, excludes=["no"]))
    valid = ['{"e": "a", "s": "on", "k": ["n", "o"]}']
    invalid = ['{"e": "no!"}', '{"s": "a"}', '{"s": "ano"}', '{"nor": 1}', '{"k": [{"a": "no"}]}']
    assert [text for text in valid + invalid if accepts(index, text)] == valid


def test_objects_of_xgrammar():
    formats = pytest.importorskip("xgrammar.structural_tag")
    spec = formats.StructuralTag.from_json(
        {"format": triggered(["<f"], [*TAGS, tag("<f>", ANY, ".")])}
    )
    for each in (spec, spec.model_dump_json()):
        assert accepts(fg.compile(fg.StructuralTag(each), WORDS, cache=None), f"a{F_A}<f>b.")


def nested(depth):
    node = const("a")
    for _ in range(depth):
        node = {"type": "optional", "content": node}
    return node


@pytest.mark.parametrize(
    ("node", "kind", "words"),
    [
        ({"type": "xml"}, fg.UnsupportedError, "#/format/type"),
        ({**ANY, "max_tokens": -1}, fg.ConstraintError, "#/format/max_tokens"),
        ({**ANY, "exclude": ["a"]}, fg.UnsupportedError, "'exclude' is unknown"),
        (json_body({}, style="yaml"), fg.UnsupportedError, "#/format/style"),
        (
            sequence(json_body({"type": 3})),
            fg.ConstraintError,
            "#/format/elements/0/json_schema/type",
        ),
        (json_body(False), fg.UnsatisfiableError, "#/format/json_schema"),
        (triggered(["<g"], TAGS), fg.ConstraintError, "#/format/tags/0/begin"),
        (triggered([""], TAGS), fg.ConstraintError, "#/format/triggers"),
        (triggered(["<"], [], at_least_one=True), fg.UnsatisfiableError, "no choice"),
        ({"type": "or", "elements": []}, fg.UnsatisfiableError, "no choice"),
        ({"type": "const_string"}, fg.ConstraintError, "'value' is missing"),
        (const("\ud800"), fg.ConstraintError, "surrogate"),
        ({"type": "token", "token": "<a>"}, fg.ConstraintError, "no token"),
        ({"type": "repeat", "min": 0, "max": 10**12, "content": ANY}, fg.LimitError, "max_states"),
        (nested(200), fg.LimitError, "max_depth"),
    ],
)
def test_errors(node, kind, words):
    spec = fg.StructuralTag({"format": node})
    with pytest.raises(kind, match=re.escape(words)):
        fg.compile(spec, WORDS, cache=None, limits=fg.Limits(max_states=10_000))
