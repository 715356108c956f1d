"""A short run of the fuzzers of regexes and grammars."""

import random

import pytest

from tests.fuzz import grammar, regex
from tests.fuzz.texts import run


@pytest.mark.filterwarnings("ignore::fsm_guide.errors.FsmGuideWarning")
@pytest.mark.parametrize("fuzzer", [regex, grammar], ids=["regex", "grammar"])
def test_a_short_run_finds_nothing(fuzzer):
    rng = random.Random(0)
    outcomes = {run(fuzzer.check, fuzzer.make(rng)) for _ in range(100)}
    assert {"compiled", "ConstraintError"} <= outcomes
