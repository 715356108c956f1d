"""Numbers and strings: intersecting their shapes, testing literals, and making their rules."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeGuard, TypeVar, cast

from fsm_guide.errors import LimitError
from fsm_guide.limits import Quota
from fsm_guide.regex import algebra, analysis, formats
from fsm_guide.regex.charset import is_writable
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.memo import remembered
from fsm_guide.regex.numbers import Bound, number_spellings, shared_name
from fsm_guide.schema.form import NumberRule, StringRule
from fsm_guide.schema.shapes import ANY_STRING, NumberShape, StringShape, Text, lowest

FREE_STRING = StringRule()

_T = TypeVar("_T")
_MAX_MODULUS_WITH_POINT = 200  # Above it, multiples of a whole number are spelt as integers only.
_MAX_MODULUS = 20_000


@functools.lru_cache(maxsize=256, typed=True)
def decimal(number: int | float) -> Fraction:
    """Return the number that the JSON text of `number` reads as in decimal."""
    return Fraction(number if isinstance(number, int) else repr(number))


def is_number(value: object) -> TypeGuard[int | float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def tightest(left: Bound | None, right: Bound | None, sign: int) -> Bound | None:
    """Return the tighter of two lower bounds (`sign` is 1) or upper bounds (-1)."""
    if left is None or right is None:
        return right if left is None else left
    return max(left, right, key=lambda bound: (sign * bound.value, bound.exclusive))


def meet_numbers(left: NumberShape, right: NumberShape) -> NumberShape | None:
    kinds = {left.kind, right.kind} - {"number"}
    if len(kinds) > 1 and "integer" in kinds:
        return None
    shape = NumberShape(
        "fraction" if len(kinds) > 1 else kinds.pop() if kinds else "number",
        tightest(left.lower, right.lower, 1),
        tightest(left.upper, right.upper, -1),
        tuple(dict.fromkeys(left.multiple_of + right.multiple_of)),
        tuple(dict.fromkeys(left.not_multiple_of + right.not_multiple_of)),
        left.excluded | right.excluded,
    )
    return None if no_number(shape) else shape


def no_number(shape: NumberShape) -> bool:
    """Return True only if the shape is empty."""
    lower, upper = shape.lower, shape.upper
    if lower is not None and upper is not None and lower.value >= upper.value:
        if lower.value > upper.value or lower.exclusive or upper.exclusive:
            return True
        if lower.value in shape.excluded:
            return True
    steps = shape.multiple_of + (1,) * (shape.kind == "integer")
    barred = shape.not_multiple_of + (1,) * (shape.kind == "fraction")
    return any(decimal(step) % decimal(other) == 0 for step in steps for other in barred)


def admits_number(shape: NumberShape, value: int | float) -> bool:
    """Return whether the shape holds `value` as `json.dumps` spells it."""
    if shape.kind != "number" and isinstance(value, int) != (shape.kind == "integer"):
        return False
    if (shape.kind == "fraction" and value % 1 == 0) or value in shape.excluded:
        return False
    for bound, sign in ((shape.lower, 1), (shape.upper, -1)):
        if bound is not None and (sign * value, True) <= (sign * bound.value, bound.exclusive):
            return False
    return all(decimal(value) % decimal(step) == 0 for step in shape.multiple_of) and all(
        decimal(value) % decimal(step) for step in shape.not_multiple_of
    )


def list_numbers(shape: NumberShape, limit: int) -> list[int | float] | None:
    """Return a list that holds every number of the shape, or None if it would pass `limit`."""
    if shape.lower is None or shape.upper is None:
        return None
    if shape.lower.value == shape.upper.value:
        return [shape.lower.value]
    steps = shape.multiple_of + (1,) * (shape.kind == "integer")
    if not steps:
        return None
    step = decimal(max(steps))
    first = math.ceil(decimal(shape.lower.value) / step)
    last = math.floor(decimal(shape.upper.value) / step)
    if last - first >= limit:
        return None
    multiples = (step * i for i in range(first, last + 1))
    return [float(n) if n % 1 and abs(n) < 2**53 else int(n) for n in multiples]


def sparse_numbers(shape: NumberShape) -> list[int | float] | None:
    """Return every spelling in the shape, if a list of them is smaller than an automaton."""
    if not shape.multiple_of or (modulus := _modulus(shape)) <= _MAX_MODULUS_WITH_POINT:
        return None
    if (listed := list_numbers(shape, min(modulus, _MAX_MODULUS))) is None:
        return None
    floats = [float(n) for n in listed if isinstance(n, int) and abs(n) < 2**53]
    return [number for number in listed + floats if admits_number(shape, number)]


def _modulus(shape: NumberShape) -> int:
    """Return how many remainders an automaton must tell apart; factors of ten cost nothing."""
    modulus = math.lcm(*(decimal(s).numerator for s in shape.multiple_of + shape.not_multiple_of))
    while (common := math.gcd(modulus, 10)) > 1:
        modulus //= common
    return modulus


def _spellings(shape: NumberShape, _text: str, quota: Quota) -> CharDfa:
    kind: Any = "fraction" if shape.kind == "float" else shape.kind
    if kind != "integer" and (modulus := _modulus(shape)) > _MAX_MODULUS_WITH_POINT:
        if any(step % 1 == 0 for step in shape.multiple_of):
            kind = "integer" if kind == "number" else kind
        elif modulus > _MAX_MODULUS:
            raise LimitError(
                'these values of "multipleOf" need too large an automaton. Use fewer '
                'significant digits, or "type": "integer"'
            )
    return number_spellings(
        quota,
        kind=kind,
        lower=shape.lower,
        upper=shape.upper,
        multiple_of=shape.multiple_of,
        not_multiple_of=shape.not_multiple_of,
        excluded=sorted(shape.excluded),
    )


def meet_strings(left: StringShape, right: StringShape) -> StringShape | None:
    if left is ANY_STRING or right is ANY_STRING:
        return right if left is ANY_STRING else left
    shape = StringShape(
        tuple(dict.fromkeys(left.texts + right.texts)),
        max(left.min_length, right.min_length),
        lowest(left.max_length, right.max_length),
        tuple(dict.fromkeys(left.flaws + right.flaws)),
    )
    return None if shape.max_length is not None and shape.min_length > shape.max_length else shape


def _admits_string(shape: StringShape, value: str) -> bool | None:
    if len(value) < shape.min_length or lowest(shape.max_length, len(value)) != len(value):
        return False
    verdict = None if shape.flaws else True
    for language, name, negated in shape.texts:
        if name is None:
            if not language.accepts(value):
                return False
        elif has_format(value, name):
            if negated:
                return False
        elif formats.format_superset(name).accepts(value):
            verdict = None
        elif not negated:
            return False
    return verdict


def has_format(value: str, name: str) -> bool:
    language, most = formats.format_language(name)
    return (most is None or len(value) <= most) and language.accepts(value)


def example(language: CharDfa) -> str:
    """Return a shortest string of `language`, printable if possible; "" if there is none."""
    if language.is_empty:
        return ""
    distances = analysis.distances(language)
    chars = [chr(code) for code in (*range(97, 127), *range(32, 97), *language.starts.tolist())]
    classes = language.classes_of([*map(ord, chars)])
    state, text = START, ""
    while distances[state]:
        targets = language.targets[state][classes]
        best = int(distances[targets].argmin())
        state, text = targets[best], text + chars[best]
    return text


class Scalars:
    """Languages and rules for one compile, each made once. As a language, None is any text."""

    def __init__(self, quota: Quota) -> None:
        self._quota = quota
        self._built: dict[tuple[Any, ...], Any] = {}
        self._verdicts: dict[tuple[StringShape, str], bool | None] = {}
        self._numbers: dict[NumberShape, NumberRule | None] = {}
        self._strings: dict[tuple[tuple[Text, ...], int, int | None], StringRule | None] = {}

    def meet(self, left: CharDfa | None, right: CharDfa | None) -> CharDfa | None:
        if left is None or right is None or left is right:
            return right if left is None else left
        return self.once(algebra.intersect, left, right)

    def without(self, left: CharDfa | None, right: CharDfa | None) -> CharDfa:
        if right is None:
            return self.exactly(())
        if left is None:
            return self.once(algebra.complement, right)
        return self.once(algebra.subtract, left, right)

    def exactly(self, strings: tuple[str, ...]) -> CharDfa:
        return self.once(algebra.from_strings, tuple(filter(is_writable, strings)))

    def negated(self, text: Text) -> Text:
        if text.format is None:
            return Text(self.without(None, text.language))
        if text.negated:
            return Text(formats.format_language(text.format)[0], text.format)
        return Text(self.without(None, formats.format_superset(text.format)), text.format, True)

    def admits(self, shape: StringShape, value: str) -> bool | None:
        """Return whether the shape holds `value`, or None if that cannot be told."""
        if shape is ANY_STRING:
            return True
        if (shape, value) not in self._verdicts:
            self._quota.check_time("A list of strings")
            self._verdicts[shape, value] = _admits_string(shape, value)
        return self._verdicts[shape, value]

    def no_string(self, shape: StringShape) -> bool:
        """Return True only if the shape is empty, however its formats are read."""
        language = None
        for text in shape.texts:
            if text.format is None:
                language = self.meet(language, text.language)
            elif not text.negated:
                if any(other.negated and other.format == text.format for other in shape.texts):
                    return True
                language = self.meet(language, formats.format_superset(text.format))
        return self._fitted(language, shape.min_length, shape.max_length) is None

    def number_rule(self, shape: NumberShape) -> NumberRule | None:
        if shape not in self._numbers:
            # By the text too, since a large int and the float that equals it read differently.
            spellings = remembered(_spellings, (shape, repr(shape)), self._quota)
            rule = None if spellings.is_empty else NumberRule(spellings, shared_name(spellings))
            self._numbers[shape] = rule
        return self._numbers[shape]

    def string_rule(self, shape: StringShape) -> StringRule | None:
        key = (shape.texts, shape.min_length, shape.max_length)
        if key not in self._strings:
            language, most, name = None, shape.max_length, None
            for text in shape.texts:
                language = self.meet(language, text.language)
                if text.format is not None and not text.negated:
                    name = text.format
                    most = lowest(most, formats.format_language(name)[1])
            rule = self._fitted(language, shape.min_length, most)
            if rule and name and rule.text is formats.format_language(name)[0]:
                rule = StringRule(rule.text, rule.min_length, rule.max_length, f"format:{name}")
            self._strings[key] = rule
        return self._strings[key]

    def language(self, rule: StringRule) -> CharDfa | None:
        """Return the strings of `rule`, with its bounds on length built in."""
        if not rule.min_length and rule.max_length is None:
            return rule.text
        text = rule.text or algebra.any_text()
        return self.once(algebra.with_length, text, rule.min_length, rule.max_length)

    def either(self, left: CharDfa | None, right: CharDfa | None) -> CharDfa | None:
        return None if left is None or right is None else self.once(algebra.union, left, right)

    def _fitted(self, text: CharDfa | None, least: int, most: int | None) -> StringRule | None:
        """Return the rule for `text` within these lengths, or None if no string is left."""
        if (most is not None and least > most) or (text is not None and text.is_empty):
            return None
        if text is None or analysis.is_universal(text):
            return StringRule(None, least, most) if least or most is not None else FREE_STRING
        if not least and most is None:
            return StringRule(text)
        shortest = analysis.shortest(text)
        if most is not None and shortest > most:
            return None
        if least <= shortest:
            least = 0
        elif not analysis.is_extendable(text):
            return self._fitted(self.once(algebra.with_length, text, least, None), 0, most)
        if most is not None and (longest := analysis.longest(text)) is not None and longest <= most:
            most = None
        return StringRule(text, least, most)

    def once(self, build: Callable[..., _T], *arguments: Any) -> _T:
        """Return `build(*arguments, quota)`: within one compile, always the same object."""
        if (key := (build, *arguments)) not in self._built:
            self._built[key] = remembered(build, arguments, self._quota)
        return cast(_T, self._built[key])
