"""`fsm-guide report`: from logs of results to a table and a page."""

import io
import json
import sys
from typing import Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from fsm_guide._util.paths import private
from fsm_guide._util.printing import printable
from fsm_guide.cli import options
from fsm_guide.cli.reporting import fail
from fsm_guide.results import page
from fsm_guide.results.report import COLUMNS, Report


def report_command(
    logs: Annotated[
        list[str], typer.Argument(metavar="LOG...", help="Logs of results; - is standard input.")
    ],
    html: Annotated[
        str | None, typer.Option("--html", metavar="FILE", help="Also write a page to this file.")
    ] = None,
    samples: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many outputs of a schema the page shows.")
    ] = 50,
) -> None:
    """Show how often each field was cut off, unknown, or forced on the model."""
    if html is not None:
        options.check_output("--html", html, inputs=logs)
    report = Report(samples)
    for log in logs:
        with open(sys.stdin.fileno() if log == "-" else log, "rb", closefd=log != "-") as file:
            encoding = json.detect_encoding(file.peek(4)[:4])
            report.read(io.TextIOWrapper(file, encoding, errors="replace"))
    if not report.schemas:
        fail(f"There is no result in {', '.join(logs)}. {' '.join(report.notes)}".strip())
    _print(report)
    if html is not None:
        with open(html, "w", encoding="utf-8", opener=private) as output:
            output.write(page.render(report))


def _print(report: Report) -> None:
    width = None if sys.stdout.isatty() else 200
    console = Console(markup=False, highlight=False, emoji=False, width=width, color_system=None)
    for name, schema in report.schemas.items():
        numbers = (Column(title, justify="right") for title in COLUMNS[1:])
        table = Table(Column(COLUMNS[0], overflow="fold"), *numbers, box=box.SIMPLE_HEAD)
        for row in schema.rows():
            table.add_row(*map(printable, row))  # So that the columns count the escapes.
        print(name)
        console.print(schema.headline)
        console.print(table)
        for text, error in schema.invalid:
            print(f"Invalid: {text:.500}\n{error:.500}\n")
    for note in report.notes:
        console.print(note)
