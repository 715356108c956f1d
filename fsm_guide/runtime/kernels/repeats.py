"""Takes out of a mask the tokens that would repeat an item or a key, or leave no other way on.

Stored masks ignore repeats, and only two kinds of token can make one. Some keep the current item
from becoming distinct: a walk down a trie of tokens finds them, and turns back wherever it does
become so. The others go on past a comma into a further item, and `tables/suspects.py` lists them.
"""

from fsm_guide.native.bits import get_bit, mix
from fsm_guide.native.kernel import KernelArgs, Object, Words, entry, inline, subroutine
from fsm_guide.native.objects import words_of
from fsm_guide.runtime.kernels import readings, records, tracker
from fsm_guide.runtime.kernels.arena import tables_of
from fsm_guide.runtime.kernels.readings import BEFORE, THREADS, TRACKERS, Reading, read_on
from fsm_guide.runtime.kernels.records import CURRENT, STATUS, TOP, allocate, is_full
from fsm_guide.runtime.kernels.step import KEEP, may_take
from fsm_guide.runtime.kernels.tracker import are_distinct
from fsm_guide.tables import layout
from fsm_guide.vocabulary.kernels import cursor as nodes
from fsm_guide.vocabulary.kernels.cursor import NO_TOKEN
from fsm_guide.vocabulary.kernels.tokens import Token

# A level of the walk: the siblings that remain; the reading at their parent, which is 0 below a
# repeat; whether a thread has been lost to a repeat on the way; how many more bytes a token may
# have and still be left out; the level above.
_NODE, _END, _READING, _HAS_LOST, _REACH, _ABOVE, _LEVEL_SIZE = range(7)
_MOST_SLACK = 48  # Bytes. If no witness is that cheap, any will do.


class Witnesses(KernelArgs):
    """The tokens after which an item is not yet distinct, for a budget to plan for one by one."""

    trie: Words
    same_bytes: Words
    openers: Words  # As in `Tables`, but with every token in which a comma follows.
    mask: Words
    notes: Words  # Its number of words in use, then pairs: a token, and a hash of its witness.


@subroutine
def _judge(arena: Words, reading: Reading, token: Token, out: Words, notes: Words) -> None:
    """Clear the token's bit if it may not end in `reading`; else perhaps take a note of it."""
    if not readings.may_end_token(arena, reading):
        out[token >> 5] &= ~(1 << (token & 31))
    elif len(notes) and (
        arena[records.REFUSED] or not are_distinct(arena, arena[reading + TRACKERS])
    ):
        top, digest = arena[TOP], 0
        witness = readings.find_witness(arena, reading, tables_of(arena).nothing, 0)
        while witness and witness != reading:
            digest, witness = (
                mix(digest, arena[witness + readings.BYTE] + 1),
                arena[witness + BEFORE],
            )
        at, arena[TOP] = notes[0], top
        if at + 2 <= len(notes):
            notes[at], notes[at + 1], notes[0] = token, digest, at + 2


@subroutine
def _judge_listed(arena: Words, tokens: Words, at: int, end: int, out: Words, notes: Words) -> None:
    top = arena[TOP]
    for i in range(at, end):
        if get_bit(out, 0, tokens[i]) and not arena[STATUS]:
            _judge(arena, readings.read_token(arena, tokens[i]), tokens[i], out, notes)
            arena[TOP] = top


@inline
def _below(arena: Words, trie: Words, node: int, reading: Reading, lost: int, above: int) -> int:
    at = allocate(arena, _LEVEL_SIZE)
    arena[at + _NODE], arena[at + _END] = (
        trie[node + nodes.FIRST_CHILD],
        trie[node + nodes.END_CHILD],
    )
    arena[at + _READING], arena[at + _HAS_LOST], arena[at + _ABOVE] = reading, lost, above
    arena[at + _REACH] = arena[above + _REACH] - 1 if above else 0
    return at


@subroutine
def _walk(
    arena: Words, trie: Words, same_bytes: Words, reach: int, out: Words, notes: Words
) -> None:
    """Judge the trie's tokens that keep an item from becoming distinct, if longer than `reach`."""
    code, top = tables_of(arena).code, arena[TOP]
    if is_full(arena, 0):
        return
    level = _below(arena, trie, 0, readings.current_reading(arena), 0, 0)
    arena[level + _REACH] = reach
    while level and not arena[STATUS]:
        node, reading, lost = (
            arena[level + _NODE],
            arena[level + _READING],
            arena[level + _HAS_LOST],
        )
        if node == arena[level + _END]:
            level = arena[level + _ABOVE]
            continue
        arena[level + _NODE], byte = node + nodes.NODE_SIZE, nodes.byte_of(trie, node)
        if nodes.height_of(trie, node) < arena[level + _REACH]:
            continue
        arena[TOP] = level + _LEVEL_SIZE
        if reading:
            if not lost and not may_take(code, arena, arena[reading + THREADS], byte):
                continue
            if not lost and tracker.turn_distinct(arena, arena[reading + TRACKERS], byte):
                continue
            reading = read_on(arena, reading, byte, KEEP)
            lost |= arena[records.REFUSED]
            if not lost and (not reading or are_distinct(arena, arena[reading + TRACKERS])):
                continue
        token = trie[node + nodes.TOKEN]
        while token != NO_TOKEN:
            if get_bit(out, 0, token):
                arena[records.REFUSED] = lost
                _judge(arena, reading, token, out, notes)
            token = same_bytes[token]
        if nodes.height_of(trie, node) and not is_full(arena, 0):
            level = _below(arena, trie, node, reading, lost, level)
    arena[TOP] = top


@inline
def _judge_suspects(arena: Words, grade: int, out: Words, notes: Words) -> None:
    """Judge the tokens that go further past a comma than `grade`, or any tracker's, vouches for."""
    trackers, in_string = arena[arena[CURRENT] + records.TRACKERS], 1
    if not trackers:
        return
    while trackers:
        grade = min(grade, tracker.grade_of(arena, trackers))
        in_string = 0 if arena[trackers + tracker.MODE] == tracker.OUTSIDE else in_string
        trackers = arena[trackers + tracker.NEXT_TRACKER]
    suspects, row = tables_of(arena).suspects, 2 * grade + in_string
    _judge_listed(arena, suspects, suspects[row], suspects[row + 1], out, notes)


@subroutine
def _judge_all(arena: Words, out: Words) -> None:
    tables, top = tables_of(arena), arena[TOP]
    for token in range(len(tables.spans) >> 1):
        if get_bit(out, 0, token) and not arena[STATUS]:
            _judge(arena, readings.read_token(arena, token), token, out, tables.nothing)
            arena[TOP] = top


@subroutine
def remove_repeats(arena: Words, out: Words) -> None:
    """Correct the mask of a guide that has not finished."""
    tables, trackers = tables_of(arena), arena[arena[CURRENT] + records.TRACKERS]
    if not are_distinct(arena, trackers):
        reach, nothing = tracker.reach_of(arena, trackers), tables.nothing
        if reach:
            is_outside = arena[trackers + tracker.MODE] == tracker.OUTSIDE
            closing = tables.enclosing_trie if is_outside else tables.quoting_trie
            _walk(arena, closing, tables.quoting_same_bytes, 0, out, nothing)
        if len(tables.trie) and reach < nodes.height_of(tables.trie, 0):
            _walk(arena, tables.trie, tables.same_bytes, reach, out, nothing)
        elif not reach:  # A whole repeat, which only another branch of a union has let through.
            _judge_all(arena, out)
    _judge_suspects(arena, layout.AMPLE, out, tables.nothing)
    _judge_listed(arena, tables.openers, 0, len(tables.openers), out, tables.nothing)


@entry
def note_witnesses(array: Object, work: Witnesses) -> int:
    """Write the notes for the tokens of the mask, and return a status."""
    arena, notes = words_of(array), work.notes
    if arena[records.CLAIMED]:
        return records.BUSY
    arena[STATUS], notes[0] = records.OK, 1
    if not are_distinct(arena, arena[arena[CURRENT] + records.TRACKERS]):
        _walk(arena, work.trie, work.same_bytes, 0, work.mask, notes)
    _judge_suspects(arena, layout.SCARCE, work.mask, notes)
    _judge_listed(arena, work.openers, 0, len(work.openers), work.mask, notes)
    return arena[STATUS]


@entry
def write_witness(array: Object, table: Object, result: Object) -> int:
    """Write the length of the guide's cheapest witness and, if they fit, its bytes.

    `table` has the costs, for a search by iterative deepening. Return a status.
    """
    arena, out = words_of(array), words_of(result)
    if arena[records.CLAIMED]:
        return records.BUSY
    top, arena[STATUS], n, witness, slack = arena[TOP], records.OK, 0, 0, 0
    while not witness and slack <= 2 * _MOST_SLACK and not is_full(arena, 0):
        arena[TOP], is_last = top, slack > _MOST_SLACK
        costs = tables_of(arena).nothing if is_last else words_of(table)
        witness = readings.find_witness(arena, readings.current_reading(arena), costs, slack)
        slack = KEEP if is_last or arena[STATUS] else slack + 1 + (slack >> 2)
    while witness and arena[witness + BEFORE]:
        n += 1
        if n < len(out):
            out[len(out) - n] = arena[witness + readings.BYTE]  # They end where the table does.
        witness = arena[witness + BEFORE]
    arena[TOP], out[0] = top, n
    return arena[STATUS]
