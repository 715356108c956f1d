"""The automaton of the JSON numbers between two decimal limits.

Digit runs are bounded, so the automaton has no cycle. It is built from the end of the text
backwards, and equal states are stored once, which leaves it trimmed and minimal.

A text is compared with a limit digit by digit. A *rest* is what that comparison still needs:
the limit's unread digits while the two agree, then `_BELOW` or `_ABOVE` for good.
"""

from collections.abc import Callable
from decimal import Decimal
from itertools import chain
from typing import NamedTuple

import numpy as np

from fsm_guide.regex.dfa import DEAD, CharDfa

# Classes 0 to 9 are the digits.
POINT, EXPONENT, PLUS, MINUS, OTHER = range(10, 15)
N_CLASSES = 15
STARTS = np.array([0, *b"+,-./0123456789:EFef"], dtype=np.int32)
CLASSES = np.array(
    [OTHER, PLUS, OTHER, MINUS, POINT, OTHER, *range(10), OTHER, EXPONENT, OTHER, EXPONENT, OTHER],
    dtype=np.int32,
)

ZERO = Decimal(0)
INFINITY = Decimal("Infinity")

_BELOW, _ABOVE = "<", ">"
_SETTLED = frozenset((_BELOW, _ABOVE))
_NO_DIGITS: tuple[int, ...] = (DEAD,) * 10
_PLACES = 16  # With one digit before the point, the 17 that tell any two floats apart.
_PLACES_AFTER_ZERO = 20  # 0.00012345678901234567 is the longest that `repr` writes.
_SPARE_ZEROS = 6  # After the last digit of an upper limit: 100.000000.
_SMALLEST_POSITIONAL = Decimal("1e-8")  # Where zero is out of range, less needs an exponent.
_REPR_POSITIONAL = range(-4, 16)  # `repr` writes an exponent for any other power of ten.
_LEAST_EXPONENT = -999
_SUBNORMAL_EXPONENT = -324


class Span(NamedTuple):
    """The values from `low` to `high`, both included; either may be infinite."""

    low: Decimal
    high: Decimal

    def magnitudes(self, negative: bool) -> "Span | None":
        """Return the absolute values of the part on one side of zero, if there is such a part."""
        low, high = (self.high.copy_negate(), self.low.copy_negate()) if negative else self
        if high < ZERO or high < low:
            return None
        return Span(low if low > ZERO else ZERO, high.copy_abs())


class Shape(NamedTuple):
    """How long a text may be."""

    digits: int  # Of an integer; a limit that needs more gets more.
    digits_before_point: int  # 0 leaves only integers.


class _Ending(NamedTuple):
    """What may follow the digits of a mantissa."""

    accepting: bool
    exponents: tuple[int, int] | None  # The least and the greatest.


_NO_ENDING = _Ending(False, None)


def range_automaton(positional: Span, scientific: Span, shape: Shape) -> CharDfa:
    """Return the texts without an exponent in `positional`, and those with one in `scientific`.

    `scientific` must be finite, and lie within `positional`.
    """
    states = _States()
    sides = [positional.magnitudes(negative) for negative in (False, True)]
    if sides[1] == (ZERO, ZERO) and not shape.digits_before_point:
        sides[1] = None  # -0.0 is a float of its own, but -0 is nobody's spelling.
    rows = [
        _Magnitudes(states, side, scientific.magnitudes(bool(negative)), shape).first_digits()
        if side
        else _NO_DIGITS
        for negative, side in enumerate(sides)
    ]
    states.add(rows[0], minus=states.add(rows[1]))
    return states.automaton()


class _States:
    """Distinct states. Each must be added after its successors, and be used by a later one."""

    def __init__(self) -> None:
        self._ids: dict[tuple[int, ...], int] = {(DEAD,) * (N_CLASSES + 1): DEAD}
        self._exponents: dict[tuple[int, int] | None, int] = {None: DEAD}
        self._runs: dict[_Ending, list[int]] = {}

    def add(
        self,
        digits: tuple[int, ...],
        accepting: bool = False,
        point: int = DEAD,
        exponent: int = DEAD,
        plus: int = DEAD,
        minus: int = DEAD,
    ) -> int:
        row = (*digits, point, exponent, plus, minus, DEAD, accepting)
        return self._ids.setdefault(row, len(self._ids))

    def run(self, ending: _Ending, length: int) -> int:
        """Return the state that takes up to `length` digits, and then `ending`."""
        run = self._runs.setdefault(ending, [])
        if len(run) <= length:
            ids = self._ids
            tail = (DEAD, self.exponent(ending.exponents), DEAD, DEAD, DEAD, ending.accepting)
            state = run[-1] if run else DEAD
            for _ in range(length + 1 - len(run)):
                state = ids.setdefault((state,) * 10 + tail, len(ids))
                run.append(state)
        return run[length]

    def exponent(self, span: tuple[int, int] | None) -> int:
        """Return the state after an "e" whose exponent must lie in `span`."""
        if span not in self._exponents:
            assert span is not None
            low, high = span
            digits = self._exponent_digits(max(low, 0), high)
            minus = self.add(self._exponent_digits(max(-high, 0), -low))
            self._exponents[span] = self.add(digits, plus=self.add(digits), minus=minus)
        return self._exponents[span]

    def _exponent_digits(self, low: int, high: int) -> tuple[int, ...]:
        if low > high:
            return _NO_DIGITS
        end = self.add(_NO_DIGITS, True)
        padded = self.add(tuple([end if low <= d <= high else DEAD for d in range(10)]), low == 0)
        if low <= 1 and high == 999:
            return (padded,) + (self.run(_Ending(True, None), 2),) * 9
        digits = _Magnitudes(self, Span(Decimal(low), Decimal(high)), None, Shape(3, 0))
        return (padded, *digits.first_digits()[1:])

    def automaton(self) -> CharDfa:
        """Return the automaton that starts at the state added last."""
        count = len(self._ids)
        rows = list(self._ids)
        cells = chain.from_iterable([rows[0], *rows[:0:-1]])
        table = np.fromiter(cells, np.int32, count * (N_CLASSES + 1)).reshape(count, -1)
        renumbered = np.arange(count, 0, -1, dtype=np.int32)
        renumbered[DEAD] = DEAD
        return CharDfa(STARTS, CLASSES, renumbered[table[:, :-1]], table[:, -1] != 0)


class _Magnitudes:
    """Adds the states of the unsigned texts in a span."""

    def __init__(self, states: _States, span: Span, scientific: Span | None, shape: Shape) -> None:
        self._states = states
        self._point_limit = shape.digits_before_point
        low = max(span.low, _SMALLEST_POSITIONAL) if span.low else ZERO
        self._low_length, self._low = _digits(low)
        self._high_length, self._high = max(shape.digits, self._low_length + 1), _BELOW
        if span.high < INFINITY and span.high.adjusted() < max(2 * shape.digits, self._high_length):
            self._high_length, self._high = _digits(span.high)
        self._exponents = _Exponents(scientific if self._point_limit else None)
        self._wholes: dict[tuple[int, tuple[str, ...]], int] = {}
        self._fractions: dict[tuple[tuple[str, ...], int], int] = {}

    def first_digits(self) -> tuple[int, ...]:
        """Return the state after each first digit."""
        limits = (self._low, self._high, *self._exponents.mantissas)
        zero = tuple([_step(rest, "0") for rest in limits[:2]])
        row = _digit_row(limits, lambda rests: self._whole(1, rests), first=1)
        return (self._stop(1, zero, _NO_DIGITS, _PLACES_AFTER_ZERO), *row)

    def _whole(self, length: int, rests: tuple[str, ...]) -> int:
        """Return the state after `length` digits of an integer part other than 0."""
        state = self._wholes.get((length, rests))
        if state is None:
            onward = (rests[0] if length < self._low_length else _ABOVE, rests[1])
            if length >= self._high_length:
                digits = _NO_DIGITS
            elif _SETTLED.issuperset(onward):
                digits = (self._whole(length + 1, onward),) * 10
            else:
                digits = _digit_row(onward, lambda stepped: self._whole(length + 1, stepped))
            state = self._wholes[length, rests] = self._stop(length, rests, digits, _PLACES)
        return state

    def _stop(
        self, length: int, rests: tuple[str, ...], digits: tuple[int, ...], places: int
    ) -> int:
        """Return a state with the successors `digits`, where the integer part may also end."""
        low = _BELOW if length < self._low_length else rests[0] or _ABOVE
        high = _BELOW if length < self._high_length else rests[1]
        if length > self._point_limit:
            return self._states.add(digits, low == _ABOVE and high != _ABOVE)
        rests = (low, high, *rests[2:])
        accepting, exponents = self._ending(rests)
        point = self._fractions.get((rests, -places))
        if point is None:
            point = self._fractions[rests, -places] = self._states.add(self._places(rests, places))
        return self._states.add(digits, accepting, point, self._states.exponent(exponents))

    def _places(self, rests: tuple[str, ...], places: int) -> tuple[int, ...]:
        if not places:
            return _NO_DIGITS
        if _SETTLED.issuperset(rests):
            return (self._states.run(self._ending(rests), places - 1),) * 10
        if "" in rests and self._ending(tuple([rest or _ABOVE for rest in rests])) == _NO_ENDING:
            places = min(places, _SPARE_ZEROS)  # Nothing but zeros can follow.
        return _digit_row(rests, lambda stepped: self._fraction(stepped, places - 1))

    def _fraction(self, rests: tuple[str, ...], places: int) -> int:
        """Return the state after a decimal place, when up to `places` more may follow."""
        if not rests[0]:
            rests = (_ABOVE, *rests[1:])
        state = self._fractions.get((rests, places))
        if state is None:
            ending = self._ending(rests)
            if _SETTLED.issuperset(rests):
                state = self._states.run(ending, places)
            else:
                exponent = self._states.exponent(ending.exponents)
                digits = self._places(rests, places)
                state = self._states.add(digits, ending.accepting, DEAD, exponent)
            self._fractions[rests, places] = state
        return state

    def _ending(self, rests: tuple[str, ...]) -> _Ending:
        """Judge a mantissa. It has rests for the limits' mantissas if it is from 1 to 9.99..."""
        accepting = rests[0] == _ABOVE and rests[1] != _ABOVE
        if len(rests) > 2:
            return _Ending(accepting, self._exponents.after(rests[2], rests[3]))
        return _Ending(accepting, self._exponents.loose if accepting else None)


class _Exponents:
    """Which exponents keep a mantissa in a span.

    All that `repr` can write are offered. Others are where they cost no more states.
    """

    def __init__(self, span: Span | None) -> None:
        self.mantissas = (_BELOW, _ABOVE)  # The first rests; these leave out both end exponents.
        self.loose: tuple[int, int] | None = None  # After any mantissa that is itself in range.
        self._least = self._greatest = 0
        if span is None or not span.high:
            return
        least = span.low.adjusted() if span.low else _LEAST_EXPONENT - 1
        greatest = span.high.adjusted()
        if least in _REPR_POSITIONAL and greatest in _REPR_POSITIONAL:
            return
        low = _BELOW if least in _REPR_POSITIONAL or not span.low else _mantissa(span.low)
        high = _ABOVE if greatest in _REPR_POSITIONAL else _mantissa(span.high)
        if not span.low:
            if greatest in _REPR_POSITIONAL:
                greatest = min(greatest, 0)
            self.loose = (_LEAST_EXPONENT, 99 if greatest > 200 else min(greatest - 1, -1))
        self.mantissas = (low, high)
        self._least, self._greatest = least, greatest

    def after(self, low: str, high: str) -> tuple[int, int] | None:
        """Return the exponents for a mantissa from 1 to 9.99..., given its two rests."""
        reaches_low = not low or (low == _ABOVE and self._least != _SUBNORMAL_EXPONENT)
        least, greatest = self._least + (not reaches_low), self._greatest - (high == _ABOVE)
        return (least, greatest) if least <= greatest else None


def _digits(value: Decimal) -> tuple[int, str]:
    """Return the length of the integer part, and all digits up to the last that matters."""
    whole, _, fraction = format(value, "f").partition(".")
    return len(whole), whole + fraction.rstrip("0")


def _mantissa(value: Decimal) -> str:
    return "".join(map(str, value.as_tuple().digits)).rstrip("0")


def _step(rest: str, digit: str) -> str:
    if rest in _SETTLED:
        return rest
    expected = rest[:1] or "0"
    return rest[1:] if digit == expected else _BELOW if digit < expected else _ABOVE


def _digit_row(
    rests: tuple[str, ...], successor: Callable[[tuple[str, ...]], int], first: int = 0
) -> tuple[int, ...]:
    """Return the successor for each digit from `first`, asking once per run of like digits."""
    ends = {10}
    for rest in rests:
        if rest not in _SETTLED:
            expected = int(rest[:1] or 0)
            ends.update((expected, expected + 1))
    row: tuple[int, ...] = ()
    for end in sorted(ends):
        if end > first:
            digit = "0123456789"[first]
            row += (successor(tuple([_step(rest, digit) for rest in rests])),) * (end - first)
            first = end
    return row
