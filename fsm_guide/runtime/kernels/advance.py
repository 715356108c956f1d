"""Kernels that move a guide on, and look at what must come next."""

from fsm_guide.native.kernel import Object, Words, entry, inline, subroutine
from fsm_guide.native.objects import index_of, words_of
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.heap import add_moment, tables_of
from fsm_guide.runtime.kernels.records import BUSY, CLAIMED, CURRENT, OK, STATUS, TOP, Thread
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
    heap[STATUS] = OK
    if at == end:
        for i in range(len(tables.eos)):
            allowed |= tables.eos[i] == token and heap[heap[CURRENT] + records.ACCEPTING] != 0
        threads = 0
    else:
        while threads and at < end:
            threads, at = step(code, heap, threads, data[at], top), at + 1
        allowed = may_rest(code, heap, threads)
    if not allowed or records.is_full(heap, 0):
        heap[TOP] = top
        return heap[STATUS] or records.FORBIDDEN
    add_moment(code, heap, threads, token)
    return OK


@entry
def advance(array: Object, token: Object) -> int:
    """Like `take_token`. Anything but a plain int is OUT_OF_RANGE."""
    heap = words_of(array)
    return BUSY if heap[CLAIMED] else take_token(heap, index_of(token))


@inline
def _only_byte(code: Words, heap: Words, threads: Thread) -> int:
    """Return the one byte that the threads take, or -1."""
    only, top, thread = -1, heap[TOP], threads
    while thread:
        state, low = heap[thread + records.STATE], 0
        for rank in range(layout.n_ranges(code, state)):
            end = layout.last_byte(code, state, rank) + 1
            for byte in range(low, end if code[state + layout.ENTRIES + rank] else low):
                if byte != only and step(code, heap, threads, byte, KEEP):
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
        while threads and n + 1 < len(out) and not has_exit(code, heap, threads, 0):
            byte = _only_byte(code, heap, threads)
            if byte < 0 or byte == SPECIAL:
                break
            threads, n = step(code, heap, threads, byte, top), n + 1
            out[n] = byte
    heap[TOP], out[0] = top, n
    return heap[STATUS]
