"""A grammar's terminals over one set of character classes, and their follow restrictions.

A text is split into terminals in every way that parses, except where a follow restriction rules
out the next character. One comes from a terminal's lookahead. The other keeps words whole: in a
grammar that ignores text, a terminal does not end in front of a character with which it would
match as well, provided that ignored text could separate the two. `rivals.py` adds more of both.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fsm_guide.grammar.network import Network, Terminal
from fsm_guide.limits import Quota
from fsm_guide.native import Int32s
from fsm_guide.regex.algebra import class_sets, edges_of
from fsm_guide.regex.charset import partition
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.minimise import Table

# A set of classes has two bits for each, `n_classes` apart. Class 0 stands for a special token and
# for the end of the text. A restriction is the classes that may not come next: those that a
# lookahead rules out have both bits, and those that would split a word only the lower one.
Classes = int
Restriction = int

_LETTERS = [*range(ord("a"), ord("z") + 1), *range(ord("A"), ord("Z") + 1)]


@dataclass(slots=True, eq=False)
class Lexeme:
    """A terminal over the grammar's classes. It starts in state 0, to which no edge leads."""

    n_states: int
    targets: Int32s  # [state, class] -> state, or 0 if it cannot go on.
    edges: Int32s
    first: list[tuple[int, int]]  # The class and the target of each edge out of its start.
    ends: list[tuple[int, Restriction]]  # The accepting states.
    # What a text can start with, if it is to end with that restriction.
    openings: dict[Restriction, Classes]

    def barring(self, more: Restriction) -> "Lexeme":
        openings: dict[Restriction, Classes] = {}
        for barred, classes in self.openings.items():
            openings[barred | more] = openings.get(barred | more, 0) | classes
        return replace(self, ends=[(end, b | more) for end, b in self.ends], openings=openings)


class Lexicon:
    """Holds what the rules of one grammar share: character classes and terminals."""

    def __init__(self, network: Network, quota: Quota) -> None:
        self._quota = quota
        used = {
            s for r, rule in network.rules.items() if r not in network.whole for s in rule.symbols
        }
        used |= {symbol for symbol, rule in network.callees.items() if rule in used}
        ignored = [*network.ignored, *network.ignored_in_brackets]
        terminals = {s: t for s, t in network.terminals.items() if s in used or s in ignored}
        distinct = dict.fromkeys(terminals.values())
        sets = {chars: None for each in distinct for chars in class_sets(each.dfa).values()}
        counted = [each.loop.dfa for each in network.counts.values()]
        sets |= {chars: None for dfa in counted for chars in class_sets(dfa).values()}
        sets |= {
            lookahead.chars: None for each in distinct for lookahead in each.lookaheads.values()
        }
        self.starts, self.classes, members = partition(list(sets), quota)
        self._members = dict(zip(sets, members, strict=True))
        self.n_classes: int = members.shape[1]
        self.end = self.classes_of([0])
        n_rows = sum(len(each.dfa.accepting) for each in distinct)
        if 32 * n_rows * self.n_classes > quota.limits.max_memory:
            raise quota.exceeded("max_memory", "The table of the grammar's terminals")
        self._samples = np.zeros(self.n_classes, np.int32)
        self._samples[self.classes] = self.starts
        # A character that is ignored by itself, and those that cannot come right after it.
        self._separators = [
            (char, _bits(accepting[targets[targets[START, char]]]))
            for targets, accepting in (self._recast(terminals[s].dfa) for s in network.ignored)
            for char in np.flatnonzero(accepting[targets[START]]).tolist()
        ]
        self.has_separator = bool(self._separators)
        kinds = {symbol: (each, symbol not in used) for symbol, each in terminals.items()}
        lexemes = {kind: self._lexeme(*kind) for kind in dict.fromkeys(kinds.values())}
        self.lexemes = {symbol: lexemes[kind] for symbol, kind in kinds.items()}
        restrictions = {b for s in used & terminals.keys() for b in self.lexemes[s].openings}
        self.word = self._word_restriction(restrictions) if any(restrictions) else 0
        self.word_chars: Restriction = 0  # The letters and digits with which names go on.
        for barred in restrictions:
            if (soft := barred & ~(barred >> self.n_classes)) and soft & self._letters:
                self.word_chars |= soft & self._word_classes

    @functools.cached_property
    def _letters(self) -> int:
        return self._classes_where(str.isalpha)

    @functools.cached_property
    def _word_classes(self) -> int:
        return self._classes_where(lambda char: char.isalnum() or char == "_")

    def classes_of(self, numbers: list[int]) -> Classes:
        return self.doubled(sum(1 << number for number in set(numbers)))

    def classes_of_codes(self, codes: list[int]) -> Classes:
        return self.classes_of(self.classes[self.starts.searchsorted(codes, "right") - 1].tolist())

    def first_of(self, dfa: CharDfa) -> Classes:
        return self.doubled(_bits(self._recast(dfa).targets[START] != 0))

    def allows(self, barred: Restriction, classes: Classes) -> bool:
        """Return whether one of the classes may come next."""
        return classes >> self.n_classes & ~barred != 0

    def lookahead_part(self, barred: Restriction) -> Restriction:
        return self.doubled(barred >> self.n_classes)

    def doubled(self, bits: int) -> Classes:
        return bits | bits << self.n_classes

    def separable(self, barred: Restriction) -> Restriction:
        """Return the part of a restriction that ignored text could get round."""
        return barred & ~next((s for c, s in self._separators if not barred >> c & 1), barred)

    def word_ending(self) -> Lexeme:
        """Return the texts that end in two letters and then go on as a name would."""
        is_letter, in_word = (
            np.array([chars >> c & 1 for c in range(self.n_classes)], np.bool_)
            for chars in (self._letters, self._letters | self.word_chars)
        )
        goes_on = in_word & [bool(self.word_chars >> c & 1) for c in range(self.n_classes)]
        first, second = np.where(is_letter, 2, 1), np.where(is_letter, 3, 1)
        more = np.where(goes_on, 4, second)
        return self.trimmed(np.array([first, first, second, more, more], np.int32), [(4, 0)])

    def _classes_where(self, test: Callable[[str], bool]) -> int:
        """Return a bit for each class with such a character. Past ASCII, a sample tells."""
        codes = [*range(128), *self.starts[self.starts >= 128].tolist()]
        classes = self.classes[self.starts.searchsorted(codes, "right") - 1].tolist()
        found = {c for c, code in zip(classes, codes, strict=True) if test(chr(code))}
        return sum(1 << char for char in found - {0})

    def _word_restriction(self, restrictions: set[Restriction]) -> Restriction:
        """Return what all the restrictions share that keep most letters from following."""
        letters = self.classes[self.starts.searchsorted(_LETTERS, "right") - 1].tolist()
        counts = {
            barred: sum(barred >> letter & 1 for letter in letters) for barred in restrictions
        }
        most = max(counts.values(), default=0)
        shared = (1 << self.n_classes) - 1 if most else 0
        for barred in restrictions:
            shared &= barred if counts[barred] == most else shared
        return shared

    def _recast(self, dfa: CharDfa) -> Table:
        own_classes = dfa.classes.take(dfa.starts[1:].searchsorted(self._samples, "right"))
        return Table(dfa.targets.take(own_classes, axis=1), dfa.accepting)

    def _lexeme(self, terminal: Terminal, is_ignored: bool) -> Lexeme:
        self._quota.check_time("The table of the grammar's terminals")
        targets, accepting = self._recast(terminal.dfa)
        ends = []
        stays_whole = is_ignored or (terminal.greedy and self.has_separator)
        for state in accepting.nonzero()[0].tolist():
            barred = _bits(accepting[targets[state]]) if stays_whole else 0
            if barred and not is_ignored:
                barred = self.separable(barred)
            if lookahead := terminal.lookaheads.get(state):
                barred |= self.doubled(_bits(self._members[lookahead.chars]) | lookahead.end)
            ends.append((state, barred))
        targets[0] = targets[START]  # The dead state's row is free for a start of its own.
        if len({barred for _, barred in ends}) > 1:
            return self.trimmed(targets, ends)
        lexeme = _lexeme_of(targets, ends, {})
        for _, barred in ends[:1]:
            lexeme.openings[barred] = self.doubled(sum([1 << char for char, _ in lexeme.first]))
        return lexeme

    def trimmed(self, targets: Int32s, ends: list[tuple[int, Restriction]]) -> Lexeme:
        """Return the lexeme of a table, less the states that no text leads to."""
        firsts, openings = self._firsts(targets), dict[Restriction, Classes]()
        ends = [(state, barred) for state, barred in ends if firsts[state]]
        for state, barred in ends:
            openings[barred] = openings.get(barred, 0) | self.doubled(firsts[state])
        kept = [0, *(state for state, first in enumerate(firsts) if first and state)]
        numbers = np.zeros(len(targets), np.int32)
        numbers[kept] = np.arange(len(kept))
        ends = [(int(numbers[state]), barred) for state, barred in ends]
        return _lexeme_of(numbers[targets[kept]], ends, openings)

    def _firsts(self, targets: Int32s) -> list[int]:
        """Return, per state, a bit for each class that a text which leads there can start with."""
        firsts, successors = [0] * len(targets), [set(row) - {0} for row in targets.tolist()]
        for char, target in enumerate(targets[0].tolist()):
            firsts[target] |= 1 << char
        pending = sorted(successors[0])
        for i, state in enumerate(pending):
            if not i % 1024:
                self._quota.check_time("The table of the grammar's terminals")
            for target in successors[state]:
                if firsts[state] & ~firsts[target]:
                    firsts[target] |= firsts[state]
                    pending.append(target)
        return firsts


def _lexeme_of(
    targets: Int32s, ends: list[tuple[int, Restriction]], openings: dict[Restriction, Classes]
) -> Lexeme:
    first = [(char, to) for char, to in enumerate(targets[0].tolist()) if to]
    return Lexeme(len(targets), targets, edges_of(targets, 0), first, ends, openings)


def bits_by_row(flags: NDArray[np.bool_]) -> list[int]:
    data, width = np.packbits(flags, axis=1, bitorder="little").tobytes(), -(-flags.shape[1] // 8)
    return [int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width)]


def _bits(flags: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
