"""Short names for bytes."""

import itertools
from collections.abc import Iterable, Iterator

_IN_CLASS = {ord(char): "\\" + char for char in "\\[]^-"} | {9: r"\t", 10: r"\n", 13: r"\r"}


def quoted(data: bytes) -> str:
    """Write whole characters as a Python string, and anything else as bytes."""
    try:
        return repr(data.decode())
    except UnicodeDecodeError:
        return repr(data)


def byte_class(members: Iterable[int]) -> str:
    """Write a set of bytes as in a regex."""
    ordered = sorted(members)
    if len(ordered) == 1:
        return quoted(bytes(ordered))
    return "[" + "".join("-".join(map(_member, ends)) for ends in runs(ordered)) + "]"


def runs(ordered: Iterable[int]) -> Iterator[tuple[int, ...]]:
    """Yield the two ends of each run of three or more, and every other number alone."""
    for _, group in itertools.groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]):
        run = [number for _, number in group]
        yield from zip(run) if len(run) < 3 else [(run[0], run[-1])]


def _member(byte: int) -> str:
    return _IN_CLASS.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\x{byte:02x}")
