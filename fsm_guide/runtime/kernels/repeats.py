"""Takes out of a mask the tokens that would repeat an item or a key, or leave no other way on.

Stored masks ignore repeats, and only two kinds of token can make one. Some keep the current item
from becoming distinct: a walk down a trie of tokens finds them, and turns back wherever it does
become so. The others go on past a comma into a further item, and `tables/suspects.py` lists them.
"""

from fsm_guide.native.bits import get_bit, mix
from fsm_guide.native.kernel import Directory, Object, Words, entry, inline, subroutine
from fsm_guide.native.objects import words_of
from fsm_guide.runtime.kernels import readings, records, tracker
from fsm_guide.runtime.kernels.heap import tables_of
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


class Witnesses(Directory):
    """The tokens after which an item is not yet distinct, for a budget to plan for one by one."""

    trie: Words
    same_bytes: Words
    openers: Words  # As in `Tables`, but with every token in which a comma follows.
    mask: Words
    notes: Words  # Its number of words in use, then pairs: a token, and a hash of its witness.


@subroutine
def _judge(heap: Words, reading: Reading, token: Token, out: Words, notes: Words) -> None:
    """Clear the token's bit if it may not end in `reading`; else perhaps take a note of it."""
    if not readings.may_end_token(heap, reading):
        out[token >> 5] &= ~(1 << (token & 31))
    elif len(notes) and (heap[records.REFUSED] or not are_distinct(heap, heap[reading + TRACKERS])):
        top, digest = heap[TOP], 0
        witness = readings.find_witness(heap, reading, tables_of(heap).nothing, 0)
        while witness and witness != reading:
            digest, witness = mix(digest, heap[witness + readings.BYTE] + 1), heap[witness + BEFORE]
        at, heap[TOP] = notes[0], top
        if at + 2 <= len(notes):
            notes[at], notes[at + 1], notes[0] = token, digest, at + 2


@subroutine
def _judge_listed(heap: Words, tokens: Words, at: int, end: int, out: Words, notes: Words) -> None:
    top = heap[TOP]
    for i in range(at, end):
        if get_bit(out, 0, tokens[i]) and not heap[STATUS]:
            _judge(heap, readings.read_token(heap, tokens[i]), tokens[i], out, notes)
            heap[TOP] = top


@inline
def _below(heap: Words, trie: Words, node: int, reading: Reading, lost: int, above: int) -> int:
    at = allocate(heap, _LEVEL_SIZE)
    heap[at + _NODE], heap[at + _END] = trie[node + nodes.FIRST_CHILD], trie[node + nodes.END_CHILD]
    heap[at + _READING], heap[at + _HAS_LOST], heap[at + _ABOVE] = reading, lost, above
    heap[at + _REACH] = heap[above + _REACH] - 1 if above else 0
    return at


@subroutine
def _walk(
    heap: Words, trie: Words, same_bytes: Words, reach: int, out: Words, notes: Words
) -> None:
    """Judge the trie's tokens that keep an item from becoming distinct, if longer than `reach`."""
    code, top = tables_of(heap).code, heap[TOP]
    if is_full(heap, 0):
        return
    level = _below(heap, trie, 0, readings.current_reading(heap), 0, 0)
    heap[level + _REACH] = reach
    while level and not heap[STATUS]:
        node, reading, lost = heap[level + _NODE], heap[level + _READING], heap[level + _HAS_LOST]
        if node == heap[level + _END]:
            level = heap[level + _ABOVE]
            continue
        heap[level + _NODE], byte = node + nodes.NODE_SIZE, nodes.byte_of(trie, node)
        if nodes.height_of(trie, node) < heap[level + _REACH]:
            continue
        heap[TOP] = level + _LEVEL_SIZE
        if reading:
            if not lost and not may_take(code, heap, heap[reading + THREADS], byte):
                continue
            if not lost and tracker.turn_distinct(heap, heap[reading + TRACKERS], byte):
                continue
            reading = read_on(heap, reading, byte, KEEP)
            lost |= heap[records.REFUSED]
            if not lost and (not reading or are_distinct(heap, heap[reading + TRACKERS])):
                continue
        token = trie[node + nodes.TOKEN]
        while token != NO_TOKEN:
            if get_bit(out, 0, token):
                heap[records.REFUSED] = lost
                _judge(heap, reading, token, out, notes)
            token = same_bytes[token]
        if nodes.height_of(trie, node) and not is_full(heap, 0):
            level = _below(heap, trie, node, reading, lost, level)
    heap[TOP] = top


@inline
def _judge_suspects(heap: Words, grade: int, out: Words, notes: Words) -> None:
    """Judge the tokens that go further past a comma than `grade`, or any tracker's, vouches for."""
    trackers, in_string = heap[heap[CURRENT] + records.TRACKERS], 1
    if not trackers:
        return
    while trackers:
        grade = min(grade, tracker.grade_of(heap, trackers))
        in_string = 0 if heap[trackers + tracker.MODE] == tracker.OUTSIDE else in_string
        trackers = heap[trackers + tracker.NEXT_TRACKER]
    suspects, row = tables_of(heap).suspects, 2 * grade + in_string
    _judge_listed(heap, suspects, suspects[row], suspects[row + 1], out, notes)


@subroutine
def _judge_all(heap: Words, out: Words) -> None:
    tables, top = tables_of(heap), heap[TOP]
    for token in range(len(tables.spans) >> 1):
        if get_bit(out, 0, token) and not heap[STATUS]:
            _judge(heap, readings.read_token(heap, token), token, out, tables.nothing)
            heap[TOP] = top


@subroutine
def remove_repeats(heap: Words, out: Words) -> None:
    """Correct the mask of a guide that has not finished."""
    tables, trackers = tables_of(heap), heap[heap[CURRENT] + records.TRACKERS]
    if not are_distinct(heap, trackers):
        reach, nothing = tracker.reach_of(heap, trackers), tables.nothing
        if reach:
            is_outside = heap[trackers + tracker.MODE] == tracker.OUTSIDE
            closing = tables.enclosing_trie if is_outside else tables.quoting_trie
            _walk(heap, closing, tables.quoting_same_bytes, 0, out, nothing)
        if len(tables.trie) and reach < nodes.height_of(tables.trie, 0):
            _walk(heap, tables.trie, tables.same_bytes, reach, out, nothing)
        elif not reach:  # A whole repeat, which only another branch of a union has let through.
            _judge_all(heap, out)
    _judge_suspects(heap, layout.AMPLE, out, tables.nothing)
    _judge_listed(heap, tables.openers, 0, len(tables.openers), out, tables.nothing)


@entry
def note_witnesses(array: Object, work: Witnesses) -> int:
    """Write the notes for the tokens of the mask, and return a status."""
    heap, notes = words_of(array), work.notes
    if heap[records.CLAIMED]:
        return records.BUSY
    heap[STATUS], notes[0] = records.OK, 1
    if not are_distinct(heap, heap[heap[CURRENT] + records.TRACKERS]):
        _walk(heap, work.trie, work.same_bytes, 0, work.mask, notes)
    _judge_suspects(heap, layout.SCARCE, work.mask, notes)
    _judge_listed(heap, work.openers, 0, len(work.openers), work.mask, notes)
    return heap[STATUS]


@entry
def write_witness(array: Object, table: Object, result: Object) -> int:
    """Write the length of the guide's cheapest witness and, if they fit, its bytes.

    `table` has the costs, for a search by iterative deepening. Return a status.
    """
    heap, out = words_of(array), words_of(result)
    if heap[records.CLAIMED]:
        return records.BUSY
    top, heap[STATUS], n, witness, slack = heap[TOP], records.OK, 0, 0, 0
    while not witness and slack <= 2 * _MOST_SLACK and not is_full(heap, 0):
        heap[TOP], is_last = top, slack > _MOST_SLACK
        costs = tables_of(heap).nothing if is_last else words_of(table)
        witness = readings.find_witness(heap, readings.current_reading(heap), costs, slack)
        slack = KEEP if is_last or heap[STATUS] else slack + 1 + (slack >> 2)
    while witness and heap[witness + BEFORE]:
        n += 1
        if n < len(out):
            out[len(out) - n] = heap[witness + readings.BYTE]  # They end where the table does.
        witness = heap[witness + BEFORE]
    heap[TOP], out[0] = top, n
    return heap[STATUS]
