"""Compiles on a Dask cluster. Only this module imports Dask."""

import contextlib
import uuid
import warnings
from typing import Any

import distributed

from fsm_guide.bulk import tasks
from fsm_guide.errors import FsmGuideError, FsmGuideWarning, UsageError
from fsm_guide.index.cached import compiler_version
from fsm_guide.limits import Limits
from fsm_guide.vocabulary.vocabulary import Vocabulary


class _Job(distributed.WorkerPlugin):  # type: ignore[misc]
    """The scheduler gives a plugin to each worker once, and to any that joins later."""

    def __init__(self, vocabulary: Vocabulary, limits: Limits) -> None:
        self.packed, self.limits = tasks.PackedVocabulary.of(vocabulary), limits
        self.compiler = compiler_version()

    def setup(self, worker: Any) -> None:
        if compiler_version() != self.compiler:
            raise UsageError(
                f"the worker at {worker.address} has another release of fsm-guide or of Python. "
                "Install the same ones everywhere."
            )


def _compile_batch(sources: list[str], name: str) -> tasks.Reply:
    job = distributed.get_worker().plugins[name]
    return tasks.compile_batch(sources, job.packed, job.limits)


def connect(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None


def run(client: Any, sources: list[str], vocabulary: Vocabulary, limits: Limits) -> tasks.Outcomes:
    name = f"fsm-guide-{uuid.uuid4().hex}"
    if not client.nthreads():
        warnings.warn("The cluster has no workers yet. Waiting.", FsmGuideWarning, stacklevel=2)
    try:
        try:
            client.register_plugin(_Job(vocabulary, limits), name=name)
        except FsmGuideError:
            raise
        except Exception as error:
            raise UsageError(
                f"the cluster cannot take the job: {error!r:.300}. Is fsm-guide installed on the "
                "scheduler and on every worker?"
            ) from error
        submit = client.get_executor(pure=False).submit
        yield from tasks.run(lambda batch: submit(_compile_batch, batch, name), sources, vocabulary)
    finally:
        with contextlib.suppress(Exception):
            client.unregister_worker_plugin(name)
