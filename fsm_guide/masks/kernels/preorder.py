"""The vocabulary's trie in preorder, so that a subtree's tokens are neighbours.

Nearly all of a trie is the ends of words, so results are cached for the larger subtrees that hold
only letters. Each node also has the set of byte classes that occur in its subtree.
"""

from fsm_guide.native.kernel import KernelArgs, Longs, Words, inline, long_entry
from fsm_guide.vocabulary.kernels import cursor as nodes
from fsm_guide.vocabulary.kernels.plain import after_lead

Position = (
    int  # The offset of a node in the preorder. The last position is no node, and has depth 0.
)
Rank = int  # How many nodes with a token come before a position.

LABEL = 0  # The byte, the flags below, and above them a cached subtree's height.
DEPTH = 1  # From 1.
PAST = 2  # The position after the subtree.
RANK = 3
POS_SIZE = 4

TOKEN_BIT = 8  # Set if a token ends here.
_ONLY_LETTERS = 1 << 9
CACHED = 1 << 10  # Only letters, no taller than TALLEST, and large enough to be worth remembering.
NESTED = 1 << 11  # Its parent is cached.
# Only letters lie below it, but not below its parent. Its own byte is a letter too, or it is not.
OPENS_WORD, PRECEDES_WORD = 1 << 12, 1 << 13
HEIGHT_SHIFT = 14

TALLEST = 24
_FEWEST_NODES = 12
# In a level: the siblings' depth, and the range and the number of the bytes that a character lacks.
_DEPTH, _LOW, _HIGH, _LACKING = range(nodes.WALKERS_OWN, nodes.WALKERS_OWN + 4)

LOWER_CLASSES, UPPER_CLASSES = (1 << 26) - 1, 15 << 26  # In a byte set: a to z, and A to Z.
_BROKEN = 1 << 62  # In a byte set: bytes that are not the beginning of any UTF-8 text.


class PreorderTables(KernelArgs):
    trie: Words
    stack: Words
    preorder: Words
    ranked: Words  # [rank] -> the node's token
    byte_sets: Longs  # [position // POS_SIZE]
    positions: Words  # [node // NODE_SIZE]


@inline
def next_letter(byte: int) -> int:
    """Return the first letter from `byte` on, or 256: A to Z, a to z, or a byte past ASCII."""
    if byte > 122:
        return max(byte, 128) if byte < 0xF5 else 256
    return max(byte, 97 if byte > 90 else 65)


@inline
def byte_class(byte: int) -> int:
    """Return the bit, in a byte set, of the characters that begin with a byte."""
    if byte >= 128:  # Patterns often leave out the line ends, or the spaces, of the first two.
        has_spaces = byte == 0xE1 or byte == 0xE3 or byte == 0xEF
        return 1 << (59 if byte == 0xC2 or byte == 0xE2 else 60 if has_spaces else 61)
    if 97 <= byte <= 122:
        return 1 << (byte - 97)
    if 65 <= byte <= 90:
        return 1 << (26 + (byte - 65) // 7)
    if 48 <= byte <= 57:
        return 1 << 30
    if byte <= 32:
        return 1 << (31 if byte == 32 else 32 if byte == 10 else 33)
    return 1 << (34 + byte % 25)


@inline
def _read_utf8(stack: Words, level: int, byte: int) -> tuple[int, int, int, int]:
    """Return the byte's bit in a byte set, and the last three fields of the level below it."""
    if stack[level + _LACKING]:
        if stack[level + _LOW] <= byte <= stack[level + _HIGH]:
            return 0, 0x80, 0xBF, stack[level + _LACKING] - 1
    elif byte < 0x80:
        return byte_class(byte), 0, 0, 0
    elif 0xC2 <= byte < 0xF5:
        low, high, lacking = after_lead(byte)
        return byte_class(byte), low, high, lacking
    return _BROKEN, 0, 0, 0


@long_entry
def lay_out(work: PreorderTables) -> None:
    """Fill the last four tables."""
    trie, stack, preorder, cursor = work.trie, work.stack, work.preorder, nodes.at_root(work.trie)
    byte_sets, stack[_DEPTH], stack[_LACKING], end, rank = work.byte_sets, 1, 0, 0, 0
    while nodes.has_next(cursor):
        cursor = nodes.move_on(stack, cursor)
        depth, token = stack[cursor.level + _DEPTH], trie[cursor.node + nodes.TOKEN]
        height, label = nodes.height_of(trie, cursor.node), nodes.byte_of(trie, cursor.node)
        label |= _ONLY_LETTERS | (CACHED | height << HEIGHT_SHIFT if height <= TALLEST else 0)
        preorder[end + DEPTH] = depth
        preorder[end + LABEL], preorder[end + RANK] = (
            label | (token != nodes.NO_TOKEN) << TOKEN_BIT,
            rank,
        )
        if token != nodes.NO_TOKEN:
            work.ranked[rank], rank = token, rank + 1
        work.positions[cursor.node // nodes.NODE_SIZE] = end
        byte_set, low, high, lacking = _read_utf8(stack, cursor.level, label & 255)
        byte_sets[end // POS_SIZE] = byte_set
        cursor, end = nodes.descend(trie, stack, cursor), end + POS_SIZE
        stack[cursor.level + _DEPTH], stack[cursor.level + _LACKING] = depth + 1, lacking
        stack[cursor.level + _LOW], stack[cursor.level + _HIGH] = low, high
    preorder[end + LABEL], preorder[end + DEPTH], preorder[end + PAST], preorder[end + RANK] = (
        0,
        0,
        end,
        rank,
    )
    for pos in range(end - POS_SIZE, -1, -POS_SIZE):
        label, child = preorder[pos + LABEL], pos + POS_SIZE
        while preorder[child + DEPTH] > preorder[pos + DEPTH]:
            byte = preorder[child + LABEL] & 255
            if next_letter(byte) != byte or not preorder[child + LABEL] & _ONLY_LETTERS:
                label &= ~(_ONLY_LETTERS | CACHED)
            byte_sets[pos // POS_SIZE] |= byte_sets[child // POS_SIZE]
            if byte & 0xC0 == 0x80:  # By itself, it begins inside a character.
                byte_sets[child // POS_SIZE] |= _BROKEN
            child = preorder[child + PAST]
        if child - pos < _FEWEST_NODES * POS_SIZE:
            label &= ~CACHED
        preorder[pos + LABEL], preorder[pos + PAST], child = label, child, pos + POS_SIZE
        while child < preorder[pos + PAST]:
            byte = preorder[child + LABEL] & 255
            if label & CACHED:
                preorder[child + LABEL] |= NESTED
            elif preorder[child + LABEL] & ~label & _ONLY_LETTERS:
                preorder[child + LABEL] |= (
                    OPENS_WORD if next_letter(byte) == byte else PRECEDES_WORD
                )
            child = preorder[child + PAST]
