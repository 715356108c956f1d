"""Finds where a grammar lets a model write whitespace without end.

Free text can hold any whitespace too, but that is what it is for, and is not looked for.
"""

from collections.abc import Iterator

from fsm_guide.grammar.rules import (
    EMPTY_TEXT,
    NOTHING,
    CharClass,
    Expression,
    Name,
    Options,
    Pattern,
    Repetition,
    Rules,
    Sequence,
    Text,
)
from fsm_guide.limits import Quota
from fsm_guide.regex import tree
from fsm_guide.regex.charset import contains

# What an expression can derive: nothing, whitespace that it spells out, or a piece of free text.
_EMPTY, _BLANK, _FREE = 1, 2, 4


class EndlessWhitespace:
    def __init__(self, rules: Rules, quota: Quota) -> None:
        self._bodies = {name: each.body for name, each in rules.definitions.items()}
        self._kinds = dict.fromkeys(self._bodies, 0)
        known = None
        while known != self._kinds:
            known = dict(self._kinds)
            for name, body in reversed(self._bodies.items()):
                quota.check_time("Checking the grammar")
                self._kinds[name] = self._kinds_of(body)

    def is_blank(self, expression: Expression) -> bool:
        return self._kinds_of(expression) & (_BLANK | _FREE) == _BLANK

    def repeats_in(self, expression: Expression) -> bool:
        """Return whether it has a repeat of whitespace with no maximum."""
        match _opened(expression):
            case Repetition(part, _, most):
                return (most is None and self.is_blank(part)) or self.repeats_in(part)
            case Sequence(parts) | Options(parts):
                return any(map(self.repeats_in, parts))
        return False

    def recurs_in(self, name: str) -> bool:
        """Return whether a rule leads to itself past whitespace, or is itself and whitespace."""
        body = self._bodies[name]
        for part in body.parts if isinstance(body, Options) else (body,):
            if isinstance(part, Sequence) and part.parts[:1] == (Name(name),):
                if self.is_blank(Sequence(part.parts[1:])):
                    return True
        pending = [used for used, before in self._heads(body, _EMPTY) if before & _BLANK]
        for each in pending:
            heads = self._heads(self._bodies.get(each, NOTHING), _EMPTY)
            pending += {used for used, _ in heads}.difference(pending)
        return name in pending and not self._kinds[name] & _FREE

    def _heads(self, expression: Expression, before: int) -> Iterator[tuple[str, int]]:
        """Yield the names that whitespace at most comes before, with the kinds of that."""
        match expression:
            case Name(name):
                yield name, before
            case Repetition(part):
                yield from self._heads(part, before)
            case Options(parts):
                for part in parts:
                    yield from self._heads(part, before)
            case Sequence(parts):
                for part in parts:
                    if before & (_EMPTY | _BLANK):
                        yield from self._heads(part, before)
                        before = _joined(before, self._kinds_of(part))

    def _kinds_of(self, expression: Expression) -> int:
        kinds = 0
        match _opened(expression):
            case Text(value):
                kinds = _BLANK * value.isspace() if value else _EMPTY
            case CharClass(chars) if any(contains(chars, ord(blank)) for blank in " \t\n"):
                kinds = _FREE if any(contains(chars, ord(each)) for each in "eE1") else _BLANK
            case Name(name):
                kinds = self._kinds.get(name, 0)
            case Repetition(part, least, most):
                kinds = (most != 0) * self._kinds_of(part) | (least == 0) * _EMPTY
            case Options(parts):
                for part in parts:
                    kinds |= self._kinds_of(part)
            case Sequence(parts):
                kinds = _EMPTY
                for part in parts:
                    kinds = kinds and _joined(kinds, self._kinds_of(part))
        return kinds


def _joined(first: int, second: int) -> int:
    return first & second & _EMPTY | (first | second) & ~_EMPTY if first and second else 0


def _opened(expression: Expression) -> Expression:
    """Return a regex as an expression, by one level."""
    if not isinstance(expression, Pattern):
        return expression
    node = expression.tree
    parts = tuple(Pattern("", child) for child in tree.children_of(node))
    match node:
        case tree.Chars(chars):
            return CharClass(chars)
        case tree.Repeat(_, least, most):
            return Repetition(parts[0], least, most)
        case tree.Concat() | tree.Either():
            return Sequence(parts) if isinstance(node, tree.Concat) else Options(parts)
    return NOTHING if isinstance(node, tree.Automaton) else EMPTY_TEXT
