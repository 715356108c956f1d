"""Finds a package's machine code: in its wheel, in a cache, or by having numba compile it.

A file holds the SHA-256 of its name and the rest, and then object files, each after its length.
The name is a digest of all that the code depends on, so a file is either right or never opened.
"""

import contextlib
import hashlib
import importlib.machinery
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator

from fsm_guide._util.paths import default_cache_folder, write_whole
from fsm_guide._util.sources import digest_of, sources_of
from fsm_guide.errors import FsmGuideWarning
from fsm_guide.native import processors

_HERE = os.path.dirname(__file__)
_SHIPPED = os.path.join(_HERE, "built")  # Filled when a wheel is built.
_CHECKSUM_SIZE, _LENGTH_SIZE = 32, 8


def kernel_sources(package: str) -> dict[str, bytes]:
    """Return the modules that a package's machine code is made from, and those that make it."""
    return {
        name: text
        for name, text in (sources_of("fsm_guide") | sources_of(package)).items()
        if name.startswith("fsm_guide.native.") or b"\nfrom fsm_guide.native.kernel import" in text
    }


def checks_bounds() -> bool:
    return os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")


def find(package: str) -> list[bytes] | None:
    """Return the object files of a package, if an intact file for this machine is stored."""
    for path in _paths(package):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            checksum, body = file.read(_CHECKSUM_SIZE), file.read()
            if checksum == _checksum(path, body):
                return _split(body)
    return None


def compile_and_store(package: str, *, for_wheel: bool = False) -> list[bytes]:
    """Compile a package's kernels, keep them in the first writable folder, and return them."""
    from fsm_guide.native.jobs import compile_kernels

    processor = processors.usable()[0]
    objects = compile_kernels(package, kernel_sources(package), processor, checks_bounds())
    body = b"".join(len(data).to_bytes(_LENGTH_SIZE, "little") + data for data in objects)
    name, problems = _name(package, processor, for_wheel), []
    for folder in [_SHIPPED] if for_wheel else _caches():
        try:
            os.makedirs(folder, exist_ok=True)
            write_whole(os.path.join(folder, name), [_checksum(name, body), body])
            return objects
        except OSError as error:
            problems.append(f"{folder}: {error.strerror}")
    warnings.warn(
        f"The compiled kernels could not be stored ({'; '.join(problems)}), so every process will "
        "compile them again. Set NUMBA_CACHE_DIR to a writable folder, now and later.",
        FsmGuideWarning,
        stacklevel=2,
    )
    return objects


def _paths(package: str) -> Iterator[str]:
    for processor in processors.usable():
        yield os.path.join(_SHIPPED, _name(package, processor, True))
        name = _name(package, processor, False)
        yield from (os.path.join(folder, name) for folder in _caches())


def _caches() -> Iterator[str]:
    """As with numba's own cache, the package's folder comes before the user's."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield os.path.join(chosen, "fsm_guide")
        return
    yield os.path.join(_HERE, "__pycache__")
    if users := default_cache_folder():
        yield os.path.join(users, "kernels")


def _name(package: str, processor: str, is_shipped: bool) -> str:
    """A wheel's code came from the numba that built the wheel, whichever is installed now."""
    abi = sys.platform, importlib.machinery.EXTENSION_SUFFIXES[0], processors.triple()
    tools = [] if is_shipped else [_version_of("numba"), _version_of("llvmlite")]
    digest = digest_of(kernel_sources(package), package, abi, processor, checks_bounds(), tools)
    return f"{package}-{processor}-{digest[:32]}.kernels"


def _version_of(tool: str) -> bytes:
    """Return the file in which a package states its version, without importing the package."""
    spec = importlib.util.find_spec(tool)
    with contextlib.suppress(OSError):
        if spec and spec.origin:
            with open(os.path.join(os.path.dirname(spec.origin), "_version.py"), "rb") as file:
                return file.read()
    return b""


def _checksum(path: str, body: bytes) -> bytes:
    return hashlib.sha256(os.path.basename(path).encode() + body).digest()


def _split(body: bytes) -> list[bytes]:
    objects, end = [], 0
    while (start := end + _LENGTH_SIZE) < len(body):
        end = start + int.from_bytes(body[end:start], "little")
        objects.append(body[start:end])
    return objects
