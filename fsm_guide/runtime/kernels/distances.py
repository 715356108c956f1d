"""How far each state is from the exit of its module, and how much further one token can lead."""

from fsm_guide.native.kernel import KernelArgs, Longs, Object, Words, entry, inline, long_entry
from fsm_guide.native.objects import words_of
from fsm_guide.runtime.kernels.arcs import (
    ACTION,
    ARC_SIZE,
    BEFORE,
    BYTE,
    NONE,
    ONWARD,
    PATH,
    REACHED,
    SOURCE,
    Graph,
)
from fsm_guide.tables.layout import CALL, EXIT, OP, TARGET, A, has_flag, ordinal

# A *cost* has two parts: above, what a completion should have least of; below, its bytes.
SIZE_BITS = 24
SIZE_MASK = (1 << SIZE_BITS) - 1
MAX_COMPLETION = 2**20  # Bytes. A longer completion counts as none.
FAR = 2**56 + MAX_COMPLETION + 1


class Distances(KernelArgs):
    weights: Longs  # [arc]
    best: Words  # [ordinal] -> the first arc of a shortest way
    costs: Longs  # [ordinal]
    inner: Longs  # The costs that hold inside a call. They may be the same table.
    spans: Longs  # [arc] -> its cost as far as ONWARD


class Reach(KernelArgs):
    """Sizes, by ordinal."""

    needs: Longs  # Of a completion, if no count is below its floor.
    fresh: Longs  # What a count of 0 adds to that.
    reach: Longs  # The most that is needed after some more bytes; `needs` at first.
    spare: Longs


@inline
def _plus(a: int, b: int) -> int:
    return FAR if (a + b) & SIZE_MASK > MAX_COMPLETION else a + b


@inline
def _span(graph: Graph, work: Distances, arc: int) -> int:
    code, paths, path = graph.code, graph.paths, graph.arcs[ARC_SIZE * arc + PATH]
    cost, number = work.weights[arc], graph.arcs[ARC_SIZE * arc + REACHED]
    while path and cost != FAR:
        action, path = paths[path + ACTION], paths[path + BEFORE]
        if code[action + OP] == CALL:
            cost, number = _plus(cost, work.inner[number]), ordinal(code, code[action + A])
    return cost


@long_entry
def find_distances(graph: Graph, work: Distances) -> None:
    """Fill `costs`, `spans` and `best`. An arc that reaches NONE must weigh FAR."""
    costs, arcs, improved = work.costs, graph.arcs, True
    for number in range(len(costs)):
        costs[number] = 0 if has_flag(graph.code, graph.states[number], EXIT) else FAR
    while improved:  # The code is breadth first, so few passes are needed from its end.
        improved = False
        for number in range(len(costs) - 1, -1, -1):
            for arc in range(graph.first_arcs[number], graph.first_arcs[number + 1]):
                work.spans[arc] = span = _span(graph, work, arc)
                cost = FAR if span == FAR else _plus(span, costs[arcs[ARC_SIZE * arc + ONWARD]])
                if cost < costs[number]:
                    costs[number], work.best[number], improved = cost, arc, True


@entry
def spell_best(graph: Graph, work: Distances, number: int, result: Object) -> int:
    """Write the bytes of the best arcs from a state to its exit, and return their number."""
    code, paths, stack, out = graph.code, graph.paths, graph.stack, words_of(result)
    stack[0], top, n = number, 1, 0
    while top and n < len(out):
        top -= 1
        if not has_flag(code, graph.states[stack[top]], EXIT):
            at, low = ARC_SIZE * work.best[stack[top]], top
            out[n], stack[top] = graph.arcs[at + BYTE], graph.arcs[at + REACHED]
            path, n, top = graph.arcs[at + PATH], n + 1, top + 1
            while path and top < len(stack):
                action, path = paths[path + ACTION], paths[path + BEFORE]
                if code[action + OP] == CALL:
                    stack[top], top = ordinal(code, code[action + A]), top + 1
            for i in range((top - low) // 2):  # The innermost comes first.
                stack[low + i], stack[top - 1 - i] = stack[top - 1 - i], stack[low + i]
    return n


@long_entry
def find_reach(graph: Graph, work: Reach, n_bytes: int) -> None:
    """Fill `reach` for a token of `n_bytes`, as if any bytes could be in one."""
    code, arcs, paths, reach, before = graph.code, graph.arcs, graph.paths, work.reach, work.spare
    for _ in range(n_bytes):
        grew = False
        for number in range(len(reach)):
            before[number] = reach[number]
        for at in range(0, ARC_SIZE * graph.n_arcs, ARC_SIZE):
            path = arcs[at + PATH]
            most = 0 if arcs[at + REACHED] == NONE else before[arcs[at + REACHED]]
            while path:
                action, path = paths[path + ACTION], paths[path + BEFORE]
                if code[action + OP] == CALL:
                    resume = ordinal(code, code[action + A])
                    most += work.fresh[ordinal(code, code[action + TARGET])] + work.needs[resume]
                    most = max(most, before[resume])
            if most > reach[arcs[at + SOURCE]]:
                reach[arcs[at + SOURCE]], grew = most, True
        if not grew:
            return
