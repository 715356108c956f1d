"""The classic method: regex, then interegular's FSM, then every token tried in every state."""

import importlib.util
from collections.abc import Iterator
from typing import Any, NamedTuple

import interegular
import numba
import numpy as np
from numpy.typing import NDArray

from benchmarks.cases import Kind
from benchmarks.engines.base import Bitmask, Engine, Matcher, RefusedError, Settings
from benchmarks.token_table import TokenTable
from fsm_guide.vocabulary.vocabulary import Vocabulary

Ints = NDArray[np.int32]
DEAD, START = 0, 1
# The first bytes of the UTF-8 sequences that have 1, 2 and 3 more to come.
_FIRST_BYTES = (slice(0xC2, 0xE0), slice(0xE0, 0xF0), slice(0xF0, 0xF5))
_LATER_BYTES = slice(0x80, 0xC0)


class _TokenMap(NamedTuple):
    tokens: Ints  # Ascending.
    targets: Ints


class Classic(Engine):
    refusals = (interegular.Unsupported, interegular.InvalidSyntax, ValueError, TypeError)
    shares_tables = False

    def __init__(self, table: TokenTable, settings: Settings) -> None:
        super().__init__(table, settings)
        self._data, self._offsets = Vocabulary(table.tokens, table.eos_token_ids).packed
        self._is_eos = np.isin(np.arange(len(table.tokens)), table.eos_token_ids)

    def compile(self, kind: Kind, source: str) -> Any:
        if kind != "regex":
            if importlib.util.find_spec("outlines_core") is None:
                raise RefusedError("schemas are made regexes by outlines-core, which is missing")
            from benchmarks.engines.peer_outlines import as_regex

            source = as_regex(kind, source)
        targets, accepting = _over_bytes(interegular.parse_pattern(source).to_fsm().reduce())
        maps, pending = {}, {START}
        while pending:
            state = pending.pop()
            ends = _try_every_token(targets, state, self._data, self._offsets)
            if state in accepting:
                ends[self._is_eos] = state
            tokens = np.flatnonzero(ends).astype(np.int32)
            maps[state] = _TokenMap(tokens, ends[tokens])
            pending |= set(np.flatnonzero(np.bincount(ends[tokens])).tolist()) - maps.keys()
        return maps

    def start(self, compiled: Any, bitmask: Bitmask) -> Matcher:
        here, row = compiled[START], bitmask[0]

        def advance(token: int) -> None:
            nonlocal here
            here = compiled[here.targets[here.tokens.searchsorted(np.int32(token))]]

        return Matcher(lambda: _set_bits(row, here.tokens), advance)

    def nbytes(self, compiled: Any) -> int | None:
        return sum(tokens.nbytes + targets.nbytes for tokens, targets in compiled.values())


def _over_bytes(fsm: Any) -> tuple[Ints, set[int]]:
    """Return `[state, byte] -> state` and the accepting states. Overlong UTF-8 is not refused."""
    live = [state for state in fsm.states if state != fsm.initial and fsm.islive(state)]
    numbers = {state: number for number, state in enumerate([fsm.initial, *live], START)}
    rows = [np.zeros(256, np.int32) for _ in range(len(numbers) + 1)]

    def copy_of(state: int) -> int:
        rows.append(rows[state].copy())
        return len(rows) - 1

    for state, number in numbers.items():
        edges = dict(_edges(fsm, state, numbers))
        target = edges.pop(interegular.fsm.anything_else, DEAD)
        if target != DEAD:
            rows[number][:0x80] = target
            for first_bytes in _FIRST_BYTES:
                before = copy_of(DEAD)
                rows[before][_LATER_BYTES] = target
                rows[number][first_bytes] = target = before
        for char, target in edges.items():
            *leading, last = char.encode()
            at = number
            for byte in leading:
                rows[at][byte] = private = copy_of(rows[at][byte])
                at = private
            rows[at][last] = target
    return np.stack(rows), {numbers[state] for state in fsm.finals}


def _edges(fsm: Any, state: Any, numbers: dict[Any, int]) -> Iterator[tuple[Any, int]]:
    for symbol, key in fsm.alphabet.items():
        # Case folding can put several characters in one symbol.
        if not isinstance(symbol, str) or len(symbol) == 1:
            yield symbol, numbers.get(fsm.map[state].get(key), DEAD)


@numba.njit(cache=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _try_every_token(targets: Ints, start: int, data: NDArray[np.uint8], offsets: Ints) -> Ints:
    ends = np.zeros(len(offsets) - 1, np.int32)
    for token in range(len(ends)):
        state = start
        for at in range(offsets[token], offsets[token + 1]):
            state = ends[token] = targets[state, data[at]]
            if state == DEAD:
                break
    return ends


@numba.njit(cache=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _set_bits(row: Ints, tokens: Ints) -> None:
    row[:] = 0
    for token in tokens:
        row[token >> 5] |= 1 << (token & 31)
