"""Each table of the report. One whose parts were not run is empty."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.engines import OURS
from benchmarks.report.curves import scaling_curves
from benchmarks.report.figures import (
    Figures,
    break_even,
    corpus_pairs,
    data_of,
    only_hits,
    pair,
    percentile,
)
from benchmarks.report.languages import languages_tables
from benchmarks.report.markdown import number, table
from benchmarks.report.ratios import ratios_table
from benchmarks.results import Results

VERDICTS = ("refused", "rejects valid", "accepts invalid", "timeout", "out of memory", "crash")
_MIB = 2**20
_MEASURES: dict[str, Callable[[Figures], float]] = {
    "step mean, µs": lambda figures: figures.mean_step,
    "step p50": lambda figures: figures.step(50),
    "step p99": lambda figures: figures.step(99),
    "step p99.9": lambda figures: figures.step(99.9),
    "step max": lambda figures: figures.step(100),
    "compile p50, ms": lambda figures: figures.compile(50),
    "compile p99": lambda figures: figures.compile(99),
    "first mask p50, ms": lambda figures: figures.first_mask(50),
    "index p50, KiB": lambda figures: figures.size(50),
}


def _setting(results: Results) -> str:
    parts_by_setting: dict[str, list[str]] = {}
    versions: dict[str, str | None] = {}
    for part, result in results.items():
        line = (
            "{corpus}; {vocabulary}; keys in {key_order} order; {time_limit:g} s at most for a "
            "compile or an instance; {machine}."
        ).format(**result["setting"])
        parts_by_setting.setdefault(line, []).append(part)
        versions |= result["setting"]["versions"]
    lines = [f"- {', '.join(parts)}: {line}" for line, parts in parts_by_setting.items()]
    engines = ", ".join(f"{name} {found or '(**missing**)'}" for name, found in versions.items())
    return "\n".join([*lines, f"- Engines: {engines}."])


def _corpus_runs(results: Results) -> dict[str, Any]:
    main = data_of(results, "main")
    return main | data_of(results, "slow") | main


def _verdicts(results: Results) -> str:
    rows = []
    for name, run in _corpus_runs(results).items():
        counts, total = Counter(r["verdict"] for r in run["records"]), len(run["records"])
        passed = f"{counts['pass']:,} ({counts['pass'] / total:.1%})"
        rows.append([name, total, passed, *(counts[verdict] for verdict in VERDICTS)])
    return table(["engine", "sample", "pass", *VERDICTS], rows) if rows else ""


def _pair_rows(ours: Figures, peer: Figures) -> Iterator[list[Any]]:
    tokens = break_even(ours, peer)
    ahead = "never" if math.isinf(tokens) else tokens if math.isnan(tokens) else math.ceil(tokens)
    counts = [peer.n_cases, len(peer.steps_us)]
    yield [f"**{peer.engine}**", *counts, *(read(peer) for read in _MEASURES.values()), ""]
    yield [OURS, "", "", *(read(ours) for read in _MEASURES.values()), ahead]


_PAIR_HEAD = ["engine", "both pass", "steps", *_MEASURES, "ahead after, tokens"]


def _timings(results: Results) -> str:
    rows = [row for both in corpus_pairs(results) for row in _pair_rows(*both)]
    return table(_PAIR_HEAD, rows) if rows else ""


def _losses(results: Results) -> str:
    lines = []
    runs = _corpus_runs(results)
    for ours, peer in corpus_pairs(results):
        ratios = {name.split(",")[0]: read(ours) / read(peer) for name, read in _MEASURES.items()}
        for name, key in (("process", "process_ns"), ("vocabulary", "vocabulary_ns")):
            costs = [runs[engine]["one_off"][key] for engine in (OURS, peer.engine)]
            ratios[f"one-off cost per {name}"] = costs[0] / costs[1]
        if lost := [f"{name} ({number(ratio)}×)" for name, ratio in ratios.items() if ratio > 1.05]:
            lines.append(f"- To {peer.engine}: {', '.join(lost)}.")
    return "\n".join(lines)


def _one_off(results: Results) -> str:
    rows = []
    for name, run in _corpus_runs(results).items():
        cost = run["one_off"]
        shared = cost["shared_bytes"] and cost["shared_bytes"] / _MIB
        times = cost["process_ns"] / 1e6, cost["vocabulary_ns"] / 1e6
        rows.append([name, *times, cost["bytes"] / _MIB, shared])
    head = [
        "engine",
        "per process, ms",
        "per vocabulary, ms",
        "resident, MiB",
        "shared tables, MiB",
    ]
    return table(head, rows) if rows else ""


def _memory(results: Results) -> str:
    rows = []
    for peer, held in data_of(results, "memory").items():
        for engine, label, count in ((peer, f"**{peer}**", held["cases"]), (OURS, OURS, "")):
            retained = held[engine]["retained"] / held["cases"] / 1024
            compiles = np.array(held[engine]["compiles"]) / _MIB
            peaks = [percentile(compiles, each) if compiles.any() else None for each in (50, 100)]
            rows.append([label, count, retained, held[engine]["peak"] / _MIB, *peaks])
    head = ["engine", "cases", "retained per case, KiB", "peak in all, MiB"]
    return table([*head, "peak of one compile p50, MiB", "max"], rows) if rows else ""


def _totals(results: Results) -> str:
    runs = data_of(results, "main")
    totals = {
        name: {
            record["name"]: record["first_mask_ns"] + record["first_answer_ns"]
            for record in run["records"]
            if record["verdict"] == "pass" and "first_answer_ns" in record
        }
        for name, run in runs.items()
    }
    lines = []
    for peer in (name for name in runs if name != OURS):
        if both := totals[OURS].keys() & totals[peer].keys():
            share = sum(totals[OURS][case] < totals[peer][case] for case in both) / len(both)
            lines.append(
                f"- A compile and the steps of one answer take {OURS} less time than {peer} on "
                f"{share:.0%} of the {len(both):,} cases that have a valid instance."
            )
    return "\n".join(lines)


def _cache(results: Results) -> str:
    if not (data := data_of(results, "cache")):
        return ""
    hit, llguidance = pair(only_hits(data["hit"]), "llguidance")
    if not hit.n_cases:
        hit = pair(only_hits(data["hit"]), OURS)[0]
    runs = {OURS: data["miss"][OURS]} | {k: run for k, run in data["hit"].items() if k != OURS}
    miss = pair(runs, "llguidance" if llguidance.n_cases else OURS)[0]
    named = {"cache miss, with the store": miss, "cache hit": hit, "llguidance": llguidance}
    rows = [
        (name, figures.n_cases, figures.compile(50), figures.compile(99), figures.first_mask(50))
        for name, figures in named.items()
        if figures.n_cases
    ]
    return table(["compile", "cases", "p50, ms", "p99, ms", "first mask p50, ms"], rows)


def _startup(results: Results) -> str:
    titles = {
        "import numba": "`import numba`",
        "no kernels": f"first use, {OURS}, in a checkout: the kernels are compiled",
        "token list": "an index file's first mask; vocabulary from a token list",
        "tokenizer file": "an index file's first mask; vocabulary from a tokenizer file",
        "vocabulary, first": "the vocabulary's tables and shared masks, with an empty cache",
        "vocabulary, second": "the same in a second process",
    }
    rows = [(titles.get(name, name), ns / 1e6) for name, ns in data_of(results, "startup").items()]
    return table(["new process", "ms"], rows) if rows else ""


def _apply(results: Results) -> str:
    data = data_of(results, "apply")
    rows = [
        (job, f"{ours['allowed']:.2%}", *(times[job]["ns"] / 1e3 for times in data.values()))
        for job, ours in data.get(OURS, {}).items()
    ]
    return table(["mask", "allowed", *(f"{name}, µs" for name in data)], rows) if rows else ""


def _scaling(results: Results) -> str:
    if not (data := data_of(results, "scaling")):
        return ""
    tables = []
    for size, group in itertools.groupby(scaling_curves(data), lambda curves: curves.size):
        lines = {
            f"{name}: {curves.measure}": points
            for curves in group
            for name, points in curves.engines.items()
        }
        xs = sorted({x for points in lines.values() for x in points})
        rows = [(name, *map(points.get, xs)) for name, points in lines.items()]
        tables.append(table([size, *(f"{x:,}" for x in xs)], rows))
    return "\n\n".join(tables)


def _grammars(results: Results) -> str:
    rows = []
    for workload, runs in data_of(results, "grammars").items():
        ours, peer = pair(runs, "llguidance")
        labels = (f"{workload} ({len(runs[OURS]['records'])})", "")
        rows += [[label, *row] for label, row in zip(labels, _pair_rows(ours, peer), strict=True)]
    return table(["workload", *_PAIR_HEAD], rows) if rows else ""


def _drafts(results: Results) -> str:
    rows = [
        (
            workload,
            n["answers"],
            f"{n['tokens'] / n['forced_passes']:.2f}",
            f"{n['tokens'] / n['passes']:.2f}",
            f"{n['accepted'] / max(n['drafted'], 1):.0%}",
            n["ns"] / n["passes"] / 1e3,
            n["ns"] / n["passes"] / (n["step_ns"] / n["tokens"]),
        )
        for workload, counts in data_of(results, "drafts").items()
        for n in [Counter(counts)]
    ]
    head = ["answers", "count", "tokens a pass, forced only", "with drafts", "accepted"]
    return table([*head, "a draft, µs", "in plain steps"], rows) if rows else ""


def _joined(*parts: Callable[[Results], str]) -> Callable[[Results], str]:
    return lambda results: "\n\n".join(filter(None, (part(results) for part in parts)))


# Each name is also the marker of the table's place in docs/benchmarks.md.
SECTIONS: dict[str, Callable[[Results], str]] = {
    "setting": _setting,
    "verdicts": _verdicts,
    "timings": _joined(_timings, _totals),
    "one-off": _one_off,
    "memory": _memory,
    "cache": _cache,
    "startup": _startup,
    "apply": _apply,
    "scaling": _scaling,
    "grammars": _joined(_grammars, languages_tables),
    "drafts": _drafts,
    "losses": _losses,
    "ratios": ratios_table,
}
