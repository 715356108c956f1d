"""From an object shape to rules with declared properties and classes of extra keys."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator
from itertools import combinations

from fsm_guide.regex import analysis
from fsm_guide.regex.charset import is_writable
from fsm_guide.regex.dfa import CharDfa
from fsm_guide.schema.clauses import groups_of
from fsm_guide.schema.conditional import ConditionalPlan, Group
from fsm_guide.schema.counting import count_strings
from fsm_guide.schema.documents import PointerPath
from fsm_guide.schema.form import ExtraKeys, Node, ObjectRule, Property, StringRule
from fsm_guide.schema.plans import Plan, Rules
from fsm_guide.schema.scalars import example
from fsm_guide.schema.sets import miscounted
from fsm_guide.schema.shapes import ANY_OBJECT, ANYTHING, NOTHING, Flaw, ObjectShape, Region, Term
from fsm_guide.schema.solver import Solver
from fsm_guide.tables.layout import UNBOUNDED

_MAX_NAMED_EXTRAS = 1024  # So few possible extra keys are named, where they have to be counted.
_MAX_SPLIT_KEYS = 3  # Optional keys whose subsets each get a rule, where an extra key must follow.
_MAX_MULTIPLIED = 256
_MAX_NAMED_WITNESSES = 16
_MAX_WITNESS_STEPS = 64
_FEWER_WITNESSES = "some objects that fail this schema only by an extra key are left out"

_UNCOUNTED = (
    "some extra keys have too few names to be sure of reaching the minimum, so only one counts "
    'towards "minProperties" (defer=True checks it after generation)'
)


class ObjectPlanner:
    """`narrow` is told of the objects that a plan leaves out."""

    def __init__(
        self, solver: Solver, extra_keys: bool, narrow: Callable[[PointerPath, str], None]
    ) -> None:
        self._solver = solver
        self._scalars = solver.scalars
        self._extra_keys = extra_keys
        self._narrow = narrow

    def plans(self, shape: ObjectShape, path: PointerPath) -> list[Plan]:
        if shape.clauses:
            return self._with_clauses(shape, path)
        shape = self._without_undeclared(shape)
        if not "".join(shape.named).isascii():
            if not all(map(is_writable, shape.named)):
                self._narrow(path, "a key with a lone surrogate cannot be written")
            if not all(map(is_writable, shape.required)):
                return []
            shape = shape._replace(named={n: t for n, t in shape.named.items() if is_writable(n)})
        if shape.names is not ANYTHING:
            if plan := self._with_counted_names(shape):
                return [plan]
            shape = self._with_names(shape)
        shape = _pruned(shape)
        shapes = map(_pruned, self._witnessed(shape)) if shape.witnesses else (shape,)
        return [plan for each in shapes for plan in self._plans(each, path)]

    def _without_undeclared(self, shape: ObjectShape) -> ObjectShape:
        if self._extra_keys or shape is ANY_OBJECT:
            return shape
        undeclared = dict.fromkeys(shape.unevaluated - shape.asked, NOTHING)
        regions = tuple(region for region in shape.regions if region.evaluated)
        return shape._replace(named={**shape.named, **undeclared}, regions=regions)

    def _with_clauses(self, shape: ObjectShape, path: PointerPath) -> list[Plan]:
        """Keep the groups apart, unless a condition on the keys as a whole ties them together."""
        solver = self._solver
        counts = shape.min_properties > len(shape.required) or shape.max_properties is not None
        ties = counts or shape.witnesses or shape.names is not ANYTHING
        if not ties and all(map(is_writable, shape.named)):
            groups = []
            for names, clauses in groups_of(shape.clauses):
                opened = solver.opened(shape, clauses, path)
                for flaw in (f for each in opened if each.is_placeholder for f in each.flaws):
                    self._narrow(flaw.path, flaw.message)
                shapes = [self._without_undeclared(s) for s in opened if not s.is_placeholder]
                groups.append(Group([n for n in shape.named if n in names], shapes, solver))
            n_combinations = math.prod(len(group.required) for group in groups)
            if not n_combinations:
                return []
            # Failing a schema can leave values out, so where that is needed, few are multiplied.
            if n_combinations > (_MAX_MULTIPLIED if any(g.has_cut for g in groups) else 1):
                freed = {name: ANYTHING for group in groups for name in group.cases}
                base = shape._replace(
                    named={**shape.named, **freed},
                    unevaluated=shape.unevaluated.difference(freed),
                    min_properties=0,
                    clauses=(),
                )
                return [ConditionalPlan(plan, groups) for plan in self.plans(base, path)]
        opened = solver.opened(shape, shape.clauses, path)
        return [plan for each in opened for plan in self.plans(each, path)]

    def _plans(self, shape: ObjectShape, path: PointerPath) -> list[Plan]:
        if shape.min_properties <= len(shape.required) + 1 or not shape.regions:
            return [_ObjectPlan(shape)]
        rich = tuple(r for r in shape.regions if self._has_enough_names(shape, r.names, None))
        poor = tuple(r for r in shape.regions if r not in rich)
        if (listed := _listed(poor, shape, _MAX_NAMED_EXTRAS)) is not None:
            shape = shape._replace(named={**shape.named, **listed}, regions=rich)
            return [_ObjectPlan(shape, enough=True)]
        flaws = (*shape.flaws, Flaw((path, "minProperties"), _UNCOUNTED, refuse=False))
        loose = shape._replace(min_properties=len(shape.required) + 1, flaws=flaws)
        return [_ObjectPlan(shape), _ObjectPlan(loose)]

    def _has_enough_names(
        self, shape: ObjectShape, names: CharDfa | None, most: int | None
    ) -> bool:
        needed = min(shape.min_properties + len(shape.named), UNBOUNDED)
        return count_strings(names, 0, most, self._solver.quota) >= needed

    def _with_counted_names(self, shape: ObjectShape) -> Plan | None:
        """Return the plan of a plain map whose keys have a maximum length, if `shape` is one."""
        if shape.named or shape.witnesses:
            return None
        if len(shape.regions) != 1 or shape.regions[0].names is not None:
            return None
        values = self._solver.values(shape.names)
        if len(values.strings) != 1 or any(isinstance(key, str) for key in values.literals):
            return None
        rule = self._scalars.string_rule(values.strings[0])
        if rule is None or rule.max_length is None:
            return None
        names = self._scalars.language(StringRule(rule.text, rule.min_length))
        enough = shape.min_properties > 1
        if enough and not self._has_enough_names(shape, names, rule.max_length):
            return None
        shape = shape._replace(
            regions=(shape.regions[0]._replace(names=names),),
            flaws=shape.flaws + values.strings[0].flaws,
        )
        return _ObjectPlan(shape, enough, rule.max_length)

    def _language(self, term: Term) -> tuple[CharDfa | None, tuple[Flaw, ...]]:
        """Return the strings in `term`."""
        scalars, values = self._scalars, self._solver.values(term)
        parts = [scalars.language(r) for r in map(scalars.string_rule, values.strings) if r]
        literals = tuple(key for key in values.literals if isinstance(key, str))
        if literals or not parts:
            parts.append(scalars.exactly(literals))
        language = parts[0]
        for part in parts[1:]:
            language = scalars.either(language, part)
        return language, tuple(flaw for shape in values.strings for flaw in shape.flaws)

    def _with_names(self, shape: ObjectShape) -> ObjectShape:
        allowed, flaws = self._language(shape.names)
        if allowed is None:
            return shape._replace(flaws=shape.flaws + flaws)
        return shape._replace(
            named={n: t if allowed.accepts(n) else NOTHING for n, t in shape.named.items()},
            regions=tuple(
                r._replace(names=self._scalars.meet(r.names, allowed)) for r in shape.regions
            ),
            flaws=shape.flaws + flaws,
        )

    def _witnessed(self, shape: ObjectShape) -> Iterator[ObjectShape]:
        """Yield shapes without witnesses that together hold all or part of `shape`."""
        both = self._solver.terms.both
        pending = [shape]
        steps = 0
        while pending:
            shape = pending.pop()
            if miscounted(shape):
                continue
            if not shape.witnesses:
                yield shape
                continue
            if (steps := steps + 1) > _MAX_WITNESS_STEPS:
                self._narrow(shape.witnesses[0].path, _FEWER_WITNESSES)
                continue
            witness, others = shape.witnesses[0], shape.witnesses[1:]
            allowed, flaws = self._language(witness.name)
            names = self._scalars.meet(witness.names, allowed)
            shape = shape._replace(witnesses=others, flaws=shape.flaws + flaws)
            for name, term in shape.named.items():
                if name not in witness.skipped and (names is None or names.accepts(name)):
                    if not self._solver.is_empty(chosen := both(term, witness.term)):
                        pending.append(shape.with_key(name, chosen))
            pending += self._extra_witness(shape, names, witness.term, witness.path)

    def _extra_witness(
        self, shape: ObjectShape, names: CharDfa | None, term: Term, path: PointerPath
    ) -> list[ObjectShape]:
        """A rule cannot demand such an extra key, so it demands one and allows no other kind."""
        both, is_empty = self._solver.terms.both, self._solver.is_empty
        regions = tuple(
            Region(self._scalars.meet(region.names, names), both(region.term, term))
            for region in shape.regions
        )
        regions = _pruned(shape._replace(regions=regions)).regions
        regions = tuple(region for region in regions if not is_empty(region.term))
        if not regions:
            return []
        if (listed := _listed(regions, shape, _MAX_NAMED_WITNESSES)) is not None:
            return [shape.with_key(name, term) for name, term in listed.items()]
        optional = [
            n for n, t in shape.named.items() if n not in shape.required and t is not NOTHING
        ]
        exact = [region[:2] for region in regions] == [region[:2] for region in shape.regions]
        if not exact or len(optional) > _MAX_SPLIT_KEYS:
            self._narrow(path, _FEWER_WITNESSES)
        examples = []
        needs_other_keys = shape.witnesses or shape.min_properties > 1
        if not exact and needs_other_keys:
            examples = [
                shape.with_key(name, region.term)
                for region in regions
                if (name := self._example(region.names, shape))
            ]
        subsets = [(), tuple(optional)]
        if len(optional) <= _MAX_SPLIT_KEYS:
            subsets = [c for n in range(len(optional) + 1) for c in combinations(optional, n)]
        return examples + [
            shape._replace(
                named={**shape.named, **{n: NOTHING for n in optional if n not in present}},
                required=shape.required.union(present),
                regions=regions,
                min_properties=max(shape.min_properties, len(shape.required) + len(present) + 1),
            )
            for present in subsets
        ]

    def _example(self, names: CharDfa | None, shape: ObjectShape) -> str:
        """Return a short key, out of `names`, that `shape` does not name; "" if there is none."""
        return example(self._scalars.without(names, self._scalars.exactly(("", *shape.named))))


def _pruned(shape: ObjectShape) -> ObjectShape:
    """Drop each region that holds no key but those which the shape names."""
    if not shape.regions or shape.regions[0].names is None:
        return shape
    kept = []
    for region in shape.regions:
        listed = None if region.names is None else analysis.strings(region.names, len(shape.named))
        if listed is None or any(name not in shape.named for name in listed):
            kept.append(region)
    return shape._replace(regions=tuple(kept))


def _listed(regions: tuple[Region, ...], shape: ObjectShape, limit: int) -> dict[str, Term] | None:
    """Return the keys of `regions` that `shape` does not name, unless a region has over `limit`."""
    found: dict[str, Term] = {}
    for names, term, _ in regions:
        if names is None or (listed := analysis.strings(names, limit)) is None:
            return None
        found.update((name, term) for name in listed if name not in shape.named)
    return found


class _ObjectPlan:
    def __init__(
        self, shape: ObjectShape, enough: bool = False, longest_name: int | None = None
    ) -> None:
        self.terms = [*shape.named.values(), *[region.term for region in shape.regions]]
        self.flaws = shape.flaws
        self._shape = shape
        self._enough = enough
        self._longest_name = longest_name

    def is_live(self, live: Container[Term]) -> bool:
        shape = self._shape
        named = shape.named
        for name in shape.required:
            if named[name] not in live:
                return False
        least = max(shape.min_properties, len(shape.required))
        if shape.max_properties is not None and least > shape.max_properties:
            return False
        if least == len(shape.required):
            return True
        extras = any(region.term in live for region in shape.regions)
        return (extras and self._enough) or least <= extras + sum(t in live for t in named.values())

    def uses(self, live: Container[Term]) -> list[Term]:
        shape = self._shape
        if shape.max_properties == len(shape.required):
            return [term for name, term in shape.named.items() if name in shape.required]
        return [term for term in self.terms if term in live]

    def build(
        self, live: Container[Term], node: Callable[[Term], Node], rules: Rules
    ) -> ObjectRule:
        shape = self._shape
        named, required, regions = shape.named, shape.required, shape.regions
        least, most = shape.min_properties, shape.max_properties
        if shape.declared is not named:
            named = {**{name: named[name] for name in shape.declared if name in named}, **named}
        if most == len(required):
            named = {name: term for name, term in named.items() if name in required}
            regions, most = (), None
        extras = tuple(
            [(names, node(term), self._longest_name) for names, term, _ in regions if term in live]
        )
        properties = tuple(
            [
                (name, node(term) if term in live else None, name in required)
                for name, term in named.items()
                if extras or term in live
            ]
        )
        if least <= len(required):
            least = 0
        if most is not None and not extras and most >= len(properties):
            most = None
        key = (properties, extras, least, most)
        rule = rules.get(key)
        if not isinstance(rule, ObjectRule):
            rule = rules[key] = ObjectRule(
                tuple([Property(*fields) for fields in properties]),
                tuple([ExtraKeys(*fields) for fields in extras]),
                least,
                most,
                self._enough and bool(extras),
            )
        return rule
