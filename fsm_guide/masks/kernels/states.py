"""The kernel that gives every state its mask, each after the base that it is derived from."""

from fsm_guide.automaton.kernels import facts
from fsm_guide.automaton.kernels.facts import BASE, HINTS, LEXICAL
from fsm_guide.masks.kernels import bases, blobs, limited, workspace
from fsm_guide.masks.kernels.differ import differ
from fsm_guide.masks.kernels.explore import ADD, ADD_IF_FEW, explore, judge
from fsm_guide.masks.kernels.probes import store_probe
from fsm_guide.masks.kernels.prototypes import store_marks
from fsm_guide.masks.kernels.scan import forget, scan
from fsm_guide.masks.kernels.workspace import DONE, WAITING, Workspace, drain, fact, toggle
from fsm_guide.native.kernel import inline, long_entry, subroutine
from fsm_guide.runtime.kernels.records import STATUS
from fsm_guide.tables import layout, pools
from fsm_guide.tables.layout import RECORD, State
from fsm_guide.tables.pools import MASK_PARTS, MASK_PROBE, PART_DELTA, PART_ROW, Reference, look_up
from fsm_guide.vocabulary.kernels.cursor import at_root

_EFFORT_PER_CALL = 10_000_000
_EFFORT_PER_STATE = 40


@subroutine
def _inherit_dynamic(work: Workspace, state: State, base: State, again: bool) -> None:
    """Make the tokens of the base's probe dynamic, or judge them `again` from `state`."""
    pool, mask = look_up(work.shared, work.pool, work.code[base + RECORD])
    probe = pool[mask + MASK_PROBE]
    node = probe + pools.PROBE_NODES
    while probe and node < pools.blob_end(pool, probe):
        first = node + pools.TOKENS
        node = first + pool[node + pools.N_TOKENS]
        for i in range(first, node):
            if again:
                judge(work, state, pool[i])
            else:
                workspace.include(work.dynamic, work.n_words, pool[i])


@subroutine
def _store_mask(work: Workspace, state: State, n_parts: int) -> Reference:
    """Store the first `n_parts` of `parts`, with a probe of the dynamic tokens."""
    probe = store_probe(work, state, fact(work, state, HINTS) & LEXICAL != 0)
    length = MASK_PARTS + pools.PART_SIZE * n_parts
    mask = blobs.open_blob(work, length)
    if not mask or not (probe or n_parts):
        return 0
    work.pool[mask + MASK_PROBE] = probe
    for i in range(pools.PART_SIZE * n_parts):
        work.pool[mask + MASK_PARTS + i] = work.parts[i]
    return blobs.close_blob(work, pools.MASK, length)


@inline
def _store_one_part(work: Workspace, state: State, row: Reference, delta: pools.Blob) -> Reference:
    work.parts[pools.SIZE_OFFSET], work.parts[PART_ROW], work.parts[PART_DELTA] = 0, row, delta
    return _store_mask(work, state, 1 if row or delta else 0)


@subroutine
def _store_plain(work: Workspace, state: State, row: Reference) -> Reference:
    """Store a mask of one part: a row, with the static tokens flipped."""
    row, delta = blobs.store_part(work, row)
    return _store_one_part(work, state, row, delta)


@subroutine
def _store_over(work: Workspace, state: State, base: State) -> Reference:
    """Store a mask whose static tokens are those on which it differs from the base's."""
    reference, row = work.code[base + RECORD], 0
    pool, mask = look_up(work.shared, work.pool, reference)
    if pools.blob_end(pool, mask) > mask + MASK_PARTS:
        row, delta = pool[mask + MASK_PARTS + PART_ROW], pool[mask + MASK_PARTS + PART_DELTA]
        if row and not row >> pools.OFFSET_BITS:
            row |= reference & ~pools.OFFSET_MASK
        for i in range(delta + 1, pools.delta_end(pool, delta)):
            toggle(work.static, work.n_words, pool[i])
    return _store_plain(work, state, row)


@inline
def _by_full_walk(work: Workspace, state: State) -> Reference:
    """A state without a base judges every token."""
    work.n_full_walks += 1
    explore(work, state, at_root(work.trie), False, ADD)
    return _store_plain(work, state, 0)


@inline
def _by_scan(work: Workspace, state: State) -> Reference:
    """The states of patterns and grammars share what they find for the ends of words."""
    mode = ADD if bases.is_tiny(work, state) else ADD_IF_FEW
    if explore(work, state, at_root(work.trie), False, mode):  # As inside a keyword.
        return _store_plain(work, state, 0)
    drain(work, work.static)
    drain(work, work.dynamic)
    if not scan(work, state):
        return _by_full_walk(work, state)
    row, delta = store_marks(work)
    return _store_one_part(work, state, row, delta)


@inline
def _by_clone(work: Workspace, state: State, base: State) -> Reference:
    """A clone agrees with its base on static tokens, and judges only the dynamic ones."""
    _inherit_dynamic(work, state, base, True)
    return _store_over(work, state, base)


@inline
def _by_difference(work: Workspace, state: State, base: State) -> Reference:
    """A state walks beside its base, and shares its mask if it never differs from it."""
    _inherit_dynamic(work, state, base, False)
    work.dynamic_changed = 0
    differ(work, state, base, fact(work, state, HINTS) & LEXICAL != 0)
    n = drain(work, work.static)
    if not n and not work.dynamic_changed:
        pool, mask = look_up(work.shared, work.pool, work.code[base + RECORD])
        if not pool[mask + MASK_PROBE]:
            return work.code[base + RECORD]
        if not fact(work, base, HINTS) & LEXICAL:  # Proxies are good for their own state only.
            drain(work, work.dynamic)
            return work.code[base + RECORD]
    for i in range(n):
        toggle(work.static, work.n_words, work.drained[i])
    return _store_over(work, state, base)


@inline
def _by_length(work: Workspace, state: State, base: State) -> Reference:
    """In a string with a maximum length, tokens are sorted into parts by the room they need."""
    # Derived masks have larger probes, so none is derived from another.
    base = base and (fact(work, base, BASE) or base)
    n_parts = limited.derive_parts(work, state, base) if base else -1
    if n_parts < 0:
        base, n_parts, work.n_full_walks = (
            0,
            limited.find_parts(work, state),
            work.n_full_walks + 1,
        )
    else:
        _inherit_dynamic(work, state, base, False)
    workspace.set_base(work, state, base)
    return _store_mask(work, state, n_parts)


@inline
def _compute(work: Workspace, state: State, base: State) -> Reference:
    hints, follow_at = fact(work, state, HINTS), facts.FOLLOW_SIZE * fact(work, state, facts.MODULE)
    work.follow_at, work.has_follow, work.effort = follow_at, 0, work.effort + _EFFORT_PER_STATE
    for i in range(facts.FOLLOW_SIZE):
        work.has_follow |= work.follow[follow_at + i] != 0
    if hints & layout.LIMITED:
        return _by_length(work, state, base)
    if not base and hints & (LEXICAL | layout.HASHED):
        return _by_scan(work, state)
    if not base:
        return _by_full_walk(work, state)
    if hints & facts.CLONE:
        return _by_clone(work, state, base)
    return _by_difference(work, state, base)


@inline
def _begin(work: Workspace, number: int) -> bool:
    """Make the state with this ordinal the next to get a mask, unless it has one."""
    if work.progress[number] == DONE:
        return False
    work.progress[number], work.waiting[work.n_waiting] = WAITING, number
    work.n_waiting += 1
    return True


@long_entry
def compute_masks(work: Workspace) -> bool:
    """Go on until all is done (True), or a table or the effort runs short, or for a while."""
    if work.shortage == workspace.BLOB_SLOTS:
        blobs.reindex(work)
    work.shortage, most_effort = 0, work.effort + _EFFORT_PER_CALL
    while work.effort <= most_effort:
        while not work.n_waiting:
            if work.n_started == len(work.progress):
                forget(work)  # For the next automaton.
                return True
            _begin(work, work.n_started)
            work.n_started += 1
        number = work.waiting[work.n_waiting - 1]
        state = work.facts[number * facts.N_COLUMNS + facts.OFFSET]
        if fact(work, state, HINTS) & facts.RESTING:
            mask = work.given[fact(work, state, facts.SOURCE)]
            if not mask:
                base = bases.choose_base(work, state)
                if base and _begin(work, layout.ordinal(work.code, base)):
                    continue
                mask = _compute(work, state, base)
                workspace.count_steps(work, work.arena)
            if work.shortage or work.arena[STATUS] or work.effort > work.max_effort:
                break
            work.code[state + RECORD] = mask
            bases.offer(work, state)
        work.progress[number], work.n_waiting = DONE, work.n_waiting - 1
    return False
