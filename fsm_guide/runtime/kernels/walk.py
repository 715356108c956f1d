"""Takes a list of threads down the vocabulary's trie, to every token that they can spell.

cursor = carry(arena, stack, at_root(trie), threads)
while True:
    cursor, after = follow(code, arena, trie, stack, cursor)
    if not after:
        break
    cursor = carry(arena, stack, descend(trie, stack, cursor), after)
"""

from fsm_guide.native.kernel import Words, inline
from fsm_guide.runtime.kernels.records import NEXT, STATE, STATUS, TOP, Thread
from fsm_guide.runtime.kernels.step import KEEP, step
from fsm_guide.tables.layout import ENTRIES, last_byte, rank_of
from fsm_guide.vocabulary.kernels import cursor as nodes
from fsm_guide.vocabulary.kernels.cursor import WALKERS_OWN, Cursor

# In a level: the threads that have reached the siblings' parent, and the arena's top after them.
_THREADS, _ARENA_TOP = WALKERS_OWN, WALKERS_OWN + 1


@inline
def refused_through(code: Words, arena: Words, threads: Thread, byte: int) -> int:
    """If a lone thread refuses `byte`, return the last byte of the range that it refuses; or -1."""
    if arena[threads + NEXT]:
        return -1
    state = arena[threads + STATE]
    rank = rank_of(code, state, byte)
    return -1 if code[state + ENTRIES + rank] else last_byte(code, state, rank)


@inline
def carry(arena: Words, stack: Words, cursor: Cursor, threads: Thread) -> Cursor:
    """Make `threads` the ones that are offered the bytes of the cursor's level."""
    stack[cursor.level + _THREADS], stack[cursor.level + _ARENA_TOP] = threads, arena[TOP]
    return cursor


@inline
def follow(
    code: Words, arena: Words, trie: Words, stack: Words, cursor: Cursor
) -> tuple[Cursor, Thread]:
    """Go to the next node whose byte is taken, and return the threads after it.

    They are 0 at the end of the walk, or if the arena's status says why it has stopped.
    """
    while nodes.has_next(cursor) and not arena[STATUS]:
        cursor = nodes.move_on(stack, cursor)
        threads, byte = stack[cursor.level + _THREADS], nodes.byte_of(trie, cursor.node)
        last = refused_through(code, arena, threads, byte)
        if last >= 0:
            cursor = nodes.skip_through(trie, cursor, last)
            continue
        arena[TOP] = stack[cursor.level + _ARENA_TOP]
        after = step(code, arena, threads, byte, KEEP)
        if after:
            return cursor, after
    return cursor, 0
