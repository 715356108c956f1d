"""Tries the tokens of a probe on a guide's threads, and sets the bits of those that pass.

Most probes are over after a few steps. One that is not, such as the whole vocabulary in a lazy
state, starts again with a lazy DFA, which lies in the arena until the probe is done. If that
takes all plain text, as inside a string, only the other tokens are tried.
"""

from fsm_guide.native.bits import get_bit, lowest_bit, mix, set_bit
from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.records import EFFORT, NEXT, STATUS, TOP, Thread, allocate, is_full
from fsm_guide.runtime.kernels.step import KEEP, may_rest, step
from fsm_guide.runtime.kernels.subsets import alike_bytes, enlist, write_frames, write_thread
from fsm_guide.tables.pools import (
    EDGE,
    N_TOKENS,
    PROBE_DEPTH,
    PROBE_NODES,
    SUBTREE,
    TOKENS,
    Blob,
    Tables,
    blob_end,
)
from fsm_guide.vocabulary.kernels.plain import after_lead, starts_plain
from fsm_guide.vocabulary.kernels.tokens import span_of

_MOST_EFFORT = 16_000  # Without a DFA.
_NODE_EFFORT = 16
# A level of the path down a probe: the threads that have got there, and the arena's top after them.
_THREADS, _ARENA_TOP, _LEVEL_SIZE = range(3)
_SUBSET, _BYTE = range(2)  # The same with a DFA: the subset, and the byte that has led to it.

# A subset: its threads, whether a token may end there, the next subset of its bucket, a move for
# each byte, and a key, which starts with its length.
_RESTS, _NEXT_SUBSET, _MOVES = 1, 2, 3
_KEY = _MOVES + 256
_LONGEST_KEY = 1024
_UNKNOWN_MOVE = -1
_N_BUCKETS = 512
_MOST_WORDS = 2**18  # Of subsets. Then all are forgotten but those on the path.
_MOST_PLAIN = 4  # Subsets between which plain text may wander.


@subroutine
def try_briefly(
    code: Words, arena: Words, thread: Thread, pool: Words, probe: Blob, out: Words
) -> bool:
    """Try a probe on one thread. Return False if that was given up for its length."""
    top, size = arena[TOP], _LEVEL_SIZE * (pool[probe + PROBE_DEPTH] + 1)
    if is_full(arena, size):
        return True
    path, arena[EFFORT] = allocate(arena, size), 0
    arena[path + _THREADS] = records.copy_thread(arena, thread)
    arena[path + _ARENA_TOP] = arena[TOP]
    node, end, most_effort = probe + PROBE_NODES, blob_end(pool, probe), _MOST_EFFORT
    while node < end:
        level = path + _LEVEL_SIZE * (pool[node + EDGE] >> 8)
        threads, arena[TOP] = (
            arena[level - _LEVEL_SIZE + _THREADS],
            arena[level - _LEVEL_SIZE + _ARENA_TOP],
        )
        threads = step(code, arena, threads, pool[node + EDGE] & 255, KEEP)
        if not threads:
            node += pool[node + SUBTREE]
            continue
        most_effort -= _NODE_EFFORT
        if arena[EFFORT] > most_effort:
            break
        arena[level + _THREADS], arena[level + _ARENA_TOP] = threads, arena[TOP]
        first = node + TOKENS
        node = first + pool[node + N_TOKENS]
        if may_rest(code, arena, threads):
            for i in range(first, node):
                set_bit(out, 0, pool[i])
    arena[TOP] = top
    return node >= end


@inline
def _is_same_key(arena: Words, key: int, other: int) -> bool:
    i = 0
    while i < arena[key] and arena[other + i] == arena[key + i]:
        i += 1
    return i == arena[key]


@subroutine
def _subset_of(code: Words, arena: Words, buckets: int, threads: Thread) -> int:
    """Return the subset of some threads; 0 if the arena is full. A long key is not compared."""
    if is_full(arena, _KEY + _LONGEST_KEY):
        return 0
    subset, thread = arena[TOP], threads
    key = subset + _KEY
    end, full = key + 1, key + _LONGEST_KEY - records.THREAD_SIZE
    while thread and end < full:
        end, thread = write_thread(arena, thread, arena, end), arena[thread + NEXT]
    end = write_frames(arena, arena, key + 1, end, full, buckets)
    if end:
        arena[key], digest = end - key, 0
        for at in range(key, end):
            digest = digest * 0x01000193 + arena[at]
        bucket = buckets + (mix(digest, 0) & (_N_BUCKETS - 1))
        other = arena[bucket]
        while other:
            if _is_same_key(arena, key, other + _KEY):
                return other
            other = arena[other + _NEXT_SUBSET]
        arena[subset + _NEXT_SUBSET], arena[bucket] = arena[bucket], subset
    arena[TOP], arena[subset + _THREADS] = max(end, key), threads
    arena[subset + _RESTS] = may_rest(code, arena, threads)
    for byte in range(256):
        arena[subset + _MOVES + byte] = _UNKNOWN_MOVE
    return subset


@subroutine
def _find_move(code: Words, arena: Words, buckets: int, subset: int, byte: int) -> int:
    """Return the subset after a byte, and note it for all the bytes around that act alike."""
    top, threads = arena[TOP], arena[subset + _THREADS]
    first, last = alike_bytes(code, arena, threads, byte, arena, top)
    threads = step(code, arena, threads, byte, KEEP)
    after = _subset_of(code, arena, buckets, threads) if threads else 0
    if after < top:
        arena[TOP] = top
    for move in range(subset + _MOVES + first, subset + _MOVES + last + 1):
        arena[move] = after
    return after


@subroutine
def _start_anew(
    code: Words, arena: Words, buckets: int, threads: Thread, path: int, last: int
) -> None:
    """Forget all subsets, and find those of the path again, down to the level `last`."""
    arena[TOP] = buckets + _N_BUCKETS
    for bucket in range(buckets, buckets + _N_BUCKETS):
        arena[bucket] = 0
    subset = arena[path + _SUBSET] = _subset_of(code, arena, buckets, threads)
    for level in range(path + _LEVEL_SIZE, last + 1, _LEVEL_SIZE):
        subset = _find_move(code, arena, buckets, subset, arena[level + _BYTE]) if subset else 0
        arena[level + _SUBSET] = subset


@inline
def _is_all_allowed(pool: Words, node: int, out: Words) -> bool:
    """Return whether other threads have allowed every token at and below a node."""
    end = node + pool[node + SUBTREE]
    while node < end:
        first = node + TOKENS
        node = first + pool[node + N_TOKENS]
        for i in range(first, node):
            if not get_bit(out, 0, pool[i]):
                return False
    return True


@inline
def _move(code: Words, arena: Words, buckets: int, subset: int, byte: int) -> int:
    after = arena[subset + _MOVES + byte]
    return _find_move(code, arena, buckets, subset, byte) if after == _UNKNOWN_MOVE else after


@inline
def _after_character(code: Words, arena: Words, buckets: int, subset: int, byte: int) -> int:
    """Return where all characters with this first byte lead, if a token may end anywhere; or 0."""
    after, (low, high, lacking) = _move(code, arena, buckets, subset, byte), after_lead(byte)
    while after and arena[after + _RESTS]:
        if not lacking:
            return after
        subset, after = after, _move(code, arena, buckets, after, low)
        for following in range(low, high + 1):
            if _move(code, arena, buckets, subset, following) != after:
                return 0
        low, high, lacking = 0x80, 0xBF, lacking - 1
    return 0


@subroutine
def _takes_plain_text(code: Words, arena: Words, buckets: int, subset: int) -> bool:
    """Return whether it is easy to see that a subset allows every token of plain text."""
    at = listed = allocate(arena, _MOST_PLAIN + 1)
    end = enlist(arena, listed, listed, subset)
    while at < end:
        for byte in range(256):
            if starts_plain(byte):
                after = _after_character(code, arena, buckets, arena[at], byte)
                end = enlist(arena, listed, end, after)
                if not after or end > listed + _MOST_PLAIN:
                    return False
        at += 1
    return True


@subroutine
def _try_all_but_plain(tables: Tables, arena: Words, buckets: int, path: int, out: Words) -> None:
    """Allow the tokens of plain text, and try the others one by one."""
    code, data, spans, full = tables.code, tables.data, tables.spans, arena[TOP] + _MOST_WORDS
    threads = arena[arena[path + _SUBSET] + _THREADS]
    for word in range(tables.n_words):
        out[word] |= tables.plain[word]
        others = ~out[word] & (1 << min((len(spans) >> 1) - 32 * word, 32)) - 1
        while others and not arena[STATUS]:
            token, others = 32 * word + lowest_bit(others), others & (others - 1)
            if arena[TOP] > full:
                _start_anew(code, arena, buckets, threads, path, path)
            at, end = span_of(spans, token)
            subset = arena[path + _SUBSET] if at < end else 0
            while subset and at < end:
                subset, at = _move(code, arena, buckets, subset, data[at]), at + 1
            if subset and arena[subset + _RESTS]:
                set_bit(out, 0, token)


@subroutine
def try_with_dfa(
    tables: Tables, arena: Words, threads: Thread, pool: Words, probe: Blob, out: Words
) -> None:
    """Try a probe on a list of threads."""
    code, size = tables.code, _LEVEL_SIZE * (pool[probe + PROBE_DEPTH] + 1)
    if is_full(arena, size + _N_BUCKETS):
        return
    path = allocate(arena, size)
    buckets, node, end = path + size, probe + PROBE_NODES, blob_end(pool, probe)
    _start_anew(code, arena, buckets, threads, path, path)
    first, is_wide = arena[path + _SUBSET], end - probe > len(tables.spans)
    if first and is_wide and _takes_plain_text(code, arena, buckets, first):
        _try_all_but_plain(tables, arena, buckets, path, out)
        return
    full = arena[TOP] + _MOST_WORDS
    while node < end and not arena[STATUS]:
        above, byte = path + _LEVEL_SIZE * ((pool[node + EDGE] >> 8) - 1), pool[node + EDGE] & 255
        subset = arena[arena[above + _SUBSET] + _MOVES + byte]
        if subset == _UNKNOWN_MOVE:
            if _is_all_allowed(pool, node, out):
                subset = 0
            elif arena[TOP] > full:
                _start_anew(code, arena, buckets, threads, path, above)
                full = 2 * arena[TOP] - buckets + _MOST_WORDS
                continue
            else:
                subset = _find_move(code, arena, buckets, arena[above + _SUBSET], byte)
        if not subset:
            node += pool[node + SUBTREE]
            continue
        arena[above + _LEVEL_SIZE + _SUBSET], arena[above + _LEVEL_SIZE + _BYTE] = subset, byte
        first = node + TOKENS
        node = first + pool[node + N_TOKENS]
        for i in range(first, node if arena[subset + _RESTS] else first):
            set_bit(out, 0, pool[i])
