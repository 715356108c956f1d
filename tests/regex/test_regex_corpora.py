"""ECMA-262 patterns that people wrote, from the shared data."""

import json
import random
import tarfile
from pathlib import Path

import pytest
import regress
from char_walks import random_texts

from fsm_guide.errors import LimitError, UnsupportedError
from fsm_guide.limits import Limits, Quota
from fsm_guide.regex.patterns import ecma_bounded, ecma_search

DATA = Path(__file__).parents[3] / "shared/data"


def files(archive, wanted):
    if not (DATA / archive).exists():
        pytest.skip(f"{archive} is not beside the checkout")
    with tarfile.open(DATA / archive, "r|xz") as tar:
        for member in tar:
            if member.isfile() and member.name.endswith(wanted):
                yield tar.extractfile(member).read()


def patterns_in(value):
    if isinstance(value, dict):
        if isinstance(value.get("pattern"), str):
            yield value["pattern"]
        if isinstance(value.get("patternProperties"), dict):
            yield from value["patternProperties"]
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from patterns_in(member)


def test_the_suites_ecmascript_cases():
    n_cases = 0
    for text in files("json-schema-test-suite.tar.xz", "optional/ecmascript-regex.json"):
        for group in json.loads(text):
            if "pattern" in group["schema"]:
                dfa = ecma_search(group["schema"]["pattern"], Quota())
                for case in group["tests"]:
                    assert dfa.accepts(case["data"]) == case["valid"], (group["schema"], case)
                    n_cases += 1
    assert n_cases > 150


def test_maskbench_patterns_compile_or_are_refused_with_a_reason():
    texts = (text for text in files("maskbench.tar.xz", ".json") if b'"pattern' in text)
    patterns = sorted({p for text in texts for p in patterns_in(json.loads(text)["schema"])})
    rng, refused = random.Random(0), []
    for pattern in patterns:
        try:
            dfa, shortest, longest = ecma_bounded(pattern, Quota(Limits(max_states=200_000)))
        except (LimitError, UnsupportedError) as error:
            refused.append(str(error))
            continue
        if len(dfa.accepting) < 40 and rng.random() < 0.2:
            try:
                oracle = regress.Regex(pattern, "u")
            except regress.RegressError:
                continue
            for text in random_texts(dfa, rng, 3, patience=12):
                fits = shortest <= len(text) <= (longest or len(text))
                assert fits == bool(oracle.find(text)), (pattern, text)
    assert len(patterns) > 2000
    assert len(refused) <= 2, refused
    assert all("back-reference" in reason or "max_states" in reason for reason in refused)
