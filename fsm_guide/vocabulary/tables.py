"""The tables that guides need of a vocabulary."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fsm_guide.native import Int32s
from fsm_guide.vocabulary.kernels.plain import PlainTokens, mark_plain
from fsm_guide.vocabulary.kernels.tokens import SIZES_AT, SPECIAL, SPENT


def special_token(token_id: int) -> bytes:
    """Return the bytes that stand for a special token in an automaton."""
    return b"%c%07d" % (SPECIAL, token_id)


@dataclass(frozen=True, eq=False)
class TokenTables:
    """Tokens as an automaton sees them. EOS, and tokens that no text can hold, have no bytes."""

    data: NDArray[np.uint8]
    spans: Int32s  # [token] -> where its bytes start and end in `data`
    eos: Int32s
    characters: Int32s  # The size table of characters that a token starts.
    blanks: Int32s  # The size table of spaces and tabs that a token opens with.
    plain: Int32s  # A row of the tokens of plain text; see `kernels/plain.py`.

    @property
    def n_words(self) -> int:
        return (len(self.spans) + 31) // 32

    @property
    def by_name(self) -> dict[str, Any]:
        """The tables and `n_words`, as the fields of a `KernelArgs`."""
        return {**vars(self), "n_words": self.n_words}

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in vars(self).values())


def make_tables(data: NDArray[np.uint8], offsets: Int32s, eos_ids: tuple[int, ...]) -> TokenTables:
    """Return the tables of a packed vocabulary."""
    starts, ends = offsets[:-1], offsets[1:]
    characters = _totals((data & 0xC0) != 0x80, offsets)
    blanks = np.zeros(len(starts), np.int32)
    running = np.flatnonzero(starts < ends)
    while len(running):
        byte = data[starts[running] + blanks[running]]
        running = running[(byte == 32) | (byte == 9)]
        blanks[running] += 1
        running = running[starts[running] + blanks[running] < ends[running]]

    spans = np.stack([starts, ends], axis=1)
    specials = np.flatnonzero(starts == ends)
    spans[np.searchsorted(ends, np.flatnonzero(data >= SPENT), side="right")] = 0
    spellings = [special_token(token_id) for token_id in specials.tolist()]
    bounds = len(data) + np.cumsum([0, *map(len, spellings)])
    spans[specials, 0], spans[specials, 1] = bounds[:-1], bounds[1:]
    eos = np.array(eos_ids, np.int32)
    spans[eos] = 0
    data = np.concatenate([data, np.frombuffer(b"".join(spellings), np.uint8)])
    plain = np.zeros((len(spans) + 31) // 32, np.int32)
    mark_plain(PlainTokens(data=data, spans=spans, plain=plain))
    return TokenTables(data, spans, eos, _size_table(characters), _size_table(blanks), plain)


def _totals(flags: NDArray[np.bool_], offsets: Int32s) -> Int32s:
    sums = np.zeros(len(flags) + 1, np.int32)
    np.cumsum(flags, out=sums[1:])
    return np.diff(sums[offsets])


def _size_table(sizes: Int32s) -> Int32s:
    n_words = (len(sizes) + 31) // 32
    larger = len(sizes) - np.cumsum(np.bincount(sizes))  # [k] -> tokens larger than k
    n_rows = int(np.count_nonzero(larger > n_words // 16 + 1))
    largest = np.flatnonzero(sizes > n_rows)
    largest = largest[np.argsort(-sizes[largest], kind="stable")]
    padded = np.zeros(32 * n_words, np.int32)
    padded[: len(sizes)] = sizes
    rows = [np.packbits(padded <= k, bitorder="little").view("<i4") for k in range(n_rows)]
    largest_at = SIZES_AT + len(sizes)
    header = [n_rows, largest_at, largest_at + len(largest)]
    return np.concatenate([header, sizes, largest, *rows], dtype=np.int32)
