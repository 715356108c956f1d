"""Lark's syntax, with llguidance's additions: `%json`, `%regex`, tokens, `{m,n}`, `&` and `~`.

Aliases, captures and the marks `?`, `!` and `_` shape a tree. They have no bearing on which texts
parse, so they are read and dropped.
"""

import json
import re
from dataclasses import replace
from typing import ClassVar

from fsm_guide.grammar.lark_extras import chunks_of, listed_grammars, with_stops_once
from fsm_guide.grammar.lark_patterns import parse_terminal
from fsm_guide.grammar.parametric import PARAMETER, read_condition, read_value
from fsm_guide.grammar.reader import Attributes, Bounds, Reader
from fsm_guide.grammar.rules import (
    DEDENT,
    INDENT,
    CharClass,
    Complement,
    Definition,
    Expression,
    Intersection,
    Json,
    Name,
    Nested,
    Options,
    Pattern,
    Repetition,
    Rules,
    Sequence,
    Text,
)
from fsm_guide.limits import Quota
from fsm_guide.regex.substring import substring_language
from fsm_guide.regex.tree import Automaton, Node

_NAME = re.compile(r"_*[A-Za-z](?:[A-Za-z0-9_]|-(?!>))*")
_MODIFIERS = re.compile(r"[?!]{1,2}")
_PRIORITY = re.compile(r"\. *([+-]?[0-9]{1,18})")
_DIRECTIVE = re.compile(r"%([a-z_]*)")
_REGEX = re.compile(r"/((?:[^\\/]|\\.)+)/([imslux]*)", re.DOTALL)
_TILDE = re.compile(r"~ *([0-9]{1,18})(?: *\.\. *([0-9]{1,18}))?")
_TEMPLATE = re.compile(r"\{(?! *[0-9,])")
_UNSUPPORTED = re.compile(r"%[a-z_]+")
_IMPORT = re.compile(r"[A-Za-z0-9_.]+")
_JSON_ESCAPES = {"b": "\b", "/": "/"}
_SETTINGS = ("ignore_once", "allow_initial_skip", "no_forcing")

_DECIMAL = r"[0-9]+\.[0-9]*|\.[0-9]+"
_FLOAT = rf"[0-9]+[eE][+-]?[0-9]+|(?:{_DECIMAL})(?:[eE][+-]?[0-9]+)?"
COMMON = {
    "DIGIT": "[0-9]",
    "HEXDIGIT": "[0-9a-fA-F]",
    "INT": "[0-9]+",
    "SIGNED_INT": "[+-]?[0-9]+",
    "DECIMAL": _DECIMAL,
    "_EXP": "[eE][+-]?[0-9]+",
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
_LIBRARIES = {"common": COMMON, "unicode": {"WS_INLINE": r"[ \t\xa0]+", "WS": r"[ \t\xa0\f\r\n]+"}}


def read_lark(source: str, start: str | None, quota: Quota) -> Rules:
    """Read a grammar, or the first of llguidance's `{"grammars": [...]}`."""
    (_, text), *others = listed_grammars(source).items()
    return _LarkReader(text, quota, dict(others)).read(start)


class _LarkReader(Reader):
    blanks = re.compile(r"[^\S\n]+|(?://|#).*|\\ *\n")
    escapes: ClassVar = {"n": "\n", "f": "\f", "t": "\t", "r": "\r", '"': '"', "\\": "\\"}
    starts = ("start", "root")

    def __init__(self, source: str, quota: Quota, others: dict[str, str]) -> None:
        super().__init__(source, quota)
        self._others = others  # The grammars that `@name` can stand for.
        self._settings: dict[str, bool] = {}
        self._stops: dict[str, str] = {}  # By rule.
        self._is_parametric = False  # The definition being read.
        self._may_differ = False  # Something was read that llguidance reads otherwise.
        self._line_end = -1  # The last that was found to end a statement.

    def read(self, start: str | None) -> Rules:
        rules = super().read(start)
        if rules.for_llguidance and self._may_differ:  # It was read as Lark would read it.
            again = _LarkReader(self.source, self.quota, self._others)
            again.rules.for_llguidance = True
            return again.read(start)
        rules.ignores_once = self._settings.get("ignore_once", False)
        rules.ignores_first = self._settings.get("allow_initial_skip", not rules.for_llguidance)
        rules.ignores_last = self._settings.get("grammar_options", not rules.for_llguidance)
        for name, each in rules.definitions.items() if self._stops else ():
            body = with_stops_once(each.body, self._stops, rules)
            rules.definitions[name] = replace(each, body=body)
        return rules

    def other_escape(self, char: str) -> str:
        if char in _JSON_ESCAPES and self.rules.for_llguidance:
            return _JSON_ESCAPES[char]
        self._may_differ |= char in _JSON_ESCAPES
        return "\\" + char

    def tree_of(self, source: str, flags: str) -> Node:
        tree, may_differ = parse_terminal(source, self.quota, flags, self.rules.for_llguidance)
        self._may_differ |= may_differ and not self.rules.for_llguidance
        return tree

    def peek(self) -> str:
        """Also skip line ends inside a group, and before a line that starts with "|"."""
        char = self._peeked if self.at == self._peeked_at else super().peek()
        if char != "\n" or (self.at == self._line_end and not self.n_open):
            return char
        while char == "\n":
            line_end = self.at
            self.at += 1
            char = super().peek()
        if self.n_open or char == "|":
            return char
        self.at = self._peeked_at = self._line_end = line_end
        self._peeked = "\n"
        return "\n"

    def at_rule_end(self) -> bool:
        return self.source.startswith(("\n", "->", ":", "}", "%if"), self.at)

    def statement(self) -> None:
        directive = self.take_match(_DIRECTIVE)
        if not directive:
            self.define(*self._definition())
        elif directive[1] == "ignore":
            self.rules.ignored[directive.start()] = self.options()
        elif directive[1] == "import":
            self._import(directive.start())
        elif directive[1] in ("override", "extend"):
            self._redefine(directive[1] == "extend")
        elif directive[1] == "declare":
            self._declare(directive.start())
        elif directive[1] in ("llguidance", "grammar_options"):
            self._options(directive[1], directive.start())
        else:
            raise self.unsupported(
                f"{directive[0]} cannot be enforced. The directives are %ignore, %import, "
                "%declare, %override and %extend",
                directive.start(),
            )
        if self.peek() not in ("", "\n", "}"):
            raise self.expected("the end of the line")

    def sequence(self) -> Expression:
        parts = [super().sequence()]
        if self.source.startswith(("|", ")"), self.at):
            return parts[0]
        while self.take("&"):
            parts.append(super().sequence())
        body = parts[0] if len(parts) == 1 else Intersection(tuple(parts))
        if self.take("%if"):
            if not self._is_parametric:
                raise self.error("%if needs a parametric rule, as in 'name::_: ...'", self.at - 3)
            body = Sequence((read_condition(self), body))
        if self.take("->"):
            self._name()
        return body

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
        self.rules.for_llguidance = True
        if char == "<":
            return self.token()
        if self.take("%json"):
            return Json(json.dumps(self._json()), at)
        if self.take("%regex"):
            return self._quote(at)
        if self.take("%lark"):
            return self._nested(at)
        if self.take("@"):
            return self._reference(at)
        if match := self.take_match(_UNSUPPORTED):
            raise self.unsupported(f"{match[0]} cannot be enforced. Write it out as rules", at)
        raise self.expected("a name, a \"string\", a /regex/ or '('")

    def _arguments(self) -> tuple[Expression, ...]:
        if self.peek() not in (":", "{"):
            return ()
        if self.take("::"):
            return (read_value(self, self._is_parametric),)
        arguments: list[Expression] = []
        if self.take_match(_TEMPLATE):
            self.descend()
            while not arguments or self.take(","):
                arguments.append(self.atom())
            self.expect("}")
            self.depth -= 1
        return tuple(arguments)

    def _name(self) -> str:
        if not (match := self.take_match(_NAME)):
            raise self.expected("a name")
        return match[0]

    def _names(self, closer: str) -> tuple[str, ...]:
        names = [self._name()]
        while self.take(","):
            names.append(self._name())
        self.expect(closer)
        return tuple(names)

    def _definition(self) -> tuple[str, Definition]:
        self.take_match(_MODIFIERS)
        at, name = self.at, self._name()
        parameters = self._names("}") if self.take("{") else ()
        self._is_parametric = self.take("::")
        if self._is_parametric:
            self.expect(PARAMETER)
            parameters = (PARAMETER,)
        attributes = self.attributes() if (has_attributes := self.take("[")) else Attributes()
        self.rules.for_llguidance |= has_attributes or self._is_parametric
        priority = int(match[1]) if (match := self.take_match(_PRIORITY)) else 0
        self.expect(":")
        body = attributes.applied(self.options(), ends_rivals=True)
        if attributes.is_stop and isinstance(attributes.ending, Text):
            self._stops[name] = attributes.ending.value
        self._is_parametric = False
        return name, Definition(body, at, _is_terminal(name), parameters, priority)

    def _options(self, directive: str, at: int) -> None:
        """Read llguidance's options. `no_forcing` is about its own work, and rules out no text."""
        settings = self._json()
        if not isinstance(settings, dict):
            raise self.error(f"%{directive} takes a JSON object", at)
        for name, value in settings.items():
            is_known = name in _SETTINGS and isinstance(value, bool)
            if not is_known and (name, value) != ("allow_invalid_utf8", False):
                raise self.unsupported(
                    f"{name!r:.40} cannot be enforced as {json.dumps(value):.40}. The options are "
                    f"{', '.join(_SETTINGS)}, each true or false",
                    at,
                )
            self._settings[name] = value or self._settings.get(name, False)
        self._settings[directive] = self.rules.for_llguidance = True

    def _nested(self, at: int) -> Nested:
        """Find the end of a `%lark {...}`. Its text is padded, so that errors keep their places."""
        self.expect("{")
        self.descend()
        inner = _LarkReader(self.source, self.quota, self._others)
        inner.at, inner.depth = self.at, self.depth
        while inner.peek() != "}":
            if not inner.peek():
                raise self.error("the '{' of this %lark is never closed", at)
            if not inner.take("\n"):
                inner.statement()
        lines = self.source[: self.at].split("\n")
        text = "\n" * (len(lines) - 1) + " " * len(lines[-1]) + self.source[self.at : inner.at]
        self.at, self.depth = inner.at + 1, self.depth - 1
        return _nested(text, self._others, at)

    def _reference(self, at: int) -> Nested:
        others = dict(self._others)
        if (text := others.pop(name := self._name(), None)) is None:
            raise self.unsupported(
                f'@{name:.40} must name another grammar of a {{"grammars": [...]}}, and one that '
                "does not lead back here. Write it out as rules",
                at,
            )
        return _nested(text, others, at)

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
        self.expect(self.source[at])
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


def _nested(text: str, others: dict[str, str], at: int) -> Nested:
    texts = {"": text + "\n%llguidance {}", **others}
    grammars = [{"name": name, "lark_grammar": each} for name, each in texts.items()]
    return Nested(json.dumps({"grammars": grammars}), at)


def _is_terminal(name: str) -> bool:
    return name.lstrip("_")[0].isupper()
