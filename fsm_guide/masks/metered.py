"""Masks inside a string with a maximum length.

A token fits if the characters that it starts, and those that must still follow it, fit in the
room left. The tokens are grouped into parts by how far that sum is from their size on the
vocabulary's meter, which escapes and patterns make it differ from.
"""

from fsm_guide.automaton import layout as c
from fsm_guide.jit import inline, subroutine
from fsm_guide.masks import workspace as w
from fsm_guide.masks.blobs import store_part
from fsm_guide.masks.explore import ALL_DYNAMIC, explore
from fsm_guide.masks.trie import END_CHILD, FIRST_CHILD, LABEL, NODE_SIZE, TOKEN, first_above
from fsm_guide.memory import Words, length_of, table
from fsm_guide.runtime import layout as r
from fsm_guide.vocabulary.tables import SIZES_AT


@inline
def _file_under(d: Words, n_parts: int, delta: int, token: int) -> int:
    """Chain the token to the part for `delta`, and return the number of parts."""
    parts, chain = table(d, w.PARTS), table(d, w.CHAIN)
    at = 0
    while at < r.PART_SIZE * n_parts and parts[at + r.DELTA] != delta:
        at += r.PART_SIZE
    if at == length_of(d, w.PARTS):
        w.include(table(d, w.DYNAMIC), table(d, w.VARIABLES)[w.N_WORDS], token)
        return n_parts
    if at == r.PART_SIZE * n_parts:
        parts[at + r.DELTA], parts[at + r.PART_FLIPS] = delta, -1
        n_parts += 1
    chain[token], parts[at + r.PART_FLIPS] = parts[at + r.PART_FLIPS], token
    return n_parts


@subroutine
def find_parts(d: Words, state: int) -> int:
    """Fill PARTS and return their number. Tokens that close the string go to DYNAMIC."""
    code, nodes, stack = table(d, r.CODE), table(d, w.TRIE), table(d, w.PAIR_STACK)
    meter, twins, variables = table(d, r.CHARACTERS), table(d, w.TWINS), table(d, w.VARIABLES)
    child, end, level, n_parts = nodes[FIRST_CHILD], nodes[END_CHILD], 0, 0
    needed = code[state + c.ROOM]  # Plus the characters so far; less a state's room, the sum.
    while child != end or level:
        if child == end:
            level -= 4
            child, end = stack[level], stack[level + 1]
            state, needed = stack[level + 2], stack[level + 3]
            continue
        variables[w.WORK] -= 1
        node, child = child, child + NODE_SIZE
        rank = c.rank_of(code, code[state + c.SHAPE], nodes[node + LABEL] & 255)
        entry = code[state + c.ENTRIES + rank]
        if not entry:
            child = first_above(nodes, child, end, c.last_byte(code, state, rank))
        elif entry < 0 or not code[entry + c.FLAGS] & c.METERED:
            explore(d, state, node, child, False, ALL_DYNAMIC)
        else:
            stack[level], stack[level + 1] = child, end
            stack[level + 2], stack[level + 3] = state, needed
            needed += (code[state + c.FLAGS] & c.BOUNDARY) != 0
            child, end = nodes[node + FIRST_CHILD], nodes[node + END_CHILD]
            state, level = entry, level + 4
            token = -1 if code[state + c.FLAGS] & c.NO_REST else nodes[node + TOKEN]
            while token >= 0:
                delta = needed - code[state + c.ROOM] - meter[SIZES_AT + token]
                n_parts = _file_under(d, n_parts, delta, token)
                token = twins[token]
    parts = table(d, w.PARTS)
    for at in range(0, r.PART_SIZE * n_parts, r.PART_SIZE):
        token = parts[at + r.PART_FLIPS]
        while token >= 0:
            w.toggle(table(d, w.STATIC), variables[w.N_WORDS], token)
            token = table(d, w.CHAIN)[token]
        parts[at + r.PART_ROW], parts[at + r.PART_FLIPS] = store_part(d, 0, w.drain(d, w.STATIC))
    return n_parts
