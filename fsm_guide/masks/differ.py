"""The differential walk: finds the tokens on which a state and its reference disagree.

Both go down the vocabulary trie side by side. A subtree is skipped once they are in the same
state, in states that no text as short as the subtree's height can tell apart, or in loops that
no byte of the subtree can part.
"""

from fsm_guide.automaton import layout as c
from fsm_guide.jit import subroutine
from fsm_guide.masks import workspace as w
from fsm_guide.masks.explore import ADD, REMOVE, explore, follows
from fsm_guide.masks.likeness import (
    INCOMPARABLE,
    alike,
    both_entries,
    forget_if_full,
    same_entry,
    strays,
)
from fsm_guide.masks.trie import END_CHILD, FIRST_CHILD, LABEL, NODE_SIZE, first_above
from fsm_guide.memory import Words, table
from fsm_guide.runtime.layout import CODE

_NOT_PLAIN = c.INDENT | c.NO_REST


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
        if compare and next_a == a and next_b == b:
            if not strays(d, a, b) & (table(d, w.ALPHABETS)[node // NODE_SIZE] | INCOMPARABLE):
                continue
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
