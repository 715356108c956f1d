"""The differential walk: finds the tokens on which a state and its reference disagree.

Both go down the vocabulary trie side by side. A subtree is skipped once they are in the same
state, or in states that no text as short as the subtree's height can tell apart.
"""

from fsm_guide.automaton import layout as c
from fsm_guide.jit import inline, subroutine
from fsm_guide.masks import workspace as w
from fsm_guide.masks.explore import ADD, REMOVE, explore, follows
from fsm_guide.masks.trie import END_CHILD, FIRST_CHILD, LABEL, NODE_SIZE, first_above
from fsm_guide.memory import Words, length_of, mix, table
from fsm_guide.runtime.layout import CODE

# PAIRS is a hash table. Its entries: two states; the longest length up to which they are known
# to be alike; the shortest at which they are known not to be (0: none is).
_ALIKE, _UNLIKE, PAIR_SIZE = 2, 3, 4
_NO, _YES = -1, -2
_TALLEST = 16  # Taller subtrees are few, and cost less to enter than to compare for.
_NOT_PLAIN = c.INDENT | c.NO_REST


@inline
def both_entries(code: Words, a: int, b: int, byte: int) -> tuple[int, int, int]:
    """Return the entries of two states for `byte`, and the last byte for which both hold."""
    rank_a = c.rank_of(code, code[a + c.SHAPE], byte)
    rank_b = c.rank_of(code, code[b + c.SHAPE], byte)
    last = min(c.last_byte(code, a, rank_a), c.last_byte(code, b, rank_b))
    return code[a + c.ENTRIES + rank_a], code[b + c.ENTRIES + rank_b], last


@inline
def same_entry(code: Words, a: int, b: int) -> bool:
    if a >= 0 or b >= 0:
        return a == b
    for field in range(c.ACTION_SIZE):
        if code[field - a] != code[field - b]:
            return False
    return True


@inline
def meter_alike(code: Words, a: int, b: int) -> bool:
    """Return whether tokens that end in two states fit the same room, and go on counting alike."""
    flags = code[a + c.FLAGS] ^ code[b + c.FLAGS]
    return not flags & (c.METERED | c.BOUNDARY | c.NO_REST) and code[a + c.ROOM] == code[b + c.ROOM]


@inline
def _recall(d: Words, a: int, b: int, length: int) -> int:
    """Return whether two entries are alike (_YES or _NO), or if unknown their place in PAIRS."""
    code, pairs, variables = table(d, CODE), table(d, w.PAIRS), table(d, w.VARIABLES)
    if a <= 0 or b <= 0:
        return _NO
    flags_a, flags_b = code[a + c.FLAGS], code[b + c.FLAGS]
    if (flags_a | flags_b) & c.INDENT or (flags_a ^ flags_b) & c.NO_REST:
        return _NO
    if (flags_a | flags_b) & c.METERED and not meter_alike(code, a, b):
        return _NO
    if not length:
        return _YES
    if (flags_a ^ flags_b) & c.EXIT and variables[w.HAS_FOLLOW]:
        return _NO
    size = length_of(d, w.PAIRS)
    at = mix(a << 32, b) * PAIR_SIZE & (size - 1)
    while pairs[at] and (pairs[at] != a or pairs[at + 1] != b):
        at = (at + PAIR_SIZE) & (size - 1)
    if not pairs[at]:
        if 2 * PAIR_SIZE * variables[w.N_PAIRS] >= size:
            return _NO
        variables[w.N_PAIRS] += 1
        pairs[at], pairs[at + 1], pairs[at + _ALIKE], pairs[at + _UNLIKE] = a, b, 0, 0
    if length <= pairs[at + _ALIKE]:
        return _YES
    return _NO if 0 < pairs[at + _UNLIKE] <= length else at


@subroutine
def alike(d: Words, a: int, b: int, length: int) -> bool:
    """Return True only if two entries agree on every text of at most `length` more bytes."""
    code, pairs, stack = table(d, CODE), table(d, w.PAIRS), table(d, w.ALIKE_STACK)
    pair, byte, depth = _recall(d, a, b, length) if length <= _TALLEST else _NO, 0, 0
    if pair < 0:
        return pair == _YES
    while True:
        if byte > 255:
            pairs[pair + _ALIKE] = max(pairs[pair + _ALIKE], length - depth)
            if not depth:
                return True
            depth -= 1
            pair, byte = stack[2 * depth], stack[2 * depth + 1]
            continue
        table(d, w.VARIABLES)[w.WORK] -= 1
        a, b, last = both_entries(code, pairs[pair], pairs[pair + 1], byte)
        byte = last + 1
        inner = _YES if same_entry(code, a, b) else _recall(d, a, b, length - depth - 1)
        if inner != _YES:
            stack[2 * depth], stack[2 * depth + 1] = pair, byte
            pair, byte, depth = inner, 0, depth + 1
        if inner == _NO:
            for level in range(depth):
                pairs[stack[2 * level] + _UNLIKE] = length - level
            return False


@inline
def forget_if_full(d: Words) -> None:
    variables = table(d, w.VARIABLES)
    if 2 * PAIR_SIZE * variables[w.N_PAIRS] >= length_of(d, w.PAIRS):
        variables[w.N_PAIRS] = 0
        for i in range(length_of(d, w.PAIRS)):
            table(d, w.PAIRS)[i] = 0


@subroutine
def differ(d: Words, a: int, b: int, compare: bool) -> None:
    """Turn the sets of tokens of state `b` into those of state `a`.

    With `compare`, look for states that are alike as well as for equal ones.
    """
    code, nodes, stack = table(d, CODE), table(d, w.TRIE), table(d, w.PAIR_STACK)
    variables = table(d, w.VARIABLES)
    forget_if_full(d)
    child, end, level = nodes[FIRST_CHILD], nodes[END_CHILD], 0
    while child != end or level:
        if child == end:
            level -= 4
            child, end, a, b = stack[level], stack[level + 1], stack[level + 2], stack[level + 3]
            continue
        variables[w.WORK] -= 1
        exits = c.EXIT if level and variables[w.HAS_FOLLOW] else 0
        a_exits, b_exits = code[a + c.FLAGS] & exits != 0, code[b + c.FLAGS] & exits != 0
        node, byte, height = child, nodes[child + LABEL] & 255, nodes[child + LABEL] >> 8
        child += NODE_SIZE
        next_a, next_b, last = both_entries(code, a, b, byte)
        if not ((a_exits or b_exits) and follows(d, byte)):
            if same_entry(code, next_a, next_b):
                if not (a_exits or b_exits):
                    child = first_above(nodes, child, end, last)
                continue
            if compare and alike(d, next_a, next_b, height):
                continue
            if min(next_a, next_b) > 0:
                if not (code[next_a + c.FLAGS] | code[next_b + c.FLAGS]) & _NOT_PLAIN:
                    stack[level], stack[level + 1] = child, end
                    stack[level + 2], stack[level + 3] = a, b
                    child, end = nodes[node + FIRST_CHILD], nodes[node + END_CHILD]
                    a, b, level = next_a, next_b, level + 4
                    continue
        if next_b or b_exits:
            explore(d, b, node, child, b_exits, REMOVE)
        if next_a or a_exits:
            explore(d, a, node, child, a_exits, ADD)
