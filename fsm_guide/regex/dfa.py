"""Deterministic automata over Unicode code points."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

DEAD = 0
START = 1


@dataclass(slots=True, eq=False)  # Arrays compare elementwise.
class CharDfa:
    """A complete, trimmed automaton over code points.

    State DEAD rejects and is never left; every other state is reachable from START and can
    reach an accepting one. The empty language has DEAD as its only state. Surrogates
    (U+D800 to U+DFFF) always lead to DEAD, since no UTF-8 text holds one.
    """

    starts: NDArray[np.int32]  # [interval] -> its first code point; ascending, from 0
    classes: NDArray[np.int32]  # [interval] -> class
    targets: NDArray[np.int32]  # [state, class] -> state; C-contiguous
    accepting: NDArray[np.bool_]  # [state]

    @property
    def is_empty(self) -> bool:
        return len(self.accepting) == 1

    def accepts(self, text: str) -> bool:
        if self.is_empty:
            return False
        # Memoryviews give plain ints, at a fraction of the cost of indexing an array.
        starts, classes, targets = self.starts.data, self.classes.data, self.targets.data
        state = START
        for char in text:
            state = targets[state, classes[bisect_right(starts, ord(char)) - 1]]
            if state == DEAD:
                return False
        return bool(self.accepting[state])
