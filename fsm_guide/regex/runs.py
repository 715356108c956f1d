"""A *run* is an automaton with a count, which stands for a long repeat."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fsm_guide.native import Int32s
from fsm_guide.regex.analysis import distances
from fsm_guide.regex.dfa import START, CharDfa


@dataclass(slots=True, eq=False)
class Run:
    """The texts of `loop` whose count is from `least` to `most`. The first character counts."""

    loop: CharDfa
    least: int
    most: int | None
    counting: NDArray[np.bool_]  # [state] -> whether a character that leaves it adds one
    needs: Int32s  # [state] -> what the count must still grow by
    counts_characters: bool = True  # Then a token adds about its length to the count.


def run_of_units(unit: CharDfa, least: int, most: int | None) -> Run:
    """Return a run of texts of which none is empty, or the beginning of another."""
    targets = np.where(unit.accepting[unit.targets], np.int32(START), unit.targets)
    is_start = np.arange(len(targets)) == START  # The unit's end is left out of reach.
    loop = CharDfa(unit.starts, unit.classes, targets, is_start)
    return Run(loop, least, most, is_start, np.zeros(len(targets), np.int32))


def run_of_length(dfa: CharDfa, most: int) -> Run:
    """Return the texts of an automaton that have at most so many characters."""
    return Run(dfa, 1, most, np.ones_like(dfa.accepting), distances(dfa))
