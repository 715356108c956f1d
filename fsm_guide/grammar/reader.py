"""What the readers of Lark and GBNF have in common: expressions, repeats and tokens."""

import re
import string
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from fsm_guide.errors import ConstraintError, LimitError, UnsupportedError
from fsm_guide.grammar.rules import (
    ANY_CHAR,
    EMPTY_TEXT,
    Capped,
    Definition,
    Expression,
    Intersection,
    Name,
    Options,
    OtherToken,
    Pattern,
    Repetition,
    Rules,
    Sequence,
    Shortest,
    Text,
    TextWithout,
    Token,
)
from fsm_guide.limits import Quota
from fsm_guide.regex.charset import CODE_POINTS
from fsm_guide.regex.python_syntax import at_text_end, parse_python
from fsm_guide.regex.tree import Node

Bounds = tuple[int, int | None]

_SIMPLE_REPEATS: dict[str, Bounds] = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_NO_BLANKS = frozenset(string.ascii_letters + '"|()[]:*+?')
_COUNTS = re.compile(r"\{ *(?=[0-9,])([0-9]{0,18}) *(?:(,) *(?:-1|([0-9]{0,18})) *)?\}")
_COUNT = re.compile(r"[0-9]{1,18}")
_ATTRIBUTE = re.compile(r"[a-z_]+")
_CAPTURE = re.compile(r"capture\w*|stop_capture")
_TOKEN = re.compile(r"<[^<>\s]+>")
_ID_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_PLAIN_STRING = re.compile(r'"([^"\\\n\ud800-\udfff]*)"')
# Most items: a string or a name, where what comes next shows that nothing more belongs to it.
_SIMPLE_ITEM = re.compile(
    rf'[ \t]*(?:{_PLAIN_STRING.pattern}|([A-Za-z][A-Za-z0-9_]*))(?: *(?=[|)])| +(?=["A-Za-z(]))'
)
_HEX = re.compile(r"x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}")


@dataclass(slots=True)
class Attributes:
    """What stands in square brackets after a rule's name."""

    ending: Expression | None = None  # If the rule is lazy: the suffix or the stop, if any.
    is_stop: bool = False
    max_chars: int | None = None
    max_tokens: tuple[int, int] | None = None  # With its offset in the source.

    def applied(self, body: Expression, ends_rivals: bool) -> Expression:
        if self.max_chars is not None:
            body = Intersection((body, Repetition(ANY_CHAR, 0, self.max_chars)))
        if self.ending is not None:
            body = Shortest(Sequence((body, self.ending)), ends_rivals)
        return body if self.max_tokens is None else Capped(body, *self.max_tokens)


class Reader(ABC):
    """Reads one grammar by recursive descent."""

    blanks: ClassVar[re.Pattern[str]]  # One stretch of what may stand between two items.
    escapes: ClassVar[dict[str, str]]  # What a character means after a backslash.
    starts: ClassVar[tuple[str, ...]]  # The first of these that is defined is the start rule.

    def __init__(self, source: str, quota: Quota) -> None:
        self.rules = Rules(source, self.starts[0])
        self.source = source
        self.quota = quota
        self.at = 0
        self._peeked_at, self._peeked = -1, ""
        self.depth = 0  # Of groups, repeats and templates.
        self.n_open = 0  # Brackets that are still to be closed.

    @abstractmethod
    def statement(self) -> None:
        """Read one definition or directive."""

    @abstractmethod
    def at_rule_end(self) -> bool:
        """Return whether the definition being read ends here."""

    @abstractmethod
    def atom(self) -> Expression:
        """Read what a repeat can apply to."""

    @abstractmethod
    def other_escape(self, char: str) -> str:
        """Return the meaning of a backslash and a `char` that is not among the `escapes`."""

    def read(self, start: str | None) -> Rules:
        while self.peek():
            self.quota.check_time("Reading the grammar")
            if not self.take("\n"):
                self.statement()
        defined = (name for name in self.starts if name in self.rules.definitions)
        self.rules.start = start or next(defined, self.rules.start)
        return self.rules

    def error(self, problem: str, at: int | None = None) -> ConstraintError:
        return self.rules.error(self.at if at is None else at, problem)

    def unsupported(self, problem: str, at: int) -> ConstraintError:
        return self.rules.error(at, problem, UnsupportedError)

    def expected(self, what: str) -> ConstraintError:
        self.peek()
        rest = self.source[self.at : self.at + 20].partition("\n")[0]
        return self.error(f"expected {what}, not {repr(rest) if rest else 'the end of the line'}")

    def peek(self) -> str:
        """Skip blanks, and return the next character; "" at the end."""
        if self.at != self._peeked_at:
            while (char := self.source[self.at : self.at + 1]) not in _NO_BLANKS:
                if not (blank := self.blanks.match(self.source, self.at)):
                    break
                self.at = blank.end()
            self._peeked_at, self._peeked = self.at, char
        return self._peeked

    def take(self, text: str) -> bool:
        if self.peek() == text[0] and self.source.startswith(text, self.at):
            self.at += len(text)
            return True
        return False

    def take_match(self, expected: re.Pattern[str]) -> re.Match[str] | None:
        self.peek()
        if match := expected.match(self.source, self.at):
            self.at = match.end()
        return match

    def define(self, name: str, definition: Definition) -> None:
        if self.rules.definitions.setdefault(name, definition).at != definition.at:
            raise self.error(f"{name!r} is defined twice. Join the two with '|'", definition.at)

    def expect(self, text: str) -> None:
        if not self.take(text):
            raise self.expected(repr(text))

    def count(self) -> int:
        if not (match := self.take_match(_COUNT)):
            raise self.expected("a number")
        return int(match[0])

    def attributes(self) -> Attributes:
        """Read the rest of a rule's attributes, whose bracket has just been taken."""
        found = Attributes()
        while match := self.take_match(_ATTRIBUTE):
            name = match[0]
            if name == "lazy":
                found.ending = found.ending or EMPTY_TEXT
            elif name in ("suffix", "stop"):
                self.expect("=")
                if (ending := self.atom()) != Text(""):  # An empty one stands for the text's end.
                    found.ending, found.is_stop = ending, name == "stop"
            elif name == "max_chars":
                self.expect("=")
                found.max_chars = self.count()
            elif name == "max_tokens":
                self.expect("=")
                found.max_tokens = self.count(), match.start()
            elif not _CAPTURE.fullmatch(name):
                raise self.unsupported(
                    f"the attribute {name!r:.40} cannot be enforced. A rule's attributes are lazy, "
                    "suffix, stop, max_tokens, max_chars and capture",
                    match.start(),
                )
            elif self.take("=") and not self.take_match(_COUNT):
                self.atom()
            if not self.take(","):
                self.expect("]")
                return found
        raise self.expected("an attribute such as lazy")

    def options(self) -> Expression:
        parts = [self.sequence()]
        while self.take("|"):
            parts.append(self.sequence())
        return parts[0] if len(parts) == 1 else Options(tuple(parts))

    def sequence(self) -> Expression:
        parts: list[Expression] = []
        while True:
            self.quota.check_time("Reading the grammar")
            if simple := _SIMPLE_ITEM.match(self.source, self.at):
                (text, name), self.at = simple.groups(), simple.end()
                parts.append(Name(name, (), simple.start(2)) if name else Text(text))
                if self.source[self.at] in "|)":
                    break
                continue
            if self.peek() in ("", "|", ")", "]", "&") or self.at_rule_end():
                break
            part, depth = self.atom(), self.depth
            while bounds := self.repeat():
                self.descend()
                part = Repetition(part, *bounds)
            parts.append(part)
            self.depth = depth
        return parts[0] if len(parts) == 1 else Sequence(tuple(parts))

    def group(self, closer: str, opener_size: int = 1) -> Expression:
        """Read the rest of a group whose bracket has just been taken."""
        opened = self.at - opener_size
        self.descend()
        self.n_open += 1
        body = self.options()
        if not self.take(closer):
            raise self.error(f"this {self.source[opened]!r} is never closed", opened)
        self.depth -= 1
        self.n_open -= 1
        return body

    def descend(self) -> None:
        self.depth += 1
        if self.depth > self.quota.limits.max_depth:
            limit = self.quota.exceeded("max_depth", "the nesting of this expression")
            raise self.rules.error(self.at - 1, limit.message, LimitError)

    def repeat(self) -> Bounds | None:
        if bounds := _SIMPLE_REPEATS.get(char := self.peek()):
            self.at += 1
            return bounds
        if char == "{" and (match := self.take_match(_COUNTS)):
            low, comma, high = match.groups()
            return self.bounds(low or "0", high if comma else low, match.start())
        return None

    def bounds(self, low: str, high: str | None, at: int) -> Bounds:
        if high and int(high) < int(low):
            raise self.error("the repeat's minimum is above its maximum", at)
        return int(low), int(high) if high else None

    def token(self) -> Expression:
        match = self.take_match(_TOKEN)
        if not match:
            raise self.expected("a token such as <|end|> or <[7]>")
        name, at = match[0], match.start()
        if name == "<[*]>":
            return OtherToken(None, at)
        if name.startswith("<[^"):
            return self.negated(self.named_token(name.replace("^", "", 1), at), at)
        return self.named_token(name, at)

    def named_token(self, name: str, at: int) -> Token:
        if not (name.startswith("<[") and name.endswith("]>")):
            return Token(name, (), at)
        spans = [_ID_RANGE.fullmatch(span) for span in name[2:-2].split(",")]
        if not all(spans):
            return Token(name[1:-1], (), at)  # A name in square brackets, such as [INST].
        ranges = tuple((int(span[1]), int(span[2] or span[1])) for span in spans if span)
        if any(high < low for low, high in ranges):
            raise self.error("a range of token ids is backwards", at)
        return Token(name, ranges, at)

    def negated(self, token: Token, at: int) -> Expression:
        """Read what follows a negated token. With `*` or `+` it is a text, however it is split."""
        if self.peek() in ("*", "+"):
            return TextWithout(token, may_be_empty=self.repeat() == (0, None))
        return OtherToken(token, at)

    def pattern(self, source: str, flags: str, at: int) -> Pattern:
        try:
            tree = at_text_end(self.tree_of(source, flags))
        except ConstraintError as error:
            raise self.rules.error(at, error.message, type(error)) from None
        return Pattern(f"/{source}/{flags}", tree)

    def tree_of(self, source: str, flags: str) -> Node:
        return parse_python(source, self.quota, flags)

    def quoted(self) -> str:
        """Read the rest of a string whose quote has just been taken."""
        opened, chars = self.at - 1, []
        if plain := _PLAIN_STRING.match(self.source, opened):
            self.at = plain.end()
            return plain[1]
        while not self.source.startswith(self.source[opened], self.at):
            chars.append(self.char(opened))
        self.at += 1
        # JSON writers escape a character past U+FFFF as two surrogates.
        return "".join(chars).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")

    def char(self, opened: int) -> str:
        """Read one character or escape of the string or class that starts at `opened`."""
        if not self.at % 4096:
            self.quota.check_time("Reading the grammar")
        char = self.source[self.at : self.at + 1]
        if char in ("", "\n"):
            raise self.error(f"this {self.source[opened]!r} is not closed on its line", opened)
        self.at += 1
        if char != "\\":
            return char
        if match := _HEX.match(self.source, self.at):
            if (code := int(match[0][1:], 16)) >= CODE_POINTS:
                raise self.error("the last code point is \\U0010FFFF", self.at - 1)
            self.at = match.end()
            return chr(code)
        char = self.source[self.at : self.at + 1]
        if char in ("", "\n", "x", "u", "U"):
            raise self.error("this escape is incomplete", self.at - 1)
        self.at += 1
        return self.escapes.get(char) or self.other_escape(char)
