"""Checking a value against a whole schema, the keywords that no automaton can hold included.

Dialects, references, patterns, formats and `multipleOf` are read just as the compiler reads them.
"""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fsm_guide._util.pointers import escaped
from fsm_guide.errors import ConstraintError, LimitError, UnsupportedError
from fsm_guide.limits import Quota
from fsm_guide.regex import formats, substring
from fsm_guide.regex.memo import remembered
from fsm_guide.regex.patterns import SEARCHES
from fsm_guide.schema.dialects import QUOTE_OF, REFERENCES
from fsm_guide.schema.documents import PointerPath, pointer_to
from fsm_guide.schema.finite import identity
from fsm_guide.schema.keywords import Keywords, quote_of, syntax_of
from fsm_guide.schema.scalars import Scalars, decimal, has_format
from fsm_guide.schema.shapes import ANYTHING, NumberShape, Term, Values, lowest
from fsm_guide.schema.terms import Subschema, Terms, reference_loop

_Steps = set[str | int]  # Keys of an object, or indexes of an array.


class _Fault(NamedTuple):
    keyword: PointerPath
    message: str
    inside: tuple[Any, ...] = ()  # The way to the value at fault: (), or (step, the rest of it).


@dataclass(slots=True)
class _Outcome:
    fault: _Fault | None = None
    evaluated: _Steps = field(default_factory=set)
    # By pointer: the strings of the type `_Placed` that passed as quotes.
    quotes: dict[str, tuple[substring.Quoting, str]] = field(default_factory=dict)


class _Placed(str):
    """A string that knows where it stands."""

    pointer: str


# A check is a generator. It yields a term and a value to have that pair checked, and is sent the
# outcome. So a deeply nested value cannot overflow Python's stack.
_Check = Generator[tuple[Term, Any], _Outcome, _Fault | None]


def first_error(
    schema: object, value: object, *, registry: Mapping[str, Any] | None = None
) -> str | None:
    """Return where and why `value` fails `schema`, or None if it is valid.

    A malformed schema raises `ConstraintError`. Nothing is fetched.
    """
    try:
        fault = _Validator(schema, registry).run(value).fault
    except RecursionError:
        raise LimitError("the values to compare nest too deeply for Python's stack") from None
    if fault is None:
        return None
    path: PointerPath = ()
    inside = fault.inside
    while inside:
        path, inside = (path, inside[0]), inside[1]
    return f"#{pointer_to(path)}: {fault.message} (schema: #{pointer_to(fault.keyword)})"


def quote_spans(
    schema: object, registry: Mapping[str, Any] | None, text: str
) -> dict[str, list[tuple[int, int]]]:
    """Return, by pointer, where each quote in a valid JSON text stands in its document."""
    whole = [json.loads(text)]
    places: list[tuple[Any, Any, str]] = [(whole, 0, "")]
    for holder, step, pointer in places:
        if isinstance(value := holder[step], str):
            holder[step] = _Placed(value)
            holder[step].pointer = pointer
        elif isinstance(value, dict | list):
            steps = value if isinstance(value, dict) else range(len(value))
            places += [(value, each, f"{pointer}/{escaped(each)}") for each in steps]
    found = _Validator(schema, registry).run(whole[0]).quotes
    return {pointer: list(substring.spans(*quote)) for pointer, quote in found.items()}


class _Validator:
    def __init__(self, schema: object, registry: Mapping[str, Any] | None) -> None:
        self._quota = Quota()
        self._terms = Terms(schema, registry, self._quota, share_leaves=False)
        self._read = Keywords(self._terms, Scalars(self._quota), with_quotes=False)
        self._members: dict[tuple[Subschema, str], set[object]] = {}
        self._patterns: dict[tuple[str, str], Callable[[str], object]] = {}

    def run(self, value: object) -> _Outcome:
        # By the value's id: every value asked about is a part of `value`, and so stays alive.
        known: dict[tuple[Term, int], _Outcome | None] = {}
        stack: list[tuple[tuple[Term, int], _Check, _Outcome]] = []
        question: tuple[Term, Any] | None = (self._terms.root, value)
        answer: Any = None
        while True:
            if question is not None:
                term, value = question
                key = (term, id(value))
                if key not in known:
                    known[key], answer, outcome = None, None, _Outcome()
                    stack.append((key, self._check(term, value, outcome.evaluated), outcome))
                    if (
                        type(value) is _Placed
                        and isinstance(term, Subschema)
                        and (quote := quote_of(term))
                    ):
                        outcome.quotes[value.pointer] = quote, str(value)
                elif (answer := known[key]) is None:
                    raise reference_loop(term.path)
            key, check, outcome = stack[-1]
            if answer and answer.quotes and not answer.fault:
                outcome.quotes |= answer.quotes
            try:
                question = check.send(answer)
            except StopIteration as stop:
                outcome.fault, question = stop.value, None
                known[key] = answer = outcome
                stack.pop()
                if not stack:
                    return outcome

    def _check(self, sub: Term, value: Any, evaluated: _Steps) -> _Check:
        if not isinstance(sub, Subschema):
            return None if sub is ANYTHING else _Fault((), "no value is allowed here")
        for keyword, message in self._own_faults(sub, value, self._read.read(sub)):
            return _Fault((sub.path, keyword), message)
        fault, rest = None, None
        if isinstance(value, dict):
            fault = yield from self._object(sub, value, evaluated)
            rest = "unevaluatedProperties"
        elif isinstance(value, list | tuple):
            fault = yield from self._array(sub, value, evaluated)
            rest = "unevaluatedItems"
        fault = fault or (yield from self._logic(sub, value, evaluated))
        if rest is not None and rest in sub.keywords:
            for step in value if isinstance(value, dict) else range(len(value)):
                if step not in evaluated:
                    term, path = self._read.schema(sub, rest), (sub.path, rest)
                    fault = fault or (yield from _part(term, value, step, evaluated, path))
        return fault

    def _own_faults(self, sub: Subschema, value: Any, local: Values) -> Iterator[tuple[str, str]]:
        """Yield each keyword that `value` fails without regard to a sub-schema, and why."""
        if not _has_type(value, local, sub.scope.dialect.strict_integers):
            yield "type", f"{_shown(value)} is not of type {sub.raw.get('type', 'JSON')}"
        for keyword in ("enum", "const"):
            if keyword in sub.keywords and identity(value) not in self._listed(sub, keyword):
                yield keyword, f"{_shown(value)} is not allowed by {_shown(sub.raw[keyword])}"
        if isinstance(value, str):
            yield from _size_faults(sub, value, "Length", "characters")
            pattern = sub.raw.get("pattern")
            if pattern is not None and not self._search(pattern, value, sub, syntax_of(sub)):
                yield "pattern", f"{_shown(value)} does not match {pattern:.200}"
            if (name := sub.raw.get("format")) in formats.FORMATS and not has_format(value, name):
                yield "format", f"{_shown(value)} does not have the format {name}"
            if (quote := quote_of(sub)) and not any(substring.spans(quote, value)):
                yield QUOTE_OF, f"{_shown(value)} is no quote from the document"
        elif isinstance(value, dict):
            yield from _size_faults(sub, value, "Properties", "keys")
            for name in sub.raw.get("required", ()):
                if name not in value:
                    yield "required", f"the key {_shown(name)} is missing"
        elif isinstance(value, list | tuple):
            yield from _size_faults(sub, value, "Items", "items")
            if local.arrays[0].unique is not None:
                first: dict[object, int] = {}
                for i, item in enumerate(value):
                    if (earlier := first.setdefault(identity(item), i)) != i:
                        yield "uniqueItems", f"items {earlier} and {i} are equal"
        elif value is not None and not isinstance(value, bool):
            yield from _number_faults(sub, value, local.numbers[0])

    def _listed(self, sub: Subschema, keyword: str) -> set[object]:
        if (sub, keyword) not in self._members:
            self._read.members(sub, keyword)  # Checks their form.
            members = sub.raw[keyword] if keyword == "enum" else [sub.raw[keyword]]
            self._members[sub, keyword] = set(map(identity, members))
        return self._members[sub, keyword]

    def _search(self, pattern: str, text: str, sub: Subschema, syntax: str = "ecma") -> bool:
        if (pattern, syntax) not in self._patterns:
            self._patterns[pattern, syntax] = matcher(pattern, syntax, self._quota, sub.path)
        return bool(self._patterns[pattern, syntax](text))

    def _object(self, sub: Subschema, value: dict[str, Any], evaluated: _Steps) -> _Check:
        properties, patterns = sub.raw.get("properties", ()), sub.raw.get("patternProperties", {})
        for name in value:
            if not isinstance(name, str):
                return _Fault(sub.path, f"the key {name!r:.60} is not a string")
            if "propertyNames" in sub.keywords:
                if fault := (yield self._read.schema(sub, "propertyNames"), name).fault:
                    message = f"the key {_shown(name)} is not allowed: {fault.message}"
                    return _Fault((sub.path, "propertyNames"), message)
            ways = [("patternProperties", p) for p in patterns if self._search(p, name, sub)]
            ways += [("properties", name)] * (name in properties)
            for keyword, step in ways:
                term = self._terms.child(sub, sub.raw[keyword][step], keyword, step)
                path = (sub.path, keyword, step)
                if fault := (yield from _part(term, value, name, evaluated, path)):
                    return fault
            if not ways and (keyword := "additionalProperties") in sub.keywords:
                term = self._read.schema(sub, keyword)
                if fault := (yield from _part(term, value, name, evaluated, (sub.path, keyword))):
                    return fault
        for name, others, term in self._read.dependencies(sub):
            if name in value:
                for other in others:
                    if other not in value:
                        return _Fault(sub.path, f"the key {_shown(name)} needs {_shown(other)}")
                if fault := (yield from _in_place(term, value, evaluated)):
                    return fault
        return None

    def _array(self, sub: Subschema, value: Any, evaluated: _Steps) -> _Check:
        shape = self._read.read(sub).arrays[0]
        for i in range(min(len(value), shape.evaluated)):
            if fault := (yield from _part(shape.item(i), value, i, evaluated, sub.path)):
                return fault
        for term, least, most, _ in shape.counts:
            matched = []
            for i, item in enumerate(value):
                if not (yield term, item).fault:
                    matched.append(i)
            if len(matched) < least or (most is not None and len(matched) > most):
                amount = "few" if len(matched) < least else "many"
                return _Fault((sub.path, "contains"), f"too {amount} items match: {len(matched)}")
            if shape.evaluated_terms:
                evaluated.update(matched)
        return None

    def _logic(self, sub: Subschema, value: Any, evaluated: _Steps) -> _Check:
        read = self._read
        for keyword in filter(sub.keywords.__contains__, sub.raw):
            needed: list[Term] = []
            if keyword in REFERENCES:
                needed = [self._terms.target(sub, keyword)]
            elif keyword == "allOf":
                needed = read.schemas(sub, keyword)
            elif keyword == "if":
                failed = yield from _in_place(read.schema(sub, "if"), value, evaluated)
                needed = [read.schema(sub, "else" if failed else "then")]
            elif keyword == "not" and not (yield read.schema(sub, "not"), value).fault:
                message = f"{_shown(value)} matches a schema that it may not"
                return _Fault((sub.path, "not"), message)
            elif keyword in ("anyOf", "oneOf"):
                passed = 0
                for term in read.schemas(sub, keyword):
                    passed += not (yield from _in_place(term, value, evaluated))
                if not passed or (passed > 1 and keyword == "oneOf"):
                    message = f"{_shown(value)} matches {passed or 'none'} of the alternatives"
                    return _Fault((sub.path, keyword), message)
            for term in needed:
                if fault := (yield from _in_place(term, value, evaluated)):
                    return fault._replace(keyword=fault.keyword or (sub.path, keyword))
        return None


def _in_place(term: Term, value: Any, evaluated: _Steps) -> _Check:
    outcome = yield term, value
    if outcome.fault is None:
        evaluated |= outcome.evaluated
    return outcome.fault


def _part(term: Term, value: Any, step: str | int, evaluated: _Steps, path: PointerPath) -> _Check:
    """Check the property or item `step` of `value` against `term`, which is written at `path`."""
    evaluated.add(step)
    fault = (yield term, value[step]).fault
    if fault is None:
        return None
    return _Fault(fault.keyword or path, fault.message, (step, fault.inside))


def _has_type(value: Any, local: Values, strict_integers: bool) -> bool:
    if value is None or isinstance(value, bool):
        return (type(value), value) in local.literals
    if isinstance(value, float):
        if not local.numbers or not math.isfinite(value):
            return False
        return local.numbers[0].kind == "number" or (value.is_integer() and not strict_integers)
    kinds = zip((int, str, list | tuple, dict), local[1:], strict=True)
    return any(shapes and isinstance(value, kind) for kind, shapes in kinds)


def _size_faults(sub: Subschema, value: Any, suffix: str, unit: str) -> Iterator[tuple[str, str]]:
    for keyword, sign, word in ((f"min{suffix}", -1, "fewer"), (f"max{suffix}", 1, "more")):
        if keyword in sub.keywords and sign * len(value) > sign * sub.raw[keyword]:
            yield keyword, f"{len(value)} {unit} are {word} than {sub.raw[keyword]}"


def _number_faults(
    sub: Subschema, value: int | float, shape: NumberShape
) -> Iterator[tuple[str, str]]:
    for bound, sign, name in ((shape.lower, 1, "minimum"), (shape.upper, -1, "maximum")):
        if bound is not None and (sign * value, True) <= (sign * bound.value, bound.exclusive):
            exclusive = f"exclusive{name.title()}"
            relation = ("above", "below")[sign < 0] if bound.exclusive else f"within the {name} of"
            message = f"{_shown(value)} is not {relation} {bound.value}"
            yield exclusive if bound.exclusive else name, message
    for step in shape.multiple_of:
        if decimal(value) % decimal(step):
            yield "multipleOf", f"{_shown(value)} is not a multiple of {step}"


def matcher(
    pattern: str, syntax: str, quota: Quota, path: PointerPath = ()
) -> Callable[[str], object]:
    """Return a test of whether a text matches a pattern, as the compiler reads it."""
    try:
        language, least, most = remembered(SEARCHES[syntax], (pattern,), quota)
    except (UnsupportedError, LimitError):
        search = _backtracker(pattern, syntax, path)
        return lambda text: search(text.encode(errors="replace").decode())
    return lambda text: least <= len(text) == lowest(most, len(text)) and language.accepts(text)


def _backtracker(pattern: str, syntax: str, path: PointerPath) -> Callable[[str], object]:
    """Return the search of the syntax's own engine, for a pattern that has no automaton."""
    import regress
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    if syntax == "fullmatch":
        is_unicode = re.search(r"\(\?[imsx]*u[imsx]*\)", pattern)
        with contextlib.suppress(re.error):
            return re.compile(pattern, 0 if is_unicode else re.ASCII).fullmatch
    elif syntax == "ecma":
        for flags in ("u", ""):
            with contextlib.suppress(regress.RegressError, UnicodeError):
                return regress.Regex(pattern, flags).find
    else:
        engine: Any = "rust-regex" if syntax == "rust" else "python-re"
        with contextlib.suppress(SchemaError, UnicodeError, re.error):
            schema = core_schema.str_schema(pattern=pattern, regex_engine=engine)
            return SchemaValidator(schema).isinstance_python
    name = {"ecma": "an ECMA-262", "rust": "a Rust"}.get(syntax, "a Python")
    message = f"{pattern!r:.200} is not {name} pattern. Correct it"
    raise ConstraintError(message, pointer_to(path))


def _shown(value: object) -> str:
    try:
        text = json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        return f"a {type(value).__name__}"
    return text if len(text) <= 80 else text[:77] + "..."
