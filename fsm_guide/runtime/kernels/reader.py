"""A *reader* follows the JSON text of one array or object, to tell when an item or a key repeats.

It folds what it has decoded of the current item into a digest, in which spelling and the order of
keys make no difference. Each digest on the way is kept as a *trace*. An item is *novel* from the
first trace that no earlier item has left, and one that ends without becoming so is a repeat.

Digests have 64 bits. Two that collide could only make a new item count as a repeat.
"""

from fsm_guide.native.bits import mix
from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.doubles import N_LIMBS, value_of
from fsm_guide.runtime.kernels.records import NEXT_CELL, VALUE, allocate, is_full, new_cell
from fsm_guide.tables import layout

Reader = int  # A reader, and with it the rest of its list.

NEXT_READER = 0
SUSPENDED = 1  # The reader of an enclosing object's keys, which sleeps until this one ends.
OF_KEYS = 2
SUPPLY, GRADE = 3, 4  # As in the actions that asked for it.
OUTER_GRADE = 5  # The lowest of the suspended readers'.
N_ITEMS = 6
TRACES, N_TRACES = 7, 8
NOVEL = 9
IN_VALUE = 10  # After a key, where a reader of keys only looks for the value's end.
DIGEST = 11  # Two words; 0 before the item's first byte.
BRACKETS = 13  # Those that are open inside the item.
MODE = 14
PENDING = 15  # In a string, the digits of an escape. Outside, the cells of a number's bytes.
_READER_SIZE = 16

OUTSIDE, IN_STRING, _ESCAPE, _FIRST_HEX = range(4)  # Modes. One follows for each further digit.
# An open bracket: the digest there, and for an object the sum of its members' digests.
_OUTER, _IS_OBJECT, _BASE, _SUM, _BRACKET_SIZE = 0, 1, 2, 4, 6
# Traces lie in a tree that is never changed. A node is a digest and four children.
_CHILDREN, _NODE_SIZE = 2, 6
_ROOM = 4 * 33 * _NODE_SIZE + N_LIMBS  # The most that one reader needs for one byte.
_SYNTAX = 256  # Added to a byte outside a string.
_MOST_ITEMS_IN_TOKEN = 1024

QUOTE, BACKSLASH, COMMA, _COLON, SPACE = b'"\\,: '
_OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"
_PLUS, _MINUS, _POINT, ZERO, NINE, _A, _E, _F, _U = b"+-.09aefu"
_LOWER_CASE = 32
_CONTROLS = ((98, 8), (102, 12), (110, 10), (114, 13), (116, 9))  # Each after its letter.


@inline
def _load(heap: Words, at: int) -> int:
    return heap[at + 1] << 32 | heap[at] & 0xFFFFFFFF


@inline
def _store(heap: Words, at: int, digest: int) -> None:
    heap[at], heap[at + 1] = digest, digest >> 32


@inline
def _copy(heap: Words, record: int, size: int) -> int:
    at = allocate(heap, size)
    for field in range(size):
        heap[at + field] = heap[record + field]
    return at


@inline
def _digest_after(heap: Words, reader: Reader, value: int) -> int:
    return mix(mix(_load(heap, reader + DIGEST), value + 1), 1)


@inline
def _has_trace(heap: Words, reader: Reader, digest: int) -> bool:
    node, way = heap[reader + TRACES], digest
    while node and _load(heap, node) != digest:
        node, way = heap[node + _CHILDREN + (way & 3)], way >> 2
    return node != 0


@subroutine
def _fold(heap: Words, reader: Reader, value: int) -> None:
    """Fold a value into the digest, and leave a trace."""
    if heap[reader + IN_VALUE]:
        return
    digest = _digest_after(heap, reader, value)
    _store(heap, reader + DIGEST, digest)
    if _has_trace(heap, reader, digest):
        return
    link, way = reader + TRACES, digest
    while heap[link]:
        node = _copy(heap, heap[link], _NODE_SIZE)
        heap[link] = node
        link, way = node + _CHILDREN + (way & 3), way >> 2
    leaf = allocate(heap, _NODE_SIZE)
    _store(heap, leaf, digest)
    for field in range(_CHILDREN, _NODE_SIZE):
        heap[leaf + field] = 0
    heap[link], heap[reader + NOVEL] = leaf, 1
    heap[reader + N_TRACES] += 1


@inline
def _fold_character(heap: Words, reader: Reader, code: int) -> None:
    """Fold a character in as its UTF-8 bytes."""
    tail = 0 if code < 0x80 else 1 if code < 0x800 else 2 if code < 0x10000 else 3
    _fold(heap, reader, (0xFF80 >> tail & 0xFF if tail else 0) | code >> 6 * tail)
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
            _fold(heap, reader, meant)
    elif byte == BACKSLASH:
        heap[reader + MODE] = _ESCAPE
    elif byte == QUOTE:
        heap[reader + MODE], heap[reader + PENDING] = OUTSIDE, 0
        _fold(heap, reader, _SYNTAX + byte)
    else:
        _fold(heap, reader, byte)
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
        _store(heap, reader + DIGEST, 0)
        return byte == COMMA
    value = _SYNTAX + byte
    if heap[bracket + _IS_OBJECT]:
        value = _load(heap, bracket + _SUM) + mix(_load(heap, reader + DIGEST), 2)
        _store(heap, reader + DIGEST, _load(heap, bracket + _BASE))
        if byte == COMMA:
            heap[reader + BRACKETS] = _copy(heap, bracket, _BRACKET_SIZE)
            _store(heap, heap[reader + BRACKETS] + _SUM, value)
            return True
    _fold(heap, reader, value)
    if byte != COMMA:
        heap[reader + BRACKETS] = heap[bracket + _OUTER]
    return True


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
    _fold(heap, reader, _SYNTAX + byte)
    if byte == QUOTE:
        heap[reader + MODE] = IN_STRING
    elif byte == _OPEN_ARRAY or byte == _OPEN_OBJECT:
        bracket = allocate(heap, _BRACKET_SIZE)
        heap[bracket + _OUTER] = heap[reader + BRACKETS]
        heap[bracket + _IS_OBJECT], heap[reader + BRACKETS] = byte == _OPEN_OBJECT, bracket
        _store(heap, bracket + _BASE, _load(heap, reader + DIGEST))
        _store(heap, bracket + _SUM, 0)
    return byte != BACKSLASH


@subroutine
def read_byte(heap: Words, readers: Reader, byte: int) -> Reader:
    """Return new readers that have read `byte`. Set REPEATED if it ends a repeat."""
    out = 0
    while readers:
        reader, readers = readers, heap[readers + NEXT_READER]
        while reader and not is_full(heap, _ROOM):
            reader = _copy(heap, reader, _READER_SIZE)
            if _read(heap, reader, byte):
                heap[reader + NEXT_READER] = out
                out = reader
                break
            has_closed = heap[reader + MODE] == OUTSIDE and byte != BACKSLASH
            reader = heap[reader + SUSPENDED] if has_closed else 0
    return out


@inline
def grade_of(heap: Words, reader: Reader) -> int:
    """Return how much of a further item is sure to be no dead end, for it and those it suspends."""
    is_scarce = heap[reader + N_ITEMS] + _MOST_ITEMS_IN_TOKEN >= heap[reader + SUPPLY]
    return min(layout.SCARCE if is_scarce else heap[reader + GRADE], heap[reader + OUTER_GRADE])


@inline
def renew(heap: Words, readers: Reader) -> bool:
    """If the object whose key has just ended has a reader, pass it what the actions said."""
    while readers:
        is_innermost = heap[readers + MODE] == OUTSIDE and not heap[readers + BRACKETS]
        if is_innermost and heap[readers + OF_KEYS]:
            heap[readers + SUPPLY] = min(heap[readers + SUPPLY], heap[records.WANTED_SUPPLY])
            heap[readers + GRADE] = min(heap[readers + GRADE], heap[records.WANTED_GRADE])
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
    heap[new + NEXT_READER], heap[new + OUTER_GRADE] = readers, layout.ENDLESS
    heap[new + OF_KEYS], heap[new + NOVEL] = key != 0, 1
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
def are_unhurried(heap: Words, readers: Reader) -> bool:
    """Return whether each is novel, or in a string that has endless ways to become so."""
    while readers:
        is_open = heap[readers + MODE] != OUTSIDE or not _load(heap, readers + DIGEST)
        if not (heap[readers + NOVEL] or (is_open and heap[readers + GRADE] == layout.ENDLESS)):
            return False
        readers = heap[readers + NEXT_READER]
    return True


@inline
def turn_novel(heap: Words, readers: Reader, byte: int) -> bool:
    """Return True only if all are in a string, and would be novel after `byte`."""
    while readers:
        if heap[readers + MODE] != IN_STRING or byte == QUOTE or byte == BACKSLASH:
            return False
        if not heap[readers + NOVEL]:
            if _has_trace(heap, readers, _digest_after(heap, readers, byte)):
                return False
        readers = heap[readers + NEXT_READER]
    return True
