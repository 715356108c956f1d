"""Small automata, kept from one compile to the next.

Schemas differ, but their patterns and numeric ranges recur. What is kept is immutable, and is
what would be built again, so no index depends on what was compiled before it.
"""

import dataclasses
import sys
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from fsm_guide.limits import Allowance

_T = TypeVar("_T")

_MAX_BYTES = 8 * 2**20
_MAX_ENTRY_BYTES = _MAX_BYTES // 32
_OVERHEAD = 128  # Of any Python object, roughly.


class _Memo:
    """Starts afresh when it is full. Threads that race can only repeat some work."""

    def __init__(self) -> None:
        self.results: dict[Hashable, Any] = {}
        self.nbytes = 0

    def keep(self, key: Hashable, result: object, nbytes: int) -> None:
        if self.nbytes + nbytes > _MAX_BYTES:
            self.results, self.nbytes = {}, 0
        self.results[key] = result
        self.nbytes += nbytes


_MEMO = _Memo()


def remembered(build: Callable[..., _T], arguments: tuple[Any, ...], allowance: Allowance) -> _T:
    """Return `build(*arguments, allowance)`, which must be the same for equal arguments."""
    key = (build, arguments, allowance.limits)
    result: _T | None = _MEMO.results.get(key)
    if result is None:
        result = build(*arguments, allowance)
        if (nbytes := _nbytes((arguments, result))) <= _MAX_ENTRY_BYTES:
            _MEMO.keep(key, result, nbytes)
    return result


def _nbytes(value: Any) -> int:
    """Return about how much memory `value` keeps alive."""
    if isinstance(value, tuple) and set(map(type, value)) <= {str, int}:
        return sum(map(sys.getsizeof, value), _OVERHEAD)
    if isinstance(value, np.ndarray):
        return _OVERHEAD + (value.base if isinstance(value.base, np.ndarray) else value).nbytes
    if isinstance(value, tuple | frozenset):
        return sum(map(_nbytes, value), _OVERHEAD)
    if dataclasses.is_dataclass(value):
        return _nbytes(tuple([getattr(value, name) for name in value.__dataclass_fields__]))
    return sys.getsizeof(value)
