"""The processes of this machine that compile, as an executor. One that dies is replaced."""

import collections
import contextlib
import threading
from concurrent.futures import Future

from fsm_guide.errors import FsmGuideError
from fsm_guide.workers.process import Worker
from fsm_guide.workers.tasks import Reply, Setting


class Pool:
    """One process at first, and up to `max_workers` when batches have to wait. Safe for any thread.

    Each process has a thread, which hands it the next batch.
    """

    def __init__(self, setting: Setting, max_workers: int) -> None:
        self._setting, self._max_workers = setting, max_workers
        self._changed = threading.Condition()  # Guards all that follows.
        self._waiting: collections.deque[tuple[list[str], Future[Reply]]] = collections.deque()
        self._threads: list[threading.Thread] = []
        self._workers: dict[threading.Thread, Worker] = {}
        self._n_busy, self._is_retired, self._is_closed = 0, False, False
        self._add_thread()

    def submit(self, sources: list[str]) -> Future[Reply]:
        """Return a future of what `tasks.compile_batch` answers."""
        future: Future[Reply] = Future()
        with self._changed:
            self._waiting.append((sources, future))
            self._changed.notify()
            self._grow()
        return future

    def retire(self) -> None:
        """End each process once nothing waits for it."""
        with self._changed:
            self._is_retired = True
            self._changed.notify_all()

    def close(self) -> None:
        """End the processes now. Futures that have not started are never settled."""
        with self._changed:
            self._is_closed = True
            self._waiting.clear()
            self.retire()
        for worker in list(self._workers.values()):
            worker.kill()
        for thread in self._threads:
            if thread is not threading.current_thread():  # A future's callback may close it.
                thread.join()

    def _grow(self) -> None:
        if self._waiting and self._n_busy == len(self._threads) < self._max_workers:
            self._add_thread()

    def _add_thread(self) -> None:
        self._threads.append(threading.Thread(target=self._work, name="fsm_guide", daemon=True))
        self._threads[-1].start()

    def _work(self) -> None:
        with contextlib.suppress(FsmGuideError):  # The first batch tries again, and reports.
            self._worker()
        while self._run_next():
            pass
        if worker := self._workers.get(threading.current_thread()):
            worker.close()

    def _run_next(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_retired)
            if not self._waiting:
                return False
            sources, future = self._waiting.popleft()
            if not future.set_running_or_notify_cancel():
                return True
            self._n_busy += 1
            self._grow()
        try:
            outcome: Reply | Exception = self._worker().compile(sources)
        except Exception as error:
            outcome = error
        with self._changed:
            self._n_busy -= 1
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
        return True

    def _worker(self) -> Worker:
        """Return this thread's process, which is replaced if it has ended."""
        if worker := self._workers.get(threading.current_thread()):
            if worker.is_alive:
                return worker
            worker.close()
        worker = self._workers[threading.current_thread()] = Worker()
        if self._is_closed:  # `close` may have missed this one.
            worker.kill()
        worker.prepare(self._setting)
        return worker
