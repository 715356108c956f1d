"""The plots of the report. An engine has the same colour in all of them."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from benchmarks.engines import ENGINES, OURS
from benchmarks.report.curves import scaling_curves
from benchmarks.report.figures import Figures, corpus_pairs, data_of, on_shared_cases
from benchmarks.results import Results

_PALETTE = ("#d55e00", "#0072b2", "#009e73", "#7b3294", "#cc79a7", "#b8860b", "#56b4e9", "#666666")
_COLOURS = dict(zip(ENGINES, _PALETTE, strict=True))
_PLAIN = FuncFormatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")


def draw_plots(results: Results, folder: Path) -> list[Path]:
    """Write each plot whose parts were run, and return their paths."""
    paths = []
    for name, draw in _PLOTS.items():
        if (figure := draw(results)) is not None:
            paths.append(folder / f"{name}.png")
            figure.savefig(paths[-1], dpi=110)
    return paths


def _style(axes: Axes, x_label: str, y_label: str, logarithmic: str) -> None:
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    for letter, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        if letter in logarithmic:
            axes.set(**{f"{letter}scale": "log"})
            low, high = axis.get_view_interval()
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
            axis.set_major_formatter(_PLAIN)
            axis.set_minor_formatter(NullFormatter())
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _engines(results: Results) -> list[Figures]:
    """Return the quick engines on the cases that they all pass, and the others on their samples."""
    main = data_of(results, "main")
    pairs = corpus_pairs(results)
    figures = on_shared_cases(main, main) if main else {OURS: pairs[0][0]} if pairs else {}
    figures |= {peer.engine: peer for _, peer in pairs if peer.engine not in figures}
    return [each for each in figures.values() if len(each.steps_us)]


def _label(figures: Figures) -> str:
    return f"{figures.engine} ({figures.n_cases:,})"


def _latency(results: Results) -> Figure | None:
    if not (engines := _engines(results)):
        return None
    figure = Figure(figsize=(8.5, 4.6), layout="constrained")
    axes = figure.subplots()
    for each in engines:
        nines = np.linspace(0.05, min(4, np.log10(len(each.steps_us))), 120)
        steps = np.percentile(each.steps_us, 100 - 100 / 10**nines)
        dashes = "--" if ENGINES[each.engine].is_slow else "-"
        width = 3 if each.engine == OURS else 1.6
        axes.plot(nines, steps, dashes, color=_COLOURS[each.engine], lw=width, label=_label(each))
    axes.set_xticks([np.log10(2), 1, 2, 3, 4], ["p50", "p90", "p99", "p99.9", "p99.99"])
    _style(axes, "percentile of steps", "mask + advance, µs", "y")
    axes.set_title("Time per token (lower is better)", loc="left")
    figure.legend(loc="outside right center", title="engine (constraints)", frameon=False)
    return figure


def _trade_off(results: Results) -> Figure | None:
    if not (engines := _engines(results)):
        return None
    figure = Figure(figsize=(8.5, 4.6), layout="constrained")
    axes = figure.subplots()
    for each, marker in zip(engines, "*osD^vPX", strict=False):
        style = {"color": _COLOURS[each.engine], "markersize": 17 if each.engine == OURS else 9}
        axes.plot(each.compile(50), each.mean_step, marker, label=_label(each), **style)  # type: ignore[arg-type]
    axes.margins(0.12)
    _style(axes, "median compile, ms", "mean step, µs", "xy")
    axes.set_title("Compile time against step time (lower left is better)", loc="left")
    figure.legend(loc="outside right center", title="engine (constraints)", frameon=False)
    return figure


def _memory(results: Results) -> Figure | None:
    if not (data := data_of(results, "memory")):
        return None
    figure = Figure(figsize=(9, 1.6 + 0.55 * len(data)), layout="constrained")
    places = np.arange(len(data))
    panels = (("retained", "retained per constraint, KiB"), ("peak", "peak growth, MiB"))
    for axes, (key, title) in zip(figure.subplots(1, 2, sharey=True), panels, strict=True):
        for shift, side in ((-0.2, None), (0.2, OURS)):
            values = [
                held[side or peer][key] / (1024 * held["cases"] if key == "retained" else 2**20)
                for peer, held in data.items()
            ]
            colours = [_COLOURS[side or peer] for peer in data]
            bars = axes.barh(places + shift, np.maximum(values, 0.1), 0.38, color=colours)
            axes.bar_label(bars, [f"{value:,.1f}" for value in values], padding=3, fontsize=8)
        axes.margins(x=0.18)
        _style(axes, title, "", "x")
        axes.set_yticks(places, [f"{peer} ({held['cases']})" for peer, held in data.items()])
    figure.axes[0].invert_yaxis()
    figure.legend([bars], [f"{OURS}, on the same constraints"], loc="outside upper center")
    return figure


def _scaling(results: Results) -> Figure | None:
    if not (data := data_of(results, "scaling")):
        return None
    figure = Figure(figsize=(11, 8), layout="constrained")
    grid = list(figure.subplots(3, 3).flat)
    for axes, curves in zip(grid, scaling_curves(data), strict=False):
        for name, points in curves.engines.items():
            axes.plot(list(points), list(points.values()), "o-", color=_COLOURS[name], label=name)
        if values := [y for points in curves.engines.values() for y in points.values()]:
            axes.set_ylim(np.nanmin(values) / 2, np.nanmax(values) * 2)
        _style(axes, curves.size, curves.measure, "xy")
        xs = sorted({x for points in curves.engines.values() for x in points})
        axes.set_xticks(xs, [f"{x / 1000:.0f}k" if x > 2000 else str(x) for x in xs])
    grid[-1].axis("off")
    grid[-1].legend(*grid[0].get_legend_handles_labels(), loc="center", frameon=False)
    return figure


_PLOTS: dict[str, Callable[[Results], Figure | None]] = {
    "latency": _latency,
    "trade-off": _trade_off,
    "memory": _memory,
    "scaling": _scaling,
}
