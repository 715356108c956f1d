"""The kernel that fills the masks of a speculative draft, which is a chain or a tree of tokens.

An arena only grows at its top, so the checkpoints of all the nodes can lie in it side by side.
Going from one branch to another is just making another checkpoint the current one.
"""

from fsm_guide.native import objects
from fsm_guide.native.bits import set_bit
from fsm_guide.native.kernel import Bytes, Longs, Object, Words, entry, inline, subroutine
from fsm_guide.native.objects import NO_INT, Rows, int_of, items_of, none_object, row_of, words_of
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.advance import take_token
from fsm_guide.runtime.kernels.arena import tables_of
from fsm_guide.runtime.kernels.fill import write_mask
from fsm_guide.runtime.kernels.records import CLAIMED, CURRENT, MISFIT, OK, TOP

_LEAST_WITHOUT_GIL = 8  # Nodes. Fewer take less time than getting the GIL back from another thread.
# A node, whose checkpoint is 0 if it is illegal. The first stands for the text so far.
_TOKEN, _PARENT, _CHECKPOINT, _NODE_SIZE = range(4)


@inline
def _write_only_eos(arena: Words, out: Words) -> None:
    eos = tables_of(arena).eos
    for i in range(len(out)):
        out[i] = 0
    for i in range(len(eos)):
        set_bit(out, 0, eos[i])


@inline
def _copy_draft(arena: Words, tokens: Longs, parents: Object) -> int:
    """Write the nodes at the arena's top, out of other threads' reach. Return a status."""
    if parents != none_object() and len(items_of(parents)) != len(tokens):
        return MISFIT
    if records.is_full(arena, _NODE_SIZE * (len(tokens) + 1)):
        return records.FULL
    root = records.allocate(arena, _NODE_SIZE)
    arena[root + _CHECKPOINT] = arena[CURRENT]
    for i in range(len(tokens)):
        token, node = int_of(tokens[i]), records.allocate(arena, _NODE_SIZE)
        parent = i - 1 if parents == none_object() else int_of(items_of(parents)[i])
        if token == NO_INT or not -1 <= parent < i:
            return MISFIT
        arena[node + _TOKEN] = token if 0 <= token < 2**31 else -1
        arena[node + _PARENT] = root + _NODE_SIZE * (parent + 1)
    return OK


@subroutine
def _visit_nodes(arena: Words, root: int, rows: Rows, first: int, is_legal: Bytes) -> int:
    status = write_mask(arena, row_of(rows, first))
    for i in range(len(is_legal)):
        if status != OK:
            break
        node, out = root + _NODE_SIZE * (i + 1), row_of(rows, first + i + 1)
        start, arena[node + _CHECKPOINT] = arena[arena[node + _PARENT] + _CHECKPOINT], 0
        if start:
            arena[CURRENT] = start
            status = take_token(arena, arena[node + _TOKEN])
        is_legal[i] = start != 0 and status == OK
        if is_legal[i]:
            arena[node + _CHECKPOINT] = arena[CURRENT]
            status = write_mask(arena, out)
        elif status <= records.OUT_OF_RANGE:
            status = OK
            _write_only_eos(arena, out)
    return status


@entry
def fill_draft(
    array: Object, token_ids: Object, parents: Object, bitmask: Object, row: Object, result: Object
) -> int:
    """Do as `Guide.fill_draft` does, and return a status. `result` has a byte for each node.

    `token_ids` must be a list, and `parents` a list or None. Any other bad argument is a MISFIT.
    """
    arena, tokens, is_legal = words_of(array), items_of(token_ids), objects.bytes_of(result)
    rows, first = objects.writable_words(bitmask), int_of(row)
    if len(is_legal) != len(tokens) or not 0 <= first < rows.height - len(tokens):
        return MISFIT
    if arena[CLAIMED]:
        return records.BUSY
    now, top, python_thread = arena[CURRENT], arena[TOP], 0
    status = _copy_draft(arena, tokens, parents)
    if status == OK:
        if len(tokens) >= _LEAST_WITHOUT_GIL:
            arena[CLAIMED] = 1
            python_thread = objects.PyEval_SaveThread()
        status = _visit_nodes(arena, top, rows, first, is_legal)
    arena[CURRENT], arena[TOP] = now, top
    if python_thread:
        objects.PyEval_RestoreThread(python_thread)
        arena[CLAIMED] = 0
    return status
