"""Small automata, kept from one compile to the next.

Constraints differ, but their patterns, their numeric ranges and the forms of their rules recur.
What is kept is never changed, and is what would be built again, so no index depends on what was
compiled before it.
"""

import operator
import sys
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import cachetools
import numpy as np

from fsm_guide._util.processes import fork_guard
from fsm_guide.limits import Quota
from fsm_guide.regex.dfa import CharDfa, SparseDfa

_T = TypeVar("_T")

_MAX_BYTES = 8 * 2**20
_MAX_ENTRY_BYTES = _MAX_BYTES // 32
_OVERHEAD = 128  # Of any Python object, roughly.
_SCALARS = frozenset({str, bytes, int, float, bool, type(None)})
# Each result with its size. The oldest go first, so a read changes nothing and needs no lock.
_MEMO = cachetools.FIFOCache[Hashable, tuple[Any, int]](_MAX_BYTES, operator.itemgetter(1))


def remembered(build: Callable[..., _T], arguments: tuple[Any, ...], quota: Quota) -> _T:
    """Return `build(*arguments, quota)`, which must be the same for equal arguments."""
    key = (build, arguments, quota.limits)
    try:
        result: _T = _MEMO[key][0]
        return result
    except KeyError:
        pass
    result = build(*arguments, quota)
    if (nbytes := _nbytes(arguments) + _nbytes(result)) <= _MAX_ENTRY_BYTES:
        with fork_guard():
            _MEMO[key] = result, nbytes
    return result


def _nbytes(value: Any) -> int:
    """Return about how much memory a scalar, a dataclass of arrays or a tuple of those holds."""
    if type(value) is CharDfa:
        tables = value.starts.nbytes + value.classes.nbytes + value.targets.nbytes
        return 5 * _OVERHEAD + tables + value.accepting.nbytes
    if isinstance(value, (tuple, frozenset)):
        is_flat = _SCALARS.issuperset(map(type, value))
        return sum(map(sys.getsizeof if is_flat else _nbytes, value), _OVERHEAD)
    if type(value) is SparseDfa:
        return value.nbytes
    fields = map(value.__getattribute__, getattr(value, "__dataclass_fields__", ()))
    return sys.getsizeof(value) + sum(
        [_OVERHEAD + field.nbytes for field in fields if type(field) is np.ndarray]
    )
