"""Proves that two states agree on every text that is short enough, or that lacks some bytes."""

from fsm_guide.automaton import layout as c
from fsm_guide.jit import inline, subroutine
from fsm_guide.masks import workspace as w
from fsm_guide.memory import Words, length_of, mix, table
from fsm_guide.runtime.layout import CODE

# PAIRS is a hash table. Its entries: two states; the longest length up to which they are known
# to be alike; the shortest at which they are known not to be (0: none is); whether their
# strays are known, and those.
_ALIKE, _UNLIKE, _HAS_STRAYS, _STRAYS, PAIR_SIZE = 2, 3, 4, 5, 8
_NO, _YES = -1, -2
_TALLEST = 16  # Taller subtrees are few, and cost less to enter than to compare for.
INCOMPARABLE = -(2**31)  # Beside the groups of bytes: the states differ on the empty text.


@inline
def both_entries(code: Words, a: int, b: int, byte: int) -> tuple[int, int, int]:
    """Return the entries of two states for `byte`, and the last byte for which both hold."""
    rank_a = c.rank_of(code, code[a + c.SHAPE], byte)
    rank_b = c.rank_of(code, code[b + c.SHAPE], byte)
    last = min(c.last_byte(code, a, rank_a), c.last_byte(code, b, rank_b))
    return code[a + c.ENTRIES + rank_a], code[b + c.ENTRIES + rank_b], last


@inline
def same_entry(code: Words, a: int, b: int) -> bool:
    if a >= 0 or b >= 0:
        return a == b
    for field in range(c.ACTION_SIZE):
        if code[field - a] != code[field - b]:
            return False
    return True


@inline
def meter_alike(code: Words, a: int, b: int) -> bool:
    """Return whether tokens that end in two states fit the same room, and go on counting alike."""
    flags = code[a + c.FLAGS] ^ code[b + c.FLAGS]
    return not flags & (c.METERED | c.BOUNDARY | c.NO_REST) and code[a + c.ROOM] == code[b + c.ROOM]


@inline
def _comparable(d: Words, a: int, b: int, goes_on: bool) -> bool:
    """Return whether two entries are states that treat a token alike, which ends there or not."""
    code = table(d, CODE)
    if a <= 0 or b <= 0:
        return False
    either, one = code[a + c.FLAGS] | code[b + c.FLAGS], code[a + c.FLAGS] ^ code[b + c.FLAGS]
    if either & c.INDENT or one & c.NO_REST or (either & c.METERED and not meter_alike(code, a, b)):
        return False
    return not (goes_on and one & c.EXIT and table(d, w.VARIABLES)[w.HAS_FOLLOW])


@inline
def _place(d: Words, a: int, b: int) -> int:
    """Return where PAIRS has two states; _NO if it is too full to take them."""
    pairs, variables, size = table(d, w.PAIRS), table(d, w.VARIABLES), length_of(d, w.PAIRS)
    at = mix(a << 32, b) * PAIR_SIZE & (size - 1)
    while pairs[at] and (pairs[at] != a or pairs[at + 1] != b):
        at = (at + PAIR_SIZE) & (size - 1)
    if not pairs[at]:
        if 2 * PAIR_SIZE * variables[w.N_PAIRS] >= size:
            return _NO
        variables[w.N_PAIRS] += 1
        pairs[at], pairs[at + 1] = a, b
    return at


@inline
def _recall(d: Words, a: int, b: int, length: int) -> int:
    """Return whether two entries are alike (_YES or _NO), or if unknown their place in PAIRS."""
    if not _comparable(d, a, b, length > 0):
        return _NO
    if not length:
        return _YES
    pairs, at = table(d, w.PAIRS), _place(d, a, b)
    if at == _NO or 0 < pairs[at + _UNLIKE] <= length:
        return _NO
    return _YES if length <= pairs[at + _ALIKE] else at


@subroutine
def alike(d: Words, a: int, b: int, length: int) -> bool:
    """Return True only if two entries agree on every text of at most `length` more bytes."""
    code, pairs, stack = table(d, CODE), table(d, w.PAIRS), table(d, w.ALIKE_STACK)
    pair, byte, depth = _recall(d, a, b, length) if length <= _TALLEST else _NO, 0, 0
    if pair < 0:
        return pair == _YES
    while True:
        if byte > 255:
            pairs[pair + _ALIKE] = max(pairs[pair + _ALIKE], length - depth)
            if not depth:
                return True
            depth -= 1
            pair, byte = stack[2 * depth], stack[2 * depth + 1]
            continue
        table(d, w.VARIABLES)[w.WORK] -= 1
        a, b, last = both_entries(code, pairs[pair], pairs[pair + 1], byte)
        byte = last + 1
        inner = _YES if same_entry(code, a, b) else _recall(d, a, b, length - depth - 1)
        if inner != _YES:
            stack[2 * depth], stack[2 * depth + 1] = pair, byte
            pair, byte, depth = inner, 0, depth + 1
        if inner == _NO:
            for level in range(depth):
                pairs[stack[2 * level] + _UNLIKE] = length - level
            return False


@inline
def forget_if_full(d: Words) -> None:
    variables = table(d, w.VARIABLES)
    if 2 * PAIR_SIZE * variables[w.N_PAIRS] >= length_of(d, w.PAIRS):
        variables[w.N_PAIRS] = 0
        for i in range(length_of(d, w.PAIRS)):
            table(d, w.PAIRS)[i] = 0


@subroutine
def _add_detour(d: Words, a: int, b: int, n: int) -> int:
    """List a pair of entries after the `n` in DETOURS, if it is new. Return the count, or 0."""
    detours = table(d, w.DETOURS)
    if same_entry(table(d, CODE), a, b):
        return n
    for i in range(n):
        if detours[2 * i] == a and detours[2 * i + 1] == b:
            return n
    if 2 * n == length_of(d, w.DETOURS) or not _comparable(d, a, b, True):
        return 0
    detours[2 * n], detours[2 * n + 1] = a, b
    return n + 1


@subroutine
def _find_strays(d: Words, a: int, b: int) -> int:
    code, detours = table(d, CODE), table(d, w.DETOURS)
    n_good = _add_detour(d, a, b, 0)
    if not n_good:
        return INCOMPARABLE
    found = low = 0
    while low < 256:
        next_a, next_b, last = both_entries(code, a, b, low)
        i, n, byte = n_good, _add_detour(d, next_a, next_b, n_good), 0
        while i < n:
            table(d, w.VARIABLES)[w.WORK] -= 1
            next_a, next_b, byte = both_entries(code, detours[2 * i], detours[2 * i + 1], byte)
            n = _add_detour(d, next_a, next_b, n)
            i, byte = i + (byte == 255), (byte + 1) & 255
        for byte in range(low, low if n else last + 1):
            found |= table(d, w.GROUP_BITS)[byte]
        n_good, low = n or n_good, last + 1
    return found


@inline
def strays(d: Words, a: int, b: int) -> int:
    """Return groups of bytes such that two states agree on every text without them.

    After any other byte they are in one state, or on a short detour back to where they were.
    """
    pairs, at = table(d, w.PAIRS), _place(d, a, b)
    if at == _NO:
        return INCOMPARABLE
    if not pairs[at + _HAS_STRAYS]:
        pairs[at + _HAS_STRAYS], pairs[at + _STRAYS] = 1, _find_strays(d, a, b)
    return pairs[at + _STRAYS]
