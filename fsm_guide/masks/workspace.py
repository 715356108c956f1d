"""The tables that computing masks works in. They follow the code in its directory."""

from fsm_guide.jit import inline
from fsm_guide.memory import Words, length_of, popcount, table
from fsm_guide.runtime.layout import MAX_POOLS, POOLS

# After the tables of an index, with every pool slot present.
TRIE = POOLS + MAX_POOLS
TWINS, WEIGHTS = TRIE + 1, TRIE + 2
STATES, FOLLOW = TRIE + 3, TRIE + 4  # As in `Automaton`.
GIVEN = TRIE + 5  # [the builder's state] -> its mask in a shared pool, or 0
# Scratch, which needs no clearing.
HEAP, STACK, PAIR_STACK, ALIKE_STACK, TOKEN_LIST, CHAIN, DRAFT, PARTS, LISTS = range(
    GIVEN + 1, GIVEN + 10
)
# Scratch that starts as zeros.
STATIC, DYNAMIC, PAIRS, BLOB_SLOTS, LIST_SLOTS, PROGRESS, VARIABLES = range(LISTS + 1, LISTS + 8)
N_TABLES = VARIABLES + 1

# VARIABLES.
N_WORDS = 0  # Of a row.
POOL_TOP = 1
N_BLOBS = 2
LISTS_TOP = 3
N_LISTS = 4
N_PAIRS = 5
NEXT_STATE = 6
FOLLOW_AT = 7  # The bytes that can follow the current module.
HAS_FOLLOW = 8
DYNAMIC_CHANGED = 9
WORK = 10  # Counts down to the next look at the clock.
SHORTAGE = 11  # The table that was too small, or 0.
CURRENT_STATE = 12  # NEXT_STATE, or the end of its chain of references.
LOOKALIKES = 13  # A hash table: the last lexical state that was given a mask, then its looks.
N_LOOKALIKES = 4096
N_VARIABLES = LOOKALIKES + 2 * N_LOOKALIKES

# STATIC and DYNAMIC are sets of tokens: a row, then one bit for each word that has been touched.
# Between two states they are empty.


@inline
def _touch(tokens: Words, n_words: int, token: int) -> None:
    tokens[n_words + (token >> 10)] |= 1 << ((token >> 5) & 31)


@inline
def toggle(tokens: Words, n_words: int, token: int) -> None:
    tokens[token >> 5] ^= 1 << (token & 31)
    _touch(tokens, n_words, token)


@inline
def include(tokens: Words, n_words: int, token: int) -> None:
    tokens[token >> 5] |= 1 << (token & 31)
    _touch(tokens, n_words, token)


@inline
def _lowest(bits: int) -> int:
    return popcount((bits & -bits) - 1)


@inline
def drain(d: Words, slot: int) -> int:
    """Move a set's tokens to TOKEN_LIST, in order, and return their number."""
    tokens, out, n_words = table(d, slot), table(d, TOKEN_LIST), table(d, VARIABLES)[N_WORDS]
    n = 0
    for group in range(length_of(d, slot) - n_words):
        touched = tokens[n_words + group] & 0xFFFFFFFF
        while touched:
            word = 32 * group + _lowest(touched)
            touched &= touched - 1
            bits = tokens[word] & 0xFFFFFFFF
            tokens[word] = tokens[n_words + group] = 0
            while bits:
                out[n] = 32 * word + _lowest(bits)
                bits &= bits - 1
                n += 1
    return n
