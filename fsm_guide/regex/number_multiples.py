"""Automata that test a JSON number for being a multiple, in decimal arithmetic.

Each is a filter: it judges well-formed numbers, and says nothing about other texts.
"""

import functools
import math
from collections.abc import Callable, Hashable
from fractions import Fraction
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import from_table
from fsm_guide.regex.dfa import DEAD, START, CharDfa
from fsm_guide.regex.number_ranges import CLASSES, EXPONENT, MINUS, N_CLASSES, PLUS, POINT, STARTS

_State = TypeVar("_State", bound=Hashable)

_FAITHFUL_DIGITS = 15  # So many significant digits always survive a trip through a float.
_MAX_PLACES = 20
_SPARE_ZEROS = 3
_LEAST_EXPONENT = -307  # Floats lose digits below this.
_MAX_DIGITS = 64  # No test looks further ahead.
_WHAT = "multipleOf"


def multiples(step: Fraction, quota: Quota, *, integers: bool) -> CharDfa:
    """Return a filter for the multiples of `step`; exact for texts without an exponent.

    A mantissa has no more decimal places than `step`, so that "1.234" does not commit a model
    to an exponent under a step of 0.01.
    """
    modulus, scale = (step.numerator, 0) if integers else _scaled(step)
    digits, zeros = _divisibility(modulus, quota)
    table = _Table(digits, 0 if integers else min(scale, _MAX_PLACES), quota)
    table.accepting[table.whole] = zeros <= scale
    for place, layer in enumerate(table.layers):
        table.accepting[layer] = (zeros <= scale - place) & (place > 0)
    if not integers:
        padding = table.grow(_SPARE_ZEROS)
        table.accepting[padding] = True
        table.targets[padding[:-1], 0] = padding[1:]
        table.targets[table.layers[-1][zeros <= scale - len(table.layers) + 1], 0] = padding[0]
        _add_exponents(table, zeros, scale)
    return table.automaton(quota)


def non_multiples(step: Fraction, quota: Quota, *, integers: bool) -> CharDfa:
    """Return a filter for the texts without an exponent that are not multiples of `step`."""
    modulus, scale = (step.numerator, 0) if integers else _scaled(step)
    digits, zeros = _divisibility(modulus, quota)
    table = _Table(digits, 0 if integers else min(scale, _MAX_PLACES), quota)
    table.accepting[table.whole] = zeros > scale
    for place, layer in enumerate(table.layers):
        table.accepting[layer] = zeros > scale - place
    (missed,) = table.grow(1)
    table.accepting[missed] = True
    table.targets[missed, :10] = missed
    table.targets[table.layers[-1], 1:10] = missed
    table.targets[table.layers[-1], 0] = table.layers[-1]
    return table.automaton(quota)


@functools.cache
def faithful() -> CharDfa:
    """Return a filter for integers, and for texts that a float holds to the last digit."""

    def step(state: tuple[int, int], symbol: int) -> tuple[int, int] | None:
        part, count = state
        if part == EXPONENT or symbol == MINUS:
            return state
        if symbol in (POINT, EXPONENT):
            return (symbol, count) if count <= _FAITHFUL_DIGITS else None
        if count < _FAITHFUL_DIGITS:
            return part, count + bool(count or symbol)
        if part == POINT:
            return None if symbol else state
        return part, _FAITHFUL_DIGITS + 1

    return _explore((0, 0), step, Quota())


def clear_of_grid(step: Fraction, quota: Quota) -> CharDfa:
    """Return a filter for the texts that rounding to a float cannot move onto a multiple.

    Multiples have at most `scale` decimal places. A text stays clear of them if its later
    places, up to the 15th significant digit, are neither all 0 nor all 9.
    """
    scale = min(_scaled(step)[1], _MAX_PLACES)
    clear = (0, 0, "clear")

    def successor(state: tuple[int, int, str], symbol: int) -> tuple[int, int, str] | None:
        count, places, part = state
        if state == clear or symbol == MINUS:
            return state
        if symbol == POINT:
            return (count, 0, "fraction") if count <= _FAITHFUL_DIGITS else None
        if symbol > 9:
            return None
        count = min(count + bool(count or symbol), _FAITHFUL_DIGITS + 1)
        if part == "whole":
            return count, 0, part
        if count > _FAITHFUL_DIGITS:
            return None if symbol else (count, scale, "full")
        if places < scale:
            return count, places + 1, part
        run = {0: "zeros", 9: "nines"}.get(symbol)
        return (count, places, run) if run and part in ("fraction", run) else clear

    return _explore((0, 0, "whole"), successor, quota)


def _scaled(step: Fraction) -> tuple[int, int]:
    """Return the integers for which `step` is modulus / 10**scale, with the least scale."""
    scale = 0
    while 10**scale % step.denominator:
        scale += 1
    return int(step * 10**scale), scale


def _divisibility(modulus: int, quota: Quota) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the minimal automaton of the digit strings that `modulus` divides; it starts at 0.

    Besides its [state, digit] table comes each state's least number of further zeros that make
    a multiple (huge if none do). Remainders are alike if the shortest suffix that completes a
    multiple is the same, which keeps factors 2 and 5 from costing a state per remainder.
    """
    coprime = modulus // math.gcd(modulus, 10**_MAX_DIGITS)
    # Bounding the run of digits repeats each state about this often.
    most = quota.limits.max_states // _MAX_PLACES
    if coprime > most:
        raise quota.exceeded("max_states", _WHAT)

    def completion(remainder: int) -> tuple[int, int]:
        power, missing = 1, -remainder % modulus
        while missing >= power:
            power, missing = power * 10, missing * 10 % modulus
        return power, missing

    ids, remainders, rows = {completion(0): 0}, [0], []
    for remainder in remainders:
        if len(remainders) > most:
            raise quota.exceeded("max_states", _WHAT)
        quota.check_time(_WHAT)
        for successor in range(remainder * 10, remainder * 10 + 10):
            rows.append(ids.setdefault(completion(successor), len(ids)))
            if len(ids) > len(remainders):
                remainders.append(successor % modulus)
    digits = np.array(rows, dtype=np.int32).reshape(-1, 10)
    zeros = np.full(len(digits), 2**30, dtype=np.int32)
    zeros[0] = 0
    for _ in range(min(modulus.bit_length(), _MAX_DIGITS)):
        zeros = np.minimum(zeros, zeros[digits[:, 0]] + 1)
    return digits, zeros


class _Table:
    """A copy of a digit automaton for the integer part, and one per count of decimal places."""

    def __init__(self, digits: NDArray[np.int32], places: int, quota: Quota) -> None:
        if len(digits) * (places + 2) > quota.limits.max_states:
            raise quota.exceeded("max_states", _WHAT)
        self.targets = np.zeros((START, N_CLASSES), dtype=np.int32)
        self.accepting = np.zeros(START, dtype=np.bool_)
        self.whole, *self.layers = self.grow(len(digits) * (places + 2)).reshape(places + 2, -1)
        self.targets[self.whole, :10] = self.whole[digits]
        self.targets[self.whole, MINUS] = self.whole
        self.targets[self.whole, POINT] = self.layers[0]
        for layer, following in zip(self.layers, self.layers[1:], strict=False):
            self.targets[layer, :10] = following[digits]

    def grow(self, count: int) -> NDArray[np.int32]:
        """Add `count` states that lead nowhere, and return their ids."""
        first = len(self.accepting)
        self.targets = np.concatenate([self.targets, np.zeros((count, N_CLASSES), np.int32)])
        self.accepting = np.concatenate([self.accepting, np.zeros(count, np.bool_)])
        return np.arange(first, first + count, dtype=np.int32)

    def automaton(self, quota: Quota) -> CharDfa:
        return from_table(STARTS, CLASSES, self.targets, self.accepting, quota)


def _add_exponents(table: _Table, zeros: NDArray[np.int32], scale: int) -> None:
    """Let an exponent follow wherever it shifts in the zeros that make a multiple."""
    entries: dict[int, int] = {}
    for count in set(zeros[zeros <= _MAX_DIGITS].tolist()):
        for place, layer in enumerate([table.whole, *table.layers[1:]]):
            least = max(count + place - scale, _LEAST_EXPONENT)
            # Between these `repr` writes no exponent, so one test serves for all.
            least = 16 if -4 <= least < 16 else least
            if least not in entries:
                entries[least] = _add_exponent_test(table, least)
            table.targets[layer[zeros == count], EXPONENT] = entries[least]


def _add_exponent_test(table: _Table, least: int) -> int:
    """Add the states that take an exponent of at least `least`, and return the first."""
    size = abs(least) + 2  # The last state of each sign stands for all greater magnitudes.
    states = table.grow(2 * size + 1)
    entry, positive, negative = states[0], states[1 : size + 1], states[size + 1 :]
    magnitudes = np.arange(size)
    successors = np.minimum(magnitudes[:, None] * 10 + np.arange(10), size - 1)
    for side, sign in ((positive, 1), (negative, -1)):
        table.targets[side, :10] = side[successors]
        table.accepting[side] = sign * magnitudes >= least
    table.targets[entry] = table.targets[positive[0]]
    table.targets[entry, [PLUS, MINUS]] = positive[0], negative[0]
    return int(entry)


def _explore(
    start: _State, successor: Callable[[_State, int], _State | None], quota: Quota
) -> CharDfa:
    """Return the automaton of the texts on which `successor` never gives None."""
    ids: dict[_State | None, int] = {None: DEAD, start: START}
    states, rows = [start], [[DEAD] * N_CLASSES]
    for state in states:
        rows.append([DEAD] * N_CLASSES)
        for symbol in range(MINUS + 1):
            target = successor(state, symbol)
            if target is not None and target not in ids:
                ids[target] = len(ids)
                states.append(target)
            rows[-1][symbol] = ids[target]
    accepting = np.arange(len(rows)) != DEAD
    return from_table(STARTS, CLASSES, np.array(rows, dtype=np.int32), accepting, quota)
