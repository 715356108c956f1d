"""The index of a regular constraint, seen as a finite-state machine over tokens."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fsm_guide.automaton import layout as c
from fsm_guide.errors import UsageError
from fsm_guide.runtime import layout as r
from fsm_guide.runtime.bitmask import whole_number
from fsm_guide.runtime.guide import Guide

if TYPE_CHECKING:
    from fsm_guide.index.index import Index


class TokenFsm:
    """States are numbered from 0, which is the start. The last is the state after EOS.

    Tokens are bytes, so some states lie inside a character.
    """

    start = 0

    def __init__(self, index: Index) -> None:
        self._index = index
        code = index._program.code.tolist()
        self._offsets, state = [], c.STATES_AT
        while state < code[c.ACTIONS_AT]:
            self._offsets.append(state)
            state += c.ENTRIES + code[code[state + c.SHAPE] + c.N_RANGES]
        self._offsets.append(0)
        self._numbers = {offset: number for number, offset in enumerate(self._offsets)}

    @property
    def states(self) -> range:
        return range(len(self._offsets))

    def is_accepting(self, state: int) -> bool:
        """Return whether EOS is allowed in `state`."""
        return self._guide_in(state).is_accepting

    def allowed_tokens(self, state: int) -> NDArray[np.intp]:
        """Return the ids that are allowed in `state`, in ascending order."""
        return self._guide_in(state).allowed_tokens()

    def next_state(self, state: int, token_id: int) -> int | None:
        """Return the state after a token; None if it is not allowed."""
        guide = self._guide_in(state)
        status = guide._try(token_id)
        if status == r.OUT_OF_RANGE:
            guide._refuse(token_id, status)
        if status:
            return None
        thread = guide._now(r.THREADS)
        return self._numbers[guide._words[thread + r.STATE] if thread else 0]

    def _guide_in(self, state: int) -> Guide:
        if whole_number(state, "state") not in self.states:
            raise UsageError(f"state is {state}, but must lie in {self.states}")
        guide = Guide(self._index)
        guide._use(self._index._program.heap_from(self._offsets[state]))
        return guide
