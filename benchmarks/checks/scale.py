"""Schemas with large bounds and long lists: none may be slow to compile."""

from typing import Any

from benchmarks.cases import schema_case
from benchmarks.checks.outcome import Failures, Outcome
from benchmarks.engines import OURS
from benchmarks.parts.plan import Plan, measure_case
from benchmarks.report.markdown import table

_MAX_SECONDS = 1.0
_TEXT, _INTEGER = {"type": "string"}, {"type": "integer"}


def _schemas() -> dict[str, tuple[Any, Any, Any]]:
    """Return each schema, with a valid value and an invalid one."""
    keys = {"type": "object", "properties": {f"key_{i}": _INTEGER for i in range(2000)}}
    notes = {"type": "array", "items": _TEXT | {"maxLength": 80}, "maxItems": 50}
    return {
        "maxLength 65,536": (_TEXT | {"maxLength": 65_536}, "a " * 32_768, "a " * 32_768 + "a"),
        "maxItems 10,000": (
            {"type": "array", "items": _INTEGER, "maxItems": 10_000},
            [0] * 10_000,
            [0] * 10_001,
        ),
        "50 strings of 80 characters": (notes, ["x" * 80] * 50, ["x" * 81]),
        "2,000 optional keys": (keys, {"key_7": 1, "key_1999": 2}, {"key_1999": "x"}),
        "20,000 enum members": (
            {"enum": [f"member_{i}" for i in range(20_000)]},
            "member_19999",
            "member_20000",
        ),
    }


def check_scale(plan: Plan) -> Outcome:
    rows = []
    failures: Failures = {}
    with plan.worker(OURS) as worker:
        for name, (schema, good, bad) in _schemas().items():
            tests = [{"valid": True, "data": good}, {"valid": False, "data": bad}]
            record = measure_case(worker, schema_case(name, schema, tests))
            seconds = record.get("cpu_ns", 0) / 1e9
            verdict = "too slow" if seconds > _MAX_SECONDS else record["verdict"]
            if verdict != "pass":
                failures.setdefault(verdict, []).append(record)
            size = record.get("nbytes", 0) / 1024
            rows.append((name, f"{1000 * seconds:,.1f}", f"{size:,.1f}", verdict))
    summary = table(["schema", "compile, processor ms", "index, KiB", "verdict"], rows)
    return Outcome(summary, failures, is_sound=not failures)
