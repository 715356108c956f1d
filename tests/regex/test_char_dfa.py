"""The algebra and the analysis of character automata, against enumeration."""

import itertools
import random

import interegular
import numpy as np
import pytest
from interegular.fsm import FSM, Alphabet

from fsm_guide.errors import ConstraintError, LimitError, UsageError
from fsm_guide.limits import Limits, Quota
from fsm_guide.regex import algebra, analysis
from fsm_guide.regex.patterns import python_regex

TEXTS = ["".join(chars) for n in range(6) for chars in itertools.product("abc", repeat=n)]


def regex(pattern):
    return python_regex(pattern, Quota())


def language(dfa):
    return {text for text in TEXTS if dfa.accepts(text)}


def random_table(rng):
    """Class 3 has no interval, and some states are unreachable or lead nowhere."""
    n_states = rng.randint(2, 7)
    targets = [
        [rng.choice([0, rng.randrange(n_states)]) for _ in range(4)] for _ in range(n_states)
    ]
    targets[0] = [0] * 4
    accepting = [False] + [rng.random() < 0.5 for _ in range(n_states - 1)]
    classes = [rng.randrange(3) for _ in range(4)]
    return [np.array(part) for part in ([0, 97, 98, 99], classes, targets, accepting)]


def random_dfa(rng):
    return algebra.from_table(*random_table(rng), Quota())


def reachable(dfa, state):
    seen = [state]
    for source in seen:
        seen += set(dfa.targets[source].tolist()) - set(seen)
    return seen


def check_normal(dfa):
    n_states, n_classes = dfa.targets.shape
    assert dfa.starts.dtype == dfa.classes.dtype == dfa.targets.dtype == np.int32
    assert dfa.targets.flags.c_contiguous
    assert dfa.starts[0] == 0
    assert (np.diff(dfa.starts) > 0).all()
    assert np.diff(dfa.classes).all()
    assert set(dfa.classes.tolist()) == set(range(n_classes))
    assert len({tuple(column) for column in dfa.targets.T.tolist()}) == n_classes
    assert not dfa.accepting[0]
    assert not dfa.targets[0].any()
    for code in (0xD800, 0xDFFF):
        assert not dfa.targets[:, dfa.classes[dfa.starts <= code][-1]].any()
    assert dfa.is_empty or len({0, *reachable(dfa, 1)}) == n_states
    blocks = dfa.accepting.astype(int)  # Moore's refinement must tell all states apart.
    for _ in range(n_states):
        rows = [tuple(row) for row in np.column_stack((blocks, blocks[dfa.targets])).tolist()]
        blocks = np.array([rows.index(row) for row in rows])
    assert len(set(blocks.tolist())) == n_states


def test_from_table_keeps_the_language():
    rng = random.Random(0)
    for _ in range(200):
        starts, classes, targets, accepting = random_table(rng)
        dfa = algebra.from_table(starts, classes, targets, accepting, Quota())
        check_normal(dfa)
        for text in TEXTS[:121]:
            state = 1
            for char in text:
                state = targets[state, classes[ord(char) - 96]]
            assert dfa.accepts(text) == accepting[state]


@pytest.mark.parametrize(
    ("part", "value"), [(0, [1, 2]), (0, [0, 0]), (1, [0, 1]), (2, [[0], [2]]), (3, [True, True])]
)
def test_from_table_checks_its_arrays(part, value):
    parts = [[0, 5], [0, 0], [[0], [1]], [False, True]]
    parts[part] = value
    with pytest.raises(UsageError):
        algebra.from_table(*map(np.array, parts), Quota())


def test_set_operations():
    rng = random.Random(1)
    for _ in range(60):
        a, b = random_dfa(rng), random_dfa(rng)
        in_a, in_b = language(a), language(b)
        low, high = rng.randrange(4), rng.choice([None, 0, 2, 4, 9])
        fitting = {text for text in in_a if low <= len(text) <= (9 if high is None else high)}
        joined = {t for t in TEXTS if any(t[:i] in in_a and t[i:] in in_b for i in range(6))}
        for result, expected in [
            (algebra.concatenate(a, b, Quota()), joined),
            (algebra.intersect(a, b, Quota()), in_a & in_b),
            (algebra.union(a, b, Quota()), in_a | in_b),
            (algebra.subtract(a, b, Quota()), in_a - in_b),
            (algebra.complement(a, Quota()), set(TEXTS) - in_a),
            (algebra.with_length(a, low, high, Quota()), fitting),
        ]:
            check_normal(result)
            assert language(result) == expected


def test_huge_lengths():
    assert analysis.strings(algebra.with_length(regex("ab?"), 2, 10**30, Quota()), 9) == ["ab"]
    assert algebra.with_length(regex("ab?"), 10**30, None, Quota()).is_empty
    with pytest.raises(LimitError, match="max_states"):
        algebra.with_length(regex("a*"), 0, 10**30, Quota())


def test_from_strings():
    rng = random.Random(2)
    for _ in range(100):
        texts = [
            "".join(rng.choices("ab\0é\ud800\U0010ffff", k=rng.randrange(4)))
            for _ in range(rng.randrange(8))
        ]
        dfa = algebra.from_strings(texts, Quota())
        check_normal(dfa)
        expected = sorted({text for text in texts if "\ud800" not in text})
        assert analysis.strings(dfa, len(expected)) == expected
        assert not expected or analysis.strings(dfa, len(expected) - 1) is None


def test_many_strings():
    rng = random.Random(3)
    texts = [f"item-{rng.getrandbits(24):x}" for _ in range(20_000)]
    assert analysis.strings(algebra.from_strings(texts, Quota()), 20_000) == sorted(set(texts))
    with pytest.raises(LimitError, match="max_states"):
        algebra.from_strings(texts, Quota(Limits(max_states=1000)))


def test_from_interegular():
    some, other = (interegular.parse_pattern(p).to_fsm() for p in ("[^a]+b?", ".c*"))
    for fsm in (some, some & other, some | other, some - other, some - some):
        dfa = algebra.from_interegular(fsm, Quota())
        check_normal(dfa)
        for text in [*TEXTS, "é", "😀c", "\n"]:
            assert dfa.accepts(text) == fsm.accepts(text)


def test_from_interegular_refuses_other_input():
    with pytest.raises(UsageError, match="not str"):
        algebra.from_interegular("a+", Quota())
    words = FSM(Alphabet({"ab": 0}), {0, 1}, 0, {1}, {0: {0: 1}})
    with pytest.raises(ConstraintError, match="'ab'"):
        algebra.from_interegular(words, Quota())


def test_lengths_against_a_walk():
    rng = random.Random(4)
    for _ in range(300):
        dfa = random_dfa(rng)
        n_states = len(dfa.accepting)
        ends = [dfa.accepting]  # [length][state] -> whether a string of that length is accepted
        for _ in range(2 * n_states):
            ends.append(ends[-1][dfa.targets].any(axis=1))
        lengths = [np.flatnonzero(column).tolist() for column in np.array(ends).T[1:]]
        assert analysis.distances(dfa).tolist() == [analysis.NEVER, *map(min, lengths)]
        assert analysis.is_endless(dfa) == all(max(each) >= n_states for each in lengths)
        if lengths:
            assert analysis.shortest(dfa) == min(lengths[0])
            most = max(lengths[0])
            assert analysis.longest(dfa) == (most if most < n_states else None)


@pytest.mark.parametrize(
    ("pattern", "universal", "extendable"),
    [
        ("(?s).*", True, True),
        (".*", False, True),
        ("(?s).+", False, True),
        ("(ab)*", False, False),
        ("a*b", False, False),
        (r"[\0-\U0010fffe]*", False, True),
    ],
)
def test_universal_and_extendable(pattern, universal, extendable):
    assert analysis.is_universal(regex(pattern)) == universal
    assert analysis.is_extendable(regex(pattern)) == extendable


def test_fixed_languages():
    check_normal(algebra.any_text())
    check_normal(algebra.no_text())
    assert analysis.is_universal(algebra.any_text())
    assert algebra.complement(algebra.any_text(), Quota()).is_empty
    assert analysis.strings(regex("a*"), 10**9) is None
    assert analysis.strings(regex(".{50}"), 1000) is None
