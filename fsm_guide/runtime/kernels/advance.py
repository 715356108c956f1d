"""Kernels that move a guide on, and look at what must come next."""

from fsm_guide.native.kernel import Object, Words, entry, inline, subroutine
from fsm_guide.native.objects import int_of, words_of
from fsm_guide.runtime.kernels import readings, records
from fsm_guide.runtime.kernels.heap import add_moment, tables_of
from fsm_guide.runtime.kernels.readings import Reading, read_on
from fsm_guide.runtime.kernels.records import BUSY, CLAIMED, CURRENT, OK, STATUS, TOP
from fsm_guide.runtime.kernels.step import KEEP, has_exit, may_rest, step
from fsm_guide.tables import layout
from fsm_guide.vocabulary.kernels.tokens import SPECIAL, Token, span_of


@subroutine
def take_token(heap: Words, token: Token) -> int:
    """Take a token and return OK, or leave the guide as it was and return why."""
    tables = tables_of(heap)
    if not 0 <= token < len(tables.spans) >> 1:
        return records.OUT_OF_RANGE
    code, data, (at, end) = tables.code, tables.data, span_of(tables.spans, token)
    top, threads, allowed = heap[TOP], heap[heap[CURRENT] + records.THREADS], False
    heap[STATUS], heap[records.WANTED], readers = OK, 0, 0
    if at == end:
        for i in range(len(tables.eos)):
            allowed |= tables.eos[i] == token and heap[heap[CURRENT] + records.ACCEPTING] != 0
        threads = 0
    else:
        readers = 0 if heap[records.BLIND] else heap[heap[CURRENT] + records.READERS]
        while threads and at < end and not readers:
            threads, at = step(code, heap, threads, data[at], top), at + 1
        allowed = may_rest(code, heap, threads)
        is_wanted = allowed and heap[records.WANTED] != 0 and not heap[records.BLIND]
        if readers or is_wanted:  # With an eye on repeats, from the token's first byte.
            heap[TOP] = top
            reading = readings.read_token(heap, token)
            allowed = readings.may_end_token(heap, reading) and not heap[STATUS]
            threads, readers = heap[reading + readings.THREADS], heap[reading + readings.READERS]
    if not allowed or records.is_full(heap, 0):
        heap[TOP] = top
        return heap[STATUS] or records.FORBIDDEN
    add_moment(code, heap, threads, readers, token)
    return OK


@entry
def advance(array: Object, token: Object) -> int:
    """Like `take_token`. Anything but a plain int is OUT_OF_RANGE."""
    heap = words_of(array)
    return BUSY if heap[CLAIMED] else take_token(heap, int_of(token))


@inline
def _only_byte(code: Words, heap: Words, reading: Reading) -> int:
    """Return the one byte that the reading takes, or -1."""
    only, top, thread = -1, heap[TOP], heap[reading + readings.THREADS]
    while thread:
        state, low = heap[thread + records.STATE], 0
        for rank in range(layout.n_ranges(code, state)):
            end = layout.last_byte(code, state, rank) + 1
            for byte in range(low, end if code[state + layout.ENTRIES + rank] else low):
                after = read_on(heap, reading, byte, KEEP) if byte != only else 0
                if after and readings.can_go_on(heap, after):
                    if only >= 0:
                        return -1
                    only = byte
                heap[TOP] = top
            low = end
        thread = heap[thread + records.NEXT]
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
        reading = readings.new_reading(heap, threads, heap[heap[CURRENT] + records.READERS])
        while reading and n + 1 < len(out):
            if has_exit(code, heap, heap[reading + readings.THREADS], 0):
                break
            byte = _only_byte(code, heap, reading)
            if byte < 0 or byte == SPECIAL:
                break
            reading, n = read_on(heap, reading, byte, KEEP), n + 1
            out[n] = byte
    heap[TOP], out[0] = top, n
    return heap[STATUS]
