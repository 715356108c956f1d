"""Kernels that start, copy and rewind a guide's heap.

Python hands an entry point the heap as an array, so that it stays alive for the call. A kernel
that lets go of the GIL first claims the heap, and all others then return BUSY.
"""

from fsm_guide.native.kernel import Object, Words, copy_words, entry, inline, primitive
from fsm_guide.native.objects import words_of
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.records import BUSY, CLAIMED, CURRENT, MOMENT_SIZE, OK, TOP
from fsm_guide.runtime.kernels.step import has_exit
from fsm_guide.tables.pools import Tables


@primitive
def _tables_at(address: int) -> Tables:
    raise NotImplementedError


@inline
def tables_of(heap: Words) -> Tables:
    """Return the tables of the heap's program."""
    return _tables_at(heap[records.TABLES_HIGH] << 32 | heap[records.TABLES_LOW] & 0xFFFFFFFF)


@inline
def add_moment(code: Words, heap: Words, threads: records.Thread, readers: int, token: int) -> None:
    """Make `threads` the current ones, as the result of `token`."""
    before, now = heap[CURRENT], records.allocate(heap, MOMENT_SIZE)
    heap[now + records.THREADS], heap[now + records.PREVIOUS] = threads, before
    heap[now + records.ACCEPTING] = not threads or has_exit(code, heap, threads, 0)
    heap[now + records.N_TAKEN] = heap[before + records.N_TAKEN] + 1 if before else 0
    heap[now + records.READERS], heap[now + records.LAST_TOKEN], heap[CURRENT] = readers, token, now


@entry
def start_heap(array: Object, tables: int, state: int) -> None:
    """Start with one thread in `state`, or for 0 after EOS. `tables` is a directory's address."""
    heap = words_of(array)
    for field in range(records.HEADER_SIZE):
        heap[field] = 0
    heap[TOP] = records.HEADER_SIZE
    heap[records.TABLES_LOW], heap[records.TABLES_HIGH] = tables, tables >> 32
    add_moment(
        tables_of(heap).code, heap, records.new_thread(heap, state, 0, 0, 0) if state else 0, 0, 0
    )


@entry
def copy_heap(array: Object, other: Object, replaces: int) -> int:
    """Copy a heap into `other`. If that `replaces` it, the old one can never be used again."""
    heap, copy = words_of(array), words_of(other)
    if heap[CLAIMED] or heap[TOP] > len(copy):
        return BUSY
    copy_words(heap, 0, copy, 0, heap[TOP])
    heap[CLAIMED] = replaces
    return OK


@entry
def rewind(array: Object, n: int) -> int:
    """Take back `n` tokens, and return a status."""
    heap = words_of(array)
    moment = heap[CURRENT]
    if heap[CLAIMED] or n > heap[moment + records.N_TAKEN]:
        return BUSY if heap[CLAIMED] else records.OUT_OF_RANGE
    for _ in range(n):
        moment = heap[moment + records.PREVIOUS]
    heap[CURRENT], heap[TOP] = moment, moment + MOMENT_SIZE
    return OK
