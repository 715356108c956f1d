"""Lists the *arcs* of code: each way in which a state can take a byte, if every test passes.

In these tables a state is named by its ordinal. A TOKEN_IN is left out: beside it, an edge spells
one of its tokens.
"""

from fsm_guide.native.kernel import KernelArgs, Words, inline, long_entry, subroutine
from fsm_guide.tables import layout
from fsm_guide.tables.layout import CALL, ENTRIES, OP, OTHER, TARGET, State, ordinal
from fsm_guide.vocabulary.kernels.tokens import SPENT

NONE = -1

# An arc.
SOURCE = 0
BYTE = 1  # It stands for all the bytes of a range.
TAKER = 2  # The state that consumes the byte, after the actions.
REACHED = 3  # NONE for a left-recursive call, which is never the shorter way.
PATH = 4  # Its last action.
ONWARD = 5  # Where the source's module goes on: REACHED, or where the first call resumes.
CALLEE = 6  # Of the first call, or NONE.
MEMBER = 7  # What it marks or settles before that call, or NONE.
IS_TESTED = 8
ARC_SIZE = 9

ACTION, BEFORE, _PATH_SIZE = range(3)  # A path. The empty one is 0.
_STATE, _FIRST, _LAST, _PATH, _TASK_SIZE = range(5)  # Bytes that a state is still to be offered.


class Graph(KernelArgs):
    code: Words
    turns: Words  # [byte] -> lower for those that a completion prefers
    states: Words  # [ordinal] -> the offset in the code
    first_arcs: Words  # [ordinal] -> the number of arcs of all earlier states
    arcs: Words
    n_arcs: int
    paths: Words
    paths_top: int
    stack: Words
    modules: Words  # [ordinal] -> the lowest ordinal in its module
    depths: Words  # [ordinal] -> the bytes that lead to it from a call or a return


@inline
def is_test(op: int) -> bool:
    is_of_set = op == layout.ANY_UNSEEN or op == layout.ALL_SEEN or op == layout.FRESH_KEY
    return is_of_set or op == layout.COUNT_IN


@subroutine
def _add(work: Graph, number: int, byte: int, taker: State, reached: State, path: int) -> bool:
    code, arcs, paths, at = work.code, work.arcs, work.paths, ARC_SIZE * work.n_arcs
    if at + ARC_SIZE > len(arcs):
        return False
    arcs[at + SOURCE], arcs[at + BYTE], arcs[at + PATH] = number, byte, path
    arcs[at + TAKER], arcs[at + IS_TESTED] = ordinal(code, taker), 0
    arcs[at + REACHED] = arcs[at + ONWARD] = ordinal(code, reached) if reached else NONE
    arcs[at + CALLEE], arcs[at + MEMBER], work.n_arcs = NONE, NONE, work.n_arcs + 1
    while path:
        action, path = paths[path + ACTION], paths[path + BEFORE]
        op, operand = code[action + OP], code[action + layout.A]
        arcs[at + IS_TESTED] |= is_test(op)
        if op == CALL:
            arcs[at + CALLEE], arcs[at + MEMBER] = ordinal(code, code[action + TARGET]), NONE
            arcs[at + ONWARD] = ordinal(code, operand)
        elif op == layout.MARK or op == layout.SETTLE:
            arcs[at + MEMBER] = operand if op == layout.MARK else code[action + layout.B]
    return True


@inline
def _preferred(turns: Words, first: int, last: int) -> int:
    best = first
    for byte in range(first + 1, last + 1):
        best = byte if turns[byte] < turns[best] else best
    return best


@inline
def _has_passed(work: Graph, path: int, state: State) -> bool:
    while path and work.code[work.paths[path + ACTION] + TARGET] != state:
        path = work.paths[path + BEFORE]
    return path != 0


@inline
def _list_arcs(work: Graph, number: int) -> bool:
    code, stack, paths, top = work.code, work.stack, work.paths, _TASK_SIZE
    stack[_STATE], stack[_FIRST], stack[_LAST], stack[_PATH] = work.states[number], 0, 255, 0
    while top:
        top -= _TASK_SIZE
        state, first, end = stack[top + _STATE], stack[top + _FIRST], stack[top + _LAST]
        path = stack[top + _PATH]
        for rank in range(layout.rank_of(code, state, first), layout.rank_of(code, state, end) + 1):
            entry, last = (
                code[state + ENTRIES + rank],
                min(layout.last_byte(code, state, rank), end),
            )
            while entry < 0:
                action, entry, longer = -entry, code[OTHER - entry], work.paths_top
                if code[action + OP] == layout.NEVER or code[action + OP] == layout.TOKEN_IN:
                    continue
                if longer + _PATH_SIZE > len(paths) or top + _TASK_SIZE > len(stack):
                    return False
                paths[longer + ACTION], paths[longer + BEFORE] = action, path
                work.paths_top, target = longer + _PATH_SIZE, code[action + TARGET]
                if not _has_passed(work, path, target):
                    stack[top + _STATE], stack[top + _PATH] = target, longer
                    stack[top + _FIRST], stack[top + _LAST], top = first, last, top + _TASK_SIZE
                elif not _add(work, number, first, state, 0, longer):
                    return False
            if entry and first != SPENT:
                if not _add(work, number, _preferred(work.turns, first, last), state, entry, path):
                    return False
            first = last + 1
    return True


@inline
def _root(modules: Words, number: int) -> int:
    while modules[number] != number:
        modules[number] = modules[modules[number]]
        number = modules[number]
    return number


@inline
def _join(work: Graph, number: int, state: State) -> None:
    ours, theirs = _root(work.modules, number), _root(work.modules, ordinal(work.code, state))
    work.modules[max(ours, theirs)] = min(ours, theirs)


@inline
def _find_modules(work: Graph) -> None:
    """A module is a connected part of the code, if a call only leads to where it resumes."""
    code, states, modules = work.code, work.states, work.modules
    for number in range(len(states)):
        modules[number] = number
    for number in range(len(states)):
        for rank in range(layout.n_ranges(code, states[number])):
            entry = code[states[number] + ENTRIES + rank]
            while entry < 0:
                _join(
                    work, number, code[(layout.A if code[OP - entry] == CALL else TARGET) - entry]
                )
                entry = code[OTHER - entry]
            if entry:
                _join(work, number, entry)
    for number in range(len(states)):
        modules[number] = _root(modules, number)


@long_entry
def count_states(work: Graph) -> int:
    """Fill as much of `states` as there is, and return the number of states."""
    state, n = layout.STATES_AT, 0
    while state < work.code[layout.ACTIONS_AT]:
        if n < len(work.states):
            work.states[n] = state
        state, n = state + ENTRIES + layout.n_ranges(work.code, state), n + 1
    return n


@long_entry
def list_arcs(work: Graph) -> bool:
    """Fill the tables up to `depths`, which starts as zeros. False: one was too small."""
    arcs, depths = work.arcs, work.depths
    work.n_arcs, work.paths_top, work.first_arcs[0] = 0, _PATH_SIZE, 0
    for number in range(len(work.states)):
        if not _list_arcs(work, number):
            return False
        work.first_arcs[number + 1] = work.n_arcs
    for at in range(0, ARC_SIZE * work.n_arcs, ARC_SIZE):  # The code is breadth first.
        source, reached = arcs[at + SOURCE], arcs[at + REACHED]
        if arcs[at + CALLEE] == NONE and reached > source and not depths[reached]:
            depths[reached] = depths[source] + 1
    _find_modules(work)
    return True
