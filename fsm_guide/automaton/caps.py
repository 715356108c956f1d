"""States with a cap on the tokens that end in them; see LIMIT in `tables/layout.py`."""

from collections.abc import Sequence

from fsm_guide.automaton.builder import Builder
from fsm_guide.automaton.encode import Fragment
from fsm_guide.regex.dfa import START
from fsm_guide.tables.layout import EXIT, UNBOUNDED
from fsm_guide.vocabulary.kernels.tokens import SPENT


def capped_module(
    builder: Builder, fragment: Fragment, max_tokens: int, rests: Sequence[bytes] = ()
) -> int:
    """Return the entry of a module that takes a text in at most `max_tokens` tokens; 0 is no cap.

    It may end where the fragment accepts, and it ends after its last token in any case. Before
    that end it takes the text that `rests` has for its state, if they are given.
    """
    module = builder.module()
    entry = builder.language(module, fragment, min(max_tokens, UNBOUNDED))
    if max_tokens:
        rests = rests or [b""] * fragment.n_boundaries
        close_when_spent(
            builder, module, fragment, entry - START, rests, builder.state(module, EXIT)
        )
    return entry


def close_when_spent(
    builder: Builder, module: int, fragment: Fragment, shift: int, rests: Sequence[bytes], end: int
) -> None:
    """Say what follows the last token of a fragment that has been copied in with a cap.

    That is the rest of an open character, then the text that `rests` has for the state reached,
    and then the state `end`.
    """
    closings = {rest: builder.text(module, rest, end) for rest in dict.fromkeys(rests)}
    inner = [builder.state(module) for _ in range(fragment.n_states - fragment.n_boundaries)]
    spent = [0, *(closings[rest] for rest in rests), *inner]  # [the fragment's state]
    for source, first, last, target in fragment.edges.tolist():
        if source > fragment.n_boundaries:
            builder.edge(spent[source], first, last, spent[target])
    for state in range(START, len(spent)):
        builder.edge(state + shift, SPENT, SPENT, spent[state])
