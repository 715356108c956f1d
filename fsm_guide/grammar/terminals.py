"""A grammar's terminals, as automata over characters."""

from dataclasses import replace
from typing import Any

import numpy as np

from fsm_guide.errors import UnsupportedError
from fsm_guide.grammar.lark_extras import within_bytes
from fsm_guide.grammar.matching import first_match
from fsm_guide.grammar.network import LETTERS, Role, Terminal
from fsm_guide.grammar.rules import (
    Capped,
    CharClass,
    Complement,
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
    Shortest,
    Text,
)
from fsm_guide.limits import Quota
from fsm_guide.native import packed
from fsm_guide.regex.algebra import (
    any_text,
    complement,
    concatenate,
    from_strings,
    from_table,
    intersect,
    subtract,
)
from fsm_guide.regex.charset import overlap, ranges_of
from fsm_guide.regex.dfa import DEAD, START, CharDfa
from fsm_guide.regex.memo import remembered
from fsm_guide.regex.translate import tree_to_dfa
from fsm_guide.regex.tree import (
    ANY_CHAR,
    Assertion,
    Automaton,
    Chars,
    Concat,
    Either,
    Node,
    Repeat,
    children_of,
    literal,
    widths,
)
from fsm_guide.regex.unicode import fold_case

_Form = tuple[Any, ...]

_LAZY, _LOOKS_AROUND, _NESTED = 1, 2, 4  # The last: one lookaround holds another.
_MOST_CASES = 4  # Of one letter: to `re`, i is also I, and both with and without a dot.
_MOST_WRITTEN_OUT = 100  # Leaves and characters.
_NOT_REGULAR = {Json: "%json", Nested: "%lark or @name", Shortest: "a lazy rule, even this one,"}


class Terminals:
    """Translates the expressions that use no rule."""

    def __init__(self, rules: Rules, quota: Quota) -> None:
        self._rules = rules
        self._quota = quota
        self._trees: dict[str, Node | None] = {}  # None while the name is being translated.
        self._known_traits: dict[Node, int] = {}
        self._known_widths: dict[Node, tuple[float, float]] = {}

    def terminal(self, expression: Expression, at: int) -> Terminal:
        """Return a terminal that is written in the definition at offset `at`."""
        greedy, body = isinstance(expression, (Name, Pattern)), expression
        if isinstance(expression, Name) and self._rules.definitions[expression.name].is_terminal:
            body = self._rules.definitions[expression.name].body
            expression = body if _plain_texts(body) else expression
        if texts := _plain_texts(expression):
            if len(texts) == 1 and 0 < len(texts[0]) < 100 and texts[0].isascii():
                return Terminal(remembered(_chain, (texts[0],), self._quota), greedy)
            return Terminal(from_strings(texts, self._quota), greedy)
        if isinstance(body, Pattern) and len(body.source) < 2 * _MOST_WRITTEN_OUT:
            if form := _form_of(body.tree):  # The same few patterns recur in most grammars.
                return Terminal(remembered(_dfa_of_form, (form,), self._quota), greedy)
        if not isinstance(expression, Shortest):
            tree = self._tree(expression, at)
            if self._traits(tree) & (_LOOKS_AROUND | _NESTED) == _LOOKS_AROUND:
                terminal, looks_far = first_match(tree, self._is_lazy(tree), self._quota)
                is_vague = looks_far or START in terminal.lookaheads or terminal.dfa.is_empty
                if not is_vague and not self._looks_back(tree):
                    return replace(terminal, greedy=greedy)
        return Terminal(self._automaton(expression, at), greedy)

    def role(self, expression: Expression, at: int) -> Role:
        """As in Lark, a string is preferred to a name, and a list of strings only by priority."""
        if not self._rules.ignored or isinstance(expression, Shortest | Capped):
            return Role.PATTERN
        if isinstance(expression, Name):
            definition = self._rules.definitions[expression.name]
            is_preferred = isinstance(definition.body, Text) or definition.priority > 0
        else:
            is_preferred = not isinstance(expression, Pattern | CharClass)
        if isinstance(expression, Text) or _is_spelt_out(self._tree(expression, at), set()):
            return Role.RESERVED if is_preferred else Role.KEYWORD
        return Role.PATTERN

    def written_out(self, expression: Expression) -> Expression | None:
        """Return it without names, if it is small and means the same as one terminal."""
        room = _MOST_WRITTEN_OUT

        def write(item: Expression) -> Expression | None:
            nonlocal room
            room -= len(item.value) + 1 if isinstance(item, Text) else 1
            if room < 0:
                return None
            if isinstance(item, Name):
                return None if item.arguments else write(self._rules.definitions[item.name].body)
            if isinstance(item, Sequence | Options):
                parts = [part for part in map(write, item.parts) if part]
                return replace(item, parts=tuple(parts)) if len(parts) == len(item.parts) else None
            if isinstance(item, Repetition):
                part = write(item.part)
                return replace(item, part=part) if part else None
            if isinstance(item, Pattern):
                is_small = len(item.source) < 2 * _MOST_WRITTEN_OUT
                return item if is_small and not self._traits(item.tree) else None
            return item if isinstance(item, Text | CharClass) else None

        return write(expression)

    def looks_around(self, pattern: Pattern) -> bool:
        return bool(self._traits(pattern.tree) & _LOOKS_AROUND)

    def plain_tree(self, expression: Expression, at: int) -> Node | None:
        """Return the tree of a terminal, unless it is lazy or looks around."""
        if isinstance(expression, Shortest):
            return None
        tree = self._tree(expression, at)
        return None if self._traits(tree) else tree

    def _automaton(self, expression: Expression, at: int) -> CharDfa:
        """Return the texts of a terminal that does not depend on its neighbours."""
        tree = self._tree(expression.part if isinstance(expression, Shortest) else expression, at)
        if self._traits(tree) & _LOOKS_AROUND and self._looks_outside(tree):
            raise self._rules.error(
                at,
                "a terminal here depends on the text around it. It can look one character past "
                "its end, unless it is empty, lazy as a rule, or under & or ~. Remove the "
                "lookaround or \\b, and require a separator in the rule instead",
                UnsupportedError,
            )
        dfa = self._matches(tree)
        return _shortest(dfa, self._quota) if isinstance(expression, Shortest) else dfa

    def _tree(self, expression: Expression, at: int) -> Node:
        if isinstance(expression, Text):
            if not expression.caseless:
                node = literal(expression.value)
                self._known_traits[node] = 0
                self._known_widths[node] = len(expression.value), len(expression.value)
                return node
            return Concat(tuple(map(_any_case, expression.value)))
        if isinstance(expression, CharClass):
            return Chars(expression.chars)
        if isinstance(expression, Pattern):
            return expression.tree
        if isinstance(expression, Repetition):
            return Repeat(self._tree(expression.part, at), expression.minimum, expression.maximum)
        if isinstance(expression, (Sequence, Options)):
            parts = tuple([self._tree(part, at) for part in expression.parts])
            if isinstance(expression, Sequence):
                return Concat(parts)
            # Lark tries the longest alternative first, which matters beside a lazy repeat.
            known = self._known_widths
            return Either(tuple(sorted(parts, key=lambda part: widths(part, known), reverse=True)))
        if isinstance(expression, Intersection | Complement):
            return self._combined(expression, at)
        if isinstance(expression, Capped):
            return self._in_bytes(expression, at)
        if isinstance(expression, Name):
            return self._named(expression)
        raise self._rules.error(
            at,
            f"{_NOT_REGULAR.get(type(expression), 'a token')} cannot be part of a terminal, or of "
            "a rule with lazy, suffix, stop, max_tokens or max_chars. Use it in a plain rule",
            UnsupportedError,
        )

    def _combined(self, expression: Intersection | Complement, at: int) -> Node:
        if isinstance(expression, Complement):
            return Automaton(complement(self._automaton(expression.part, at), self._quota))
        dfa = any_text()
        for part in expression.parts:
            dfa = intersect(dfa, self._automaton(part, at), self._quota)
        return Automaton(dfa)

    def _in_bytes(self, capped: Capped, at: int) -> Node:
        """Return the texts of so few bytes that they cannot take too many tokens."""
        n, rules = capped.max_tokens, self._rules
        rules.narrowed[capped.at] = (
            f"At {rules.line_and_column(capped.at)} of the grammar, max_tokens={n} is kept by "
            f"allowing {n} bytes. For a longer text, bound its characters with {{m,n}}"
        )
        fitting = within_bytes(n, self._quota)
        return Automaton(intersect(self._automaton(capped.part, at), fitting, self._quota))

    def _named(self, use: Name) -> Node:
        definition = self._rules.definitions.get(use.name)
        if definition is None or (self._rules.has_terminals and not definition.is_terminal):
            raise self._rules.error(
                use.at,
                f"a terminal, or a rule with attributes, cannot use the rule {use.name!r}. Make "
                "that a terminal too, in upper case",
            )
        if use.name in self._rules.declared:
            raise self._rules.error(use.at, f"{use.name} has no text, so only a rule can use it")
        if use.name not in self._trees:
            self._trees[use.name] = None
            self._trees[use.name] = self._tree(self._unwound(use, definition.body), definition.at)
        if (tree := self._trees[use.name]) is None and not definition.is_terminal:
            raise self._rules.error(
                use.at,
                f"{use.name!r} nests, so no rule that uses it can be lazy or have a maximum",
                UnsupportedError,
            )
        if tree is None:
            raise self._rules.error(
                use.at, f"the terminal {use.name!r} uses itself. Make it a rule, in lower case"
            )
        return tree

    def _unwound(self, use: Name, body: Expression) -> Expression:
        """XGrammar prints `x* y` as `a ::= x a | y`."""
        if self._rules.has_terminals or not isinstance(body, Options):
            return body
        loops = [p for p in body.parts if isinstance(p, Sequence) and p.parts[-1:] == (use,)]
        repeated = Options(tuple(Sequence(each.parts[:-1]) for each in loops))
        last = Options(tuple(part for part in body.parts if part not in loops))
        return Sequence((Repetition(repeated, 0, None), last))

    def _traits(self, node: Node) -> int:
        if isinstance(node, Chars):
            return 0
        if node not in self._known_traits:
            traits = _LAZY * (isinstance(node, Repeat) and node.lazy)
            if isinstance(node, Assertion):
                is_nested = self._traits(node.context) & _LOOKS_AROUND
                traits = _LOOKS_AROUND | (_NESTED if is_nested else 0)
            for child in children_of(node):
                traits |= self._traits(child)
            self._known_traits[node] = traits
        return self._known_traits[node]

    def _looks_outside(self, tree: Node) -> bool:
        """Return whether a neighbouring character, or what follows, can spoil a match."""
        quota = self._quota
        followed = concatenate(tree_to_dfa(tree, quota), any_text(), quota)
        for before in ((), (ANY_CHAR,)):
            assumed = concatenate(tree_to_dfa(Concat(before), quota), followed, quota)
            actual = tree_to_dfa(Concat((*before, tree, Repeat(ANY_CHAR, 0, None))), quota)
            if not subtract(assumed, actual, quota).is_empty:
                return True
        return False

    def _looks_back(self, tree: Node) -> bool:
        """Return whether the character before a match can spoil it."""
        quota, followed = self._quota, (tree, Repeat(ANY_CHAR, 0, None))
        alone = tree_to_dfa(Concat(followed), quota)
        assumed = concatenate(tree_to_dfa(ANY_CHAR, quota), alone, quota)
        actual = tree_to_dfa(Concat((ANY_CHAR, *followed)), quota)
        return not subtract(assumed, actual, quota).is_empty

    def _is_lazy(self, tree: Node) -> bool:
        return bool(self._traits(tree) & _LAZY)

    def _matches(self, tree: Node) -> CharDfa:
        """Return what a lexer would match, if the text ended there."""
        quota = self._quota
        if isinstance(tree, Automaton):
            return tree.dfa
        if not self._is_lazy(tree):
            return tree_to_dfa(tree, quota)
        terminal = first_match(tree, True, quota).terminal
        dfa, accepting = terminal.dfa, terminal.dfa.accepting.copy()
        accepting[[state for state, lookahead in terminal.lookaheads.items() if lookahead.end]] = (
            False
        )
        return from_table(dfa.starts, dfa.classes, dfa.targets, accepting, quota)


def _plain_texts(expression: Expression) -> list[str]:
    """Return the strings of an expression that only lists some; otherwise none."""
    parts = expression.parts if isinstance(expression, Options) else (expression,)
    texts = [part.value for part in parts if isinstance(part, Text) and not part.caseless]
    return texts if len(texts) == len(parts) else []


def _is_spelt_out(node: Node, seen: set[Node]) -> bool:
    """Return whether no class in it offers a choice of letters, other than of their case."""
    if isinstance(node, Chars):
        n_chars = sum(high - low for low, high in ranges_of(node.chars))
        return n_chars <= _MOST_CASES or not overlap(node.chars, LETTERS)
    children = set(children_of(node)) - seen
    seen |= children
    return not isinstance(node, Automaton) and all(_is_spelt_out(c, seen) for c in children)


def _form_of(node: Node) -> _Form | None:
    """Return a tree as nested tuples, unless it is lazy or has more than characters in it."""
    if isinstance(node, Chars):
        return ("chars", node.chars)
    parts = tuple(map(_form_of, children_of(node)))
    if None in parts:
        return None
    if isinstance(node, Repeat):
        return None if node.lazy else ("repeat", parts, node.minimum, node.maximum)
    kind = {Concat: "concat", Either: "either"}.get(type(node))
    return (kind, parts) if kind else None


def _tree_of(form: _Form) -> Node:
    kind, parts, *bounds = form
    if kind == "chars":
        return Chars(parts)
    trees = tuple(map(_tree_of, parts))
    if kind == "repeat":
        return Repeat(trees[0], *bounds)
    return Concat(trees) if kind == "concat" else Either(trees)


def _dfa_of_form(form: _Form, quota: Quota) -> CharDfa:
    return tree_to_dfa(_tree_of(form), quota)


def _chain(text: str, _quota: Quota) -> CharDfa:
    """Return the automaton of one ASCII string. Class 0 holds the characters that it lacks."""
    codes = list(text.encode())
    columns = {code: column for column, code in enumerate(sorted(set(codes)), 1)}
    starts = sorted({0, *columns, *(code + 1 for code in columns)})
    width, n_states = len(columns) + 1, START + len(text) + 1
    cells = [0] * (n_states * width)
    for state, code in enumerate(codes, START):
        cells[state * width + columns[code]] = state + 1
    n, accepting = len(starts), np.frombuffer(bytes(n_states - 1) + b"\x01", np.bool_)
    words = packed([*starts, *[columns.get(start, 0) for start in starts], *cells])
    return CharDfa(words[:n], words[n : 2 * n], words[2 * n :].reshape(-1, width), accepting)


def _any_case(char: str) -> Chars:
    """ASCII letters get only their other ASCII case, so that no keyword is spelt with a long s."""
    return Chars(fold_case((ord(char), ord(char) + 1), "ascii" if char.isascii() else "python"))


def _shortest(dfa: CharDfa, quota: Quota) -> CharDfa:
    """Keep the texts of which no shorter beginning is accepted."""
    targets = dfa.targets.copy()
    targets[dfa.accepting] = DEAD
    return from_table(dfa.starts, dfa.classes, targets, dfa.accepting, quota)
