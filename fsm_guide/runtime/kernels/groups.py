"""Groups a guide's tokens by where they lead, so that a budget needs one plan for each group."""

from fsm_guide.native import objects
from fsm_guide.native.bits import find_equal
from fsm_guide.native.kernel import KernelArgs, Object, Words, entry, inline, subroutine
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.arena import tables_of
from fsm_guide.runtime.kernels.records import CLAIMED, STATUS, TOP, Thread
from fsm_guide.runtime.kernels.step import may_rest
from fsm_guide.runtime.kernels.walk import carry, follow
from fsm_guide.tables import layout
from fsm_guide.vocabulary.kernels.cursor import NO_TOKEN, TOKEN, at_root, descend

# A key describes a list of threads. It stands after its group, and starts with its length. Then,
# for each thread and frame, come these fields, and the words of its set if that is new.
_STATE, _COUNT, _SEEN, _CALLERS, _NEXT, _FIELDS = range(6)
NEAR = 16  # A closing marker, which is text until it ends, is no longer than this.


class Grouping(KernelArgs):
    trie: Words
    same_bytes: Words
    stack: Words
    floors: Words  # [state's ordinal] -> the count from which higher ones make no difference
    groups: Words  # [token] -> its group, from 1; zeros at first
    keys: Words
    slots: Words  # For `find_equal`; zeros at first.
    pending: Words  # The new records that a key has named.
    n_groups: int  # -1 if the tables were too small.


@inline
def _name(pending: Words, n: int, record: int, fresh: int) -> tuple[int, int]:
    """Name an old record by its offset, and a new one by its turn. Return the name, and n."""
    if record < fresh:
        return record, n
    i = 0
    while i < n and pending[i] != record:
        i += 1
    pending[i] = record
    return -1 - i, max(n, i + 1)


@inline
def telling_count(code: Words, floors: Words, state: int, count: int, near: int) -> int:
    """Return one count for all that are past the state's floor, and not `near` its maximum."""
    has_cap = layout.cap_of(code, state) != 0
    has_maximum = has_cap or layout.has_flag(code, state, layout.LIMITED)
    if has_maximum and count + near > code[state + layout.LIMIT]:
        return count
    if has_cap or layout.has_flag(code, state, layout.COUNTED):
        return min(count, floors[layout.ordinal(code, state)])
    return count


@subroutine
def _describe(work: Grouping, arena: Words, threads: Thread, fresh: int, key: int) -> bool:
    """Write at `key` all that the threads' completions depend on, but for the hashes of keys."""
    code, keys, pending = tables_of(arena).code, work.keys, work.pending
    pending[0], n, i, at = threads, 1, 0, key + 1
    while i < n:
        record, i = pending[i], i + 1
        state, count = arena[record + records.STATE], arena[record + records.COUNT]
        seen = arena[record + records.SEEN]
        n_words = arena[seen + records.N_SET_WORDS] if seen >= fresh else 0
        if at + n_words + 8 > len(keys) or n + 2 > len(pending):
            return False
        if state:
            count = telling_count(code, work.floors, state, count, NEAR)
        keys[at + _STATE], keys[at + _COUNT] = state, count
        keys[at + _SEEN] = -1 - n_words if seen >= fresh else seen
        keys[at + _CALLERS], n = _name(pending, n, arena[record + records.CALLERS], fresh)
        keys[at + _NEXT], n = _name(pending, n, arena[record + records.NEXT], fresh)
        for word in range(n_words):
            keys[at + _FIELDS + word] = arena[seen + records.SET_WORDS + word]
        at += _FIELDS + n_words
    keys[key] = at - key
    return True


@inline
def _group(work: Grouping, arena: Words) -> int:
    code, trie, stack = tables_of(arena).code, work.trie, work.stack
    keys, slots = work.keys, work.slots
    threads, fresh, n_groups, key = (
        arena[arena[records.CURRENT] + records.THREADS],
        arena[TOP],
        0,
        1,
    )
    cursor = carry(arena, stack, at_root(trie), threads)
    while threads:
        cursor, threads = follow(code, arena, trie, stack, cursor)
        token = trie[cursor.node + TOKEN] if may_rest(code, arena, threads) else NO_TOKEN
        if token != NO_TOKEN:
            if 2 * n_groups == len(slots) or not _describe(work, arena, threads, fresh, key):
                return -1
            slot = find_equal(slots, keys, key, keys[key])
            if not slots[slot]:
                n_groups += 1
                slots[slot], keys[key - 1], key = key, n_groups, key + keys[key] + 1
            while token != NO_TOKEN:
                work.groups[token], token = keys[slots[slot] - 1], work.same_bytes[token]
        if threads:
            cursor = carry(arena, stack, descend(trie, stack, cursor), threads)
    return n_groups


@entry
def group_tokens(array: Object, work: Grouping) -> int:
    """Group the allowed tokens by their completions, and return a status."""
    arena = objects.words_of(array)
    if arena[CLAIMED]:
        return records.BUSY
    top, arena[STATUS], arena[CLAIMED] = arena[TOP], records.OK, 1
    python_thread = objects.PyEval_SaveThread()
    work.n_groups = _group(work, arena)
    objects.PyEval_RestoreThread(python_thread)
    arena[TOP], arena[CLAIMED] = top, 0
    return arena[STATUS]
