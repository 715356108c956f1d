"""A *reading* is a list of threads with the trackers that tell it of repeats.

An item that is not yet distinct may be a dead end, since every way to finish it may be a repeat. A
search through the bytes that could follow decides that: it looks for a *witness*, after which all
items are distinct. Nearly always, the first byte that it tries is one.
"""

from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.runtime.kernels import prefixes, records, tracker
from fsm_guide.runtime.kernels.heap import tables_of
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

# BEFORE is the reading that BYTE has led here from; 0 in that of the current moment.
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
def new_reading(heap: Words, threads: Thread, trackers: Tracker) -> Reading:
    at = allocate(heap, _READING_SIZE)
    heap[at + THREADS], heap[at + TRACKERS], heap[at + BEFORE] = threads, trackers, 0
    return at


@inline
def current_reading(heap: Words) -> Reading:
    now = heap[CURRENT]
    return new_reading(heap, heap[now + records.THREADS], heap[now + records.TRACKERS])


@inline
def _last_key(heap: Words, reading: Reading) -> int:
    """Return cells that spell the key and the colon with which the text ends."""
    tables, moment, cells, n, at, start = tables_of(heap), heap[CURRENT], 0, 0, 0, 0
    while not is_full(heap, 0):
        if heap[reading + BEFORE]:
            byte, reading = heap[reading + BYTE], heap[reading + BEFORE]
        elif at > start:
            byte, at = tables.data[at - 1], at - 1
        elif heap[moment + records.N_TAKEN]:
            start, at = span_of(tables.spans, heap[moment + records.LAST_TOKEN])
            moment = heap[moment + records.PREVIOUS]
            continue
        else:
            break
        if n > 2 and heap[cells + VALUE] == tracker.QUOTE and byte != tracker.BACKSLASH:
            break
        cells, n = new_cell(heap, byte, cells), n + 1
    return cells


@subroutine
def read_on(heap: Words, reading: Reading, byte: int, fresh: int) -> Reading:
    """Return the reading after `byte`; 0 if there is none, or if the status says why not.

    Threads and trackers at an offset from `fresh` on may be overwritten.
    """
    heap[records.WANTED], heap[records.REFUSED] = 0, 0
    trackers = read_byte(heap, heap[reading + TRACKERS], byte, fresh)
    threads = step(tables_of(heap).code, heap, heap[reading + THREADS], byte, fresh)
    heap[records.REPEATED] = 0
    if not threads or is_full(heap, 0) or heap[STATUS]:
        return 0
    after = new_reading(heap, threads, trackers)
    heap[after + BYTE], heap[after + BEFORE] = byte, reading
    if heap[records.WANTED] == layout.WATCH_ITEMS:
        heap[after + TRACKERS] = tracker.add_tracker(heap, trackers, 0)
    elif heap[records.WANTED] and not tracker.renew(heap, trackers):
        heap[after + TRACKERS] = tracker.add_tracker(heap, trackers, _last_key(heap, after))
        heap[records.REPEATED] = 0
    return 0 if heap[STATUS] else after


@inline
def _are_in_indent(code: Words, heap: Words, threads: Thread) -> bool:
    found = threads != 0
    while threads:
        found &= layout.has_flag(code, heap[threads + STATE], layout.INDENT)
        threads = heap[threads + NEXT]
    return found


@inline
def _is_gap_optional(code: Words, heap: Words, threads: Thread) -> bool:
    """Return whether all that may follow some whitespace may as well follow at once."""
    if _are_in_indent(code, heap, threads):
        return True
    return _are_in_indent(code, heap, step(code, heap, threads, _NEWLINE, KEEP))


@inline
def _is_past_precision(heap: Words, cells: int) -> bool:
    """Return whether it hardly matters which digit comes next after a number's bytes.

    That is so in a fraction with all the digits that a float has, and in the exponent of a zero.
    """
    n, n_significant, has_point, has_exponent = 0, 0, False, False
    while cells:
        byte, cells = heap[cells + VALUE], heap[cells + NEXT_CELL]
        if byte > NINE:
            n_significant, has_exponent = 0, True
            continue
        has_point |= byte == _POINT
        n += 1 if byte >= ZERO else 0
        n_significant = n if byte > ZERO else n_significant
    return n_significant == 0 if has_exponent else has_point and n_significant >= _FLOAT_DIGITS


@inline
def _next_byte(code: Words, heap: Words, level: int) -> int:
    """Return the next byte that is worth a try from a level's reading, or -1."""
    reading, orders = heap[level + _READING], tables_of(heap).orders
    threads, innermost, n = heap[reading + THREADS], heap[reading + TRACKERS], len(orders) >> 1
    in_string = heap[innermost + tracker.MODE] != tracker.OUTSIDE
    first_refused, last_refused = 0, -1
    for turn in range(heap[level + _TURN], n):
        byte = orders[turn + n if in_string else turn]
        if first_refused <= byte <= last_refused:
            continue
        if not may_take(code, heap, threads, byte):
            first_refused, last_refused = byte, refused_through(code, heap, threads, byte)
            continue
        if not in_string and byte <= SPACE and _is_gap_optional(code, heap, threads):
            continue
        last = orders[heap[level + _TURN] - 1] if heap[level + _TURN] else 0
        if not in_string and ZERO <= byte <= NINE and ZERO <= last <= NINE:
            if _is_past_precision(heap, heap[innermost + tracker.PENDING]):
                continue
        heap[level + _TURN] = turn + 1
        return byte
    return -1


@inline
def _new_level(heap: Words, reading: Reading, above: int, cost: int) -> int:
    at = allocate(heap, _LEVEL_SIZE)
    heap[at + _READING], heap[at + _TURN], heap[at + _ABOVE] = reading, 0, above
    heap[at + _COST] = cost
    return at


@subroutine
def _cost_left(code: Words, heap: Words, costs: Words, reading: Reading) -> int:
    """Return what the rest of the text costs if every test passes."""
    least, thread = KEEP, heap[reading + THREADS]
    while thread:
        record, cost, n = thread, 0, 0
        while record and n < _MOST_FRAMES:
            if heap[record + STATE]:
                cost += costs[STATE_COSTS_AT + layout.ordinal(code, heap[record + STATE])]
            record, n = heap[record + records.CALLERS], n + 1
        least, thread = min(least, cost), heap[thread + NEXT]
    return least


@subroutine
def find_witness(heap: Words, start: Reading, costs: Words, slack: int) -> Reading:
    """Return a reading, `start` or a later one, whose items are distinct as they stand; or 0.

    Unless `costs` is empty, the way there may add at most `slack` to the cost of the whole text.
    """
    code, trackers, effort = tables_of(heap).code, heap[start + TRACKERS], _LEAST_EFFORT
    if are_distinct(heap, trackers) or has_exit(code, heap, heap[start + THREADS], 0):
        return start
    while trackers:
        effort += _EFFORT_PER_PREFIX * heap[trackers + tracker.MEMORY + prefixes.N_PREFIXES]
        trackers = heap[trackers + tracker.NEXT_TRACKER]
    most = _cost_left(code, heap, costs, start) + slack if len(costs) else 0
    level = _new_level(heap, start, 0, 0)
    while level and effort and not heap[STATUS]:
        heap[TOP], reading = level + _LEVEL_SIZE, heap[level + _READING]
        byte = _next_byte(code, heap, level)
        if byte < 0:
            level = heap[level + _ABOVE]
            continue
        after, effort = read_on(heap, reading, byte, KEEP), effort - 1
        if not after:
            continue
        trackers = heap[reading + TRACKERS]
        if byte == COMMA and heap[trackers + tracker.MODE] == tracker.OUTSIDE:
            if are_distinct(heap, read_byte(heap, trackers, SPACE, KEEP)):
                return reading  # The comma has ended a distinct number.
        cost = heap[level + _COST] + costs[byte] if len(costs) else 0
        if len(costs) and cost + _cost_left(code, heap, costs, after) > most:
            continue
        if are_distinct(heap, heap[after + TRACKERS]):
            return after
        level = _new_level(heap, after, level, cost)
    return 0


@inline
def can_go_on(heap: Words, reading: Reading) -> bool:
    """Return whether the text can be finished without a repeat."""
    if tracker.reach_of(heap, heap[reading + TRACKERS]):
        return True
    top = heap[TOP]
    witness = find_witness(heap, reading, tables_of(heap).nothing, 0)
    heap[TOP] = top
    return witness != 0


@subroutine
def may_end_token(heap: Words, reading: Reading) -> bool:
    if not reading or not may_rest(tables_of(heap).code, heap, heap[reading + THREADS]):
        return False
    return can_go_on(heap, reading)


@subroutine
def read_token(heap: Words, token: Token) -> Reading:
    """Return the reading after the current moment and a token's bytes, or 0."""
    tables = tables_of(heap)
    at, end = span_of(tables.spans, token)
    top = heap[TOP]
    reading = 0 if is_full(heap, 0) else current_reading(heap)
    heap[records.TOKEN] = token + 1 if reading and at < end else 0
    while reading and at < end:
        reading, at = read_on(heap, reading, tables.data[at], top), at + 1
        heap[records.TOKEN] = 0
    return reading
