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
def _digest_after(arena: Words, tracker: Tracker, value: int) -> int:
    return mix(mix(load(arena, tracker + DIGEST), value + 1), 1)


@subroutine
def _fold(arena: Words, tracker: Tracker, value: int) -> None:
    """Fold a value into the digest, and remember the prefix."""
    if not arena[tracker + IN_VALUE]:
        digest = _digest_after(arena, tracker, value)
        store(arena, tracker + DIGEST, digest)
        arena[tracker + DISTINCT] |= prefixes.add_prefix(arena, tracker + MEMORY, digest)


@inline
def _go_back(arena: Words, tracker: Tracker, digest: int) -> None:
    prefixes.end_chain(arena, tracker + MEMORY)
    store(arena, tracker + DIGEST, digest)


@inline
def _fold_text(arena: Words, tracker: Tracker, byte: int) -> None:
    """Fold in a byte of a string's UTF-8."""
    if arena[tracker + LENGTH] >= 0 and byte & 0xC0 != 0x80:
        arena[tracker + LENGTH] += 1
        arena[tracker + LONGEST] = max(arena[tracker + LONGEST], arena[tracker + LENGTH])
    _fold(arena, tracker, byte)


@inline
def _fold_character(arena: Words, tracker: Tracker, code: int) -> None:
    """Fold a character in as its UTF-8 bytes."""
    tail = 0 if code < 0x80 else 1 if code < 0x800 else 2 if code < 0x10000 else 3
    _fold_text(arena, tracker, (0xFF80 >> tail & 0xFF if tail else 0) | code >> 6 * tail)
    for i in range(tail - 1, -1, -1):
        _fold(arena, tracker, 0x80 | code >> 6 * i & 0x3F)


@inline
def _read_hex(arena: Words, tracker: Tracker, byte: int) -> bool:
    letter = byte | _LOWER_CASE
    if not (ZERO <= byte <= NINE or _A <= letter <= _F):
        return False
    units = arena[tracker + PENDING] << 4 | (byte - ZERO if byte <= NINE else letter - _A + 10)
    arena[tracker + MODE] += 1
    if arena[tracker + MODE] == _FIRST_HEX + 4:
        arena[tracker + MODE] = IN_STRING
        if units >> 10 != 0xD800 >> 10:  # Else the pair's second half is still to come.
            paired = 0x10000 + ((units >> 16 & 0x3FF) << 10 | units & 0x3FF)
            _fold_character(arena, tracker, paired if units >> 16 else units)
            units = 0
    arena[tracker + PENDING] = units
    return True


@inline
def _read_string(arena: Words, tracker: Tracker, byte: int) -> bool:
    mode = arena[tracker + MODE]
    if mode >= _FIRST_HEX:
        return _read_hex(arena, tracker, byte)
    if mode == _ESCAPE:
        arena[tracker + MODE] = _FIRST_HEX if byte == _U else IN_STRING
        meant = byte
        for letter, control in _CONTROLS:
            meant = control if byte == letter else meant
        if byte != _U:
            _fold_text(arena, tracker, meant)
    elif byte == BACKSLASH:
        arena[tracker + MODE] = _ESCAPE
    elif byte == QUOTE:
        arena[tracker + MODE], arena[tracker + PENDING] = OUTSIDE, 0
        _fold(arena, tracker, _SYNTAX + byte)
    else:
        _fold_text(arena, tracker, byte)
    return True


@inline
def _read_number(arena: Words, tracker: Tracker, byte: int) -> bool:
    """Return whether the byte belongs to a number. If it ends one, fold that in."""
    cells = arena[tracker + PENDING]
    goes_on = byte == _POINT or byte == _PLUS or byte | _LOWER_CASE == _E
    if ZERO <= byte <= NINE or byte == _MINUS or (cells != 0 and goes_on):
        arena[tracker + PENDING] = new_cell(arena, byte, cells)
        return True
    if cells:
        mantissa, exponent = value_of(arena, cells)
        arena[tracker + PENDING] = 0
        _fold(arena, tracker, mix(mix(mantissa, 2 * _SYNTAX), exponent))
    return False


@inline
def _read_delimiter(arena: Words, tracker: Tracker, byte: int) -> bool:
    bracket = arena[tracker + BRACKETS]
    if not bracket:
        arena[records.REPEATED] |= 1 - arena[tracker + DISTINCT]
        arena[tracker + DISTINCT], arena[tracker + IN_VALUE] = 0, 0
        arena[tracker + N_ITEMS] += 1
        _go_back(arena, tracker, 0)
        return byte == COMMA
    value = _SYNTAX + byte
    if arena[bracket + _IS_OBJECT]:
        value = load(arena, bracket + _SUM) + mix(load(arena, tracker + DIGEST), 2)
        _go_back(arena, tracker, load(arena, bracket + _BASE))
        if byte == COMMA:
            arena[tracker + BRACKETS] = copy_record(arena, bracket, _BRACKET_SIZE)
            store(arena, arena[tracker + BRACKETS] + _SUM, value)
            return True
    _fold(arena, tracker, value)
    if byte != COMMA:
        arena[tracker + BRACKETS] = arena[bracket + _OUTER]
    return True


@inline
def _is_before_key(arena: Words, tracker: Tracker) -> bool:
    """Return whether a member starts here, of an object inside the item."""
    bracket = arena[tracker + BRACKETS]
    if not bracket or not arena[bracket + _IS_OBJECT]:
        return False
    return load(arena, tracker + DIGEST) == load(arena, bracket + _BASE)


@subroutine
def _read(arena: Words, tracker: Tracker, byte: int) -> bool:
    """Change a tracker by one byte. False: its container has ended, or the text is no JSON."""
    if arena[tracker + MODE] != OUTSIDE:
        return _read_string(arena, tracker, byte)
    if (not arena[tracker + IN_VALUE] and _read_number(arena, tracker, byte)) or byte <= SPACE:
        return True
    if byte == COMMA or byte == _CLOSE_ARRAY or byte == _CLOSE_OBJECT:
        return _read_delimiter(arena, tracker, byte)
    if byte == _COLON and arena[tracker + OF_KEYS] and not arena[tracker + BRACKETS]:
        arena[records.REPEATED] |= 1 - arena[tracker + DISTINCT]
        arena[tracker + DISTINCT], arena[tracker + IN_VALUE] = 1, 1
    if byte == QUOTE:
        arena[tracker + MODE] = IN_STRING
        arena[tracker + LENGTH] = (
            -1 if arena[tracker + IN_VALUE] or _is_before_key(arena, tracker) else 0
        )
    _fold(arena, tracker, _SYNTAX + byte)
    if byte == _OPEN_OBJECT:  # Each of its members starts from here.
        prefixes.end_chain(arena, tracker + MEMORY)
    if byte == _OPEN_ARRAY or byte == _OPEN_OBJECT:
        bracket = allocate(arena, _BRACKET_SIZE)
        arena[bracket + _OUTER] = arena[tracker + BRACKETS]
        arena[bracket + _IS_OBJECT], arena[tracker + BRACKETS] = byte == _OPEN_OBJECT, bracket
        store(arena, bracket + _BASE, load(arena, tracker + DIGEST))
        store(arena, bracket + _SUM, 0)
    return byte != BACKSLASH


@subroutine
def read_byte(arena: Words, trackers: Tracker, byte: int, fresh: int) -> Tracker:
    """Return trackers that have read `byte`. Set REPEATED if it ends a repeat.

    A tracker at an offset from `fresh` on may be overwritten.
    """
    out = 0
    while trackers:
        tracker, trackers = trackers, arena[trackers + NEXT_TRACKER]
        while tracker and not is_full(arena, _ROOM):
            if tracker < fresh:
                tracker = copy_record(arena, tracker, _TRACKER_SIZE)
            if _read(arena, tracker, byte):
                arena[tracker + NEXT_TRACKER] = out
                out = tracker
                break
            has_closed = arena[tracker + MODE] == OUTSIDE and byte != BACKSLASH
            tracker = arena[tracker + SUSPENDED] if has_closed else 0
    return out


@inline
def _is_scarce(arena: Words, tracker: Tracker) -> bool:
    return arena[tracker + N_ITEMS] + _MOST_ITEMS_IN_TOKEN >= arena[tracker + SUPPLY]


@inline
def grade_of(arena: Words, tracker: Tracker) -> int:
    """Return how much of a further item is sure to be no dead end, for it and those it suspends."""
    grade = layout.SCARCE if _is_scarce(arena, tracker) else arena[tracker + GRADE]
    return min(grade, arena[tracker + OUTER_GRADE])


@inline
def renew(arena: Words, trackers: Tracker) -> bool:
    """If the object whose key has just ended has a tracker, pass it what the actions said."""
    while trackers:
        is_innermost = arena[trackers + MODE] == OUTSIDE and not arena[trackers + BRACKETS]
        if is_innermost and arena[trackers + OF_KEYS]:
            arena[trackers + SUPPLY] = min(arena[trackers + SUPPLY], arena[records.WANTED_SUPPLY])
            arena[trackers + GRADE] = min(arena[trackers + GRADE], arena[records.WANTED_GRADE])
            arena[trackers + HORIZON] = min(
                arena[trackers + HORIZON], arena[records.WANTED_HORIZON]
            )
            return True
        trackers = arena[trackers + NEXT_TRACKER]
    return False


@subroutine
def add_tracker(arena: Words, trackers: Tracker, key: int) -> Tracker:
    """Put a tracker before new ones: of an array, or of an object whose `key` these cells spell."""
    if is_full(arena, _ROOM):
        return 0
    new = allocate(arena, _TRACKER_SIZE)
    for field in range(_TRACKER_SIZE):
        arena[new + field] = 0
    arena[new + SUPPLY], arena[new + GRADE] = (
        arena[records.WANTED_SUPPLY],
        arena[records.WANTED_GRADE],
    )
    arena[new + NEXT_TRACKER], arena[new + OUTER_GRADE] = trackers, layout.AMPLE
    arena[new + OF_KEYS], arena[new + DISTINCT] = key != 0, 1
    arena[new + HORIZON] = arena[records.WANTED_HORIZON]
    while key and not is_full(arena, _ROOM):
        _read(arena, new, arena[key + VALUE])
        key = arena[key + NEXT_CELL]
    before = new
    while trackers:
        if arena[trackers + IN_VALUE] and arena[trackers + MODE] == OUTSIDE:
            arena[before + NEXT_TRACKER] = arena[trackers + NEXT_TRACKER]
            arena[new + SUSPENDED], arena[new + OUTER_GRADE] = trackers, grade_of(arena, trackers)
            break
        before, trackers = trackers, arena[trackers + NEXT_TRACKER]
    return new


@inline
def are_distinct(arena: Words, trackers: Tracker) -> bool:
    while trackers and arena[trackers + DISTINCT]:
        trackers = arena[trackers + NEXT_TRACKER]
    return trackers == 0


@inline
def _reach(arena: Words, tracker: Tracker) -> int:
    length = arena[tracker + LENGTH]
    if arena[tracker + MODE] == OUTSIDE:
        is_before_item = not load(arena, tracker + DIGEST)
        length = 0 if is_before_item and arena[tracker + GRADE] == layout.AMPLE else -1
    if length < 0 or _is_scarce(arena, tracker):
        return 0
    if (
        arena[tracker + LONGEST] < arena[tracker + HORIZON]
    ):  # It would be distinct before the horizon.
        return layout.NO_HORIZON
    return max(arena[tracker + HORIZON] - length, 0)


@inline
def reach_of(arena: Words, trackers: Tracker) -> int:
    """Return how many bytes can follow without making a dead end, unless they close a string.

    If it is above 0, the text so far is no dead end either.
    """
    reach = layout.NO_HORIZON
    while trackers:
        if not arena[trackers + DISTINCT]:
            reach = min(reach, _reach(arena, trackers))
        trackers = arena[trackers + NEXT_TRACKER]
    return reach


@inline
def turn_distinct(arena: Words, trackers: Tracker, byte: int) -> bool:
    """Return True only if all are in a string, and would be distinct after `byte`."""
    value = _SYNTAX + byte if byte == QUOTE else byte
    while trackers:
        if arena[trackers + MODE] != IN_STRING or byte == BACKSLASH:
            return False
        if not arena[trackers + DISTINCT]:
            if prefixes.find_prefix(
                arena, trackers + MEMORY, _digest_after(arena, trackers, value)
            ):
                return False
        trackers = arena[trackers + NEXT_TRACKER]
    return True
