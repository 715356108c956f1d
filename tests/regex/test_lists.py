"""Lists of strings, beside the same lists as patterns."""

import json
import random

import pytest
from naive import accepts, check_every_configuration, toy_vocabulary

import fsm_guide as fg
from fsm_guide.limits import Limits, Quota
from fsm_guide.regex.algebra import from_strings
from fsm_guide.regex.analysis import strings
from fsm_guide.regex.lists import list_edges
from fsm_guide.regex.patterns import python_regex

TOY = toy_vocabulary("SKU", "-00", '"S', '1"', '1",', "10")


def test_the_automaton_is_minimal_and_exact():
    rng = random.Random(0)
    for n in [*range(1, 30)] * 5:
        texts = ["".join(rng.choices("abé", k=rng.randint(0, 5))) for _ in range(n)]
        assert strings(from_strings(texts, Quota()), 99) == sorted(set(texts))
        n_states = len(python_regex("|".join(texts), Quota()).accepting) - 1
        assert len(list_edges(texts, Quota())[1]) == n_states


def test_too_many_states_are_a_limit():
    for most in range(1, 9):
        with pytest.raises(fg.LimitError, match="max_states"):
            list_edges([b"abcdefgh", b"ax"], Quota(Limits(max_states=most)))


def test_a_long_enum_is_as_small_as_its_choice():
    labels = [f"SKU-{number:06}" for number in range(20_000)]
    limits = Limits(max_states=100)
    choice = fg.compile(fg.Choice(labels), TOY, cache=None, limits=limits)
    schema = fg.JsonSchema({"type": "array", "items": {"enum": [*labels, 1, 10, 'é"']}})
    enum = fg.compile(schema, TOY, cache=None, limits=Limits(max_states=500))
    for label, is_listed in [("SKU-019999", True), ("SKU-020000", False), ("SKU-01", False)]:
        assert accepts(choice, label) == accepts(enum, json.dumps([1, label, 10])) == is_listed
    assert accepts(enum, '["é\\""]') and check_every_configuration(enum, 4)
