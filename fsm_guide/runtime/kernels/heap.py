"""Kernels that start, read, copy and rewind a guide's heap.

Python hands an entry point the heap as an array, so that it stays alive for the call. A kernel
that lets go of the GIL first claims the heap, and all others then return BUSY.
"""

from fsm_guide.native.kernel import Object, Words, copy_words, entry, inline, primitive, subroutine
from fsm_guide.native.objects import words_of
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.records import BUSY, CLAIMED, CURRENT, MOMENT_SIZE, OK, TOP, Thread
from fsm_guide.runtime.kernels.step import KEEP, has_exit, may_take, step
from fsm_guide.tables.pools import Tables
from fsm_guide.vocabulary.kernels.tokens import SPECIAL, Token

_ZERO = ord("0")


@primitive
def _tables_at(address: int) -> Tables:
    raise NotImplementedError


@inline
def tables_of(heap: Words) -> Tables:
    """Return the tables of the heap's program."""
    return _tables_at(heap[records.TABLES_HIGH] << 32 | heap[records.TABLES_LOW] & 0xFFFFFFFF)


@subroutine
def ends_with(code: Words, heap: Words, threads: Thread, eos: Token) -> bool:
    """Return whether the text is complete after this EOS, spelt as `special_token` does."""
    top, unit = heap[TOP], 10**6
    threads = step(code, heap, threads, SPECIAL, KEEP)
    while threads and unit:
        threads, unit = step(code, heap, threads, _ZERO + eos // unit % 10, KEEP), unit // 10
    heap[TOP] = top
    return has_exit(code, heap, threads, 0)


@inline
def acceptance(code: Words, heap: Words, threads: Thread) -> int:
    """Return the ACCEPTING of a moment with these threads."""
    if not threads or has_exit(code, heap, threads, 0):
        return records.EVERY_EOS
    eos = tables_of(heap).eos
    for i in range(len(eos) if may_take(code, heap, threads, SPECIAL) else 0):
        if ends_with(code, heap, threads, eos[i]):
            return records.NAMED_EOS
    return 0


@inline
def takes_eos(code: Words, heap: Words, eos: Token) -> bool:
    """Return whether this EOS may come now."""
    now = heap[CURRENT]
    if heap[now + records.ACCEPTING] == records.NAMED_EOS:
        return ends_with(code, heap, heap[now + records.THREADS], eos)
    return heap[now + records.ACCEPTING] != 0


@inline
def add_moment(heap: Words, threads: Thread, trackers: int, token: Token, accepting: int) -> None:
    """Make `threads` the current ones, as the result of `token`."""
    before, now = heap[CURRENT], records.allocate(heap, MOMENT_SIZE)
    heap[now + records.THREADS], heap[now + records.PREVIOUS] = threads, before
    heap[now + records.ACCEPTING], heap[now + records.CAP_REACHED] = accepting, 0
    heap[now + records.N_TAKEN] = heap[before + records.N_TAKEN] + 1 if before else 0
    heap[now + records.TRACKERS], heap[now + records.LAST_TOKEN] = trackers, token
    heap[CURRENT] = now


@entry
def start_heap(array: Object, tables: int, state: int) -> None:
    """Start with one thread in `state`, or for 0 after EOS. `tables` is a directory's address."""
    heap = words_of(array)
    for field in range(records.HEADER_SIZE):
        heap[field] = 0
    heap[TOP] = records.HEADER_SIZE
    heap[records.TABLES_LOW], heap[records.TABLES_HIGH] = tables, tables >> 32
    threads = records.new_thread(heap, state, 0, 0, 0) if state else 0
    add_moment(heap, threads, 0, 0, acceptance(tables_of(heap).code, heap, threads))


@entry
def read_moment(array: Object, field: int) -> int:
    """Return a field of the current moment, or -1 if the heap has been claimed."""
    heap = words_of(array)
    return -1 if heap[CLAIMED] else heap[heap[CURRENT] + field]


@entry
def list_tokens(array: Object, result: Object) -> int:
    """Fill `result` with the tokens taken. It is BUSY if another thread has changed their count."""
    heap, out = words_of(array), words_of(result)
    moment = heap[CURRENT]
    if heap[CLAIMED] or heap[moment + records.N_TAKEN] != len(out):
        return BUSY
    for i in range(len(out) - 1, -1, -1):
        out[i], moment = heap[moment + records.LAST_TOKEN], heap[moment + records.PREVIOUS]
    return OK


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
