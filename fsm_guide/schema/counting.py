"""Lower bounds on how many different values a part of the normal form can write.

An array of unique items, or an object, may only be made to go on while an unused value is left.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fsm_guide.limits import Quota
from fsm_guide.regex import analysis
from fsm_guide.regex.algebra import any_text, intersect
from fsm_guide.regex.charset import CODE_POINTS
from fsm_guide.regex.dfa import DEAD, START, CharDfa
from fsm_guide.regex.memo import remembered
from fsm_guide.regex.patterns import python_regex
from fsm_guide.schema.finite import identity
from fsm_guide.schema.form import (
    ArrayRule,
    ExtraKeys,
    Node,
    NumberRule,
    ObjectRule,
    StringRule,
    UniqueArrayRule,
)
from fsm_guide.tables.layout import UNBOUNDED

_LONGEST_COUNTED = 4096  # Characters, or items.
_MAX_NESTING = 32
# No two of these spellings are equal as floats.
_PLAIN_NUMBER = r"0|-?[1-9][0-9]*|-?(0|[1-9][0-9]{0,8})\.[0-9]{0,5}[1-9]|-?0\.[0-9]{0,14}[1-9]"


def count_strings(text: CharDfa | None, least: int, most: int | None, quota: Quota) -> int:
    """Count the strings of a language that have a length in bounds, up to UNBOUNDED."""
    if text is None and (most is None or most > 1):
        return UNBOUNDED
    return remembered(_count_strings, (text or any_text(), least, most), quota)


def class_sizes(text: CharDfa) -> NDArray[Any]:
    """Return how many characters each class of an automaton has."""
    return np.bincount(text.classes, np.diff(text.starts, append=CODE_POINTS))


def _count_strings(text: CharDfa, least: int, most: int | None, quota: Quota) -> int:
    if text.is_empty or (most is None and analysis.longest(text) is None):
        return 0 if text.is_empty else UNBOUNDED
    sizes = class_sizes(text)
    ways: NDArray[Any] = np.zeros(len(text.accepting))
    ways[START], total = 1, 0.0
    for length in range(min(_LONGEST_COUNTED, UNBOUNDED if most is None else most) + 1):
        total += ways[text.accepting].sum() if length >= least else 0
        if total >= UNBOUNDED or not len(live := np.flatnonzero(ways)):
            break
        quota.check_time("Counting the possible strings")
        weights = np.outer(np.minimum(ways[live], UNBOUNDED), sizes)
        ways = np.bincount(text.targets[live, : len(sizes)].ravel(), weights.ravel(), len(ways))
        ways[DEAD] = 0
    return int(min(total, UNBOUNDED))


def count_names(extra: ExtraKeys, quota: Quota) -> int:
    """Count the names of a class of extra keys, declared ones included."""
    return count_strings(extra.names, 0, extra.max_length, quota)


class ValueCounter:
    """Counts the values of finished nodes. No count is too high, and none is above UNBOUNDED."""

    def __init__(self, quota: Quota) -> None:
        self._quota = quota
        self._counts: dict[Node, int] = {}
        self._depth = 0

    def values(self, node: Node) -> int:
        if node not in self._counts and self._depth < _MAX_NESTING:
            self._counts[node] = 1  # For a node that leads back to itself.
            self._depth += 1
            self._counts[node] = max(min(self._count(node), UNBOUNDED), 1)
            self._depth -= 1
        return self._counts.get(node, 1)

    def strings(self, node: Node) -> int:
        literals = sum(isinstance(value, str) for value in node.literals)
        return max([literals, *map(self._strings, node.strings)])

    def has_enough(self, rule: ArrayRule) -> bool:
        """Return whether an unused item is sure to be left wherever the array cannot yet end."""
        states, least = rule.states, rule.min_items
        if rule.items_alike:
            return max([self.values(node) for node, _ in states[0].items], default=0) >= least
        loops = [s.final and all(to == i for _, to in s.items) for i, s in enumerate(states)]
        is_tuple = all(loops[i] or to > i for i, s in enumerate(states) for _, to in s.items)
        earlier: dict[object, int] = {}  # By type: the states so far that have such items.
        for state, is_loop in zip(states, loops, strict=True):
            for node, _ in state.items if least > 1 or not state.final else ():
                needed = 1 + sum(earlier.get(kind, 0) for kind in _types(node))
                if not is_tuple:
                    needed = min(rule.max_items or UNBOUNDED, UNBOUNDED)
                elif is_loop:
                    needed = least
                if self.values(node) < needed:
                    return False
            for kind in {kind for node, _ in state.items for kind in _types(node)}:
                earlier[kind] = earlier.get(kind, 0) + 1
        return True

    def _count(self, node: Node) -> int:
        """Rules of one type may overlap, so only the largest counts."""
        others = {identity(value) for value in node.literals if not isinstance(value, str)}
        listed = sum(isinstance(value, int | float) for value in others)
        total = len(others) - listed + self.strings(node)
        total += max([listed, *map(self._numbers, node.numbers)])
        if total < UNBOUNDED:
            total += max(map(self._arrays, node.arrays), default=0)
            total += max(map(self._objects, node.objects), default=0)
        return total

    def _strings(self, rule: StringRule) -> int:
        return max(count_strings(rule.text, rule.min_length, rule.max_length, self._quota), 1)

    def _numbers(self, rule: NumberRule) -> int:
        if rule.shared:
            return UNBOUNDED
        plain = remembered(python_regex, (_PLAIN_NUMBER,), self._quota)
        spellings = intersect(rule.spellings, plain, self._quota)
        return max(_count_strings(spellings, 0, None, self._quota), 1)

    def _arrays(self, rule: ArrayRule | UniqueArrayRule) -> int:
        most = _LONGEST_COUNTED if rule.max_items is None else min(rule.max_items, _LONGEST_COUNTED)
        if isinstance(rule, UniqueArrayRule):
            n = len(rule.members)
            lengths = range(rule.min_items, min(most, n) + 1)[:16]
            return sum(math.perm(n, min(length, 16)) for length in lengths)
        ways, total = {0: 1}, 0
        for length in range(most + 1):
            n_ending = max([n for at, n in ways.items() if rule.states[at].final], default=0)
            total += n_ending if length >= rule.min_items else 0
            if total >= UNBOUNDED or not ways:
                break
            self._quota.check_time("Counting the possible arrays")
            after: dict[int, int] = {}
            for at, n in ways.items():
                for node, to in rule.states[at].items:
                    choices = self.values(node) - (0 if rule.unique is None else length)
                    if n * choices > after.get(to, 0):
                        after[to] = min(n * choices, UNBOUNDED)
            if after == ways and rule.unique is None and length >= rule.min_items:
                return total + n_ending * (most - length)  # Each further length adds as many.
            ways = after
        return total

    def _objects(self, rule: ObjectRule) -> int:
        free = [(p.value, p.required) for p in rule.properties if p.value and not p.cases]
        required = [self.values(node) for node, is_required in free if is_required]
        optional = [self.values(node) for node, is_required in free if not is_required]
        for extra in rule.extras:
            names = count_names(extra, self._quota) - len(rule.properties)
            names //= max(rule.min_properties, 1)
            optional.append(max(names, 1) * self.values(extra.value))
        if rule.min_properties or rule.max_properties is not None:
            has_room = rule.max_properties is None or rule.max_properties > len(required)
            return math.prod(required) * max(optional if has_room else [], default=1)
        return math.prod(required) * math.prod(n + 1 for n in optional)


def _types(node: Node) -> set[object]:
    rules = {float: node.numbers, str: node.strings, list: node.arrays, dict: node.objects}
    listed = {float if type(value) is int else type(value) for value in node.literals}
    return {*listed, *(kind for kind, found in rules.items() if found)}
