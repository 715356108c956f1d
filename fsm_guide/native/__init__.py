"""How kernels are declared, compiled to machine code, stored and loaded."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fsm_guide.native import kernel

Int32s = NDArray[np.int32]  # What Python holds where a kernel sees `Words`.


def addresses_of(tables: Sequence[NDArray[Any]]) -> NDArray[np.int64]:
    """Return the address and the length of each table, which the caller must keep alive."""
    return np.array([(kernel.address_of(table), table.size) for table in tables], np.int64)


def packed(values: list[int]) -> Int32s:
    """Return a read-only array of the values, in a third of the time that numpy takes."""
    return np.frombuffer(struct.Struct(f"{len(values)}i").pack(*values), np.int32)
