"""Compiles in processes of this machine. One that dies is replaced, and the others go on."""

import dataclasses
import os
import queue
import threading
import warnings

from fsm_guide.bulk import tasks
from fsm_guide.errors import FsmGuideError
from fsm_guide.limits import Limits
from fsm_guide.service.worker import Worker
from fsm_guide.vocabulary.vocabulary import Vocabulary
from fsm_guide.warm_up import warm_compiler

_LEAST_FOR_A_PROCESS = 16  # Starting one takes far longer than a usual compile.


def run(
    workers: int | None, sources: list[str], vocabulary: Vocabulary, limits: Limits
) -> tasks.Outcomes:
    if workers is None:
        workers = min(_n_processors(), 1 + len(sources) // _LEAST_FOR_A_PROCESS)
    warm_compiler()  # Else every process would compile the kernels for itself.
    pool = _Pool(sources, vocabulary, limits)
    threads = [threading.Thread(target=pool.work, daemon=True) for _ in sources[:workers]]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some valid output is left out")  # The caller sums up.
        try:
            for thread in threads:
                thread.start()
            for _ in sources:
                if isinstance(result := pool.results.get(), BaseException):
                    raise result
                yield result
        finally:
            pool.stop()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()


def _n_processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Pool:
    def __init__(self, sources: list[str], vocabulary: Vocabulary, limits: Limits) -> None:
        self.results: queue.SimpleQueue[tuple[str, tasks.Outcome] | BaseException]
        self.results = queue.SimpleQueue()
        self._waiting = [(source, False) for source in sources]  # With whether it is a retry.
        self._arguments = vocabulary, {"cache": None, "limits": dataclasses.asdict(limits)}
        self._workers: set[Worker] = set()
        self._is_stopped = False
        self._lock = threading.Lock()

    def work(self) -> None:
        """Keep one process busy until nothing waits."""
        try:
            while self._waiting:
                with self._lock:
                    if self._is_stopped:
                        return
                    self._workers.add(worker := Worker(*self._arguments))
                try:
                    self._feed(worker)
                finally:
                    worker.close()
        except BaseException as error:
            self.results.put(error)

    def _feed(self, worker: Worker) -> None:
        is_prepared = False
        while True:
            try:
                source, is_retry = self._waiting.pop()
            except IndexError:
                return
            try:
                if not is_prepared:
                    worker.prepare()
                    is_prepared = True
                self.results.put((source, worker.compile(source)[0]))
            except FsmGuideError as error:
                if not worker.is_alive and not is_retry:
                    self._waiting.append((source, True))
                elif is_prepared:
                    self.results.put((source, tasks.refusal(error)))
                else:
                    raise  # Processes do not start here.
                if not worker.is_alive:
                    return

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            for worker in self._workers:
                worker.kill()
