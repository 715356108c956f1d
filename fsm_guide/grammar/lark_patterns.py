r"""A Lark grammar's regexes. Lark gives them to Python's `re`, and llguidance to Rust's `regex`.

Both know all of Unicode, where `\d`, `\s` and `\w` here know only ASCII. That allows less, unless a
pattern excludes one of them, as `\S` and `[^\w]` do. In such a pattern, that one is Unicode's.
"""

import re

from fsm_guide.limits import Quota
from fsm_guide.regex.charset import CharSet
from fsm_guide.regex.parser import Wrapper
from fsm_guide.regex.python_syntax import PythonParser
from fsm_guide.regex.rust_syntax import SET_OPERATION, nested_class
from fsm_guide.regex.tree import Node
from fsm_guide.regex.unicode import python_shorthand

# After a "[": what nobody would write for Python, in which classes do not nest.
_ONLY_RUSTS = re.compile(r"(?:[^\\\]]|\\.)*?(?:(?:&&|--|~~)(?:\[|\\[pP])|\[:\^?[a-z]+:\])")
_RUSTS_FLAGS = re.compile(r"[a-z]*(?:[RU]|-[a-z]*[RUu])[-a-zRU]*[:)]")


def parse_terminal(
    pattern: str, quota: Quota, flags: str, for_llguidance: bool
) -> tuple[Node, bool]:
    """Return the tree of a pattern, and whether llguidance might read it otherwise."""
    parser = _TerminalParser(pattern, quota, flags, for_llguidance, set())
    tree = parser.parse()
    if parser.excluded:
        tree = _TerminalParser(pattern, quota, flags, for_llguidance, parser.excluded).parse()
    return tree, parser.may_differ


class _TerminalParser(PythonParser):
    def __init__(
        self, pattern: str, quota: Quota, flags: str, for_llguidance: bool, excluded: set[str]
    ) -> None:
        super().__init__(pattern, quota)
        self.set_global_flags(flags)
        self.excluded, self.may_differ = excluded, False
        self._for_llguidance, self._is_negated = for_llguidance, False

    def escape(self, char: str, in_class: bool) -> int | CharSet:
        if char in ("dsw" if in_class and self._is_negated else "DSW"):
            self.excluded.add(char.lower())
        return super().escape(char, in_class)

    def shorthand(self, letter: str) -> CharSet:
        is_unicode = letter in self.excluded and "a" not in self.flags
        return python_shorthand(letter) if is_unicode else super().shorthand(letter)

    def char_class(self) -> CharSet:
        if SET_OPERATION.match(self.pattern, self.at):
            self.may_differ = True
            if self._for_llguidance or _ONLY_RUSTS.match(self.pattern, self.at):
                if (chars := nested_class(self)) is not None:
                    return chars
        self._is_negated = self.pattern.startswith("^", self.at)
        return super().char_class()

    def group_kind(self) -> Wrapper | None:
        if self.take_match(_RUSTS_FLAGS):
            raise self.unsupported("Rust's flags R, U and -u are not read. For ASCII, write (?a:")
        return super().group_kind()
