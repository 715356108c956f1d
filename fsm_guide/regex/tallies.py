"""Turns a pattern with one long repeat of words, or of other units of any length, into a loop.

A marker is put before each unit. A state of the loop is then a set of states, each with how many
more markers it needs than the best of them does. The count is the fewest markers with which the
text so far can be finished, so it never leads to a dead end.
"""

import numpy as np

from fsm_guide.limits import Quota
from fsm_guide.regex.dfa import DEAD, START, CharDfa
from fsm_guide.regex.loops import CountedLoop
from fsm_guide.regex.translate import marked_table
from fsm_guide.regex.tree import Chars, Concat, Either, Marker, Node, Repeat, children_of

MOST_UNROLLED = 24
_LONG = 8  # Counts of a repeat inside a unit.
_MOST_COUNTED = 2**28
_MOST_STATES = 256
_FAR = 2**30

_Subset = frozenset[tuple[int, int]]


def tallied(tree: Node, quota: Quota) -> CountedLoop | None:
    """Return None unless there is just one long repeat, and no character adds two to its count."""
    found: list[int] = []
    marked = _marked(tree, marker := Marker(), found)
    if marked is None or len(found) != 1:
        return None
    chars, table, symbols = marked_table(marked, quota)
    if chars.is_empty or len(chars.accepting) > _MOST_STATES:
        return None
    return _Tally(chars, table.targets[:, symbols[marker]].tolist()).loop(found[0])


def _marked(node: Node, marker: Marker, found: list[int]) -> Node | None:
    """Mark the optional units of each long repeat, and list how many it may have."""
    if isinstance(node, Concat | Either):
        children = children_of(node)
        parts = tuple(filter(None, (_marked(child, marker, found) for child in children)))
        return type(node)(parts) if len(parts) == len(children) else None
    if not isinstance(node, Repeat):
        return node if isinstance(node, Chars) else None
    n_before, part = len(found), _marked(node.part, marker, found)
    is_nested = len(found) > n_before and node.maximum != 1
    if part is None or is_nested or node.minimum > MOST_UNROLLED:
        return None
    if not MOST_UNROLLED < (most := node.maximum or 0) < _MOST_COUNTED:
        return Repeat(part, node.minimum, node.maximum)
    if not _may_be_long(part):  # Each length of token would be a part of the mask.
        return None
    found.append(most - node.minimum)
    return Concat(
        (Repeat(part, node.minimum, node.minimum), Repeat(Concat((marker, part)), 0, None))
    )


def _may_be_long(node: Node) -> bool:
    if isinstance(node, Repeat) and (node.maximum is None or node.maximum >= _LONG):
        return True
    return any(map(_may_be_long, children_of(node)))


class _Tally:
    def __init__(self, chars: CharDfa, after_marker: list[int]) -> None:
        self._chars, self._rows, self._after_marker = chars, chars.targets.tolist(), after_marker
        self._needs = needs = [0 if accepts else _FAR for accepts in chars.accepting.tolist()]
        before: list[int] = []
        while needs != before:
            before = needs.copy()
            for state, row in reversed(list(enumerate(self._rows))):
                ways = needs[state], needs[after_marker[state]] + 1, *map(needs.__getitem__, row)
                needs[state] = min(ways)

    def _settled(self, counts: dict[int, int]) -> tuple[_Subset, int]:
        """Follow markers. Return each state's excess over the least count at the end, and that."""
        for state in (pending := list(counts)):
            if (after := self._after_marker[state]) and counts[state] + 1 < counts.get(after, _FAR):
                counts[after] = counts[state] + 1
                pending.append(after)
        totals = {state: count + self._needs[state] for state, count in counts.items()}
        least = min(totals.values())
        return frozenset((state, total - least) for state, total in totals.items()), least

    def _after(self, subset: _Subset, column: int) -> tuple[_Subset, int] | None:
        counts: dict[int, int] = {}
        for state, excess in subset:
            if target := self._rows[state][column]:
                counts[target] = min(excess - self._needs[state], counts.get(target, _FAR))
        return self._settled(counts) if counts else None

    def loop(self, most: int) -> CountedLoop | None:
        """A state that has just added to the count leaves that to the next character to do."""
        first, n_needed = self._settled({START: 0})
        states, numbers = [(first, 1)], {(first, 1): START}
        rows, accepting = [[DEAD] * len(self._rows[0])], [False]
        for subset, _ in states:
            ends = [excess for state, excess in subset if self._chars.accepting[state]]
            if min(ends, default=0) or len(states) > _MOST_STATES:
                return None
            accepting.append(bool(ends))
            rows.append(row := [])
            for after in (self._after(subset, column) for column in range(len(rows[0]))):
                if after and after not in numbers:
                    numbers[after] = len(numbers) + START
                    states.append(after)
                row.append(numbers[after] if after else DEAD)
        targets, is_end = np.array(rows, np.int32), np.array(accepting)
        adds = np.array([0, *(added for _, added in states)], np.int32)
        # A budget takes the last character to be free, so it must never be needed to end a text.
        if adds.max() > 1 or n_needed > most or (is_end & (adds > 0))[targets[~is_end]].any():
            return None
        dfa = CharDfa(self._chars.starts, self._chars.classes, targets, is_end)
        return CountedLoop(dfa, 1, most - n_needed + 1, adds > 0, adds, counts_characters=False)
