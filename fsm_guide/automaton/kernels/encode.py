"""Spells the characters of an automaton in bytes.

A state's outgoing characters are *pieces*: sorted triples (first, last, target). Spelling a
character as digits is then a repeated `_lift`, which turns the lowest digit into a layer of
byte states and leaves pieces over the remaining digits. Equal byte states are made once.
"""

from fsm_guide.automaton.kernels.nodes import EDGE_SIZE, FIRST_BYTE, SOURCE
from fsm_guide.native.bits import find_equal
from fsm_guide.native.kernel import KernelArgs, Words, inline, long_entry, subroutine

# How characters are spelt.
UTF8 = 0
JSON_CANONICAL = 1  # Inside a JSON string, only as `json.dumps(ensure_ascii=False)` does.
JSON_PLAIN_ASCII = 2  # Also by `\uXXXX`, printable ASCII excepted.
JSON_ANY = 3  # By any escape in states that take non-ASCII characters, else as the above.

_FIRST, _LAST, _TARGET, _PIECE_SIZE = range(4)  # A piece.
# A key: a state inside a character, and the pieces that it is known by.
_STATE, _N_PIECES, _KEYS_PIECES = range(3)

# How `_lift` writes a digit: added to a base byte, or in hexadecimal.
_BYTE, _LOWER_HEX, _HEX = range(3)

_SHORT_ESCAPES = ((34, 34), (47, 47), (92, 92), (98, 8), (102, 12), (110, 10), (114, 13), (116, 9))
_UNNAMED_CONTROLS = ((0, 7), (11, 11), (14, 31))


class Encoding(KernelArgs):
    starts: Words  # These three are as in `CharDfa`.
    classes: Words
    targets: Words
    row_at: Words  # These two are as in `SparseDfa`, whose successors are then the `targets`.
    codes: Words
    edges: Words  # The result, with the builder's records.
    n_edges: int
    needs: Words  # [state] -> the characters still to be started
    n_states: int
    keys: Words
    keys_top: int
    slots: Words  # For `find_equal`; zeros at first.
    overflow: int  # Whether a table was too small.

    # Lists of pieces.
    outgoing: Words  # The characters of the current state.
    pieces: Words  # What `_lift` works on.
    spare: Words  # Its result.
    draft: Words  # The bytes of a state inside a character.
    escaped: Words  # What can follow a backslash.
    root: Words  # The first bytes of the current state.


@inline
def _piece(pieces: Words, i: int) -> tuple[int, int, int]:
    at = _PIECE_SIZE * i
    return pieces[at + _FIRST], pieces[at + _LAST], pieces[at + _TARGET]


@inline
def _append(pieces: Words, n: int, first: int, last: int, target: int) -> int:
    if not target or first > last:
        return n
    at = _PIECE_SIZE * (n - 1)
    if not (n and pieces[at + _TARGET] == target and pieces[at + _LAST] + 1 == first):
        at, n = at + _PIECE_SIZE, n + 1
        pieces[at + _FIRST], pieces[at + _TARGET] = first, target
    pieces[at + _LAST] = last
    return n


@subroutine
def _copy(source: Words, n: int, first: int, last: int, shift: int, out: Words, m: int) -> int:
    """Append the part of `source` within `first..last` to `out`, moved by `shift`."""
    for i in range(n):
        low, high, target = _piece(source, i)
        m = _append(out, m, max(low, first) + shift, min(high, last) + shift, target)
    return m


@subroutine
def _emit(work: Encoding, state: int, ranges: Words, n: int) -> None:
    if EDGE_SIZE * (work.n_edges + n) > len(work.edges):
        work.overflow = 1
        return
    for i in range(n):
        edge = EDGE_SIZE * (work.n_edges + i)
        work.edges[edge + SOURCE] = state
        for field in range(_PIECE_SIZE):
            work.edges[edge + FIRST_BYTE + field] = ranges[_PIECE_SIZE * i + field]
    work.n_edges += n


@subroutine
def _state(work: Encoding, ranges: Words, n: int) -> int:
    """Return the state inside a character that has these byte ranges; 0 if there are none."""
    keys, slots, needs, key, state = work.keys, work.slots, work.needs, work.keys_top, work.n_states
    end = key + _KEYS_PIECES + _PIECE_SIZE * n
    work.overflow |= end > len(keys) or state >= len(needs)
    if not n or work.overflow:
        return 0
    keys[key + _N_PIECES] = n
    for i in range(_PIECE_SIZE * n):
        keys[key + _KEYS_PIECES + i] = ranges[i]
    slot = find_equal(slots, keys, key + _N_PIECES, 1 + _PIECE_SIZE * n)
    if not slots[slot]:
        slots[slot], keys[key + _STATE] = key + _N_PIECES, state
        work.keys_top, work.n_states, needs[state] = end, state + 1, needs[ranges[_TARGET]]
        for i in range(n):
            needs[state] = min(needs[state], needs[ranges[_PIECE_SIZE * i + _TARGET]])
        _emit(work, state, ranges, n)
    return keys[slots[slot] - _N_PIECES + _STATE]


@inline
def _digits(draft: Words, n: int, first: int, last: int, target: int, style: int) -> int:
    if style == _BYTE:
        return _append(draft, n, first, last, target)
    n = _append(draft, n, 48 + first, 48 + min(last, 9), target)
    if style == _HEX:
        n = _append(draft, n, 55 + max(first, 10), 55 + last, target)
    return _append(draft, n, 87 + max(first, 10), 87 + last, target)


@subroutine
def _lift(work: Encoding, n: int, bits: int, base: int, style: int) -> int:
    """Replace the `n` pieces by pieces over their values less the lowest `bits` bits."""
    pieces, top, m, i = work.pieces, (1 << bits) - 1, 0, 0
    while i < n:
        first, last, _ = _piece(pieces, i)
        group = last_group = first >> bits
        if not first & top:  # Groups that one piece covers are all alike.
            last_group = max(group, ((last + 1) >> bits) - 1)
        end, n_ranges = (last_group << bits) + top, 0
        while i < n and pieces[_PIECE_SIZE * i + _FIRST] <= end:
            first, last, target = _piece(pieces, i)
            low, high = base + (first & top), base + (min(last, end) & top)
            n_ranges = _digits(work.draft, n_ranges, low, high, target, style)
            if last > end:
                pieces[_PIECE_SIZE * i + _FIRST] = end + 1
            else:
                i += 1
        m = _append(work.spare, m, group, last_group, _state(work, work.draft, n_ranges))
    for i in range(_PIECE_SIZE * m):
        pieces[i] = work.spare[i]
    return m


@subroutine
def _multibyte(work: Encoding, n: int, n_root: int) -> int:
    outgoing, pieces, root = work.outgoing, work.pieces, work.root
    for tail, first, last, lead in (
        (1, 0x80, 0x7FF, 0xC0),
        (2, 0x800, 0xFFFF, 0xE0),
        (3, 0x10000, 0x10FFFF, 0xF0),
    ):
        m = _copy(outgoing, n, first, last, 0, pieces, 0)
        for _ in range(tail):
            m = _lift(work, m, 6, 0x80, _BYTE)
        n_root = _copy(pieces, m, 0, 0xFF, lead, root, n_root)
    return n_root


@subroutine
def _after_u(work: Encoding, n: int, spelling: int) -> int:
    """Return the state that reads the four digits of a `\\u` escape."""
    outgoing, pieces, units = work.outgoing, work.pieces, work.escaped
    k = 0
    if spelling == JSON_CANONICAL:
        for first, last in _UNNAMED_CONTROLS:
            k = _copy(outgoing, n, first, last, 0, units, k)
    else:
        k = _copy(outgoing, n, 0, 0x7F if spelling == JSON_ANY else 0x1F, 0, units, k)
        k = _copy(outgoing, n, 0x80, 0xD7FF, 0, units, k)
        # Ten low bits go into a second escape, which leaves pieces over the high surrogates.
        m = _copy(outgoing, n, 0x10000, 0x10FFFF, -0x10000, pieces, 0)
        for bits, base in ((4, 0), (4, 0), (2, 0xC), (0, 0xD)):
            m = _lift(work, m, bits, base, _HEX)
        m = _lift(work, _lift(work, m, 0, 117, _BYTE), 0, 92, _BYTE)
        k = _copy(pieces, m, 0, 0x3FF, 0xD800, units, k)
        k = _copy(outgoing, n, 0xE000, 0xFFFF, 0, units, k)
    m = _copy(units, k, 0, 0xFFFF, 0, pieces, 0)
    for _ in range(4):
        m = _lift(work, m, 4, 0, _LOWER_HEX if spelling == JSON_CANONICAL else _HEX)
    return pieces[_TARGET] if m else 0


@subroutine
def _after_backslash(work: Encoding, n: int, spelling: int) -> int:
    outgoing, ranges = work.outgoing, work.escaped
    digits = _after_u(work, n, spelling)
    m = 0
    for letter, char in _SHORT_ESCAPES:
        if char != 47 or spelling == JSON_ANY:
            m = _copy(outgoing, n, char, char, letter - char, ranges, m)
    return _state(work, ranges, _append(ranges, m, 117, 117, digits))


@long_entry
def spell(work: Encoding, n_states: int, n_classes: int, spelling: int) -> bool:
    """Write the edges of every state. False: a table was too small."""
    starts, classes, targets = work.starts, work.classes, work.targets
    outgoing, root, n_intervals = work.outgoing, work.root, len(work.starts)
    work.n_states, work.n_edges, work.keys_top, work.overflow = n_states, 0, 0, 0
    for state in range(1, n_states):
        n = 0
        if len(work.row_at):
            for i in range(work.row_at[state], work.row_at[state + 1]):
                n = _append(outgoing, n, work.codes[i], work.codes[i], targets[i])
        for i in range(n_intervals):
            last = starts[i + 1] - 1 if i + 1 < n_intervals else 0x10FFFF
            n = _append(outgoing, n, starts[i], last, targets[state * n_classes + classes[i]])
        wide = n > 0 and outgoing[_PIECE_SIZE * (n - 1) + _LAST] > 0x7F
        if spelling == UTF8:
            m = _copy(outgoing, n, 0, 0x7F, 0, root, 0)
        else:
            escape = _after_backslash(
                work, n, spelling if wide else min(spelling, JSON_PLAIN_ASCII)
            )
            m = _copy(outgoing, n, 0x20, 0x21, 0, root, 0)
            m = _copy(outgoing, n, 0x23, 0x5B, 0, root, m)
            m = _copy(outgoing, n, 0x5D, 0x7F, 0, root, _append(root, m, 92, 92, escape))
        _emit(work, state, root, _multibyte(work, n, m) if wide else m)
        if work.overflow:
            return False
    return True
