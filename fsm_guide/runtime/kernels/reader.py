"""A *reader* follows the JSON text of one array or object, to tell when an item or a key repeats.

It folds what it has decoded of the current item into a digest, in which spelling and the order of
keys make no difference. Each digest on the way is kept as a *trace*. An item is *novel* from the
first trace that no earlier item has left, and one that ends without becoming so is a repeat.

Digests have 64 bits. Two that collide could only make a new item count as a repeat.
"""

from fsm_guide.native.bits import mix
from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.runtime.kernels import records, traces
from fsm_guide.runtime.kernels.doubles import N_LIMBS, value_of
from fsm_guide.runtime.kernels.records import (
    NEXT_CELL,
    VALUE,
    allocate,
    copy_record,
    is_full,
    new_cell,
)
from fsm_guide.runtime.kernels.traces import load, store
from fsm_guide.tables import layout

Reader = int  # A reader, and with it the rest of its list.

NEXT_READER = 0
SUSPENDED = 1  # The reader of an enclosing object's keys, which sleeps until this one ends.
OF_KEYS = 2
SUPPLY, GRADE, HORIZON = 3, 4, 5  # As in the actions that asked for it.
OUTER_GRADE = 6  # The lowest of the suspended readers'.
N_ITEMS = 7
NOVEL = 8
IN_VALUE = 9  # After a key, where a reader of keys only looks for the value's end.
DIGEST = 10  # Two words; 0 before the item's first byte.
BRACKETS = 12  # Those that are open inside the item.
MODE = 13
PENDING = 14  # In a string, the digits of an escape. Outside, the cells of a number's bytes.
LENGTH = 15  # The characters of the current string; -1 if the horizon does not hold for it.
LONGEST = 16  # The highest length so far.
MEMORY = 17
_READER_SIZE = MEMORY + traces.MEMORY_SIZE

OUTSIDE, IN_STRING, _ESCAPE, _FIRST_HEX = range(4)  # Modes. One follows for each further digit.
# An open bracket: the digest there, and for an object the sum of its members' digests.
_OUTER, _IS_OBJECT, _BASE, _SUM, _BRACKET_SIZE = 0, 1, 2, 4, 6
_ROOM = 4 * traces.ROOM + N_LIMBS  # The most that one reader needs for one byte.
_SYNTAX = 256  # Added to a byte outside a string.
_MOST_ITEMS_IN_TOKEN = 1024

QUOTE, BACKSLASH, COMMA, _COLON, SPACE = b'"\\,: '
_OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_PLUS, _MINUS, _POINT, ZERO, NINE, _A, _E, _F, _U = b"+-.09aefu"
_LOWER_CASE = 32
_CONTROLS = ((98, 8), (102, 12), (110, 10), (114, 13), (116, 9))  # Each after its letter.


@inline
def _digest_after(heap: Words, reader: Reader, value: int) -> int:
    return mix(mix(load(heap, reader + DIGEST), value + 1), 1)


@subroutine
def _fold(heap: Words, reader: Reader, value: int) -> None:
    """Fold a value into the digest, and leave a trace."""
    if not heap[reader + IN_VALUE]:
        digest = _digest_after(heap, reader, value)
        store(heap, reader + DIGEST, digest)
        heap[reader + NOVEL] |= traces.leave_trace(heap, reader + MEMORY, digest)


@inline
def _go_back(heap: Words, reader: Reader, digest: int) -> None:
    traces.end_run(heap, reader + MEMORY)
    store(heap, reader + DIGEST, digest)


@inline
def _fold_text(heap: Words, reader: Reader, byte: int) -> None:
    """Fold in a byte of a string's UTF-8."""
    if heap[reader + LENGTH] >= 0 and byte & 0xC0 != 0x80:
        heap[reader + LENGTH] += 1
        heap[reader + LONGEST] = max(heap[reader + LONGEST], heap[reader + LENGTH])
    _fold(heap, reader, byte)


@inline
def _fold_character(heap: Words, reader: Reader, code: int) -> None:
    """Fold a character in as its UTF-8 bytes."""
    tail = 0 if code < 0x80 else 1 if code < 0x800 else 2 if code < 0x10000 else 3
    _fold_text(heap, reader, (0xFF80 >> tail & 0xFF if tail else 0) | code >> 6 * tail)
    for i in range(tail - 1, -1, -1):
        _fold(heap, reader, 0x80 | code >> 6 * i & 0x3F)


@inline
def _read_hex(heap: Words, reader: Reader, byte: int) -> bool:
    letter = byte | _LOWER_CASE
    if not (ZERO <= byte <= NINE or _A <= letter <= _F):
        return False
    units = heap[reader + PENDING] << 4 | (byte - ZERO if byte <= NINE else letter - _A + 10)
    heap[reader + MODE] += 1
    if heap[reader + MODE] == _FIRST_HEX + 4:
        heap[reader + MODE] = IN_STRING
        if units >> 10 != 0xD800 >> 10:  # Else the pair's second half is still to come.
            paired = 0x10000 + ((units >> 16 & 0x3FF) << 10 | units & 0x3FF)
            _fold_character(heap, reader, paired if units >> 16 else units)
            units = 0
    heap[reader + PENDING] = units
    return True


@inline
def _read_string(heap: Words, reader: Reader, byte: int) -> bool:
    mode = heap[reader + MODE]
    if mode >= _FIRST_HEX:
        return _read_hex(heap, reader, byte)
    if mode == _ESCAPE:
        heap[reader + MODE] = _FIRST_HEX if byte == _U else IN_STRING
        meant = byte
        for letter, control in _CONTROLS:
            meant = control if byte == letter else meant
        if byte != _U:
            _fold_text(heap, reader, meant)
    elif byte == BACKSLASH:
        heap[reader + MODE] = _ESCAPE
    elif byte == QUOTE:
        heap[reader + MODE], heap[reader + PENDING] = OUTSIDE, 0
        _fold(heap, reader, _SYNTAX + byte)
    else:
        _fold_text(heap, reader, byte)
    return True


@inline
def _read_number(heap: Words, reader: Reader, byte: int) -> bool:
    """Return whether the byte belongs to a number. If it ends one, fold that in."""
    cells = heap[reader + PENDING]
    goes_on = byte == _POINT or byte == _PLUS or byte | _LOWER_CASE == _E
    if ZERO <= byte <= NINE or byte == _MINUS or (cells != 0 and goes_on):
        heap[reader + PENDING] = new_cell(heap, byte, cells)
        return True
    if cells:
        mantissa, exponent = value_of(heap, cells)
        heap[reader + PENDING] = 0
        _fold(heap, reader, mix(mix(mantissa, 2 * _SYNTAX), exponent))
    return False


@inline
def _read_delimiter(heap: Words, reader: Reader, byte: int) -> bool:
    bracket = heap[reader + BRACKETS]
    if not bracket:
        heap[records.REPEATED] |= 1 - heap[reader + NOVEL]
        heap[reader + NOVEL], heap[reader + IN_VALUE] = 0, 0
        heap[reader + N_ITEMS] += 1
        _go_back(heap, reader, 0)
        return byte == COMMA
    value = _SYNTAX + byte
    if heap[bracket + _IS_OBJECT]:
        value = load(heap, bracket + _SUM) + mix(load(heap, reader + DIGEST), 2)
        _go_back(heap, reader, load(heap, bracket + _BASE))
        if byte == COMMA:
            heap[reader + BRACKETS] = copy_record(heap, bracket, _BRACKET_SIZE)
            store(heap, heap[reader + BRACKETS] + _SUM, value)
            return True
    _fold(heap, reader, value)
    if byte != COMMA:
        heap[reader + BRACKETS] = heap[bracket + _OUTER]
    return True


@inline
def _is_before_key(heap: Words, reader: Reader) -> bool:
    """Return whether a member starts here, of an object inside the item."""
    bracket = heap[reader + BRACKETS]
    if not bracket or not heap[bracket + _IS_OBJECT]:
        return False
    return load(heap, reader + DIGEST) == load(heap, bracket + _BASE)


@subroutine
def _read(heap: Words, reader: Reader, byte: int) -> bool:
    """Change a reader by one byte. False: its container has ended, or the text is no JSON."""
    if heap[reader + MODE] != OUTSIDE:
        return _read_string(heap, reader, byte)
    if (not heap[reader + IN_VALUE] and _read_number(heap, reader, byte)) or byte <= SPACE:
        return True
    if byte == COMMA or byte == _CLOSE_ARRAY or byte == _CLOSE_OBJECT:
        return _read_delimiter(heap, reader, byte)
    if byte == _COLON and heap[reader + OF_KEYS] and not heap[reader + BRACKETS]:
        heap[records.REPEATED] |= 1 - heap[reader + NOVEL]
        heap[reader + NOVEL], heap[reader + IN_VALUE] = 1, 1
    if byte == QUOTE:
        heap[reader + MODE] = IN_STRING
        heap[reader + LENGTH] = -1 if heap[reader + IN_VALUE] or _is_before_key(heap, reader) else 0
    _fold(heap, reader, _SYNTAX + byte)
    if byte == _OPEN_OBJECT:  # Each of its members starts from here.
        traces.end_run(heap, reader + MEMORY)
    if byte == _OPEN_ARRAY or byte == _OPEN_OBJECT:
        bracket = allocate(heap, _BRACKET_SIZE)
        heap[bracket + _OUTER] = heap[reader + BRACKETS]
        heap[bracket + _IS_OBJECT], heap[reader + BRACKETS] = byte == _OPEN_OBJECT, bracket
        store(heap, bracket + _BASE, load(heap, reader + DIGEST))
        store(heap, bracket + _SUM, 0)
    return byte != BACKSLASH


@subroutine
def read_byte(heap: Words, readers: Reader, byte: int, fresh: int) -> Reader:
    """Return readers that have read `byte`. Set REPEATED if it ends a repeat.

    A reader at an offset from `fresh` on may be overwritten.
    """
    out = 0
    while readers:
        reader, readers = readers, heap[readers + NEXT_READER]
        while reader and not is_full(heap, _ROOM):
            if reader < fresh:
                reader = copy_record(heap, reader, _READER_SIZE)
            if _read(heap, reader, byte):
                heap[reader + NEXT_READER] = out
                out = reader
                break
            has_closed = heap[reader + MODE] == OUTSIDE and byte != BACKSLASH
            reader = heap[reader + SUSPENDED] if has_closed else 0
    return out


@inline
def _is_scarce(heap: Words, reader: Reader) -> bool:
    return heap[reader + N_ITEMS] + _MOST_ITEMS_IN_TOKEN >= heap[reader + SUPPLY]


@inline
def grade_of(heap: Words, reader: Reader) -> int:
    """Return how much of a further item is sure to be no dead end, for it and those it suspends."""
    grade = layout.SCARCE if _is_scarce(heap, reader) else heap[reader + GRADE]
    return min(grade, heap[reader + OUTER_GRADE])


@inline
def renew(heap: Words, readers: Reader) -> bool:
    """If the object whose key has just ended has a reader, pass it what the actions said."""
    while readers:
        is_innermost = heap[readers + MODE] == OUTSIDE and not heap[readers + BRACKETS]
        if is_innermost and heap[readers + OF_KEYS]:
            heap[readers + SUPPLY] = min(heap[readers + SUPPLY], heap[records.WANTED_SUPPLY])
            heap[readers + GRADE] = min(heap[readers + GRADE], heap[records.WANTED_GRADE])
            heap[readers + HORIZON] = min(heap[readers + HORIZON], heap[records.WANTED_HORIZON])
            return True
        readers = heap[readers + NEXT_READER]
    return False


@subroutine
def add_reader(heap: Words, readers: Reader, key: int) -> Reader:
    """Put a reader before new ones: of an array, or of an object whose `key` these cells spell."""
    if is_full(heap, _ROOM):
        return 0
    new = allocate(heap, _READER_SIZE)
    for field in range(_READER_SIZE):
        heap[new + field] = 0
    heap[new + SUPPLY], heap[new + GRADE] = heap[records.WANTED_SUPPLY], heap[records.WANTED_GRADE]
    heap[new + NEXT_READER], heap[new + OUTER_GRADE] = readers, layout.AMPLE
    heap[new + OF_KEYS], heap[new + NOVEL] = key != 0, 1
    heap[new + HORIZON] = heap[records.WANTED_HORIZON]
    while key and not is_full(heap, _ROOM):
        _read(heap, new, heap[key + VALUE])
        key = heap[key + NEXT_CELL]
    before = new
    while readers:
        if heap[readers + IN_VALUE] and heap[readers + MODE] == OUTSIDE:
            heap[before + NEXT_READER] = heap[readers + NEXT_READER]
            heap[new + SUSPENDED], heap[new + OUTER_GRADE] = readers, grade_of(heap, readers)
            break
        before, readers = readers, heap[readers + NEXT_READER]
    return new


@inline
def are_novel(heap: Words, readers: Reader) -> bool:
    while readers and heap[readers + NOVEL]:
        readers = heap[readers + NEXT_READER]
    return readers == 0


@inline
def _reach(heap: Words, reader: Reader) -> int:
    length = heap[reader + LENGTH]
    if heap[reader + MODE] == OUTSIDE:
        is_before_item = not load(heap, reader + DIGEST)
        length = 0 if is_before_item and heap[reader + GRADE] == layout.AMPLE else -1
    if length < 0 or _is_scarce(heap, reader):
        return 0
    if heap[reader + LONGEST] < heap[reader + HORIZON]:  # It would be novel before the horizon.
        return layout.NO_HORIZON
    return max(heap[reader + HORIZON] - length, 0)


@inline
def reach_of(heap: Words, readers: Reader) -> int:
    """Return how many bytes can follow without making a dead end, unless they close a string.

    If it is above 0, the text so far is no dead end either.
    """
    reach = layout.NO_HORIZON
    while readers:
        if not heap[readers + NOVEL]:
            reach = min(reach, _reach(heap, readers))
        readers = heap[readers + NEXT_READER]
    return reach


@inline
def turn_novel(heap: Words, readers: Reader, byte: int) -> bool:
    """Return True only if all are in a string, and would be novel after `byte`."""
    value = _SYNTAX + byte if byte == QUOTE else byte
    while readers:
        if heap[readers + MODE] != IN_STRING or byte == BACKSLASH:
            return False
        if not heap[readers + NOVEL]:
            if traces.find_trace(heap, readers + MEMORY, _digest_after(heap, readers, value)):
                return False
        readers = heap[readers + NEXT_READER]
    return True
