"""Finds the states that a vocabulary which lacks some bytes could not finish from.

A state is *safe* if it is an exit, or some token leads from it to a safe state with safe frames.
"""

from fsm_guide.automaton.kernels.facts import N_COLUMNS, OFFSET
from fsm_guide.masks.kernels.explore import unknown_thread
from fsm_guide.masks.kernels.workspace import Workspace
from fsm_guide.native.kernel import Words, inline, long_entry
from fsm_guide.runtime.kernels.records import CALLERS, GUESS, NEXT, STATE, UNKNOWN, Thread
from fsm_guide.runtime.kernels.walk import carry, follow
from fsm_guide.tables.layout import EXIT, FLAGS, METERED, NO_REST, ROOM, State, has_flag
from fsm_guide.vocabulary.kernels.cursor import NO_TOKEN, TOKEN, at_root, descend


@inline
def _any_safe(code: Words, heap: Words, threads: Thread) -> bool:
    while threads:
        at = threads
        while at > 0 and not (heap[at + STATE] and has_flag(code, heap[at + STATE], NO_REST)):
            at = heap[at + CALLERS]
        if at <= 0:
            return True
        threads = heap[threads + NEXT]
    return False


@inline
def _reaches_safety(work: Workspace, state: State, long_tokens: bool) -> bool:
    code, heap, trie, stack = work.code, work.heap, work.trie, work.stack
    # In a bounded string, the way out must work with no room to spare.
    tight = has_flag(code, state, METERED) and code[state + ROOM] >= 0
    threads = unknown_thread(heap, state, code[state + ROOM] if tight else UNKNOWN)
    cursor, heap[GUESS] = carry(heap, stack, at_root(trie), threads), 1
    while True:
        cursor, threads = follow(code, heap, trie, stack, cursor)
        if not threads or (
            trie[cursor.node + TOKEN] != NO_TOKEN and _any_safe(code, heap, threads)
        ):
            return threads != 0
        if long_tokens:
            cursor = carry(heap, stack, descend(trie, stack, cursor), threads)


@long_entry
def flag_unsafe(work: Workspace) -> int:
    """Leave NO_REST on the unsafe states, and return their number."""
    code, facts = work.code, work.facts
    for row in range(0, len(facts), N_COLUMNS):
        if not has_flag(code, facts[row + OFFSET], EXIT):
            code[facts[row + OFFSET] + FLAGS] |= NO_REST
    long_tokens = False  # They are tried only when single bytes get no further.
    while True:
        n_unsafe, grew = 0, False
        for row in range(len(facts) - N_COLUMNS, -1, -N_COLUMNS):
            state = facts[row + OFFSET]
            if has_flag(code, state, NO_REST):
                if _reaches_safety(work, state, long_tokens):
                    code[state + FLAGS] ^= NO_REST
                    grew = True
                else:
                    n_unsafe += 1
        if not n_unsafe or (long_tokens and not grew):
            return n_unsafe
        long_tokens = not grew
