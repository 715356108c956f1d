"""Sorts views into *kinds*: those of one kind agree on all that can lie below a notable node.

A grammar spells a terminal out at each place where it can stand. The copies differ only once
they are left, which letters seldom do, so they are of one kind and share their work. The last
counts of a bounded repeat are each a kind, but *near* another: they agree with it on short words.
"""

from fsm_guide.masks.kernels.loops import find_loops
from fsm_guide.masks.kernels.tour import TALLEST, next_letter
from fsm_guide.masks.kernels.views import (
    KIND,
    NEAR,
    NO_VIEW,
    REACH,
    VERDICT,
    VIEW_SIZE,
    View,
    intricacy,
    is_plain,
    move,
)
from fsm_guide.masks.kernels.workspace import Workspace
from fsm_guide.native.bits import mix
from fsm_guide.native.kernel import Words, inline, subroutine

Kind = int  # The first view that was found to be of it.
NARROW = -1  # In place of a kind: the view takes so few letters that a walk is quicker.
N_WAYS = 4  # A bucket of `kinds` holds the latest kinds with some looks.
_FEWEST_LETTERS = 16
_MOST_INTRICACY = 12_000  # That one comparison may add. Keywords can be strung up in many ways.
_RARE_LETTERS = (90, 122)  # Z and z, with which few keywords start.


@inline
def _known_agreement(views: Words, a: View, b: View) -> int:
    """Return a length of words on which two views that have kinds are known to agree."""
    ours, theirs = VIEW_SIZE * a, VIEW_SIZE * b
    if views[ours + KIND] == views[theirs + KIND]:
        return TALLEST
    if views[ours + NEAR] == views[theirs + KIND]:
        return views[ours + REACH]
    if views[ours + KIND] == views[theirs + NEAR]:
        return views[theirs + REACH]
    is_near = views[ours + NEAR] == views[theirs + NEAR]
    return min(views[ours + REACH], views[theirs + REACH]) if is_near else 0


@subroutine
def _agreement(work: Workspace, view: View, other: View) -> int:
    """Return a length, at most TALLEST, up to which no word tells two views apart."""
    views, moves, queue, visited = work.views, work.moves, work.queue, work.visited
    queue[0], head, tail, level_end, depth, reach = view << 16 | other, 0, 1, 1, 1, TALLEST + 1
    work.n_comparisons += 1
    stamp, most_intricacy = work.n_comparisons << 32, intricacy(work) + _MOST_INTRICACY
    while head < tail:
        if head == level_end:
            depth, level_end = depth + 1, tail
        if depth > min(reach, TALLEST) or intricacy(work) > most_intricacy:
            return depth - 1
        view, other, last_pair, byte = queue[head] >> 16, queue[head] & 0xFFFF, 0, next_letter(0)
        head, work.effort = head + 1, work.effort + 32
        while byte < 256:
            a, b = move(work, moves, view, byte), move(work, moves, other, byte)
            pair, byte = a << 16 | b, next_letter(byte + 1)
            if pair == last_pair or a == b != NO_VIEW:
                continue
            if min(a, b) <= 0 or views[VIEW_SIZE * a + VERDICT] != views[VIEW_SIZE * b + VERDICT]:
                return depth - 1
            last_pair, slot = pair, mix(0, pair) & (len(visited) - 1)
            ours, theirs = views[VIEW_SIZE * a + KIND], views[VIEW_SIZE * b + KIND]
            if ours > 0 and theirs > 0 and (ours == theirs or is_plain(work, a)):
                reach = min(reach, depth + _known_agreement(views, a, b))
            elif visited[slot] != stamp | pair:
                if tail == len(queue):
                    return depth - 1
                visited[slot], queue[tail], tail = stamp | pair, pair, tail + 1
    if reach > TALLEST:  # Nothing was cut short, so every pair on the way is of one kind as well.
        for i in range(1, tail):
            a, b = queue[i] >> 16, queue[i] & 0xFFFF
            views[VIEW_SIZE * b + KIND] = views[VIEW_SIZE * b + KIND] or b
            views[VIEW_SIZE * a + KIND] = views[VIEW_SIZE * b + KIND]
    return min(reach, TALLEST)


@inline
def _note_near(views: Words, view: View, kind: Kind, reach: int) -> None:
    """Keep the kind that the view agrees with furthest; of such kinds, the most widely known."""
    if reach > views[VIEW_SIZE * view + REACH]:
        is_enough = views[VIEW_SIZE * kind + REACH] >= reach
        views[VIEW_SIZE * view + NEAR] = views[VIEW_SIZE * kind + NEAR] if is_enough else kind
        views[VIEW_SIZE * view + REACH] = reach


@inline
def _is_steady(work: Workspace, view: View) -> bool:
    """Return whether letters lead back to the view, at once or after another."""
    for byte in _RARE_LETTERS:
        after = move(work, work.moves, view, byte)
        if after > 0 and move(work, work.moves, after, byte) == view:
            return True
    return False


@subroutine
def find_kind(work: Workspace, view: View) -> Kind:
    """Settle the view's kind, and return it."""
    if _is_steady(work, view):
        find_loops(work, view)
    elif not is_plain(work, view):  # It is too dear to compare.
        work.views[VIEW_SIZE * view + KIND] = view
        return view
    moves, kinds, looks, n_letters, byte = work.moves, work.kinds, 0, 0, next_letter(0)
    while byte < 256:
        after, byte = move(work, moves, view, byte), next_letter(byte + 1)
        looks, n_letters = 31 * looks + (after > 0) + (after == view), n_letters + (after > 0)
    kind = NARROW
    if n_letters >= _FEWEST_LETTERS:
        bucket, way, kind = N_WAYS * mix(looks, 0) & (len(kinds) - 1), 0, view
        while way < N_WAYS and kinds[bucket + way]:
            reach = _agreement(work, view, kinds[bucket + way])
            if reach == TALLEST:
                kind = kinds[bucket + way]
                for field in (NEAR, REACH):
                    work.views[VIEW_SIZE * view + field] = work.views[VIEW_SIZE * kind + field]
                break
            _note_near(work.views, view, kinds[bucket + way], reach)
            way += 1
        for i in range(bucket + min(way, N_WAYS - 1), bucket, -1):
            kinds[i] = kinds[i - 1]
        kinds[bucket] = kind
    work.views[VIEW_SIZE * view + KIND] = kind
    return kind


@inline
def kind_below(views: Words, view: View, height: int) -> Kind:
    """Return a kind that agrees with the view on a subtree of this height; 0 if none is known."""
    return views[VIEW_SIZE * view + (NEAR if height <= views[VIEW_SIZE * view + REACH] else KIND)]
