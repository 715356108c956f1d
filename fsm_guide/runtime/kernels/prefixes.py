"""A tracker's *memory*: the set of the prefixes of its items, each as a digest.

Each prefix extends the one before, so new ones come in a row. They are stored as a *chain*, and
only the first enters a tree. An item that starts as an earlier one did reads along that chain, and
looks in the tree only where it leaves it. Nothing that is stored is ever changed.
"""

from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.runtime.kernels.records import allocate, copy_record

Memory = int  # It lies inside a tracker.

N_PREFIXES = 0
_TREE = 1
_AHEAD = 2  # Where the latest prefix's chain goes on; 0 if that prefix is new.
_NEW = 3  # The new prefixes that are in no chain yet, as a list from the latest back.
MEMORY_SIZE = 4

# A chain is digests, and then 0. A link of the list, and a node of the tree, start with a digest.
DIGEST_SIZE = 2
_EARLIER, _LINK_SIZE = 2, 3
_CHAIN, _CHILDREN, _NODE_SIZE = 2, 3, 7
_LONGEST_CHAIN = 32  # A mask may end the current chain on trial, so that has to be quick.
ROOM = 33 * _NODE_SIZE + (_LONGEST_CHAIN + 1) * DIGEST_SIZE + _LINK_SIZE  # For one call.


@inline
def load(arena: Words, at: int) -> int:
    return arena[at + 1] << 32 | arena[at] & 0xFFFFFFFF


@inline
def store(arena: Words, at: int, digest: int) -> None:
    arena[at], arena[at + 1] = digest, digest >> 32


@inline
def find_prefix(arena: Words, memory: Memory, digest: int) -> int:
    """Return where a successor of the latest prefix lies in a chain, or 0."""
    ahead = arena[memory + _AHEAD]
    if ahead and load(arena, ahead) == digest:
        return ahead
    node, way = arena[memory + _TREE], digest
    while node and load(arena, node) != digest:
        node, way = arena[node + _CHILDREN + (way & 3)], way >> 2
    return arena[node + _CHAIN] if node else 0


@subroutine
def end_chain(arena: Words, memory: Memory) -> None:
    """Store the new prefixes. This must come before any prefix that does not follow the latest."""
    link, n = arena[memory + _NEW], 0
    arena[memory + _AHEAD] = 0
    while link:
        link, n = arena[link + _EARLIER], n + 1
    if not n:
        return
    chain, link, arena[memory + _NEW] = (
        allocate(arena, (n + 1) * DIGEST_SIZE),
        arena[memory + _NEW],
        0,
    )
    store(arena, chain + n * DIGEST_SIZE, 0)
    for i in range(n - 1, -1, -1):
        store(arena, chain + i * DIGEST_SIZE, load(arena, link))
        link = arena[link + _EARLIER]
    branch, way = memory + _TREE, load(arena, chain)
    while arena[branch]:
        node = copy_record(arena, arena[branch], _NODE_SIZE)
        arena[branch] = node
        branch, way = node + _CHILDREN + (way & 3), way >> 2
    leaf = allocate(arena, _NODE_SIZE)
    store(arena, leaf, load(arena, chain))
    for field in range(_CHILDREN, _NODE_SIZE):
        arena[leaf + field] = 0
    arena[leaf + _CHAIN], arena[branch] = chain, leaf


@inline
def add_prefix(arena: Words, memory: Memory, digest: int) -> bool:
    """Make a successor of the latest prefix the latest, and return whether it is new."""
    found = 0 if arena[memory + _NEW] else find_prefix(arena, memory, digest)
    arena[memory + _AHEAD] = found + DIGEST_SIZE if found else 0
    if found:
        return False
    link = allocate(arena, _LINK_SIZE)
    store(arena, link, digest)
    arena[link + _EARLIER], arena[memory + _NEW] = arena[memory + _NEW], link
    arena[memory + N_PREFIXES] += 1
    if not arena[memory + N_PREFIXES] % _LONGEST_CHAIN:
        end_chain(arena, memory)
    return True
