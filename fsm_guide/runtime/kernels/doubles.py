"""The exact value that `json.loads` gives a number, so that 1, 1.0 and 10e-1 come out equal.

The decimal is laid out in limbs of nine digits, and halved or doubled until its whole part is the
53 bits of a float. What is left behind the point decides the rounding.
"""

from fsm_guide.native.bits import lowest_bit, mix
from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.runtime.kernels.records import NEXT_CELL, TOP, VALUE

N_LIMBS = 200  # The scratch words that it needs above the arena's top.
_UNITS = 160  # The limb before the point. Lower ones hold the fraction.
_BASE = 10**9
_LEAST_EXPONENT = -1074
_NO_FLOAT = 2**20  # As an exponent: an integer that no float equals.
_PLUS, _MINUS, _POINT, _ZERO, _NINE = b"+-.09"


@inline
def _scale(arena: Words, cells: int) -> tuple[int, int, bool]:
    """Return the cell of the mantissa's last digit, its power of ten, and whether it is an int."""
    mantissa, power, n_digits, value, unit, sign, is_int = cells, 0, 0, 0, 1, 1, True
    while cells:
        byte, cells = arena[cells + VALUE], arena[cells + NEXT_CELL]
        if _ZERO <= byte <= _NINE:
            value, unit = value + (byte - _ZERO) * unit, min(10 * unit, _BASE)
            n_digits += 1
        elif byte == _POINT:
            power, is_int = power - n_digits, False
        elif byte == _MINUS:
            sign = -1
        elif byte != _PLUS:
            mantissa, power, n_digits, is_int = cells, sign * value, 0, False
    return mantissa, power, is_int


@inline
def _multiply(arena: Words, low: int, high: int) -> int:
    """Double the limbs, and return the highest."""
    carry = 0
    for limb in range(low, high + 1):
        carry, arena[limb] = divmod(2 * arena[limb] + carry, _BASE)
    arena[high + 1] = carry
    return high + carry


@inline
def _divide(arena: Words, low: int, high: int) -> int:
    """Halve the limbs, and return the lowest."""
    rest = 0
    for limb in range(high, low - 2, -1):
        total = arena[limb] + rest * _BASE
        arena[limb], rest = total >> 1, total & 1
    return low - 1 if arena[low - 1] else low


@subroutine
def value_of(arena: Words, cells: int) -> tuple[int, int]:
    """Return a mantissa and an exponent that only equal numbers share.

    `cells` lists the number's bytes from the last to the first.
    """
    limbs = arena[TOP]
    for i in range(N_LIMBS):
        arena[limbs + i] = 0
    units = limbs + _UNITS
    low, high, sign, digits = units, limbs, 1, 0
    cells, power, is_int = _scale(arena, cells)
    while cells:
        byte, cells = arena[cells + VALUE], arena[cells + NEXT_CELL]
        if byte == _MINUS:
            sign = -1
        elif _ZERO <= byte <= _NINE:
            if byte != _ZERO and -1100 <= power <= 320:
                limb = units + power // 9
                arena[limb] += (byte - _ZERO) * 10 ** (power % 9)
                low, high = min(low, limb), max(high, limb)
            digits, power = mix(digits, byte), power + 1
    exponent = 0
    while low > limbs + 1 and (
        high > units + 1 or arena[units + 1] * _BASE + arena[units] >= 2**53
    ):
        low, exponent = _divide(arena, low, high), exponent + 1
        if not arena[high]:
            high -= 1
    if is_int and low < units:
        return sign * digits, _NO_FLOAT
    while low < units and exponent > _LEAST_EXPONENT:
        if arena[units + 1] * _BASE + arena[units] >= 2**52:
            break
        high, exponent = _multiply(arena, low, high), exponent - 1
        if not arena[low]:
            low += 1
    mantissa, excess = arena[units + 1] * _BASE + arena[units], arena[units - 1] - _BASE // 2
    if excess > 0 or (excess == 0 and (low < units - 1 or mantissa & 1 != 0)):
        mantissa += 1
    if not mantissa:
        return 0, 0
    zeros = lowest_bit(mantissa)
    return sign * (mantissa >> zeros), exponent + zeros
