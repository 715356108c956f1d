"""Rewrites a grammar for Lark's `Indenter` into one that spells its indents out.

Each rule that can hold a line end is copied once for each depth, and the others are shared. A
line's spaces are put off until its first symbol, where its depth is known. So is the line end
before them, if it depends on the depth. Inside brackets line ends are ignored, so what can stand
there has one more copy.
"""

import enum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fsm_guide.errors import ConstraintError, UnsatisfiableError, UnsupportedError
from fsm_guide.grammar.lexer import split_as_a_lexer
from fsm_guide.grammar.machine import LooseEdge, finishing, from_edges, skip
from fsm_guide.grammar.neighbours import Neighbours
from fsm_guide.grammar.network import ROOT, NegativeLookahead, Network, Terminal
from fsm_guide.grammar.rules import DEDENT, INDENT, Rules
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import class_sets, ends_of, from_strings, from_table, intersect
from fsm_guide.regex.charset import from_chars, overlap, unite
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.patterns import python_regex

MAX_LEVELS = 12

_NEWLINES = ("_NEWLINE", "_NL")
_NESTING = {**dict.fromkeys("([{", 1), **dict.fromkeys(")]}", -1)}
_MAX_OPEN = 16  # Brackets that one rule may hold open.
_LAYOUT, _INDENTS = 1, 2  # Traits: a line end, an indent or a dedent; and an indent.


class _Line(enum.IntEnum):
    """What has been read since the last symbol that takes text."""

    BEGUN = 0  # Nothing.
    ENDED = 1  # A line end.
    DEDENTED = 2  # And dedents, or else no indent can come.
    INDENTED = 3  # And an indent.


class _Spot(NamedTuple):
    state: int
    depth: int
    n_open: int  # Brackets.
    line: _Line


class _Copy(NamedTuple):
    """A rule's texts that are not empty, from a spot whose `state` is 0."""

    rule: int
    start: _Spot


def spell_indents(rules: Rules, network: Network, width: int, quota: Quota) -> None:
    """Replace `network.rules`, so that a level is `width` spaces."""
    _Indenting(rules, network, width, quota).run()


class _Indenting:
    def __init__(self, rules: Rules, network: Network, width: int, quota: Quota) -> None:
        self.rules, self.network, self.width, self.quota = rules, network, width, quota
        newline = next((network.names[name] for name in _NEWLINES if name in network.names), None)
        if newline is None or not {INDENT, DEDENT} <= rules.declared.keys():
            raise rules.error(
                0,
                f"with indent={width}, the grammar must have '%declare {INDENT} {DEDENT}', and "
                "use a terminal _NEWLINE or _NL that takes a line end and the spaces after it",
                ConstraintError,
            )
        self.newline = newline
        self.indent, self.dedent = network.names.get(INDENT), network.names.get(DEDENT)
        self.nullable = finishing(network.rules, set(), quota)
        self.machines = {r: skip(m, self.nullable, quota) for r, m in network.rules.items()}
        self.rows = {rule: machine.outgoing() for rule, machine in self.machines.items()}
        traits = {s: _LAYOUT for s in (newline, self.indent, self.dedent) if s is not None}
        traits |= {} if self.indent is None else {self.indent: _LAYOUT | _INDENTS}
        neighbours = Neighbours(self.machines, (), quota)
        self.openings = neighbours.openings(traits)
        self.followers = neighbours.followers(self.openings)
        self.holds_layout = neighbours.contents(traits)
        self.edges: dict[_Copy, list[tuple[_Spot | None, list[int], _Spot]]] = {}
        self.ends: dict[_Copy, dict[_Line, list[_Spot]]] = {}
        self.waiting: dict[_Copy, list[tuple[_Copy, _Spot | None, list[int], _Spot]]] = {}
        self.symbols: dict[tuple[_Copy, _Line], int] = {}
        self.pending: list[tuple[_Copy, _Spot | None]] = []  # None is a copy's start.
        self.seen: set[tuple[_Copy, _Spot]] = set()
        self.twins: dict[int, int] = {}
        self.breaks: dict[int, list[int]] = {}
        self.heads: dict[tuple[bytes, bool], int] = {}
        self.line_end: list[int] = []  # Its terminal, unless that is put off.
        lines = network.terminals[newline].dfa
        whole = (
            chars
            for c, chars in class_sets(lines).items()
            if lines.accepting[lines.targets[START, c]]
        )
        self.swallowed = unite(from_chars(" \t"), *whole)  # What would go on with a line end.

    def run(self) -> None:
        network = self.network
        used = {symbol for machine in self.machines.values() for symbol in machine.symbols}
        plain = used & network.terminals.keys() - {self.newline, self.indent, self.dedent}
        split_as_a_lexer(network, plain, self.quota)
        self.line_end = self._common_line_end(plain)
        root = _Copy(ROOT, _Spot(0, 0, 0, _Line.BEGUN))
        self._begin(root)
        while self.pending:
            self.quota.check_time("Copying the rules for each indent")
            self._leave(*self.pending.pop())
        end = _Spot(-1, 0, 0, _Line.BEGUN)
        for line, spots in self.ends[root].items():
            for spot in spots if line != _Line.INDENTED else ():
                self.edges[root].append((spot, self._break(spot), end))
        self.edges[root] += [(None, [], end)] * (ROOT in self.nullable)
        brackets, network.rules, network.brackets = network.brackets, {}, set()
        self._add_rule(ROOT, root, [end])
        if not network.rules[ROOT].n_states:
            raise self.rules.error(
                self.rules.definitions[self.rules.start].at,
                "the grammar derives nothing: no indented text has its line ends and indents",
                UnsatisfiableError,
            )
        for (copy, line), symbol in self.symbols.items():
            self._add_rule(symbol, copy, self.ends[copy][line])
            if copy.rule in brackets:
                network.brackets.add(symbol)
            if self.line_end and line != _Line.BEGUN:
                network.tight.add(symbol)
        # Where spaces are ignored anyway, those after a line end are left to that.
        ignores_spaces = any(network.terminals[s].dfa.accepts(" ") for s in network.ignored)
        lines = network.terminals[self.newline].dfa
        lines = self._heads(0) if ignores_spaces else lines
        network.ignored_in_brackets.append(self._terminal(Terminal(lines, True)))

    def _common_line_end(self, plain: set[int]) -> list[int]:
        """Return the line end if it is the same at every depth, and no terminal could prolong it.

        Statements then end in a line feed, and not in a word whose end their callers must mind.
        """
        firsts = (ends_of(self.network.terminals[symbol].dfa)[0] for symbol in plain)
        if any(overlap(chars, self.swallowed) for chars in firsts):
            return []
        fitting = {self._fitting(depth).tobytes() for depth in range(MAX_LEVELS + 1)}
        return [self._tight(self._heads(0), is_last=False)] if len(fitting) == 1 else []

    def _begin(self, copy: _Copy) -> None:
        self.edges[copy], self.ends[copy], self.waiting[copy] = [], {}, []
        self.pending.append((copy, None))

    def _arrive(self, copy: _Copy, source: _Spot | None, symbols: list[int], spot: _Spot) -> None:
        if spot.depth < copy.start.depth or not copy.start.n_open <= spot.n_open <= _MAX_OPEN:
            raise self._unbalanced(copy.rule)
        self.edges[copy].append((source, symbols, spot))
        if (copy, spot) not in self.seen:
            self.seen.add((copy, spot))
            self.pending.append((copy, spot))

    def _leave(self, copy: _Copy, source: _Spot | None) -> None:
        spot = source or copy.start
        if source and spot.state in self.machines[copy.rule].finals:
            self._end(copy, spot)
        for symbol, target in self.rows[copy.rule][spot.state].items():
            after = spot._replace(state=target)
            if symbol in (self.newline, self.indent, self.dedent):
                if moved := self._lay_out(symbol, after):
                    self._arrive(copy, source, self.line_end * (symbol == self.newline), moved)
                continue
            lays_out_first = symbol in self.openings and not spot.n_open
            before = [] if lays_out_first else self._break(spot)
            after = after if lays_out_first else after._replace(line=_Line.BEGUN)
            if symbol in self.machines:
                self._call(symbol, copy, source, before, after)
            else:
                n_open = spot.n_open + _NESTING.get(self.network.literals.get(symbol, ""), 0)
                symbol = self._twin(symbol) if spot.n_open else symbol
                self._arrive(copy, source, [*before, symbol], after._replace(n_open=n_open))

    def _lay_out(self, symbol: int, spot: _Spot) -> _Spot | None:
        """Return the spot after a line end, an indent or a dedent, if one can come."""
        if symbol == self.newline:
            can_end = spot.line == _Line.BEGUN and not spot.n_open
            return spot._replace(line=_Line.ENDED) if can_end else None
        if symbol == self.indent and spot.line == _Line.ENDED and spot.depth < MAX_LEVELS:
            return spot._replace(depth=spot.depth + 1, line=_Line.INDENTED)
        if symbol == self.dedent and spot.line in (_Line.ENDED, _Line.DEDENTED):
            return spot._replace(depth=spot.depth - 1, line=_Line.DEDENTED)
        return None

    def _call(
        self, rule: int, caller: _Copy, source: _Spot | None, before: list[int], after: _Spot
    ) -> None:
        depth = after.depth if rule in self.holds_layout and not after.n_open else 0
        callee = _Copy(rule, _Spot(0, depth, min(after.n_open, 1), after.line))
        if callee not in self.edges:
            self._begin(callee)
        self.waiting[callee].append((caller, source, before, after))
        for line in self.ends[callee]:
            symbols = [*before, self.symbols[callee, line]]
            self._arrive(caller, source, symbols, after._replace(line=line))

    def _end(self, copy: _Copy, spot: _Spot) -> None:
        if (spot.depth, spot.n_open) != (copy.start.depth, copy.start.n_open):
            raise self._unbalanced(copy.rule)
        line = spot.line
        if line == _Line.ENDED and not self.followers.get(copy.rule, 0) & _INDENTS:
            line = _Line.DEDENTED
        self.ends[copy].setdefault(line, []).append(spot)
        if copy.rule != ROOT and (copy, line) not in self.symbols:
            symbol = self.symbols[copy, line] = self.network.new_symbol()
            for caller, source, before, after in self.waiting[copy]:
                self._arrive(caller, source, [*before, symbol], after._replace(line=line))

    def _add_rule(self, symbol: int, copy: _Copy, finals: list[_Spot]) -> None:
        numbers: dict[object, int] = {None: 0}
        edges: list[LooseEdge] = []
        for source, symbols, target in self.edges[copy]:
            at = numbers.setdefault(source, len(numbers))
            for i, each in enumerate(symbols[:-1]):
                edges.append((at, each, at := numbers.setdefault((source, i), len(numbers))))
            last = symbols[-1] if symbols else None
            edges.append((at, last, numbers.setdefault(target, len(numbers))))
        ends = [numbers[spot] for spot in finals if spot in numbers]
        self.network.rules[symbol] = from_edges(edges, ends, self.quota)

    def _unbalanced(self, rule: int) -> ConstraintError:
        return self.rules.error(
            self.network.offsets.get(rule, 0),
            f"with indent={self.width}, a rule must close each bracket and each {INDENT} that it "
            "opens, and no other. Write both halves in one rule",
            UnsupportedError,
        )

    def _twin(self, symbol: int) -> int:
        """Return the symbol that stands for a terminal, a token or a schema inside brackets."""
        network = self.network
        if symbol not in self.twins:
            twin = self.twins[symbol] = network.new_symbol()
            network.in_brackets.add(twin)
            if symbol in network.terminals:
                network.terminals[twin] = network.terminals[symbol]
            elif symbol in network.tokens:
                network.tokens[twin] = list(network.tokens[symbol][0]), network.tokens[symbol][1]
            else:
                network.embedded[twin] = network.embedded[symbol]
        return self.twins[symbol]

    def _break(self, spot: _Spot) -> list[int]:
        """Return the terminals of the line end that has been put off, and of the indent."""
        if spot.line == _Line.BEGUN:
            return []
        if spot.depth not in self.breaks:
            self.breaks[spot.depth] = [] if self.line_end else [self._line_end(spot.depth)]
            if spot.depth:
                spaces = from_strings([" " * self.width * spot.depth], self.quota)
                self.breaks[spot.depth].append(self._tight(spaces, is_last=True))
        return self.breaks[spot.depth]

    def _line_end(self, depth: int) -> int:
        heads = self._heads(depth)
        key = (heads.targets.tobytes() + heads.accepting.tobytes(), depth == 0)
        if key not in self.heads:
            self.heads[key] = self._tight(heads, is_last=depth == 0)
        return self.heads[key]

    def _fitting(self, depth: int) -> NDArray[np.bool_]:
        """Return the states after a line feed from which this depth's spaces finish a line end."""
        dfa = self.network.terminals[self.newline].dfa
        feed, space = dfa.classes_of([ord("\n"), ord(" ")])
        states = dfa.targets[:, feed]
        for _ in range(self.width * depth):
            states = dfa.targets[states, space]
        fitting = np.zeros_like(dfa.accepting)
        fitting[dfa.targets[:, feed]] = dfa.accepting[states]
        return fitting

    def _heads(self, depth: int) -> CharDfa:
        """Return the texts, ending in a line feed, that this depth's spaces make a line end."""
        dfa, quota = self.network.terminals[self.newline].dfa, self.quota
        heads = from_table(dfa.starts, dfa.classes, dfa.targets, self._fitting(depth), quota)
        heads = intersect(heads, python_regex(r"(?s).*\n", quota), quota)
        if heads.is_empty:
            name = next(name for name in _NEWLINES if name in self.network.names)
            raise self.rules.error(
                self.rules.definitions[name].at,
                f"{name} must take a line end and any spaces after it, as /(\\r?\\n *)+/ does",
            )
        return heads

    def _tight(self, dfa: CharDfa, is_last: bool) -> int:
        """Return a terminal after which nothing is ignored. The line end stops with the last."""
        lookahead = NegativeLookahead(self.swallowed)
        ends = np.flatnonzero(dfa.accepting).tolist() if is_last else []
        symbol = self._terminal(Terminal(dfa, False, dict.fromkeys(ends, lookahead)))
        self.network.tight.add(symbol)
        return symbol

    def _terminal(self, terminal: Terminal) -> int:
        symbol = self.network.new_symbol()
        self.network.terminals[symbol] = terminal
        return symbol
