"""Checks of the arguments that users pass."""

import operator
from typing import Any

from fsm_guide.errors import UsageError


def as_index(value: Any) -> int:
    """Return a token's id or a row's number as an int that fits a kernel's argument, or -1."""
    try:
        number = operator.index(value)
    except TypeError:
        return -1
    return number if 0 <= number < 2**31 and not isinstance(value, bool) else -1


def whole_number(value: Any, name: str, least: int = 0) -> int:
    """Return the argument `name` as an int, or raise `UsageError`."""
    try:
        if not isinstance(value, bool) and (number := operator.index(value)) >= least:
            return number
    except TypeError:
        pass
    raise UsageError(f"{name} is {value!r}, but must be an integer of at least {least}")
