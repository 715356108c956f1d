"""Numbers and tables as Markdown, and their places in a page."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from benchmarks.cases import HarnessError


def number(value: float | None) -> str:
    """Return two significant digits or more, or a dash for what was not measured."""
    if value is None or math.isnan(value):
        return "–"
    if abs(value) >= 9.95:
        return f"{value:,.0f}"
    return f"{value:.1f}" if abs(value) >= 0.995 else f"{value:.2g}"


def table(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def cell(value: str | float | None) -> str:
        if isinstance(value, str):
            return " ".join(value.split()).replace("|", r"\|")
        return f"{value:,}" if isinstance(value, int) else number(value)

    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)


def replace_section(page: str, name: str, text: str) -> str:
    """Return the page with `text` between `<!-- name -->` and `<!-- /name -->`."""
    opener, closer = f"<!-- {name} -->", f"<!-- /{name} -->"
    if not (found := re.search(f"{opener}.*?{closer}", page, re.DOTALL)):
        raise HarnessError(f"the page has no place for a table: add {opener} and {closer} to it")
    return f"{page[: found.start()]}{opener}\n{text}\n{closer}{page[found.end() :]}"
