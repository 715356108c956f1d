"""A grammar's terminals over one set of character classes, and their follow restrictions.

A text is split into terminals in every way that parses, except where a follow restriction rules
out the next character. One comes from a terminal's lookahead. The other keeps words whole: in a
grammar that ignores text, a terminal does not end in front of a character with which it would
match as well, provided that ignored text could separate the two.
"""

from dataclasses import dataclass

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
    edges: Int32s
    first: list[tuple[int, int]]  # The class and the target of each edge out of its start.
    ends: list[tuple[int, Restriction]]  # The accepting states.
    # What a text can start with, if it is to end with that restriction.
    openings: dict[Restriction, Classes]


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
        kinds = {symbol: (each, symbol not in used) for symbol, each in terminals.items()}
        lexemes = {kind: self._lexeme(*kind) for kind in dict.fromkeys(kinds.values())}
        self.lexemes = {symbol: lexemes[kind] for symbol, kind in kinds.items()}
        self.word = self._word_restriction(
            {barred for s in used & terminals.keys() for barred in self.restrictions(s)}
        )

    def restrictions(self, terminal: int) -> list[Restriction]:
        return list(self.lexemes[terminal].openings)

    def classes_of(self, numbers: list[int]) -> Classes:
        return self._doubled(sum(1 << number for number in set(numbers)))

    def classes_of_codes(self, codes: list[int]) -> Classes:
        return self.classes_of(self.classes[self.starts.searchsorted(codes, "right") - 1].tolist())

    def first_of(self, dfa: CharDfa) -> Classes:
        return self._doubled(_bits(self._recast(dfa).targets[START] != 0))

    def allows(self, barred: Restriction, classes: Classes) -> bool:
        """Return whether one of the classes may come next."""
        return classes >> self.n_classes & ~barred != 0

    def lookahead_part(self, barred: Restriction) -> Restriction:
        return self._doubled(barred >> self.n_classes)

    def _doubled(self, bits: int) -> Classes:
        return bits | bits << self.n_classes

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
        own_classes = dfa.classes[dfa.starts.searchsorted(self._samples, "right") - 1]
        return Table(dfa.targets[:, own_classes], dfa.accepting)

    def _lexeme(self, terminal: Terminal, is_ignored: bool) -> Lexeme:
        self._quota.check_time("The table of the grammar's terminals")
        targets, accepting = self._recast(terminal.dfa)
        ends = []
        for state in np.flatnonzero(accepting).tolist():
            barred = _bits(accepting[targets[state]]) if is_ignored or terminal.greedy else 0
            if not is_ignored:
                barred &= ~next(
                    (stuck for c, stuck in self._separators if not barred >> c & 1), barred
                )
            if lookahead := terminal.lookaheads.get(state):
                barred |= self._doubled(_bits(self._members[lookahead.chars]) | lookahead.end)
            ends.append((state, barred))
        targets[0] = targets[START]  # The dead state's row is free for a start of its own.
        edges = edges_of(targets, 0)
        first = [(char, to) for _, char, to in edges[: np.count_nonzero(targets[0])].tolist()]
        restrictions = dict.fromkeys(barred for _, barred in ends)
        if len(restrictions) == 1:
            openings = dict.fromkeys(restrictions, self.classes_of([char for char, _ in first]))
        else:
            openings, firsts = dict.fromkeys(restrictions, 0), self._firsts(targets)
            for state, barred in ends:
                openings[barred] |= self._doubled(firsts[state])
            openings = {barred: classes for barred, classes in openings.items() if classes}
        return Lexeme(len(accepting), edges, first, ends, openings)

    def _firsts(self, targets: Int32s) -> list[int]:
        """Return, per state, a bit for each class that a text which leads there can start with."""
        firsts, successors = [0] * len(targets), [set(row) - {0} for row in targets.tolist()]
        for char, target in enumerate(targets[START].tolist()):
            firsts[target] |= 1 << char
        pending = sorted(successors[START])
        for i, state in enumerate(pending):
            if not i % 1024:
                self._quota.check_time("The table of the grammar's terminals")
            for target in successors[state]:
                if firsts[state] & ~firsts[target]:
                    firsts[target] |= firsts[state]
                    pending.append(target)
        return firsts


def _bits(flags: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")
