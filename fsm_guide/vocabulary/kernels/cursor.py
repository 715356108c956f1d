"""The layout of the vocabulary's trie, and the cursor with which every walk goes over it.

A walk visits nodes in preorder, and enters only the subtrees that it asks for:

    cursor = at_root(trie)
    while has_next(cursor):
        cursor = move_on(stack, cursor)
        if the subtree of cursor.node matters:
            cursor = descend(trie, stack, cursor)

What it knows of the bytes above a node, it keeps in the stack, from `cursor.level + WALKERS_OWN`.
"""

from typing import NamedTuple

from fsm_guide.native.kernel import Words, inline

Node = int  # The offset of a node in the trie. The root is at 0.

# A node. Its children are adjacent, and sorted by byte.
LABEL = 0  # Read by `byte_of` and `height_of`.
FIRST_CHILD = 1
END_CHILD = 2
TOKEN = 3  # The last token with these bytes, or NO_TOKEN. `same_bytes` leads to the rest.
NODE_SIZE = 4
NO_TOKEN = -1

# A level of a walk's stack: where the cursor stood before it came down, then the walk's own fields.
_PARENT, _PARENTS_END, WALKERS_OWN = range(3)
LEVEL_SIZE = 8


class Cursor(NamedTuple):
    """A place among sibling nodes."""

    node: Node
    end: Node  # Past the last sibling.
    level: int  # The offset of their level in the stack.


@inline
def byte_of(trie: Words, node: Node) -> int:
    """Return the byte that leads to a node."""
    return trie[node + LABEL] & 255


@inline
def height_of(trie: Words, node: Node) -> int:
    """Return the length of the longest way from a node down to a leaf."""
    return trie[node + LABEL] >> 8


@inline
def is_first_byte(trie: Words, node: Node) -> bool:
    """Return whether a node is a child of the root."""
    return node < trie[END_CHILD]


@inline
def first_above(trie: Words, node: Node, end: Node, byte: int) -> Node:
    """Return the first of the siblings from `node` to `end` whose byte is above `byte`."""
    if byte == 255:
        return end
    n = (end - node) >> 2
    while n:
        half = n >> 1
        if byte_of(trie, node + NODE_SIZE * half) <= byte:
            node, n = node + NODE_SIZE * (half + 1), n - half - 1
        else:
            n = half
    return node


@inline
def before(first: Node, end: Node) -> Cursor:
    """Start a walk over the siblings from `first` to `end`."""
    return Cursor(first - NODE_SIZE, end, 0)


@inline
def at_root(trie: Words) -> Cursor:
    """Start a walk over the whole trie."""
    return before(trie[FIRST_CHILD], trie[END_CHILD])


@inline
def subtree(cursor: Cursor) -> Cursor:
    """Start a walk over the node that another walk is on, and all below it."""
    return before(cursor.node, cursor.node + NODE_SIZE)


@inline
def has_next(cursor: Cursor) -> bool:
    """Return False once the walk is over. Each level above the cursor's has a sibling left."""
    return cursor.node + NODE_SIZE != cursor.end or cursor.level != 0


@inline
def move_on(stack: Words, cursor: Cursor) -> Cursor:
    """Go to the next sibling, or after the last to the next of the level above."""
    node, end, level = cursor
    if node + NODE_SIZE == end:
        node, end, level = stack[level + _PARENT], stack[level + _PARENTS_END], level - LEVEL_SIZE
    return Cursor(node + NODE_SIZE, end, level)


@inline
def descend(trie: Words, stack: Words, cursor: Cursor) -> Cursor:
    """Make the node's children come next. Those of a last sibling take over its level."""
    node, end, level = cursor
    if node + NODE_SIZE != end:
        level += LEVEL_SIZE
        stack[level + _PARENT], stack[level + _PARENTS_END] = node, end
    return Cursor(trie[node + FIRST_CHILD] - NODE_SIZE, trie[node + END_CHILD], level)


@inline
def skip_through(trie: Words, cursor: Cursor, byte: int) -> Cursor:
    """Pass over the next siblings, as far as the one for `byte`."""
    following = first_above(trie, cursor.node + NODE_SIZE, cursor.end, byte)
    return Cursor(following - NODE_SIZE, cursor.end, cursor.level)
