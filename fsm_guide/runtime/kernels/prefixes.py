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
def load(heap: Words, at: int) -> int:
    return heap[at + 1] << 32 | heap[at] & 0xFFFFFFFF


@inline
def store(heap: Words, at: int, digest: int) -> None:
    heap[at], heap[at + 1] = digest, digest >> 32


@inline
def find_prefix(heap: Words, memory: Memory, digest: int) -> int:
    """Return where a successor of the latest prefix lies in a chain, or 0."""
    ahead = heap[memory + _AHEAD]
    if ahead and load(heap, ahead) == digest:
        return ahead
    node, way = heap[memory + _TREE], digest
    while node and load(heap, node) != digest:
        node, way = heap[node + _CHILDREN + (way & 3)], way >> 2
    return heap[node + _CHAIN] if node else 0


@subroutine
def end_chain(heap: Words, memory: Memory) -> None:
    """Store the new prefixes. This must come before any prefix that does not follow the latest."""
    link, n = heap[memory + _NEW], 0
    heap[memory + _AHEAD] = 0
    while link:
        link, n = heap[link + _EARLIER], n + 1
    if not n:
        return
    chain, link, heap[memory + _NEW] = allocate(heap, (n + 1) * DIGEST_SIZE), heap[memory + _NEW], 0
    store(heap, chain + n * DIGEST_SIZE, 0)
    for i in range(n - 1, -1, -1):
        store(heap, chain + i * DIGEST_SIZE, load(heap, link))
        link = heap[link + _EARLIER]
    branch, way = memory + _TREE, load(heap, chain)
    while heap[branch]:
        node = copy_record(heap, heap[branch], _NODE_SIZE)
        heap[branch] = node
        branch, way = node + _CHILDREN + (way & 3), way >> 2
    leaf = allocate(heap, _NODE_SIZE)
    store(heap, leaf, load(heap, chain))
    for field in range(_CHILDREN, _NODE_SIZE):
        heap[leaf + field] = 0
    heap[leaf + _CHAIN], heap[branch] = chain, leaf


@inline
def add_prefix(heap: Words, memory: Memory, digest: int) -> bool:
    """Make a successor of the latest prefix the latest, and return whether it is new."""
    found = 0 if heap[memory + _NEW] else find_prefix(heap, memory, digest)
    heap[memory + _AHEAD] = found + DIGEST_SIZE if found else 0
    if found:
        return False
    link = allocate(heap, _LINK_SIZE)
    store(heap, link, digest)
    heap[link + _EARLIER], heap[memory + _NEW] = heap[memory + _NEW], link
    heap[memory + N_PREFIXES] += 1
    if not heap[memory + N_PREFIXES] % _LONGEST_CHAIN:
        end_chain(heap, memory)
    return True
