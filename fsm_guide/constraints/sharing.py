"""Refuses data that is small in memory and enormous as text, because its parts are shared."""

from collections.abc import Mapping, Sequence
from typing import Any

from fsm_guide.errors import LimitError

MAX_REPEATED_BYTES = 2**26  # Four times the default of max_input_bytes, which only a compile knows.
_SHORT = 64  # A string of this length is not worth remembering.


def check_sharing(data: object, what: str, pointer: str | None = None) -> None:
    """Raise `LimitError` if writing `data` out would repeat more than MAX_REPEATED_BYTES."""
    sizes: dict[int, tuple[int, object]] = {}  # By id. Holding the part keeps its id its own.
    repeated = 0

    def size_of(part: Any) -> int:
        nonlocal repeated
        if id(part) in sizes:
            repeated += sizes[id(part)][0]
            if repeated > MAX_REPEATED_BYTES:
                raise LimitError(
                    f"{what} uses the same objects in so many places that, written out, it passes "
                    "the limit max_input_bytes. Put each shared schema in $defs, and use $ref.",
                    pointer,
                )
            return sizes[id(part)][0]
        members: Sequence[Any] = ()
        if isinstance(part, (list, tuple)):
            size, members = 2, part
        elif isinstance(part, (dict, Mapping)):  # The first is quicker to test for.
            size, members = 2, (*part, *part.values())
        else:
            size = len(part) if isinstance(part, (str, bytes)) else 1
        for member in members:
            kind = type(member)
            if kind is str and len(member) < _SHORT:
                size += len(member) + 3
            else:
                size += 1 if kind is bool or kind is int else size_of(member)
        if members or size >= _SHORT:
            sizes[id(part)] = size, part
        return size

    try:
        size_of(data)
    except RecursionError:
        problem = "holds itself, or nests too deeply to be read (max_depth). Use $ref."
        raise LimitError(f"{what} {problem}", pointer) from None
