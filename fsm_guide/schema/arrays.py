"""From an array shape to an automaton over items, or to a set of members used once each."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence

from fsm_guide.limits import Quota
from fsm_guide.schema.finite import list_members
from fsm_guide.schema.form import ArrayRule, ArrayState, Node, UniqueArrayRule
from fsm_guide.schema.plans import Plan, Rules
from fsm_guide.schema.shapes import ANY_ARRAY, ANYTHING, NOTHING, ArrayShape, Term, lowest
from fsm_guide.schema.solver import Solver

# For each state, its edges and whether it is final. State 0 is the start.
_Graph = list[tuple[list[tuple[Term, int]], bool]]
# Items so far (while that matters), matches for each count, and the members already used.
_Position = tuple[int, tuple[int, ...], frozenset[int]]

_MAX_UNIQUE_EDGES = 20_000  # Where a tuple or `contains` makes states remember the members used.
_STATES_PER_ITEM = 8  # What its brackets, commas and gaps take in bytes, roughly.


def plan_array(shape: ArrayShape, solver: Solver, defer: bool) -> Plan:
    """With `defer`, no two `uniqueItems` share a rule, so each is deferred under its pointer."""
    most = shape.max_items
    items = (*shape.prefix, shape.rest)
    if NOTHING in items:
        most = lowest(most, items.index(NOTHING))
    if most is not None and most <= len(shape.prefix):
        shape = shape._replace(prefix=shape.prefix[:most], rest=NOTHING, max_items=most)
    if most is not None and shape.counts:  # A maximum that cannot be passed need not be counted.
        counts = (c._replace(most=None) if (c.most or 0) >= most > 0 else c for c in shape.counts)
        shape = shape._replace(counts=tuple(counts))
    if shape.unique is not None and most is not None and most <= 1:
        shape = shape._replace(unique=None)
    if shape.unique is not None:
        members = list_members((*shape.prefix, shape.rest), shape.unique, solver)
        if members is not None and not shape.prefix and not shape.counts:
            return _UniquePlan([solver.terms.both(shape.rest, term) for term in members], shape)
        if members is not None and (graph := _explore(shape, members, solver)):
            return _ItemsPlan(graph, shape._replace(unique=None), solver.quota, defer)
    if not shape.prefix and not shape.counts:
        return _ListPlan(shape, defer)
    return _ItemsPlan(_explore(shape, None, solver), shape, solver.quota, defer)


class _ListPlan:
    """Items that are all alike."""

    def __init__(self, shape: ArrayShape, defer: bool) -> None:
        self.terms = [shape.rest]
        self._shape, self._defer = shape, defer
        self.flaws = shape.flaws
        self._least, self._most = shape.min_items, shape.max_items

    def is_live(self, live: Container[Term]) -> bool:
        if self._most is not None and self._least > self._most:
            return False
        return not self._least or self.terms[0] in live

    def uses(self, live: Container[Term]) -> list[Term]:
        return self.terms if self.terms[0] in live else []

    def build(self, live: Container[Term], node: Callable[[Term], Node], rules: Rules) -> ArrayRule:
        if self.terms[0] not in live:
            return _rule([([], True)], 0, None, node, rules)
        graph = [([(self.terms[0], 0)], True)]
        return _rule(graph, self._least, self._most, node, rules, self._shape, self._defer)


class _UniquePlan:
    def __init__(self, members: list[Term], shape: ArrayShape) -> None:
        self.terms = members
        self.flaws = shape.flaws
        self._least, self._most = shape.min_items, shape.max_items

    def is_live(self, live: Container[Term]) -> bool:
        return self._least <= (lowest(self._most, len(self.uses(live))) or 0)

    def uses(self, live: Container[Term]) -> list[Term]:
        return [term for term in self.terms if term in live]

    def build(
        self, live: Container[Term], node: Callable[[Term], Node], rules: Rules
    ) -> ArrayRule | UniqueArrayRule:
        members = tuple(map(node, self.uses(live)))
        if not members:
            return _rule([([], True)], 0, None, node, rules)
        most = self._most if self._most is not None and self._most < len(members) else None
        rule = rules.setdefault(
            ("unique", members, self._least, most), UniqueArrayRule(members, self._least, most)
        )
        assert isinstance(rule, UniqueArrayRule)
        return rule


class _ItemsPlan:
    """Items that depend on their index, or on those before them."""

    def __init__(self, graph: _Graph, shape: ArrayShape, quota: Quota, defer: bool) -> None:
        self.terms = _terms_of(graph)
        self.flaws = shape.flaws
        self._graph, self._shape, self._defer = graph, shape, defer
        self._least, self._most = shape.min_items, shape.max_items
        self._quota = quota

    def is_live(self, live: Container[Term]) -> bool:
        return bool(self._layout(live)[0])

    def uses(self, live: Container[Term]) -> list[Term]:
        return _terms_of(self._layout(live)[0])

    def build(self, live: Container[Term], node: Callable[[Term], Node], rules: Rules) -> ArrayRule:
        graph, least = self._layout(live)
        # States are numbered as they were found, so a longest array has fewer items than states.
        acyclic = all(target > i for i, (edges, _) in enumerate(graph) for _, target in edges)
        needless = acyclic and self._most is not None and self._most >= len(graph) - 1
        most = None if needless else self._most
        return _rule(graph, least, most, node, rules, self._shape, self._defer)

    def _layout(self, live: Container[Term]) -> tuple[_Graph, int]:
        """Return the trimmed graph, and the minimum that is left for a register to enforce."""
        self._quota.check_time("An array's automaton")
        if self._most is not None and self._least > self._most:
            return [], 0
        graph = [([edge for edge in edges if edge[0] in live], end) for edges, end in self._graph]
        graph = _trimmed(graph, self._most)
        if not graph or self._least <= _distances_to_end(graph)[0]:
            return graph, 0
        if all(any(graph[target][1] for _, target in edges) for edges, end in graph if end):
            return graph, self._least
        return _trimmed(self._unrolled(graph), self._most), 0

    def _unrolled(self, graph: _Graph) -> _Graph:
        """Return `graph` with the minimum number of items built in."""
        numbers = {(0, 0): 0}
        pending = [(0, 0)]
        unrolled: _Graph = []
        for state, count in pending:
            _check_growth(len(pending), self._quota)
            edges = []
            for term, target in graph[state][0]:
                key = (target, min(count + 1, self._least))
                if key not in numbers:
                    numbers[key] = len(pending)
                    pending.append(key)
                edges.append((term, numbers[key]))
            unrolled.append((edges, graph[state][1] and count == self._least))
        return unrolled


def _explore(shape: ArrayShape, members: Sequence[Term] | None, solver: Solver) -> _Graph:
    """Return the automaton without the bounds on length, or [] if `members` make it too large."""
    start: _Position = (0, (0,) * len(shape.counts), frozenset())
    numbers = {start: 0}
    pending = [start]
    graph: _Graph = []
    size = 0
    for position in pending:
        edges = []
        for term, target in _steps(shape, members, position, solver):
            if target not in numbers:
                numbers[target] = len(pending)
                pending.append(target)
            edges.append((term, numbers[target]))
        size += len(edges)
        if members is not None and size > _MAX_UNIQUE_EDGES:
            return []
        _check_growth(size, solver.quota)
        tallies = zip(position[1], shape.counts, strict=True)
        graph.append((edges, all(tally >= count.least for tally, count in tallies)))
    return graph


def _steps(
    shape: ArrayShape, members: Sequence[Term] | None, position: _Position, solver: Solver
) -> Iterator[tuple[Term, _Position]]:
    index, tallies, used = position
    both, negation = solver.terms.both, solver.terms.negation
    choices: list[tuple[Term, tuple[int, ...]]] = [(shape.item(index), ())]
    for tally, (term, least, most, start) in zip(tallies, shape.counts, strict=True):
        options = [(ANYTHING, tally)]
        if index >= start and most is not None:
            options = [(negation(term), tally)] + [(term, tally + 1)] * (tally < most)
        elif index >= start and tally < least:  # With no maximum, a match need not be counted.
            options.append((term, tally + 1))
        choices = [
            (both(item, condition), (*after, new))
            for item, after in choices
            for condition, new in options
        ]
        _check_growth(len(choices), solver.quota)
    index = min(index + 1, max([len(shape.prefix), *(count.start for count in shape.counts)]))
    for item, after in choices:
        if item is NOTHING:
            continue
        if members is None:
            yield item, (index, after, used)
        elif shape.max_items is None or len(used) < shape.max_items:
            for i, member in enumerate(members):
                if i not in used and not solver.is_empty(chosen := both(item, member)):
                    yield chosen, (index, after, used | {i})


def _check_growth(size: int, quota: Quota) -> None:
    if size * _STATES_PER_ITEM > quota.limits.max_states:
        raise quota.exceeded("max_states", "An array's automaton")
    quota.check_time("An array's automaton")


def _terms_of(graph: _Graph) -> list[Term]:
    return list(dict.fromkeys(term for edges, _ in graph for term, _ in edges))


def _distances(sources: list[int], neighbours: list[list[int]]) -> dict[int, int]:
    distances = dict.fromkeys(sources, 0)
    for state in sources:
        for other in neighbours[state]:
            if other not in distances:
                distances[other] = distances[state] + 1
                sources.append(other)
    return distances


def _distances_to_end(graph: _Graph) -> dict[int, int]:
    before: list[list[int]] = [[] for _ in graph]
    for state, (edges, _) in enumerate(graph):
        for _, target in edges:
            before[target].append(state)
    return _distances([state for state, (_, end) in enumerate(graph) if end], before)


def _trimmed(graph: _Graph, most: int | None) -> _Graph:
    """Keep the states and edges that lie on a path to the end of at most `most` items."""
    from_start = _distances([0], [[target for _, target in edges] for edges, _ in graph])
    to_end = _distances_to_end(graph)

    def fits(items: int, state: int) -> bool:
        return state in to_end and (most is None or items + to_end[state] <= most)

    kept = [state for state, items in from_start.items() if fits(items, state)]
    numbers = {state: i for i, state in enumerate(kept)}
    return [
        ([(term, numbers[t]) for term, t in graph[s][0] if fits(from_start[s] + 1, t)], graph[s][1])
        for s in kept
    ]


def _rule(
    graph: _Graph,
    least: int,
    most: int | None,
    node: Callable[[Term], Node],
    rules: Rules,
    shape: ArrayShape = ANY_ARRAY,
    defer: bool = False,
) -> ArrayRule:
    states = tuple([(tuple([(node(t), to) for t, to in edges]), end) for edges, end in graph])
    key: tuple[object, ...] = (states, least, most)
    unique, alike = shape.unique if graph[0][0] else None, False
    if unique is not None:
        # With one plain `contains`, an item that takes a needed value has met the need itself.
        plain = all(c.least <= 1 and c.most is None and not c.start for c in shape.counts)
        alike = plain and not shape.prefix and len(shape.counts) <= 1
        alike = alike and (least == shape.min_items or shape.min_items <= 1)
        key += (alike, unique) if defer else (alike,)
    rule = rules.get(key)
    if not isinstance(rule, ArrayRule):
        rule = rules[key] = ArrayRule(
            tuple([ArrayState(*state) for state in states]), least, most, unique, alike
        )
    return rule
