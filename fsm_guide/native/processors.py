"""The instruction sets that kernels are compiled for, and which of them this machine can run."""

import contextlib
import functools
import os
from typing import Any

from fsm_guide._util.processes import fork_guard

# The levels of x86-64, by LLVM's names, each with the features that it adds to the one before.
_X86_LEVELS = {
    "x86-64": "",
    "x86-64-v2": "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3",
    "x86-64-v3": "avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave",
}


@functools.cache
def llvm() -> Any:
    """Return llvmlite's binding, ready to make and load code for this machine."""
    with fork_guard():
        from llvmlite import binding

        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
    return binding


def triple() -> str:
    """Return LLVM's name for this processor family and system, less the system's version."""
    with fork_guard():
        return str(llvm().get_process_triple()).rstrip("0123456789.")


def usable() -> list[str]:
    """Return the processors whose code can run here, the fastest first."""
    if not triple().startswith("x86_64"):
        return ["generic"]
    features, highest = _features(), os.environ.get("NUMBA_CPU_NAME")
    levels: list[str] = []
    for level, needs in _X86_LEVELS.items():
        if not all(map(features.get, needs.split())):
            break
        levels.insert(0, level)
        if highest in (level, "generic"):
            break
    return levels


def _features() -> dict[str, bool]:
    with fork_guard(), contextlib.suppress(RuntimeError):
        return dict(llvm().get_host_cpu_features())
    return {}


def target_machine(processor: str, system: str | None = None) -> Any:
    """Return LLVM's code generator for a processor, set up as numba sets up its own.

    `system` is a triple, by default this machine's.
    """
    target = llvm().Target.from_triple(system or llvm().get_process_triple())
    addressing = {"x86-64": "static", "ppc64le": "pic"}.get(target.name, "default")
    return target.create_target_machine(
        cpu=processor, opt=3, reloc=addressing, codemodel="jitdefault", jit=True
    )
