"""Runs the lazy DFA over the trie in preorder, and marks the static and the dynamic tokens.

What it finds in a subtree of letters is cached for the subset's equivalence class. So the ends of
words are walked once for each class, and each state walks little more than the tokens with
punctuation.
"""

from fsm_guide.automaton.kernels.facts import MODULE
from fsm_guide.masks.kernels import preorder as positions
from fsm_guide.masks.kernels.classes import eq_class_below, find_eq_class
from fsm_guide.masks.kernels.lazy_dfa import (
    EQ_CLASS,
    NO_SUBSET,
    PLAIN_WORDS,
    STAND_INS,
    STATIC,
    SUBSET_SIZE,
    VERDICT,
    Subset,
    first_subset,
    forget_subsets,
    intricacy,
    move,
    stand_in,
    word_subset,
)
from fsm_guide.masks.kernels.letters import find_traits
from fsm_guide.masks.kernels.preorder import (
    CACHED,
    DEPTH,
    LABEL,
    NESTED,
    OPENS_WORD,
    PAST,
    POS_SIZE,
    PRECEDES_WORD,
    RANK,
    TOKEN_BIT,
    Position,
    Rank,
)
from fsm_guide.masks.kernels.self_loops import mark_plain_words, mark_subtree
from fsm_guide.masks.kernels.workspace import Workspace, fact
from fsm_guide.native.bits import lowest_bit, mix
from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.tables.layout import State

# A record of `memos`: a class and a position, its slot, where it ends, and then words of `marks`.
_EQ_CLASS, _POS, _SLOT, _END, _WORDS = range(5)
_WORD, _BITS, _WORD_SIZE = range(3)
MISS_SIZE = 2  # A record of `misses` is a class and a position.
_KEY_WORDS_PER_TRAIT = 2


@inline
def _erase(table: Words) -> None:
    for i in range(len(table)):
        table[i] = 0


@subroutine
def forget(work: Workspace) -> None:
    """Empty the tables of subsets, classes and memos."""
    memo = 1
    while memo < work.memos_top:
        work.memo_slots[work.memos[memo + _SLOT]], memo = 0, work.memos[memo + _END] + 1
    work.memos_top = work.n_memos = 0
    if work.n_subsets:
        _erase(work.classes)
        forget_subsets(work)


@inline
def _slot_of(slots: Words, memos: Words, eq_class: int, pos: Position) -> int:
    slot = mix(eq_class << 32, pos) & (len(slots) - 1)
    while slots[slot]:
        if memos[slots[slot] + _EQ_CLASS] == eq_class and memos[slots[slot] + _POS] == pos:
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
    preorder, memos, slots, misses = work.preorder, work.memos, work.memo_slots, work.misses
    for miss in range(0, misses_end, MISS_SIZE):
        eq_class, pos, memo = misses[miss + _EQ_CLASS], misses[miss + _POS], work.memos_top + 1
        first, end = preorder[pos + POS_SIZE + RANK], preorder[preorder[pos + PAST] + RANK]
        longest = _WORDS + 2 * _WORD_SIZE * ((end - first) // 32 + 2)
        if memo + longest > len(memos) or 2 * work.n_memos >= len(slots):
            return
        at = memo + _WORDS
        for shift in range(0, 64 * work.n_mark_words, 32 * work.n_mark_words):
            at = _copy_marks(work, first + shift, end + shift, at)
        memos[memo + _SLOT] = slot = _slot_of(slots, memos, eq_class, pos)
        slots[slot] = memo
        memos[memo + _EQ_CLASS], memos[memo + _POS], memos[memo + _END] = eq_class, pos, at
        work.memos_top, work.n_memos = at, work.n_memos + 1


@inline
def _mark(work: Workspace, subset: Subset, pos: Position) -> None:
    marks, verdict = work.marks, work.subsets[SUBSET_SIZE * subset + VERDICT]
    if verdict:
        mark = work.preorder[pos + RANK] + 32 * work.n_mark_words * (verdict - STATIC)
        marks[mark >> 5] |= (work.preorder[pos + LABEL] >> TOKEN_BIT & 1) << (mark & 31)
        marks[2 * work.n_mark_words + (mark >> 10)] |= 1 << (mark >> 5 & 31)


@subroutine
def _scan_static(work: Workspace, pos: Position) -> Position:
    """Mark static tokens up to the first position that needs more thought, and return that one.

    Most of a scan is spent here, so the word that is being marked is kept in a variable.
    """
    preorder, subsets, moves, marks, path = (
        work.preorder,
        work.subsets,
        work.moves,
        work.marks,
        work.stack,
    )
    end, touched_at = len(preorder) - POS_SIZE, 2 * work.n_mark_words
    byte_sets, loops = work.byte_sets, work.loops
    word, bits, effort = preorder[pos + RANK] >> 5, 0, 0
    has_stand_in = OPENS_WORD | PRECEDES_WORD if work.has_traits else 0
    while pos < end:
        label, depth, rank = preorder[pos + LABEL], preorder[pos + DEPTH], preorder[pos + RANK]
        parent = path[depth - 1]
        if label & has_stand_in:
            parent = subsets[SUBSET_SIZE * parent + STAND_INS + (label & PRECEDES_WORD != 0)]
            if parent <= 0:
                break
        subset = moves[256 * parent + (label & 255)]
        if not subset:
            pos = preorder[pos + PAST]
            continue
        if not byte_sets[pos // POS_SIZE] & ~loops[parent]:
            mark_subtree(work, pos)
            pos, effort = preorder[pos + PAST], effort + 1
            continue
        # A cached subtree needs thought, unless it is nested and the subset has stayed the same.
        if label & (CACHED | NESTED if subset == parent else CACHED) == CACHED:
            break
        if subset == NO_SUBSET or subsets[SUBSET_SIZE * subset + VERDICT] != STATIC:
            break
        if rank >> 5 != word:
            marks[word] |= bits
            marks[touched_at + (word >> 5)] |= (bits != 0) << (word & 31)
            word, bits = rank >> 5, 0
        bits |= (label >> TOKEN_BIT & 1) << (rank & 31)
        path[depth], pos, effort = subset, pos + POS_SIZE, effort + 1
    marks[word] |= bits
    marks[touched_at + (word >> 5)] |= (bits != 0) << (word & 31)
    work.effort += effort
    return pos


@subroutine
def _recall(work: Workspace, memo: int) -> None:
    marks, memos, touched_at = work.marks, work.memos, 2 * work.n_mark_words
    work.effort += 2 + (memos[memo + _END] - memo) // 8
    for at in range(memo + _WORDS, memos[memo + _END], _WORD_SIZE):
        word = memos[at + _WORD]
        marks[word] |= memos[at + _BITS]
        marks[touched_at + (word >> 5)] |= 1 << (word & 31)


@inline
def _wants_traits(work: Workspace) -> bool:
    """Return whether threads and frames have by now cost about as much as finding traits does."""
    return not work.has_traits and 0 < _KEY_WORDS_PER_TRAIT * len(work.traits) < intricacy(work)


@subroutine
def _try_scan(work: Workspace, state: State) -> bool:
    preorder, subsets, path, slots, misses = (
        work.preorder,
        work.subsets,
        work.stack,
        work.memo_slots,
        work.misses,
    )
    path[0], pos, misses_end = first_subset(work, state, fact(work, state, MODULE)), 0, 0
    if path[0] == NO_SUBSET:
        return False
    while True:
        pos = _scan_static(work, pos)
        label, depth = preorder[pos + LABEL], preorder[pos + DEPTH]
        if not depth:
            _remember(work, misses_end)
            return True
        parent = path[depth - 1]
        if label & (OPENS_WORD | PRECEDES_WORD):
            parent = stand_in(work, parent, label & OPENS_WORD != 0)
        subset = move(work, work.moves, parent, label & 255) if parent > 0 else NO_SUBSET
        if subset > 0 and label & CACHED and work.has_traits:
            subset = word_subset(work, subset)
        if subset == NO_SUBSET or work.effort > work.max_effort or _wants_traits(work):
            return False
        path[depth] = subset
        if not subset:
            pos = preorder[pos + PAST]
            continue
        _mark(work, subset, pos)
        work.effort += 2
        if (
            label & CACHED
            and (subsets[SUBSET_SIZE * subset + EQ_CLASS] or find_eq_class(work, subset)) > 0
        ):
            row = subsets[SUBSET_SIZE * subset + PLAIN_WORDS]
            if row and mark_plain_words(work, pos, row):
                pos = preorder[pos + PAST]
                continue
            eq_class = eq_class_below(subsets, subset, label >> positions.HEIGHT_SHIFT)
            # A memo inside another of the same class would seldom be asked for.
            if not (label & NESTED and eq_class == subsets[SUBSET_SIZE * parent + EQ_CLASS]):
                memo = slots[_slot_of(slots, work.memos, eq_class, pos)]
                if memo:
                    _recall(work, memo)
                    pos = preorder[pos + PAST]
                    continue
                if misses_end < len(misses):
                    misses[misses_end + _EQ_CLASS], misses[misses_end + _POS] = eq_class, pos
                    misses_end += MISS_SIZE
        pos += POS_SIZE


@inline
def scan(work: Workspace, state: State) -> bool:
    """Fill `marks`. False: the subsets were too many or too large, and `marks` is still empty."""
    if 4 * work.memos_top > 3 * len(work.memos) or 2 * work.n_memos >= len(work.memo_slots):
        forget(work)
    while work.effort <= work.max_effort:
        is_fresh = not work.n_subsets
        if _try_scan(work, state):
            return True
        _erase(work.marks)
        wants_traits = _wants_traits(work)
        forget(work)
        if wants_traits:
            find_traits(work)
        elif is_fresh:
            break
    return False
