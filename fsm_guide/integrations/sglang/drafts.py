"""The worker of `--speculative-algorithm fsm_guide`.

SGLang checks the same number of tokens for every request of a step. So where a constraint has no
guess, as in a thought or a free request, the n-gram worker's own guess keeps its place.
"""

from typing import Any

import numpy as np
from sglang.srt.speculative.ngram_worker import NGRAMWorker

from fsm_guide.integrations.sglang.backend import active_guide_of


class Worker(NGRAMWorker):  # type: ignore[misc]
    def _prepare_draft_tokens(self, batch: Any) -> tuple[Any, Any]:
        """A request's row starts with its last token. Its mask names each token's ancestors."""
        tokens, ancestors = super()._prepare_draft_tokens(batch)
        width = self.draft_token_num
        rows, masks = tokens.reshape(-1, width), ancestors.reshape(-1, width, width)
        chain = np.tri(width, dtype=masks.dtype)
        for request, row, mask in zip(batch.reqs, rows, masks, strict=True):
            # While an earlier step is in flight, the guide has yet to take its tokens.
            if request.inflight_steps <= 1 and (served := active_guide_of(request)):
                if draft := served.propose(width - 1):
                    row[1 : 1 + len(draft)], mask[:] = draft, chain
        return rows.ravel(), masks.ravel()
