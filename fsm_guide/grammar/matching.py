"""Where `re.match` would end a terminal that has a lazy repeat or a lookaround.

A state of the result lists the attempts to match that are under way, in the order in which `re`
would try them. In a lazy terminal, an attempt that has matched ends all that come after it. An
attempt carries the lookaheads that it has yet to satisfy. Those that reach past its end are kept
with the terminal.
"""

from typing import NamedTuple

import numpy as np

from fsm_guide.grammar.network import NegativeLookahead, Terminal
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import class_sets, no_text
from fsm_guide.regex.charset import CODE_POINTS, CharSet, from_ranges, partition
from fsm_guide.regex.dfa import DEAD, START, CharDfa
from fsm_guide.regex.minimise import minimise, to_dfa
from fsm_guide.regex.translate import tree_to_dfa
from fsm_guide.regex.tree import (
    ANY_CHAR,
    Assertion,
    Automaton,
    Chars,
    Concat,
    Either,
    Node,
    Position,
    Repeat,
)

_WHAT = "The automaton of a terminal"
_ANYTHING = Repeat(ANY_CHAR, 0, None)
_MATCH, _PAST = 0, -1  # Where an attempt stands that has just matched, and one that did so earlier.


class _Spot(NamedTuple):
    """A node of Thompson's automaton. Its `targets` are in order of preference."""

    test: Chars | Assertion | Position | None
    targets: list[int]
    leave: int | None = None  # For the head of a loop: where a round that read nothing goes on.


class _Debt(NamedTuple):
    """A lookahead that is still open: one of these states must come to accept, or none."""

    negated: bool
    states: frozenset[int]


class _Attempt(NamedTuple):
    spot: int
    debts: frozenset[_Debt] = frozenset()
    sealed: bool = False  # It has passed `$`, which stands for the terminal's end.


class Match(NamedTuple):
    terminal: Terminal
    looks_far: bool  # Some lookahead is not settled by the first character after the terminal.


def first_match(tree: Node, is_lazy: bool, quota: Quota) -> Match:
    """Return the texts that `re.match` takes whole; without `is_lazy`, that `re.fullmatch` does."""
    return _Matching(tree, is_lazy, quota).run()


class _Matching:
    def __init__(self, tree: Node, is_lazy: bool, quota: Quota) -> None:
        self.is_lazy, self.quota = is_lazy, quota
        self.spots = [_Spot(None, [])]
        self.contexts: dict[Assertion, list[tuple[CharDfa, CharDfa]]] = {}
        self.entry = self._add(tree, _MATCH)
        sides = [side for pairs in self.contexts.values() for pair in pairs for side in pair]
        sets = {spot.test.chars: None for spot in self.spots if isinstance(spot.test, Chars)}
        sets |= {chars: None for side in sides for chars in class_sets(side).values()}
        self.starts, self.classes, members = partition(list(sets), quota)
        self.members = dict(zip(sets, members.tolist(), strict=True))
        self.n_classes = members.shape[1]
        # The automata of all contexts share one table, whose state 0 is dead.
        self.rows: list[list[int]] = [[DEAD] * self.n_classes]
        self.accepts = [False]
        self.pasts: list[int] = []  # The start of each automaton that reads what came before.
        self.pairs: dict[Assertion, list[tuple[int, int]]] = {}  # One of those, and what is ahead.
        for assertion, pairs in self.contexts.items():
            self.pairs[assertion] = []
            for before, after in pairs:
                self.pairs[assertion].append((len(self.pasts), self._include(after)))
                self.pasts.append(self._include(before))
        self.settled = {
            s for s, row in enumerate(self.rows) if self.accepts[s] and {*row[1:]} == {s}
        }
        self.looks_far = False

    def run(self) -> Match:
        pasts = tuple(self.pasts)
        states = [(self._spread([_Attempt(self.entry)], pasts, at_start=True), pasts)]
        numbers, accepting = {states[0]: 0}, []
        edges: list[tuple[int, int, int]] = []
        labels: dict[tuple[bool, ...], int] = {}  # For each class, whether it may follow an end.
        for number, (attempts, pasts) in enumerate(states):
            self._check(len(states), 16 * len(edges))
            for char in range(1, self.n_classes):
                if moved := self._read(attempts, char):
                    after = tuple(self.rows[past][char] for past in pasts)
                    state = (self._spread(moved, after), after)
                    if numbers.setdefault(state, len(states)) == len(states):
                        states.append(state)
                    edges.append((number, char, numbers[state]))
            verdicts = self._verdicts(attempts)
            accepting.append(any(verdicts))
            if accepting[-1] and not all(verdicts):  # A loop keeps such states from being merged.
                edges.append(
                    (number, labels.setdefault(verdicts, self.n_classes + len(labels)), number)
                )
        packed, n_labels = np.array(edges, np.int32).reshape(-1, 3), self.n_classes + len(labels)
        table = minimise(packed, np.array(accepting), n_labels, self.quota)
        if len(table.accepting) == 1:
            return Match(Terminal(no_text(), True), self.looks_far)
        lookaheads: dict[int, NegativeLookahead] = {}
        for verdicts, label in labels.items():
            lookahead = NegativeLookahead(self._refused(verdicts), not verdicts[0])
            lookaheads |= dict.fromkeys(np.flatnonzero(table.targets[:, label]).tolist(), lookahead)
        table = table._replace(targets=table.targets[:, : self.n_classes])
        return Match(
            Terminal(to_dfa(self.starts, self.classes, table), True, lookaheads), self.looks_far
        )

    def _check(self, n_states: int, n_words: int) -> None:
        self.quota.check_time(_WHAT)
        if n_states > self.quota.limits.max_states:
            raise self.quota.exceeded("max_states", _WHAT)
        if 8 * n_words + 1024 * n_states > self.quota.limits.max_memory:
            raise self.quota.exceeded("max_memory", _WHAT)

    def _spot(self, test: Chars | Assertion | Position | None, *targets: int) -> int:
        self._check(len(self.spots), 0)
        self.spots.append(_Spot(test, list(targets)))
        return len(self.spots) - 1

    def _add(self, node: Node, then: int) -> int:
        """Return a spot that matches `node`, and goes on at `then`."""
        if isinstance(node, Concat):
            for part in reversed(node.parts):
                then = self._add(part, then)
            return then
        if isinstance(node, Either):
            return self._spot(None, *[self._add(option, then) for option in node.options])
        if isinstance(node, Repeat):
            return self._add_repeat(node, then)
        if isinstance(node, Automaton):
            dfa, sets = node.dfa, class_sets(node.dfa)
            spots = [self._spot(None) for _ in range(len(dfa.accepting) + 1)]
            for spot, row, accepts in zip(spots, dfa.targets.tolist(), dfa.accepting, strict=False):
                reads = [self._spot(Chars(sets[c]), spots[to]) for c, to in enumerate(row) if to]
                self.spots[spot].targets.extend(reads + [then] * bool(accepts))
            return spots[START]
        if isinstance(node, Assertion) and node not in self.contexts:
            self.contexts[node] = [
                (
                    tree_to_dfa(Concat((_ANYTHING, *before)), self.quota),
                    tree_to_dfa(Concat((*after, _ANYTHING)), self.quota),
                )
                for before, after in _sides_of(node.context)
            ]
        return self._spot(node, then)

    def _add_repeat(self, node: Repeat, then: int) -> int:
        order, entry = -1 if node.lazy else 1, then
        if node.maximum is None:
            entry = self._spot(None)
            self.spots[entry] = _Spot(None, [self._add(node.part, entry), then][::order], then)
        for _ in range((node.maximum or node.minimum) - node.minimum):
            entry = self._spot(None, *[self._add(node.part, entry), then][::order])
        for _ in range(node.minimum):
            entry = self._spot(None, self._add(node.part, entry))
        return entry

    def _include(self, dfa: CharDfa) -> int:
        """Add an automaton to the shared table, and return its start."""
        samples = np.zeros(self.n_classes, np.int32)
        samples[self.classes] = self.starts
        targets = dfa.targets[START:, dfa.classes_of(samples)]
        start = len(self.rows)
        self.rows += np.where(targets, targets + start - START, DEAD).tolist()
        self.accepts += dfa.accepting[START:].tolist()
        return DEAD if dfa.is_empty else start

    def _spread(
        self, attempts: list[_Attempt], pasts: tuple[int, ...], at_start: bool = False
    ) -> tuple[_Attempt, ...]:
        """Follow the attempts as far as they go without reading."""
        found: dict[_Attempt, None] = {}
        seen: set[tuple[_Attempt, frozenset[int]]] = set()
        # With each, the loops whose current round has read nothing. Such a round is the last.
        pending = [(attempt, frozenset[int]()) for attempt in reversed(attempts)]
        while pending:
            attempt, idle = item = pending.pop()
            if item in seen:
                continue
            seen.add(item)
            if not len(seen) % 1024:
                self._check(len(seen), 0)
            test, targets, leave = self.spots[max(attempt.spot, _MATCH)]
            if attempt.spot <= _MATCH or isinstance(test, Chars):
                if attempt.spot <= _MATCH or not attempt.sealed:
                    found[attempt] = None
                if (
                    attempt.spot <= _MATCH
                    and self.is_lazy
                    and not attempt.debts
                    and not attempt.sealed
                ):
                    break
                continue
            if isinstance(test, Assertion):
                ahead = {to for past, to in self.pairs[test] if self.accepts[pasts[past]]}
                if (debts := self._open({_Debt(test.negated, frozenset(ahead))})) is None:
                    continue
                attempt = attempt._replace(debts=attempt.debts | debts)
            elif test is Position.START and not at_start:
                continue
            elif test is Position.END:
                attempt = attempt._replace(sealed=True)
            if leave is not None and attempt.spot in idle:
                pending.append((attempt._replace(spot=leave), idle - {attempt.spot}))
                continue
            for target in reversed(targets):
                inner = idle if leave in (None, target) else idle | {attempt.spot}
                pending.append((_Attempt(target, attempt.debts, attempt.sealed), inner))
        return tuple(found)

    def _open(self, debts: set[_Debt]) -> frozenset[_Debt] | None:
        """Return the debts that are not yet settled; None if one has failed."""
        left = set()
        for negated, states in debts:
            if (matched := not self.settled.isdisjoint(states)) or states <= {DEAD}:
                if matched == negated:
                    return None
            else:
                left.add(_Debt(negated, states - {DEAD}))
        return frozenset(left)

    def _pay(self, debts: frozenset[_Debt], char: int) -> frozenset[_Debt] | None:
        if not debts:
            return debts
        rows = self.rows
        return self._open({_Debt(no, frozenset(rows[s][char] for s in at)) for no, at in debts})

    def _read(self, attempts: tuple[_Attempt, ...], char: int) -> list[_Attempt]:
        moved = []
        for spot, debts, sealed in attempts:
            test, targets, _ = self.spots[max(spot, _MATCH)]
            if isinstance(test, Chars) and not self.members[test.chars][char]:
                continue
            if (left := self._pay(debts, char)) is not None:
                if test:
                    moved.append(_Attempt(targets[0], left))
                elif self.is_lazy and not sealed:
                    moved.append(_Attempt(_PAST, left))
        return moved if any(attempt.spot != _PAST for attempt in moved) else []

    def _verdicts(self, attempts: tuple[_Attempt, ...]) -> tuple[bool, ...]:
        """Return whether the terminal ends here before the text's end, and before each class."""
        ended = [attempt for attempt in attempts if attempt.spot <= _MATCH]
        if not any(attempt.spot == _MATCH for attempt in ended):
            return (False,)
        verdicts = []
        for char in range(self.n_classes):
            verdict = False
            for spot, debts, _ in ended:
                left = self._pay(debts, char) if char else debts
                if left is None:
                    continue
                # What one more character leaves open is judged as if the text ended here.
                holds = not left or all(no != any(self.accepts[s] for s in at) for no, at in debts)
                self.looks_far |= bool(char and left and (holds or spot == _PAST))
                if holds:
                    verdict = spot == _MATCH
                    break
            verdicts.append(verdict)
        return tuple(verdicts)

    def _refused(self, verdicts: tuple[bool, ...]) -> CharSet:
        starts = self.starts.tolist()
        spans = zip(starts, [*starts[1:], CODE_POINTS], self.classes.tolist(), strict=True)
        return from_ranges((low, end) for low, end, char in spans if char and not verdicts[char])


def _sides_of(context: Node) -> list[tuple[tuple[Node, ...], tuple[Node, ...]]]:
    """Split an assertion's context at `Position.HERE`, once for each of its alternatives."""
    if context is Position.HERE:
        return [((), ())]
    if isinstance(context, Either):
        return [pair for option in context.options for pair in _sides_of(option)]
    parts = context.parts if isinstance(context, Concat) else ()
    return [
        ((*parts[:at], *before), (*after, *parts[at + 1 :]))
        for at, part in enumerate(parts)
        for before, after in _sides_of(part)
    ]
