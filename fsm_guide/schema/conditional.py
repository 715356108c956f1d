"""The plan of an object whose independent conditions are followed at run time."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from fsm_guide.schema.form import Alternative, Node, ObjectRule, Property
from fsm_guide.schema.plans import Plan, Rules
from fsm_guide.schema.shapes import NOTHING, ObjectShape, Term
from fsm_guide.schema.solver import Solver
from fsm_guide.schema.terms import implies


class _Case(NamedTuple):
    """Values of one key that no alternative of its group tells apart."""

    term: Term
    alternatives: frozenset[int]  # Those that allow them.


class Group:
    """Alternatives for some keys. The values of each key are cut into disjoint cases."""

    def __init__(self, names: Iterable[str], shapes: list[ObjectShape], solver: Solver) -> None:
        self._solver = solver
        self.has_cut = False  # Whether a case is the part of one schema that fails another.
        self.cases = {name: self._cases([shape.named[name] for shape in shapes]) for name in names}
        self.required = [shape.required.intersection(self.cases) for shape in shapes]

    def live(self, live: Container[Term]) -> frozenset[int]:
        """Return the alternatives that admit a value."""
        return frozenset(
            i
            for i, required in enumerate(self.required)
            if all(
                any(t in live and i in some for t, some in self.cases[name]) for name in required
            )
        )

    def live_cases(self, live: Container[Term]) -> dict[str, list[_Case]]:
        kept = self.live(live)
        return {
            name: [case for case in cases if case.term in live and case.alternatives & kept]
            for name, cases in self.cases.items()
        }

    def _cases(self, terms: list[Term]) -> list[_Case]:
        both, is_empty = self._solver.terms.both, self._solver.is_empty
        cases: list[_Case] = []
        for term in dict.fromkeys(terms):
            allowing = frozenset(i for i, other in enumerate(terms) if other is term)
            split, rest = [], term
            for old in cases:
                if is_empty(common := both(old.term, term)):
                    split.append(old)
                    continue
                split.append(_Case(common, old.alternatives | allowing))
                split.append(old._replace(term=self._without(old.term, term)))
                rest = self._without(rest, old.term)
            cases = [case for case in (*split, _Case(rest, allowing)) if not is_empty(case.term)]
        return cases

    def _without(self, term: Term, other: Term) -> Term:
        if implies(term, other):
            return NOTHING
        self.has_cut = True
        return self._solver.terms.both(term, self._solver.terms.negation(other))


class ConditionalPlan:
    """`base` is the plan of the object, but with any value allowed for the groups' keys."""

    def __init__(self, base: Plan, groups: list[Group]) -> None:
        cases = [case.term for group in groups for some in group.cases.values() for case in some]
        self.terms = [*base.terms, *cases]
        self.flaws = base.flaws
        self._base, self._groups = base, groups

    def is_live(self, live: Container[Term]) -> bool:
        return self._base.is_live(live) and all(group.live(live) for group in self._groups)

    def uses(self, live: Container[Term]) -> list[Term]:
        cases = [some for group in self._groups for some in group.live_cases(live).values()]
        return [*self._base.uses(live), *(case.term for some in cases for case in some)]

    def build(
        self, live: Container[Term], node: Callable[[Term], Node], rules: Rules
    ) -> ObjectRule:
        base = self._base.build(live, node, rules)
        assert isinstance(base, ObjectRule)
        properties = {declared.name: declared for declared in base.properties}
        groups = []
        for group in self._groups:
            cases = group.live_cases(live)
            for name, some in cases.items():
                nodes = tuple(node(case.term) for case in some)
                properties[name] = Property(name, nodes[0] if nodes else None, False, nodes)
            numbered = [(name, *each) for name, some in cases.items() for each in enumerate(some)]
            alternatives = (
                Alternative(
                    group.required[i],
                    frozenset((name, n) for name, n, case in numbered if i in case.alternatives),
                )
                for i in sorted(group.live(live))
            )
            groups.append(tuple(alternatives))
        has_cases = any(declared.cases for declared in properties.values())
        kept = tuple(groups) if has_cases else ()
        return dataclasses.replace(base, properties=(*properties.values(),), groups=kept)
