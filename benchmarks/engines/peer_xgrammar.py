"""xgrammar: an Earley parser, with the part of each mask that needs no context precomputed."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import xgrammar

from benchmarks.cases import Kind
from benchmarks.engines.base import Bitmask, Engine, Matcher, RefusedError, Settings
from benchmarks.token_table import TokenTable


class Xgrammar(Engine):
    refusals = (RuntimeError, ValueError)
    is_dynamic = False

    def __init__(self, table: TokenTable, settings: Settings) -> None:
        super().__init__(table, settings)
        tokens = [token or b"" for token in table.tokens]
        # The cache stays on, since it also shares rules between grammars. No case comes twice.
        self._compiler = xgrammar.GrammarCompiler(
            xgrammar.TokenizerInfo(tokens, stop_token_ids=table.eos_token_ids),
            max_threads=1,
            cache_limit_bytes=512 * 2**20,
            enable_dynamic_compilation=self.is_dynamic,
        )

    def compile(self, kind: Kind, source: str) -> Any:
        if kind == "schema":
            return self._compiler.compile_json_schema(source, strict_mode=False)
        if kind == "tools":
            raise RefusedError("the harness has no tool calls for xgrammar")
        if kind == "regex":
            return self._compiler.compile_regex(source)
        return self._compiler.compile_lark(source)

    def start(self, compiled: Any, bitmask: Bitmask) -> Matcher:
        matcher = xgrammar.GrammarMatcher(compiled)
        fill = functools.partial(matcher.fill_next_token_bitmask, torch.from_numpy(bitmask), 0)
        return Matcher(fill, matcher.accept_token)

    def nbytes(self, compiled: Any) -> int | None:
        return int(compiled.memory_size_bytes)

    def mask_applier(self) -> Callable[[Any, Any], object] | None:
        applier: Callable[[Any, Any], object] = xgrammar.apply_token_bitmask_inplace
        return applier


class DynamicXgrammar(Xgrammar):
    """Computes each precomputed part when a step first needs it."""

    is_dynamic = True
