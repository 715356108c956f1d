"""Masks inside a string with a maximum length.

A token fits if the characters that it starts, and those that must still follow it, fit in the
room left. The tokens are grouped into parts by how far that sum is from their size on the
vocabulary's meter, which escapes and patterns make it differ from.
"""

from fsm_guide.automaton import layout as c
from fsm_guide.jit import inline, subroutine
from fsm_guide.masks import workspace as w
from fsm_guide.masks.blobs import store_part
from fsm_guide.masks.differ import alike, both_entries, forget_if_full, meter_alike, same_entry
from fsm_guide.masks.explore import ALL_DYNAMIC, explore
from fsm_guide.masks.trie import END_CHILD, FIRST_CHILD, LABEL, NODE_SIZE, TOKEN, first_above
from fsm_guide.memory import Words, get_bit, length_of, table
from fsm_guide.runtime import layout as r
from fsm_guide.vocabulary.tables import SIZES_AT

_MOST_CHANGES = 128  # Each lengthens the probe.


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


@inline
def _inside(code: Words, entry: int) -> int:
    return entry if entry > 0 and code[entry + c.FLAGS] & c.METERED else 0


@inline
def _list_changes(d: Words, a: int, b: int) -> int:
    """List in CHAIN the tokens that stay in the string, and do not fit two states alike.

    Return their number, or -1 if they are too many. Those that close it for `a` go to DYNAMIC.
    """
    code, nodes, stack = table(d, r.CODE), table(d, w.TRIE), table(d, w.PAIR_STACK)
    child, end, level, n = nodes[FIRST_CHILD], nodes[END_CHILD], 0, 0
    while child != end or level:
        if child == end:
            level -= 4
            child, end, a, b = stack[level], stack[level + 1], stack[level + 2], stack[level + 3]
            continue
        if a and b and (code[a + c.FLAGS] ^ code[b + c.FLAGS]) & c.BOUNDARY:
            return -1  # From here on, they would count differently.
        table(d, w.VARIABLES)[w.WORK] -= 1
        node, child = child, child + NODE_SIZE
        next_a, next_b, last = both_entries(code, a or b, b or a, nodes[node + LABEL] & 255)
        next_a, next_b = next_a if a else 0, next_b if b else 0
        if same_entry(code, next_a, next_b):
            child = first_above(nodes, child, end, last)
            continue
        if alike(d, next_a, next_b, nodes[node + LABEL] >> 8) and _inside(code, next_a):
            continue
        if next_a != _inside(code, next_a):
            explore(d, a, node, child, False, ALL_DYNAMIC)
        if _inside(code, next_a) or _inside(code, next_b):
            stack[level], stack[level + 1], stack[level + 2], stack[level + 3] = child, end, a, b
            child, end, level = nodes[node + FIRST_CHILD], nodes[node + END_CHILD], level + 4
            a, b, token = _inside(code, next_a), _inside(code, next_b), nodes[node + TOKEN]
            while token >= 0 and not (a and b and meter_alike(code, a, b)):
                table(d, w.CHAIN)[n], token, n = token, table(d, w.TWINS)[token], n + 1
            if n > _MOST_CHANGES:
                return -1
    return n


@subroutine
def derive_parts(d: Words, state: int, reference: int) -> int:
    """Like `find_parts`, from the parts of `reference`; -1 if the two differ on too many tokens.

    The tokens on which they differ leave the parts for DYNAMIC. The reference's own dynamic
    tokens are left for the caller to add.
    """
    forget_if_full(d)
    n_changes = _list_changes(d, state, reference)
    if n_changes < 0:
        return -1
    code, pool, parts = table(d, r.CODE), table(d, r.POOLS), table(d, w.PARTS)
    static, changes = table(d, w.STATIC), table(d, w.CHAIN)
    n_words = table(d, w.VARIABLES)[w.N_WORDS]
    for i in range(n_changes):
        w.include(table(d, w.DYNAMIC), n_words, changes[i])
    mask, at = code[reference + c.RECORD], 0
    for part in range(mask + r.MASK_PARTS, r.blob_end(pool, mask), r.PART_SIZE):
        row, flips = pool[part + r.PART_ROW], pool[part + r.PART_FLIPS]
        for i in range(flips + 1, r.blob_end(pool, flips) if flips else 0):
            w.toggle(static, n_words, pool[i])
        for i in range(n_changes):
            if get_bit(static, 0, changes[i]) != (get_bit(pool, row + 1, changes[i]) if row else 0):
                w.toggle(static, n_words, changes[i])
        row, flips = store_part(d, row, w.drain(d, w.STATIC))
        if row or flips:
            shift = code[state + c.ROOM] - code[reference + c.ROOM]
            parts[at + r.DELTA] = pool[part + r.DELTA] + shift
            parts[at + r.PART_ROW], parts[at + r.PART_FLIPS], at = row, flips, at + r.PART_SIZE
    return at // r.PART_SIZE
