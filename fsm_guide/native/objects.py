"""Python's and numpy's objects as a kernel sees them, for calls too short to unpack in Python.

The offsets are those of `PyListObject` and `PyArrayObject`, which are part of the two ABIs.
"""

from typing import NamedTuple

from fsm_guide.native.kernel import (
    DATA,
    DTYPE,
    FLAGS,
    N_ARRAY_FIELDS,
    N_AXES,
    OBJECT_HEADER,
    SHAPE,
    STRIDES,
    Bytes,
    Longs,
    Object,
    Words,
    bytes_at,
    external,
    inline,
    longs_at,
    words_at,
)

# The fields after a list's header, in steps of eight bytes.
_N_ITEMS, _ITEMS = range(2)
_ALIGNED_AND_WRITABLE = 0x0500
NO_INT = -(2**62)


@external
def int_type() -> Object: ...
@external
def ndarray_type() -> Object: ...
@external
def int32_dtype() -> Object: ...
@external
def none_object() -> Object: ...
@external
def PyLong_AsLongLong(value: Object) -> Object: ...
@external
def PyErr_Occurred() -> Object: ...
@external
def PyErr_Clear() -> None: ...
@external
def PyEval_SaveThread() -> Object: ...
@external
def PyEval_RestoreThread(thread: Object) -> None: ...


class Rows(NamedTuple):
    """A two-dimensional array whose rows are each contiguous."""

    start: int  # The address of the first row.
    stride: int  # The bytes from one row to the next.
    height: int
    width: int


@inline
def type_of(value: Object) -> int:
    return longs_at(value + OBJECT_HEADER - 8, 1)[0]


@inline
def first_slot(instance: Object) -> Object:
    """Return the value of the one slot of an instance's topmost base class; 0 if it has none."""
    return longs_at(instance + OBJECT_HEADER, 1)[0]


@inline
def int_of(value: Object) -> int:
    """Return a plain int's value; NO_INT for a huge one or any other object. It needs the GIL."""
    number: int = PyLong_AsLongLong(value) if type_of(value) == int_type() else NO_INT
    if number == -1 and PyErr_Occurred():
        PyErr_Clear()
        return NO_INT
    return number


@inline
def items_of(values: Object) -> Longs:
    """Return the objects in a list."""
    fields = longs_at(values + OBJECT_HEADER, 2)
    return longs_at(fields[_ITEMS], fields[_N_ITEMS])


@inline
def words_of(vector: Object) -> Words:
    """Return a contiguous int32 vector as a table."""
    fields = longs_at(vector + OBJECT_HEADER, N_ARRAY_FIELDS)
    return words_at(fields[DATA], longs_at(fields[SHAPE], 1)[0])


@inline
def bytes_of(vector: Object) -> Bytes:
    """Return a contiguous vector of one-byte items as a table."""
    fields = longs_at(vector + OBJECT_HEADER, N_ARRAY_FIELDS)
    return bytes_at(fields[DATA], longs_at(fields[SHAPE], 1)[0])


@inline
def rows_of(matrix: Object) -> Rows:
    """Return the rows of an array that is known to have two axes."""
    fields = longs_at(matrix + OBJECT_HEADER, N_ARRAY_FIELDS)
    shape = longs_at(fields[SHAPE], 2)
    return Rows(fields[DATA], longs_at(fields[STRIDES], 2)[0], shape[0], shape[1])


@inline
def writable_words(value: Object) -> Rows:
    """Return the rows of an int32 matrix; -1 rows for anything that a kernel may not overwrite."""
    fields = longs_at(value + OBJECT_HEADER, N_ARRAY_FIELDS)
    if type_of(value) == ndarray_type() and fields[DTYPE] == int32_dtype():
        if fields[N_AXES] & 255 == 2 and not ~fields[FLAGS] & _ALIGNED_AND_WRITABLE:
            rows = rows_of(value)
            is_apart = rows.height < 2 or abs(rows.stride) >= 4 * rows.width
            if is_apart and (rows.width < 2 or longs_at(fields[STRIDES], 2)[1] == 4):
                return rows
    return Rows(0, 0, -1, 0)


@inline
def row_of(rows: Rows, row: int) -> Words:
    """Return one row of an int32 matrix."""
    return words_at(rows.start + row * rows.stride, rows.width)
