"""Both dialects against their reference engines: `re` for Python, `regress` for ECMA-262."""

import contextlib
import itertools
import random
import re
import sys

import interegular
import pytest
import regress
from random_patterns import all_texts, random_ecma, random_pattern, random_python

from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import from_interegular, with_length
from fsm_guide.regex.analysis import is_universal, strings
from fsm_guide.regex.patterns import ecma_bounded, ecma_search, python_regex
from fsm_guide.regex.python_syntax import parse_python
from fsm_guide.regex.translate import tree_to_dfa
from fsm_guide.regex.tree import Repeat, concat, either, literal

TEXTS = [*all_texts("ab \n", 3), *all_texts("ab", 7)[15:], "A", "aB", "ab a", "a\nb\n", "b ab "]


def check_python(pattern, texts, spelt_out=None):
    dfa, oracle = python_regex(pattern, Quota()), re.compile(spelt_out or pattern)
    wrong = [text for text in texts if dfa.accepts(text) != bool(oracle.fullmatch(text))]
    assert not wrong, pattern


def regress_has_modifiers():
    with contextlib.suppress(regress.RegressError):
        return bool(regress.Regex("(?i:a)"))


def check_ecma(pattern, texts, flags="u"):
    if re.search(r"\(\?[ims-]+:", pattern) and not regress_has_modifiers():
        return  # An early release of the oracle cannot read this pattern.
    dfa, oracle = ecma_search(pattern, Quota()), regress.Regex(pattern, flags)
    wrong = [text for text in texts if dfa.accepts(text) != (oracle.find(text) is not None)]
    assert not wrong, pattern


def tables(dfa):
    """The same for equal languages: states are renumbered breadth first."""
    order = [0] if dfa.is_empty else [0, 1]
    for state in order:
        order += [t for t in dict.fromkeys(dfa.targets[state].tolist()) if t not in order]
    rows = [[order.index(t) for t in dfa.targets[state]] for state in order]
    return dfa.starts.tolist(), dfa.classes.tolist(), rows, dfa.accepting[order].tolist()


@pytest.mark.parametrize("seed", range(4))
def test_random_python_patterns(seed):
    rng = random.Random(seed)
    for _ in range(100):
        check_python(random_python(rng), TEXTS)


@pytest.mark.parametrize("seed", range(4))
def test_random_ecma_patterns(seed):
    rng = random.Random(seed)
    for _ in range(100):
        check_ecma(random_ecma(rng), TEXTS)


def test_every_small_pattern():
    items = ["a", "b*", "a?", r"\n", "^", "$", r"\b", "|", "(?!a)", "(?<=a)"]
    texts = all_texts("ab\n", 3)
    for parts in itertools.product(items, repeat=3):
        check_python("".join(parts), texts)
        check_ecma("".join(parts), texts)


def test_agrees_with_interegular():
    rng = random.Random(0)
    for _ in range(100):
        pattern = random_pattern(rng, 3, [], [""], None)
        theirs = from_interegular(interegular.parse_pattern(pattern).to_fsm(), Quota())
        assert tables(python_regex(pattern, Quota())) == tables(theirs), pattern


@pytest.mark.parametrize(
    "pattern",
    [
        "(a{1,5}b?){1,5}",
        "(a{0,4}b){2,6}a{0,4}",
        "[ab]*a[ab]{0,4}b",
        "((a|ab){1,4}b{0,4}){0,4}",
        "(([ab]{2,6}a){1,4}b){1,4}",
    ],
)
def test_overlapping_counted_repeats(pattern):
    check_python(pattern, all_texts("ab", 10))


@pytest.mark.parametrize(
    ("pattern", "texts"),
    [
        (r"\N{SNOWMAN}\U0001F600\u00e9\x41\101\0\a", ["☃😀éAA\0\a", "☃"]),
        (r"(?P<year>\d{4})(?#a \) comment)+", ["2024", "20242024", "202"]),
        ("(?x) a \\  b # comment\n [ ] {2}", ["a b  ", "ab", "a b "]),
        ("(?x: a b )c d(?-x: e)", ["abc d e", "abcde"]),
        ("(?i)a(?-i:b)c", ["AbC", "ABC"]),
        ("(?ai)k(?u:k)", ["K\u212a", "\u212ak"]),
        (r"(?u)\w\d\s\b.", ["é٣\u2003é", "é٣\u2003-"]),
        (r"[]a][^]a][a-][\b][\1]", ["]b-\b\1", "]]-\b\1"]),
        ("a{,2}b{}c{x}d{,}", ["aab{}c{x}dd", "aaab{}c{x}"]),
        ("a$\n", ["a\n", "a"]),
        ("a$", ["a\n", "a"]),
        ("(?:un|re|)do", ["do", "undo", "unredo"]),
        ("^(?:CMD:[0-9]+|(?!CMD:)[A-Za-z:]+)$", ["CMD:12", "hello", "CMD:ab"]),
        ("(?i)café", ["Café", "CAFÉ", "cafe"]),
        ("(?i)[^k]", ["k", "K", "\u212a", "x"]),
    ],
)
def test_python_syntax(pattern, texts):
    assert {bool(re.fullmatch(pattern, text)) for text in texts} == {True, False}
    check_python(pattern, texts)


@pytest.mark.parametrize("pattern", [r"\d", r"\w", r"\s", r"[^\W]", r"\S", r"(?i)\w", r".\b"])
def test_python_shorthands_are_ascii(pattern):
    check_python(pattern, "a1 _é٣\u2003\x1c\u212a", "(?a)" + pattern)


@pytest.mark.parametrize(
    ("pattern", "ecma"),
    [
        (r"(?<name>\pL)", r"\p{L}"),
        (r"[\P{Lu}]", r"\P{Lu}"),
        (r"\p{Han}", r"\p{Script=Han}"),
        (r"[\x{e9}-\u{1F600}]", r"[\xe9-\u{1F600}]"),
    ],
)
def test_rusts_spellings(pattern, ecma):
    dfa, oracle = python_regex(pattern, Quota()), regress.Regex(ecma, "u")
    assert list(filter(dfa.accepts, ODD_CHARS)) == list(filter(oracle.find, ODD_CHARS))


def test_case_folding_is_that_of_re():
    everything = map(chr, range(0x20000))
    cased = "".join(char for char in everything if char.lower() != char or char.upper() != char)
    rng = random.Random(0)
    patterns = [*"iIİıſßẞµΐΐςϴǅﬅ\u212a\u0345𐐀", *rng.sample(cased, 200), "[a-z]", "[İ-ſ]", "[𐐀-𐐄]"]
    for pattern in patterns:
        expected = re.findall("(?i)" + pattern, cased)
        found = strings(python_regex("(?i)" + pattern, Quota()), 999)
        assert [char for char in found if char in cased] == expected, pattern


ODD_CHARS = [*"aAkKiIsS1_-.]{ \t\n\r\0\3\béÉπΣς٣İıſ\u212a\x85\xa0\u180e\u2028\ufeff😀🙏中"]


@pytest.mark.parametrize(
    "pattern",
    r"""
    . \s \S \w \d [^] [] [\b] \cC \0 \x41 \u00e9 \u{1F600} \uD83D\uDE00 [\uD83D\uDE00-\uD83D\uDE4F]
    [😀-🙏] \p{L} \P{Lu} \p{Letter} [^\p{Ll}\d] \p{Script=Greek} \p{scx=Han} \p{Emoji} \p{digit}
    (?<name>a) (?i:[a-z]) (?i:\W) (?i:σ) (?i:[^k]) (?i:\p{Lu}) (?i:.\b) (?s:.)
    """.split(),  # noqa: SIM905
)
def test_ecma_syntax(pattern):
    check_ecma(f"^{pattern}$", ODD_CHARS)


@pytest.mark.parametrize(
    "pattern", [r"\-", r"\_", r"\ ", "{", "]", "a{1", r"[\w-.]", r"[.-\d]", r"[\3]", r"\03", r"\y"]
)
def test_annex_b(pattern):
    check_ecma(f"^{pattern}$", [*ODD_CHARS, "a{1", "y"], flags="")


def test_spellings_from_other_dialects_that_have_one_reading():
    assert strings(ecma_search("(?i)^(?P<x>a)$", Quota()), 9) == ["A", "a"]


def test_surrogates_never_match():
    assert python_regex(r"\ud800", Quota()).is_empty
    assert not ecma_search("", Quota()).accepts("\ud800")


@pytest.mark.parametrize(
    ("pattern", "most_states"),
    [
        ("[a-z]{1,255}", 3),
        (".{0,500}x", 3),
        ("x.{0,500}y", 504),
        (r"^(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.{8,40}$)", 400),
        (r"^(\w{1,20} ?){1,20}$", 1000),
    ],
)
def test_searches_stay_small(pattern, most_states):
    assert len(ecma_search(pattern, Quota()).accepting) <= most_states


def test_a_search_that_can_match_nothing_is_universal():
    assert is_universal(ecma_search("[a-z]{0,1000000000}", Quota()))


def test_many_optional_repeats_on_which_backtracking_hangs():
    dfa = python_regex("(a){0,5}" * 200, Quota())
    assert [dfa.accepts("a" * n) for n in (0, 1000, 1001)] == [True, True, False]


def test_long_chain():
    assert strings(python_regex("a{5000}", Quota()), 1) == ["a" * 5000]


@pytest.mark.parametrize(
    ("pattern", "maximum"),
    [
        ("^[^x]{1,200}$", 200),
        ("^[a-z][a-z0-9]{0,54}$", 55),
        ("^(ab|cd)(a|b){3,20}a{2}$", 24),
        ("^(?!b)[ab]{0,20}$", 20),
        ("^a{1,8}$", None),
        ("^a{1,20}", None),
        ("^a{1,20}b?$", None),
        ("^(ab){1,20}$", None),
        ("^a{1,20}$|b", None),
        ("^(a|bc)a{1,20}$", None),
    ],
)
def test_lifted_maximum_keeps_the_language(pattern, maximum):
    dfa, low, high = ecma_bounded(pattern, Quota())
    assert high == maximum
    whole = with_length(dfa, low, high, Quota())
    assert tables(whole) == tables(ecma_search(pattern, Quota()))


@pytest.mark.parametrize(
    ("pattern", "minimum"), [("^x[ab]{200,}$", 201), (r"^(?=.*a)(?=.*\d).{8,20}$", 8), ("^a+$", 0)]
)
def test_lifted_minimum_keeps_the_language(pattern, minimum):
    dfa, low, high = ecma_bounded(pattern, Quota())
    assert (low, len(dfa.accepting) < 9) == (minimum, True)
    whole = with_length(dfa, low, high, Quota())
    assert tables(whole) == tables(ecma_search(pattern, Quota()))


def test_lifted_maximum_is_not_unrolled():
    dfa, _, high = ecma_bounded(f"^.{{1,{sys.maxsize // 100}}}$", Quota())
    assert (len(dfa.accepting), high) == (3, sys.maxsize // 100)


def test_trees_can_be_built_without_a_pattern():
    letter = parse_python("x", Quota(), flags="i")
    tree = concat([either([literal("ab"), literal("")]), Repeat(letter, 1, 1)])
    assert strings(tree_to_dfa(tree, Quota()), 9) == ["X", "abX", "abx", "x"]
    assert tree_to_dfa(either([]), Quota()).is_empty


@pytest.mark.parametrize(
    "pattern",
    [
        r"^(?=.{2,9}$)(?:a{1,2}b){1,4}a?$",
        r"^(?!bb)(?=[ab]{3,9}$)(?:ab?){1,8}$",
        r"^(?=.{0,9}$)b{0,9}a",
    ],
)
def test_a_leading_lookahead_gives_its_bounds(pattern):
    dfa, low, high = ecma_bounded(pattern, Quota())
    assert high == 9
    texts = ("".join(chars) for n in range(12) for chars in itertools.product("ab", repeat=n))
    for text in [*texts, "ba\na", "bac"]:
        assert (low <= len(text) <= high and dfa.accepts(text)) == bool(re.search(pattern, text))
