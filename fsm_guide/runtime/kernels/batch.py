"""Kernels for many guides at once.

Each takes a list that only its caller knows, with one item for each row: a guide's heap, True for
a row without a guide, or False for one that Python has to serve. It starts at a given row, and
returns the first that it could not do.
"""

from fsm_guide.native import objects
from fsm_guide.native.kernel import Longs, Object, entry, inline, subroutine
from fsm_guide.native.objects import items_of, true_object, type_of, words_of
from fsm_guide.runtime.kernels.advance import take_token
from fsm_guide.runtime.kernels.fill import write_mask
from fsm_guide.runtime.kernels.records import CLAIMED

_LEAST_WITHOUT_GIL = 8  # Rows. Fewer take less time than getting the GIL back from another thread.


@inline
def _is_heap(item: Object) -> bool:
    return bool(type_of(item) == objects.ndarray_type())


@subroutine
def _mark(heaps: Longs, start: int, end: int, claim: int) -> None:
    for row in range(start, end):
        if _is_heap(heaps[row]):
            words_of(heaps[row])[CLAIMED] = claim


@subroutine
def _begin(heaps: Longs, start: int) -> tuple[int, Object]:
    """Return the end of the rows that a kernel can serve, and what `_finish` needs."""
    end = start
    while end < len(heaps):
        if words_of(heaps[end])[CLAIMED] if _is_heap(heaps[end]) else heaps[end] != true_object():
            break
        end += 1
    if end - start < _LEAST_WITHOUT_GIL:
        return end, 0
    _mark(heaps, start, end, 1)
    return end, objects.PyEval_SaveThread()


@subroutine
def _finish(heaps: Longs, start: int, end: int, python_thread: Object) -> None:
    if python_thread:
        objects.PyEval_RestoreThread(python_thread)
        _mark(heaps, start, end, 0)


@entry
def fill_each(items: Object, bitmask: Object, start: int) -> int:
    """Fill each row of the bitmask from its heap. Return -1 if it is no fit for a kernel."""
    heaps, rows, row = items_of(items), objects.writable_words(bitmask), start
    if rows.height < len(heaps):
        return -1
    end, python_thread = _begin(heaps, start)
    while row < end:
        out = objects.row_of(rows, row)
        if not _is_heap(heaps[row]):
            for i in range(len(out)):
                out[i] = -1
        elif write_mask(words_of(heaps[row]), out):
            break
        row += 1
    _finish(heaps, start, end, python_thread)
    return row


@entry
def advance_each(items: Object, token_ids: Object, start: int) -> int:
    """Let each heap take its token. Return -1 unless the second list has a plain int for each."""
    heaps, tokens, row = items_of(items), items_of(token_ids), start
    if len(tokens) != len(heaps):
        return -1
    for i in range(start, len(tokens)):
        if objects.index_of(tokens[i]) < 0:
            return -1
    end, python_thread = _begin(heaps, start)
    while row < end:
        if _is_heap(heaps[row]) and take_token(words_of(heaps[row]), objects.index_of(tokens[row])):
            break
        row += 1
    _finish(heaps, start, end, python_thread)
    return row
