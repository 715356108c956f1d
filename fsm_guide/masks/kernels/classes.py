"""Sorts subsets into equivalence classes: those of one class take the same ends of words.

A grammar spells a terminal out at each place where it can stand. The copies differ only once
they are left, which letters seldom do, so they are in one class and share their work. The last
counts of a bounded repeat each have their own class, but agree with another on short words.
"""

from fsm_guide.masks.kernels.lazy_dfa import (
    EQ_CLASS,
    NEAR,
    NO_SUBSET,
    REACH,
    SUBSET_SIZE,
    VERDICT,
    Subset,
    intricacy,
    is_plain,
    move,
)
from fsm_guide.masks.kernels.preorder import TALLEST, next_letter
from fsm_guide.masks.kernels.self_loops import find_loops
from fsm_guide.masks.kernels.workspace import Workspace
from fsm_guide.native.bits import mix
from fsm_guide.native.kernel import Words, inline, subroutine

EqClass = int  # The first subset that was found to be of it.
NARROW = -1  # In place of a class: the subset takes so few letters that a walk is quicker.
N_WAYS = 4  # A bucket of `classes` holds the latest classes with some looks.
_FEWEST_LETTERS = 16
_MOST_INTRICACY = 12_000  # That one comparison may add. Keywords can be strung up in many ways.
_RARE_LETTERS = (90, 122)  # Z and z, with which few keywords start.


@inline
def _known_agreement(subsets: Words, a: Subset, b: Subset) -> int:
    """Return a length of words on which two subsets that have classes are known to agree."""
    ours, theirs = SUBSET_SIZE * a, SUBSET_SIZE * b
    if subsets[ours + EQ_CLASS] == subsets[theirs + EQ_CLASS]:
        return TALLEST
    if subsets[ours + NEAR] == subsets[theirs + EQ_CLASS]:
        return subsets[ours + REACH]
    if subsets[ours + EQ_CLASS] == subsets[theirs + NEAR]:
        return subsets[theirs + REACH]
    is_near = subsets[ours + NEAR] == subsets[theirs + NEAR]
    return min(subsets[ours + REACH], subsets[theirs + REACH]) if is_near else 0


@subroutine
def _agreement(work: Workspace, subset: Subset, other: Subset) -> int:
    """Return a length, at most TALLEST, up to which no word tells two subsets apart."""
    subsets, moves, queue, visited = work.subsets, work.moves, work.queue, work.visited
    queue[0], head, tail, level_end, depth, reach = subset << 16 | other, 0, 1, 1, 1, TALLEST + 1
    work.n_comparisons += 1
    stamp, most_intricacy = work.n_comparisons << 32, intricacy(work) + _MOST_INTRICACY
    while head < tail:
        if head == level_end:
            depth, level_end = depth + 1, tail
        if depth > min(reach, TALLEST) or intricacy(work) > most_intricacy:
            return depth - 1
        subset, other, last_pair, byte = queue[head] >> 16, queue[head] & 0xFFFF, 0, next_letter(0)
        head, work.effort = head + 1, work.effort + 32
        while byte < 256:
            a, b = move(work, moves, subset, byte), move(work, moves, other, byte)
            pair, byte = a << 16 | b, next_letter(byte + 1)
            if pair == last_pair or a == b != NO_SUBSET:
                continue
            if (
                min(a, b) <= 0
                or subsets[SUBSET_SIZE * a + VERDICT] != subsets[SUBSET_SIZE * b + VERDICT]
            ):
                return depth - 1
            last_pair, slot = pair, mix(0, pair) & (len(visited) - 1)
            ours, theirs = subsets[SUBSET_SIZE * a + EQ_CLASS], subsets[SUBSET_SIZE * b + EQ_CLASS]
            if ours > 0 and theirs > 0 and (ours == theirs or is_plain(work, a)):
                reach = min(reach, depth + _known_agreement(subsets, a, b))
            elif visited[slot] != stamp | pair:
                if tail == len(queue):
                    return depth - 1
                visited[slot], queue[tail], tail = stamp | pair, pair, tail + 1
    if reach > TALLEST:  # Nothing was cut short, so every pair on the way is of one class as well.
        for i in range(1, tail):
            a, b = queue[i] >> 16, queue[i] & 0xFFFF
            subsets[SUBSET_SIZE * b + EQ_CLASS] = subsets[SUBSET_SIZE * b + EQ_CLASS] or b
            subsets[SUBSET_SIZE * a + EQ_CLASS] = subsets[SUBSET_SIZE * b + EQ_CLASS]
    return min(reach, TALLEST)


@inline
def _note_near(subsets: Words, subset: Subset, eq_class: EqClass, reach: int) -> None:
    """Keep the class that agrees furthest with the subset; of several, the most widely known."""
    if reach > subsets[SUBSET_SIZE * subset + REACH]:
        is_enough = subsets[SUBSET_SIZE * eq_class + REACH] >= reach
        subsets[SUBSET_SIZE * subset + NEAR] = (
            subsets[SUBSET_SIZE * eq_class + NEAR] if is_enough else eq_class
        )
        subsets[SUBSET_SIZE * subset + REACH] = reach


@inline
def _is_steady(work: Workspace, subset: Subset) -> bool:
    """Return whether letters lead back to the subset, at once or after another."""
    for byte in _RARE_LETTERS:
        after = move(work, work.moves, subset, byte)
        if after > 0 and move(work, work.moves, after, byte) == subset:
            return True
    return False


@subroutine
def find_eq_class(work: Workspace, subset: Subset) -> EqClass:
    """Settle the subset's class, and return it."""
    if _is_steady(work, subset):
        find_loops(work, subset)
    elif not is_plain(work, subset):  # It is too dear to compare.
        work.subsets[SUBSET_SIZE * subset + EQ_CLASS] = subset
        return subset
    moves, classes, looks, n_letters, byte = work.moves, work.classes, 0, 0, next_letter(0)
    while byte < 256:
        after, byte = move(work, moves, subset, byte), next_letter(byte + 1)
        looks, n_letters = 31 * looks + (after > 0) + (after == subset), n_letters + (after > 0)
    eq_class = NARROW
    if n_letters >= _FEWEST_LETTERS:
        bucket, way, eq_class = N_WAYS * mix(looks, 0) & (len(classes) - 1), 0, subset
        while way < N_WAYS and classes[bucket + way]:
            reach = _agreement(work, subset, classes[bucket + way])
            if reach == TALLEST:
                eq_class = classes[bucket + way]
                for field in (NEAR, REACH):
                    work.subsets[SUBSET_SIZE * subset + field] = work.subsets[
                        SUBSET_SIZE * eq_class + field
                    ]
                break
            _note_near(work.subsets, subset, classes[bucket + way], reach)
            way += 1
        for i in range(bucket + min(way, N_WAYS - 1), bucket, -1):
            classes[i] = classes[i - 1]
        classes[bucket] = eq_class
    work.subsets[SUBSET_SIZE * subset + EQ_CLASS] = eq_class
    return eq_class


@inline
def eq_class_below(subsets: Words, subset: Subset, height: int) -> EqClass:
    """Return a class that agrees with the subset down to this depth; 0 if none is known."""
    return subsets[
        SUBSET_SIZE * subset
        + (NEAR if height <= subsets[SUBSET_SIZE * subset + REACH] else EQ_CLASS)
    ]
