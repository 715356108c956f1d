"""The kernel that fills the masks of a speculative draft, which is a chain or a tree of tokens.

A heap only grows at its top, so the moments of all the nodes can lie in it side by side. Going
from one branch to another is just making another moment the current one.
"""

from fsm_guide.native import objects
from fsm_guide.native.bits import set_bit
from fsm_guide.native.kernel import Longs, Object, Words, entry, inline, longs_at, subroutine
from fsm_guide.native.objects import Rows, row_of, words_of
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.advance import take_token
from fsm_guide.runtime.kernels.fill import write_mask
from fsm_guide.runtime.kernels.heap import tables_of
from fsm_guide.runtime.kernels.records import CLAIMED, CURRENT, OK, TOP

_LEAST_WITHOUT_GIL = 8  # Nodes. Fewer take less time than getting the GIL back from another thread.


@inline
def _write_only_eos(heap: Words, out: Words) -> None:
    eos = tables_of(heap).eos
    for i in range(len(out)):
        out[i] = 0
    for i in range(len(eos)):
        set_bit(out, 0, eos[i])


@subroutine
def _visit_nodes(heap: Words, draft: Longs, rows: Rows, moments: Words) -> int:
    root, n_nodes = heap[CURRENT], len(moments)
    status = write_mask(heap, row_of(rows, 0))
    for node in range(n_nodes):
        if status != OK:
            break
        parent, moments[node] = draft[n_nodes + node], 0
        start = root if parent < 0 else moments[parent]
        if start:
            heap[CURRENT] = start
            status = take_token(heap, draft[node])
        if start and status == OK:
            moments[node] = heap[CURRENT]
            status = write_mask(heap, row_of(rows, node + 1))
        elif status <= records.OUT_OF_RANGE:
            status = OK
            _write_only_eos(heap, row_of(rows, node + 1))
    return status


@entry
def fill_draft(array: Object, draft: int, bitmask: Object, result: Object) -> int:
    """Fill a row for the guide, and then one for each node. Return a status.

    `draft` is the address of the nodes' tokens and then their parents, as int64. A parent is an
    earlier node, or -1. `result` has a word for each node, which becomes 0 if the node is illegal.
    """
    heap, moments, rows = words_of(array), words_of(result), objects.rows_of(bitmask)
    if heap[CLAIMED]:
        return records.BUSY
    root, top, python_thread = heap[CURRENT], heap[TOP], 0
    if len(moments) >= _LEAST_WITHOUT_GIL:
        heap[CLAIMED] = 1
        python_thread = objects.PyEval_SaveThread()
    status = _visit_nodes(heap, longs_at(draft, 2 * len(moments)), rows, moments)
    heap[CURRENT], heap[TOP] = root, top
    if python_thread:
        objects.PyEval_RestoreThread(python_thread)
        heap[CLAIMED] = 0
    return status
