"""Where terminals end: as `re` and Lark say, inside a rule and across its edges."""

import random
import re

import pytest
from grammar_walks import LETTERS, compiled, earley, prefixes, rules_for_lark
from naive import accepts, after, assert_mask_is_walk, toy_vocabulary
from random_grammars import written
from random_patterns import all_texts

import fsm_guide as fg
from fsm_guide.grammar import folding, sharing

BYTES = toy_vocabulary('");', '"a', "a\n", "\nb", " a")


def lazy_pattern(rng, depth):
    roll = rng.random()
    if not depth or roll < 0.15:
        return rng.choice(["a", "b", "ab", ".", "[ab]", r"\(", "", "(?!a)", "(?=b)", "a(?<!ba)"])
    left, right = lazy_pattern(rng, depth - 1), lazy_pattern(rng, depth - 1)
    if roll < 0.6:
        return left + right if roll < 0.45 else f"(?:{left}|{right})"
    return f"(?:{left}){rng.choice(['*', '+', '?', '{1,2}'])}{rng.choice(['', '?', '?'])}"


def test_a_lazy_terminal_ends_where_re_ends_it():
    rng, texts = random.Random(0), all_texts("ab(", 4)
    for _ in range(120):
        pattern = rf"\){lazy_pattern(rng, 3)}a??{lazy_pattern(rng, 1)}"
        expected = [t for t in texts if (m := re.match(pattern, f"){t}")) and m[0] == f"){t}"]
        try:
            index = compiled(f"start: /{pattern}/")
        except fg.UnsatisfiableError:
            assert not expected, pattern
        else:
            assert [text for text in texts if accepts(index, f"){text}")] == expected, pattern


@pytest.mark.parametrize("effort", [0, folding._EFFORT])
def test_lookaheads_hold_across_rules_and_leave_no_dead_end(monkeypatch, effort):
    monkeypatch.setattr(folding, "_EFFORT", effort)
    rng, texts = random.Random(effort), all_texts("ab()", 3)
    for _ in range(25):
        source = written(rules_for_lark(rng), "lark").replace('"a"', "/a(?![b(])/")
        source = source.replace('"b"', rng.choice(["/b(?=[ab)])/", r"/b\b/"]))
        parses = earley(source, "dynamic")
        try:
            index = compiled(source)
        except fg.UnsatisfiableError:
            assert not any(map(parses, texts)), source
            continue
        assert [t for t in texts if accepts(index, t)] == [*filter(parses, texts)], source
        assert all(map(assert_mask_is_walk, prefixes(index, "ab()", 4).values())), source


@pytest.mark.parametrize("effort", [0, folding._EFFORT])
def test_a_word_stays_whole_at_the_edge_of_a_called_rule(monkeypatch, effort):
    monkeypatch.setattr(folding, "_EFFORT", effort)
    rng = random.Random(1)
    for _ in range(20):
        source = written(rules_for_lark(rng), "lark").replace('"ab"', "WORD").replace('"b"', "WORD")
        source = source.replace('"a"', "WORD WORD") + 'WORD: /[ab]+/\n%ignore " "\n'
        index, parses = compiled(source), earley(source, "dynamic")
        for text in rng.sample(all_texts("ab() ", 4), 60):
            assert accepts(index, text) == parses(text), (source, text)


COMMENTED = r"""
start: item+
item: NAME STRING? | "(" item* ")" | item "-" STRING item "!" | "-" NAME END
NAME: /[a-z]+/
END: /(\n *)+/
STRING: /"[^"]*"/
%ignore " "
%ignore /--.*/
"""


def test_shared_terminals_take_the_same_texts_in_fewer_states(monkeypatch):
    monkeypatch.setattr(sharing, "_MAX_COPIES", 0)
    shared = compiled(COMMENTED, BYTES)
    monkeypatch.setattr(sharing, "_MAX_COPIES", 10**6)
    copied, rng = compiled(COMMENTED, BYTES), random.Random(0)
    assert 2 * shared.n_states < copied.n_states
    likely = [BYTES.encode(text)[0] for text in [*'a()-!" \n', '");', '"a', "a\n", " a"]]
    for _ in range(40):
        one, other = shared.guide(), copied.guide()
        for _ in range(15):
            allowed = one.allowed_tokens().tolist()
            assert allowed == other.allowed_tokens().tolist()
            token = rng.choice([each for each in likely if each in allowed])
            one.advance(token)
            other.advance(token)
        assert_mask_is_walk(one)


def test_blanks_at_the_end_of_a_terminal_are_still_taken():
    index, parses = compiled(COMMENTED, BYTES), earley(COMMENTED, "dynamic")
    for text in ["-a\n  \n b", "-a\n ", "(-a \n  )", "-a ", '-a\n -"x" b!', "-a\n--\n"]:
        assert accepts(index, text) == parses(text), text


def test_levels_of_rules_do_not_multiply_states():
    def n_states(depth):
        levels = "".join(
            f'e{i}: e{i + 1} | "CASE{i}"i e{i + 1} "WHEN"i e{i + 1} "END"i e{i + 1}\n'
            for i in range(depth)
        )
        rest = f'e{depth}: /[a-z]+/ | /"[^"]*"/\n%ignore " "\n%ignore /--.*/'
        return compiled(f"start: e0\n{levels}{rest}", BYTES).n_states

    assert n_states(24) < 2.5 * n_states(12) < 3000


def test_a_rule_that_derives_nothing_is_left_out():
    source = 'start: "a" | "b" loop | "(" loop ")"\nloop: loop "a"'
    with pytest.warns(fg.FsmGuideWarning, match="line 2, column 1: the rule 'loop' derives"):
        index = compiled(source)
    assert list(prefixes(index, "ab()", 3)) == ["", "a"]
    assert after(index, "a").allowed_tokens().tolist() == list(LETTERS.eos_token_ids)
