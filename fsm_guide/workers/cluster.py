"""Compiles on a Dask cluster. Only this module imports Dask."""

import contextlib
import uuid
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import distributed

from fsm_guide.errors import FsmGuideError, FsmGuideWarning, UsageError
from fsm_guide.storage.cached import compiler_version
from fsm_guide.workers import tasks


class _Job(distributed.WorkerPlugin):  # type: ignore[misc]
    """The scheduler gives a plugin to each worker once, and to any that joins later."""

    def __init__(self, setting: tasks.Setting) -> None:
        self.setting, self.compiler = setting, compiler_version()

    def setup(self, worker: Any) -> None:
        if compiler_version() != self.compiler:
            raise UsageError(
                f"the worker at {worker.address} has another release of fsm-guide or of Python. "
                "Install the same ones everywhere."
            )


def _compile_batch(sources: list[str], name: str) -> tasks.Reply:
    return tasks.compile_batch(sources, distributed.get_worker().plugins[name].setting)


def connect(address: str) -> Any:
    """Return a client of the scheduler at `address`."""
    try:
        return distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None


def opened(client: Any, setting: tasks.Setting) -> Iterator[Callable[[list[str]], Any]]:
    """Send `setting` to the workers, yield a function that submits a batch, and then clean up."""
    name = f"fsm-guide-{uuid.uuid4().hex}"
    if not client.nthreads():
        warnings.warn("The cluster has no workers yet. Waiting.", FsmGuideWarning, stacklevel=2)
    try:
        try:
            client.register_plugin(_Job(setting), name=name)
        except FsmGuideError:
            raise
        except Exception as error:
            raise UsageError(
                f"the cluster cannot take the job: {error!r:.300}. Is fsm-guide installed on the "
                "scheduler and on every worker?"
            ) from error
        submit = client.get_executor(pure=False).submit
        yield lambda batch: submit(_compile_batch, batch, name)
    finally:
        with contextlib.suppress(Exception):
            client.unregister_worker_plugin(name)
