"""The tables of a folder of grammars: a summary, and a row for each grammar."""

import math
from typing import Any

import numpy as np

from benchmarks.engines import OURS
from benchmarks.report.figures import Figures, data_of, percentile
from benchmarks.report.markdown import number, table
from benchmarks.results import Results

_PEER = "llguidance"


def languages_tables(results: Results) -> str:
    if not (runs := data_of(results, "languages")):
        return ""
    ours, theirs = (
        {record["name"]: record for record in runs.get(engine, {}).get("records", ())}
        for engine in (OURS, _PEER)
    )
    rows = [[name, *_cells(ours[name]), *_cells(theirs.get(name))] for name in ours]
    measures = ["first mask, ms", "mean step, µs"]
    return (
        _summary(ours, theirs)
        + "\n\n"
        + table(["grammar", OURS, *measures, _PEER, *measures], rows)
    )


def _cells(record: dict[str, Any] | None) -> list[Any]:
    if record is None:
        return ["not run", None, None]
    first_mask = record.get("first_mask_ns", math.nan) / 1e6
    return [record["verdict"], first_mask, _mean_step([record])]


def _mean_step(records: list[dict[str, Any]]) -> float:
    return Figures.of("", [record for record in records if record["verdict"] == "pass"]).mean_step


def _summary(ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    """Ratios are taken on the grammars that both pass; the slowest is of all that we pass."""
    passed, peer_passed = (
        {name: record for name, record in records.items() if record["verdict"] == "pass"}
        for records in (ours, theirs)
    )
    rows = [
        ("judge all their texts rightly", f"{len(passed)} of {len(ours)}", str(len(peer_passed)))
    ]
    both = passed.keys() & peer_passed.keys()
    for label, key in (("compile", "compile_ns"), ("first mask", "first_mask_ns")):
        ratios = np.array([passed[name][key] / peer_passed[name][key] for name in both])
        median = f"{number(percentile(ratios, 50))}× {_PEER}'s"
        rows.append((f"median {label}, of the {len(both)} that both pass", median, ""))
    if counts := [each["n_lazy_states"] for each in ours.values() if "n_lazy_states" in each]:
        rows.append(("have lazy states", f"{np.count_nonzero(counts)} of {len(counts)}", ""))
    if passed:
        name = max(passed, key=lambda name: passed[name]["compile_ns"])
        rows.append(
            ("slowest compile, ms", f"{number(passed[name]['compile_ns'] / 1e6)} ({name})", "")
        )
    if steps := {name: _mean_step([each]) for name, each in passed.items() if each["steps_ns"]}:
        name, overall = max(steps, key=steps.__getitem__), _mean_step(list(theirs.values()))
        slowest = f"{number(steps[name])} on the slowest ({name})"
        rows.append(("mean step, µs", slowest, f"{number(overall)} over all"))
    return table(["grammars", OURS, _PEER], rows)
