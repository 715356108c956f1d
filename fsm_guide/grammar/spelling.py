"""Spells out a rule's terminals, and the ignored text between them, in one automaton.

A text is split into terminals in every way that parses, with one exception that keeps words
whole. In a grammar that ignores text, a terminal does not end in front of a character with which
it would match as well, provided that ignored text could separate the two.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fsm_guide.errors import LimitError
from fsm_guide.grammar.machine import Machine, capped, identity
from fsm_guide.grammar.symbols import Network
from fsm_guide.limits import Allowance
from fsm_guide.native import Int32s
from fsm_guide.text.algebra import class_sets, edges_of, reduce
from fsm_guide.text.charset import partition
from fsm_guide.text.dfa import START, CharDfa
from fsm_guide.text.kernels.subsets import FREE
from fsm_guide.text.minimise import Table
from fsm_guide.text.subsets import Nfa

NO_SYMBOL = -1  # On a link that reads nothing.

_WHAT = "The automaton of a rule"
_NOTHING = 0  # The number of the empty set of classes.
_JSON_OPENINGS = [*map(ord, '{["-0123456789tfn')]


@dataclass(frozen=True, slots=True, eq=False)
class Spelt:
    """A rule over characters. Some states of `dfa` are reached, or left, only by the links."""

    dfa: CharDfa
    links: list[tuple[int, int, int]]  # Source, symbol that is not a terminal, target.


@dataclass(frozen=True, slots=True, eq=False)
class _Lexeme:
    """A terminal over the grammar's classes, with states from 0."""

    n_states: int
    edges: Int32s
    first: Int32s  # The edges out of its start.
    ends: list[tuple[int, int]]  # An accepting state, and the set of classes that may not follow.


class Speller:
    """Holds what the rules of one grammar share: character classes and terminals."""

    def __init__(self, network: Network, allowance: Allowance) -> None:
        self.allowance = allowance
        self.ignored, self.ignores_once = network.ignored, network.ignores_once
        used = {symbol for rule in network.rules.values() for symbol in rule.symbols}
        terminals = {s: t for s, t in network.terminals.items() if s in used or s in self.ignored}
        sets = {chars: None for t in terminals.values() for chars in class_sets(t.dfa).values()}
        self.starts, self.classes, members = partition(list(sets), allowance)
        self.n_classes = members.shape[1]
        self.bans = [np.zeros(self.n_classes, np.bool_)]
        self._ban_numbers = {self.bans[_NOTHING].tobytes(): _NOTHING}
        samples = np.zeros(self.n_classes, np.int32)
        samples[self.classes] = self.starts
        n_rows = sum(len(each.dfa.accepting) for each in terminals.values())
        if 32 * n_rows * self.n_classes > allowance.limits.max_memory:
            raise allowance.exceeded("max_memory", "The table of the grammar's terminals")
        tables = {symbol: _recast(each.dfa, samples) for symbol, each in terminals.items()}
        # A character that is ignored by itself, and those that cannot come right after it.
        self._separators = [
            (char, accepting[targets[targets[START, char]]])
            for targets, accepting in map(tables.__getitem__, self.ignored)
            for char in np.flatnonzero(accepting[targets[START]]).tolist()
        ]
        self.lexemes = {
            symbol: self._lexeme(table, terminals[symbol].greedy, symbol not in used)
            for symbol, table in tables.items()
        }
        self.openings = self._openings(network)

    def spell(self, machine: Machine, is_root: bool) -> Spelt:
        """Only the root takes ignored text at its ends; elsewhere that is left to the caller."""
        graph = _Graph(self, machine, is_root)
        try:
            table = graph.table(False, capped(self.allowance, 16 * graph.n_states + 4096))
            if len(table.accepting) <= 3 * graph.n_states + 512:
                return graph.spelt(table)
        except LimitError:
            self.allowance.check_time(_WHAT)
        # The ways to split a text are too many to list, so threads will follow them at run time.
        return graph.spelt(graph.table(True, self.allowance))

    def _lexeme(self, table: Table, greedy: bool, is_ignored: bool) -> _Lexeme:
        targets, accepting = table
        ends = []
        for state in np.flatnonzero(accepting).tolist():
            ban = accepting[targets[state]]
            if not is_ignored:
                stuck = (blocked for char, blocked in self._separators if greedy and not ban[char])
                ban = ban & ~next(stuck, ban)
            number = self._ban_numbers.setdefault(ban.tobytes(), len(self.bans))
            if number == len(self.bans):
                self.bans.append(ban)
            ends.append((state - START, number))
        edges = edges_of(targets, -START)
        return _Lexeme(len(accepting) - START, edges, edges[edges[:, 0] == 0], ends)

    def _openings(self, network: Network) -> dict[int, set[int]]:
        """Return the classes that each symbol can start with. A special token has class 0."""
        json_classes = self.classes[self.starts.searchsorted(_JSON_OPENINGS, "right") - 1]
        found = {symbol: set(each.first[:, 1].tolist()) for symbol, each in self.lexemes.items()}
        found |= {symbol: {0} for symbol in network.tokens}
        found |= {symbol: set(json_classes.tolist()) for symbol in network.schemas}
        found |= {rule: set() for rule in network.rules}
        pairs = [(rule, s) for rule, each in network.rules.items() for s in each.outgoing()[0]]
        while grown := [(rule, s) for rule, s in pairs if not found[s] <= found[rule]]:
            self.allowance.check_time(_WHAT)
            for rule, symbol in grown:
                found[rule] |= found[symbol]
        return found


class _Graph:
    """A rule's nondeterministic automaton. Labels from `n_classes` on stand for `symbols`."""

    def __init__(self, speller: Speller, machine: Machine, is_root: bool) -> None:
        self.speller = speller
        self.n_states = 0
        self.n_edges = 0
        self.blocks: list[Int32s] = []
        self.finals: list[int] = []
        self.joints: list[tuple[int, int]] = []  # A terminal's end, and the place after it.
        self.symbols: dict[int, int] = {}  # Each one's label.
        self._rows = machine.outgoing()
        self._copies: dict[tuple[int, int, bool, bool], int] = {}
        self._places: dict[tuple[int, int, bool, bool], int] = {}
        self._pending: list[tuple[int, int, bool, bool]] = []
        self._machine, self._is_root = machine, is_root
        if is_root:
            self._place(0, _NOTHING, 0 in machine.finals)
        else:
            self.n_states = 1
            self._leave(0, 0, _NOTHING, ignoring=False)
        for key in self._pending:
            self._leave(self._places[key], key[0], key[1], ignoring=key[3])

    def _place(self, state: int, ban: int, final: bool, ignoring: bool = True) -> int:
        """Return the node between two terminals, where the machine stands in `state`."""
        key = (state, ban, final, ignoring)
        if key not in self._places:
            self._places[key] = self.n_states
            self.finals += [self.n_states] * final
            self.n_states += 1
            self._pending.append(key)
        return self._places[key]

    def _copy(self, terminal: int, target: int, final: bool, ignoring: bool) -> int:
        key = (terminal, target, final, ignoring)
        if key not in self._copies:
            lexeme = self.speller.lexemes[terminal]
            shift = self._copies[key] = self.n_states
            self.n_states += lexeme.n_states
            self._add(lexeme.edges + np.array([shift, 0, shift], np.int32))
            for end, ban in lexeme.ends:
                self.joints.append((end + shift, self._place(target, ban, final, ignoring)))
        return self._copies[key]

    def _leave(self, node: int, state: int, ban: int, ignoring: bool) -> None:
        speller, finals = self.speller, self._machine.finals
        banned = speller.bans[ban]
        steps = [(symbol, to, to in finals, True) for symbol, to in self._rows[state].items()]
        if ignoring and (steps or self._is_root):
            final = self._is_root and state in finals
            steps += [(each, state, final, not speller.ignores_once) for each in speller.ignored]
        for symbol, target, final, then_ignoring in steps:
            if lexeme := speller.lexemes.get(symbol):
                edges = lexeme.first[~banned[lexeme.first[:, 1]]]
                shift = self._copy(symbol, target, final, then_ignoring)
                self._add(edges + np.array([node, 0, shift], np.int32))
            elif not banned[list(speller.openings[symbol])].all():
                label = self.symbols.setdefault(symbol, speller.n_classes + len(self.symbols))
                self._add(np.array([(node, label, self._place(target, _NOTHING, final))], np.int32))

    def _add(self, edges: Int32s) -> None:
        allowance = self.speller.allowance
        self.blocks.append(edges)
        self.n_edges += len(edges)
        if self.n_states > allowance.limits.max_states:
            raise allowance.exceeded("max_states", _WHAT)
        if 48 * self.n_edges > allowance.limits.max_memory:
            raise allowance.exceeded("max_memory", _WHAT)
        allowance.check_time(_WHAT)

    def table(self, cut: bool, allowance: Allowance) -> Table:
        """Determinise. With `cut`, the step from a terminal to its place has a label of its own."""
        n_labels = self.speller.n_classes + len(self.symbols)
        labels: dict[int, int] = {}
        joints = [
            (end, labels.setdefault(place, n_labels + len(labels)) if cut else FREE, place)
            for end, place in self.joints
        ]
        edges = np.concatenate([*self.blocks, np.array(joints, np.int32).reshape(-1, 3)])
        flags = np.zeros(self.n_states, np.uint8)
        flags[self.finals] = 1
        return reduce(Nfa(edges, identity(n_labels + len(labels), allowance), flags, 0), allowance)

    def spelt(self, table: Table) -> Spelt:
        speller, symbols = self.speller, list(self.symbols)
        links = [
            (source, symbols[label] if label < len(symbols) else NO_SYMBOL, target)
            for source, label, target in edges_of(table.targets[:, speller.n_classes :], 0).tolist()
        ]
        targets = np.ascontiguousarray(table.targets[:, : speller.n_classes])
        return Spelt(CharDfa(speller.starts, speller.classes, targets, table.accepting), links)


def _recast(dfa: CharDfa, samples: NDArray[np.int32]) -> Table:
    """Return the automaton over finer classes, of which `samples` gives a character each."""
    own_classes = dfa.classes[dfa.starts.searchsorted(samples, "right") - 1]
    return Table(dfa.targets[:, own_classes], dfa.accepting)
