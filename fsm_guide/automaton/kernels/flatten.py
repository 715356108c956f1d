"""Resolves each state's edges, fallback and links into one list of byte ranges."""

from fsm_guide.automaton.kernels import nodes as fields
from fsm_guide.automaton.kernels.facts import CHAINED, OVERLAY
from fsm_guide.automaton.kernels.nodes import (
    DRAFT_HALF,
    ENTRY,
    FLAGS,
    LAST,
    NODE_SIZE,
    RANGE_SIZE,
    STATUS,
    Linking,
    range_of,
)
from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.tables.layout import ACTION_SIZE, EXIT, HASHED, JUMP, OTHER, Entry

_NO_LINK = -1


@inline
def _put(draft: Words, n: int, last: int, entry: Entry) -> int:
    """Add a range to the `n` in the draft's second half, and return their new number."""
    if n and draft[DRAFT_HALF + RANGE_SIZE * (n - 1) + ENTRY] == entry:
        n -= 1
    at = DRAFT_HALF + RANGE_SIZE * n
    draft[at + LAST], draft[at + ENTRY] = last, entry
    return n + 1


@inline
def _fork(work: Linking, link: int, entry: Entry, other: Entry) -> Entry:
    """Return an entry that follows `link`, whose target has `entry`, and also `other`."""
    links, actions, at = work.links, work.actions, work.actions_top
    if links[link + fields.LINK_OP] == JUMP and (not other or other == entry):
        return entry
    same = actions[at - ACTION_SIZE + OTHER] == other
    for field in range(OTHER):  # From its op on, a link has the fields of an action.
        same &= actions[at - ACTION_SIZE + field] == links[link + fields.LINK_OP + field]
    if same:
        return -(at - ACTION_SIZE)
    for field in range(OTHER):
        actions[at + field] = links[link + fields.LINK_OP + field]
    actions[at + OTHER], work.actions_top = other, at + ACTION_SIZE
    return -at


@subroutine
def _paint(work: Linking, n: int, first: int, last: int, entry: Entry, link: int) -> int:
    """Give `entry` to the bytes `first..last` of the draft; with a link, beside what they have."""
    draft, m, low = work.draft, 0, 0
    for at in range(0, RANGE_SIZE * n, RANGE_SIZE):
        high, old = draft[at + LAST], draft[at + ENTRY]
        if high < first or low > last:
            m = _put(draft, m, high, old)
        else:
            if low < first:
                m = _put(draft, m, first - 1, old)
            new = entry if link == _NO_LINK else _fork(work, link, entry, old)
            m = _put(draft, m, min(high, last), new)
            if high > last:
                m = _put(draft, m, high, old)
        low = high + 1
    for i in range(RANGE_SIZE * m):
        draft[i] = draft[DRAFT_HALF + i]
    return m


@subroutine
def _paint_state(work: Linking, n: int, first: int, last: int, state: int, link: int) -> int:
    """Paint the entries that `state` has for the bytes `first..last`."""
    low = 0
    for rank in range(work.nodes[state * NODE_SIZE + fields.N_RANGES]):
        high, entry = range_of(work, state * NODE_SIZE, rank)
        if high >= first and low <= last and (entry or link == _NO_LINK):
            n = _paint(work, n, max(low, first), min(high, last), entry, link)
        low = high + 1
    return n


@inline
def _paint_edge(work: Linking, n: int, first: int, last: int, target: int) -> int:
    if target < 0:
        return _paint_state(work, n, first, last, -target, _NO_LINK)
    return _paint(work, n, first, last, target, _NO_LINK)


@inline
def _inherit(work: Linking, node: int) -> int:
    """Start the draft as the node's fallback, and return its number of ranges."""
    nodes, draft, fallback = work.nodes, work.draft, work.nodes[node + fields.FALLBACK]
    if not fallback:
        draft[LAST], draft[ENTRY] = 255, 0
        return 1
    lower = fallback * NODE_SIZE
    for i in range(RANGE_SIZE * nodes[lower + fields.N_RANGES]):
        draft[i] = work.ranges[nodes[lower + fields.RANGES_AT] + i]
    nodes[node + FLAGS] |= nodes[lower + FLAGS] & (EXIT | HASHED)
    # Earlier versions of a trie are mostly unreachable, so the base is what lies under them all.
    under = nodes[node + FLAGS] & nodes[lower + FLAGS] & OVERLAY
    nodes[node + fields.BASE] = nodes[lower + fields.BASE] if under else fallback
    return nodes[lower + fields.N_RANGES]


@inline
def _resolve(work: Linking, state: int) -> bool:
    """Work out the state's ranges, and return whether it takes more bytes than before."""
    nodes, edges, links, draft = work.nodes, work.edges, work.links, work.draft
    node, n = state * NODE_SIZE, _inherit(work, state * NODE_SIZE)
    if nodes[node + FLAGS] & OVERLAY:
        byte, target, at = nodes[node + fields.BYTE], nodes[node + fields.BYTE_TARGET], 0
        if target == state + 1 and nodes[node + NODE_SIZE + FLAGS] & CHAINED:
            while draft[at + LAST] < byte:
                at += RANGE_SIZE
            nodes[node + NODE_SIZE + fields.FALLBACK] = max(draft[at + ENTRY], 0)
        n = _paint_edge(work, n, byte, byte, target)
    edge, link = nodes[node + fields.FIRST_EDGE], nodes[node + fields.FIRST_LINK]
    while edge:
        at, edge = fields.EDGE_SIZE * (edge - 1), work.next_edge[edge - 1]
        first, last = edges[at + fields.FIRST_BYTE], edges[at + fields.LAST_BYTE]
        n = _paint_edge(work, n, first, last, edges[at + fields.EDGE_TARGET])
    while link:
        if work.actions_top + 256 * ACTION_SIZE > len(work.actions):
            work.actions_top = len(work.actions)
            break
        at, link = fields.LINK_SIZE * (link - 1), work.next_link[link - 1]
        target = links[at + fields.LINK_TARGET]
        n = _paint_state(work, n, 0, 255, target, at)
        if links[at + fields.LINK_OP] == JUMP:
            nodes[node + FLAGS] |= nodes[target * NODE_SIZE + FLAGS] & (EXIT | HASHED)
    ranges, top, n_live, low = work.ranges, work.ranges_top, 0, 0
    for at in range(0, RANGE_SIZE * n, RANGE_SIZE):
        ranges[top + at + LAST], ranges[top + at + ENTRY] = draft[at + LAST], draft[at + ENTRY]
        n_live += draft[at + LAST] + 1 - low if draft[at + ENTRY] else 0
        low = draft[at + LAST] + 1
    grew, nodes[node + fields.N_LIVE] = n_live > nodes[node + fields.N_LIVE], n_live
    nodes[node + fields.RANGES_AT], nodes[node + fields.N_RANGES] = top, n
    work.ranges_top = top + RANGE_SIZE * n
    return grew


@inline
def _push_needs(work: Linking, node: int, depth: int, opened: int) -> tuple[int, bool]:
    """Push the states that `node` is made from; say whether one is being made from it."""
    nodes, cyclic, turn = work.nodes, False, 0
    edge, link = nodes[node + fields.FIRST_EDGE], nodes[node + fields.FIRST_LINK]
    while turn < 2 or edge or link:
        if turn < 2:
            need = -nodes[node + fields.BYTE_TARGET] if turn else nodes[node + fields.FALLBACK]
            turn += 1
        elif edge:
            need = -work.edges[fields.EDGE_SIZE * (edge - 1) + fields.EDGE_TARGET]
            edge = work.next_edge[edge - 1]
        else:
            need = work.links[fields.LINK_SIZE * (link - 1) + fields.LINK_TARGET]
            link = work.next_link[link - 1]
        if need > 0:
            cyclic |= nodes[need * NODE_SIZE + STATUS] == opened
            if nodes[need * NODE_SIZE + STATUS] < opened:
                work.stack[depth], depth = need, depth + 1
    return depth, cyclic


@subroutine
def flatten(work: Linking) -> bool:
    """Resolve every state, each after those it is made from. False: a table was too small.

    Left recursion makes a state depend on itself through a call. A call only asks which bytes
    its callee takes, so the passes repeat until no state takes a new one.
    """
    nodes, stack = work.nodes, work.stack
    opened, again = 1, True  # STATUS is `opened` while a state waits, then one more.
    while again:
        any_cycle = any_growth = False
        for root in range(1, len(nodes) // NODE_SIZE):
            stack[0], depth = root, 1
            while depth:
                node = stack[depth - 1] * NODE_SIZE
                if nodes[node + STATUS] < opened:
                    nodes[node + STATUS] = opened
                    depth, cyclic = _push_needs(work, node, depth, opened)
                    any_cycle |= cyclic
                    continue
                depth -= 1
                if nodes[node + STATUS] == opened:
                    if work.ranges_top + 256 * RANGE_SIZE > len(work.ranges):
                        return False
                    any_growth |= _resolve(work, stack[depth])
                    nodes[node + STATUS] = opened + 1
        if work.actions_top == len(work.actions):
            return False
        opened, again = opened + 2, any_cycle and any_growth
    return True
