"""Finding the engine that has called a hook, where the hook's arguments say too little."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any


def variables_in(module: str) -> Iterator[Mapping[str, Any]]:
    """Yield the local variables of each function of a module that is running, innermost first."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__") == module:
            yield frame.f_locals
