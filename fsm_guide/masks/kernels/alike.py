"""Compares two states: they are alike up to a length if no text that short tells them apart."""

from fsm_guide.masks.kernels.workspace import Workspace
from fsm_guide.native.bits import mix
from fsm_guide.native.kernel import Words, inline, subroutine
from fsm_guide.tables import layout
from fsm_guide.tables.layout import ENTRIES, FLAGS, LIMIT, Entry, State, last_byte, rank_of

# `pairs` is a hash table. Its records: two states; the longest length up to which they are known
# to be alike; the shortest at which they are known not to be (0: none is).
_A, _B, _ALIKE, _UNLIKE, PAIR_SIZE = range(5)
# A level of `alike_stack`: a pair that is being compared, and the byte to go on from.
_PAIR, _NEXT_BYTE, _LEVEL_SIZE = range(3)
_NO, _YES = -1, -2
TALLEST = 16  # Taller subtrees are few, and cost less to enter than to compare for.
LONGEST = 256  # That can be compared for.
STACK_SIZE = _LEVEL_SIZE * (LONGEST + 1)


@inline
def both_entries(code: Words, a: State, b: State, byte: int) -> tuple[Entry, Entry, int]:
    """Return the entries of two states for `byte`, and the last byte for which both hold."""
    rank_a, rank_b = rank_of(code, a, byte), rank_of(code, b, byte)
    last = min(last_byte(code, a, rank_a), last_byte(code, b, rank_b))
    return code[a + ENTRIES + rank_a], code[b + ENTRIES + rank_b], last


@inline
def same_entry(code: Words, a: Entry, b: Entry) -> bool:
    if a >= 0 or b >= 0:
        return a == b
    for field in range(layout.ACTION_SIZE):
        if code[field - a] != code[field - b]:
            return False
    return True


@inline
def same_limit(code: Words, a: State, b: State) -> bool:
    """Return whether tokens that end in two states fit the same room, and go on counting alike."""
    telling = layout.LIMITED | layout.BOUNDARY | layout.NO_REST
    return not (code[a + FLAGS] ^ code[b + FLAGS]) & telling and code[a + LIMIT] == code[b + LIMIT]


@inline
def _recall(work: Workspace, a: Entry, b: Entry, length: int) -> int:
    """Return whether two entries are alike (_YES or _NO), or if unknown their place in `pairs`."""
    code, pairs = work.code, work.pairs
    if a <= 0 or b <= 0:
        return _NO
    either, one = code[a + FLAGS] | code[b + FLAGS], code[a + FLAGS] ^ code[b + FLAGS]
    if either & layout.INDENT or one & layout.NO_REST:
        return _NO
    if either & layout.LIMITED and not same_limit(code, a, b):
        return _NO
    if not length:
        return _YES
    if one & layout.EXIT and work.has_follow:
        return _NO
    at = mix(a << 32, b) * PAIR_SIZE & (len(pairs) - 1)
    while pairs[at + _A] and (pairs[at + _A] != a or pairs[at + _B] != b):
        at = (at + PAIR_SIZE) & (len(pairs) - 1)
    if not pairs[at + _A]:
        if 2 * PAIR_SIZE * work.n_pairs >= len(pairs):
            return _NO
        pairs[at + _A], pairs[at + _B], work.n_pairs = a, b, work.n_pairs + 1
    if length <= pairs[at + _ALIKE]:
        return _YES
    return _NO if 0 < pairs[at + _UNLIKE] <= length else at


@subroutine
def alike(work: Workspace, a: Entry, b: Entry, length: int) -> bool:
    """Return True only if two entries agree on every text of at most `length` more bytes."""
    code, pairs, stack = work.code, work.pairs, work.alike_stack
    pair, byte, depth = _recall(work, a, b, length) if length <= LONGEST else _NO, 0, 0
    if pair < 0:
        return pair == _YES
    while True:
        if byte > 255:
            pairs[pair + _ALIKE] = max(pairs[pair + _ALIKE], length - depth)
            if not depth:
                return True
            depth -= 1
            pair, byte = stack[_LEVEL_SIZE * depth + _PAIR], stack[_LEVEL_SIZE * depth + _NEXT_BYTE]
            continue
        work.effort += 1
        a, b, last = both_entries(code, pairs[pair + _A], pairs[pair + _B], byte)
        byte = last + 1
        inner = _YES if same_entry(code, a, b) else _recall(work, a, b, length - depth - 1)
        if inner != _YES:
            stack[_LEVEL_SIZE * depth + _PAIR], stack[_LEVEL_SIZE * depth + _NEXT_BYTE] = pair, byte
            pair, byte, depth = inner, 0, depth + 1
        if inner == _NO:
            for level in range(depth):
                pairs[stack[_LEVEL_SIZE * level + _PAIR] + _UNLIKE] = length - level
            return False


@subroutine
def forget_if_full(work: Workspace) -> None:
    """Make room for new pairs."""
    pairs = work.pairs
    if 2 * PAIR_SIZE * work.n_pairs >= len(pairs):
        work.n_pairs = 0
        for i in range(len(pairs)):
            pairs[i] = 0
