"""Kernels that build the vocabulary's trie, and split a text by it."""

from fsm_guide.native.kernel import Bytes, KernelArgs, Words, entry, inline, long_entry
from fsm_guide.vocabulary.kernels import cursor as nodes
from fsm_guide.vocabulary.kernels.cursor import END_CHILD, FIRST_CHILD, LABEL, NODE_SIZE, TOKEN
from fsm_guide.vocabulary.kernels.tokens import span_of

_DEPTH = nodes.WALKERS_OWN
_FEW = 24  # So many tokens are sorted faster one by one than by counting.


class Planting(KernelArgs):
    """A trie that is being built. The tokens below a node are a range of `order`."""

    data: Bytes
    spans: Words
    order: Words  # The tokens that have bytes.
    keys: Words  # [place in `order`] -> 1 more than the token's next byte; 0 if it has none
    sorted_pairs: Words  # Room for a key and a token at each place.
    counts: Words  # Room for one number for each key, and one more.
    ranges: Words  # [node, as its offset / 2] -> where its range starts, and ends
    stack: Words
    trie: Words
    same_bytes: Words


@inline
def _sort(work: Planting, start: int, end: int) -> None:
    """Sort a range of the tokens by their keys, keeping equal ones in order."""
    order, keys, counts, pairs = work.order, work.keys, work.counts, work.sorted_pairs
    if end - start <= _FEW:
        for i in range(start + 1, end):
            key, token = keys[i], order[i]
            while i > start and keys[i - 1] > key:
                keys[i], order[i], i = keys[i - 1], order[i - 1], i - 1
            keys[i], order[i] = key, token
        return
    for key in range(len(counts)):
        counts[key] = 0
    for i in range(start, end):
        counts[keys[i] + 1] += 1
    for key in range(1, len(counts)):
        counts[key] += counts[key - 1]
    for i in range(start, end):
        pairs[2 * counts[keys[i]]], pairs[2 * counts[keys[i]] + 1] = keys[i], order[i]
        counts[keys[i]] += 1
    for i in range(end - start):
        keys[start + i], order[start + i] = pairs[2 * i], pairs[2 * i + 1]


@inline
def _open(work: Planting, node: nodes.Node, depth: int, size: int) -> int:
    """Give a node its token, its height and its children. Return the trie's new size."""
    trie, order, keys, ranges = work.trie, work.order, work.keys, work.ranges
    start, end, height = ranges[node >> 1], ranges[(node >> 1) + 1], 0
    for i in range(start, end):
        first, last = span_of(work.spans, order[i])
        keys[i] = work.data[first + depth] + 1 if first + depth < last else 0
        height = max(height, last - first - depth)
    _sort(work, start, end)
    trie[node + TOKEN], trie[node + FIRST_CHILD] = nodes.NO_TOKEN, size
    for i in range(start, end):
        if not keys[i]:
            work.same_bytes[order[i]], trie[node + TOKEN] = trie[node + TOKEN], order[i]
            continue
        if i == start or keys[i] != keys[i - 1]:
            trie[size + LABEL], ranges[size >> 1] = keys[i] - 1, i
            size += NODE_SIZE
        ranges[(size >> 1) - 1] = i + 1
    trie[node + END_CHILD] = size
    trie[node + LABEL] |= height << 8
    return size


@long_entry
def plant(work: Planting) -> int:
    """Build the trie, and return its size."""
    work.trie[LABEL], work.ranges[0], work.ranges[1] = 0, 0, len(work.order)
    size, cursor, work.stack[_DEPTH] = NODE_SIZE, nodes.before(0, NODE_SIZE), 0
    while nodes.has_next(cursor):
        cursor = nodes.move_on(work.stack, cursor)
        depth = work.stack[cursor.level + _DEPTH]
        size = _open(work, cursor.node, depth, size)
        cursor = nodes.descend(work.trie, work.stack, cursor)
        work.stack[cursor.level + _DEPTH] = depth + 1
    return size


class Splitting(KernelArgs):
    """A search through a text, breadth first. Its tables have a word for each position."""

    trie: Words
    text: Bytes
    queue: Words
    lengths: Words  # [position] -> the length of the token that first reached it, or 0
    tokens: Words  # [position] -> that token
    n_tokens: int  # In the end, `queue` lists the tokens that lead furthest, the last one first.


@entry
def split_fewest(work: Splitting) -> int:
    """Reach each position with the fewest tokens, the longest first. Return the furthest."""
    trie, text, queue = work.trie, work.text, work.queue
    done, n_queued, furthest = 0, 1, 0
    while done < n_queued:
        start, node, first_new = queue[done], 0, n_queued
        for end in range(start + 1, len(text) + 1):
            first = trie[node + FIRST_CHILD]
            node = nodes.first_above(trie, first, trie[node + END_CHILD], text[end - 1]) - NODE_SIZE
            if node < first or nodes.byte_of(trie, node) != text[end - 1]:
                break
            if trie[node + TOKEN] != nodes.NO_TOKEN and not work.lengths[end]:
                work.lengths[end], work.tokens[end] = end - start, trie[node + TOKEN]
                for i in range(n_queued, first_new, -1):
                    queue[i] = queue[i - 1]
                queue[first_new], n_queued, furthest = end, n_queued + 1, max(furthest, end)
        done += 1
    at, n = furthest, 0
    while at:
        queue[n], at, n = work.tokens[at], at - work.lengths[at], n + 1
    work.n_tokens = n
    return furthest
