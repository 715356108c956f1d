"""The subset construction, which also serves for products and for erasing markers.

A symbol is a class of characters or, from `Nfa.n_chars` on, a marker that takes up no room in the
text. A subset holds *items*: a state times 4, plus the bits MOVED and ENDED, which is all that
the anchors need to know.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from fsm_guide.jit import kernel, subroutine
from fsm_guide.limits import Allowance

# Labels of edges that read no symbol.
FREE = -1
AT_START = -2
AT_END = -3

# A flag for a state that loops on every character, and beside which no other state matters.
FINAL = 128

_MOVED = 1  # A character has been read.
_ENDED = 2  # No character may follow.
_FULL = -1
_SLOW = -2
_STEPS_PER_SECOND = 100_000_000  # A kernel cannot read the clock, so it counts its steps.
_WHAT = "The automaton of a pattern or a set of strings"

Ints = NDArray[np.int32]

# Keeps numba from compiling a subroutine once more for a literal argument.
_wide = cast(Callable[[int], int], np.int64)


class Nfa(NamedTuple):
    """A nondeterministic automaton that starts in state 0."""

    edges: Ints  # [edge] -> source, label, target
    members: NDArray[np.bool_]  # [label, symbol] -> whether the label reads the symbol
    flags: NDArray[np.uint8]  # [state] -> bits, whose meaning is the caller's except for FINAL
    n_chars: int
    # [kind, state] -> a state that names its family, or -1. Within a family, a lower state
    # accepts all that a higher one does, so a subset keeps only the lowest.
    families: Ints = np.empty((0, 0), np.int32)


def determinise(nfa: Nfa, allowance: Allowance, needs: int = 0) -> tuple[Ints, NDArray[np.uint8]]:
    """Return the edges (source, symbol, target) between subsets, and each subset's flags.

    Subset 0 is the start. A subset's flags are the OR of its states'; edges to subsets that
    lack one of the flags `needs` are left out.
    """
    limits = allowance.limits
    max_states, max_cells = min(int(limits.max_states), 2**28), min(limits.max_memory // 8, 2**30)
    steps = int(min(limits.max_seconds * _STEPS_PER_SECOND, 2**62))
    states = 256 + 2 * len(nfa.flags)
    cells = 32 * states + 4 * nfa.edges.size
    while True:
        states, cells = min(states, max_states), int(min(cells, max_cells))
        n_states, edges, flags = _determinise(*nfa, needs, states, cells, steps)
        if n_states == _SLOW:
            raise allowance.exceeded("max_seconds", _WHAT)
        allowance.check_time(_WHAT)
        if n_states != _FULL:
            return edges, flags
        if len(flags) == max_states:
            raise allowance.exceeded("max_states", _WHAT)
        if len(flags) < states and cells == max_cells:
            raise allowance.exceeded("max_memory", _WHAT)
        states, cells = 16 * states, 16 * cells


@subroutine
def _close(
    found: Ints, size: int, seen: Ints, stamp: int, edges: Ints, first: Ints, following: Ints
) -> tuple[int, int]:
    """Add to `found[:size]` the items that it reaches without a symbol; return size and steps."""
    done = steps = 0
    while done < size:
        item = found[done]
        done += 1
        edge = first[2 * (item >> 2)]
        while edge >= 0:
            label = edges[edge, 1]
            target = 4 * edges[edge, 2] | item & 3 | (_ENDED if label == AT_END else 0)
            if seen[target] != stamp and not (label == AT_START and item & _MOVED):
                seen[target] = stamp
                found[size] = target
                size += 1
            edge = following[edge]
            steps += 1
    return size, steps


@subroutine
def _prune(
    found: Ints, size: int, first: Ints, flags: NDArray[np.uint8], families: Ints, lowest: Ints
) -> int:
    """Keep the items of `found[:size]` that matter, and return their number."""
    kept = _wide(0)
    for i in range(size):
        item = found[i]
        if flags[item >> 2] & FINAL and not item & _ENDED:
            found[0] = item
            return 1
        if flags[item >> 2] or first[2 * (item >> 2) + 1] >= 0:
            found[kept] = item
            kept += 1
    for kind in range(len(families)):
        kept = _keep_lowest(found, kept, families[kind], lowest)
    return kept


@subroutine
def _keep_lowest(found: Ints, size: int, families: Ints, lowest: Ints) -> int:
    """Keep one item per family and phase. `lowest` is scratch, all -1 before and after."""
    for i in range(size):
        item = found[i]
        slot = 4 * families[item >> 2] + (item & 3)
        if slot >= 0 and (lowest[slot] < 0 or item < lowest[slot]):
            lowest[slot] = item
    kept = 0
    for i in range(size):
        item = found[i]
        slot = 4 * families[item >> 2] + (item & 3)
        if slot >= 0:
            if lowest[slot] != item:
                continue
            lowest[slot] = -1
        found[kept] = item
        kept += 1
    return kept


@kernel
def _determinise(
    edges: Ints,
    members: NDArray[np.bool_],
    flags: NDArray[np.uint8],
    n_chars: int,
    families: Ints,
    needs: int,
    max_states: int,
    max_cells: int,
    steps: int,
) -> tuple[int, Ints, NDArray[np.uint8]]:
    """Return the number of subsets (or _FULL or _SLOW), their edges and their flags."""
    n_labels, n_symbols = members.shape
    n_items = 4 * len(flags)

    # Linked lists of each state's edges: at 2 * state those that read nothing, then the others.
    first = np.full(2 * len(flags), -1, np.int32)
    following = np.empty(len(edges), np.int32)
    for edge in range(len(edges)):
        slot = 2 * edges[edge, 0] + (edges[edge, 1] >= 0)
        following[edge] = first[slot]
        first[slot] = edge

    symbols_at = np.zeros(n_labels + 1, np.int32)
    symbols = np.empty(n_labels * n_symbols, np.int32)
    for label in range(n_labels):
        end = symbols_at[label]
        for symbol in range(n_symbols):
            if members[label, symbol]:
                symbols[end] = symbol
                end += 1
        symbols_at[label + 1] = end

    # The subsets, and a chained hash table of them.
    pool = np.empty(max_cells, np.int32)
    pool_at = np.empty(max_states + 1, np.int32)
    n_buckets = 64
    while n_buckets < max_states:
        n_buckets *= 2
    buckets = np.full(n_buckets, -1, np.int32)
    chain = np.empty(max_states, np.int32)
    out_flags = np.empty(max_states, np.uint8)
    out = np.empty((max_cells // 3, 3), np.int32)

    # The moves of the subset at hand, as one linked list of (item, next) per symbol.
    moves = np.empty((max_cells // 4 + 1, 2), np.int32)
    first_move = np.full(n_symbols + 1, -1, np.int32)
    touched = np.empty(n_symbols + 1, np.int32)
    found = np.empty(n_items, np.int32)
    seen = np.zeros(n_items, np.int32)
    lowest = np.full(n_items, -1, np.int32)

    # The start is the one move of an imaginary subset -1.
    pool_at[0] = moves[0, 0] = first_move[0] = touched[0] = 0
    moves[0, 1] = -1
    source, n_touched = -1, 1
    n_states = n_out = stamp = 0
    while True:
        for turn in range(n_touched):
            symbol = touched[turn]
            stamp += 1
            size = _wide(0)
            move = first_move[symbol]
            first_move[symbol] = -1
            while move >= 0:
                if seen[moves[move, 0]] != stamp:
                    seen[moves[move, 0]] = stamp
                    found[size] = moves[move, 0]
                    size += 1
                move = moves[move, 1]
            size, spent = _close(found, size, seen, _wide(stamp), edges, first, following)
            steps -= spent + 2 * size + 4
            size = _prune(found, size, first, flags, families, lowest)

            stamp += 1
            digest = union = 0
            for i in range(size):
                seen[found[i]] = stamp
                union |= flags[found[i] >> 2]
                mixed = (found[i] + 1) * 0x2545F4914F6CDD1D
                digest += (mixed ^ mixed >> 29) * 0x1B03738712FAD5C9
            if source >= 0 and (size == 0 or union & needs != needs):
                continue
            bucket = digest >> 32 & n_buckets - 1
            target = buckets[bucket]
            while target >= 0:
                at, end = pool_at[target], pool_at[target + 1]
                if end - at == size:
                    while at < end and seen[pool[at]] == stamp:
                        at += 1
                    if at == end:
                        break
                target = chain[target]
            if steps < 0 or stamp > 2**31 - 4:
                return _SLOW, out[:0], out_flags[:n_states]
            if n_out == len(out):
                return _FULL, out[:0], out_flags[:n_states]
            if target < 0:
                at = pool_at[n_states]
                if n_states == max_states or at + size > max_cells:
                    return _FULL, out[:0], out_flags[:n_states]
                target = n_states
                n_states += 1
                for i in range(size):
                    pool[at + i] = found[i]
                pool_at[n_states] = at + size
                out_flags[target] = union
                chain[target] = buckets[bucket]
                buckets[bucket] = target
            if source >= 0:
                out[n_out, 0], out[n_out, 1], out[n_out, 2] = source, symbol, target
                n_out += 1

        source += 1
        if source == n_states:
            return n_states, out[:n_out], out_flags[:n_states]
        n_touched = n_moves = 0
        for at in range(pool_at[source], pool_at[source + 1]):
            item = pool[at]
            edge = first[2 * (item >> 2) + 1]
            while edge >= 0:
                label = edges[edge, 1]
                for i in range(symbols_at[label], symbols_at[label + 1]):
                    symbol = symbols[i]
                    if symbol < n_chars and item & _ENDED:
                        continue
                    if n_moves == len(moves):
                        return _FULL, out[:0], out_flags[:n_states]
                    if first_move[symbol] < 0:
                        touched[n_touched] = symbol
                        n_touched += 1
                    phase = _MOVED if symbol < n_chars else item & 3
                    moves[n_moves, 0] = 4 * edges[edge, 2] | phase
                    moves[n_moves, 1] = first_move[symbol]
                    first_move[symbol] = n_moves
                    n_moves += 1
                edge = following[edge]
                steps -= 1
        steps -= n_moves
