"""Random walks and mutated instances through every schema."""

from collections import Counter, defaultdict
from typing import Any

from benchmarks.checks import tasks
from benchmarks.checks.outcome import Failures, Outcome, by_cause
from benchmarks.engines import OURS
from benchmarks.parts.plan import Plan, track


def check_walks(plan: Plan, **options: Any) -> Outcome:
    """`options` are those of `tasks.explore`."""
    failures: Failures = defaultdict(list)
    counts: Counter[str] = Counter()
    with plan.worker(OURS) as worker:
        for case in track([case for case in plan.cases if case.kind == "schema"], "walks"):
            texts = case.valid + case.invalid
            record = worker.record(tasks.explore, source=case.source, texts=texts, **options)
            counts["schemas refused" if record["verdict"] == "refused" else "schemas"] += 1
            counts.update(record.pop("counts", {}))
            if record["verdict"] not in ("pass", "refused"):
                failures[record["verdict"]].append(record | {"name": case.name})
    done = ", ".join(f"{count:,} {what}" for what, count in counts.items())
    n_faults = sum(map(len, failures.values()))
    return Outcome(f"{done}. Faults: {n_faults}." + by_cause(failures), failures, not failures)
