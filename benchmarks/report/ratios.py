"""The headline figures, each beside a peer's from the same run."""

import math
from typing import NamedTuple

from benchmarks.engines import OURS
from benchmarks.report.figures import data_of, only_hits, pair
from benchmarks.report.markdown import number, table
from benchmarks.results import Results

_PER_REQUEST = ("SQL", "a quote", "repeats")  # How the names of those workloads start.


class Figure(NamedTuple):
    measure: str
    peer: str
    ours: float
    theirs: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def figures(results: Results) -> list[Figure]:
    """Return the figures whose two sides were measured."""
    main = data_of(results, "main")
    ours, llg = pair(main, "llguidance")
    ours_too, glr = pair(main, "glrmask")
    hit, cold = pair(only_hits(data_of(results, "cache").get("hit", {})), "llguidance")
    found = [
        Figure("mean step, µs", "llguidance", ours.mean_step, llg.mean_step),
        Figure("mean step, µs", "glrmask", ours_too.mean_step, glr.mean_step),
        Figure("p99.9 step, µs", "llguidance", ours.step(99.9), llg.step(99.9)),
        Figure("p50 compile, ms", "llguidance", ours.compile(50), llg.compile(50)),
        Figure("p50 compile, ms", "glrmask", ours_too.compile(50), glr.compile(50)),
        Figure("p99 compile, ms", "llguidance", ours.compile(99), llg.compile(99)),
        Figure("p50 index, KiB", "glrmask", ours_too.size(50), glr.size(50)),
        Figure("p50 cache hit, ms", "llguidance's compile", hit.compile(50), cold.compile(50)),
    ]
    applied = data_of(results, "apply")
    for job, theirs in applied.get("xgrammar", {}).items():
        times = applied[OURS][job]["ns"] / 1e3, theirs["ns"] / 1e3
        found.append(Figure(f"`apply_bitmask`, {job}, µs", "xgrammar", *times))
    if started := data_of(results, "startup"):
        times = started[f"first use, {OURS}"] / 1e6, started["import numba"] / 1e6
        found.append(Figure("first use, to the first mask, ms", "`import numba`", *times))
    workloads = data_of(results, "grammars")
    for name in ("grammars", "tool calls", "required tool calls"):
        ours, llg = pair(workloads.get(name, {}), "llguidance")
        times = ours.mean_step, llg.mean_step
        found.append(Figure(f"mean step on {name}, µs", "llguidance", *times))
    ours, llg = pair(workloads.get("128 tools", {}), "llguidance")
    times = ours.compile(50), llg.compile(50)
    found.append(Figure("compile of 128 tools, ms", "llguidance", *times))
    for name in (name for name in workloads if name.startswith(_PER_REQUEST)):
        ours, llg = pair(workloads[name], "llguidance")
        times = ours.first_mask(50), llg.first_mask(50)
        found.append(Figure(f"first mask of {name}, ms", "llguidance", *times))
    return [figure for figure in found if not math.isnan(figure.ratio)]


def ratios_table(results: Results) -> str:
    rows = [(f.measure, f.ours, f.peer, f.theirs, _factor(f.ratio)) for f in figures(results)]
    return table(["measure", OURS, "beside", "theirs", f"{OURS} is"], rows) if rows else ""


def _factor(ratio: float) -> str:
    return f"{number(ratio)}× better" if ratio > 1 else f"{number(1 / ratio)}× worse"
