"""Finds the byte classes on which a subset stays as it is, as a string does on most.

If a subtree has no other bytes, all its tokens are static, and none has to be walked.
"""

from fsm_guide.masks.kernels.lazy_dfa import (
    HAS_LOOPS,
    STATIC,
    SUBSET_SIZE,
    VERDICT,
    Subset,
    is_in_word,
    is_plain,
    move,
)
from fsm_guide.masks.kernels.preorder import (
    PAST,
    RANK,
    Position,
    after_lead,
    byte_class,
    next_letter,
)
from fsm_guide.masks.kernels.workspace import Workspace
from fsm_guide.native.kernel import inline, popcount, subroutine


@inline
def _is_static(work: Workspace, subset: Subset) -> bool:
    return subset > 0 and work.subsets[SUBSET_SIZE * subset + VERDICT] == STATIC


@inline
def _comes_back(work: Workspace, subset: Subset, byte: int) -> bool:
    """Return whether each character that begins with the byte leads back to the subset."""
    moves, (low, high, lacking) = work.moves, after_lead(byte)
    inner = move(work, moves, subset, byte)
    for _ in range(lacking):
        if not _is_static(work, inner):
            return False
        after = move(work, moves, inner, low)
        for following in range(low, high + 1):
            if move(work, moves, inner, following) != after:
                return False
        inner, low, high = after, 0x80, 0xBF
    return inner == subset


@subroutine
def find_loops(work: Workspace, subset: Subset) -> int:
    """Settle the subset's entry in `loops`, and return it."""
    if work.subsets[SUBSET_SIZE * subset + HAS_LOOPS] or not _is_static(work, subset):
        return work.loops[subset]
    work.subsets[SUBSET_SIZE * subset + HAS_LOOPS] = 1
    staying, leaving, tries_all = 0, 0, is_plain(work, subset) and not is_in_word(work, subset)
    for byte in range(0xF5):
        if 0x80 <= byte < 0xC2 or leaving & byte_class(byte):
            continue
        # Where a subset has frames, what follows a mark is dear to find, and seldom needed.
        if (tries_all or next_letter(byte) == byte) and _comes_back(work, subset, byte):
            staying |= byte_class(byte)
        else:
            leaving |= byte_class(byte)
    if popcount(staying & ~leaving) > popcount(work.loops[subset]):
        work.loops[subset] = staying & ~leaving
    return work.loops[subset]


@inline
def mark_subtree(work: Workspace, pos: Position) -> None:
    """Mark every token at and below a position as static."""
    marks, touched_at = work.marks, 2 * work.n_mark_words
    first, last = work.preorder[pos + RANK], work.preorder[work.preorder[pos + PAST] + RANK] - 1
    bits = -1 << (first & 31)
    for word in range(first >> 5, last >> 5):
        marks[word], bits = marks[word] | bits, -1
        marks[touched_at + (word >> 5)] |= 1 << (word & 31)
    marks[last >> 5] |= bits & (2 << (last & 31)) - 1
    marks[touched_at + (last >> 10)] |= 1 << (last >> 5 & 31)
