"""The states of a run: a module whose count is in a register."""

import numpy as np

from fsm_guide.automaton.builder import Builder
from fsm_guide.automaton.encode import encode
from fsm_guide.automaton.kernels.facts import UNSIZED
from fsm_guide.regex.counting import Outline
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.runs import Run
from fsm_guide.tables.layout import (
    BOUNDARY,
    CALL,
    COUNT_IN,
    COUNTED,
    EXIT,
    JUMP,
    METERED,
    UNBOUNDED,
)


def call_runs(
    builder: Builder, outline: Outline, shift: int, spelling: int, delimiter: bytes, then: int
) -> None:
    """Add an outline's calls to its fragment, which has been copied in with `shift`.

    A run that ends the text takes `delimiter`, and goes on as `then`.
    """
    entries: dict[tuple[Run, CharDfa | None], int] = {}
    for source, run, closer, resume in outline.calls:
        if (run, closer) not in entries:
            entries[run, closer] = run_module(builder, run, closer or delimiter, spelling)
        builder.link(source + shift, CALL, entries[run, closer], resume + shift if closer else then)


def run_module(builder: Builder, run: Run, closer: CharDfa | bytes | None, spelling: int) -> int:
    """Return the entry of a module that takes a run and its closer.

    Without a closer, no minimum above 1 can be tested, and nothing may follow: the mask of a state
    with a meter has no token that goes past an exit.
    """
    module, loop = builder.module(), encode(run.loop, spelling, builder.allowance, run.needs)
    hints = COUNTED | METERED * (run.most is not None) | UNSIZED * (not run.counts_characters)
    flags = np.full(loop.n_states, hints, np.int32)
    flags[: loop.n_boundaries] |= BOUNDARY * run.counting[START:]
    flags[loop.accepting - START] |= 0 if closer else EXIT
    shift = builder.fragment(module, loop, flags, 0 if run.most is None else run.most - loop.needs)
    if closer:
        if isinstance(closer, bytes):
            after = builder.text(module, closer, builder.state(module, EXIT))
        else:
            after = builder.language(module, encode(closer, spelling, builder.allowance))
        for end in loop.accepting.tolist():
            builder.link(end + shift, COUNT_IN if run.least else JUMP, after, run.least, UNBOUNDED)
    return START + shift
