"""The subset construction.

A subset holds *items*: a state times 4, plus the bits MOVED and ENDED, which is all that the
anchors need to know.
"""

from fsm_guide.native.kernel import Bytes, KernelArgs, Words, inline, long_entry

SOURCE, LABEL, TARGET, EDGE_SIZE = range(4)  # An edge. In a result, its label is a symbol.
NONE = -1  # The end of a linked list.

# Labels of edges that read no symbol.
FREE = -1
AT_START = -2
AT_END = -3

# A flag for a state that loops on every character, and beside which no other state matters.
FINAL = 128

DONE, FULL, SLOW = range(3)
_MOVED = 1  # A character has been read.
_ENDED = 2  # No character may follow.
_ITEM, _NEXT_MOVE, _MOVE_SIZE = range(3)


class Subsets(KernelArgs):
    """The tables after `steps` may be longer than needed, and hold anything at first."""

    edges: Words  # These five are as in `Nfa`.
    members: Bytes
    flags: Bytes
    families: Words
    n_chars: int
    n_labels: int  # The shape of `members`.
    n_symbols: int
    needs: int  # The flags that a subset must have.
    steps: int  # How many may still be taken.

    # The edges of each state as linked lists, and the symbols of each label.
    first_free: Words
    first_reading: Words
    next_edge: Words
    symbols_at: Words
    symbols: Words

    # The subsets, and a chained hash table of them.
    n_subsets: int
    pool: Words
    pool_at: Words
    buckets: Words
    next_subset: Words
    out_flags: Bytes
    out_edges: Words
    n_out: int

    # The moves of the subset at hand, as one linked list for each symbol.
    moves: Words
    first_move: Words
    touched: Words  # The symbols that have any.
    found: Words  # The items that one symbol leads to.
    seen: Words  # [item] -> the stamp with which it was last found
    lowest: Words  # [family and phase] -> its lowest item, or NONE


@inline
def fill(words: Words, value: int) -> None:
    for i in range(len(words)):
        words[i] = value


@inline
def _prepare(work: Subsets) -> None:
    for table in (work.first_free, work.first_reading, work.buckets, work.first_move, work.lowest):
        fill(table, NONE)
    fill(work.seen, 0)
    for edge in range(len(work.edges) // EDGE_SIZE):
        first = work.first_reading if work.edges[EDGE_SIZE * edge + LABEL] >= 0 else work.first_free
        source = work.edges[EDGE_SIZE * edge + SOURCE]
        work.next_edge[edge], first[source] = first[source], edge
    n_symbols = work.n_symbols
    work.n_subsets = work.n_out = work.symbols_at[0] = end = 0
    for label in range(work.n_labels):
        for symbol in range(n_symbols):
            if work.members[label * n_symbols + symbol]:
                work.symbols[end], end = symbol, end + 1
        work.symbols_at[label + 1] = end


@inline
def _reach(work: Subsets, symbol: int, stamp: int) -> int:
    """Find the items that a symbol's moves lead to, with or without free edges. Count them."""
    edges, moves, found, seen = work.edges, work.moves, work.found, work.seen
    move, work.first_move[symbol], size, done, steps = work.first_move[symbol], NONE, 0, 0, 0
    while move != NONE:
        item, move = moves[move + _ITEM], moves[move + _NEXT_MOVE]
        if seen[item] != stamp:
            seen[item], found[size], size = stamp, item, size + 1
    while done < size:
        item, done = found[done], done + 1
        edge = work.first_free[item >> 2]
        while edge != NONE:
            label, state = edges[EDGE_SIZE * edge + LABEL], edges[EDGE_SIZE * edge + TARGET]
            target = 4 * state | item & 3 | (_ENDED if label == AT_END else 0)
            if seen[target] != stamp and not (label == AT_START and item & _MOVED):
                seen[target], found[size], size = stamp, target, size + 1
            edge, steps = work.next_edge[edge], steps + 1
    work.steps -= steps + 2 * size + 4
    return size


@inline
def _prune(work: Subsets, size: int) -> int:
    """Keep the found items that matter, and return their number."""
    found, flags, families, lowest, kept = work.found, work.flags, work.families, work.lowest, 0
    for i in range(size):
        item = found[i]
        if flags[item >> 2] & FINAL and not item & _ENDED:
            found[0] = item
            return 1
        if flags[item >> 2] or work.first_reading[item >> 2] != NONE:
            found[kept], kept = item, kept + 1
    for kind in range(0, len(families), max(len(flags), 1)):  # Keep one for each family and phase.
        size, kept = kept, 0
        for i in range(size):
            slot = 4 * families[kind + (found[i] >> 2)] + (found[i] & 3)
            if slot >= 0 and (lowest[slot] == NONE or found[i] < lowest[slot]):
                lowest[slot] = found[i]
        for i in range(size):
            slot = 4 * families[kind + (found[i] >> 2)] + (found[i] & 3)
            if slot < 0 or lowest[slot] == found[i]:
                found[kept], kept = found[i], kept + 1
                if slot >= 0:
                    lowest[slot] = NONE
    return kept


@inline
def _add_edge(work: Subsets, source: int, symbol: int, size: int, stamp: int) -> bool:
    """Lead to the subset of the found items, which may be new. False: a table was too small."""
    found, seen, pool, pool_at = work.found, work.seen, work.pool, work.pool_at
    digest = flags = 0
    for i in range(size):
        seen[found[i]], flags = stamp, flags | work.flags[found[i] >> 2]
        mixed = (found[i] + 1) * 0x2545F4914F6CDD1D
        digest += (mixed ^ mixed >> 29) * 0x1B03738712FAD5C9
    if source != NONE and (size == 0 or flags & work.needs != work.needs):
        return True
    bucket, out = digest >> 32 & len(work.buckets) - 1, EDGE_SIZE * work.n_out
    target = work.buckets[bucket]
    while target != NONE:
        at, end = pool_at[target], pool_at[target + 1]
        if end - at == size:
            while at < end and seen[pool[at]] == stamp:
                at += 1
            if at == end:
                break
        target = work.next_subset[target]
    if out == len(work.out_edges):
        return False
    if target == NONE:
        target, at = work.n_subsets, pool_at[work.n_subsets]
        if target == len(work.out_flags) or at + size > len(pool):
            return False
        for i in range(size):
            pool[at + i] = found[i]
        work.n_subsets, pool_at[target + 1], work.out_flags[target] = target + 1, at + size, flags
        work.next_subset[target], work.buckets[bucket] = work.buckets[bucket], target
    if source != NONE:
        work.out_edges[out + SOURCE], work.out_edges[out + LABEL] = source, symbol
        work.out_edges[out + TARGET], work.n_out = target, work.n_out + 1
    return True


@inline
def _list_moves(work: Subsets, subset: int) -> int:
    """List a subset's moves by symbol. Return how many symbols have any; -1 if they do not fit."""
    edges, moves, first_move, symbols = work.edges, work.moves, work.first_move, work.symbols
    n_chars, n_touched, move, steps = work.n_chars, 0, 0, 0
    for at in range(work.pool_at[subset], work.pool_at[subset + 1]):
        item = work.pool[at]
        edge = work.first_reading[item >> 2]
        while edge != NONE:
            label, state = edges[EDGE_SIZE * edge + LABEL], edges[EDGE_SIZE * edge + TARGET]
            for i in range(work.symbols_at[label], work.symbols_at[label + 1]):
                symbol = symbols[i]
                if symbol < n_chars and item & _ENDED:
                    continue
                if move + _MOVE_SIZE > len(moves):
                    return -1
                if first_move[symbol] == NONE:
                    work.touched[n_touched], n_touched = symbol, n_touched + 1
                moves[move + _ITEM] = 4 * state | (_MOVED if symbol < n_chars else item & 3)
                moves[move + _NEXT_MOVE], first_move[symbol] = first_move[symbol], move
                move += _MOVE_SIZE
            edge, steps = work.next_edge[edge], steps + 1
    work.steps -= steps + move // _MOVE_SIZE
    return n_touched


@long_entry
def find_subsets(work: Subsets) -> int:
    """Find every subset that can be reached, with its edges and its flags. Return a status."""
    _prepare(work)
    # The start is the one move of an imaginary subset before the first.
    work.pool_at[0] = work.moves[_ITEM] = work.first_move[0] = work.touched[0] = 0
    work.moves[_NEXT_MOVE], source, n_touched, stamp = NONE, NONE, 1, 0
    while n_touched >= 0:
        for turn in range(n_touched):
            symbol, stamp = work.touched[turn], stamp + 2
            size = _prune(work, _reach(work, symbol, stamp - 1))
            if work.steps < 0 or stamp > 2**31 - 4:
                return SLOW
            if not _add_edge(work, source, symbol, size, stamp):
                return FULL
        source = source + 1
        if source == work.n_subsets:
            return DONE
        n_touched = _list_moves(work, source)
    return FULL
