"""The syntax of ECMA-262 regular expressions with the `u` flag, and Annex B's liberties."""

import re

from fsm_guide.limits import Quota
from fsm_guide.regex.charset import CODE_POINTS, CharSet, from_chars, invert, unite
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
    Chars,
    Node,
    Position,
    lookahead,
    lookbehind,
    word_boundary,
)
from fsm_guide.regex.unicode import fold_case, property_chars

_LINE_ENDS = from_chars("\n\r\u2028\u2029")
_SPACES = unite(
    _LINE_ENDS, from_chars("\t\v\f \xa0\u1680\u202f\u205f\u3000\ufeff"), (0x2000, 0x200B)
)
_SHORTHANDS = {"d": DIGITS, "s": _SPACES, "w": WORD}
_CASELESS_WORD = unite(WORD, from_chars("\u017f\u212a"))  # Long s and Kelvin fold into ASCII.
_DOT = Chars(invert(_LINE_ENDS))
_LINE_START = lookbehind(_DOT, negated=True)
_LINE_END = lookahead(_DOT, negated=True)
_BOUNDARIES = {
    (char, caseless): word_boundary(_CASELESS_WORD if caseless else WORD, char == "B")
    for char in "bB"
    for caseless in (False, True)
}
# Annex B reads any unknown escape as the letter itself. Only these mean nothing else elsewhere.
_PLAIN_LETTERS = "jmqyFJMOTY"

_GROUP_NAME = re.compile(r"P?<(?![0-9])[\w$]+>")
_MODIFIERS = re.compile(r"([ims]*)(?:-([ims]*))?:")
_GLOBAL_FLAGS = re.compile(r"([ims]+)\)")
_OPEN_COUNT = re.compile(r",[0-9]+\}")
_LEADING_BRACKET = re.compile(r"\](?:[^\\\[\]]|\\.)*\]", re.DOTALL)
_PROPERTY = re.compile(r"\{([^}]*)\}")
_HEX_2 = re.compile(r"[0-9a-fA-F]{2}")
_HEX_4 = re.compile(r"([0-9a-fA-F]{4})|\{([0-9a-fA-F]+)\}")
_PAIR = re.compile(r"([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})")
_LETTER = re.compile(r"[a-zA-Z]")
_OCTAL = re.compile(r"[0-3][0-7]{0,2}|[4-7][0-7]?")


def parse_ecma(pattern: str, quota: Quota) -> Node:
    return _EcmaParser(pattern, quota).parse()


class _EcmaParser(Parser):
    counts = re.compile(r"([0-9]+)(?:(,)([0-9]*))?\}")

    def group_kind(self) -> Wrapper | None:
        # ECMA-262 rejects `(?P<name>` and a leading `(?i)`, so other dialects' reading is safe.
        if self.take_match(_GROUP_NAME):
            return plain
        if self.item_at == 0 and (match := self.take_match(_GLOBAL_FLAGS)):
            self.flags = frozenset(match[1])
            return None
        if match := self.take_match(_MODIFIERS):
            letters = match[1] + (match[2] or "")
            if letters and len(set(letters)) == len(letters):
                self.flags = self.flags - set(letters) | set(match[1])
                return plain
        raise self.malformed("this is no kind of group in ECMA-262's syntax")

    def special(self, char: str) -> Node:
        if char == ".":
            return ANY_CHAR if "s" in self.flags else _DOT
        if "m" in self.flags:
            return _LINE_START if char == "^" else _LINE_END
        return Position.START if char == "^" else Position.END

    def boundary(self, char: str) -> Node | None:
        return _BOUNDARIES.get((char, "i" in self.flags))

    def check_brace(self) -> None:
        if _OPEN_COUNT.match(self.pattern, self.at):
            raise self.unsupported("dialects disagree on '{,n}'. Write '{0,n}', or '\\{'")

    def escape(self, char: str, in_class: bool) -> int | CharSet:
        if not (char.isascii() and char.isalnum()) or char in _PLAIN_LETTERS:
            return ord(char)
        if (letter := char.lower()) in _SHORTHANDS:
            chars = _CASELESS_WORD if letter == "w" and "i" in self.flags else _SHORTHANDS[letter]
            return chars if char == letter else invert(chars)
        if char in CONTROL_ESCAPES:
            return CONTROL_ESCAPES[char]
        if char in "pP" and (match := self.take_match(_PROPERTY)):
            return self._property(match[1], char == "P")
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
        raise self.unsupported(
            f"ECMA-262 has no such use of \\{char}, and other dialects disagree on it. "
            "Write the characters out, and '^' and '$' for the text's ends"
        )

    def open_class(self) -> bool:
        if any(each.match(self.pattern, self.at) for each in (POSIX_CLASS, _LEADING_BRACKET)):
            raise self.unsupported(
                "dialects disagree on '[:name:]' and on a leading ']' in a class. "
                "List the characters, and write '\\[' and '\\]' for brackets"
            )
        return False

    def check_set_in_range(self) -> None:
        pass

    def fold(self, chars: CharSet) -> CharSet:
        return fold_case(chars, "ecma")

    def _property(self, name: str, negated: bool) -> CharSet:
        self.quota.check_time("Reading the pattern")
        if (chars := property_chars(name)) is None:
            raise self.malformed(
                "ECMA-262 has no such property. Name a general category, a binary property, "
                "or a script as in \\p{Script=Greek}"
            )
        chars = invert(chars) if negated else chars
        return self.fold(chars) if "i" in self.flags else chars

    def _code_point(self) -> int | None:
        if match := self.take_match(_PAIR):
            return 0x10000 + (int(match[1], 16) - 0xD800 << 10) + int(match[2], 16) - 0xDC00
        if match := self.take_match(_HEX_4):
            if (code := int(match[1] or match[2], 16)) >= CODE_POINTS:
                raise self.malformed("the last code point is \\u{10FFFF}")
            return code
        return None
