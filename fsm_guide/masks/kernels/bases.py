"""Chooses the *base* of a state: another, from whose mask its own is derived.

The choice changes how long masks take and how large they are, and never what they allow.
"""

from fsm_guide.automaton.kernels.facts import BASE, CLONE, HINTS, LEXICAL, MODULE
from fsm_guide.masks.kernels.alike import both_entries
from fsm_guide.masks.kernels.workspace import WAITING, Workspace, fact, set_base
from fsm_guide.native.bits import mix
from fsm_guide.native.kernel import inline, subroutine
from fsm_guide.tables import layout
from fsm_guide.tables.layout import BOUNDARY, ENTRIES, LIMITED, SHAPE, State

# `lookalikes` is a hash table. Its records: the last limited state that was given a mask with
# some looks, and a digest of those.
_LATEST, _LOOKS, LOOKALIKE_SIZE = range(3)
_MOST_TRIES = 8  # Of records for a lookalike; the last one is then taken over.
_SHORTEST_REPEAT = 6  # Nearer to its end, a scan is quicker than a walk beside a base.


@subroutine
def _lookalike(work: Workspace, state: State) -> int:
    """Return a record. States look alike if they agree in module, shape, successors and loops."""
    code, records = work.code, work.lookalikes
    looks = mix(fact(work, state, MODULE), code[state + SHAPE] << 32)
    for rank in range(layout.n_ranges(code, state)):
        entry = code[state + ENTRIES + rank]
        target = code[entry + SHAPE] if entry > 0 else min(-entry, 1)
        looks = 31 * looks + 2 * target + (entry == state)
    looks, at = mix(looks, 0) & 0x7FFFFFFF | 1, 0
    for i in range(_MOST_TRIES):
        at = LOOKALIKE_SIZE * ((looks >> 1) + i) & (len(records) - 1)
        if records[at + _LOOKS] == looks:
            return at
        if not records[at + _LOOKS]:
            break
    records[at + _LATEST], records[at + _LOOKS] = 0, looks
    return at


@inline
def _is_limited_lexical(work: Workspace, state: State) -> bool:
    return fact(work, state, HINTS) & (LEXICAL | LIMITED) == LEXICAL | LIMITED


@inline
def offer(work: Workspace, state: State) -> None:
    """Offer a state that has its mask as a base to those that look like it."""
    if _is_limited_lexical(work, state):
        work.lookalikes[_lookalike(work, state) + _LATEST] = state


@subroutine
def _can_serve(work: Workspace, state: State, base: State) -> bool:
    if not base or work.progress[layout.ordinal(work.code, base)] == WAITING:
        return False  # It is waiting for this state.
    hints, flags = fact(work, state, HINTS), work.code[base + layout.FLAGS]
    if flags & layout.INDENT or (flags ^ hints) & (
        LIMITED | BOUNDARY if hints & LIMITED else LIMITED
    ):
        return False
    return (fact(work, base, MODULE) != fact(work, state, MODULE)) == (hints & CLONE != 0)


@subroutine
def _likely_successor(work: Workspace, state: State) -> tuple[State, int]:
    """Return the state that most tokens lead on to, and how many tokens `state` lets start.

    The state is 0 if the two are far from letting the same tokens start.
    """
    code, weights = work.code, work.weights
    best = best_weight = live = low = 0
    for rank in range(layout.n_ranges(code, state)):
        entry, end = code[state + ENTRIES + rank], layout.last_byte(code, state, rank) + 1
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
def is_tiny(work: Workspace, state: State) -> bool:
    """Return whether the state lets so few tokens start that nothing beats walking them."""
    return 200 * _likely_successor(work, state)[1] < work.weights[256]


@inline
def _similar(work: Workspace, state: State) -> State:
    """Return the state's likely successor, or else a finished state that looks like it."""
    best = _likely_successor(work, state)[0]
    # The two walk on side by side, so the successor has to resemble its own as well.
    if _can_serve(work, state, best) and fact(work, best, HINTS) & LEXICAL:
        if _likely_successor(work, best)[0]:
            return best
    return work.lookalikes[_lookalike(work, state) + _LATEST]


@inline
def _next_in_repeat(work: Workspace, state: State) -> State:
    """Return the likely successor if a long row of such states follows, as in `.{0,200}`."""
    last = best = _likely_successor(work, state)[0]
    for _ in range(_SHORTEST_REPEAT):
        after = _likely_successor(work, last)[0] if last else 0
        if not after or after == last or after == state:
            return 0
        last = after
    return best


@subroutine
def choose_base(work: Workspace, state: State) -> State:
    """Settle the state's base, and return it; 0 if it has none."""
    base = fact(work, state, BASE)
    if not base and fact(work, state, HINTS) & LEXICAL and not is_tiny(work, state):
        is_limited = _is_limited_lexical(work, state)
        base = _similar(work, state) if is_limited else _next_in_repeat(work, state)
    base = base if _can_serve(work, state, base) else 0
    set_base(work, state, base)
    return base
