"""Turns the marks of a scan, which are in the trie's order, into a mask in the order of token ids.

Translating each mark would be slow. So some stored rows are kept with their marks, as prototypes,
and only the tokens that differ from the nearest prototype are translated. Nearness is judged by a
histogram: the number of marks in each block of 1024.
"""

from fsm_guide.masks.kernels.blobs import most_delta, store_part, touch_all
from fsm_guide.masks.kernels.workspace import Workspace, toggle
from fsm_guide.native.bits import lowest_bit
from fsm_guide.native.kernel import Words, copy_words, inline, popcount, subroutine
from fsm_guide.tables.pools import Blob, Reference
from fsm_guide.vocabulary.kernels.cursor import NO_TOKEN

MOST_PROTOTYPES = 256  # A further one takes the place of the oldest.
_NO_TOKENS, _ALL_TOKENS = -1, -2  # In place of a prototype.


@subroutine
def _nearest_prototype(work: Workspace) -> int:
    """Take the histogram of the static marks, after those of the prototypes."""
    marks, histograms, n_blocks = work.marks, work.histograms, work.n_mark_words // 32
    ours, touched_at, total = MOST_PROTOTYPES * n_blocks, 2 * work.n_mark_words, 0
    for block in range(n_blocks):
        n = 0
        if marks[touched_at + block]:
            for i in range(32):
                n += popcount(marks[32 * block + i] & 0xFFFFFFFF)
        histograms[ours + block], total = n, total + n
    least = min(total, len(work.ranked) - total)
    best = _NO_TOKENS if least == total else _ALL_TOKENS
    for prototype in range(
        min(work.n_prototypes, MOST_PROTOTYPES) if total > most_delta(work) else 0
    ):
        distance = 0
        for block in range(n_blocks):
            distance += abs(histograms[prototype * n_blocks + block] - histograms[ours + block])
        # A stored row that a delta can turn into this one saves room as well.
        if distance <= least or (best < 0 and distance <= most_delta(work)):
            best, least = prototype, distance
    return best


@inline
def _toggle_ranks(work: Workspace, tokens: Words, word: int, bits: int) -> None:
    ranked, same_bytes, n_words = work.ranked, work.same_bytes, work.n_words
    work.effort += popcount(bits & 0xFFFFFFFF)
    while bits:
        token, bits = ranked[32 * word + lowest_bit(bits)], bits & (bits - 1)
        while token != NO_TOKEN:
            toggle(tokens, n_words, token)
            token = same_bytes[token]


@subroutine
def store_marks(work: Workspace) -> tuple[Reference, Blob]:
    """Empty `marks`: store the static ones as a row and a delta; put the rest in `dynamic`.

    The set of static tokens must be empty.
    """
    marks, prototypes, n_words, prototype = (
        work.marks,
        work.prototypes,
        work.n_mark_words,
        _nearest_prototype(work),
    )
    n_blocks, touched_at, work.effort = n_words // 32, 2 * n_words, work.effort + n_words // 4
    if prototype == _ALL_TOKENS:
        copy_words(work.spelt, 0, work.static, 0, work.n_words)
        touch_all(work)
    for block in range(n_blocks):
        is_needed = prototype != _NO_TOKENS or marks[touched_at + block] != 0
        for word in range(32 * block, 32 * block + 32 if is_needed else 0):
            bits = marks[word] ^ (0 if prototype < 0 else prototypes[prototype * n_words + word])
            if prototype == _ALL_TOKENS:
                bits = ~bits & (1 << min(max(len(work.ranked) - 32 * word, 0), 32)) - 1
            if bits:
                _toggle_ranks(work, work.static, word, bits & 0xFFFFFFFF)
    old_row = 0 if prototype < 0 else work.prototype_rows[prototype]
    row, delta = store_part(work, old_row)
    if row and row != old_row:
        prototype, work.n_prototypes = work.n_prototypes % MOST_PROTOTYPES, work.n_prototypes + 1
        work.prototype_rows[prototype] = row
        copy_words(marks, 0, prototypes, prototype * n_words, n_words)
        copy_words(
            work.histograms,
            MOST_PROTOTYPES * n_blocks,
            work.histograms,
            prototype * n_blocks,
            n_blocks,
        )
    for block in range(2 * n_blocks):
        if marks[touched_at + block]:
            for word in range(32 * block, 32 * block + 32 if block >= n_blocks else 0):
                _toggle_ranks(work, work.dynamic, word - n_words, marks[word] & 0xFFFFFFFF)
            for i in range(32):
                marks[32 * block + i] = 0
            marks[touched_at + block] = 0
    return row, delta
