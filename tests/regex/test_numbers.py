"""Number automata, against exact arithmetic."""

import json
import math
import random
import sys
from decimal import Decimal
from fractions import Fraction

import pytest
from char_walks import random_texts

from fsm_guide.errors import ConstraintError, LimitError
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import from_table
from fsm_guide.regex.numbers import Bound, number_spellings, shared_name


def spellings(**conditions):
    return number_spellings(Quota(), **conditions)


def written(number):
    return Fraction(repr(number))


def satisfies(
    value,
    read,
    kind="number",
    lower=None,
    upper=None,
    multiple_of=(),
    not_multiple_of=(),
    excluded=(),
):
    """The obvious twin. `read` says what a number is compared as; multiples are decimal."""
    exact = value if isinstance(value, Fraction) else written(value)
    value = value if isinstance(value, Fraction) else read(value)
    if lower and not (value > read(lower.value) if lower.exclusive else value >= read(lower.value)):
        return False
    if upper and not (value < read(upper.value) if upper.exclusive else value <= read(upper.value)):
        return False
    return (
        {"number": True, "integer": exact.denominator == 1, "fraction": exact.denominator > 1}[kind]
        and all(exact % written(step) == 0 for step in multiple_of)
        and all(exact % written(step) != 0 for step in not_multiple_of)
        and all(value != read(number) for number in excluded)
    )


def is_valid(text, conditions):
    value = json.loads(text)
    return (
        abs(value) < math.inf
        and (conditions.get("kind") != "integer" or isinstance(value, int))
        and satisfies(value, Fraction, **conditions)
        and satisfies(Fraction(Decimal(text)), written, **conditions)
    )


LANDMARKS = [0, 1, 10, 100, 255, 0.1, 0.5, 1e-4, 1e-5, 1e-7, 5e-324, 2**31 - 1, 2**53, 2**63 - 1]
LANDMARKS += [10**16 - 1, 1e15, 1e16, 1e22, 1e23, 1.5e300, 3.4028235e38, sys.float_info.max]


def some_number(rng):
    magnitude = rng.choice(
        [
            rng.choice(LANDMARKS),
            rng.choice(LANDMARKS),
            rng.randrange(10 ** rng.randint(1, 19)),
            round(rng.uniform(0, 200), rng.randint(0, 3)),
            rng.random() * 10.0 ** rng.randint(-25, 25),
        ]
    )
    return -magnitude if rng.random() < 0.35 else magnitude


def neighbours(number):
    near = [float(number), math.floor(number) - 1, math.floor(number), math.floor(number) + 1]
    near += [math.nextafter(number, side) for side in (-math.inf, math.inf)]
    near += [number * factor for factor in (0.1, 0.99, 1.01, 10.0)]
    return [value for value in near if abs(value) < math.inf]


def some_bounds(rng):
    ends = sorted([some_number(rng), some_number(rng)])
    lower, upper = (Bound(end, rng.random() < 0.4) if rng.random() < 0.75 else None for end in ends)
    return {"lower": lower, "upper": upper}, ends


def assert_sound(language, conditions, rng, near):
    texts = random_texts(language, rng, 25)
    for number in near:  # Texts that round onto the number, from both sides.
        for tweak in (Fraction(1, 10**digits) for digits in (15, 16, 17, 18)):
            for value in (written(number) * (1 + tweak), written(number) * (1 - tweak)):
                decimal = Decimal(value.numerator) / value.denominator
                texts += [f"{decimal:.16e}", f"{decimal:.16f}", f"{decimal:.1f}"]
    for text in texts:
        assert not language.accepts(text) or is_valid(text, conditions), (text, conditions)


@pytest.mark.parametrize("seed", range(4))
def test_bounds_are_sound_and_complete(seed):
    rng = random.Random(seed)
    for _ in range(60):
        conditions, ends = some_bounds(rng)
        conditions["kind"] = kind = rng.choice(["number", "number", "integer"])
        if rng.random() < 0.2:
            conditions["excluded"] = (some_number(rng), rng.randint(-3, 3))
        language = spellings(**conditions)
        near = [*ends, *conditions.get("excluded", ())]
        assert_sound(language, conditions, rng, near)
        crowded = any(2**53 <= abs(number) <= 1e16 for number in near)
        for value in [v for n in (*near, 0, some_number(rng)) for v in neighbours(n)]:
            is_float = isinstance(value, float)
            if abs(value) >= (1e308 if is_float else 1e20) or (is_float and kind == "integer"):
                continue
            if is_float and crowded and 1e15 <= abs(value) < 1e16:
                continue
            text = json.dumps(value)
            assert language.accepts(text) == is_valid(text, conditions), (text, conditions)


STEPS = [1, 2, 3, 7, 10, 60, 1000, 0.5, 0.25, 0.1, 0.01, 1.5, 0.0001, 1e-8, 2.5e-7]


@pytest.mark.parametrize("seed", range(3))
def test_multiples_are_sound_and_complete(seed):
    rng = random.Random(seed)
    for _ in range(30):
        conditions = some_bounds(rng)[0] if rng.random() < 0.3 else {}
        conditions["kind"] = kind = rng.choice(["number", "number", "integer", "fraction"])
        steps = rng.sample(STEPS, 2)
        wanted, avoided = rng.choice([(1, 0), (1, 0), (2, 0), (0, 1), (1, 1), (0, 0)])
        conditions["multiple_of"] = tuple(steps[:wanted])
        conditions["not_multiple_of"] = tuple(steps[2 - avoided :])
        language = spellings(**conditions)
        values = [written(step) * rng.randint(-3000, 3000) for step in steps * 12]
        assert_sound(language, conditions, rng, [float(value) for value in values[:3]])
        for value in values:
            texts = [str(int(value))] + [json.dumps(float(value))] * (kind != "integer")
            for text in texts:
                if "e" in text and avoided:
                    continue
                assert language.accepts(text) == is_valid(text, conditions), (text, conditions)


def test_ranges_are_trimmed_and_minimal():
    rng = random.Random(0)
    for _ in range(150):
        dfa = spellings(kind=rng.choice(["number", "integer"]), **some_bounds(rng)[0])
        if not dfa.is_empty:
            least = from_table(dfa.starts, dfa.classes, dfa.targets, dfa.accepting, Quota())
            assert len(least.accepting) == len(dfa.accepting)


@pytest.mark.parametrize(
    ("conditions", "accepted", "rejected"),
    [
        (
            {},
            "0 -0 -0.0 5.0 1.50 1e-07 1E5 12.5e3 1.5e+300 1.7976931348623157e+308 5e-324",
            "01 +1 1. .5 1e 1e999 1.8e308 - --1 NaN Infinity 1e+-1 " + "1" * 41,
        ),
        ({"kind": "integer"}, f"0 -7 {2**128}", "1.0 1e2 00"),
        ({"kind": "integer", "lower": Bound(0)}, "0 7", "-0 -1"),
        ({"upper": Bound(1, True)}, "0.9999999999999999 -1e+300", "0.99999999999999999 1 1.0"),
        ({"lower": Bound(0, True)}, "5e-324 0.0001 1e+308", "0 0.0 -0 1e-999 2e-324 1e309"),
        ({"lower": Bound(0), "upper": Bound(100)}, "100.00 1e-07 0.50", "100.01 1e3 -1e-999"),
        ({"upper": Bound(2**63 - 1)}, f"{2**63 - 1} 9.2e+18", f"{2**63} 9.223372036854775807e18"),
        ({"upper": Bound(1e23)}, "1e+23 99999999999999991611392", "99999999999999991611393"),
        ({"upper": Bound(10**16 - 1)}, "9999999999999999", "9999999999999999.0 1e+16"),
        ({"lower": Bound(-math.inf), "upper": Bound(10**400)}, "-1 1e+308", "1e309"),
        ({"kind": "integer", "lower": Bound(1e30)}, str(2 * 10**30), str(10**30)),
        ({"multiple_of": (0.01,)}, "19.99 0.070 5 1e+20 1.5e+300", "0.001 1e-07 1.005"),
        ({"multiple_of": (1e-8,)}, "12391239123 1e-08 1.5e-07", "1.5e-08 1e-09"),
        ({"multiple_of": (3,)}, "3.0 3e+20", "1e+20 9007199254740993.0"),
        ({"kind": "fraction"}, "0.5 0.30000000000000004 1e-07", "1.0 0.99999999999999999 1e-999"),
        ({"excluded": (0, 2.5)}, "2.4 1e-07", "0 -0 0.0 1e-999 2.50 2.5000000000000001"),
    ],
)
def test_examples(conditions, accepted, rejected):
    language = spellings(**conditions)
    assert [text for text in accepted.split() if not language.accepts(text)] == []
    assert [text for text in rejected.split() if language.accepts(text)] == []


@pytest.mark.parametrize(
    "conditions",
    [
        {"lower": Bound(2), "upper": Bound(1)},
        {"lower": Bound(1), "upper": Bound(1, True)},
        {"lower": Bound(math.inf)},
        {"kind": "integer", "lower": Bound(0.2), "upper": Bound(0.8)},
        {"kind": "fraction", "multiple_of": (2,)},
        {"lower": Bound(1), "upper": Bound(6), "multiple_of": (7,)},
    ],
)
def test_contradictions_are_empty(conditions):
    assert spellings(**conditions).is_empty


@pytest.mark.parametrize("step", [60, 1024, 3600, 86400, 5**8, 10**9, 10**18])
def test_round_steps_stay_small(step):
    language = spellings(kind="integer", multiple_of=(step,))
    assert len(language.accepting) < 6000
    assert language.accepts(str(step * 37))
    assert not language.accepts(str(step * 37 + step // 5))


@pytest.mark.parametrize("step", [123456789, 0.123456789, 10**12 + 39])
def test_an_awkward_step_passes_a_limit(step):
    with pytest.raises(LimitError, match="multipleOf"):
        spellings(multiple_of=(step,))


@pytest.mark.parametrize(
    "conditions",
    [{"multiple_of": (0,)}, {"not_multiple_of": (math.inf,)}, {"lower": Bound(math.nan)}],
)
def test_meaningless_numbers_are_refused(conditions):
    with pytest.raises(ConstraintError, match="must be"):
        spellings(**conditions)


def test_only_the_fixed_languages_are_shared():
    names = [
        shared_name(spellings(kind=kind, lower=lower))
        for kind in ("number", "integer")
        for lower in (None, Bound(0, False))
    ]
    assert names == ["number", "unsigned number", "integer", "unsigned integer"]
    assert spellings() is spellings()
    assert shared_name(spellings(lower=Bound(1))) is None
