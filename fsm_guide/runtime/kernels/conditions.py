"""The SETTLE action: after a key of an object with conditions, works out what may still come."""

from fsm_guide.native.bits import flip_bit, get_bit, lowest_bit, set_bit
from fsm_guide.native.kernel import Object, Words, entry, inline, subroutine
from fsm_guide.native.objects import words_of
from fsm_guide.runtime.kernels import records
from fsm_guide.tables import layout
from fsm_guide.tables.layout import BLOCKED, CHOSEN, CLEAR, N_ROWS, OFFERED, UNBOUNDED, USED


@inline
def _through(case: int, word: int) -> int:
    """Return one word of the row that holds the cases up to `case`."""
    return (1 << min(max(case + 1 - 32 * word, 0), 32)) - 1


@inline
def _choose(code: Words, arena: Words, lasts: int, rows: int, n: int, case: int) -> int:
    """Note that a case has been written, and return the last case of its key."""
    set_bit(arena, rows + CHOSEN * n, case)
    while case and not get_bit(code, lasts, case - 1):
        case -= 1
    set_bit(arena, rows + USED * n, case)
    while case + 1 < 32 * n and not get_bit(code, lasts, case):
        case += 1
        set_bit(arena, rows + USED * n, case)
    return case


@inline
def _first_owed(code: Words, arena: Words, scope: int, allowed: int, rows: int, n: int) -> int:
    """Return the first key that an alternative still requires; -1 if it has been ruled out."""
    first = UNBOUNDED
    for i in range(n):
        if arena[rows + CHOSEN * n + i] & code[scope + i] & ~code[allowed + i]:
            return -1
        owed = code[allowed + n + i] & ~arena[rows + USED * n + i]
        if owed:
            first = min(first, 32 * i + lowest_bit(owed))
    return first


@subroutine
def settle(code: Words, arena: Words, action: int, seen: int) -> int:
    """Return the new set, or 0 if the arena is full."""
    record = code[layout.BITSETS_AT] + code[action + layout.A]
    group = record + layout.BITSET_WORDS
    n, n_in_turn = code[group + layout.ROW_WORDS], code[group + layout.N_IN_TURN]
    is_ordered = n_in_turn == layout.ALL_IN_TURN
    if records.is_full(arena, N_ROWS * n):
        return 0
    new = records.allocate(arena, records.SET_WORDS + N_ROWS * n)
    arena[new + records.N_SET_WORDS] = N_ROWS * n
    arena[new + records.HASHES] = arena[seen + records.HASHES] if seen else 0
    rows, n_old = new + records.SET_WORDS, arena[seen + records.N_SET_WORDS] if seen else 0
    for i in range(N_ROWS * n):
        arena[rows + i] = arena[seen + records.SET_WORDS + i] if i < n_old else 0
    lasts, case, wall = group + layout.GROUP_ROWS, code[action + layout.B], -1
    scope, position = lasts + n, _choose(code, arena, lasts, rows, n, case) if case >= 0 else -1
    for i in range(n):
        arena[rows + OFFERED * n + i] &= ~code[scope + i]
        arena[rows + CLEAR * n + i] |= code[scope + i]
    for allowed in range(scope + n, group + code[record + layout.N_BITSET_WORDS], 2 * n):
        first = _first_owed(code, arena, scope, allowed, rows, n)
        wall = max(wall, first)
        for i in range(n if first >= 0 else 0):
            unused = code[allowed + i] & ~arena[rows + USED * n + i]
            arena[rows + OFFERED * n + i] |= unused & _through(first, i) if is_ordered else unused
    if 0 <= wall < UNBOUNDED:
        flip_bit(arena, rows + CLEAR * n, wall)
    reach, due = UNBOUNDED, UNBOUNDED  # `due` is the last case of the first key not yet written.
    for i in range(n):
        offered, walls = arena[rows + OFFERED * n + i], ~arena[rows + CLEAR * n + i]
        if is_ordered:
            reach = min(reach, 32 * i + lowest_bit(walls)) if walls else reach
            offered &= _through(reach, i) & ~_through(position, i)
        unused = code[lasts + i] & ~arena[rows + USED * n + i]
        due = min(due, 32 * i + lowest_bit(unused)) if unused else due
        offered &= _through(due, i) | ~_through(n_in_turn - 1, i)
        arena[rows + BLOCKED * n + i] = ~offered
    return new


@entry
def settle_set(code: Object, arena: Object, action: int, seen: int) -> int:
    """Like `settle`, for a planner that has written the set into an arena of its own."""
    return settle(words_of(code), words_of(arena), action, seen)
