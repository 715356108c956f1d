"""Resolves each state's edges, fallback and links into one list of byte ranges."""

from fsm_guide.automaton.builder import CHAINED, OVERLAY
from fsm_guide.automaton.layout import ACTION_SIZE, EXIT, HASHED, JUMP, OTHER, TARGET
from fsm_guide.jit import inline, subroutine
from fsm_guide.memory import Words, byte_table, length_of, table

# Tables of the linker's directory: the builder's lists, then the linker's own.
STATE_LIST, EDGES, LINKS, OVERLAYS, TEXTS, BITSETS = range(6)
NODES, NEXT_EDGE, NEXT_LINK, RANGES, ACTIONS, STACK, DRAFT, SIZES = range(6, 14)
N_RANGE_WORDS, N_ACTION_WORDS = range(2)

# A node: what the linker knows of one state of the builder.
MODULE, FLAGS, ROOM, FALLBACK = range(4)
FIRST_EDGE, FIRST_LINK = 4, 5  # Heads of linked lists, from 1.
BYTE, BYTE_TARGET = 6, 7  # The one edge of an overlay state.
RANGES_AT, N_RANGES, N_LIVE = 8, 9, 10  # A range is a pair: its last byte, and its entry.
REFERENCE = 11  # A state whose mask is likely to be close to this one's.
STATUS, OFFSET = 12, 13
NODE_SIZE = 14

_DRAFT_HALF = 520  # The draft has two halves, each with room for 256 ranges.
DRAFT_SIZE = 2 * _DRAFT_HALF
_NO_LINK = -1


@subroutine
def load(d: Words) -> None:
    """Fill the zeroed nodes from the builder's lists."""
    nodes, states = table(d, NODES), table(d, STATE_LIST)
    for at in range(0, length_of(d, STATE_LIST), 5):
        for field in range(4):
            nodes[states[at] * NODE_SIZE + field] = states[at + 1 + field]
    for source, chain, head, size in (
        (EDGES, NEXT_EDGE, FIRST_EDGE, 4),
        (LINKS, NEXT_LINK, FIRST_LINK, 5),
    ):
        items, following = table(d, source), table(d, chain)
        for i in range(length_of(d, source) // size - 1, -1, -1):
            following[i] = nodes[items[i * size] * NODE_SIZE + head]
            nodes[items[i * size] * NODE_SIZE + head] = i + 1
    overlays, texts = table(d, OVERLAYS), byte_table(d, TEXTS)
    position = 0
    for at in range(0, length_of(d, OVERLAYS), 5):
        first, length = overlays[at], overlays[at + 4]
        nodes[first * NODE_SIZE + FALLBACK] = overlays[at + 2]
        for i in range(length):
            node = (first + i) * NODE_SIZE
            nodes[node + MODULE] = overlays[at + 1]
            nodes[node + FLAGS] = OVERLAY | CHAINED if i else OVERLAY
            nodes[node + BYTE] = texts[position + i]
            nodes[node + BYTE_TARGET] = first + i + 1 if i + 1 < length else overlays[at + 3]
        position += length


@inline
def _put(draft: Words, out: int, n: int, last: int, entry: int) -> int:
    if n and draft[out + 2 * n - 1] == entry:
        n -= 1
    draft[out + 2 * n] = last
    draft[out + 2 * n + 1] = entry
    return n + 1


@inline
def _fork(d: Words, link: int, entry: int, other: int) -> int:
    """Return an entry that follows `link`, whose target has `entry`, and also `other`."""
    links, actions, sizes = table(d, LINKS), table(d, ACTIONS), table(d, SIZES)
    if links[5 * link + 1] == JUMP and (not other or other == entry):
        return entry
    at = sizes[N_ACTION_WORDS]
    same = actions[at - ACTION_SIZE + OTHER] == other
    for field in range(4):
        same &= actions[at - ACTION_SIZE + field] == links[5 * link + 1 + field]
    if same:
        return -(at - ACTION_SIZE)
    for field in range(TARGET + 1):
        actions[at + field] = links[5 * link + 1 + field]
    actions[at + OTHER] = other
    sizes[N_ACTION_WORDS] = at + ACTION_SIZE
    return -at


@subroutine
def _paint(d: Words, n: int, first: int, last: int, entry: int, link: int) -> int:
    """Give `entry` to the bytes `first..last` of the draft; with a link, beside what they have."""
    draft = table(d, DRAFT)
    m = low = 0
    for i in range(n):
        high, old = draft[2 * i], draft[2 * i + 1]
        if high < first or low > last:
            m = _put(draft, _DRAFT_HALF, m, high, old)
        else:
            if low < first:
                m = _put(draft, _DRAFT_HALF, m, first - 1, old)
            new = entry if link == _NO_LINK else _fork(d, link, entry, old)
            m = _put(draft, _DRAFT_HALF, m, min(high, last), new)
            if high > last:
                m = _put(draft, _DRAFT_HALF, m, high, old)
        low = high + 1
    for i in range(2 * m):
        draft[i] = draft[_DRAFT_HALF + i]
    return m


@subroutine
def _paint_state(d: Words, n: int, first: int, last: int, state: int, link: int) -> int:
    """Paint the entries that `state` has for the bytes `first..last`."""
    nodes, ranges = table(d, NODES), table(d, RANGES)
    at, low = nodes[state * NODE_SIZE + RANGES_AT], 0
    for i in range(nodes[state * NODE_SIZE + N_RANGES]):
        high, entry = ranges[at + 2 * i], ranges[at + 2 * i + 1]
        if high >= first and low <= last and (entry or link == _NO_LINK):
            n = _paint(d, n, max(low, first), min(high, last), entry, link)
        low = high + 1
    return n


@inline
def _paint_edge(d: Words, n: int, first: int, last: int, target: int) -> int:
    if target < 0:
        return _paint_state(d, n, first, last, -target, _NO_LINK)
    return _paint(d, n, first, last, target, _NO_LINK)


@inline
def _inherit(d: Words, node: int) -> int:
    """Start the draft as the node's fallback, and return its number of ranges."""
    nodes, ranges, draft = table(d, NODES), table(d, RANGES), table(d, DRAFT)
    fallback = nodes[node + FALLBACK]
    if not fallback:
        draft[0], draft[1] = 255, 0
        return 1
    base = fallback * NODE_SIZE
    for i in range(2 * nodes[base + N_RANGES]):
        draft[i] = ranges[nodes[base + RANGES_AT] + i]
    nodes[node + FLAGS] |= nodes[base + FLAGS] & (EXIT | HASHED)
    # Earlier versions of a trie are mostly unreachable, so refer to what lies under them all.
    under = nodes[node + FLAGS] & nodes[base + FLAGS] & OVERLAY
    nodes[node + REFERENCE] = nodes[base + REFERENCE] if under else fallback
    return nodes[base + N_RANGES]


@subroutine
def _resolve(d: Words, state: int) -> bool:
    """Work out the state's ranges, and return whether it takes more bytes than before."""
    nodes, edges, links = table(d, NODES), table(d, EDGES), table(d, LINKS)
    draft, ranges, sizes = table(d, DRAFT), table(d, RANGES), table(d, SIZES)
    node = state * NODE_SIZE
    n = _inherit(d, node)
    if nodes[node + FLAGS] & OVERLAY:
        byte, target = nodes[node + BYTE], nodes[node + BYTE_TARGET]
        if target == state + 1 and nodes[node + NODE_SIZE + FLAGS] & CHAINED:
            i = 0
            while draft[2 * i] < byte:
                i += 1
            nodes[node + NODE_SIZE + FALLBACK] = max(draft[2 * i + 1], 0)
        n = _paint_edge(d, n, byte, byte, target)
    edge = nodes[node + FIRST_EDGE]
    while edge:
        n = _paint_edge(d, n, edges[4 * edge - 3], edges[4 * edge - 2], edges[4 * edge - 1])
        edge = table(d, NEXT_EDGE)[edge - 1]
    link = nodes[node + FIRST_LINK]
    while link:
        if sizes[N_ACTION_WORDS] + 256 * ACTION_SIZE > length_of(d, ACTIONS):
            sizes[N_ACTION_WORDS] = length_of(d, ACTIONS)
            break
        target = links[5 * link - 1]
        n = _paint_state(d, n, 0, 255, target, link - 1)
        if links[5 * link - 4] == JUMP:
            nodes[node + FLAGS] |= nodes[target * NODE_SIZE + FLAGS] & (EXIT | HASHED)
        link = table(d, NEXT_LINK)[link - 1]
    at, n_live, low = sizes[N_RANGE_WORDS], 0, 0
    for i in range(n):
        ranges[at + 2 * i], ranges[at + 2 * i + 1] = draft[2 * i], draft[2 * i + 1]
        n_live += draft[2 * i] + 1 - low if draft[2 * i + 1] else 0
        low = draft[2 * i] + 1
    sizes[N_RANGE_WORDS] = at + 2 * n
    grew = n_live > nodes[node + N_LIVE]
    nodes[node + RANGES_AT], nodes[node + N_RANGES], nodes[node + N_LIVE] = at, n, n_live
    return grew


@inline
def _push_needs(d: Words, node: int, depth: int, opened: int) -> tuple[int, bool]:
    """Push the states that `node` is made from; say whether one is being made from it."""
    nodes, edges, links, stack = table(d, NODES), table(d, EDGES), table(d, LINKS), table(d, STACK)
    edge, link = nodes[node + FIRST_EDGE], nodes[node + FIRST_LINK]
    cyclic, turn = False, 0
    while turn < 2 or edge or link:
        if turn < 2:
            need = -nodes[node + BYTE_TARGET] if turn else nodes[node + FALLBACK]
            turn += 1
        elif edge:
            need, edge = -edges[4 * edge - 1], table(d, NEXT_EDGE)[edge - 1]
        else:
            need, link = links[5 * link - 1], table(d, NEXT_LINK)[link - 1]
        if need > 0:
            cyclic |= nodes[need * NODE_SIZE + STATUS] == opened
            if nodes[need * NODE_SIZE + STATUS] < opened:
                stack[depth] = need
                depth += 1
    return depth, cyclic


@subroutine
def flatten(d: Words) -> bool:
    """Resolve every state, each after those it is made from. False: a table was too small.

    Left recursion makes a state depend on itself through a call. A call only asks which bytes
    its callee takes, so the passes repeat until no state takes a new one.
    """
    nodes, stack, sizes = table(d, NODES), table(d, STACK), table(d, SIZES)
    opened, again = 1, True  # STATUS is `opened` while a state waits, then one more.
    while again:
        any_cycle = any_growth = False
        for root in range(1, length_of(d, NODES) // NODE_SIZE):
            stack[0], depth = root, 1
            while depth:
                node = stack[depth - 1] * NODE_SIZE
                if nodes[node + STATUS] < opened:
                    nodes[node + STATUS] = opened
                    depth, cyclic = _push_needs(d, node, depth, opened)
                    any_cycle |= cyclic
                    continue
                depth -= 1
                if nodes[node + STATUS] == opened:
                    if sizes[N_RANGE_WORDS] + 512 > length_of(d, RANGES):
                        return False
                    any_growth |= _resolve(d, stack[depth])
                    nodes[node + STATUS] = opened + 1
        if sizes[N_ACTION_WORDS] == length_of(d, ACTIONS):
            return False
        opened, again = opened + 2, any_cycle and any_growth
    return True
