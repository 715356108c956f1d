"""Takes a list of threads down the vocabulary's trie, to every token that they can spell.

cursor = carry(heap, stack, at_root(trie), threads)
while True:
    cursor, after = follow(code, heap, trie, stack, cursor)
    if not after:
        break
    cursor = carry(heap, stack, descend(trie, stack, cursor), after)
"""

from fsm_guide.native.kernel import Words, inline
from fsm_guide.runtime.kernels.records import NEXT, STATE, STATUS, TOP, Thread
from fsm_guide.runtime.kernels.step import KEEP, step
from fsm_guide.tables.layout import ENTRIES, last_byte, rank_of
from fsm_guide.vocabulary.kernels import cursor as nodes
from fsm_guide.vocabulary.kernels.cursor import WALKERS_OWN, Cursor

# In a level: the threads that have reached the siblings' parent, and the heap's top after them.
_THREADS, _HEAP_TOP = WALKERS_OWN, WALKERS_OWN + 1


@inline
def refused_through(code: Words, heap: Words, threads: Thread, byte: int) -> int:
    """If a lone thread refuses `byte`, return the last byte of the range that it refuses; or -1."""
    if heap[threads + NEXT]:
        return -1
    state = heap[threads + STATE]
    rank = rank_of(code, state, byte)
    return -1 if code[state + ENTRIES + rank] else last_byte(code, state, rank)


@inline
def carry(heap: Words, stack: Words, cursor: Cursor, threads: Thread) -> Cursor:
    """Make `threads` the ones that are offered the bytes of the cursor's level."""
    stack[cursor.level + _THREADS], stack[cursor.level + _HEAP_TOP] = threads, heap[TOP]
    return cursor


@inline
def follow(
    code: Words, heap: Words, trie: Words, stack: Words, cursor: Cursor
) -> tuple[Cursor, Thread]:
    """Go to the next node whose byte is taken, and return the threads after it.

    They are 0 at the end of the walk, or if the heap's status says why it has stopped.
    """
    while nodes.has_next(cursor) and not heap[STATUS]:
        cursor = nodes.move_on(stack, cursor)
        threads, byte = stack[cursor.level + _THREADS], nodes.byte_of(trie, cursor.node)
        last = refused_through(code, heap, threads, byte)
        if last >= 0:
            cursor = nodes.skip_through(trie, cursor, last)
            continue
        heap[TOP] = stack[cursor.level + _HEAP_TOP]
        after = step(code, heap, threads, byte, KEEP)
        if after:
            return cursor, after
    return cursor, 0
