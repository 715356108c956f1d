"""How kernels are compiled and cached.

numba stamps a cached function with its own file alone, so an edit to a helper or a constant
in another file would be served stale. Here the stamp covers every module of the package that
the kernel's module imports, directly or not. Where no folder is writable, kernels compile in
memory.
"""

import contextlib
import functools
import hashlib
import re
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, compiler_lock, event

_Function = TypeVar("_Function", bound=Callable[..., Any])
_ROOT = Path(__file__).parent
_CHECKED = bool(numba.config.BOUNDSCHECK)  # Pointers are arrays then, and need reference counts.
_IMPORT = re.compile(rb"^from fsm_guide([\w.]*) import (\w+)?", re.MULTILINE)


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use; it runs without the GIL and may allocate arrays."""
    return _dispatcher(function, nogil=True)


def bare_kernel(function: _Function) -> _Function:
    """Like `kernel`, but without reference counting: faster calls, and no allocation."""
    return _dispatcher(function, nogil=True, _nrt=_CHECKED)


def brief_kernel(function: _Function) -> _Function:
    """Like `bare_kernel`, but keeps the GIL: for calls shorter than handing it over."""
    return _dispatcher(function, _nrt=_CHECKED)


def inline(function: _Function) -> _Function:
    """Compile a small helper that only kernels call, and that LLVM always inlines."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(_nrt=_CHECKED, error_model="numpy", **options)(function))


def subroutine(function: _Function) -> _Function:
    """Compile a helper that only kernels call, and that allocates nothing."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(_nrt=_CHECKED, error_model="numpy", **options)(function))


def pin(function: _Function, *types: Any) -> _Function:
    """Make a kernel for these argument types, and let it raise TypeError for any others.

    The function that is returned calls it without looking at the types at all.
    """
    dispatcher: Any = function
    with compiler_lock.global_compiler_lock:
        if not dispatcher.overloads:
            dispatcher.compile(types)
            dispatcher.disable_compile()
    return cast(_Function, dispatcher.get_overload(types))


def _dispatcher(function: _Function, **options: bool) -> _Function:
    dispatcher = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    dispatcher._cache = _Cache(function)
    return cast(_Function, dispatcher)


class _Cache(caching.NullCache):  # type: ignore[misc]
    """numba's disk cache, opened on first use. Any failure only costs a compile."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @functools.cached_property
    def _disks(self) -> list[Any]:
        """numba's folders up to the first writable one. numba itself would not read the others."""
        disks = []
        for locator in caching.CompileResultCacheImpl._locator_classes:
            with contextlib.suppress(Exception):
                disks.append(self._open(locator))
                locator.ensure_cache_path(disks[-1]._impl.locator)
                break
        return disks

    def _open(self, locator: Any) -> Any:
        lenient = type("Locator", (locator,), {"ensure_cache_path": lambda self: None})
        impl = type("Impl", (caching.CompileResultCacheImpl,), {"_locator_classes": [lenient]})
        disk = type("Cache", (caching.FunctionCache,), {"_impl_class": impl})(self._function)
        stamp = _source_stamp(Path(self._function.__code__.co_filename))
        # The stamp is in the file name too, so that racing writers of two versions never mix.
        name = f"{disk._impl.filename_base}-{stamp}"
        disk._cache_file = caching.IndexDataCacheFile(disk.cache_path, name, stamp)
        return disk

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        for disk in self._disks:
            with contextlib.suppress(Exception):
                if (found := _load(disk, sig, target_context)) is not None:
                    return found
        for listener in tuple(_listeners):
            listener()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with contextlib.suppress(Exception):
            self._disks[-1].save_overload(sig, cres)


def _load(disk: Any, sig: Any, target_context: Any) -> Any:
    """Load a kernel without importing numba's compiler, which would double a process's start.

    Only code that calls numba's allocator (NRT) needs that import.
    """
    with contextlib.suppress(Exception):  # These names are private, and may go.
        saved = disk._cache_file.load(disk._index_key(sig, target_context.codegen()))
        _, kind, (machine_code, _) = saved[0]
        if kind == "object" and b"NRT_" not in machine_code:
            return disk._impl.rebuild(target_context, saved)
    return disk.load_overload(sig, target_context)


@functools.cache
def _source_stamp(path: Path) -> str:
    sources = {path: path.read_bytes()}
    pending = [path]
    while pending:
        for package, name in _IMPORT.findall(sources[pending.pop()]):
            base = _ROOT.joinpath(*package.decode().split("."))
            for module in (base.with_suffix(".py"), base / f"{name.decode()}.py"):
                if module not in sources and module.is_file():
                    sources[module] = module.read_bytes()
                    pending.append(module)
    settings = repr(numba.config.BOUNDSCHECK).encode()
    return hashlib.sha256(b"\0".join([settings, *sorted(sources.values())])).hexdigest()[:16]


_listeners: list[Callable[[], None]] = []


@contextlib.contextmanager
def on_kernel_compile(listener: Callable[[], None]) -> Iterator[None]:
    """Call `listener` before each kernel that has to be compiled rather than loaded."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


class _Stopwatch(event.Listener):  # type: ignore[misc]
    """Adds up, per thread, the processor time spent under numba's compiler lock."""

    class _PerThread(threading.local):
        depth = 0
        started = 0.0
        total = 0.0

    def __init__(self) -> None:
        self.thread = self._PerThread()

    def on_start(self, event: Any) -> None:
        if not self.thread.depth:
            self.thread.started = time.thread_time()
        self.thread.depth += 1

    def on_end(self, event: Any) -> None:
        self.thread.depth -= 1
        if not self.thread.depth:
            self.thread.total += time.thread_time() - self.thread.started


_stopwatch = _Stopwatch()
event.register("numba:compiler_lock", _stopwatch)


def kernel_seconds() -> float:
    """Return the processor time that this thread has spent compiling and loading kernels."""
    return _stopwatch.thread.total
