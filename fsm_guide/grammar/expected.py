"""Which terminals of a grammar can come after a text, and where each is written.

The automaton has folded rules and terminals together, so an Earley parser reads the text again,
over the grammar as it was written. It ignores counts, lookaheads and the lexer's choices, and so
finds too many terminals rather than too few. Only the masks say what is allowed.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fsm_guide.errors import ConstraintError
from fsm_guide.grammar.modules import READERS
from fsm_guide.grammar.rules import (
    CharClass,
    Expression,
    Formula,
    Json,
    Name,
    Nested,
    Options,
    Pattern,
    Repetition,
    Rules,
    Sequence,
    SpecialToken,
    Text,
    Token,
)
from fsm_guide.grammar.symbols import filled
from fsm_guide.grammar.terminals import Terminals
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import any_text, from_strings
from fsm_guide.regex.dfa import START, CharDfa

_CLASS = re.compile(r"\[(?:\\.|[^\]\\\n])*\]|\"(?:\\.|[^\"\\\n])\" *\.\. *\"(?:\\.|[^\"\\\n])\"|\.")
_JSON_STARTS = (*'{["-0123456789tfn', "")
_UNFINISHED = replace(any_text(), accepting=np.zeros(2, np.bool_))


@dataclass(eq=False)
class Place:
    """A terminal, where a rule uses it. One that is ignored has no rule."""

    label: str
    rule: str
    line: int
    expression: Expression
    source: _Source


class Expected(NamedTuple):
    place: Place
    has_begun: bool
    dfa: CharDfa
    state: int


class _Source:
    """A grammar, and the offset from which the text of its next terminal is looked for."""

    def __init__(self, rules: Rules, first_line: int) -> None:
        self.rules, self._first_line, self.at = rules, first_line, 0
        self._dfas: dict[Expression, CharDfa] = {}
        self._starts = sorted({each.at for each in rules.definitions.values()})
        self.ignored = []
        for at, expression in rules.ignored.items():
            self.at = at
            self.ignored.append(self.place(expression, ""))

    def place(self, expression: Expression, rule: str) -> Place:
        source, end = self.rules.source, next((at for at in self._starts if at > self.at), None)
        label = "any text"
        if isinstance(expression, Name | Token | SpecialToken):
            label, self.at = expression.name, expression.at
        elif isinstance(expression, Json):
            label, self.at = "%json", expression.at
        elif isinstance(expression, Text):
            label = json.dumps(expression.value, ensure_ascii=False)
        elif isinstance(expression, Pattern):
            label = expression.source
        elif isinstance(expression, CharClass):
            found = _CLASS.search(source, self.at, end or len(source))
            label = found[0] if found else "a character"
        if (at := source.find(label, self.at, end)) >= 0:
            self.at = at + len(label) - 1
        return Place(label, rule, self.line(self.at), expression, self)

    def line(self, at: int) -> int:
        return self._first_line + self.rules.place(at)[0] - 1

    def dfa(self, expression: Expression) -> CharDfa:
        if expression not in self._dfas:
            dfa = any_text()  # For tokens that are named by their ids.
            if isinstance(expression, Token | SpecialToken) and not expression.name.startswith(
                "<["
            ):
                dfa = from_strings([expression.name], Quota())
            with contextlib.suppress(ConstraintError):
                dfa = Terminals(self.rules, Quota()).terminal(expression, 0).dfa
            self._dfas[expression] = dfa
        return self._dfas[expression]


@dataclass(eq=False)
class _Node:
    """A dot in a rule."""

    free: list[_Node] = field(default_factory=list)
    calls: list[tuple[tuple[_Source, Name], _Node]] = field(default_factory=list)
    reads: list[tuple[Place, _Node]] = field(default_factory=list)
    ends: _Node | None = None  # The first node of the rule that it ends.


_Item = tuple[_Node, int]  # With the offset at which its rule began.
_Scan = tuple[Expected, _Item]  # A terminal that is being read, and what follows it.


class Parser:
    """It keeps the rules and the terminals that it has met, for the next text."""

    def __init__(self, text: str, syntax: str, start: str | None) -> None:
        self._top = _Source(READERS[syntax](text, start, Quota()), 1)
        self._entries: dict[tuple[_Source, Name], _Node] = {}

    def expected(self, text: str, max_effort: int) -> list[Expected]:
        """Return the terminals that `text` may go on with; none if that takes too many steps."""
        root, end = _Node(), _Node()
        root.calls.append(((self._top, Name(self._top.rules.start)), end))
        end.reads += [(place, end) for place in self._top.ignored]
        waiting: dict[_Item, list[_Item]] = defaultdict(list)  # For a rule that began there.
        scans: dict[_Scan, None] = {}
        items = [(root, 0)]
        for at in range(len(text) + 1):
            for place, after in self._close(items, at, waiting):
                if dfa := _dfa_at(place, text, at):
                    scans[Expected(place, False, dfa, START), after] = None
            if (max_effort := max_effort - len(items) - len(scans)) < 0:
                return []
            if at < len(text):
                scans, items = _scanned(scans, text[at], text[at + 1 : at + 2])
        return [*dict.fromkeys(each for each, _ in scans)]

    def _close(
        self, items: list[_Item], at: int, waiting: dict[_Item, list[_Item]]
    ) -> list[tuple[Place, _Item]]:
        """Predict and complete. Return each terminal that may start here, and the item after it."""
        seen, empty, found = set(items), set(), []
        for node, origin in items:  # The list grows meanwhile.
            more = [(target, origin) for target in node.free]
            if node.ends:
                more += waiting[node.ends, origin]
                empty.update([node.ends] * (origin == at))
            for callee, target in node.calls:
                waiting[entry := self._entry(*callee), at].append((target, origin))
                more += [(entry, at), *[(target, origin)] * (entry in empty)]
            for place, target in node.reads:
                found.append((place, (target, origin)))
                is_json = isinstance(place.expression, Json)
                if not is_json and place.source.dfa(place.expression).accepts(""):
                    more.append((target, origin))
            items += (new := [item for item in dict.fromkeys(more) if item not in seen])
            seen.update(new)
        return found

    def _entry(self, source: _Source, use: Name) -> _Node:
        if (source, use) not in self._entries:
            definition, entry = source.rules.definitions[use.name], _Node()
            values = dict(zip(definition.parameters, use.arguments, strict=True))
            source.at = definition.at
            body = filled(definition.body, values) if values else definition.body
            self._add(source, use.name, body, entry, _Node(ends=entry))
            self._entries[source, use] = entry
        return self._entries[source, use]

    def _add(self, source: _Source, rule: str, part: Expression, first: _Node, last: _Node) -> None:
        """Lead from `first` to `last` through a part of a rule, as in Thompson's construction."""
        if isinstance(part, Sequence):
            for each in part.parts:
                self._add(source, rule, each, first, first := _Node())
            first.free.append(last)
        elif isinstance(part, Options):
            for each in part.parts:
                self._add(source, rule, each, first, last)
        elif isinstance(part, Repetition):
            self._add(source, rule, part.part, before := _Node(), after := _Node())
            first.free += [before, *[last] * (part.minimum == 0)]
            after.free += [last, *[before] * (part.maximum != 1)]
        elif isinstance(part, Formula) or (
            isinstance(part, Name) and part.name in source.rules.declared
        ):
            first.free.append(last)
        elif isinstance(part, Nested):
            inner = _Source(READERS["lark"](part.source, None, Quota()), source.line(part.at))
            first.free.append(gap := _Node(calls=[((inner, Name(inner.rules.start)), last)]))
            gap.reads += [(place, gap) for place in source.ignored]
        elif isinstance(part, Name) and not source.rules.definitions[part.name].is_terminal:
            source.at = max(source.at, part.at)
            first.calls.append(((source, part), last))
        else:
            first.free.append(gap := _Node())
            gap.reads += [(source.place(part, rule), last), *((p, gap) for p in source.ignored)]


def _dfa_at(place: Place, text: str, at: int) -> CharDfa | None:
    """Return the automaton of a terminal that starts at `at`. JSON ends where its value does."""
    if not isinstance(place.expression, Json):
        return place.source.dfa(place.expression)
    if text[at : at + 1] not in _JSON_STARTS:
        return None
    try:
        return from_strings([text[at : json.JSONDecoder().raw_decode(text, at)[1]]], Quota())
    except (ValueError, RecursionError):
        return _UNFINISHED


def _scanned(
    scans: dict[_Scan, None], char: str, after: str
) -> tuple[dict[_Scan, None], list[_Item]]:
    """Read `char`. Return the terminals that go on, and the items after those that may end."""
    going, items = dict[_Scan, None](), dict[_Item, None]()
    for (place, _, dfa, state), item in scans:
        if state := dfa.step(state, char):
            going[Expected(place, True, dfa, state), item] = None
            is_word = place.source.ignored and after.isalnum() and dfa.step(state, after)
            if dfa.accepting[state] and not (is_word and char.isalnum()):
                items[item] = None
    return going, [*items]
