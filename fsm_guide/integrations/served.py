"""One request's guide in a server, where the request says which ids stop it and nothing may raise.

SGLang's backend and vLLM's are thin adapters around this.
"""

import functools
import itertools
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fsm_guide import Guide
from fsm_guide.errors import FsmGuideError
from fsm_guide.native import Int32s
from fsm_guide.runtime.bitmask import allow_only
from fsm_guide.runtime.guide import arena_of, try_token
from fsm_guide.runtime.kernels import advance, fill

_NO_TOKEN = -1


@functools.lru_cache(maxsize=1)
def _view_of(bitmask: Any) -> Int32s:
    """Making a view takes as long as many steps, and a server has one tensor for all requests."""
    rows: Int32s = bitmask.numpy()
    return rows


class ServedGuide:
    """Follows a guide for a server that stops at `stop_ids`; by default, at the vocabulary's EOS.

    A stop id is allowed exactly where the text may end, even if it is also an ordinary token. An
    EOS at which the server would not stop is never allowed. After a failure, such as a
    `LimitError`, the mask has only the stop ids and every token is refused. A server takes that
    refusal as an error of this one request.
    """

    def __init__(
        self,
        guide: Guide,
        logger: logging.Logger,
        stop_ids: Iterable[int] | None = None,
        prompt: Sequence[int] | None = None,
    ) -> None:
        self.guide, self._logger = guide, logger
        self._prompt = None if prompt is None else np.array(prompt, np.int32)
        self.is_finished = guide.is_finished
        self.failure: FsmGuideError | None = None
        eos = guide.index.vocabulary.eos_token_ids
        self._eos, self._n_words = eos[0], (len(guide.index.vocabulary) + 31) // 32
        self._stops = frozenset(stop_ids or eos)
        # The server's ids that the guide knows by another.
        self._renamed = dict.fromkeys(self._stops.difference(eos), self._eos)
        self._renamed |= dict.fromkeys(set(eos) - self._stops, _NO_TOKEN)
        self._tensor: Any = None
        self._rows: Int32s = np.empty((0, 0), np.int32)
        # A step costs less than the Python around it, so the kernels are called directly. Whatever
        # they refuse, a budget or an arena that has moved included, takes the long way.
        self._arena: Int32s | None = arena_of(guide)
        self._unusual = self._stops.union(eos)

    def take(self, token_id: int) -> bool:
        """Take a token, if it is allowed. Those after the end are ignored."""
        if self.is_finished:
            return True
        try:
            if self.failure or not try_token(self.guide, self._renamed.get(token_id, token_id)):
                return False
        except FsmGuideError as error:
            self._fail(error)
            return False
        self.is_finished = token_id in self._stops
        if self._arena is not None:
            self._arena = arena_of(self.guide)
        return True

    def take_all(self, token_ids: Sequence[int]) -> bool:
        """Take all the tokens up to the end of the text, or none."""
        if len(token_ids) == 1 and self._arena is not None and token_ids[0] not in self._unusual:
            if not advance.advance(self._arena, token_ids[0]):
                return True
        for n_taken, token_id in enumerate(token_ids):
            if not self.take(token_id):
                self.rollback(n_taken)
                return False
        return True

    def count_legal(self, token_ids: Sequence[int]) -> int:
        """Return how many of the tokens could be taken, up to the end of the text."""
        n = 0
        while n < len(token_ids) and not self.is_finished and self.take(token_ids[n]):
            n += 1
        self.rollback(n)
        return n

    def propose(self, max_tokens: int) -> list[int]:
        """Return a draft, which ends before any of the server's stop ids."""
        try:
            draft = [] if self.failure else self.guide.propose(max_tokens, prompt=self._prompt)
        except FsmGuideError:  # Only a guess has met a limit, so the text may still go on.
            return []
        return list(itertools.takewhile(lambda token_id: token_id not in self._stops, draft))

    def rollback(self, n: int) -> None:
        if n:
            self.guide.rollback(n)
            self.is_finished = False

    def fill_tensor(self, bitmask: Any, row: int) -> None:
        """Overwrite a row of a torch tensor on the CPU."""
        if bitmask is not self._tensor:
            self._tensor, self._rows = bitmask, _view_of(bitmask)
        if self._arena is None or fill.fill(self._arena, self._rows, row):
            self.fill(self._rows, row)
        elif self._renamed:
            self._correct(self._rows[row])

    def fill(self, rows: Int32s, row: int) -> None:
        """Overwrite a row. It may be narrower than the vocabulary, as a model's logits may be."""
        if rows.shape[1] < self._n_words:
            self.fill(wide := np.empty((1, self._n_words), np.int32), 0)
            rows[row] = wide[0, : rows.shape[1]]
            return
        try:
            self.guide.fill_bitmask(rows, row)
        except FsmGuideError as error:
            self._fail(error)
        if self._renamed or self.failure:
            self._correct(rows[row])

    def _correct(self, words: Int32s) -> None:
        """Turn the guide's mask into the server's."""
        bits = words.view(np.uint32).data
        may_end = bits[self._eos >> 5] >> (self._eos & 31) & 1
        has_lost = False
        for token_id, known_as in self._renamed.items():
            word, bit = token_id >> 5, 1 << (token_id & 31)
            if may_end and known_as != _NO_TOKEN:
                bits[word] |= bit
            elif bits[word] & bit:
                bits[word], has_lost = bits[word] ^ bit, True
        if self.failure:
            allow_only(words, self._stops)
        elif has_lost and not words.any():
            # No failure yet, since this may be a draft's row: that comes if a stop is sampled.
            self._logger.warning("A text can go on only with one of its stop_token_ids.")
            allow_only(words, self._stops)

    def _fail(self, error: FsmGuideError) -> None:
        if self.failure is None:
            self._logger.error("Ending a request before its output is complete: %s", error)
            self.failure, self._arena = error, None
