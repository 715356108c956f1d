"""Writes a file all or not at all."""

import contextlib
import os
from collections.abc import Iterable

from fsm_guide.errors import UsageError


def checked_path(path: object) -> str:
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(name, str) or not name or "\0" in name:
        raise UsageError(f"path is {path!r}, but must name a file")
    return name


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
