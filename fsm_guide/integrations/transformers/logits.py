"""What is done to one row of logits: measuring a mask's effect, and picking a token."""

import copy
import random
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from fsm_guide import apply_bitmask
from fsm_guide.integrations.transformers.options import Options
from fsm_guide.results.result import Observation
from fsm_guide.runtime.kernels import apply as kernels


def masked_copy(logits: Any, bitmask: NDArray[np.int32]) -> Any:
    masked = logits.detach().clone(memory_format=torch.contiguous_format)
    apply_bitmask(masked, bitmask)
    return masked


def mask_scores(scores: Any, bitmask: NDArray[np.int32]) -> tuple[Any, list[int]]:
    """Return a masked copy of `scores`, and the rows in which no token is left."""
    if scores.is_cpu and scores.dtype is torch.float32 and scores.is_contiguous():
        # What transformers passes on a CPU. One pass over it does the work of three.
        source = scores.numpy(force=True)
        target = np.empty_like(source)
        masked = torch.from_numpy(target)
        if not kernels.copy_allowed(source, np.ascontiguousarray(bitmask, np.int32), target):
            return masked, []
    else:
        masked = masked_copy(scores, bitmask)
    floor = torch.finfo(masked.dtype).min
    return masked, [row for row, best in enumerate(masked.amax(dim=1).tolist()) if best <= floor]


def observe(logits: Any, bitmask: NDArray[np.int32], token_id: int | None = None) -> Observation:
    """Measure how much probability of `logits` [1, width] the mask keeps, and a token has."""
    logprobs = logits.detach().log_softmax(dim=1, dtype=torch.float32)
    logprob = None if token_id is None else float(logprobs[0, token_id])
    probabilities = logprobs.exp_()
    kept = masked_copy(probabilities, bitmask).clamp_(min=0)
    chance, wanted_id = probabilities.sub_(kept).max(dim=1)
    return Observation(min(float(kept.sum()), 1.0), int(wanted_id) if chance > 0 else None, logprob)


def likeliest(logits: Any, bitmask: NDArray[np.int32], count: int) -> dict[int, float]:
    """Return the log-probabilities of the likeliest allowed tokens, by id."""
    logprobs = masked_copy(logits.detach().log_softmax(dim=1, dtype=torch.float32), bitmask)[0]
    best = logprobs.topk(min(count, len(logprobs)))
    return dict(zip(best.indices.tolist(), best.values.tolist(), strict=True))


class Sampler:
    """Picks tokens as the options say, and as the model's generation config does for the rest."""

    def __init__(self, options: Options, defaults: Any) -> None:
        def setting(name: str) -> Any:
            given = getattr(options, name)
            return getattr(defaults, name, None) if given is None else given

        self._samples = options.asks_for_sampling(bool(getattr(defaults, "do_sample", False)))
        self._seed = options.seed
        if self._seed is None and self._samples:
            self._seed = int(torch.randint(2**62, ()))  # So that torch.manual_seed has its effect.
        self._seeds = random.Random(int(self._seed or 0))
        self._generator = None
        self._penalty = None
        if (penalty := setting("repetition_penalty")) not in (None, 1):
            self._penalty = transformers.RepetitionPenaltyLogitsProcessor(float(penalty))
        self._temperature = float(setting("temperature") or 1) if self._samples else 1.0
        self._warpers = []
        if top_k := setting("top_k"):
            self._warpers.append(transformers.TopKLogitsWarper(int(top_k)))
        if (top_p := setting("top_p")) not in (None, 1):
            self._warpers.append(transformers.TopPLogitsWarper(top_p))
        if min_p := setting("min_p"):
            self._warpers.append(transformers.MinPLogitsWarper(min_p))

    def for_row(self) -> "Sampler":
        """Return a sampler with its own random numbers, on which other rows have no effect."""
        other = copy.copy(self)
        other._seed = self._seeds.getrandbits(63)
        return other

    def observe(self, logits: Any, bitmask: NDArray[np.int32], token_id: int) -> Observation:
        logprobs = self._tempered(masked_copy(logits, bitmask)).log_softmax(dim=1)
        seen = observe(logits, bitmask, token_id)
        return seen._replace(masked_logprob=float(logprobs[0, token_id]))

    def pick(self, logits: Any, bitmask: NDArray[np.int32], history: list[int]) -> int:
        scores = masked_copy(logits, bitmask)
        if self._penalty is not None:
            scores = self._penalty(torch.tensor([history], device=scores.device), scores)
        if not self._samples:
            return int(scores.argmax())
        scores = self._tempered(scores)
        for warper in self._warpers:
            scores = warper(None, scores)
        if self._generator is None:
            self._generator = torch.Generator(scores.device).manual_seed(self._seed)
        return int(torch.multinomial(scores.softmax(dim=1), 1, generator=self._generator))

    def _tempered(self, scores: Any) -> Any:
        if self._temperature == 1:
            return scores
        return scores.sub_(scores.max()).div_(self._temperature)  # Or a tiny one would overflow.
