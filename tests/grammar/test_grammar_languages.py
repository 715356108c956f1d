"""Grammars allow what Lark's Earley parser accepts, with exact masks and no dead end."""

import json
import random
from pathlib import Path

import pytest
from grammar_walks import LETTERS, compiled, earley, prefixes, rules_for_lark
from naive import accepts, after, assert_mask_is_walk, toy_vocabulary, walked_tokens
from random_grammars import beginnings, random_rules, written

import fsm_guide as fg
from fsm_guide.grammar import folding
from fsm_guide.runtime.kernels.records import TOP

EXAMPLES = Path(__file__).parents[2] / "examples/grammars"
CODE = toy_vocabulary(
    *['"}', '",', "[]", "],", "))", ");", ")*", "x)", "(x", " (", ", ", ";}", "}}", ";\n", "//"],
    *["SELECT", " FROM", "xFROM", " WHERE", " AND", " IN (", "if", "else", "int", " x", "1.", "é"],
    singles=[bytes([byte]) for byte in (*b"\t\n\xc3\xa9", *range(32, 127))],
)
SAMPLES = {
    "arithmetic": ["1", "-(a + 2.5) * f(x, (y)) ^ -2 / 3", " g ( 1 , h(2) ) "],
    "json": ['{"a": [1, -2.5e3, {"b": null}], "é\\n": true}', ' [ [], {}, "\\u00e9" ] ', "0"],
    "sql": [
        "SELECT * FROM t;",
        "SELECT DISTINCT a.x, COUNT(*) AS n FROM a LEFT JOIN (SELECT y FROM b) AS c ON a.x = c.y\n"
        "WHERE NOT (x + 1) * 2 < 3 AND (y IN (1, 2) OR z LIKE 'é%') GROUP BY a.x HAVING n > 1\n"
        "ORDER BY n DESC LIMIT 5;",
    ],
    "c": [
        "int x = 1;",
        "int main(int n, char **v) {\n  // add (all)\n"
        '  for (int i = 0; i < n; i++) s += f(v[i], "é");'
        "\n  if (a) if (!b) return; else { x = y = -1; }\n  while (1) break;\n}",
    ],
}


def check_random_grammar(rng, syntax, with_lark=False):
    rules = rules_for_lark(rng) if with_lark else random_rules(rng)
    source = written(rules, syntax)
    index = compiled(source)
    guides = prefixes(index, "ab()", 4)
    starts = beginnings(rules, 5)[0]
    # No text is missed, and each one that is allowed can be finished.
    assert guides.keys() == {text[:n] for text in starts for n in range(5)}, source
    complete = {text for text, guide in guides.items() if guide.is_accepting}
    assert complete == {text for text in starts if len(text) < 5}, source
    parses = earley(written(rules, "lark"), "dynamic") if with_lark else None
    guide = index.guide()
    for _ in range(12):
        allowed = assert_mask_is_walk(guide)
        text = LETTERS.decode(guide.tokens).decode()
        assert not parses or parses(text) == guide.is_accepting, (source, text)
        if allowed == [0]:
            break
        guide.advance(rng.choice([token for token in allowed if token]))


@pytest.mark.parametrize("syntax", ["lark", "gbnf"])
def test_random_grammars(syntax):
    rng = random.Random(syntax)
    for i in range(100):
        check_random_grammar(rng, syntax, with_lark=i < 20)


@pytest.mark.parametrize("effort", [0, 30])
def test_random_grammars_with_little_or_no_folding(monkeypatch, effort):
    monkeypatch.setattr(folding, "_EFFORT", effort)
    rng = random.Random(effort)
    for _ in range(75):
        check_random_grammar(rng, "lark")


def test_with_ignored_text_the_language_lies_between_those_of_larks_two_lexers():
    rng = random.Random(0)
    for _ in range(30):
        source = written(rules_for_lark(rng), "lark").replace('"ab"', "WORD").replace('"b"', "/b+/")
        source += 'WORD: /a[ab]*/\n%ignore " "\n'
        index = compiled(source)
        greedy, any_split = earley(source, "dynamic"), earley(source, "dynamic_complete")
        guides = prefixes(index, "ab() ", 4)
        for text in rng.sample(sorted(guides), min(25, len(guides))):
            assert_mask_is_walk(guides[text])
            assert greedy(text) <= guides[text].is_accepting <= any_split(text), (source, text)
            longer = text + rng.choice("ab() ")
            assert greedy(longer) <= accepts(index, longer), (source, longer)


@pytest.fixture(scope="module", params=SAMPLES)
def example(request):
    source = (EXAMPLES / f"{request.param}.lark").read_text()
    return source, compiled(source, CODE), earley(source, "dynamic"), SAMPLES[request.param]


def test_examples_agree_with_lark_on_damaged_samples(example):
    _, index, parses, samples = example
    rng, verdicts = random.Random(0), set()
    assert all(accepts(index, sample) and parses(sample) for sample in samples)
    for _ in range(40):
        text = rng.choice(samples)
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(["", "", " ", *text]) + text[at + rng.randrange(3) :]
        verdicts.add(verdict := parses(text))
        assert accepts(index, text) == verdict, text
    assert verdicts == {True, False}


def test_random_walks_through_the_examples(example):
    _, index, parses, samples = example
    rng, n_finished = random.Random(1), 0
    for _ in range(25):
        # A random stretch in the middle of a sample, whose end is then used wherever it fits.
        sample = rng.choice(samples)
        guide = after(index, sample[: rng.randrange(len(sample))])
        for _ in range(8):
            guide.advance(rng.choice([token for token in assert_mask_is_walk(guide) if token]))
            for rest in (sample[at:] for at in rng.sample(range(len(sample)), min(6, len(sample)))):
                tokens = [*CODE.encode(rest), 0]
                if n_finished < 25 and guide.validate_tokens(tokens) == len(tokens):
                    assert parses(CODE.decode(guide.tokens).decode() + rest)
                    n_finished += 1
    assert n_finished > 5


def test_masks_of_a_real_vocabulary(example, smollm2):
    source, _, _, samples = example
    guide, rng = compiled(source, smollm2).guide(), random.Random(2)
    closers = [i for i, token in enumerate(smollm2.tokens) if token and set(token) & set(b")]};")]
    for token in smollm2.encode(max(samples, key=len)):
        candidates = sorted({*rng.sample(closers, 100), *rng.sample(range(len(smollm2)), 100)})
        allowed = set(guide.allowed_tokens().tolist())
        assert walked_tokens(guide, candidates) == [each for each in candidates if each in allowed]
        guide.advance(token)
    assert guide.is_accepting


def test_llguidance_takes_the_examples(example):
    from llguidance import LLMatcher

    assert not LLMatcher.validate_grammar(example[0])


def arena_words(index, text):
    guide = after(index, text)
    assert guide.is_accepting
    return guide._arena[TOP]


@pytest.mark.parametrize(
    ("source", "power"),
    [
        ('start: e\ne: e "-" e | "x"', 1),
        ('start: e\ne: e "-" e | "x" | e "-" e "-" e "!"', 3),
        ('start: e\ne: o e "-" e o | "x"\no: ["(" o e ")"]', 3),
    ],
)
def test_ambiguity_costs_polynomial_work(source, power):
    index = compiled(source, CODE)
    half, whole = (arena_words(index, "-".join("x" * n)) for n in (100, 200))
    assert whole <= 1.1 * 2**power * half


def test_regular_rules_are_folded_away():
    source = 'start: a\na: a "x" | b\nb: "y" b | c c\nc: "z" | c "-" c'
    grammar, regex = compiled(source, CODE), fg.Regex("y*z(-z)*z(-z)*x*")
    assert grammar.n_states == fg.compile(regex, CODE, cache=None).n_states


def test_a_grammar_with_too_many_splits_to_list_runs_on_threads():
    index = compiled("start: ANY* A" + " ANY" * 30 + '\nANY: /[ab]/\nA: "a"')
    rng = random.Random(0)
    for _ in range(20):
        text = "".join(rng.choices("ab", k=rng.randint(29, 40)))
        assert accepts(index, text) == (text[-31:-30] == "a")
        assert_mask_is_walk(after(index, text))


def test_too_much_ambiguity_is_a_limit_error_and_leaves_the_guide_usable():
    endings = " | ".join(f'/a(?#{n})/ ANY~70 "{"(" * n}"' for n in range(1, 80))
    guide = compiled(f"start: ANY* ({endings})\nANY: /[ab]/").guide()
    (token,) = LETTERS.encode("a")
    with pytest.raises(fg.LimitError, match="ambiguous"):
        for _ in range(70):
            guide.advance(token)
    guide.rollback(10)
    assert token in guide.allowed_tokens()


def test_deep_nesting_of_the_text():
    index = compiled((EXAMPLES / "json.lark").read_text(), CODE)
    assert accepts(index, "[" * 3000 + json.dumps({"a": 1}) + "]" * 3000)
    assert not accepts(index, "[" * 3000 + "]" * 2999)
