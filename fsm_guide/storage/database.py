"""diskcache, changed so that a damaged or tampered database can do no harm.

As shipped, diskcache unpickles values, opens and deletes the files that rows name, copies every
row of its settings table into an attribute or a pragma, and waits a minute for a lock. Here
values are bytes inside the database, settings come from the code, and every wait is short.
Entries go through its public methods. The connection has no public hook, so `_con` and
`_sql_retry` are overridden, and pyproject.toml bounds diskcache's version.
"""

import contextlib
import os
import sqlite3
import stat
import time
from typing import Any

import diskcache

WAIT_SECONDS = 5.0  # For a lock, or for a query that does not end.

_SUBFOLDER = "store-v1"  # Ours alone, whatever else the user keeps in the cache folder.
_FILES = ("cache.db", "cache.db-wal", "cache.db-shm", "cache.db-journal")
_PRAGMAS = ("auto_vacuum=FULL", "journal_mode=WAL", "synchronous=NORMAL", "trusted_schema=OFF")
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_OUTSIDE_FAULTS = ("locked", "locking", "full", "readonly", "unable to open", "disk I/O")


class _BytesOnly(diskcache.Disk):  # type: ignore[misc]
    """String keys and byte values, all inside the database: no pickle and no other file."""

    def __init__(self, directory: str, /, **ignored: Any) -> None:
        pass

    def put(self, key: str) -> tuple[str, bool]:
        return key, True

    def get(self, key: Any, raw: Any) -> str:
        return str(key)

    def store(self, value: bytes, read: bool, key: Any = None) -> tuple[int, int, None, bytes]:
        return 0, diskcache.core.MODE_RAW, None, value

    def fetch(self, mode: Any, filename: Any, value: Any, read: bool) -> bytes:
        if mode != diskcache.core.MODE_RAW or filename is not None or type(value) is not bytes:
            raise ValueError("an entry is not plain bytes")
        return value

    def remove(self, file_path: Any) -> None:
        pass


class Database(diskcache.Cache):  # type: ignore[misc]
    """One connection to a store's file. The caller lets in one thread at a time."""

    def __init__(self, folder: str, max_bytes: int) -> None:
        self._home = os.path.join(folder, _SUBFOLDER)
        self._connection: sqlite3.Connection | None = None
        self.eviction_policy = "least-recently-stored"  # The one under which a read is no write.
        self.size_limit = max_bytes
        self.statistics = self.tag_index = self.cull_limit = 0
        self.start_clock()
        try:
            self._con.execute("BEGIN IMMEDIATE")  # One turn at the lock for the whole set-up.
            # diskcache would expand a "$" in the folder's name, and has no use for it here.
            super().__init__(os.sep, disk=_BytesOnly)
            self._con.execute("COMMIT")
        except BaseException:
            self.disconnect()
            raise

    def read(self, key: str) -> bytes | None:
        entry: tuple[bytes | None, object] = self.get(key, tag=True)
        data, owner = entry
        if data is not None and owner != key:
            raise ValueError("a key leads to another key's entry")
        return data

    def write(self, key: str, data: bytes) -> None:
        self.set(key, data, tag=key)
        if self.volume() > self.size_limit:
            self.shrink(self.size_limit * 9 // 10)  # So that the next writes need not.

    def shrink(self, max_bytes: int) -> None:
        """Drop the oldest entries until the file fits. diskcache's `cull` drops ten at a time."""
        for key in list(self):
            if self.volume() <= max_bytes:
                break
            self.start_clock()
            self.delete(key)

    def start_clock(self) -> None:
        """Give the next operation `WAIT_SECONDS` to finish."""
        self._deadline = time.monotonic() + WAIT_SECONDS
        self._work_deadline = time.thread_time() + WAIT_SECONDS

    def disconnect(self) -> None:
        """Close the connection. The next operation opens a new one."""
        connection, self._connection = self._connection, None
        if connection is not None:
            with contextlib.suppress(sqlite3.Error):
                connection.close()

    def _connect(self) -> sqlite3.Connection:
        _prepare(self._home)
        self._connection = connection = sqlite3.connect(
            os.path.join(self._home, _FILES[0]),
            timeout=WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        connection.set_progress_handler(lambda: time.thread_time() > self._work_deadline, 100_000)
        for pragma in _PRAGMAS:
            self._apply(connection, pragma)
        return connection

    def _apply(self, connection: sqlite3.Connection, pragma: str) -> None:
        while True:
            try:
                connection.execute(f"PRAGMA {pragma}").fetchall()
                return
            except sqlite3.OperationalError as error:
                # SQLite does not wait for the lock that a change of journal mode needs.
                if "locked" not in str(error) or time.monotonic() > self._deadline:
                    self.disconnect()
                    raise
                time.sleep(0.005)

    # What follows replaces diskcache's handling of connections and settings.

    @property
    def _con(self) -> sqlite3.Connection:
        return self._connection or self._connect()

    @property
    def _sql_retry(self) -> Any:
        return self._con.execute

    def close(self) -> None:
        pass

    def reset(self, key: Any, value: Any = None, update: bool = True) -> int:
        return 0  # The one result that diskcache uses: the size of values kept in files.


def is_damage(error: Exception) -> bool:
    """Tell a fault of the database's contents from one of its surroundings."""
    if isinstance(error, OSError | MemoryError | diskcache.Timeout):
        return False
    return not (
        isinstance(error, sqlite3.OperationalError)
        and any(fault in str(error) for fault in _OUTSIDE_FAULTS)
    )


def erase(folder: str) -> None:
    """Delete the store's files; of a link, only the link."""
    home = os.path.join(folder, _SUBFOLDER)
    _check_home(home)
    for name in _FILES:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(home, name))


def size_on_disk(folder: str) -> int:
    size = 0
    for name in _FILES:
        with contextlib.suppress(OSError):
            size += os.lstat(os.path.join(folder, _SUBFOLDER, name)).st_size
    return size


def _check_home(home: str) -> None:
    if not stat.S_ISDIR(os.lstat(home).st_mode):
        raise NotADirectoryError(f"{_SUBFOLDER} in it is not a plain folder")


def _prepare(home: str) -> None:
    """Make the private folder, and check that nothing in it leads SQLite elsewhere."""
    os.makedirs(os.path.dirname(home), mode=0o700, exist_ok=True)
    with contextlib.suppress(FileExistsError):
        os.mkdir(home, mode=0o700)
    _check_home(home)
    for name in _FILES:
        path = os.path.join(home, name)
        with contextlib.suppress(FileNotFoundError):
            status = os.lstat(path)
            if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                raise ValueError(f"{name} is a link or a special file")
            if name.endswith("-journal") and _names_another_file(path, status.st_size):
                raise ValueError(f"{name} names another file")


def _names_another_file(journal: str, size: int) -> bool:
    """Tell whether a journal ends in the name of a super-journal, which SQLite would delete."""
    if size <= len(_JOURNAL_MAGIC):  # Another process may be about to start it with those bytes.
        return False
    with open(journal, "rb") as file:
        file.seek(size - len(_JOURNAL_MAGIC))
        return file.read(len(_JOURNAL_MAGIC)) == _JOURNAL_MAGIC
