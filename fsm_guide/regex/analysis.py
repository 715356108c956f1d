"""Questions about the language of an automaton."""

import numpy as np
from numpy.typing import NDArray

from fsm_guide.native import Int32s
from fsm_guide.regex.charset import CODE_POINTS, SURROGATES
from fsm_guide.regex.dfa import DEAD, START, CharDfa, SparseDfa
from fsm_guide.regex.kernels.distances import NEVER, UNBOUNDED, Distances, measure


def is_universal(dfa: CharDfa) -> bool:
    """Return whether every string is accepted."""
    if dfa.is_empty or not dfa.accepting[START:].all():
        return False
    readable = dfa.targets[START:].min(axis=0)[dfa.classes] != DEAD
    sizes = np.diff(dfa.starts, append=CODE_POINTS)
    return int(sizes[readable].sum()) == CODE_POINTS - (SURROGATES[1] - SURROGATES[0])


def distances(dfa: CharDfa) -> NDArray[np.int32]:
    """Return, per state, the fewest characters to acceptance; NEVER for DEAD."""
    return _measure(dfa)[0]


def completions(dfa: CharDfa) -> list[str]:
    """Return, per state, a shortest text that leads to acceptance, printable where it can be."""
    nearest, texts = distances(dfa).tolist(), [""] * len(dfa.accepting)
    codes = [*range(32, 127), *dfa.starts.tolist()]
    classes = dfa.classes_of(codes)
    for state in sorted(range(START, len(texts)), key=nearest.__getitem__):
        for code, target in zip(codes, dfa.targets[state, classes].tolist(), strict=True):
            if nearest[target] < nearest[state]:
                texts[state] = chr(code) + texts[target]
                break
    return texts


def shortest(dfa: CharDfa) -> int:
    """Return the length of the shortest string; NEVER for the empty language."""
    return NEVER if dfa.is_empty else int(distances(dfa)[START])


def longest(dfa: CharDfa) -> int | None:
    """Return the length of the longest string; None if there is no bound, 0 if no string."""
    if dfa.is_empty:
        return 0
    height = int(_measure(dfa)[1][START])
    return None if height == UNBOUNDED else height


def is_extendable(dfa: CharDfa) -> bool:
    """Return whether every accepted string stays accepted after some further character."""
    return bool(dfa.accepting[dfa.targets[dfa.accepting]].any(axis=1).all())


def is_prefix_free(dfa: CharDfa) -> bool:
    """Return whether it has texts, and none is empty or the beginning of another."""
    return not (dfa.is_empty or dfa.accepting[START] or dfa.targets[dfa.accepting].any())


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


def _measure(dfa: CharDfa) -> tuple[Int32s, Int32s]:
    """Return, per state, the lengths of its shortest and longest ways to acceptance."""
    nearest, farthest, *scratch = np.zeros((5, len(dfa.accepting)), np.int32)
    if isinstance(dfa, SparseDfa):
        targets, row_at = dfa.successors, dfa.row_at
    else:
        targets = dfa.targets
        row_at = np.arange(0, targets.size + 1, targets.shape[1], np.int32)
    work = Distances(targets=targets, row_at=row_at, accepting=dfa.accepting)
    work.nearest, work.farthest = nearest, farthest
    work.first_edge, work.unknown, work.queue = scratch
    work.scratch(next_edge=targets.size, sources=targets.size)
    measure(work)
    return nearest, farthest
