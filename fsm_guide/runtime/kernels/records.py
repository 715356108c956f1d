"""The layout of a guide's *arena*: an int32 array of records, each named by its offset.

It only grows at its top, so a saved offset is a saved past. Offset 0 stands for no record.
"""

from fsm_guide.native.kernel import Words, inline

Thread = int  # A thread, and with it the rest of its list.
Frame = int  # A frame, and with it the rest of its list. One return resumes them all.

# The header.
TOP = 0
CURRENT = 1  # The latest checkpoint.
LAST_STAMP = 2  # Tells the frames that this step has returned through.
STATUS = 3  # Why a step gave up; see below.
GUESS = 4  # How a test of an UNKNOWN register comes out.
GUESSED = 5  # Set by such a test.
CLAIMED = 6  # Set while a kernel works on the arena without the GIL, and once it has been replaced.
TABLES_LOW, TABLES_HIGH = 7, 8  # The address of its program's tables.
REPEATED = 9  # Set while a byte is stepped that, as a tracker has found, ends a repeat.
REFUSED = 10  # Set when a thread is lost to that.
WANTED = 11  # Set by the actions that ask for a tracker, as are the next three.
WANTED_SUPPLY, WANTED_GRADE, WANTED_HORIZON = 12, 13, 14
TOKEN = 15  # While a token's first byte is stepped, its id plus 1; else 0, or ANY_TOKEN.
TOKEN_SETS = 16  # Under ANY_TOKEN every TOKEN_IN passes, and adds its bitset to these cells.
EFFORT = 17  # Steps of several threads add about their nanoseconds. Whoever reads it resets it.
HEADER_SIZE = 18
ANY_TOKEN = -1
SLACK = 64  # What a step may allocate between two looks at the size.

OK, FORBIDDEN, OUT_OF_RANGE, FULL, CROWDED, MISFIT, BUSY = range(7)
MAX_THREADS = 4096

# What threads and frames both start with.
STATE = 0
COUNT = 1
SEEN = 2  # A set, or 0 for the empty one.
CALLERS = 3  # The frames that wait for this module; 0 in the outermost.
NEXT = 4
UNKNOWN = -1  # COUNT, SEEN or CALLERS while masks are computed.

# The rest of a thread.
WIDTH = 5  # Of the indent that it is in.
KEY_HASH = 6  # Of the key that it is in, so far.
THREAD_SIZE = 7

# The rest of a frame. One in state 0 only passes the return on to its callers.
STAMP = 5
FRAME_SIZE = 6

# A set of seen keys.
N_SET_WORDS = 0
HASHES = 1  # A list of cells: the hashes of keys that the schema does not name.
SET_WORDS = 2  # A bit for each member that has been marked.

# A cell of a list of numbers.
VALUE, NEXT_CELL, CELL_SIZE = range(3)

# A checkpoint: where a guide stood after a token. It is the last thing that the token allocated.
THREADS = 0  # 0 after EOS.
ACCEPTING = 1  # 0, or which EOS tokens may come:
EVERY_EOS, NAMED_EOS = 1, 2
PREVIOUS = 2
LAST_TOKEN = 3
N_TAKEN = 4
TRACKERS = 5  # See `tracker.py`.
CAP_REACHED = 6  # The cap that its token has used up, or 0.
CHECKPOINT_SIZE = 7


@inline
def is_full(arena: Words, n: int) -> bool:
    """Return whether `n` more words would not fit, and note it in the status."""
    if arena[TOP] + n + SLACK > len(arena):
        arena[STATUS] = FULL
        return True
    return False


@inline
def allocate(arena: Words, n: int) -> int:
    at = arena[TOP]
    arena[TOP] = at + n
    return at


@inline
def copy_record(arena: Words, record: int, size: int) -> int:
    at = allocate(arena, size)
    for field in range(size):
        arena[at + field] = arena[record + field]
    return at


@inline
def new_thread(arena: Words, state: int, count: int, seen: int, callers: Frame) -> Thread:
    """Return a lone thread that is in no indent and in no key."""
    at = allocate(arena, THREAD_SIZE)
    arena[at + STATE], arena[at + COUNT], arena[at + SEEN] = state, count, seen
    arena[at + CALLERS], arena[at + NEXT], arena[at + WIDTH], arena[at + KEY_HASH] = (
        callers,
        0,
        0,
        0,
    )
    return at


@inline
def copy_thread(arena: Words, thread: Thread) -> Thread:
    """Return a copy that is alone in its list."""
    at = copy_record(arena, thread, THREAD_SIZE)
    arena[at + NEXT] = 0
    return at


@inline
def new_frame(arena: Words, state: int, count: int, seen: int, callers: Frame) -> Frame:
    at = allocate(arena, FRAME_SIZE)
    arena[at + STATE], arena[at + COUNT], arena[at + SEEN] = state, count, seen
    arena[at + CALLERS], arena[at + NEXT], arena[at + STAMP] = callers, 0, 0
    return at


@inline
def new_cell(arena: Words, value: int, following: int) -> int:
    at = allocate(arena, CELL_SIZE)
    arena[at + VALUE], arena[at + NEXT_CELL] = value, following
    return at
