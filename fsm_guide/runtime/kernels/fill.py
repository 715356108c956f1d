"""Kernels that write a guide's mask: the OR of its threads' parts, and what their probes pass."""

from fsm_guide.native.bits import flip_bit, set_bit
from fsm_guide.native.kernel import Object, Words, copy_words, entry, inline, subroutine, words_at
from fsm_guide.native.objects import int_of, row_of, words_of, writable_words
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.arena import tables_of, takes_eos
from fsm_guide.runtime.kernels.probe import try_briefly, try_with_dfa
from fsm_guide.runtime.kernels.records import NEXT, STATE, STATUS, TOP, Thread, is_full
from fsm_guide.runtime.kernels.repeats import remove_repeats
from fsm_guide.runtime.kernels.step import KEEP, step
from fsm_guide.tables import layout, pools
from fsm_guide.tables.pools import MASK_PARTS, PART_SIZE, Blob, Tables, blob_end, delta_end, look_up
from fsm_guide.vocabulary.kernels.tokens import LARGEST_AT, N_ROWS, ROWS_AT, SIZES_AT

_NO_LIMIT = 2**40
_ANY_LETTER = ord("a")


@inline
def _room_left(tables: Tables, arena: Words, thread: Thread) -> tuple[Words, int]:
    """Return the table of tokens' sizes that counts here, and the largest size that fits."""
    code, state = tables.code, arena[thread + STATE]
    if layout.has_flag(code, state, layout.INDENT):
        return tables.blanks, code[state + layout.LIMIT] - arena[thread + records.WIDTH]
    if layout.has_flag(code, state, layout.LIMITED):
        return tables.characters, code[state + layout.LIMIT] - arena[thread + records.COUNT]
    return tables.characters, _NO_LIMIT


@inline
def _room_for(pool: Words, part: int, room: int) -> int:
    """Return the size that a token of the part may have."""
    offset = pool[part + pools.SIZE_OFFSET]
    if offset < pools.SIZELESS >> 1:
        return room - offset
    return _NO_LIMIT if offset - pools.SIZELESS <= room else -1


@subroutine
def _paint(
    tables: Tables, pool: Words, part: int, sizes: Words, room: int, out: Words, at: int
) -> None:
    """Overwrite `out[at:]` with a part that has a row."""
    (rows, row), n_words = look_up(tables.shared, pool, pool[part + pools.PART_ROW]), tables.n_words
    if room < sizes[N_ROWS]:
        fitting = sizes[ROWS_AT] + room * n_words
        for i in range(n_words):
            out[at + i] = rows[row + 1 + i] & sizes[fitting + i]
    else:
        copy_words(rows, row + 1, out, at, n_words)
        for i in range(sizes[LARGEST_AT], sizes[ROWS_AT] if room < _NO_LIMIT >> 1 else 0):
            token = sizes[i]
            if sizes[SIZES_AT + token] <= room:
                break
            out[at + (token >> 5)] &= ~(1 << (token & 31))
    delta = pool[part + pools.PART_DELTA]
    for i in range(delta + 1, delta_end(pool, delta)):
        if room > _NO_LIMIT >> 1 or sizes[SIZES_AT + pool[i]] <= room:
            flip_bit(out, at, pool[i])


@inline
def _write_rows(tables: Tables, arena: Words, threads: Thread, out: Words) -> bool:
    """Write the OR of the parts that have rows, and return whether there were any."""
    written, last = False, 0
    while threads:
        reference = tables.code[arena[threads + STATE] + layout.RECORD]
        pool, mask = look_up(tables.shared, tables.pool, reference)
        sizes, room = _room_left(tables, arena, threads)
        for part in range(mask + MASK_PARTS, blob_end(pool, mask), PART_SIZE):
            left = _room_for(pool, part, room)
            if not pool[part + pools.PART_ROW] or left < 0 or reference == last:
                continue
            if not written:
                _paint(tables, pool, part, sizes, left, out, 0)
                written = True
            elif not is_full(arena, tables.n_words):
                top = arena[TOP]
                _paint(tables, pool, part, sizes, left, arena, top)
                for i in range(tables.n_words):
                    out[i] |= arena[top + i]
        last = reference if room == _NO_LIMIT else last
        threads = arena[threads + NEXT]
    return written


@subroutine
def _probe_together(
    tables: Tables, arena: Words, threads: Thread, pool: Words, probe: Blob, out: Words
) -> None:
    """Try a long probe on the first of the threads, and on all others that have its mask."""
    code = tables.code
    top, reference, alike = arena[TOP], code[arena[threads + STATE] + layout.RECORD], 0
    while threads and not is_full(arena, 0):
        if code[arena[threads + STATE] + layout.RECORD] == reference:
            copy = records.copy_thread(arena, threads)
            arena[copy + NEXT], alike = alike, copy
        threads = arena[threads + NEXT]
    try_with_dfa(tables, arena, alike, pool, probe, out)
    arena[TOP] = top


@subroutine
def _add_token_sets(code: Words, arena: Words, threads: Thread, out: Words) -> None:
    """Allow the tokens of each TOKEN_IN that the threads stand before."""
    top, arena[records.TOKEN], arena[records.TOKEN_SETS] = arena[TOP], records.ANY_TOKEN, 0
    step(code, arena, threads, _ANY_LETTER, KEEP)
    cell, arena[TOP], arena[records.TOKEN] = arena[records.TOKEN_SETS], top, 0
    while cell:
        bitset, cell = arena[cell + records.VALUE], arena[cell + records.NEXT_CELL]
        first, words = code[bitset + layout.FIRST_WORD], bitset + layout.BITSET_WORDS
        for i in range(code[bitset + layout.N_BITSET_WORDS]):
            out[first + i] |= code[words + i]


@subroutine
def write_mask(arena: Words, out: Words) -> int:
    """Write the mask over a row, and return a status."""
    tables, now = tables_of(arena), arena[records.CURRENT]
    if len(out) < tables.n_words:
        return records.MISFIT
    code, thread, arena[STATUS] = tables.code, arena[now + records.THREADS], records.OK
    for i in range(tables.n_words if _write_rows(tables, arena, thread, out) else 0, len(out)):
        out[i] = 0
    probed = 0  # A mask whose probe has been tried on all its threads.
    while thread and not arena[STATUS]:
        reference = code[arena[thread + STATE] + layout.RECORD]
        pool, mask = look_up(tables.shared, tables.pool, reference)
        sizes, room = _room_left(tables, arena, thread)
        for part in range(mask + MASK_PARTS, blob_end(pool, mask), PART_SIZE):
            delta, left = pool[part + pools.PART_DELTA], _room_for(pool, part, room)
            if not pool[part + pools.PART_ROW]:
                for i in range(delta + 1, delta_end(pool, delta)):
                    if room == _NO_LIMIT or sizes[SIZES_AT + pool[i]] <= left:
                        set_bit(out, 0, pool[i])
        probe = pool[mask + pools.MASK_PROBE]
        if probe and reference != probed and not try_briefly(code, arena, thread, pool, probe, out):
            _probe_together(tables, arena, thread, pool, probe, out)
            probed = reference
        thread = arena[thread + NEXT]
    if (arena[now + records.TRACKERS] or len(tables.openers)) and arena[now + records.THREADS]:
        remove_repeats(arena, out)
    if tables.has_token_sets and arena[now + records.THREADS]:
        _add_token_sets(code, arena, arena[now + records.THREADS], out)
    for i in range(len(tables.eos) if arena[now + records.ACCEPTING] else 0):
        if takes_eos(code, arena, tables.eos[i]):
            set_bit(out, 0, tables.eos[i])
    return arena[STATUS]


@entry
def fill(array: Object, bitmask: Object, row: Object) -> int:
    """Like `write_mask`. Anything but a writable int32 matrix and a plain int is a MISFIT."""
    arena, rows, number = words_of(array), writable_words(bitmask), int_of(row)
    if not 0 <= number < rows.height:
        return records.MISFIT
    return records.BUSY if arena[records.CLAIMED] else write_mask(arena, row_of(rows, number))


@entry
def fill_at(array: Object, address: int, width: int) -> int:
    """Like `write_mask`, for a row that Python has checked."""
    arena = words_of(array)
    return records.BUSY if arena[records.CLAIMED] else write_mask(arena, words_at(address, width))
