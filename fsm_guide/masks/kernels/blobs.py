"""Stores rows, flips and masks in the pool, equal ones once."""

from fsm_guide.masks.kernels.workspace import BLOB_SLOTS, POOL, Workspace, drain
from fsm_guide.native.bits import find_equal, flip_bit
from fsm_guide.native.kernel import inline, popcount, subroutine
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


@subroutine
def store_part(work: Workspace, row: Reference) -> tuple[Reference, Blob]:
    """Store the row with the static tokens flipped, and empty that set. Return a row and flips."""
    pool, tokens, n_words, n = work.pool, work.drained, work.n_words, drain(work, work.static)
    most_flips = n_words // 4 + 2  # More would take longer to flip than the row to copy twice.
    blob = open_blob(work, n_words + 4) if n else 0
    if not blob:
        return row, 0
    if n > most_flips:
        rows, start = pools.look_up(work.shared, pool, row)
        for i in range(n_words):
            pool[blob + 1 + i] = rows[start + 1 + i] if row else 0
        for i in range(n):
            flip_bit(pool, blob + 1, tokens[i])
        n = 0
        for i in range(n_words):
            n += popcount(pool[blob + 1 + i] & 0xFFFFFFFF)
        if n > most_flips:
            return close_blob(work, pools.ROW, n_words + 1), 0
        row = n = 0
        for i in range(n_words):
            for bit in range(32 if pool[blob + 1 + i] else 0):
                if pool[blob + 1 + i] >> bit & 1:
                    tokens[n], n = 32 * i + bit, n + 1
    for i in range(n):
        pool[blob + 1 + i] = tokens[i]
    return row, close_blob(work, pools.FLIPS, n + 1) if n else 0
