"""Kernels that move a guide on, and look at what must come next."""

from fsm_guide.native.kernel import Object, Words, entry, inline, subroutine
from fsm_guide.native.objects import int_of, items_of, words_of
from fsm_guide.runtime.kernels import readings, records
from fsm_guide.runtime.kernels.heap import acceptance, add_moment, tables_of, takes_eos
from fsm_guide.runtime.kernels.readings import Reading, read_on
from fsm_guide.runtime.kernels.records import BUSY, CLAIMED, COUNT, CURRENT, NEXT, OK, STATUS, TOP
from fsm_guide.runtime.kernels.step import KEEP, has_exit, may_rest, step
from fsm_guide.tables import layout
from fsm_guide.vocabulary.kernels.tokens import SPECIAL, SPENT, Token, span_of


@inline
def _count_token(code: Words, heap: Words, threads: int) -> tuple[int, int]:
    """Count a token in new threads that have a cap. Return them, and a cap that it has used up."""
    kept = spent = reached = 0
    while threads:
        thread, threads, state = threads, heap[threads + NEXT], heap[threads + records.STATE]
        cap, target = layout.cap_of(code, state), 0
        if cap:
            heap[thread + COUNT] += 1
            target = layout.entry_of(code, state, SPENT) if heap[thread + COUNT] >= cap else 0
        # Where the vocabulary could not close the text, it goes on for another token.
        if target > 0 and not layout.has_flag(code, target, layout.NO_REST):
            heap[thread + NEXT], spent, reached = spent, thread, cap
        else:
            heap[thread + NEXT], kept = kept, thread
    threads = step(code, heap, spent, SPENT, KEEP) if spent else 0
    while threads:
        thread, threads = threads, heap[threads + NEXT]
        heap[thread + NEXT], kept = kept, thread
    return kept, reached


@subroutine
def take_token(heap: Words, token: Token) -> int:
    """Take a token and return OK, or leave the guide as it was and return why."""
    tables = tables_of(heap)
    if not 0 <= token < len(tables.spans) >> 1:
        return records.OUT_OF_RANGE
    code, data, (at, end) = tables.code, tables.data, span_of(tables.spans, token)
    top, threads, allowed = heap[TOP], heap[heap[CURRENT] + records.THREADS], False
    heap[STATUS], heap[records.WANTED], trackers = OK, 0, 0
    if at == end:
        for i in range(len(tables.eos)):
            allowed |= tables.eos[i] == token and takes_eos(code, heap, token)
        threads = 0
    else:
        trackers, heap[records.TOKEN] = heap[heap[CURRENT] + records.TRACKERS], token + 1
        while threads and at < end and not trackers:
            threads, at = step(code, heap, threads, data[at], top), at + 1
            heap[records.TOKEN] = 0
        allowed, heap[records.TOKEN] = may_rest(code, heap, threads), 0
        if trackers or (allowed and heap[records.WANTED] != 0):
            heap[TOP] = top  # Again from the token's first byte, with an eye on repeats.
            reading = readings.read_token(heap, token)
            allowed = readings.may_end_token(heap, reading)
            threads, trackers = heap[reading + readings.THREADS], heap[reading + readings.TRACKERS]
    threads, cap = _count_token(code, heap, threads if allowed else 0)
    accepting = acceptance(code, heap, threads)
    if not allowed or records.is_full(heap, 0) or heap[STATUS]:
        heap[TOP] = top
        return heap[STATUS] or records.FORBIDDEN
    add_moment(heap, threads, trackers, token, accepting)
    heap[heap[CURRENT] + records.CAP_REACHED] = cap
    return OK


@entry
def advance(array: Object, token: Object) -> int:
    """Like `take_token`. Anything but a plain int is OUT_OF_RANGE."""
    heap = words_of(array)
    return BUSY if heap[CLAIMED] else take_token(heap, int_of(token))


@entry
def advance_along(array: Object, token_ids: Object) -> int:
    """Take the tokens of a list up to the first for which `advance` is not OK. Return how many."""
    heap, tokens, n = words_of(array), items_of(token_ids), 0
    while n < len(tokens) and not heap[CLAIMED] and take_token(heap, int_of(tokens[n])) == OK:
        n += 1
    return n


@inline
def _only_byte(code: Words, heap: Words, reading: Reading) -> int:
    """Return the one byte that the reading takes, or -1."""
    only, top, thread = -1, heap[TOP], heap[reading + readings.THREADS]
    while thread:
        state, low = heap[thread + records.STATE], 0
        for rank in range(layout.n_ranges(code, state)):
            end = layout.last_byte(code, state, rank) + 1
            for byte in range(low, end if code[state + layout.ENTRIES + rank] else low):
                after = read_on(heap, reading, byte, KEEP) if byte != only and byte != SPENT else 0
                if after and readings.can_go_on(heap, after):
                    if only >= 0:
                        return -1
                    only = byte
                heap[TOP] = top
            low = end
        thread = heap[thread + NEXT]
    return only


@entry
def find_forced(array: Object, result: Object) -> int:
    """Write into `result` how many bytes must come next, and then those. Return a status."""
    heap, out = words_of(array), words_of(result)
    if heap[CLAIMED]:
        return BUSY
    code, top, n = tables_of(heap).code, heap[TOP], 0
    threads, heap[STATUS] = heap[heap[CURRENT] + records.THREADS], OK
    if threads and not records.is_full(heap, 0):
        if not heap[heap[CURRENT] + records.N_TAKEN]:
            threads = records.new_thread(heap, code[layout.TEXT_START], 0, 0, 0)
        reading = readings.new_reading(heap, threads, heap[heap[CURRENT] + records.TRACKERS])
        heap[records.TOKEN] = records.ANY_TOKEN
        while reading and n + 1 < len(out):
            if has_exit(code, heap, heap[reading + readings.THREADS], 0):
                break
            byte = _only_byte(code, heap, reading)
            if byte < 0 or byte == SPECIAL:
                break
            reading, n = read_on(heap, reading, byte, KEEP), n + 1
            out[n] = byte
    heap[TOP], heap[records.TOKEN], out[0] = top, 0, n
    return heap[STATUS]
