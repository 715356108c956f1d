"""Where files go, and writing one whole or not at all."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from fsm_guide._util.processes import fork_guard
from fsm_guide.errors import IndexFileError, UsageError

_OFF = frozenset({"0", "false", "no", "none", "off"})


def default_cache_folder() -> str | None:
    """Return the folder of the user's cache; None if it is switched off, or has no home."""
    if chosen := os.environ.get("FSM_GUIDE_CACHE"):
        return None if chosen.lower() in _OFF else chosen
    with fork_guard(), contextlib.suppress(RuntimeError):
        import platformdirs

        folder = platformdirs.user_cache_dir("fsm_guide", appauthor=False, opinion=False)
        return folder if os.path.isabs(folder) else None
    return None


def checked_path(path: object) -> str:
    """Return a path argument as text, or raise `UsageError`."""
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(name, str) or not name or "\0" in name:
        raise UsageError(f"path is {path!r}, but must name a file")
    return name


@contextlib.contextmanager
def file_errors(verb: str, path: str) -> Iterator[None]:
    """Turn an `OSError` into an `IndexFileError`, such as "cannot read PATH: why"."""
    try:
        yield
    except OSError as error:
        raise IndexFileError(f"cannot {verb} {path}: {error.strerror or error}") from error


def private(path: str, flags: int) -> int:
    """An `opener` for files that hold a model's outputs: a new one is for its owner alone."""
    return os.open(path, flags, 0o600)


def write_whole(path: str, chunks: Iterable[bytes], *, read_only: bool = False) -> None:
    """Replace the file at `path` in one step. If anything fails, what was there is kept."""
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device is not replaced.
        with open(path, "wb") as stream:
            stream.writelines(chunks)
        return
    path = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as stream:
            stream.writelines(chunks)
            stream.flush()
            os.fsync(stream.fileno())
        if read_only and os.name == "posix":  # Elsewhere it could not be replaced in its turn.
            os.chmod(draft, os.stat(draft).st_mode & 0o444)
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise
