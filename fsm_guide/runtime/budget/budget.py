"""What makes a guide end within a number of tokens.

While an estimate shows room to spare, it forbids nothing. After that it holds a plan that fits in
what is left, and a token is allowed if it is the plan's next, or if another plan fits after it.
"""

import copy
import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fsm_guide.errors import LimitError
from fsm_guide.native import Int32s
from fsm_guide.runtime.bitmask import writable_rows
from fsm_guide.runtime.budget.choices import Choices
from fsm_guide.runtime.budget.estimates import Needs
from fsm_guide.runtime.budget.planner import Scout, planner_for
from fsm_guide.runtime.budget.splitting import Plan
from fsm_guide.runtime.guide import Guide, busy, run_kernel
from fsm_guide.runtime.kernels import advance
from fsm_guide.runtime.kernels.records import FORBIDDEN, OK
from fsm_guide.tables.program import Compiled, program_of

_SEARCH_STEPS = 256  # The positions that are tried before a tight budget is refused.
_TIGHT = 100  # No estimates are made for a budget below this, which they would seldom help.
_KEPT = 4  # The positions that keep their choices, which take a word for each token.


@dataclass(slots=True)
class _Position:
    is_free: bool  # Whether nothing is forbidden: there is room, or else no plan to hold on to.
    plan: Int32s | None  # An array, since a long output keeps a long plan for each of its tokens.
    n_returns: int
    choices: Choices | None = None
    is_shaped: bool = False


def _after_tokens(method: Callable[..., Any]) -> Callable[..., Any]:
    """Let a method start from the guide's number of tokens, which a rollback may have lowered."""

    @functools.wraps(method)
    def call(self: "Budget", n_taken: int, *arguments: Any) -> Any:
        if n_taken >= len(self._positions) or not self._lock.acquire(False):
            raise busy()
        try:
            if n_taken + 1 != self._n_settled:
                del self._positions[n_taken + 1 :]
                self._scout.rewind(n_taken, self._positions[-1].n_returns)
                self._needs.clear()
            self._n_settled = 0  # So that the next call cleans up after an error.
            result = method(self, *arguments)
            self._n_settled = len(self._positions)
            return result
        finally:
            self._lock.release()

    return call


class Budget:
    """Follows one guide with a scout of its own, on which it tries tokens."""

    def __init__(self, index: Compiled, max_tokens: int) -> None:
        self._max_tokens, self._lock = max_tokens, threading.Lock()
        self._planner, self._scout = planner_for(program_of(index)), Scout(Guide(index))
        self._needs: dict[int, Needs] = {}
        is_roomy = self._is_roomy(max_tokens - 2)
        plan = None if is_roomy else np.array(self._first_plan(), np.int32)
        self._positions = [_Position(is_roomy, plan, len(self._scout.returns))]
        self._n_settled = 1

    def _is_roomy(self, spare: int) -> bool:
        """Return whether, after any token that the scout may take, a completion fits in `spare`."""
        is_worth_it = self._max_tokens >= _TIGHT
        return is_worth_it and self._planner.estimate(self._scout.guide, self._needs) <= spare

    def _first_plan(self) -> Plan:
        """The shortest text need not have the fewest tokens, so search a little before refusing."""
        planner, scout, most = self._planner, self._scout, self._max_tokens
        best = planner.plan(scout)
        beam: list[Plan] = [[]]
        n_plans = planner.affordable(best or [])
        for _ in range(min(most - 1, _SEARCH_STEPS)):
            if n_plans <= 0 or (best is not None and not most <= len(best) < 4 * most + 8):
                break
            found = []
            for start in beam:
                with scout.after(start):
                    tokens = Choices(planner, scout).examples()[: max(n_plans, 0)]
                    for token in tokens:
                        with scout.after([token]):
                            if (plan := planner.plan(scout)) is not None:
                                found.append(([*start, token], plan))
                n_plans -= len(tokens)
            found.sort(key=lambda item: len(item[1]))
            if found and (best is None or len(found[0][0] + found[0][1]) < len(best)):
                best = found[0][0] + found[0][1]
            beam = [start for start, _ in found[: max(_SEARCH_STEPS // most, 1)]]
        if best is None or len(best) >= most:
            needs = "is too long to plan" if best is None else f"takes {len(best) + 1} tokens"
            raise LimitError(
                f"max_tokens is {most}, but the shortest valid output that was found {needs}, EOS "
                "included. Raise max_tokens, or require less."
            )
        return best

    def _spare(self) -> int:
        """Return how many tokens may come between the next one and EOS."""
        return self._max_tokens - len(self._positions) - 1

    def _choices(self) -> tuple[Choices, tuple[Scout, int, int]]:
        """Return the choices of a position that is not free, and what they are judged by."""
        position = self._positions[-1]
        if (choices := position.choices) is None:
            earlier = (each.choices for each in self._positions[: -_KEPT - 1 : -1])
            latest = next(filter(None, earlier), None)
            hint = self._planner.hint(position.plan)
            choices = position.choices = Choices.of(self._planner, self._scout, hint, latest)
        return choices, (self._scout, self._spare(), self._planner.affordable(position.plan))

    def _planned(self) -> list[int]:
        """Return the plan's next token, if there is one."""
        return [] if (plan := self._positions[-1].plan) is None else list(plan[:1].tolist())

    def narrow(self, n_taken: int, bitmask: Any, row: int) -> None:
        """Take out of the plain mask the tokens that `take` would refuse."""
        if n_taken >= len(self._positions) or not self._positions[n_taken].is_free:
            self._narrow(n_taken, bitmask, row)

    @_after_tokens
    def _narrow(self, bitmask: Any, row: int) -> None:
        choices, limits = self._choices()
        if (fits := choices.fitting(*limits)) is not None:
            fits[self._planned()] = True
            bits = np.packbits(fits, bitorder="little")
            kept = np.pad(bits, (0, -len(bits) % 4)).view("<i4")
            words = writable_rows(bitmask, 0)[row, : len(kept)]
            self._positions[-1].is_shaped |= bool((words & ~kept).any())
            words &= kept

    @_after_tokens
    def take(self, token_id: int) -> int:
        """Follow a token and return OK, or return why it may not come."""
        before, scout, spare = self._positions[-1], self._scout, self._spare()
        is_planned = before.plan is not None and [token_id] == self._planned()
        if not (before.is_free or is_planned) and scout.guide.validate_tokens([token_id]):
            choices, limits = self._choices()
            if not choices.fits(token_id, *limits):
                return FORBIDDEN
        if status := run_kernel(scout.guide, advance.advance, token_id):
            return status
        is_roomy = self._is_roomy(spare - 1)
        plan = None if is_roomy and before.is_free else self._next_plan(before.plan, is_planned)
        self._positions.append(_Position(is_roomy or plan is None, plan, len(scout.returns)))
        if len(self._positions) > _KEPT:
            self._positions[-_KEPT - 1].choices = None
        return OK

    def _next_plan(self, old: Int32s | None, is_followed: bool) -> Int32s | None:
        """The hint gives the plan that allowed the token. Without it, freed items may be used."""
        best = old[1:] if old is not None and is_followed else None
        for hint in sorted({b"", self._planner.hint(old)}):
            found = self._planner.plan(self._scout, hint)
            if found is not None and (best is None or len(found) <= len(best)):
                best = np.array(found, np.int32)
        return best

    @_after_tokens
    def refusal(self, token_id: int) -> str:
        """Return a clause that says why a token was refused, if that was for the budget."""
        why = f", since the text could then not be finished within max_tokens={self._max_tokens}"
        return why * self._scout.guide.validate_tokens([token_id])

    @_after_tokens
    def shaped(self) -> list[int]:
        """Return the positions at which a mask was narrowed."""
        return [n for n, position in enumerate(self._positions) if position.is_shaped]

    @_after_tokens
    def fork(self) -> "Budget":
        other = copy.copy(self)
        other._scout, other._lock = self._scout.fork(), threading.Lock()
        other._needs, other._positions = self._needs.copy(), self._positions.copy()
        other._positions[-1] = copy.copy(self._positions[-1])
        return other
