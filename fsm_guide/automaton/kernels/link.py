"""The linker's two passes: `survey` finds what can be reached, and `emit` writes its code."""

from fsm_guide.automaton.kernels import facts
from fsm_guide.automaton.kernels import nodes as fields
from fsm_guide.automaton.kernels.flatten import flatten
from fsm_guide.automaton.kernels.nodes import FLAGS, MODULE, N_RANGES, NODE_SIZE, Linking, range_of
from fsm_guide.native.bits import find_equal, set_bit
from fsm_guide.native.kernel import inline, long_entry, popcount, subroutine
from fsm_guide.tables import layout
from fsm_guide.tables.layout import ACTION_SIZE, CALL, LAST_BYTES, OP, OTHER, TARGET, A, Entry


@subroutine
def _reach(work: Linking, state: int, hint: int) -> None:
    nodes, node = work.nodes, state * NODE_SIZE
    nodes[node + FLAGS] |= hint
    if not nodes[node + fields.OFFSET]:
        nodes[node + fields.OFFSET] = layout.STATES_AT + work.n_state_words
        work.n_state_words += layout.ENTRIES + nodes[node + N_RANGES]
        work.order[work.n_states], work.n_states = state, work.n_states + 1


@inline
def _place(work: Linking, start: int) -> None:
    """Give offsets to the states that can be reached, breadth first, and mark their actions."""
    nodes, actions, action_at, i = work.nodes, work.actions, work.action_at, 0
    _reach(work, start, facts.RESTING)
    while i < work.n_states:
        node, i = work.order[i] * NODE_SIZE, i + 1
        if nodes[node + fields.BASE]:
            _reach(work, nodes[node + fields.BASE], facts.RESTING)
        for rank in range(nodes[node + N_RANGES]):
            _, entry = range_of(work, node, rank)
            while entry < 0 and not action_at[-entry]:
                action_at[-entry], work.n_actions = 1, work.n_actions + 1
                _reach(work, actions[-entry + TARGET], 0)
                if actions[-entry + OP] == CALL:
                    _reach(work, actions[-entry + A], facts.RESTING)
                entry = actions[-entry + OTHER]
            if entry > 0:
                _reach(work, entry, facts.RESTING)


@inline
def _find_follow(work: Linking) -> None:
    """Find the bytes that can come after each module."""
    nodes, links, grew = work.nodes, work.links, True
    for at in range(0, len(links), fields.LINK_SIZE):
        if links[at + fields.LINK_OP] == CALL:
            module = nodes[links[at + fields.LINK_TARGET] * NODE_SIZE + MODULE]
            resume, low = links[at + fields.LINK_A] * NODE_SIZE, 0
            for rank in range(nodes[resume + N_RANGES]):
                last, entry = range_of(work, resume, rank)
                for byte in range(low, last + 1 if entry else low):
                    set_bit(work.follow, facts.FOLLOW_SIZE * module, byte)
                low = last + 1
    while grew:
        grew = False
        for at in range(0, len(links), fields.LINK_SIZE):
            is_call, resume = links[at + fields.LINK_OP] == CALL, links[at + fields.LINK_A]
            if not is_call or nodes[resume * NODE_SIZE + FLAGS] & layout.EXIT:
                module = nodes[links[at + fields.LINK_TARGET] * NODE_SIZE + MODULE]
                caller = nodes[links[at + fields.SOURCE] * NODE_SIZE + MODULE]
                grew |= facts.widen_follow(work.follow, module, caller)


@long_entry
def survey(work: Linking, start: int) -> bool:
    """Count what the code will hold. False: a table was too small."""
    fields.load(work)
    for i in range(ACTION_SIZE):  # Entry 0 is no action, so a blank one stands there.
        work.actions[i] = -1
    work.actions_top = ACTION_SIZE
    if not flatten(work):
        return False
    _place(work, start)
    _find_follow(work)
    return True


@inline
def _moved(work: Linking, entry: int) -> Entry:
    """Return what one of the builder's entries is in the code."""
    return -work.action_at[-entry] if entry < 0 else work.nodes[entry * NODE_SIZE + fields.OFFSET]


@inline
def _shape(work: Linking, node: int) -> int:
    """Return a shape that cuts the bytes as the node does, which is new if none does yet."""
    code, slots, shape, n = work.code, work.shape_slots, work.code_top, work.nodes[node + N_RANGES]
    code[shape + layout.N_RANGES] = n
    for rank in range(n):
        code[shape + LAST_BYTES + rank], _ = range_of(work, node, rank)
    slot = find_equal(slots, code, shape + layout.N_RANGES, n + 1)
    if not slots[slot]:
        slots[slot], work.code_top = shape + layout.N_RANGES, shape + LAST_BYTES + n
        for i in range(layout.N_RANGES):
            code[shape + i] = 0
        for rank in range(n):
            last = code[shape + LAST_BYTES + rank]
            code[shape + 2 * (last >> 5)] |= 1 << (last & 31)
        for pair in range(shape + 2, shape + layout.N_RANGES, 2):
            code[pair + 1] = code[pair - 1] + popcount(code[pair - 2] & 0xFFFFFFFF)
    return slots[slot] - layout.N_RANGES


@inline
def _emit_actions(work: Linking) -> None:
    code, actions, at = work.code, work.actions, work.code[layout.ACTIONS_AT]
    for action in range(ACTION_SIZE, work.actions_top, ACTION_SIZE):
        if work.action_at[action]:
            work.action_at[action], op, a = at, actions[action + OP], actions[action + A]
            if op == CALL:
                a = _moved(work, a)
            elif op == layout.ANY_UNSEEN or op == layout.ALL_SEEN:
                a += code[layout.BITSETS_AT]
            code[at + OP], code[at + A], code[at + layout.B] = op, a, actions[action + layout.B]
            code[at + TARGET] = _moved(work, actions[action + TARGET])
            code[at + OTHER] = _moved(work, actions[action + OTHER])  # Always made earlier.
            at += ACTION_SIZE


@long_entry
def emit(work: Linking, start: int, text_start: int) -> None:
    """Write the code and the facts."""
    nodes, code, rows = work.nodes, work.code, work.facts
    code[layout.START], code[layout.TEXT_START] = _moved(work, start), _moved(work, text_start)
    code[layout.ACTIONS_AT] = layout.STATES_AT + work.n_state_words
    code[layout.BITSETS_AT] = code[layout.ACTIONS_AT] + ACTION_SIZE * work.n_actions
    code[layout.SHAPES_AT] = work.code_top = code[layout.BITSETS_AT] + len(work.bitsets)
    for i in range(len(work.bitsets)):
        code[code[layout.BITSETS_AT] + i] = work.bitsets[i]
    _emit_actions(work)
    for i in range(work.n_states):
        node, row = work.order[i] * NODE_SIZE, i * facts.N_COLUMNS
        state, hints = nodes[node + fields.OFFSET], nodes[node + FLAGS]
        closed = 0 if nodes[node + fields.N_LIVE] else layout.CLOSED
        code[state + layout.FLAGS] = hints & 0xFF | closed | i << layout.FLAG_BITS
        code[state + layout.LIMIT], code[state + layout.RECORD] = nodes[node + fields.LIMIT], 0
        code[state + layout.SHAPE], keys = _shape(work, node), work.key_lists[nodes[node + MODULE]]
        code[state + layout.KEYS] = code[layout.BITSETS_AT] + keys if keys >= 0 else 0
        for rank in range(nodes[node + N_RANGES]):
            code[state + layout.ENTRIES + rank] = _moved(work, range_of(work, node, rank)[1])
        rows[row + facts.OFFSET], rows[row + facts.MODULE] = state, nodes[node + MODULE]
        rows[row + facts.HINTS], rows[row + facts.SOURCE] = hints, work.order[i]
        rows[row + facts.BASE] = _moved(work, nodes[node + fields.BASE])
