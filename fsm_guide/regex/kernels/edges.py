"""Lists the edges of a table. Most tables are tiny, and numpy would take five calls."""

from fsm_guide.native.kernel import Object, entry
from fsm_guide.native.objects import row_of, rows_of
from fsm_guide.regex.kernels.subsets import LABEL, SOURCE, TARGET


@entry
def count_edges(targets: Object) -> int:
    """Return how many cells of a contiguous int32 matrix are not 0."""
    rows, n = rows_of(targets), 0
    for source in range(rows.height):
        row = row_of(rows, source)
        for symbol in range(len(row)):
            n += row[symbol] != 0
    return n


@entry
def write_edges(targets: Object, edges: Object, shift: int) -> None:
    """Write a row of `edges` for each of those cells, with `shift` added to its two states."""
    rows, out, n = rows_of(targets), rows_of(edges), 0
    for source in range(rows.height):
        row = row_of(rows, source)
        for symbol in range(len(row)):
            if row[symbol]:
                edge, n = row_of(out, n), n + 1
                edge[SOURCE], edge[LABEL] = source + shift, symbol
                edge[TARGET] = row[symbol] + shift
