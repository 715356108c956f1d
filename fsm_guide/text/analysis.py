"""Questions about the language of an automaton."""

import numpy as np
from numpy.typing import NDArray

from fsm_guide.jit import kernel
from fsm_guide.text.charset import CODE_POINTS, SURROGATES
from fsm_guide.text.dfa import DEAD, START, CharDfa
from fsm_guide.text.subsets import Ints

NEVER = 2**30  # The distance of DEAD: above any real one, yet safe to add to.
_UNBOUNDED = -1


def is_universal(dfa: CharDfa) -> bool:
    """Return whether every string is accepted."""
    if dfa.is_empty or not dfa.accepting[START:].all():
        return False
    readable = dfa.targets[START:].min(axis=0)[dfa.classes] != DEAD
    sizes = np.diff(dfa.starts, append=CODE_POINTS)
    return int(sizes[readable].sum()) == CODE_POINTS - (SURROGATES[1] - SURROGATES[0])


def distances(dfa: CharDfa) -> NDArray[np.int32]:
    """Return, per state, the fewest characters to acceptance; NEVER for DEAD."""
    return _measure(dfa.targets, dfa.accepting)[0]


def shortest(dfa: CharDfa) -> int:
    """Return the length of the shortest string; NEVER for the empty language."""
    return NEVER if dfa.is_empty else int(distances(dfa)[START])


def longest(dfa: CharDfa) -> int | None:
    """Return the length of the longest string; None if there is no bound, 0 if no string."""
    if dfa.is_empty:
        return 0
    height = int(_measure(dfa.targets, dfa.accepting)[1][START])
    return None if height == _UNBOUNDED else height


def is_extendable(dfa: CharDfa) -> bool:
    """Return whether every accepted string stays accepted after some further character."""
    return bool(dfa.accepting[dfa.targets[dfa.accepting]].any(axis=1).all())


def is_endless(dfa: CharDfa) -> bool:
    """Return whether every live state starts infinitely many accepted strings."""
    return bool(dfa.targets[START:].any(axis=1).all())


def strings(dfa: CharDfa, limit: int) -> list[str] | None:
    """Return the whole language in code point order, or None if it has over `limit` strings."""
    if dfa.is_empty:
        return []
    if longest(dfa) is None:
        return None
    starts = dfa.starts.tolist()
    ends = [*starts[1:], CODE_POINTS]
    found: list[str] = []
    path: list[str] = []
    pending = [(START, 0, "")]  # State, length of the path before it, character into it.
    while pending:
        state, depth, char = pending.pop()
        path[depth:] = [char]
        if dfa.accepting[state]:
            found.append("".join(path))
        row = dfa.targets[state][dfa.classes]
        for interval in reversed((row != DEAD).nonzero()[0].tolist()):
            codes = range(ends[interval] - 1, starts[interval] - 1, -1)
            # Each pending entry gives at least one string, since the automaton is trimmed.
            if len(found) + len(pending) + len(codes) > limit:
                return None
            pending += [(int(row[interval]), depth + 1, chr(code)) for code in codes]
    return found if len(found) <= limit else None


@kernel
def _measure(targets: Ints, accepting: NDArray[np.bool_]) -> tuple[Ints, Ints]:
    """Return, per state, the lengths of its shortest and longest ways to acceptance."""
    n_states, n_classes = targets.shape
    first = np.full(n_states, -1, np.int32)
    incoming = np.empty((n_states * n_classes, 2), np.int32)  # Linked lists of (source, next).
    unknown = np.zeros(n_states, np.int32)  # Successors whose height is not known yet.
    n_edges = 0
    for state in range(START, n_states):
        for char_class in range(n_classes):
            target = targets[state, char_class]
            if target != DEAD and (first[target] < 0 or incoming[first[target], 0] != state):
                incoming[n_edges, 0], incoming[n_edges, 1] = state, first[target]
                first[target] = n_edges
                n_edges += 1
                unknown[state] += 1

    nearest = np.full(n_states, NEVER, np.int32)
    farthest = np.full(n_states, _UNBOUNDED, np.int32)
    queue = np.empty(n_states, np.int32)
    # Backwards, breadth first: a state is settled by its first successor, then by its last.
    for by_last in range(2):
        lengths = farthest if by_last else nearest
        done = size = 0
        for state in range(START, n_states):
            if unknown[state] == 0 if by_last else accepting[state]:
                lengths[state], queue[size] = 0, state
                size += 1
        while done < size:
            edge = first[queue[done]]
            while edge >= 0:
                state = incoming[edge, 0]
                unknown[state] -= by_last
                if unknown[state] == 0 if by_last else lengths[state] == NEVER:
                    lengths[state], queue[size] = lengths[queue[done]] + 1, state
                    size += 1
                edge = incoming[edge, 1]
            done += 1
    return nearest, farthest
