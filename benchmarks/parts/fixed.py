"""The parts whose workloads do not depend on the chosen schemas."""

import contextlib
import dataclasses
import itertools
from typing import Any

from benchmarks import tasks
from benchmarks.engines import OURS
from benchmarks.parts.plan import Plan, compare, measure_case, summary, track
from benchmarks.workloads import everyday, grammars, requests, scaled, tools, warm_up

APPLY_ROWS = 32
_BOUNDS = (700, 3000, 10_000)
_VOCABULARY_SIZES = (32_768, 65_536, 131_072, 262_144)
_SCALES = (1, 10, 100)
_BATCH_SIZES = (1, 4, 16, 64, 256)


def apply(plan: Plan) -> dict[str, Any]:
    """Masking a batch of logits on the CPU: by engine, then by mask and type."""
    jobs = [(mask, dtype) for dtype in ("float32", "bfloat16") for mask in tasks.MASKS]
    results: dict[str, Any] = {}
    for name in plan.present([OURS, "xgrammar"]):
        with plan.worker(name) as worker:
            worker.caps = dataclasses.replace(plan.caps, seconds=120)  # It has torch to import.
            results[name] = {
                f"{mask} {dtype}": worker.call(
                    tasks.apply_ns, mask=mask, dtype=dtype, n_rows=APPLY_ROWS
                )
                for mask, dtype in track(jobs, f"apply, {name}")
            }
    return results


def scaling(plan: Plan) -> dict[str, Any]:
    """Curves over the size of the vocabulary, the schema, the batch and the output."""
    names = plan.present([OURS, "llguidance"])
    results: dict[str, Any] = {"vocabulary": {}, "schema": {}, "batch": {}, "length": {}}
    for size in _VOCABULARY_SIZES:
        resized = dataclasses.replace(plan, vocabulary=f"tekken:{size}")
        workers = [resized.worker(name) for name in names]
        results["vocabulary"][size] = compare(workers, everyday.SCHEMAS, f"{size:,} tokens")
    recipe = next(case for case in everyday.SCHEMAS if case.name == "recipe")
    tokens = plan.tokenizer.encode(recipe.valid[0])
    with contextlib.ExitStack() as stack:  # The engines take turns at each point of a curve.
        workers = [stack.enter_context(plan.worker(name)) for name in names]
        for scale, worker in track([*itertools.product(_SCALES, workers)], "schema size"):
            records = [measure_case(worker, scaled.sized_schema(scale, seed)) for seed in range(7)]
            results["schema"].setdefault(scale, {})[worker.engine] = summary(worker, records)
        for n_rows, worker in track([*itertools.product(_BATCH_SIZES, workers)], "batch size"):
            results["batch"].setdefault(worker.engine, {})[n_rows] = worker.call(
                tasks.batch_step_ns, source=recipe.source, tokens=tokens, n_rows=n_rows
            )
        for worker in workers:
            results["length"][worker.engine] = measure_case(worker, scaled.long_output(600))
    return results


def grammars_and_tools(plan: Plan) -> dict[str, Any]:
    """Grammars, tool calls and constraints made per request: by workload, then by engine."""
    workloads = {
        "grammars": grammars.cases(),
        "tool calls": tools.everyday_tools("auto"),
        "required tool calls": tools.everyday_tools("required"),
        "128 tools": [tools.many_tools(128, seed) for seed in range(7)],
        "SQL over 60 tables": [requests.sql(60, 25, seed) for seed in range(3)],
        "a quote from 3,000 words": [requests.quote(3000, seed) for seed in range(3)],
        **{
            f"repeats of {unit} up to {bound:,}": [requests.repeats(bound)[i]]
            for i, unit in enumerate(("characters", "words"))
            for bound in _BOUNDS
        },
    }
    results: dict[str, Any] = {name: {} for name in workloads}
    with contextlib.ExitStack() as stack:
        names = plan.present([OURS, "llguidance"])
        workers = [stack.enter_context(plan.worker(name)) for name in names]
        for name, worker in track([*itertools.product(workloads, workers)], "grammars and tools"):
            for case in (warm_up.LARK, tools.many_tools(6, 0), requests.quote(30, 0)):
                measure_case(worker, case)
            records = [measure_case(worker, case) for case in workloads[name]]
            results[name][worker.engine] = summary(worker, records)
    return results


def languages(plan: Plan) -> dict[str, Any]:
    """The chosen folder of grammars."""
    workers = [plan.worker(name) for name in plan.present([OURS, "llguidance"])]
    runs = compare(workers, [warm_up.LARK, *plan.grammars], "languages")
    return {name: run | {"records": run["records"][1:]} for name, run in runs.items()}
