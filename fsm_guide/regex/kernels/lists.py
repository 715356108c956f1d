"""The minimal automaton of a sorted list of strings, made without their trie (Daciuk, 2000).

Only the states along the latest string are *open*. Once the next string turns away from one, no
edge can be added to it, so it is closed: replaced by an equal state, or else kept as a new one.
"""

from fsm_guide.native.bits import find_equal
from fsm_guide.native.kernel import Bytes, KernelArgs, Words, long_entry, subroutine
from fsm_guide.regex.kernels.subsets import EDGE_SIZE

# A record of `closed`: a state, and a copy of what it had in `path`.
_STATE, _LENGTH, _COPY = range(3)


class Listing(KernelArgs):
    symbols: Words  # The strings, end to end.
    ends: Words  # [string] -> where it ends
    edges: Words  # The result: source, symbol, target. The last state is the start.
    n_edges: int
    accepting: Bytes  # [state]
    n_states: int
    path: Words  # For each open state, whether it accepts, and then pairs of symbol and target.
    opened_at: Words  # [depth] -> where that open state begins in `path`
    closed: Words
    closed_top: int
    slots: Words  # For `find_equal`; zeros at first.


@subroutine
def _close(work: Listing, start: int, end: int) -> int:
    """Return the state that is equal to the open one at `path[start:end]`."""
    path, closed, slots, record = work.path, work.closed, work.slots, work.closed_top
    closed[record + _LENGTH] = end - start
    for i in range(end - start):
        closed[record + _COPY + i] = path[start + i]
    slot = find_equal(slots, closed, record + _LENGTH, 1 + end - start)
    if not slots[slot]:
        edges, state = work.edges, work.n_states
        slots[slot], closed[record + _STATE] = record + _LENGTH, state
        work.closed_top, work.n_states = record + _COPY + end - start, state + 1
        work.accepting[state] = path[start]
        for pair in range(start + 1, end, 2):
            at = EDGE_SIZE * work.n_edges
            edges[at], edges[at + 1], edges[at + 2] = state, path[pair], path[pair + 1]
            work.n_edges += 1
    return closed[slots[slot] - _LENGTH + _STATE]


@long_entry
def list_states(work: Listing) -> bool:
    """Write the automaton. False: it has more states than `accepting` has room for."""
    symbols, ends, path, opened_at = work.symbols, work.ends, work.path, work.opened_at
    path[0] = opened_at[0] = depth = start = 0
    top = 1
    for i in range(len(ends) + 1):  # A last turn closes the states of the last string.
        length, shared = ends[i] - start if i < len(ends) else 0, 0
        while shared < min(depth, length):
            if symbols[start + shared] != symbols[start - depth + shared]:
                break
            shared += 1
        while depth > shared:
            state = _close(work, opened_at[depth], top)
            if work.n_states == len(work.accepting):
                return False
            top, depth = opened_at[depth], depth - 1
            path[top - 1] = state
        while depth < length:
            path[top], path[top + 2] = symbols[start + depth], 0
            opened_at[depth + 1] = top + 2
            top, depth = top + 3, depth + 1
        if i < len(ends):
            path[opened_at[depth]], start = 1, ends[i]
    _close(work, 0, top)
    return True
