"""Works out what words can do in each state, without a look at the vocabulary.

Where letters open rules, or keywords can start inside names, each word leaves other threads and
frames behind. These *traits* of states tell which of them can make a difference to the rest of the
word. Each module has traits too: those of the states that it can return to.
"""

from fsm_guide.automaton.kernels.facts import BASE, CLONE, HINTS, MODULE, N_COLUMNS, OFFSET
from fsm_guide.masks.kernels.workspace import Workspace, fact
from fsm_guide.native.kernel import inline, subroutine
from fsm_guide.runtime.kernels.subsets import Span, enlist, within_range
from fsm_guide.tables import layout
from fsm_guide.tables.layout import CALL, ENTRIES, OP, OTHER, TARGET, A, State

# Kinds of byte. A gap is a digit, an underscore or a blank.
LOWER, UPPER, PAST_ASCII, GAP = 1, 2, 4, 8
LETTERS = LOWER | UPPER | PAST_ASCII

# Traits start with the kinds of letter that some word may have, whoever the callers are.
LATER_SHIFT = 3  # Above those: the kinds that a text of words and gaps may have.
_ENDS = 1 << 6  # Some word may lead to an exit of the module.
FREE_SHIFT = 7  # From here on: kinds such that every word of them is surely allowed.
_LATER, _BOUNDS = LETTERS << LATER_SHIFT, (1 << FREE_SHIFT) - 1

# A flow of traits, between two places in `traits`. That of a call has the resumed state as a gate:
# it passes _ENDS only if the gate has that too.
_HEIR, _GIVER, _PASSED, _GATE, _FLOW_SIZE = range(5)
_OPEN = -1
_LOOK_BACK = 8  # For a flow like a new one.

_FUSSY = layout.COUNTED | layout.INDENT | layout.HASHED | layout.NO_REST


@inline
def kinds_in(first: int, last: int) -> int:
    """Return the kinds of the bytes in a range."""
    kinds = LOWER * (first <= 122 and last >= 97) | UPPER * (first <= 90 and last >= 65)
    has_gap = (first <= 57 and last >= 48) or first <= 95 <= last or first <= 32 <= last
    has_gap = has_gap or (first <= 10 and last >= 9)
    return kinds | PAST_ASCII * (first < 0xF5 and last >= 128) | GAP * has_gap


@inline
def traits_of(work: Workspace, state: State) -> int:
    return work.traits[layout.ordinal(work.code, state)]


@inline
def traits_after(work: Workspace, module: int) -> int:
    return work.traits[len(work.progress) + module]


@inline
def _module_at(work: Workspace, state: State) -> int:
    """Return where in `traits` those of a state's module are."""
    return len(work.progress) + fact(work, state, MODULE)


@inline
def needs_callers(work: Workspace, state: State) -> bool:
    """Return whether a word can go on from the state into a caller."""
    after = work.traits[_module_at(work, state)]
    return traits_of(work, state) & _ENDS != 0 and after & LETTERS != 0


@inline
def _add_flow(work: Workspace, end: int, heir: int, giver: int, traits: int, gate: int) -> int:
    """Append a flow unless it adds nothing, and return the end of the flows."""
    flows, last = work.subset_keys, end - _FLOW_SIZE
    if heir == giver or end + _FLOW_SIZE > len(flows):
        return end if heir == giver else len(flows) + 1
    for at in range(last, max(last - _FLOW_SIZE * _LOOK_BACK, -1), -_FLOW_SIZE):
        if flows[at + _HEIR] != heir:
            break
        if flows[at + _GIVER] == giver and flows[at + _GATE] == gate:
            flows[at + _PASSED] |= traits
            return end
    flows[end + _HEIR], flows[end + _GIVER] = heir, giver
    flows[end + _PASSED], flows[end + _GATE] = traits, gate
    return end + _FLOW_SIZE


@inline
def _list_flows(work: Workspace, state: State, end: int) -> int:
    """Note the traits that a state has by itself, and append those that it gets from others."""
    code, number, first = work.code, layout.ordinal(work.code, state), 0
    if layout.has_flag(code, state, layout.EXIT):
        work.traits[number] = _ENDS
        end = _add_flow(work, end, number, _module_at(work, state), _BOUNDS, _OPEN)
    for rank in range(layout.n_ranges(code, state)):
        entry, last = code[state + ENTRIES + rank], layout.last_byte(code, state, rank)
        kinds, first = kinds_in(first, last) if entry else 0, last + 1
        passed = _BOUNDS if kinds & LETTERS else _LATER
        while kinds and entry < 0:
            gate = layout.ordinal(code, code[A - entry]) if code[OP - entry] == CALL else _OPEN
            giver = layout.ordinal(code, code[TARGET - entry])
            end, entry = _add_flow(work, end, number, giver, passed, gate), code[OTHER - entry]
            work.effort += 1
        if kinds and entry:
            work.traits[number] |= kinds & LETTERS | (kinds & LETTERS) << LATER_SHIFT
            end = _add_flow(work, end, number, layout.ordinal(code, entry), passed, _OPEN)
    work.effort += layout.n_ranges(code, state)
    return end


@inline
def _find_bounds(work: Workspace) -> None:
    """Pass traits on until none is new. Every action is taken to pass."""
    code, traits, flows, end, grew = work.code, work.traits, work.subset_keys, 0, True
    for row in range(len(work.facts) - N_COLUMNS, -1, -N_COLUMNS):
        end = _list_flows(work, work.facts[row + OFFSET], end)
    for action in range(code[layout.ACTIONS_AT], code[layout.BITSETS_AT], layout.ACTION_SIZE):
        if code[action + OP] == CALL:
            heir, resumed = _module_at(work, code[action + TARGET]), code[action + A]
            end = _add_flow(work, end, heir, layout.ordinal(code, resumed), _BOUNDS ^ _ENDS, _OPEN)
    for at in range(len(traits) if end > len(flows) else 0):  # Too many flows: anything may be.
        traits[at] = _BOUNDS
    while grew and end <= len(flows) and work.effort <= work.max_effort:
        grew, work.effort = False, work.effort + end // (4 * _FLOW_SIZE)
        for at in range(0, end, _FLOW_SIZE):
            new = traits[flows[at + _GIVER]] & flows[at + _PASSED] & ~traits[flows[at + _HEIR]]
            if new and flows[at + _GATE] != _OPEN:
                new &= traits[flows[at + _GATE]] | ~_ENDS
            traits[flows[at + _HEIR]] |= new
            grew |= new != 0


@subroutine
def _free_through(work: Workspace, state: State, byte: int, free: int) -> int:
    """If a byte surely leads to a state with `free`, return how far others do; or 0."""
    code, listed, span, at, end = work.code, work.listed, Span(byte, 255), 0, 1
    listed[0] = state
    while at < end:
        state, at, work.effort = listed[at], at + 1, work.effort + 1 + end // 16
        rank = layout.rank_of(code, state, byte)
        span, entry = within_range(code, state, rank, span), code[state + ENTRIES + rank]
        while entry < 0:
            if code[OP - entry] <= CALL and end < len(listed):
                end = enlist(listed, 0, end, code[TARGET - entry])
            entry = code[OTHER - entry]
        if entry and traits_of(work, entry) & free == free:
            return span.last
    return 0


@inline
def _stays_free(work: Workspace, state: State, first: int, last: int, free: int) -> bool:
    while 1 < first <= last:
        first = _free_through(work, state, first, free) + 1
    return first > last


@inline
def _find_free(work: Workspace, kinds: int) -> None:
    """Take all words of these kinds to be free wherever they may be, until no state refutes it."""
    traits, free, has_shrunk = work.traits, kinds << FREE_SHIFT, True
    newest = free if kinds == LOWER else UPPER << FREE_SHIFT
    for number in range(len(work.progress)):
        state = work.facts[number * N_COLUMNS + OFFSET]
        is_candidate = (traits[number] | newest) & (kinds | free) == kinds | free
        if is_candidate and not layout.has_flag(work.code, state, _FUSSY):
            traits[number] |= newest
    while has_shrunk and work.effort <= work.max_effort:
        has_shrunk, work.effort = False, work.effort + len(work.progress) // 8
        for number in range(len(work.progress) - 1, -1, -1):
            if traits[number] & newest:
                state = work.facts[number * N_COLUMNS + OFFSET]
                stays = _stays_free(work, state, 97, 122, free)
                if not stays or (kinds & UPPER and not _stays_free(work, state, 65, 90, free)):
                    traits[number], has_shrunk = traits[number] & ~newest, True


@subroutine
def find_traits(work: Workspace) -> None:
    """Fill `traits`, unless the effort runs out. The keys of subsets serve as scratch."""
    for at in range(len(work.traits)):
        work.traits[at] = 0
    for row in range(0, len(work.facts), N_COLUMNS):
        if work.facts[row + HINTS] & CLONE and work.facts[row + BASE]:  # It goes on in its own way.
            work.traits[_module_at(work, work.facts[row + BASE])] = LETTERS | _LATER
    _find_bounds(work)
    for kinds in (LOWER, LOWER | UPPER):
        _find_free(work, kinds)
    work.has_traits = 1
