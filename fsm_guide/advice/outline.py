"""A schema as its author sees it: a tree of fields, with references followed and logic solved."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from fsm_guide.constraints.base import Constraint
from fsm_guide.constraints.json_schema import JsonSchema, documents_of
from fsm_guide.errors import UsageError
from fsm_guide.limits import Quota
from fsm_guide.schema.documents import PointerPath, pointer_to
from fsm_guide.schema.form import Scalar
from fsm_guide.schema.shapes import ANYTHING, NOTHING, ArrayShape, ObjectShape, Term, Values
from fsm_guide.schema.solver import Solver
from fsm_guide.schema.terms import Child, Subschema, parts_of

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+")
_WAYS_OUT = re.compile(
    r"(?:.+ )?(?:unknown|other|others)(?: .+)?|n a|null|none of .+|no answer"
    r"|un(?:clear|sure|certain|specified|determined)"
    r"|not ?(?:applicable|available|known|sure|specified|stated|mentioned|given|found)"
)


def words(name: str) -> list[str]:
    """Split a name in any of the usual styles into lower-case words."""
    return [word.lower() for word in _WORD.findall(name)]


def is_way_out(value: object) -> bool:
    """Return whether a model can say with `value` that no other value is right."""
    if not isinstance(value, str):
        return value is None
    return any(_WAYS_OUT.fullmatch(" ".join(words(text))) for text in (value, value.lower()))


def as_constraint(schema: Any) -> JsonSchema:
    if isinstance(schema, JsonSchema):
        return schema
    if isinstance(schema, Constraint):
        raise UsageError(f"this takes a schema or a Python type, not a {type(schema).__name__}")
    return JsonSchema(schema)


def outline(constraint: JsonSchema) -> Field:
    """Return the field that is the whole value."""
    schema, registry, _ = documents_of(constraint)
    solver = Solver(schema, registry, Quota(), share_leaves=False)
    root = solver.terms.root
    return Field(solver, "", Child((), schema, root), (root,), required=True)


class Field:
    """The root, a property or an array's items, at one place in the schema."""

    def __init__(
        self, solver: Solver, name: str, written: Child, terms: Iterable[Term], *, required: bool
    ) -> None:
        solver.quota.check_time("The outline of the schema")
        self.solver = solver
        self.name = name
        self._written, self.path = written, written.path
        self.pointer = pointer_to(self.path)
        self.terms = tuple(dict.fromkeys(terms))  # Its value is in one of these.
        self.required = required

    @functools.cached_property
    def values(self) -> Values:
        parts = [self.solver.values(term) for term in self.terms]
        objects = [s for part in parts for s in part.objects if not s.is_placeholder]
        return Values(
            {key: value for part in parts for key, value in part.literals.items()},
            tuple(dict.fromkeys(shape for part in parts for shape in part.numbers)),
            tuple(dict.fromkeys(shape for part in parts for shape in part.strings)),
            tuple(dict.fromkeys(shape for part in parts for shape in part.arrays)),
            tuple([shape for shape in objects if not shape.detours] or objects),
        )

    @property
    def literals(self) -> list[Scalar]:
        """The listed values, with 1.0 left out beside 1."""
        listed = self.values.literals
        return [v for v in listed.values() if not (isinstance(v, float) and (int, v) in listed)]

    @property
    def is_untyped(self) -> bool:
        return all(self.values[1:])

    @property
    def choices(self) -> list[Scalar]:
        """The strings and numbers to choose from, where no others are allowed."""
        if not self.values.is_listed:
            return []
        return [v for v in self.literals if v is not None and not isinstance(v, bool)]

    @property
    def ways_out(self) -> list[Scalar]:
        return [] if self.is_untyped else [value for value in self.literals if is_way_out(value)]

    @functools.cached_property
    def schemas(self) -> list[Subschema]:
        """The sub-schemas that apply to this very value, in all or some cases."""
        parts = [part for term in self.terms for part in parts_of(term)]
        return self.solver.terms.in_place([self._written.term, *parts], with_tests=False)

    def annotations(self, keyword: str) -> Iterator[Any]:
        """Yield the values of `keyword`: the field's own first, then those of its definitions."""
        for raw in [self._written.raw, *(sub.raw for sub in self.schemas)]:
            if isinstance(raw, dict) and keyword in raw:
                yield raw[keyword]

    def properties(self, shapes: Iterable[ObjectShape] | None = None) -> list[Field]:
        """Return the declared properties of `shapes`, by default all, in their order."""
        shapes = self.values.objects if shapes is None else shapes
        found: dict[tuple[str, int], tuple[Child, list[Term], list[bool]]] = {}
        for shape in shapes:
            for name in shape.declared:
                term = shape.named[name]
                if term is not NOTHING and name in self._declared:
                    written = _source_of(term, self._declared[name])
                    _, terms, needs = found.setdefault((name, id(written)), (written, [], []))
                    terms.append(term)
                    needs.append(name in shape.required)
        return [
            Field(self.solver, name, written, terms, required=all(needs))
            for (name, _), (written, terms, needs) in found.items()
        ]

    def extras(self) -> list[Field]:
        """Return the values of the keys that are not declared, where the schema describes them."""
        terms = [region.term for shape in self.values.objects for region in shape.regions]
        keywords = ("patternProperties", "additionalProperties", "unevaluatedProperties")
        return self._unnamed([("*", term) for term in terms], keywords)

    def items(self, shapes: Iterable[ArrayShape] | None = None) -> list[Field]:
        """Return a tuple's items under their indexes, and any others under "*"."""
        named = []
        for shape in self.values.arrays if shapes is None else shapes:
            named += [(str(i), term) for i, term in enumerate(shape.prefix)]
            if shape.max_items is None or shape.max_items > len(shape.prefix):
                named.append(("*", shape.rest))
        return self._unnamed(named, ("prefixItems", "items", "additionalItems", "unevaluatedItems"))

    def anything(self) -> Field:
        """Return a field for a value inside this one, of which the schema says nothing."""
        written = Child((self.path, "*"), True, ANYTHING)
        return Field(self.solver, "*", written, (ANYTHING,), required=False)

    def walk(self) -> Iterator[Field]:
        """Yield this field and all inside it, each definition's fields once."""
        pending, seen = [self], set()
        while pending:
            field = pending.pop()
            if (field.pointer, field.terms) not in seen:
                seen.add((field.pointer, field.terms))
                yield field
                pending += reversed([*field.properties(), *field.extras(), *field.items()])

    def _unnamed(self, named: list[tuple[str, Term]], keywords: tuple[str, ...]) -> list[Field]:
        children, fields = self._children(*keywords), []
        for name, term in dict.fromkeys(named):
            fitting = [child for child in children if _index_of(child.path) == name]
            if term not in (ANYTHING, NOTHING) and fitting:
                written = _source_of(term, fitting)
                fields.append(Field(self.solver, name, written, (term,), required=False))
        return fields

    @functools.cached_property
    def _declared(self) -> dict[str, list[Child]]:
        declared: dict[str, list[Child]] = {}
        for child in self._children("properties"):
            declared.setdefault(child.path[-1], []).append(child)
        return declared

    def _children(self, *keywords: str) -> list[Child]:
        children = self.solver.terms.children
        return [child for sub in self.schemas for k in keywords for child in children(sub, k)]


def _index_of(path: PointerPath) -> str:
    return str(path[-1]) if isinstance(path[-1], int) else "*"


def _source_of(term: Term, children: list[Child]) -> Child:
    """Return the first child that is a part of `term`, or else the first of all."""
    parts = parts_of(term)
    return next((child for child in children if child.term in parts), children[0])
