"""Decides which tokens leave room for a completion. A budget's masks and its steps both ask here.

Tokens fall into classes by where they lead, and one example of each class gets a plan. If items or
keys must differ from what a token has spelt, the class is *inexact*: its other tokens then need a
margin, or a plan of their own. The plans are counted and not timed, so every run decides alike.
"""

import numpy as np
from numpy.typing import NDArray

from fsm_guide.runtime.budget.planner import Planner, Scout

_NEVER = 2**31
_ONE_BY_ONE = 4  # In an inexact class up to this size, each token gets its own plan.
_FEW = 32  # Up to this size, so it does if the margin is lacking.


class Choices:
    """The tokens that a scout may take. Class 0 holds the others, and EOS."""

    def __init__(
        self, planner: Planner, scout: Scout, hint: bytes = b"", earlier: "Choices | None" = None
    ) -> None:
        guide, self._planner = scout.guide, planner
        self._situation, self._hint = planner.situation(guide), hint
        self._is_lasting = not (hint or scout.is_tracked)
        is_same = earlier is not None and earlier._situation == self._situation
        self._groups: NDArray[np.int32] = (
            earlier._groups if earlier and is_same else planner.groups(guide)
        )
        allowed, self._classes = guide.allowed_tokens(), np.zeros_like(self._groups)
        self._classes[allowed] = self._groups[allowed] + 1
        self._classes[list(guide.index.vocabulary.eos_token_ids)] = 0
        self._first_doubtful = first = int(self._classes.max()) + 1
        doubts: dict[tuple[int, int], int] = {}
        for token, witness in planner.repeats.in_doubt(guide):
            key = self._groups.item(token), witness
            self._classes[token] = doubts.setdefault(key, first + len(doubts))
        sizes = np.bincount(self._classes[allowed], minlength=1)
        examples = np.zeros(len(sizes), np.intp)
        examples[self._classes[allowed[::-1]]], sizes[0] = allowed[::-1], 0
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        totals = len(order) + np.cumsum(np.where(sizes[order] <= _FEW, sizes[order], 0))
        # By class, the largest first: an example, its size, and how many plans it takes to get as
        # far as the example, and as far as all of its tokens.
        rows = np.stack([examples[order], sizes[order], np.arange(len(order)) + 1, totals], axis=1)
        self._rows: dict[int, list[int]] = dict(zip(order.tolist(), rows.tolist(), strict=True))
        self._costs: dict[int, tuple[int, bool]] = {}

    @classmethod
    def of(
        cls, planner: Planner, scout: Scout, hint: bytes, earlier: "Choices | None"
    ) -> "Choices":
        """Return the choices of an earlier position if they still hold, or else new ones."""
        if earlier and earlier._is_lasting and not (hint or scout.is_tracked):
            if earlier._situation == planner.situation(scout.guide):
                return earlier
        return cls(planner, scout, hint, earlier)

    def examples(self) -> list[int]:
        """Return a token of each class."""
        return [row[0] for row in self._rows.values()]

    def fits(self, token: int, scout: Scout, spare: int, n_plans: int) -> bool:
        """Return whether a plan of `spare` tokens follows a token, as far as `n_plans` can tell."""
        verdict = self._verdict(self._classes.item(token), scout, spare, n_plans)
        return self._cost(token, scout)[0] <= spare if verdict is None else verdict

    def fitting(self, scout: Scout, spare: int, n_plans: int) -> NDArray[np.bool_] | None:
        """Return what `fits` says of each token; None if all fit."""
        verdicts = {number: self._verdict(number, scout, spare, n_plans) for number in self._rows}
        if all(verdicts.values()):
            return None
        by_class = np.ones(max(verdicts) + 1, np.int8)
        by_class[list(verdicts)] = [-1 if each is None else each for each in verdicts.values()]
        found: NDArray[np.int8] = by_class[self._classes]
        for token in np.flatnonzero(found < 0).tolist():
            found[token] = self.fits(token, scout, spare, n_plans)
        return found.view(np.bool_)

    def _verdict(self, number: int, scout: Scout, spare: int, n_plans: int) -> bool | None:
        """Return whether the tokens of a class fit; None if each needs a plan of its own."""
        if not number:
            return True
        example, size, n_for_example, n_for_all = self._rows[number]
        if n_for_example > n_plans:
            return False
        cost, is_exact = self._cost(example, scout)
        if size == 1 or (is_exact and number < self._first_doubtful):
            return cost <= spare
        margin, may_plan = 8 + cost // 8, size <= _FEW and n_for_all <= n_plans
        if cost + margin <= spare and not (may_plan and size <= _ONE_BY_ONE):
            return True
        return None if may_plan and cost - margin <= spare else False

    def _cost(self, token: int, scout: Scout) -> tuple[int, bool]:
        """Return how many tokens must follow one, and whether that holds for all of its group."""
        if token not in self._costs:
            with scout.after([token]):
                plan = self._planner.plan(scout, self._hint)
                is_exact = plan is not None and self._planner.holds_for_group(scout, plan)
            self._costs[token] = _NEVER if plan is None else len(plan), is_exact
        return self._costs[token]
