"""Counted loops: automata with a count in a register, which stand for long repeats."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fsm_guide.native import Int32s
from fsm_guide.regex.analysis import distances, longest
from fsm_guide.regex.dfa import START, CharDfa

_LONGEST_CHARACTER = 12  # Two escapes of a surrogate.


@dataclass(slots=True, eq=False)
class CountedLoop:
    """The texts of `dfa` whose count is from `least` to `most`. The first character counts."""

    dfa: CharDfa
    least: int
    most: int | None
    counting: NDArray[np.bool_]  # [state] -> whether a character that leaves it adds one
    needs: Int32s  # [state] -> what the count must still grow by
    counts_characters: bool = True  # Then a token adds about its length to the count.
    unit: CharDfa | None = None  # What is repeated. Only a loop that has one has a `least` over 1.


def loop_of_units(unit: CharDfa, least: int, most: int | None) -> CountedLoop:
    """Return a loop of texts of which none is empty, or the beginning of another."""
    targets = np.where(unit.accepting[unit.targets], np.int32(START), unit.targets)
    is_start = np.arange(len(targets)) == START  # The unit's end is left out of reach.
    dfa, needs = CharDfa(unit.starts, unit.classes, targets, is_start), np.zeros_like(targets[:, 0])
    is_short = 0 < (longest(unit) or 0) <= _LONGEST_CHARACTER
    return CountedLoop(dfa, least, most, is_start, needs, is_short, unit)


def loop_of_length(dfa: CharDfa, most: int) -> CountedLoop:
    """Return the texts of an automaton that have at most so many characters."""
    return CountedLoop(dfa, 1, most, np.ones_like(dfa.accepting), distances(dfa))
