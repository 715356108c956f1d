"""A schema as its author sees it: a tree of fields, with references followed and logic solved."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from fsm_guide.constraints.base import Constraint
from fsm_guide.constraints.json_schema import JsonSchema, documents_of
from fsm_guide.errors import UsageError
from fsm_guide.limits import Allowance
from fsm_guide.schema.dialects import REFERENCES
from fsm_guide.schema.documents import PointerPath, pointer_to
from fsm_guide.schema.form import Scalar
from fsm_guide.schema.shapes import ANYTHING, NOTHING, ArrayShape, ObjectShape, Term, Values
from fsm_guide.schema.solver import Solver
from fsm_guide.schema.terms import Subschema, parts_of

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+")
_WAYS_OUT = re.compile(
    r"(?:.+ )?(?:unknown|other|others)(?: .+)?|n a|null|none of .+|no answer"
    r"|un(?:clear|sure|certain|specified|determined)"
    r"|not ?(?:applicable|available|known|sure|specified|stated|mentioned|given|found)"
)

# Where a sub-schema is written, the schema there, and what it refers to if it is just a reference.
_Site = tuple[PointerPath, Any, Term]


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
    solver = Solver(schema, registry, Allowance(), share_leaves=False)
    root = solver.terms.root
    return Field(solver, "", ((), schema, root), (root,), required=True)


class Field:
    """The root, a property or an array's items, at one place in the schema."""

    def __init__(
        self, solver: Solver, name: str, site: _Site, terms: Iterable[Term], *, required: bool
    ) -> None:
        solver.allowance.check_time("The outline of the schema")
        self.solver = solver
        self.name = name
        self.path, self._raw, self._own = site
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
        if any(self.values[1:]):
            return []
        return [v for v in self.literals if v is not None and not isinstance(v, bool)]

    @property
    def ways_out(self) -> list[Scalar]:
        return [] if self.is_untyped else [value for value in self.literals if is_way_out(value)]

    @functools.cached_property
    def schemas(self) -> list[Subschema]:
        """The sub-schemas that apply to this very value, in all or some cases."""
        terms = self.solver.terms
        found = [self._own, *(part for term in self.terms for part in parts_of(term))]
        seen: dict[Subschema, None] = {}
        for sub in found:
            if not isinstance(sub, Subschema) or sub in seen:
                continue
            seen[sub] = None
            found += [terms.target(sub, keyword) for keyword in sub.keywords & REFERENCES]
            keywords = ["allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies"]
            keywords = [keyword for keyword in keywords if keyword in sub.keywords]
            for keyword in keywords + ["then", "else"] * ("if" in sub.keywords):
                found += [term for _, _, term in self._sites(sub, keyword)]
        return list(seen)

    def annotations(self, keyword: str) -> Iterator[Any]:
        """Yield the values of `keyword`: the field's own first, then those of its definitions."""
        for raw in [self._raw, *(sub.raw for sub in self.schemas)]:
            if isinstance(raw, dict) and keyword in raw:
                yield raw[keyword]

    def properties(self, shapes: Iterable[ObjectShape] | None = None) -> list[Field]:
        """Return the declared properties of `shapes`, by default all, in their order."""
        shapes = self.values.objects if shapes is None else shapes
        found: dict[tuple[str, int], tuple[_Site, list[Term], list[bool]]] = {}
        for shape in shapes:
            for name in shape.declared:
                term = shape.named[name]
                if term is not NOTHING and (site := _site_of(term, self._declared.get(name, []))):
                    _, terms, needs = found.setdefault((name, id(site)), (site, [], []))
                    terms.append(term)
                    needs.append(name in shape.required)
        return [
            Field(self.solver, name, site, terms, required=all(needs))
            for (name, _), (site, terms, needs) in found.items()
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
        site = ((self.path, "*"), True, ANYTHING)
        return Field(self.solver, "*", site, (ANYTHING,), required=False)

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
        sites = [site for sub in self.schemas for k in keywords for site in self._sites(sub, k)]
        fields = []
        for name, term in dict.fromkeys(named):
            fitting = [site for site in sites if _index_of(site[0]) == name]
            if term not in (ANYTHING, NOTHING) and (site := _site_of(term, fitting)):
                fields.append(Field(self.solver, name, site, (term,), required=False))
        return fields

    @functools.cached_property
    def _declared(self) -> dict[str, list[_Site]]:
        declared: dict[str, list[_Site]] = {}
        for sub in self.schemas:
            for site in self._sites(sub, "properties"):
                declared.setdefault(site[0][-1], []).append(site)
        return declared

    def _sites(self, sub: Subschema, keyword: str) -> Iterator[_Site]:
        held = sub.raw.get(keyword)
        inner: Iterable[tuple[tuple[str | int, ...], Any]] = [((keyword,), held)]
        if isinstance(held, list):
            inner = (((keyword, i), raw) for i, raw in enumerate(held))
        elif isinstance(held, dict) and keyword.startswith(("prop", "pattern", "depend")):
            inner = (((keyword, name), raw) for name, raw in held.items())
        for steps, raw in inner:
            if isinstance(raw, dict | bool):
                yield (sub.path, *steps), raw, self.solver.terms.child(sub, raw, *steps)


def _index_of(path: PointerPath) -> str:
    return str(path[-1]) if isinstance(path[-1], int) else "*"


def _site_of(term: Term, sites: list[_Site]) -> _Site | None:
    parts = parts_of(term)
    return next((site for site in sites if site[2] in parts), sites[0] if sites else None)
