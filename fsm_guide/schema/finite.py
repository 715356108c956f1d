"""Listing the members of a small set of values, for `uniqueItems`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from fsm_guide.regex import analysis
from fsm_guide.schema.documents import PointerPath
from fsm_guide.schema.scalars import list_numbers
from fsm_guide.schema.shapes import NOTHING, ArrayShape, ObjectShape, StringShape, Term, lowest
from fsm_guide.schema.solver import Solver

MAX_LISTED = 1024  # Values of one range, pattern or container. An `enum` may have any number.
_MAX_NESTING = 16
_ABSENT = object()


class _TooManyError(Exception):
    pass


def list_members(terms: Sequence[Term], path: PointerPath, solver: Solver) -> list[Term] | None:
    """Return a term for each value that may be in one of `terms`, or None if there are too many."""
    lister = _Lister(solver)
    try:
        values = {identity(value): value for term in terms for value in lister.values(term, 0)}
    except _TooManyError:
        return None
    return [solver.terms.constant(value, path) for value in values.values()]


def identity(value: Any) -> object:
    """Return a key that is equal for equal JSON values: 1 equals 1.0, but not true."""
    if isinstance(value, list | tuple):
        return tuple(map(identity, value))
    if isinstance(value, dict):
        return frozenset((name, identity(inner)) for name, inner in value.items())
    return (bool, value) if isinstance(value, bool) else value


class _Lister:
    """A list may hold values outside its term. The caller intersects each with the term."""

    def __init__(self, solver: Solver) -> None:
        self._solver = solver
        self._listed: dict[Term, list[Any]] = {NOTHING: []}

    def values(self, term: Term, depth: int) -> list[Any]:
        if term in self._listed:
            return self._listed[term]
        if depth > _MAX_NESTING:
            raise _TooManyError
        self._solver.quota.check_time("The list of unique items")
        values = self._solver.values(term)
        found: list[Any] = list(values.literals.values())
        for number in values.numbers:
            found += _known(list_numbers(number, MAX_LISTED))
        for string in values.strings:
            found += self._strings(string)
        for array in values.arrays:
            found += self._arrays(array, depth + 1)
        for shape in values.objects:
            found += self._objects(shape, depth + 1)
        self._listed[term] = list({identity(value): value for value in found}.values())
        return self._listed[term]

    def _strings(self, shape: StringShape) -> list[str]:
        rule = self._solver.scalars.string_rule(shape)
        if rule is None:
            return []
        if rule.max_length == 0:
            return [""]
        if rule.text is None or (analysis.longest(rule.text) is None and not rule.max_length):
            raise _TooManyError
        if rule.max_length is not None and rule.max_length > _MAX_NESTING:
            raise _TooManyError
        language = self._solver.scalars.language(rule)
        return _known(None if language is None else analysis.strings(language, MAX_LISTED))

    def _arrays(self, shape: ArrayShape, depth: int) -> Iterator[list[Any]]:
        most = lowest(shape.max_items, len(shape.prefix) if shape.rest is NOTHING else None)
        if most is None or most > MAX_LISTED:
            raise _TooManyError
        items = [self.values(shape.item(i), depth) for i in range(most)]
        for length in range(shape.min_items, most + 1):
            yield from map(list, _combinations(items[:length]))

    def _objects(self, shape: ObjectShape, depth: int) -> Iterator[dict[str, Any]]:
        if shape.regions:
            raise _TooManyError
        choices = [
            self.values(term, depth) + [_ABSENT] * (name not in shape.required)
            for name, term in shape.named.items()
        ]
        for chosen in _combinations(choices):
            pairs = zip(shape.named, chosen, strict=True)
            yield {name: value for name, value in pairs if value is not _ABSENT}


def _combinations(choices: list[list[Any]]) -> Iterator[tuple[Any, ...]]:
    if math.prod(map(len, choices)) > MAX_LISTED:
        raise _TooManyError
    return product(*choices)


def _known(values: list[Any] | None) -> list[Any]:
    if values is None:
        raise _TooManyError
    return values
