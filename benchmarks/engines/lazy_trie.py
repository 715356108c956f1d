"""A baseline: our automaton and our trie, walked at each step, with no mask precomputed.

It differs from fsm_guide in the method alone. It takes no care of bytes that have no token.
"""

from typing import Any

import numpy as np

import fsm_guide as fg
from benchmarks.cases import Kind
from benchmarks.engines.base import Bitmask, Matcher, Settings
from benchmarks.engines.ours import FsmGuide
from benchmarks.token_table import TokenTable
from fsm_guide.automaton import layout as c
from fsm_guide.automaton.builder import Builder
from fsm_guide.compiler import automaton_of
from fsm_guide.constraints.base import Context
from fsm_guide.index.file import Contents
from fsm_guide.jit import brief_kernel
from fsm_guide.limits import Allowance
from fsm_guide.masks.trie import (
    END_CHILD,
    FIRST_CHILD,
    LABEL,
    NODE_SIZE,
    TOKEN,
    first_above,
    token_trie,
)
from fsm_guide.memory import Directory, length_of, longs_of, set_bit, table, words_of
from fsm_guide.runtime import layout as r
from fsm_guide.runtime.layout import directory_of, heap_at
from fsm_guide.runtime.program import Program
from fsm_guide.runtime.step import KEEP, step
from fsm_guide.vocabulary.tables import token_tables

_NODES, _TWINS, _STACK = range(3)


class LazyTrie(FsmGuide):
    def __init__(self, table: TokenTable, settings: Settings) -> None:
        super().__init__(table, settings)
        self._trie = trie = token_trie(self.vocabulary)
        self._tables = Directory([trie.nodes, trie.twins, np.empty(4 * trie.height, np.int32)])

    def compile(self, kind: Kind, source: str) -> Any:
        constraint = self.constraint(kind, source)
        automaton = automaton_of(constraint, Context(Builder(Allowance()), self.vocabulary))
        program = Program(automaton.code, np.zeros(0, np.int32), (), token_tables(self.vocabulary))
        contents = Contents(program, "", len(automaton.states), (), (), True)
        return fg.Index(contents, self.vocabulary, constraint)

    def start(self, compiled: Any, bitmask: Bitmask) -> Matcher:
        guide, row, tables = compiled.guide(), bitmask[0], self._tables.entries

        def fill() -> None:
            while status := _walk(guide._address, tables, row):
                guide._make_room(status)

        return Matcher(fill, guide.advance)

    def shared_nbytes(self) -> int | None:
        return self._trie.nbytes + token_tables(self.vocabulary).nbytes

    def start_batch(self, compiled: Any, bitmask: Bitmask) -> None:
        return None


@brief_kernel
def _walk(address: int, tables: np.ndarray, row: np.ndarray) -> int:
    """Write a guide's mask, skipping each subtree whose first byte it refuses. Return a status."""
    index, heap, d, out = directory_of(address), heap_at(address), longs_of(tables), words_of(row)
    code, nodes, stack = table(index, r.CODE), table(d, _NODES), table(d, _STACK)
    for i in range(len(row)):
        out[i] = 0
    for i in range(length_of(index, r.EOS) if heap[heap[r.CURRENT] + r.ACCEPTING] else 0):
        set_bit(out, 0, table(index, r.EOS)[i])
    threads, bottom = heap[heap[r.CURRENT] + r.THREADS], heap[r.TOP]
    child, end, top, level = nodes[FIRST_CHILD], nodes[END_CHILD], bottom, 0
    heap[r.STATUS] = r.OK
    while threads and (child != end or level) and not heap[r.STATUS]:
        if child == end:
            level -= 4
            child, end = stack[level], stack[level + 1]
            threads, top = stack[level + 2], stack[level + 3]
            continue
        node, byte, child = child, nodes[child + LABEL] & 255, child + NODE_SIZE
        state = heap[threads + r.STATE]
        rank = c.rank_of(code, code[state + c.SHAPE], byte)
        if not heap[threads + r.NEXT] and not code[state + c.ENTRIES + rank]:
            child = first_above(nodes, child, end, c.last_byte(code, state, rank))
            continue
        heap[r.TOP] = top
        after, token = step(code, heap, threads, byte, KEEP), nodes[node + TOKEN]
        while after and token >= 0:
            set_bit(out, 0, token)
            token = table(d, _TWINS)[token]
        if after and nodes[node + LABEL] >> 8:
            stack[level], stack[level + 1] = child, end
            stack[level + 2], stack[level + 3] = threads, top
            child, end = nodes[node + FIRST_CHILD], nodes[node + END_CHILD]
            threads, top, level = after, heap[r.TOP], level + 4
    heap[r.TOP] = bottom
    return heap[r.STATUS]
