"""Trimming, Hopcroft's minimisation, and the merging of equal character classes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fsm_guide.jit import kernel
from fsm_guide.limits import Allowance
from fsm_guide.text.dfa import CharDfa
from fsm_guide.text.subsets import Ints


class Table(NamedTuple):
    """The states of a `CharDfa`, over symbols that may include markers."""

    targets: Ints
    accepting: NDArray[np.bool_]


def minimise(
    edges: Ints, accepting: NDArray[np.bool_], n_symbols: int, allowance: Allowance
) -> Table:
    """Return the minimal table for deterministic edges, all reachable from state 0."""
    max_rows = int(min(allowance.limits.max_memory // (4 * n_symbols), 2**31))
    table = Table(*_minimise(edges, accepting, n_symbols, max_rows))
    if not len(table.accepting):
        raise allowance.exceeded("max_memory", "The table of a pattern or a set of strings")
    return table


def to_dfa(starts: Ints, classes: Ints, table: Table) -> CharDfa:
    """Merge equal classes, drop unused ones, and join neighbouring intervals of one class."""
    return CharDfa(*_merge_classes(starts, classes, table.targets), table.accepting)


@kernel
def _minimise(
    edges: Ints, accepting: NDArray[np.bool_], n_symbols: int, max_rows: int
) -> tuple[Ints, NDArray[np.bool_]]:
    """Return targets and accepting; with no rows at all if `max_rows` are too few."""
    n_states = len(accepting)
    incoming_at = np.zeros(n_states + 2, np.int32)
    incoming = np.empty((len(edges), 3), np.int32)  # By target: source, symbol, a list's link.
    for edge in range(len(edges)):
        incoming_at[edges[edge, 2] + 2] += 1
    for state in range(n_states):
        incoming_at[state + 2] += incoming_at[state + 1]
    for edge in range(len(edges)):
        at = incoming_at[edges[edge, 2] + 1]
        incoming_at[edges[edge, 2] + 1] += 1
        incoming[at, 0], incoming[at, 1] = edges[edge, 0], edges[edge, 1]

    # Block b is order[low[b]:high[b]], whose first marked[b] states are marked. The search for
    # live states leaves the accepting ones in block 0, the rest in block 1, dead ones in none.
    order = np.empty(n_states, np.int32)
    place = np.empty(n_states, np.int32)
    block_of = np.full(n_states, -1, np.int32)
    low = np.empty(n_states + 2, np.int32)
    high = np.empty(n_states + 2, np.int32)
    marked = np.zeros(n_states + 2, np.int32)
    n_live = done = 0
    for state in range(n_states):
        if accepting[state]:
            order[n_live], place[state], block_of[state] = state, n_live, 0
            n_live += 1
    low[0], high[0], low[1] = 0, n_live, n_live
    while done < n_live:
        for at in range(incoming_at[order[done]], incoming_at[order[done] + 1]):
            state = incoming[at, 0]
            if block_of[state] < 0:
                order[n_live], place[state], block_of[state] = state, n_live, 1
                n_live += 1
        done += 1
    high[1] = n_live

    # Each block splits the others once. A split makes its smaller half the new block.
    first = np.full(n_symbols, -1, np.int32)
    symbols = np.empty(n_symbols, np.int32)
    touched = np.empty(n_states + 2, np.int32)
    splitter, n_blocks = 0, 2
    while splitter < n_blocks:
        n_used = 0
        for i in range(low[splitter], high[splitter]):
            for at in range(incoming_at[order[i]], incoming_at[order[i] + 1]):
                symbol = incoming[at, 1]
                if first[symbol] < 0:
                    symbols[n_used] = symbol
                    n_used += 1
                incoming[at, 2] = first[symbol]
                first[symbol] = at
        splitter += 1
        for turn in range(n_used):
            at = first[symbols[turn]]
            first[symbols[turn]] = -1
            n_touched = 0
            while at >= 0:
                state = incoming[at, 0]
                block = block_of[state]
                if not marked[block]:
                    touched[n_touched] = block
                    n_touched += 1
                front = low[block] + marked[block]
                marked[block] += 1
                other = order[front]
                order[place[state]], place[other] = other, place[state]
                order[front], place[state] = state, front
                at = incoming[at, 2]
            for i in range(n_touched):
                block = touched[i]
                cut = low[block] + marked[block]
                marked[block] = 0
                if cut == high[block]:
                    continue
                if cut - low[block] <= high[block] - cut:
                    low[n_blocks], high[n_blocks], low[block] = low[block], cut, cut
                else:
                    low[n_blocks], high[n_blocks], high[block] = cut, high[block], cut
                for j in range(low[n_blocks], high[n_blocks]):
                    block_of[order[j]] = n_blocks
                n_blocks += 1

    row_of = marked  # All zero again.
    n_rows = 1
    for state in range(n_states):
        if block_of[state] >= 0 and not row_of[block_of[state]]:
            row_of[block_of[state]] = n_rows
            n_rows += 1
    if n_rows > max_rows:
        n_rows = 0
    targets = np.empty((n_rows, n_symbols), np.int32)
    accepts = np.empty(n_rows, np.bool_)
    for row in range(n_rows):
        accepts[row] = False
        for symbol in range(n_symbols):
            targets[row, symbol] = 0
    if n_rows:
        for i in range(n_live):
            row = row_of[block_of[order[i]]]
            accepts[row] = accepting[order[i]]
            for at in range(incoming_at[order[i]], incoming_at[order[i] + 1]):
                targets[row_of[block_of[incoming[at, 0]]], incoming[at, 1]] = row
    return targets, accepts


@kernel
def _merge_classes(starts: Ints, classes: Ints, targets: Ints) -> tuple[Ints, Ints, Ints]:
    n_states, n_symbols = targets.shape
    digests = np.zeros(n_symbols, np.int32)
    for state in range(n_states):
        for symbol in range(n_symbols):
            digests[symbol] = digests[symbol] * 1_000_003 + targets[state, symbol]

    renamed = np.full(n_symbols, -1, np.int32)
    kept = np.empty(n_symbols, np.int32)
    new_starts = np.empty(len(starts), np.int32)
    new_classes = np.empty(len(starts), np.int32)
    n_kept = n_intervals = 0
    for interval in range(len(starts)):
        symbol = classes[interval]
        other = 0
        while renamed[symbol] < 0:
            if other == n_kept:
                kept[n_kept] = symbol
                n_kept += 1
            if digests[kept[other]] == digests[symbol]:
                state = n_states if kept[other] == symbol else 0
                while state < n_states and targets[state, kept[other]] == targets[state, symbol]:
                    state += 1
                if state == n_states:
                    renamed[symbol] = other
            other += 1
        if not n_intervals or new_classes[n_intervals - 1] != renamed[symbol]:
            new_starts[n_intervals], new_classes[n_intervals] = starts[interval], renamed[symbol]
            n_intervals += 1

    merged = np.empty((n_states, n_kept), np.int32)
    for state in range(n_states):
        for other in range(n_kept):
            merged[state, other] = targets[state, kept[other]]
    return new_starts[:n_intervals], new_classes[:n_intervals], merged
