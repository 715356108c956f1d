"""A grammar whose rules and terminals are numbered, and whose rules are machines."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fsm_guide.grammar.machine import Machine
from fsm_guide.grammar.rules import Embedded
from fsm_guide.regex.charset import CODE_POINTS, CharSet, from_ranges
from fsm_guide.regex.dfa import CharDfa
from fsm_guide.regex.loops import CountedLoop

ROOT = 0  # The rule that stands for the whole text. No rule uses it.
# Roughly: past ASCII, nearly every character counts as one.
LETTERS = from_ranges([(ord("A"), ord("Z") + 1), (ord("a"), ord("z") + 1), (0xC0, CODE_POINTS)])


class NegativeLookahead(NamedTuple):
    """What may not come right after a terminal."""

    chars: CharSet
    end: bool = False  # The end of the text, or a special token.


class Role(enum.Enum):
    """How a terminal competes with others."""

    PATTERN = enum.auto()  # As a name, a number or a string.
    KEYWORD = enum.auto()  # Its letters, if it has any, are all spelt out.
    RESERVED = enum.auto()  # And it is preferred to a name with the same text.
    PIECE = enum.auto()  # It is only a part of a terminal.


@dataclass(slots=True, eq=False)
class Terminal:
    """As a symbol it takes at least one character, even if `dfa` accepts the empty text."""

    dfa: CharDfa
    greedy: bool  # False where it stands for several terminals of the source.
    lookaheads: Mapping[int, NegativeLookahead] = field(default_factory=dict)  # By accepting state.
    role: Role = Role.PATTERN


class Counted(NamedTuple):
    """A counted loop, and then a closer."""

    loop: CountedLoop
    closer: CharDfa | None  # Without one, the whole text ends here, unless `in_tokens`.
    in_tokens: bool = False  # Then the guide counts tokens, as `automaton/caps.py` describes.


@dataclass(slots=True)
class Network:
    """A grammar's symbols, each in one of the first five tables."""

    rules: dict[int, Machine] = field(default_factory=dict)
    terminals: dict[int, Terminal] = field(default_factory=dict)
    tokens: dict[int, tuple[list[int], int]] = field(default_factory=dict)  # Special ids; offset.
    embedded: dict[int, Embedded] = field(default_factory=dict)
    counts: dict[int, Counted] = field(default_factory=dict)
    ignored: list[int] = field(default_factory=list)  # Terminals.
    ignores_once: bool = False
    ignores_first: bool = True
    ignores_last: bool = True
    keeps_all_matches: bool = False  # As llguidance's lexer does, which also never goes back.
    lazy: set[int] = field(default_factory=set)  # Terminals and counts that end their rivals.
    brackets: set[int] = field(default_factory=set)  # Rules that open and close with a delimiter.
    # With indentation: the terminals that stand inside brackets, and what is ignored before them.
    in_brackets: set[int] = field(default_factory=set)
    ignored_in_brackets: list[int] = field(default_factory=list)
    tight: set[int] = field(default_factory=set)  # Nothing is ignored after these symbols.
    callees: dict[int, int] = field(default_factory=dict)  # A shared terminal -> the rule of it.
    whole: set[int] = field(default_factory=set)  # Those rules.
    names: dict[str, int] = field(default_factory=dict)  # Of the terminals.
    literals: dict[int, str] = field(default_factory=dict)  # The terminals that are one string.
    offsets: dict[int, int] = field(default_factory=dict)  # Where in the source each rule is.
    n_symbols: int = ROOT + 1

    def new_symbol(self) -> int:
        self.n_symbols += 1
        return self.n_symbols - 1
