"""Kernels for many guides at once.

Each takes a list of guides that only its caller knows, and the class of guides. It starts at a
given row, and returns the first that Python has to serve: one that holds no guide, or one that has
a budget or has met a status other than OK.
"""

from fsm_guide.native import objects
from fsm_guide.native.kernel import Longs, Object, entry, subroutine
from fsm_guide.native.objects import first_slot, items_of, none_object, type_of, words_of
from fsm_guide.runtime.kernels.advance import take_token
from fsm_guide.runtime.kernels.fill import write_mask
from fsm_guide.runtime.kernels.records import CLAIMED

_LEAST_WITHOUT_GIL = 8  # Rows. Fewer take less time than getting the GIL back from another thread.


@subroutine
def _mark(guides: Longs, start: int, end: int, claim: int) -> None:
    for row in range(start, end):
        if guides[row] != none_object():
            words_of(first_slot(guides[row]))[CLAIMED] = claim


@subroutine
def _begin(guides: Longs, kind: Object, start: int) -> tuple[int, Object]:
    """Return the end of the rows that a kernel can serve, and what `_finish` needs."""
    end = start
    while end < len(guides):
        if guides[end] != none_object():
            if type_of(guides[end]) != kind or not first_slot(guides[end]):
                break
            if words_of(first_slot(guides[end]))[CLAIMED]:
                break
        end += 1
    if end - start < _LEAST_WITHOUT_GIL:
        return end, 0
    _mark(guides, start, end, 1)
    return end, objects.PyEval_SaveThread()


@subroutine
def _finish(guides: Longs, start: int, end: int, python_thread: Object) -> None:
    if python_thread:
        objects.PyEval_RestoreThread(python_thread)
        _mark(guides, start, end, 0)


@entry
def fill_each(listed: Object, kind: Object, bitmask: Object, start: int) -> int:
    """Fill each row of the bitmask from its guide. Return -1 if it is no fit for a kernel."""
    guides, rows, row = items_of(listed), objects.writable_words(bitmask), start
    if rows.height < len(guides):
        return -1
    end, python_thread = _begin(guides, kind, start)
    while row < end:
        out = objects.row_of(rows, row)
        if guides[row] == none_object():
            for i in range(len(out)):
                out[i] = -1
        elif write_mask(words_of(first_slot(guides[row])), out):
            break
        row += 1
    _finish(guides, start, end, python_thread)
    return row


@entry
def advance_each(listed: Object, kind: Object, token_ids: Object, start: int) -> int:
    """Let each guide take its token. Return -1 unless the second list has a plain int for each."""
    guides, tokens, row = items_of(listed), items_of(token_ids), start
    if len(tokens) != len(guides):
        return -1
    for i in range(start, len(tokens)):
        if objects.int_of(tokens[i]) < 0:
            return -1
    end, python_thread = _begin(guides, kind, start)
    while row < end:
        if guides[row] != none_object():
            if take_token(words_of(first_slot(guides[row])), objects.int_of(tokens[row])):
                break
        row += 1
    _finish(guides, start, end, python_thread)
    return row
