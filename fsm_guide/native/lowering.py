"""Teaches numba the tables, directories and declared functions of `kernel.py`.

Each function is compiled once, for the signature that its annotations give, and all go into one
library. This is how numba's own ahead-of-time compiler works.
"""

import functools
import operator
import typing
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, compiler, imputils, registry, types
from numba.core.typing import templates
from numba.extending import lower_builtin, models, register_model

from fsm_guide.native.kernel import ITEM_SIZES, ROLES, KernelArgs, Object
from fsm_guide.native.library import PREFIX

LONG = ir.IntType(64)
_Function = Callable[..., Any]


class _TableType(types.Type):  # type: ignore[misc]
    def __init__(self, item_size: int) -> None:
        super().__init__(f"table{item_size}")
        self.item = ir.IntType(8 * item_size)


class _KernelArgsType(types.Type):  # type: ignore[misc]
    def __init__(self, kind: type[KernelArgs]) -> None:
        super().__init__(f"{kind.__module__}.{kind.__name__}")
        self.fields = kind.fields


# A table is an address and a length. A `KernelArgs` is the address of its cells.
register_model(_TableType)(
    lambda manager, kind: models.StructModel(
        manager, kind, [("address", types.int64), ("length", types.int64)]
    )
)
register_model(_KernelArgsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, LONG))


def annotations_of(function: _Function) -> tuple[list[Any], Any]:
    """Return the Python types of a function's arguments, and that of its result."""
    hints = typing.get_type_hints(function)
    result = hints.pop("return")
    return list(hints.values()), result


@functools.cache
def _numba_type(kind: Any) -> Any:
    plain = {int: types.int64, Object: types.int64, bool: types.boolean, type(None): types.none}
    if kind in plain:
        return plain[kind]
    if kind in ITEM_SIZES:
        return _TableType(ITEM_SIZES[kind])
    if typing.get_origin(kind) is tuple:
        return types.BaseTuple.from_types([*map(_numba_type, typing.get_args(kind))])
    if issubclass(kind, tuple):  # A named tuple.
        members = typing.get_type_hints(kind).values()
        return types.BaseTuple.from_types([*map(_numba_type, members)], kind)
    return _KernelArgsType(kind)


def _signature_of(function: _Function) -> Any:
    arguments, result = annotations_of(function)
    return _numba_type(result)(*map(_numba_type, arguments))


def call_python(builder: Any, name: str, *arguments: Any) -> Any:
    """Call a function of Python's. Its pointers and integers are all 64 bits wide."""
    kind = ir.FunctionType(LONG, [LONG] * len(arguments))
    function = cgutils.get_or_insert_function(builder.module, kind, PREFIX + name)
    return builder.call(function, arguments)


def symbol_address(builder: Any, name: str) -> Any:
    """Return the address that the loader gives to one of `library.SYMBOLS`."""
    symbol = builder.module.globals.get(PREFIX + name)
    symbol = symbol or ir.GlobalVariable(builder.module, ir.IntType(8), PREFIX + name)
    return builder.ptrtoint(symbol, LONG)


def _declare(function: _Function, typer: _Function, lower: _Function, *patterns: Any) -> None:
    """Let kernels call `function`, with the signature that `typer` makes of the argument types."""
    members = {"key": function, "generic": lambda _self, kinds, _keywords: typer(*kinds)}
    templates.infer_global(function)(type("Template", (templates.AbstractTemplate,), members))
    lower_builtin(function, *patterns)(lower)


def _on_tables(function: _Function, lower: _Function, result: Any, n_integers: int) -> None:
    def typer(table: Any, *_rest: Any) -> Any:
        return result(table, *[types.int64] * n_integers) if isinstance(table, _TableType) else None

    _declare(function, typer, lower, _TableType, *[types.int64] * n_integers)


def _cell(builder: Any, address: Any, cell: int) -> Any:
    return builder.gep(builder.inttoptr(address, LONG.as_pointer()), [LONG(cell)])


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = _KernelArgsType

    def generic_resolve(self, arguments: _KernelArgsType, name: str) -> Any:
        return _numba_type(arguments.fields[name][1]) if name in arguments.fields else None


def _get_field(_context: Any, builder: Any, arguments: Any, address: Any, name: str) -> Any:
    cell, kind = arguments.fields[name]
    values = [builder.load(_cell(builder, address, cell + i)) for i in range(1 + (kind is not int))]
    return values[0] if kind is int else cgutils.make_anonymous_struct(builder, values)


def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    value = context.cast(builder, values[1], signature.args[1], types.int64)
    builder.store(value, _cell(builder, values[0], signature.args[0].fields[name][0]))


imputils.lower_getattr_generic(_KernelArgsType)(_get_field)
imputils.lower_setattr_generic(_KernelArgsType)(_set_field)


class Unit:
    """One library of compiled functions. A process can make only one."""

    def __init__(self, checks_bounds: bool) -> None:
        self.context, self._checks_bounds = registry.cpu_target.target_context, checks_bounds
        self.library = self.context.codegen().create_library("kernels")
        self.compiled = functools.cache(self._compile)
        _on_tables(operator.getitem, self._get_item, types.int64, 1)
        _on_tables(operator.setitem, self._set_item, types.none, 2)
        _on_tables(len, lambda _c, builder, _s, v: builder.extract_value(v[0], 1), types.int64, 0)
        for function, role in ROLES.items():
            if "entry" not in role:
                typer = functools.partial(self._type_call, function)
                lower = functools.partial(self._lower_call, function)
                _declare(function, typer, lower, types.VarArg(types.Any))

    def _compile(self, function: _Function) -> Any:
        flags, signature = compiler.Flags(), _signature_of(function)
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.no_rewrites, flags.nrt, flags.error_model = True, False, "numpy"
        flags.forceinline = ROLES[function] == "inline"
        contexts = registry.cpu_target.typing_context, self.context
        return compiler.compile_extra(
            *contexts, function, signature.args, signature.return_type, flags, {}, self.library
        )

    def _type_call(self, function: _Function, *kinds: Any) -> Any:
        signature = _signature_of(function)
        return signature if len(kinds) == len(signature.args) else None

    def _lower_call(
        self, function: _Function, context: Any, builder: Any, signature: Any, values: Any
    ) -> Any:
        name = function.__name__
        if ROLES[function] == "external":
            is_call = name.startswith("Py")
            result = (
                call_python(builder, name, *values) if is_call else symbol_address(builder, name)
            )
            return context.get_dummy_value() if signature.return_type is types.none else result
        if ROLES[function] != "primitive" or (name == "copy_words" and self._checks_bounds):
            return context.call_internal(builder, self.compiled(function).fndesc, signature, values)
        if name == "copy_words":
            source, target = (
                self._item(context, builder, signature.args[0], *values[i : i + 2]) for i in (0, 2)
            )
            cgutils.raw_memcpy(builder, target, source, values[4], 4)
            return context.get_dummy_value()
        if name == "popcount":
            return builder.ctpop(values[0])
        is_table = isinstance(signature.return_type, _TableType)
        return cgutils.make_anonymous_struct(builder, values) if is_table else values[0]

    def _item(self, context: Any, builder: Any, kind: _TableType, table: Any, index: Any) -> Any:
        if self._checks_bounds:
            is_outside = builder.icmp_unsigned(">=", index, builder.extract_value(table, 1))
            with cgutils.if_unlikely(builder, is_outside):
                context.call_conv.return_user_exc(builder, IndexError)
        start = builder.inttoptr(builder.extract_value(table, 0), kind.item.as_pointer())
        return builder.gep(start, [index], inbounds=True)

    def _get_item(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        item = builder.load(self._item(context, builder, signature.args[0], *values))
        return (builder.zext if item.type.width == 8 else builder.sext)(item, LONG)

    def _set_item(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = self._item(context, builder, signature.args[0], *values[:2])
        builder.store(builder.trunc(values[2], signature.args[0].item), place)
        return context.get_dummy_value()
