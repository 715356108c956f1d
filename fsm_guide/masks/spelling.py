"""Keeps a vocabulary that lacks some bytes out of the states that it could not finish from.

A state is *safe* if it is an exit, or some token leads from it to a safe state with safe frames.
No token may end in any other state, and no call may wait in one.
"""

import numpy as np

from fsm_guide.automaton import layout as c
from fsm_guide.automaton import link as info
from fsm_guide.automaton.builder import TWIN
from fsm_guide.automaton.link import INFO_SIZE, Automaton
from fsm_guide.jit import bare_kernel, inline, subroutine
from fsm_guide.masks import workspace as w
from fsm_guide.masks.explore import unknown_thread
from fsm_guide.masks.missing import cannot_spell, needed_character, unspellable
from fsm_guide.masks.trie import END_CHILD, FIRST_CHILD, LABEL, NODE_SIZE, TOKEN, first_above
from fsm_guide.memory import Directory, Words, length_of, longs_of, table
from fsm_guide.runtime import layout as r
from fsm_guide.runtime.step import KEEP, step
from fsm_guide.vocabulary.vocabulary import Vocabulary


def mark_unsafe(automaton: Automaton, directory: Directory, vocabulary: Vocabulary) -> None:
    """Flag the unsafe states, or raise `VocabularyError` if the model could still be trapped."""
    code = automaton.code
    n_unsafe = _mark(directory.entries)
    actions = code[code[c.ACTIONS_AT] : code[c.BITSETS_AT]].reshape(-1, c.ACTION_SIZE)
    if (actions[:, c.OP] == c.ALL_SEEN).any():  # A required key may hide among the extra ones.
        for text in automaton.texts:
            if text.startswith(b'"') and (missing := unspellable(text, vocabulary)):
                raise cannot_spell(missing)
    if not n_unsafe:
        return
    # A register's test promises that the way behind it is open.
    tests = actions[np.isin(actions[:, c.OP], (c.COUNT_IN, c.TALLY, c.ANY_UNSEEN))]
    for state in (code[c.START], *tests[:, c.TARGET]):
        if code[state + c.FLAGS] & c.NO_REST:
            raise cannot_spell(needed_character(code.tolist(), int(state), vocabulary))
    calls = np.flatnonzero(actions[:, c.OP] == c.CALL)
    actions[calls[code[actions[calls, c.A] + c.FLAGS] & c.NO_REST != 0], c.OP] = c.NEVER
    automaton.states[automaton.states[:, info.HINTS] & TWIN != 0, info.REFERENCE] = 0


@inline
def _any_safe(code: Words, heap: Words, threads: int) -> bool:
    while threads:
        at = threads
        while at > 0 and not (
            heap[at + r.STATE] and code[heap[at + r.STATE] + c.FLAGS] & c.NO_REST
        ):
            at = heap[at + r.FRAME]
        if at <= 0:
            return True
        threads = heap[threads + r.NEXT]
    return False


@subroutine
def _reaches_safety(d: Words, state: int, long_tokens: bool) -> bool:
    code, heap, nodes = table(d, r.CODE), table(d, w.HEAP), table(d, w.TRIE)
    stack = table(d, w.STACK)
    # In a bounded string, the way out must work with no room to spare.
    tight = code[state + c.FLAGS] & c.METERED and code[state + c.ROOM] >= 0
    threads = unknown_thread(heap, state, code[state + c.ROOM] if tight else r.UNKNOWN)
    child, end, top, level = nodes[FIRST_CHILD], nodes[END_CHILD], heap[r.TOP], 0
    while child != end or level:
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
        heap[r.TOP], heap[r.GUESS] = top, 1
        after = step(code, heap, threads, byte, KEEP)
        if nodes[node + TOKEN] >= 0 and _any_safe(code, heap, after):
            return True
        if after and long_tokens:
            stack[level], stack[level + 1] = child, end
            stack[level + 2], stack[level + 3] = threads, top
            child, end = nodes[node + FIRST_CHILD], nodes[node + END_CHILD]
            threads, top, level = after, heap[r.TOP], level + 4
    return False


@bare_kernel
def _mark(directory: np.ndarray) -> int:
    """Leave NO_REST on the unsafe states, and return their number."""
    d = longs_of(directory)
    code, states = table(d, r.CODE), table(d, w.STATES)
    last_row = length_of(d, w.STATES) - INFO_SIZE
    for row in range(last_row, -1, -INFO_SIZE):
        if not code[states[row + info.OFFSET] + c.FLAGS] & c.EXIT:
            code[states[row + info.OFFSET] + c.FLAGS] |= c.NO_REST
    long_tokens = False  # They are tried only when single bytes get no further.
    while True:
        n_unsafe, grew = 0, False
        for row in range(last_row, -1, -INFO_SIZE):
            state = states[row + info.OFFSET]
            if code[state + c.FLAGS] & c.NO_REST:
                if _reaches_safety(d, state, long_tokens):
                    code[state + c.FLAGS] ^= c.NO_REST
                    grew = True
                else:
                    n_unsafe += 1
        if not n_unsafe or (long_tokens and not grew):
            return n_unsafe
        long_tokens = not grew
