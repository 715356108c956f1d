"""Bad and huge patterns end in the library's own errors."""

import random
import re
import warnings

import pytest
import regress
from random_patterns import RUST_SPELLING, scrambled

from fsm_guide.errors import ConstraintError, LimitError, UnsupportedError
from fsm_guide.limits import Limits, Quota
from fsm_guide.regex.patterns import ecma_bounded, ecma_search, python_regex

TEXTS = ["", "a", "A", "b", "aa", "ab", "1", "-", ",", " ", "]", "{", "é", "a1", "a-", "\\", "a\n"]


def outcome(compile_pattern, pattern):
    try:
        return compile_pattern(pattern, Quota())
    except ConstraintError as error:
        return error


def check_scrambled_python(pattern):
    ours = outcome(python_regex, pattern)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.simplefilter("error", DeprecationWarning)
            oracle = re.compile(pattern, re.ASCII if "(?i" not in pattern else 0)
    except (re.error, DeprecationWarning) as error:
        is_extension = "fixed-width" in str(error) or RUST_SPELLING.search(pattern)
        assert isinstance(ours, ConstraintError) or is_extension, pattern
        return
    if not isinstance(ours, UnsupportedError):
        assert not isinstance(ours, ConstraintError), pattern
        for text in filter(str.isascii, TEXTS):
            assert ours.accepts(text) == bool(oracle.fullmatch(text)), (pattern, text)


def check_scrambled_ecma(pattern):
    ours = outcome(ecma_search, pattern)
    for flags in ("u", ""):
        try:
            oracle = regress.Regex(pattern, flags)
        except regress.RegressError:
            continue
        if isinstance(ours, ConstraintError):
            # regress lets \b be repeated, which ECMA-262 does not.
            lenient = not flags or re.search(r"\\[bB][*+?{]", pattern)
            assert isinstance(ours, UnsupportedError) or lenient, pattern
        elif flags or not re.search(r"\\[pu]\{|😀", pattern):
            for text in TEXTS:
                assert ours.accepts(text) == (oracle.find(text) is not None), (pattern, text)
        return


def test_scrambled_patterns_are_read_as_the_reference_engines_read_them():
    rng = random.Random(0)
    for _ in range(2000):
        pattern = scrambled(rng)
        check_scrambled_python(pattern)
        check_scrambled_ecma(pattern)


@pytest.mark.parametrize("compile_pattern", [python_regex, ecma_search])
@pytest.mark.parametrize(
    ("pattern", "position"),
    [
        ("ab(c", 2),
        ("ab)", 2),
        ("a[bc", 1),
        ("a|*", 2),
        ("a**", 2),
        ("^*", 1),
        ("a{3,2}", 1),
        ("[z-a]", 0),
        ("ab\\", 2),
        ("a(?i)b", 1),
        ("a(?~)", 1),
        (r"a\p{Nope}", 1),
    ],
)
def test_malformed(compile_pattern, pattern, position):
    with pytest.raises(ConstraintError, match=f"Malformed pattern at position {position} "):
        compile_pattern(pattern, Quota())


@pytest.mark.parametrize(
    "pattern", [r"(a)\1", "(?P<a>a)(?P=a)", "(a)?(?(1)b)", "(?>a)", "a*+", "[[:alpha:]]"]
)
def test_unsupported_python(pattern):
    with pytest.raises(UnsupportedError, match="at position"):
        python_regex(pattern, Quota())


@pytest.mark.parametrize(
    "pattern",
    [r"(a)\1", r"(?<a>a)\k<a>", r"\Aa", r"a\Z", r"a\z", r"\h", "[[:alpha:]]", "[^]a]", "a{,3}"],
)
def test_unsupported_or_ambiguous_ecma(pattern):
    with pytest.raises(UnsupportedError, match="at position"):
        ecma_search(pattern, Quota())


@pytest.mark.parametrize("compile_pattern", [python_regex, ecma_search])
def test_pattern_must_be_text(compile_pattern):
    with pytest.raises(ConstraintError, match="not bytes"):
        compile_pattern(b"a", Quota())


@pytest.mark.parametrize("compile_pattern", [python_regex, ecma_bounded])
@pytest.mark.parametrize(
    ("pattern", "limits", "named"),
    [
        ("^[ab]*a[ab]{40}$", Limits(max_states=10_000), "max_states"),
        ("^[ab]*a[ab]{40}$", Limits(max_memory=2**20), "max_memory"),
        ("^[ab]*a[ab]{40}$", Limits(max_seconds=0.001), "max_seconds"),
        ("((a{1000}){1000}){1000}", Limits(), "max_states"),
        ("a{" + "9" * 5000 + "}", Limits(), "max_states"),
        ("(" * 50_000 + ")" * 50_000, Limits(), "max_depth"),
        ("^" + "(a|b" * 5000 + ")" * 5000 + "$", Limits(max_depth=10**6), "recursion"),
        ("a" * 100, Limits(max_input_bytes=99), "max_input_bytes"),
    ],
    ids=range(8),
)
def test_limits(compile_pattern, pattern, limits, named):
    with pytest.raises(LimitError, match=named):
        compile_pattern(pattern, Quota(limits))
