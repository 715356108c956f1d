"""How long a string can grow while it still has plenty of different ways to end.

Until then it cannot be used up by earlier items or keys, so a guide need not look for a dead end.
"""

from collections.abc import Iterable

import numpy as np

from fsm_guide.limits import Quota
from fsm_guide.regex import analysis
from fsm_guide.regex.dfa import DEAD, START, CharDfa
from fsm_guide.regex.memo import remembered
from fsm_guide.schema.counting import class_sizes
from fsm_guide.schema.form import Node, nodes_within
from fsm_guide.tables.layout import NO_HORIZON

PLENTY = 2**16
_MOST_ROUNDS = 40  # Characters that are looked ahead, and behind.


def string_horizon(text: CharDfa | None, least: int, most: int | None, quota: Quota) -> int:
    """Return a length up to which any prefix has at least PLENTY completions; 0 if none is known.

    NO_HORIZON means that every prefix has infinitely many.
    """
    if most is None and (text is None or analysis.is_endless(text)):
        return NO_HORIZON
    most = NO_HORIZON - 1 if most is None else min(most, NO_HORIZON - 1)
    if text is None:
        return max(most - 1, 0)
    horizon = remembered(_horizon, (text, most), quota)
    return horizon if horizon >= least else 0  # Strings that are too short have been counted.


def _horizon(text: CharDfa, most: int, quota: Quota) -> int:
    sizes, n = class_sizes(text), len(text.accepting)
    targets = text.targets[:, : len(sizes)]
    endings = text.accepting.astype(np.float64)  # [state] -> how many are short enough
    needed = np.full(n, most)  # [state] -> the characters that PLENTY of endings need
    for length in range(1, _MOST_ROUNDS):
        quota.check_time("Counting the possible strings")
        before, endings = endings, np.minimum(text.accepting + endings[targets] @ sizes, PLENTY)
        needed[(before < PLENTY) & (endings == PLENTY)] = length
        if np.array_equal(before, endings):
            break
    depths = np.full(n, _MOST_ROUNDS)  # [state] -> no prefix that leads there is shorter
    states = np.array([START])
    for depth in range(_MOST_ROUNDS):
        depths[states] = depth
        states = np.flatnonzero(np.bincount(targets[states].ravel()))  # np.unique imports much.
        if not len(states := states[(states != DEAD) & (depths[states] == _MOST_ROUNDS)]):
            break
    return max(int(np.maximum(most - needed, depths - 1)[START:].min(initial=most)), 0)


def item_horizon(items: Iterable[Node], quota: Quota) -> int:
    """Return the lowest horizon of the strings in some values, at any depth. Keys do not count."""
    horizon = NO_HORIZON
    for node in nodes_within(items):
        for rule in node.strings:
            bounds = rule.min_length, rule.max_length
            horizon = min(horizon, string_horizon(rule.text, *bounds, quota))
        if not horizon or any(isinstance(value, str) for value in node.literals):
            return 0
    return horizon
