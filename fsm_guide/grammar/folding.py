"""Folds rules into their users, so that only true nesting is left to calls.

A token that ends a called rule and goes on in the caller has to be judged at each step. So a
rule stays a call only if it nests, or if it is large and few tokens cross its end.
"""

import functools
from collections import Counter
from collections.abc import Set

from fsm_guide.errors import LimitError
from fsm_guide.grammar.machine import Machine, finishing, from_edges, skip, substitute, unwind
from fsm_guide.grammar.neighbours import Neighbours
from fsm_guide.grammar.network import LETTERS, ROOT, Network
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import ends_of
from fsm_guide.regex.charset import (
    CharSet,
    from_chars,
    invert,
    overlap,
    unite,
)

# Weights, in character states.
_SMALL = 40  # A rule this light is always copied.
_GROWTH = 4000  # What heavier rules may add to one user, if many tokens cross their ends.
_ROOM = 1000  # The weight up to which the others may swell the whole grammar.
_LEVEL = 500  # A level of precedence this light is copied into the next, lest calls pile up.
_GAP = 4  # Of the ignored text before a terminal.

_EFFORT = 400_000  # Edges that may be rebuilt in all. Past that, the remaining uses stay calls.
_NO_DELIMITERS = invert(from_chars("\"')]}>;`\n"))
_SPACE = from_chars(" ")
_LEVEL_USERS = 5  # A rule with more is the top of its levels.
_MAX_CLOSERS = 4  # Each makes a bracket, which gets a copy of the rule.


def fold(network: Network, quota: Quota) -> None:
    """Simplify `network.rules`, and drop those that are not called. No call is then empty."""
    _Folding(network, quota).run()


class _Folding:
    """A use that has been found not worth copying is written `~rule` until the end."""

    def __init__(self, network: Network, quota: Quota) -> None:
        self.network = network
        self.rules = network.rules
        self.quota = quota
        self.effort = 0
        self.n_users = Counter([symbol for rule in self.rules.values() for symbol in rule.symbols])
        gap = _GAP if network.ignored else 0
        self.weights = {s: len(t.dfa.accepting) - 1 + gap for s, t in network.terminals.items()}
        self.room = _ROOM - sum(map(self._weight, self.rules.values()))
        self.unfolded = dict(network.rules)
        self.ends = {symbol: _ends(network, symbol) for symbol in network.terminals}
        # Symbols whose every text ends in a quote, a closing bracket or the like.
        self.delimited = {
            s for s, ends in self.ends.items() if not overlap(ends[1], _NO_DELIMITERS)
        }
        self.delimited |= {*network.tokens, *network.embedded, *network.counts}
        self.ready: set[int] = set()  # Rules that may be copied into their users.

    @functools.cached_property
    def crossed(self) -> set[int]:
        return _often_crossed(self.unfolded, self.network, self.ends, self.quota)

    def run(self) -> None:
        brackets = self.network.brackets
        self.delimited |= brackets
        for rule in self._users_last():
            self._simplify(rule)
        called, pending = {ROOT: self._expanded(ROOT)}, [ROOT]
        while pending:
            for symbol in sorted(called[pending.pop()].symbols):
                if symbol in self.rules and symbol not in called:
                    called[symbol] = self._expanded(symbol)
                    pending.append(symbol)
        nullable = finishing(called, set(), self.quota)
        self.network.rules = {
            rule: skip(machine, nullable, self.quota) for rule, machine in called.items()
        }

    def _users_last(self) -> list[int]:
        """Order the rules, brackets left out, so that each follows those that it uses."""
        order, seen = [], {ROOT, *self.network.brackets}
        for first in sorted(seen):
            stack = [(first, iter(sorted(self.rules[first].symbols)))]
            while stack:
                symbol = next((s for s in stack[-1][1] if s in self.rules and s not in seen), None)
                if symbol is not None:
                    seen.add(symbol)
                    stack.append((symbol, iter(sorted(self.rules[symbol].symbols))))
                elif (rule := stack.pop()[0]) != first:
                    order.append(rule)
        return order

    def _simplify(self, rule: int) -> None:
        machine = unwind(self._inlined(rule), rule, self.quota)
        if rule in machine.symbols and not self._ends_delimited(machine):
            machine = self._close_recursion(machine, rule)
        self.rules[rule] = machine
        if self._ends_delimited(machine):
            self.delimited.add(rule)
        if rule not in machine.symbols:
            self.weights[rule] = self._weight(machine)
            self.ready.add(rule)

    def _weight(self, machine: Machine) -> int:
        weights, rules = self.weights, self.rules
        uses = {(symbol, target) for _, symbol, target in machine.edges}
        return sum([1 if symbol in rules else weights.get(symbol, 1) for symbol, _ in uses])

    def _expanded(self, rule: int) -> Machine:
        machine = self._inlined(rule)
        if not (calls := {~symbol for symbol in machine.symbols if symbol < 0}):
            return machine
        edges = [(a, ~symbol if symbol < 0 else symbol, b) for a, symbol, b in machine.edges]
        if calls.isdisjoint(machine.symbols):
            return Machine(machine.n_states, tuple(edges), machine.finals)
        return from_edges(edges, machine.finals, self.quota)

    def _inlined(self, rule: int) -> Machine:
        """Return the rule's machine, with the ready rules copied in where that is worth it."""
        machine, room = self.rules[rule], _GROWTH
        while self.effort < _EFFORT and (uses := machine.symbols & self.ready - {rule}):
            copies, bodies = _copies(machine), {}
            for symbol in sorted(uses, key=lambda use: (self.weights[use] * copies[use], use)):
                weight = self.weights[symbol]
                if weight <= _SMALL or copies[symbol] == self.n_users[symbol] == 1:
                    bodies[symbol] = self.rules[symbol]
                elif symbol in self.delimited:
                    continue
                elif copies[symbol] <= 2 and weight <= _LEVEL and self._is_level(symbol, machine):
                    bodies[symbol] = self.rules[symbol]
                elif weight * copies[symbol] <= room and symbol in self.crossed:
                    bodies[symbol] = self.rules[symbol]
                    room -= weight * copies[symbol]
                elif weight * copies[symbol] <= self.room:
                    bodies[symbol] = self.rules[symbol]
                    self.room -= weight * copies[symbol]
            machine = _kept(machine, uses - bodies.keys())
            self.effort += len(machine.edges)
            self.effort += sum(len(body.edges) * copies[use] for use, body in bodies.items())
            if bodies and self.effort < _EFFORT:
                try:
                    machine = substitute(machine, bodies, self.quota)
                except LimitError:
                    self.quota.check_time("Simplifying the grammar")
                    machine = _kept(machine, uses)
        return machine

    def _is_level(self, rule: int, user: Machine) -> bool:
        """Return whether a rule can be the whole of its user, and makes calls of its own."""
        if self.n_users[rule] > _LEVEL_USERS:
            return False
        has_calls = any(symbol < 0 or symbol in self.rules for symbol in self.rules[rule].symbols)
        return has_calls and any(e[:2] == (0, rule) and e[2] in user.finals for e in user.edges)

    def _ends_delimited(self, machine: Machine) -> bool:
        last = {~s if s < 0 else s for _, s, target in machine.edges if target in machine.finals}
        return 0 not in machine.finals and last - self.delimited <= self.rules.keys()

    def _close_recursion(self, machine: Machine, rule: int) -> Machine:
        """Make each inner use of `rule` a bracket that ends with the next terminal, if all can.

        In `e: "x" ["?" e ":" "x"]`, the call then returns after ":", and `e` can be copied.
        """
        rows = machine.outgoing()
        targets = {target for _, symbol, target in machine.edges if symbol == rule}
        closers = {closer for target in targets for closer in rows[target]}
        if targets & machine.finals or len(closers) > _MAX_CLOSERS:
            return machine
        if not closers <= self.network.terminals.keys() or closers & self.network.tight:
            return machine
        edges = [edge for edge in machine.edges if edge[1] != rule]
        brackets: dict[int, int] = {}
        for source, symbol, target in machine.edges:
            for closer, after in rows[target].items() if symbol == rule else ():
                if closer not in brackets:
                    bracket = brackets[closer] = self.network.new_symbol()
                    self.rules[bracket] = Machine(3, ((0, rule, 1), (1, closer, 2)), frozenset([2]))
                    self.n_users[rule] += 1
                edges.append((source, brackets[closer], after))
        return from_edges(edges, machine.finals, self.quota)


def _copies(machine: Machine) -> dict[int, int]:
    """Count each symbol's targets: edges into one target share a copy of the symbol."""
    copies = dict.fromkeys(machine.symbols, 0)
    for symbol, _ in {(symbol, target) for _, symbol, target in machine.edges}:
        copies[symbol] += 1
    return copies


def _kept(machine: Machine, calls: Set[int]) -> Machine:
    if not calls:
        return machine
    edges = tuple((a, ~symbol if symbol in calls else symbol, b) for a, symbol, b in machine.edges)
    return Machine(machine.n_states, edges, machine.finals)


def _often_crossed(
    rules: dict[int, Machine],
    network: Network,
    ends: dict[int, tuple[CharSet, CharSet]],
    quota: Quota,
) -> set[int]:
    """Return the rules that can end with a space or in the middle of a word, before a letter."""
    neighbours = Neighbours(rules, finishing(rules, set(), quota), quota)
    crossings = _SPACE if network.ignored else unite(_SPACE, LETTERS)
    opens = {symbol: int(overlap(first, LETTERS)) for symbol, (first, _) in ends.items()}
    closes = {symbol: int(overlap(last, crossings)) for symbol, (_, last) in ends.items()}
    followers = neighbours.followers(neighbours.openings(opens))
    return {s for s, trait in neighbours.closings(closes).items() if trait & followers.get(s, 0)}


def _ends(network: Network, symbol: int) -> tuple[CharSet, CharSet]:
    if text := network.literals.get(symbol, ""):
        return (ord(text[0]), ord(text[0]) + 1), (ord(text[-1]), ord(text[-1]) + 1)
    return ends_of(network.terminals[symbol].dfa)
