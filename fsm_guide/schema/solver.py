"""The logic keywords: from a term to its values, as a union of shapes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from fsm_guide.errors import LimitError
from fsm_guide.limits import Quota
from fsm_guide.schema.clauses import set_aside
from fsm_guide.schema.complement import Complements
from fsm_guide.schema.dialects import LOGIC_KEYWORDS, REFERENCES, UNEVALUATED
from fsm_guide.schema.documents import PointerPath, pointer_to
from fsm_guide.schema.keywords import Keywords
from fsm_guide.schema.scalars import Scalars
from fsm_guide.schema.sets import Sets, thinned
from fsm_guide.schema.shapes import (
    ALL,
    ANY_OBJECT,
    ANYTHING,
    EVERY,
    NONE,
    NOTHING,
    OPEN,
    ArrayShape,
    ObjectShape,
    Region,
    Term,
    Values,
    lacking,
    requiring,
)
from fsm_guide.schema.terms import AllOf, AnyOf, Not, Subschema, Terms, reference_loop

_MEMBERS = ("enum", "const")
_NOT_LOCAL = LOGIC_KEYWORDS.union(_MEMBERS, UNEVALUATED)
_MAX_PROOF_DEPTH = 32  # Proofs of emptiness give up here, well within Python's stack.
# One subtraction keeps _MOST_KEPT shapes that have keys only to fail another schema. Once a compile
# has made _MOST_IN_ALL shapes in this way, it keeps _FEWEST_KEPT.
_MOST_KEPT, _FEWEST_KEPT, _MOST_IN_ALL = 48, 4, 4096


class _UnknownError(Exception):
    """A proof of emptiness needs values that are still being worked out."""


class Solver:
    def __init__(
        self,
        schema: object,
        registry: Mapping[str, Any] | None,
        quota: Quota,
        *,
        share_leaves: bool = True,
    ) -> None:
        self.quota = quota
        self.terms = Terms(schema, registry, quota, share_leaves=share_leaves)
        self.scalars = Scalars(quota)
        self._keywords = Keywords(self.terms, self.scalars)
        self._sets = Sets(self.terms, self.scalars, quota, self.is_empty)
        self.opened = self._sets.opened
        self._complements = Complements(self.terms, self.scalars)
        self._busy: dict[Term, int] = {}  # A term being worked out -> `_n_proofs` at its start.
        self._n_proofs = 0  # How many calls of `is_empty` are under way.
        self._n_left = _MOST_IN_ALL
        self._emptiness: dict[Term, bool] = {ANYTHING: False, NOTHING: True}

    def values(self, term: Term, annotated: bool = False) -> Values:
        """Return the values of `term`.

        With `annotated`, the shapes also say which keys and items the schema evaluates, as
        `unevaluatedProperties` and `unevaluatedItems` need to know. That can take more shapes.
        """
        if (known := term.annotated if annotated else term.values) is not None:
            return known
        if isinstance(term, Subschema) and term.keywords.isdisjoint(_NOT_LOCAL):
            term.values = self._keywords.read(term)
            return term.values
        self._begin(term)
        try:
            values = self._expand(term, annotated)
        finally:
            del self._busy[term]
        if annotated:
            term.annotated = values
        else:
            term.values = values
        return values

    def _begin(self, term: Term) -> None:
        if term in self._busy:
            if self._busy[term] == self._n_proofs:
                raise reference_loop(term.path)
            raise _UnknownError
        if len(self._busy) >= self.quota.limits.max_depth:
            raise self.quota.exceeded("max_depth", "The nesting", pointer_to(term.path))
        self._busy[term] = self._n_proofs

    def is_empty(self, term: Term) -> bool:
        if term in self._emptiness:
            return self._emptiness[term]
        if self._n_proofs + len(self._busy) > _MAX_PROOF_DEPTH:
            return False
        self._n_proofs += 1
        self._emptiness[term] = False  # The answer for a term that leads back to itself.
        try:
            self._emptiness[term] = self._sets.no_value(self.values(term))
        except _UnknownError:
            del self._emptiness[term]
        except LimitError:
            self.quota.check_time("The schema's logic")
        finally:
            self._n_proofs -= 1
        return self._emptiness.get(term, False)

    def _expand(self, term: Term, annotated: bool) -> Values:
        if isinstance(term, Not):
            return self._subtract(ALL, term.inner)
        if isinstance(term, AnyOf):
            return self._sets.union([self.values(part) for part in term.parts])
        if isinstance(term, AllOf):
            values, parts = ALL, term.parts
            if isinstance(term.start, AllOf) and term.start.values is not None:
                values, parts = term.start.values, parts[len(term.start.parts) :]
            for part in parts:
                if not isinstance(part, Not):
                    values = self._sets.meet(values, self.values(part), part.path)
            for part in parts:  # Last, when most is known that can make them needless.
                if isinstance(part, Not):
                    values = self._subtract(values, part.inner)
            return values
        assert isinstance(term, Subschema)
        return self._expand_schema(term, annotated or not term.keywords.isdisjoint(UNEVALUATED))

    def _expand_schema(self, sub: Subschema, annotated: bool) -> Values:
        keywords, sets = sub.keywords, self._sets
        values = self._keywords.read(sub)
        for keyword in _MEMBERS:
            if keyword in keywords:
                literals, containers = self._keywords.members(sub, keyword)
                members = Values(literals)
                if containers:
                    members = sets.union([members, *map(self._unannotated, containers)])
                values = sets.meet(values, members, sub.path)
        if keywords.isdisjoint(LOGIC_KEYWORDS) and not annotated:
            return values
        merged = ALL if "properties" in keywords else values  # Keys come in the order written.
        for keyword in sub.raw:
            if keyword == "properties":
                merged = sets.meet(merged, values, sub.path)
            elif keyword in keywords and (keyword in REFERENCES or keyword == "allOf"):
                parts = [self.values(part, annotated) for part in self._conjuncts(sub, keyword)]
                for part in parts if annotated else set_aside(parts):
                    merged = sets.meet(merged, part, (sub.path, keyword))
        values = merged
        if "anyOf" in keywords:
            values = self._any_of(values, sub, annotated)
        if "oneOf" in keywords:
            values = self._one_of(values, sub, annotated)
        if "if" in keywords:
            values = self._conditional(values, sub, annotated)
        parts = [
            self._dependent(name, others, self.values(term, annotated), sub.path)
            for name, others, term in self._keywords.dependencies(sub)
        ]
        for part in parts if annotated else set_aside(parts):
            values = sets.meet(values, part, sub.path)
        if "not" in keywords:
            values = self._subtract(values, self._keywords.schema(sub, "not"))
        return self._close(values, sub) if annotated else values

    def _conjuncts(self, sub: Subschema, keyword: str) -> list[Term]:
        if keyword == "allOf":
            return self._keywords.schemas(sub, keyword)
        return [self.terms.target(sub, keyword)]

    def _any_of(self, context: Values, sub: Subschema, annotated: bool) -> Values:
        sets, path = self._sets, (sub.path, "anyOf")
        branches = [self.values(term, annotated) for term in self._keywords.schemas(sub, "anyOf")]
        parts = [sets.meet(context, branch, path) for branch in branches]
        if annotated:  # A value in several branches has the annotations of them all.
            found = NONE
            for part, branch in zip(parts, branches, strict=True):
                containers = Values(arrays=found.arrays, objects=found.objects)
                found = sets.union([found, part, sets.meet(containers, branch, path)])
                sets.check_size(len(found.arrays) + len(found.objects), len(parts), path)
            return found
        found = sets.union(parts)
        if max(map(len, context[1:])) > 1:
            sets.check_size(max(map(len, found[1:])), 0, path)
        return found

    def _one_of(self, context: Values, sub: Subschema, annotated: bool) -> Values:
        branches = self._keywords.schemas(sub, "oneOf")
        path = (sub.path, "oneOf")
        parts = [self._sets.meet(context, self.values(term, annotated), path) for term in branches]
        most = max(2 * _MOST_KEPT // max(len(parts), 2), _FEWEST_KEPT)
        # Objects are handled apart: branches that differ by a tag may all allow the other types.
        halves = [p._replace(objects=()) for p in parts], [Values(objects=p.objects) for p in parts]
        for half in halves:
            for i, rivals in enumerate(self._rivals(half)):
                for j in rivals:
                    if not any(half[i]):
                        break
                    if j != i:
                        half[i] = self._subtract(half[i], branches[j], most)
        found = self._sets.union(halves[0] + halves[1])
        if len(context.objects) > 1:
            self._sets.check_size(len(found.objects), 0, path)
        return found

    def _rivals(self, parts: list[Values]) -> list[Sequence[int]]:
        """Return, for each branch, those that it may overlap. Long tagged unions stay linear."""
        everyone = range(len(parts))
        if len(parts) < 8:
            return [[j for j in everyone if any(parts[j])]] * len(parts)
        first = next((shape for part in parts for shape in part.objects), ANY_OBJECT)
        tags = [name for name in first.named if name in first.required and self._tags(first, name)]
        options = [[self._marks(part, tag) for part in parts] for tag in tags[:4] or [""]]
        marks = max(options, key=lambda found: len({mark for some in found for mark in some or ()}))
        holders = defaultdict(list)
        for i, some in enumerate(marks):
            for mark in [None] if some is None else some:
                holders[mark].append(i)
        return [
            everyone if some is None else sorted({j for m in (None, *some) for j in holders[m]})
            for some in marks
        ]

    def _marks(self, values: Values, tag: str) -> list[object] | None:
        """Return its literals and its values of `tag`, or None if it has any other value."""
        found = [self._tags(shape, tag) for shape in values.objects]
        if values.numbers or values.strings or values.arrays or not all(found):
            return None
        return [(value,) for some in (values.literals.values(), *found) for value in some]

    def _tags(self, shape: ObjectShape, name: str) -> list[object]:
        """Return the literals that the key `name` must have one of, or [] if there are none."""
        if name not in shape.required or self.is_empty(term := shape.named[name]):
            return []
        return [*term.values.literals.values()] if term.values and term.values.is_listed else []

    def _conditional(self, context: Values, sub: Subschema, annotated: bool) -> Values:
        test, then, otherwise = (self._keywords.schema(sub, k) for k in ("if", "then", "else"))
        if then is otherwise is ANYTHING and not annotated:
            return context
        sets, path = self._sets, (sub.path, "if")
        clear, touched = sets.split(context, self.values(test))
        passed = sets.meet(touched, self.values(test, annotated), path)
        passed = sets.meet(passed, self.values(then, annotated), path)
        failed = sets.union([clear, self._subtract(touched, test)])
        found = sets.union([passed, sets.meet(failed, self.values(otherwise, annotated), path)])
        sets.check_size(max(map(len, found[1:])), max(map(len, context[1:])), path)
        return found

    def _dependent(
        self, name: str, others: Sequence[str], needed: Values, path: PointerPath
    ) -> Values:
        sets = self._sets
        keys = requiring(dict.fromkeys([name, *others], ANYTHING))
        keys = keys._replace(asked=keys.required)
        present = sets.meet(Values(objects=(keys,)), needed, path).objects
        return ALL._replace(objects=(lacking(name), *present))

    def _close(self, values: Values, sub: Subschema) -> Values:
        """Apply `unevaluatedItems` and `unevaluatedProperties`."""
        arrays, objects = values.arrays, values.objects
        if "unevaluatedItems" in sub.keywords:
            term = self._keywords.schema(sub, "unevaluatedItems")
            arrays = tuple(self._close_array(shape, term) for shape in arrays)
        if "unevaluatedProperties" in sub.keywords:
            term = self._keywords.schema(sub, "unevaluatedProperties")
            objects = tuple(self._close_object(shape, term) for shape in objects)
        return values._replace(arrays=arrays, objects=objects)

    def _close_array(self, shape: ArrayShape, term: Term) -> ArrayShape:
        if shape.evaluated == EVERY:
            return shape
        if shape.evaluated_terms:
            term = AnyOf((*shape.evaluated_terms, term))
        both, done = self.terms.both, shape.evaluated
        prefix = (*shape.prefix[:done], *(both(item, term) for item in shape.prefix[done:]))
        return shape._replace(prefix=prefix, rest=both(shape.rest, term), evaluated=EVERY)

    def _close_object(self, shape: ObjectShape, term: Term) -> ObjectShape:
        if shape.is_placeholder:
            return shape
        both = self.terms.both
        named = {n: both(t, term) if n in shape.unevaluated else t for n, t in shape.named.items()}
        regions = (Region(n, t if done else both(t, term), True) for n, t, done in shape.regions)
        kept = tuple(region for region in regions if region.term is not NOTHING)
        return shape._replace(named=named, regions=kept, unevaluated=frozenset())

    def _unannotated(self, term: Term) -> Values:
        """Return the values of `term` as they count under `not`: evaluating nothing."""
        values = self.values(term)
        arrays = (shape._replace(evaluated=0, evaluated_terms=()) for shape in values.arrays)
        objects = (
            shape
            if not shape.named and shape.regions is OPEN
            else shape._replace(
                regions=tuple(region._replace(evaluated=False) for region in shape.regions),
                unevaluated=frozenset(shape.named),
            )
            for whole in values.objects
            for shape in self.opened(whole, whole.clauses, term.path)
        )
        return values._replace(arrays=tuple(arrays), objects=tuple(objects))

    def _subtract(self, context: Values, term: Term, most: int = _MOST_KEPT) -> Values:
        """Return what `context` holds outside `term`. Only what may overlap it is changed."""
        self.quota.check_time("The schema's logic")
        if term is ANYTHING:
            return NONE
        clear, touched = self._sets.split(context, self.values(term))
        if not any(touched):
            return context
        found = self._sets.union([clear, *self._failures(touched, term)])
        self._n_left -= len(found.objects)
        most = most if self._n_left > 0 else _FEWEST_KEPT
        found = found._replace(objects=thinned(found.objects, most, term.path))
        self._sets.check_size(max(map(len, found[1:])), max(map(len, context[1:])) + 1, term.path)
        return found

    def _failures(self, context: Values, term: Term) -> Iterator[Values]:
        """Yield the part of `context` that fails `term`, for each way to fail it."""
        if isinstance(term, Not):
            yield self._within(context, term.inner)
        elif isinstance(term, AllOf):
            yield from (self._subtract(context, part) for part in term.parts)
        elif isinstance(term, AnyOf):
            yield self._outside_all(context, term.parts)
        else:
            assert isinstance(term, Subschema)
            if not term.keywords.isdisjoint(UNEVALUATED):
                yield self._outside_containers(context, term)
                context = context._replace(arrays=(), objects=())
            local = self._complements.of_keywords(self._keywords.read(term), term, context)
            yield self._sets.meet(context, local, term.path)
            if not term.keywords.isdisjoint(_NOT_LOCAL):
                yield from self._logic_failures(context, term)

    def _logic_failures(self, context: Values, sub: Subschema) -> Iterator[Values]:
        sets, read = self._sets, self._keywords
        for keyword in sorted(sub.keywords):  # Not as written, or that would show in the masks.
            if keyword in _MEMBERS:
                literals, containers = read.members(sub, keyword)
                others = self._complements.of_literals(literals, context)
                yield self._outside_all(sets.meet(context, others, sub.path), containers)
            elif keyword in REFERENCES or keyword == "allOf":
                yield from (self._subtract(context, part) for part in self._conjuncts(sub, keyword))
            elif keyword == "anyOf":
                yield self._outside_all(context, read.schemas(sub, keyword))
            elif keyword == "oneOf":
                branches = read.schemas(sub, keyword)
                yield self._outside_all(context, branches)
                parts = [(self._within(context, term), term) for term in branches]
                for (part, _), (_, other) in combinations(parts, 2):
                    if any(both := sets.split(part, self.values(other))[1]):
                        yield self._within(both, other)
            elif keyword == "not":
                yield self._within(context, read.schema(sub, keyword))
            elif keyword == "if":
                test = read.schema(sub, keyword)
                yield self._subtract(self._within(context, test), read.schema(sub, "then"))
                yield self._outside_all(context, [read.schema(sub, "else"), test])
        for name, needed, term in read.dependencies(sub):
            present = sets.meet(context, Values(objects=(requiring({name: ANYTHING}),)), sub.path)
            yield sets.meet(present, Values(objects=tuple(map(lacking, needed))), sub.path)
            yield self._subtract(present, term)

    def _within(self, context: Values, term: Term) -> Values:
        return self._sets.meet(context, self._unannotated(term), term.path)

    def _outside_all(self, context: Values, terms: Sequence[Term]) -> Values:
        for term in terms:
            context = self._subtract(context, term)
        return context

    def _outside_containers(self, context: Values, sub: Subschema) -> Values:
        """Subtract shape by shape: what is evaluated cannot be told keyword by keyword."""
        inside, meet = self.values(sub), self._sets.meet
        arrays, objects = Values(arrays=context.arrays), Values(objects=context.objects)
        for array in inside.arrays:
            arrays = meet(arrays, Values(arrays=(*self._complements.of_array(array),)), sub.path)
        for shape in inside.objects:
            others = tuple(self._complements.of_object(shape, sub.path))
            objects = meet(objects, Values(objects=others), sub.path)
        return arrays._replace(objects=objects.objects)
