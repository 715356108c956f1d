"""Narrows a terminal by its rivals: the terminals that a lexer would try at the same place.

- A terminal does not end where a rival would match one more character, if ignored text could
  separate the two. So `fromt` is no keyword and a name, and `--` is not two minus signs.
- A name is not a keyword that is its rival.
- A lazy terminal ends its rivals when it matches, and none of them can end while it goes on.

A narrowed terminal is a symbol of its own, so the search for dead ends needs no special case.
"""

from dataclasses import dataclass, field

import numpy as np

from fsm_guide.grammar.contexts import Contexts, Place, Symbols, members
from fsm_guide.grammar.lexemes import Lexeme, Lexicon, Restriction, bits_by_row
from fsm_guide.grammar.neighbours import Neighbours
from fsm_guide.grammar.network import Network, Role
from fsm_guide.limits import Quota

_WHAT = "The table of the grammar's terminals"
_WORD = 0  # Stands for any name, as the rival of every keyword. No terminal has this number.


@dataclass(slots=True)
class _Rival:
    """A terminal's table as lists, each by state."""

    rows: list[list[int]]
    reads: list[int]  # A bit for each class that it can go on with.
    bars: list[Restriction]  # What it keeps from following another terminal that ends here.
    ends: dict[int, Restriction]


@dataclass(slots=True, eq=False)
class _Attempts:
    """The rivals that can still match, each with its state, and what they do to a terminal."""

    states: tuple[tuple[int, int], ...]
    reads: int = 0
    matches: Symbols = 0
    bars: dict[Restriction, Symbols] = field(default_factory=dict)
    moves: dict[int, "_Attempts"] = field(default_factory=dict)


class Rivals:
    def __init__(
        self, network: Network, lexicon: Lexicon, neighbours: Neighbours, quota: Quota
    ) -> None:
        self._network, self._lexicon, self._quota = network, lexicon, quota
        self._tables: dict[int, _Rival] = {}
        self._attempts: dict[tuple[tuple[int, int], ...], _Attempts] = {}
        self._narrowed: dict[tuple[int, Symbols], int] = {}
        self._lazy = sum(1 << symbol for symbol in network.lazy)
        self._reserved = 0
        self.tried: dict[Place, Symbols] = {}
        self.that_matter: dict[int, Symbols] = {}  # By terminal, and by a rule that it opens.
        self.reach_counts = False  # A lazy terminal competes with a counted one.
        if lexicon.has_separator or network.lazy:
            self._find_rivals(neighbours)

    def narrowed(self, symbol: int, rivals: Symbols) -> int:
        """Return the symbol for what a terminal can match beside the `rivals`."""
        if not (rivals := rivals & self.that_matter.get(symbol, 0)):
            return symbol
        if (symbol, rivals) not in self._narrowed:
            new = self._narrowed[symbol, rivals] = self._network.new_symbol()
            self._lexicon.lexemes[new] = self._product(symbol, rivals)
        return self._narrowed[symbol, rivals]

    def _find_rivals(self, neighbours: Neighbours) -> None:
        network, lexemes = self._network, self._lexicon.lexemes
        roles = {symbol: network.terminals[symbol].role for symbol in lexemes}
        if not network.keeps_all_matches:
            self._reserved = sum(1 << s for s, role in roles.items() if role is Role.RESERVED)
        ignored = sum(1 << symbol for symbol in set(network.ignored))
        tried = Contexts(network, neighbours, self._quota).tried
        self.tried = {place: symbols | ignored for place, symbols in tried.items()}
        beside = dict.fromkeys(range(network.n_symbols), 0)
        for symbols in set(self.tried.values()):
            self._quota.check_time(_WHAT)
            for symbol in members(symbols):
                beside[symbol] |= symbols
        self._see_counts(beside, roles)
        for symbol, role in roles.items():
            if role in (Role.KEYWORD, Role.RESERVED) and not ignored >> symbol & 1:
                self._keep_from_names(symbol)
        starting = [0] * self._lexicon.n_classes
        for symbol, lexeme in lexemes.items():
            for char, _ in lexeme.first:
                starting[char] |= 1 << symbol
        for symbol, role in roles.items():
            rivals = 0
            for char, _ in lexemes[symbol].first:
                rivals |= starting[char] & beside[symbol]
            if role is Role.PIECE or ignored >> symbol & 1 or not self._lexicon.has_separator:
                rivals &= self._lazy
            elif role is Role.PATTERN:  # It keeps itself whole already.
                rivals &= ~(1 << symbol)
            if rivals and (rivals := self._that_matter(symbol, rivals)):
                self.that_matter[symbol] = rivals
        self.that_matter = neighbours.openings(self.that_matter)

    def _see_counts(self, beside: dict[int, Symbols], roles: dict[int, Role]) -> None:
        network = self._network
        counted = sum(1 << s for s, role in roles.items() if role is Role.PIECE)
        counted |= sum(1 << symbol for symbol in network.counts)
        leaves = sum(1 << symbol for symbol in roles) | counted
        for symbol in network.lazy:
            others = beside[symbol] & ~(1 << symbol)
            self.reach_counts |= bool(others & (leaves if symbol in network.counts else counted))

    def _keep_from_names(self, symbol: int) -> None:
        """Keep a name from following those texts of a keyword that end in two letters."""
        lexicon, own = self._lexicon, self._table(symbol)
        if not lexicon.word_chars:
            return
        pairs = self._walk(symbol, 1 << _WORD)[0]
        is_word = {bool(attempts.bars) for state, attempts in pairs if state in own.ends}
        if len(is_word) > 1:
            lexicon.lexemes[symbol] = self._product(symbol, 1 << _WORD)
            del self._tables[symbol]
        elif True in is_word:
            lexicon.lexemes[symbol] = lexeme = lexicon.lexemes[symbol].barring(lexicon.word_chars)
            own.ends = dict(lexeme.ends)

    def _table(self, symbol: int) -> _Rival:
        if (table := self._tables.get(symbol)) is None:
            lexicon = self._lexicon
            lexeme = lexicon.word_ending() if symbol == _WORD else lexicon.lexemes[symbol]
            ends, reads = dict(lexeme.ends), bits_by_row(lexeme.targets != 0)
            if symbol in self._network.lazy:
                bars = [lexicon.doubled(chars) for chars in reads]
            elif symbol in self._network.ignored or (self._network.keeps_all_matches and symbol):
                bars = list(map(lexicon.separable, reads))
            else:
                accepting = np.zeros(lexeme.n_states, np.bool_)
                accepting[list(ends)] = True
                bars = list(map(lexicon.separable, bits_by_row(accepting[lexeme.targets])))
            table = self._tables[symbol] = _Rival(lexeme.targets.tolist(), reads, bars, ends)
        return table

    def _of(self, states: tuple[tuple[int, int], ...]) -> _Attempts:
        if (attempts := self._attempts.get(states)) is None:
            attempts = self._attempts[states] = _Attempts(states)
            for symbol, state in states:
                table = self._table(symbol)
                attempts.reads |= table.reads[state]
                attempts.matches |= (state in table.ends) << symbol
                if bars := table.bars[state]:
                    attempts.bars[bars] = attempts.bars.get(bars, 0) | 1 << symbol
        return attempts

    def _moved(self, attempts: _Attempts, char: int) -> _Attempts:
        if (moved := attempts.moves.get(char)) is None:
            states = [(s, self._tables[s].rows[state][char]) for s, state in attempts.states]
            moved = attempts.moves[char] = self._of(tuple([each for each in states if each[1]]))
        return moved

    def _walk(
        self, symbol: int, rivals: Symbols
    ) -> tuple[list[tuple[int, _Attempts]], list[tuple[int, int, int]]]:
        """Return the pairs of a terminal's state and its rivals', and the edges among them."""
        own, edges = self._table(symbol), []
        pairs = [(0, self._of(tuple([(rival, 0) for rival in members(rivals)])))]
        numbers = {pairs[0]: 0}
        for number, (state, attempts) in enumerate(pairs):
            if not number % 256:
                self._quota.check_time(_WHAT)
                if len(pairs) > self._quota.limits.max_states:
                    raise self._quota.exceeded("max_states", _WHAT)
            for char in members(own.reads[state] & attempts.reads):
                pair = own.rows[state][char], self._moved(attempts, char)
                if (target := numbers.setdefault(pair, len(pairs))) == len(pairs):
                    pairs.append(pair)
                edges.append((number, char, target))
        return pairs, edges

    def _winners(self, symbol: int, state: int, attempts: _Attempts) -> Symbols:
        """Return the rivals that keep a terminal from ending in a state."""
        if symbol in self._network.lazy:
            return 0
        is_name = self._network.terminals[symbol].role is Role.PATTERN and bool(
            self._tables[symbol].ends[state] & self._lexicon.word_chars
        )
        return attempts.matches & (self._lazy | self._reserved * is_name)

    def _that_matter(self, symbol: int, rivals: Symbols) -> Symbols:
        own, found = self._table(symbol), 0
        for state, attempts in self._walk(symbol, rivals)[0]:
            if own.reads[state]:
                found |= attempts.matches & self._lazy
            if state in own.ends and symbol not in self._network.lazy:
                found |= self._winners(symbol, state, attempts)
                for bars, barring in attempts.bars.items():
                    found |= barring if bars & ~own.ends[state] else 0
        return found

    def _product(self, symbol: int, rivals: Symbols) -> Lexeme:
        """Return the pairs as states, followed by the terminal's own for when no rival is left."""
        own, lexeme = self._table(symbol), self._lexicon.lexemes[symbol]
        pairs, edges = self._walk(symbol, rivals)
        states, shift = [state for state, _ in pairs], len(pairs)
        plain = np.where(lexeme.targets, lexeme.targets + shift, 0)
        targets = np.concatenate((plain[states], plain))
        sources, chars, reached = zip(*edges, strict=True)
        targets[sources, chars] = reached
        ends = [(state + shift, barred) for state, barred in lexeme.ends]
        for number, (state, attempts) in enumerate(pairs):
            if attempts.matches & self._lazy:
                targets[number] = 0
            if state in own.ends and not self._winners(symbol, state, attempts):
                barred = own.ends[state]
                for bars in () if symbol in self._network.lazy else attempts.bars:
                    barred |= bars
                ends.append((number, barred))
        return self._lexicon.trimmed(targets, ends)
