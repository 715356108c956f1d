"""Lark's syntax, with llguidance's additions: `%json`, `%regex`, tokens, `{m,n}`, `&` and `~`.

Aliases, priorities, captures and the marks `?`, `!` and `_` shape a tree or choose between parses.
They have no bearing on which texts parse, so they are read and dropped.
"""

import json
import re
from dataclasses import replace
from typing import ClassVar

from fsm_guide.grammar.lark_extras import chunks_of
from fsm_guide.grammar.reader import Bounds, Reader
from fsm_guide.grammar.rules import (
    DEDENT,
    INDENT,
    Capped,
    CharClass,
    Complement,
    Definition,
    Expression,
    Intersection,
    Json,
    Name,
    Options,
    Pattern,
    Repetition,
    Rules,
    Sequence,
    Shortest,
    Text,
)
from fsm_guide.limits import Quota
from fsm_guide.regex.substring import substring_language
from fsm_guide.regex.tree import Automaton

Budget = tuple[int, int]  # A number of tokens, and its offset in the source.

_NAME = re.compile(r"_*[A-Za-z](?:[A-Za-z0-9_]|-(?!>))*")
_MODIFIERS = re.compile(r"[?!]{1,2}")
_PRIORITY = re.compile(r"\. *[+-]?[0-9]+")
_DIRECTIVE = re.compile(r"%([a-z_]*)")
_REGEX = re.compile(r"/((?:[^\\/]|\\.)+)/([imslux]*)", re.DOTALL)
_TILDE = re.compile(r"~ *([0-9]{1,18})(?: *\.\. *([0-9]{1,18}))?")
_COUNT = re.compile(r"[0-9]{1,18}")
_TEMPLATE = re.compile(r"\{(?! *[0-9,])")
_NEGATED_TOKEN = re.compile(r"<\[\^([0-9,-]+)\]>")
_UNSUPPORTED = re.compile(r"[%@][a-z_]+")
_IMPORT = re.compile(r"[A-Za-z0-9_.]+")

_DECIMAL = r"[0-9]+\.[0-9]*|\.[0-9]+"
_FLOAT = rf"[0-9]+[eE][+-]?[0-9]+|(?:{_DECIMAL})(?:[eE][+-]?[0-9]+)?"
_COMMON = {
    "DIGIT": "[0-9]",
    "HEXDIGIT": "[0-9a-fA-F]",
    "INT": "[0-9]+",
    "SIGNED_INT": "[+-]?[0-9]+",
    "DECIMAL": _DECIMAL,
    "FLOAT": _FLOAT,
    "SIGNED_FLOAT": f"[+-]?(?:{_FLOAT})",
    "NUMBER": f"{_FLOAT}|[0-9]+",
    "SIGNED_NUMBER": f"[+-]?(?:{_FLOAT}|[0-9]+)",
    "ESCAPED_STRING": r'"(?:[^"\\\n]|\\.)*"',
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[A-Za-z]",
    "WORD": "[A-Za-z]+",
    "CNAME": "[A-Za-z_][A-Za-z0-9_]*",
    "WS_INLINE": r"[ \t]+",
    "WS": r"[ \t\f\r\n]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(?:\r?\n)+",
    "SH_COMMENT": "#.*",
    "CPP_COMMENT": "//.*",
    "C_COMMENT": r"/\*[^*]*\*+(?:[^*/][^*]*\*+)*/",
    "SQL_COMMENT": "--.*",
}
_LIBRARIES = {"common": _COMMON, "unicode": {"WS_INLINE": r"[ \t\xa0]+", "WS": r"[ \t\xa0\f\r\n]+"}}


def read_lark(source: str, start: str | None, quota: Quota) -> Rules:
    return _LarkReader(source, quota).read(start)


class _LarkReader(Reader):
    blanks = re.compile(r"[^\S\n]+|(?://|#).*|\\ *\n")
    escapes: ClassVar = {"n": "\n", "f": "\f", "t": "\t", "r": "\r", '"': '"', "\\": "\\"}
    starts = ("start", "root")

    def other_escape(self, char: str) -> str:
        return "\\" + char

    def peek(self) -> str:
        """Also skip line ends inside a group, and before a line that starts with "|"."""
        char = self._peeked if self.at == self._peeked_at else super().peek()
        if char != "\n":
            return char
        while char == "\n":
            line_end = self.at
            self.at += 1
            char = super().peek()
        if self.n_open or char == "|":
            return char
        self.at = line_end
        return "\n"

    def at_rule_end(self) -> bool:
        return self.source.startswith(("\n", "->", ":"), self.at)

    def statement(self) -> None:
        directive = self.take_match(_DIRECTIVE)
        if not directive:
            self.define(*self._definition())
        elif directive[1] == "ignore":
            self.rules.ignored.append(self.options())
        elif directive[1] == "import":
            self._import(directive.start())
        elif directive[1] in ("override", "extend"):
            self._redefine(directive[1] == "extend")
        elif directive[1] == "declare":
            self._declare(directive.start())
        elif directive[1] == "llguidance":
            self._settings(directive.start())
        else:
            raise self.unsupported(
                f"{directive[0]} cannot be enforced. The directives are %ignore, %import, "
                "%declare, %override and %extend",
                directive.start(),
            )
        if self.peek() not in ("", "\n"):
            raise self.expected("the end of the line")

    def sequence(self) -> Expression:
        parts = [super().sequence()]
        while self.take("&"):
            parts.append(super().sequence())
        if self.take("->"):
            self._name()
        return parts[0] if len(parts) == 1 else Intersection(tuple(parts))

    def repeat(self) -> Bounds | None:
        if (char := self.peek()) == "~" and (match := self.take_match(_TILDE)):
            return self.bounds(match[1], match[2] or match[1], match.start())
        return super().repeat() if char in "*+?{" else None

    def atom(self) -> Expression:
        char, at = self.peek(), self.at
        if char in ('"', "'"):
            self.at += 1
            return self._string(at)
        if match := _NAME.match(self.source, at):
            self.at = match.end()
            return Name(match[0], self._arguments(), at)
        if self.take("("):
            return self.group(")")
        if self.take("["):
            return Repetition(self.group("]"), 0, 1)
        if self.take("~"):
            self.descend()
            part = self.atom()
            self.depth -= 1
            return Complement(part)
        if char == "/":
            return self._regex(at)
        if match := self.take_match(_NEGATED_TOKEN):
            return self.text_without(self.named_token(f"<[{match[1]}]>", at), at)
        if char == "<":
            return self.token()
        if self.take("%json"):
            return Json(json.dumps(self._json()), at)
        if self.take("%regex"):
            return self._quote(at)
        if match := self.take_match(_UNSUPPORTED):
            raise self.unsupported(f"{match[0]} cannot be enforced. Write it out as rules", at)
        raise self.expected("a name, a \"string\", a /regex/ or '('")

    def _arguments(self) -> tuple[Expression, ...]:
        arguments: list[Expression] = []
        if self.take_match(_TEMPLATE):
            self.descend()
            while not arguments or self.take(","):
                arguments.append(self.atom())
            self._expect("}")
            self.depth -= 1
        return tuple(arguments)

    def _expect(self, text: str) -> None:
        if not self.take(text):
            raise self.expected(repr(text))

    def _name(self) -> str:
        if not (match := self.take_match(_NAME)):
            raise self.expected("a name")
        return match[0]

    def _names(self, closer: str) -> tuple[str, ...]:
        names = [self._name()]
        while self.take(","):
            names.append(self._name())
        self._expect(closer)
        return tuple(names)

    def _definition(self) -> tuple[str, Definition]:
        self.take_match(_MODIFIERS)
        at, name = self.at, self._name()
        parameters = self._names("}") if self.take("{") else ()
        suffix, budget = self._attributes() if self.take("[") else (None, None)
        self.take_match(_PRIORITY)
        self._expect(":")
        body = self.options()
        if suffix is not None:
            body = Shortest(Sequence((body, suffix)))
        if budget is not None:
            body = Capped(body, *budget)
        return name, Definition(body, at, _is_terminal(name), parameters)

    def _attributes(self) -> tuple[Expression | None, Budget | None]:
        """Read a rule's attributes. Return what must end it if it is lazy, and its most tokens."""
        suffix: Expression | None = None
        budget = None
        while True:
            self.peek()
            at, name = self.at, self._name()
            if name == "lazy":
                suffix = suffix or Sequence(())
            elif name == "suffix" and self.take("="):
                suffix = self.atom()
            elif name == "max_tokens" and self.take("="):
                budget = self._budget(at)
            elif name in ("capture", "stop_capture"):
                if self.take("="):
                    self.atom()
            else:
                raise self.unsupported(
                    "a rule's attributes are lazy, suffix, max_tokens and capture. End a text "
                    "with suffix=... in place of stop",
                    at,
                )
            if not self.take(","):
                self._expect("]")
                return suffix, budget

    def _budget(self, at: int) -> Budget:
        if not (count := self.take_match(_COUNT)):
            raise self.expected("a number of tokens")
        return int(count[0]), at

    def _settings(self, at: int) -> None:
        """Read llguidance's options. Two of them say what is done here in any case."""
        settings = self._json()
        if not isinstance(settings, dict):
            raise self.error("%llguidance takes a JSON object", at)
        for name, value in settings.items():
            if name == "ignore_once" and isinstance(value, bool):
                self.rules.ignores_once = value
            elif name != "no_forcing" and (name, value) != ("allow_initial_skip", True):
                raise self.unsupported(
                    f"{name!r:.40} cannot be enforced. The options are ignore_once, no_forcing "
                    'and "allow_initial_skip": true',
                    at,
                )

    def _declare(self, at: int) -> None:
        while self.peek() not in ("", "\n"):
            if (name := self._name()) not in (INDENT, DEDENT):
                raise self.unsupported(
                    f"%declare can only name {INDENT} and {DEDENT}. Give {name!r:.40} a definition",
                    at,
                )
            self.define(name, Definition(Text(name), self.at - len(name), True))
            self.rules.declared[name] = at

    def _redefine(self, extend: bool) -> None:
        name, new = self._definition()
        if (old := self.rules.definitions.get(name)) is None:
            raise self.error(f"{name!r} is not defined above, so it cannot be changed", new.at)
        if extend:
            known = old.body.parts if isinstance(old.body, Options) else (old.body,)
            new = replace(old, body=Options((*known, new.body)))
        self.rules.definitions[name] = new

    def _import(self, at: int) -> None:
        if not (path := self.take_match(_IMPORT)):
            raise self.expected("a name such as common.WS")
        if self.take("("):
            library, aliases = path[0], {name: name for name in self._names(")")}
        else:
            library, _, name = path[0].rpartition(".")
            aliases = {self._name() if self.take("->") else name: name}
        if not (patterns := _LIBRARIES.get(library)):
            raise self.unsupported(
                "only 'common' and 'unicode' can be imported. Paste other rules in", at
            )
        for alias, name in aliases.items():
            if name not in patterns:
                raise self.error(f"{library} has no {name!r}. It has {', '.join(patterns)}", at)
            body = self.pattern(patterns[name], "", at)
            known = self.rules.definitions.get(alias)
            if known is None or known.body != body:
                self.define(alias, Definition(body, at, True))

    def _string(self, at: int) -> Expression:
        text = self.quoted()
        if self.source.startswith("i", self.at):
            self.at += 1
            return Text(text, caseless=True)
        if not self.take(".."):
            return Text(text)
        self._expect(self.source[at])
        last = self.quoted()
        if len(text) != 1 or len(last) != 1 or last < text:
            raise self.error('a range runs upwards between two characters: "a".."z"', at)
        return CharClass((ord(text), ord(last) + 1))

    def _regex(self, at: int) -> Pattern:
        match = self.take_match(_REGEX)
        if not match or ("\n" in match[1] and "x" not in match[2]):
            raise self.error("this '/' is not closed on its line", at)
        return self.pattern(match[1], match[2], at)

    def _quote(self, at: int) -> Pattern:
        if (chunks := chunks_of(self._json())) is None:
            raise self.error(
                "%regex takes a JSON object with one key: substring_words or substring_chars and a "
                "string, or substring_chunks and a list of strings",
                at,
            )
        quotes = substring_language(chunks, self.quota, allow_empty=True)
        return Pattern(self.source[at : self.at], Automaton(quotes))

    def _json(self) -> object:
        while self.take("\n"):
            pass
        try:
            value, self.at = json.JSONDecoder().raw_decode(self.source, self.at)
        except json.JSONDecodeError as error:
            raise self.error(f"this is not JSON ({error.msg})", error.pos) from None
        except ValueError as error:  # An integer of thousands of digits.
            raise self.error(f"this is not usable JSON ({error})") from None
        return value


def _is_terminal(name: str) -> bool:
    return name.lstrip("_")[0].isupper()
