"""The compiler that a server shares between its requests."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import os
import threading
import weakref
from collections.abc import Generator
from typing import Any

from fsm_guide.constraints.base import Constraint
from fsm_guide.errors import FsmGuideError, UsageError
from fsm_guide.index.bundle import BundleLocation, open_bundle
from fsm_guide.index.file import Contents
from fsm_guide.index.index import Index, check_vocabulary
from fsm_guide.index.store import DEFAULT_CACHE, CacheLocation, open_store
from fsm_guide.limits import DEFAULT_LIMITS, Limits
from fsm_guide.runtime.bitmask import whole_number
from fsm_guide.service.worker import Worker
from fsm_guide.vocabulary.vocabulary import Vocabulary

_OBJECT_BYTES = 4096  # An allowance for the Python objects around an index's tables.


class IndexFuture(concurrent.futures.Future[Index]):
    """A future that asyncio can await as it is."""

    def __await__(self) -> Generator[Any, None, Index]:
        import asyncio

        return self.result() if self.done() else (yield from asyncio.wrap_future(self).__await__())


class BackgroundCompiler:
    """Compiles constraints in other processes, and keeps recent indexes. Safe for any thread.

    There are at most `workers` processes: one at first, and more when requests have to wait.
    The indexes in memory take at most `max_bytes`. The other arguments are those of `compile`;
    with `bundle_only` no process is started.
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
        if not isinstance(limits, Limits | None):
            raise UsageError(f"limits is a {type(limits).__name__}, but must be a Limits")
        self._bundle, self._bundle_only = open_bundle(bundle, vocabulary, bundle_only), bundle_only
        if self._bundle:
            _load_kernels(next(iter(self._bundle.values())))
        store = None if bundle_only else open_store(cache)
        options = {
            "cache": store and store.folder,
            "limits": dataclasses.asdict(limits or DEFAULT_LIMITS),
        }
        memory = _Memory(whole_number(max_bytes, "max_bytes"))
        self._queue = _Queue(vocabulary, options, whole_number(workers, "workers", 1), memory)
        weakref.finalize(self, self._queue.retire).atexit = False
        if not bundle_only:
            self._queue.add_thread()

    def submit(self, constraint: Constraint) -> IndexFuture:
        """Return at once a future of the index, which may be awaited.

        A constraint that cannot be compiled fails its own future and nothing else. Equal
        constraints share a compile but not a future, so each request may cancel its own.
        """
        if not isinstance(constraint, Constraint):
            raise UsageError(
                f"submit takes a Constraint, such as JsonSchema(schema), not {constraint!r:.60}"
            )
        self._queue.check()
        if self._bundle is None:
            return self._queue.submit(constraint)
        future = IndexFuture()
        try:
            index = (self._bundle._require if self._bundle_only else self._bundle.find)(constraint)
        except FsmGuideError as error:
            future.set_exception(error)
            return future
        if index is None:
            return self._queue.submit(constraint)
        future.set_result(index)
        return future

    @property
    def vocabulary(self) -> Vocabulary:
        return self._queue.vocabulary

    @property
    def nbytes(self) -> int:
        """What the indexes in memory count towards `max_bytes`."""
        return self._queue.memory.nbytes

    def close(self) -> None:
        """End the processes, and fail the unfinished futures. Indexes stay usable."""
        self._queue.close()

    def __enter__(self) -> "BackgroundCompiler":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _load_kernels(index: Index) -> None:
    """The first guide and mask of a process load kernels, which a decoding step should not."""
    index.guide().allowed_tokens()


class _Memory:
    """Indexes by their source. Past `max_bytes`, the least recently used go."""

    def __init__(self, max_bytes: int) -> None:
        self.nbytes, self._max_bytes = 0, max_bytes
        self._kept: collections.OrderedDict[str, Contents] = collections.OrderedDict()

    def get(self, source: str) -> Contents | None:
        if (contents := self._kept.get(source)) is not None:
            self._kept.move_to_end(source)
        return contents

    def put(self, source: str, contents: Contents) -> None:
        if _size(contents) <= self._max_bytes:
            self._kept[source] = contents
            self.nbytes += _size(contents)
            while self.nbytes > self._max_bytes:
                self.nbytes -= _size(self._kept.popitem(last=False)[1])


def _size(contents: Contents) -> int:
    # The source is held as the key, as text, and in the bytes that the tables are views of.
    tables = contents.program.code.nbytes + contents.program.pool.nbytes
    return tables + 3 * len(contents.source) + _OBJECT_BYTES


class _Queue:
    """The requests that wait, and a thread for each process, which hands it the next one."""

    def __init__(
        self, vocabulary: Vocabulary, options: dict[str, Any], max_workers: int, memory: _Memory
    ) -> None:
        self.vocabulary, self.memory = vocabulary, memory
        self._options, self._max_workers = options, max_workers
        self._pid = os.getpid()
        self._changed = threading.Condition()  # Guards the memory, and all that follows.
        self._requests: dict[str, list[tuple[IndexFuture, Constraint]]] = {}  # By source.
        self._unstarted: collections.deque[str] = collections.deque()
        self._threads: list[threading.Thread] = []
        self._workers: dict[threading.Thread, Worker] = {}
        self._is_open = True

    def check(self) -> None:
        if os.getpid() != self._pid:
            raise UsageError("a BackgroundCompiler cannot cross a fork. Make one in each process.")
        if not self._is_open:
            raise UsageError("this BackgroundCompiler has been closed")

    def submit(self, constraint: Constraint) -> IndexFuture:
        source, future = constraint._source, IndexFuture()
        with self._changed:
            self.check()
            if (contents := self.memory.get(source)) is not None:
                future.set_result(Index(contents, self.vocabulary, constraint, True))
                return future
            if source not in self._requests:
                self._requests[source] = []
                self._unstarted.append(source)
                self._changed.notify()
                self._grow()
            self._requests[source].append((future, constraint))
        return future

    def _grow(self) -> None:
        n_busy = len(self._requests) - len(self._unstarted)
        if self._unstarted and self._is_open and n_busy == len(self._threads) < self._max_workers:
            self.add_thread()

    def add_thread(self) -> None:
        self._threads.append(threading.Thread(target=self._work, name="fsm_guide", daemon=True))
        self._threads[-1].start()

    def _work(self) -> None:
        with contextlib.suppress(FsmGuideError):  # The first request tries again, and reports.
            self._worker()
        while (source := self._next()) is not None:
            outcome: tuple[Contents, bool] | Exception
            try:
                outcome = self._worker().compile(source)
                _load_kernels(Index(outcome[0], self.vocabulary))
            except Exception as error:
                outcome = error
            self._settle(source, outcome)
        if worker := self._workers.get(threading.current_thread()):
            worker.close()

    def _worker(self) -> Worker:
        """Return this thread's process, which is replaced if it has ended."""
        thread = threading.current_thread()
        if worker := self._workers.get(thread):
            if worker.is_alive:
                return worker
            worker.close()
        worker = self._workers[thread] = Worker(self.vocabulary, self._options)
        if not self._max_workers:  # `close` has been called, and may have missed this one.
            worker.kill()
        worker.prepare()
        return worker

    def _next(self) -> str | None:
        with self._changed:
            while self._changed.wait_for(lambda: self._unstarted or not self._is_open):
                if not self._unstarted:
                    break
                source = self._unstarted.popleft()
                if not all(future.cancelled() for future, _ in self._requests[source]):
                    self._grow()
                    return source
                for future, _ in self._requests.pop(source):
                    future.set_running_or_notify_cancel()
        return None

    def _settle(self, source: str, outcome: tuple[Contents, bool] | Exception) -> None:
        with self._changed:
            requests = self._requests.pop(source, [])
            if not isinstance(outcome, Exception):
                self.memory.put(source, outcome[0])
        for i, (future, constraint) in enumerate(requests):
            if not future.set_running_or_notify_cancel():
                continue
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                contents, found = outcome
                future.set_result(Index(contents, self.vocabulary, constraint, found or i > 0))

    def retire(self) -> None:
        """Take no more requests, and end each process once nothing waits for it."""
        if os.getpid() == self._pid:
            with self._changed:
                self._is_open = False
                self._changed.notify_all()

    def close(self) -> None:
        if os.getpid() != self._pid:
            return
        with self._changed:
            self.retire()
            self._max_workers = 0
            self._unstarted.clear()
            sources = list(self._requests)
        for source in sources:
            self._settle(source, UsageError("the BackgroundCompiler was closed before it finished"))
        for worker in list(self._workers.values()):
            worker.kill()
        for thread in self._threads:
            if thread is not threading.current_thread():  # A future's callback may close it.
                thread.join()
