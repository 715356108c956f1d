"""Carries bans into and out of calls, so that a word stays whole at the edge of a rule too.

A module cannot tell its caller how it ended. So a rule has one module for each ban that it can
leave behind, and one entry for each that it can be called under. Few are told apart at its end:
vetoes and the ban after a word, and those only if they matter to what can follow the rule.
"""

from collections.abc import Iterable
from typing import NamedTuple

from fsm_guide.errors import UnsupportedError
from fsm_guide.grammar.lexemes import Ban, Classes, Lexicon
from fsm_guide.grammar.neighbours import Neighbours
from fsm_guide.grammar.network import ROOT, Network
from fsm_guide.limits import Allowance

_JSON_OPENINGS = [*map(ord, '{["-0123456789tfn')]


class Step(NamedTuple):
    """One symbol that a rule reads or ignores, and where that leads."""

    symbol: int
    state: int
    final: bool  # The rule may end after it. Only the root ends with ignored text.
    ignoring: bool  # Ignored text may come after it.


class Place(NamedTuple):
    """A spot between two symbols of a rule."""

    state: int
    final: bool
    ignoring: bool
    ban: Ban


Call = tuple[int, Ban]  # A rule, and the ban that it is called under.


class Seams:
    """Knows, for each call that a text can come to, the bans that it can end with."""

    def __init__(self, network: Network, lexicon: Lexicon, allowance: Allowance) -> None:
        self._network, self._lexicon, self._allowance = network, lexicon, allowance
        self._rows = {rule: machine.outgoing() for rule, machine in network.rules.items()}
        self._steps: dict[tuple[int, int, bool], list[Step]] = {}
        self._ahead: dict[tuple[int, int], Classes] = {}
        neighbours = Neighbours(network.rules, (), allowance)
        traits = dict.fromkeys(network.tokens, lexicon.end)
        traits |= dict.fromkeys(network.schemas, lexicon.classes_of_codes(_JSON_OPENINGS))
        traits |= {s: _union(each.openings.values()) for s, each in lexicon.lexemes.items()}
        traits |= {s: lexicon.first_of(each.loop.dfa) for s, each in network.counts.items()}
        self.openings = neighbours.openings(traits)
        self._in_brackets = neighbours.openings(dict.fromkeys(network.in_brackets, 1))
        ignored = [*network.ignored, *network.ignored_in_brackets]
        self._anywhere = lexicon.end | _union(self.openings[symbol] for symbol in ignored)
        self._followers = neighbours.followers(self.openings)
        self.exits: dict[Call, dict[Ban, None]] = {}
        self._find_exits()

    def start(self, call: Call) -> Place:
        """Only the root takes ignored text at its start; elsewhere that is left to the caller."""
        rule, ban = call
        return Place(0, rule == ROOT and 0 in self._network.rules[ROOT].finals, rule == ROOT, ban)

    def steps(self, rule: int, place: Place) -> list[Step]:
        key = (rule, place.state, place.ignoring)
        if (steps := self._steps.get(key)) is None:
            network, row = self._network, self._rows[rule][place.state]
            finals = network.rules[rule].finals
            steps = self._steps[key] = [
                Step(s, to, to in finals, s not in network.tight) for s, to in row.items()
            ]
            if place.ignoring and (steps or rule == ROOT):
                ignored = network.ignored
                if any(symbol in self._in_brackets for symbol in row):
                    ignored = ignored + network.ignored_in_brackets
                final, again = rule == ROOT and place.state in finals, not network.ignores_once
                steps += [
                    Step(network.callees.get(s, s), place.state, final, again) for s in ignored
                ]
        return steps

    def after(self, rule: int, step: Step, ban: Ban) -> Place:
        """Return where a step leads. Bans that make no difference there lead to one place."""
        if ban and not step.final:
            if (ahead := self._ahead.get((rule, step.state))) is None:
                ahead = _union(map(self.openings.__getitem__, self._rows[rule][step.state]))
                ahead = self._ahead[rule, step.state] = ahead | self._anywhere
            ban &= ahead
        return Place(step.state, step.final, step.ignoring, ban)

    def call(self, rule: int, ban: Ban) -> Call:
        return rule, ban & self.openings.get(rule, 0)

    def exit(self, rule: int, place: Place) -> Ban | None:
        """Return the ban that the rule leaves behind if it ends here; None if it cannot."""
        if not place.final or (rule == ROOT and place.ban & self._lexicon.end):
            return None
        if rule == ROOT:
            return 0
        if rule in self._network.whole:
            return place.ban
        word, followers = self._lexicon.word, self._followers[rule] | self._anywhere
        ends_word = place.ban & word == word and word & followers
        return self._lexicon.vetoed(place.ban) & followers | (word if ends_word else 0)

    def outcomes(self, symbol: int, ban: Ban) -> Iterable[Ban]:
        """Return the bans that a symbol can end with, if it starts under `ban`."""
        lexicon = self._lexicon
        if lexeme := lexicon.lexemes.get(symbol):
            if not ban & self.openings[symbol]:
                return lexeme.openings
            return [end for end, first in lexeme.openings.items() if lexicon.allows(ban, first)]
        if symbol in self._rows:
            return self.exits[self.call(symbol, ban)]
        if not lexicon.allows(ban, self.openings[symbol]):
            return ()
        if lexicon.vetoed(ban) & self.openings[symbol]:
            raise UnsupportedError(
                "A terminal's lookahead cannot look into %json. Put a separator between the two."
            )
        return (0,)

    def _find_exits(self) -> None:
        """Visit each place once for each call of its rule, as an Earley parser would."""
        waiting: dict[Call, list[tuple[Call, Step]]] = {}
        pending: list[tuple[Call, Place]] = []
        seen: set[tuple[Call, Place]] = set()

        def begin(call: Call) -> None:
            self.exits[call], waiting[call] = {}, []
            pending.append((call, self.start(call)))

        def arrive(call: Call, step: Step, ban: Ban) -> None:
            if (item := (call, self.after(call[0], step, ban))) not in seen:
                seen.add(item)
                pending.append(item)

        begin((ROOT, 0))
        while pending:
            self._allowance.check_time("Checking the grammar")
            call, place = pending.pop()
            if (ban := self.exit(call[0], place)) is not None and ban not in self.exits[call]:
                self.exits[call][ban] = None
                for caller, step in waiting[call]:
                    arrive(caller, step, ban)
            for step in self.steps(call[0], place):
                if step.symbol in self._rows:
                    if (callee := self.call(step.symbol, place.ban)) not in waiting:
                        begin(callee)
                    waiting[callee].append((call, step))
                for ban in self.outcomes(step.symbol, place.ban):
                    arrive(call, step, ban)


def _union(sets: Iterable[Classes]) -> Classes:
    united = 0
    for each in sets:
        united |= each
    return united
