"""What the parsers of Python's and ECMA-262's regular expressions have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from fsm_guide.errors import ConstraintError, UnsupportedError
from fsm_guide.limits import Quota
from fsm_guide.regex.charset import CharSet, from_chars, from_ranges, invert, ranges_of, unite
from fsm_guide.regex.tree import Chars, Node, Repeat, concat, either, lookahead, lookbehind

DIGITS: CharSet = (ord("0"), ord("9") + 1)
WORD = unite(DIGITS, from_chars("_"), (ord("A"), ord("Z") + 1), (ord("a"), ord("z") + 1))
CONTROL_ESCAPES = {"f": 12, "n": 10, "r": 13, "t": 9, "v": 11}
POSIX_CLASS = re.compile(  # A class that holds one, from after its "[".
    r"(?:[^\\\]]|\\.)*?\[:\^?(?:alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space"
    r"|upper|word|xdigit):\]",
    re.DOTALL,
)

Wrapper = Callable[[Node], Node]

_LOOKAROUNDS: dict[str, Wrapper] = {
    "?=": lookahead,
    "?!": partial(lookahead, negated=True),
    "?<=": lookbehind,
    "?<!": partial(lookbehind, negated=True),
}
_SIMPLE_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_HUGE = 10**18  # Stands for any larger count; no limit lets one be unrolled or reached.


def plain(node: Node) -> Node:
    """The wrapper of a group that only groups."""
    return node


@dataclass(slots=True)
class _Group:
    """A group whose closing parenthesis is still to come."""

    position: int
    wrap: Wrapper
    outer_flags: frozenset[str]
    options: list[Node] = field(default_factory=list)
    parts: list[Node] = field(default_factory=list)

    def close(self) -> Node:
        return self.wrap(either([*self.options, concat(self.parts)]))


class Parser(ABC):
    """Reads one pattern, with a stack of open groups instead of recursion."""

    counts: re.Pattern[str]  # A counted repeat after its "{": minimum, comma, maximum.

    def __init__(self, pattern: str, quota: Quota) -> None:
        if not isinstance(pattern, str):
            raise ConstraintError(f"A pattern must be a string, not {type(pattern).__name__}.")
        if len(pattern) > min(quota.limits.max_input_bytes, quota.limits.max_states):
            too_long = len(pattern) > quota.limits.max_input_bytes
            raise quota.exceeded("max_input_bytes" if too_long else "max_states", "The pattern")
        self.pattern = pattern
        self.quota = quota
        self.at = 0  # The next character to read.
        self.item_at = 0  # Where the item being read began.
        self.flags: frozenset[str] = frozenset()
        self.shared_sets: dict[CharSet, Chars] = {}  # Unicode's sets are too big to repeat.
        self.groups = [_Group(0, plain, self.flags)]

    def parse(self) -> Node:
        pattern, group = self.pattern, self.groups[0]
        repeatable = False
        while self.at < len(pattern):
            self.item_at = self.at
            char = pattern[self.at]
            self.at += 1
            if self.flags and self.skip_ignored(char):
                continue
            if char not in "*+?{|()":
                group.parts.append(self._atom(char))
                repeatable = isinstance(group.parts[-1], Chars)
            elif char == "|":
                group.options.append(concat(group.parts))
                group.parts, repeatable = [], False
            elif char == "(":
                if self._open_group():
                    group, repeatable = self.groups[-1], False
            elif char == ")":
                if len(self.groups) == 1:
                    raise self.malformed("this ')' closes no group")
                closed = self.groups.pop()
                group, self.flags, repeatable = self.groups[-1], closed.outer_flags, True
                group.parts.append(closed.close())
            elif (bounds := _SIMPLE_REPEATS.get(char) or self._counts()) is None:
                self.check_brace()
                group.parts.append(self._atom(char))
                repeatable = True
            elif repeatable:
                group.parts[-1] = Repeat(group.parts[-1], *bounds, self._is_lazy())
                repeatable = False
            else:
                raise self.malformed("there is nothing to repeat")
        if len(self.groups) > 1:
            self.item_at = group.position
            raise self.malformed("this '(' is never closed")
        return group.close()

    def malformed(self, problem: str) -> ConstraintError:
        return ConstraintError(f"Malformed pattern {self._where()}: {problem}.")

    def unsupported(self, problem: str) -> UnsupportedError:
        return UnsupportedError(f"Unsupported pattern {self._where()}: {problem}.")

    def back_reference(self) -> UnsupportedError:
        return self.unsupported(
            "no automaton can enforce a back-reference. Spell out the alternatives instead"
        )

    def take(self, text: str) -> bool:
        """Skip `text` if it comes next."""
        if self.pattern.startswith(text, self.at):
            self.at += len(text)
            return True
        return False

    def take_match(self, expected: re.Pattern[str]) -> re.Match[str] | None:
        if match := expected.match(self.pattern, self.at):
            self.at = match.end()
        return match

    def next_char(self, problem: str) -> str:
        """Read one character; at the pattern's end, report `problem`."""
        if self.at == len(self.pattern):
            raise self.malformed(problem)
        self.at += 1
        return self.pattern[self.at - 1]

    def skip_ignored(self, char: str) -> bool:
        """Return whether `char` began something without meaning, which has now been skipped."""
        return False

    @abstractmethod
    def group_kind(self) -> Wrapper | None:
        """Read what follows "(?", lookaround aside; None if that was the whole group."""

    @abstractmethod
    def special(self, char: str) -> Node:
        """Return the meaning of ".", "^" or "$"."""

    @abstractmethod
    def boundary(self, char: str) -> Node | None:
        """Return the meaning of a backslash and `char`, if that matches no character."""

    @abstractmethod
    def escape(self, char: str, in_class: bool) -> int | CharSet:
        """Read the rest of the escape that begins with a backslash and `char`."""

    @abstractmethod
    def check_brace(self) -> None:
        """Raise unless the "{" just read, which begins no repeat, may stand for itself."""

    @abstractmethod
    def open_class(self) -> bool:
        """Look at a class's start; return whether a "]" there is a member."""

    @abstractmethod
    def check_set_in_range(self) -> None:
        """Raise unless the "-" beside a shorthand in a class may stand for itself."""

    @abstractmethod
    def fold(self, chars: CharSet) -> CharSet:
        """Return `chars` with their other cases."""

    def _where(self) -> str:
        return f"at position {self.item_at} ({self.pattern[self.item_at : self.item_at + 20]!r})"

    def _open_group(self) -> bool:
        flags = self.flags
        wrap: Wrapper | None = plain
        if self.pattern.startswith("?", self.at):
            wrap = next((kind for text, kind in _LOOKAROUNDS.items() if self.take(text)), None)
            if wrap is None and self.take("?"):
                wrap = plain if self.take(":") else self.group_kind()
        if wrap is None:
            return False
        if len(self.groups) > self.quota.limits.max_depth:
            raise self.quota.exceeded("max_depth", "The nesting of the pattern's groups")
        self.groups.append(_Group(self.item_at, wrap, flags))
        return True

    def _counts(self) -> tuple[int, int | None] | None:
        if not (match := self.take_match(self.counts)):
            return None
        low, comma, high = match.groups()
        minimum = _count(low)
        maximum = _count(high) if high else None if comma else minimum
        if maximum is not None and maximum < minimum:
            raise self.malformed("the repeat's minimum is above its maximum")
        return minimum, maximum

    def _is_lazy(self) -> bool:
        if self.take("+"):
            raise self.unsupported("possessive repeats cannot be enforced. Remove the last '+'")
        return self.take("?")

    def _atom(self, char: str) -> Node:
        member: int | CharSet = ord(char)
        if char == "[":
            return Chars(self.char_class())
        if char in ".^$":
            return self.special(char)
        if char == "\\":
            char = self.next_char("the pattern ends in a backslash")
            if (node := self.boundary(char)) is not None:
                return node
            member = self.escape(char, False)
        if isinstance(member, tuple):
            if len(member) > 64:
                self.quota.check_time("Reading the pattern")
            return self.shared_sets.setdefault(member, Chars(member))
        chars = (member, member + 1)
        return Chars(self.fold(chars) if "i" in self.flags else chars)

    def char_class(self) -> CharSet:
        """Read what follows a "["."""
        negated = self.take("^")
        ranges: list[tuple[int, int]] = []
        shorthands: dict[CharSet, None] = {}
        is_member = self.open_class()
        while is_member or not self.take("]"):
            is_member = False
            members = [self._class_member()]
            if not self.pattern.startswith("-]", self.at) and self.take("-"):
                low, high = members[0], self._class_member()
                if isinstance(low, int) and isinstance(high, int):
                    if high < low:
                        raise self.malformed(f"the range {chr(low)!r}-{chr(high)!r} is backwards")
                    ranges.append((low, high + 1))
                    continue
                self.check_set_in_range()
                members += (ord("-"), high)
            for member in members:
                if isinstance(member, int):
                    ranges.append((member, member + 1))
                else:
                    shorthands[member] = None
        if "i" in self.flags:
            ranges = list(ranges_of(self.fold(from_ranges(ranges))))
        for shorthand in shorthands:
            ranges += ranges_of(shorthand)
        if self.flags or len(ranges) > 64:
            self.quota.check_time("Reading the pattern")
        chars = from_ranges(ranges)
        return invert(chars) if negated else chars

    def _class_member(self) -> int | CharSet:
        char = self.next_char("this '[' is never closed")
        if char != "\\":
            return ord(char)
        char = self.next_char("the pattern ends in a backslash")
        return ord("\b") if char == "b" else self.escape(char, True)


def _count(digits: str) -> int:
    digits = digits.lstrip("0")
    return _HUGE if len(digits) > 18 else int(digits or 0)
