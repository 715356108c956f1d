"""Builds a string or a comment once, and calls it, where it can stand in many places.

Each of its states allows most of the vocabulary, and brings more states for UTF-8. Few tokens
reach past its end, so a call costs a step little.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from fsm_guide.grammar.machine import Machine
from fsm_guide.grammar.network import Network, Terminal
from fsm_guide.regex.charset import contains

_MAX_COPIES = 6
_LARGE = 40  # States, as a name has that must be no keyword.
_WIDE = [*map(ord, "aeZ ")]  # A state that takes all of these allows most tokens.


def share(network: Network) -> None:
    """Put a rule of its own in the place of each such terminal."""
    copies: Counter[int] = Counter()
    for machine in network.rules.values():
        copies.update(symbol for symbol, _ in {edge[1:] for edge in machine.edges})
    only_ignored = {*network.ignored, *network.ignored_in_brackets} - copies.keys()
    copies.update(dict.fromkeys(only_ignored, sum(m.n_states for m in network.rules.values())))
    for symbol, count in sorted(copies.items()):
        terminal = network.terminals.get(symbol)
        if terminal and count > _MAX_COPIES and _is_callable(terminal, symbol in only_ignored):
            network.callees[symbol] = network.new_symbol()
    callees = network.callees
    for rule, machine in network.rules.items() if callees else ():
        edges = tuple((a, callees.get(symbol, symbol), b) for a, symbol, b in machine.edges)
        network.rules[rule] = replace(machine, edges=edges)
    for symbol, rule in callees.items():
        network.rules[rule] = Machine(2, ((0, symbol, 1),), frozenset([1]))
        network.whole.add(rule)
        if symbol in network.tight:
            network.tight.add(rule)


def _is_callable(terminal: Terminal, is_ignored: bool) -> bool:
    """Return whether it is wide or large, and cannot end within a run of letters or blanks."""
    dfa, lookaheads = terminal.dfa, terminal.lookaheads.values()
    taken = dfa.targets[:, dfa.classes_of(_WIDE)]
    if taken.all(axis=1).any():
        return is_ignored or not np.any(dfa.accepting[taken])  # Ignored text goes on while it can.
    n_words = sum(contains(lookahead.chars, ord("a")) for lookahead in lookaheads)
    return len(dfa.accepting) > _LARGE and n_words == np.count_nonzero(dfa.accepting)
