"""Generates the kernels' code for other systems, and prints what it calls outside itself.

    NUMBA_OPT=0 python tests/native/cross_compile.py [PREFIX...]

A prefix such as fsm_guide.runtime chooses kernel modules; by default, all are compiled. This file's
own kernel has the loops that LLVM likes to replace with calls of a system's library.
"""

import importlib
import json
import re
import sys

from fsm_guide.native import build, files, processors
from fsm_guide.native.kernel import Bytes, KernelArgs, Longs, Words, entry
from fsm_guide.native.library import PREFIX

TARGETS = {
    "arm64-apple-darwin23.0.0": "generic",
    "x86_64-apple-darwin23.0.0": "x86-64-v3",
    "x86_64-pc-windows-msvc-elf": "x86-64-v3",  # llvmlite loads ELF objects on Windows too.
    "aarch64-unknown-linux-gnu": "generic",
}


class Work(KernelArgs):
    data: Bytes
    words: Words
    longs: Longs


@entry
def idioms(work: Work, n: int) -> int:
    data, words, longs = work.data, work.words, work.longs
    for i in range(n):
        words[i] = 7
    for i in range(n):
        longs[i] = 2**40 + 1
    for i in range(n):
        data[i] = 0
    for i in range(n):
        words[i] = words[i + 1]
    return words[0] // n


def outside_calls(listing):
    """Return the functions that an assembly listing calls and does not define."""
    defined = set(re.findall(r'^"?([\w.$]+)"?:', listing, re.MULTILINE))
    calls = r"^\s+(?:bl?|callq|jmp|movabsq|adrp|mov[zk])\s+(?:x\d+, )?(?:#:\w+:|\$)?"
    named = set(re.findall(calls + r"([A-Za-z_][\w.$]+)", listing, re.MULTILINE)) - defined
    named = {name.lstrip("_") for name in named if not re.fullmatch(r"[xw]\d+", name)}
    return sorted(name for name in named if not name.startswith(PREFIX))


def main(prefixes):
    modules = [name for name in files.kernel_sources("fsm_guide") if name.startswith(prefixes)]
    for name in modules:
        importlib.import_module(name)
    assembly, names = build.translated([*modules, __name__], False)
    processors.llvm().initialize_all_targets()
    processors.llvm().initialize_all_asmprinters()
    found = {}
    for triple, processor in TARGETS.items():
        machine = processors.target_machine(processor, triple)
        module = build.optimised(assembly, names, machine)
        listing = machine.emit_assembly(module.clone())
        assert all(name in listing for name in names)
        magic = machine.emit_object(module)[:4].hex()
        found[triple] = {"entries": len(names), "magic": magic, "calls": outside_calls(listing)}
    print(json.dumps(found))


if __name__ == "__main__":
    main(tuple(sys.argv[1:]) or ("fsm_guide.",))
