"""The kernel that Python calls: it learns from the new tokens, and guesses how they go on."""

from fsm_guide.native.kernel import Object, Words, entry, inline, subroutine
from fsm_guide.native.objects import words_of
from fsm_guide.runtime.guessing import history
from fsm_guide.runtime.guessing.gaps import learn_gap
from fsm_guide.runtime.guessing.history import SPACE, Guessing, is_blank, is_word, stand_at, take
from fsm_guide.runtime.guessing.rules import CERTAIN, guess_on
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.arena import tables_of
from fsm_guide.runtime.kernels.records import CURRENT, PREVIOUS, STATUS, THREADS, TOP
from fsm_guide.tables import layout
from fsm_guide.vocabulary.kernels.tokens import span_of

ONE = 2**20  # A probability of 1.


@inline
def _read_prompt(work: Guessing, arena: Words, ids: Words) -> int:
    """Start the text with a prompt's tokens, and return a status. Unknown ids are passed over."""
    tables = tables_of(arena)
    for i in range(len(ids)):
        if 0 <= ids[i] < len(tables.spans) >> 1:
            start, end = span_of(tables.spans, ids[i])
            if work.end + end - start > len(work.text):
                return records.OUT_OF_RANGE
            for at in range(start, end):
                work.text[work.end], work.end = tables.data[at], work.end + 1
    history.index_text(work, 0)
    work.output_at = work.free_from = work.end
    return records.OK


@inline
def _learn_token(work: Guessing, arena: Words, checkpoint: int) -> None:
    tables, start, context, free_from = tables_of(arena), work.end, work.context, work.free_from
    first, end = span_of(tables.spans, arena[checkpoint + records.LAST_TOKEN])
    stand_at(work, arena, arena[arena[checkpoint + PREVIOUS] + THREADS])
    for at in range(first, end):
        byte, is_free = tables.data[at], history.free_state(work.code, arena, work.threads) != 0
        if not is_blank(byte) and (not is_free or work.end - work.free_from < 2):
            learn_gap(work, arena, byte)
        if not is_blank(byte) and not is_free:
            history.remember_choice(work, byte)
        if take(work, arena, byte):
            stand_at(work, arena, work.threads)
        work.free_from = work.free_from if is_free else work.end
    if arena[STATUS] == records.FULL:  # It will be learnt again.
        work.end, work.context, work.free_from = start, context, free_from
    else:
        history.index_text(work, start)
        work.n_tokens, arena[STATUS] = work.n_tokens + 1, records.OK


@subroutine
def _learn(work: Guessing, arena: Words) -> int:
    checkpoint, cells, size = arena[CURRENT], 0, len(work.guess)
    while arena[checkpoint + records.N_TAKEN] > work.n_tokens and not records.is_full(arena, 0):
        start, end = span_of(tables_of(arena).spans, arena[checkpoint + records.LAST_TOKEN])
        cells, size = records.new_cell(arena, checkpoint, cells), size + end - start
        checkpoint = arena[checkpoint + PREVIOUS]
    if work.end + size > len(work.text):
        return records.OUT_OF_RANGE
    top = arena[TOP]
    while cells and not arena[STATUS]:
        _learn_token(work, arena, arena[cells + records.VALUE])
        cells, arena[TOP] = arena[cells + records.NEXT_CELL], top
    return arena[STATUS]


@subroutine
def _guess(work: Guessing, arena: Words, max_tokens: int, least: int) -> int:
    stand_at(work, arena, arena[arena[CURRENT] + THREADS])
    start, context, free_from = work.end, work.context, work.free_from
    if not work.n_tokens and work.code[layout.START] != work.code[layout.TEXT_START]:
        take(work, arena, SPACE)  # The tokenizer opens a text with a space, which decoding drops.
    n, n_pieces, probability = 0, 0, ONE
    for _ in range(len(work.guess)):
        probability = probability * guess_on(work, arena) // CERTAIN
        if not probability or probability < least:
            break
        # A piece is a word, or the punctuation between two. A token has one and a half at most.
        while start + n < work.end and n < len(work.guess):
            work.guess[n], n = work.text[start + n], n + 1
            n_pieces += n > 1 and is_word(work.guess[n - 1]) != is_word(work.guess[n - 2])
        if 2 * n_pieces > 3 * max_tokens or n == len(work.guess):
            break
        stand_at(work, arena, work.threads)
    work.end, work.context, work.free_from, work.n_guessed = start, context, free_from, n
    return records.FULL if arena[STATUS] == records.FULL else records.OK


@entry
def guess(array: Object, work: Guessing, prompt: Object, max_tokens: int, least: int) -> int:
    """Write the likeliest next bytes, up to where their probability would fall below `least`.

    Return a status, which is OUT_OF_RANGE if `work` has too little room for the text.
    """
    arena, work.n_guessed = words_of(array), 0
    if arena[records.CLAIMED] or not arena[arena[CURRENT] + THREADS]:
        return records.BUSY if arena[records.CLAIMED] else records.OK
    top, arena[STATUS], arena[records.TOKEN] = arena[TOP], records.OK, records.ANY_TOKEN
    status = records.OK if work.end else _read_prompt(work, arena, words_of(prompt))
    status, arena[TOP] = status or _learn(work, arena), top
    status = status or _guess(work, arena, max_tokens, least)
    arena[TOP], arena[records.TOKEN] = top, 0
    return status
