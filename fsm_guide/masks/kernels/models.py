"""Turns a sweep's marks into a part. Marks are by rank, and rows are by token.

A *model* is a stored row with its marks. Only the tokens in which a state differs from the
nearest model are looked up. The nearest is chosen by its *census*: the marks in each block of 1024.
"""

from fsm_guide.masks.kernels.blobs import most_flips, store_part, touch_all
from fsm_guide.masks.kernels.workspace import Workspace, toggle
from fsm_guide.native.bits import lowest_bit
from fsm_guide.native.kernel import Words, copy_words, inline, popcount, subroutine
from fsm_guide.tables.pools import Blob, Reference
from fsm_guide.vocabulary.kernels.cursor import NO_TOKEN

MOST_MODELS = 256  # A further one takes the place of the oldest.
_NO_TOKENS, _ALL_TOKENS = -1, -2  # In place of a model.


@subroutine
def _nearest_model(work: Workspace) -> int:
    """Take the census of the static marks, after those of the models."""
    marks, censuses, n_blocks = work.marks, work.censuses, work.n_mark_words // 32
    ours, touched_at, total = MOST_MODELS * n_blocks, 2 * work.n_mark_words, 0
    for block in range(n_blocks):
        n = 0
        if marks[touched_at + block]:
            for i in range(32):
                n += popcount(marks[32 * block + i] & 0xFFFFFFFF)
        censuses[ours + block], total = n, total + n
    least = min(total, len(work.ranked) - total)
    best = _NO_TOKENS if least == total else _ALL_TOKENS
    for model in range(min(work.n_models, MOST_MODELS) if total > most_flips(work) else 0):
        distance = 0
        for block in range(n_blocks):
            distance += abs(censuses[model * n_blocks + block] - censuses[ours + block])
        # A stored row that flips can turn into this one saves room as well.
        if distance <= least or (best < 0 and distance <= most_flips(work)):
            best, least = model, distance
    return best


@inline
def _toggle_ranks(work: Workspace, tokens: Words, word: int, bits: int) -> None:
    ranked, synonyms, n_words = work.ranked, work.synonyms, work.n_words
    while bits:
        token, bits = ranked[32 * word + lowest_bit(bits)], bits & (bits - 1)
        while token != NO_TOKEN:
            toggle(tokens, n_words, token)
            token = synonyms[token]


@subroutine
def store_marks(work: Workspace) -> tuple[Reference, Blob]:
    """Empty `marks`: store the static ones as a row and flips, and put the rest in `dynamic`.

    The set of static tokens must be empty.
    """
    marks, models, n_words, model = work.marks, work.models, work.n_mark_words, _nearest_model(work)
    n_blocks, touched_at = n_words // 32, 2 * n_words
    if model == _ALL_TOKENS:
        copy_words(work.spelt, 0, work.static, 0, work.n_words)
        touch_all(work)
    for block in range(n_blocks):
        is_needed = model != _NO_TOKENS or marks[touched_at + block] != 0
        for word in range(32 * block, 32 * block + 32 if is_needed else 0):
            bits = marks[word] ^ (0 if model < 0 else models[model * n_words + word])
            if model == _ALL_TOKENS:
                bits = ~bits & (1 << min(max(len(work.ranked) - 32 * word, 0), 32)) - 1
            if bits:
                _toggle_ranks(work, work.static, word, bits & 0xFFFFFFFF)
    base = 0 if model < 0 else work.model_rows[model]
    row, flips = store_part(work, base)
    if row and row != base:
        model, work.n_models = work.n_models % MOST_MODELS, work.n_models + 1
        work.model_rows[model] = row
        copy_words(marks, 0, models, model * n_words, n_words)
        copy_words(work.censuses, MOST_MODELS * n_blocks, work.censuses, model * n_blocks, n_blocks)
    for block in range(2 * n_blocks):
        if marks[touched_at + block]:
            for word in range(32 * block, 32 * block + 32 if block >= n_blocks else 0):
                _toggle_ranks(work, work.dynamic, word - n_words, marks[word] & 0xFFFFFFFF)
            for i in range(32):
                marks[32 * block + i] = 0
            marks[touched_at + block] = 0
    return row, flips
