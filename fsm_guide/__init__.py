"""Constrained decoding by table lookup."""

import functools as _functools
import typing as _typing

from fsm_guide import errors  # noqa: F401
from fsm_guide._util.processes import fork_guard as _fork_guard


@_functools.cache
def _stub() -> _typing.Any:
    """Return the `__getattr__`, `__dir__` and `__all__` that `__init__.pyi` calls for."""
    with _fork_guard():
        from lazy_loader import attach_stub

        return attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    """Import each name on first use, so that a process loads only what it calls."""
    with _fork_guard():
        load, _, names = _stub()
        return globals().setdefault(name, names if name == "__all__" else load(name))


def __dir__() -> list[str]:
    return [*_stub()[2]]
