"""A baseline: our automaton and our trie, walked at each step, with no mask precomputed.

It differs from fsm_guide in the method alone. It takes no care of bytes that have no token.
"""

import functools
from typing import Any

import numpy as np

import fsm_guide as fg
from benchmarks.cases import Kind
from benchmarks.engines import lazy_kernel
from benchmarks.engines.base import Bitmask, Matcher, Settings
from benchmarks.engines.ours import FsmGuide
from benchmarks.token_table import TokenTable
from fsm_guide.automaton.builder import Builder
from fsm_guide.compiler import automaton_of
from fsm_guide.constraints.base import Context
from fsm_guide.limits import Quota
from fsm_guide.runtime.guide import run_kernel
from fsm_guide.storage.index_file import Contents
from fsm_guide.tables.program import Program
from fsm_guide.vocabulary.vocabulary import token_tables, token_trie


class LazyTrie(FsmGuide):
    def __init__(self, table: TokenTable, settings: Settings) -> None:
        super().__init__(table, settings)
        self._trie = trie = token_trie(self.vocabulary)
        self._walk = lazy_kernel.Walk(
            trie=trie.nodes, same_bytes=trie.same_bytes, stack=trie.new_stack()
        )

    def compile(self, kind: Kind, source: str) -> Any:
        constraint = self.constraint(kind, source)
        automaton = automaton_of(constraint, Context(Builder(Quota()), self.vocabulary))
        program = Program(automaton.code, np.zeros(0, np.int32), (), self.vocabulary)
        contents = Contents(program, "", len(automaton.facts), (), ())
        return fg.Index(contents, self.vocabulary, constraint)

    def start(self, compiled: Any, bitmask: Bitmask) -> Matcher:
        guide = compiled.guide()
        fill = functools.partial(run_kernel, guide, lazy_kernel.write_mask, self._walk, bitmask[0])
        return Matcher(fill, guide.advance)

    def shared_nbytes(self) -> int | None:
        return self._trie.nbytes + token_tables(self.vocabulary).nbytes

    def start_batch(self, compiled: Any, bitmask: Bitmask) -> None:
        return None
