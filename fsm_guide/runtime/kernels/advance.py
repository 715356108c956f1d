"""Kernels that move a guide on, and look at what must come next."""

from fsm_guide.native.kernel import Object, Words, entry, inline, subroutine
from fsm_guide.native.objects import int_of, items_of, words_of
from fsm_guide.runtime.kernels import readings, records
from fsm_guide.runtime.kernels.arena import acceptance, add_checkpoint, tables_of, takes_eos
from fsm_guide.runtime.kernels.readings import Reading, read_on
from fsm_guide.runtime.kernels.records import BUSY, CLAIMED, COUNT, CURRENT, NEXT, OK, STATUS, TOP
from fsm_guide.runtime.kernels.step import KEEP, has_exit, may_rest, step
from fsm_guide.tables import layout
from fsm_guide.vocabulary.kernels.tokens import SPECIAL, SPENT, Token, span_of


@inline
def _count_token(code: Words, arena: Words, threads: int) -> tuple[int, int]:
    """Count a token in new threads that have a cap. Return them, and a cap that it has used up."""
    kept = spent = reached = 0
    while threads:
        thread, threads, state = threads, arena[threads + NEXT], arena[threads + records.STATE]
        cap, target = layout.cap_of(code, state), 0
        if cap:
            arena[thread + COUNT] += 1
            target = layout.entry_of(code, state, SPENT) if arena[thread + COUNT] >= cap else 0
        # Where the vocabulary could not close the text, it goes on for another token.
        if target > 0 and not layout.has_flag(code, target, layout.NO_REST):
            arena[thread + NEXT], spent, reached = spent, thread, cap
        else:
            arena[thread + NEXT], kept = kept, thread
    threads = step(code, arena, spent, SPENT, KEEP) if spent else 0
    while threads:
        thread, threads = threads, arena[threads + NEXT]
        arena[thread + NEXT], kept = kept, thread
    return kept, reached


@subroutine
def take_token(arena: Words, token: Token) -> int:
    """Take a token and return OK, or leave the guide as it was and return why."""
    tables = tables_of(arena)
    if not 0 <= token < len(tables.spans) >> 1:
        return records.OUT_OF_RANGE
    code, data, (at, end) = tables.code, tables.data, span_of(tables.spans, token)
    top, threads, allowed = arena[TOP], arena[arena[CURRENT] + records.THREADS], False
    arena[STATUS], arena[records.WANTED], trackers = OK, 0, 0
    if at == end:
        for i in range(len(tables.eos)):
            allowed |= tables.eos[i] == token and takes_eos(code, arena, token)
        threads = 0
    else:
        trackers, arena[records.TOKEN] = arena[arena[CURRENT] + records.TRACKERS], token + 1
        while threads and at < end and not trackers:
            threads, at = step(code, arena, threads, data[at], top), at + 1
            arena[records.TOKEN] = 0
        allowed, arena[records.TOKEN] = may_rest(code, arena, threads), 0
        if trackers or (allowed and arena[records.WANTED] != 0):
            arena[TOP] = top  # Again from the token's first byte, with an eye on repeats.
            reading = readings.read_token(arena, token)
            allowed = readings.may_end_token(arena, reading)
            threads, trackers = (
                arena[reading + readings.THREADS],
                arena[reading + readings.TRACKERS],
            )
    threads, cap = _count_token(code, arena, threads if allowed else 0)
    accepting = acceptance(code, arena, threads)
    if not allowed or records.is_full(arena, 0) or arena[STATUS]:
        arena[TOP] = top
        return arena[STATUS] or records.FORBIDDEN
    add_checkpoint(arena, threads, trackers, token, accepting)
    arena[arena[CURRENT] + records.CAP_REACHED] = cap
    return OK


@entry
def advance(array: Object, token: Object) -> int:
    """Like `take_token`. Anything but a plain int is OUT_OF_RANGE."""
    arena = words_of(array)
    return BUSY if arena[CLAIMED] else take_token(arena, int_of(token))


@entry
def advance_along(array: Object, token_ids: Object) -> int:
    """Take the tokens of a list up to the first for which `advance` is not OK. Return how many."""
    arena, tokens, n = words_of(array), items_of(token_ids), 0
    while n < len(tokens) and not arena[CLAIMED] and take_token(arena, int_of(tokens[n])) == OK:
        n += 1
    return n


@inline
def _only_byte(code: Words, arena: Words, reading: Reading) -> int:
    """Return the one byte that the reading takes, or -1."""
    only, top, thread = -1, arena[TOP], arena[reading + readings.THREADS]
    while thread:
        state, low = arena[thread + records.STATE], 0
        for rank in range(layout.n_ranges(code, state)):
            end = layout.last_byte(code, state, rank) + 1
            for byte in range(low, end if code[state + layout.ENTRIES + rank] else low):
                after = read_on(arena, reading, byte, KEEP) if byte != only and byte != SPENT else 0
                if after and readings.can_go_on(arena, after):
                    if only >= 0:
                        return -1
                    only = byte
                arena[TOP] = top
            low = end
        thread = arena[thread + NEXT]
    return only


@entry
def find_forced(array: Object, result: Object) -> int:
    """Write into `result` how many bytes must come next, and then those. Return a status."""
    arena, out = words_of(array), words_of(result)
    if arena[CLAIMED]:
        return BUSY
    code, top, n = tables_of(arena).code, arena[TOP], 0
    threads, arena[STATUS] = arena[arena[CURRENT] + records.THREADS], OK
    if threads and not records.is_full(arena, 0):
        if not arena[arena[CURRENT] + records.N_TAKEN]:
            threads = records.new_thread(arena, code[layout.TEXT_START], 0, 0, 0)
        reading = readings.new_reading(arena, threads, arena[arena[CURRENT] + records.TRACKERS])
        arena[records.TOKEN] = records.ANY_TOKEN
        while reading and n + 1 < len(out):
            if has_exit(code, arena, arena[reading + readings.THREADS], 0):
                break
            byte = _only_byte(code, arena, reading)
            if byte < 0 or byte == SPECIAL:
                break
            reading, n = read_on(arena, reading, byte, KEEP), n + 1
            out[n] = byte
    arena[TOP], arena[records.TOKEN], out[0] = top, 0, n
    return arena[STATUS]
