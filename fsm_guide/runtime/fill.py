"""Kernels that write a guide's mask: the OR of its threads' parts, and what their probes pass."""

from typing import Any

import numpy as np

from fsm_guide.automaton import layout as c
from fsm_guide.jit import bare_kernel, brief_kernel, inline, subroutine
from fsm_guide.memory import Words, flip_bit, length_of, set_bit, table, words_at
from fsm_guide.runtime import layout as r
from fsm_guide.runtime.layout import OFFSET_MASK, blob_end, directory_of, heap_at, pool_slot
from fsm_guide.runtime.step import KEEP, allocate, is_full, may_rest, new_thread, step
from fsm_guide.vocabulary.tables import LARGEST_AT, N_ROWS, ROWS_AT, SIZES_AT

_NO_LIMIT = 2**40


@inline
def _room_left(d: Words, code: Words, heap: Words, thread: int) -> tuple[Words, int]:
    """Return the thread's meter, and the size that a token may have by it."""
    state = heap[thread + r.STATE]
    if code[state + c.FLAGS] & c.INDENT:
        return table(d, r.BLANKS), code[state + c.ROOM] - heap[thread + r.AUX]
    if code[state + c.FLAGS] & c.METERED:
        return table(d, r.CHARACTERS), code[state + c.ROOM] - heap[thread + r.COUNT]
    return table(d, r.CHARACTERS), _NO_LIMIT


@subroutine
def _paint(
    d: Words, home: int, part: int, meter: Words, room: int, out: Words, at: int, n_words: int
) -> None:
    """Overwrite `out[at:]` with a part that has a row."""
    pool = table(d, home)
    rows = table(d, pool_slot(pool[part + r.PART_ROW], home))
    row = (pool[part + r.PART_ROW] & OFFSET_MASK) + 1
    if room < meter[N_ROWS]:
        fitting = meter[ROWS_AT] + room * n_words
        for i in range(n_words):
            out[at + i] = rows[row + i] & meter[fitting + i]
    else:
        for i in range(n_words):
            out[at + i] = rows[row + i]
        for i in range(meter[LARGEST_AT], meter[ROWS_AT]):
            token = meter[i]
            if meter[SIZES_AT + token] <= room:
                break
            out[at + (token >> 5)] &= ~(1 << (token & 31))
    flips = pool[part + r.PART_FLIPS]
    for i in range(flips + 1, blob_end(pool, flips) if flips else 0):
        if room > _NO_LIMIT >> 1 or meter[SIZES_AT + pool[i]] <= room:
            flip_bit(out, at, pool[i])


@inline
def _write_rows(d: Words, heap: Words, threads: int, out: Words, n_words: int) -> bool:
    """Write the OR of the parts that have rows, and return whether there were any."""
    code, written, last = table(d, r.CODE), False, 0
    while threads:
        reference = code[heap[threads + r.STATE] + c.RECORD]
        home, mask = pool_slot(reference, r.POOLS), reference & OFFSET_MASK
        pool = table(d, home)
        meter, room = _room_left(d, code, heap, threads)
        for part in range(mask + r.MASK_PARTS, blob_end(pool, mask), r.PART_SIZE):
            left = room - pool[part + r.DELTA]
            if not pool[part + r.PART_ROW] or left < 0 or reference == last:
                continue
            if not written:
                _paint(d, home, part, meter, left, out, 0, n_words)
                written = True
            elif not is_full(heap, n_words):
                top = heap[r.TOP]
                _paint(d, home, part, meter, left, heap, top, n_words)
                for i in range(n_words):
                    out[i] |= heap[top + i]
        last = reference if room == _NO_LIMIT else last
        threads = heap[threads + r.NEXT]
    return written


@subroutine
def _probe(code: Words, heap: Words, thread: int, pool: Words, probe: int, out: Words) -> None:
    top = heap[r.TOP]
    if is_full(heap, 2 * pool[probe + r.PROBE_DEPTH]):
        return
    path = allocate(heap, 2 * pool[probe + r.PROBE_DEPTH] + 2)  # [depth] -> threads, heap's top
    state, count, aux = heap[thread + r.STATE], heap[thread + r.COUNT], heap[thread + r.AUX]
    heap[path] = new_thread(heap, state, count, aux, heap[thread + r.SEEN], heap[thread + r.FRAME])
    heap[path + 1] = heap[r.TOP]
    node, end = probe + r.PROBE_NODES, blob_end(pool, probe)
    while node < end:
        level = path + 2 * (pool[node + r.EDGE] >> 8)
        heap[r.TOP] = heap[level - 1]
        threads = step(code, heap, heap[level - 2], pool[node + r.EDGE] & 255, KEEP)
        if not threads:
            node += pool[node + r.SUBTREE]
            continue
        heap[level], heap[level + 1] = threads, heap[r.TOP]
        first = node + r.TOKENS
        node = first + pool[node + r.N_TOKENS]
        if may_rest(code, heap, threads):
            for i in range(first, node):
                set_bit(out, 0, pool[i])
    heap[r.TOP] = top


@subroutine
def write_mask(address: int, row_address: int, width: int) -> int:
    """Write the mask over a row of `width` words, and return a status."""
    d, heap, out = directory_of(address), heap_at(address), words_at(row_address, width)
    n_words = ((length_of(d, r.TOKEN_SPANS) >> 1) + 31) >> 5
    if width < n_words:
        return r.MISFIT
    code, now = table(d, r.CODE), heap[r.CURRENT]
    thread = heap[now + r.THREADS]
    heap[r.STATUS] = r.OK
    for i in range(n_words if _write_rows(d, heap, thread, out, n_words) else 0, width):
        out[i] = 0
    while thread and not heap[r.STATUS]:
        reference = code[heap[thread + r.STATE] + c.RECORD]
        pool, mask = table(d, pool_slot(reference, r.POOLS)), reference & OFFSET_MASK
        meter, room = _room_left(d, code, heap, thread)
        for part in range(mask + r.MASK_PARTS, blob_end(pool, mask), r.PART_SIZE):
            flips, left = pool[part + r.PART_FLIPS], room - pool[part + r.DELTA]
            if flips and not pool[part + r.PART_ROW]:
                for i in range(flips + 1, blob_end(pool, flips)):
                    if room == _NO_LIMIT or meter[SIZES_AT + pool[i]] <= left:
                        set_bit(out, 0, pool[i])
        if pool[mask + r.MASK_PROBE]:
            _probe(code, heap, thread, pool, pool[mask + r.MASK_PROBE], out)
        thread = heap[thread + r.NEXT]
    if heap[now + r.ACCEPTING]:
        for i in range(length_of(d, r.EOS)):
            set_bit(out, 0, table(d, r.EOS)[i])
    return heap[r.STATUS]


@brief_kernel
def fill(address: int, bitmask: np.ndarray, row: int) -> int:
    if not 0 <= row < bitmask.shape[0]:
        return r.MISFIT
    start: Any = np.int64(bitmask.ctypes.data) + row * bitmask.strides[0]
    return write_mask(address, start, bitmask.shape[1])


@bare_kernel
def fill_each(
    addresses: np.ndarray, start: int, stride: int, width: int, statuses: np.ndarray
) -> int:
    """Fill a row for each address, where 0 allows all; return how many could not be filled."""
    n_failed = 0
    for row in range(len(addresses)):
        statuses[row] = r.OK
        if addresses[row]:
            statuses[row] = write_mask(addresses[row], start + row * stride, width)
            n_failed += statuses[row] != r.OK
        else:
            out = words_at(start + row * stride, width)
            for i in range(width):
                out[i] = -1
    return n_failed
