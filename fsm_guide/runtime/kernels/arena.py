"""Kernels that start, read, copy and rewind a guide's arena.

Python hands an entry point the arena as an array, so that it stays alive for the call. A kernel
that lets go of the GIL first claims the arena, and all others then return BUSY.
"""

from fsm_guide.native.kernel import Object, Words, copy_words, entry, inline, primitive, subroutine
from fsm_guide.native.objects import words_of
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.records import (
    BUSY,
    CHECKPOINT_SIZE,
    CLAIMED,
    CURRENT,
    OK,
    TOP,
    Thread,
)
from fsm_guide.runtime.kernels.step import KEEP, has_exit, may_take, step
from fsm_guide.tables.pools import Tables
from fsm_guide.vocabulary.kernels.tokens import SPECIAL, Token

_ZERO = ord("0")


@primitive
def _tables_at(address: int) -> Tables:
    raise NotImplementedError


@inline
def tables_of(arena: Words) -> Tables:
    """Return the tables of the arena's program."""
    return _tables_at(arena[records.TABLES_HIGH] << 32 | arena[records.TABLES_LOW] & 0xFFFFFFFF)


@subroutine
def ends_with(code: Words, arena: Words, threads: Thread, eos: Token) -> bool:
    """Return whether the text is complete after this EOS, spelt as `special_token` does."""
    top, unit = arena[TOP], 10**6
    threads = step(code, arena, threads, SPECIAL, KEEP)
    while threads and unit:
        threads, unit = step(code, arena, threads, _ZERO + eos // unit % 10, KEEP), unit // 10
    arena[TOP] = top
    return has_exit(code, arena, threads, 0)


@inline
def acceptance(code: Words, arena: Words, threads: Thread) -> int:
    """Return the ACCEPTING of a checkpoint with these threads."""
    if not threads or has_exit(code, arena, threads, 0):
        return records.EVERY_EOS
    eos = tables_of(arena).eos
    for i in range(len(eos) if may_take(code, arena, threads, SPECIAL) else 0):
        if ends_with(code, arena, threads, eos[i]):
            return records.NAMED_EOS
    return 0


@inline
def takes_eos(code: Words, arena: Words, eos: Token) -> bool:
    """Return whether this EOS may come now."""
    now = arena[CURRENT]
    if arena[now + records.ACCEPTING] == records.NAMED_EOS:
        return ends_with(code, arena, arena[now + records.THREADS], eos)
    return arena[now + records.ACCEPTING] != 0


@inline
def add_checkpoint(
    arena: Words, threads: Thread, trackers: int, token: Token, accepting: int
) -> None:
    """Make `threads` the current ones, as the result of `token`."""
    before, now = arena[CURRENT], records.allocate(arena, CHECKPOINT_SIZE)
    arena[now + records.THREADS], arena[now + records.PREVIOUS] = threads, before
    arena[now + records.ACCEPTING], arena[now + records.CAP_REACHED] = accepting, 0
    arena[now + records.N_TAKEN] = arena[before + records.N_TAKEN] + 1 if before else 0
    arena[now + records.TRACKERS], arena[now + records.LAST_TOKEN] = trackers, token
    arena[CURRENT] = now


@entry
def start_arena(array: Object, tables: int, state: int) -> None:
    """Start with one thread in `state`, or for 0 after EOS. `tables` is a `Tables`' address."""
    arena = words_of(array)
    for field in range(records.HEADER_SIZE):
        arena[field] = 0
    arena[TOP] = records.HEADER_SIZE
    arena[records.TABLES_LOW], arena[records.TABLES_HIGH] = tables, tables >> 32
    threads = records.new_thread(arena, state, 0, 0, 0) if state else 0
    add_checkpoint(arena, threads, 0, 0, acceptance(tables_of(arena).code, arena, threads))


@entry
def read_checkpoint(array: Object, field: int) -> int:
    """Return a field of the current checkpoint, or -1 if the arena has been claimed."""
    arena = words_of(array)
    return -1 if arena[CLAIMED] else arena[arena[CURRENT] + field]


@entry
def list_tokens(array: Object, result: Object) -> int:
    """Fill `result` with the tokens taken. It is BUSY if another thread has changed their count."""
    arena, out = words_of(array), words_of(result)
    checkpoint = arena[CURRENT]
    if arena[CLAIMED] or arena[checkpoint + records.N_TAKEN] != len(out):
        return BUSY
    for i in range(len(out) - 1, -1, -1):
        out[i], checkpoint = (
            arena[checkpoint + records.LAST_TOKEN],
            arena[checkpoint + records.PREVIOUS],
        )
    return OK


@entry
def copy_arena(array: Object, other: Object, replaces: int) -> int:
    """Copy an arena into `other`. If that `replaces` it, the old one can never be used again."""
    arena, copy = words_of(array), words_of(other)
    if arena[CLAIMED] or arena[TOP] > len(copy):
        return BUSY
    copy_words(arena, 0, copy, 0, arena[TOP])
    arena[CLAIMED] = replaces
    return OK


@entry
def rewind(array: Object, n: int) -> int:
    """Take back `n` tokens, and return a status."""
    arena = words_of(array)
    checkpoint = arena[CURRENT]
    if arena[CLAIMED] or n > arena[checkpoint + records.N_TAKEN]:
        return BUSY if arena[CLAIMED] else records.OUT_OF_RANGE
    for _ in range(n):
        checkpoint = arena[checkpoint + records.PREVIOUS]
    arena[CURRENT], arena[TOP] = checkpoint, checkpoint + CHECKPOINT_SIZE
    return OK
