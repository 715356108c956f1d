"""Judges tokens from a state whose registers and callers are unknown.

A token is *static* if it is allowed whatever they are, and *dynamic* if that depends on them.
Two lists of threads go down the vocabulary trie: in the *sure* one every test of an unknown
register fails, in the *possible* one it passes. Past the module's exit, anything is possible
that starts with a byte that can follow the module.
"""

from fsm_guide.masks.kernels.workspace import Workspace, count_steps, follows, include, toggle
from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.records import GUESS, GUESSED, TOP, UNKNOWN, Thread
from fsm_guide.runtime.kernels.step import KEEP, has_exit, may_rest, step
from fsm_guide.runtime.kernels.walk import refused_through
from fsm_guide.tables.layout import State
from fsm_guide.vocabulary.kernels import cursor as nodes
from fsm_guide.vocabulary.kernels.cursor import NO_TOKEN, WALKERS_OWN, Cursor
from fsm_guide.vocabulary.kernels.tokens import Token, span_of

# What `explore` does with its findings. It always toggles static tokens in their set.
ADD = 0  # Dynamic tokens join theirs.
REMOVE = 1  # They leave it.
ALL_DYNAMIC = 2  # No token counts as static.
ADD_IF_FEW = 3  # Like ADD, but the walk stops once it has cost more than a scan is sure to.
_FEW = 800
_NODE_EFFORT = 3

ANYTHING = -1  # In place of the possible threads.
# In a level: both lists, the arena's top after them, and whether the module may have ended.
_SURE, _POSSIBLE, _ARENA_TOP, _AT_EXIT = range(WALKERS_OWN, WALKERS_OWN + 4)


@inline
def unknown_thread(arena: Words, state: State, count: int) -> Thread:
    """Empty the arena, and return a thread whose seen keys and callers are unknown."""
    arena[TOP] = records.HEADER_SIZE
    return records.new_thread(arena, state, count, UNKNOWN, UNKNOWN)


@subroutine
def _step_surely(code: Words, arena: Words, threads: Thread, byte: int) -> Thread:
    arena[GUESS] = 0
    return step(code, arena, threads, byte, KEEP)


@inline
def step_both(
    code: Words, arena: Words, sure: Thread, possible: Thread, byte: int, leaves: bool
) -> tuple[Thread, Thread]:
    """Return both lists after `byte`, which `leaves` the module if it can follow an exit."""
    if possible == ANYTHING or leaves:
        after = ANYTHING
    else:
        arena[GUESS], arena[GUESSED] = 1, 0
        after = step(code, arena, possible, byte, KEEP)
        if not after or (sure == possible and not arena[GUESSED]):
            return after, after
    return _step_surely(code, arena, sure, byte) if sure else 0, after


@inline
def _is_at_exit(work: Workspace, code: Words, arena: Words, possible: Thread) -> bool:
    return work.has_follow != 0 and possible > 0 and has_exit(code, arena, possible, UNKNOWN)


@inline
def _note(
    stack: Words, level: int, sure: Thread, possible: Thread, top: int, at_exit: bool
) -> None:
    stack[level + _SURE], stack[level + _POSSIBLE] = sure, possible
    stack[level + _ARENA_TOP], stack[level + _AT_EXIT] = top, at_exit


@subroutine
def explore(work: Workspace, state: State, cursor: Cursor, at_exit: bool, mode: int) -> bool:
    """Judge the tokens at and below the nodes that a new cursor stands before.

    The bytes above them have led to `state`; `at_exit` says that they may have left from there.
    Return whether the walk came to its end.
    """
    code, arena, trie, stack = work.code, work.arena, work.trie, work.stack
    static, dynamic, same_bytes, n_words = work.static, work.dynamic, work.same_bytes, work.n_words
    possible, n_nodes = unknown_thread(arena, state, UNKNOWN), 0
    _note(stack, 0, 0 if mode == ALL_DYNAMIC else possible, possible, arena[TOP], at_exit)
    count_steps(work, arena)
    while nodes.has_next(cursor):
        if mode == ADD_IF_FEW and _NODE_EFFORT * n_nodes + arena[records.EFFORT] // 8 > _FEW:
            break
        if arena[records.EFFORT] > 2**16:
            count_steps(work, arena)
            if work.effort > work.max_effort:
                break
        cursor = nodes.move_on(stack, cursor)
        level, byte = cursor.level, nodes.byte_of(trie, cursor.node)
        possible, at_exit = stack[level + _POSSIBLE], stack[level + _AT_EXIT] != 0
        if possible > 0 and not at_exit:
            last = refused_through(code, arena, possible, byte)
            if last >= 0:
                cursor = nodes.skip_through(trie, cursor, last)
                continue
        arena[TOP], n_nodes = stack[level + _ARENA_TOP], n_nodes + 1
        leaves = at_exit and follows(work, byte)
        sure, possible = step_both(code, arena, stack[level + _SURE], possible, byte, leaves)
        if not possible:
            continue
        token = trie[cursor.node + nodes.TOKEN]
        if may_rest(code, arena, sure):
            while token != NO_TOKEN:
                toggle(static, n_words, token)
                token = same_bytes[token]
        elif possible == ANYTHING or may_rest(code, arena, possible):
            while token != NO_TOKEN:
                include(dynamic, n_words, token)
                if mode == REMOVE:
                    toggle(dynamic, n_words, token)
                work.dynamic_changed, token = 1, same_bytes[token]
        if nodes.height_of(trie, cursor.node):
            cursor, at_exit = (
                nodes.descend(trie, stack, cursor),
                _is_at_exit(work, code, arena, possible),
            )
            _note(stack, cursor.level, sure, possible, arena[TOP], at_exit)
    work.effort += _NODE_EFFORT * n_nodes
    return not nodes.has_next(cursor)


@subroutine
def judge(work: Workspace, state: State, token: Token) -> None:
    """Toggle one token in the static set, or in the dynamic one, or in neither."""
    code, arena, (start, end) = work.code, work.arena, span_of(work.spans, token)
    sure = possible = unknown_thread(arena, state, UNKNOWN)
    at_exit, work.effort = False, work.effort + _NODE_EFFORT * (end - start)
    count_steps(work, arena)
    for at in range(start, end):
        leaves = at_exit and follows(work, work.data[at])
        sure, possible = step_both(code, arena, sure, possible, work.data[at], leaves)
        if not possible:
            return
        at_exit = _is_at_exit(work, code, arena, possible)
    toggle(work.static if may_rest(code, arena, sure) else work.dynamic, work.n_words, token)
