"""Many guides in one kernel call. From eight rows on, it runs without the GIL."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fsm_guide.errors import BitmaskError, FsmGuideError, UsageError
from fsm_guide.runtime.bitmask import writable_rows
from fsm_guide.runtime.guide import Guide
from fsm_guide.runtime.kernels import batch


def fill_bitmasks(guides: Iterable[Guide | None], bitmask: Any) -> None:
    """Fill row i of `bitmask` from `guides[i]`; None allows every token. Later rows are kept."""
    listed, heaps = _with_heaps(guides)
    if (row := batch.fill_each(heaps, bitmask, 0)) < 0:
        bitmask = writable_rows(bitmask, 0)
        if (row := batch.fill_each(heaps, bitmask, 0)) < 0:
            problem = f"the bitmask has {len(bitmask)} rows, but there are {len(listed)} guides"
            raise BitmaskError(problem)
    while row < len(listed):
        listed[row].fill_bitmask(bitmask, row)
        row = batch.fill_each(heaps, bitmask, row + 1)


def advance_guides(guides: Iterable[Guide | None], token_ids: Any) -> None:
    """Let `guides[i]` take `token_ids[i]`; None takes anything. If one raises, none has moved."""
    listed, heaps = _with_heaps(guides)
    given = token_ids.tolist() if hasattr(token_ids, "tolist") else token_ids
    tokens = given[:] if type(given) is list else []
    if (row := batch.advance_each(heaps, tokens, 0)) < 0 or not tokens:
        given = np.asarray(given)
        if given.shape != (len(listed),) or (listed and given.dtype.kind not in "iu"):
            raise UsageError(f"token_ids must be {len(listed)} integers, one for each guide")
        tokens = [token if 0 <= token < 2**31 else 2**31 for token in given.tolist()]
        row = batch.advance_each(heaps, tokens, 0)
    while row < len(listed):
        try:
            listed[row].advance(int(given[row]))
        except FsmGuideError as error:
            for moved in filter(None, listed[:row]):
                moved.rollback(1)
            raise type(error)(f"row {row}: {error}") from None
        row = batch.advance_each(heaps, tokens, row + 1)


def _with_heaps(guides: Any) -> tuple[list[Any], list[Any]]:
    """Return the guides in a list of our own, and their items for `kernels/batch.py`."""
    try:
        each = iter(guides)
    except TypeError:
        kind = type(guides).__name__
        raise UsageError(f"guides is a {kind}, but must be a list of guides") from None
    listed = [*each]
    heaps: list[Any] = []
    for guide in listed:
        if type(guide) is Guide:
            heaps.append(guide._heap)
        elif guide is None or isinstance(guide, Guide):
            heaps.append(guide is None)
        else:
            kind = type(guide).__name__
            raise UsageError(f"guides[{len(heaps)}] is a {kind}, but must be a Guide or None")
    return listed, heaps
