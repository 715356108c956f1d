"""The kernel that gives every state its mask, each after the reference that it differs from."""

import numpy as np

from fsm_guide.automaton import layout as c
from fsm_guide.automaton import link as info
from fsm_guide.automaton.builder import LEXICAL, TWIN
from fsm_guide.automaton.link import INFO_SIZE, RESTING
from fsm_guide.jit import bare_kernel, inline, subroutine
from fsm_guide.masks import workspace as w
from fsm_guide.masks.blobs import close_blob, open_blob, reindex, store_part
from fsm_guide.masks.differ import differ
from fsm_guide.masks.explore import ADD, explore, judge
from fsm_guide.masks.metered import derive_parts, find_parts
from fsm_guide.masks.probes import store_probe
from fsm_guide.masks.references import about, choose_reference, remember
from fsm_guide.masks.trie import END_CHILD, FIRST_CHILD
from fsm_guide.memory import Words, length_of, longs_of, table
from fsm_guide.runtime import layout as r

_DONE = -1  # In PROGRESS, which is 0 at first, and else leads to the state that waits for this.
_WORK_PER_CALL = 2_000_000


@inline
def _inherit_dynamic(d: Words, state: int, pool: Words, probe: int, again: bool) -> None:
    """Put the probe's tokens in DYNAMIC, or judge them `again` from `state`."""
    node = probe + r.PROBE_NODES
    while probe and node < r.blob_end(pool, probe):
        first = node + r.TOKENS
        node = first + pool[node + r.N_TOKENS]
        for i in range(first, node):
            if again:
                judge(d, state, pool[i])
            else:
                w.include(table(d, w.DYNAMIC), table(d, w.VARIABLES)[w.N_WORDS], pool[i])


@inline
def _store_mask(d: Words, state: int, hints: int, n_parts: int) -> int:
    probe = store_probe(d, state, hints & LEXICAL != 0)
    pool, length = table(d, r.POOLS), r.MASK_PARTS + r.PART_SIZE * n_parts
    mask = open_blob(d, length)
    if not mask or not (probe or n_parts):
        return 0
    pool[mask + r.MASK_PROBE] = probe
    for i in range(r.PART_SIZE * n_parts):
        pool[mask + r.MASK_PARTS + i] = table(d, w.PARTS)[i]
    return close_blob(d, r.MASK, length)


@subroutine
def _compute(d: Words, row: int) -> int:
    """Return a reference to the mask of the state in this row of STATES."""
    code, states, variables = table(d, r.CODE), table(d, w.STATES), table(d, w.VARIABLES)
    state, hints = states[row + info.OFFSET], states[row + info.HINTS]
    variables[w.FOLLOW_AT], variables[w.HAS_FOLLOW] = 8 * states[row + info.MODULE], 0
    for i in range(8):
        variables[w.HAS_FOLLOW] |= table(d, w.FOLLOW)[variables[w.FOLLOW_AT] + i] != 0
    variables[w.WORK] -= 20
    reference, base_row = states[row + info.REFERENCE], 0
    if hints & c.METERED:
        # Derived masks have larger probes, so none is derived from another.
        reference = reference and (about(d, reference, info.REFERENCE) or reference)
        n_parts = derive_parts(d, state, reference) if reference else -1
        if n_parts < 0:
            reference, n_parts = 0, find_parts(d, state)
        else:
            pool = table(d, r.POOLS)
            _inherit_dynamic(d, state, pool, pool[code[reference + c.RECORD] + r.MASK_PROBE], False)
        states[row + info.REFERENCE] = reference
        return _store_mask(d, state, hints, n_parts)
    if not reference:
        explore(d, state, table(d, w.TRIE)[FIRST_CHILD], table(d, w.TRIE)[END_CHILD], False, ADD)
    else:
        base = code[reference + c.RECORD]
        pool, mask = table(d, r.pool_slot(base, r.POOLS)), base & r.OFFSET_MASK
        _inherit_dynamic(d, state, pool, pool[mask + r.MASK_PROBE], hints & TWIN != 0)
        variables[w.DYNAMIC_CHANGED] = hints & TWIN
        if not hints & TWIN:
            differ(d, state, reference, hints & LEXICAL != 0)
        n = w.drain(d, w.STATIC)
        if not n and not variables[w.DYNAMIC_CHANGED]:
            # A probe with stand-ins is good for its own state only.
            if not pool[mask + r.MASK_PROBE] or not about(d, reference, info.HINTS) & LEXICAL:
                if pool[mask + r.MASK_PROBE]:
                    w.drain(d, w.DYNAMIC)
                return base
        static, n_words = table(d, w.STATIC), variables[w.N_WORDS]
        for i in range(n):
            w.toggle(static, n_words, table(d, w.TOKEN_LIST)[i])
        if r.blob_end(pool, mask) > mask + r.MASK_PARTS:
            base_row = pool[mask + r.MASK_PARTS + r.PART_ROW]
            if base_row and not base_row >> r.OFFSET_BITS:
                base_row |= base & ~r.OFFSET_MASK
            flips = pool[mask + r.MASK_PARTS + r.PART_FLIPS]
            for i in range(flips + 1, r.blob_end(pool, flips) if flips else 0):
                w.toggle(static, n_words, pool[i])
    parts = table(d, w.PARTS)
    parts[r.DELTA] = 0
    parts[r.PART_ROW], parts[r.PART_FLIPS] = store_part(d, base_row, w.drain(d, w.STATIC))
    return _store_mask(d, state, hints, 1 if parts[r.PART_ROW] or parts[r.PART_FLIPS] else 0)


@bare_kernel
def compute_masks(directory: np.ndarray) -> bool:
    """Go on until all is done (True), or it is time to look at the clock or to grow a table."""
    d = longs_of(directory)
    code, states, progress = table(d, r.CODE), table(d, w.STATES), table(d, w.PROGRESS)
    variables = table(d, w.VARIABLES)
    if variables[w.SHORTAGE] == w.BLOB_SLOTS:
        reindex(d)
    variables[w.SHORTAGE], variables[w.WORK] = 0, _WORK_PER_CALL
    n_states = length_of(d, w.PROGRESS)
    while variables[w.NEXT_STATE] < n_states:
        i = variables[w.CURRENT_STATE]
        row = i * INFO_SIZE
        if not progress[i]:
            progress[i] = i + 1
        if progress[i] != _DONE and states[row + info.HINTS] & RESTING:
            mask = table(d, w.GIVEN)[states[row + info.SOURCE]]
            if not mask:
                reference = choose_reference(d, row)
                if reference and progress[c.ordinal(code, reference)] != _DONE:
                    variables[w.CURRENT_STATE] = c.ordinal(code, reference)
                    progress[c.ordinal(code, reference)] = i + 1
                    continue
                mask = _compute(d, row)
            if variables[w.SHORTAGE] or table(d, w.HEAP)[r.STATUS]:
                return False
            code[states[row + info.OFFSET] + c.RECORD] = mask
            remember(d, row)
        waiter, progress[i] = progress[i] - 1, _DONE
        if i == variables[w.NEXT_STATE]:
            variables[w.NEXT_STATE] = waiter = i + 1
        variables[w.CURRENT_STATE] = waiter
        if variables[w.WORK] < 0:
            return False
    return True
