"""How much of the rows' drafts a forward pass checks.

Costs are estimates, in passes over a single token. No clock is read: the shape of a pass changes
its rounding, so a choice by the clock would let the same call give different texts.
"""

import bisect
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

Cost = Callable[[int], float]  # Of a pass over so many tokens, in all its rows together.

_MOST_LOST = 0.04  # Wrong drafts may add this share to the cost of generating without any.
_ACCEPTED = 0.8  # A guess's chance, if those before it are right.


@dataclass(slots=True)
class Draft:
    """Guessed tokens, each followed by those that it forces.

    Without the draft, a pass would end at each of its `stops`. These are positions in the output,
    and the first is the draft's start.
    """

    stops: list[int]
    token_ids: list[int] = field(default_factory=list)

    def chance_to_reach(self, position: int) -> float:
        return _ACCEPTED ** bisect.bisect_left(self.stops, position) * (position <= self.stops[-1])


def cost_on(model: Any, drafts: bool | None) -> Cost | None:
    """Return what passes cost on the model's hardware, or None if nothing is to be drafted."""
    if drafts is not None:
        return (lambda _: 1) if drafts else None
    if model.device.type == "cuda" and not getattr(model, "is_quantized", False):
        return lambda n_tokens: max(n_tokens / 128, 1)  # Up to there, reading weights takes longer.
    if model.device.type == "cpu" and model.dtype is not torch.float32:
        return None  # Many processors have no arithmetic for these, and take each token by itself.
    return lambda n_tokens: 1 if n_tokens == 1 else 1.5 + 0.085 * n_tokens


class Planner:
    """Picks the pass that should save the most, and risks only what earlier drafts have saved."""

    def __init__(self, cost: Cost, n_rows: int) -> None:
        self._cost: Cost = lambda n_columns: cost(n_rows * n_columns)
        self._credit = 0.0  # What wrong drafts may still cost.
        self.min_probability = 0.2 if self._cost(2) == self._cost(1) else 0.45  # Of a draft.
        self._savings: dict[int, float] = {}  # By stop: the cost of the pass that would end there.

    def end_of_pass(self, drafts: Sequence[Draft], first: int, n_columns: int) -> int:
        """Return the pass's last position. Without drafts that is `first`, after `n_columns`."""
        plain = self._cost(n_columns)
        self._credit += _MOST_LOST * plain
        last = max((each.stops[-1] for each in drafts if each.token_ids), default=first)
        stops = sorted({stop for each in drafts for stop in each.stops if stop <= last})
        self._savings = {b: self._cost(b - a) for a, b in itertools.pairwise(stops)}
        best, expected = (0.0, first, 0.0), 0.0
        for stop, saving in self._savings.items():
            # A batch is only as far as its slowest row. But where it is free, the others go ahead.
            expected += saving * math.prod(each.chance_to_reach(stop) for each in drafts)
            if (risk := self._cost(n_columns + stop - first) - plain) <= self._credit:
                best = max(best, (expected - risk, stop, risk))
        self._credit -= best[2]
        return best[1]

    def settle(self, reached: int) -> None:
        """Book the savings of a pass whose logits were of use up to the position `reached`."""
        self._credit += sum(saving for stop, saving in self._savings.items() if stop <= reached)
