"""The differential walk: finds the tokens on which a state and its base disagree.

Both go down the vocabulary trie side by side. A subtree is skipped once they are in the same
state, or in states that no text as short as the subtree's height can tell apart.
"""

from fsm_guide.masks.kernels.alike import TALLEST, alike, both_entries, forget_if_full, same_entry
from fsm_guide.masks.kernels.explore import ADD, REMOVE, explore
from fsm_guide.masks.kernels.workspace import Workspace, follows
from fsm_guide.native.kernel import subroutine
from fsm_guide.tables.layout import EXIT, FLAGS, INDENT, NO_REST, State, has_flag
from fsm_guide.vocabulary.kernels import cursor as nodes

# In a level: where the bytes above it have led the state, and where they have led its base.
OURS, THEIRS = nodes.WALKERS_OWN, nodes.WALKERS_OWN + 1


@subroutine
def differ(work: Workspace, state: State, base: State, compare: bool) -> None:
    """Turn the base's sets of tokens into those of the state.

    With `compare`, look for states that are alike as well as for equal ones.
    """
    code, trie, stack, cursor = work.code, work.trie, work.outer_stack, nodes.at_root(work.trie)
    forget_if_full(work)
    if compare and alike(work, state, base, nodes.height_of(trie, 0)):  # As early in a repeat.
        return
    stack[OURS], stack[THEIRS] = state, base
    while nodes.has_next(cursor) and work.effort <= work.max_effort:
        cursor = nodes.move_on(stack, cursor)
        work.effort += 1
        ours, theirs = stack[cursor.level + OURS], stack[cursor.level + THEIRS]
        exits = EXIT if work.has_follow and not nodes.is_first_byte(trie, cursor.node) else 0
        we_exit, they_exit = has_flag(code, ours, exits), has_flag(code, theirs, exits)
        byte = nodes.byte_of(trie, cursor.node)
        our_next, their_next, last = both_entries(code, ours, theirs, byte)
        if not ((we_exit or they_exit) and follows(work, byte)):
            if same_entry(code, our_next, their_next):
                if not (we_exit or they_exit):
                    cursor = nodes.skip_through(trie, cursor, last)
                continue
            height = nodes.height_of(trie, cursor.node)
            if compare and height <= TALLEST and alike(work, our_next, their_next, height):
                continue
            if our_next > 0 and their_next > 0:
                if not (code[our_next + FLAGS] | code[their_next + FLAGS]) & (INDENT | NO_REST):
                    cursor = nodes.descend(trie, stack, cursor)
                    stack[cursor.level + OURS], stack[cursor.level + THEIRS] = our_next, their_next
                    continue
        if their_next or they_exit:
            explore(work, theirs, nodes.subtree(cursor), they_exit, REMOVE)
        if our_next or we_exit:
            explore(work, ours, nodes.subtree(cursor), we_exit, ADD)
