"""Runs many compiles on any executor, so that a lost worker costs only a second try."""

import contextlib
import queue
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Executor, Future
from typing import Any, TypeAlias

from fsm_guide._util.arguments import whole_number
from fsm_guide._util.processes import n_processors
from fsm_guide.errors import FsmGuideError, LimitError, UsageError
from fsm_guide.limits import Limits
from fsm_guide.storage.bundle_file import Refusal
from fsm_guide.storage.index_file import Contents
from fsm_guide.vocabulary.vocabulary import Vocabulary
from fsm_guide.workers import tasks
from fsm_guide.workers.pool import Pool
from fsm_guide.workers.process import NoProcess

Outcome: TypeAlias = Contents | Refusal
Submit: TypeAlias = Callable[[list[str]], Future[tasks.Reply]]

_MOST_IN_A_BATCH = 16
_LEAST_FOR_A_PROCESS = 16  # Sources. Starting a process takes far longer than a usual compile.


class Runner:
    """The `executor` and `workers` arguments of `compile_many`, checked."""

    def __init__(self, executor: Any, workers: int | None) -> None:
        if executor is not None and workers is not None:
            raise UsageError("give workers or an executor, not both: an executor has its own")
        if not isinstance(executor, Executor | None) and not hasattr(executor, "register_plugin"):
            raise UsageError(
                f"executor is a {type(executor).__name__}, but must be a Dask Client, a "
                "concurrent.futures.Executor or None"
            )
        self._executor = executor
        self._workers = None if workers is None else whole_number(workers, "workers", 1)

    def run(
        self, sources: list[str], vocabulary: Vocabulary, limits: Limits
    ) -> Generator[tuple[str, Outcome], None, None]:
        """Yield each source with its outcome. The members of a lost batch are sent again singly."""
        done: queue.SimpleQueue[Future[tasks.Reply]] = queue.SimpleQueue()
        running: dict[Future[tasks.Reply], tuple[list[str], bool]] = {}

        def start(batch: list[str], is_retry: bool) -> None:
            try:
                future = submit(batch)
            except RuntimeError as error:  # The executor is broken or shut down.
                future = Future()
                future.set_exception(error)
            running[future] = batch, is_retry
            future.add_done_callback(done.put)

        size = min(1 + len(sources) // 64, _MOST_IN_A_BATCH)
        setting = tasks.Setting.of(vocabulary, limits)
        with self._opened(setting, len(sources)) as submit, contextlib.ExitStack() as stack:
            stack.callback(lambda: [future.cancel() for future in running])
            for at in range(0, len(sources), size):
                start(sources[at : at + size], False)
            while running:
                batch, is_retry = running.pop(future := done.get())
                error = "it was cancelled" if future.cancelled() else future.exception()
                if error is None:
                    results = tasks.decoded(future.result(), vocabulary)
                    yield from zip(batch, map(_outcome, results), strict=True)
                elif not is_retry:
                    for source in batch:
                        start([source], True)
                elif isinstance(error, NoProcess):
                    raise error
                else:
                    yield batch[0], Refusal(f"its worker was lost: {error!s:.500}", False)

    @contextlib.contextmanager
    def _opened(self, setting: tasks.Setting, n_sources: int) -> Iterator[Submit]:
        if self._executor is None:
            most = self._workers or min(n_processors(), 1 + n_sources // _LEAST_FOR_A_PROCESS)
            with contextlib.closing(Pool(setting, most)) as pool:
                yield pool.submit
        elif hasattr(self._executor, "register_plugin"):
            from fsm_guide.workers import cluster

            yield from cluster.opened(self._executor, setting)
        else:
            yield lambda batch: self._executor.submit(tasks.compile_batch, batch, setting)


def _outcome(result: tasks.Result) -> Outcome:
    """Turn an error into a refusal. It is final unless time ran out, or the worker failed."""
    if not isinstance(result, FsmGuideError):
        return result[0]
    if isinstance(result, LimitError) and "max_seconds" in result.message:
        # Where the time ran out is left unsaid, since it differs from run to run.
        return Refusal("Compiling passes the limit max_seconds. Raise it, or simplify.", False)
    return Refusal(str(result), type(result) is not FsmGuideError)
