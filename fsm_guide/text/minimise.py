"""Trimming, Hopcroft's minimisation, and the merging of equal character classes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fsm_guide.limits import Allowance
from fsm_guide.native import Int32s
from fsm_guide.text.dfa import CharDfa
from fsm_guide.text.kernels.minimise import Merging, Partition, merge_classes, refine, write_table


class Table(NamedTuple):
    """The states of a `CharDfa`, over symbols that may include markers."""

    targets: Int32s
    accepting: NDArray[np.bool_]


def minimise(
    edges: Int32s, accepting: NDArray[np.bool_], n_symbols: int, allowance: Allowance
) -> Table:
    """Return the minimal table for deterministic edges, all reachable from state 0."""
    work = Partition(edges=np.ascontiguousarray(edges), accepting=accepting)
    by_state = np.zeros((9, len(accepting) + 2), np.int32)
    work.incoming_at, work.order, work.place, work.block_of, work.row_of = by_state[:5]
    work.low, work.high, work.marked, work.touched = by_state[5:]
    work.sources, work.symbols, work.next_edge = np.empty((3, len(edges)), np.int32)
    work.first_edge, work.used = np.empty((2, n_symbols), np.int32)
    if (n_rows := refine(work)) > allowance.limits.max_memory // (4 * n_symbols):
        raise allowance.exceeded("max_memory", "The table of a pattern or a set of strings")
    table = Table(np.zeros((n_rows, n_symbols), np.int32), np.zeros(n_rows, np.bool_))
    work.out_targets, work.out_accepting = table
    write_table(work)
    return table


def to_dfa(starts: Int32s, classes: Int32s, table: Table) -> CharDfa:
    """Merge equal classes, drop unused ones, and join neighbouring intervals of one class."""
    starts, classes = np.array([starts, classes], np.int32)
    digests, renamed, kept = np.zeros((3, table.targets.shape[1]), np.int32)
    work = Merging(starts=starts, classes=classes, digests=digests, renamed=renamed, kept=kept)
    work.targets = np.ascontiguousarray(table.targets)
    targets = table.targets.take(kept[: merge_classes(work)], axis=1)
    return CharDfa(
        starts[: work.n_intervals], classes[: work.n_intervals], targets, table.accepting
    )
