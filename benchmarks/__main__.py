"""Measure fsm_guide beside other engines, and report every result in the results folder."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.cases import HarnessError, read_grammars
from benchmarks.engines import ENGINES, LAZY, OURS, version
from benchmarks.options import add_corpus_options, add_engine_options, positive, run_command, show
from benchmarks.parts import corpus, drafts, fixed, startup
from benchmarks.parts.plan import Plan
from benchmarks.report.markdown import replace_section
from benchmarks.report.plots import draw_plots
from benchmarks.report.tables import SECTIONS
from benchmarks.results import Results, load_results, save_part
from benchmarks.supervisor import ROOT, Caps
from fsm_guide.native import library

PARTS: dict[str, Callable[[Plan], dict[str, Any]]] = {
    "main": corpus.main,
    "slow": corpus.slow,
    "cache": corpus.cache,
    "memory": corpus.memory,
    "startup": startup.startup,
    "apply": fixed.apply,
    "scaling": fixed.scaling,
    "grammars": fixed.grammars_and_tools,
    "languages": fixed.languages,
    "drafts": drafts.drafts,
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"any of {', '.join(PARTS)} (default: all); or report, which measures nothing",
    )
    add_corpus_options(parser)
    add_engine_options(parser, time_limit=Caps.seconds)
    add(
        "--engines",
        type=lambda names: names.split(","),
        default=list(ENGINES),
        metavar="NAME,...",
        help=f"of {', '.join(ENGINES)} (default: all; {OURS} always runs)",
    )
    add(
        "--slow-seconds",
        type=positive(float),
        default=Plan.slow_seconds,
        metavar="SECONDS",
        help=f"a slow engine takes {corpus.FEWEST_SLOW_CASES} cases, and more for this long; "
        f"{LAZY} takes all (default: %(default)s)",
    )
    add(
        "--slow-limit",
        type=positive(float),
        default=Plan.slow_limit,
        metavar="SECONDS",
        help="a slow engine starts no case after this long, however few it has had (default: none)",
    )
    add(
        "--grammars",
        type=Path,
        metavar="FOLDER",
        help="for the part `languages`: subfolders, each with a grammar and a texts.json",
    )
    add(
        "--questions",
        type=Path,
        metavar="PATH",
        help="for the part `drafts`: questions with right tool calls, as docs/accuracy.md has them",
    )
    add("--memory-limit", type=positive(float), default=4, metavar="GIB", help="for each engine")
    add("--results", type=Path, default=ROOT / "benchmarks" / "results", metavar="FOLDER")
    add(
        "--docs",
        type=Path,
        metavar="PAGE",
        help="also rewrite the tables of this page (docs/benchmarks.md), and the plots beside it",
    )
    return parser


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_intermixed_args(arguments)
    for names, known in ((options.parts, [*PARTS, "report"]), (options.engines, ENGINES)):
        if unknown := [name for name in names if name not in known]:
            raise HarnessError(f"{unknown[0]!r} is unknown. Choose from {', '.join(known)}.")
    plan = Plan(
        [name for name in ENGINES if name == OURS or name in options.engines],
        options.vocabulary,
        options.maskbench,
        options.count,
        options.key_order,
        options.slow_seconds,
        Caps(options.time_limit, int(options.memory_limit * 2**30)),
        options.slow_limit,
        read_grammars(options.grammars) if options.grammars else (),
        options.questions,
    )
    asked = options.parts or [part for part in PARTS if part != "languages" or plan.grammars]
    if ("languages" in asked) != bool(plan.grammars):
        raise HarnessError("the part `languages` and --grammars FOLDER go together. Give both.")
    if parts := [part for part in PARTS if part in asked]:
        _measure(plan, parts, options.results)
    results = load_results(options.results, list(PARTS))
    sections = {name: render(results) for name, render in SECTIONS.items()}
    report = "\n\n".join(f"## {name}\n\n{text}" for name, text in sections.items() if text)
    (options.results / "report.md").write_text(report + "\n", encoding="utf-8")
    draw_plots(results, options.results)
    show(report)
    if options.docs:
        _rewrite(options.docs, sections, results)
    print(f"\nThe raw results, this report and the plots are in {options.results}", file=sys.stderr)
    return 0


def _measure(plan: Plan, parts: list[str], folder: Path) -> None:
    print(f"{len(plan.cases):,} constraints; parts: {', '.join(parts)}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    for name in plan.engines:
        if version(name) is None:
            print(f"{name} is missing. `make bench` installs the peers.", file=sys.stderr)
    library.load()  # So that no worker is timed while it compiles the kernels.
    for name in plan.present([OURS, LAZY, "classic"] if {"slow", "memory"} & {*parts} else [OURS]):
        with plan.worker(name) as worker:
            worker.start()
    if not any(case.valid or case.invalid for case in plan.cases):
        corpus.invent_instances(plan)
    for part in parts:
        save_part(folder, part, plan, PARTS[part](plan))


def _rewrite(page: Path, sections: dict[str, str], results: Results) -> None:
    """Replace every table, so that the page never mixes old figures with new."""
    text = page.read_text(encoding="utf-8")
    for name, section in sections.items():
        text = replace_section(text, name, section or "Not measured.")
    plots = page.parent / "plots"
    plots.mkdir(exist_ok=True)
    links = [f"![{path.stem}](plots/{path.name})" for path in draw_plots(results, plots)]
    page.write_text(replace_section(text, "plots", "\n\n".join(links)), encoding="utf-8")


if __name__ == "__main__":
    run_command(main)
