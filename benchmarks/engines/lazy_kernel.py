"""The kernel of the lazy-trie baseline."""

from fsm_guide.native.bits import set_bit
from fsm_guide.native.kernel import Directory, Object, Words, entry
from fsm_guide.native.objects import words_of
from fsm_guide.runtime.kernels.heap import tables_of
from fsm_guide.runtime.kernels.records import ACCEPTING, CURRENT, OK, STATUS, THREADS, TOP
from fsm_guide.runtime.kernels.walk import carry, follow
from fsm_guide.vocabulary.kernels.cursor import NO_TOKEN, TOKEN, at_root, descend


class Walk(Directory):
    trie: Words
    same_bytes: Words
    stack: Words


@entry
def write_mask(array: Object, work: Walk, row: Object) -> int:
    """Write a guide's mask, skipping each subtree whose first byte it refuses. Return a status."""
    heap, out, trie, stack = words_of(array), words_of(row), work.trie, work.stack
    code, eos = tables_of(heap).code, tables_of(heap).eos
    for i in range(len(out)):
        out[i] = 0
    for i in range(len(eos) if heap[heap[CURRENT] + ACCEPTING] else 0):
        set_bit(out, 0, eos[i])
    threads, top, heap[STATUS] = heap[heap[CURRENT] + THREADS], heap[TOP], OK
    cursor = carry(heap, stack, at_root(trie), threads)
    while threads:
        cursor, threads = follow(code, heap, trie, stack, cursor)
        if threads:
            token = trie[cursor.node + TOKEN]
            while token != NO_TOKEN:
                set_bit(out, 0, token)
                token = work.same_bytes[token]
            cursor = carry(heap, stack, descend(trie, stack, cursor), threads)
    heap[TOP] = top
    return heap[STATUS]
