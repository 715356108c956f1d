"""A grammar as it was written, whatever its syntax.

Expressions are equal if they read alike. They are never changed, but frozen ones are slow to make.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from fsm_guide.errors import ConstraintError
from fsm_guide.regex.charset import EVERYTHING, CharSet
from fsm_guide.regex.tree import Node

INDENT, DEDENT = "_INDENT", "_DEDENT"  # The terminals that may be declared.


@dataclass(slots=True, unsafe_hash=True)
class Text:
    value: str
    caseless: bool = False


@dataclass(slots=True, unsafe_hash=True)
class CharClass:
    chars: CharSet


@dataclass(slots=True, unsafe_hash=True)
class Pattern:
    source: str  # With its slashes and flags.
    tree: Node = field(compare=False)


@dataclass(slots=True, unsafe_hash=True)
class Name:
    """A use of a rule or a terminal; with arguments, of a template."""

    name: str
    arguments: tuple[Expression, ...] = ()
    at: int = field(default=0, compare=False)  # Here and below: an offset in the source.


@dataclass(slots=True, unsafe_hash=True)
class Token:
    """One token of the vocabulary: the one called `name`, or else one within the `id_ranges`."""

    name: str
    id_ranges: tuple[tuple[int, int], ...] = ()  # Both ends are included.
    at: int = field(default=0, compare=False)


@dataclass(slots=True, unsafe_hash=True)
class SpecialToken:
    """The special token of that name, if the vocabulary has one and it is no EOS."""

    name: str
    at: int = field(default=0, compare=False)


@dataclass(slots=True, unsafe_hash=True)
class OtherToken:
    """Any one token but EOS and `token`."""

    token: Token | None
    at: int = field(default=0, compare=False)


@dataclass(slots=True, unsafe_hash=True)
class TextWithout:
    """Any text in which a token does not occur."""

    token: Token
    may_be_empty: bool = True


@dataclass(slots=True, unsafe_hash=True)
class Json:
    schema: str
    at: int = field(default=0, compare=False)


@dataclass(slots=True, unsafe_hash=True)
class Nested:
    """A grammar in Lark, with names and ignored text of its own."""

    source: str
    at: int = field(default=0, compare=False)


@dataclass(slots=True, unsafe_hash=True)
class Formula:
    """A function of a parametric rule's number. At the start of a sequence it is a condition."""

    function: str
    arguments: tuple[int | Formula, ...]


@dataclass(slots=True, unsafe_hash=True)
class Sequence:
    parts: tuple[Expression, ...]


@dataclass(slots=True, unsafe_hash=True)
class Options:
    parts: tuple[Expression, ...]


@dataclass(slots=True, unsafe_hash=True)
class Repetition:
    part: Expression
    minimum: int
    maximum: int | None


@dataclass(slots=True, unsafe_hash=True)
class Shortest:
    """A terminal that ends as soon as `part` has matched."""

    part: Expression
    ends_rivals: bool = True


@dataclass(slots=True, unsafe_hash=True)
class Capped:
    """A terminal that matches what `part` does, within so many tokens."""

    part: Expression
    max_tokens: int
    at: int = field(default=0, compare=False)


@dataclass(slots=True, unsafe_hash=True)
class Intersection:
    """A terminal that matches what all of its parts do."""

    parts: tuple[Expression, ...]


@dataclass(slots=True, unsafe_hash=True)
class Complement:
    """A terminal that matches what `part` does not."""

    part: Expression


Embedded = Json | Nested | OtherToken  # These are built apart, and called.
Leaf = Text | CharClass | Pattern | Name | Token | SpecialToken | TextWithout | Formula | Embedded
Expression = Leaf | Sequence | Options | Repetition | Shortest | Capped | Intersection | Complement

_GROUPS = (Sequence, Options, Intersection)
_WRAPPERS = (Repetition, Shortest, Capped, Complement)

EMPTY_TEXT, NOTHING = Sequence(()), Options(())
ANY_CHAR = CharClass(EVERYTHING)
ANY_TEXT = Repetition(ANY_CHAR, 0, None)


@dataclass(slots=True, unsafe_hash=True)
class Definition:
    body: Expression
    at: int
    is_terminal: bool = False  # Nothing is ignored inside a terminal, and it uses no rule.
    parameters: tuple[str, ...] = ()
    priority: int = 0


@dataclass(slots=True)
class Rules:
    source: str
    start: str
    definitions: dict[str, Definition] = field(default_factory=dict)
    ignored: dict[int, Expression] = field(default_factory=dict)  # By offset.
    declared: dict[str, int] = field(default_factory=dict)  # Each name's `%declare`.
    narrowed: dict[int, str] = field(default_factory=dict)  # By offset: what is left out there.
    dropped: str | None = None  # The warning, if a rule derives nothing and is left out.
    ignores_once: bool = False  # Then a gap between two terminals is one ignored text at most.
    ignores_first: bool = True  # Before the first terminal,
    ignores_last: bool = True  # and where no further one can come.
    has_terminals: bool = True  # If not, whatever a rule's attributes apply to may use rules.
    for_llguidance: bool = False  # It has syntax that Lark itself does not read.

    def error(
        self, at: int, problem: str, kind: type[ConstraintError] = ConstraintError
    ) -> ConstraintError:
        return kind(f"Grammar error at {self.line_and_column(at)}: {problem.rstrip('.')}.")

    def line_and_column(self, at: int) -> str:
        return "line {}, column {}".format(*self.place(at))

    def place(self, at: int) -> tuple[int, int]:
        return self.source.count("\n", 0, at) + 1, at - self.source.rfind("\n", 0, at)


def leaves(expression: Expression) -> Iterator[Leaf]:
    """Yield the leaves from left to right, those in a template's arguments too."""
    pending = [expression]
    while pending:
        item = pending.pop()
        if isinstance(item, Text):
            yield item
        elif isinstance(item, Name):
            yield item
            pending += item.arguments[::-1]
        elif isinstance(item, _GROUPS):
            pending += item.parts[::-1]
        elif isinstance(item, _WRAPPERS):
            pending.append(item.part)
        else:
            yield item
