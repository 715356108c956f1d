"""Numbers a grammar's rules and terminals, and turns each rule into a machine over the numbers."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Protocol

from fsm_guide.errors import LimitError, UnsatisfiableError
from fsm_guide.grammar.machine import capped, finishing, from_edges, from_tree, symbol_node
from fsm_guide.grammar.names import Names
from fsm_guide.grammar.network import ROOT, Counted, Network, Role, Terminal
from fsm_guide.grammar.parametric import PARAMETER, constant, evaluate
from fsm_guide.grammar.rules import (
    NOTHING,
    Capped,
    CharClass,
    Complement,
    Expression,
    Formula,
    Intersection,
    Json,
    Name,
    Nested,
    Options,
    OtherToken,
    Pattern,
    Repetition,
    Rules,
    Sequence,
    Shortest,
    SpecialToken,
    Text,
    TextWithout,
    Token,
    leaves,
)
from fsm_guide.grammar.terminals import Terminals
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import any_text, class_sets, complement, edges_of, with_length
from fsm_guide.regex.analysis import completions, distances
from fsm_guide.regex.charset import CharSet
from fsm_guide.regex.counting import CountingDfa, Surroundings, counting_dfa
from fsm_guide.regex.dfa import START
from fsm_guide.regex.loops import loop_of_length
from fsm_guide.regex.translate import tree_to_dfa
from fsm_guide.regex.tree import EMPTY, Chars, Concat, Either, Node, Repeat, literal

_MOST_COPIED = 8  # Counts of a repeat that is left to the rule's machine.
_COUNT = re.compile(r"[{~][ ,.0-9]*?(?:[2-9]|[0-9]{2})[0-9]|max_tokens")  # May be worth counting.
_MOST_STATES = 20_000  # Of an automaton with counted loops, while it is being built.
_MOST_PASSED = 16  # Rules on the way to a count that ends the text.
_PLAIN_LEAVES = frozenset({Text, CharClass})
_OPENERS, _CLOSERS = frozenset("([{<"), frozenset(")]}>")


class Lookup(Protocol):
    """What the grammar's own text does not say."""

    def tokens(self, token: Token | SpecialToken | OtherToken) -> tuple[list[int], list[str]]:
        """Return the ids of the special tokens that it stands for, and the texts of the others."""

    def may_be_empty(self, nested: Nested) -> bool: ...


def number(rules: Rules, lookup: Lookup, ends_text: bool, may_count: bool, quota: Quota) -> Network:
    """Return the network of a grammar, less the rules that derive nothing.

    `ends_text` says that nothing can follow the grammar's text.
    """
    return _Numbering(rules, lookup, may_count, quota).run(ends_text)


class _Numbering:
    def __init__(self, rules: Rules, lookup: Lookup, may_count: bool, quota: Quota) -> None:
        self.rules = rules
        self.lookup = lookup
        self.quota = quota
        self.terminals = Terminals(rules, quota)
        self.network = Network(
            ignores_once=rules.ignores_once,
            ignores_first=rules.ignores_first,
            ignores_last=rules.ignores_last,
            keeps_all_matches=rules.for_llguidance,
        )
        self.symbols: dict[Hashable, int] = {}
        self.queue: list[tuple[int, Expression, int]] = []  # Rule, body, offset of its definition.
        self.names: dict[int, str] = {}
        self.empty: list[int] = []  # The offsets of the terminals that derive nothing.
        self.at = 0  # The definition being translated.
        names = Names(rules, quota)
        names.check()
        self.unbounded = names.unbounded()
        self.has_lazy = any(_is_lazy(each.body) for each in rules.definitions.values())
        self.counted_trees: dict[Expression, Node | None] = {}
        self.nodes: dict[Expression, Node] = {}  # Of strings and names, which recur.
        self.may_count = may_count and not rules.declared and bool(_COUNT.search(rules.source))
        # A lookahead cannot reach into a counted module.
        bodies = (*(each.body for each in rules.definitions.values()), *rules.ignored.values())
        patterns = (leaf for body in bodies for leaf in leaves(body) if isinstance(leaf, Pattern))
        self.may_count = self.may_count and not any(map(self.terminals.looks_around, patterns))

    def run(self, ends_text: bool) -> Network:
        rules, network = self.rules, self.network
        passed: set[str] = set()
        if ends_text and self.may_count and (tree := self._ending(Name(rules.start), passed)):
            network.rules[ROOT] = from_tree(tree, self.quota)
        else:
            self.queue.append((ROOT, Name(rules.start), 0))
            passed.clear()
        for name, definition in rules.definitions.items():
            if not definition.parameters and not definition.is_terminal and name not in passed:
                if not (self.may_count and self._regular(Name(name))):  # Its users may count it.
                    self._rule(Name(name))
        for at, expression in rules.ignored.items():
            self.at = at
            if (symbol := self._terminal(expression)) in network.terminals:
                network.ignored.append(symbol)
        for symbol, body, at in self.queue:
            self.at = network.offsets[symbol] = at
            network.rules[symbol] = from_tree(self._tree(body), self.quota)
        usable = {*network.terminals, *network.tokens, *network.embedded, *network.counts}
        barren = network.rules.keys() - finishing(network.rules, usable, self.quota)
        if barren or self.empty:
            self._drop(barren)
        return network

    def _drop(self, barren: set[int]) -> None:
        """Remove the rules that derive nothing, with every alternative that needs one."""
        rules, network = self.rules, self.network
        # The last one is most often the cause, and those above it only use it.
        names = [self.names[symbol] for symbol in sorted(barren & self.names.keys())]
        if ROOT not in barren:  # Those have a dead end for many of their numbers, on purpose.
            names = [name for name in names if PARAMETER not in rules.definitions[name].parameters]
        if self.empty or names:
            error = rules.error(
                self.empty[0] if self.empty else rules.definitions[names[-1]].at,
                "a terminal here derives nothing: no text matches it. Change or remove it"
                if self.empty
                else f"the rule {names[-1]!r} derives nothing: no text can complete it. Add an "
                "alternative that ends the recursion",
                UnsatisfiableError,
            )
            if ROOT in barren:
                raise error
            rules.dropped = f"{error} Until then it is left out"
        network.brackets -= barren
        network.rules = {rule: each for rule, each in network.rules.items() if rule not in barren}
        for rule, machine in network.rules.items():
            edges = [edge for edge in machine.edges if edge[1] not in barren]
            if len(edges) < len(machine.edges):
                network.rules[rule] = from_edges(edges, machine.finals, self.quota)

    def _tree(self, expression: Expression) -> Node:
        if not isinstance(expression, (Text, Name)):
            return self._new_tree(expression)
        if (node := self.nodes.get(expression)) is None:
            node = self.nodes[expression] = self._new_tree(expression)
        return node

    def _new_tree(self, expression: Expression) -> Node:
        if isinstance(expression, Text):
            return self._terminal_node(self._terminal(expression))
        if isinstance(expression, Name) and not self._is_terminal(expression):
            return symbol_node(self._rule(expression))
        if isinstance(expression, Name) and expression.name in self.rules.declared:
            symbol = self.network.names[expression.name] = self._symbol(expression)
            self.network.terminals[symbol] = Terminal(any_text(), False)  # It is never spelt.
            return symbol_node(symbol)
        if isinstance(expression, (Token, SpecialToken)):
            return self._token(expression)
        if isinstance(expression, TextWithout):
            return self._text_without(expression)
        if isinstance(expression, (Json, Nested, OtherToken)):
            symbol = self._symbol(("embedded", expression))
            self.network.embedded.setdefault(symbol, expression)
            if isinstance(expression, OtherToken):
                return Either((symbol_node(symbol), self._token(expression)))
            may_be_empty = isinstance(expression, Nested) and self.lookup.may_be_empty(expression)
            return Repeat(symbol_node(symbol), int(not may_be_empty), 1)
        if expression is NOTHING:
            return Either(())
        if self.may_count and not isinstance(expression, CharClass):
            if expression not in self.counted_trees:
                self.counted_trees[expression] = self._counted(expression)
            if tree := self.counted_trees[expression]:
                return tree
        if not self._is_plain(expression):
            if isinstance(expression, Sequence):
                return self._sequence(expression.parts)
            if isinstance(expression, Options):
                return self._options(expression.parts)
            if isinstance(expression, Repetition):
                # A long repeat of small regular rules is built faster as one terminal.
                is_long = (expression.maximum or expression.minimum) > _MOST_COPIED
                if not (regular := is_long and self._regular(expression)):
                    part = self._tree(expression.part)
                    return Repeat(part, expression.minimum, expression.maximum)
                expression = regular
        return self._terminal_node(self._terminal(expression))

    def _counted(self, expression: Expression, ends_text: bool = False) -> Node | None:
        """Return something regular as a rule, if it has repeats that a register can count."""
        if isinstance(expression, Capped):
            return None if ends_text else self._capped(expression)
        at = self._offset(expression)
        if isinstance(expression, Sequence | Options | Repetition) and not self._is_plain(
            expression
        ):
            parts = expression.parts if isinstance(expression, Sequence) else (expression,)
            expression = Sequence(tuple(filter(None, map(self._regular, parts))))
            if len(expression.parts) < len(parts):
                return None
        if not (tree := self.terminals.plain_tree(expression, at)):
            return None
        try:
            around = Surroundings(ends_text, in_grammar=True)
            found = counting_dfa(tree, around, capped(self.quota, _MOST_STATES))
        except LimitError:
            self.quota.check_time("The automaton of a terminal")
            return None
        if not found or (ends_text and all(call.closer for call in found.calls)):
            return None
        dfa, sources = found.dfa, [call.source for call in found.calls]
        may_go_on = dfa.targets[dfa.accepting].any() or dfa.accepting[sources].any()
        # Ignored text may follow only where it is plain that the terminal has ended.
        return None if may_go_on and self.rules.ignored else symbol_node(self._counting_rule(found))

    def _counting_rule(self, counting: CountingDfa) -> int:
        """Return a rule with the automaton's states, whose symbols are characters and loops."""
        network, dfa, sets = self.network, counting.dfa, class_sets(counting.dfa)
        end, rule = len(dfa.accepting), network.new_symbol()
        steps: list[tuple[int, CharSet | Counted, int]] = [
            (source, sets[char_class], target)
            for source, char_class, target in edges_of(dfa.targets, 0).tolist()
            if char_class in sets
        ]
        steps += [(a, Counted(loop, c), b if c else end) for a, loop, c, b in counting.calls]
        finals, edges = {end, *dfa.accepting.nonzero()[0].tolist()}, []
        for source, read, target in steps:
            is_tight = bool(self.rules.ignored) and target not in finals
            edges.append((source - START, symbol := self._symbol((read, is_tight)), target - START))
            if is_tight:
                network.tight.add(symbol)
            if isinstance(read, Counted):
                network.counts[symbol] = read
            elif symbol not in network.terminals:
                piece = tree_to_dfa(Chars(read), self.quota)
                network.terminals[symbol] = Terminal(piece, False, role=Role.PIECE)
        network.offsets[rule] = self.at
        network.rules[rule] = from_edges(edges, [f - START for f in finals], self.quota)
        return rule

    def _capped(self, capped: Capped) -> Node | None:
        """Return a terminal whose tokens the guide counts, less those that it may need to end."""
        dfa, n, rules = (
            self.terminals.terminal(capped.part, self.at).dfa,
            capped.max_tokens,
            self.rules,
        )
        if not n or not dfa.targets.any() or distances(dfa)[START:].max() > n:
            return None
        rests = completions(dfa)
        kept = max(len(rests[state].encode()) for state in set(dfa.targets.ravel().tolist()))
        if 2 * kept > n:
            return None
        if kept:
            rules.narrowed[capped.at] = (
                f"At {rules.line_and_column(capped.at)} of the grammar, the text is ended by the "
                f"shortest way after {n - kept} tokens, to keep max_tokens={n}"
            )
        symbol = self.network.new_symbol()
        self.network.counts[symbol] = Counted(loop_of_length(dfa, n - kept), None, True)
        if _is_lazy(capped):
            self.network.lazy.add(symbol)
        return Repeat(symbol_node(symbol), int(not dfa.accepting[START]), 1)

    def _ending(self, expression: Expression, passed: set[str]) -> Node | None:
        """Return what ends the whole text, if it ends in a count. Note the rules on the way."""
        if (regular := self._regular(expression)) and (tree := self._counted(regular, True)):
            return tree
        if isinstance(expression, Sequence) and (parts := expression.parts):
            cut = len(parts) - len(list(takewhile(self._regular, reversed(parts))))
            tail = self._counted(Sequence(parts[cut:]), True) if parts[cut + 1 :] else None
            if not tail:
                cut, tail = -1, self._ending(parts[-1], passed)
            return tail and Concat((self._tree(Sequence(parts[:cut])), tail))
        if isinstance(expression, Options):
            tails = [(part, self._ending(part, passed)) for part in expression.parts]
            if any(tail for _, tail in tails):
                return Either(tuple(tail or self._tree(part) for part, tail in tails))
        if not isinstance(expression, Name) or expression.arguments or expression.name in passed:
            return None
        passed.add(expression.name)
        definition = self.rules.definitions[expression.name]
        self.at = definition.at
        if len(passed) > _MOST_PASSED or definition.is_terminal:
            return None
        return self._ending(definition.body, passed)

    def _regular(self, expression: Expression) -> Expression | None:
        if self.rules.ignored or self.rules.declared:
            return None
        return self.terminals.written_out(expression)

    def _offset(self, expression: Expression) -> int:
        return (
            self.rules.definitions[expression.name].at if isinstance(expression, Name) else self.at
        )

    def _is_terminal(self, use: Name) -> bool:
        return self.rules.definitions[use.name].is_terminal

    def _is_plain(self, expression: Expression) -> bool:
        """Return whether it means the same as one terminal that may end wherever it matches."""
        if self.rules.declared:  # A lexer sees each string by itself.
            return False
        if isinstance(expression, Options):
            return all(map(self._is_plain, [p for p in expression.parts if type(p) is not Text]))
        if self.rules.ignored or self.has_lazy or isinstance(expression, Capped):
            return False
        return _PLAIN_LEAVES.issuperset(map(type, leaves(expression)))

    def _options(self, parts: tuple[Expression, ...]) -> Node:
        if self.rules.declared:
            return Either(tuple(map(self._tree, parts)))
        texts = tuple(part for part in parts if isinstance(part, Text))
        others = [self._tree(part) for part in parts if not isinstance(part, Text)]
        return Either((self._tree(Options(texts)), *others) if texts else tuple(others))

    def _sequence(self, parts: tuple[Expression, ...], whole: bool = False) -> Node:
        """Brackets around recursion become a rule: few tokens reach past a closing bracket."""
        trees: list[Node] = []
        at = tried = 0
        while at < len(parts):
            end = at if whole and at == 0 else _closing(parts, at)
            if end > at and self._leads_to_recursion(inside := Sequence(parts[at : end + 1])):
                trees.append(symbol_node(self._bracket(inside)))
                at = end + 1
                continue
            # Regular neighbours are taken together, since one may close a long repeat in another.
            if self.may_count and at >= tried:
                tried = at + len(list(takewhile(self._regular, parts[at:])))
                if 1 < tried - at < len(parts) and (
                    tree := self._counted(Sequence(parts[at:tried]))
                ):
                    trees.append(tree)
                    at = tried
                    continue
            trees.append(self._tree(parts[at]))
            at += 1
        return Concat(tuple(trees))

    def _leads_to_recursion(self, inside: Sequence) -> bool:
        return any(isinstance(use, Name) and use.name in self.unbounded for use in leaves(inside))

    def _symbol(self, key: Hashable) -> int:
        self.quota.check_time("Checking the grammar")
        if (symbol := self.symbols.get(key)) is None:
            symbol = self.symbols[key] = self.network.new_symbol()
        return symbol

    def _bracket(self, inside: Sequence) -> int:
        symbol = self._symbol(("bracket", inside))
        if symbol not in self.network.brackets:
            self.network.brackets.add(symbol)
            self.network.offsets[symbol] = self.at
            tree = self._sequence(inside.parts, whole=True)
            self.network.rules[symbol] = from_tree(tree, self.quota)
        return symbol

    def _rule(self, use: Name) -> int:
        if use.arguments:  # A template that feeds itself ever larger arguments never ends.
            for count, _ in enumerate(leaves(use)):
                if count > self.quota.limits.max_depth:
                    limit = self.quota.exceeded("max_depth", "this template's growth")
                    raise self.rules.error(use.at, limit.message, LimitError)
        symbol = self._symbol(use)
        if symbol not in self.names:
            self.names[symbol] = use.name
            definition = self.rules.definitions[use.name]
            values = dict(zip(definition.parameters, use.arguments, strict=True))
            body = filled(definition.body, values) if values else definition.body
            self.queue.append((symbol, body, definition.at))
        return symbol

    def _terminal(self, expression: Expression) -> int:
        symbol = self._symbol(("terminal", expression))
        if symbol not in self.network.terminals:
            at = self._offset(expression)
            terminal = self.terminals.terminal(expression, at)
            if terminal.dfa.is_empty:
                self.empty.append(at)
                return symbol
            terminal.role = self.terminals.role(expression, at)
            self.network.terminals[symbol] = terminal
            if _is_lazy(expression):
                self.network.lazy.add(symbol)
            if isinstance(expression, Name):
                self.network.names[expression.name] = symbol
                expression = self.rules.definitions[expression.name].body
            if isinstance(expression, Text):
                self.network.literals[symbol] = expression.value
        return symbol

    def _terminal_node(self, symbol: int) -> Node:
        if symbol not in self.network.terminals:
            return Either(())
        dfa = self.network.terminals[symbol].dfa
        if not dfa.accepting[START]:
            return symbol_node(symbol)
        return Repeat(symbol_node(symbol), 0, 1) if dfa.targets.any() else EMPTY

    def _token(self, token: Token | SpecialToken | OtherToken) -> Node:
        ids, texts = self.lookup.tokens(token)
        options = [self._tree(Options(tuple(map(Text, texts))))] if texts else []
        if ids:
            symbol = self._symbol(token)
            self.network.tokens.setdefault(symbol, (ids, token.at))
            options.append(symbol_node(symbol))
        return Either(tuple(options))

    def _text_without(self, text: TextWithout) -> Node:
        symbol = self._symbol(text)
        if symbol not in self.network.terminals:
            banned = Either(tuple(map(literal, self.lookup.tokens(text.token)[1])))
            dfa = complement(tree_to_dfa(banned, self.quota, search=True), self.quota)
            dfa = dfa if text.may_be_empty else with_length(dfa, 1, None, self.quota)
            self.network.terminals[symbol] = Terminal(dfa, False)
        return self._terminal_node(symbol)


def _is_lazy(expression: Expression) -> bool:
    expression = expression.part if isinstance(expression, Capped) else expression
    return isinstance(expression, Shortest) and expression.ends_rivals


def _closing(parts: tuple[Expression, ...], first: int) -> int:
    """Return the place of the text that closes a bracket in `parts[first]`; else `first`."""
    depth, opener = 0, parts[first]
    if not isinstance(opener, Text) or _OPENERS.isdisjoint(opener.value):
        return first
    for at in range(first, min(len(parts), first + 64)):
        if isinstance(part := parts[at], Text):
            depth += sum([(char in _OPENERS) - (char in _CLOSERS) for char in part.value])
        if depth <= 0:
            return at
    return first


def filled(expression: Expression, values: Mapping[str, Expression]) -> Expression:
    """Put a template's arguments in the place of its parameters."""
    if isinstance(number := values.get(PARAMETER), Formula):
        match expression:
            case Formula():
                return constant(evaluate(expression, evaluate(number)))
            case Sequence((Formula() as condition, part)):
                return filled(part, values) if evaluate(condition, evaluate(number)) else NOTHING
    if isinstance(expression, Name):
        if not expression.arguments:
            return values.get(expression.name, expression)
        arguments = tuple(filled(argument, values) for argument in expression.arguments)
        return replace(expression, arguments=arguments)
    if isinstance(expression, Sequence | Options | Intersection):
        parts = [filled(part, values) for part in expression.parts]
        if isinstance(expression, Options) and not (
            parts := [p for p in parts if p is not NOTHING]
        ):
            return NOTHING
        return replace(expression, parts=tuple(parts))
    if isinstance(expression, Repetition | Shortest | Capped | Complement):
        return replace(expression, part=filled(expression.part, values))
    return expression
