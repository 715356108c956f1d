"""A guide looks for dead ends only past a string's horizon, and still finds them all."""

import itertools
import json
import random
import re

import pytest
from naive import after, assert_mask_is_walk, toy_vocabulary

import fsm_guide as fg
from fsm_guide.limits import Limits, Quota
from fsm_guide.regex.patterns import python_regex
from fsm_guide.schema import horizons
from fsm_guide.tables.layout import NO_HORIZON

RUNS = ["a" * n + end for n in (1, 2, 5, 9, 11, 12, 25, 26) for end in ("", "b", '"', 'b"')]
VOCABULARY = toy_vocabulary(*RUNS[1:], *('"' + run for run in RUNS), *('","' + run for run in RUNS))
COMPACT = {"whitespace": "compact"}


@pytest.mark.parametrize(
    "pattern", ["[ab]*", "[ab]+c", "a[ab]{5}", "(ab)*", "c[ab]*|[ab]{4}", "[ab]{3}c[abc]*", "a*b*"]
)
@pytest.mark.parametrize(("least", "most"), [(0, 6), (0, 8), (2, 8), (8, 8)])
def test_every_prefix_within_the_horizon_starts_plenty(monkeypatch, pattern, least, most):
    monkeypatch.setattr(horizons, "PLENTY", 5)
    monkeypatch.setattr(horizons, "remembered", lambda build, args, last: build(*args, last))
    quota = Quota(Limits())
    horizon = horizons.string_horizon(python_regex(pattern, quota), least, most, quota)
    texts = ("".join(t) for n in range(least, most + 1) for t in itertools.product("abc", repeat=n))
    strings = [text for text in texts if re.fullmatch(pattern, text)]
    for prefix in {text[:n] for text in strings for n in range(horizon + 1)} if horizon else ():
        assert sum(text.startswith(prefix) for text in strings) >= 5, prefix
    assert horizon == most - 2 or pattern != "[ab]*" or least == most


def test_only_endless_strings_have_no_horizon():
    quota = Quota(Limits())
    for pattern, is_endless in {
        "a+": True,
        "[a-z]+": True,
        "[a-z]+!": False,
        "a{9}": False,
    }.items():
        horizon = horizons.string_horizon(python_regex(pattern, quota), 0, None, quota)
        assert (horizon == NO_HORIZON) == is_endless


def unique(items):
    return {"type": "array", "items": items, "uniqueItems": True}


# The schema for a rule of strings, and the text before and after each string.
PLACES = {
    "items": (unique, "[", "", ""),
    "items or null": (lambda rule: unique({"anyOf": [rule, {"type": "null"}]}), "[", "", ""),
    "keys": (lambda rule: {"type": "object", "propertyNames": rule}, "{", "", ":1"),
    "members": (
        lambda rule: unique(
            {"properties": {"k": rule}, "required": ["k"], "additionalProperties": False}
        ),
        "[",
        '{"k":',
        "}",
    ),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("rule", "letters"),
    [({"maxLength": 12}, "abc"), ({"maxLength": 26, "pattern": "^[ab]*$"}, "ab")],
)
def test_masks_are_exact_on_both_sides_of_the_horizon(place, rule, letters):
    make, opener, head, tail = PLACES[place]
    index = fg.compile(
        fg.JsonSchema(make({"type": "string", **rule}), **COMPACT), VOCABULARY, cache=None
    )
    most, rng = rule["maxLength"], random.Random(place)
    near = [
        "a" * (most - 2) + "".join(t) for n in range(3) for t in itertools.product("ab", repeat=n)
    ]

    def is_open(text, used):
        if len(text) > most:
            return False
        return text not in used or any(is_open(text + letter, used) for letter in letters)

    for used in (near, ["a", "aa"], *(["a", *rng.sample(near, n)] for n in (1, 3, 6))):
        earlier = opener + ",".join(f'{head}"{text}"{tail}' for text in used)
        for n in filter(lambda n: is_open("a" * n, used), range(most + 1)):
            allowed = set(assert_mask_is_walk(after(index, f'{earlier},{head}"{"a" * n}')))
            for run in RUNS:
                text = "a" * n + run.rstrip('"')
                fits = len(text) <= most and text not in used
                fits = fits if run.endswith('"') else is_open(text, used)
                assert (VOCABULARY.tokens.index(run.encode()) in allowed) == fits, (used, n, run)
        for text in (earlier + "," + head, earlier[:-1]):  # Before tokens that open a string.
            assert_mask_is_walk(after(index, text))


def test_long_items_that_differ_anywhere_are_told_apart():
    index, rng = fg.compile(fg.JsonSchema(unique(True)), VOCABULARY, cache=None), random.Random(0)
    texts = ["x" * n + "y" * (100 - n) for n in rng.sample(range(101), 40)]
    values = [*texts, *({"a": text, "b": [texts[0], {"c": text}]} for text in texts)]
    rng.shuffle(values)
    guide = after(index, json.dumps(values)[:-1])
    for value in values:
        again = dict(reversed(value.items())) if isinstance(value, dict) else value
        for item, is_new in ((again, False), ([again], True)):
            tokens = VOCABULARY.encode(f",{json.dumps(item)}]")
            assert (guide.validate_tokens(tokens) == len(tokens)) == is_new
