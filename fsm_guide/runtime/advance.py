"""Kernels that move a guide on. Each takes the address of the guide's heap."""

import numpy as np

from fsm_guide.automaton import layout as c
from fsm_guide.jit import bare_kernel, brief_kernel, subroutine
from fsm_guide.memory import Words, byte_table, length_of, table
from fsm_guide.runtime import layout as r
from fsm_guide.runtime.layout import directory_of, heap_at
from fsm_guide.runtime.step import KEEP, allocate, has_exit, is_full, may_rest, new_thread, step


@subroutine
def take_token(address: int, token: int) -> int:
    """Take a token and return OK, or leave the guide as it was and return why."""
    d, heap = directory_of(address), heap_at(address)
    if not 0 <= token < length_of(d, r.TOKEN_SPANS) >> 1:
        return r.OUT_OF_RANGE
    code, data, spans = table(d, r.CODE), byte_table(d, r.TOKEN_DATA), table(d, r.TOKEN_SPANS)
    before, top = heap[r.CURRENT], heap[r.TOP]
    threads, allowed = heap[before + r.THREADS], False
    heap[r.STATUS] = r.OK
    if spans[2 * token] == spans[2 * token + 1]:
        for i in range(length_of(d, r.EOS)):
            allowed |= table(d, r.EOS)[i] == token and heap[before + r.ACCEPTING] != 0
        threads = 0
    else:
        at = spans[2 * token]
        while threads and at < spans[2 * token + 1]:
            threads = step(code, heap, threads, data[at], top)
            at += 1
        allowed = may_rest(code, heap, threads)
    if not allowed or is_full(heap, 0):
        heap[r.TOP] = top
        return heap[r.STATUS] or r.FORBIDDEN
    heap[r.CURRENT] = now = allocate(heap, r.MOMENT_SIZE)
    heap[now + r.THREADS], heap[now + r.PREVIOUS], heap[now + r.LAST_TOKEN] = threads, before, token
    heap[now + r.ACCEPTING] = not threads or has_exit(code, heap, threads, 0)
    heap[now + r.N_TAKEN] = heap[before + r.N_TAKEN] + 1
    return r.OK


@brief_kernel
def advance(address: int, token: int) -> int:
    return take_token(address, token)


@bare_kernel
def advance_each(addresses: np.ndarray, tokens: np.ndarray, statuses: np.ndarray) -> int:
    """Advance the guides whose address is not 0, and return how many could not be."""
    n_failed = 0
    for i in range(len(addresses)):
        statuses[i] = take_token(addresses[i], tokens[i]) if addresses[i] else r.OK
        n_failed += statuses[i] != r.OK
    return n_failed


@subroutine
def _only_byte(code: Words, heap: Words, threads: int) -> int:
    """Return the one byte that the threads take, or -1."""
    only, top, thread = -1, heap[r.TOP], threads
    while thread:
        state, low = heap[thread + r.STATE], 0
        for rank in range(c.n_ranges(code, state)):
            end = c.last_byte(code, state, rank) + 1
            for byte in range(low, end if code[state + c.ENTRIES + rank] else low):
                if byte != only and step(code, heap, threads, byte, KEEP):
                    if only >= 0:
                        return -1
                    only = byte
                heap[r.TOP] = top
            low = end
        thread = heap[thread + r.NEXT]
    return only


@brief_kernel
def find_forced(address: int, most: int) -> int:
    """Return how many bytes must come next, or a negated status.

    They are left above the top of the heap, a word each.
    """
    code, heap = table(directory_of(address), r.CODE), heap_at(address)
    now, top, n = heap[r.CURRENT], heap[r.TOP], 0
    threads = heap[now + r.THREADS]
    heap[r.STATUS] = r.OK
    if threads and not is_full(heap, most):
        allocate(heap, most)
        if not heap[now + r.N_TAKEN]:
            threads = new_thread(heap, code[c.TEXT_START], 0, 0, 0, 0)
        while threads and n < most and not has_exit(code, heap, threads, 0):
            byte = _only_byte(code, heap, threads)
            if byte < 0 or byte == 0xFF:  # The latter starts a special token.
                break
            heap[top + n] = byte
            threads, n = step(code, heap, threads, byte, top), n + 1
    heap[r.TOP] = top
    return -heap[r.STATUS] if heap[r.STATUS] else n
