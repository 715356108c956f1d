"""What a run was asked to do, and the loop that most parts share."""

import contextlib
import functools
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from benchmarks import tasks
from benchmarks.cases import Case, read_folder
from benchmarks.engines import ENGINES, version
from benchmarks.engines.base import Settings
from benchmarks.supervisor import Caps, Worker
from benchmarks.vocabularies import Tokenizer, load_tokenizer
from benchmarks.workloads import everyday

_Item = TypeVar("_Item")
_TURN = 50  # Cases that one engine takes before the next does, so that drift hits all alike.


@dataclass(frozen=True)
class Plan:
    engines: Sequence[str] = tuple(ENGINES)
    vocabulary: str = "tekken"
    folder: Path | None = None
    count: int | None = None
    key_order: str = "required"
    slow_seconds: float = 25.0
    caps: Caps = field(default_factory=Caps)
    slow_limit: float = math.inf
    grammars: Sequence[Case] = ()
    questions: Path | None = None

    @functools.cached_property
    def cases(self) -> list[Case]:
        if self.folder is None:
            return (everyday.SCHEMAS + everyday.REGEXES)[: self.count]
        return read_folder(self.folder, self.count)

    @property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.vocabulary)

    def present(self, names: Iterable[str]) -> list[str]:
        """Return those of `names` that were asked for and are installed."""
        return [name for name in names if name in self.engines and version(name)]

    def worker(self, engine: str, cache: str | None = None) -> Worker:
        return Worker(engine, self.tokenizer, Settings(self.key_order, cache), self.caps)


def track(items: Sequence[_Item], title: str) -> Iterator[_Item]:
    """Yield the items under a progress bar, which is drawn between them and never during one."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, auto_refresh=False, console=Console(stderr=True)) as progress:
        bar, drawn = progress.add_task(title, total=len(items)), 0.0
        for item in items:
            yield item
            is_due = time.monotonic() > drawn + 0.2
            progress.update(bar, advance=1, refresh=is_due)
            drawn = time.monotonic() if is_due else drawn


def measure_case(worker: Worker, case: Case, **options: Any) -> dict[str, Any]:
    task = worker.tokenizer.task(case)
    return {"name": case.name, **worker.record(tasks.measure, **task, **options)}


def compare(workers: Sequence[Worker], cases: Sequence[Case], title: str) -> dict[str, Any]:
    """Give the same cases to each worker, one worker at a time, and then stop them all."""
    records: dict[str, list[dict[str, Any]]] = {worker.engine: [] for worker in workers}
    turns = [cases[start : start + _TURN] for start in range(0, len(cases), _TURN)]
    with contextlib.ExitStack() as stack:
        for worker in workers:
            stack.enter_context(worker)
        jobs = [(worker, case) for turn in turns for worker in workers for case in turn]
        for worker, case in track(jobs, title):
            records[worker.engine].append(measure_case(worker, case))
        return {worker.engine: summary(worker, records[worker.engine]) for worker in workers}


def summary(worker: Worker, records: list[dict[str, Any]]) -> dict[str, Any]:
    shared = worker.call(tasks.shared_bytes)
    return {"one_off": worker.one_off | {"shared_bytes": shared}, "records": records}
