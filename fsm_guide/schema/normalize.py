"""From a JSON Schema to its trimmed normal form.

Three passes, none of them recursive over the schema's properties and items: plan every term
that the root may need, find the terms that admit a finite value, and build nodes for those.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fsm_guide.errors import LimitError, UnsupportedError
from fsm_guide.limits import Quota
from fsm_guide.regex.charset import is_writable
from fsm_guide.regex.numbers import number_spellings, shared_name
from fsm_guide.schema.arrays import plan_array
from fsm_guide.schema.closing import closed_root
from fsm_guide.schema.counting import ValueCounter
from fsm_guide.schema.documents import PointerPath, pointer_to
from fsm_guide.schema.form import (
    ArrayRule,
    ArrayState,
    ExtraKeys,
    Node,
    NumberRule,
    ObjectRule,
    Scalar,
    StringRule,
)
from fsm_guide.schema.objects import ObjectPlanner
from fsm_guide.schema.plans import Plan, Rules
from fsm_guide.schema.reasons import unsatisfiable
from fsm_guide.schema.scalars import FREE_STRING, sparse_numbers
from fsm_guide.schema.shapes import ANYTHING, NOTHING, Flaw, Term, Values, literals_of
from fsm_guide.schema.solver import Solver

_TOO_FEW_VALUES = (
    "earlier items could use up all the values that a required later one may have. Allow that "
    "item more values, require fewer items, or pass defer=True to check it after generation"
)


@dataclass(frozen=True, slots=True)
class NormalForm:
    root: Node
    deferred: tuple[str, ...]  # Pointers of the keywords that are left to validation afterwards.
    narrowed: tuple[str, ...]  # For each kind of valid value left out: "#pointer: why".


def normalize(
    schema: object,
    quota: Quota,
    *,
    registry: Mapping[str, Any] | None = None,
    extra_keys: bool | str = True,
    defer: bool = False,
    any_order: bool = False,
) -> NormalForm:
    """Return the values that `schema` accepts, or raise a `ConstraintError` with a pointer.

    `registry` maps URIs to the other documents that references may name. Without `extra_keys`,
    an object has only the keys that some keyword allows; "nested" closes only the outermost one.
    With `defer`, a keyword that cannot be enforced is listed instead of refused, and the form holds
    invalid values too. `any_order` says that the order of properties will be ignored.
    """
    try:
        solver = Solver(schema, registry, quota)
        root = closed_root(solver) if extra_keys == "nested" else solver.terms.root
        return _Builder(solver, bool(extra_keys), defer, any_order).run(root)
    except RecursionError:
        raise LimitError(
            "the schema nests too deeply for Python's stack. Flatten it, or raise the limit "
            "with sys.setrecursionlimit",
            "",
        ) from None


_ANY = Node()


def any_json() -> Node:
    """Return the one node, shared by all forms, that admits every JSON value."""
    if not _ANY.objects:
        spellings = number_spellings(Quota())
        _ANY.literals = (None, True, False)
        _ANY.numbers = (NumberRule(spellings, shared_name(spellings)),)
        _ANY.strings = (FREE_STRING,)
        _ANY.arrays = (ArrayRule((ArrayState(((_ANY, 0),), True),)),)
        _ANY.objects = (ObjectRule(extras=(ExtraKeys(None, _ANY),)),)
    return _ANY


@dataclass(slots=True)
class _Planned:
    """A node before it is known which of its arrays and objects admit a value."""

    literals: tuple[Scalar, ...]
    numbers: tuple[NumberRule, ...]
    strings: tuple[StringRule, ...]
    plans: list[Plan]
    flaws: tuple[Flaw, ...]  # Of its strings.


class _Builder:
    def __init__(self, solver: Solver, extra_keys: bool, defer: bool, any_order: bool) -> None:
        self._solver = solver
        self._defer = defer
        self._any_order = any_order
        self._objects = ObjectPlanner(solver, extra_keys, self._narrow)
        self._planned: dict[Term, _Planned] = {}
        self._live = {ANYTHING}
        self._deferred: dict[str, None] = {}
        self._narrowed: dict[str, None] = {}
        anything = any_json()
        self._nodes = {ANYTHING: anything}
        self._equal_nodes: dict[object, Node] = {}
        self._rules: Rules = {  # Under the keys that plans give to any array and any object.
            (((((anything, 0),), True),), 0, None): anything.arrays[0],
            ((), ((None, anything, None),), 0, None): anything.objects[0],
        }

    def run(self, root: Term) -> NormalForm:
        self._plan_all(root)
        self._find_live()
        if root not in self._live:
            if self._narrowed:
                pointer, _, reason = next(iter(self._narrowed))[1:].rpartition(": ")
                raise LimitError(f"{reason}, and no other value is left. Relax the schema", pointer)
            raise unsatisfiable(self._solver, {NOTHING, *self._planned} - self._live)
        self._build_all(root)
        self._check_unique_items()
        return NormalForm(self._nodes[root], tuple(self._deferred), tuple(self._narrowed))

    def _check_unique_items(self) -> None:
        counter = ValueCounter(self._solver.quota)
        for rule in self._rules.values():
            if isinstance(rule, ArrayRule) and rule.unique and not counter.has_enough(rule):
                self._refuse_or_defer(Flaw(rule.unique, _TOO_FEW_VALUES))
                rule.unique, rule.items_alike = None, False

    def _refuse_or_defer(self, flaw: Flaw) -> None:
        if not self._defer:
            raise UnsupportedError(flaw.message, pointer_to(flaw.path))
        self._deferred[pointer_to(flaw.path)] = None

    def _narrow(self, path: PointerPath, message: str) -> None:
        self._narrowed[f"#{pointer_to(path)}: {message}"] = None

    def _plan_all(self, root: Term) -> None:
        by_term, solver = self._planned, self._solver
        pending = [root]
        while pending:
            term = pending.pop()
            if term in by_term or term is ANYTHING or term is NOTHING:
                continue
            try:
                by_term[term] = planned = self._plan(solver.values(term), term.path)
            except LimitError as error:
                pointer = pointer_to(term.path) if error.pointer is None else error.pointer
                raise LimitError(error.message, pointer) from None
            if planned.literals or planned.numbers or planned.strings:
                self._live.add(term)
            for plan in planned.plans:
                pending += plan.terms
            if not len(by_term) % 64:
                solver.quota.check_time("The schema")

    def _plan(self, values: Values, path: PointerPath) -> _Planned:
        scalars = self._solver.scalars
        planned = _Planned((), (), (), [], ())
        if values.literals:
            planned.literals = self._writable(values.literals, path)
        for number in values.numbers:
            if (few := sparse_numbers(number)) is not None:
                planned.literals = tuple(literals_of((*planned.literals, *few)).values())
            elif spellings := scalars.number_rule(number):
                planned.numbers += (spellings,)
        for string in values.strings:
            if rule := scalars.string_rule(string):
                planned.strings += (rule,) * (rule not in planned.strings)
                planned.flaws += string.flaws
            elif not scalars.no_string(string):
                self._narrow(path, "the strings allowed here lie outside the format's safe subset")
        for array in values.arrays:
            planned.plans.append(plan_array(array, self._solver, self._defer))
        for shape in values.objects:
            planned.plans += self._objects.plans(shape, path)
        if planned.plans:
            planned.plans = [plan for plan in planned.plans if not plan.flaws or self._keeps(plan)]
        return planned

    def _writable(self, literals: Mapping[object, Scalar], path: PointerPath) -> tuple[Scalar, ...]:
        kept = [v for v in literals.values() if not isinstance(v, str) or is_writable(v)]
        if len(kept) < len(literals):
            self._narrow(path, "a string with a lone surrogate cannot be written")
        return tuple(kept)

    def _keeps(self, plan: Plan) -> bool:
        reasons = [f for f in plan.flaws if not f.refuse and not (self._defer and f.deferrable)]
        for flaw in reasons:
            self._narrow(flaw.path, flaw.message)
        return not reasons

    def _find_live(self) -> None:
        """Compute the least fixpoint. Children come first, so few terms are tried twice."""
        live, by_term = self._live, self._planned
        waiting: dict[Term, dict[Term, None]] = {}
        pending = [term for term in by_term if term not in live]
        while pending:
            again: dict[Term, None] = {}
            for term in reversed(pending):
                if term in live:
                    continue
                if any(plan.is_live(live) for plan in by_term[term].plans):
                    live.add(term)
                    again.update(waiting.pop(term, ()))
                    continue
                self._solver.quota.check_time("The schema")
                for plan in by_term[term].plans:
                    for child in plan.terms:
                        if child not in live:
                            waiting.setdefault(child, {})[term] = None
            pending = list(again)

    def _build_all(self, root: Term) -> None:
        """Build children before parents, so that equal nodes and rules can be shared."""
        live = self._live
        entered = {ANYTHING}
        pending: list[tuple[Term, bool]] = [(root, False)]
        while pending:
            term, children_done = pending.pop()
            if children_done:
                self._build(term)
            elif term not in entered:
                entered.add(term)
                planned = self._planned[term]
                if not planned.plans:
                    self._build(term)
                    continue
                pending.append((term, True))
                planned.plans = [plan for plan in planned.plans if plan.is_live(live)]
                for plan in planned.plans:
                    pending += [(t, False) for t in reversed(plan.uses(live)) if t not in entered]

    def _node(self, term: Term) -> Node:
        """Return the node of `term`; in a cycle, one that is filled in later."""
        return self._nodes.get(term) or self._nodes.setdefault(term, Node())

    def _build(self, term: Term) -> None:
        planned = self._planned[term]
        flaws = planned.flaws
        arrays: tuple[Any, ...] = ()
        objects: tuple[ObjectRule, ...] = ()
        if planned.plans:
            rules = {p.build(self._live, self._node, self._rules): None for p in planned.plans}
            arrays = tuple([rule for rule in rules if not isinstance(rule, ObjectRule)])
            objects = tuple([rule for rule in rules if isinstance(rule, ObjectRule)])
            if self._any_order and len(objects) > 1:
                objects = _distinct_but_for_order(objects)
            flaws += tuple([flaw for plan in planned.plans for flaw in plan.flaws])
        for flaw in flaws:
            self._refuse_or_defer(flaw)
        fields = (planned.literals, planned.numbers, planned.strings, arrays, objects)
        if node := self._nodes.get(term):
            node.literals, node.numbers, node.strings, node.arrays, node.objects = fields
            return
        key = (*fields, *map(type, planned.literals))  # Or 1 would equal 1.0 and true.
        node = self._equal_nodes.get(key) or self._equal_nodes.setdefault(key, Node(*fields))
        self._nodes[term] = node


def _distinct_but_for_order(rules: tuple[ObjectRule, ...]) -> tuple[ObjectRule, ...]:
    def content(rule: ObjectRule) -> object:
        properties = frozenset((p.name, p.value, p.required, p.cases) for p in rule.properties)
        extras = tuple((extra.names, extra.value, extra.max_length) for extra in rule.extras)
        return properties, extras, rule.min_properties, rule.max_properties, rule.groups

    return tuple({content(rule): rule for rule in rules}.values())
