"""The states of a long list of texts."""

from collections.abc import Sequence

import numpy as np

from fsm_guide.automaton.encode import Fragment
from fsm_guide.limits import Quota
from fsm_guide.regex.dfa import START
from fsm_guide.regex.lists import list_edges


def list_fragment(texts: Sequence[bytes], quota: Quota) -> Fragment:
    """Return the smallest byte automaton of exactly these texts."""
    edges, accepting = list_edges(texts, quota)
    edges = edges[:, [0, 1, 1, 2]] + np.array([START, 0, 0, START], np.int32)
    n_states, ends = len(accepting), np.flatnonzero(accepting).astype(np.int32) + START
    return Fragment(n_states, n_states, edges, ends, np.zeros(n_states, np.int32))
