"""Turns a state's dynamic tokens into a probe.

Inside a string, `",` and `...",` and `x",` stand or fall together. So a token's harmless prefix
is replaced by a *stand-in*: the first prefix that was seen to lead to the same state with the
same count. That leaves a probe of a few dozen nodes.
"""

from fsm_guide.automaton import layout as c
from fsm_guide.jit import inline, subroutine
from fsm_guide.masks import workspace as w
from fsm_guide.masks.blobs import close_blob, open_blob
from fsm_guide.masks.explore import follows
from fsm_guide.memory import Words, byte_table, find_equal, length_of, table
from fsm_guide.runtime import layout as r

# DRAFT holds the stand-ins, each a state, a count and a node, and then a linked trie.
_MAX_STAND_INS = 64
_ROOT = 3 * _MAX_STAND_INS
_BYTE, _CHILD, _SIBLING, _PARENT, _TOKEN, _PLACE, _NODE_SIZE = range(7)
DRAFT_HEADER = _ROOT + _NODE_SIZE


@inline
def _harmless_prefix(d: Words, state: int, start: int, end: int) -> tuple[int, int, int]:
    """Return where the prefix ends, and the state and the count there."""
    code, data = table(d, r.CODE), byte_table(d, r.TOKEN_DATA)
    count = 0
    while start + 1 < end and not code[state + c.FLAGS] & c.HASHED:
        entry = c.entry_of(code, state, data[start])
        if entry <= 0 or code[entry + c.FLAGS] & c.INDENT:
            break
        if code[entry + c.FLAGS] & c.EXIT and follows(d, data[start + 1]):
            break
        if code[state + c.FLAGS] & c.BOUNDARY:
            if not code[entry + c.FLAGS] & c.COUNTED:
                break
            count += 1
        state, start = entry, start + 1
    return start, state, count


@subroutine
def _insert(d: Words, node: int, start: int, end: int, top: int) -> tuple[int, int]:
    """Go down from `node` by these bytes of the token data; return the node and the draft's top."""
    draft, data = table(d, w.DRAFT), byte_table(d, r.TOKEN_DATA)
    for at in range(start, end):
        child = draft[node + _CHILD]
        while child and draft[child + _BYTE] != data[at]:
            child = draft[child + _SIBLING]
        if not child:
            child, top = top, top + _NODE_SIZE
            draft[child + _BYTE], draft[child + _CHILD], draft[child + _TOKEN] = data[at], 0, -1
            draft[child + _SIBLING], draft[child + _PARENT] = draft[node + _CHILD], node
            draft[node + _CHILD] = child
        node = child
    return node, top


@inline
def _draft(d: Words, state: int, n: int) -> int:
    """Build the linked trie, with stand-ins if `state` is not 0. Return its number of nodes."""
    draft, spans, chain = table(d, w.DRAFT), table(d, r.TOKEN_SPANS), table(d, w.CHAIN)
    draft[0], draft[1], draft[2], draft[_ROOT + _CHILD] = state, 0, _ROOT, 0
    n_stand_ins, top = 1, DRAFT_HEADER
    for i in range(n):
        token = table(d, w.TOKEN_LIST)[i]
        start, end, node = spans[2 * token], spans[2 * token + 1], _ROOT
        if top + _NODE_SIZE * (end - start) > length_of(d, w.DRAFT):
            table(d, w.VARIABLES)[w.SHORTAGE] = w.DRAFT
            return 0
        if state:
            cut, reached, count = _harmless_prefix(d, state, start, end)
            k = 0
            while k < n_stand_ins and (draft[3 * k] != reached or draft[3 * k + 1] != count):
                k += 1
            if k < n_stand_ins:
                node = draft[3 * k + 2]
            else:
                node, top = _insert(d, node, start, cut, top)
                if k < _MAX_STAND_INS:
                    draft[3 * k], draft[3 * k + 1], draft[3 * k + 2] = reached, count, node
                    n_stand_ins += 1
            start = cut
        node, top = _insert(d, node, start, end, top)
        chain[token], draft[node + _TOKEN] = draft[node + _TOKEN], token
    return (top - DRAFT_HEADER) // _NODE_SIZE


@subroutine
def _build(d: Words, state: int, n: int) -> int:
    pool, draft, chain = table(d, r.POOLS), table(d, w.DRAFT), table(d, w.CHAIN)
    blob = open_blob(d, r.PROBE_NODES + r.TOKENS * _draft(d, state, n) + n)
    if not blob:
        return 0
    pool[blob + r.PROBE_DEPTH] = depth = 1
    at, node = blob + r.PROBE_NODES, draft[_ROOT + _CHILD]
    while node:
        draft[node + _PLACE] = place = at
        pool[blob + r.PROBE_DEPTH] = max(pool[blob + r.PROBE_DEPTH], depth)
        pool[place + r.EDGE] = depth << 8 | draft[node + _BYTE]
        token, at = draft[node + _TOKEN], at + r.TOKENS
        while token >= 0:
            pool[at], token, at = token, chain[token], at + 1
        pool[place + r.N_TOKENS] = at - place - r.TOKENS
        if draft[node + _CHILD]:
            node, depth = draft[node + _CHILD], depth + 1
            continue
        while True:
            pool[draft[node + _PLACE] + r.SUBTREE] = at - draft[node + _PLACE]
            if draft[node + _SIBLING] or depth == 1:
                break
            node, depth = draft[node + _PARENT], depth - 1
        node = draft[node + _SIBLING]
    return close_blob(d, r.PROBE, at - blob)


@subroutine
def store_probe(d: Words, state: int, stand_ins: bool) -> int:
    """Empty DYNAMIC into a probe, and return its offset; 0 if there were no tokens.

    Without stand-ins the tokens alone decide the probe, so LISTS remembers it by them.
    """
    n = w.drain(d, w.DYNAMIC)
    if not n:
        return 0
    lists, slots, variables = table(d, w.LISTS), table(d, w.LIST_SLOTS), table(d, w.VARIABLES)
    variables[w.WORK] -= n
    at, n_slots = variables[w.LISTS_TOP] + 1, length_of(d, w.LIST_SLOTS)
    if stand_ins or at + n + 1 > length_of(d, w.LISTS):
        return _build(d, state if stand_ins else 0, n)
    lists[at] = n
    for i in range(n):
        lists[at + 1 + i] = table(d, w.TOKEN_LIST)[i]
    slot = find_equal(slots, n_slots, lists, at, n + 1)
    if slots[slot]:
        return lists[slots[slot] - 1]
    lists[at - 1] = probe = _build(d, 0, n)
    if probe and 2 * variables[w.N_LISTS] < n_slots:
        slots[slot], variables[w.LISTS_TOP] = at, at + n + 1
        variables[w.N_LISTS] += 1
    return probe
