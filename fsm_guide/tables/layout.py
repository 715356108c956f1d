"""The layout of the bytecode, `code` for short: a linked automaton in one int32 array.

    header | states | actions | bitsets | shapes

Everything is named by its offset in the array. A state maps each byte to an *entry*:

- 0: the byte is refused;
- a state: the byte is consumed, and leads there;
- a negated action: the action tests or changes the thread, and offers the same byte to its
  target state. An action's OTHER entry applies as well, which is how threads fork.
"""

from collections.abc import Iterator
from typing import Any

from fsm_guide.native.kernel import Words, inline, popcount

State = int  # The offset of a state in the code.
Entry = int  # 0, a state, or a negated action.

# Header.
START = 0
TEXT_START = 1  # START, less the leading space that some tokenizers drop.
ACTIONS_AT = 2
BITSETS_AT = 3
SHAPES_AT = 4
STATES_AT = 5  # The header's size.

# A state. One entry follows for each byte range of its shape.
FLAGS = 0  # The flags below, and the state's ordinal above FLAG_BITS.
# COUNTED: the highest count that can still finish. INDENT: the longest indent. In any other state,
# a *cap* on the tokens that end in its module, or 0. A thread that has had so many takes the
# byte SPENT, which no token holds.
LIMIT = 1
RECORD = 2  # A reference to its mask; see `pools.py`.
SHAPE = 3
KEYS = 4  # The key list of the object that its module takes, or 0. Only drafts use it.
ENTRIES = 5

EXIT = 1  # The module may end here, so entering the state also resumes the callers.
COUNTED = 2  # Inside a string whose characters are counted.
INDENT = 4  # In an indent, whose width is counted.
HASHED = 8  # Inside a key or an item whose bytes are hashed, since no tracker can follow it.
BOUNDARY = 16  # COUNTED, and between characters: the next byte starts one.
LIMITED = 32  # COUNTED, with a maximum.
NO_REST = 64  # No token may end here, since the vocabulary could not finish the text.
CLOSED = 128  # Refuses every byte.
FLAG_BITS = 8

# A shape cuts the 256 bytes into ranges, and is shared by all states that cut alike. It starts
# with eight pairs: 32 bits that mark the last byte of each range, and the marks before them.
N_RANGES = 16
LAST_BYTES = 17

# An action. A and B are its operands.
OP = 0
A = 1
B = 2
TARGET = 3
OTHER = 4
ACTION_SIZE = 5

JUMP = 0
CALL = 1  # Saves the registers in a frame that resumes at state A, and clears them.
COUNT_IN = 2  # Passes if A <= count <= B.
TALLY = 3  # Adds one to the count.
# Passes if some member of bitset A has not been marked. The set's first B members take turns: such
# a one counts only once the one before it is marked.
ANY_UNSEEN = 4
ALL_SEEN = 5  # Passes if every member of bitset A has been marked.
MARK = 6  # Marks member A.
FRESH_KEY = 7  # Passes if the hash is new here, and remembers it. B is 0 if several may be needed.
NEVER = 8
# Stored masks take the next three to pass. A is the *supply*: at least so many items or keys exist.
WATCH_ITEMS = 9  # At an array's bracket: asks for a tracker of its items.
NEW_ITEM = 10  # At a comma or the closing bracket: passes unless the last item was a repeat.
NEW_KEY = 11  # At a colon: passes unless the key is a repeat, and asks for a tracker of the keys.
SETTLE = 12  # Notes that case B (-1: none) of group A is written; see below. It always passes.
# Passes on a token's first byte if the token is in bitset A, which is counted from BITSETS_AT. Its
# target takes all those tokens. Stored masks take it to fail, and a guide adds the bitset.
TOKEN_IN = 13

# The B of WATCH_ITEMS and NEW_KEY is a *grade*: while the supply lasts, how much of a further item
# is never a dead end.
SCARCE = 0  # Nothing.
AFTER_COMMA = 1  # The comma and a gap.
AFTER_QUOTE = 2  # An opening quote as well.
AMPLE = 3  # Up to LEAST_HORIZON bytes after that quote, too. Items are strings.
GRADE_MASK = 3
DEMANDING = 4  # Added to a grade if the container may need a further item before it can close.
# Above those bits is the *horizon*. While the supply lasts, a string is no dead end before it has
# more characters than that. It holds for all strings in an item but the keys of its objects.
HORIZON_SHIFT = 3
LEAST_HORIZON, NO_HORIZON = 8, 2**27

# A bitset leaves out its words before FIRST_WORD, which are all 0.
FIRST_WORD, N_BITSET_WORDS, BITSET_WORDS = range(3)

# A *key list* is stored as the words of a bitset. It is a run of texts: the object's comma, its
# closer, and its keys as declared. A key's MEMBER is marked once it is written, or else is -1.
TEXT_MEMBER, TEXT_LENGTH, TEXT_BYTES = range(3)

# In an object with conditions, the values of each key are cut into *cases*, which are numbered in
# the keys' order. A *group* is a list of alternatives for some of the keys, of which one must hold.
# It is stored as the words of a bitset, and named by its offset from BITSETS_AT. It has a header,
# and then rows with a bit for each case: the last case of every key; the group's cases; for each
# alternative, the cases that it allows and the last case of each key that it requires.
# The keys of the first N_IN_TURN cases are required, and come in their order. With ALL_IN_TURN, all
# keys keep their order, required or not.
ROW_WORDS, N_IN_TURN, GROUP_ROWS = range(3)
ALL_IN_TURN = -1
# The thread's set is then five such rows, of which the other actions test the first two.
BLOCKED = 0  # The case may not come next.
CLEAR = 1  # Unmarked only at the last case of a key that a group still owes.
OFFERED = 2  # Its own group would let the case come next.
CHOSEN = 3  # The case has been written.
USED = 4  # Its key has been written.
N_ROWS = 5

UNBOUNDED = 2**30


@inline
def rank_of(code: Words, state: State, byte: int) -> int:
    """Return the number of the state's range that holds `byte`."""
    pair = code[state + SHAPE] + ((byte >> 5) << 1)
    return code[pair + 1] + popcount(code[pair] & ((1 << (byte & 31)) - 1))


@inline
def entry_of(code: Words, state: State, byte: int) -> Entry:
    return code[state + ENTRIES + rank_of(code, state, byte)]


@inline
def n_ranges(code: Words, state: State) -> int:
    return code[code[state + SHAPE] + N_RANGES]


@inline
def last_byte(code: Words, state: State, rank: int) -> int:
    """Return the last byte of one of the state's ranges."""
    return code[code[state + SHAPE] + LAST_BYTES + rank]


@inline
def ordinal(code: Words, state: State) -> int:
    """Return how many states come before this one in the code."""
    return code[state + FLAGS] >> FLAG_BITS


@inline
def has_flag(code: Words, state: State, flags: int) -> bool:
    """Return whether the state has any of the flags."""
    return code[state + FLAGS] & flags != 0


@inline
def cap_of(code: Words, state: State) -> int:
    """Return the state's cap on tokens, or 0."""
    return 0 if has_flag(code, state, COUNTED | INDENT) else code[state + LIMIT]


def actions_of(code: Any) -> Any:
    """Return a view of an array's actions, a row each. The code need not have been validated."""
    words = code[code[ACTIONS_AT] : code[BITSETS_AT]] if len(code) >= STATES_AT else code[:0]
    return words[: len(words) - len(words) % ACTION_SIZE].reshape(-1, ACTION_SIZE)


def states_of(code: Words) -> list[State]:
    """Return every state, in order. This and its neighbours are for Python."""
    states, state = [], STATES_AT
    while state < code[ACTIONS_AT]:
        states.append(state)
        state += ENTRIES + n_ranges(code, state)
    return states


def ranges_of(code: Words, state: State) -> Iterator[tuple[int, int, Entry]]:
    """Yield the first byte, the last byte and the entry of each of the state's ranges."""
    first = 0
    for rank in range(n_ranges(code, state)):
        last = last_byte(code, state, rank)
        yield first, last, code[state + ENTRIES + rank]
        first = last + 1
