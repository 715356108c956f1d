"""llama.cpp's GBNF, with XGrammar's additions. A rule runs on until the next one begins."""

import re
from typing import Any, ClassVar

from fsm_guide.grammar.macros import MACROS, Call
from fsm_guide.grammar.reader import Attributes, Reader
from fsm_guide.grammar.rules import (
    ANY_CHAR,
    CharClass,
    Definition,
    Expression,
    Name,
    Rules,
    Text,
)
from fsm_guide.limits import Quota
from fsm_guide.regex.charset import from_ranges, invert

_NAME = re.compile(r"[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*")
_ATTRIBUTES = r'\[ *[a-z_]+(?:[^]\n"]|"(?:[^"\\\n]|\\.)*")*\]'
_HEAD = re.compile(rf"({_NAME.pattern})(?=(?:{_ATTRIBUTES})?\s*::=)")
_NEGATED = re.compile(r"!(<[^<>\s]+>)|\(\s*!(<[^<>\s]+>)\s*\)")
_MACRO = re.compile(rf"({'|'.join(MACROS)})\(")
_OPTION = re.compile(r"([a-z_]+)\s*=")


def is_gbnf(source: str) -> bool:
    """Return whether the first statement has GBNF's `::=`."""
    for line in re.finditer(r"\S.*", source):
        if not line[0].startswith(("#", "//")):
            return bool(_HEAD.match(source, line.start()))
    return False


def read_gbnf(source: str, start: str | None, quota: Quota) -> Rules:
    rules = _GbnfReader(source, quota).read(start)
    rules.has_terminals = False
    return rules


class _GbnfReader(Reader):
    blanks = re.compile(r"\s+|#.*")
    escapes: ClassVar = dict(zip("abefnrtv0", "\a\b\x1b\f\n\r\t\v\0", strict=True))
    starts = ("root", "start")

    def statement(self) -> None:
        head = self.take_match(_HEAD)
        if not head:
            raise self.expected("a rule such as 'name ::= ...'")
        attributes = self.attributes() if self.take("[") else Attributes()
        self.expect("::=")
        body = attributes.applied(self.options(), ends_rivals=False)
        self.define(head[1], Definition(body, head.start()))
        if self.take("(="):  # XGrammar's hint at what follows the rule. It refuses no text there.
            self.group(")", opener_size=2)

    def at_rule_end(self) -> bool:
        return self.source.startswith("(=", self.at) or bool(_HEAD.match(self.source, self.at))

    def atom(self) -> Expression:
        if self.take('"'):
            return Text(self.quoted())
        if self.take("["):
            return self._class()
        if match := self.take_match(_NEGATED):
            at = match.start()
            return self.negated(self.named_token(match[1] or match[2], at), at)
        if match := self.take_match(_MACRO):
            return self._macro(match[1], match.start())
        if self.take("("):
            return self.group(")")
        if self.take("."):
            return ANY_CHAR
        if self.peek() == "<":
            return self.token()
        if match := self.take_match(_NAME):
            return Name(match[0], (), match.start())
        raise self.expected("a name, a \"string\", a [class] or '('")

    def other_escape(self, char: str) -> str:
        if char.isalnum():
            raise self.error(f"\\{char} is no escape in GBNF. Write the characters", self.at - 2)
        return char

    def _macro(self, name: str, at: int) -> Expression:
        listed, named = [], {}
        while not self.take(")"):
            if option := self.take_match(_OPTION):
                named[option[1]] = self._argument()
            else:
                listed.append(self._argument())
            if self.peek() != ")":
                self.expect(",")
        return Call(self, name, at, listed, named).expression()

    def _argument(self, may_be_list: bool = True) -> Any:
        if may_be_list and self.take("("):
            items = []
            while not self.take(")"):
                items.append(self._argument(False))
                if self.peek() != ")":
                    self.expect(",")
            return items
        if self.take('"'):
            return self.quoted()
        if self.peek().isdigit():
            return self.count()
        if not (match := self.take_match(_NAME)):
            raise self.expected('a "string", a number, true, false or a rule\'s name')
        return {"true": True, "false": False}.get(match[0], Name(match[0], (), match.start()))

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
