"""Changing a part of an engine that offers no hook. A part that has moved stops the start."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a method with `wrapper(original, self, ...)`, which must take the same arguments."""
    original = getattr(owner, name)
    check_arguments(original, functools.partial(wrapper, original))
    setattr(owner, name, functools.wraps(original)(lambda *a, **k: wrapper(original, *a, **k)))


def check_arguments(theirs: Callable[..., Any], ours: Callable[..., Any]) -> None:
    """Raise `TypeError` unless two methods name the same arguments after `self`."""
    first, second = (list(inspect.signature(each).parameters)[1:] for each in (theirs, ours))
    if first != second:
        raise TypeError(f"{theirs.__qualname__} has other arguments")


def check_uses(function: Callable[..., Any], *names: str) -> None:
    """Raise `TypeError` unless a function's code still mentions the parts that we replace."""
    for name in names:
        if name not in inspect.unwrap(function).__code__.co_names:
            raise TypeError(f"{function.__qualname__} does not use {name}")
