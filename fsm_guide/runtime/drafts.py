"""Speculative drafts: checking their shape, and walking them for a guide with a budget."""

from array import array
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fsm_guide.errors import UsageError
from fsm_guide.native import Int32s
from fsm_guide.runtime.bitmask import allow_only


class _Guide(Protocol):
    def fill_bitmask(self, bitmask: Any, row: int = 0) -> None: ...
    def rollback(self, n: int = 1) -> None: ...


def checked_draft(token_ids: Any, parents: Any) -> tuple[list[int], list[int]]:
    """Return a draft's tokens and their parents, as plain ints. Without parents, it is a chain."""
    tokens = _integers(token_ids, "token_ids")
    if parents is None:
        return tokens, list(range(-1, len(tokens) - 1))
    above = _integers(parents, "parents")
    if len(above) != len(tokens):
        raise UsageError(f"there are {len(tokens)} token_ids, but {len(above)} parents")
    for node, parent in enumerate(above):
        if not -1 <= parent < node:
            raise UsageError(
                f"parents[{node}] is {parent}, but must be the position of an earlier node, or -1 "
                "for a token that would come next."
            )
    return tokens, above


def _integers(values: Any, name: str) -> list[int]:
    try:
        return array("q", values.tolist() if hasattr(values, "tolist") else [*values]).tolist()
    except (TypeError, OverflowError):
        raise UsageError(f"{name} must be a flat list of integers, one for each node") from None


def walk_draft(
    guide: _Guide,
    attempt: Callable[[int], int],
    tokens: Sequence[int],
    parents: Sequence[int],
    rows: Int32s,
    eos_token_ids: Sequence[int],
) -> NDArray[np.bool_]:
    """Do what `kernels/drafts.py` does, depth first. `attempt` takes a token and returns 0."""
    children: dict[int, list[int]] = {}
    for node, parent in enumerate(parents):
        children.setdefault(parent, []).append(node)
    is_legal, depth = np.zeros(len(tokens), np.bool_), 0
    waiting = [(node, 0) for node in children.get(-1, ())]
    guide.fill_bitmask(rows, 0)
    try:
        while waiting:
            node, level = waiting.pop()
            guide.rollback(depth - level)
            depth = level
            if not attempt(tokens[node]):
                is_legal[node], depth = True, depth + 1
                guide.fill_bitmask(rows, node + 1)
                waiting += [(child, depth) for child in children.get(node, ())]
    finally:
        guide.rollback(depth)
    for node in np.flatnonzero(~is_legal).tolist():
        allow_only(rows[node + 1], eos_token_ids)
    return is_legal
