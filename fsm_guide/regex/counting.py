"""Finds the long repeats of a pattern that a register can count, in place of more states.

Regexes, schemas and grammars all come here. Each such repeat becomes a call of a counted loop,
which ends by taking the one character that follows the repeat. Where a pattern ends the text, it
may be one loop as a whole instead; see `tallies.py`. Other repeats are unrolled.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fsm_guide.limits import Quota
from fsm_guide.regex import analysis, tallies
from fsm_guide.regex.algebra import class_sets
from fsm_guide.regex.charset import CODE_POINTS, CharSet, from_chars, overlap, unite
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.loops import CountedLoop, loop_of_length, loop_of_units
from fsm_guide.regex.minimise import Table
from fsm_guide.regex.translate import marked_table, tree_to_dfa
from fsm_guide.regex.tree import (
    EMPTY,
    Assertion,
    Chars,
    Concat,
    Either,
    Marker,
    Node,
    Position,
    Repeat,
    children_of,
    concat,
    widths,
)

# The cost of unrolling, in copies of a small class, from which a register is used. A token that
# ends a loop is judged at each step, so the bar is higher where much of a vocabulary would.
_WORTHWHILE, _WORTHWHILE_BEFORE_WORDS = 100, 2500
_WORTHWHILE_IN_GRAMMARS = 32  # There, a terminal is copied to each place where it can stand.
_NOT_ASCII = (128, CODE_POINTS)
_WORD_STARTS = unite(from_chars(" "), (65, 91), (97, 123), _NOT_ASCII)
_MOST_WAYS_OUT, _MOST_WAYS_OUT_IN_GRAMMARS = 4, 32  # Each is a thread.
_MOST_COUNTED = 2**30 - 1
_LOW_MINIMUM = 32  # At the end of a text, it is unrolled, since testing it slows each step.
MOST_UNLIFTED = 8


class Call(NamedTuple):
    source: int
    loop: CountedLoop
    closer: CharDfa | None  # The one character after the loop. None: the text ends there.
    resume: int


class CountingDfa(NamedTuple):
    """An automaton that calls counted loops."""

    dfa: CharDfa  # It is not trimmed, since the calls lead to and from some of its states.
    calls: list[Call]


@dataclass(slots=True, eq=False)
class UnrolledDfa(CharDfa):
    """An automaton with every repeat unrolled, and a counting one that takes the same texts."""

    counting: CountingDfa


class Surroundings(NamedTuple):
    """What is known of the place where a pattern stands."""

    may_end: bool  # The text may end in a loop.
    is_closed: bool = False  # A delimiter follows the text, at which a minimum can be tested.
    # A loop may then begin and end where the next character leaves that open, which forks the
    # thread. The grammar sees to it that such threads do not pile up.
    in_grammar: bool = False


@dataclass(slots=True, eq=False)
class _Candidate:
    repeat: Repeat
    unit: CharDfa
    cost: int
    unrolled: int = 0  # Units that come before the loop.
    marker: Marker = field(default_factory=Marker)

    def loop(self) -> CountedLoop:
        least, most = self.repeat.minimum - self.unrolled, self.repeat.maximum
        return loop_of_units(self.unit, max(least, 1), most and most - self.unrolled)

    def marked(self) -> Node:
        least, n = self.repeat.minimum, self.unrolled
        loop = Repeat(self.marker, int(least > n), 1)
        return Repeat(Concat((Repeat(self.repeat.part, n, n), loop)), int(least > 0), 1)


def counting_dfa(
    tree: Node, around: Surroundings, quota: Quota, *, search: bool = False
) -> CountingDfa | None:
    """Return a pattern's automaton with its long repeats counted; None if none can be."""
    if _cost(tree, quota) <= min(_WORTHWHILE, tallies.MOST_UNROLLED):
        return None
    bare = _unanchored(tree, 0, search)
    if not (bare := bare and _unanchored(bare, -1, search)):
        return None
    found = _Detector(around, quota).run(bare)
    if found or not around.may_end:
        return found
    if not (loop := tallies.tallied(bare, quota) or _by_length(bare, quota)):
        return None
    dfa = tree_to_dfa(EMPTY, quota)
    dfa.accepting[START] = loop.dfa.accepting[START]
    return CountingDfa(dfa, [Call(START, loop, None, 0)])


def lift_bounds(tree: Node) -> tuple[Node, int, int | None] | None:
    """If one repeat alone decides the length, unbind it, and return the length's bounds too."""
    if isinstance(tree, Repeat) and widths(tree.part, {}) == (1, 1):
        if tree.maximum is not None and tree.maximum <= MOST_UNLIFTED:
            return None
        least = tree.minimum if tree.minimum > 1 else 0
        return Repeat(tree.part, tree.minimum - least, None), least, tree.maximum
    parts = tree.parts if isinstance(tree, Concat) else ()
    spans = [widths(part, {}) for part in parts]
    varying = [at for at, (most, least) in enumerate(spans) if not least == most < _MOST_COUNTED]
    if len(varying) != 1 or not (inner := lift_bounds(parts[at := varying[0]])):
        return None
    loose, least, most = inner
    others = int(sum(width for width, _ in spans[:at] + spans[at + 1 :]))
    return (
        Concat((*parts[:at], loose, *parts[at + 1 :])),
        least and least + others,
        most and most + others,
    )


def alongside(first: CharDfa, second: CharDfa, state: int) -> Iterator[tuple[int, int]]:
    """Yield the pairs of states to which a text leads `first` and, from `state`, `second`."""
    codes = np.concatenate((first.starts, second.starts))
    columns = (d.classes_of(codes) for d in (first, second))
    classes, pending, seen = set(zip(*columns, strict=True)), [(START, state)], set()
    for ours, theirs in pending:
        for a, b in classes:
            pair = int(first.targets[ours, a]), int(second.targets[theirs, b])
            if all(pair) and pair not in seen:
                seen.add(pair)
                pending.append(pair)
                yield pair


def _by_length(tree: Node, quota: Quota) -> CountedLoop | None:
    """Count all the characters, where one repeat decides their number, as in `.{0,500}END`."""
    loose, least, most = lift_bounds(tree) or (tree, 0, None)
    if least or not most or not _WORTHWHILE < most <= _MOST_COUNTED:
        return None
    dfa = tree_to_dfa(loose, quota)
    return None if analysis.shortest(dfa) > most else loop_of_length(dfa, most)


def _cost(node: Node, quota: Quota) -> int:
    """Return what unrolling costs. A class of many ranges has many states inside a character."""
    if isinstance(node, Chars):
        return max(1, len(node.chars) // 16)
    quota.check_time("The pattern's automaton")  # Parts may be shared many times over.
    copies = node.maximum or node.minimum or 1 if isinstance(node, Repeat) else 1
    return copies * max([_cost(child, quota) for child in children_of(node)], default=1)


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


def _asserts(node: Node) -> bool:
    return isinstance(node, Assertion | Position) or any(map(_asserts, children_of(node)))


class _Detector:
    """Translates a pattern with one symbol for each candidate, and reads the calls off that."""

    def __init__(self, around: Surroundings, quota: Quota) -> None:
        self._around, self._quota = around, quota
        self._bar = _WORTHWHILE_IN_GRAMMARS if around.in_grammar else _WORTHWHILE
        self._candidates: dict[Node, _Candidate] = {}
        self._closers: dict[CharSet, CharDfa] = {}

    def run(self, tree: Node) -> CountingDfa | None:
        if not _asserts(tree):
            self._collect(tree)
        while self._candidates:
            chars, table, symbols = marked_table(self._marked(tree), self._quota)
            if chars.is_empty:
                return None
            used = {symbols[c.marker]: c for c in self._candidates.values() if c.marker in symbols}
            before = [(each, each.unrolled) for each in self._candidates.values()]
            self._candidates = {each.repeat: each for each in used.values()}
            calls = [call for symbol in used for call in self._calls(chars, table, symbol, used)]
            if before == [(self._candidates.get(c.repeat), c.unrolled) for c, _ in before]:
                return CountingDfa(chars, calls)
        return None

    def _collect(self, node: Node) -> bool:
        """Add the innermost repeats that are long, and return whether there are any.

        The end of a unit must show without looking ahead.
        """
        if sum(map(self._collect, children_of(node))) or node in self._candidates:
            return True
        if not isinstance(node, Repeat) or not 1 < (node.maximum or node.minimum) <= _MOST_COUNTED:
            return False
        cost = _cost(node, self._quota) if node.maximum else node.minimum
        if cost <= self._bar or not analysis.is_prefix_free(
            unit := tree_to_dfa(node.part, self._quota)
        ):
            return False
        if (unit.targets == START).any():  # As in `a*b`. It is at its start that a unit is counted.
            return False
        self._candidates[node] = _Candidate(node, unit, cost)
        return True

    def _marked(self, node: Node) -> Node:
        if node in self._candidates:
            return self._candidates[node].marked()
        if isinstance(node, Repeat):
            return Repeat(self._marked(node.part), node.minimum, node.maximum)
        if isinstance(node, Concat | Either):
            return type(node)(tuple(map(self._marked, children_of(node))))
        return node

    def _calls(
        self, chars: CharDfa, table: Table, symbol: int, used: dict[int, _Candidate]
    ) -> list[Call]:
        """Return the calls of one candidate. If there can be none, drop it or unroll some units."""
        around, each, sets, calls = self._around, used[symbol], class_sets(chars), []
        loop, callers = each.loop(), np.count_nonzero(table.targets[:, list(used)], axis=1)
        for source in np.flatnonzero(table.targets[:, symbol]).tolist():
            self._quota.check_time("The pattern's automaton")
            after, ways = table.targets[source, symbol], dict[int, CharSet]()
            for char_class, target in enumerate(chars.targets[after].tolist()):
                if target:
                    ways[target] = unite(ways.get(target, ()), sets.get(char_class, ()))
            # The first unit of a loop that comes next can close this one.
            if later := [c for s, c in used.items() if table.targets[after, s] and not c.unrolled]:
                for other in later:
                    other.unrolled = 1
                return []
            if around.in_grammar:  # It is enough that the fork is settled within one unit.
                is_open = len(ways) > _MOST_WAYS_OUT_IN_GRAMMARS or any(
                    each.unit.accepting[a] or chars.accepting[b] or callers[b]
                    for a, b in alongside(each.unit, chars, after)
                )
            else:
                others = [c for s, c in used.items() if s != symbol and table.targets[source, s]]
                rivals = [(chars, source), (chars, after), *((c.unit, START) for c in others)]
                is_open = any(any(alongside(each.unit, *rival)) for rival in rivals)
                barred = _NOT_ASCII if each.cost > _WORTHWHILE_BEFORE_WORDS else _WORD_STARTS
                is_open |= overlap(barred, unite(*ways.values())) or len(ways) > _MOST_WAYS_OUT
            if is_open or callers[after] or (chars.accepting[after] and not around.may_end):
                del self._candidates[each.repeat]
                return []
            calls += [Call(source, loop, self._closer(way), to) for to, way in ways.items()]
            if chars.accepting[after]:
                calls.append(Call(source, loop, None, 0))
                if not around.is_closed and 1 < loop.least <= _LOW_MINIMUM:
                    each.unrolled = each.repeat.minimum - 1
        return calls

    def _closer(self, chars: CharSet) -> CharDfa:
        if chars not in self._closers:
            self._closers[chars] = tree_to_dfa(Chars(chars), self._quota)
        return self._closers[chars]
