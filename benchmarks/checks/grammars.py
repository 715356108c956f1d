"""Whether a grammar means here what it means in the engine that it was written for."""

import json
import random
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import fsm_guide as fg
from benchmarks.cases import Case, HarnessError
from benchmarks.checks.coverage import refusal_cause
from benchmarks.checks.oracle import UndecidedError
from benchmarks.checks.outcome import Failures, Outcome, by_cause
from benchmarks.engines import OURS
from benchmarks.parts.plan import Plan, measure_case, track
from benchmarks.report.markdown import table
from benchmarks.worker import Session

_MOST_REFUSED = 0.02
_BUDGETS = (32, 64, 128)
_PIECE = re.compile(r"\w+|\S|\s+")


def check_outputs(plan: Plan, n_walks: int, seed: int) -> Outcome:
    """Count the random outputs of each grammar that its own parser refuses."""
    failures: Failures = defaultdict(list)
    rows: list[tuple[str, str, int, int]] = []
    with plan.worker(OURS) as worker:
        for case in track(plan.grammars, "outputs"):
            task = {"source": case.source, "valid": case.valid, "n_walks": n_walks, "seed": seed}
            record = measure_case(worker, case)
            if record["verdict"] == "pass":
                record = worker.record(judge_outputs, **task)
            if record["verdict"] == "pass":
                rows.append((case.name, record["parser"], n_walks, len(record["texts"])))
                failures["invalid"] += [{"name": case.name, "text": t} for t in record["texts"]]
            else:
                failures[record["verdict"]].append(record | {"name": case.name})
    n_refused, total = len(failures["invalid"]), n_walks * len(rows)
    others = {cause: records for cause, records in failures.items() if cause != "invalid"}
    summary = (
        f"Their own parsers refuse {n_refused:,} of {total:,} outputs "
        f"({n_refused / (total or 1):.2%}).\n\n"
        + table(["grammar", "parser", "outputs", "refused"], rows)
        + by_cause(others)
    )
    is_sound = n_refused <= _MOST_REFUSED * total and others.keys() <= {"no parser"}
    return Outcome(summary, failures, is_sound)


def judge_outputs(
    session: Session, source: str, valid: list[str], n_walks: int, seed: int
) -> dict[str, Any]:
    """Return the random outputs of a grammar that its own parser refuses."""
    from benchmarks.checks.parsers import own_parser

    try:
        name, parses = own_parser(json.loads(source), valid)
    except UndecidedError:
        return {"verdict": "no parser"}
    index, rng, refused = session.engine.compile("grammar", source), random.Random(seed), []
    for _ in range(n_walks):
        session.restart_clock()
        if not parses(text := random_output(index, valid, rng)):
            refused.append(text)
    return {"verdict": "pass", "parser": name, "texts": refused}


def random_output(index: fg.Index, valid: list[str], rng: random.Random) -> str:
    """Return an output that mixes any allowed tokens with the words and signs of `valid` texts.

    Half of all outputs start as one of those, since chance alone seldom gets deep.
    """
    vocabulary, sample = index.vocabulary, rng.choice(valid or [""])
    start = vocabulary.encode(sample[: rng.randrange(len(sample) + 1) * rng.randrange(2)])
    guide = index.guide(max_tokens=len(start) + _least_budget(index) + rng.choice(_BUDGETS))
    pieces, tokens = _PIECE.findall(sample), start
    while not guide.is_finished:
        for token in tokens[: guide.validate_tokens(tokens)] or [
            int(rng.choice(guide.allowed_tokens()))
        ]:
            guide.advance(token)
        tokens = []
        if guide.is_accepting and rng.random() < 0.1:
            break
        if pieces and rng.random() < 0.5:
            tokens = vocabulary.encode(rng.choice(["", " "]) + rng.choice(pieces))
    return vocabulary.decode(guide.tokens).decode()


def _least_budget(index: fg.Index, n_tokens: int = 16) -> int:
    try:
        index.guide(max_tokens=n_tokens)
    except fg.LimitError:
        return _least_budget(index, 2 * n_tokens)
    return n_tokens


def read_peer_cases(path: Path) -> list[Case]:
    """Read lines of `{"name", "grammar", "accept", "reject"}`, perhaps with a `"start"`."""
    cases = []
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
        try:
            if case := json.loads(line or "{}"):
                source = json.dumps({"text": case["grammar"], "start": case.get("start")})
                name = f"line {number}, {case['name']}"
                cases.append(Case(name, "grammar", source, case["accept"], case["reject"]))
        except (ValueError, LookupError, TypeError) as error:
            raise HarnessError(f"{path}, line {number}, is no grammar's case: {error!r}") from None
    if not cases:
        raise HarnessError(f"{path} holds no grammar")
    return cases


def check_peers(plan: Plan, cases: list[Case]) -> Outcome:
    """Count the grammars whose texts get the peer's verdicts. Some differ on purpose."""
    failures: Failures = defaultdict(list)
    with plan.worker(OURS) as worker:
        for case in track(cases, "peers"):
            if (record := measure_case(worker, case))["verdict"] != "pass":
                failures[refusal_cause(record)].append(record)
    n_alike = len(cases) - sum(map(len, failures.values()))
    summary = f"{n_alike:,} of {len(cases):,} are judged alike ({n_alike / len(cases):.1%})."
    is_sound = all(cause.startswith(("refused", "rejects", "accepts")) for cause in failures)
    return Outcome(summary + by_cause(failures), failures, is_sound)
