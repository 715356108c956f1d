"""The syntax of Python's `re` module, and those spellings of Rust's that `re` has no use for."""

import functools
import re
import unicodedata

from fsm_guide.limits import Quota
from fsm_guide.regex.charset import CODE_POINTS, CharSet, from_chars, invert
from fsm_guide.regex.parser import (
    CONTROL_ESCAPES,
    DIGITS,
    POSIX_CLASS,
    WORD,
    Parser,
    Wrapper,
    plain,
)
from fsm_guide.regex.tree import (
    ANY_CHAR,
    Assertion,
    Chars,
    Concat,
    Either,
    Node,
    Position,
    Repeat,
    lookahead,
    lookbehind,
    word_boundary,
)
from fsm_guide.regex.unicode import fold_case, property_chars, python_shorthand

_BLANKS = " \t\n\r\f\v"
_SHORTHANDS = {"d": DIGITS, "s": from_chars(_BLANKS), "w": WORD}
_NEWLINE = Chars(from_chars("\n"))
_DOT = Chars(invert(_NEWLINE.chars))
_LINE_START = lookbehind(_DOT, negated=True)
_LINE_END = lookahead(_DOT, negated=True)
_DOLLAR = lookahead(Concat((Repeat(_NEWLINE, 0, 1), Position.END)))

_FLAGS = re.compile(r"([aiLmsux]*)(?:-([imsx]+))?([:)])")
_ASCII_FLAG = re.compile(r"(?:\(\?[imsx]+\))*\(\?[imsx]*a[imsx]*\)")
_GROUP_NAME = re.compile(r"P?<([^>]*)>")
_CHAR_NAME = re.compile(r"\{([^}]+)\}")
_PROPERTY = re.compile(r"\{([^}]*)\}|([A-Z])")
_BRACED_HEX = re.compile(r"\{([0-9a-fA-F]{1,8})\}")
_COMMENT = re.compile(r"(?:[^\\)]|\\.)*\)", re.DOTALL)
_LINE_COMMENT = re.compile(r"(?:[^\\\n]|\\.)*", re.DOTALL)
_OCTAL = re.compile(r"0[0-7]{0,2}|[0-7]{3}")
_CLASS_OCTAL = re.compile(r"[0-7]{1,3}")
_HEX = {
    letter: re.compile(f"([0-9a-fA-F]{{{n}}})") for letter, n in zip("xuU", (2, 4, 8), strict=True)
}


def parse_python(pattern: str, quota: Quota, flags: str = "") -> Node:
    """Return the tree of a pattern. `flags` holds letters of "aimsux", as in `(?...)`."""
    parser = PythonParser(pattern, quota)
    if flags:
        parser.set_global_flags(flags)
    return parser.parse()


def parse_as_re(pattern: str, quota: Quota) -> Node:
    r"""Like `parse_python`, but `\d \w \s \b` are Unicode unless `(?a)` is set."""
    return parse_python(pattern, quota, "" if _ASCII_FLAG.match(pattern) else "u")


def at_text_end(node: Node) -> Node:
    """Simplify a tree that must reach the end of the text: there, `$` needs no lookahead."""
    if node is _DOLLAR or node is _LINE_END:
        return Position.END
    if isinstance(node, Either):
        return Either(tuple(map(at_text_end, node.options)))
    if isinstance(node, Concat) and node.parts:
        return Concat((*node.parts[:-1], at_text_end(node.parts[-1])))
    return node


@functools.cache
def _boundary(is_unicode: bool, negated: bool) -> Assertion:
    boundary = word_boundary(python_shorthand("w") if is_unicode else WORD, negated)
    if negated and not re.match(r"\B", ""):  # Before Python 3.14, \B fails in an empty text.
        empty_text = Concat((Position.START, Position.HERE, Position.END))
        return Assertion(Either((boundary.context, empty_text)), negated)
    return boundary


class PythonParser(Parser):
    counts = re.compile(r"(?!\})([0-9]*)(?:(,)([0-9]*))?\}")

    def __init__(self, pattern: str, quota: Quota) -> None:
        super().__init__(pattern, quota)
        self.names: set[str] = set()

    def set_global_flags(self, letters: str) -> None:
        self.flags |= set(letters)
        self._check_flags(self.flags)

    def skip_ignored(self, char: str) -> bool:
        if "x" not in self.flags:
            return False
        return bool(self.take_match(_LINE_COMMENT)) if char == "#" else char in _BLANKS

    def group_kind(self) -> Wrapper | None:
        if match := self.take_match(_GROUP_NAME):
            if not match[1].isidentifier() or match[1] in self.names:
                raise self.malformed("a group's name must be an identifier that is used once")
            self.names.add(match[1])
            return plain
        if self.take("#"):
            if not self.take_match(_COMMENT):
                raise self.malformed("this comment is never closed")
            return None
        if self.take("P="):
            raise self.back_reference()
        if self.take("("):
            raise self.unsupported("conditional groups cannot be enforced. Use '|' instead")
        if self.take(">"):
            raise self.unsupported("atomic groups cannot be enforced. Use '(?:' instead")
        return self._flag_group()

    def special(self, char: str) -> Node:
        if char == ".":
            return ANY_CHAR if "s" in self.flags else _DOT
        if "m" in self.flags:
            return _LINE_START if char == "^" else _LINE_END
        return Position.START if char == "^" else _DOLLAR

    def boundary(self, char: str) -> Node | None:
        if char in "bB":
            return _boundary("u" in self.flags, char == "B")
        return Position.START if char == "A" else Position.END if char in "Zz" else None

    def escape(self, char: str, in_class: bool) -> int | CharSet:
        if not (char.isascii() and char.isalnum()):
            return ord(char)
        if (letter := char.lower()) in _SHORTHANDS:
            chars = self.shorthand(letter)
            return chars if char == letter else invert(chars)
        if char in CONTROL_ESCAPES:
            return CONTROL_ESCAPES[char]
        if char == "a":
            return ord("\a")
        if char in _HEX:
            match = self.take_match(_HEX[char]) or self.take_match(_BRACED_HEX)
            if not match or int(match[1], 16) >= CODE_POINTS:
                raise self.malformed(f"\\{char} must be followed by a code point in hexadecimal")
            return int(match[1], 16)
        if char in "pP" and (match := self.take_match(_PROPERTY)):
            return self.named_class(match[1] or match[2] or "", negated=char == "P")
        if char == "N":
            return self._named_char()
        if char.isdigit():
            return self._octal(in_class)
        raise self.malformed(f"\\{char} is no escape in Python's syntax")

    def shorthand(self, letter: str) -> CharSet:
        return python_shorthand(letter) if "u" in self.flags else _SHORTHANDS[letter]

    def check_brace(self) -> None:
        pass

    def open_class(self) -> bool:
        if POSIX_CLASS.match(self.pattern, self.at):
            raise self.unsupported("dialects disagree on '[:name:]'. List the characters")
        return True

    def check_set_in_range(self) -> None:
        raise self.malformed("a range cannot begin or end with a set. Write '\\-' for a hyphen")

    def fold(self, chars: CharSet) -> CharSet:
        return fold_case(chars, "ascii" if "a" in self.flags else "python")

    def _flag_group(self) -> Wrapper | None:
        match = self.take_match(_FLAGS)
        if not match or (match[3] == ")" and (match[2] or not match[1])):
            raise self.malformed("this is no kind of group in Python's syntax")
        added, removed = frozenset(match[1]), frozenset(match[2] or "")
        if match[3] == ")":
            if len(self.groups) > 1 or self.groups[0].parts or self.groups[0].options:
                raise self.malformed("global flags must come first. Use '(?flags:...)' here")
            self.set_global_flags(match[1])
            return None
        self._check_flags(added)
        if added & removed:
            raise self.malformed("a flag is turned both on and off")
        if added & {"a", "u"}:
            removed |= {"a", "u"}
        self.flags = self.flags - removed | added
        return plain

    def _check_flags(self, flags: frozenset[str]) -> None:
        if not flags <= set("aimsux") or flags >= {"a", "u"}:
            raise self.malformed("the flags are i, m, s, x, and one of a and u")

    def named_class(self, name: str, negated: bool) -> CharSet:
        self.quota.check_time("Reading the pattern")
        if (chars := property_chars(name) or property_chars(f"Script={name}")) is None:
            raise self.malformed(
                "there is no such property. Name a general category, a binary property or a script"
            )
        chars = self.fold(chars) if "i" in self.flags else chars
        return invert(chars) if negated else chars

    def _named_char(self) -> int:
        match = self.take_match(_CHAR_NAME)
        try:
            return ord(unicodedata.lookup(match[1] if match else ""))
        except (KeyError, TypeError, ValueError):  # TypeError: the name of a sequence.
            raise self.malformed("\\N must be followed by a character's name in braces") from None

    def _octal(self, in_class: bool) -> int:
        self.at -= 1
        match = self.take_match(_CLASS_OCTAL if in_class else _OCTAL)
        if not match and not in_class:
            raise self.back_reference()
        if not match or int(match[0], 8) > 0o377:
            raise self.malformed("an octal escape must lie between \\0 and \\377")
        return int(match[0], 8)
