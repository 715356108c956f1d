"""outlines-core: schema to regex, regex to DFA, and a token map for each state, in Rust."""

import functools
from collections import defaultdict
from typing import Any

import outlines_core

from benchmarks.cases import Kind
from benchmarks.engines.base import Bitmask, Engine, Matcher, RefusedError, Settings
from benchmarks.token_table import TokenTable


def as_regex(kind: Kind, source: str) -> str:
    if kind == "schema":
        return str(outlines_core.json_schema.build_regex_from_schema(source))
    if kind == "regex":
        return source
    raise RefusedError(f"a constraint of kind {kind!r} cannot be made a regex")


class OutlinesCore(Engine):
    refusals = (ValueError, TypeError)
    shares_tables = False

    def __init__(self, table: TokenTable, settings: Settings) -> None:
        super().__init__(table, settings)
        ids = defaultdict(list)
        for token_id, token in enumerate(table.tokens):
            if token:
                ids[token].append(token_id)
        self._vocabulary = outlines_core.Vocabulary(table.eos_token_ids[0], dict(ids))

    def compile(self, kind: Kind, source: str) -> Any:
        return outlines_core.Index(as_regex(kind, source), self._vocabulary)

    def start(self, compiled: Any, bitmask: Bitmask) -> Matcher:
        guide, row = outlines_core.Guide(compiled), bitmask[0]
        fill = functools.partial(guide.write_mask_into, row.ctypes.data, row.size, row.itemsize)
        return Matcher(fill, functools.partial(guide.advance, return_tokens=False))

    def nbytes(self, compiled: Any) -> int | None:
        _, (saved,) = compiled.__reduce__()  # Its only way to its binary form.
        return len(saved)
