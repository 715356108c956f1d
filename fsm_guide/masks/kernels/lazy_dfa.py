"""A lazy DFA over the two lists of threads that `explore` carries down the trie.

However many threads and frames a subset has, a byte that it has met before costs one lookup. Where
only letters can follow, a *word subset* takes its place, whose key leaves out all that makes no
difference to letters. So states that call the same module share its work.
"""

from fsm_guide.automaton.kernels.facts import FOLLOW_SIZE, N_COLUMNS, OFFSET
from fsm_guide.masks.kernels import letters
from fsm_guide.masks.kernels.explore import ANYTHING, step_both
from fsm_guide.masks.kernels.letters import GAP, LETTERS, kinds_in, traits_of
from fsm_guide.masks.kernels.preorder import LOWER_CLASSES, UPPER_CLASSES
from fsm_guide.masks.kernels.workspace import Workspace, count_steps
from fsm_guide.native.bits import find_equal, get_bit
from fsm_guide.native.kernel import Halves, Words, inline, subroutine
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.records import (
    CALLERS,
    COUNT,
    NEXT,
    STATE,
    STATUS,
    THREAD_SIZE,
    TOP,
    UNKNOWN,
    Thread,
)
from fsm_guide.runtime.kernels.step import has_exit, may_rest
from fsm_guide.runtime.kernels.subsets import Span, alike_bytes, write_frames, write_thread
from fsm_guide.tables import layout
from fsm_guide.tables.layout import COUNTED, State
from fsm_guide.vocabulary.kernels.cursor import height_of

Subset = int  # Its number, from 1. 0 refuses everything.
NO_SUBSET = -1  # In `moves`: not known yet. As a result: the tables have no room for it.
MOST_SUBSETS = 2**15

# A record of `subsets`.
_SURE, _POSSIBLE, _MODULE, _AT_EXIT = range(4)
_OUTSIDE = 4  # If the text may have left the module: the kinds of byte that it can go on with.
_WORD_SUBSET = 5  # 0 until it is known. A word subset is its own.
_SLOT, _IS_PLAIN = 6, 7
VERDICT = 8  # On a token that ends here.
EQ_CLASS = 9  # See `classes.py`; 0 until it is known.
NEAR, REACH = 10, 11  # Another class, and the length of the words on which the two agree.
HAS_LOOPS = 12  # Whether `self_loops.py` has looked at it.
PLAIN_WORDS = 13  # A row of `plain_words`, if it takes no other words; else 0.
# Where only letters follow a byte, these move on it in the subset's place, and lead to word
# subsets: the first if the byte is a letter too. 0 until they are known. A small subset is its own.
STAND_INS = 14
_ENTERS_WORD = 16  # Whether it is the second of those.
SUBSET_SIZE = 17
FORBIDDEN, STATIC, DYNAMIC = range(3)

# A key describes a subset, and stands after its number. These fields are followed by the sure
# threads, the possible ones if they differ, and the frames.
_LENGTH, _KEYS_MODULE, _FLAGS, _SURE_END, _THREADS_END, _KEYS_THREADS = range(6)
_LONGEST_KEY = 2**14
_PLAIN_KEY = 1 + _KEYS_THREADS + THREAD_SIZE  # With its number.
_LONGEST_SMALL_KEY = 64
_MOVE_EFFORT, _SUBSET_EFFORT = 10, 20


@inline
def _traits_of_all(work: Workspace, threads: Thread) -> int:
    arena, traits = work.subset_arena, 0
    while threads > 0:
        traits, threads = traits | traits_of(work, arena[threads + STATE]), arena[threads + NEXT]
    return traits


@inline
def _write_threads(work: Workspace, threads: Thread, key: int, at: int, in_word: bool) -> int:
    """Append threads to a key while it has room, and return where it then ends."""
    arena, keys = work.subset_arena, work.subset_keys
    while threads > 0 and at + THREAD_SIZE <= key + _LONGEST_KEY:
        state = arena[threads + STATE]
        if not in_word or traits_of(work, state) & LETTERS:
            at = write_thread(arena, threads, keys, at)
            if in_word and not letters.needs_callers(work, state):
                keys[at - THREAD_SIZE + CALLERS] = 0
        threads = arena[threads + NEXT]
    return at


@inline
def _describe(work: Workspace, draft: int, key: int, in_word: bool, free: int) -> bool:
    """Write the key of a drafted record. False: it is too long.

    All words of the kinds `free` are allowed. If no others can be, the threads do not matter.
    """
    keys, subsets, start = work.subset_keys, work.subsets, key + _KEYS_THREADS
    sure, possible = subsets[draft + _SURE], subsets[draft + _POSSIBLE]
    outside, end, tells_exit = subsets[draft + _OUTSIDE], start, not in_word
    reach = (_traits_of_all(work, sure) | _traits_of_all(work, possible)) if in_word else 0
    if not free or reach & LETTERS & ~free:
        free, keys[key + _SURE_END] = 0, _write_threads(work, sure, key, start, in_word) - key
        end = key + keys[key + _SURE_END]
        end = end if sure == possible else _write_threads(work, possible, key, end, in_word)
        for at in range(start, end, THREAD_SIZE):
            tells_exit |= keys[at + CALLERS] != 0
    else:
        keys[key + _SURE_END], outside = 0, outside if outside & LETTERS & ~free else 0
    flags = in_word | (sure == possible) << 1 | (possible == ANYTHING) << 2
    flags |= (subsets[draft + _AT_EXIT] & tells_exit) << 3 | subsets[draft + VERDICT] << 4
    keys[key + _FLAGS], keys[key + _THREADS_END] = flags | outside << 6 | free << 10, end - key
    keys[key + _KEYS_MODULE] = subsets[draft + _MODULE] if tells_exit else -1
    end = write_frames(work.subset_arena, keys, start, end, key + _LONGEST_KEY, 1)
    keys[key + _LENGTH] = end - key
    work.effort += (end - key if end else _LONGEST_KEY) // 3
    return end != 0


@inline
def _draft(work: Workspace, sure: Thread, possible: Thread, module: int, outside: int) -> int:
    """Start the record of the next subset, and return it."""
    subsets, at = work.subsets, SUBSET_SIZE * (work.n_subsets + 1)
    for field in range(SUBSET_SIZE):
        subsets[at + field] = 0
    subsets[at + _SURE], subsets[at + _POSSIBLE] = sure, possible
    subsets[at + _MODULE], subsets[at + _OUTSIDE] = module, outside
    if may_rest(work.code, work.subset_arena, sure):
        subsets[at + VERDICT] = STATIC
    elif possible == ANYTHING or outside or may_rest(work.code, work.subset_arena, possible):
        subsets[at + VERDICT] = DYNAMIC
    return at


@inline
def _keep(work: Workspace, loops: int) -> bool:
    """Make the drafted record a subset, if there is room for another."""
    subset, moves = work.n_subsets + 1, work.moves
    if subset + 1 == MOST_SUBSETS:
        return False
    for byte in range(256):
        moves[256 * subset + byte] = NO_SUBSET
    work.n_subsets, work.loops[subset], work.effort = subset, loops, work.effort + _SUBSET_EFFORT
    return True


@subroutine
def _subset_of(work: Workspace, draft: int, in_word: bool) -> Subset:
    """Return the subset that has been drafted. It keeps its threads only if it is new."""
    arena, keys, subsets = work.subset_arena, work.subset_keys, work.subsets
    key, subset, sure = work.subset_keys_top + 1, work.n_subsets + 1, subsets[draft + _SURE]
    free = _traits_of_all(work, sure) >> letters.FREE_SHIFT if work.has_traits else 0
    if key + _LONGEST_KEY > len(keys) or not _describe(work, draft, key, in_word, free * in_word):
        return NO_SUBSET
    slots, end = work.subset_slots, key + keys[key + _LENGTH]
    slot = find_equal(slots, keys, key, end - key)
    if slots[slot]:
        return keys[slots[slot] - 1]
    if not _keep(work, (free & 1) * LOWER_CLASSES | (free >> 1) * UPPER_CLASSES):
        return NO_SUBSET
    slots[slot], keys[key - 1], work.subset_keys_top = key, subset, end
    work.subset_arena_top = arena[TOP]
    subsets[draft + _SLOT], subsets[draft + _WORD_SUBSET] = slot, subset * in_word
    is_lone = sure > 0 and not arena[sure + NEXT] and arena[sure + CALLERS] == UNKNOWN
    subsets[draft + _IS_PLAIN] = is_lone or (in_word and end - key < _PLAIN_KEY)
    if end - key <= _LONGEST_SMALL_KEY or not work.has_traits:
        subsets[draft + STAND_INS] = subsets[draft + STAND_INS + 1] = subset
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
    return work.subsets[SUBSET_SIZE * subset + _IS_PLAIN] != 0


@inline
def is_in_word(work: Workspace, subset: Subset) -> bool:
    return work.subsets[SUBSET_SIZE * subset + _WORD_SUBSET] == subset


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
    return _subset_of(work, _draft(work, thread, thread, module, 0), False)


@subroutine
def _draft_like(work: Workspace, at: int) -> int:
    subsets = work.subsets
    _free_arena(work)
    sure, possible, module = subsets[at + _SURE], subsets[at + _POSSIBLE], subsets[at + _MODULE]
    draft = _draft(work, sure, possible, module, subsets[at + _OUTSIDE])
    subsets[draft + _AT_EXIT] = subsets[at + _AT_EXIT]
    return draft


@inline
def word_subset(work: Workspace, subset: Subset) -> Subset:
    """Return a subset that takes letters as this one does. The traits must be known."""
    subsets, at = work.subsets, SUBSET_SIZE * subset
    if not subsets[at + _WORD_SUBSET]:
        subsets[at + _WORD_SUBSET] = _subset_of(work, _draft_like(work, at), True)
    return subsets[at + _WORD_SUBSET]


@inline
def stand_in(work: Workspace, subset: Subset, is_letter: bool) -> Subset:
    """Return the subset that takes this one's place before a byte that only letters follow."""
    subsets, field = work.subsets, SUBSET_SIZE * subset + STAND_INS + (not is_letter)
    if not subsets[field] and is_letter:
        subsets[field] = word_subset(work, subset)
    elif not subsets[field]:
        subsets[_draft_like(work, SUBSET_SIZE * subset) + _ENTERS_WORD] = 1
        subsets[field] = work.n_subsets if _keep(work, work.loops[subset]) else NO_SUBSET
    return subsets[field]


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


@inline
def _way_out(work: Workspace, at: int, byte: int) -> tuple[bool, int]:
    """Return whether anything may follow a byte, outside the module; or else which kinds may."""
    subsets, module = work.subsets, work.subsets[at + _MODULE]
    leaves = subsets[at + _AT_EXIT] != 0 and get_bit(work.follow, FOLLOW_SIZE * module, byte) != 0
    outside, kind = subsets[at + _OUTSIDE], kinds_in(byte, byte) if work.has_traits else 0
    if not kind:
        return leaves or outside != 0, 0
    outside = outside if outside & kind else 0
    if leaves:
        after, in_word = letters.traits_after(work, module), is_in_word(work, at // SUBSET_SIZE)
        kinds = after & LETTERS if in_word else after >> letters.LATER_SHIFT & LETTERS | GAP
        outside |= kinds if kinds & kind else 0
    return False, outside


@inline
def _alike_bytes(work: Workspace, at: int, byte: int) -> Span:
    """Return the bytes around one that a subset takes as it takes that."""
    code, arena, subsets = work.code, work.subset_arena, work.subsets
    first, last = alike_bytes(code, arena, subsets[at + _POSSIBLE], byte, work.listed, 0)
    if subsets[at + _SURE] != subsets[at + _POSSIBLE]:
        low, high = alike_bytes(code, arena, subsets[at + _SURE], byte, work.listed, 0)
        first, last = max(first, low), min(last, high)
    if not subsets[at + _AT_EXIT] and not subsets[at + _OUTSIDE]:
        return Span(first, last)
    way_out, low, high = _way_out(work, at, byte), byte, byte
    while low > first and _way_out(work, at, low - 1) == way_out:
        low -= 1
    while high < last and _way_out(work, at, high + 1) == way_out:
        high += 1
    return Span(low, high)


@subroutine
def _find_move(work: Workspace, subset: Subset, byte: int) -> Subset:
    """Return the subset after a byte, and note it for all the bytes around that act alike."""
    code, arena, subsets, at = work.code, _free_arena(work), work.subsets, SUBSET_SIZE * subset
    sure, possible, module = subsets[at + _SURE], subsets[at + _POSSIBLE], subsets[at + _MODULE]
    (first, last), (leaves, outside) = _alike_bytes(work, at, byte), _way_out(work, at, byte)
    if possible or leaves:
        sure, possible = step_both(code, arena, sure, possible, byte, leaves)
    after = NO_SUBSET if arena[STATUS] else 0
    if (possible or outside) and not after:
        is_same, possible = sure == possible, _tidied(work, possible)
        sure = possible if is_same else _tidied(work, sure)
        draft = _draft(work, sure, possible, module, 0 if possible == ANYTHING else outside)
        subsets[draft + _AT_EXIT] = possible > 0 and has_exit(code, arena, possible, UNKNOWN)
        after = _subset_of(work, draft, is_in_word(work, subset) or subsets[at + _ENTERS_WORD] != 0)
    moves = work.moves
    for each in range(256 * subset + first, 256 * subset + last + 1):
        moves[each] = after
    work.effort += _MOVE_EFFORT
    count_steps(work, arena)
    return after


@inline
def move(work: Workspace, moves: Halves, subset: Subset, byte: int) -> Subset:
    """Return the subset after a byte."""
    after = moves[256 * subset + byte]
    return _find_move(work, subset, byte) if after == NO_SUBSET else after
