"""Lists of strings as minimal automata, in time and memory that grow with their length alone."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fsm_guide.limits import Quota
from fsm_guide.native import Int32s
from fsm_guide.regex.kernels.lists import Listing, list_states
from fsm_guide.regex.kernels.subsets import EDGE_SIZE

_WHAT = "The automaton of a list of strings"


def code_points(text: str) -> Int32s:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4")


def list_edges(
    texts: Sequence[str] | Sequence[bytes], quota: Quota
) -> tuple[Int32s, NDArray[np.uint8]]:
    """Return the edges (source, code point or byte, target), and which states accept.

    There must be a text. State 0 is the start.
    """
    ordered: list = sorted(texts)  # type: ignore[type-arg]
    if isinstance(ordered[0], str):
        symbols = code_points("".join(ordered))
    else:
        symbols = np.frombuffer(b"".join(ordered), np.uint8).astype(np.int32)
    lengths = np.fromiter(map(len, ordered), np.int32, len(ordered))
    n_states = int(min(len(symbols) + 2, quota.limits.max_states))
    n_edges, longest = n_states + len(ordered), int(lengths.max())  # Each string forks once.
    if 4 * (3 * n_states + 2 * n_edges) > min(quota.limits.max_memory, 2**32):
        raise quota.exceeded("max_memory", _WHAT)
    edges, accepting = np.empty((n_edges, EDGE_SIZE), np.int32), np.empty(n_states, np.uint8)
    work = Listing(symbols=symbols, ends=lengths.cumsum(dtype=np.int32))
    work.edges, work.accepting = edges, accepting
    work.scratch(path=3 * longest + 2 * len(ordered) + 1, opened_at=longest + 1)
    work.scratch(closed=3 * (n_states + 1) + 2 * (n_edges + 1))
    work.zeros(slots=2 << n_states.bit_length())
    if not list_states(work):
        raise quota.exceeded("max_states", _WHAT)
    quota.check_time(_WHAT)
    edges = edges[: work.n_edges]
    edges[:, ::2] = work.n_states - 1 - edges[:, ::2]
    return edges, accepting[: work.n_states][::-1].copy()
