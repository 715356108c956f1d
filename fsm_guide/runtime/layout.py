"""The layout of what a guide works on: the pools of masks, and its own heap.

A **pool** is an int32 array of blobs. A blob starts with a word that holds its kind and its
length. A *reference* names a blob by its offset and, above that, the number of its pool; there,
0 means the pool that the reference stands in, or for the code the index's own.

A **heap** is an int32 array that only grows at its top, so a saved offset is a saved past.
"""

from fsm_guide.jit import inline
from fsm_guide.memory import Words, longs_at, words_at

# Tables of an index's directory. Its pools come last, its own first.
CODE, TOKEN_DATA, TOKEN_SPANS, EOS, CHARACTERS, BLANKS, POOLS = range(7)
OFFSET_BITS = 26
OFFSET_MASK = (1 << OFFSET_BITS) - 1
MAX_POOLS = 32

# Kinds of blob.
ROW = 0  # One bit for each token.
FLIPS = 1  # Tokens.
PROBE = 2  # The tokens that depend on more than the state, as a trie; see below.
MASK = 3  # What a state allows: a probe's offset (0: none), then parts. One with neither is at 0.
KIND_BITS = 2

# A part of a mask: a row (a reference; 0: no tokens) with flips (an offset; 0: none). In a state
# with a meter, a token of the part is allowed if its size plus DELTA fits in the room left.
MASK_PROBE, MASK_PARTS = 1, 2
DELTA, PART_ROW, PART_FLIPS = range(3)
PART_SIZE = 3

# A probe is its depth, then its nodes in preorder. A node's tokens are allowed if the thread
# can take the bytes that lead to it.
PROBE_DEPTH, PROBE_NODES = 1, 2
EDGE = 0  # The byte, and above it the depth, from 1.
SUBTREE = 1  # The words from here to the end of the subtree.
N_TOKENS = 2
TOKENS = 3

# The heap's header. Its first two words hold the address of the index's directory.
SIZE = 2
TOP = 3
CURRENT = 4  # The latest moment.
STAMP = 5  # Tells the frames that this step has returned through.
STATUS = 6  # Why a step gave up; see below.
GUESS = 7  # How a test of an UNKNOWN register comes out.
GUESSED = 8  # Set by such a test.
HEADER_SIZE = 9
SLACK = 64  # What a step may allocate between two looks at the size.

OK, FORBIDDEN, OUT_OF_RANGE, FULL, CROWDED, MISFIT = range(6)
MAX_THREADS = 4096

# A thread, in a list. A frame is a waiting thread whose AUX is a stamp; the frames of one list
# are all resumed by one return. A frame in state 0 only passes the return on to its FRAME.
STATE = 0
COUNT = 1
AUX = 2  # The width of an indent, or the hash of a key.
SEEN = 3  # 0, or a set: its number of words, a list of (hash, next) pairs, then the words.
FRAME = 4  # 0 in the outermost module.
NEXT = 5
THREAD_SIZE = 6
UNKNOWN = -1  # COUNT, SEEN or FRAME while masks are computed.

# A moment: where a guide stood after a token. It is the last thing that the token allocated.
THREADS = 0  # 0 after EOS.
ACCEPTING = 1
PREVIOUS = 2
LAST_TOKEN = 3
N_TAKEN = 4
MOMENT_SIZE = 5


@inline
def heap_at(address: int) -> Words:
    return words_at(address, words_at(address, HEADER_SIZE)[SIZE])


@inline
def directory_of(address: int) -> Words:
    return longs_at(longs_at(address, 1)[0], 2 * (POOLS + MAX_POOLS))


@inline
def blob_end(pool: Words, blob: int) -> int:
    return blob + (pool[blob] >> KIND_BITS)


@inline
def pool_slot(reference: int, home: int) -> int:
    """Return the directory slot of the pool that a reference in the pool at `home` names."""
    return POOLS + (reference >> OFFSET_BITS) if reference >> OFFSET_BITS else home
