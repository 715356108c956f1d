"""A size-capped store of byte strings on disk, shared between processes.

A cache only saves time, so no fault of it is an error: it costs one warning and a miss.
"""

import atexit
import contextlib
import enum
import functools
import os
import re
import threading
import time
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Final, TypeAlias, TypeVar

from fsm_guide._util.paths import default_cache_folder
from fsm_guide.errors import FsmGuideWarning, UsageError

if TYPE_CHECKING:
    from fsm_guide.storage.database import Database

_Result = TypeVar("_Result")

MAX_BYTES = 10**9
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?")
_PAUSE_SECONDS = 60.0  # After a fault, so that not every compile waits for a stuck lock.


class _Default(enum.Enum):
    CACHE = enum.auto()

    def __repr__(self) -> str:
        return "DEFAULT_CACHE"


DEFAULT_CACHE: Final = _Default.CACHE
CacheLocation: TypeAlias = str | os.PathLike[str] | _Default | None


class Store:
    """Byte strings by key. Safe to share between threads, and to keep across a fork.

    Past `max_bytes` the oldest entries go. Get one from `open_store`.
    """

    def __init__(self, folder: str, max_bytes: int = MAX_BYTES) -> None:
        self.folder = folder
        self.max_bytes = max_bytes
        self._database: Database | None = None
        self._paused_until = {"read": 0.0, "write": 0.0}
        self.has_failed = False  # It warns only the first time.

    def get(self, key: str) -> bytes | None:
        """Return what was put under `key`, or None."""
        return self._attempt("read", lambda database: database.read(key))

    def put(self, key: str, data: bytes) -> None:
        """Keep `data` under `key`, if possible."""
        if len(data) > self.max_bytes // 4:
            self.warn(f"an entry of {len(data):,} bytes is too large for it")
        else:
            self._attempt("write", lambda database: database.write(key, data))

    def discard(self, key: str) -> None:
        """Forget `key`, if it is there."""
        self._attempt("write", lambda database: database.delete(key))

    def keys(self) -> list[str]:
        """Return every key, oldest first. Where there is no store yet, none is made."""
        return (self._attempt("read", list) or []) if self.nbytes else []

    def shrink(self, max_bytes: int) -> None:
        """Drop the oldest entries until the rest fit, and give the space back."""
        if self.nbytes:
            self._attempt("write", lambda database: database.shrink(max_bytes))
            with _lock:
                self._disconnect()  # The last connection to close folds in SQLite's log.

    def clear(self) -> None:
        """Delete the store's files, whatever state they are in. Raise `OSError` if that fails."""
        from fsm_guide.storage.database import erase

        with _lock, contextlib.suppress(FileNotFoundError):
            self._disconnect()
            self._database = None
            erase(self.folder)

    @property
    def nbytes(self) -> int:
        """The size of its files."""
        from fsm_guide.storage.database import size_on_disk

        return size_on_disk(self.folder)

    def _attempt(self, access: str, action: Callable[["Database"], _Result]) -> _Result | None:
        with _lock:
            if time.monotonic() < self._paused_until[access]:
                return None
            try:
                return action(self._open())
            except Exception as error:  # A damaged database can make diskcache raise anything.
                problem = self._recover(access, error)
        self.warn(problem)
        return None

    def _open(self) -> "Database":
        if self._database is None:
            from fsm_guide.storage.database import Database

            self._database = Database(self.folder, self.max_bytes)
        _connected.add(self)
        self._database.start_clock()
        return self._database

    def _recover(self, access: str, error: Exception) -> str:
        """Start afresh after damage, and pause after any other fault. Return the problem."""
        problem = str(error) or "it is locked"
        never_opened = self._database is None
        with contextlib.suppress(Exception):
            from fsm_guide.storage.database import erase, is_damage

            if is_damage(error):
                self._disconnect()
                self._database = None
                erase(self.folder)
                return f"it was damaged ({problem}) and has been emptied"
        for paused in self._paused_until if never_opened else [access]:
            self._paused_until[paused] = time.monotonic() + _PAUSE_SECONDS
        return problem

    def _disconnect(self) -> None:
        _connected.discard(self)
        if self._database is not None:
            self._database.disconnect()

    def warn(self, problem: str) -> None:
        if not self.has_failed:
            self.has_failed = True
            warnings.warn(
                f"The cache in {self.folder} could not be used: {problem}. This only costs "
                "compile time. FSM_GUIDE_CACHE moves the cache to another folder, or turns it off.",
                FsmGuideWarning,
                stacklevel=2,
            )


def open_store(cache: CacheLocation) -> Store | None:
    """Return this process's store for `cache`, or None for no cache. Touches no file yet."""
    if cache is DEFAULT_CACHE:
        cache = default_cache_folder()
    if cache is None:
        return None
    folder = os.fspath(cache) if isinstance(cache, str | os.PathLike) else None
    if not isinstance(folder, str) or not folder or "\0" in folder:
        raise UsageError(f"cache is {cache!r}, but must be a folder, or None for no cache")
    folder = os.path.expanduser(folder)
    with contextlib.suppress(OSError):  # The working folder may be gone.
        folder = os.path.abspath(folder)
    if (store := _stores.get(folder)) is None:
        cap = os.environ.get("FSM_GUIDE_CACHE_SIZE")
        max_bytes = parse_size(cap, "FSM_GUIDE_CACHE_SIZE") if cap else MAX_BYTES
        store = _stores.setdefault(folder, Store(folder, max_bytes))
    return store


@functools.cache
def silent(store: Store) -> Store:
    """Return the same cache, for work that nobody asked for: its faults give no warning."""
    twin = Store(store.folder, store.max_bytes)
    twin.has_failed = True
    return twin


def parse_size(text: str, name: str) -> int:
    """Return the bytes in a size such as 500MB or 2GiB."""
    if not (match := _SIZE.fullmatch(text.strip().lower())):
        raise UsageError(f"{name} is {text!r}, but must be a size such as 500MB or 2GiB")
    power = " kmgt".index(match[2] or " ")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def _lock_and_disconnect() -> None:
    """Close every connection: one that crosses a fork loses its locks and can corrupt the file."""
    _lock.acquire()
    for store in tuple(_connected):
        store._disconnect()


@atexit.register
def _disconnect_at_exit() -> None:
    _lock_and_disconnect()
    _lock.release()


_stores: dict[str, Store] = {}
_connected: set[Store] = set()
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock_and_disconnect, after_in_parent=_lock.release, after_in_child=_lock.release
    )
