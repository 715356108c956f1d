"""The compiler that a server shares between its requests."""

import concurrent.futures
import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Generator
from typing import Any

import cachetools

from fsm_guide._util.arguments import whole_number
from fsm_guide.api import give_warnings
from fsm_guide.bundle import Bundle, aliases_of, entry_in, file_of, index_at
from fsm_guide.constraints.base import Constraint, check_constraint, source_of
from fsm_guide.errors import IndexFileError, UsageError
from fsm_guide.index import Index
from fsm_guide.limits import DEFAULT_LIMITS, Limits, check_limits
from fsm_guide.native import library
from fsm_guide.rollout import BundleLocation, Watched, are_latest, latest, open_bundles
from fsm_guide.storage.index_file import Contents
from fsm_guide.storage.store import DEFAULT_CACHE, CacheLocation, Store, open_store
from fsm_guide.vocabulary.vocabulary import Vocabulary, check_vocabulary
from fsm_guide.workers import tasks
from fsm_guide.workers.pool import Pool

_Memory = cachetools.LRUCache[str, Contents]  # Indexes by their source.
_OBJECT_BYTES = 4096  # About the size of the Python objects around an index's tables.


class IndexFuture(concurrent.futures.Future[Index]):
    """A future that asyncio can await as it is."""

    def __await__(self) -> Generator[Any, None, Index]:
        import asyncio

        return self.result() if self.done() else (yield from asyncio.wrap_future(self).__await__())


class BackgroundCompiler:
    """Compiles constraints in other processes, and keeps recent indexes. Safe for any thread.

    There are at most `workers` processes: one at first, and more when requests have to wait.
    The indexes in memory take at most `max_bytes`. The other arguments are those of `compile`;
    with `bundle_only` no process is started. A bundle of an older format gets as many processes of
    its own, which compile its indexes again while other requests go on.

    When a bundle's path comes to name a new file, a thread checks all of it. Meanwhile the old
    bundle serves what it has, and other requests wait.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        *,
        workers: int = 2,
        max_bytes: int = 256 * 2**20,
        cache: CacheLocation = DEFAULT_CACHE,
        limits: Limits | None = None,
        bundle: BundleLocation = None,
        bundle_only: bool = False,
    ) -> None:
        check_vocabulary(vocabulary)
        check_limits(limits)
        self._opened = open_bundles(bundle, vocabulary, bundle_only, Watched)
        memory = _Memory(whole_number(max_bytes, "max_bytes"), _size)
        workers, store = whole_number(workers, "workers", 1), open_store(cache)
        self._requests = requests = _Requests(vocabulary, memory)
        weakref.finalize(self, requests.retire).atexit = False
        self._start_pool = functools.partial(requests.start_pool, store, workers)
        self._bundles: list[Bundle] = []
        self._migrating: Pool | None = None
        self._checker = concurrent.futures.ThreadPoolExecutor(1, "fsm_guide")
        if self._opened:
            library.load()  # A request should not have to. Without a bundle, the pool does it.
            self._take_up()
        self._pool = None if bundle_only else self._start_pool(limits or DEFAULT_LIMITS)

    def submit(self, constraint: Constraint) -> IndexFuture:
        """Return at once a future of the index, which may be awaited.

        A constraint that cannot be compiled fails its own future and nothing else. Equal
        constraints share a compile but not a future, so each request may cancel its own.
        """
        check_constraint(constraint, "constraint")
        self._requests.check()
        future, bundles = IndexFuture(), self._bundles
        if are_latest(self._opened, bundles):
            self._look_up(future, constraint, bundles)
            return future
        self._checker.submit(self._take_up)
        with contextlib.suppress(IndexFileError):  # A large file may have been overwritten.
            if (entry := entry_in(bundles, constraint, False)) and not file_of(entry[0]).is_older:
                future.set_result(index_at(*entry, constraint, None))
                return future
        self._checker.submit(lambda: self._look_up(future, constraint, self._bundles))
        return future

    def _take_up(self) -> None:
        bundles = latest(self._opened)
        for bundle in bundles:
            if file_of(bundle).is_older:
                aliases_of(bundle)
                self._migrating = self._migrating or self._start_pool(None)
        self._bundles = bundles

    def _look_up(self, future: IndexFuture, constraint: Constraint, bundles: list[Bundle]) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):  # It has been cancelled.
            try:
                entry = entry_in(bundles, constraint, self._pool is None)
                if entry and not file_of(entry[0]).is_older:
                    future.set_result(index_at(*entry, constraint, None))
                elif pool := self._migrating if entry else self._pool:
                    older = entry and file_of(entry[0]).source(entry[1])
                    self._requests.add(future, constraint, pool, older)
            except Exception as error:
                future.set_exception(error)

    @property
    def vocabulary(self) -> Vocabulary:
        return self._requests.vocabulary

    @property
    def nbytes(self) -> int:
        """What the indexes in memory count towards `max_bytes`."""
        return int(self._requests.memory.currsize)

    def close(self) -> None:
        """End the processes, and fail the unfinished futures. Indexes stay usable."""
        self._requests.close()

    def __enter__(self) -> "BackgroundCompiler":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _size(contents: Contents) -> int:
    # The source is held as the key, as text, and in the bytes that the tables are views of.
    tables = contents.program.code.nbytes + contents.program.pool.nbytes
    return tables + 3 * len(contents.source) + _OBJECT_BYTES


class _Requests:
    """The futures that wait, by source. Those with one source share a compile in the pool.

    Futures refer to this and not to the compiler, so a dropped compiler can end its processes.
    """

    def __init__(self, vocabulary: Vocabulary, memory: _Memory) -> None:
        self.vocabulary, self.memory = vocabulary, memory
        self._pid, self._is_open = os.getpid(), True
        self._lock = threading.RLock()  # Guards the memory, and all that follows.
        self._pools: list[Pool] = []
        self._compiles: dict[str, concurrent.futures.Future[tasks.Reply]] = {}
        self._waiting: dict[str, list[tuple[IndexFuture, Constraint]]] = {}

    def check(self) -> None:
        if os.getpid() != self._pid:
            raise UsageError("a BackgroundCompiler cannot cross a fork. Make one in each process.")
        if not self._is_open:
            raise UsageError("this BackgroundCompiler has been closed")

    def start_pool(self, store: Store | None, workers: int, limits: Limits | None) -> Pool:
        with self._lock:
            self.check()
            self._pools.append(Pool(tasks.Setting.of(self.vocabulary, limits, store), workers))
            return self._pools[-1]

    def add(
        self, future: IndexFuture, constraint: Constraint, pool: Pool, older: str | None
    ) -> None:
        """Settle `future`, if need be through `pool`. `older` is its source in an older bundle."""
        source = source_of(constraint)
        with self._lock:
            self.check()
            if (contents := self.memory.get(source)) is not None:
                future.set_result(Index(contents, self.vocabulary, constraint, True))
                return
            self._waiting.setdefault(source, []).append((future, constraint))
            future.add_done_callback(functools.partial(self._drop_if_unwanted, source))
            if source not in self._compiles:
                finish = functools.partial(self._finish, source, not older)
                self._compiles[source] = pool.submit([older or source])
                self._compiles[source].add_done_callback(finish)

    def _drop_if_unwanted(self, source: str, _future: object) -> None:
        with self._lock:
            if source in self._waiting and all(
                each.cancelled() for each, _ in self._waiting[source]
            ):
                self._compiles[source].cancel()

    def _finish(
        self, source: str, may_warn: bool, compiled: concurrent.futures.Future[tasks.Reply]
    ) -> None:
        try:
            (result,) = tasks.decoded(compiled.result(), self.vocabulary)
            if may_warn and not isinstance(result, Exception):
                give_warnings(result[0])
        except Exception as error:
            self._settle(source, error)
        else:
            self._settle(source, result)

    def _settle(self, source: str, result: tasks.Result | Exception) -> None:
        with self._lock:
            waiting, _ = self._waiting.pop(source, []), self._compiles.pop(source, None)
            if not isinstance(result, Exception):
                with contextlib.suppress(ValueError):  # It is larger than the whole cap.
                    self.memory[source] = result[0]
        for i, (future, constraint) in enumerate(waiting):
            if not future.set_running_or_notify_cancel():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(Index(result[0], self.vocabulary, constraint, result[1] or i > 0))

    def retire(self) -> None:
        for pool in self._pools if os.getpid() == self._pid else ():
            pool.retire()

    def close(self) -> None:
        if os.getpid() != self._pid:
            return
        with self._lock:
            self._is_open, sources = False, list(self._waiting)
        for source in sources:
            self._settle(source, UsageError("the BackgroundCompiler was closed before it finished"))
        for pool in self._pools:
            pool.close()
