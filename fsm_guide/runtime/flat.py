"""The index of a regular constraint, seen as a finite-state machine over tokens."""

import numpy as np
from numpy.typing import NDArray

from fsm_guide.arguments import whole_number
from fsm_guide.errors import UsageError
from fsm_guide.runtime.guide import Guide, heap_of
from fsm_guide.runtime.kernels import records
from fsm_guide.tables.layout import states_of
from fsm_guide.tables.program import Compiled, program_of


class TokenFsm:
    """States are numbered from 0, which is the start. The last is the state after EOS.

    Tokens are bytes, so some states lie inside a character.
    """

    start = 0

    def __init__(self, index: Compiled) -> None:
        self._index = index
        self._offsets = [*states_of(program_of(index).code.tolist()), 0]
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
        if status == records.OUT_OF_RANGE:
            guide._refuse(token_id, status)
        if status:
            return None
        thread = guide._now(records.THREADS)
        return self._numbers[heap_of(guide).item(thread + records.STATE) if thread else 0]

    def _guide_in(self, state: int) -> Guide:
        if whole_number(state, "state") not in self.states:
            raise UsageError(f"state is {state}, but must lie in {self.states}")
        guide = Guide(self._index)
        guide._start_in(self._offsets[state])
        return guide
