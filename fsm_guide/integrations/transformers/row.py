"""One output of a batch: its tokens so far, those that are forced, and its draft."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fsm_guide import Guide, Index, LimitError
from fsm_guide.integrations.transformers.drafts import Draft
from fsm_guide.integrations.transformers.logits import Sampler
from fsm_guide.integrations.transformers.network import Network
from fsm_guide.integrations.transformers.options import Options
from fsm_guide.results.result import Observation, Passes, Result
from fsm_guide.runtime.guide import DEFAULT_DRAFT_TOKENS


class Row:
    """One output, while it is being written."""

    def __init__(
        self, index: Index, prompt: list[int], options: Options, network: Network, sampler: Sampler
    ) -> None:
        self._prompt, self._prompt_array = prompt, np.array(prompt, np.int32)
        self._options, self._sampler = options, sampler
        self._n_embeddings = network.n_embeddings
        self._limit = min(options.limit, network.n_left or options.limit)
        self._guide = _guide_within(index, options.max_tokens, self._limit)
        self._observations: list[Observation | None] = []
        self._unobserved: dict[int, NDArray[np.int32]] = {}  # Masks that wait for their logits.
        self._n_passes = self._n_drafted = self._n_accepted = 0
        self.vocabulary = index.vocabulary
        self.token_ids: list[int] = []
        self._take_forced()
        self.draft = Draft([len(self.token_ids)])

    @property
    def has_ended(self) -> bool:
        return self._guide.is_finished

    @property
    def is_open(self) -> bool:
        return self._room(self._guide, len(self.token_ids)) > 0

    def positions(self) -> list[int]:
        """Return the positions whose logits this row is waiting for, in order."""
        return [*self._unobserved, *([len(self.token_ids)] if self.is_open else ())]

    def make_draft(self, slowest: int, min_probability: float) -> None:
        """Guess how the row goes on, unless it is far ahead of the `slowest` one's position."""
        start, (stops, drafted) = len(self.token_ids), (self.draft.stops, self.draft.token_ids)
        most = max(slowest + DEFAULT_DRAFT_TOKENS - start, 0)
        guesses = self._guide.propose(
            most, prompt=self._prompt_array, min_probability=min_probability
        )
        ahead = self._guide.fork() if guesses else self._guide
        while len(drafted) < len(guesses) and drafted == guesses[: len(drafted)]:
            if (guess := guesses[len(drafted)]) >= self._n_embeddings:
                break
            ahead.advance(guess)
            drafted.append(guess)
            for token_id in self._forced(ahead, start + len(drafted)):
                ahead.advance(token_id)
                drafted.append(token_id)
            if not self._room(ahead, end := start + len(drafted)):
                # The last token needs no pass, and those before it only one that records them.
                stops += [end - 1] * (self._options.record and end - 1 > stops[-1])
                break
            stops.append(end)
        del drafted[stops[-1] - start :]

    def take(self, positions: list[int], logits: Any, n_passes: int) -> int:
        """Use `logits` [positions, width]. Return how many of the row's tokens the model read."""
        draft, start = self.draft, len(self.token_ids)
        read, reached = self.token_ids + draft.token_ids, start
        for position, own in zip(positions, logits.split(1), strict=True):
            if position > draft.stops[-1] or self.token_ids[start:position] != read[start:position]:
                break
            reached = position
            if position in self._unobserved:
                self._observe(position, own)
            elif position == len(self.token_ids) and self.is_open:
                self._pick(own)
        self._n_passes = n_passes
        self._n_drafted += max(min(positions[-1], draft.stops[-1]) - start, 0)
        self._n_accepted += max(reached - start, 0)
        self.draft = Draft([len(self.token_ids)])
        return reached

    def result(self, **details: Any) -> Result:
        details |= {"threshold": self._options.threshold, "prompt_ids": self._prompt}
        details["passes"] = Passes(self._n_passes, self._n_drafted, self._n_accepted)
        if self._limit < self._options.limit:
            details["advice"] = "The model's context is full: shorten the prompt, or set max_tokens"
        return Result(self._guide, self._observations if self._options.record else None, **details)

    def _pick(self, logits: Any) -> None:
        bitmask = self._bitmask()
        self._append(self._sampler.pick(logits, bitmask, self._prompt + self.token_ids), bitmask)
        if self._options.record:
            self._observe(len(self.token_ids) - 1, logits)
        self._take_forced()

    def _take_forced(self) -> None:
        for token_id in self._forced(self._guide, len(self.token_ids)):
            self._append(token_id, self._bitmask() if self._options.record else None)

    def _forced(self, guide: Guide, n_taken: int) -> Iterator[int]:
        """Yield the tokens that the model is not asked about. `guide` must take each in turn."""
        eos = self.vocabulary.eos_token_ids
        while self._options.skip_forced and (room := self._room(guide, n_taken)):
            if guide.is_accepting:
                forced = [eos[0]] * (len(guide.allowed_tokens()) == len(eos))
            else:
                forced = guide.forced_tokens()[:room]
            for token_id in forced:
                if token_id >= self._n_embeddings:
                    return  # The tokenizer has it and the model does not. Let it find a spelling.
                yield token_id
            if not forced:
                return
            n_taken += len(forced)

    def _room(self, guide: Guide, n_taken: int) -> int:
        return 0 if guide.is_finished else self._limit - n_taken

    def _bitmask(self) -> NDArray[np.int32]:
        bitmask = np.empty((1, (len(self.vocabulary) + 31) // 32), dtype=np.int32)
        self._guide.fill_bitmask(bitmask, 0)
        return bitmask

    def _append(self, token_id: int, bitmask: Any) -> None:
        if self._options.record:
            self._unobserved[len(self.token_ids)] = bitmask
        self._guide.advance(token_id)
        self.token_ids.append(token_id)
        self._observations.append(None)

    def _observe(self, position: int, logits: Any) -> None:
        bitmask, token_id = self._unobserved.pop(position), self.token_ids[position]
        self._observations[position] = self._sampler.observe(logits, bitmask, token_id)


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
