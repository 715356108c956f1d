"""Which schemas pass, and why the others do not."""

import dataclasses
import json
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.cases import Case, HarnessError, spell
from benchmarks.checks.outcome import Outcome, by_cause
from benchmarks.engines import OURS
from benchmarks.parts.plan import Plan, measure_case, track
from benchmarks.supervisor import Worker

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def read_reports(path: Path) -> list[Case]:
    """Read lines of `{"name", "schema" or "regex", "accept", "reject"}`."""
    cases = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        try:
            report = json.loads(line)
            texts = report["accept"], report["reject"]
            if "regex" in report:
                cases.append(Case(report["name"], "regex", report["regex"], *texts))
            else:
                cases.append(Case(report["name"], "schema", spell(report["schema"]), *texts))
        except (ValueError, LookupError, TypeError) as error:
            raise HarnessError(f"{path}, line {number}, is no report: {error!r}") from None
    if not cases:
        raise HarnessError(f"{path} holds no report")
    return cases


def check_coverage(plan: Plan, cases: Sequence[Case], must_all_pass: bool = False) -> Outcome:
    failures: dict[str, list[dict[str, Any]]] = defaultdict(list)
    passed, slowest = [], (0, "")
    unordered = dataclasses.replace(plan, key_order="any")
    with plan.worker(OURS) as worker, unordered.worker(OURS) as second_try:
        for case in track(cases, "coverage"):
            record = measure_case(worker, case)
            slowest = max(slowest, (record.get("cpu_ns", 0), case.name))
            if record["verdict"] == "pass":
                passed.append(case)
            else:
                failures[_cause(record, case, second_try)].append(record)
    tested = [sum(bool(c.valid or c.invalid) for c in group) for group in (passed, cases)]
    lines = [
        f"{len(passed):,} of {len(cases):,} pass ({len(passed) / len(cases):.2%}), with keys in "
        f"{plan.key_order} order.",
        f"Of those with instances, {tested[0]:,} of {tested[1]:,} "
        f"({tested[0] / (tested[1] or 1):.2%}).",
        f"The slowest compile took {slowest[0] / 1e9:.2f} s of processor time: {slowest[1]}.",
    ]
    faults = [c for c in failures if must_all_pass or not c.startswith(("refused", "rejects"))]
    return Outcome(" ".join(lines) + by_cause(failures), failures, is_sound=not faults)


def _cause(record: dict[str, Any], case: Case, second_try: Worker) -> str:
    """Return a failure's cause. A refused instance's record gets the place, as its detail."""
    if record["verdict"] != "rejects valid":
        return refusal_cause(record)
    text = case.valid[record["instance"]]
    tokenizer = second_try.tokenizer
    taken = [tokenizer.table.tokens[i] or b"" for i in tokenizer.encode(text)[: record["taken"]]]
    before = b"".join(taken).decode(errors="ignore")
    record["detail"] = f"{before[-60:]}<HERE>{text[len(before) :][:30]}"
    if case.kind == "schema" and measure_case(second_try, case)["verdict"] == "pass":
        return "rejects valid: keys in another order"
    rest = _STRING.sub("", before)
    if '"' in rest:
        return "rejects valid: inside a string or a key"
    is_number = re.search(r"[-\d.]", rest[-1:] + text[len(before) :][:1])
    return f"rejects valid: {'inside a number' if is_number else 'between values'}"


def refusal_cause(record: dict[str, Any]) -> str:
    """Return the verdict; for a refusal, with the error's type and the keyword that it names."""
    if record["verdict"] != "refused":
        return str(record["verdict"])
    error, pointer = re.findall(r"^(\w+): (?:#(\S*):)?", record["detail"])[0]
    keyword = re.sub(r"(/\d+)+$", "", pointer).rpartition("/")[2]
    return f"refused: {error}" + (f" at {keyword}" if keyword else "")
