"""A decoding loop in which one forward pass can yield many tokens.

A pass reads each row's new tokens, forced ones too, and then its draft. Tokens are picked just as
they would be without the draft. Logits are used for as long as the row is what the model read, and
the cache is cut back to where that holds for every row. So no row is ever padded in the middle, and
one that is ahead of the others has its last tokens read again.
"""

from collections.abc import Iterator, Sequence

import torch

from fsm_guide.integrations.transformers.drafts import Cost, Planner
from fsm_guide.integrations.transformers.network import Network
from fsm_guide.integrations.transformers.row import Row


def passes(network: Network, rows: Sequence[Row], cost: Cost | None) -> Iterator[None]:
    """Write the rows to their ends, and pause before each pass. Without `cost`, draft nothing."""
    planner = Planner(cost, len(rows)) if cost else None
    while waiting := [row for row in rows if row.positions()]:
        yield
        writing = [row for row in waiting if row.is_open]
        due = sorted({position for row in waiting for position in row.positions()})
        first = end = min((len(row.token_ids) for row in writing), default=due[-1])
        if planner:
            for row in writing if network.can_cut else ():
                row.make_draft(first, planner.min_probability)
            drafts = [row.draft for row in writing]
            end = planner.end_of_pass(drafts, first, network.n_unread(first))
        positions = [*(position for position in due if position < first), *range(first, end + 1)]
        outputs = [row.token_ids + row.draft.token_ids for row in rows]
        with torch.inference_mode():
            logits = dict(zip(rows, network.logits(outputs, positions), strict=True))
            reached = {row: row.take(positions, logits[row], network.n_passes) for row in waiting}
            if planner and network.can_cut:
                kept = min((reached[row] for row in waiting if row.positions()), default=end)
                network.cut(kept)
                planner.settle(kept)
