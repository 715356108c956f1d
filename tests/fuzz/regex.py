"""Fuzz `Regex` against `re`: python -m tests.fuzz.regex --minutes 10"""

import contextlib
import random
import re
import sys
import warnings

import fsm_guide as fg
from tests.fuzz.texts import LIMITS, WORDS, damaged, main, walk
from tests.naive import accepts
from tests.random_patterns import PIECES, RUST_SPELLING, all_texts, random_python, scrambled

_MORE_PIECES = [*PIECES, "\n", " ", "\0", "\ud800", "{999}", "{9999999999}", r"\N{DASH}", "(?u)"]
_TEXTS = [*all_texts("ab \n", 2), *all_texts("ab", 4)[7:], *"A1-,]{\\_", "aB", "a\nb", "ab a"]
_OTHER_TEXTS = [*"éÉ😀٣\u212a", "aé"]


def make(rng):
    if rng.random() < 0.3:
        return scrambled(rng)
    pattern = random_python(rng)
    return pattern if rng.random() < 0.3 else damaged(rng, pattern, _MORE_PIECES)


def oracle_of(pattern):
    """Return `re`'s reading, with ASCII shorthands unless the pattern asks otherwise; or None."""
    for flags in (re.ASCII, 0):
        with warnings.catch_warnings(), contextlib.suppress(ValueError):  # The flags clash.
            warnings.simplefilter("ignore")
            try:
                return re.compile(pattern, flags)
            except (re.error, OverflowError, RecursionError):
                return None
    return None


def verdicts(oracle, texts):
    """Return whether each text matches; nothing if `re` itself hangs, as it can by backtracking."""
    try:
        return {text: bool(oracle.fullmatch(text)) for text in texts}
    except TimeoutError:
        return {}


def check(pattern):
    oracle = oracle_of(pattern)
    # `re` has no flag for ASCII shorthands beside Unicode's case rules.
    is_mixed = bool(re.search(r"\(\?[a-z]*[iu]", pattern))
    texts = _TEXTS if is_mixed else _TEXTS + _OTHER_TEXTS
    try:
        index = fg.compile(fg.Regex(pattern), WORDS, cache=None, limits=LIMITS)
    except fg.UnsatisfiableError:
        assert not oracle or not any(verdicts(oracle, texts).values()), "`re` matches some text"
        raise
    except fg.ConstraintError as error:
        assert not oracle or type(error) is not fg.ConstraintError, "`re` takes the pattern"
        raise
    # Lookbehinds of any width and huge repeats of nothing are beyond `re` too.
    assert oracle or RUST_SPELLING.search(pattern) or re.search(r"\(\?<|[0-9]{10}", pattern)
    for guide in walk(index, random.Random(ascii(pattern)), 6):
        text = WORDS.decode(guide.tokens).decode(errors="ignore")
        texts = [*texts, text] if text.isascii() or not is_mixed else texts
    if oracle:
        expected = verdicts(oracle, texts)
        wrong = [text for text in expected if accepts(index, text) != expected[text]]
        assert not wrong, wrong


if __name__ == "__main__":
    sys.exit(main(make, check))
