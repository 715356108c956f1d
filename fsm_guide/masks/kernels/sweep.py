"""The *sweep*: takes a view along the tour, and marks the static and the dynamic tokens by rank.

What it finds below a notable node is remembered for the view's kind. So the ends of words are
walked once for each kind, and each state walks little more than the tokens with punctuation.
"""

from fsm_guide.automaton.kernels.facts import MODULE
from fsm_guide.masks.kernels import tour as stops
from fsm_guide.masks.kernels.kinds import find_kind, kind_below
from fsm_guide.masks.kernels.loops import mark_subtree
from fsm_guide.masks.kernels.tour import (
    DEPTH,
    LABEL,
    NESTED,
    NOTABLE,
    PAST,
    RANK,
    STOP_SIZE,
    TOKEN_BIT,
    Rank,
    Stop,
)
from fsm_guide.masks.kernels.views import (
    KIND,
    NO_VIEW,
    STATIC,
    VERDICT,
    VIEW_SIZE,
    View,
    first_view,
    forget_views,
    move,
)
from fsm_guide.masks.kernels.workspace import Workspace, fact
from fsm_guide.native.bits import lowest_bit, mix
from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.tables.layout import State

# A record of `memos`: a kind and a stop, its slot, where it ends, and then words of `marks`.
_KIND, _STOP, _SLOT, _END, _WORDS = range(5)
_WORD, _BITS, _WORD_SIZE = range(3)
MISS_SIZE = 2  # A record of `misses` is a kind and a stop.


@inline
def _erase(table: Words) -> None:
    for i in range(len(table)):
        table[i] = 0


@subroutine
def forget(work: Workspace) -> None:
    """Empty the tables of views, kinds and memos."""
    memo = 1
    while memo < work.memos_top:
        work.memo_slots[work.memos[memo + _SLOT]], memo = 0, work.memos[memo + _END] + 1
    work.memos_top = work.n_memos = 0
    if work.n_views:
        _erase(work.kinds)
        forget_views(work)


@inline
def _slot_of(slots: Words, memos: Words, kind: int, stop: Stop) -> int:
    slot = mix(kind << 32, stop) & (len(slots) - 1)
    while slots[slot]:
        if memos[slots[slot] + _KIND] == kind and memos[slots[slot] + _STOP] == stop:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@inline
def _copy_marks(work: Workspace, first: Rank, end: Rank, at: int) -> int:
    """Append to a memo the marks from `first` to `end`, and return where it then ends."""
    marks, memos, touched_at = work.marks, work.memos, 2 * work.n_mark_words
    for block in range(first >> 10, ((end - 1) >> 10) + 1):
        touched = marks[touched_at + block] & 0xFFFFFFFF
        touched &= -1 << max((first >> 5) - 32 * block, 0)
        touched &= (2 << min(((end - 1) >> 5) - 32 * block, 31)) - 1
        while touched:
            word, touched = 32 * block + lowest_bit(touched), touched & (touched - 1)
            bits = marks[word] & -1 << max(first - 32 * word, 0)
            bits &= (1 << min(end - 32 * word, 32)) - 1
            if bits:
                memos[at + _WORD], memos[at + _BITS], at = word, bits, at + _WORD_SIZE
    return at


@subroutine
def _remember(work: Workspace, misses_end: int) -> None:
    tour, memos, slots, misses = work.tour, work.memos, work.memo_slots, work.misses
    for miss in range(0, misses_end, MISS_SIZE):
        kind, stop, memo = misses[miss + _KIND], misses[miss + _STOP], work.memos_top + 1
        first, end = tour[stop + STOP_SIZE + RANK], tour[tour[stop + PAST] + RANK]
        longest = _WORDS + 2 * _WORD_SIZE * ((end - first) // 32 + 2)
        if memo + longest > len(memos) or 2 * work.n_memos >= len(slots):
            return
        at = memo + _WORDS
        for shift in range(0, 64 * work.n_mark_words, 32 * work.n_mark_words):
            at = _copy_marks(work, first + shift, end + shift, at)
        memos[memo + _SLOT] = slot = _slot_of(slots, memos, kind, stop)
        slots[slot] = memo
        memos[memo + _KIND], memos[memo + _STOP], memos[memo + _END] = kind, stop, at
        work.memos_top, work.n_memos = at, work.n_memos + 1


@inline
def _mark(work: Workspace, view: View, stop: Stop) -> None:
    marks, verdict = work.marks, work.views[VIEW_SIZE * view + VERDICT]
    if verdict:
        mark = work.tour[stop + RANK] + 32 * work.n_mark_words * (verdict - STATIC)
        marks[mark >> 5] |= (work.tour[stop + LABEL] >> TOKEN_BIT & 1) << (mark & 31)
        marks[2 * work.n_mark_words + (mark >> 10)] |= 1 << (mark >> 5 & 31)


@subroutine
def _run(work: Workspace, stop: Stop) -> Stop:
    """Mark static tokens up to the first stop that needs more thought, and return that one.

    Most of a sweep is spent here, so the word that is being marked is kept in a variable.
    """
    tour, views, moves, marks, path = work.tour, work.views, work.moves, work.marks, work.stack
    end, touched_at = len(tour) - STOP_SIZE, 2 * work.n_mark_words
    alphabets, loops = work.alphabets, work.loops
    word, bits, effort = tour[stop + RANK] >> 5, 0, 0
    while stop < end:
        label, depth, rank = tour[stop + LABEL], tour[stop + DEPTH], tour[stop + RANK]
        parent = path[depth - 1]
        view = moves[256 * parent + (label & 255)]
        if not view:
            stop = tour[stop + PAST]
            continue
        if not alphabets[stop // STOP_SIZE] & ~loops[parent]:
            mark_subtree(work, stop)
            stop, effort = tour[stop + PAST], effort + 1
            continue
        # A notable node needs thought, unless it is nested and the view has stayed the same.
        if label & (NOTABLE | NESTED if view == parent else NOTABLE) == NOTABLE:
            break
        if view == NO_VIEW or views[VIEW_SIZE * view + VERDICT] != STATIC:
            break
        if rank >> 5 != word:
            marks[word] |= bits
            marks[touched_at + (word >> 5)] |= (bits != 0) << (word & 31)
            word, bits = rank >> 5, 0
        bits |= (label >> TOKEN_BIT & 1) << (rank & 31)
        path[depth], stop, effort = view, stop + STOP_SIZE, effort + 1
    marks[word] |= bits
    marks[touched_at + (word >> 5)] |= (bits != 0) << (word & 31)
    work.effort += effort
    return stop


@subroutine
def _recall(work: Workspace, memo: int) -> None:
    marks, memos, touched_at = work.marks, work.memos, 2 * work.n_mark_words
    for at in range(memo + _WORDS, memos[memo + _END], _WORD_SIZE):
        word = memos[at + _WORD]
        marks[word] |= memos[at + _BITS]
        marks[touched_at + (word >> 5)] |= 1 << (word & 31)


@subroutine
def _try_sweep(work: Workspace, state: State) -> bool:
    tour, views, path, slots, misses = (
        work.tour,
        work.views,
        work.stack,
        work.memo_slots,
        work.misses,
    )
    path[0], stop, misses_end = first_view(work, state, fact(work, state, MODULE)), 0, 0
    if path[0] == NO_VIEW:
        return False
    while True:
        stop = _run(work, stop)
        label, depth = tour[stop + LABEL], tour[stop + DEPTH]
        if not depth:
            _remember(work, misses_end)
            return True
        parent = path[depth - 1]
        path[depth] = view = move(work, work.moves, parent, label & 255)
        if view == NO_VIEW:
            return False
        if not view:
            stop = tour[stop + PAST]
            continue
        _mark(work, view, stop)
        work.effort += 1
        if label & NOTABLE and (views[VIEW_SIZE * view + KIND] or find_kind(work, view)) > 0:
            kind = kind_below(views, view, label >> stops.HEIGHT_SHIFT)
            # A memo inside another of the same kind would seldom be asked for.
            if not (label & NESTED and kind == views[VIEW_SIZE * parent + KIND]):
                memo = slots[_slot_of(slots, work.memos, kind, stop)]
                if memo:
                    _recall(work, memo)
                    stop = tour[stop + PAST]
                    continue
                if misses_end < len(misses):
                    misses[misses_end + _KIND], misses[misses_end + _STOP] = kind, stop
                    misses_end += MISS_SIZE
        stop += STOP_SIZE


@inline
def sweep(work: Workspace, state: State) -> bool:
    """Fill `marks`. False: the views were too many or too large, and `marks` is still empty."""
    if 4 * work.memos_top > 3 * len(work.memos) or 2 * work.n_memos >= len(work.memo_slots):
        forget(work)
    while True:
        is_fresh = not work.n_views
        if _try_sweep(work, state):
            return True
        _erase(work.marks)
        forget(work)
        if is_fresh:
            return False
