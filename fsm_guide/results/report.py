"""What a log of results adds up to, for each schema and field."""

import heapq
import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from fsm_guide.results.log import FORMAT

COLUMNS = (
    "field",
    "values",
    "cut off",
    "unknown",
    "kept: mean",
    "kept: lowest",
    "flagged",
    "budget",
)
ZERO_NOTE = (
    "! Never unknown or null. Unless every input holds an answer, the model guesses here: give "
    "the field a way out, and show it in an example."
)
_FEWEST_FOR_A_GUESS = 20  # Fewer values that are never unknown say nothing.
_MOST_INVALID = 3

_TEXT_OR_NONE = (str, type(None))
_RECORD = {
    "schema": str,
    "status": str,
    "stopped_in": _TEXT_OR_NONE,
    "budget_shaped": bool,
    "fields": list,
}
_FIELD = {"path": str, "flagged": bool, "budget_shaped": bool, "unknown": (bool, type(None))}


@dataclass
class FieldSummary:
    """Values come from whole outputs only; `cut_off` counts the outputs that stopped here."""

    n_values: int = 0
    cut_off: int = 0
    flagged: int = 0
    budget_shaped: int = 0
    unknown: Counter[bool | None] = field(default_factory=Counter)
    kept: list[float] = field(default_factory=list)

    @property
    def is_never_unknown(self) -> bool:
        return self.unknown[False] >= _FEWEST_FOR_A_GUESS and not self.unknown[True]


@dataclass
class SchemaSummary:
    statuses: Counter[str] = field(default_factory=Counter)
    budget_shaped: int = 0
    fields: dict[str, FieldSummary] = field(default_factory=lambda: defaultdict(FieldSummary))
    invalid: list[tuple[str, str]] = field(default_factory=list)  # The first texts and errors.
    _worst: list[tuple[float, int, dict[str, Any]]] = field(default_factory=list)  # An arena.

    def add(self, record: dict[str, Any], n_samples: int) -> None:
        self.statuses[record["status"]] += 1
        self.budget_shaped += record["budget_shaped"]
        for entry in record["fields"]:
            summary = self.fields[entry["path"]]
            if record["status"] != "truncated":
                summary.n_values += 1
                summary.flagged += entry["flagged"]
                summary.budget_shaped += entry["budget_shaped"]
                summary.unknown[entry["unknown"]] += 1
                summary.kept += [] if entry["kept"] is None else [entry["kept"]]
        if record["status"] == "truncated":
            self.fields[record["stopped_in"] or ""].cut_off += 1
        if "tokens" in record:
            if record["status"] == "invalid" and len(self.invalid) < _MOST_INVALID:
                text = "".join(token[0] for token in record["tokens"])
                self.invalid.append((text, record.get("error", "The log does not say why.")))
            kept = [entry["kept"] for entry in record["fields"] if entry["kept"] is not None]
            doubt = (record["status"] != "complete") - min(kept, default=1)
            heapq.heappush(self._worst, (doubt, -self.statuses.total(), record))
            if len(self._worst) > n_samples:
                heapq.heappop(self._worst)

    @property
    def samples(self) -> list[dict[str, Any]]:
        """Records with tokens: those that failed, and then those that kept the least."""
        return [record for _, _, record in sorted(self._worst, reverse=True)]

    @property
    def headline(self) -> str:
        total = self.statuses.total()
        return (
            f"Outputs: {total:,}. Cut off: {_share(self.statuses['truncated'], total)}. Invalid: "
            f"{_share(self.statuses['invalid'], total)}. Shaped by a budget: "
            f"{_share(self.budget_shaped, total)}."
        )

    def rows(self) -> Iterator[tuple[str, ...]]:
        """Yield the cells under `COLUMNS`."""
        for path, summary in self.fields.items():
            unknown = _share(summary.unknown[True], summary.unknown[True] + summary.unknown[False])
            yield (
                path or "(root)",
                f"{summary.n_values:,}",
                _share(summary.cut_off, self.statuses.total()),
                "! 0%" if summary.is_never_unknown else unknown,
                f"{statistics.fmean(summary.kept):.2f}" if summary.kept else "-",
                f"{min(summary.kept):.2f}" if summary.kept else "-",
                _share(summary.flagged, len(summary.kept)),
                _share(summary.budget_shaped, summary.n_values),
            )


class Report:
    """Sums up lines of a log. It keeps `n_samples` outputs of each schema to show."""

    def __init__(self, n_samples: int) -> None:
        self.schemas: dict[str, SchemaSummary] = defaultdict(SchemaSummary)
        self.n_damaged = 0
        self._n_samples = n_samples

    def read(self, lines: Iterable[str]) -> None:
        for line in filter(str.strip, lines):
            try:
                record = json.loads(line.lstrip("\ufeff"))
            except (ValueError, RecursionError):
                record = None
            if _is_record(record):
                self.schemas[record["schema"]].add(record, self._n_samples)
            else:
                self.n_damaged += 1

    @property
    def notes(self) -> list[str]:
        fields = (summary for schema in self.schemas.values() for summary in schema.fields.values())
        notes = [ZERO_NOTE] if any(summary.is_never_unknown for summary in fields) else []
        return notes + ([f"Damaged lines, skipped: {self.n_damaged:,}."] if self.n_damaged else [])


def _share(count: int, total: int) -> str:
    if not total:
        return "-"
    return "<1%" if 0 < count < total / 100 else f"{count / total:.0%}"


def _is_record(record: Any) -> bool:
    return (
        _has(record, _RECORD)
        and record.get("format") == FORMAT
        and record["status"] in ("complete", "truncated", "invalid")
        and all(
            _has(entry, _FIELD) and _is_kept(entry.get("kept", "")) for entry in record["fields"]
        )
        and isinstance(record.get("error", ""), str)
        and isinstance(tokens := record.get("tokens", []), list)
        and all(map(_is_token, tokens))
    )


def _has(value: Any, types: dict[str, Any]) -> bool:
    return isinstance(value, dict) and all(
        isinstance(value.get(k, ...), t) for k, t in types.items()
    )


def _is_kept(value: Any) -> bool:
    return value is None or (isinstance(value, int | float) and 0 <= value <= 1)


def _is_token(token: Any) -> bool:
    match token:
        case [str(), kept, str() | None, bool()]:
            return _is_kept(kept)
    return False
