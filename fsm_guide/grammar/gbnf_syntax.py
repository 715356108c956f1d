"""The syntax of llama.cpp's GBNF. A rule runs on until the next one begins."""

import re
from typing import ClassVar

from fsm_guide.grammar.reader import Reader
from fsm_guide.grammar.rules import (
    CharClass,
    Definition,
    Expression,
    Name,
    Rules,
    Text,
    TextWithout,
)
from fsm_guide.limits import Allowance
from fsm_guide.text.charset import EVERYTHING, from_ranges, invert

_NAME = re.compile(r"[A-Za-z0-9_-]+")
_HEAD = re.compile(r"([A-Za-z0-9_-]+)\s*::=")


def is_gbnf(source: str) -> bool:
    """Return whether the first statement has GBNF's `::=`."""
    for line in re.finditer(r"\S.*", source):
        if not line[0].startswith(("#", "//")):
            return bool(_HEAD.match(source, line.start()))
    return False


def read_gbnf(source: str, start: str | None, allowance: Allowance) -> Rules:
    return _GbnfReader(source, start or "root", allowance).read()


class _GbnfReader(Reader):
    blanks = re.compile(r"\s+|#.*")
    escapes: ClassVar = dict(zip("abefnrtv0", "\a\b\x1b\f\n\r\t\v\0", strict=True))

    def statement(self) -> None:
        head = self.take_match(_HEAD)
        if not head:
            raise self.expected("a rule such as 'name ::= ...'")
        self.define(head[1], Definition(self.options(), head.start()))

    def at_rule_end(self) -> bool:
        return bool(_HEAD.match(self.source, self.at))

    def atom(self) -> Expression:
        if self.take('"'):
            return Text(self.quoted())
        if self.take("["):
            return self._class()
        if self.take("(="):
            raise self.unsupported("lookahead cannot be enforced. Remove it", self.at - 2)
        if self.take("("):
            return self.group(")")
        if self.take("."):
            return CharClass(EVERYTHING)
        if self.peek() == "<":
            return self.token()
        if self.take("!"):
            token = self.token()
            if not self.take("*"):
                raise self.unsupported("a negated token must be repeated with '*'", token.at - 1)
            return TextWithout(token)
        if match := self.take_match(_NAME):
            return Name(match[0], (), match.start())
        raise self.expected("a name, a \"string\", a [class] or '('")

    def other_escape(self, char: str) -> str:
        if char.isalnum():
            raise self.error(f"\\{char} is no escape in GBNF. Write the characters", self.at - 2)
        return char

    def _class(self) -> CharClass:
        source, opened = self.source, self.at - 1
        negated = source.startswith("^", self.at)
        self.at += negated
        ranges = []
        while not source.startswith("]", self.at):
            low = high = self.char(opened)
            if source.startswith("-", self.at) and not source.startswith("-]", self.at):
                self.at += 1
                high = self.char(opened)
            if high < low:
                raise self.error(f"the range {low!r}-{high!r} is backwards", opened)
            ranges.append((ord(low), ord(high) + 1))
        self.at += 1
        chars = from_ranges(ranges)
        return CharClass(invert(chars) if negated else chars)
