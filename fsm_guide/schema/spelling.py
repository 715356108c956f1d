"""States for what `text/` describes without one plain automaton: long lists, and outlines."""

from collections.abc import Sequence

import numpy as np

from fsm_guide.automaton.builder import Builder
from fsm_guide.automaton.encode import Fragment, encode
from fsm_guide.limits import Allowance
from fsm_guide.tables.layout import BOUNDARY, CALL, COUNT_IN, COUNTED, EXIT, METERED, UNBOUNDED
from fsm_guide.text.counting import Outline, Run
from fsm_guide.text.dfa import START, CharDfa
from fsm_guide.text.lists import list_edges


def list_fragment(texts: Sequence[bytes], allowance: Allowance) -> Fragment:
    """Return the smallest byte automaton of exactly these texts."""
    edges, accepting = list_edges(texts, allowance)
    edges = edges[:, [0, 1, 1, 2]] + np.array([START, 0, 0, START], np.int32)
    n_states, ends = len(accepting), np.flatnonzero(accepting).astype(np.int32) + START
    return Fragment(n_states, n_states, edges, ends, np.zeros(n_states, np.int32))


def call_runs(
    builder: Builder, outline: Outline, shift: int, spelling: int, delimiter: bytes, then: int
) -> None:
    """Add an outline's calls to its fragment, which has been copied in with `shift`.

    A run that ends the text takes `delimiter`, and goes on as `then`. Without a delimiter, `then`
    must take no byte: the mask of a state with a meter has no token that goes past an exit.
    """
    entries: dict[tuple[Run, CharDfa | None], int] = {}
    for source, run, closer, resume in outline.calls:
        if (run, closer) not in entries:
            entries[run, closer] = _run_module(builder, run, closer or delimiter, spelling)
        builder.link(source + shift, CALL, entries[run, closer], resume + shift if closer else then)


def _run_module(builder: Builder, run: Run, closer: CharDfa | bytes, spelling: int) -> int:
    module, loop = builder.module(), encode(run.loop, spelling, builder.allowance)
    flags = np.full(loop.n_states, COUNTED | METERED, np.int32)
    flags[0] |= BOUNDARY if closer else BOUNDARY | EXIT
    entry = builder.fragment(module, loop, flags, run.most) + START
    if closer:
        if isinstance(closer, bytes):
            after = builder.text(module, closer, builder.state(module, EXIT))
        else:
            after = builder.language(module, encode(closer, spelling, builder.allowance))
        builder.link(entry, COUNT_IN, after, run.least, UNBOUNDED)
    return entry
