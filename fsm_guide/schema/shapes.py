"""Sets of values as unions of per-type shapes: what the solver computes with.

A shape never holds less than the schema means, so an empty intersection proves that two
schemas are disjoint. Where it holds more, it carries a `Flaw` that says so.
"""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from fsm_guide.regex.dfa import CharDfa
from fsm_guide.regex.numbers import Bound
from fsm_guide.schema.documents import PointerPath
from fsm_guide.schema.form import Scalar

EVERY = sys.maxsize  # As a count of items: all of them.


class Term:
    """A name for a set of JSON values; see `terms.py`. Terms are compared by identity."""

    values: Values | None = None  # Filled in by the solver.
    annotated: Values | None = None  # As `values`, with all that `unevaluated*` must know.
    path: PointerPath = ()


ANYTHING = Term()
NOTHING = Term()


class Flaw(NamedTuple):
    """A keyword that a shape does not enforce."""

    path: PointerPath
    message: str
    refuse: bool = True  # Otherwise the shape is left out, with a warning.
    deferrable: bool = True  # Otherwise the shape is only a placeholder for ones left out.


class NumberShape(NamedTuple):
    kind: str = "number"  # Or "integer", "fraction", or "float": a fraction, or written as 1.0.
    lower: Bound | None = None
    upper: Bound | None = None
    multiple_of: tuple[int | float, ...] = ()
    not_multiple_of: tuple[int | float, ...] = ()
    excluded: frozenset[int | float] = frozenset()


class Text(NamedTuple):
    """A condition on strings. All in `language` meet it; with a format, others may too."""

    language: CharDfa
    format: str | None = None
    negated: bool = False  # Whether the condition is to fail `format`.


class StringShape(NamedTuple):
    texts: tuple[Text, ...] = ()
    min_length: int = 0
    max_length: int | None = None
    flaws: tuple[Flaw, ...] = ()


class Count(NamedTuple):
    """From index `start` on, the number of items in `term` lies within bounds."""

    term: Term
    least: int = 1
    most: int | None = None
    start: int = 0


class ArrayShape(NamedTuple):
    prefix: tuple[Term, ...] = ()
    rest: Term = ANYTHING
    min_items: int = 0
    max_items: int | None = None
    counts: tuple[Count, ...] = ()
    unique: PointerPath | None = None  # The `uniqueItems` that applies.
    evaluated: int = 0  # How many leading items `unevaluatedItems` skips.
    evaluated_terms: tuple[Term, ...] = ()  # It skips the items in these too.
    flaws: tuple[Flaw, ...] = ()

    def item(self, index: int) -> Term:
        return self.prefix[index] if index < len(self.prefix) else self.rest


class Region(NamedTuple):
    """The value of each key in `names` (None: any) that the shape does not name."""

    names: CharDfa | None
    term: Term
    evaluated: bool = False  # Whether some keyword speaks of these keys.


class Witness(NamedTuple):
    """Some key in `names` (None: any) and `name`, but not in `skipped`, has a value in `term`."""

    path: PointerPath
    names: CharDfa | None
    term: Term
    skipped: frozenset[str] = frozenset()
    name: Term = ANYTHING


OPEN = (Region(None, ANYTHING),)


class ObjectShape(NamedTuple):
    named: Mapping[str, Term] = {}  # Holds every required key.
    required: frozenset[str] = frozenset()
    regions: tuple[Region, ...] = OPEN  # Disjoint. A key in none of them is forbidden.
    declared: Collection[str] = ()  # The named keys that `properties` lists, in order.
    unevaluated: frozenset[str] = frozenset()  # The named keys that no keyword evaluates.
    asked: frozenset[str] = frozenset()  # The required keys, less those that only a negation needs.
    min_properties: int = 0
    max_properties: int | None = None
    names: Term = ANYTHING
    witnesses: tuple[Witness, ...] = ()
    flaws: tuple[Flaw, ...] = ()
    clauses: tuple[Clause, ...] = ()  # An object must meet these too; see `clauses.py`.

    def lookup(self, name: str) -> tuple[Term, bool]:
        """Return the term for the value of the key `name`, and whether the key is evaluated."""
        if name in self.named:
            return self.named[name], name not in self.unevaluated
        for names, term, evaluated in self.regions:
            if names is None or names.accepts(name):
                return term, evaluated
        return NOTHING, True

    def with_key(self, name: str, term: Term) -> ObjectShape:
        """Return the shape in which the key `name` is required, and has a value in `term`."""
        return self._replace(named={**self.named, name: term}, required=self.required | {name})

    @property
    def limits(self) -> tuple[object, ...]:
        """The conditions on the keys as a whole."""
        counts = self.min_properties, self.max_properties
        return *counts, self.names, self.witnesses, self.flaws, self.clauses

    @property
    def is_placeholder(self) -> bool:
        return bool(self.flaws) and not all(flaw.deferrable for flaw in self.flaws)

    @property
    def detours(self) -> int:
        """How many keys are there only to fail some other schema."""
        return len(self.required) - len(self.asked) + len(self.witnesses)


Clause = tuple[ObjectShape, ...]


class Values(NamedTuple):
    literals: Mapping[object, Scalar] = {}  # By `literal_key`.
    numbers: tuple[NumberShape, ...] = ()
    strings: tuple[StringShape, ...] = ()
    arrays: tuple[ArrayShape, ...] = ()
    objects: tuple[ObjectShape, ...] = ()

    @property
    def is_listed(self) -> bool:
        """Whether it has no values but its literals."""
        return not any(self[1:])


def literal_key(value: Scalar) -> object:
    """Return a key that tells 1, 1.0 and true apart, as their spellings do."""
    return value if isinstance(value, str) else (type(value), value)


def literals_of(values: Iterable[Scalar]) -> dict[object, Scalar]:
    return {literal_key(value): value for value in values}


def requiring(terms: Mapping[str, Term]) -> ObjectShape:
    """Return the objects that have each of these keys, with a value in its term."""
    return ObjectShape(terms, frozenset(terms), unevaluated=frozenset(terms))


def lacking(name: str) -> ObjectShape:
    return ObjectShape({name: NOTHING}, unevaluated=frozenset({name}))


def lowest(left: int | None, right: int | None) -> int | None:
    """Return the tighter of two upper bounds."""
    return right if left is None else left if right is None else min(left, right)


ANY_NUMBER = NumberShape()
ANY_STRING = StringShape()
ANY_ARRAY = ArrayShape()
ANY_OBJECT = ObjectShape()
ALL = Values(
    literals_of((None, True, False)), (ANY_NUMBER,), (ANY_STRING,), (ANY_ARRAY,), (ANY_OBJECT,)
)
NONE = Values()
ANYTHING.values = ANYTHING.annotated = ALL
NOTHING.values = NOTHING.annotated = NONE
