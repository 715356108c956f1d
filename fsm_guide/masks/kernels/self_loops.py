"""Finds the byte classes on which a subset stays as it is, as a string does on most.

If a subtree has no other bytes, all its tokens are static, and none has to be walked. Nor has
any in a subtree of letters, if the subset stays on a to z, or on A to Z too, and refuses the rest.
"""

from fsm_guide.masks.kernels.lazy_dfa import (
    HAS_LOOPS,
    PLAIN_WORDS,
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
    UPPER_CLASSES,
    Position,
    byte_class,
    next_letter,
)
from fsm_guide.masks.kernels.workspace import Workspace
from fsm_guide.native.kernel import inline, popcount, subroutine
from fsm_guide.vocabulary.kernels.plain import after_lead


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


@inline
def _plain_words_of(work: Workspace, subset: Subset, loops: int) -> int:
    """Return the row of `plain_words` that has the words which a subset takes, or 0."""
    row, byte = 1 + (loops & UPPER_CLASSES == UPPER_CLASSES), next_letter(0)
    while byte < 256:
        if 97 <= byte <= 122 or (row == 2 and byte < 128):
            if not loops & byte_class(byte):
                return 0
        elif move(work, work.moves, subset, byte):
            return 0
        byte = next_letter(byte + 1)
    return row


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
    row = _plain_words_of(work, subset, staying & ~leaving)
    work.subsets[SUBSET_SIZE * subset + PLAIN_WORDS] = row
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


@inline
def mark_plain_words(work: Workspace, pos: Position, row: int) -> bool:
    """Mark as static the tokens at and below a position that a row of `plain_words` has.

    False: it has none of them, which may be for the sake of the bytes above the position.
    """
    marks, plain, start = work.marks, work.plain_words, (row - 1) * work.n_mark_words
    first, last = work.preorder[pos + RANK], work.preorder[work.preorder[pos + PAST] + RANK] - 1
    inside, found = -1 << (first & 31), 0
    for word in range(first >> 5, (last >> 5) + 1):
        bits = plain[start + word] & inside & (2 << min(last - 32 * word, 31)) - 1
        marks[word], inside, found = marks[word] | bits, -1, found | bits
        marks[2 * work.n_mark_words + (word >> 5)] |= 1 << (word & 31)
    work.effort += 1 + (last - first) // 128
    return found != 0
