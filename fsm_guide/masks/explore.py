"""Judges tokens from a state whose registers and callers are unknown.

A token is *static* if it is allowed whatever they are, and *dynamic* if that depends on them.
Two lists of threads go down the vocabulary trie: in the *sure* one every test of an unknown
register fails, in the *possible* one it passes. Past the module's exit, anything is possible
that starts with a byte that can follow the module.
"""

from fsm_guide.automaton import layout as c
from fsm_guide.jit import inline, subroutine
from fsm_guide.masks import workspace as w
from fsm_guide.masks.trie import END_CHILD, FIRST_CHILD, LABEL, NODE_SIZE, TOKEN, first_above
from fsm_guide.memory import Words, byte_table, get_bit, table
from fsm_guide.runtime import layout as r
from fsm_guide.runtime.layout import UNKNOWN
from fsm_guide.runtime.step import KEEP, has_exit, may_rest, new_thread, step

# What `explore` does with its findings. It always toggles static tokens in STATIC.
ADD = 0  # Dynamic tokens join DYNAMIC.
REMOVE = 1  # They leave it.
ALL_DYNAMIC = 2  # No token counts as static.

_ANYTHING = -1  # In place of the possible threads.
LEVEL_SIZE = 6


@inline
def unknown_thread(heap: Words, state: int, count: int) -> int:
    heap[r.TOP] = r.HEADER_SIZE
    return new_thread(heap, state, count, 0, UNKNOWN, UNKNOWN)


@inline
def follows(d: Words, byte: int) -> bool:
    return get_bit(table(d, w.FOLLOW), table(d, w.VARIABLES)[w.FOLLOW_AT], byte) != 0


@subroutine
def _step_guessing(code: Words, heap: Words, threads: int, byte: int, guess: int) -> int:
    heap[r.GUESS] = guess
    return step(code, heap, threads, byte, KEEP)


@inline
def _descend(
    code: Words, heap: Words, sure: int, possible: int, byte: int, leaves: bool
) -> tuple[int, int]:
    """Return both lists after `byte`, which `leaves` the module if it can follow an exit."""
    if possible == _ANYTHING or leaves:
        after = _ANYTHING
    else:
        heap[r.GUESS], heap[r.GUESSED] = 1, 0
        after = step(code, heap, possible, byte, KEEP)
        if not after or (sure == possible and not heap[r.GUESSED]):
            return after, after
    return _step_guessing(code, heap, sure, byte, 0) if sure else 0, after


@inline
def _at_exit(d: Words, code: Words, heap: Words, possible: int) -> bool:
    return (
        table(d, w.VARIABLES)[w.HAS_FOLLOW] != 0
        and possible > 0
        and has_exit(code, heap, possible, UNKNOWN)
    )


@subroutine
def explore(d: Words, state: int, child: int, end: int, at_exit: bool, mode: int) -> None:
    """Judge the tokens at and below the sibling nodes from `child` to `end`.

    The bytes above them have led to `state`; `at_exit` says that they may have left from there.
    """
    code, heap, stack = table(d, r.CODE), table(d, w.HEAP), table(d, w.STACK)
    nodes, twins, variables = table(d, w.TRIE), table(d, w.TWINS), table(d, w.VARIABLES)
    static, dynamic, n_words = table(d, w.STATIC), table(d, w.DYNAMIC), variables[w.N_WORDS]
    possible = unknown_thread(heap, state, UNKNOWN)
    sure, top, level, work = 0 if mode == ALL_DYNAMIC else possible, heap[r.TOP], 0, 0
    while True:
        if child == end:
            if not level:
                break
            level -= LEVEL_SIZE
            child, end, sure = stack[level], stack[level + 1], stack[level + 2]
            possible, top, at_exit = stack[level + 3], stack[level + 4], stack[level + 5] != 0
            continue
        node, byte = child, nodes[child + LABEL] & 255
        child += NODE_SIZE
        if possible > 0 and not at_exit and not heap[possible + r.NEXT]:
            source = heap[possible + r.STATE]
            rank = c.rank_of(code, code[source + c.SHAPE], byte)
            if not code[source + c.ENTRIES + rank]:
                child = first_above(nodes, child, end, c.last_byte(code, source, rank))
                continue
        heap[r.TOP] = top
        work += 1
        now_sure, now = _descend(code, heap, sure, possible, byte, at_exit and follows(d, byte))
        if not now:
            continue
        token = nodes[node + TOKEN]
        if may_rest(code, heap, now_sure):
            while token >= 0:
                w.toggle(static, n_words, token)
                token = twins[token]
        elif now == _ANYTHING or may_rest(code, heap, now):
            while token >= 0:
                w.include(dynamic, n_words, token)
                if mode == REMOVE:
                    w.toggle(dynamic, n_words, token)
                variables[w.DYNAMIC_CHANGED] = 1
                token = twins[token]
        if nodes[node + LABEL] >> 8:
            stack[level], stack[level + 1], stack[level + 2] = child, end, sure
            stack[level + 3], stack[level + 4], stack[level + 5] = possible, top, at_exit
            level += LEVEL_SIZE
            child, end = nodes[node + FIRST_CHILD], nodes[node + END_CHILD]
            sure, possible, top = now_sure, now, heap[r.TOP]
            at_exit = _at_exit(d, code, heap, possible)
    variables[w.WORK] -= work


@subroutine
def judge(d: Words, state: int, token: int) -> None:
    """Toggle one token in STATIC, add it to DYNAMIC, or neither."""
    code, heap, spans = table(d, r.CODE), table(d, w.HEAP), table(d, r.TOKEN_SPANS)
    sure = possible = unknown_thread(heap, state, UNKNOWN)
    at_exit = False
    for at in range(spans[2 * token], spans[2 * token + 1]):
        byte = byte_table(d, r.TOKEN_DATA)[at]
        sure, possible = _descend(code, heap, sure, possible, byte, at_exit and follows(d, byte))
        if not possible:
            return
        at_exit = _at_exit(d, code, heap, possible)
    slot = w.STATIC if may_rest(code, heap, sure) else w.DYNAMIC
    w.toggle(table(d, slot), table(d, w.VARIABLES)[w.N_WORDS], token)
