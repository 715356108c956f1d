"""Finds the counted repeats of a pattern that a register can count, in place of more states.

Such a repeat is a *run*. In the pattern's *outline*, it is a call: of a loop that counts, and then
takes the one character that ends the run. That is exact only where the next character alone
decides whether a run begins, and whether it goes on. Where a pattern ends the text, it may
be one run as a whole instead; see `tallies.py`. Other repeats are unrolled.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fsm_guide.limits import Allowance
from fsm_guide.regex import analysis
from fsm_guide.regex.algebra import class_sets
from fsm_guide.regex.charset import CODE_POINTS, CharSet, from_chars, overlap, unite
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.minimise import Table
from fsm_guide.regex.runs import Run, run_of_units
from fsm_guide.regex.tallies import tallied
from fsm_guide.regex.translate import marked_table, tree_to_dfa
from fsm_guide.regex.tree import (
    EMPTY,
    Chars,
    Concat,
    Either,
    Marker,
    Node,
    Position,
    Repeat,
    children_of,
    concat,
)

# The cost of unrolling, in copies of a small class, from which a register is used. A token that
# ends a run is judged at each step, so the bar is higher where much of a vocabulary would.
_WORTHWHILE, _WORTHWHILE_BEFORE_WORDS = 100, 2500
_WORD_STARTS = unite(from_chars(" "), (65, 91), (97, 123))
_LONGEST_UNIT = 12  # Enough for a character with its escapes.
_MOST_WAYS_OUT = 4  # Each is a thread.
_MOST_COUNTED = 2**30 - 1


class Call(NamedTuple):
    source: int
    run: Run
    closer: CharDfa | None  # The one character after the run. None: the text ends there.
    resume: int


class Outline(NamedTuple):
    dfa: CharDfa  # It is not trimmed, since the calls lead to and from some of its states.
    calls: list[Call]


@dataclass(slots=True, eq=False)
class OutlinedDfa(CharDfa):
    """An automaton with every repeat unrolled, and the outline that takes the same texts."""

    outline: Outline


@dataclass(slots=True, eq=False)
class _Candidate:
    unit: CharDfa
    first: CharSet  # What a unit can begin with.
    cost: int
    least: int
    most: int
    unrolled: int = 0  # Units that come before the run.
    marker: Marker = field(default_factory=Marker)


def outline_of(
    tree: Node, allowance: Allowance, *, search: bool = False, may_end: bool, is_closed: bool
) -> Outline | None:
    """Return the outline of a pattern, or None if no register would help.

    With `may_end`, the text may end in a run. With `is_closed`, a delimiter follows the text, so
    that such a run can test its minimum there.
    """
    bare = _unanchored(tree, 0, search)
    if not (bare := bare and _unanchored(bare, -1, search)):
        return None
    if outline := _with_runs(bare, may_end, is_closed, allowance):
        return outline
    run = tallied(bare, allowance) if may_end else None
    return outline_of_run(run, allowance) if run else None


def outline_of_run(run: Run, allowance: Allowance) -> Outline:
    """Return the outline of a text that is one run, or else empty if the run may be."""
    dfa = tree_to_dfa(EMPTY, allowance)
    dfa.accepting[START] = run.loop.accepting[START]
    return Outline(dfa, [Call(START, run, None, 0)])


def _with_runs(bare: Node, may_end: bool, is_closed: bool, allowance: Allowance) -> Outline | None:
    candidates: dict[Node, _Candidate] = {}
    if _cost(bare) <= _WORTHWHILE or not _collect(bare, candidates, allowance):
        return None
    while candidates:
        chars, marked, symbols = marked_table(_marked(bare, candidates), allowance)
        if chars.is_empty:
            return None
        planner = _Planner(chars, marked, allowance)
        uses = {node: symbols.get(each.marker) for node, each in candidates.items()}
        used = {symbol: candidates[node] for node, symbol in uses.items() if symbol is not None}
        calls, is_settled = [], True
        for node, symbol in uses.items():
            found = None if symbol is None else planner.calls(symbol, used)
            each = candidates[node]
            ends_text = any(call.closer is None for call in found or ())
            if found is None or (ends_text and not may_end):
                del candidates[node]
                is_settled = False
            elif ends_text and each.least > 1 and not is_closed:
                each.unrolled, each.most, each.least = each.least - 1, each.most - each.least + 1, 1
                is_settled = False
            else:
                calls += found
        if is_settled:
            return Outline(chars, calls)
    return None


def _cost(node: Node) -> int:
    """Return what unrolling costs. A class of many ranges has many states inside a character."""
    if isinstance(node, Chars):
        return max(1, len(node.chars) // 16)
    copies = node.maximum or 1 if isinstance(node, Repeat) else 1
    return copies * max(map(_cost, children_of(node)), default=0)


def _unanchored(node: Node, end: int, is_needed: bool) -> Node | None:
    """Drop the anchor at the front (0) or the back (-1); None if one `is_needed` and missing."""
    if node is (Position.END if end else Position.START):
        return concat(())
    if isinstance(node, Either):
        options = [_unanchored(option, end, is_needed) for option in node.options]
        return None if None in options else Either(tuple(filter(None, options)))
    if isinstance(node, Concat) and node.parts:
        part = _unanchored(node.parts[end], end, is_needed)
        return part and concat((*node.parts[:-1], part) if end else (part, *node.parts[1:]))
    return None if is_needed else node


def _collect(node: Node, candidates: dict[Node, _Candidate], allowance: Allowance) -> bool:
    """Add the repeats that may be runs. Return False if anything asserts a position."""
    before = len(candidates)
    if not isinstance(node, Chars | Concat | Either | Repeat):
        return False
    if not all(_collect(child, candidates, allowance) for child in children_of(node)):
        return False
    if isinstance(node, Repeat) and len(candidates) == before:
        if node.maximum and 1 < node.maximum <= _MOST_COUNTED and _cost(node) > _WORTHWHILE:
            if candidate := _candidate(node, node.maximum, allowance):
                candidates[node] = candidate
    return True


def _candidate(repeat: Repeat, most: int, allowance: Allowance) -> _Candidate | None:
    """A unit must be about one character, and its end must show without looking ahead."""
    unit = tree_to_dfa(repeat.part, allowance)
    if analysis.shortest(unit) != 1 or (analysis.longest(unit) or 2**30) > _LONGEST_UNIT:
        return None
    sets = class_sets(unit)
    first = unite(*(chars for each, chars in sets.items() if unit.targets[START, each]))
    if unit.targets[unit.accepting].any():
        return None
    return _Candidate(unit, first, _cost(repeat), max(repeat.minimum, 1), most)


def _marked(node: Node, candidates: dict[Node, _Candidate]) -> Node:
    if isinstance(node, Repeat):
        if (each := candidates.get(node)) is None:
            return Repeat(_marked(node.part, candidates), node.minimum, node.maximum)
        run = Concat((Repeat(node.part, each.unrolled, each.unrolled), each.marker))
        return run if node.minimum else Repeat(run, 0, 1)
    children = tuple(_marked(child, candidates) for child in children_of(node))
    return (
        node if not children else Concat(children) if isinstance(node, Concat) else Either(children)
    )


class _Planner:
    """Reads calls off a table in which each candidate is one symbol."""

    def __init__(self, chars: CharDfa, marked: Table, allowance: Allowance) -> None:
        self._chars, self._targets, self._allowance = chars, marked.targets, allowance
        self._sets = class_sets(chars)
        self._closers: dict[CharSet, CharDfa] = {}

    def calls(self, symbol: int, candidates: dict[int, _Candidate]) -> list[Call] | None:
        """Return the calls of one candidate, or None if it cannot be a run."""
        each, calls = candidates[symbol], []
        run = run_of_units(each.unit, each.least, each.most)
        is_wordy = each.cost > _WORTHWHILE_BEFORE_WORDS
        barred = unite(each.first, (128, CODE_POINTS), () if is_wordy else _WORD_STARTS)
        for source in np.flatnonzero(self._targets[:, symbol]).tolist():
            self._allowance.check_time("The pattern's automaton")
            after = self._targets[source, symbol]
            rivals = [*self._ways(source).values()]
            rivals += [
                c.first for s, c in candidates.items() if s != symbol and self._targets[source, s]
            ]
            ways = self._ways(after)
            if (
                overlap(each.first, unite(*rivals))
                or overlap(barred, unite(*ways.values()))
                or self._targets[after, list(candidates)].any()
                or len(ways) > _MOST_WAYS_OUT
            ):
                return None
            calls += [Call(source, run, self._closer(chars), to) for to, chars in ways.items()]
            if self._chars.accepting[after]:
                calls.append(Call(source, run, None, 0))
        return calls

    def _ways(self, state: int) -> dict[int, CharSet]:
        """Return the characters that lead from `state` to each other state."""
        ways: dict[int, CharSet] = {}
        for char_class, target in enumerate(self._chars.targets[state].tolist()):
            if target:
                ways[target] = unite(ways.get(target, ()), self._sets.get(char_class, ()))
        return ways

    def _closer(self, chars: CharSet) -> CharDfa:
        if chars not in self._closers:
            self._closers[chars] = tree_to_dfa(Chars(chars), self._allowance)
        return self._closers[chars]
