"""The scaling results as curves, for both the tables and the plots."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from benchmarks.report.figures import Figures, on_shared_cases

Points = dict[int, float]
_MEASURES: dict[str, Callable[[Figures], float]] = {
    "p50 compile, ms": lambda figures: figures.compile(50),
    "p50 index, KiB": lambda figures: figures.size(50),
    "mean step, µs": lambda figures: figures.mean_step,
}
_STRETCHES = 4


class Curves(NamedTuple):
    """One measure over one size, for each engine that has it."""

    size: str
    measure: str
    engines: dict[str, Points]


def scaling_curves(data: dict[str, Any]) -> list[Curves]:
    curves = []
    for key, size in (("vocabulary", "tokens in the vocabulary"), ("schema", "schema size, ×")):
        figures = {int(x): on_shared_cases(runs, runs) for x, runs in data[key].items()}
        for measure, read in _MEASURES.items():
            lines = {name: {x: read(figures[x][name]) for x in figures} for name in data["batch"]}
            measured = {name: ys for name, ys in lines.items() if np.nansum([*ys.values()])}
            curves.append(Curves(size, measure, measured))
    per_row = {
        name: {int(n_rows): ns / int(n_rows) / 1e3 for n_rows, ns in times.items()}
        for name, times in data["batch"].items()
    }
    by_length = {
        name: _stretches(record["steps_ns"])
        for name, record in data["length"].items()
        if record["verdict"] == "pass"
    }
    return [
        *curves,
        Curves("rows in the batch", "step per row, µs", per_row),
        Curves("tokens written so far", "mean step, µs", by_length),
    ]


def _stretches(steps_ns: list[int]) -> Points:
    """Return the mean of each equal stretch of an output, by where the stretch ends."""
    length = len(steps_ns) // _STRETCHES
    ends = range(length, len(steps_ns) + 1, length)
    return {end: float(np.mean(steps_ns[end - length : end])) / 1e3 for end in ends}
