"""The syntax of ECMA-262 regular expressions with the `u` flag, and Annex B's liberties."""

import re

from fsm_guide.limits import Allowance
from fsm_guide.text.charset import CODE_POINTS, CharSet, from_chars, invert, unite
from fsm_guide.text.parser import CONTROL_ESCAPES, DIGITS, WORD, Parser, Wrapper, plain
from fsm_guide.text.tree import Chars, Node, Position, word_boundary
from fsm_guide.text.unicode import fold_case, property_chars

_LINE_ENDS = from_chars("\n\r\u2028\u2029")
_SPACES = unite(
    _LINE_ENDS, from_chars("\t\v\f \xa0\u1680\u202f\u205f\u3000\ufeff"), (0x2000, 0x200B)
)
_SHORTHANDS = {"d": DIGITS, "s": _SPACES, "w": WORD}
_SHORTHANDS |= {letter.upper(): invert(chars) for letter, chars in _SHORTHANDS.items()}
_SPECIALS: dict[str, Node] = {
    ".": Chars(invert(_LINE_ENDS)),
    "^": Position.START,
    "$": Position.END,
}
_BOUNDARIES = {"b": word_boundary(WORD, False), "B": word_boundary(WORD, True)}

_GROUP_NAME = re.compile(r"<(?![0-9])[\w$]+>")
_PROPERTY = re.compile(r"\{([^}]*)\}")
_HEX_2 = re.compile(r"[0-9a-fA-F]{2}")
_HEX_4 = re.compile(r"([0-9a-fA-F]{4})|\{([0-9a-fA-F]+)\}")
_PAIR = re.compile(r"([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})")
_LETTER = re.compile(r"[a-zA-Z]")
_OCTAL = re.compile(r"[0-3][0-7]{0,2}|[4-7][0-7]?")


def parse_ecma(pattern: str, allowance: Allowance) -> Node:
    return _EcmaParser(pattern, allowance).parse()


class _EcmaParser(Parser):
    counts = re.compile(r"([0-9]+)(?:(,)([0-9]*))?\}")

    def group_kind(self) -> Wrapper | None:
        if self.take_match(_GROUP_NAME):
            return plain
        raise self.malformed("this is no kind of group in ECMA-262's syntax")

    def special(self, char: str) -> Node:
        return _SPECIALS[char]

    def boundary(self, char: str) -> Node | None:
        return _BOUNDARIES.get(char)

    def escape(self, char: str, in_class: bool) -> int | CharSet:
        if not (char.isascii() and char.isalnum()):
            return ord(char)
        if char in _SHORTHANDS:
            return _SHORTHANDS[char]
        if char in CONTROL_ESCAPES:
            return CONTROL_ESCAPES[char]
        if char in "pP" and (match := self.take_match(_PROPERTY)):
            if (chars := property_chars(match[1])) is None:
                raise self.malformed("Unicode has no such property")
            return chars if char == "p" else invert(chars)
        if char == "x" and (match := self.take_match(_HEX_2)):
            return int(match[0], 16)
        if char == "u" and (code := self._code_point()) is not None:
            return code
        if char == "c" and (match := self.take_match(_LETTER)):
            return ord(match[0]) % 32
        if char in "123456789k" and not in_class:
            raise self.back_reference()
        if char in "01234567":
            self.at -= 1
            if match := self.take_match(_OCTAL):
                return int(match[0], 8)
        raise self.unsupported(f"\\{char} is no escape in ECMA-262's syntax")

    def open_class(self) -> bool:
        return False

    def check_set_in_range(self) -> None:
        pass

    def fold(self, chars: CharSet) -> CharSet:
        return fold_case(chars, False)

    def _code_point(self) -> int | None:
        if match := self.take_match(_PAIR):
            return 0x10000 + (int(match[1], 16) - 0xD800 << 10) + int(match[2], 16) - 0xDC00
        if match := self.take_match(_HEX_4):
            if (code := int(match[1] or match[2], 16)) >= CODE_POINTS:
                raise self.malformed("the last code point is \\u{10FFFF}")
            return code
        return None
