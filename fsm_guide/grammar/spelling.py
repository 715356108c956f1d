"""Spells out a rule's terminals, and the ignored text between them, in one automaton."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fsm_guide.errors import LimitError
from fsm_guide.grammar.lexemes import Lexeme, Lexicon, Restriction
from fsm_guide.grammar.machine import capped, identity
from fsm_guide.grammar.restrictions import Item, RestrictionFlow, Step
from fsm_guide.limits import Quota
from fsm_guide.native import Int32s, packed
from fsm_guide.regex.algebra import edges_of, reduce
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.kernels.subsets import FREE
from fsm_guide.regex.minimise import Table
from fsm_guide.regex.subsets import Nfa

_WHAT = "The automaton of a rule"


class Use(NamedTuple):
    """A symbol that is not spelt out. Restrictions choose a rule's entry and module."""

    symbol: int
    before: Restriction = 0
    after: Restriction = 0


@dataclass(slots=True, eq=False)
class Spelt:
    """A rule over characters. The states of `dfa` are reached by the entries and the links."""

    dfa: CharDfa
    entries: dict[Restriction, int]
    links: list[tuple[int, Use | None, int]]  # Source, what it reads if anything, target.

    @property
    def is_cut(self) -> bool:
        """Whether it leaves the ways to split a text to threads."""
        return any(use is None for _, use, _ in self.links)


class Spelling:
    """A rule's nondeterministic automaton.

    Its labels are the classes, then the entries, which lead from node 0, and then the uses.
    """

    def __init__(
        self,
        rule: int,
        restrictions: list[Restriction],
        lexicon: Lexicon,
        flow: RestrictionFlow,
        quota: Quota,
    ) -> None:
        self._rule, self._restrictions = rule, restrictions
        self._lexicon, self._flow, self._quota = lexicon, flow, quota
        self._n_states, self._n_edges = 1, 0
        self._edges: list[int] = []  # Flat triples of source, label and target.
        self._blocks: list[Int32s] = []  # The edges of each copy of a terminal.
        self._joints: list[int] = []  # The same, from a terminal's end to the item after it.
        self._uses: dict[Use, int] = {}  # Each one's label.
        self._copies: dict[Step, int] = {}
        self._items: dict[Item, int] = {}
        self._pending: list[Item] = []
        for label, barred in enumerate(restrictions, lexicon.n_classes):
            self._edges += (0, label, self._node(flow.start((rule, barred))))
        for item in self._pending:
            self._leave(item)
        shifts, lengths = packed([*self._copies.values(), 0]), [*map(len, self._blocks)]
        self._all_edges = np.concatenate([*self._blocks, packed(self._edges).reshape(-1, 3)])
        self._all_edges[:, ::2] += shifts.repeat([*lengths, len(self._edges) // 3])[:, None]

    def ending_with(self, barred: Restriction, is_wary: bool) -> Spelt:
        """Return the texts of the rule that leave `barred` behind.

        With `is_wary`, a deterministic automaton is given up on much sooner.
        """
        flags = np.zeros(self._n_states, np.uint8)
        for item, node in self._items.items():
            if item.final:
                flags[node] = self._flow.exit(self._rule, item) == barred
        try:
            most = self._n_states + 256 if is_wary else 8 * self._n_states + 4096
            table = self._table(flags, False, capped(self._quota, most))
            if len(table.accepting) <= 3 * self._n_states + 512:
                return self._spelt(table)
        except LimitError:
            self._quota.check_time(_WHAT)
        # The ways to split a text are too many to list, so threads will follow them at run time.
        return self._spelt(self._table(flags, True, self._quota))

    def _node(self, item: Item) -> int:
        if (node := self._items.get(item)) is None:
            node = self._items[item] = self._n_states
            self._n_states += 1
            self._pending.append(item)
        return node

    def _after(self, step: Step, barred: Restriction) -> int:
        return self._node(self._flow.after(self._rule, step, barred))

    def _copy(self, step: Step, lexeme: Lexeme) -> int:
        if (shift := self._copies.get(step)) is None:
            shift = self._copies[step] = self._n_states
            self._n_states += lexeme.n_states
            self._n_edges += len(lexeme.edges)
            self._blocks.append(lexeme.edges)
            for end, barred in lexeme.ends:
                self._joints += (end + shift, FREE, self._after(step, barred))
            if len(lexeme.ends) > 1:
                self._check_size()
        return shift

    def _leave(self, item: Item) -> None:
        flow, node, barred = self._flow, self._items[item], item.barred
        for step in flow.steps(self._rule, item):
            symbol = step.symbol
            lexeme = self._lexicon.lexemes.get(symbol)
            if lexeme and not barred and lexeme.ends:  # The usual case.
                self._edges += (node, FREE, self._copy(step, lexeme))
                continue
            if not (outcomes := flow.outcomes(step, barred)):
                continue
            if lexeme is None:
                _, before = flow.call(step, barred)
                for after in outcomes:
                    label = self._lexicon.n_classes + len(self._restrictions) + len(self._uses)
                    label = self._uses.setdefault(Use(symbol, before, after), label)
                    self._edges += (node, label, self._after(step, after))
            elif barred & flow.openings[symbol]:
                shift = self._copy(step, lexeme)
                for char, target in lexeme.first:
                    if not barred >> char & 1:
                        self._edges += (node, char, target + shift)
            else:
                self._edges += (node, FREE, self._copy(step, lexeme))
        self._check_size()
        self._quota.check_time(_WHAT)

    def _check_size(self) -> None:
        if self._n_states > self._quota.limits.max_states:
            raise self._quota.exceeded("max_states", _WHAT)
        if 48 * (self._n_edges + len(self._edges)) > self._quota.limits.max_memory:
            raise self._quota.exceeded("max_memory", _WHAT)

    def _table(self, flags: np.ndarray, cut: bool, quota: Quota) -> Table:
        """Determinise. With `cut`, the step from a terminal to its item has a label of its own."""
        n_labels = self._lexicon.n_classes + len(self._restrictions) + len(self._uses)
        labels: dict[int, int] = {}
        joints = self._joints.copy()
        if cut:
            joints[1::3] = [
                labels.setdefault(item, n_labels + len(labels)) for item in joints[2::3]
            ]
        edges = np.concatenate((self._all_edges, packed(joints).reshape(-1, 3)))
        return reduce(Nfa(edges, identity(n_labels + len(labels), quota), flags, 0), quota)

    def _spelt(self, table: Table) -> Spelt:
        lexicon, uses = self._lexicon, list(self._uses)
        n_classes, first_use = lexicon.n_classes, lexicon.n_classes + len(self._restrictions)
        starts = table.targets[START, n_classes:first_use].tolist()
        links = [
            (source, uses[label] if label < len(uses) else None, target)
            for source, label, target in edges_of(table.targets[:, first_use:], 0).tolist()
        ]
        targets = np.ascontiguousarray(table.targets[:, :n_classes])
        dfa = CharDfa(lexicon.starts, lexicon.classes, targets, table.accepting)
        return Spelt(dfa, dict(zip(self._restrictions, starts, strict=True)), links)
