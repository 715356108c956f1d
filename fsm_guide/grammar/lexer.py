"""Splits a text as a lexer does, for grammars that Lark can only run behind one.

A keyword is then no name, and no terminal ends where one more character would make a longer one.
"""

from dataclasses import replace

import numpy as np

from fsm_guide.grammar.network import NegativeLookahead, Network, Terminal
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import class_sets, intersect, subtract
from fsm_guide.regex.charset import CharSet, unite
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.translate import tree_to_dfa
from fsm_guide.regex.tree import Automaton, Either


def split_as_a_lexer(network: Network, symbols: set[int], quota: Quota) -> None:
    """Narrow the terminals `symbols`, which compete with each other and with ignored text."""
    terminals = network.terminals
    words = {s for s, text in network.literals.items() if any(map(str.isalpha, text))}
    keywords = _any_of([terminals[symbol] for symbol in sorted(words & symbols)], quota)
    rivals = _any_of([terminals[s] for s in sorted({*symbols, *network.ignored})], quota)
    sets = class_sets(rivals)
    for symbol in sorted(symbols):
        terminal = terminals[symbol]
        if symbol not in network.literals and not terminal.lookaheads:
            if not intersect(terminal.dfa, keywords, quota).is_empty:
                rest = subtract(terminal.dfa, keywords, quota)
                terminal = terminal if rest.is_empty else replace(terminal, dfa=rest)
        lookaheads = dict(terminal.lookaheads)
        united: dict[frozenset[int], CharSet] = {}
        for state, classes in _extensions(terminal.dfa, rivals, quota).items():
            if classes not in united:
                united[classes] = unite(*map(sets.__getitem__, classes))
            old = lookaheads.get(state, NegativeLookahead(()))
            lookaheads[state] = NegativeLookahead(unite(old.chars, united[classes]), old.end)
        terminals[symbol] = replace(terminal, lookaheads=lookaheads)


def _any_of(terminals: list[Terminal], quota: Quota) -> CharDfa:
    return tree_to_dfa(Either(tuple(Automaton(each.dfa) for each in terminals)), quota)


def _extensions(dfa: CharDfa, rivals: CharDfa, quota: Quota) -> dict[int, frozenset[int]]:
    """Return, per accepting state, the classes of `rivals` with which one of those would match."""
    starts = np.union1d(dfa.starts, rivals.starts)
    ours, theirs = (d.classes_of(starts) for d in (dfa, rivals))
    pairs, found = [(START, START)], dict[int, frozenset[int]]()
    seen = set(pairs)
    for state, rival in pairs:
        quota.check_time("Checking the grammar")
        longer = np.flatnonzero(rivals.accepting[rivals.targets[rival]]).tolist()
        if longer and dfa.accepting[state]:
            found[state] = found.get(state, frozenset()).union(longer)
        row, other = dfa.targets[state, ours].tolist(), rivals.targets[rival, theirs].tolist()
        more = {pair for pair in zip(row, other, strict=True) if pair[0]} - seen
        pairs += more
        seen |= more
    return found
