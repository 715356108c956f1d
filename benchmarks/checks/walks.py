"""Random walks and mutated instances through every schema, or every grammar."""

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
        noun = "grammars" if plan.grammars else "schemas"
        for case in track(plan.grammars or [c for c in plan.cases if c.kind == "schema"], "walks"):
            texts = case.valid + case.invalid
            task = {"kind": case.kind, "source": case.source, "texts": texts}
            record = worker.record(tasks.explore, **task, **options)
            counts[f"{noun} refused" if record["verdict"] == "refused" else noun] += 1
            counts.update(record.pop("counts", {}))
            if record["verdict"] not in ("pass", "refused"):
                failures[record["verdict"]].append(record | {"name": case.name})
    done = ", ".join(f"{count:,} {what}" for what, count in counts.items())
    n_faults = sum(map(len, failures.values()))
    return Outcome(f"{done}. Faults: {n_faults}." + by_cause(failures), failures, not failures)
