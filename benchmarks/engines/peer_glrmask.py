"""glrmask: a GLR parser whose masks are precompiled into a weighted automaton."""

import functools
from typing import Any

import glrmask

from benchmarks.cases import Kind
from benchmarks.engines.base import Bitmask, Engine, Matcher, RefusedError, Settings
from benchmarks.token_table import TokenTable


class Glrmask(Engine):
    refusals = (ValueError,)

    def __init__(self, table: TokenTable, settings: Settings) -> None:
        super().__init__(table, settings)
        tokens = {token_id: token for token_id, token in enumerate(table.tokens) if token}
        self._vocabulary = glrmask.Vocab.from_id_to_bytes(tokens)

    def compile(self, kind: Kind, source: str) -> Any:
        if kind == "schema":
            return glrmask.Grammar.from_json_schema(source).compile(self._vocabulary)
        if kind == "tools":
            raise RefusedError("the harness has no tool calls for glrmask")
        if kind == "regex":
            source = "start: TEXT\nTEXT: /{}/".format(source.replace("/", r"\/"))
        return glrmask.Grammar.from_lark(source).compile(self._vocabulary)

    def start(self, compiled: Any, bitmask: Bitmask) -> Matcher:
        state = compiled.start()
        fill = functools.partial(state.fill_mask, bitmask[0])
        return Matcher(fill, state.commit_token, state.is_accepting)

    def nbytes(self, compiled: Any) -> int | None:
        return len(compiled.save())

    def release_memory(self) -> None:
        glrmask._internal.collect_allocator()
