"""Kernels that write a guide's mask: the OR of its threads' parts, and what their probes pass."""

from fsm_guide.native.bits import flip_bit, set_bit
from fsm_guide.native.kernel import Object, Words, copy_words, entry, inline, subroutine, words_at
from fsm_guide.native.objects import int_of, row_of, words_of, writable_words
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.heap import tables_of, takes_eos
from fsm_guide.runtime.kernels.records import NEXT, STATE, STATUS, TOP, Thread, is_full
from fsm_guide.runtime.kernels.repeats import remove_repeats
from fsm_guide.runtime.kernels.step import KEEP, may_rest, step
from fsm_guide.tables import layout, pools
from fsm_guide.tables.pools import MASK_PARTS, PART_SIZE, Blob, Tables, blob_end, flips_end, look_up
from fsm_guide.vocabulary.kernels.tokens import LARGEST_AT, N_ROWS, ROWS_AT, SIZES_AT

_NO_LIMIT = 2**40
_ANY_LETTER = ord("a")
# A level of the path down a probe: the threads that have got there, and the heap's top after them.
_THREADS, _HEAP_TOP, _LEVEL_SIZE = range(3)


@inline
def _room_left(tables: Tables, heap: Words, thread: Thread) -> tuple[Words, int]:
    """Return the thread's meter, and the size that a token may have by it."""
    code, state = tables.code, heap[thread + STATE]
    if layout.has_flag(code, state, layout.INDENT):
        return tables.blanks, code[state + layout.ROOM] - heap[thread + records.WIDTH]
    if layout.has_flag(code, state, layout.METERED):
        return tables.characters, code[state + layout.ROOM] - heap[thread + records.COUNT]
    return tables.characters, _NO_LIMIT


@inline
def _room_for(pool: Words, part: int, room: int) -> int:
    """Return the size that a token of the part may have."""
    delta = pool[part + pools.DELTA]
    if delta < pools.SIZELESS >> 1:
        return room - delta
    return _NO_LIMIT if delta - pools.SIZELESS <= room else -1


@subroutine
def _paint(
    tables: Tables, pool: Words, part: int, meter: Words, room: int, out: Words, at: int
) -> None:
    """Overwrite `out[at:]` with a part that has a row."""
    (rows, row), n_words = look_up(tables.shared, pool, pool[part + pools.PART_ROW]), tables.n_words
    if room < meter[N_ROWS]:
        fitting = meter[ROWS_AT] + room * n_words
        for i in range(n_words):
            out[at + i] = rows[row + 1 + i] & meter[fitting + i]
    else:
        copy_words(rows, row + 1, out, at, n_words)
        for i in range(meter[LARGEST_AT], meter[ROWS_AT] if room < _NO_LIMIT >> 1 else 0):
            token = meter[i]
            if meter[SIZES_AT + token] <= room:
                break
            out[at + (token >> 5)] &= ~(1 << (token & 31))
    flips = pool[part + pools.PART_FLIPS]
    for i in range(flips + 1, flips_end(pool, flips)):
        if room > _NO_LIMIT >> 1 or meter[SIZES_AT + pool[i]] <= room:
            flip_bit(out, at, pool[i])


@inline
def _write_rows(tables: Tables, heap: Words, threads: Thread, out: Words) -> bool:
    """Write the OR of the parts that have rows, and return whether there were any."""
    written, last = False, 0
    while threads:
        reference = tables.code[heap[threads + STATE] + layout.RECORD]
        pool, mask = look_up(tables.shared, tables.pool, reference)
        meter, room = _room_left(tables, heap, threads)
        for part in range(mask + MASK_PARTS, blob_end(pool, mask), PART_SIZE):
            left = _room_for(pool, part, room)
            if not pool[part + pools.PART_ROW] or left < 0 or reference == last:
                continue
            if not written:
                _paint(tables, pool, part, meter, left, out, 0)
                written = True
            elif not is_full(heap, tables.n_words):
                top = heap[TOP]
                _paint(tables, pool, part, meter, left, heap, top)
                for i in range(tables.n_words):
                    out[i] |= heap[top + i]
        last = reference if room == _NO_LIMIT else last
        threads = heap[threads + NEXT]
    return written


@subroutine
def _probe(code: Words, heap: Words, thread: Thread, pool: Words, probe: Blob, out: Words) -> None:
    top, size = heap[TOP], _LEVEL_SIZE * (pool[probe + pools.PROBE_DEPTH] + 1)
    if is_full(heap, size):
        return
    path = records.allocate(heap, size)
    heap[path + _THREADS] = records.copy_thread(heap, thread)
    heap[path + _HEAP_TOP] = heap[TOP]
    node, end = probe + pools.PROBE_NODES, blob_end(pool, probe)
    while node < end:
        level = path + _LEVEL_SIZE * (pool[node + pools.EDGE] >> 8)
        threads, heap[TOP] = (
            heap[level - _LEVEL_SIZE + _THREADS],
            heap[level - _LEVEL_SIZE + _HEAP_TOP],
        )
        threads = step(code, heap, threads, pool[node + pools.EDGE] & 255, KEEP)
        if not threads:
            node += pool[node + pools.SUBTREE]
            continue
        heap[level + _THREADS], heap[level + _HEAP_TOP] = threads, heap[TOP]
        first = node + pools.TOKENS
        node = first + pool[node + pools.N_TOKENS]
        if may_rest(code, heap, threads):
            for i in range(first, node):
                set_bit(out, 0, pool[i])
    heap[TOP] = top


@subroutine
def _add_token_sets(code: Words, heap: Words, threads: Thread, out: Words) -> None:
    """Allow the tokens of each TOKEN_IN that the threads stand before."""
    top, heap[records.TOKEN], heap[records.TOKEN_SETS] = heap[TOP], records.ANY_TOKEN, 0
    step(code, heap, threads, _ANY_LETTER, KEEP)
    cell, heap[TOP], heap[records.TOKEN] = heap[records.TOKEN_SETS], top, 0
    while cell:
        bitset, cell = heap[cell + records.VALUE], heap[cell + records.NEXT_CELL]
        first, words = code[bitset + layout.FIRST_WORD], bitset + layout.BITSET_WORDS
        for i in range(code[bitset + layout.N_BITSET_WORDS]):
            out[first + i] |= code[words + i]


@subroutine
def write_mask(heap: Words, out: Words) -> int:
    """Write the mask over a row, and return a status."""
    tables, now = tables_of(heap), heap[records.CURRENT]
    if len(out) < tables.n_words:
        return records.MISFIT
    code, thread, heap[STATUS] = tables.code, heap[now + records.THREADS], records.OK
    for i in range(tables.n_words if _write_rows(tables, heap, thread, out) else 0, len(out)):
        out[i] = 0
    while thread and not heap[STATUS]:
        pool, mask = look_up(tables.shared, tables.pool, code[heap[thread + STATE] + layout.RECORD])
        meter, room = _room_left(tables, heap, thread)
        for part in range(mask + MASK_PARTS, blob_end(pool, mask), PART_SIZE):
            flips, left = pool[part + pools.PART_FLIPS], _room_for(pool, part, room)
            if not pool[part + pools.PART_ROW]:
                for i in range(flips + 1, flips_end(pool, flips)):
                    if room == _NO_LIMIT or meter[SIZES_AT + pool[i]] <= left:
                        set_bit(out, 0, pool[i])
        if pool[mask + pools.MASK_PROBE]:
            _probe(code, heap, thread, pool, pool[mask + pools.MASK_PROBE], out)
        thread = heap[thread + NEXT]
    if (heap[now + records.TRACKERS] or len(tables.openers)) and heap[now + records.THREADS]:
        remove_repeats(heap, out)
    if tables.has_token_sets and heap[now + records.THREADS]:
        _add_token_sets(code, heap, heap[now + records.THREADS], out)
    for i in range(len(tables.eos) if heap[now + records.ACCEPTING] else 0):
        if takes_eos(code, heap, tables.eos[i]):
            set_bit(out, 0, tables.eos[i])
    return heap[STATUS]


@entry
def fill(array: Object, bitmask: Object, row: Object) -> int:
    """Like `write_mask`. Anything but a writable int32 matrix and a plain int is a MISFIT."""
    heap, rows, number = words_of(array), writable_words(bitmask), int_of(row)
    if not 0 <= number < rows.height:
        return records.MISFIT
    return records.BUSY if heap[records.CLAIMED] else write_mask(heap, row_of(rows, number))


@entry
def fill_at(array: Object, address: int, width: int) -> int:
    """Like `write_mask`, for a row that Python has checked."""
    heap = words_of(array)
    return records.BUSY if heap[records.CLAIMED] else write_mask(heap, words_at(address, width))
