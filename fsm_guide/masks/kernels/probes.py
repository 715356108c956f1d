"""Turns a state's dynamic tokens into a probe.

Inside a string, `",` and `...",` and `x",` stand or fall together. So a token's harmless prefix
is replaced by a proxy: the first prefix that was seen to lead to the same state with the same
count. That leaves a probe of a few dozen nodes.
"""

from fsm_guide.masks.kernels.blobs import close_blob, open_blob
from fsm_guide.masks.kernels.workspace import Workspace, drain, follows
from fsm_guide.native.bits import find_equal
from fsm_guide.native.kernel import inline, subroutine
from fsm_guide.tables import layout, pools
from fsm_guide.tables.layout import State, has_flag
from fsm_guide.tables.pools import PROBE_DEPTH, TOKENS, Blob
from fsm_guide.vocabulary.kernels.cursor import NO_TOKEN
from fsm_guide.vocabulary.kernels.tokens import span_of

# A node of the draft, whose root is at 0. _PLACE is where it has been written in the pool.
_BYTE, _CHILD, _SIBLING, _PARENT, _FIRST_TOKEN, _PLACE, DRAFT_NODE_SIZE = range(7)
# A proxy: the state and the count that it leads to, and its node in the draft.
_REACHED, _COUNT, _NODE, PROXY_SIZE = range(4)
# A record of `lists`: a probe, and the tokens that it was made of.
_PROBE, _N_TOKENS, _LISTED = range(3)
_BYTE_EFFORT = 3


@inline
def _harmless_prefix(work: Workspace, state: State, start: int, end: int) -> tuple[int, State, int]:
    """Return where the prefix ends, and the state and the count there."""
    code, data, count = work.code, work.data, 0
    while start + 1 < end and not has_flag(code, state, layout.HASHED):
        entry = layout.entry_of(code, state, data[start])
        if entry <= 0 or has_flag(code, entry, layout.INDENT):
            break
        if has_flag(code, entry, layout.EXIT) and follows(work, data[start + 1]):
            break
        if has_flag(code, state, layout.BOUNDARY):
            if not has_flag(code, entry, layout.COUNTED):
                break
            count += 1
        state, start = entry, start + 1
    return start, state, count


@subroutine
def _insert(work: Workspace, node: int, start: int, end: int, top: int) -> tuple[int, int]:
    """Go down from `node` by these bytes of the token data; return the node and the draft's top."""
    draft, data = work.draft, work.data
    for at in range(start, end):
        link = node + _CHILD
        while draft[link] and draft[draft[link] + _BYTE] != data[at]:
            link = draft[link] + _SIBLING
        child = draft[link]
        if child:
            draft[link] = draft[child + _SIBLING]
        else:
            child, top = top, top + DRAFT_NODE_SIZE
            draft[child + _BYTE], draft[child + _FIRST_TOKEN] = data[at], NO_TOKEN
            draft[child + _CHILD], draft[child + _PARENT] = 0, node
        # The child moves to the front, so that common bytes are found soonest.
        draft[child + _SIBLING], draft[node + _CHILD], node = draft[node + _CHILD], child, child
    work.effort += _BYTE_EFFORT * (end - start)
    return node, top


@inline
def _draft(work: Workspace, state: State, n: int) -> int:
    """Build the linked trie, with proxies if `state` is not 0. Return its number of nodes."""
    draft, proxies, top, proxies_end = (
        work.draft,
        work.proxies,
        DRAFT_NODE_SIZE,
        PROXY_SIZE,
    )
    proxies[_REACHED], proxies[_COUNT], proxies[_NODE], draft[_CHILD] = state, 0, 0, 0
    for i in range(n):
        token, node = work.drained[i], 0
        start, end = span_of(work.spans, token)
        if state:
            cut, reached, count = _harmless_prefix(work, state, start, end)
            for at in range(0, proxies_end, PROXY_SIZE):
                if proxies[at + _REACHED] == reached and proxies[at + _COUNT] == count:
                    node = proxies[at + _NODE]
                    break
            else:
                node, top = _insert(work, node, start, cut, top)
                at = proxies_end
                if at < len(proxies):
                    proxies[at + _REACHED], proxies[at + _COUNT] = reached, count
                    proxies[at + _NODE], proxies_end = node, at + PROXY_SIZE
            start = cut
        node, top = _insert(work, node, start, end, top)
        work.chain[token], draft[node + _FIRST_TOKEN] = draft[node + _FIRST_TOKEN], token
    return top // DRAFT_NODE_SIZE - 1


@subroutine
def _build(work: Workspace, state: State, n: int) -> Blob:
    pool, draft = work.pool, work.draft
    blob = open_blob(work, pools.PROBE_NODES + TOKENS * _draft(work, state, n) + n)
    if not blob:
        return 0
    pool[blob + PROBE_DEPTH] = depth = 1
    at, node = blob + pools.PROBE_NODES, draft[_CHILD]
    while node:
        draft[node + _PLACE] = place = at
        pool[blob + PROBE_DEPTH] = max(pool[blob + PROBE_DEPTH], depth)
        pool[place + pools.EDGE] = depth << 8 | draft[node + _BYTE]
        token, at = draft[node + _FIRST_TOKEN], at + TOKENS
        while token != NO_TOKEN:
            pool[at], token, at = token, work.chain[token], at + 1
        pool[place + pools.N_TOKENS] = at - place - TOKENS
        if draft[node + _CHILD]:
            node, depth = draft[node + _CHILD], depth + 1
            continue
        while True:
            pool[draft[node + _PLACE] + pools.SUBTREE] = at - draft[node + _PLACE]
            if draft[node + _SIBLING] or depth == 1:
                break
            node, depth = draft[node + _PARENT], depth - 1
        node = draft[node + _SIBLING]
    return close_blob(work, pools.PROBE, at - blob)


@subroutine
def store_probe(work: Workspace, state: State, has_proxies: bool) -> Blob:
    """Empty the dynamic set into a probe, and return it; 0 if there were no tokens.

    Without proxies the tokens alone decide the probe, so `lists` remembers it by them.
    """
    n = drain(work, work.dynamic)
    if not n:
        return 0
    lists, slots, record = work.lists, work.list_slots, work.lists_top
    work.effort += 2 * n
    if has_proxies or record + _LISTED + n > len(lists):
        return _build(work, state if has_proxies else 0, n)
    lists[record + _N_TOKENS] = n
    for i in range(n):
        lists[record + _LISTED + i] = work.drained[i]
    slot = find_equal(slots, lists, record + _N_TOKENS, n + 1)
    if slots[slot]:
        return lists[slots[slot] - _N_TOKENS + _PROBE]
    lists[record + _PROBE] = probe = _build(work, 0, n)
    if probe and 2 * work.n_lists < len(slots):
        slots[slot], work.lists_top = record + _N_TOKENS, record + _LISTED + n
        work.n_lists += 1
    return probe
