"""What kernels are written with. A module that imports this one is a *kernel module*.

A kernel is a Python function over integers and tables, which numba compiles to machine code in
another process. Its annotations are its signature. It allocates nothing and checks no bounds,
unless NUMBA_BOUNDSCHECK=1 is set. A kernel module imports only other kernel modules, since the
machine code is stored under a digest of those. Kernels do without `:=`, which numba misreads.
"""

import functools
import sys
import typing
from array import array
from collections.abc import Callable
from typing import Any, ClassVar, Literal, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from fsm_guide.native import library

_Function = TypeVar("_Function", bound=Callable[..., Any])
Role = Literal["inline", "subroutine", "entry", "long entry", "primitive", "external"]

Object = Any  # A Python object. Inside a kernel, this is its address.


class Table(Protocol):
    """Integers in a row, indexed from 0. Whatever their width, a kernel reads them as int64."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...
    def __setitem__(self, index: int, value: Any, /) -> None: ...


class Bytes(Table, Protocol):
    """A table of uint8."""

    def __getitem__(self, index: int, /) -> int: ...


class Halves(Table, Protocol):
    """A table of int16."""

    def __getitem__(self, index: int, /) -> int: ...


class Words(Table, Protocol):
    """A table of int32."""

    def __getitem__(self, index: int, /) -> int: ...


class Longs(Table, Protocol):
    """A table of int64."""

    def __getitem__(self, index: int, /) -> int: ...


ITEM_SIZES: dict[Any, int] = {Bytes: 1, Halves: 2, Words: 4, Longs: 8}
ROLES: dict[Callable[..., Any], Role] = {}  # Every function that has been declared.


def inline(function: _Function) -> _Function:
    """Declare a small helper of kernels, which is compiled into each caller."""
    ROLES[function] = "inline"
    return function


def subroutine(function: _Function) -> _Function:
    """Declare a helper of kernels."""
    ROLES[function] = "subroutine"
    return function


def entry(function: _Function) -> _Function:
    """Declare a kernel that Python calls, with ints, objects and directories. It keeps the GIL."""
    return _loaded_on_first_call(function, "entry")


def long_entry(function: _Function) -> _Function:
    """Like `entry`, but it releases the GIL, and so must change no Python object."""
    return _loaded_on_first_call(function, "long entry")


def external(function: _Function) -> _Function:
    """Declare a symbol of `library.SYMBOLS`: a function of Python's, or an object's address."""
    ROLES[function] = "external"
    return function


def primitive(function: _Function) -> _Function:
    """Declare what `lowering.py` has instructions for."""
    ROLES[function] = "primitive"
    return function


def _loaded_on_first_call(function: _Function, role: Role) -> _Function:
    """The machine code replaces this stub in its module: `module.name()` is the fastest call."""
    ROLES[function] = role
    module, name = sys.modules[function.__module__], function.__name__

    @functools.wraps(function)
    def stub(*arguments: Any) -> Any:
        if getattr(module, name) is stub:
            setattr(module, name, library.function(module.__name__, name))
        return getattr(module, name)(*arguments)

    return cast(_Function, stub)


@primitive
def bytes_at(address: int, length: int) -> Bytes:
    """Return the table that lies at an address. The next three do the same."""
    raise NotImplementedError


@primitive
def halves_at(address: int, length: int) -> Halves:
    raise NotImplementedError


@primitive
def words_at(address: int, length: int) -> Words:
    raise NotImplementedError


@primitive
def longs_at(address: int, length: int) -> Longs:
    raise NotImplementedError


@primitive
def popcount(bits: int) -> int:
    """Return how many bits are set."""
    return bits.bit_count()


@primitive
def copy_words(source: Words, start: int, target: Words, at: int, n: int) -> None:
    """Copy `n` words between ranges that do not overlap, by the C library's memcpy."""
    for i in range(n):
        target[at + i] = source[start + i]


OBJECT_HEADER = object.__basicsize__  # A Python object's own fields follow it.
# Those of `PyArrayObject`, in steps of eight bytes.
DATA, N_AXES, SHAPE, STRIDES, _BASE, DTYPE, FLAGS, N_ARRAY_FIELDS = range(8)
_C_CONTIGUOUS = 1


@entry
def address_of(table: Object) -> int:
    """Return where the items of a numpy array start."""
    return longs_at(table + OBJECT_HEADER, N_ARRAY_FIELDS)[DATA]


@entry
def _enter(address: int, table: Object) -> bool:
    """Write an array's address and size into two cells, unless it is not contiguous."""
    fields, cells = longs_at(table + OBJECT_HEADER, N_ARRAY_FIELDS), longs_at(address, 2)
    if not fields[FLAGS] & _C_CONTIGUOUS:
        return False
    shape = longs_at(fields[SHAPE], fields[N_AXES] & 255)
    cells[0], cells[1] = fields[DATA], 1
    for axis in range(len(shape)):
        cells[1] *= shape[axis]
    return True


class KernelArgs:
    """Named tables and integers, which a kernel takes as one argument and uses as attributes.

    A subclass lists them as annotations. Python gives a table a contiguous numpy array, which the
    instance keeps alive. Tables start empty, and integers as 0.
    """

    fields: ClassVar[dict[str, tuple[int, Any]]]  # By name: its first cell, and its type.

    def __init_subclass__(cls) -> None:
        kinds = [item for item in typing.get_type_hints(cls).items() if item[0] != "fields"]
        cls.fields = {name: (2 * i, kind) for i, (name, kind) in enumerate(kinds)}
        for name, (cell, kind) in cls.fields.items():
            setattr(cls, name, _field(name, cell, ITEM_SIZES.get(kind)))

    def __init__(self, **values: Any) -> None:
        self._arrays: dict[str, NDArray[Any]] = {}  # By table: the array that it is, or lies in.
        self._cells = array("q", bytes(16 * len(self.fields)))  # An address and a length each.
        self.address = self._cells.buffer_info()[0]
        for name, value in values.items():
            setattr(self, name, value)

    def table(self, name: str) -> NDArray[Any]:
        """Return a table as an array."""
        cell, whole = self.fields[name][0], self._arrays[name]
        if (length := self._cells[cell + 1]) == whole.size:
            return whole
        start = (self._cells[cell] - address_of(whole)) // whole.itemsize
        return whole[start : start + length]

    def scratch(self, **lengths: int) -> None:
        """Give some tables of words new memory, with no defined contents."""
        self._share_out(np.empty(sum(lengths.values()), np.int32), lengths)

    def zeros(self, **lengths: int) -> None:
        """Give some tables of words new memory, filled with zeros."""
        self._share_out(np.zeros(sum(lengths.values()), np.int32), lengths)

    def _share_out(self, words: NDArray[np.int32], lengths: dict[str, int]) -> None:
        cells, fields, arrays, address = self._cells, self.fields, self._arrays, address_of(words)
        for name, length in lengths.items():
            cell, kind = fields[name]
            if kind is not Words or length < 0:
                raise TypeError(f"{name} must be a table of words, with a length")
            cells[cell], cells[cell + 1], arrays[name] = address, length, words
            address += 4 * length


def _field(name: str, cell: int, item_size: int | None) -> property:
    def set_table(self: KernelArgs, table: NDArray[Any]) -> None:
        if type(table) is not np.ndarray or table.itemsize != item_size:
            raise TypeError(f"{name} must be a numpy array of {item_size}-byte items")
        if not _enter(self.address + 8 * cell, table):
            raise TypeError(f"{name} must be contiguous")
        self._arrays[name] = table

    def set_integer(self: KernelArgs, value: int) -> None:
        self._cells[cell] = value

    if item_size:
        return property(lambda self: self.table(name), set_table)
    return property(lambda self: self._cells[cell], set_integer)
