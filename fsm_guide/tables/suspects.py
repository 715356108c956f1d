"""The tables with which a guide finds the few tokens that could repeat an item or a key.

They follow from the code and the vocabulary, so none is stored.
"""

import dataclasses
import functools
import re
from typing import Any

import numpy as np

from fsm_guide.native import Int32s
from fsm_guide.tables import layout
from fsm_guide.vocabulary.trie import Trie
from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary, token_tables, token_trie

# [grade] -> what goes further past a comma than that grade vouches for
_TAILS = (rb",", rb",\s*\S", rb',\s*(?:[^\s"]|".)', rb',\s*"(?:.*"|.{%d})' % layout.LEAST_HORIZON)
_OPENERS = {layout.WATCH_ITEMS: rb"\[.*", layout.NEW_KEY: rb":.*"}
_LEAST_SUPPLY = 2048  # With fewer values, one token might use them all up.
# The bytes that a witness tries first: outside a string, and in one.
_PREFERRED = b']},:"123456789.0', b'"abcdefghijklmnopqrstuvwxyz0123456789'


def watches_of(actions: Int32s) -> list[list[int]]:
    """Return the op, the supply and operand B of each action that asks for a tracker."""
    found = actions[actions[:, layout.OP] > layout.NEVER, : layout.TARGET].tolist()
    return [row for row in found if row[layout.OP] in _OPENERS]


def suspect_tables(actions: Int32s, vocabulary: Vocabulary) -> dict[str, Any]:
    """Return the fields of `Tables` that trackers need; none if the code never asks for one."""
    grades: dict[int, int] = {}
    needs_trie = False
    for op, supply, b in watches_of(actions):
        grade = b & layout.GRADE_MASK if supply >= _LEAST_SUPPLY else layout.SCARCE
        grades[op] = min(grade, grades.get(op, grade))
        needs_trie |= grade < layout.AMPLE or b >> layout.HORIZON_SHIFT < layout.NO_HORIZON
    if not grades:
        return {}
    suspects = _suspects(vocabulary)
    tables = {**suspects.tables, "openers": suspects.openers(grades)}
    if needs_trie:
        trie = token_trie(vocabulary)
        tables.update(trie=trie.nodes, same_bytes=trie.same_bytes)
    return tables


def all_openers(watches: list[list[int]], vocabulary: Vocabulary) -> Int32s:
    """Return the tokens that may start a tracker and go on to a comma."""
    return _suspects(vocabulary).openers({op: layout.SCARCE for op, _, _ in watches})


class _Suspects:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._tokens = tokens = token_tables(vocabulary)
        spans = tokens.spans
        with_comma = self._holding(ord(","))
        data = tokens.data.tobytes()
        self._texts = {
            token: data[start:end]
            for token, (start, end) in zip(
                with_comma.tolist(), spans[with_comma].tolist(), strict=True
            )
        }
        self._found: dict[bytes, Int32s] = {}

    def _holding(self, byte: int, times: int = 1) -> Int32s:
        data, spans = self._tokens.data, self._tokens.spans
        before = np.searchsorted(np.flatnonzero(data == byte), spans)
        return np.flatnonzero(before[:, 1] - before[:, 0] >= times).astype(np.int32)

    def _trie_of(self, kept: Int32s) -> Trie:
        spans = np.zeros_like(self._tokens.spans)
        spans[kept] = self._tokens.spans[kept]
        return Trie(dataclasses.replace(self._tokens, spans=spans))

    def _matching(self, pattern: bytes) -> Int32s:
        if pattern not in self._found:
            search = re.compile(pattern, re.DOTALL).search
            found = [token for token, text in self._texts.items() if search(text)]
            self._found[pattern] = np.array(found, np.int32)
        return self._found[pattern]

    def openers(self, grades: dict[int, int]) -> Int32s:
        return self._matching(b"|".join(_OPENERS[op] + _TAILS[grades[op]] for op in sorted(grades)))

    @functools.cached_property
    def tables(self) -> dict[str, Any]:
        tokens = self._tokens
        lists = [self._matching(head + tail) for tail in _TAILS for head in (b"", b'".*')]
        bounds = len(lists) + 1 + np.cumsum([0, *map(len, lists)])
        quoting, enclosing = (self._trie_of(self._holding(ord('"'), n)) for n in (1, 2))
        present = np.bincount(tokens.data, minlength=256)
        rest = bytes(range(33, 256)) + bytes(range(32, -1, -1))
        orders = [b for first in _PREFERRED for b in dict.fromkeys(first + rest) if present[b]]
        return {
            "suspects": np.concatenate([bounds, *lists], dtype=np.int32),
            "quoting_trie": quoting.nodes,
            "enclosing_trie": enclosing.nodes,
            "quoting_same_bytes": quoting.same_bytes,
            "orders": np.array(orders, np.uint8),
        }


_suspects = per_vocabulary(_Suspects)
