"""The *tour*: the vocabulary's trie in preorder, so that a subtree's tokens are neighbours.

Nearly all of a trie is the ends of words. A node is *wordy* if only letters lie below it.
"""

from fsm_guide.native.kernel import Directory, Words, inline, long_entry
from fsm_guide.vocabulary.kernels import cursor as nodes

Stop = int  # The offset of a node in the tour. The last stop is no node, and has depth 0.
Rank = int  # How many nodes with a token come before a stop.

LABEL = 0  # The byte, the flags below, and above them a notable node's height.
DEPTH = 1  # From 1.
PAST = 2  # The stop after the subtree.
RANK = 3
STOP_SIZE = 4

TOKEN_BIT = 8  # Set if a token ends here.
_WORDY = 1 << 9
NOTABLE = 1 << 10  # Wordy, no taller than TALLEST, and large enough to be worth remembering.
NESTED = 1 << 11  # Its parent is notable.
HEIGHT_SHIFT = 12

TALLEST = 24
_FEWEST_NODES = 12
_DEPTH = nodes.WALKERS_OWN


class Touring(Directory):
    trie: Words
    stack: Words
    tour: Words
    ranked: Words  # [rank] -> the node's token


@inline
def next_letter(byte: int) -> int:
    """Return the first *letter* from `byte` on, or 256: A to Z, a to z, or a byte past ASCII."""
    if byte > 122:
        return max(byte, 128) if byte < 0xF5 else 256
    return max(byte, 97 if byte > 90 else 65)


@long_entry
def lay_out(work: Touring) -> None:
    """Fill `tour` and `ranked`."""
    trie, stack, tour, cursor = work.trie, work.stack, work.tour, nodes.at_root(work.trie)
    stack[_DEPTH], end, rank = 1, 0, 0
    while nodes.has_next(cursor):
        cursor = nodes.move_on(stack, cursor)
        depth, token = stack[cursor.level + _DEPTH], trie[cursor.node + nodes.TOKEN]
        height, label = nodes.height_of(trie, cursor.node), nodes.byte_of(trie, cursor.node)
        label |= _WORDY | (NOTABLE | height << HEIGHT_SHIFT if height <= TALLEST else 0)
        tour[end + DEPTH] = depth
        tour[end + LABEL], tour[end + RANK] = label | (token != nodes.NO_TOKEN) << TOKEN_BIT, rank
        if token != nodes.NO_TOKEN:
            work.ranked[rank], rank = token, rank + 1
        cursor, end = nodes.descend(trie, stack, cursor), end + STOP_SIZE
        stack[cursor.level + _DEPTH] = depth + 1
    tour[end + LABEL], tour[end + DEPTH], tour[end + PAST], tour[end + RANK] = 0, 0, end, rank
    for stop in range(end - STOP_SIZE, -1, -STOP_SIZE):
        label, child = tour[stop + LABEL], stop + STOP_SIZE
        while tour[child + DEPTH] > tour[stop + DEPTH]:
            byte = tour[child + LABEL] & 255
            if next_letter(byte) != byte or not tour[child + LABEL] & _WORDY:
                label &= ~(_WORDY | NOTABLE)
            child = tour[child + PAST]
        if child - stop < _FEWEST_NODES * STOP_SIZE:
            label &= ~NOTABLE
        tour[stop + LABEL], tour[stop + PAST], child = label, child, stop + STOP_SIZE
        while label & NOTABLE and child < tour[stop + PAST]:
            tour[child + LABEL] |= NESTED
            child = tour[child + PAST]
