"""What a lazy DFA over lists of threads needs: a key for each list, and the bytes that act alike.

As in the subset construction, a state of such a DFA is called a subset.
"""

from typing import NamedTuple

from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.runtime.kernels.records import (
    CALLERS,
    FRAME_SIZE,
    NEXT,
    STAMP,
    STATE,
    THREAD_SIZE,
    Frame,
    Thread,
)
from fsm_guide.tables import layout
from fsm_guide.tables.layout import State


class Span(NamedTuple):
    """The numbers from `first` to `last`."""

    first: int
    last: int


@inline
def write_thread(arena: Words, thread: Thread, keys: Words, at: int) -> int:
    """Append a thread to a key, and return where the key then ends."""
    for field in range(THREAD_SIZE):
        keys[at + field] = arena[thread + field]
    keys[at + NEXT] = 0
    return at + THREAD_SIZE


@inline
def _name(arena: Words, keys: Words, link: int, first: int, end: int, oldest: Frame) -> int:
    """Replace the frame at `keys[link]` by its turn. Append it if it is new; return the key's end.

    A frame keeps its last turn, negated, in place of a step's stamp. Its copy points back to it.
    """
    frame = keys[link]
    if frame < oldest:
        return end
    at = first + FRAME_SIZE * (-1 - arena[frame + STAMP])
    if not first <= at < end or keys[at + STAMP] != frame:
        at, end = end, end + FRAME_SIZE
        for field in range(FRAME_SIZE):
            keys[at + field] = arena[frame + field]
        keys[at + STAMP], arena[frame + STAMP] = frame, -1 - (at - first) // FRAME_SIZE
    keys[link] = oldest + at - first
    return end


@subroutine
def write_frames(
    arena: Words, keys: Words, start: int, first: int, full: int, oldest: Frame
) -> int:
    """Append the frames of the threads in `keys[start:first]`. Return the end; 0 if past `full`.

    Equal frames may lie anywhere, so those from `oldest` on are named by their turn.
    """
    at, end = start, first
    while at < end:
        if end + 2 * FRAME_SIZE > full:
            return 0
        end = _name(arena, keys, at + CALLERS, first, end, oldest)
        end = _name(arena, keys, at + NEXT, first, end, oldest)
        at += THREAD_SIZE if at < first else FRAME_SIZE
    for at in range(first, end, FRAME_SIZE):
        keys[at + STAMP] = 0
    return end


@inline
def enlist(listed: Words, start: int, end: int, state: State) -> int:
    """Append a state to `listed[start:end]` unless it is there, and return the list's end."""
    at = start
    while at < end and listed[at] != state:
        at += 1
    listed[at] = state
    return max(end, at + 1)


@inline
def within_range(code: Words, state: State, rank: int, span: Span) -> Span:
    """Return the part of a span of bytes that lies in one of the state's ranges."""
    first = layout.last_byte(code, state, rank - 1) + 1 if rank else 0
    return Span(max(span.first, first), min(span.last, layout.last_byte(code, state, rank)))


@subroutine
def alike_bytes(
    code: Words, arena: Words, threads: Thread, byte: int, listed: Words, start: int
) -> Span:
    """Return the bytes around `byte` that the threads take as they take it.

    `listed` is scratch from `start` on.
    """
    span, at, end, full = Span(0, 255), start, start, min(start + 256, len(listed))
    while threads > 0 or at < end:
        if at < end:
            state, at = listed[at], at + 1
        else:
            state, threads = arena[threads + STATE], arena[threads + NEXT]
        rank = layout.rank_of(code, state, byte)
        span, entry = within_range(code, state, rank, span), code[state + layout.ENTRIES + rank]
        if span.first == span.last or layout.has_flag(code, state, layout.HASHED):
            return Span(byte, byte)
        while entry < 0:
            if end == full:
                return Span(byte, byte)
            end = enlist(listed, start, end, code[layout.TARGET - entry])
            entry = code[layout.OTHER - entry]
    return span
