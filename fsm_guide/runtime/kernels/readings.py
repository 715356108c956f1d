"""A *reading* is a list of threads with the trackers that tell it of repeats.

An item that is not yet distinct may be a dead end, since every way to finish it may be a repeat. A
search through the bytes that could follow decides that: it looks for a *witness*, after which all
items are distinct. Nearly always, the first byte that it tries is one.
"""

from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.runtime.kernels import prefixes, records, tracker
from fsm_guide.runtime.kernels.arena import tables_of
from fsm_guide.runtime.kernels.records import (
    CURRENT,
    NEXT,
    NEXT_CELL,
    STATE,
    STATUS,
    TOP,
    VALUE,
    Thread,
    allocate,
    is_full,
    new_cell,
)
from fsm_guide.runtime.kernels.step import KEEP, has_exit, may_rest, may_take, step
from fsm_guide.runtime.kernels.tracker import (
    COMMA,
    NINE,
    SPACE,
    ZERO,
    Tracker,
    are_distinct,
    read_byte,
)
from fsm_guide.runtime.kernels.walk import refused_through
from fsm_guide.tables import layout
from fsm_guide.vocabulary.kernels.tokens import Token, span_of

Reading = int

# BEFORE is the reading that BYTE has led here from; 0 in that of the current checkpoint.
THREADS, TRACKERS, BYTE, BEFORE, _READING_SIZE = range(5)
# A level of the search: a reading, the turn of its next byte, the level above, the cost so far.
_READING, _TURN, _ABOVE, _COST, _LEVEL_SIZE = range(5)
STATE_COSTS_AT = 256  # In a table of costs: each byte's, then each state's up to its exit.
_MOST_FRAMES = 64  # That count in a cost. Left recursion makes cycles of them.
# A search that finds nothing within so many steps has met one value in countless spellings.
_LEAST_EFFORT, _EFFORT_PER_PREFIX = 2**16, 256
_FLOAT_DIGITS = 17
_NEWLINE, _POINT = b"\n."


@inline
def new_reading(arena: Words, threads: Thread, trackers: Tracker) -> Reading:
    at = allocate(arena, _READING_SIZE)
    arena[at + THREADS], arena[at + TRACKERS], arena[at + BEFORE] = threads, trackers, 0
    return at


@inline
def current_reading(arena: Words) -> Reading:
    now = arena[CURRENT]
    return new_reading(arena, arena[now + records.THREADS], arena[now + records.TRACKERS])


@inline
def _last_key(arena: Words, reading: Reading) -> int:
    """Return cells that spell the key and the colon with which the text ends."""
    tables, checkpoint, cells, n, at, start = tables_of(arena), arena[CURRENT], 0, 0, 0, 0
    while not is_full(arena, 0):
        if arena[reading + BEFORE]:
            byte, reading = arena[reading + BYTE], arena[reading + BEFORE]
        elif at > start:
            byte, at = tables.data[at - 1], at - 1
        elif arena[checkpoint + records.N_TAKEN]:
            start, at = span_of(tables.spans, arena[checkpoint + records.LAST_TOKEN])
            checkpoint = arena[checkpoint + records.PREVIOUS]
            continue
        else:
            break
        if n > 2 and arena[cells + VALUE] == tracker.QUOTE and byte != tracker.BACKSLASH:
            break
        cells, n = new_cell(arena, byte, cells), n + 1
    return cells


@subroutine
def read_on(arena: Words, reading: Reading, byte: int, fresh: int) -> Reading:
    """Return the reading after `byte`; 0 if there is none, or if the status says why not.

    Threads and trackers at an offset from `fresh` on may be overwritten.
    """
    arena[records.WANTED], arena[records.REFUSED] = 0, 0
    trackers = read_byte(arena, arena[reading + TRACKERS], byte, fresh)
    threads = step(tables_of(arena).code, arena, arena[reading + THREADS], byte, fresh)
    arena[records.REPEATED] = 0
    if not threads or is_full(arena, 0) or arena[STATUS]:
        return 0
    after = new_reading(arena, threads, trackers)
    arena[after + BYTE], arena[after + BEFORE] = byte, reading
    if arena[records.WANTED] == layout.WATCH_ITEMS:
        arena[after + TRACKERS] = tracker.add_tracker(arena, trackers, 0)
    elif arena[records.WANTED] and not tracker.renew(arena, trackers):
        arena[after + TRACKERS] = tracker.add_tracker(arena, trackers, _last_key(arena, after))
        arena[records.REPEATED] = 0
    return 0 if arena[STATUS] else after


@inline
def _are_in_indent(code: Words, arena: Words, threads: Thread) -> bool:
    found = threads != 0
    while threads:
        found &= layout.has_flag(code, arena[threads + STATE], layout.INDENT)
        threads = arena[threads + NEXT]
    return found


@inline
def _is_gap_optional(code: Words, arena: Words, threads: Thread) -> bool:
    """Return whether all that may follow some whitespace may as well follow at once."""
    if _are_in_indent(code, arena, threads):
        return True
    return _are_in_indent(code, arena, step(code, arena, threads, _NEWLINE, KEEP))


@inline
def _is_past_precision(arena: Words, cells: int) -> bool:
    """Return whether it hardly matters which digit comes next after a number's bytes.

    That is so in a fraction with all the digits that a float has, and in the exponent of a zero.
    """
    n, n_significant, has_point, has_exponent = 0, 0, False, False
    while cells:
        byte, cells = arena[cells + VALUE], arena[cells + NEXT_CELL]
        if byte > NINE:
            n_significant, has_exponent = 0, True
            continue
        has_point |= byte == _POINT
        n += 1 if byte >= ZERO else 0
        n_significant = n if byte > ZERO else n_significant
    return n_significant == 0 if has_exponent else has_point and n_significant >= _FLOAT_DIGITS


@inline
def _next_byte(code: Words, arena: Words, level: int) -> int:
    """Return the next byte that is worth a try from a level's reading, or -1."""
    reading, orders = arena[level + _READING], tables_of(arena).orders
    threads, innermost, n = arena[reading + THREADS], arena[reading + TRACKERS], len(orders) >> 1
    in_string = arena[innermost + tracker.MODE] != tracker.OUTSIDE
    first_refused, last_refused = 0, -1
    for turn in range(arena[level + _TURN], n):
        byte = orders[turn + n if in_string else turn]
        if first_refused <= byte <= last_refused:
            continue
        if not may_take(code, arena, threads, byte):
            first_refused, last_refused = byte, refused_through(code, arena, threads, byte)
            continue
        if not in_string and byte <= SPACE and _is_gap_optional(code, arena, threads):
            continue
        last = orders[arena[level + _TURN] - 1] if arena[level + _TURN] else 0
        if not in_string and ZERO <= byte <= NINE and ZERO <= last <= NINE:
            if _is_past_precision(arena, arena[innermost + tracker.PENDING]):
                continue
        arena[level + _TURN] = turn + 1
        return byte
    return -1


@inline
def _new_level(arena: Words, reading: Reading, above: int, cost: int) -> int:
    at = allocate(arena, _LEVEL_SIZE)
    arena[at + _READING], arena[at + _TURN], arena[at + _ABOVE] = reading, 0, above
    arena[at + _COST] = cost
    return at


@subroutine
def _cost_left(code: Words, arena: Words, costs: Words, reading: Reading) -> int:
    """Return what the rest of the text costs if every test passes."""
    least, thread = KEEP, arena[reading + THREADS]
    while thread:
        record, cost, n = thread, 0, 0
        while record and n < _MOST_FRAMES:
            if arena[record + STATE]:
                cost += costs[STATE_COSTS_AT + layout.ordinal(code, arena[record + STATE])]
            record, n = arena[record + records.CALLERS], n + 1
        least, thread = min(least, cost), arena[thread + NEXT]
    return least


@subroutine
def find_witness(arena: Words, start: Reading, costs: Words, slack: int) -> Reading:
    """Return a reading, `start` or a later one, whose items are distinct as they stand; or 0.

    Unless `costs` is empty, the way there may add at most `slack` to the cost of the whole text.
    """
    code, trackers, effort = tables_of(arena).code, arena[start + TRACKERS], _LEAST_EFFORT
    if are_distinct(arena, trackers) or has_exit(code, arena, arena[start + THREADS], 0):
        return start
    while trackers:
        effort += _EFFORT_PER_PREFIX * arena[trackers + tracker.MEMORY + prefixes.N_PREFIXES]
        trackers = arena[trackers + tracker.NEXT_TRACKER]
    most = _cost_left(code, arena, costs, start) + slack if len(costs) else 0
    level = _new_level(arena, start, 0, 0)
    while level and effort and not arena[STATUS]:
        arena[TOP], reading = level + _LEVEL_SIZE, arena[level + _READING]
        byte = _next_byte(code, arena, level)
        if byte < 0:
            level = arena[level + _ABOVE]
            continue
        after, effort = read_on(arena, reading, byte, KEEP), effort - 1
        if not after:
            continue
        trackers = arena[reading + TRACKERS]
        if byte == COMMA and arena[trackers + tracker.MODE] == tracker.OUTSIDE:
            if are_distinct(arena, read_byte(arena, trackers, SPACE, KEEP)):
                return reading  # The comma has ended a distinct number.
        cost = arena[level + _COST] + costs[byte] if len(costs) else 0
        if len(costs) and cost + _cost_left(code, arena, costs, after) > most:
            continue
        if are_distinct(arena, arena[after + TRACKERS]):
            return after
        level = _new_level(arena, after, level, cost)
    return 0


@inline
def can_go_on(arena: Words, reading: Reading) -> bool:
    """Return whether the text can be finished without a repeat."""
    if tracker.reach_of(arena, arena[reading + TRACKERS]):
        return True
    top = arena[TOP]
    witness = find_witness(arena, reading, tables_of(arena).nothing, 0)
    arena[TOP] = top
    return witness != 0


@subroutine
def may_end_token(arena: Words, reading: Reading) -> bool:
    if not reading or not may_rest(tables_of(arena).code, arena, arena[reading + THREADS]):
        return False
    return can_go_on(arena, reading)


@subroutine
def read_token(arena: Words, token: Token) -> Reading:
    """Return the reading after the current checkpoint and a token's bytes, or 0."""
    tables = tables_of(arena)
    at, end = span_of(tables.spans, token)
    top = arena[TOP]
    reading = 0 if is_full(arena, 0) else current_reading(arena)
    arena[records.TOKEN] = token + 1 if reading and at < end else 0
    while reading and at < end:
        reading, at = read_on(arena, reading, tables.data[at], top), at + 1
        arena[records.TOKEN] = 0
    return reading
