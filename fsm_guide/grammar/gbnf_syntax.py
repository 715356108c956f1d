"""llama.cpp's GBNF, with XGrammar's additions. A rule runs on until the next one begins."""

import re
from typing import ClassVar

from fsm_guide.grammar.reader import Reader
from fsm_guide.grammar.rules import (
    CharClass,
    Definition,
    Expression,
    Intersection,
    Name,
    Repetition,
    Rules,
    Text,
)
from fsm_guide.limits import Quota
from fsm_guide.regex.charset import EVERYTHING, from_chars, from_ranges, invert, unite

_NAME = re.compile(r"[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*")
_HEAD = re.compile(rf"({_NAME.pattern})\s*::=")
_NEGATED_GROUP = re.compile(r"\(\s*!(<[^<>\s]+>)\s*\)")
_REGEX = re.compile(r'Regex\(\s*"')
_REGEX_END = re.compile(r"(?:,\s*json_string\s*=\s*(true|false)\s*)?\)")
_UNESCAPED = Repetition(CharClass(invert(unite((0, 32), from_chars('"\\')))), 0, None)


def is_gbnf(source: str) -> bool:
    """Return whether the first statement has GBNF's `::=`."""
    for line in re.finditer(r"\S.*", source):
        if not line[0].startswith(("#", "//")):
            return bool(_HEAD.match(source, line.start()))
    return False


def read_gbnf(source: str, start: str | None, quota: Quota) -> Rules:
    return _GbnfReader(source, quota).read(start)


class _GbnfReader(Reader):
    blanks = re.compile(r"\s+|#.*")
    escapes: ClassVar = dict(zip("abefnrtv0", "\a\b\x1b\f\n\r\t\v\0", strict=True))
    starts = ("root", "start")

    def statement(self) -> None:
        head = self.take_match(_HEAD)
        if not head:
            raise self.expected("a rule such as 'name ::= ...'")
        self.define(head[1], Definition(self.options(), head.start()))
        if self.take("(="):  # XGrammar's hint at what follows the rule. It refuses no text there.
            self.group(")", opener_size=2)

    def at_rule_end(self) -> bool:
        return self.source.startswith("(=", self.at) or bool(_HEAD.match(self.source, self.at))

    def atom(self) -> Expression:
        if self.take('"'):
            return Text(self.quoted())
        if self.take("["):
            return self._class()
        if match := self.take_match(_NEGATED_GROUP):
            return self.text_without(self.named_token(match[1], match.start(1)), match.start())
        if match := self.take_match(_REGEX):
            return self._regex(match.start())
        if self.take("("):
            return self.group(")")
        if self.take("."):
            return CharClass(EVERYTHING)
        if self.peek() == "<":
            return self.token()
        if self.take("!"):
            token = self.token()
            return self.text_without(token, token.at - 1)
        if match := self.take_match(_NAME):
            return Name(match[0], (), match.start())
        raise self.expected("a name, a \"string\", a [class] or '('")

    def other_escape(self, char: str) -> str:
        if char.isalnum():
            raise self.error(f"\\{char} is no escape in GBNF. Write the characters", self.at - 2)
        return char

    def _regex(self, at: int) -> Expression:
        pattern = self.pattern(self.quoted(), "", at)
        if not (end := self.take_match(_REGEX_END)):
            raise self.unsupported("the only option of Regex(...) is json_string", at)
        return Intersection((pattern, _UNESCAPED)) if end[1] == "true" else pattern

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
