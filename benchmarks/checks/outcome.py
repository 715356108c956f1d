"""What a check found."""

from typing import Any, NamedTuple

from benchmarks.report.markdown import table

Failures = dict[str, list[dict[str, Any]]]  # By cause; each record has a "name".


class Outcome(NamedTuple):
    summary: str  # Markdown.
    failures: Failures
    is_sound: bool  # No invalid output, trap, crash or timeout. Refusals are sound.


def by_cause(failures: Failures) -> str:
    """Return a table of the causes, commonest first, as a new paragraph; or nothing."""
    causes = sorted(failures, key=lambda cause: -len(failures[cause]))
    rows = [(cause, len(failures[cause]), failures[cause][0]["name"]) for cause in causes]
    return "\n\n" + table(["cause", "count", "example"], rows) if rows else ""
