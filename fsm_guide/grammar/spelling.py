"""Spells out a rule's terminals, and the ignored text between them, in one automaton."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fsm_guide.errors import LimitError
from fsm_guide.grammar.lexemes import Ban, Lexeme, Lexicon
from fsm_guide.grammar.machine import capped, identity
from fsm_guide.grammar.seams import Place, Seams, Step
from fsm_guide.limits import Allowance
from fsm_guide.native import Int32s
from fsm_guide.regex.algebra import edges_of, reduce
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.kernels.subsets import FREE
from fsm_guide.regex.minimise import Table
from fsm_guide.regex.subsets import Nfa

_WHAT = "The automaton of a rule"


class Use(NamedTuple):
    """A symbol that is not spelt out. For a rule, the bans name its entry and its module."""

    symbol: int
    before: Ban = 0
    after: Ban = 0


@dataclass(slots=True, eq=False)
class Spelt:
    """A rule over characters. The states of `dfa` are reached by the entries and the links."""

    dfa: CharDfa
    entries: dict[Ban, int]
    links: list[tuple[int, Use | None, int]]  # Source, what it reads if anything, target.


class Spelling:
    """A rule's nondeterministic automaton.

    Its labels are the classes, then the entries, which lead from node 0, and then the uses.
    """

    def __init__(
        self, rule: int, bans: list[Ban], lexicon: Lexicon, seams: Seams, allowance: Allowance
    ) -> None:
        self._rule, self._bans = rule, bans
        self._lexicon, self._seams, self._allowance = lexicon, seams, allowance
        self._n_states, self._n_edges = 1, 0
        self._edges: list[int] = []  # Flat triples of source, label and target.
        self._blocks: list[Int32s] = []
        self._joints: list[tuple[int, int]] = []  # A terminal's end, and the place after it.
        self._uses: dict[Use, int] = {}  # Each one's label.
        self._copies: dict[Step, int] = {}
        self._places: dict[Place, int] = {}
        self._pending: list[Place] = []
        for label, ban in enumerate(bans, lexicon.n_classes):
            self._edges += (0, label, self._node(seams.start((rule, ban))))
        for place in self._pending:
            self._leave(place)
        self._blocks.append(np.array(self._edges, np.int32).reshape(-1, 3))

    def ending_with(self, ban: Ban) -> Spelt:
        """Return the texts of the rule that leave `ban` behind."""
        flags = np.zeros(self._n_states, np.uint8)
        for place, node in self._places.items():
            flags[node] = self._seams.exit(self._rule, place) == ban
        try:
            table = self._table(flags, False, capped(self._allowance, 16 * self._n_states + 4096))
            if len(table.accepting) <= 3 * self._n_states + 512:
                return self._spelt(table)
        except LimitError:
            self._allowance.check_time(_WHAT)
        # The ways to split a text are too many to list, so threads will follow them at run time.
        return self._spelt(self._table(flags, True, self._allowance))

    def _node(self, place: Place) -> int:
        if (node := self._places.get(place)) is None:
            node = self._places[place] = self._n_states
            self._n_states += 1
            self._pending.append(place)
        return node

    def _after(self, step: Step, ban: Ban) -> int:
        return self._node(self._seams.after(self._rule, step, ban))

    def _copy(self, step: Step, lexeme: Lexeme) -> int:
        if (shift := self._copies.get(step)) is None:
            shift = self._copies[step] = self._n_states
            self._n_states += lexeme.n_states
            self._n_edges += len(lexeme.edges)
            self._check_size()
            self._blocks.append(lexeme.edges + np.array([shift, 0, shift], np.int32))
            self._joints += [(end + shift, self._after(step, ban)) for end, ban in lexeme.ends]
        return shift

    def _leave(self, place: Place) -> None:
        seams, node, ban = self._seams, self._places[place], place.ban
        for step in seams.steps(self._rule, place):
            symbol = step.symbol
            if not (outcomes := seams.outcomes(symbol, ban)):
                continue
            if (lexeme := self._lexicon.lexemes.get(symbol)) is None:
                _, before = seams.call(symbol, ban)
                for after in outcomes:
                    label = self._lexicon.n_classes + len(self._bans) + len(self._uses)
                    label = self._uses.setdefault(Use(symbol, before, after), label)
                    self._edges += (node, label, self._after(step, after))
            elif ban & seams.openings[symbol]:
                shift = self._copy(step, lexeme)
                for char, target in lexeme.first:
                    if not ban >> char & 1:
                        self._edges += (node, char, target + shift)
            else:
                self._edges += (node, FREE, self._copy(step, lexeme))
        self._check_size()
        self._allowance.check_time(_WHAT)

    def _check_size(self) -> None:
        if self._n_states > self._allowance.limits.max_states:
            raise self._allowance.exceeded("max_states", _WHAT)
        if 48 * (self._n_edges + len(self._edges)) > self._allowance.limits.max_memory:
            raise self._allowance.exceeded("max_memory", _WHAT)

    def _table(self, flags: np.ndarray, cut: bool, allowance: Allowance) -> Table:
        """Determinise. With `cut`, the step from a terminal to its place has a label of its own."""
        n_labels = self._lexicon.n_classes + len(self._bans) + len(self._uses)
        labels: dict[int, int] = {}
        joints = [
            (end, labels.setdefault(place, n_labels + len(labels)) if cut else FREE, place)
            for end, place in self._joints
        ]
        edges = np.concatenate([*self._blocks, np.array(joints, np.int32).reshape(-1, 3)])
        return reduce(Nfa(edges, identity(n_labels + len(labels), allowance), flags, 0), allowance)

    def _spelt(self, table: Table) -> Spelt:
        lexicon, uses = self._lexicon, list(self._uses)
        n_classes, first_use = lexicon.n_classes, lexicon.n_classes + len(self._bans)
        starts = table.targets[START, n_classes:first_use].tolist()
        links = [
            (source, uses[label] if label < len(uses) else None, target)
            for source, label, target in edges_of(table.targets[:, first_use:], 0).tolist()
        ]
        targets = np.ascontiguousarray(table.targets[:, :n_classes])
        dfa = CharDfa(lexicon.starts, lexicon.classes, targets, table.accepting)
        return Spelt(dfa, dict(zip(self._bans, starts, strict=True)), links)
