"""Constrained decoding by table lookup."""

from lazy_loader import attach_stub as _attach_stub

from fsm_guide import errors  # noqa: F401
from fsm_guide._util.processes import fork_guard as _fork_guard

# Each name of `__init__.pyi` is imported on first use, so that a process loads only what it calls.
_import, __dir__, __all__ = _attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    with _fork_guard():
        return globals().setdefault(name, _import(name))
