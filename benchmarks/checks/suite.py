"""The JSON Schema Test Suite, a group at a time."""

import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.cases import HarnessError, spell
from benchmarks.checks import tasks
from benchmarks.checks.coverage import refusal_cause
from benchmarks.checks.outcome import Failures, Outcome, by_cause
from benchmarks.engines import OURS
from benchmarks.parts.plan import Plan, track
from benchmarks.supervisor import Worker

_DIALECTS = {
    "draft4": "http://json-schema.org/draft-04/schema#",
    "draft6": "http://json-schema.org/draft-06/schema#",
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2019-09": "https://json-schema.org/draft/2019-09/schema",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}
_LEFT_OUT = {"format", "refRemote", "vocabulary"}
_REMOTES = "http://localhost:1234/"  # The suite's name for its remotes/ folder. Never fetched.
_MOST_SPELLINGS = 200


def check_suite(plan: Plan, folder: Path) -> Outcome:
    groups = list(_groups(folder))
    if not groups:
        raise HarnessError(f"{folder} has no tests/draft*/ folder. Name the suite's root.")
    remotes = {
        _REMOTES + path.relative_to(folder / "remotes").as_posix(): json.loads(path.read_bytes())
        for path in sorted((folder / "remotes").rglob("*.json"))
    }
    failures: Failures = defaultdict(list)
    passed, totals = Counter[str](), Counter(draft for draft, _, _ in groups)
    with plan.worker(OURS) as worker:
        for draft, name, group in track(groups, "suite"):
            record = _judge(worker, group, remotes)
            if record["verdict"] == "pass":
                passed[draft] += 1
            else:
                failures[refusal_cause(record)].append(record | {"name": name})
    drafts = ", ".join(f"{draft} {passed[draft]} of {totals[draft]}" for draft in totals)
    share = passed.total() / len(groups)
    summary = f"{passed.total():,} of {len(groups):,} groups pass ({share:.1%}): {drafts}."
    is_sound = all(cause.startswith(("refused", "rejects")) for cause in failures)
    return Outcome(summary + by_cause(failures), failures, is_sound)


def _groups(folder: Path) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for draft, dialect in _DIALECTS.items():
        for path in sorted((folder / "tests" / draft).glob("*.json")):
            for group in [] if path.stem in _LEFT_OUT else json.loads(path.read_bytes()):
                if isinstance(group["schema"], dict):
                    group["schema"] = {"$schema": dialect} | group["schema"]
                yield draft, f"{draft}/{path.stem}: {group['description']}", group


def _judge(worker: Worker, group: dict[str, Any], remotes: dict[str, Any]) -> dict[str, Any]:
    # An invalid number keeps its spelling: in draft 4, 1.0 is no integer though 1 is.
    tests = [
        (test["valid"], [spell(value) for value in _spellings(test["data"], test["valid"])])
        for test in group["tests"]
    ]
    texts = [text for _, spellings in tests for text in spellings]
    record = worker.record(tasks.judge_texts, schema=group["schema"], texts=texts, registry=remotes)
    if record["verdict"] == "unsatisfiable":
        has_valid = any(valid for valid, _ in tests)
        return record | {"verdict": "wrongly unsatisfiable" if has_valid else "pass"}
    if record["verdict"] != "compiled":
        return record
    for valid, spellings in sorted(tests):
        if valid == set(record["accepted"]).isdisjoint(spellings):
            verdict = "rejects valid" if valid else "accepts invalid"
            return {"verdict": verdict, "detail": spellings[0]}
    return {"verdict": "pass"}


def _spellings(value: Any, respell_numbers: bool) -> list[Any]:
    """Return the value with its keys in each order, and perhaps with 1 for 1.0 and the reverse."""

    def combinations(parts: Any) -> Iterator[tuple[Any, ...]]:
        return itertools.product(*(_spellings(part, respell_numbers) for part in parts))

    found: Any = [value]
    if isinstance(value, list):
        found = map(list, combinations(value))
    elif isinstance(value, dict):
        found = (
            dict(order)
            for values in combinations(value.values())
            for order in itertools.permutations(zip(value, values, strict=True))
        )
    elif respell_numbers and type(value) in (int, float) and value == int(value) == float(value):
        found = [int(value), float(value)]
    return list(itertools.islice(found, _MOST_SPELLINGS))
