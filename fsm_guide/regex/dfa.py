"""Deterministic automata over Unicode code points."""

import functools
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fsm_guide.limits import Limits, Quota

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

    def classes_of(self, codes: Sequence[int] | NDArray[np.integer[Any]]) -> NDArray[np.int32]:
        """Return the class of each code point."""
        return self.classes[self.starts.searchsorted(codes, "right") - 1]

    def step(self, state: int, char: str) -> int:
        interval = bisect_right(self.starts.data, ord(char)) - 1
        return self.targets.data[state, self.classes.data[interval]]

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


class SparseDfa(CharDfa):
    """An automaton that lists its edges, and makes its table only if that is asked for.

    A Chinese document has thousands of characters, of which nearly every state reads just one.
    The edges of state s are `row_at[s]:row_at[s + 1]`, by ascending character.
    """

    def __init__(
        self,
        starts: NDArray[np.int32],
        classes: NDArray[np.int32],
        edges: NDArray[np.int32],
        accepting: NDArray[np.bool_],
        limits: Limits,
    ) -> None:
        """`edges` has three sorted rows: sources, code points and targets."""
        self.starts, self.classes, self.accepting, self._limits = starts, classes, accepting, limits
        self._sources, self.codes, self.successors = edges
        self.row_at = self._sources.searchsorted(np.arange(len(accepting) + 1)).astype(np.int32)
        self._shape = len(accepting), int(classes.max()) + 1
        self.nbytes = 4 * self._shape[0] * self._shape[1] + edges.nbytes  # With the table.

    @functools.cached_property
    def targets(self) -> NDArray[np.int32]:  # type: ignore[override]
        if self.nbytes > self._limits.max_memory:
            raise Quota(self._limits).exceeded("max_memory", "The table of a document's quotes")
        table = np.zeros(self._shape, np.int32)
        table[self._sources, self.classes[self.starts.searchsorted(self.codes)]] = self.successors
        return table
