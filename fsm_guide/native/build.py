"""The process that compiles kernel modules into one object file, for `jobs.py`."""

import importlib
import json
import os
import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, compiler_lock, types

from fsm_guide._util.sources import digest_of
from fsm_guide.native import files, lowering, processors
from fsm_guide.native.kernel import ROLES, Object
from fsm_guide.native.library import PREFIX, SYMBOLS
from fsm_guide.native.lowering import LONG, call_python, symbol_address


def main() -> None:
    """Read a job from standard input, and write its object file to standard output."""
    job, output = json.loads(sys.stdin.buffer.readline()), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Nothing that a library prints may land in the object file.
    for name in (job["package"], *job["modules"]):
        importlib.import_module(name)
    if digest_of(files.kernel_sources(job["package"])) != job["digest"]:
        sys.exit("The source files have changed since the program started. Start it again.")
    assembly, names = translated(job["modules"], job["checks_bounds"])
    machine = processors.target_machine(job["processor"])
    with output:
        output.write(machine.emit_object(optimised(assembly, names, machine)))
    os._exit(0)  # Tearing numba down would take a second.


def translated(modules: list[str], checks_bounds: bool) -> tuple[str, set[str]]:
    """Return LLVM's assembly for the entry points of some imported modules, and their names."""
    entries = [f for f, role in ROLES.items() if "entry" in role and f.__module__ in modules]
    with compiler_lock.global_compiler_lock:
        unit = lowering.Unit(checks_bounds)
        wrappers = unit.library.create_ir_module("wrappers")
        names = {_wrap(unit, wrappers, function) for function in entries}
        unit.library.add_ir_module(wrappers)
        unit.library.finalize()
        return unit.library.get_llvm_str(), names


def _wrap(unit: lowering.Unit, module: ir.Module, function: Callable[..., Any]) -> str:
    """Add a C function that Python can call as METH_FASTCALL, and return its name."""
    name, compiled = f"{function.__module__}.{function.__name__}", unit.compiled(function)
    wrapper = ir.Function(module, ir.FunctionType(LONG, [LONG, LONG.as_pointer(), LONG]), name)
    builder = ir.IRBuilder(wrapper.append_basic_block())
    _, objects, n_objects = wrapper.args
    kinds, _ = lowering.annotations_of(function)

    def fail_if(condition: Any, error: str, message: str) -> None:
        with cgutils.if_unlikely(builder, condition):
            call_python(builder, "PyGILState_Ensure")  # The kernel may have let go of it.
            text = _text(unit, builder, f"{name} {message}")
            call_python(builder, "PyErr_SetString", symbol_address(builder, error), text)
            builder.ret(LONG(0))

    fail_if(builder.icmp_signed("!=", n_objects, LONG(len(kinds))), "type_error", "was miscalled")
    values = [builder.load(builder.gep(objects, [LONG(i)])) for i in range(len(kinds))]
    values = [_unboxed(unit, builder, *pair) for pair in zip(kinds, values, strict=True)]
    thread = call_python(builder, "PyEval_SaveThread") if ROLES[function] == "long entry" else None
    signature = compiled.signature
    status, result = unit.context.call_internal_no_propagate(
        builder, compiled.fndesc, signature, values
    )
    if thread is not None:
        call_python(builder, "PyEval_RestoreThread", thread)
    fail_if(status.is_error, "index_error", "went past the end of a table")
    if signature.return_type is types.none:
        result = LONG(0)
    builder.ret(call_python(builder, "PyLong_FromLongLong", builder.zext(result, LONG)))
    return name


def _unboxed(unit: lowering.Unit, builder: Any, kind: Any, value: Any) -> Any:
    """Return an object as it is, an int's value, or a `KernelArgs`' address."""
    if kind is Object:
        return value
    if kind is not int:
        value = call_python(
            builder, "PyObject_GetAttrString", value, _text(unit, builder, "address")
        )
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, value)):
            builder.ret(LONG(0))
        call_python(builder, "Py_DecRef", value)  # The `KernelArgs` still holds it.
    number = call_python(builder, "PyLong_AsLongLong", value)
    with cgutils.if_unlikely(builder, builder.icmp_signed("==", number, LONG(-1))):
        has_failed = cgutils.is_not_null(builder, call_python(builder, "PyErr_Occurred"))
        with builder.if_then(has_failed):
            builder.ret(LONG(0))
    return number


def _text(unit: lowering.Unit, builder: Any, text: str) -> Any:
    return builder.ptrtoint(unit.context.insert_const_string(builder.module, text), LONG)


def optimised(assembly: str, exported: set[str], machine: Any) -> Any:
    """Return the module that `machine` can make an object file of."""
    llvm = processors.llvm()
    module = llvm.parse_assembly(assembly)
    # The optimiser turns loops into calls of whatever the module's system offers, such as macOS's
    # memset_pattern16. It is always told Linux, so every system needs the same few functions.
    module.triple = machine.triple.partition("-")[0] + "-unknown-linux-gnu"
    module.data_layout = str(machine.target_data)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name not in exported:
            value.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    known = {PREFIX + name for name in SYMBOLS} | {"memcpy", "memmove", "memset"}
    for value in (*module.functions, *module.global_variables):
        if value.is_declaration and value.name not in known and value.name[:5] != "llvm.":
            sys.exit(f"A kernel needs {value.name}, which a process without numba does not have.")
    module.triple = machine.triple
    return module
