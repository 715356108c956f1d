"""Finding the engine that has called a hook, where the hook's arguments say too little."""

import inspect
from collections.abc import Mapping
from typing import Any


def calling_method(owner: type) -> Mapping[str, Any] | None:
    """Return the local variables of the innermost running method of an `owner`, or None."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_varnames[:1] == ("self",):
            if isinstance(frame.f_locals.get("self"), owner):
                return frame.f_locals
    return None
