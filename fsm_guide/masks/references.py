"""Chooses the *reference* of a state: another, whose mask should be close to its own.

The choice changes how long masks take and how large they are, and never what they allow.
"""

from fsm_guide.automaton import layout as c
from fsm_guide.automaton import link as info
from fsm_guide.automaton.builder import LEXICAL, TWIN
from fsm_guide.automaton.link import INFO_SIZE
from fsm_guide.jit import inline, subroutine
from fsm_guide.masks import workspace as w
from fsm_guide.masks.differ import both_entries
from fsm_guide.memory import Words, mix, table
from fsm_guide.runtime import layout as r

_MOST_TRIES = 8  # Of slots for a lookalike; the last one is then taken over.


@inline
def about(d: Words, state: int, column: int) -> int:
    return table(d, w.STATES)[c.ordinal(table(d, r.CODE), state) * INFO_SIZE + column]


@subroutine
def _lookalike_slot(d: Words, state: int) -> int:
    """States look alike if they agree in module, shape, successors' shapes and loops."""
    code = table(d, r.CODE)
    digest = mix(about(d, state, info.MODULE), code[state + c.SHAPE] << 32)
    for rank in range(c.n_ranges(code, state)):
        entry = code[state + c.ENTRIES + rank]
        target = code[entry + c.SHAPE] if entry > 0 else min(-entry, 1)
        digest = 31 * digest + 2 * target + (entry == state)
    variables, digest = table(d, w.VARIABLES), mix(digest, 0) & 0x7FFFFFFF | 1
    for i in range(_MOST_TRIES):
        slot = w.LOOKALIKES + 2 * (((digest >> 1) + i) & (w.N_LOOKALIKES - 1))
        if variables[slot + 1] == digest:
            return slot
        if not variables[slot + 1]:
            break
    variables[slot], variables[slot + 1] = 0, digest
    return slot


@inline
def remember(d: Words, row: int) -> None:
    """Offer the state in this row of STATES, which has its mask, to those that look alike."""
    states = table(d, w.STATES)
    if states[row + info.HINTS] & LEXICAL:
        state = states[row + info.OFFSET]
        table(d, w.VARIABLES)[_lookalike_slot(d, state)] = state


@subroutine
def _can_serve(d: Words, row: int, reference: int) -> bool:
    code, states = table(d, r.CODE), table(d, w.STATES)
    if not reference or table(d, w.PROGRESS)[c.ordinal(code, reference)] > 0:
        return False  # It is waiting for this state.
    hints, flags = states[row + info.HINTS], code[reference + c.FLAGS]
    foreign = about(d, reference, info.MODULE) != states[row + info.MODULE]
    must_agree = c.METERED | c.BOUNDARY if hints & c.METERED else c.METERED
    return not (flags & c.INDENT or (flags ^ hints) & must_agree) and foreign == (hints & TWIN != 0)


@subroutine
def _likely_successor(d: Words, state: int) -> tuple[int, int]:
    """Return the state that most tokens lead on to, and how many tokens `state` lets start.

    The state is 0 if the two are far from letting the same tokens start.
    """
    code, weights = table(d, r.CODE), table(d, w.WEIGHTS)
    best = best_weight = live = low = 0
    for rank in range(c.n_ranges(code, state)):
        entry, end = code[state + c.ENTRIES + rank], c.last_byte(code, state, rank) + 1
        live += weights[end] - weights[low] if entry else 0
        if entry > 0 and weights[end] - weights[low] > best_weight:
            best, best_weight = entry, weights[end] - weights[low]
        low = end
    lopsided = low = 0
    while best and low < 256:
        ours, theirs, last = both_entries(code, state, best, low)
        lopsided += weights[last + 1] - weights[low] if (ours == 0) != (theirs == 0) else 0
        low = last + 1
    return best if 4 * lopsided < live else 0, live


@inline
def _similar(d: Words, row: int) -> int:
    """Return the state's likely successor, or else a finished state that looks like it."""
    state = table(d, w.STATES)[row + info.OFFSET]
    best, live = _likely_successor(d, state)
    if 200 * live < table(d, w.WEIGHTS)[256]:
        return 0
    # The two walk on side by side, so the successor has to resemble its own as well.
    if _can_serve(d, row, best) and about(d, best, info.HINTS) & LEXICAL:
        if _likely_successor(d, best)[0]:
            return best
    return table(d, w.VARIABLES)[_lookalike_slot(d, state)]


@inline
def choose_reference(d: Words, row: int) -> int:
    """Settle the reference of the state in this row of STATES, and return it."""
    states = table(d, w.STATES)
    reference = states[row + info.REFERENCE]
    if not reference and states[row + info.HINTS] & LEXICAL:
        reference = _similar(d, row)
    states[row + info.REFERENCE] = reference = reference if _can_serve(d, row, reference) else 0
    return reference
