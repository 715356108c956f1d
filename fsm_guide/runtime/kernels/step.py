"""One byte's step of a list of threads: the only place that gives code its meaning.

Advancing, checking a probe and computing masks all use it. As in an Earley parser, calls of one
module on one byte share a single run of it, which is what ends left recursion. Threads that
agree in state and registers merge their frames, so their number does not grow with the text.
"""

from typing import NamedTuple

from fsm_guide.native.bits import get_bit, mix, set_bit
from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.conditions import settle
from fsm_guide.runtime.kernels.records import (
    CALLERS,
    COUNT,
    KEY_HASH,
    NEXT,
    SEEN,
    STATE,
    STATUS,
    UNKNOWN,
    WIDTH,
    Frame,
    Thread,
    allocate,
    is_full,
    new_cell,
)
from fsm_guide.tables import layout
from fsm_guide.tables.layout import EXIT, State, entry_of, has_flag

_WORD = 2**32 - 1
KEEP = 2**31 - 1  # As `fresh` in `step`: no thread may be overwritten.

# Records that last for one step. A fork is a thread, and then the entry that it has yet to take.
_FORKS_ENTRY = records.THREAD_SIZE
# A call is a list of frames, whose first is followed by the state they call, and the next call.
_CALLEE, _NEXT_CALL = records.FRAME_SIZE + records.VALUE, records.FRAME_SIZE + records.NEXT_CELL
# An exit is a cell with frames to resume, and then a list of the frames resumed on the way to them.
_PASSED, _EXIT_SIZE = records.CELL_SIZE, records.CELL_SIZE + 1
_EFFORT = 8  # Of adding a thread, taking an action or resuming a frame.


class _Counters(NamedTuple):
    """The registers that consuming a byte can change."""

    n_counted: int
    width: int
    key_hash: int


@inline
def _counters_of(arena: Words, thread: Thread) -> _Counters:
    return _Counters(arena[thread + COUNT], arena[thread + WIDTH], arena[thread + KEY_HASH])


@inline
def _place(arena: Words, thread: Thread, state: State, counters: _Counters) -> Thread:
    arena[thread + STATE] = state
    arena[thread + COUNT], arena[thread + WIDTH], arena[thread + KEY_HASH] = counters
    return thread


@inline
def hash_on(key_hash: int, byte: int) -> int:
    """Return the hash of a key after one more byte."""
    return mix(key_hash + 1, byte << 32) & 0x7FFFFFFF


@inline
def _consume(
    code: Words, source: State, target: State, counters: _Counters, byte: int
) -> tuple[bool, _Counters]:
    """Return whether the byte fits, and the counters after it."""
    count, width, key_hash = counters
    if has_flag(code, target, layout.INDENT):
        width = width + 1 if source == target else 0
        return width <= code[target + layout.LIMIT], _Counters(count, width, 0)
    # Where the count is unknown, so are the earlier hashes, and this one would never be compared.
    is_hashed = has_flag(code, source, layout.HASHED) and count != UNKNOWN
    key_hash, fits = hash_on(key_hash, byte) if is_hashed else 0, True
    if has_flag(code, target, layout.COUNTED) and count != UNKNOWN:
        count += has_flag(code, source, layout.BOUNDARY)
        fits = not has_flag(code, target, layout.LIMITED) or count <= code[target + layout.LIMIT]
    return fits, _Counters(count, 0, key_hash)


@inline
def _marks(arena: Words, seen: int, word: int) -> int:
    """Return one word of a set's members."""
    is_held = seen and word < arena[seen + records.N_SET_WORDS]
    return arena[seen + records.SET_WORDS + word] if is_held else 0


@inline
def _waiting(arena: Words, seen: int, word: int, n_in_turn: int) -> int:
    """Return one word of the members whose turn has not come."""
    if n_in_turn <= 32 * word:
        return 0
    is_first_due = not word or _marks(arena, seen, word - 1) < 0
    due = _marks(arena, seen, word) << 1 | int(is_first_due)
    return ~due & (1 << min(n_in_turn - 32 * word, 32)) - 1


@subroutine
def _act_on_set(
    code: Words, arena: Words, action: int, seen: int, key_hash: int
) -> tuple[bool, int]:
    """Return whether the action passes, and the new set."""
    op, operand = code[action + layout.OP], code[action + layout.A]
    if op == layout.SETTLE:
        return True, seen if seen == UNKNOWN else settle(code, arena, action, seen)
    if seen == UNKNOWN:
        arena[records.GUESSED] |= op != layout.MARK
        return op == layout.MARK or arena[records.GUESS] != 0, seen
    if op == layout.ANY_UNSEEN or op == layout.ALL_SEEN:
        for i in range(code[operand + layout.N_BITSET_WORDS]):
            word = code[operand + layout.FIRST_WORD] + i
            waiting = _waiting(arena, seen, word, code[action + layout.B])
            if (
                code[operand + layout.BITSET_WORDS + i]
                & ~(_marks(arena, seen, word) | waiting)
                & _WORD
            ):
                return op == layout.ANY_UNSEEN, seen
        return op == layout.ALL_SEEN, seen
    cell = hashes = arena[seen + records.HASHES] if seen else 0
    while cell and op == layout.FRESH_KEY:
        if arena[cell + records.VALUE] == key_hash:
            return False, seen
        cell = arena[cell + records.NEXT_CELL]
    n_words = arena[seen + records.N_SET_WORDS] if seen else 0
    n_words = max(n_words, (operand >> 5) + 1) if op == layout.MARK else n_words
    if is_full(arena, n_words):
        return False, 0
    copy = allocate(arena, records.SET_WORDS + n_words)
    for word in range(n_words):
        arena[copy + records.SET_WORDS + word] = _marks(arena, seen, word)
    if op == layout.MARK:
        set_bit(arena, copy + records.SET_WORDS, operand)
    else:
        hashes = new_cell(arena, key_hash, hashes)
    arena[copy + records.N_SET_WORDS], arena[copy + records.HASHES] = n_words, hashes
    return True, copy


@subroutine
def _act_on_trackers(code: Words, arena: Words, action: int) -> bool:
    """Return whether the action passes. `readings.py` starts the tracker that it may ask for."""
    op, supply = code[action + layout.OP], code[action + layout.A]
    if arena[records.REPEATED] and op != layout.WATCH_ITEMS:
        arena[records.REFUSED] = 1
        return False
    if op != layout.NEW_ITEM:
        grade = code[action + layout.B] & layout.GRADE_MASK
        horizon = code[action + layout.B] >> layout.HORIZON_SHIFT
        if arena[records.WANTED]:
            supply = min(supply, arena[records.WANTED_SUPPLY])
            grade = min(grade, arena[records.WANTED_GRADE])
            horizon = min(horizon, arena[records.WANTED_HORIZON])
        arena[records.WANTED], arena[records.WANTED_SUPPLY] = op, supply
        arena[records.WANTED_GRADE], arena[records.WANTED_HORIZON] = grade, horizon
    return True


@subroutine
def _is_token_in(code: Words, arena: Words, bitset: int) -> bool:
    if arena[records.TOKEN] == records.ANY_TOKEN:
        arena[records.TOKEN_SETS] = new_cell(arena, bitset, arena[records.TOKEN_SETS])
        return True
    bit = arena[records.TOKEN] - 1 - 32 * code[bitset + layout.FIRST_WORD]
    is_inside = 0 <= bit < 32 * code[bitset + layout.N_BITSET_WORDS]
    return is_inside and get_bit(code, bitset + layout.BITSET_WORDS, bit) != 0


@inline
def _add(
    code: Words,
    arena: Words,
    out: Thread,
    state: State,
    counters: _Counters,
    seen: int,
    callers: Frame,
) -> Thread:
    """Add a thread to the list `out`, and return the list."""
    if has_flag(code, state, layout.CLOSED) and callers > 0:
        return out
    thread, n = out, 0
    while thread:
        arena[records.EFFORT] += 1
        if arena[thread + STATE] == state and arena[thread + SEEN] == seen:
            if _counters_of(arena, thread) == counters:
                others = arena[thread + CALLERS]
                if others == callers:
                    return out
                if others > 0 and callers > 0:
                    arena[thread + CALLERS] = both = records.new_frame(arena, 0, 0, 0, callers)
                    arena[both + NEXT] = others
                    return out
        thread, n = arena[thread + NEXT], n + 1
    if n >= records.MAX_THREADS:
        arena[STATUS] = records.CROWDED
    thread = records.new_thread(arena, 0, 0, seen, callers)
    arena[thread + NEXT] = out
    return _place(arena, thread, state, counters)


@inline
def _new_exit(arena: Words, at: int, frames: Frame, passed: int, following: int) -> int:
    arena[at + records.VALUE], arena[at + records.NEXT_CELL] = frames, following
    arena[at + _PASSED] = passed
    return at


@inline
def _has_like(arena: Words, cells: int, frame: Frame) -> bool:
    """Return whether one of the listed frames has this one's state and registers."""
    while cells:
        other, cells = arena[cells + records.VALUE], arena[cells + records.NEXT_CELL]
        arena[records.EFFORT] += 1
        if arena[other + STATE] == arena[frame + STATE]:
            if arena[other + COUNT] == arena[frame + COUNT]:
                if arena[other + SEEN] == arena[frame + SEEN]:
                    return True
    return False


@inline
def _return(code: Words, arena: Words, out: Thread, exits: int) -> Thread:
    """Resume the frames of some exits, each once, and those that they can return to at once.

    A frame adds no thread if one like it was passed on the way, since that one takes every text
    that it would. So a dangling `else` belongs to the nearest `if` alone.
    """
    arena[records.LAST_STAMP] = stamp = arena[records.LAST_STAMP] % KEEP + 1
    while exits:
        spare, frame, passed = exits, arena[exits + records.VALUE], arena[exits + _PASSED]
        exits = arena[exits + records.NEXT_CELL]
        while frame and arena[frame + records.STAMP] != stamp:
            if is_full(arena, 0) or arena[STATUS]:
                return 0
            arena[frame + records.STAMP] = stamp
            arena[records.EFFORT] += _EFFORT
            state, callers, rest = arena[frame + STATE], arena[frame + CALLERS], arena[frame + NEXT]
            ends = callers > 0 and (not state or has_flag(code, state, EXIT))
            is_new = state != 0 and not (ends and _has_like(arena, passed, frame))
            if is_new:
                counters = _Counters(arena[frame + COUNT], 0, 0)
                out = _add(code, arena, out, state, counters, arena[frame + SEEN], callers)
            if not ends or arena[callers + records.STAMP] == stamp:
                frame = rest
                continue
            if rest:
                exits = _new_exit(arena, spare or allocate(arena, _EXIT_SIZE), rest, passed, exits)
                spare = 0
            if is_new and not has_flag(code, state, layout.CLOSED):
                passed = new_cell(arena, frame, passed)
            frame = callers
    return out


@subroutine
def _step_all(code: Words, arena: Words, threads: Thread, byte: int) -> Thread:
    out = exits = forks = calls = 0
    while threads or forks:
        if forks:
            thread, forks = forks, arena[forks + NEXT]
            entry = arena[thread + _FORKS_ENTRY]
        else:
            thread, threads = threads, arena[threads + NEXT]
            entry = entry_of(code, arena[thread + STATE], byte)
        source, seen, callers = arena[thread + STATE], arena[thread + SEEN], arena[thread + CALLERS]
        count, width, key_hash = _counters_of(arena, thread)
        while entry < 0:
            action = -entry
            allocate(arena, 1)  # So that even a cycle in a forged file ends.
            arena[records.EFFORT] += _EFFORT
            if is_full(arena, 0):
                return 0
            if code[action + layout.OTHER]:
                fork = records.new_thread(arena, 0, 0, seen, callers)
                arena[allocate(arena, 1)], arena[fork + NEXT] = code[action + layout.OTHER], forks
                forks = _place(arena, fork, source, _Counters(count, width, key_hash))
            op, source, passes = code[action + layout.OP], code[action + layout.TARGET], True
            if op == layout.CALL:
                callers = records.new_frame(arena, code[action + layout.A], count, seen, callers)
                call = calls
                while call and arena[call + _CALLEE] != source:
                    call = arena[call + _NEXT_CALL]
                    arena[records.EFFORT] += 1
                if call:
                    arena[callers + NEXT], arena[call + NEXT] = arena[call + NEXT], callers
                    passes = False
                else:
                    new_cell(arena, source, calls)
                    calls, count, width, key_hash, seen = callers, 0, 0, 0, 0
            elif op == layout.TALLY:
                count += count != UNKNOWN
            elif op == layout.COUNT_IN and count == UNKNOWN:
                arena[records.GUESSED], passes = 1, arena[records.GUESS] != 0
            elif op == layout.COUNT_IN:
                passes = code[action + layout.A] <= count <= code[action + layout.B]
            elif layout.NEVER <= op <= layout.NEW_KEY:
                passes = op != layout.NEVER and _act_on_trackers(code, arena, action)
            elif op == layout.TOKEN_IN:
                passes = _is_token_in(
                    code, arena, code[layout.BITSETS_AT] + code[action + layout.A]
                )
            elif op != layout.JUMP:
                passes, seen = _act_on_set(code, arena, action, seen, key_hash)
            entry = entry_of(code, source, byte) if passes else 0
        if entry:
            arena[records.EFFORT] += _EFFORT
            if is_full(arena, 0) or arena[STATUS]:
                return 0
            fits, counters = _consume(code, source, entry, _Counters(count, width, key_hash), byte)
            if fits:
                out = _add(code, arena, out, entry, counters, seen, callers)
                if has_flag(code, entry, EXIT) and callers > 0:
                    exits = _new_exit(arena, allocate(arena, _EXIT_SIZE), callers, 0, exits)
    if exits:
        out = _return(code, arena, out, exits)
    return 0 if arena[STATUS] else out


@inline
def step(code: Words, arena: Words, threads: Thread, byte: int, fresh: int) -> Thread:
    """Return the threads after `byte`; 0 if there are none, or if the status says why not.

    A thread at an offset from `fresh` on may be overwritten.
    """
    if not arena[threads + NEXT]:
        source, callers = arena[threads + STATE], arena[threads + CALLERS]
        entry = entry_of(code, source, byte)
        if not entry:
            return 0
        if entry > 0 and not (has_flag(code, entry, EXIT) and callers > 0):
            fits, counters = _consume(code, source, entry, _counters_of(arena, threads), byte)
            if not fits or is_full(arena, 0):
                return 0
            if threads < fresh:
                threads = records.new_thread(arena, 0, 0, arena[threads + SEEN], callers)
            return _place(arena, threads, entry, counters)
    return _step_all(code, arena, threads, byte)


@inline
def may_take(code: Words, arena: Words, threads: Thread, byte: int) -> bool:
    """Return whether any of the threads has an entry for `byte`."""
    while threads and not entry_of(code, arena[threads + STATE], byte):
        threads = arena[threads + NEXT]
    return threads != 0


@inline
def may_rest(code: Words, arena: Words, threads: Thread) -> bool:
    """Return whether a token may end with these threads."""
    while threads and has_flag(code, arena[threads + STATE], layout.NO_REST):
        threads = arena[threads + NEXT]
    return threads != 0


@inline
def has_exit(code: Words, arena: Words, threads: Thread, callers: Frame) -> bool:
    """Return whether one of the threads is at the end of the module that `callers` wait for."""
    while threads:
        if arena[threads + CALLERS] == callers and has_flag(code, arena[threads + STATE], EXIT):
            return True
        threads = arena[threads + NEXT]
    return False
