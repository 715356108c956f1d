"""Validates tables that come from a file, since kernels index them unchecked.

A first pass over a table marks where its records start; a second checks what they refer to.
"""

import weakref
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fsm_guide.automaton import layout as c
from fsm_guide.jit import bare_kernel, inline, subroutine
from fsm_guide.memory import (
    Directory,
    Int32s,
    Words,
    byte_table,
    length_of,
    longs_of,
    popcount,
    table,
)
from fsm_guide.runtime import layout as r
from fsm_guide.runtime.program import SharedPool

# The directory holds pairs of a table and its marks: the code, then the pools.
_CODE, _POOL = 0, 2
_STATE, _BITSET, _SHAPE = 1, 2, 3  # Marks in code. In a pool, a mark is 1 more than the kind.
_MAX_MEMBERS = 2**24

_checked: weakref.WeakKeyDictionary[SharedPool, NDArray[np.uint8]] = weakref.WeakKeyDictionary()


def is_sound(code: Int32s, pool: Int32s, shared: Sequence[SharedPool], n_tokens: int) -> bool:
    """Return whether no kernel can be led out of these tables."""
    tables: list[np.ndarray] = [code, _blank(code), pool, _blank(pool)]
    for other in shared:
        if other not in _checked:
            marks = _blank(other.words)
            directory = Directory([*tables[:2], other.words, marks])
            if not _check(directory.entries, n_tokens, False):
                return False
            _checked[other] = marks
        tables += other.words, _checked[other]
    directory = Directory(tables)
    return len(shared) < r.MAX_POOLS and _check(directory.entries, n_tokens, True)


def _blank(words: Int32s) -> NDArray[np.uint8]:
    return np.zeros(len(words), np.uint8)


@inline
def _marked(d: Words, slot: int, at: int, mark: int) -> bool:
    return 0 <= at < length_of(d, slot) and byte_table(d, slot + 1)[at] == mark


@inline
def _refers(d: Words, n_pools: int, reference: int, kind: int) -> bool:
    number = reference >> r.OFFSET_BITS
    return 0 <= number < n_pools and _marked(
        d, _POOL + 2 * number, reference & r.OFFSET_MASK, kind + 1
    )


@inline
def _are_tokens(pool: Words, start: int, end: int, n_tokens: int) -> bool:
    bad = False
    for i in range(start, end):
        bad |= (pool[i] < 0) | (pool[i] >= n_tokens)
    return not bad


@subroutine
def _check_probe(pool: Words, probe: int, end: int, n_tokens: int) -> bool:
    if probe + r.PROBE_NODES > end or not 0 <= pool[probe + r.PROBE_DEPTH] <= end - probe:
        return False
    node, depth = probe + r.PROBE_NODES, 0
    while node < end:
        if node + r.TOKENS > end or not 0 <= pool[node + r.N_TOKENS] <= end - node - r.TOKENS:
            return False
        if not 1 <= pool[node + r.EDGE] >> 8 <= min(depth + 1, pool[probe + r.PROBE_DEPTH]):
            return False
        depth = pool[node + r.EDGE] >> 8
        first = node + r.TOKENS
        node = first + pool[node + r.N_TOKENS]
        if not _are_tokens(pool, first, node, n_tokens):
            return False
    node = probe + r.PROBE_NODES
    while node < end:  # Each subtree must end at the next node that is no deeper.
        after = node + r.TOKENS + pool[node + r.N_TOKENS]
        past = after
        while past < end and pool[past + r.EDGE] >> 8 > pool[node + r.EDGE] >> 8:
            past += r.TOKENS + pool[past + r.N_TOKENS]
        if pool[node + r.SUBTREE] != past - node:
            return False
        node = after
    return True


@inline
def _check_mask(d: Words, n_pools: int, mask: int, end: int) -> bool:
    pool = table(d, _POOL)
    if end - mask < r.MASK_PARTS or (end - mask - r.MASK_PARTS) % r.PART_SIZE:
        return False
    probe = pool[mask + r.MASK_PROBE]
    good = not probe or _marked(d, _POOL, probe, r.PROBE + 1)
    for part in range(mask + r.MASK_PARTS, end, r.PART_SIZE):
        row, flips = pool[part + r.PART_ROW], pool[part + r.PART_FLIPS]
        good &= not row or _refers(d, n_pools, row, r.ROW)
        good &= not flips or _marked(d, _POOL, flips, r.FLIPS + 1)
    return good


@inline
def _check_pool(d: Words, n_pools: int, n_tokens: int) -> bool:
    """A blob refers only to earlier ones, so one pass does."""
    pool, marks, size = table(d, _POOL), byte_table(d, _POOL + 1), length_of(d, _POOL)
    blob, good = 0, size <= r.OFFSET_MASK + 1
    while good and blob < size:
        kind, end = pool[blob] & 3, r.blob_end(pool, blob)
        if not blob < end <= size:
            return False
        if kind == r.ROW:
            good = end - blob == 1 + (n_tokens + 31) // 32
            good = good and not (n_tokens & 31 and (pool[end - 1] & 0xFFFFFFFF) >> (n_tokens & 31))
        elif kind == r.FLIPS:
            good = _are_tokens(pool, blob + 1, end, n_tokens)
        elif kind == r.PROBE:
            good = _check_probe(pool, blob, end, n_tokens)
        else:
            good = _check_mask(d, n_pools, blob, end)
        marks[blob], blob = kind + 1, end
    return good


@inline
def _check_shapes(code: Words, marks: Words, size: int) -> bool:
    shape = code[c.SHAPES_AT]
    while shape < size:
        if shape + c.LAST_BYTES > size:
            return False
        n, rank = code[shape + c.N_RANGES], 0
        if not 0 < n <= size - shape - c.LAST_BYTES or code[shape + 14] >= 0:
            return False
        for word in range(8):
            bits = code[shape + 2 * word] & 0xFFFFFFFF
            if code[shape + 2 * word + 1] != rank or rank + popcount(bits) > n:
                return False
            while bits:
                if code[shape + c.LAST_BYTES + rank] != 32 * word + popcount((bits & -bits) - 1):
                    return False
                bits, rank = bits & (bits - 1), rank + 1
        if rank != n:
            return False
        marks[shape], shape = _SHAPE, shape + c.LAST_BYTES + n
    return True


@inline
def _mark_code(d: Words) -> bool:
    code, marks, size = table(d, _CODE), byte_table(d, _CODE + 1), length_of(d, _CODE)
    if size < c.STATES_AT:
        return False
    actions, bitsets, shapes = code[c.ACTIONS_AT], code[c.BITSETS_AT], code[c.SHAPES_AT]
    if not c.STATES_AT <= actions <= bitsets <= shapes <= size:
        return False
    if (bitsets - actions) % c.ACTION_SIZE or not _check_shapes(code, marks, size):
        return False
    while bitsets < shapes:
        if bitsets + 2 > shapes or min(code[bitsets], code[bitsets + 1]) < 0:
            return False
        if code[bitsets] >= _MAX_MEMBERS >> 5:
            return False
        marks[bitsets], bitsets = _BITSET, bitsets + 2 + code[bitsets + 1]
    state, n_states = c.STATES_AT, 0
    while state < actions:
        if state + c.ENTRIES > actions or not _marked(d, _CODE, code[state + c.SHAPE], _SHAPE):
            return False
        if c.ordinal(code, state) != n_states:
            return False
        n_states += 1
        marks[state], state = _STATE, state + c.ENTRIES + c.n_ranges(code, state)
    return state == actions and bitsets == shapes


@inline
def _is_entry(d: Words, entry: int, actions_end: int) -> bool:
    if entry >= 0:
        return not entry or _marked(d, _CODE, entry, _STATE)
    first = table(d, _CODE)[c.ACTIONS_AT]
    return first <= -entry < actions_end and (-entry - first) % c.ACTION_SIZE == 0


@inline
def _check_code(d: Words, n_pools: int) -> bool:
    code = table(d, _CODE)
    good = _marked(d, _CODE, code[c.START], _STATE) and _marked(
        d, _CODE, code[c.TEXT_START], _STATE
    )
    state = c.STATES_AT
    while state < code[c.ACTIONS_AT]:
        good &= _refers(d, n_pools, code[state + c.RECORD], r.MASK)
        end = state + c.ENTRIES + c.n_ranges(code, state)
        for at in range(state + c.ENTRIES, end):
            good &= _is_entry(d, code[at], code[c.BITSETS_AT])
        state = end
    for action in range(code[c.ACTIONS_AT], code[c.BITSETS_AT], c.ACTION_SIZE):
        op, a = code[action + c.OP], code[action + c.A]
        good &= 0 <= op <= c.NEVER and _marked(d, _CODE, code[action + c.TARGET], _STATE)
        good &= _is_entry(d, code[action + c.OTHER], action)
        if op == c.CALL:
            good &= _marked(d, _CODE, a, _STATE)
        elif op == c.ANY_UNSEEN or op == c.ALL_SEEN:
            good &= _marked(d, _CODE, a, _BITSET)
        elif op == c.MARK:
            good &= 0 <= a < _MAX_MEMBERS
    return good


@bare_kernel
def _check(directory: np.ndarray, n_tokens: int, with_code: bool) -> bool:
    d, n_pools = longs_of(directory), len(directory) // 4 - 1
    if not _check_pool(d, n_pools, n_tokens):
        return False
    return not with_code or (_mark_code(d) and _check_code(d, n_pools))
