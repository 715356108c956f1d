"""Terms: names for sets of values, which are worked out only when something asks.

Rules refer to their items and properties by term, so recursion needs no special case: a schema
has finitely many sub-schemas, and so finitely many conjunctions of them and their negations.
"""

from __future__ import annotations

import functools
import marshal
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from fsm_guide.errors import LimitError
from fsm_guide.limits import Quota
from fsm_guide.schema.dialects import DEFAULT, REFERENCES
from fsm_guide.schema.documents import (
    Documents,
    PointerPath,
    Resource,
    held_by,
    malformed,
    pointer_to,
)
from fsm_guide.schema.shapes import ANYTHING, NOTHING, Term, Values


class Subschema(Term):
    """The values that one sub-schema accepts."""

    local: Values | None = None  # What it accepts without its logic; see `Keywords.read`.

    def __init__(
        self,
        raw: dict[str, Any],
        keywords: frozenset[str],
        path: PointerPath,
        scope: Scope,
        depth: int,
    ) -> None:
        self.raw = raw
        self.keywords = keywords  # Those of `raw` that count in its dialect.
        self.path = path
        self.scope = scope
        self.depth = depth

    @functools.cached_property
    def content(self) -> object:
        """A key that two sub-schemas share only if they accept the same values."""
        raw = self.raw
        said = [(k, raw[k]) for k in sorted(self.keywords.union(raw.keys() & {"then", "else"}))]
        try:
            return self.scope, marshal.dumps(said, 2)  # Later versions also encode identity.
        except ValueError:
            return self


class Not(Term):
    def __init__(self, inner: Term) -> None:
        self.inner = inner
        self.path = inner.path


class AllOf(Term):
    def __init__(self, parts: tuple[Term, ...], start: Term) -> None:
        self.parts = parts
        self.start = start  # The intersection of the first few parts.
        self.path = parts[0].path


class AnyOf(Term):
    def __init__(self, parts: tuple[Term, ...]) -> None:
        self.parts = parts
        self.path = parts[0].path


class Scope:
    """A dynamic scope: resources where a `$dynamicRef` may land. The current one is last."""

    def __init__(self, resources: tuple[Resource, ...]) -> None:
        self.resources = resources
        self.dialect = resources[-1].dialect
        self.subs: dict[object, Term] = {}  # By the id of the schema, or by a leaf's content.
        self.targets: dict[tuple[str, str], tuple[Any, PointerPath, Scope]] = {}


class Child(NamedTuple):
    """A sub-schema where it is written. If it is only a reference, `term` is its target."""

    path: PointerPath
    raw: Any
    term: Term


_BRANCHING = ("allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies")
_ONLY_TYPE = frozenset({"type"})
_ONLY_REF = frozenset({"$ref"})


class Terms:
    """Makes the terms of one compile, each of them once.

    With `share_leaves`, all schemas that only name the same type are one term, at the first
    one's path.
    """

    def __init__(
        self,
        schema: object,
        registry: Mapping[str, Any] | None,
        quota: Quota,
        *,
        share_leaves: bool,
    ) -> None:
        self._leaf = _ONLY_TYPE if share_leaves else None
        self._quota = quota
        self._max_depth = quota.limits.max_depth
        self._documents = Documents(schema, registry)
        self._scopes: dict[tuple[Resource, ...], Scope] = {}
        self._negations: dict[Term, Term] = {}
        self._conjunctions: dict[tuple[Term, ...], Term] = {}
        self._constants = Scope((Resource("", None, (), DEFAULT),))
        self.root = self._read(schema, (), self._scope((self._documents.root,)), 0)

    def child(self, parent: Subschema, raw: object, *steps: str | int) -> Term:
        """Return the term for the sub-schema `raw`, which lies `steps` below `parent`."""
        path = parent.path if parent.scope is self._constants else (parent.path, *steps)
        return self._read(raw, path, parent.scope, parent.depth + 1)

    def children(self, sub: Subschema, keyword: str) -> Iterator[Child]:
        """Yield the sub-schemas under a keyword of `sub`. Any other value there is skipped."""
        for raw, steps in held_by(keyword, sub.raw.get(keyword)):
            if isinstance(raw, dict | bool):
                yield Child((sub.path, keyword, *steps), raw, self.child(sub, raw, keyword, *steps))

    def in_place(self, terms: Iterable[Term], *, with_tests: bool) -> list[Subschema]:
        """Return the sub-schemas among `terms`, and all that may apply to the same value.

        Those under `not` are left out, and those under `if` unless `with_tests`.
        """
        found: dict[Subschema, None] = {}
        for sub in (pending := list(terms)):
            if isinstance(sub, Subschema) and sub not in found:
                found[sub] = None
                pending += [self.target(sub, keyword) for keyword in sub.keywords & REFERENCES]
                keywords = [keyword for keyword in _BRANCHING if keyword in sub.keywords]
                if "if" in sub.keywords:
                    keywords += ["if", "then", "else"] if with_tests else ["then", "else"]
                pending += [child.term for k in keywords for child in self.children(sub, k)]
        return list(found)

    def is_constant(self, sub: Subschema) -> bool:
        """Return whether `sub` spells out a member of `enum` or `const`, and has its path."""
        return sub.scope is self._constants

    def target(self, sub: Subschema, keyword: str) -> Term:
        """Return the term that a reference keyword of `sub` points to."""
        return self._read(*self._resolve(sub.raw, keyword, sub.path, sub.scope), 0)

    def constant(self, value: Any, path: PointerPath, depth: int = 0) -> Term:
        """Return the term that holds just `value`, with the outermost container spelt out."""
        raw: dict[str, Any] = {"const": value}
        if isinstance(value, dict):
            properties = {name: {"const": inner} for name, inner in value.items()}
            raw = {"type": "object", "properties": properties, "required": list(value)}
            raw["additionalProperties"] = False
        elif isinstance(value, list | tuple):
            raw = {"type": "array", "prefixItems": [{"const": inner} for inner in value]}
            raw.update(minItems=len(value), maxItems=len(value))
        return self._read(raw, path, self._constants, depth)

    def negation(self, term: Term) -> Term:
        """Return the complement of `term`."""
        if isinstance(term, Not):
            return term.inner
        if term is ANYTHING or term is NOTHING:
            return NOTHING if term is ANYTHING else ANYTHING
        if term not in self._negations:
            self._negations[term] = Not(term)
        return self._negations[term]

    def both(self, left: Term, right: Term) -> Term:
        if left is right or right is ANYTHING or left is NOTHING:
            return left
        if left is ANYTHING or right is NOTHING:
            return right
        parts = tuple(dict.fromkeys(parts_of(left) + parts_of(right)))
        if parts not in self._conjunctions:
            self._conjunctions[parts] = NOTHING if _clash(parts) else AllOf(parts, left)
        return self._conjunctions[parts]

    def _read(self, raw: object, path: PointerPath, scope: Scope, depth: int) -> Term:
        followed: tuple[()] | dict[object, Scope] = ()
        while isinstance(raw, dict):
            dialect = scope.dialect
            keywords = dialect.keywords.intersection(raw)
            if not keywords:
                term = ANYTHING
                break
            key: object = id(raw)
            if keywords == self._leaf and isinstance(raw["type"], str):
                key = raw["type"]
            elif dialect.id_keyword in raw:
                scope = self._enter(
                    scope, self._documents.resource_of(raw, path, scope.resources[-1])
                )
                dialect = scope.dialect
                keywords = dialect.keywords.intersection(raw)
            if key in scope.subs:
                term = scope.subs[key]
                break
            if "$ref" not in raw or not (dialect.ref_hides_siblings or keywords == _ONLY_REF):
                if depth > self._max_depth:
                    raise self._quota.exceeded("max_depth", "The nesting", pointer_to(path))
                term = scope.subs[key] = Subschema(raw, keywords, path, scope, depth)
                break
            # A bare reference is its target. Chains are followed here, without recursion.
            followed = followed or {}
            if followed.get(key) is scope:
                raise reference_loop((path, "$ref"))
            followed[key] = scope
            raw, path, scope = self._resolve(raw, "$ref", path, scope)
            depth = 0
        else:
            if not isinstance(raw, bool):
                raise malformed(path, raw, "a schema: an object, true or false")
            term = ANYTHING if raw else NOTHING
        if followed:
            for key, scope in followed.items():
                scope.subs[key] = term
        return term

    def _resolve(
        self, raw: dict[str, Any], keyword: str, path: PointerPath, scope: Scope
    ) -> tuple[Any, PointerPath, Scope]:
        reference = raw[keyword]
        if not isinstance(reference, str) or (keyword, reference) not in scope.targets:
            target, at, resource = self._documents.resolve(
                keyword, reference, (path, keyword), scope.resources
            )
            scope.targets[keyword, reference] = (target, at, self._enter(scope, resource))
        return scope.targets[keyword, reference]

    def _enter(self, scope: Scope, resource: Resource) -> Scope:
        if resource is scope.resources[-1]:
            return scope
        # Only the outermost resource with a given dynamic anchor matters.
        resources: list[Resource] = []
        bound: set[str] = set()
        for outer in scope.resources:
            dynamic = len(outer.dialect.keywords & REFERENCES) > 1
            dynamic = dynamic and self._documents.has_dynamic_anchors(outer)
            if dynamic and not outer.dynamic_anchors <= bound:
                bound |= outer.dynamic_anchors
                resources.append(outer)
        if not resources or resources[-1] is not resource:
            resources.append(resource)
        return self._scope(tuple(resources))

    def _scope(self, resources: tuple[Resource, ...]) -> Scope:
        if resources not in self._scopes:
            self._scopes[resources] = Scope(resources)
        return self._scopes[resources]


def parts_of(term: Term) -> tuple[Term, ...]:
    """Return the terms whose intersection `term` is."""
    return term.parts if isinstance(term, AllOf) else (term,)


def implies(narrow: Term, wide: Term) -> bool:
    """Return whether `narrow` lies within `wide`, as far as their parts show it."""
    return wide is narrow or wide is ANYTHING or {*parts_of(wide)} <= {*parts_of(narrow)}


def _clash(parts: tuple[Term, ...]) -> bool:
    """Return whether one of `parts` negates another, or a copy of another."""
    negated = [part.inner for part in parts if isinstance(part, Not)]
    if not negated:
        return False
    if not set(negated).isdisjoint(parts):
        return True
    held = {part.content for part in parts if isinstance(part, Subschema)}
    return any(isinstance(term, Subschema) and term.content in held for term in negated)


def reference_loop(path: PointerPath) -> LimitError:
    return LimitError(
        "this schema refers back to itself without going into a property or an item, so it "
        "defines nothing. Break the loop of references",
        pointer_to(path),
    )
