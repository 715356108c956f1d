"""A decoding loop that asks the model only about tokens that the constraint leaves open.

Forced tokens are appended at once, and go through the model together with the token before them.
A batch moves on as far as its slowest row, so no row is ever padded in the middle.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fsm_guide import Guide, Index, LimitError
from fsm_guide.integrations.transformers.logits import Sampler
from fsm_guide.integrations.transformers.network import Network
from fsm_guide.integrations.transformers.options import Options
from fsm_guide.results.result import Observation, Result


class Row:
    """One output, while it is being written."""

    def __init__(
        self, index: Index, prompt: list[int], options: Options, network: Network, sampler: Sampler
    ) -> None:
        self._sampler = sampler
        self._prompt = prompt
        self._options = options
        self._n_embeddings = network.n_embeddings
        self._limit = min(options.limit, network.n_left or options.limit)
        self._guide = _guide_within(index, options.max_tokens, self._limit)
        self._observations: list[Observation | None] = []
        self._unobserved: dict[int, NDArray[np.int32]] = {}  # Forced tokens' masks, by position.
        self.vocabulary = index.vocabulary
        self.token_ids: list[int] = []
        self._take_forced()

    @property
    def has_ended(self) -> bool:
        return self._guide.is_finished

    def positions(self) -> list[int]:
        """Return the positions whose logits this row is waiting for, in order."""
        return [*self._unobserved, *([len(self.token_ids)] if self._is_open() else ())]

    def take(self, position: int, logits: Any) -> None:
        """Use the logits [1, width] for `position`, if this row has a use for them."""
        if position in self._unobserved:
            bitmask = self._unobserved.pop(position)
            self._observations[position] = self._sampler.observe(
                logits, bitmask, self.token_ids[position]
            )
        elif position == len(self.token_ids) and self._is_open():
            bitmask = self._bitmask()
            token_id = self._sampler.pick(logits, bitmask, self._prompt + self.token_ids)
            seen = (
                self._sampler.observe(logits, bitmask, token_id) if self._options.record else None
            )
            self._append(token_id, seen)
            self._take_forced()

    def result(self, **details: Any) -> Result:
        details |= {"threshold": self._options.threshold, "prompt_ids": self._prompt}
        if self._limit < self._options.limit:
            details["advice"] = "The model's context is full: shorten the prompt, or set max_tokens"
        return Result(self._guide, self._observations if self._options.record else None, **details)

    def _is_open(self) -> bool:
        return len(self.token_ids) < self._limit and not self._guide.is_finished

    def _take_forced(self) -> None:
        while self._options.skip_forced and self._is_open() and (forced := self._forced()):
            for token_id in forced[: self._limit - len(self.token_ids)]:
                if token_id >= self._n_embeddings:
                    return  # The tokenizer has it and the model does not. Let it find a spelling.
                if self._options.record:
                    self._unobserved[len(self.token_ids)] = self._bitmask()
                self._append(token_id, None)

    def _forced(self) -> list[int]:
        if not self._guide.is_accepting:
            return self._guide.forced_tokens()
        eos = self.vocabulary.eos_token_ids
        return [eos[0]] if len(self._guide.allowed_tokens()) == len(eos) else []

    def _bitmask(self) -> NDArray[np.int32]:
        bitmask = np.empty((1, (len(self.vocabulary) + 31) // 32), dtype=np.int32)
        self._guide.fill_bitmask(bitmask, 0)
        return bitmask

    def _append(self, token_id: int, observation: Observation | None) -> None:
        self._guide.advance(token_id)
        self.token_ids.append(token_id)
        self._observations.append(observation)


def _guide_within(index: Index, budget: int | None, room: int) -> Guide:
    """Return a guide whose budget, if it has one, also fits in the model's context."""
    if budget is None or budget <= room:
        return index.guide(budget)
    try:
        return index.guide(room)
    except LimitError:
        raise LimitError(
            f"The model's context has room for {room} more tokens, and no valid output is that "
            "short. Shorten the prompt, or require less."
        ) from None


def passes(network: Network, rows: Sequence[Row]) -> Iterator[None]:
    """Write the rows to their ends, and pause before each forward pass."""
    outputs = [row.token_ids for row in rows]
    while waiting := list(filter(None, (row.positions() for row in rows))):
        yield
        last = min(positions[-1] for positions in waiting)
        due = sorted({p for positions in waiting for p in positions if p <= last})
        with torch.inference_mode():
            logits = network.logits(outputs, due)
            for number, row in enumerate(rows):
                for column, position in enumerate(due):
                    row.take(position, logits[number : number + 1, column])
