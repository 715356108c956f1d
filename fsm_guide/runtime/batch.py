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
    listed = [*guides] if type(guides) is list else _listed(guides)
    if (row := batch.fill_each(listed, Guide, bitmask, 0)) < 0:
        bitmask = writable_rows(bitmask, 0)
        if (row := batch.fill_each(listed, Guide, bitmask, 0)) < 0:
            problem = f"the bitmask has {len(bitmask)} rows, but there are {len(listed)} guides"
            raise BitmaskError(problem)
    while row < len(listed):
        _guide_at(listed, row).fill_bitmask(bitmask, row)
        row = batch.fill_each(listed, Guide, bitmask, row + 1)


def advance_guides(guides: Iterable[Guide | None], token_ids: Any) -> None:
    """Let `guides[i]` take `token_ids[i]`; None takes anything. If one raises, none has moved."""
    listed = [*guides] if type(guides) is list else _listed(guides)
    if type(token_ids) is not list and hasattr(token_ids, "tolist"):
        token_ids = token_ids.tolist()
    tokens = [*token_ids] if type(token_ids) is list else []
    if not tokens or (row := batch.advance_each(listed, Guide, tokens, 0)) < 0:
        token_ids = np.asarray(token_ids)
        if token_ids.shape != (len(listed),) or (listed and token_ids.dtype.kind not in "iu"):
            raise UsageError(f"token_ids must be {len(listed)} integers, one for each guide")
        tokens = [token if 0 <= token < 2**31 else 2**31 for token in token_ids.tolist()]
        row = batch.advance_each(listed, Guide, tokens, 0)
    while row < len(listed):
        try:
            _guide_at(listed, row).advance(int(token_ids[row]))
        except FsmGuideError as error:
            for moved in filter(None, listed[:row]):
                moved.rollback(1)
            raise type(error)(f"row {row}: {error}") from None
        row = batch.advance_each(listed, Guide, tokens, row + 1)


def _listed(guides: Any) -> list[Any]:
    if not isinstance(guides, Iterable):
        raise UsageError(f"guides is a {type(guides).__name__}, but must be a list of guides")
    return list(guides)


def _guide_at(guides: list[Any], row: int) -> Guide:
    if not isinstance(guide := guides[row], Guide):
        raise UsageError(f"guides[{row}] is a {type(guide).__name__}, but must be a Guide or None")
    return guide
