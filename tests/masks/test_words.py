"""Grammars in which letters open and close rules: their masks are exact, and cheap."""

import json
import random

import pytest
from naive import accepts, toy_vocabulary
from test_scan import check_walks

import fsm_guide as fg
from benchmarks.workloads import cliffs
from fsm_guide.limits import mask_effort
from fsm_guide.masks import shared
from fsm_guide.runtime.guide import arena_of
from fsm_guide.runtime.kernels.records import TOP

ATOMS = ['"a"', '"b"', '"ab"', '"ba"', '"B"', '"é"', '" "', '" "?', '"("', '")"', '"1"', '""']
ATOMS += ["[a-z]", "[a-z]+", "[a-z]*", "[a-zA-Z]+", "[a-zA-Z]", "[a-zé]+", "[^(]", "[b-z]"]


def wordy_vocabulary(rng, singles):
    def word():
        return "".join(rng.choices("abzBé", (6, 6, 2, 1, 1), k=rng.randint(1, 6)))

    words = [rng.choice(["", "", "", " ", "("]) + word() for _ in range(700)]
    words += [rng.choice("z )") + word()[:2] + rng.choice(" 1()") + word() for _ in range(80)]
    words += [start + word() for start in ("z ", "z1", "z)") for _ in range(25)]
    return toy_vocabulary(*words, singles=singles)


def wordy_grammar(rng):
    def option(names):
        parts = (rng.choice(names if rng.random() < 0.35 else ATOMS) for _ in range(3))
        return " ".join(list(parts)[: rng.choice([1, 2, 3, 3, 3])])

    names = ["root", "x", "y"][: rng.randint(1, 3)]
    bodies = [" | ".join([*(option(names) for _ in range(3)), rng.choice(ATOMS)]) for _ in names]
    rules = zip(names, bodies, strict=True)
    return "\n".join(f"{name} ::= ({body}){rng.choice(['', '', '*'])}" for name, body in rules)


@pytest.mark.parametrize("seed", range(40))
def test_masks_equal_the_walk(seed):
    rng = random.Random(seed)
    vocabulary = wordy_vocabulary(rng, [bytes([byte]) for byte in range(256)])
    check_walks(fg.compile(fg.Grammar(wordy_grammar(rng)), vocabulary, cache=None), rng, 2, 5)


@pytest.mark.parametrize("case", cliffs.cliffs(), ids=lambda case: case.name)
def test_there_is_no_cliff(case, tekken, monkeypatch):
    results, compute = [], shared.compute
    monkeypatch.setattr(shared, "compute", lambda *a: results.append(compute(*a)) or results[-1])
    index = fg.compile(fg.Grammar(**json.loads(case.source)), tekken, cache=None)
    assert not index.n_lazy_states and results[-1].effort < mask_effort(None) / 3
    assert accepts(index, case.valid[0]) and not accepts(index, case.invalid[0])


def test_a_dangling_else_takes_memory_in_proportion_to_its_text():
    grammar = fg.Grammar('root ::= "i" root ("e" root)? | "w" root "o"? | "x"')
    vocabulary = toy_vocabulary()
    guide = fg.compile(grammar, vocabulary, cache=None).guide()
    for token in (tokens := vocabulary.encode("iwixe" * 2000 + "x")):
        guide.advance(token)
    assert arena_of(guide)[TOP] < 100 * len(tokens)
    closers = vocabulary.encode("oex" * 2000 + "oo")  # Each "i" and each "w" is still open.
    assert guide.validate_tokens(closers) == len(closers) - 2
