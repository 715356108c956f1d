"""fsm_guide, through its public calls."""

import functools
import json
from collections.abc import Callable
from typing import Any

import fsm_guide as fg
from benchmarks.cases import Kind
from benchmarks.engines.base import Bitmask, Engine, Matcher, Settings
from benchmarks.token_table import TokenTable
from fsm_guide.masks.shared import shared_nbytes


class FsmGuide(Engine):
    refusals = (fg.FsmGuideError,)

    def __init__(self, table: TokenTable, settings: Settings) -> None:
        super().__init__(table, settings)
        self.vocabulary = fg.Vocabulary(
            table.tokens,
            table.eos_token_ids,
            special_tokens=table.special_tokens,
            strips_leading_space=table.strips_leading_space,
            encoder=table.encode,
        )

    def constraint(self, kind: Kind, source: str) -> Any:
        if kind == "schema":
            return fg.JsonSchema(json.loads(source), key_order=self.settings.key_order)
        if kind == "tools":
            return fg.from_request(json.loads(source), tool_format="hermes")
        if kind == "grammar":
            return fg.Grammar(**json.loads(source))
        if kind == "quote":
            return fg.Substring(source)
        return fg.Regex(source) if kind == "regex" else fg.Grammar(source)

    def compile(self, kind: Kind, source: str) -> Any:
        return fg.compile(self.constraint(kind, source), self.vocabulary, cache=self.settings.cache)

    def start(self, compiled: Any, bitmask: Bitmask) -> Matcher:
        guide = compiled.guide()
        return Matcher(functools.partial(guide.fill_bitmask, bitmask, 0), guide.advance)

    def nbytes(self, compiled: Any) -> int | None:
        return int(compiled.nbytes)

    def shared_nbytes(self) -> int | None:
        return shared_nbytes(self.vocabulary)

    def start_batch(self, compiled: Any, bitmask: Bitmask) -> Callable[[list[int]], object] | None:
        guides = [compiled.guide() for _ in bitmask]

        def step(tokens: list[int]) -> None:
            fg.fill_bitmasks(guides, bitmask)
            fg.advance_guides(guides, tokens)

        return step

    def mask_applier(self) -> Callable[[Any, Any], object] | None:
        return fg.apply_bitmask
