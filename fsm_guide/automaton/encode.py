"""From an automaton over characters to one over the bytes that spell them.

A state's outgoing characters are *pieces*: sorted triples (first, last, target). Spelling a
character as digits is then a repeated `_lift`, which turns the lowest digit into a layer of
byte states and leaves pieces over the remaining digits. Equal byte states are made once.
"""

from dataclasses import dataclass

import numpy as np

from fsm_guide.jit import bare_kernel, inline, subroutine
from fsm_guide.limits import Allowance
from fsm_guide.memory import Directory, Int32s, Words, find_equal, length_of, longs_of, table
from fsm_guide.text.dfa import CharDfa

# How characters are spelt.
UTF8 = 0
JSON_CANONICAL = 1  # Inside a JSON string, only as `json.dumps(ensure_ascii=False)` does.
JSON_PLAIN_ASCII = 2  # Also by `\uXXXX`, printable ASCII excepted.
JSON_ANY = 3  # By any escape in states that take non-ASCII characters, else as the above.

# Tables of the kernel's directory.
_STARTS, _CLASSES, _TARGETS, _EDGES, _NEEDS, _KEYS, _SLOTS = range(7)
_OUTGOING, _PIECES, _SPARE, _ESCAPED, _ROOT, _DRAFT, _SIZES = range(7, 14)
_N_STATES, _N_EDGES, _N_KEYS, _OVERFLOW = range(4)

# How `_lift` writes a digit: added to a base byte, or in hexadecimal.
_BYTE, _LOWER_HEX, _HEX = range(3)

_SHORT_ESCAPES = ((34, 34), (47, 47), (92, 92), (98, 8), (102, 12), (110, 10), (114, 13), (116, 9))
_UNNAMED_CONTROLS = ((0, 7), (11, 11), (14, 31))


@dataclass(frozen=True, slots=True, eq=False)
class Fragment:
    """A byte automaton with states 1 to `n_states`, which starts in 1.

    The character automaton's states keep their numbers; those inside a character follow.
    """

    n_states: int
    n_boundaries: int
    edges: Int32s  # [edge] -> source, first byte, last byte, target
    accepting: Int32s  # The accepting states.
    needs: Int32s  # [state - 1] -> characters still to be started, if `encode` was told


def encode(
    dfa: CharDfa, spelling: int, allowance: Allowance, needs: Int32s | None = None
) -> Fragment:
    """Spell the non-empty `dfa` in bytes; `needs` gives its states' distances to acceptance."""
    n_chars, n_classes = dfa.targets.shape
    inputs = [np.ascontiguousarray(a, np.int32) for a in (dfa.starts, dfa.classes, dfa.targets)]
    scratch = np.empty((6, 12 * len(dfa.starts) + 1024), np.int32)
    capacity = 1 << (4 * n_chars + 64).bit_length()
    while True:
        edges = np.empty((8 * capacity, 4), np.int32)
        all_needs = np.zeros(capacity, np.int32)
        if needs is not None:
            all_needs[:n_chars] = needs
        sizes = np.array([n_chars, 0, 1, 0], np.int32)
        keys, slots = np.empty(24 * capacity, np.int32), np.zeros(2 * capacity, np.int32)
        directory = Directory([*inputs, edges, all_needs, keys, slots, *scratch, sizes])
        _encode(directory.entries, n_chars, n_classes, spelling)
        n_states, n_edges, _, overflow = sizes.tolist()
        if n_states > allowance.limits.max_states:
            raise allowance.exceeded("max_states", "The byte automaton")
        if not overflow:
            accepting = np.flatnonzero(dfa.accepting).astype(np.int32)
            return Fragment(
                n_states - 1, n_chars - 1, edges[:n_edges], accepting, all_needs[1:n_states]
            )
        capacity *= 4
        if edges.nbytes > allowance.limits.max_memory:
            raise allowance.exceeded("max_memory", "The byte automaton")


@inline
def _append(pieces: Words, n: int, first: int, last: int, target: int) -> int:
    if not target or first > last:
        return n
    if n and pieces[3 * n - 1] == target and pieces[3 * n - 2] + 1 == first:
        pieces[3 * n - 2] = last
        return n
    pieces[3 * n] = first
    pieces[3 * n + 1] = last
    pieces[3 * n + 2] = target
    return n + 1


@subroutine
def _copy(source: Words, n: int, first: int, last: int, shift: int, out: Words, m: int) -> int:
    """Append the part of `source` within `first..last` to `out`, moved by `shift`."""
    for i in range(n):
        low, high = max(source[3 * i], first), min(source[3 * i + 1], last)
        m = _append(out, m, low + shift, high + shift, source[3 * i + 2])
    return m


@subroutine
def _emit(d: Words, state: int, ranges: Words, n: int) -> None:
    sizes, edges = table(d, _SIZES), table(d, _EDGES)
    if 4 * (sizes[_N_EDGES] + n) > length_of(d, _EDGES):
        sizes[_OVERFLOW] = 1
        return
    for i in range(n):
        at = 4 * (sizes[_N_EDGES] + i)
        edges[at] = state
        for field in range(3):
            edges[at + 1 + field] = ranges[3 * i + field]
    sizes[_N_EDGES] += n


@subroutine
def _state(d: Words, ranges: Words, n: int) -> int:
    """Return the state inside a character that has these byte ranges; 0 if there are none."""
    sizes, keys, slots = table(d, _SIZES), table(d, _KEYS), table(d, _SLOTS)
    key = sizes[_N_KEYS] + 1  # A key is stored after its state.
    if key + 3 * n + 1 > length_of(d, _KEYS) or sizes[_N_STATES] >= length_of(d, _NEEDS):
        sizes[_OVERFLOW] = 1
    if not n or sizes[_OVERFLOW]:
        return 0
    keys[key] = n
    for i in range(3 * n):
        keys[key + 1 + i] = ranges[i]
    slot = find_equal(slots, length_of(d, _SLOTS), keys, key, 3 * n + 1)
    if not slots[slot]:
        state, needs = sizes[_N_STATES], table(d, _NEEDS)
        slots[slot] = key
        keys[key - 1] = state
        sizes[_N_KEYS] = key + 3 * n + 1
        sizes[_N_STATES] += 1
        needs[state] = needs[ranges[2]]
        for i in range(n):
            needs[state] = min(needs[state], needs[ranges[3 * i + 2]])
        _emit(d, state, ranges, n)
    return keys[slots[slot] - 1]


@inline
def _digits(draft: Words, n: int, first: int, last: int, target: int, style: int) -> int:
    if style == _BYTE:
        return _append(draft, n, first, last, target)
    n = _append(draft, n, 48 + first, 48 + min(last, 9), target)
    if style == _HEX:
        n = _append(draft, n, 55 + max(first, 10), 55 + last, target)
    return _append(draft, n, 87 + max(first, 10), 87 + last, target)


@subroutine
def _lift(d: Words, n: int, bits: int, base: int, style: int) -> int:
    """Replace the `n` pieces by pieces over their values less the lowest `bits` bits."""
    pieces, spare, draft = table(d, _PIECES), table(d, _SPARE), table(d, _DRAFT)
    top = (1 << bits) - 1
    m = i = 0
    while i < n:
        group = last_group = pieces[3 * i] >> bits
        if not pieces[3 * i] & top:  # Groups that one piece covers are all alike.
            last_group = max(group, ((pieces[3 * i + 1] + 1) >> bits) - 1)
        end = (last_group << bits) + top
        n_ranges = 0
        while i < n and pieces[3 * i] <= end:
            first, last = pieces[3 * i] & top, min(pieces[3 * i + 1], end) & top
            n_ranges = _digits(draft, n_ranges, base + first, base + last, pieces[3 * i + 2], style)
            if pieces[3 * i + 1] > end:
                pieces[3 * i] = end + 1
            else:
                i += 1
        m = _append(spare, m, group, last_group, _state(d, draft, n_ranges))
    for i in range(3 * m):
        pieces[i] = spare[i]
    return m


@subroutine
def _multibyte(d: Words, n: int, n_root: int) -> int:
    outgoing, pieces, root = table(d, _OUTGOING), table(d, _PIECES), table(d, _ROOT)
    for tail, first, last, lead in (
        (1, 0x80, 0x7FF, 0xC0),
        (2, 0x800, 0xFFFF, 0xE0),
        (3, 0x10000, 0x10FFFF, 0xF0),
    ):
        m = _copy(outgoing, n, first, last, 0, pieces, 0)
        for _ in range(tail):
            m = _lift(d, m, 6, 0x80, _BYTE)
        n_root = _copy(pieces, m, 0, 0xFF, lead, root, n_root)
    return n_root


@subroutine
def _after_u(d: Words, n: int, spelling: int) -> int:
    """Return the state that reads the four digits of a `\\u` escape."""
    outgoing, pieces, units = table(d, _OUTGOING), table(d, _PIECES), table(d, _ESCAPED)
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
            m = _lift(d, m, bits, base, _HEX)
        m = _lift(d, _lift(d, m, 0, 117, _BYTE), 0, 92, _BYTE)
        k = _copy(pieces, m, 0, 0x3FF, 0xD800, units, k)
        k = _copy(outgoing, n, 0xE000, 0xFFFF, 0, units, k)
    m = _copy(units, k, 0, 0xFFFF, 0, pieces, 0)
    for _ in range(4):
        m = _lift(d, m, 4, 0, _LOWER_HEX if spelling == JSON_CANONICAL else _HEX)
    return pieces[2] if m else 0


@subroutine
def _after_backslash(d: Words, n: int, spelling: int) -> int:
    outgoing, ranges = table(d, _OUTGOING), table(d, _ESCAPED)
    digits = _after_u(d, n, spelling)
    m = 0
    for letter, char in _SHORT_ESCAPES:
        if char != 47 or spelling == JSON_ANY:
            m = _copy(outgoing, n, char, char, letter - char, ranges, m)
    return _state(d, ranges, _append(ranges, m, 117, 117, digits))


@bare_kernel
def _encode(directory: np.ndarray, n_states: int, n_classes: int, spelling: int) -> None:
    d = longs_of(directory)
    starts, classes, targets = table(d, _STARTS), table(d, _CLASSES), table(d, _TARGETS)
    outgoing, root = table(d, _OUTGOING), table(d, _ROOT)
    n_intervals = length_of(d, _STARTS)
    for state in range(1, n_states):
        n = 0
        for i in range(n_intervals):
            last = starts[i + 1] - 1 if i + 1 < n_intervals else 0x10FFFF
            n = _append(outgoing, n, starts[i], last, targets[state * n_classes + classes[i]])
        wide = n > 0 and outgoing[3 * n - 2] > 0x7F
        if spelling == UTF8:
            m = _copy(outgoing, n, 0, 0x7F, 0, root, 0)
        else:
            escape = _after_backslash(d, n, spelling if wide else min(spelling, JSON_PLAIN_ASCII))
            m = _copy(outgoing, n, 0x20, 0x21, 0, root, 0)
            m = _copy(outgoing, n, 0x23, 0x5B, 0, root, m)
            m = _copy(outgoing, n, 0x5D, 0x7F, 0, root, _append(root, m, 92, 92, escape))
        _emit(d, state, root, _multibyte(d, n, m) if wide else m)
        if table(d, _SIZES)[_OVERFLOW]:
            return
