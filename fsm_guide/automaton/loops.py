"""The states of a counted loop: a module whose count is in a register."""

import numpy as np

from fsm_guide.automaton.builder import Builder
from fsm_guide.automaton.encode import encode
from fsm_guide.automaton.kernels.facts import ONE_MORE, UNSIZED
from fsm_guide.regex.counting import CountingDfa
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.loops import CountedLoop
from fsm_guide.tables.layout import BOUNDARY, CALL, COUNT_IN, COUNTED, EXIT, LIMITED, UNBOUNDED


def call_loops(
    builder: Builder, counting: CountingDfa, shift: int, spelling: int, delimiter: bytes, then: int
) -> None:
    """Add an automaton's calls to its fragment, which has been copied in with `shift`.

    A loop that ends the text takes `delimiter`, and goes on as `then`.
    """
    entries: dict[tuple[CountedLoop, CharDfa | None], int] = {}
    for source, loop, closer, resume in counting.calls:
        if (loop, closer) not in entries:
            entries[loop, closer] = loop_module(builder, loop, closer or delimiter, spelling)
        builder.link(
            source + shift, CALL, entries[loop, closer], resume + shift if closer else then
        )


def loop_module(
    builder: Builder, loop: CountedLoop, closer: CharDfa | bytes | None, spelling: int
) -> int:
    """Return the entry of a module that takes a loop and its closer.

    Without a closer, nothing may follow: the mask of a state with a limit has no token that goes
    past an exit. A minimum is then tested before the last unit, which serves as the closer.
    """
    module, body = builder.module(), encode(loop.dfa, spelling, builder.quota, loop.needs)
    least, most, hints = loop.least, loop.most, COUNTED | UNSIZED * (not loop.counts_characters)
    if not closer and least > 1:
        closer, least, most, hints = loop.unit, least - 1, most and most - 1, hints | ONE_MORE
    flags = np.full(body.n_states, hints | LIMITED * (most is not None), np.int32)
    flags[: body.n_boundaries] |= BOUNDARY * loop.counting[START:]
    flags[body.accepting - START] |= 0 if closer else EXIT
    shift = builder.fragment(module, body, flags, 0 if most is None else most - body.needs)
    if closer:
        if isinstance(closer, bytes):
            after = builder.text(module, closer, builder.state(module, EXIT))
        else:
            after = builder.language(module, encode(closer, spelling, builder.quota))
        for end in body.accepting.tolist():
            builder.link(end + shift, COUNT_IN, after, least, UNBOUNDED)
    return START + shift
