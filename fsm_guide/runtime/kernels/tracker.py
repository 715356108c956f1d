"""A uniqueness *tracker* follows one JSON array or object, to tell when an item or a key repeats.

It folds what it has decoded of the current item into a digest, in which spelling and the order of
keys make no difference. The digest of every prefix is kept. An item is *distinct* from the first
prefix that no earlier item has had, and one that ends without becoming so is a repeat.

Digests have 64 bits. Two that collide could only make a new item count as a repeat.
"""

from fsm_guide.native.bits import mix
from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.runtime.kernels import prefixes, records
from fsm_guide.runtime.kernels.doubles import N_LIMBS, value_of
from fsm_guide.runtime.kernels.prefixes import load, store
from fsm_guide.runtime.kernels.records import (
    NEXT_CELL,
    VALUE,
    allocate,
    copy_record,
    is_full,
    new_cell,
)
from fsm_guide.tables import layout

Tracker = int  # A tracker, and with it the rest of its list.

NEXT_TRACKER = 0
SUSPENDED = 1  # The tracker of an enclosing object's keys, which sleeps until this one ends.
OF_KEYS = 2
SUPPLY, GRADE, HORIZON = 3, 4, 5  # As in the actions that asked for it.
OUTER_GRADE = 6  # The lowest of the suspended trackers'.
N_ITEMS = 7
DISTINCT = 8
IN_VALUE = 9  # After a key, where a tracker of keys only looks for the value's end.
DIGEST = 10  # Two words; 0 before the item's first byte.
BRACKETS = 12  # Those that are open inside the item.
MODE = 13
PENDING = 14  # In a string, the digits of an escape. Outside, the cells of a number's bytes.
LENGTH = 15  # The characters of the current string; -1 if the horizon does not hold for it.
LONGEST = 16  # The highest length so far.
MEMORY = 17
_TRACKER_SIZE = MEMORY + prefixes.MEMORY_SIZE

OUTSIDE, IN_STRING, _ESCAPE, _FIRST_HEX = range(4)  # Modes. One follows for each further digit.
# An open bracket: the digest there, and for an object the sum of its members' digests.
_OUTER, _IS_OBJECT, _BASE, _SUM, _BRACKET_SIZE = 0, 1, 2, 4, 6
_ROOM = 4 * prefixes.ROOM + N_LIMBS  # The most that one tracker needs for one byte.
_SYNTAX = 256  # Added to a byte outside a string.
_MOST_ITEMS_IN_TOKEN = 1024

QUOTE, BACKSLASH, COMMA, _COLON, SPACE = b'"\\,: '
_OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_PLUS, _MINUS, _POINT, ZERO, NINE, _A, _E, _F, _U = b"+-.09aefu"
_LOWER_CASE = 32
_CONTROLS = ((98, 8), (102, 12), (110, 10), (114, 13), (116, 9))  # Each after its letter.


@inline
def _digest_after(heap: Words, tracker: Tracker, value: int) -> int:
    return mix(mix(load(heap, tracker + DIGEST), value + 1), 1)


@subroutine
def _fold(heap: Words, tracker: Tracker, value: int) -> None:
    """Fold a value into the digest, and remember the prefix."""
    if not heap[tracker + IN_VALUE]:
        digest = _digest_after(heap, tracker, value)
        store(heap, tracker + DIGEST, digest)
        heap[tracker + DISTINCT] |= prefixes.add_prefix(heap, tracker + MEMORY, digest)


@inline
def _go_back(heap: Words, tracker: Tracker, digest: int) -> None:
    prefixes.end_chain(heap, tracker + MEMORY)
    store(heap, tracker + DIGEST, digest)


@inline
def _fold_text(heap: Words, tracker: Tracker, byte: int) -> None:
    """Fold in a byte of a string's UTF-8."""
    if heap[tracker + LENGTH] >= 0 and byte & 0xC0 != 0x80:
        heap[tracker + LENGTH] += 1
        heap[tracker + LONGEST] = max(heap[tracker + LONGEST], heap[tracker + LENGTH])
    _fold(heap, tracker, byte)


@inline
def _fold_character(heap: Words, tracker: Tracker, code: int) -> None:
    """Fold a character in as its UTF-8 bytes."""
    tail = 0 if code < 0x80 else 1 if code < 0x800 else 2 if code < 0x10000 else 3
    _fold_text(heap, tracker, (0xFF80 >> tail & 0xFF if tail else 0) | code >> 6 * tail)
    for i in range(tail - 1, -1, -1):
        _fold(heap, tracker, 0x80 | code >> 6 * i & 0x3F)


@inline
def _read_hex(heap: Words, tracker: Tracker, byte: int) -> bool:
    letter = byte | _LOWER_CASE
    if not (ZERO <= byte <= NINE or _A <= letter <= _F):
        return False
    units = heap[tracker + PENDING] << 4 | (byte - ZERO if byte <= NINE else letter - _A + 10)
    heap[tracker + MODE] += 1
    if heap[tracker + MODE] == _FIRST_HEX + 4:
        heap[tracker + MODE] = IN_STRING
        if units >> 10 != 0xD800 >> 10:  # Else the pair's second half is still to come.
            paired = 0x10000 + ((units >> 16 & 0x3FF) << 10 | units & 0x3FF)
            _fold_character(heap, tracker, paired if units >> 16 else units)
            units = 0
    heap[tracker + PENDING] = units
    return True


@inline
def _read_string(heap: Words, tracker: Tracker, byte: int) -> bool:
    mode = heap[tracker + MODE]
    if mode >= _FIRST_HEX:
        return _read_hex(heap, tracker, byte)
    if mode == _ESCAPE:
        heap[tracker + MODE] = _FIRST_HEX if byte == _U else IN_STRING
        meant = byte
        for letter, control in _CONTROLS:
            meant = control if byte == letter else meant
        if byte != _U:
            _fold_text(heap, tracker, meant)
    elif byte == BACKSLASH:
        heap[tracker + MODE] = _ESCAPE
    elif byte == QUOTE:
        heap[tracker + MODE], heap[tracker + PENDING] = OUTSIDE, 0
        _fold(heap, tracker, _SYNTAX + byte)
    else:
        _fold_text(heap, tracker, byte)
    return True


@inline
def _read_number(heap: Words, tracker: Tracker, byte: int) -> bool:
    """Return whether the byte belongs to a number. If it ends one, fold that in."""
    cells = heap[tracker + PENDING]
    goes_on = byte == _POINT or byte == _PLUS or byte | _LOWER_CASE == _E
    if ZERO <= byte <= NINE or byte == _MINUS or (cells != 0 and goes_on):
        heap[tracker + PENDING] = new_cell(heap, byte, cells)
        return True
    if cells:
        mantissa, exponent = value_of(heap, cells)
        heap[tracker + PENDING] = 0
        _fold(heap, tracker, mix(mix(mantissa, 2 * _SYNTAX), exponent))
    return False


@inline
def _read_delimiter(heap: Words, tracker: Tracker, byte: int) -> bool:
    bracket = heap[tracker + BRACKETS]
    if not bracket:
        heap[records.REPEATED] |= 1 - heap[tracker + DISTINCT]
        heap[tracker + DISTINCT], heap[tracker + IN_VALUE] = 0, 0
        heap[tracker + N_ITEMS] += 1
        _go_back(heap, tracker, 0)
        return byte == COMMA
    value = _SYNTAX + byte
    if heap[bracket + _IS_OBJECT]:
        value = load(heap, bracket + _SUM) + mix(load(heap, tracker + DIGEST), 2)
        _go_back(heap, tracker, load(heap, bracket + _BASE))
        if byte == COMMA:
            heap[tracker + BRACKETS] = copy_record(heap, bracket, _BRACKET_SIZE)
            store(heap, heap[tracker + BRACKETS] + _SUM, value)
            return True
    _fold(heap, tracker, value)
    if byte != COMMA:
        heap[tracker + BRACKETS] = heap[bracket + _OUTER]
    return True


@inline
def _is_before_key(heap: Words, tracker: Tracker) -> bool:
    """Return whether a member starts here, of an object inside the item."""
    bracket = heap[tracker + BRACKETS]
    if not bracket or not heap[bracket + _IS_OBJECT]:
        return False
    return load(heap, tracker + DIGEST) == load(heap, bracket + _BASE)


@subroutine
def _read(heap: Words, tracker: Tracker, byte: int) -> bool:
    """Change a tracker by one byte. False: its container has ended, or the text is no JSON."""
    if heap[tracker + MODE] != OUTSIDE:
        return _read_string(heap, tracker, byte)
    if (not heap[tracker + IN_VALUE] and _read_number(heap, tracker, byte)) or byte <= SPACE:
        return True
    if byte == COMMA or byte == _CLOSE_ARRAY or byte == _CLOSE_OBJECT:
        return _read_delimiter(heap, tracker, byte)
    if byte == _COLON and heap[tracker + OF_KEYS] and not heap[tracker + BRACKETS]:
        heap[records.REPEATED] |= 1 - heap[tracker + DISTINCT]
        heap[tracker + DISTINCT], heap[tracker + IN_VALUE] = 1, 1
    if byte == QUOTE:
        heap[tracker + MODE] = IN_STRING
        heap[tracker + LENGTH] = (
            -1 if heap[tracker + IN_VALUE] or _is_before_key(heap, tracker) else 0
        )
    _fold(heap, tracker, _SYNTAX + byte)
    if byte == _OPEN_OBJECT:  # Each of its members starts from here.
        prefixes.end_chain(heap, tracker + MEMORY)
    if byte == _OPEN_ARRAY or byte == _OPEN_OBJECT:
        bracket = allocate(heap, _BRACKET_SIZE)
        heap[bracket + _OUTER] = heap[tracker + BRACKETS]
        heap[bracket + _IS_OBJECT], heap[tracker + BRACKETS] = byte == _OPEN_OBJECT, bracket
        store(heap, bracket + _BASE, load(heap, tracker + DIGEST))
        store(heap, bracket + _SUM, 0)
    return byte != BACKSLASH


@subroutine
def read_byte(heap: Words, trackers: Tracker, byte: int, fresh: int) -> Tracker:
    """Return trackers that have read `byte`. Set REPEATED if it ends a repeat.

    A tracker at an offset from `fresh` on may be overwritten.
    """
    out = 0
    while trackers:
        tracker, trackers = trackers, heap[trackers + NEXT_TRACKER]
        while tracker and not is_full(heap, _ROOM):
            if tracker < fresh:
                tracker = copy_record(heap, tracker, _TRACKER_SIZE)
            if _read(heap, tracker, byte):
                heap[tracker + NEXT_TRACKER] = out
                out = tracker
                break
            has_closed = heap[tracker + MODE] == OUTSIDE and byte != BACKSLASH
            tracker = heap[tracker + SUSPENDED] if has_closed else 0
    return out


@inline
def _is_scarce(heap: Words, tracker: Tracker) -> bool:
    return heap[tracker + N_ITEMS] + _MOST_ITEMS_IN_TOKEN >= heap[tracker + SUPPLY]


@inline
def grade_of(heap: Words, tracker: Tracker) -> int:
    """Return how much of a further item is sure to be no dead end, for it and those it suspends."""
    grade = layout.SCARCE if _is_scarce(heap, tracker) else heap[tracker + GRADE]
    return min(grade, heap[tracker + OUTER_GRADE])


@inline
def renew(heap: Words, trackers: Tracker) -> bool:
    """If the object whose key has just ended has a tracker, pass it what the actions said."""
    while trackers:
        is_innermost = heap[trackers + MODE] == OUTSIDE and not heap[trackers + BRACKETS]
        if is_innermost and heap[trackers + OF_KEYS]:
            heap[trackers + SUPPLY] = min(heap[trackers + SUPPLY], heap[records.WANTED_SUPPLY])
            heap[trackers + GRADE] = min(heap[trackers + GRADE], heap[records.WANTED_GRADE])
            heap[trackers + HORIZON] = min(heap[trackers + HORIZON], heap[records.WANTED_HORIZON])
            return True
        trackers = heap[trackers + NEXT_TRACKER]
    return False


@subroutine
def add_tracker(heap: Words, trackers: Tracker, key: int) -> Tracker:
    """Put a tracker before new ones: of an array, or of an object whose `key` these cells spell."""
    if is_full(heap, _ROOM):
        return 0
    new = allocate(heap, _TRACKER_SIZE)
    for field in range(_TRACKER_SIZE):
        heap[new + field] = 0
    heap[new + SUPPLY], heap[new + GRADE] = heap[records.WANTED_SUPPLY], heap[records.WANTED_GRADE]
    heap[new + NEXT_TRACKER], heap[new + OUTER_GRADE] = trackers, layout.AMPLE
    heap[new + OF_KEYS], heap[new + DISTINCT] = key != 0, 1
    heap[new + HORIZON] = heap[records.WANTED_HORIZON]
    while key and not is_full(heap, _ROOM):
        _read(heap, new, heap[key + VALUE])
        key = heap[key + NEXT_CELL]
    before = new
    while trackers:
        if heap[trackers + IN_VALUE] and heap[trackers + MODE] == OUTSIDE:
            heap[before + NEXT_TRACKER] = heap[trackers + NEXT_TRACKER]
            heap[new + SUSPENDED], heap[new + OUTER_GRADE] = trackers, grade_of(heap, trackers)
            break
        before, trackers = trackers, heap[trackers + NEXT_TRACKER]
    return new


@inline
def are_distinct(heap: Words, trackers: Tracker) -> bool:
    while trackers and heap[trackers + DISTINCT]:
        trackers = heap[trackers + NEXT_TRACKER]
    return trackers == 0


@inline
def _reach(heap: Words, tracker: Tracker) -> int:
    length = heap[tracker + LENGTH]
    if heap[tracker + MODE] == OUTSIDE:
        is_before_item = not load(heap, tracker + DIGEST)
        length = 0 if is_before_item and heap[tracker + GRADE] == layout.AMPLE else -1
    if length < 0 or _is_scarce(heap, tracker):
        return 0
    if (
        heap[tracker + LONGEST] < heap[tracker + HORIZON]
    ):  # It would be distinct before the horizon.
        return layout.NO_HORIZON
    return max(heap[tracker + HORIZON] - length, 0)


@inline
def reach_of(heap: Words, trackers: Tracker) -> int:
    """Return how many bytes can follow without making a dead end, unless they close a string.

    If it is above 0, the text so far is no dead end either.
    """
    reach = layout.NO_HORIZON
    while trackers:
        if not heap[trackers + DISTINCT]:
            reach = min(reach, _reach(heap, trackers))
        trackers = heap[trackers + NEXT_TRACKER]
    return reach


@inline
def turn_distinct(heap: Words, trackers: Tracker, byte: int) -> bool:
    """Return True only if all are in a string, and would be distinct after `byte`."""
    value = _SYNTAX + byte if byte == QUOTE else byte
    while trackers:
        if heap[trackers + MODE] != IN_STRING or byte == BACKSLASH:
            return False
        if not heap[trackers + DISTINCT]:
            if prefixes.find_prefix(heap, trackers + MEMORY, _digest_after(heap, trackers, value)):
                return False
        trackers = heap[trackers + NEXT_TRACKER]
    return True
