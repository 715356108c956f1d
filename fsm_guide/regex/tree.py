"""The syntax tree of a regular language. Nodes are never changed, and may be shared.

They are not frozen only because that would make them three times as slow to build.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass

from fsm_guide.regex.charset import EVERYTHING, CharSet, invert
from fsm_guide.regex.dfa import CharDfa


@dataclass(slots=True, eq=False)
class Chars:
    """One character out of a set."""

    chars: CharSet


@dataclass(slots=True, eq=False)
class Concat:
    """Each part in turn; with no parts, the empty string."""

    parts: tuple[Node, ...]


@dataclass(slots=True, eq=False)
class Either:
    """Any one of the options; with no options, nothing."""

    options: tuple[Node, ...]


@dataclass(slots=True, eq=False)
class Repeat:
    """`part`, from `minimum` to `maximum` times; None is no bound, else `minimum <= maximum`."""

    part: Node
    minimum: int
    maximum: int | None
    lazy: bool = False  # It matches the same texts, but a lexer ends such a match early.


class Position(enum.Enum):
    """A place in the text. It matches no character."""

    START = enum.auto()
    END = enum.auto()
    HERE = enum.auto()  # Where the innermost enclosing `Assertion` stands.


@dataclass(slots=True, eq=False)
class Assertion:
    """Matches no character, where `context` matches around it (or, if negated, does not).

    Every path through `context` passes `Position.HERE` exactly once.
    """

    context: Node
    negated: bool = False


@dataclass(slots=True, eq=False)
class Automaton:
    """What `dfa` accepts."""

    dfa: CharDfa


@dataclass(slots=True, eq=False)
class Marker(Chars):
    """One symbol beyond all characters, which stands for a part that is compiled apart."""

    chars: CharSet = ()


Node = Chars | Concat | Either | Repeat | Position | Assertion | Automaton

EMPTY = Concat(())
ANY_CHAR = Chars(EVERYTHING)
_ASCII = {chr(code): Chars((code, code + 1)) for code in range(128)}


def literal(text: str) -> Node:
    chars = [_ASCII.get(char) or Chars((ord(char), ord(char) + 1)) for char in text]
    return chars[0] if len(chars) == 1 else Concat(tuple(chars))


def children_of(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Repeat):
        return (node.part,)
    return (
        node.parts if isinstance(node, Concat) else node.options if isinstance(node, Either) else ()
    )


def widths(node: Node, known: dict[Node, tuple[float, float]]) -> tuple[float, float]:
    """Return the greatest and the least length of a match. `known` keeps those of shared nodes."""
    if node not in known:
        spans = [widths(child, known) for child in children_of(node)]
        most: float = math.inf if isinstance(node, Automaton) else isinstance(node, Chars)
        least: float = isinstance(node, Chars)
        if isinstance(node, Repeat) and node.maximum != 0:
            most, least = spans[0]
            most, least = most and most * float(node.maximum or math.inf), least * node.minimum
        elif isinstance(node, Concat | Either) and spans:
            mosts, leasts = zip(*spans, strict=True)
            is_sum = isinstance(node, Concat)
            most, least = (sum(mosts), sum(leasts)) if is_sum else (max(mosts), min(leasts))
        known[node] = most, least
    return known[node]


def concat(parts: Sequence[Node]) -> Node:
    """Like `Concat`, but flat."""
    flat: list[Node] = []
    for part in parts:
        if isinstance(part, Concat):
            flat += part.parts
        else:
            flat.append(part)
    return flat[0] if len(flat) == 1 else Concat(tuple(flat))


def either(options: Sequence[Node]) -> Node:
    return options[0] if len(options) == 1 else Either(tuple(options))


def lookahead(part: Node, negated: bool = False) -> Assertion:
    return Assertion(concat((Position.HERE, part)), negated)


def lookbehind(part: Node, negated: bool = False) -> Assertion:
    return Assertion(concat((part, Position.HERE)), negated)


def word_boundary(word: CharSet, negated: bool) -> Assertion:
    inside, outside = Chars(word), Chars(invert(word))
    opening = Concat((Either((Position.START, outside)), Position.HERE, inside))
    closing = Concat((inside, Position.HERE, Either((Position.END, outside))))
    return Assertion(Either((opening, closing)), negated)
