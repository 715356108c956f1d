"""Hopcroft's minimisation, and the merging of equal character classes."""

from fsm_guide.native.kernel import Bytes, KernelArgs, Words, inline, long_entry
from fsm_guide.regex.kernels.subsets import EDGE_SIZE, LABEL, NONE, SOURCE, TARGET, fill


class Partition(KernelArgs):
    """States in blocks. Block b is `order[low[b]:high[b]]`. Tables may have room to spare."""

    edges: Words
    accepting: Bytes  # [state] -> not 0 if it accepts
    n_symbols: int

    # The edges by their targets: those into a state lie between its `incoming_at` and the next's.
    incoming_at: Words
    sources: Words
    symbols: Words

    order: Words
    place: Words  # [state] -> where it is in `order`
    block_of: Words  # [state] -> its block; NONE if it cannot reach acceptance
    low: Words
    high: Words
    n_live: int

    # One block's incoming edges, as a linked list for each symbol.
    first_edge: Words
    next_edge: Words
    used: Words  # The symbols that have any.
    marked: Words  # [block] -> how many of its first states have an edge in the current list
    touched: Words  # The blocks that have any.

    row_of: Words  # [block] -> its state in the result
    out_targets: Words
    out_accepting: Bytes


@inline
def _enter(work: Partition, state: int, block: int) -> None:
    work.order[work.n_live], work.place[state], work.block_of[state] = state, work.n_live, block
    work.n_live += 1


@inline
def _start(work: Partition) -> None:
    """Put the accepting states in block 0, and those that can reach them in block 1."""
    edges, incoming_at, done = work.edges, work.incoming_at, 0
    for table in (incoming_at, work.marked, work.row_of):
        fill(table, 0)
    work.n_live = work.low[0] = 0
    for edge in range(0, len(edges), EDGE_SIZE):
        incoming_at[edges[edge + TARGET] + 2] += 1
    for state in range(len(work.accepting)):
        incoming_at[state + 2] += incoming_at[state + 1]
    for edge in range(0, len(edges), EDGE_SIZE):
        at = incoming_at[edges[edge + TARGET] + 1]
        incoming_at[edges[edge + TARGET] + 1] += 1
        work.sources[at], work.symbols[at] = edges[edge + SOURCE], edges[edge + LABEL]
    fill(work.block_of, NONE)
    fill(work.first_edge, NONE)
    for state in range(len(work.accepting)):
        if work.accepting[state]:
            _enter(work, state, 0)
    work.high[0] = work.low[1] = work.n_live
    while done < work.n_live:
        for at in range(incoming_at[work.order[done]], incoming_at[work.order[done] + 1]):
            if work.block_of[work.sources[at]] == NONE:
                _enter(work, work.sources[at], 1)
        done += 1
    work.high[1] = work.n_live


@inline
def _split(work: Partition, edge: int, n_blocks: int) -> int:
    """Part the sources of a list of edges from the rest of their blocks. Return the new number."""
    order, place, block_of, low, high = work.order, work.place, work.block_of, work.low, work.high
    marked, n_touched = work.marked, 0
    while edge != NONE:
        state, edge = work.sources[edge], work.next_edge[edge]
        block = block_of[state]
        if not marked[block]:
            work.touched[n_touched], n_touched = block, n_touched + 1
        front, marked[block] = low[block] + marked[block], marked[block] + 1
        other = order[front]
        order[place[state]], place[other] = other, place[state]
        order[front], place[state] = state, front
    for i in range(n_touched):
        block = work.touched[i]
        cut, marked[block] = low[block] + marked[block], 0
        if cut == high[block]:
            continue
        if cut - low[block] <= high[block] - cut:  # The smaller half becomes the new block.
            low[n_blocks], high[n_blocks], low[block] = low[block], cut, cut
        else:
            low[n_blocks], high[n_blocks], high[block] = cut, high[block], cut
        for j in range(low[n_blocks], high[n_blocks]):
            block_of[order[j]] = n_blocks
        n_blocks += 1
    return n_blocks


@long_entry
def refine(work: Partition) -> int:
    """Let each block split the others once. Return the number of states that are left, and DEAD."""
    _start(work)
    first_edge, incoming_at, splitter, n_blocks, n_rows = work.first_edge, work.incoming_at, 0, 2, 1
    while splitter < n_blocks:
        n_used = 0
        for i in range(work.low[splitter], work.high[splitter]):
            for edge in range(incoming_at[work.order[i]], incoming_at[work.order[i] + 1]):
                symbol = work.symbols[edge]
                if first_edge[symbol] == NONE:
                    work.used[n_used], n_used = symbol, n_used + 1
                work.next_edge[edge], first_edge[symbol] = first_edge[symbol], edge
        for i in range(n_used):
            n_blocks = _split(work, first_edge[work.used[i]], n_blocks)
            first_edge[work.used[i]] = NONE
        splitter += 1
    for state in range(len(work.accepting)):
        if work.block_of[state] != NONE and not work.row_of[work.block_of[state]]:
            work.row_of[work.block_of[state]], n_rows = n_rows, n_rows + 1
    return n_rows


@long_entry
def write_table(work: Partition) -> None:
    """Write the automaton whose states are the blocks."""
    for i in range(work.n_live):
        state = work.order[i]
        row = work.row_of[work.block_of[state]]
        work.out_accepting[row] = work.accepting[state] != 0
        for edge in range(work.incoming_at[state], work.incoming_at[state + 1]):
            source = work.row_of[work.block_of[work.sources[edge]]]
            work.out_targets[source * work.n_symbols + work.symbols[edge]] = row


class Merging(KernelArgs):
    starts: Words  # As in `CharDfa`. These two are rewritten in place.
    classes: Words
    n_intervals: int
    targets: Words
    digests: Words  # [symbol] -> a hash of its column; zeros at first
    renamed: Words  # [symbol] -> its class
    kept: Words  # [class] -> its first symbol


@long_entry
def merge_classes(work: Merging) -> int:
    """Give symbols with equal columns one class, and join their intervals. Count the classes."""
    targets, digests, renamed, kept = work.targets, work.digests, work.renamed, work.kept
    n_symbols, n_kept, n = len(digests), 0, 0
    for row in range(0, len(targets), max(n_symbols, 1)):
        for symbol in range(n_symbols):
            digests[symbol] = digests[symbol] * 1_000_003 + targets[row + symbol]
    fill(renamed, NONE)
    for interval in range(len(work.starts)):
        symbol, other = work.classes[interval], 0
        while renamed[symbol] == NONE:
            if other == n_kept:
                kept[n_kept], n_kept = symbol, n_kept + 1
            if digests[kept[other]] == digests[symbol]:
                row = len(targets) if kept[other] == symbol else 0
                while row < len(targets) and targets[row + kept[other]] == targets[row + symbol]:
                    row += n_symbols
                if row == len(targets):
                    renamed[symbol] = other
            other += 1
        if not n or work.classes[n - 1] != renamed[symbol]:
            work.starts[n], work.classes[n], n = work.starts[interval], renamed[symbol], n + 1
    work.n_intervals = n
    return n_kept
