"""Raw memory for kernels.

Passing an array to a kernel costs 50 ns and seven machine words, so kernels take one
*directory* instead, which lists the address and length of each table, and index the tables
through bare pointers. Under NUMBA_BOUNDSCHECK=1 the pointers become arrays, and every access
is checked.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

import numba
import numpy as np
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from fsm_guide.jit import inline

Int32s = NDArray[np.int32]


class Words(Protocol):
    """A pointer inside a kernel: it can be indexed from 0, and has no length."""

    def __getitem__(self, index: int, /) -> int: ...
    def __setitem__(self, index: int, value: int, /) -> None: ...


class Directory:
    """Numbered tables, which it keeps alive for as long as their addresses are listed."""

    def __init__(self, tables: Sequence[NDArray[Any]]) -> None:
        self.tables = list(tables)
        self.entries = np.array([n for t in tables for n in (address(t), t.size)], np.int64)

    def __setitem__(self, slot: int, table: NDArray[Any]) -> None:
        self.tables[slot] = table
        self.entries[2 * slot] = address(table)
        self.entries[2 * slot + 1] = table.size


def address(array: NDArray[Any]) -> int:
    return int(array.ctypes.data)


def _pointer_cast(element: Any) -> Callable[[int], Any]:
    def typer(_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(value), generate

    return cast(Callable[[int], Any], intrinsic(typer))


def _viewer(element: Any) -> Callable[[int, int], Words]:
    to_pointer = _pointer_cast(element)
    if numba.config.BOUNDSCHECK:
        return inline(lambda where, length: numba.carray(to_pointer(where), length))
    return inline(lambda where, length: to_pointer(where))


bytes_at = _viewer(types.uint8)
words_at = _viewer(types.int32)
longs_at = _viewer(types.int64)


@inline
def words_of(array: Any) -> Words:
    return words_at(array.ctypes.data, array.size)


@inline
def longs_of(array: Any) -> Words:
    return longs_at(array.ctypes.data, array.size)


@inline
def table(directory: Words, slot: int) -> Words:
    return words_at(directory[2 * slot], directory[2 * slot + 1])


@inline
def byte_table(directory: Words, slot: int) -> Words:
    return bytes_at(directory[2 * slot], directory[2 * slot + 1])


@inline
def long_table(directory: Words, slot: int) -> Words:
    return longs_at(directory[2 * slot], directory[2 * slot + 1])


@inline
def length_of(directory: Words, slot: int) -> int:
    return directory[2 * slot + 1]


def _type_popcount(_context: Any, _value: Any) -> Any:
    return types.int64(types.int64), lambda _context, builder, _, args: builder.ctpop(args[0])


popcount = cast(Callable[[int], int], intrinsic(_type_popcount))


@inline
def get_bit(words: Words, start: int, bit: int) -> int:
    return (words[start + (bit >> 5)] >> (bit & 31)) & 1


@inline
def set_bit(words: Words, start: int, bit: int) -> None:
    words[start + (bit >> 5)] |= 1 << (bit & 31)


@inline
def flip_bit(words: Words, start: int, bit: int) -> None:
    words[start + (bit >> 5)] ^= 1 << (bit & 31)


@inline
def mix(digest: int, value: int) -> int:
    """Fold `value` into a 64-bit hash."""
    digest = (digest ^ value) * -0x61C8864680B583EB
    return digest ^ ((digest >> 32) & 0xFFFFFFFF)


@inline
def find_equal(slots: Words, n_slots: int, words: Words, start: int, n: int) -> int:
    """Return the slot that lists a run equal to `words[start : start + n]`, else a free one.

    `slots` is an open-addressed table of starts (0: free), never full, whose size is a power
    of two. A run must begin with a word that fixes its length.
    """
    digest = 0
    for i in range(n):
        digest = digest * 0x01000193 + words[start + i]
    slot = mix(digest, n) & (n_slots - 1)
    while slots[slot]:
        other = slots[slot]
        i = 0
        while i < n and words[other + i] == words[start + i]:
            i += 1
        if i == n:
            break
        slot = (slot + 1) & (n_slots - 1)
    return slot
