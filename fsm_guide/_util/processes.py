"""Starting other Python processes, and surviving a fork of this one."""

import os
import sys
import threading

_PATIENCE = 10.0  # Seconds. The guard's holder may need a lock that another fork hook has taken.
_guard = threading.RLock()
_forking = threading.local()


def python_command(module: str, function: str) -> list[str]:
    """Return a command that calls `function` in a process which imports as this one does.

    `multiprocessing` would import the user's main module again, and refuses to start from a daemon.
    """
    script = f"import sys; sys.path[:] = sys.argv[1:]; from {module} import {function} as f; f()"
    return [sys.executable, "-c", script, *(path for path in sys.path if isinstance(path, str))]


def n_processors() -> int:
    """Return how many processors this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fork_guard() -> "threading.RLock":
    """Return a lock that makes a fork wait. Hold it for short work that takes other locks.

    An import is such work: a child that is forked in the middle of it would wait for it forever.
    """
    return _guard


def _before_fork() -> None:
    _forking.has_guard = _guard.acquire(timeout=_PATIENCE)


def _in_parent() -> None:
    if getattr(_forking, "has_guard", False):
        _guard.release()


def _in_child() -> None:
    global _guard
    _guard = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
