"""Carries follow restrictions into and out of calls, so that a word stays whole at a rule's edge.

A module cannot tell its caller how it ended. So a rule has one module for each restriction that it
can end with, and one entry for each that it can be called under. To keep those few, only two are
told apart at its end: a lookahead, and the restriction after a word. Each is kept only if it rules
out something that can follow the rule.
"""

from collections.abc import Iterable
from typing import NamedTuple

from fsm_guide.errors import UnsupportedError
from fsm_guide.grammar.lexemes import Classes, Lexicon, Restriction
from fsm_guide.grammar.neighbours import Neighbours
from fsm_guide.grammar.network import ROOT, Network
from fsm_guide.limits import Quota

_JSON_OPENINGS = [*map(ord, '{["-0123456789tfn')]


class Step(NamedTuple):
    """One symbol that a rule reads or ignores, and where that leads."""

    symbol: int
    state: int
    final: bool  # The rule may end after it. Only the root ends with ignored text.
    ignoring: bool  # Ignored text may come after it.


class Item(NamedTuple):
    """A place between two symbols of a rule, as in an Earley parser."""

    state: int
    final: bool
    ignoring: bool
    barred: Restriction


Call = tuple[int, Restriction]  # A rule, and the restriction that it is called under.


class RestrictionFlow:
    """Knows, for each call that a text can come to, the restrictions that it can end with."""

    def __init__(self, network: Network, lexicon: Lexicon, quota: Quota) -> None:
        self._network, self._lexicon, self._quota = network, lexicon, quota
        self._rows = {rule: machine.outgoing() for rule, machine in network.rules.items()}
        self._steps: dict[tuple[int, int, bool], list[Step]] = {}
        self._ahead: dict[tuple[int, int], Classes] = {}
        neighbours = Neighbours(network.rules, (), quota)
        traits = dict.fromkeys(network.tokens, lexicon.end)
        traits |= dict.fromkeys(network.schemas, lexicon.classes_of_codes(_JSON_OPENINGS))
        traits |= {s: _union(each.openings.values()) for s, each in lexicon.lexemes.items()}
        traits |= {s: lexicon.first_of(each.loop.dfa) for s, each in network.counts.items()}
        self.openings = neighbours.openings(traits)
        self._in_brackets = neighbours.openings(dict.fromkeys(network.in_brackets, 1))
        ignored = [*network.ignored, *network.ignored_in_brackets]
        self._anywhere = lexicon.end | _union(self.openings[symbol] for symbol in ignored)
        self._followers = neighbours.followers(self.openings)
        self.exits: dict[Call, dict[Restriction, None]] = {}
        self._find_exits()

    def start(self, call: Call) -> Item:
        """Only the root takes ignored text at its start; elsewhere that is left to the caller."""
        rule, barred = call
        return Item(0, rule == ROOT and 0 in self._network.rules[ROOT].finals, rule == ROOT, barred)

    def steps(self, rule: int, item: Item) -> list[Step]:
        key = (rule, item.state, item.ignoring)
        if (steps := self._steps.get(key)) is None:
            network, row = self._network, self._rows[rule][item.state]
            finals = network.rules[rule].finals
            steps = self._steps[key] = [
                Step(s, to, to in finals, s not in network.tight) for s, to in row.items()
            ]
            if item.ignoring and (steps or rule == ROOT):
                ignored = network.ignored
                if any(symbol in self._in_brackets for symbol in row):
                    ignored = ignored + network.ignored_in_brackets
                final, again = rule == ROOT and item.state in finals, not network.ignores_once
                steps += [
                    Step(network.callees.get(s, s), item.state, final, again) for s in ignored
                ]
        return steps

    def after(self, rule: int, step: Step, barred: Restriction) -> Item:
        """Return where a step leads. Restrictions that do not matter there are dropped."""
        if barred and not step.final:
            if (ahead := self._ahead.get((rule, step.state))) is None:
                ahead = _union(map(self.openings.__getitem__, self._rows[rule][step.state]))
                ahead = self._ahead[rule, step.state] = ahead | self._anywhere
            barred &= ahead
        return Item(step.state, step.final, step.ignoring, barred)

    def call(self, rule: int, barred: Restriction) -> Call:
        return rule, barred & self.openings.get(rule, 0)

    def exit(self, rule: int, item: Item) -> Restriction | None:
        """Return the restriction that the rule leaves behind if it ends here; None if it cannot."""
        if not item.final or (rule == ROOT and item.barred & self._lexicon.end):
            return None
        if rule == ROOT:
            return 0
        if rule in self._network.whole:
            return item.barred
        word, followers = self._lexicon.word, self._followers[rule] | self._anywhere
        ends_word = item.barred & word == word and word & followers
        return self._lexicon.lookahead_part(item.barred) & followers | (word if ends_word else 0)

    def outcomes(self, symbol: int, barred: Restriction) -> Iterable[Restriction]:
        """Return the restrictions that a symbol can end with, if it starts under `barred`."""
        lexicon = self._lexicon
        if lexeme := lexicon.lexemes.get(symbol):
            if not barred & self.openings[symbol]:
                return lexeme.openings
            return [end for end, first in lexeme.openings.items() if lexicon.allows(barred, first)]
        if symbol in self._rows:
            return self.exits[self.call(symbol, barred)]
        if not lexicon.allows(barred, self.openings[symbol]):
            return ()
        if lexicon.lookahead_part(barred) & self.openings[symbol]:
            raise UnsupportedError(
                "A terminal's lookahead cannot look into %json. Put a separator between the two."
            )
        return (0,)

    def _find_exits(self) -> None:
        """Visit each item once for each call of its rule, as an Earley parser would."""
        waiting: dict[Call, list[tuple[Call, Step]]] = {}
        pending: list[tuple[Call, Item]] = []
        seen: set[tuple[Call, Item]] = set()

        def begin(call: Call) -> None:
            self.exits[call], waiting[call] = {}, []
            pending.append((call, self.start(call)))

        def arrive(call: Call, step: Step, barred: Restriction) -> None:
            if (visit := (call, self.after(call[0], step, barred))) not in seen:
                seen.add(visit)
                pending.append(visit)

        begin((ROOT, 0))
        while pending:
            self._quota.check_time("Checking the grammar")
            call, item = pending.pop()
            if (barred := self.exit(call[0], item)) is not None and barred not in self.exits[call]:
                self.exits[call][barred] = None
                for caller, step in waiting[call]:
                    arrive(caller, step, barred)
            for step in self.steps(call[0], item):
                if step.symbol in self._rows:
                    if (callee := self.call(step.symbol, item.barred)) not in waiting:
                        begin(callee)
                    waiting[callee].append((call, step))
                for barred in self.outcomes(step.symbol, item.barred):
                    arrive(call, step, barred)


def _union(sets: Iterable[Classes]) -> Classes:
    united = 0
    for each in sets:
        united |= each
    return united
