"""A generous estimate of the bytes that a completion takes, for the price of a lookup.

It is exact for an easy state. Any other is charged as if it lacked all its required members, had
to write its module's dearest one twice, and paid the most for each count that is missing.
"""

from typing import NamedTuple

import numpy as np

from fsm_guide.runtime.budget.arcs import Arcs, Costs
from fsm_guide.runtime.budget.completions import Completions
from fsm_guide.runtime.budget.configs import Config, lists_below
from fsm_guide.runtime.guide import Guide, arena_of
from fsm_guide.runtime.kernels.arcs import CALLEE, MEMBER, NONE, REACHED, SOURCE
from fsm_guide.runtime.kernels.distances import FAR, MAX_COMPLETION, SIZE_MASK, Reach, find_reach
from fsm_guide.runtime.kernels.records import CURRENT, NEXT, THREADS
from fsm_guide.tables import layout

_ENDLESS = 2**40


class Needs(NamedTuple):
    """Bytes that are needed after a return to a list of frames."""

    at_once: int
    at_most: int  # If the token that returns goes on.


class Estimates:
    def __init__(self, completions: Completions, longest_token: int) -> None:
        arcs = completions.arcs
        costs, spans = _true_distances(completions)
        needs, steps = _with_registers(arcs, _sizes(costs), spans)
        fresh = np.minimum(steps * arcs.floors, _ENDLESS)
        work = Reach(needs=needs, fresh=fresh, reach=needs.copy(), spare=np.empty_like(needs))
        find_reach(arcs.graph, work, longest_token)
        # By state: what it needs now, and after a token; its floor, and the price of a count.
        rows = np.stack([needs, work.table("reach"), arcs.floors, steps], axis=1).tolist()
        self._rows = {0: [0, 0, 0, 0], **dict(zip(arcs.states.tolist(), rows, strict=True))}

    def after_any_token(self, guide: Guide, known: dict[int, Needs]) -> int:
        """Return the most that the guide can need after its next token.

        `known` is by list of frames. It is added to, and is good until the guide rolls back.
        """
        words, most = arena_of(guide).data, 0
        thread = words[words[CURRENT] + THREADS]
        while thread:
            state, count, _, callers, thread = words[thread : thread + NEXT + 1]
            if callers not in known:
                self._find_needs(words, callers, known)
            (at_once, at_most), (_, reach, floor, step) = known[callers], self._rows[state]
            most = max(most, at_most, at_once + reach + step * max(floor - count, 0))
        return most if most <= MAX_COMPLETION else _ENDLESS

    def _find_needs(self, words: memoryview, first: int, known: dict[int, Needs]) -> None:
        known[0] = Needs(0, 0)
        ways: list[tuple[int, int, int, int]] = []  # A list; one frame's needs, and its callers.
        for frames, listed in lists_below(words, first, known).items():
            known[frames] = Needs(_ENDLESS, 0)
            for frame in listed:
                state, count, _, callers = words[frame : frame + NEXT]
                need, reach, floor, step = self._rows[state]
                lacking = step * max(floor - count, 0)
                ways.append((frames, need + lacking, reach + lacking, callers))
        for is_late in (False, True):  # `at_most` is made of `at_once`.
            has_changed = True
            while has_changed:  # Left recursion makes cycles.
                has_changed = False
                for frames, need, reach, callers in reversed(ways):
                    old, outer = known[frames], known[callers]
                    at_most = max(old.at_most, outer.at_most, outer.at_once + reach) * is_late
                    known[frames] = Needs(min(old.at_once, outer.at_once + need), at_most)
                    has_changed |= known[frames] != old


def _sizes(costs: Costs) -> Costs:
    return np.where(costs == FAR, _ENDLESS, costs & SIZE_MASK)


def _true_distances(completions: Completions) -> tuple[Costs, Costs]:
    """Return the costs of states and of arcs, with the true cost of each call."""
    arcs, callees = completions.arcs, completions.arcs.table[:, CALLEE]
    excess = np.zeros(len(arcs.states) + 1, np.int64)  # NONE is the last.
    for number in np.unique(callees[(callees != NONE) & ~arcs.is_easy[callees]]).tolist():
        cost, least = completions.of(Config(arcs.states.item(number))).cost, arcs.least.item(number)
        more_bytes = max((cost & SIZE_MASK) - (least & SIZE_MASK), 0)
        excess[number] = FAR if cost == FAR else max(cost - least, 0) & ~SIZE_MASK | more_bytes
    work = arcs.distances(np.minimum(arcs.weights + excess[callees], FAR), arcs.least)
    return work.table("costs"), work.table("spans")


def _with_registers(arcs: Arcs, sizes: Costs, spans: Costs) -> tuple[Costs, Costs]:
    """Return what each state needs at a count that has reached its floor, and a count's price."""
    is_usable = spans < FAR
    table, spans = arcs.table[is_usable], _sizes(spans[is_usable])
    sources, reached, n = table[:, SOURCE], table[:, REACHED], len(sizes)
    modules = arcs.modules[sources]
    prices = arcs.graph.table("depths")[sources] + spans + 1  # Of a comma, a key and its value.
    dearest, extras = np.zeros((2, n), np.int64)
    np.maximum.at(dearest, modules, prices)

    members: dict[tuple[int, int], int] = {}
    rows = np.stack([modules, table[:, MEMBER], prices], axis=1)[table[:, MEMBER] != NONE]
    for module, member, price in rows.tolist():
        bounds = arcs.tested.get(module)
        if bounds and (bounds.has_conditions or bounds.required >> member & 1):
            members[module, member] = min(price, members.get((module, member), price))
    for (module, _), price in members.items():
        extras[module] += price
    extras[list(arcs.tested)] += 2 * dearest[list(arcs.tested)]

    # In a string, a count costs what the cheapest further character adds to the way out.
    is_counted = arcs.flags & layout.COUNTED > 0
    starts_one = (arcs.flags[sources] & layout.BOUNDARY > 0) & is_counted[reached]
    detours, letters = np.full(n, _ENDLESS), np.ones(n, np.int64)
    np.minimum.at(
        detours, sources[starts_one], (spans + sizes[reached] - sizes[sources])[starts_one]
    )
    np.maximum.at(letters, arcs.modules, np.where(detours < _ENDLESS // 2, detours, 1))
    is_string = np.bincount(arcs.modules, is_counted, n) > 0
    steps = np.where(is_string, letters, dearest).clip(max=MAX_COMPLETION)[arcs.modules]
    return np.where(arcs.is_easy, sizes, sizes + extras[arcs.modules]), steps
