"""The parts that run over the chosen schemas."""

import contextlib
import dataclasses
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
FEWEST_MEMORY_CASES, _MOST_MEMORY_CASES = 50, 200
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
    fewest: int,
    limit: float,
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
    """For each peer, and for fsm_guide on the same cases: the peak of one compile, and what stays.

    A peer takes cases until it has compiled enough of them and its time is up.
    """
    plan = dataclasses.replace(plan, caps=dataclasses.replace(plan.caps, poll_seconds=0.001))
    # A case that has just met the time limit must not end the process that keeps them all.
    caps = dataclasses.replace(plan.caps, seconds=3 * plan.caps.seconds)
    patient = dataclasses.replace(plan, caps=caps)
    ours: dict[str, int | None] = {}
    results, held = {}, {}
    for name in plan.present(name for name in ENGINES if name != OURS):
        peaks: dict[str, int] = {}
        cases: list[Case] = []
        with plan.worker(name) as worker, plan.worker(OURS) as our_worker:
            worker.start()
            deadline = time.monotonic() + plan.slow_seconds / 5
            last_call = time.monotonic() + plan.slow_limit
            for case in track(_queue(plan, name), f"peak memory, {name}"):
                if case.name not in ours:
                    ours[case.name] = _peak(our_worker, case)
                if ours[case.name] is not None and (peak := _peak(worker, case)) is not None:
                    peaks[case.name] = peak
                    cases.append(dataclasses.replace(case, valid=case.valid[:1], invalid=[]))
                is_enough = len(cases) >= FEWEST_MEMORY_CASES and time.monotonic() > deadline
                if is_enough or len(cases) == _MOST_MEMORY_CASES or time.monotonic() > last_call:
                    break
        cases, theirs = _hold(patient.worker(name), cases)
        if key := tuple(case.name for case in cases):
            if key not in held:
                held[key] = _hold(patient.worker(OURS), cases)[1]
            results[name] = {
                "cases": len(key),
                name: theirs | {"compiles": [peaks[each] for each in key]},
                OURS: held[key] | {"compiles": [ours[each] for each in key]},
            }
    return results


def _peak(worker: Worker, case: Case) -> int | None:
    return worker.record(tasks.compile_peak, kind=case.kind, source=case.source).get("bytes")


def _hold(worker: Worker, cases: list[Case]) -> tuple[list[Case], dict[str, Any]]:
    """Compile, use and keep the cases. Return those before the process was lost, and the cost."""
    kept, growth = [], {}
    with worker:
        before = worker.call(tasks.resident_bytes)
        for case in track(cases, f"retained memory, {worker.engine}"):
            if "cpu_ns" not in measure_case(worker, case, keep=True):
                break
            kept.append(case)
            retained = worker.call(tasks.resident_bytes)
            peak = max(retained, worker.peak_resident)
            growth = {"retained": retained - before, "peak": peak - before}
    return kept, growth
