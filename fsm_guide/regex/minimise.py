"""Trimming, Hopcroft's minimisation, and the merging of equal character classes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fsm_guide.limits import Quota
from fsm_guide.native import Int32s
from fsm_guide.regex.dfa import DEAD, CharDfa
from fsm_guide.regex.kernels import minimise as kernels
from fsm_guide.regex.kernels.minimise import Merging, Partition
from fsm_guide.regex.kernels.subsets import NONE

# Tables of these sizes are used again, since most automata are tiny.
_FEW_STATES, _FEW_EDGES, _FEW_SYMBOLS = 256, 4096, 128
_IDLE: list[Partition] = []


class Table(NamedTuple):
    """The states of a `CharDfa`, over symbols that may include markers."""

    targets: Int32s
    accepting: NDArray[np.bool_]


def minimise(edges: Int32s, accepting: NDArray[Any], n_symbols: int, quota: Quota) -> Table:
    """Return the minimal table for deterministic edges, all reachable from state 0.

    `accepting` has a byte for each state, which is 0 if it does not accept.
    """
    is_small = len(accepting) <= _FEW_STATES and len(edges) <= _FEW_EDGES
    is_small &= n_symbols <= _FEW_SYMBOLS
    work = _small_tables() if is_small else _tables(len(accepting), len(edges), n_symbols)
    if (
        n_rows := _refine(work, edges, accepting, n_symbols)
    ) * 4 * n_symbols > quota.limits.max_memory:
        raise quota.exceeded("max_memory", "The table of a pattern or a set of strings")
    table = Table(np.zeros((n_rows, n_symbols), np.int32), np.zeros(n_rows, np.bool_))
    work.out_targets, work.out_accepting = table
    kernels.write_table(work)
    if is_small:
        _IDLE.append(work)
    return table


def minimal_edges(
    edges: Int32s, accepting: NDArray[np.bool_], n_symbols: int
) -> tuple[Int32s, NDArray[np.bool_]]:
    """Like `minimise`, but return three sorted rows of sources, symbols and targets."""
    work = _tables(len(accepting), len(edges), n_symbols)
    accepts = np.zeros(_refine(work, edges, accepting, n_symbols), np.bool_)
    blocks = work.table("block_of")[: len(accepting)]
    rows = np.where(blocks == NONE, DEAD, work.table("row_of")[blocks])
    accepts[rows] = accepting
    edges = edges[rows[edges[:, 2]] != DEAD]
    sources, symbols, targets = rows[edges[:, 0]], edges[:, 1], rows[edges[:, 2]]
    _, kept = np.unique(sources.astype(np.int64) * n_symbols + symbols, return_index=True)
    return np.array([sources[kept], symbols[kept], targets[kept]], np.int32), accepts


def _refine(work: Partition, edges: Int32s, accepting: NDArray[Any], n_symbols: int) -> int:
    work.edges, work.accepting, work.n_symbols = np.ascontiguousarray(edges), accepting, n_symbols
    return kernels.refine(work)


def _small_tables() -> Partition:
    try:
        return _IDLE.pop()
    except IndexError:
        return _tables(_FEW_STATES, _FEW_EDGES, _FEW_SYMBOLS)


def _tables(n_states: int, n_edges: int, n_symbols: int) -> Partition:
    work, n = Partition(), n_states + 2
    work.scratch(
        incoming_at=n, order=n, place=n, block_of=n, row_of=n, low=n, high=n, marked=n, touched=n,
        sources=n_edges, symbols=n_edges, next_edge=n_edges, first_edge=n_symbols, used=n_symbols,
    )  # fmt: skip
    return work


def to_dfa(starts: Int32s, classes: Int32s, table: Table) -> CharDfa:
    """Merge equal classes, drop unused ones, and join neighbouring intervals of one class."""
    starts, classes, n = starts.astype(np.int32), classes.astype(np.int32), table.targets.shape[1]
    work = Merging(starts=starts, classes=classes, targets=np.ascontiguousarray(table.targets))
    work.zeros(digests=n, renamed=n, kept=n)
    targets = table.targets.take(work.table("kept")[: kernels.merge_classes(work)], axis=1)
    return CharDfa(
        starts[: work.n_intervals], classes[: work.n_intervals], targets, table.accepting
    )
