"""Leaves the blanks at a terminal's end to `%ignore`, where that makes no difference.

Most tokens start with a space. If a rule could end with one, all of them would cross its end.
"""

from dataclasses import replace

from fsm_guide.grammar.network import Network
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import concatenate, from_strings, subtract
from fsm_guide.regex.dfa import START, CharDfa


def trim_blanks(network: Network, quota: Quota) -> None:
    """Drop each text of a terminal that is another of its texts and a blank."""
    ignored = [network.terminals[symbol] for symbol in network.ignored]
    blanks = [c for c in " \t" if any(t.dfa.accepts(c) and not t.lookaheads for t in ignored)]
    if " " not in blanks or network.ignores_once or network.counts:
        return
    used = {symbol for rule in network.rules.values() for symbol in rule.symbols}
    terminals = {s: network.terminals[s] for s in used & network.terminals.keys()}
    if any(
        each.dfa.targets[START, _classes(each.dfa, blanks)].any() for each in terminals.values()
    ):
        return
    for symbol, terminal in terminals.items():
        if symbol in network.literals:  # It has but one text.
            continue
        dfa = terminal.dfa
        after = dfa.targets[dfa.accepting][:, _classes(dfa, blanks)]
        if dfa.accepting[after].any() and not terminal.lookaheads and symbol not in network.ignored:
            # Free text keeps its blanks, since it must not end before one.
            if not dfa.targets[after][..., _classes(dfa, ["a"])].any():
                padded = concatenate(dfa, from_strings(blanks, quota), quota)
                network.terminals[symbol] = replace(terminal, dfa=subtract(dfa, padded, quota))


def _classes(dfa: CharDfa, chars: list[str]) -> list[int]:
    found: list[int] = dfa.classes_of([*map(ord, chars)]).tolist()
    return found
