"""A guide that ends within a number of tokens.

While an estimate shows room to spare, it is a plain guide. After that it holds a plan that fits in
what is left, and a token is allowed if it is the plan's next, or if another plan fits after it.
"""

import copy
import functools
from collections.abc import Callable, Iterator
from time import thread_time
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fsm_guide._util.arguments import as_index
from fsm_guide.errors import LimitError, TokenError
from fsm_guide.native import Int32s
from fsm_guide.runtime.bitmask import allow_only, keep_only, writable_rows
from fsm_guide.runtime.budget.estimates import Needs
from fsm_guide.runtime.budget.places import Ending
from fsm_guide.runtime.budget.planner import forget_returns, planner_for
from fsm_guide.runtime.budget.repeats import advance_blindly
from fsm_guide.runtime.budget.splitting import Plan
from fsm_guide.runtime.capped import CappedGuide
from fsm_guide.runtime.counted import CountingGuide
from fsm_guide.runtime.guide import Guide
from fsm_guide.runtime.kernels.records import FORBIDDEN, OK
from fsm_guide.tables.program import Compiled

_NEVER = 2**31 - 1
_MARGIN = 8  # Tokens.
_SEARCH_STEPS = 256  # The positions that are tried before a tight budget is refused.
_MAX_SECONDS = 5.0  # Of processor time, for that search, and for the plans of any one mask.
_REPEAT_MARGIN = 64  # Bytes that an item or a key may need, to differ from the earlier ones.
_TIGHT = 100  # No estimates are made for a budget below this, which they would seldom help.


class _Costs(NamedTuple):
    situation: object
    position: int
    groups: Int32s  # [token]
    costs: Int32s  # [group] -> the tokens needed after one of it


class _Position(NamedTuple):
    is_roomy: bool  # Whether an ending fits after every token.
    plan: Int32s | None  # An array, since a long output keeps a long plan for each of its tokens.
    n_returns: int


class BudgetGuide(Guide):
    """`rules` are the further arguments of a second base class."""

    def __init__(self, index: Compiled, max_tokens: int, *rules: Any) -> None:
        super().__init__(index, *rules)
        self._max_tokens = max_tokens
        self._planner = planner_for(self._program)
        self._scout = Guide(index)  # Stands where this guide does, and tries tokens freely.
        self._returns = {0: Ending(0, b"")}
        self._needs: dict[int, Needs] = {}
        self._costs: _Costs | None = None
        self._doubts: tuple[_Position, dict[int, int]] | None = None
        self._shaped: set[int] = set()
        is_roomy = self._is_roomy(max_tokens - 2)
        plan = None if is_roomy else np.array(self._first_plan(), np.int32)
        self._positions = [_Position(is_roomy, plan, len(self._returns))]

    @property
    def budget_shaped(self) -> list[int]:
        return sorted(self._shaped)

    def _spare(self) -> int:
        """Return how many tokens may come between the next one and EOS."""
        return self._max_tokens - len(self._positions) - 1

    def _is_roomy(self, spare: int) -> bool:
        """Return whether, after any token that the scout may take, an ending fits in `spare`."""
        if self._max_tokens < _TIGHT:
            return False
        planner = self._planner
        needed = planner.estimates.after_any_token(self._scout, self._needs)
        if planner.needs_novelty:  # New items are longer than the shortest, and costs double.
            needed *= 4
        may_repeat = planner.repeats.are_possible or planner.has_hashes
        return needed + _REPEAT_MARGIN * may_repeat <= spare

    def _first_plan(self) -> Plan:
        """The shortest text need not have the fewest tokens, so search a little before refusing."""
        best = self._planner.plan(self._scout, self._returns)
        width = max(_SEARCH_STEPS // max(self._max_tokens, 1), 1)
        beam: list[Plan] = [[]]
        deadline = thread_time() + _MAX_SECONDS
        worth_a_search = range(self._max_tokens, 4 * self._max_tokens + _MARGIN)
        for _ in range(min(self._max_tokens - 1, _SEARCH_STEPS)):
            if thread_time() > deadline or (best is not None and len(best) not in worth_a_search):
                break
            found = []
            for start in beam:
                found += self._plans_after(start)
            found.sort(key=lambda item: len(item[1]))
            if found and (best is None or len(found[0][0] + found[0][1]) < len(best)):
                best = found[0][0] + found[0][1]
            beam = [start for start, _ in found[:width]]
        if best is None or len(best) >= self._max_tokens:
            needs = "is too long to plan" if best is None else f"takes {len(best) + 1} tokens"
            raise LimitError(
                f"max_tokens is {self._max_tokens}, but the shortest valid output that was found "
                f"{needs}, EOS included. Raise max_tokens, or require less."
            )
        return best

    def _plans_after(self, start: Plan) -> list[tuple[Plan, Plan]]:
        for token in start:
            self._scout.advance(token)
        _, examples = self._planner.groups(self._scout)
        allowed = [token for token in examples if self._scout.validate_tokens([token])]
        plans = [([*start, token], plan) for token, plan, _ in self._plans_for(allowed)]
        self._scout.reset()
        return [(tokens, plan) for tokens, plan in plans if plan is not None]

    def _plans_for(
        self, tokens: list[int], blindly: bool = False
    ) -> Iterator[tuple[int, Plan | None, int]]:
        """Yield each token with a plan for after it, and the tokens to set aside for that."""
        deadline = thread_time() + _MAX_SECONDS
        for token in tokens:
            is_late = thread_time() > deadline
            yield (token, None, _NEVER) if is_late else (token, *self._plan_after(token, blindly))

    def _plan_after(self, token: int, blindly: bool) -> tuple[Plan | None, int]:
        planner, n_returns = self._planner, len(self._returns)
        (advance_blindly if blindly else Guide.advance)(self._scout, token)
        try:
            if (plan := planner.plan(self._scout, self._returns)) is None:
                return None, _NEVER
            # Tokens of one group may spell different items, and the next must differ from them.
            is_vague = planner.needs_novelty or planner.has_hashed(self._scout)
            return plan, 2 * len(plan) + _MARGIN if is_vague else len(plan)
        finally:
            self._scout.rollback(1)
            forget_returns(self._returns, n_returns)

    def _current_costs(self) -> _Costs:
        situation = self._planner.situation(self._scout)
        if self._costs is None or self._costs.situation != situation:
            groups, examples = self._planner.groups(self._scout)
            costs = [cost for _, _, cost in self._plans_for(examples, blindly=True)]
            self._costs = _Costs(
                situation, len(self._positions), groups, np.array([0, *costs], np.int32)
            )
        return self._costs

    def _costs_in_doubt(self) -> dict[int, int]:
        """Return the costs of the tokens after which an item might still be a repeat."""
        if self._doubts is None or self._doubts[0] is not self._positions[-1]:
            groups = self._current_costs().groups
            alike: dict[tuple[int, int], list[int]] = {}
            for token, escape in self._planner.repeats.in_doubt(self._scout):
                alike.setdefault((groups.item(token), escape), []).append(token)
            plans = self._plans_for([tokens[0] for tokens in alike.values()])
            costs: dict[int, int] = {}
            for tokens, (_, _, cost) in zip(alike.values(), plans, strict=True):
                costs.update(dict.fromkeys(tokens, cost))
                leeway = cost if self._planner.needs_novelty else min(cost, _REPEAT_MARGIN)
                if cost <= self._spare() < cost + leeway + _MARGIN:  # They may differ a little.
                    costs.update((t, own) for t, _, own in self._plans_for(tokens[1:]))
            self._doubts = self._positions[-1], costs
        return self._doubts[1]

    def fill_bitmask(self, bitmask: Any, row: int = 0) -> None:
        super().fill_bitmask(bitmask, row)
        is_roomy, plan, _ = self._positions[-1]
        if is_roomy or plan is None or self.is_finished:
            return
        _, _, groups, costs = self._current_costs()
        doubts, spare = self._costs_in_doubt(), self._spare()
        if max(costs.max(), *doubts.values(), 0) <= spare and not self._planner.has_margins:
            return
        fits = costs <= spare
        fits[0] = False
        kept = fits[groups]
        kept[list(doubts)] = [cost <= spare for cost in doubts.values()]
        kept[plan[:1]] = True
        kept[list(self._program.vocabulary.eos_token_ids)] = True
        if keep_only(bitmask, row, kept):
            self._shaped.add(len(self._positions) - 1)

    def advance(self, token_id: int) -> None:
        if status := self._try(token_id):
            self._refuse(token_id, status)

    def _try(self, token_id: Any) -> int:
        return self._try_in_time(token_id, super()._try)

    def _try_in_time(self, token_id: Any, take: Callable[[Any], int]) -> int:
        before, spare = self._positions[-1], self._spare()
        # Without a plan there is nothing to hold on to. Only a wrong estimate leads there.
        is_free = before.is_roomy or before.plan is None
        rest = None
        if before.plan is not None and before.plan[:1].tolist() == [as_index(token_id)]:
            rest = before.plan[1:]
        elif not is_free and self._planner.has_margins and self._lacks_margin(token_id):
            return FORBIDDEN
        if status := self._scout._try(token_id):
            return status
        try:
            is_roomy = self._is_roomy(spare - 1)
            plan = None if is_roomy and is_free else self._better_plan(rest)
            fits = plan is not None and (self._scout.is_finished or len(plan) <= spare)
            if (is_free or fits or rest is not None) and not take(token_id):
                self._positions.append(_Position(is_roomy, plan, len(self._returns)))
                return OK
        finally:
            if self._positions[-1] is before:
                self._scout.rollback(1)
                forget_returns(self._returns, before.n_returns)
                self._needs.clear()
        return FORBIDDEN

    def _better_plan(self, rest: Int32s | None) -> Int32s | None:
        found = self._planner.plan(self._scout, self._returns)
        if found is None or (rest is not None and len(found) > len(rest)):
            return rest
        return np.array(found, np.int32)

    def _lacks_margin(self, token_id: Any) -> bool:
        """Return whether the mask forbids a token for the cost of its group."""
        if self.is_finished or not self._scout.validate_tokens([token_id]):
            return False
        _, _, groups, costs = self._current_costs()
        group = groups[as_index(token_id)]
        cost = self._costs_in_doubt().get(as_index(token_id), costs[group])
        return bool(group and cost > self._spare())

    def _refuse(self, token_id: Any, status: int) -> NoReturn:
        if not self._positions[-1].is_roomy and self._scout.validate_tokens([token_id]):
            raise TokenError(
                f"after token {token_id}, the text could not be finished within max_tokens="
                f"{self._max_tokens}. Sample only from logits that have been masked."
            )
        super()._refuse(token_id, status)

    def rollback(self, n: int = 1) -> None:
        super().rollback(n)
        self._scout.rollback(n)
        del self._positions[len(self._positions) - n :]
        forget_returns(self._returns, self._positions[-1].n_returns)
        self._needs.clear()
        self._shaped = {position for position in self._shaped if position < len(self._positions)}
        if self._costs is not None and self._costs.position > len(self._positions):
            self._costs = None

    def fork(self) -> Any:
        other = super().fork()
        vars(other).update(vars(self))
        for name in ("_scout", "_returns", "_needs", "_shaped", "_positions"):
            setattr(other, name, copy.copy(getattr(self, name)))
        return other


class CountingBudgetGuide(BudgetGuide, CountingGuide):
    """For a constraint whose markers say which EOS must end the text."""


class CappedBudgetGuide(BudgetGuide, CappedGuide):
    """The cap holds, unless no token that it allows would leave room for the answer."""

    def _overrules_cap(self) -> bool:
        is_roomy, plan, _ = self._positions[-1]
        if is_roomy or plan is None or not len(plan) or (closers := self._closers()) is None:
            return False
        if plan.item(0) in closers:
            return False
        allowed = [token for token in closers if self._scout.validate_tokens([token])]
        return all(cost > self._spare() for _, _, cost in self._plans_for(allowed))

    def fill_bitmask(self, bitmask: Any, row: int = 0) -> None:
        super().fill_bitmask(bitmask, row)
        if (plan := self._positions[-1].plan) is not None and self._overrules_cap():
            allow_only(writable_rows(bitmask, 0)[row], plan[:1].tolist())

    def _try(self, token_id: Any) -> int:
        if (plan := self._positions[-1].plan) is None or not self._overrules_cap():
            return super()._try(token_id)
        if as_index(token_id) != plan[0]:
            return FORBIDDEN
        return self._try_in_time(token_id, functools.partial(Guide._try, self))
