"""Validates tables that come from a file, since kernels index them unchecked.

A first pass over a table marks where its records start; a second checks what they refer to.
"""

from fsm_guide.native.bits import lowest_bit
from fsm_guide.native.kernel import (
    Bytes,
    KernelArgs,
    Longs,
    Words,
    bytes_at,
    inline,
    long_entry,
    popcount,
    subroutine,
)
from fsm_guide.tables import layout, pools
from fsm_guide.tables.layout import ACTIONS_AT, BITSETS_AT, ENTRIES, LAST_BYTES, STATES_AT
from fsm_guide.tables.pools import EDGE, MASK_PARTS, N_TOKENS, PROBE_DEPTH, PROBE_NODES, TOKENS

# Marks in code. In a pool, a mark is 1 more than the kind.
_STATE, _BITSET, _SHAPE, _KEY_LIST = range(1, 5)
_MAX_MEMBERS = 2**24


class Inspection(KernelArgs):
    """Tables, each with a mark for each of its words. Their marks start as zeros."""

    code: Words
    code_marks: Bytes
    pool: Words
    pool_marks: Bytes
    shared_marks: Longs  # The address and the length of those of each shared pool.
    n_tokens: int


@inline
def _marked(marks: Bytes, at: int, mark: int) -> bool:
    return 0 <= at < len(marks) and marks[at] == mark


@subroutine
def _refers(work: Inspection, reference: pools.Reference, kind: int) -> bool:
    number, shared = reference >> pools.OFFSET_BITS, work.shared_marks
    if not 0 <= 2 * number <= len(shared):
        return False
    marks = bytes_at(shared[2 * number - 2], shared[2 * number - 1]) if number else work.pool_marks
    return _marked(marks, reference & pools.OFFSET_MASK, kind + 1)


@inline
def _are_tokens(pool: Words, start: int, end: int, n_tokens: int) -> bool:
    bad = False
    for i in range(start, end):
        bad |= (pool[i] < 0) | (pool[i] >= n_tokens)
    return not bad


@subroutine
def _check_probe(pool: Words, probe: int, end: int, n_tokens: int) -> bool:
    if probe + PROBE_NODES > end or not 0 <= pool[probe + PROBE_DEPTH] <= end - probe:
        return False
    node, depth = probe + PROBE_NODES, 0
    while node < end:
        if node + TOKENS > end or not 0 <= pool[node + N_TOKENS] <= end - node - TOKENS:
            return False
        if not 1 <= pool[node + EDGE] >> 8 <= min(depth + 1, pool[probe + PROBE_DEPTH]):
            return False
        depth = pool[node + EDGE] >> 8
        first = node + TOKENS
        node = first + pool[node + N_TOKENS]
        if not _are_tokens(pool, first, node, n_tokens):
            return False
    node = probe + PROBE_NODES
    while node < end:  # Each subtree must end at the next node that is no deeper.
        after = node + TOKENS + pool[node + N_TOKENS]
        past = after
        while past < end and pool[past + EDGE] >> 8 > pool[node + EDGE] >> 8:
            past += TOKENS + pool[past + N_TOKENS]
        if pool[node + pools.SUBTREE] != past - node:
            return False
        node = after
    return True


@inline
def _check_mask(work: Inspection, mask: int, end: int) -> bool:
    pool = work.pool
    if end - mask < MASK_PARTS or (end - mask - MASK_PARTS) % pools.PART_SIZE:
        return False
    probe = pool[mask + pools.MASK_PROBE]
    good = not probe or _marked(work.pool_marks, probe, pools.PROBE + 1)
    for part in range(mask + MASK_PARTS, end, pools.PART_SIZE):
        row, delta = pool[part + pools.PART_ROW], pool[part + pools.PART_DELTA]
        good &= not row or _refers(work, row, pools.ROW)
        good &= not delta or _marked(work.pool_marks, delta, pools.DELTA + 1)
    return good


@inline
def _check_pool(work: Inspection) -> bool:
    """A blob refers only to earlier ones, so one pass does."""
    pool, marks, size, n_tokens = work.pool, work.pool_marks, len(work.pool), work.n_tokens
    blob, good = 0, size <= pools.OFFSET_MASK + 1
    while good and blob < size:
        kind, end = pool[blob] & 3, pools.blob_end(pool, blob)
        if not blob < end <= size:
            return False
        if kind == pools.ROW:
            good = end - blob == 1 + (n_tokens + 31) // 32
            good = good and not (n_tokens & 31 and (pool[end - 1] & 0xFFFFFFFF) >> (n_tokens & 31))
        elif kind == pools.DELTA:
            good = _are_tokens(pool, blob + 1, end, n_tokens)
        elif kind == pools.PROBE:
            good = _check_probe(pool, blob, end, n_tokens)
        else:
            good = _check_mask(work, blob, end)
        marks[blob], blob = kind + 1, end
    return good


@inline
def _check_shapes(code: Words, marks: Bytes, size: int) -> bool:
    shape = code[layout.SHAPES_AT]
    while shape < size:
        if shape + LAST_BYTES > size:
            return False
        n, rank = code[shape + layout.N_RANGES], 0
        if not 0 < n <= size - shape - LAST_BYTES or code[shape + 14] >= 0:
            return False
        for word in range(8):
            bits = code[shape + 2 * word] & 0xFFFFFFFF
            if code[shape + 2 * word + 1] != rank or rank + popcount(bits) > n:
                return False
            while bits:
                if code[shape + LAST_BYTES + rank] != 32 * word + lowest_bit(bits):
                    return False
                bits, rank = bits & (bits - 1), rank + 1
        if rank != n:
            return False
        marks[shape], shape = _SHAPE, shape + LAST_BYTES + n
    return True


@inline
def _mark_code(work: Inspection) -> bool:
    code, marks, size = work.code, work.code_marks, len(work.code)
    if size < STATES_AT:
        return False
    actions, bitsets, shapes = code[ACTIONS_AT], code[BITSETS_AT], code[layout.SHAPES_AT]
    if not STATES_AT <= actions <= bitsets <= shapes <= size:
        return False
    if (bitsets - actions) % layout.ACTION_SIZE or not _check_shapes(code, marks, size):
        return False
    while bitsets < shapes:
        words = bitsets + layout.BITSET_WORDS
        if words > shapes or not 0 <= code[bitsets + layout.FIRST_WORD] < _MAX_MEMBERS >> 5:
            return False
        n_words = code[bitsets + layout.N_BITSET_WORDS]
        if n_words < 0:
            return False
        marks[bitsets], bitsets = _BITSET, words + n_words
    state, n_states = STATES_AT, 0
    while state < actions:
        if state + ENTRIES > actions or not _marked(marks, code[state + layout.SHAPE], _SHAPE):
            return False
        if layout.ordinal(code, state) != n_states:
            return False
        n_states += 1
        marks[state], state = _STATE, state + ENTRIES + layout.n_ranges(code, state)
    return state == actions and bitsets == shapes


@inline
def _is_entry(work: Inspection, entry: int, actions_end: int) -> bool:
    if entry >= 0:
        return not entry or _marked(work.code_marks, entry, _STATE)
    first = work.code[ACTIONS_AT]
    return first <= -entry < actions_end and (-entry - first) % layout.ACTION_SIZE == 0


@inline
def _is_group(work: Inspection, record: int, case: int) -> bool:
    if not _marked(work.code_marks, record, _BITSET):
        return False
    size = work.code[record + layout.N_BITSET_WORDS] - layout.GROUP_ROWS
    n = work.code[record + layout.BITSET_WORDS + layout.ROW_WORDS] if size > 0 else 0
    return 0 < n < _MAX_MEMBERS >> 5 and size % (2 * n) == 0 and -1 <= case < 32 * n


@inline
def _is_token_set(work: Inspection, bitset: int) -> bool:
    if not _marked(work.code_marks, bitset, _BITSET):
        return False
    end = work.code[bitset + layout.FIRST_WORD] + work.code[bitset + layout.N_BITSET_WORDS]
    return 32 * end < work.n_tokens + 32


@inline
def _is_key_list(work: Inspection, keys: int) -> bool:
    code, marks = work.code, work.code_marks
    if _marked(marks, keys, _BITSET):
        text, n, is_byte = keys + layout.BITSET_WORDS, 0, True
        end = text + code[keys + layout.N_BITSET_WORDS]
        while text + layout.TEXT_BYTES <= end and code[text + layout.TEXT_LENGTH] >= 0:
            first = text + layout.TEXT_BYTES
            text, n = first + code[text + layout.TEXT_LENGTH], n + 1
            is_byte &= _are_tokens(code, first, min(text, end), 256)
        marks[keys] = _KEY_LIST if text == end and n >= 2 and is_byte else _BITSET
    return _marked(marks, keys, _KEY_LIST)


@inline
def _check_code(work: Inspection) -> bool:
    code, marks = work.code, work.code_marks
    good = _marked(marks, code[layout.START], _STATE) and _marked(
        marks, code[layout.TEXT_START], _STATE
    )
    state = STATES_AT
    while state < code[ACTIONS_AT]:
        good &= _refers(work, code[state + layout.RECORD], pools.MASK)
        good &= not code[state + layout.KEYS] or _is_key_list(work, code[state + layout.KEYS])
        end = state + ENTRIES + layout.n_ranges(code, state)
        for at in range(state + ENTRIES, end):
            good &= _is_entry(work, code[at], code[BITSETS_AT])
        state = end
    for action in range(code[ACTIONS_AT], code[BITSETS_AT], layout.ACTION_SIZE):
        op, a = code[action + layout.OP], code[action + layout.A]
        good &= 0 <= op <= layout.TOKEN_IN and _marked(marks, code[action + layout.TARGET], _STATE)
        good &= _is_entry(work, code[action + layout.OTHER], action)
        if op == layout.CALL:
            good &= _marked(marks, a, _STATE)
        elif op == layout.ANY_UNSEEN or op == layout.ALL_SEEN:
            good &= _marked(marks, a, _BITSET)
        elif op == layout.MARK:
            good &= 0 <= a < _MAX_MEMBERS
        elif op == layout.SETTLE:
            good &= _is_group(work, code[BITSETS_AT] + a, code[action + layout.B])
        elif op == layout.TOKEN_IN:
            good &= _is_token_set(work, code[BITSETS_AT] + a)
        elif op > layout.NEVER:
            good &= code[action + layout.B] >= 0
    return good


@long_entry
def is_sound(work: Inspection, has_code: int) -> bool:
    """Return whether the pool, and perhaps the code, can be read without a look at their ends."""
    if len(work.shared_marks) >= 2 * pools.MAX_POOLS or not _check_pool(work):
        return False
    return not has_code or (_mark_code(work) and _check_code(work))
