"""A report as one HTML page, which loads nothing and runs no script."""

from html import escape
from typing import Any

from fsm_guide._util.printing import printable
from fsm_guide.results.report import COLUMNS, Report, SchemaSummary

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Constrained outputs</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1e21; background: #fff;
       max-width: 60rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin: 2rem 0 0 }
.table { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #d8dbe0; text-align: right;
         white-space: nowrap }
th:first-child, td:first-child { text-align: left; white-space: normal; min-width: 8rem }
.alert { color: #a8200d; font-weight: 600 }
article { border: 1px solid #d8dbe0; border-radius: 6px; margin: .8rem 0; padding: .6rem .8rem }
article p { margin: .3rem 0 0; font-size: 13px }
pre { margin: 0; white-space: pre-wrap; color: #5f6670; font-size: 14px }
.high, .middle, .low { color: #1c1e21; border-radius: 2px; box-shadow: inset -1px 0 #fff }
.high { background: #d5ecf7 }
.middle { background: #fde9a8 }
.low { background: #f9b4a8; text-decoration: underline }
</style>
<h1>Constrained outputs</h1>
<p>A token's colour is how much of the model's probability the mask kept:
<span class="high">0.9 or more</span>, <span class="middle">0.5 to 0.9</span>,
<span class="low">under 0.5</span>. Keys and punctuation are grey; point at a token for its figure.
This shows where the schema overruled the model. It is no measure of confidence.</p>
"""
_STATUSES = {"truncated": "Cut off.", "invalid": "Invalid."}


def render(report: Report) -> str:
    notes = (f'<p class="alert">{_text(note)}</p>' for note in report.notes)
    sections = (_section(name, schema) for name, schema in report.schemas.items())
    return "\n".join((_HEAD, *notes, *sections, "</html>\n"))


def _section(name: str, schema: SchemaSummary) -> str:
    lines = [f"<h2>{_text(name)}</h2>", f"<p>{_text(schema.headline)}</p>"]
    lines.append('<div class="table"><table><tr>' + "".join(f"<th>{c}</th>" for c in COLUMNS))
    lines += ["<tr>" + "".join(map(_cell, row)) for row in schema.rows()]
    lines.append("</table></div>")
    if samples := schema.samples:
        lines.append(f"<h3>Outputs, the most doubtful first ({len(samples):,} shown)</h3>")
        lines += map(_output, samples)
    return "\n".join(lines)


def _cell(text: str) -> str:
    return f'<td class="alert">{_text(text)}' if text.startswith("!") else f"<td>{_text(text)}"


def _output(record: dict[str, Any]) -> str:
    remarks = [_STATUSES[record["status"]]] if record["status"] in _STATUSES else []
    remarks += [record["error"]] if "error" in record else []
    remarks += ["Shaped by the token budget."] if record["budget_shaped"] else []
    remarks += [
        f"{entry.get('pointer') or 'The output'} kept {entry['kept'] or 0:.2f}: the model wanted "
        f"{entry.get('wanted')!r}."
        for entry in record["fields"]
        if entry["flagged"]
    ]
    tokens = "".join(_token(*token) for token in record["tokens"])
    notes = "".join(f'<p class="alert">{_text(remark)}</p>' for remark in remarks)
    return f"<article><pre>{tokens}</pre>{notes}</article>"


def _token(text: str, kept: float | None, wanted: str | None, counts: bool) -> str:
    if kept is None:
        return f"<span>{_text(text)}</span>"
    shade = "" if not counts else "low" if kept < 0.5 else "middle" if kept < 0.9 else "high"
    tip = f"kept {kept:.3f}" + ("" if wanted is None else f"; likeliest forbidden: {wanted!r}")
    return f'<span class="{shade}" title="{_text(tip)}">{_text(text)}</span>'


def _text(text: str) -> str:
    return escape(printable(text))
