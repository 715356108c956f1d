"""A lazy DFA over the two lists of threads that `explore` carries down the trie.

As in the subset construction, each of its states is called a subset. However many threads and
frames a subset has, a byte that it has met before costs one lookup.
"""

from fsm_guide.automaton.kernels.facts import FOLLOW_SIZE, N_COLUMNS, OFFSET
from fsm_guide.masks.kernels.explore import ANYTHING, step_both
from fsm_guide.masks.kernels.workspace import Workspace
from fsm_guide.native.bits import find_equal, get_bit
from fsm_guide.native.kernel import Halves, Words, inline, subroutine
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.records import (
    CALLERS,
    COUNT,
    NEXT,
    STATE,
    STATUS,
    TOP,
    UNKNOWN,
    Thread,
)
from fsm_guide.runtime.kernels.step import has_exit, may_rest
from fsm_guide.tables import layout
from fsm_guide.tables.layout import COUNTED, State
from fsm_guide.vocabulary.kernels.cursor import height_of

Subset = int  # Its number, from 1. 0 refuses everything.
NO_SUBSET = -1  # In `moves`: not known yet. As a result: the tables have no room for it.
MOST_SUBSETS = 2**15

# A record of `subsets`.
_SURE, _POSSIBLE, _MODULE, _AT_EXIT, _SLOT = range(5)
VERDICT = 5  # On a token that ends here.
EQ_CLASS = 6  # See `classes.py`; 0 until it is known.
NEAR, REACH = 7, 8  # Another class, and the length of the words on which the subset agrees with it.
SUBSET_SIZE = 9
FORBIDDEN, STATIC, DYNAMIC = range(3)

# A key describes a subset, and stands after its number. These fields are followed by the threads,
# and then by the frames. Frames are named by their turn, since equal ones may lie anywhere.
_LENGTH, _KEYS_MODULE, _KEYS_AT_EXIT, _HAS_SURE, _HAS_POSSIBLE, _KEYS_THREADS = range(6)
_LONGEST_KEY = 2**13
_PLAIN_KEY = 1 + _KEYS_THREADS + records.THREAD_SIZE  # With its number.


@inline
def _turn_of(listed: Words, n: int, item: int) -> tuple[int, int]:
    """List an item unless it is among the `n`. Return its turn from 1, and the new `n`."""
    i = 0
    while i < n and listed[i] != item:
        i += 1
    listed[i] = item
    return i + 1, max(n, i + 1)


@inline
def _name(arena: Words, listed: Words, n: int, frame: int) -> tuple[int, int]:
    """Like `_turn_of`, for a frame. It keeps its last turn, negated, in place of a step's stamp."""
    if frame <= 0:
        return frame, n
    turn = -arena[frame + records.STAMP]
    if 0 < turn <= n and listed[turn - 1] == frame:
        return turn, n
    listed[n], arena[frame + records.STAMP] = frame, -(n + 1)
    return n + 1, n + 1


@inline
def _describe(work: Workspace, sure: Thread, possible: Thread, key: int) -> bool:
    """Write the threads and frames of a key. False: they are too many."""
    arena, keys, listed = work.subset_arena, work.subset_keys, work.listed
    at, n, full = key + _KEYS_THREADS, 0, key + _LONGEST_KEY - records.THREAD_SIZE
    keys[key + _HAS_SURE] = -1 if sure == possible else min(sure, 1)
    keys[key + _HAS_POSSIBLE] = min(possible, 1)
    for turn in range(1 if sure == possible else 2):
        thread = possible if turn else sure
        while thread > 0:
            if at > full or n == len(listed):
                return False
            for field in range(records.THREAD_SIZE):
                keys[at + field] = arena[thread + field]
            keys[at + CALLERS], n = _name(arena, listed, n, arena[thread + CALLERS])
            thread = arena[thread + NEXT]
            keys[at + NEXT], at = min(thread, 1), at + records.THREAD_SIZE
    i = 0
    while i < n:
        if at > full or n + 2 > len(listed):
            return False
        frame, i = listed[i], i + 1
        for field in range(records.FRAME_SIZE):
            keys[at + field] = 0 if field == records.STAMP else arena[frame + field]
        keys[at + CALLERS], n = _name(arena, listed, n, arena[frame + CALLERS])
        keys[at + NEXT], n = _name(arena, listed, n, arena[frame + NEXT])
        at += records.FRAME_SIZE
    keys[key + _LENGTH] = at - key
    return True


@subroutine
def _subset_of(
    work: Workspace, sure: Thread, possible: Thread, module: int, at_exit: bool
) -> Subset:
    """Return the subset of these threads. It keeps them only if it is new."""
    code, arena, keys, key = (
        work.code,
        work.subset_arena,
        work.subset_keys,
        work.subset_keys_top + 1,
    )
    if key + _LONGEST_KEY > len(keys) or not _describe(work, sure, possible, key):
        return NO_SUBSET
    keys[key + _KEYS_MODULE], keys[key + _KEYS_AT_EXIT] = module, at_exit
    slots = work.subset_slots
    slot = find_equal(slots, keys, key, keys[key + _LENGTH])
    if slots[slot]:
        return keys[slots[slot] - 1]
    subset, subsets, moves = work.n_subsets + 1, work.subsets, work.moves
    if subset == MOST_SUBSETS:
        return NO_SUBSET
    slots[slot], keys[key - 1], work.subset_keys_top = key, subset, key + keys[key + _LENGTH]
    work.n_subsets, work.subset_arena_top, at = subset, arena[TOP], SUBSET_SIZE * subset
    subsets[at + _SURE], subsets[at + _POSSIBLE], subsets[at + EQ_CLASS] = sure, possible, 0
    subsets[at + _MODULE], subsets[at + _AT_EXIT], subsets[at + VERDICT] = (
        module,
        at_exit,
        FORBIDDEN,
    )
    subsets[at + _SLOT], subsets[at + NEAR], subsets[at + REACH] = slot, 0, 0
    if may_rest(code, arena, sure):
        subsets[at + VERDICT] = STATIC
    elif possible == ANYTHING or may_rest(code, arena, possible):
        subsets[at + VERDICT] = DYNAMIC
    for byte in range(256):
        moves[256 * subset + byte] = NO_SUBSET
    work.loops[subset] = 0
    return subset


@inline
def forget_subsets(work: Workspace) -> None:
    for subset in range(1, work.n_subsets + 1):
        work.subset_slots[work.subsets[SUBSET_SIZE * subset + _SLOT]] = 0
    work.subset_arena_peak = max(work.subset_arena_peak, work.subset_arena_top)
    work.n_subsets = work.subset_keys_top = work.subset_arena_top = 0


@inline
def is_plain(work: Workspace, subset: Subset) -> bool:
    """Return whether a subset is one state of the code, with no frames."""
    arena, sure = work.subset_arena, work.subsets[SUBSET_SIZE * subset + _SURE]
    return sure > 0 and not arena[sure + NEXT] and arena[sure + CALLERS] == UNKNOWN


@inline
def intricacy(work: Workspace) -> int:
    """Return how many more words the keys have taken than those of plain subsets would."""
    return work.subset_keys_top - _PLAIN_KEY * work.n_subsets


@inline
def _free_arena(work: Workspace) -> Words:
    arena = work.subset_arena
    arena[TOP], arena[STATUS] = max(work.subset_arena_top, records.HEADER_SIZE), records.OK
    return arena


@inline
def first_subset(work: Workspace, state: State, module: int) -> Subset:
    """Return the subset before a token's first byte."""
    thread = records.new_thread(_free_arena(work), state, UNKNOWN, UNKNOWN, UNKNOWN)
    return _subset_of(work, thread, thread, module, False)


@subroutine
def _narrow(work: Workspace, threads: Thread, byte: int, first: int, last: int) -> tuple[int, int]:
    """Return the bytes around `byte`, within `first..last`, that the threads take as they do it."""
    code, arena, listed, n, i = work.code, work.subset_arena, work.listed, 0, 0
    while threads > 0 or i < n:
        if i < n:
            state, i = listed[i], i + 1
        else:
            state, threads = arena[threads + STATE], arena[threads + NEXT]
        if layout.has_flag(code, state, layout.HASHED):
            return byte, byte
        rank = layout.rank_of(code, state, byte)
        first = max(first, layout.last_byte(code, state, rank - 1) + 1 if rank else 0)
        last = min(last, layout.last_byte(code, state, rank))
        entry = code[state + layout.ENTRIES + rank]
        while entry < 0:
            if n == len(listed):
                return byte, byte
            _, n = _turn_of(listed, n, code[layout.TARGET - entry])
            entry = code[layout.OTHER - entry]
    return first, last


@subroutine
def _highest_count(work: Workspace) -> int:
    """Return a count that stands for all higher ones, in a string that one token has opened."""
    code, longest = work.code, height_of(work.trie, 0)
    if not work.highest_count:
        work.highest_count = 1
        for action in range(code[layout.ACTIONS_AT], code[layout.BITSETS_AT], layout.ACTION_SIZE):
            if code[action + layout.OP] == layout.COUNT_IN and code[action + layout.A] <= longest:
                work.highest_count = max(work.highest_count, code[action + layout.A])
        for row in range(0, len(work.facts), N_COLUMNS):
            state = work.facts[row + OFFSET]
            if (
                layout.has_flag(code, state, layout.LIMITED)
                and code[state + layout.LIMIT] < longest
            ):
                work.highest_count = layout.UNBOUNDED
    return work.highest_count


@inline
def _tidied(work: Workspace, threads: Thread) -> Thread:
    """Undo what would tell equal subsets apart: a step reverses its list, and goes on counting."""
    arena, done = work.subset_arena, min(threads, 0)
    while threads > 0:
        if arena[threads + COUNT] > 1 and layout.has_flag(
            work.code, arena[threads + STATE], COUNTED
        ):
            arena[threads + COUNT] = min(arena[threads + COUNT], _highest_count(work))
        following, arena[threads + NEXT] = arena[threads + NEXT], done
        done, threads = threads, following
    return done


@subroutine
def _find_move(work: Workspace, subset: Subset, byte: int) -> Subset:
    """Return the subset after a byte, and note it for all the bytes around that act alike."""
    code, arena, subsets, at = work.code, _free_arena(work), work.subsets, SUBSET_SIZE * subset
    sure, possible, module = subsets[at + _SURE], subsets[at + _POSSIBLE], subsets[at + _MODULE]
    first, last = _narrow(work, possible, byte, 0, 255)
    if sure != possible:
        first, last = _narrow(work, sure, byte, first, last)
    leaves = False
    if subsets[at + _AT_EXIT]:
        follow, start, low, high = work.follow, FOLLOW_SIZE * module, byte, byte
        follows = get_bit(follow, start, byte)
        while low > first and get_bit(follow, start, low - 1) == follows:
            low -= 1
        while high < last and get_bit(follow, start, high + 1) == follows:
            high += 1
        first, last, leaves = low, high, follows != 0
    sure, possible = step_both(code, arena, sure, possible, byte, leaves)
    after = NO_SUBSET if arena[STATUS] else 0
    if possible and not after:
        is_same, possible = sure == possible, _tidied(work, possible)
        sure = possible if is_same else _tidied(work, sure)
        at_exit = possible > 0 and has_exit(code, arena, possible, UNKNOWN)
        after = _subset_of(work, sure, possible, module, at_exit)
    moves = work.moves
    for each in range(256 * subset + first, 256 * subset + last + 1):
        moves[each] = after
    work.effort += 8
    return after


@inline
def move(work: Workspace, moves: Halves, subset: Subset, byte: int) -> Subset:
    """Return the subset after a byte."""
    after = moves[256 * subset + byte]
    return _find_move(work, subset, byte) if after == NO_SUBSET else after
