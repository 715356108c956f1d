"""Long repeats are counted in a register, and allow what `re` does."""

import itertools
import json
import random
import re

import pytest
from naive import accepts, after, assert_mask_is_walk, check_every_configuration, toy_vocabulary

import fsm_guide as fg
from fsm_guide.grammar import symbols
from fsm_guide.regex import counting, tallies
from fsm_guide.tables import layout
from fsm_guide.tables.program import program_of

SINGLES = [bytes([byte]) for byte in dict.fromkeys('ab-@\n"\\éèu0n9ce8'.encode())]
TOKENS = ["aa", "aaa", "ab-", "a@a", "-a", "--", "é-", 'a"', '"aa', "\\n", "a\n", b"a\xc3", "aaaaa"]
TOY = toy_vocabulary(
    *TOKENS, singles=[*SINGLES, *(bytes([b]) for b in range(256) if bytes([b]) not in SINGLES)]
)
SMALL = toy_vocabulary(*TOKENS, singles=SINGLES)
COUNTED = [
    r"[^\n]{0,3}",
    r"a{2,4}",
    r"(?:b{2,4}|[aé]{2,3})b-",
    r"a{1,3}b{1,3}",
    r"[aé]{1,3}@[ab]{2,4}",
    r"(?:[^\n]{0,2}\n)*",
    r"a{2,3}(?:-a{1,2})*@?",
    r"é{1,3}-|è{2,4}",
    r"(?:è|é{2,3})-",
    r'"(?:[^"\\]|\\[n"]){0,3}"',
    r'[^"]{2,3}"a{3}',
    r"(?:a{1,2}-){1,3}b",
    r"a{0,3}a-b{1,3}",
    r"(?:ab){1,3}-",
    r"(?:[aé]+-){2,3}@",
    r"(?:ab|é){3,4}",
    r"[^-]{3,5}",
    r"[aé]{4}",
    r"b[aé]{3,5}(?:-b)?",
    r"b(?:a+-){3,4}",
]
WHOLE = [  # Each is one loop.
    r"(?:[^-]+-+){0,3}[^-]+",
    r"(?:[aé]+-?){1,3}",
    r"a+(?:-[^\n-]*){1,4}|b",
    r"|@(?:[ab]*\n){0,3}é?",
]
COUNTED += WHOLE
UNROLLED = [
    r".{0,3}-b?",
    r"(?:a{1,2}-?){1,3}",
    r"(?!aa)a{1,3}",
    r"(?:a|ab){1,3}",
    r"a{1,3}é",
]


@pytest.fixture
def always(monkeypatch):
    monkeypatch.setattr(counting, "_WORTHWHILE", 0)
    monkeypatch.setattr(counting, "_WORTHWHILE_BEFORE_WORDS", 0)
    monkeypatch.setattr(counting, "_LOW_MINIMUM", 2)
    monkeypatch.setattr(tallies, "MOST_UNROLLED", 2)
    monkeypatch.setattr("fsm_guide.regex.memo._MAX_ENTRY_BYTES", 0)


def has_length_limit(index):
    code = program_of(index).code.tolist()
    return any(layout.has_flag(code, state, layout.LIMITED) for state in layout.states_of(code))


def walk(index, rng, **options):
    guide = index.guide(**options)
    while len(guide.tokens) < 40:
        token = rng.choice(guide.allowed_tokens() if options else assert_mask_is_walk(guide))
        if token == 0:
            return index.vocabulary.decode(guide.tokens).decode()
        guide.advance(token)
    return None


def texts_for(pattern, rng):
    """Return matches, and texts that are an edit away from one."""
    index = fg.compile(fg.Regex(f"(?=){pattern}"), SMALL, cache=None)  # An assertion unrolls it.
    texts = [text for _ in range(20) if (text := walk(index, rng)) is not None]
    for text in texts * 6:
        at = rng.randint(0, len(text))
        texts.append(text[:at] + rng.choice(["", text[at : at + 1] * 2, "-", "é"]) + text[at + 1 :])
    return texts


@pytest.mark.parametrize("pattern", COUNTED + UNROLLED)
def test_a_regex_with_registers_is_the_same_regex(pattern, always):
    rng, index = random.Random(0), fg.compile(fg.Regex(pattern), SMALL, cache=None)
    assert has_length_limit(index) == (pattern in COUNTED)
    tagged = fg.StructuralTag(
        {
            "type": "structural_tag",
            "format": {
                "type": "sequence",
                "elements": [
                    {"type": "regex", "pattern": pattern},
                    {"type": "const_string", "value": "0a"},
                ],
            },
        }
    )
    inside = fg.compile(tagged, SMALL, cache=None)
    for text in texts_for(pattern, rng):
        assert (
            accepts(index, text)
            == accepts(inside, text + "0a")
            == bool(re.fullmatch(pattern, text))
        )
    assert check_every_configuration(index, 4) and check_every_configuration(inside, 3)
    for _ in range(5):
        assert re.fullmatch(pattern, walk(index, rng, max_tokens=9))


@pytest.mark.parametrize("pattern", COUNTED + UNROLLED[:2])
def test_a_schemas_pattern_with_registers(pattern, always):
    rng, schema = random.Random(0), {"type": "string", "pattern": f"^(?:{pattern})$"}
    index = fg.compile(fg.JsonSchema(schema), TOY, cache=None)
    assert has_length_limit(index) == (pattern in COUNTED)
    for text in texts_for(pattern, rng):
        for spelt in (json.dumps(text), json.dumps(text, ensure_ascii=False)):
            assert accepts(index, spelt) == bool(re.fullmatch(pattern, text))
    assert check_every_configuration(fg.compile(fg.JsonSchema(schema), SMALL, cache=None), 4)
    for _ in range(5):
        assert re.fullmatch(pattern, json.loads(walk(index, rng, max_tokens=14)))


@pytest.mark.parametrize("pattern", [*COUNTED, "[aé]{3,}", "a{3,}-b{2,}"])
def test_the_flat_view_has_a_state_for_each_count(pattern, always):
    index = fg.compile(fg.Regex(pattern), SMALL, cache=None)
    fsm, guides, pending = index.fsm, {0: index.guide()}, [0]
    for state in pending:
        allowed = guides[state].allowed_tokens().tolist()
        assert fsm.allowed_tokens(state).tolist() == allowed
        assert fsm.is_accepting(state) == guides[state].is_accepting
        for token in range(len(SMALL)):
            following = fsm.next_state(state, token)
            assert (following is not None) == (token in allowed)
            if following is not None:
                (guide := guides[state].fork()).advance(token)
                assert guide.allowed_tokens().tolist() == fsm.allowed_tokens(following).tolist()
                if following not in guides:
                    guides[following] = guide
                    pending.append(following)
    assert max(guides) == fsm.states[-1]


def test_the_size_does_not_depend_on_the_bounds():
    pattern = r"[^\n]{0,N}\n\p{L}{3,N}-\d{1,N}"
    for make in (fg.Regex, lambda text: fg.JsonSchema({"type": "string", "pattern": f"^{text}$"})):
        short, long = (
            fg.compile(make(pattern.replace("N", n)), TOY, cache=None) for n in ("300", "3000")
        )
        assert short.n_states == long.n_states
    assert accepts(long, json.dumps("é" * 3000 + "\naaa-0"))
    assert not accepts(long, json.dumps("é" * 3001 + "\naaa-0"))
    assert not accepts(long, json.dumps("é\naa-0"))


def test_other_keywords_still_apply():
    schema = {
        "type": "string",
        "pattern": "^a{1,200}-b{1,200}$",
        "maxLength": 4,
        "not": {"const": "a-b"},
    }
    index = fg.compile(fg.JsonSchema(schema), TOY, cache=None)
    assert [accepts(index, f'"{text}"') for text in ("a-b", "a-bb", "aa-bb")] == [
        False,
        True,
        False,
    ]


def test_random_repeats_of_words_allow_what_re_does(always, monkeypatch):
    monkeypatch.setattr(counting, "MOST_UNLIFTED", 0)
    rng, n_counted = random.Random(0), 0
    atoms = ["a", "-", "[ab]", "[^-]", "a+", "[^-]+", "-+", "-?", "b*", "(?:a|-b)", "é", ".", ""]
    texts = ["".join(chars) for n in range(7) for chars in itertools.product("ab-", repeat=n)]
    for _ in range(100):
        head, tail, *unit = rng.choices(atoms, k=rng.randint(3, 5))
        pattern = f"{head}(?:{''.join(unit)}){{{rng.randint(0, 2)},3}}{tail}"
        index = fg.compile(fg.Regex(pattern), SMALL, cache=None)
        if not has_length_limit(index):
            continue
        n_counted += 1
        for text in [*rng.sample(texts, 60), *texts_for(pattern, rng)[:60]]:
            assert accepts(index, text) == bool(re.fullmatch(pattern, text)), (pattern, text)
        assert check_every_configuration(index, 5), pattern
        assert re.fullmatch(pattern, walk(index, rng, max_tokens=20)), pattern
    assert n_counted > 20


def test_the_size_does_not_depend_on_the_number_of_words():
    for make in (
        lambda n: fg.Regex(rf"(?:\S+\s+){{0,{n}}}\S+"),
        lambda n: fg.Grammar(f'start: (WORD " ")~0..{n} WORD\nWORD: /[a-z]+/'),
    ):
        short, long = (fg.compile(make(n), TOY, cache=None) for n in (99, 9999))
        assert short.n_states == long.n_states
        assert accepts(short, "aa " * 99 + "b") and not accepts(short, "aa " * 100 + "b")


def as_terminal(pattern):
    return fg.Grammar(f"start: T\nT: /{pattern}/")


def in_a_nested_rule(pattern):
    return fg.Grammar(f'start: "(" start ")" | "<" /{pattern}/ ">"')


def as_schema(pattern):
    return fg.JsonSchema({"type": "string", "pattern": f"^(?:{pattern})$"})


LONG = [  # A pattern, the same in a rule, a text with n units, and the bounds of n.
    ("(?:[a-z]{1,2000};)+", '(c{1,2000} ";")+', lambda n: f"b;{'a' * n};", 1, 2000),
    ("(?:ab){1,2000};", '("a" "b"){1,2000} ";"', lambda n: "ab" * n + ";", 1, 2000),
    ("[a-z]{700,3000}", "c{700,3000}", lambda n: "a" * n, 700, 3000),
    ("-[a-z]{900}", '"-" c{900}', lambda n: "-" + "a" * n, 900, 900),
    ("(?:ab){500,}", '("a" "b"){500,}', lambda n: "ab" * n, 500, None),
    ("[a-z]{500,};", 'c{500,} ";"', lambda n: "a" * n + ";", 500, None),
    ("(?:[a-z]+,){2,900};", '(c+ ","){2,900} ";"', lambda n: "ab," * n + ";", 2, 900),
    ("[a-z]{1,900}-{2,900};", 'c{1,900} "-"{2,900} ";"', lambda n: "a" * n + "--;", 1, 900),
]


@pytest.mark.parametrize(("pattern", "rule", "text", "least", "most"), LONG)
def test_a_long_repeat_is_small_wherever_it_stands(pattern, rule, text, least, most):
    for constraint, wrap in [
        (fg.Regex(pattern), str),
        (as_schema(pattern), json.dumps),
        (as_terminal(pattern), str),
        (in_a_nested_rule(pattern), "(<{}>)".format),
        (fg.Grammar(f"start: {rule}\nc: /[a-z]/"), str),
        (fg.Grammar(f"root ::= r\nr ::= {rule}\nc ::= [a-z]"), str),
        (fg.Grammar(f'root ::= "(" root ")" | r "."\nr ::= {rule}\nc ::= [a-z]'), "({}.)".format),
    ]:
        index = fg.compile(constraint, TOY, cache=None)
        assert index.n_states < 60, constraint
        for n in (least - 1, least, most or 5000, (most or 5000) + 1):
            assert accepts(index, wrap(text(n))) == (least <= n <= (most or n)), (constraint, n)


def test_random_repeats_allow_what_re_does_wherever_they_stand(always, monkeypatch):
    monkeypatch.setattr(counting, "_WORTHWHILE_IN_GRAMMARS", 0)
    monkeypatch.setattr(symbols, "_COUNT", re.compile(""))
    rng, n_counted = random.Random(0), 0
    units = ["a", "[ab]", "[^-]", "ab", "a|-b", "a+-", "é|aa", "-", "a*b", "a|ab"]
    bounds = ["{0,2}", "{1,3}", "{2,3}", "{3,4}", "{3}", "{3,}", "", "?", "*"]
    texts = ["".join(chars) for n in range(7) for chars in itertools.product("ab-", repeat=n)]
    for _ in range(60):
        parts = [f"(?:{rng.choice(units)}){rng.choice(bounds)}" for _ in range(rng.randint(1, 3))]
        pattern = rng.choice(["{}", "{}", "(?:{}@)+", "b|{}"]).format("".join(parts))
        samples = [*rng.sample(texts, 30), *texts_for(pattern, rng)[:40]]
        for constraint, wrap in [
            (fg.Regex(pattern), str),
            (as_schema(pattern), lambda text: json.dumps(text, ensure_ascii=False)),
            (as_terminal(pattern), str),
            (fg.Grammar(f'start: "n" start "8" | /{pattern}/ "0"'), "n{}08".format),
        ]:
            index = fg.compile(constraint, SMALL, cache=None)
            n_counted += has_length_limit(index)
            for text in samples:
                expected = bool(re.fullmatch(pattern, text))
                assert accepts(index, wrap(text)) == expected, (constraint, text)
            assert check_every_configuration(index, 5), constraint
            assert walk(index, rng, max_tokens=39) is not None, constraint
    assert n_counted > 60


def test_a_minimum_at_the_end_leaves_no_token_to_be_judged_at_each_step(smollm2):
    index = fg.compile(fg.Regex(".{700,3000}"), smollm2, cache=None)
    assert index.n_states < 30 and len(program_of(index).pool) < 20_000
    assert [n for n in (699, 700, 3000, 3001) if accepts(index, "é" * n)] == [700, 3000]
    for n in (699, 2997):
        assert_mask_is_walk(after(index, "a" * n))
