"""Deterministic automata over a grammar's symbols: each is the right-hand side of one rule."""

import functools
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np

from fsm_guide.errors import LimitError
from fsm_guide.limits import Limits, Quota
from fsm_guide.native import packed
from fsm_guide.regex.algebra import edges_of, reduce
from fsm_guide.regex.dfa import START
from fsm_guide.regex.kernels.subsets import FREE
from fsm_guide.regex.memo import remembered
from fsm_guide.regex.subsets import Nfa
from fsm_guide.regex.translate import over_leaves
from fsm_guide.regex.tree import Chars, Concat, Node

Edge = tuple[int, int, int]  # Source, symbol, target.
LooseEdge = tuple[int, int | None, int]  # An edge that may read nothing.

_IDENTITY = np.eye(128, dtype=np.bool_)
_IDENTITY.flags.writeable = False


@dataclass(slots=True)
class Machine:
    """Minimal and trimmed. It starts in state 0, and has no states if it accepts nothing."""

    n_states: int
    edges: tuple[Edge, ...]
    finals: frozenset[int]
    symbols: frozenset[int] = field(init=False)

    def __post_init__(self) -> None:
        self.symbols = frozenset([symbol for _, symbol, _ in self.edges])

    def outgoing(self) -> list[dict[int, int]]:
        """Return, per state, each symbol's target."""
        rows: list[dict[int, int]] = [{} for _ in range(self.n_states)]
        for source, symbol, target in self.edges:
            rows[source][symbol] = target
        return rows

    def can_finish(self, usable: Set[int]) -> bool:
        """Return whether it accepts some sequence of `usable` symbols."""
        if 0 in self.finals or self.symbols <= usable:
            return self.n_states > 0
        rows, seen = self.outgoing(), {0}
        pending = [0] if self.n_states else []
        while pending:
            state = pending.pop()
            if state in self.finals:
                return True
            reached = {to for symbol, to in rows[state].items() if symbol in usable} - seen
            seen |= reached
            pending += reached
        return False


def symbol_node(symbol: int) -> Node:
    return Chars((symbol,))


def from_tree(tree: Node, quota: Quota) -> Machine:
    """Return the machine of a tree whose leaves come from `symbol_node`."""
    parts = tree.parts if isinstance(tree, Concat) else (tree,)
    chain = [part.chars[0] for part in parts if isinstance(part, Chars)]
    if len(chain) == len(parts):
        return _from_chain(chain)
    leaves, nfa = over_leaves(tree, quota)
    form = nfa.edges.tobytes(), nfa.flags.tobytes(), nfa.families.tobytes()
    return _machine(form, [symbol for (symbol,) in leaves], quota)


def _from_chain(symbols: list[int]) -> Machine:
    edges = tuple([(i, symbol, i + 1) for i, symbol in enumerate(symbols)])
    return Machine(len(symbols) + 1, edges, frozenset([len(symbols)]))


def _chain_of(machine: Machine) -> list[int] | None:
    """Return the one sequence of symbols that a machine accepts, if that is plain to see."""
    edges, last = machine.edges, machine.n_states - 1
    if len(edges) != last or machine.finals != {last}:
        return None
    chain = [symbol for i, (a, symbol, b) in enumerate(edges) if a == i and b == i + 1]
    return chain if len(chain) == last else None


def from_edges(edges: Sequence[LooseEdge], finals: Iterable[int], quota: Quota) -> Machine:
    """Return the machine of any automaton that starts in state 0."""
    labels: dict[int, int] = {}
    flat: list[int] = []
    for source, symbol, target in edges:
        flat += (source, FREE if symbol is None else labels.setdefault(symbol, len(labels)), target)
    ends = list(finals)
    flags = bytearray(max([0, *ends, *flat[::3], *flat[2::3]]) + 1)
    for end in ends:
        flags[end] = 1
    return _machine((packed(flat).tobytes(), bytes(flags), b""), list(labels), quota)


def _machine(form: tuple[bytes, bytes, bytes], symbols: list[int], quota: Quota) -> Machine:
    """Many rules differ only in their symbols, so an automaton over labels is reduced once."""
    n_states, found, finals = remembered(_reduced, (*form, len(symbols)), quota)
    if len(found) > 12 * quota.limits.max_states:
        raise quota.exceeded("max_states", "The automaton of a rule")
    flat = memoryview(found).cast("i").tolist()
    edges = zip(flat[::3], map(symbols.__getitem__, flat[1::3]), flat[2::3], strict=True)
    return Machine(n_states, tuple(edges), finals)


def _reduced(
    edges: bytes, flags: bytes, families: bytes, n_labels: int, quota: Quota
) -> tuple[int, bytes, frozenset[int]]:
    rows, members = np.frombuffer(edges, np.int32).reshape(-1, 3), identity(n_labels + 1, quota)
    nfa = Nfa(rows, members, np.frombuffer(flags, np.uint8), 0, np.frombuffer(families, np.int32))
    targets, accepting = reduce(nfa, quota)
    finals = frozenset(accepting[START:].nonzero()[0].tolist())
    return len(accepting) - START, edges_of(targets, -START).tobytes(), finals


def identity(n_symbols: int, quota: Quota) -> np.ndarray:
    """Return `Nfa.members` for labels that each read one symbol."""
    if 5 * n_symbols**2 > quota.limits.max_memory:
        raise quota.exceeded("max_memory", "The table of a grammar's symbols")
    if n_symbols <= len(_IDENTITY):
        return _IDENTITY[:n_symbols, :n_symbols]
    return np.eye(n_symbols, dtype=np.bool_)


def capped(quota: Quota, max_states: int) -> Quota:
    """Return a quota for a construction that is worth no more than `max_states`."""
    return quota.under(_with_states(quota.limits, min(max_states, quota.limits.max_states)))


@functools.lru_cache(maxsize=1024)
def _with_states(limits: Limits, max_states: int) -> Limits:
    return replace(limits, max_states=max_states)


def substitute(machine: Machine, bodies: Mapping[int, Machine], quota: Quota) -> Machine:
    """Put each body in its symbol's place. Raise `LimitError` if the states would multiply."""
    if chain := _chain_of(machine):
        if len(chain) == 1 and chain[0] in bodies:
            return bodies[chain[0]]
        parts = [_chain_of(bodies[symbol]) if symbol in bodies else [symbol] for symbol in chain]
        if None not in parts:
            return _from_chain([symbol for part in parts for symbol in part or ()])
    edges: list[LooseEdge] = []
    entries: dict[tuple[int, int], int] = {}  # Edges with one symbol and target share a copy.
    n_states = machine.n_states
    for source, symbol, target in machine.edges:
        if (body := bodies.get(symbol)) is None:
            edges.append((source, symbol, target))
            continue
        if (symbol, target) not in entries:
            shift = entries[symbol, target] = n_states
            n_states += body.n_states
            edges += [(a + shift, inner, b + shift) for a, inner, b in body.edges]
            edges += [(final + shift, None, target) for final in body.finals]
        edges.append((source, None, entries[symbol, target]))
    return from_edges(edges, machine.finals, capped(quota, 4 * n_states + 64))


def skip(machine: Machine, optional: Set[int], quota: Quota) -> Machine:
    """Let the machine also get past the `optional` symbols without reading them."""
    if machine.symbols.isdisjoint(optional):
        return machine
    skips = [(a, None, b) for a, symbol, b in machine.edges if symbol in optional]
    return from_edges([*machine.edges, *skips], machine.finals, quota)


def unwind(machine: Machine, own: int, quota: Quota) -> Machine:
    """Turn left and tail recursion into loops, in the machine of the rule `own` (Arden's rule)."""
    try:
        for step in (_unwind_left, _unwind_tail):
            if own in machine.symbols:
                machine = step(machine, own, capped(quota, 4 * machine.n_states + 64))
    except LimitError:
        quota.check_time("Simplifying the grammar")  # Otherwise, it just stays recursive.
    return machine


def _unwind_left(machine: Machine, own: int, quota: Quota) -> Machine:
    """`a: a x | y` is `a: y x*`."""
    first = machine.outgoing()[0]
    if own not in first:
        return machine
    after = first.pop(own) + 1
    # State 0 is a new start, since the old one may be entered again.
    finals = [final + 1 for final in machine.finals] + [0] * (0 in machine.finals)
    edges: list[LooseEdge] = [(0, symbol, target + 1) for symbol, target in first.items()]
    edges += [(a + 1, symbol, b + 1) for a, symbol, b in machine.edges]
    edges += [(final, None, after) for final in finals]
    return from_edges(edges, finals, quota)


def _unwind_tail(machine: Machine, own: int, quota: Quota) -> Machine:
    """`a: x a | y` is `a: x* y`. A use is a tail if `a` could itself take all that follows it."""
    rows = machine.outgoing()
    targets = {target for _, symbol, target in machine.edges if symbol == own} & machine.finals
    tails = set()
    for target in targets:
        quota.check_time("Simplifying the grammar")
        if _is_within(rows, machine.finals, target):
            tails.add(target)
    if not tails:
        return machine
    edges: list[LooseEdge] = [
        (a, None, 0) if symbol == own and b in tails else (a, symbol, b)
        for a, symbol, b in machine.edges
    ]
    return from_edges(edges, machine.finals, quota)


def _is_within(rows: list[dict[int, int]], finals: frozenset[int], state: int) -> bool:
    """Return whether every final state accepts all that `state` does; False if hard to tell."""
    pending = [(state, final) for final in finals]
    seen = set(pending)
    while pending:
        inner, outer = pending.pop()
        if (inner in finals and outer not in finals) or len(seen) > 16 * len(rows):
            return False
        for symbol, target in rows[inner].items():
            if symbol not in rows[outer]:
                return False
            if (pair := (target, rows[outer][symbol])) not in seen:
                seen.add(pair)
                pending.append(pair)
    return True


def finishing(machines: Mapping[int, Machine], usable: set[int], quota: Quota) -> set[int]:
    """Return `usable` and the rules that derive some sequence of `usable` symbols."""
    found = set(usable)
    if not found and not any(0 in machine.finals for machine in machines.values()):
        return found
    users: dict[int, list[int]] = {}
    for rule, machine in machines.items():
        for symbol in machine.symbols:
            users.setdefault(symbol, []).append(rule)
    pending = dict.fromkeys(machines)
    while pending:
        quota.check_time("Checking the grammar")
        rule, _ = pending.popitem()
        if rule not in found and machines[rule].can_finish(found):
            found.add(rule)
            pending.update(dict.fromkeys(users.get(rule, ())))
    return found
