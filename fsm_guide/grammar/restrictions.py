"""Carries follow restrictions into and out of calls, so that a word stays whole at a rule's edge.

A module cannot tell its caller how it ended. So a rule has one module for each restriction that it
can end with, and one entry for each that it can be called under. To keep those few, only two are
told apart at its end: a lookahead, and the restriction after a word. Each is kept only if it rules
out something that can follow the rule. An entry also stands for the rivals of the rule's first
terminals, where the caller has some.
"""

from collections.abc import Iterable
from typing import NamedTuple

from fsm_guide.errors import UnsupportedError
from fsm_guide.grammar.contexts import Symbols
from fsm_guide.grammar.lexemes import Classes, Lexicon, Restriction
from fsm_guide.grammar.neighbours import Neighbours
from fsm_guide.grammar.network import ROOT, Network
from fsm_guide.grammar.rivals import Rivals
from fsm_guide.grammar.rules import Json
from fsm_guide.limits import Quota

_JSON_OPENINGS = [*map(ord, '{["-0123456789tfn')]


class Step(NamedTuple):
    """One symbol that a rule reads or ignores, and where that leads."""

    symbol: int
    state: int
    final: bool  # The rule may end after it. Only the root ends with ignored text.
    ignoring: bool  # Ignored text may come after it.
    rivals: Symbols = 0  # Those that it takes into a call.


class Item(NamedTuple):
    """A place between two symbols of a rule, as in an Earley parser."""

    state: int
    final: bool
    ignoring: bool
    barred: Restriction
    rivals: Symbols = 0  # At a rule's start: those of its caller.


class _Node(NamedTuple):
    """What is known of an item."""

    exits: dict[Restriction, None]  # Those that its rule can come to from here.
    before: list["_Node"]
    callers: list[tuple["_Node", int, Step]]  # If it is a rule's start: each with its own rule.


Entry = int  # A restriction, and in the bits above it the caller's rivals.
Call = tuple[int, Entry]


class RestrictionFlow:
    """Knows, for each call that a text can come to, the restrictions that it can end with."""

    def __init__(self, network: Network, lexicon: Lexicon, quota: Quota) -> None:
        self._network, self._lexicon, self._quota = network, lexicon, quota
        self._rows = {rule: machine.outgoing() for rule, machine in network.rules.items()}
        self._steps: dict[tuple[int, int, bool, Symbols], list[Step]] = {}
        self._ahead: dict[tuple[int, int], Classes] = {}
        is_free = _is_unrestricted(network, lexicon)
        neighbours = Neighbours({} if is_free else network.rules, (), quota)
        self.rivals = Rivals(network, lexicon, neighbours, quota)
        traits = dict.fromkeys(network.tokens, lexicon.end)
        for symbol, part in network.embedded.items():
            is_json, any_class = (
                isinstance(part, Json),
                lexicon.doubled((1 << lexicon.n_classes) - 1),
            )
            traits[symbol] = lexicon.classes_of_codes(_JSON_OPENINGS) if is_json else any_class
        traits |= {s: _union(each.openings.values()) for s, each in lexicon.lexemes.items()}
        traits |= {s: lexicon.first_of(each.loop.dfa) for s, each in network.counts.items()}
        self.openings = neighbours.openings(traits)
        self._in_brackets = neighbours.openings(dict.fromkeys(network.in_brackets, 1))
        ignored = [*network.ignored, *network.ignored_in_brackets]
        self._anywhere = lexicon.end | _union(self.openings[symbol] for symbol in ignored)
        self._followers = neighbours.followers(self.openings)
        self.exits: dict[Call, dict[Restriction, None]] = {}
        if is_free:
            self.exits = {(rule, 0): {0: None} for rule in network.rules}
        elif not self.rivals.reach_counts:
            self._find_exits()

    def start(self, call: Call) -> Item:
        """Only the root takes ignored text at its start; elsewhere that is left to the caller."""
        rule, entry = call
        rivals, barred = divmod(entry, 1 << 2 * self._lexicon.n_classes)
        final = rule == ROOT and 0 in self._network.rules[ROOT].finals
        return Item(0, final, rule == ROOT and self._network.ignores_first, barred, rivals)

    def steps(self, rule: int, item: Item) -> list[Step]:
        key = (rule, item.state, item.ignoring, item.rivals)
        if (steps := self._steps.get(key)) is None:
            network, row = self._network, self._rows[rule][item.state]
            finals = network.rules[rule].finals
            steps = [Step(s, to, to in finals, s not in network.tight) for s, to in row.items()]
            may_ignore = item.ignoring and (network.ignored or network.ignored_in_brackets)
            if may_ignore and (steps or (rule == ROOT and network.ignores_last)):
                ignored = network.ignored
                if any(symbol in self._in_brackets for symbol in row):
                    ignored = ignored + network.ignored_in_brackets
                final, again = rule == ROOT and item.state in finals, not network.ignores_once
                steps += [
                    Step(network.callees.get(s, s), item.state, final, again) for s in ignored
                ]
            if rivals := item.rivals | self.rivals.tried.get((rule, item.state), 0):
                steps = [self._beside(step, rivals) for step in steps]
            self._steps[key] = steps
        return steps

    def _beside(self, step: Step, rivals: Symbols) -> Step:
        if not (rivals := rivals & self.rivals.that_matter.get(step.symbol, 0)):
            return step
        if step.symbol in self._rows:
            return step._replace(rivals=rivals)
        symbol = self.rivals.narrowed(step.symbol, rivals)
        self.openings[symbol] = self.openings[step.symbol]
        return step._replace(symbol=symbol)

    def after(self, rule: int, step: Step, barred: Restriction) -> Item:
        """Return where a step leads. Restrictions that do not matter there are dropped."""
        if barred and not step.final:
            if (ahead := self._ahead.get((rule, step.state))) is None:
                ahead = _union(map(self.openings.__getitem__, self._rows[rule][step.state]))
                ahead = self._ahead[rule, step.state] = ahead | self._anywhere
            barred &= ahead
        return Item(step.state, step.final, step.ignoring, barred)

    def call(self, step: Step, barred: Restriction) -> Call:
        barred &= self.openings.get(step.symbol, 0)
        return step.symbol, barred | step.rivals << 2 * self._lexicon.n_classes

    def exit(self, rule: int, item: Item) -> Restriction | None:
        """Return the restriction that the rule leaves behind if it ends here; None if it cannot."""
        if not item.final or (rule == ROOT and item.barred & self._lexicon.end):
            return None
        if rule == ROOT or not item.barred:
            return 0
        if rule in self._network.whole:
            return item.barred
        lexicon, followers = self._lexicon, self._followers[rule] | self._anywhere
        words = (w for w in (lexicon.word, lexicon.word_chars) if w & followers)
        word = next((each for each in words if item.barred & each == each), 0)
        return lexicon.lookahead_part(item.barred) & followers | word

    def outcomes(self, step: Step, barred: Restriction) -> Iterable[Restriction]:
        """Return the restrictions that a symbol can end with, if it starts under `barred`."""
        lexicon, symbol = self._lexicon, step.symbol
        if lexeme := lexicon.lexemes.get(symbol):
            if not barred & self.openings[symbol]:
                return lexeme.openings
            return [end for end, first in lexeme.openings.items() if lexicon.allows(barred, first)]
        if symbol in self._rows:
            return self.exits[self.call(step, barred)]
        if not lexicon.allows(barred, self.openings[symbol]):
            return ()
        if lexicon.lookahead_part(barred) & self.openings[symbol]:
            raise UnsupportedError(
                "What may follow a terminal with a lookahead, or one that competes with a lazy "
                "rule, cannot be checked in %json, %lark or a counted repeat. Put a separator "
                "between the two."
            )
        return (0,)

    def _find_exits(self) -> None:
        """Visit each item once, and pass the exits that it reaches back to the items before it."""
        nodes: dict[tuple[int, Item], _Node] = {}
        pending: list[tuple[int, Item, _Node]] = []
        found: list[tuple[_Node, Restriction]] = []
        starts: dict[Call, _Node] = {}

        def node_of(rule: int, item: Item) -> _Node:
            if (node := nodes.get((rule, item))) is None:
                node = nodes[rule, item] = _Node({}, [], [])
                pending.append((rule, item, node))
            return node

        def begin(call: Call) -> _Node:
            if call not in starts:
                starts[call] = node_of(call[0], self.start(call))
                self.exits[call] = starts[call].exits
            return starts[call]

        def arrive(source: _Node, rule: int, step: Step, barred: Restriction) -> None:
            node = node_of(rule, self.after(rule, step, barred))
            node.before.append(source)
            found.extend([(source, each) for each in node.exits if each not in source.exits])

        begin((ROOT, 0))
        while pending or found:
            if found:
                node, barred = found.pop()
                if barred not in node.exits:
                    node.exits[barred] = None
                    found += [(each, barred) for each in node.before if barred not in each.exits]
                    for caller in node.callers:
                        arrive(*caller, barred)
                continue
            self._quota.check_time("Checking the grammar")
            rule, item, node = pending.pop()
            if (last := self.exit(rule, item)) is not None:
                found.append((node, last))
            for step in self.steps(rule, item):
                if step.symbol in self._rows:
                    begin(self.call(step, item.barred)).callers.append((node, rule, step))
                for barred in self.outcomes(step, item.barred):
                    arrive(node, rule, step, barred)


def _is_unrestricted(network: Network, lexicon: Lexicon) -> bool:
    """Return whether any terminal may follow any other, and every call can come to its end."""
    if network.ignored or network.ignored_in_brackets or network.lazy:
        return False
    if any(0 in machine.finals for rule, machine in network.rules.items() if rule != ROOT):
        return False  # It may have no text but the empty one, which no call takes.
    return all(lexeme.openings.keys() == {0} for lexeme in lexicon.lexemes.values())


def _union(sets: Iterable[Classes]) -> Classes:
    united = 0
    for each in sets:
        united |= each
    return united
