"""Long repeats, quotes and budgets."""

import json
import random
import re

import pytest
from grammar_walks import compiled
from naive import accepts, after, assert_mask_is_walk, toy_vocabulary
from random_patterns import all_texts

import fsm_guide as fg
from fsm_guide.grammar import symbols
from fsm_guide.regex import counting

WORDS = toy_vocabulary("aa", "aaa", "é", "aé", 'a"', '"a', '""', "\\n", 'a\\"', "a;", ";a", " a")
STRING = r"""
root ::= "\"" ch{0,10000} "\""
ch ::= [^"\\\x7F\x00-\x1F] | [\\] (["\\bfnrt] | "u" [0-9a-fA-F]{4})
"""
COUNTED = [
    (STRING.replace("0,10000", "2,4"),
     r'"([^"\\\x7f\0-\x1f]|\\["\\bfnrt]|\\u[0-9a-fA-F]{4}){2,4}"'),
    ('root ::= ([^;]{0,3} ";")+', "([^;]{0,3};)+"),
    ('root ::= c{3,} ";" c{1,3} "\\""? ";" "a"*\nc ::= "a" | "é" | "\\\\n"',
     r'(a|é|\\n){3,};(a|é|\\n){1,3}"?;a*'),
    ('start: S+\nS: /"[^"]{1,3}"[a ]{0,2};/\n%ignore " "', ' *("[^"]{1,3}"[a ]{0,2}; *)+'),
    ('start: /[aé]{3}/ ";" | /a{2,4}/ "a"', "[aé]{3};|a{3,5}"),
    ('start: T "\\"" T end\nT: /[^";]{1,3}/\nend: ";" | "\\""', '[^";]{1,3}"[^";]{1,3}[";]'),
    ('start: "a;" | ";" b\nb: "\\"" T\nT: /[^;]{0,3}/', 'a;|;"[^;]{0,3}'),
    ('start: ";" b\nb: "\\"" T\nT: "a" /[^;]{0,3}/', ';"a[^;]{0,3}'),
    ('root ::= "a"* c{3,5}\nc ::= [aé]', "a*[aé]{3,5}"),
]  # fmt: skip


@pytest.mark.parametrize(("source", "pattern"), COUNTED, ids=range(len(COUNTED)))
def test_counted_repeats_allow_what_the_regex_does(monkeypatch, source, pattern):
    twin = fg.compile(fg.Regex(pattern), WORDS, cache=None)
    monkeypatch.setattr(counting, "_WORTHWHILE", 1)
    monkeypatch.setattr(counting, "_WORTHWHILE_IN_GRAMMARS", 1)
    monkeypatch.setattr(symbols, "_COUNT", re.compile(""))
    monkeypatch.setattr(symbols, "_MOST_COPIED", 1)
    index = compiled(source, WORDS)
    rng, likely = random.Random(0), {*range(258, len(WORDS)), *WORDS.encode('a;" \\n')}
    for _ in range(40):
        ours, theirs = index.guide(), twin.guide()
        for _ in range(10):
            allowed = ours.allowed_tokens().tolist()
            assert allowed == theirs.allowed_tokens().tolist()
            if allowed == [0]:
                break
            token = rng.choice([each for each in allowed if each in likely] or allowed[-1:])
            ours.advance(token)
            theirs.advance(token)
        assert_mask_is_walk(ours)


def test_counting_changes_no_mask_of_random_grammars(monkeypatch):
    monkeypatch.setattr(counting, "_WORTHWHILE", 1)
    monkeypatch.setattr(counting, "_WORTHWHILE_IN_GRAMMARS", 1)
    monkeypatch.setattr(counting, "_LOW_MINIMUM", 2)
    rng, likely = random.Random(0), {*range(258, len(WORDS)), *WORDS.encode('a;" ()')}
    units, bounds = ["a", "[aé]", "[^;]", "a;", "a+;", " "], ["{0,2}", "{1,3}", "{3,4}", "{3,}"]
    bodies = ["A B", 'A ";" start | B', '"(" start ")" B | A', "(A B)+", 'r ";" r', '"(" r* ")" A']
    n_smaller = 0
    for _ in range(100):
        a, b = (
            f"{rng.choice(['', ';'])}(?:{rng.choice(units)}){rng.choice(bounds)}{end}"
            for end in rng.choices(["", ";", '"', "a"], k=2)
        )
        source = f'start: {rng.choice(bodies)}\nr: A~2..3 | "(" B\nA: /{a}/\nB: /{b}/\n'
        source += rng.choice(["", '%ignore " "'])
        monkeypatch.setattr(symbols, "_COUNT", re.compile("never"))
        twin = compiled(source, WORDS)
        monkeypatch.setattr(symbols, "_COUNT", re.compile(""))
        index = compiled(source, WORDS)
        n_smaller += index.n_states < twin.n_states
        for _ in range(6):
            ours, theirs = index.guide(), twin.guide()
            for _ in range(14):
                allowed = ours.allowed_tokens().tolist()
                assert allowed == theirs.allowed_tokens().tolist(), (source, ours.tokens)
                if allowed == [0]:
                    break
                token = rng.choice([each for each in allowed if each in likely] or allowed[-1:])
                ours.advance(token)
                theirs.advance(token)
    assert n_smaller > 20


def test_a_long_string_has_few_states():
    index = compiled(STRING, WORDS)
    assert index.n_states < 30
    assert accepts(index, '"' + "é\\n" * 5000 + '"')
    assert not accepts(index, '"' + "é\\n" * 5000 + 'a"')


def test_a_terminal_is_counted_up_to_what_follows_it():
    index = compiled('start: (LINE "\\n")+\nLINE: /[^\\n]{0,3000}/', WORDS)
    assert index.n_states < 30
    assert accepts(index, ("é" * 3000 + "\n") * 2)
    assert not accepts(index, "\n" + "é" * 3001 + "\n")


def test_a_repeat_that_ends_the_text_is_counted():
    index = compiled('start: "Why: " why\nwhy: /[^\\n]{0,3000}/', WORDS)
    assert index.n_states < 30
    assert [n for n in (0, 3000, 3001) if accepts(index, "Why: " + "é" * n)] == [0, 3000]


def test_a_repeat_that_can_begin_anywhere_is_not_followed_by_threads():
    assert accepts(compiled('root ::= [ab]* a{0,5000} ";"\na ::= "a"', WORDS), "a" * 6000 + ";")


def test_a_budget_sees_the_counts():
    index, rng = compiled('root ::= "x" [aé]{40,60} ";" [a-z]{0,50} "."', WORDS), random.Random(0)
    for budget in (18, 25, 60):
        guide = index.guide(max_tokens=budget)
        while not guide.is_finished:
            guide.advance(rng.choice(guide.allowed_tokens()))
        assert len(guide.tokens) <= budget
        assert re.fullmatch(r"x[aé]{40,60};[a-z]{0,50}\.", WORDS.decode(guide.tokens).decode())


def test_a_repeat_of_rules_has_the_states_of_the_regex():
    index = compiled('root ::= (w " "?){1,400}\nw ::= [a-z]+', WORDS)
    assert index.n_states == fg.compile(fg.Regex("([a-z]+ ?){1,400}"), WORDS, cache=None).n_states
    assert accepts(index, "ab " * 400)
    assert not accepts(index, "ab " * 400 + "a")


@pytest.mark.parametrize(
    "settings",
    [
        {"substring_words": "a  b,.a_b é a"},
        {"substring_chars": "ab a,é"},
        {"substring_chunks": ["a", "b,", " ", "a", "é"]},
    ],
)
def test_quotes_are_llguidances(settings):
    import llguidance

    class Bytes:
        tokens = [*(bytes([byte]) for byte in range(256)), b"<eos>"]  # noqa: RUF012
        eos_token_id, bos_token_id, special_token_ids = 256, None, [256]

        def __call__(self, text):
            return list(text)

    source = f'start: "<" QUOTE ">"\nQUOTE: %regex {json.dumps(settings)}'
    index = compiled(source, WORDS)
    peer = llguidance.LLMatcher(
        llguidance.LLTokenizer(llguidance.TokenizerWrapper(Bytes())), source
    )
    texts = [f"<{text}>" for text in [*all_texts("ab ,._é", 3), "a  b,.a_b", "b,.a"]]
    expected = [t for t in texts if peer.validate_tokens(list(t.encode())) == len(t.encode())]
    assert [text for text in texts if accepts(index, text)] == expected
    assert len(expected) > 5


def test_quotes_among_ignored_text():
    source = 'start: Q "!" Q\nQ: %regex {"substring_words": "to be or not"}\n%ignore "\\n"'
    index = compiled(source, WORDS)
    assert accepts(index, "be or\n!\nnot")
    assert not accepts(index, "be\nor!not")
    assert_mask_is_walk(after(index, "to b"))


@pytest.mark.parametrize("ignored", ["", '%ignore "_"'])
@pytest.mark.parametrize("body", ["/[^;_]*/", "/[^;_]+/"])
def test_max_tokens_counts_tokens(body, ignored):
    vocabulary = toy_vocabulary("aaaa", "é", "a;", ":a", b"a\xc3")
    index = compiled(f'start: ":" why ";"\nwhy[max_tokens=3]: {body}\n{ignored}', vocabulary)
    assert accepts(index, f":{'a' * 9};") and not accepts(index, f":{'a' * 17};")
    assert accepts(index, ":;") == body.endswith("*/")
    rng = random.Random(0)
    for _ in range(20):
        guide = index.guide()
        while not guide.is_accepting:
            guide.advance(rng.choice(assert_mask_is_walk(guide)[-8:]))
        assert re.fullmatch("_*:_*[^;_]*_*;", vocabulary.decode(guide.tokens).decode())
        assert len([token for token in guide.tokens if vocabulary.tokens[token] != b"_"]) <= 8


@pytest.mark.parametrize(
    ("body", "text", "counted"),
    [("[^;]*;", "{};", 11), ('"[^"]*é"', '"{}é"', 9), (r"[a-z]+\n\n", "{}\n\n", 10)],
)
def test_max_tokens_keeps_enough_tokens_to_end_a_text_and_says_so(body, text, counted):
    with pytest.warns(fg.FsmGuideWarning, match=f"line 2, column 5 .* after {counted} tokens"):
        index = compiled(f"start: why\nwhy[max_tokens=12]: /{body}/", WORDS)
    assert accepts(index, text.format("aaa" * 7)) and not accepts(index, text.format("aaa" * 13))
    rng, likely = random.Random(0), {*range(258, len(WORDS)), *WORDS.encode("a")}
    for options in [{}] * 10 + [{"max_tokens": 8}] * 3:
        guide = index.guide(**options)
        while not guide.is_accepting:
            allowed = assert_mask_is_walk(guide)
            guide.advance(rng.choice([each for each in allowed if each in likely] or allowed))
        assert re.fullmatch(body, WORDS.decode(guide.tokens).decode())
        assert len(guide.tokens) <= 12


def test_max_tokens_counts_bytes_where_the_end_would_take_most_tokens_and_says_so():
    with pytest.warns(fg.FsmGuideWarning, match="line 2, column 5 .* 7 bytes"):
        index = compiled("start: why\nwhy[max_tokens=7]: /[^;]*;;;;;/", WORDS)
    texts = ["", "aa", "é", "aaa", "aé"]
    assert [text for text in texts if accepts(index, f"{text};;;;;")] == texts[:3]
