"""The spellings of the JSON numbers that satisfy numeric keywords.

A text is accepted only if it satisfies them under both readings: as the exact decimal that it
spells, and as the int or float that `json.loads` makes of it.
"""

import functools
import itertools
import math
import sys
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Literal, NamedTuple

from fsm_guide.errors import ConstraintError, LimitError
from fsm_guide.limits import Quota
from fsm_guide.regex import number_multiples
from fsm_guide.regex.algebra import intersect, union
from fsm_guide.regex.dfa import CharDfa
from fsm_guide.regex.number_ranges import INFINITY, ZERO, Shape, Span, range_automaton

Number = int | float
Kind = Literal["number", "integer", "fraction"]


class Bound(NamedTuple):
    """A lower or an upper limit."""

    value: Number
    exclusive: bool = False


_DIGITS = 20  # Any 64-bit integer.
_SHARED_DIGITS = 40  # Any 128-bit integer: states that are built once cost next to nothing.
_LONGEST_BOUND = 10**309
_EXACT_INTEGERS = 2**53  # Every integer up to here is a float.
_LARGEST = Decimal(repr(sys.float_info.max))
_ROUND_LARGEST = Decimal("1e308")  # Spares the 32 states that compare a mantissa with 1.797...

_shared_names: dict[CharDfa, str] = {}


def number_spellings(
    quota: Quota,
    *,
    kind: Kind = "number",
    lower: Bound | None = None,
    upper: Bound | None = None,
    multiple_of: Sequence[Number] = (),
    not_multiple_of: Sequence[Number] = (),
    excluded: Sequence[Number] = (),
) -> CharDfa:
    """Return the texts of the numbers that meet every condition; there may be none.

    An "integer" has no point and no exponent; a "fraction" is a value that is not an integer.
    What `json.dumps` writes for a valid value is accepted, with these exceptions:

    - integers of more than 20 digits, unless a bound is as long;
    - floats above 1e308, unless a bound is there too;
    - with `multiple_of`, floats of more than 15 significant digits, and mantissas with more
      decimal places than the step;
    - with `not_multiple_of` or "fraction", floats that agree with a multiple of the step's last
      place to 15 digits, and floats with an exponent that exceed the step.
    """
    integers = kind == "integer"
    steps = [_step(number) for number in multiple_of]
    avoided = {_step(number) for number in not_multiple_of}
    if kind == "fraction":
        avoided.add(Fraction(1))
    if not (steps or avoided or excluded or upper) and lower in (None, (0, False)):
        return _shared(integers, lower is not None)

    language = _between_points(lower, upper, excluded, integers, quota)
    if integers and avoided and not language.is_empty:
        # These filters are cyclic and small, so they meet before the range bounds their digits.
        filters = [_non_multiples(step, True, quota) for step in sorted(avoided)]
        if steps:
            filters.insert(
                0, number_multiples.multiples(_common_multiple(steps), quota, integers=True)
            )
        return functools.reduce(lambda a, b: intersect(a, b, quota), [*filters, language])
    if steps and not language.is_empty:
        language = _keep_multiples(language, _common_multiple(steps), integers, quota)
    for step in sorted(avoided):
        language = intersect(language, _non_multiples(step, integers, quota), quota)
    return language


def shared_name(language: CharDfa) -> str | None:
    """Return the name of `language` if it is one of the few that are built once per process."""
    return _shared_names.get(language)


@functools.cache
def _shared(integers: bool, unsigned: bool) -> CharDfa:
    language = range_automaton(
        Span(ZERO if unsigned else -INFINITY, INFINITY),
        Span(ZERO if unsigned else _LARGEST.copy_negate(), _LARGEST),
        Shape(_SHARED_DIGITS, 0 if integers else _SHARED_DIGITS),
    )
    _shared_names[language] = ("unsigned " * unsigned) + ("integer" if integers else "number")
    return language


def _between_points(
    lower: Bound | None,
    upper: Bound | None,
    excluded: Sequence[Number],
    integers: bool,
    quota: Quota,
) -> CharDfa:
    """Return the union of the ranges that the excluded values leave between the bounds."""
    language = _between(lower, upper, integers)
    if not excluded:
        return language
    cuts = [None, *(Bound(value, True) for value in sorted(set(excluded))), None]
    gaps = []
    for low, high in itertools.pairwise(cuts):
        quota.check_time("a list of excluded numbers")
        gaps.append(_between(low, high, integers))
    while len(gaps) > 1:  # In pairs, so that the work grows as n log n.
        pairs = zip(gaps[::2], gaps[1::2], strict=False)
        gaps = [union(a, b, quota) for a, b in pairs] + gaps[len(gaps) // 2 * 2 :]
    return intersect(language, gaps[0], quota)


def _between(lower: Bound | None, upper: Bound | None, integers: bool) -> CharDfa:
    high, float_high = _greatest(upper)
    low, float_low = (d.copy_negate() for d in _greatest(lower and Bound(-lower[0], lower[1])))
    if integers:
        low = low.to_integral_value("ROUND_CEILING")
        high = high.to_integral_value("ROUND_FLOOR")
    if low == INFINITY or high == -INFINITY:
        low, high = Decimal(1), ZERO
    # From 2**53 on, a text with a point can round past an integer bound of its own length.
    crowded = any(bound and _EXACT_INTEGERS <= abs(bound.value) <= 1e16 for bound in (lower, upper))
    if upper is None and float_low >= _ROUND_LARGEST:
        float_high = _LARGEST
    if lower is None and float_high <= _ROUND_LARGEST.copy_negate():
        float_low = _LARGEST.copy_negate()
    shape = Shape(_DIGITS, 0 if integers else 15 if crowded else 16)
    return range_automaton(Span(low, high), Span(float_low, float_high), shape)


def _greatest(upper: Bound | None) -> tuple[Decimal, Decimal]:
    """Return the greatest decimals that are safely within `upper`: without, and with, an exponent.

    Rounding keeps order, so no text up to the `repr` of a float is read as a greater float.
    """
    if upper is None:
        return INFINITY, _ROUND_LARGEST
    value, exclusive = upper
    if value != value:
        raise ConstraintError("a bound is NaN, but must be a number")
    if value > _LONGEST_BOUND:
        return INFINITY, _LARGEST
    if value == -math.inf:
        return -INFINITY, -INFINITY
    if value < -_LONGEST_BOUND:
        raise LimitError("a bound demands integers of more than 309 digits. Use a smaller one.")
    written = Decimal(repr(value))
    nearest = float(written)
    while True:
        limit = Decimal(repr(nearest))
        if (nearest < value and limit < written) or (
            not exclusive and nearest <= value and limit <= written
        ):
            break
        nearest = math.nextafter(nearest, -math.inf)
    if abs(value) < _EXACT_INTEGERS:
        return limit, limit
    return Decimal(min(int(value), int(written)) - exclusive), limit


def _step(number: Number) -> Fraction:
    if not 0 < number < math.inf:
        raise ConstraintError(f"multipleOf is {number!r}, but must be a positive number")
    return Fraction(number if isinstance(number, int) else repr(number))


def _common_multiple(steps: list[Fraction]) -> Fraction:
    numerator = math.lcm(*(step.numerator for step in steps))
    return Fraction(numerator, math.gcd(*(step.denominator for step in steps)))


def _keep_multiples(language: CharDfa, step: Fraction, integers: bool, quota: Quota) -> CharDfa:
    if integers and step.numerator == 1:
        return language
    multiples = number_multiples.multiples(step, quota, integers=integers)
    language = intersect(language, multiples, quota)
    return language if integers else intersect(language, number_multiples.faithful(), quota)


def _non_multiples(step: Fraction, integers: bool, quota: Quota) -> CharDfa:
    language = number_multiples.non_multiples(step, quota, integers=integers)
    if integers:
        return language
    language = intersect(language, number_multiples.clear_of_grid(step, quota), quota)
    size = float(min(step, Fraction(1)))  # Nothing between zero and the step is a multiple.
    for low, high in ((0, size), (-size, 0)):
        language = union(language, _between(Bound(low, True), Bound(high, True), False), quota)
    return language
