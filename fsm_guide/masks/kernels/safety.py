"""Finds the states that a vocabulary which lacks some bytes could not finish from.

A state is *safe* if it is an exit, or some token leads from it to a safe state that can return
through safe frames.
"""

from fsm_guide.automaton.kernels.facts import MODULE, N_COLUMNS, OFFSET
from fsm_guide.masks.kernels.explore import unknown_thread
from fsm_guide.masks.kernels.workspace import Workspace
from fsm_guide.native.kernel import Words, inline, long_entry, subroutine
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.arena import ends_with
from fsm_guide.runtime.kernels.records import CALLERS, GUESS, NEXT, STAMP, STATE, UNKNOWN, Thread
from fsm_guide.runtime.kernels.step import KEEP
from fsm_guide.runtime.kernels.walk import carry, follow
from fsm_guide.tables import layout
from fsm_guide.tables.layout import EXIT, FLAGS, LIMIT, LIMITED, NO_REST, OP, State, has_flag
from fsm_guide.vocabulary.kernels.cursor import NO_TOKEN, TOKEN, at_root, descend
from fsm_guide.vocabulary.kernels.tokens import SPENT


@inline
def _any_safe(code: Words, arena: Words, threads: Thread) -> bool:
    """Search the graph of frames, which has cycles under left recursion, for one safe stack."""
    arena[records.LAST_STAMP] = stamp = arena[records.LAST_STAMP] % KEEP + 1
    pending = 0  # Cells, each with a list of frames.
    while threads and not records.is_full(arena, 0):
        if not has_flag(code, arena[threads + STATE], NO_REST):
            pending = records.new_cell(arena, arena[threads + CALLERS], pending)
        threads = arena[threads + NEXT]
    while pending:
        frame, pending = arena[pending + records.VALUE], arena[pending + records.NEXT_CELL]
        if frame == UNKNOWN:
            return True
        while frame and arena[frame + STAMP] != stamp and not records.is_full(arena, 0):
            arena[frame + STAMP], state = stamp, arena[frame + STATE]
            if not (state and has_flag(code, state, NO_REST)):
                pending = records.new_cell(arena, arena[frame + CALLERS], pending)
            frame = arena[frame + NEXT]
    return False


@subroutine
def _reaches_safety(work: Workspace, state: State, count: int, long_tokens: bool) -> bool:
    code, arena, trie, stack = work.code, work.arena, work.trie, work.stack
    threads = unknown_thread(arena, state, count)
    cursor, arena[GUESS] = carry(arena, stack, at_root(trie), threads), 1
    while True:
        cursor, threads = follow(code, arena, trie, stack, cursor)
        if not threads or (
            trie[cursor.node + TOKEN] != NO_TOKEN and _any_safe(code, arena, threads)
        ):
            return threads != 0
        if long_tokens:
            cursor = carry(arena, stack, descend(trie, stack, cursor), threads)


@subroutine
def _takes_named_eos(work: Workspace, state: State) -> bool:
    """Return whether a state of the outermost module can end the text with an EOS that it names."""
    for i in range(len(work.eos)):
        thread = unknown_thread(work.arena, state, UNKNOWN)
        work.arena[thread + CALLERS] = 0
        if ends_with(work.code, work.arena, thread, work.eos[i]):
            return True
    return False


@inline
def _flag(work: Workspace) -> int:
    code, facts = work.code, work.facts
    for row in range(0, len(facts), N_COLUMNS):
        state = facts[row + OFFSET]
        spent = layout.entry_of(code, state, SPENT)  # A cap may lead to the exit.
        if not (has_flag(code, state, EXIT) or (spent > 0 and has_flag(code, spent, EXIT))):
            if facts[row + MODULE] or not _takes_named_eos(work, state):
                code[state + FLAGS] |= NO_REST
    long_tokens = False  # They are tried only when single bytes get no further.
    while True:
        n_unsafe, grew = 0, False
        for row in range(len(facts) - N_COLUMNS, -1, -N_COLUMNS):
            state = facts[row + OFFSET]
            if has_flag(code, state, NO_REST):
                # In a bounded string, the way out must work at the highest count.
                is_bounded = has_flag(code, state, LIMITED) and code[state + LIMIT] >= 0
                count = code[state + LIMIT] if is_bounded else UNKNOWN
                if _reaches_safety(work, state, count, long_tokens):
                    code[state + FLAGS] ^= NO_REST
                    grew = True
                else:
                    n_unsafe += 1
        if not n_unsafe or (long_tokens and not grew):
            return n_unsafe
        long_tokens = not grew


@inline
def _close_minimums(work: Workspace) -> bool:
    """Refuse to end a text with a minimum length where it cannot grow. Return whether any was."""
    code, facts, found = work.code, work.facts, False
    for row in range(0, len(facts), N_COLUMNS):
        state = facts[row + OFFSET]
        if has_flag(code, state, layout.COUNTED) and not has_flag(code, state, NO_REST):
            test, grows = 0, False
            for rank in range(layout.n_ranges(code, state)):
                entry = code[state + layout.ENTRIES + rank]
                while entry < 0:
                    is_minimum = code[OP - entry] == layout.COUNT_IN and code[layout.A - entry] > 1
                    test, entry = -entry if is_minimum else test, code[layout.OTHER - entry]
                grows |= entry > 0
            if test and grows and not _reaches_safety(work, state, 0, True):
                code[test + OP], found = layout.NEVER, True
    return found


@long_entry
def flag_unsafe(work: Workspace) -> int:
    """Leave NO_REST on the unsafe states, and return their number."""
    while True:
        n_unsafe = _flag(work)
        if not _close_minimums(work):
            return n_unsafe
