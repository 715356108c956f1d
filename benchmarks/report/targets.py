"""The project's speed and size targets, each beside what was measured."""

import math
from typing import NamedTuple

from benchmarks.engines import OURS
from benchmarks.report.figures import data_of, only_hits, pair
from benchmarks.report.markdown import number, table
from benchmarks.results import Results


class Target(NamedTuple):
    measure: str
    peer: str
    ours: float
    theirs: float
    must: float  # The least `theirs / ours`.
    aim: float | None = None

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def targets(results: Results) -> list[Target]:
    """Return the targets whose two sides were measured."""
    main = data_of(results, "main")
    ours, llg = pair(main, "llguidance")
    ours_too, glr = pair(main, "glrmask")
    hit, cold = pair(only_hits(data_of(results, "cache").get("hit", {})), "llguidance")
    found = [
        Target("mean step, µs", "llguidance", ours.mean_step, llg.mean_step, 10, 20),
        Target("mean step, µs", "glrmask", ours_too.mean_step, glr.mean_step, 2, 4),
        Target("p99.9 step, µs", "llguidance", ours.step(99.9), llg.step(99.9), 30, 100),
        Target("p50 compile, ms", "llguidance", ours.compile(50), llg.compile(50), 1 / 3, 1),
        Target("p50 compile, ms", "glrmask", ours_too.compile(50), glr.compile(50), 10),
        Target("p99 compile, ms", "llguidance", ours.compile(99), llg.compile(99), 1 / 10, 1 / 2),
        Target("p50 index, KiB", "glrmask", ours_too.size(50), glr.size(50), 4, 10),
        Target("p50 cache hit, ms", "llguidance's compile", hit.compile(50), cold.compile(50), 1),
    ]
    applied = data_of(results, "apply")
    for job, theirs in applied.get("xgrammar", {}).items():
        times = applied[OURS][job]["ns"] / 1e3, theirs["ns"] / 1e3
        found.append(Target(f"`apply_bitmask`, {job}, µs", "xgrammar", *times, 2, 5))
    if started := data_of(results, "startup"):
        times = started["token list"] / 1e6, started["import numba"] / 1e6
        found.append(Target("new process to first mask, ms", "`import numba`", *times, 1 / 2))
    workloads = data_of(results, "grammars")
    for name, must in (("grammars", 3), ("tool calls", 10), ("required tool calls", 10)):
        ours, llg = pair(workloads.get(name, {}), "llguidance")
        times = ours.mean_step, llg.mean_step
        found.append(Target(f"mean step on {name}, µs", "llguidance", *times, must))
    ours, llg = pair(workloads.get("128 tools", {}), "llguidance")
    times = ours.compile(50), llg.compile(50)
    found.append(Target("compile of 128 tools, ms", "llguidance", *times, 1 / 3))
    return [target for target in found if not math.isnan(target.ratio)]


def targets_table(results: Results) -> str:
    rows = [
        (t.measure, t.ours, t.peer, t.theirs, *map(_factor, (t.ratio, t.must, t.aim)), _outcome(t))
        for t in targets(results)
    ]
    head = ["measure", OURS, "beside", "theirs", "we are", "target", "aim", "outcome"]
    return table(head, rows) if rows else ""


def _factor(ratio: float | None) -> str:
    if ratio is None or ratio == 1:
        return "level" if ratio else "–"
    return f"{number(ratio)}× better" if ratio > 1 else f"{number(1 / ratio)}× worse"


def _outcome(target: Target) -> str:
    if target.ratio < target.must:
        return "**missed**"
    return "aim met" if target.aim and target.ratio >= target.aim else "met"
