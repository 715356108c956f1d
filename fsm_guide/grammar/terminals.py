"""A grammar's terminals, as automata over characters."""

from fsm_guide.errors import UnsupportedError
from fsm_guide.grammar.rules import (
    CharClass,
    Complement,
    Expression,
    Intersection,
    Name,
    Options,
    Pattern,
    Repetition,
    Rules,
    Sequence,
    Shortest,
    Text,
)
from fsm_guide.limits import Allowance
from fsm_guide.text.algebra import (
    any_text,
    complement,
    concatenate,
    from_table,
    intersect,
    subtract,
    union,
)
from fsm_guide.text.dfa import DEAD, CharDfa
from fsm_guide.text.translate import tree_to_dfa
from fsm_guide.text.tree import (
    ANY_CHAR,
    Assertion,
    Automaton,
    Chars,
    Concat,
    Either,
    Node,
    Repeat,
    literal,
)
from fsm_guide.text.unicode import fold_case

_LAZY, _LOOKS_AROUND = 1, 2


class Terminals:
    """Translates the expressions that use no rule."""

    def __init__(self, rules: Rules, allowance: Allowance) -> None:
        self._rules = rules
        self._allowance = allowance
        self._trees: dict[str, Node | None] = {}  # None while the name is being translated.
        self._known_traits: dict[Node, int] = {}

    def automaton(self, expression: Expression, at: int) -> CharDfa:
        """Return the texts of a terminal that is written in the definition at offset `at`."""
        tree = self._tree(expression.part if isinstance(expression, Shortest) else expression, at)
        if self._traits(tree) & _LOOKS_AROUND and self._looks_outside(tree):
            raise self._rules.error(
                at,
                "a terminal here depends on the text around it. Remove the lookaround or \\b at "
                "its edge, and require a separator in the rule instead",
                UnsupportedError,
            )
        dfa = self._matches(tree)
        return _shortest(dfa, self._allowance) if isinstance(expression, Shortest) else dfa

    def _tree(self, expression: Expression, at: int) -> Node:
        if isinstance(expression, Text):
            if not expression.caseless:
                return literal(expression.value)
            return Concat(tuple(map(_any_case, expression.value)))
        if isinstance(expression, CharClass):
            return Chars(expression.chars)
        if isinstance(expression, Pattern):
            return expression.tree
        if isinstance(expression, Repetition):
            return Repeat(self._tree(expression.part, at), expression.minimum, expression.maximum)
        if isinstance(expression, Sequence | Options):
            parts = tuple(self._tree(part, at) for part in expression.parts)
            return Concat(parts) if isinstance(expression, Sequence) else Either(parts)
        if isinstance(expression, Intersection | Complement):
            return self._combined(expression, at)
        if isinstance(expression, Name):
            return self._named(expression)
        raise self._rules.error(
            at, "a token, a schema or a lazy rule cannot be part of a terminal. Use it in a rule"
        )

    def _combined(self, expression: Intersection | Complement, at: int) -> Node:
        if isinstance(expression, Complement):
            return Automaton(complement(self.automaton(expression.part, at), self._allowance))
        dfa = any_text()
        for part in expression.parts:
            dfa = intersect(dfa, self.automaton(part, at), self._allowance)
        return Automaton(dfa)

    def _named(self, use: Name) -> Node:
        definition = self._rules.definitions.get(use.name)
        if definition is None or not definition.is_terminal:
            raise self._rules.error(use.at, f"a terminal cannot use the rule {use.name!r}")
        if use.name not in self._trees:
            self._trees[use.name] = None
            self._trees[use.name] = self._tree(definition.body, definition.at)
        if (tree := self._trees[use.name]) is None:
            raise self._rules.error(
                use.at, f"the terminal {use.name!r} uses itself. Make it a rule, in lower case"
            )
        return tree

    def _traits(self, node: Node) -> int:
        if node not in self._known_traits:
            traits = _LOOKS_AROUND if isinstance(node, Assertion) else 0
            if isinstance(node, Repeat):
                traits = _LAZY * node.lazy | self._traits(node.part)
            elif isinstance(node, Concat | Either):
                for part in node.parts if isinstance(node, Concat) else node.options:
                    traits |= self._traits(part)
            self._known_traits[node] = traits
        return self._known_traits[node]

    def _looks_outside(self, tree: Node) -> bool:
        """Return whether a neighbouring character, or what follows, can spoil a match."""
        allowance = self._allowance
        followed = concatenate(tree_to_dfa(tree, allowance), any_text(), allowance)
        for before in ((), (ANY_CHAR,)):
            assumed = concatenate(tree_to_dfa(Concat(before), allowance), followed, allowance)
            actual = tree_to_dfa(Concat((*before, tree, Repeat(ANY_CHAR, 0, None))), allowance)
            if not subtract(assumed, actual, allowance).is_empty:
                return True
        return False

    def _matches(self, tree: Node) -> CharDfa:
        """Return what a lexer would match: a lazy repeat runs only to the first possible end."""
        allowance = self._allowance
        if not self._traits(tree) & _LAZY:
            return tree_to_dfa(tree, allowance)
        if isinstance(tree, Either):
            dfa = self._matches(tree.options[0])
            for option in tree.options[1:]:
                dfa = union(dfa, self._matches(option), allowance)
            return dfa
        # Repeats that close the terminal, as in /<.*?>[a-z]*/, still go on past that end.
        parts = tree.parts if isinstance(tree, Concat) else (tree,)
        cut = len(parts)
        while isinstance(parts[cut - 1], Repeat) and not self._traits(parts[cut - 1]):
            cut -= 1
        head = _shortest(tree_to_dfa(Concat(parts[:cut]), allowance), allowance)
        return concatenate(head, tree_to_dfa(Concat(parts[cut:]), allowance), allowance)


def _any_case(char: str) -> Chars:
    """ASCII letters get only their other ASCII case, so that no keyword is spelt with a long s."""
    return Chars(fold_case((ord(char), ord(char) + 1), "ascii" if char.isascii() else "python"))


def _shortest(dfa: CharDfa, allowance: Allowance) -> CharDfa:
    """Keep the texts of which no shorter beginning is accepted."""
    targets = dfa.targets.copy()
    targets[dfa.accepting] = DEAD
    return from_table(dfa.starts, dfa.classes, targets, dfa.accepting, allowance)
