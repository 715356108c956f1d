"""The kernel that fills the masks of a speculative draft, which is a chain or a tree of tokens.

A heap only grows at its top, so the moments of all the nodes can lie in it side by side. Going
from one branch to another is just making another moment the current one.
"""

from fsm_guide.native import objects
from fsm_guide.native.bits import set_bit
from fsm_guide.native.kernel import Bytes, Longs, Object, Words, entry, inline, subroutine
from fsm_guide.native.objects import NO_INT, Rows, int_of, items_of, none_object, row_of, words_of
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.advance import take_token
from fsm_guide.runtime.kernels.fill import write_mask
from fsm_guide.runtime.kernels.heap import tables_of
from fsm_guide.runtime.kernels.records import CLAIMED, CURRENT, MISFIT, OK, TOP

_LEAST_WITHOUT_GIL = 8  # Nodes. Fewer take less time than getting the GIL back from another thread.
# A node, whose moment is 0 if it is illegal. The first stands for the text so far.
_TOKEN, _PARENT, _MOMENT, _NODE_SIZE = range(4)


@inline
def _write_only_eos(heap: Words, out: Words) -> None:
    eos = tables_of(heap).eos
    for i in range(len(out)):
        out[i] = 0
    for i in range(len(eos)):
        set_bit(out, 0, eos[i])


@inline
def _copy_draft(heap: Words, tokens: Longs, parents: Object) -> int:
    """Write the nodes at the heap's top, where no other thread can change them. Return a status."""
    if parents != none_object() and len(items_of(parents)) != len(tokens):
        return MISFIT
    if records.is_full(heap, _NODE_SIZE * (len(tokens) + 1)):
        return records.FULL
    root = records.allocate(heap, _NODE_SIZE)
    heap[root + _MOMENT] = heap[CURRENT]
    for i in range(len(tokens)):
        token, node = int_of(tokens[i]), records.allocate(heap, _NODE_SIZE)
        parent = i - 1 if parents == none_object() else int_of(items_of(parents)[i])
        if token == NO_INT or not -1 <= parent < i:
            return MISFIT
        heap[node + _TOKEN] = token if 0 <= token < 2**31 else -1
        heap[node + _PARENT] = root + _NODE_SIZE * (parent + 1)
    return OK


@subroutine
def _visit_nodes(heap: Words, root: int, rows: Rows, first: int, is_legal: Bytes) -> int:
    status = write_mask(heap, row_of(rows, first))
    for i in range(len(is_legal)):
        if status != OK:
            break
        node, out = root + _NODE_SIZE * (i + 1), row_of(rows, first + i + 1)
        start, heap[node + _MOMENT] = heap[heap[node + _PARENT] + _MOMENT], 0
        if start:
            heap[CURRENT] = start
            status = take_token(heap, heap[node + _TOKEN])
        is_legal[i] = start != 0 and status == OK
        if is_legal[i]:
            heap[node + _MOMENT] = heap[CURRENT]
            status = write_mask(heap, out)
        elif status <= records.OUT_OF_RANGE:
            status = OK
            _write_only_eos(heap, out)
    return status


@entry
def fill_draft(
    array: Object, token_ids: Object, parents: Object, bitmask: Object, row: Object, result: Object
) -> int:
    """Do as `Guide.fill_draft` does, and return a status. `result` has a byte for each node.

    `token_ids` must be a list, and `parents` a list or None. Any other bad argument is a MISFIT.
    """
    heap, tokens, is_legal = words_of(array), items_of(token_ids), objects.bytes_of(result)
    rows, first = objects.writable_words(bitmask), int_of(row)
    if len(is_legal) != len(tokens) or not 0 <= first < rows.height - len(tokens):
        return MISFIT
    if heap[CLAIMED]:
        return records.BUSY
    now, top, python_thread = heap[CURRENT], heap[TOP], 0
    status = _copy_draft(heap, tokens, parents)
    if status == OK:
        if len(tokens) >= _LEAST_WITHOUT_GIL:
            heap[CLAIMED] = 1
            python_thread = objects.PyEval_SaveThread()
        status = _visit_nodes(heap, top, rows, first, is_legal)
    heap[CURRENT], heap[TOP] = now, top
    if python_thread:
        objects.PyEval_RestoreThread(python_thread)
        heap[CLAIMED] = 0
    return status
