"""Check fsm_guide over a corpus. Exits with 1 on any invalid output, trap, crash or timeout."""

import argparse
import json
from pathlib import Path

from benchmarks.cases import read_grammars
from benchmarks.checks.coverage import check_coverage, read_reports
from benchmarks.checks.grammars import check_outputs, check_peers, read_peer_cases
from benchmarks.checks.outcome import Outcome
from benchmarks.checks.scale import check_scale
from benchmarks.checks.suite import check_suite
from benchmarks.checks.walks import check_walks
from benchmarks.options import (
    add_corpus_options,
    add_engine_options,
    positive,
    run_command,
    show,
)
from benchmarks.parts.plan import Plan
from benchmarks.supervisor import Caps


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    add_engine_options(common, time_limit=120.0)
    common.add_argument("--failures", type=Path, metavar="FILE", help="write each one, as JSON")
    parser = argparse.ArgumentParser("python -m benchmarks.checks", description=__doc__)
    commands = parser.add_subparsers(dest="check", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, parents=[common], help=summary, description=summary)

    add_corpus_options(command("coverage", "count the schemas that pass; list failures by cause"))
    command("suite", "run the JSON Schema Test Suite").add_argument("folder", type=Path)
    command("reports", "run a JSON Lines file of cases").add_argument("file", type=Path)
    command("scale", "compile schemas with large bounds and long lists, each within a second")
    command("peers", "judge the grammars of other engines' tests").add_argument("file", type=Path)
    add = command("outputs", "give random outputs to each grammar's own parser").add_argument
    add("grammars", type=Path, metavar="FOLDER")
    add("--walks", type=positive(int), default=128, metavar="N", help="for each (default: 128)")
    add("--seed", type=int, default=0)
    walks = command("walks", "validate random outputs and mutated instances; look for dead ends")
    add_corpus_options(walks)
    add = walks.add_argument
    add("--grammars", type=Path, metavar="FOLDER", help="walk these instead, with Lark as judge")
    add("--walks", type=positive(int), default=4, metavar="N", help="for each schema (default: 4)")
    add("--mutants", type=int, default=8, metavar="N", help="for each schema (default: 8)")
    add("--seed", type=int, default=0)
    add(
        "--max-tokens",
        type=positive(int),
        metavar="N",
        help="walk under guide(max_tokens=N), doubled until it fits, and never stop by choice",
    )
    return parser


def _run(options: argparse.Namespace) -> Outcome:
    plan = Plan(
        vocabulary=options.vocabulary,
        folder=getattr(options, "maskbench", None),
        count=getattr(options, "count", None),
        key_order=options.key_order,
        grammars=read_grammars(options.grammars) if getattr(options, "grammars", None) else (),
        caps=Caps(options.time_limit, pins_core=False),
    )
    if options.check == "coverage":
        return check_coverage(plan, plan.cases)
    if options.check == "reports":
        return check_coverage(plan, read_reports(options.file), must_all_pass=True)
    if options.check == "scale":
        return check_scale(plan)
    if options.check == "peers":
        return check_peers(plan, read_peer_cases(options.file))
    if options.check == "outputs":
        return check_outputs(plan, options.walks, options.seed)
    if options.check == "suite":
        return check_suite(plan, options.folder)
    counts = {"n_walks": options.walks, "n_mutants": options.mutants}
    return check_walks(plan, **counts, max_tokens=options.max_tokens, seed=options.seed)


def main(arguments: list[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    outcome = _run(options)
    show(outcome.summary)
    if options.failures:
        options.failures.write_text(json.dumps(outcome.failures, indent=1))
    return 0 if outcome.is_sound else 1


if __name__ == "__main__":
    run_command(main)
