"""One byte's step of a list of threads: the only place that gives code its meaning.

Advancing, checking a probe and computing masks all use it. As in an Earley parser, calls of one
module on one byte share a single run of it, which is what ends left recursion. Threads that
agree in state and registers merge their frames, so their number does not grow with the text.
"""

from fsm_guide.automaton import layout as c
from fsm_guide.automaton.layout import entry_of
from fsm_guide.jit import inline, subroutine
from fsm_guide.memory import Words, mix
from fsm_guide.runtime.layout import (
    AUX,
    COUNT,
    CROWDED,
    FRAME,
    FULL,
    GUESS,
    GUESSED,
    MAX_THREADS,
    NEXT,
    SEEN,
    SIZE,
    SLACK,
    STAMP,
    STATE,
    STATUS,
    THREAD_SIZE,
    TOP,
    UNKNOWN,
)

KEEP = 2**31 - 1  # As `fresh` in `step`: no thread may be overwritten.
_N_WORDS, _HASHES, _WORDS = range(3)  # A set of seen members.


@inline
def is_full(heap: Words, n: int) -> bool:
    """Return whether `n` more words would not fit, and note it in the status."""
    if heap[TOP] + n + SLACK > heap[SIZE]:
        heap[STATUS] = FULL
        return True
    return False


@inline
def allocate(heap: Words, n: int) -> int:
    at = heap[TOP]
    heap[TOP] = at + n
    return at


@inline
def new_thread(heap: Words, state: int, count: int, aux: int, seen: int, frame: int) -> int:
    at = allocate(heap, THREAD_SIZE)
    heap[at + STATE], heap[at + COUNT], heap[at + AUX] = state, count, aux
    heap[at + SEEN], heap[at + FRAME], heap[at + NEXT] = seen, frame, 0
    return at


@inline
def _cell(heap: Words, value: int, following: int) -> int:
    at = allocate(heap, 2)
    heap[at], heap[at + 1] = value, following
    return at


@inline
def _consume(
    code: Words, source: int, target: int, count: int, aux: int, byte: int
) -> tuple[bool, int, int]:
    """Return whether the byte fits, and the new count and aux."""
    flags = code[target + c.FLAGS]
    if flags & c.INDENT:
        aux = aux + 1 if source == target else 0
        return aux <= code[target + c.ROOM], count, aux
    aux = mix(aux + 1, byte << 32) & 0x7FFFFFFF if code[source + c.FLAGS] & c.HASHED else 0
    if flags & c.COUNTED and count != UNKNOWN:
        if code[source + c.FLAGS] & c.BOUNDARY:
            count += 1
        return not flags & c.METERED or count <= code[target + c.ROOM], count, aux
    return True, count, aux


@inline
def _has_unseen(code: Words, heap: Words, bitset: int, seen: int) -> bool:
    n_words = heap[seen + _N_WORDS] if seen else 0
    for i in range(code[bitset + 1]):
        word = code[bitset] + i
        if code[bitset + 2 + i] & ~(heap[seen + _WORDS + word] if word < n_words else 0):
            return True
    return False


@inline
def _copy_set(heap: Words, seen: int, least_words: int) -> int:
    """Return a copy with at least that many words; 0 if the heap is full."""
    n_old = heap[seen + _N_WORDS] if seen else 0
    n_new = max(n_old, least_words)
    if is_full(heap, n_new):
        return 0
    copy = allocate(heap, _WORDS + n_new)
    heap[copy + _N_WORDS], heap[copy + _HASHES] = n_new, heap[seen + _HASHES] if seen else 0
    for i in range(n_new):
        heap[copy + _WORDS + i] = heap[seen + _WORDS + i] if i < n_old else 0
    return copy


@subroutine
def _act_on_set(code: Words, heap: Words, action: int, seen: int, aux: int) -> tuple[bool, int]:
    """Return whether the action passes, and the new set."""
    op, a = code[action + c.OP], code[action + c.A]
    if seen == UNKNOWN:
        heap[GUESSED] |= op != c.MARK
        return op == c.MARK or heap[GUESS] != 0, seen
    if op == c.ANY_UNSEEN or op == c.ALL_SEEN:
        return _has_unseen(code, heap, a, seen) == (op == c.ANY_UNSEEN), seen
    if op == c.FRESH_KEY:
        cell = heap[seen + _HASHES] if seen else 0
        while cell:
            if heap[cell] == aux:
                return False, seen
            cell = heap[cell + 1]
    seen = _copy_set(heap, seen, (a >> 5) + 1 if op == c.MARK else 0)
    if seen and op == c.MARK:
        heap[seen + _WORDS + (a >> 5)] |= 1 << (a & 31)
    elif seen:
        heap[seen + _HASHES] = _cell(heap, aux, heap[seen + _HASHES])
    return seen != 0, seen


@inline
def _add(
    code: Words, heap: Words, out: int, state: int, count: int, aux: int, seen: int, frame: int
) -> int:
    """Add a thread to the list `out`, and return the list."""
    if code[state + c.FLAGS] & c.CLOSED and frame > 0:
        return out
    thread, n = out, 0
    while thread:
        if (
            heap[thread + STATE] == state
            and heap[thread + COUNT] == count
            and heap[thread + AUX] == aux
            and heap[thread + SEEN] == seen
        ):
            other = heap[thread + FRAME]
            if other == frame:
                return out
            if other > 0 and frame > 0:
                heap[thread + FRAME] = both = new_thread(heap, 0, 0, 0, 0, frame)
                heap[both + NEXT] = other
                return out
        thread, n = heap[thread + NEXT], n + 1
    if n >= MAX_THREADS:
        heap[STATUS] = CROWDED
    thread = new_thread(heap, state, count, aux, seen, frame)
    heap[thread + NEXT] = out
    return thread


@inline
def _return(code: Words, heap: Words, out: int, exits: int) -> int:
    """Resume the frames in the list `exits`, each once."""
    heap[STAMP] = stamp = heap[STAMP] % KEEP + 1
    while exits:
        frame, exits = heap[exits], heap[exits + 1]
        while frame and heap[frame + AUX] != stamp:
            if is_full(heap, 0) or heap[STATUS]:
                return 0
            heap[frame + AUX] = stamp
            state, parent = heap[frame + STATE], heap[frame + FRAME]
            if state:
                out = _add(
                    code, heap, out, state, heap[frame + COUNT], 0, heap[frame + SEEN], parent
                )
            if parent > 0 and (not state or code[state + c.FLAGS] & c.EXIT):
                exits = _cell(heap, parent, exits)
            frame = heap[frame + NEXT]
    return out


@subroutine
def _step_all(code: Words, heap: Words, threads: int, byte: int) -> int:
    out = exits = 0
    forks = 0  # Threads, each followed by the entry that it has yet to take.
    calls = 0  # Lists of frames, each followed by the callee and the next call.
    while threads or forks:
        if forks:
            thread, forks = forks, heap[forks + NEXT]
            entry = heap[thread + THREAD_SIZE]
        else:
            thread, threads = threads, heap[threads + NEXT]
            entry = entry_of(code, heap[thread + STATE], byte)
        source, count, aux = heap[thread + STATE], heap[thread + COUNT], heap[thread + AUX]
        seen, frame = heap[thread + SEEN], heap[thread + FRAME]
        while entry < 0:
            action = -entry
            heap[TOP] += 1  # So that even a cycle in a forged file ends.
            if is_full(heap, 0):
                return 0
            if code[action + c.OTHER]:
                fork = new_thread(heap, source, count, aux, seen, frame)
                heap[allocate(heap, 1)] = code[action + c.OTHER]
                heap[fork + NEXT], forks = forks, fork
            op, source, passes = code[action + c.OP], code[action + c.TARGET], True
            if op == c.CALL:
                frame = new_thread(heap, code[action + c.A], count, 0, seen, frame)
                call = calls
                while call and heap[call + THREAD_SIZE] != source:
                    call = heap[call + THREAD_SIZE + 1]
                if call:
                    heap[frame + NEXT], heap[call + NEXT] = heap[call + NEXT], frame
                    passes = False
                else:
                    _cell(heap, source, calls)
                    calls, count, aux, seen = frame, 0, 0, 0
            elif op == c.TALLY:
                count += count != UNKNOWN
            elif op == c.COUNT_IN:
                if count == UNKNOWN:
                    heap[GUESSED], passes = 1, heap[GUESS] != 0
                else:
                    passes = code[action + c.A] <= count <= code[action + c.B]
            elif op == c.NEVER:
                passes = False
            elif op != c.JUMP:
                passes, seen = _act_on_set(code, heap, action, seen, aux)
            entry = entry_of(code, source, byte) if passes else 0
        if entry:
            if is_full(heap, 0) or heap[STATUS]:
                return 0
            fits, count, aux = _consume(code, source, entry, count, aux, byte)
            if fits:
                out = _add(code, heap, out, entry, count, aux, seen, frame)
                if code[entry + c.FLAGS] & c.EXIT and frame > 0:
                    exits = _cell(heap, frame, exits)
    if exits:
        out = _return(code, heap, out, exits)
    return 0 if heap[STATUS] else out


@inline
def step(code: Words, heap: Words, threads: int, byte: int, fresh: int) -> int:
    """Return the threads after `byte`; 0 if there are none, or if the status says why not.

    A thread at an offset from `fresh` on may be overwritten.
    """
    if not heap[threads + NEXT]:
        source, frame = heap[threads + STATE], heap[threads + FRAME]
        entry = entry_of(code, source, byte)
        if not entry:
            return 0
        if entry > 0 and not (code[entry + c.FLAGS] & c.EXIT and frame > 0):
            count, aux = heap[threads + COUNT], heap[threads + AUX]
            fits, count, aux = _consume(code, source, entry, count, aux, byte)
            if not fits or is_full(heap, 0):
                return 0
            if threads < fresh:
                return new_thread(heap, entry, count, aux, heap[threads + SEEN], frame)
            heap[threads + STATE], heap[threads + COUNT], heap[threads + AUX] = entry, count, aux
            return threads
    return _step_all(code, heap, threads, byte)


@inline
def may_rest(code: Words, heap: Words, threads: int) -> bool:
    """Return whether a token may end with these threads."""
    while threads and code[heap[threads + STATE] + c.FLAGS] & c.NO_REST:
        threads = heap[threads + NEXT]
    return threads != 0


@inline
def has_exit(code: Words, heap: Words, threads: int, frame: int) -> bool:
    """Return whether one of the threads is at the end of the module that `frame` waits for."""
    while threads:
        if heap[threads + FRAME] == frame and code[heap[threads + STATE] + c.FLAGS] & c.EXIT:
            return True
        threads = heap[threads + NEXT]
    return False
