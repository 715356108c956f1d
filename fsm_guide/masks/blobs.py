"""Stores rows, flips and masks in the pool, equal ones once."""

from fsm_guide.jit import inline, subroutine
from fsm_guide.masks import workspace as w
from fsm_guide.memory import Words, find_equal, flip_bit, length_of, popcount, table
from fsm_guide.runtime import layout as r


@inline
def open_blob(d: Words, length: int) -> int:
    """Return where to draft a blob of at most `length` words; 0 if the pool is too small."""
    variables = table(d, w.VARIABLES)
    if variables[w.POOL_TOP] + length > length_of(d, r.POOLS):
        variables[w.SHORTAGE] = r.POOLS
    elif 2 * variables[w.N_BLOBS] >= length_of(d, w.BLOB_SLOTS):
        variables[w.SHORTAGE] = w.BLOB_SLOTS
    return 0 if variables[w.SHORTAGE] else variables[w.POOL_TOP]


@subroutine
def close_blob(d: Words, kind: int, length: int) -> int:
    """Return the offset of a blob that equals the draft."""
    pool, slots, variables = table(d, r.POOLS), table(d, w.BLOB_SLOTS), table(d, w.VARIABLES)
    blob = variables[w.POOL_TOP]
    pool[blob] = length << r.KIND_BITS | kind
    slot = find_equal(slots, length_of(d, w.BLOB_SLOTS), pool, blob, length)
    if not slots[slot]:
        slots[slot] = blob
        variables[w.POOL_TOP] += length
        variables[w.N_BLOBS] += 1
    return slots[slot]


@inline
def reindex(d: Words) -> None:
    """Enter the pool's blobs in a new, empty table of slots."""
    pool, slots = table(d, r.POOLS), table(d, w.BLOB_SLOTS)
    blob = r.blob_end(pool, 0)
    while blob < table(d, w.VARIABLES)[w.POOL_TOP]:
        end = r.blob_end(pool, blob)
        slots[find_equal(slots, length_of(d, w.BLOB_SLOTS), pool, blob, end - blob)] = blob
        blob = end


@subroutine
def store_part(d: Words, row: int, n: int) -> tuple[int, int]:
    """Store the row with the `n` tokens of TOKEN_LIST flipped; return a row and flips."""
    pool, tokens = table(d, r.POOLS), table(d, w.TOKEN_LIST)
    n_words = table(d, w.VARIABLES)[w.N_WORDS]
    most_flips = n_words // 4 + 2  # More would take longer to flip than the row to copy twice.
    blob = open_blob(d, n_words + 4) if n else 0
    if not blob:
        return row, 0
    if n > most_flips:
        rows, start = table(d, r.pool_slot(row, r.POOLS)), (row & r.OFFSET_MASK) + 1
        for i in range(n_words):
            pool[blob + 1 + i] = rows[start + i] if row else 0
        for i in range(n):
            flip_bit(pool, blob + 1, tokens[i])
        n = 0
        for i in range(n_words):
            n += popcount(pool[blob + 1 + i] & 0xFFFFFFFF)
        if n > most_flips:
            return close_blob(d, r.ROW, n_words + 1), 0
        row = n = 0
        for i in range(n_words):
            for bit in range(32 if pool[blob + 1 + i] else 0):
                if pool[blob + 1 + i] >> bit & 1:
                    tokens[n] = 32 * i + bit
                    n += 1
    for i in range(n):
        pool[blob + 1 + i] = tokens[i]
    return row, close_blob(d, r.FLIPS, n + 1) if n else 0
