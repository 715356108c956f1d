"""The layout of the pools that hold masks, and the tables through which kernels find them.

A *pool* is an int32 array of blobs. A blob starts with a word that holds its kind and its length.
A *reference* names a blob by its offset and, above that, the number of a shared pool. There, 0
means the pool that the reference stands in, or for a reference in the code the index's own.
"""

from fsm_guide.native.kernel import Bytes, KernelArgs, Longs, Words, inline, words_at

Blob = int  # The offset of a blob in its pool.
Reference = int

OFFSET_BITS = 26
OFFSET_MASK = (1 << OFFSET_BITS) - 1
MAX_POOLS = 32

# Kinds of blob.
ROW = 0  # One bit for each token.
DELTA = 1  # The tokens in which a mask differs from its row.
PROBE = 2  # The tokens that depend on more than the state, as a trie; see below.
MASK = 3  # What a state allows: a probe's offset (0: none), then parts. One with neither is at 0.
KIND_BITS = 2

# A part of a mask: a row (a reference; 0: no tokens) with a delta (an offset; 0: none). In a state
# with a LIMIT, a token of the part is allowed if its size plus SIZE_OFFSET fits in what is left. If
# SIZE_OFFSET is near SIZELESS, its size does not count, and the excess over SIZELESS has to fit.
MASK_PROBE, MASK_PARTS = 1, 2
SIZE_OFFSET, PART_ROW, PART_DELTA = range(3)
PART_SIZE = 3
SIZELESS = 2**29

# A probe is its depth, then its nodes in preorder. A node's tokens are allowed if the thread
# can take the bytes that lead to it.
PROBE_DEPTH, PROBE_NODES = 1, 2
EDGE = 0  # The byte, and above it the depth, from 1.
SUBTREE = 1  # The words from here to the end of the subtree.
N_TOKENS = 2
TOKENS = 3


class Tables(KernelArgs):
    """All that a guide reads. The vocabulary's tables are as in `TokenTables`."""

    code: Words
    pool: Words  # The index's own.
    shared: Longs  # The address and the length of each shared pool, from number 1.
    data: Bytes
    spans: Words
    eos: Words
    characters: Words
    blanks: Words
    plain: Words
    n_words: int  # Of a row.
    has_token_sets: int  # Whether the code has a TOKEN_IN.

    # The rest is empty unless the code asks for trackers; see `suspects.py`.
    trie: Words  # Of all tokens. Empty too if only quotes can ever make a dead end.
    same_bytes: Words
    quoting_trie: Words  # Of the tokens that hold a quote.
    enclosing_trie: Words  # Of those that hold two.
    quoting_same_bytes: Words  # For both.
    suspects: Words  # [2 * grade + whether in a string] -> where a list of tokens starts in it
    openers: Words  # The tokens that could start a tracker, and then repeat something.
    orders: Bytes  # The order in which a witness tries bytes: outside a string, then in one.
    nothing: Words


@inline
def blob_end(pool: Words, blob: Blob) -> int:
    return blob + (pool[blob] >> KIND_BITS)


@inline
def delta_end(pool: Words, delta: Blob) -> int:
    """Like `blob_end`, but 0 if there is no delta."""
    return blob_end(pool, delta) if delta else 0


@inline
def look_up(shared: Longs, home: Words, reference: Reference) -> tuple[Words, Blob]:
    """Return the pool and the blob that a reference in the pool `home` names."""
    number = reference >> OFFSET_BITS
    pool = words_at(shared[2 * number - 2], shared[2 * number - 1]) if number else home
    return pool, reference & OFFSET_MASK
