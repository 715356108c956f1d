"""Finds the sorts of bytes on which a view stays as it is, as a string does on most.

If those hold a subtree's whole alphabet, all its tokens are static, and none has to be walked.
"""

from fsm_guide.masks.kernels.tour import PAST, RANK, Stop, after_lead, next_letter, sort_of
from fsm_guide.masks.kernels.views import STATIC, VERDICT, VIEW_SIZE, View, is_plain, move
from fsm_guide.masks.kernels.workspace import Workspace
from fsm_guide.native.kernel import inline, subroutine


@inline
def _is_static(work: Workspace, view: View) -> bool:
    return view > 0 and work.views[VIEW_SIZE * view + VERDICT] == STATIC


@inline
def _comes_back(work: Workspace, view: View, byte: int) -> bool:
    """Return whether each character that begins with the byte leads back to the view."""
    moves, (low, high, lacking) = work.moves, after_lead(byte)
    inner = move(work, moves, view, byte)
    for _ in range(lacking):
        if not _is_static(work, inner):
            return False
        after = move(work, moves, inner, low)
        for following in range(low, high + 1):
            if move(work, moves, inner, following) != after:
                return False
        inner, low, high = after, 0x80, 0xBF
    return inner == view


@subroutine
def find_loops(work: Workspace, view: View) -> int:
    """Settle the view's entry in `loops`, and return it."""
    if work.loops[view] or not _is_static(work, view):
        return work.loops[view]
    staying, leaving, tries_all = 0, 0, is_plain(work, view)
    for byte in range(0xF5):
        if 0x80 <= byte < 0xC2 or leaving & sort_of(byte):
            continue
        # Where a view has frames, what follows a mark is dear to find, and seldom needed.
        if (tries_all or next_letter(byte) == byte) and _comes_back(work, view, byte):
            staying |= sort_of(byte)
        else:
            leaving |= sort_of(byte)
    work.loops[view] = staying & ~leaving
    return work.loops[view]


@inline
def mark_subtree(work: Workspace, stop: Stop) -> None:
    """Mark every token at and below a stop as static."""
    marks, touched_at = work.marks, 2 * work.n_mark_words
    first, last = work.tour[stop + RANK], work.tour[work.tour[stop + PAST] + RANK] - 1
    bits = -1 << (first & 31)
    for word in range(first >> 5, last >> 5):
        marks[word], bits = marks[word] | bits, -1
        marks[touched_at + (word >> 5)] |= 1 << (word & 31)
    marks[last >> 5] |= bits & (2 << (last & 31)) - 1
    marks[touched_at + (last >> 10)] |= 1 << (last >> 5 & 31)
