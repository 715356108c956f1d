"""Times grammars that are hard to compile or to follow, and lazy states, beside llguidance.

    python -m benchmarks.cliffs [--vocabulary NAME] [--seconds S] [--python FILE]

Each engine follows one valid text, for at most S seconds. Steps are compared over the tokens that
both have reached. In the last table, the limits leave every state of an ordinary grammar lazy. FILE
is a Lark grammar of Python to add to the first table, such as SynCode's python.lark.
"""

import argparse
import gc
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

import fsm_guide as fg
from benchmarks.cases import Case
from benchmarks.engines.base import Engine, RefusedError, Settings
from benchmarks.engines.ours import FsmGuide
from benchmarks.engines.peer_llguidance import Llguidance
from benchmarks.report.markdown import table
from benchmarks.vocabularies import load_tokenizer
from benchmarks.workloads import cliffs, grammars, warm_up

_COUNTS = ["tokens followed", "tokens compared", "lazy states"]
_MEASURES = ["compile, ms", "mean step, µs", "slowest step, µs"]


class _AllLazy(FsmGuide):
    def compile(self, kind: Any, source: str) -> Any:
        constraint, limits = self.constraint(kind, source), fg.Limits(max_mask_share=1e-12)
        return fg.compile(constraint, self.vocabulary, cache=None, limits=limits)


class _Run(NamedTuple):
    compiled: Any
    compile_ms: float
    steps: list[float]  # In microseconds.
    gave_up: bool

    def cells(self, n_steps: int) -> list[Any]:
        if self.compiled is None:
            return ["refused", None, None]
        if self.gave_up:
            return [self.compile_ms, f"gives up at token {len(self.steps) + 1:,}", None]
        return [self.compile_ms, statistics.mean(self.steps[:n_steps]), max(self.steps[:n_steps])]


def _run(engine: Engine, case: Case, tokens: list[int], seconds: float) -> _Run:
    started = time.perf_counter()
    try:
        compiled = engine.compile(case.kind, case.source)
    except RefusedError:
        return _Run(None, 0, [], True)
    compile_ms, steps = (time.perf_counter() - started) * 1e3, list[float]()
    bitmask = fg.allocate_bitmask(1, len(engine.table.tokens))  # A peer keeps only its address.
    fill, advance, _ = engine.start(compiled, bitmask)
    deadline = time.perf_counter() + seconds
    for token in tokens:
        before = time.perf_counter()
        fill()
        if advance(token) is False:
            return _Run(compiled, compile_ms, steps, True)
        steps.append(((now := time.perf_counter()) - before) * 1e6)
        if now > deadline:
            break
    return _Run(compiled, compile_ms, steps, False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--vocabulary", default="tekken")
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--python", type=Path)
    options = parser.parse_args()
    more = [cliffs.python(options.python.read_text(encoding="utf-8"))] if options.python else []
    tokenizer = load_tokenizer(options.vocabulary)
    ours, lazy, peer = (
        kind(tokenizer.table, Settings()) for kind in (FsmGuide, _AllLazy, Llguidance)
    )
    gc.freeze()
    for engine in (ours, lazy, peer):
        _run(engine, warm_up.LARK, tokenizer.encode(warm_up.LARK.valid[0]), options.seconds)
    for title, engine, cases in (
        ("hard to compile", ours, cliffs.cliffs() + more),
        ("ambiguous", ours, cliffs.ambiguous()),
        ("all states lazy", lazy, grammars.cases()),
    ):
        rows = []
        for case in cases:
            tokens = tokenizer.encode(max(case.valid, key=len))
            runs = [_run(each, case, tokens, options.seconds) for each in (engine, peer)]
            n_steps = min(len(run.steps) for run in runs if not run.gave_up)
            cells = [cell for run in runs for cell in run.cells(n_steps)]
            rows.append(
                [case.name, len(runs[0].steps), n_steps, runs[0].compiled.n_lazy_states, *cells]
            )
        theirs = [f"llguidance: {measure}" for measure in _MEASURES]
        print(table([title, *_COUNTS, *_MEASURES, *theirs], rows), end="\n\n")


if __name__ == "__main__":
    main()
