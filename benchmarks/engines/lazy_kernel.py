"""The kernel of the lazy-trie baseline."""

from fsm_guide.native.bits import set_bit
from fsm_guide.native.kernel import KernelArgs, Object, Words, entry
from fsm_guide.native.objects import words_of
from fsm_guide.runtime.kernels.arena import tables_of
from fsm_guide.runtime.kernels.records import ACCEPTING, CURRENT, OK, STATUS, THREADS, TOP
from fsm_guide.runtime.kernels.walk import carry, follow
from fsm_guide.vocabulary.kernels.cursor import NO_TOKEN, TOKEN, at_root, descend


class Walk(KernelArgs):
    trie: Words
    same_bytes: Words
    stack: Words


@entry
def write_mask(array: Object, work: Walk, row: Object) -> int:
    """Write a guide's mask, skipping each subtree whose first byte it refuses. Return a status."""
    arena, out, trie, stack = words_of(array), words_of(row), work.trie, work.stack
    code, eos = tables_of(arena).code, tables_of(arena).eos
    for i in range(len(out)):
        out[i] = 0
    for i in range(len(eos) if arena[arena[CURRENT] + ACCEPTING] else 0):
        set_bit(out, 0, eos[i])
    threads, top, arena[STATUS] = arena[arena[CURRENT] + THREADS], arena[TOP], OK
    cursor = carry(arena, stack, at_root(trie), threads)
    while threads:
        cursor, threads = follow(code, arena, trie, stack, cursor)
        if threads:
            token = trie[cursor.node + TOKEN]
            while token != NO_TOKEN:
                set_bit(out, 0, token)
                token = work.same_bytes[token]
            cursor = carry(arena, stack, descend(trie, stack, cursor), threads)
    arena[TOP] = top
    return arena[STATUS]
