"""Many guides in one kernel call, which runs without the GIL."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fsm_guide.errors import BitmaskError, FsmGuideError, UsageError
from fsm_guide.memory import address
from fsm_guide.runtime.advance import advance_each
from fsm_guide.runtime.bitmask import writable_rows
from fsm_guide.runtime.fill import fill_each
from fsm_guide.runtime.guide import Guide


def fill_bitmasks(guides: Iterable[Guide | None], bitmask: Any) -> None:
    """Fill row i of `bitmask` from `guides[i]`; None allows every token. Later rows are kept."""
    guides = _listed(guides)
    rows = writable_rows(bitmask, 0)
    if len(rows) < len(guides):
        raise BitmaskError(f"the bitmask has {len(rows)} rows, but there are {len(guides)} guides")
    addresses, others = _addresses(guides)
    statuses = np.empty(len(guides), np.int32)
    if fill_each(addresses, address(rows), rows.strides[0], rows.shape[1], statuses):
        others += np.flatnonzero(statuses).tolist()
    for row in others:
        guides[row].fill_bitmask(rows, row)


def advance_guides(guides: Iterable[Guide | None], token_ids: Any) -> None:
    """Let `guides[i]` take `token_ids[i]`; None takes anything. If one raises, none has moved."""
    guides = _listed(guides)
    tokens = np.asarray(token_ids.tolist() if hasattr(token_ids, "tolist") else token_ids)
    if tokens.shape != (len(guides),) or (guides and tokens.dtype.kind not in "iu"):
        raise UsageError(f"token_ids must be {len(guides)} integers, one for each guide")
    addresses, others = _addresses(guides)
    statuses = np.empty(len(guides), np.int32)
    if advance_each(addresses, tokens.astype(np.int64, copy=False), statuses):
        others += np.flatnonzero(statuses).tolist()
    for i, row in enumerate(others):
        try:
            guides[row].advance(int(tokens[row]))
        except FsmGuideError as error:
            for moved in set(range(len(guides))) - set(others[i:]):
                if guides[moved] is not None:
                    guides[moved].rollback(1)
            raise type(error)(f"row {row}: {error}") from None


def _listed(guides: Any) -> list[Any]:
    if not isinstance(guides, Iterable):
        raise UsageError(f"guides is a {type(guides).__name__}, but must be a list of guides")
    return list(guides)


def _addresses(guides: Sequence[Any]) -> tuple[NDArray[np.int64], list[int]]:
    """Return the heaps of plain guides, with 0 for the rest, and the rows of other guides."""
    addresses = [guide._address if type(guide) is Guide else 0 for guide in guides]
    others = []
    if 0 in addresses:
        others = [i for i, guide in enumerate(guides) if not addresses[i] and guide is not None]
    for row in others:
        if not isinstance(guides[row], Guide):
            kind = type(guides[row]).__name__
            raise UsageError(f"guides[{row}] is a {kind}, but must be a Guide or None")
    return np.array(addresses, np.int64), others
