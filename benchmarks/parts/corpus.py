"""The parts that run over the chosen schemas."""

import contextlib
import dataclasses
import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks import tasks
from benchmarks.cases import Case
from benchmarks.checks import tasks as check_tasks
from benchmarks.engines import ENGINES, LAZY, OURS
from benchmarks.parts.plan import Plan, compare, measure_case, summary, track
from benchmarks.supervisor import Worker, WorkerLostError

_CACHE_CASES = 500
_MEMORY_CASES = 200
FEWEST_SLOW_CASES = 100


def invent_instances(plan: Plan) -> None:
    """Give bare schemas random instances, since without any there would be no step to time."""
    with plan.worker(OURS) as worker:
        for case in track(plan.cases, "inventing instances"):
            with contextlib.suppress(WorkerLostError):  # It is reported when the case is measured.
                case.valid = worker.call(check_tasks.invent_instances, source=case.source)


def main(plan: Plan) -> dict[str, Any]:
    """Every case, on the engines that are quick enough."""
    names = plan.present(name for name, entry in ENGINES.items() if not entry.is_slow)
    return compare([plan.worker(name) for name in names], plan.cases, "main")


def slow(plan: Plan) -> dict[str, Any]:
    """The other engines, each on the first cases: a fixed number, and more while time lasts."""
    runs = {}
    for name in plan.present(name for name, entry in ENGINES.items() if entry.is_slow):
        with plan.worker(name) as worker:
            fewest = len(plan.cases) if name == LAZY else FEWEST_SLOW_CASES
            cases = _within(
                plan.slow_seconds, worker, _queue(plan, name), name, fewest, plan.slow_limit
            )
            runs[name] = summary(worker, [measure_case(worker, case) for case in cases])
    if not runs:
        return {}
    names = {record["name"] for run in runs.values() for record in run["records"]}
    return compare([plan.worker(OURS)], [c for c in plan.cases if c.name in names], "slow") | runs


def _queue(plan: Plan, engine: str) -> list[Case]:
    if engine == LAZY:  # It has our automaton, and invalid instances are not timed.
        return [dataclasses.replace(case, invalid=[]) for case in plan.cases]
    if ENGINES[engine].takes_smallest:
        return sorted(plan.cases, key=lambda case: (not case.valid, len(case.source)))
    return plan.cases


def _within(
    seconds: float,
    worker: Worker,
    cases: Sequence[Case],
    title: str,
    fewest: int = 0,
    limit: float = math.inf,
) -> Iterator[Case]:
    """Yield cases until `seconds` have passed and `fewest` are done, but none after `limit`."""
    worker.start()
    started = time.monotonic()
    for n_done, case in enumerate(track(cases, title), 1):
        yield case
        if time.monotonic() - started > (limit if n_done < fewest else min(seconds, limit)):
            return


def cache(plan: Plan) -> dict[str, Any]:
    """One process fills a cache; another then compiles from it, beside llguidance."""
    cases = [dataclasses.replace(case, valid=[], invalid=[]) for case in plan.cases[:_CACHE_CASES]]
    with tempfile.TemporaryDirectory() as folder:
        missed = compare([plan.worker(OURS, folder)], cases, "cache, filling")
        workers = [plan.worker(OURS, folder), *map(plan.worker, plan.present(["llguidance"]))]
        return {"miss": missed, "hit": compare(workers, cases, "cache, reading")}


def memory(plan: Plan) -> dict[str, Any]:
    """Resident memory while a peer, and then fsm_guide, compiles, uses and keeps the same cases."""
    plan = dataclasses.replace(plan, caps=dataclasses.replace(plan.caps, poll_seconds=0.001))
    cases = [dataclasses.replace(case, invalid=[]) for case in plan.cases[:_MEMORY_CASES]]
    ours_alone = {}  # By the cases' names: several peers may keep the same ones.
    with plan.worker(OURS) as worker:
        cases = [case for case in cases if measure_case(worker, case)["verdict"] == "pass"]
    results = {}
    for name in plan.present(name for name in ENGINES if name != OURS):
        kept, theirs = _hold(plan.worker(name), cases, plan.slow_seconds / 5)
        if kept:
            key = tuple(case.name for case in kept)
            if key not in ours_alone:
                ours_alone[key] = _hold(plan.worker(OURS), kept, float("inf"))[1]
            results[name] = {"cases": len(kept), name: theirs, OURS: ours_alone[key]}
    return results


def peak(plan: Plan) -> dict[str, Any]:
    """The peak memory of each single compile: by engine, then by the case's name."""
    results: dict[str, Any] = {}
    for name in plan.present(ENGINES):
        seconds = plan.slow_seconds / 5 if name not in (OURS, LAZY) else math.inf
        peaks: dict[str, int] = {}
        with plan.worker(name) as worker:
            for case in _within(seconds, worker, plan.cases[:_MEMORY_CASES], f"peak, {name}"):
                record = worker.record(tasks.compile_peak, kind=case.kind, source=case.source)
                peaks |= {case.name: record["bytes"]} if "bytes" in record else {}
        results[name] = peaks
    return results


def _hold(worker: Worker, cases: list[Case], seconds: float) -> tuple[list[Case], dict[str, int]]:
    """Return the cases that were kept before time ran out or the process was lost, and the cost."""
    kept, growth = [], {}
    with worker:
        before = worker.call(tasks.resident_bytes)
        for case in _within(seconds, worker, cases, f"memory, {worker.engine}"):
            record = measure_case(worker, case, keep=True)
            if "cpu_ns" not in record:
                break
            if record["verdict"] == "pass":
                kept.append(case)
                retained = worker.call(tasks.resident_bytes)
                peak = max(retained, worker.peak_resident)
                growth = {"retained": retained - before, "peak": peak - before}
    return kept, growth
