"""The syntax of Rust's `regex`, by which Pydantic reads a pattern, where it is not Python's."""

import functools
import re

from fsm_guide.limits import Quota
from fsm_guide.regex.charset import CharSet, invert
from fsm_guide.regex.python_syntax import PythonParser
from fsm_guide.regex.tree import Assertion, Node, Position, word_boundary
from fsm_guide.regex.unicode import fold_case, rust_class

SET_OPERATION = re.compile(r"\^?\]?(?:[^\\\]]|\\.)*?(?:\[|&&|--|~~)", re.DOTALL)  # After a "[".
_HALF_BOUNDARY = re.compile(r"[<>]|b\{[a-z]")


def parse_rust(pattern: str, quota: Quota) -> Node:
    return _RustParser(pattern, quota).parse()


@functools.cache
def _boundary(negated: bool) -> Assertion:
    return word_boundary(rust_class(r"\w") or (), negated)


class _RustParser(PythonParser):
    def special(self, char: str) -> Node:
        return Position.END if char == "$" and "m" not in self.flags else super().special(char)

    def boundary(self, char: str) -> Node | None:
        if _HALF_BOUNDARY.match(self.pattern, self.at - 1):
            raise self.unsupported("one side of a word's boundary cannot be named. Write \\b")
        return _boundary(char == "B") if char in "bB" else super().boundary(char)

    def shorthand(self, letter: str) -> CharSet:
        return self._ask(f"\\{letter}")

    def named_class(self, name: str, negated: bool) -> CharSet:
        chars = self._ask(f"\\p{{{name}}}")
        return invert(chars) if negated else chars

    def fold(self, chars: CharSet) -> CharSet:
        return fold_case(chars, "ecma")

    def char_class(self) -> CharSet:
        if not SET_OPERATION.match(self.pattern, self.at):
            return super().char_class()
        if (chars := nested_class(self)) is None:
            raise self.malformed("this is no class in Rust's syntax")
        return chars

    def _ask(self, text: str) -> CharSet:
        if (chars := _class_of(self, text)) is None:
            raise self.malformed(f"{text:.40} is no class in Rust's syntax")
        return chars


def nested_class(parser: PythonParser) -> CharSet | None:
    """Read what follows a "[" as Rust does. If it is no class there, read nothing."""
    end = parser.at
    while end := parser.pattern.find("]", end) + 1:
        if (chars := _class_of(parser, parser.pattern[parser.item_at : end])) is not None:
            parser.at = end
            return chars
    return None


def _class_of(parser: PythonParser, text: str) -> CharSet | None:
    parser.quota.check_time("Reading the pattern")
    flags = "".join(sorted(parser.flags & {"i", "x"}))
    return rust_class(f"(?{flags}:{text})" if flags else text)
