"""llguidance's parametric rules. Each is a template whose one argument is a number of 64 bits."""

import operator
import re
from collections.abc import Callable

from fsm_guide.grammar.reader import Reader
from fsm_guide.grammar.rules import Formula

PARAMETER = "_"

_WIDTH = 64
_NUMBER = re.compile(r"0x[0-9a-fA-F]{1,16}\b|[0-9]{1,20}\b")
_FUNCTION = re.compile(r"[a-z_]+")
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}

# Each function's arguments: a bit, a range of bits, a number, a condition. A bit or a range is
# passed as a mask, after the rule's own number.
_Functions = dict[str, tuple[str, Callable[..., int]]]


def _field(number: int, mask: int) -> int:
    return (number & mask) // (mask & -mask)


def _comparison(name: str, measure: Callable[[int, int], int]) -> tuple[str, Callable[..., int]]:
    return "rn", lambda number, mask, other: _COMPARISONS[name](measure(number, mask), other)


_VALUES: _Functions = {
    PARAMETER: ("", lambda number: number),
    "set_bit": ("b", operator.or_),
    "clear_bit": ("b", lambda number, mask: number & ~mask),
    "bit_and": ("n", operator.and_),
    "bit_or": ("n", operator.or_),
    "incr": ("r", lambda number, mask: number + (mask & -mask) * (number & mask != mask)),
    "decr": ("r", lambda number, mask: number - (mask & -mask) * (number & mask != 0)),
}
_CONDITIONS: _Functions = {
    "true": ("", lambda _: True),
    "bit_clear": ("b", lambda number, mask: not number & mask),
    "bit_set": ("b", lambda number, mask: number & mask == mask),
    "is_zeros": ("r", lambda number, mask: not number & mask),
    "is_ones": ("r", lambda number, mask: number & mask == mask),
    "and": ("cc", lambda _, one, other: one and other),
    "or": ("cc", lambda _, one, other: one or other),
    "not": ("c", lambda _, condition: not condition),
    **{name: _comparison(name, _field) for name in _COMPARISONS},
    **{
        f"bit_count_{name}": _comparison(name, lambda number, mask: (number & mask).bit_count())
        for name in _COMPARISONS
    },
}
_FUNCTIONS = {"": ("n", lambda _, value: value), **_VALUES, **_CONDITIONS}


def constant(number: int) -> Formula:
    return Formula("", (number,))


def evaluate(formula: Formula, number: int = 0) -> int:
    arguments = (evaluate(a, number) if isinstance(a, Formula) else a for a in formula.arguments)
    return int(_FUNCTIONS[formula.function][1](number, *arguments))


def read_value(reader: Reader, has_parameter: bool) -> Formula:
    """Read what follows `::` in a use of a rule."""
    if reader.peek().isdigit() or not has_parameter:
        return constant(_number(reader, 2**_WIDTH))
    return _call(reader, _VALUES)


def read_condition(reader: Reader) -> Formula:
    """Read what follows `%if`."""
    reader.descend()
    condition = _call(reader, _CONDITIONS)
    reader.depth -= 1
    return condition


def _call(reader: Reader, functions: _Functions) -> Formula:
    if not (name := reader.take_match(_FUNCTION)):
        raise reader.expected("a function of the rule's number")
    if name[0] not in functions:
        raise reader.error(f"{name[0]!r:.40} is not among {', '.join(functions)}", name.start())
    if not (kinds := functions[name[0]][0]):
        reader.take("()")
        return Formula(name[0], ())
    arguments = []
    for kind, before in zip(kinds, "(,", strict=False):
        reader.expect(before)
        arguments.append(_argument(reader, kind))
    reader.expect(")")
    return Formula(name[0], tuple(arguments))


def _argument(reader: Reader, kind: str) -> int | Formula:
    if kind == "c":
        return read_condition(reader)
    if kind == "n":
        return _number(reader, 2**_WIDTH)
    if kind == "b":
        return 1 << _number(reader, _WIDTH)
    if reader.take(PARAMETER):
        return (1 << _WIDTH) - 1
    reader.expect("[")
    low = _number(reader, _WIDTH)
    reader.expect(":")
    if (end := _number(reader, _WIDTH + 1)) <= low:
        raise reader.error("this range holds no bit")
    reader.expect("]")
    return (1 << end) - (1 << low)


def _number(reader: Reader, end: int) -> int:
    if not (match := reader.take_match(_NUMBER)):
        raise reader.expected("a number")
    if (number := int(match[0], 16 if "x" in match[0] else 10)) >= end:
        raise reader.error(f"this number must be below {end}", match.start())
    return number
