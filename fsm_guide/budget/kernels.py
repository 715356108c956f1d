"""Two walks of the vocabulary trie: to group tokens by where they lead, and to split a text."""

import numpy as np

from fsm_guide.automaton import layout as c
from fsm_guide.jit import bare_kernel, inline, subroutine
from fsm_guide.masks.trie import END_CHILD, FIRST_CHILD, LABEL, NODE_SIZE, TOKEN, first_above
from fsm_guide.memory import Words, find_equal, length_of, longs_of, table, words_of
from fsm_guide.runtime import layout as r
from fsm_guide.runtime.layout import directory_of, heap_at
from fsm_guide.runtime.step import KEEP, may_rest, step

# The directory of `group_tokens`. GROUPS and SLOTS start as zeros.
TRIE, TWINS, FLOORS, GROUPS, EXAMPLES, KEYS, SLOTS, RECORDS, STACK = range(9)
TOO_SMALL = -r.MISFIT


@inline
def _name(records: Words, n: int, pointer: int, fresh: int) -> tuple[int, int]:
    """Name an old record by its offset, and a new one by its turn. Return the name, and n."""
    if pointer < fresh:
        return pointer, n
    i = 0
    while i < n and records[i] != pointer:
        i += 1
    records[i] = pointer
    return -1 - i, max(n, i + 1)


@subroutine
def _describe(d: Words, code: Words, heap: Words, threads: int, fresh: int, key: int) -> bool:
    """Write at `key` all that the threads' endings depend on, but for the hashes of keys."""
    keys, records = table(d, KEYS), table(d, RECORDS)
    records[0], n, i, at = threads, 1, 0, key + 1
    while i < n:
        record, i = records[i], i + 1
        state, count, seen = heap[record + r.STATE], heap[record + r.COUNT], heap[record + r.SEEN]
        n_words = heap[seen] if seen >= fresh else 0
        if at + n_words + 8 > length_of(d, KEYS) or n + 2 > length_of(d, RECORDS):
            return False
        if state and code[state + c.FLAGS] & c.COUNTED:
            count = min(count, table(d, FLOORS)[c.ordinal(code, state)])
        keys[at], keys[at + 1], keys[at + 2] = state, count, -1 - n_words if seen >= fresh else seen
        keys[at + 3], n = _name(records, n, heap[record + r.FRAME], fresh)
        keys[at + 4], n = _name(records, n, heap[record + r.NEXT], fresh)
        for word in range(n_words):
            keys[at + 5 + word] = heap[seen + 2 + word]
        at += 5 + n_words
    keys[key] = at - key
    return True


@bare_kernel
def group_tokens(address: int, directory: np.ndarray) -> int:
    """Give each allowed token a group, from 1, whose tokens all have the same endings.

    Return the number of groups, with a token of each in EXAMPLES, or a negated status.
    """
    d, code, heap = longs_of(directory), table(directory_of(address), r.CODE), heap_at(address)
    nodes, stack, keys, slots = table(d, TRIE), table(d, STACK), table(d, KEYS), table(d, SLOTS)
    threads, fresh = heap[heap[r.CURRENT] + r.THREADS], heap[r.TOP]
    child, end, top, level, n_groups, key = nodes[FIRST_CHILD], nodes[END_CHILD], fresh, 0, 0, 1
    heap[r.STATUS] = r.OK
    while (child != end or level) and not heap[r.STATUS]:
        if child == end:
            level -= 4
            child, end = stack[level], stack[level + 1]
            threads, top = stack[level + 2], stack[level + 3]
            continue
        node, byte, child = child, nodes[child + LABEL] & 255, child + NODE_SIZE
        source = heap[threads + r.STATE]
        rank = c.rank_of(code, code[source + c.SHAPE], byte)
        if not heap[threads + r.NEXT] and not code[source + c.ENTRIES + rank]:
            child = first_above(nodes, child, end, c.last_byte(code, source, rank))
            continue
        heap[r.TOP] = top
        after, token = step(code, heap, threads, byte, KEEP), nodes[node + TOKEN]
        if token >= 0 and may_rest(code, heap, after):
            if n_groups == length_of(d, EXAMPLES) or not _describe(
                d, code, heap, after, fresh, key
            ):
                heap[r.STATUS] = -TOO_SMALL
                break
            slot = find_equal(slots, length_of(d, SLOTS), keys, key, keys[key])
            if not slots[slot]:  # A key is stored after its group.
                table(d, EXAMPLES)[n_groups] = token
                n_groups += 1
                slots[slot], keys[key - 1], key = key, n_groups, key + keys[key] + 1
            while token >= 0:
                table(d, GROUPS)[token], token = keys[slots[slot] - 1], table(d, TWINS)[token]
        if after and nodes[node + LABEL] >> 8:
            stack[level], stack[level + 1] = child, end
            stack[level + 2], stack[level + 3] = threads, top
            child, end = nodes[node + FIRST_CHILD], nodes[node + END_CHILD]
            threads, top, level = after, heap[r.TOP], level + 4
    heap[r.TOP] = fresh
    return -heap[r.STATUS] if heap[r.STATUS] else n_groups


@bare_kernel
def split_fewest(trie: np.ndarray, text: bytes, best: np.ndarray) -> int:
    """Return the fewest tokens that spell `text`, or -1, and leave them in `best[0]`.

    `best` is [3, len(text) + 1]; on the way it holds each position's next token, its end, and
    the count from there.
    """
    nodes = words_of(trie)
    best[2, len(text)] = 0
    for start in range(len(text) - 1, -1, -1):
        best[2, start], node = -1, 0
        for at in range(start, len(text)):
            first = nodes[node + FIRST_CHILD]
            node = first_above(nodes, first, nodes[node + END_CHILD], text[at]) - NODE_SIZE
            if node < first or nodes[node + LABEL] & 255 != text[at]:
                break
            rest = best[2, at + 1]
            if nodes[node + TOKEN] >= 0 and rest >= 0 and not 0 <= best[2, start] <= rest:
                best[0, start], best[1, start], best[2, start] = (
                    nodes[node + TOKEN],
                    at + 1,
                    rest + 1,
                )
    at = 0
    for i in range(best[2, 0]):
        best[0, i], at = best[0, at], best[1, at]
    return int(best[2, 0])
