"""Loads a package's kernels into this process, without numba and without a C compiler."""

import ctypes
import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from fsm_guide._util.processes import fork_guard
from fsm_guide.native import files, processors

_PYTHON_FUNCTIONS = """
PyErr_Clear PyErr_Occurred PyErr_SetString PyEval_RestoreThread PyEval_SaveThread PyGILState_Ensure
PyLong_AsLongLong PyLong_FromLongLong PyObject_GetAttrString Py_DecRef
""".split()  # noqa: SIM905
_OBJECTS = {
    "int_type": int,
    "ndarray_type": np.ndarray,
    "int32_dtype": np.dtype(np.int32),
    "none_object": None,
    "index_error": IndexError,
    "type_error": TypeError,
}
# All that machine code may refer to, beside the C library's memcpy, memmove and memset.
SYMBOLS = {name: id(value) for name, value in _OBJECTS.items()} | {
    name: ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value for name in _PYTHON_FUNCTIONS
}
PREFIX = "fsm_guide."  # Of those symbols, since all users of LLVM in a process share one table.
_METH_FASTCALL = 0x80


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)
_keep_forever = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))
_engines: dict[str, Any] = {}  # By package.
_loading: dict[int, threading.Lock] = {}  # By process, so that a forked child starts with its own.


def function(module: str, name: str) -> Callable[..., Any]:
    """Return the machine code of an entry point, as a built-in function."""
    engine = load(module.partition(".")[0])
    with fork_guard():
        address = engine.get_function_address(f"{module}.{name}")
    if not address:
        raise LookupError(f"{module}.{name} is not among the compiled kernels")
    _keep_forever(definition := _MethodDefinition(name.encode(), address, _METH_FASTCALL, None))
    made: Callable[..., Any] = _new_function(ctypes.addressof(definition), None, None)
    return made


def load(package: str = "fsm_guide") -> Any:
    """Return the LLVM engine that holds a package's kernels. They are compiled if need be."""
    with _loading.setdefault(os.getpid(), threading.Lock()):
        if package not in _engines:
            objects = files.find(package) or files.compile_and_store(package)
            with fork_guard():
                _engines[package] = _linked(objects)
        return _engines[package]


def _linked(objects: list[bytes]) -> Any:
    llvm = processors.llvm()
    for name, address in SYMBOLS.items():
        llvm.add_symbol(PREFIX + name, address)
    machine = processors.target_machine(processors.usable()[0])
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    _keep_forever(engine)  # A daemon thread may still be in a kernel when Python shuts down.
    for data in objects:
        engine.add_object_file(llvm.ObjectFileRef.from_data(data))
    engine.finalize_object()
    return engine
