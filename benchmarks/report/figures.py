"""The statistics of a run. Timings only ever compare cases that all sides pass."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.engines import OURS
from benchmarks.results import Results

Runs = dict[str, Any]  # By engine: its "one_off" costs, and a record for each case.


@dataclass(frozen=True, eq=False)
class Figures:
    """One engine on some cases. A statistic of no values is NaN."""

    engine: str
    n_cases: int
    steps_us: NDArray[np.float64]
    compiles_ms: NDArray[np.float64]
    first_masks_ms: NDArray[np.float64]
    sizes_kib: NDArray[np.float64]

    @classmethod
    def of(cls, engine: str, records: list[dict[str, Any]]) -> "Figures":
        def column(key: str, unit: float) -> NDArray[np.float64]:
            return np.array([r[key] / unit for r in records if r.get(key) is not None], float)

        steps = np.array([step for record in records for step in record["steps_ns"]], float) / 1e3
        times = column("compile_ns", 1e6), column("first_mask_ns", 1e6)
        return cls(engine, len(records), steps, *times, column("nbytes", 1024))

    @property
    def mean_step(self) -> float:
        return float(self.steps_us.mean()) if len(self.steps_us) else math.nan

    def step(self, percent: float) -> float:
        return percentile(self.steps_us, percent)

    def compile(self, percent: float) -> float:
        return percentile(self.compiles_ms, percent)

    def first_mask(self, percent: float) -> float:
        return percentile(self.first_masks_ms, percent)

    def size(self, percent: float) -> float:
        return percentile(self.sizes_kib, percent)


def percentile(values: NDArray[np.float64], percent: float) -> float:
    return float(np.percentile(values, percent)) if len(values) else math.nan


def on_shared_cases(runs: Runs, engines: Iterable[str]) -> dict[str, Figures]:
    """Return each engine's figures on the cases that every one of them passes."""
    passed = {
        name: {r["name"]: r for r in runs[name]["records"] if r["verdict"] == "pass"}
        for name in engines
    }
    shared = sorted(set.intersection(*map(set, passed.values())))
    return {name: Figures.of(name, [passed[name][case] for case in shared]) for name in passed}


def pair(runs: Runs, peer: str) -> tuple[Figures, Figures]:
    """Return our figures and the peer's. If either was not run, both are empty."""
    if not {OURS, peer} <= runs.keys():
        return Figures.of(OURS, []), Figures.of(peer, [])
    both = on_shared_cases(runs, [OURS, peer])
    return both[OURS], both[peer]


def data_of(results: Results, part: str) -> dict[str, Any]:
    return dict(results.get(part, {}).get("data", {}))


def corpus_pairs(results: Results) -> list[tuple[Figures, Figures]]:
    """Return a pair for each peer, both sides from one run."""
    parts = [data_of(results, part) for part in ("main", "slow")]
    return [pair(runs, peer) for runs in parts for peer in runs if peer != OURS]


def break_even(ours: Figures, peer: Figures) -> float:
    """Return the tokens after which we are ahead: from the median first mask and the mean step."""
    behind_us = (ours.first_mask(50) - peer.first_mask(50)) * 1e3
    gain_us = peer.mean_step - ours.mean_step
    return math.inf if gain_us <= 0 else float(np.maximum(behind_us, 0) / gain_us)


def only_hits(runs: Runs) -> Runs:
    """Return the cache's runs without any of our compiles that missed it."""
    if OURS not in runs:
        return runs
    return runs | {OURS: {"records": [r for r in runs[OURS]["records"] if r.get("from_cache")]}}
