"""Stores rows, deltas and masks in the pool, equal ones once."""

from fsm_guide.masks.kernels.workspace import BLOB_SLOTS, POOL, Workspace, drain, next_touched
from fsm_guide.native.bits import find_equal, lowest_bit
from fsm_guide.native.kernel import copy_words, inline, popcount, subroutine
from fsm_guide.tables import pools
from fsm_guide.tables.pools import Blob, Reference, blob_end


@inline
def open_blob(work: Workspace, length: int) -> Blob:
    """Return where to draft a blob of at most `length` words; 0 if a table is too small."""
    if work.pool_top + length > len(work.pool):
        work.shortage = POOL
    elif 2 * work.n_blobs >= len(work.blob_slots):
        work.shortage = BLOB_SLOTS
    return 0 if work.shortage else work.pool_top


@subroutine
def close_blob(work: Workspace, kind: int, length: int) -> Blob:
    """Return a blob that equals the draft."""
    pool, slots, blob = work.pool, work.blob_slots, work.pool_top
    pool[blob] = length << pools.KIND_BITS | kind
    slot = find_equal(slots, pool, blob, length)
    if not slots[slot]:
        slots[slot], work.pool_top, work.n_blobs = blob, blob + length, work.n_blobs + 1
    return slots[slot]


@inline
def reindex(work: Workspace) -> None:
    """Enter the pool's blobs in a new, empty table of slots."""
    blob = blob_end(work.pool, 0)
    while blob < work.pool_top:
        end = blob_end(work.pool, blob)
        work.blob_slots[find_equal(work.blob_slots, work.pool, blob, end - blob)] = blob
        blob = end


@inline
def most_delta(work: Workspace) -> int:
    """More would take longer to flip than the row to copy twice."""
    return work.n_words // 4 + 2


@inline
def _count_static(work: Workspace) -> int:
    static, n_words, n = work.static, work.n_words, 0
    group = next_touched(static, n_words, 0)
    while group < len(static) - n_words:
        touched = static[n_words + group] & 0xFFFFFFFF
        while touched:
            n += popcount(static[32 * group + lowest_bit(touched)] & 0xFFFFFFFF)
            touched &= touched - 1
        group = next_touched(static, n_words, group + 1)
    return n


@inline
def touch_all(work: Workspace) -> None:
    """Note that any word of the static set may have tokens."""
    static, n_words = work.static, work.n_words
    for group in range((n_words + 31) // 32):
        static[n_words + group] = (1 << min(n_words - 32 * group, 32)) - 1


@subroutine
def store_part(work: Workspace, row: Reference) -> tuple[Reference, Blob]:
    """Store the row with the static tokens flipped, and empty that set. Return row and delta."""
    pool, static, n_words, n = work.pool, work.static, work.n_words, _count_static(work)
    blob = open_blob(work, n_words + 4) if n else 0
    if blob and n > most_delta(work):
        rows, start = pools.look_up(work.shared, pool, row)
        for i in range(n_words if row else 0):
            static[i] ^= rows[start + 1 + i]
        touch_all(work)
        if _count_static(work) > most_delta(work):
            copy_words(static, 0, pool, blob + 1, n_words)
            for i in range(len(static)):
                static[i] = 0
            return close_blob(work, pools.ROW, n_words + 1), 0
        row = 0
    n = drain(work, static) if n else 0
    if not blob or not n:
        return row, 0
    copy_words(work.drained, 0, pool, blob + 1, n)
    return row, close_blob(work, pools.DELTA, n + 1)
