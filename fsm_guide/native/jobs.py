"""Shares the compiling of kernels among processes. The caller's own never imports numba."""

import collections
import concurrent.futures
import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator

from fsm_guide._util.processes import fork_guard, n_processors, python_command
from fsm_guide._util.sources import digest_of
from fsm_guide.errors import FsmGuideError

_MOST_PROCESSES = 6  # Each takes a few hundred megabytes.


def compile_kernels(
    package: str, sources: dict[str, bytes], processor: str, checks_bounds: bool
) -> list[bytes]:
    """Return object files that hold, between them, every entry point of a package."""
    # numba only translates. `build.py` optimises each object file once, as a whole.
    environment = {name: value for name, value in os.environ.items() if name[:6] != "NUMBA_"}
    environment |= {"NUMBA_OPT": "0", "NUMBA_DISABLE_JIT": "0", "NUMBA_BOUNDSCHECK": "0"}
    job = {"package": package, "digest": digest_of(sources), "processor": processor}
    shares, started = _shares(package, sources), time.monotonic()
    _say(f"Compiling the kernels of {package}. This happens once.")
    with contextlib.ExitStack() as stack:
        threads = stack.enter_context(concurrent.futures.ThreadPoolExecutor(len(shares)))
        replies = []
        for modules in shares:
            process = stack.enter_context(_builder(environment))
            request = json.dumps({**job, "modules": modules, "checks_bounds": checks_bounds})
            replies.append(threads.submit(_reply, process, request.encode()))
        while concurrent.futures.wait(replies, timeout=1).not_done:
            _say(".")
    _say(f" {time.monotonic() - started:.0f} s\n")
    return [reply.result() for reply in replies]


def _shares(package: str, sources: dict[str, bytes]) -> list[list[str]]:
    """Deal out whole subpackages, since the entry points of each have helpers in common."""
    groups = collections.defaultdict(list)
    for name in sorted(sources):
        if name.startswith(f"{package}."):
            groups[name.split(".")[1]].append(name)

    def size(modules: list[str]) -> int:
        return sum(sources[name].count(b"[") for name in modules)  # Indexing is most of the work.

    shares: list[list[str]] = [[] for _ in range(min(n_processors(), _MOST_PROCESSES, len(groups)))]
    for modules in sorted(groups.values(), key=size, reverse=True):
        min(shares, key=size).extend(modules)
    return shares


@contextlib.contextmanager
def _builder(environment: dict[str, str]) -> Iterator["subprocess.Popen[bytes]"]:
    command, pipe = python_command("fsm_guide.native.build", "main"), subprocess.PIPE
    try:
        with fork_guard():  # Else a forked child could hold the pipes open.
            process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment
            )
    except OSError as error:
        raise FsmGuideError(f"cannot start a process to compile the kernels: {error}") from error
    try:
        yield process
    finally:
        process.kill()


def _reply(process: "subprocess.Popen[bytes]", request: bytes) -> bytes:
    machine_code, log = process.communicate(request + b"\n")
    if process.returncode:
        raise FsmGuideError(
            f"the kernels could not be compiled (status {process.returncode}). Check that `import "
            f"numba` works. The compiler said:\n{log.decode(errors='replace')[-3000:]}"
        )
    return machine_code


def _say(text: str) -> None:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # There may be no stderr.
        sys.stderr.write(text)
        sys.stderr.flush()
