"""Text that ends at a marker, with a bound on its characters or its tokens."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from fsm_guide.automaton.encode import encode
from fsm_guide.automaton.kernels.encode import UTF8
from fsm_guide.chat.markers import Markers
from fsm_guide.constraints.base import Context
from fsm_guide.limits import Allowance
from fsm_guide.regex.algebra import any_text, complement, from_strings, with_length
from fsm_guide.regex.analysis import distances, is_extendable, shortest
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.patterns import python_regex
from fsm_guide.runtime.counted import FIRST_BAN
from fsm_guide.tables.layout import BOUNDARY, COUNT_IN, COUNTED, EXIT, JUMP, METERED, UNBOUNDED


def text_without(parts: Iterable[str], allowance: Allowance) -> CharDfa:
    """Return the automaton of the texts that hold none of the `parts`."""
    if not (listed := sorted(set(parts))):
        return any_text()
    holding = python_regex(f"(?s).*(?:{'|'.join(map(re.escape, listed))}).*", allowance)
    return complement(holding, allowance)


def closed_text(
    context: Context,
    dfa: CharDfa,
    least: int,
    most: int | None,
    closers: Sequence[str],
) -> int:
    """Return the entry of a module that takes a text of `dfa` and a closer; 0 if none fits.

    A register counts the text's characters.
    """
    builder, allowance = context.builder, context.builder.allowance
    most = most if most is not None and most < UNBOUNDED else None
    if least and not is_extendable(dfa):
        dfa, least = with_length(dfa, least, None, allowance), 0
    if dfa.is_empty or (most is not None and shortest(dfa) > most):
        return 0
    module = builder.module()
    end = builder.state(module, EXIT)
    closing = Markers(context, module).one_of((closer, end) for closer in closers)
    if least:
        closing = builder.action(module, COUNT_IN, closing, min(least, UNBOUNDED), UNBOUNDED)
    fragment = encode(dfa, UTF8, allowance, None if most is None else distances(dfa))
    flags = np.zeros(fragment.n_states, np.int32)
    if least or most is not None:
        flags[:] = COUNTED if most is None else COUNTED | METERED
        flags[: fragment.n_boundaries] |= BOUNDARY
    shift = builder.fragment(module, fragment, flags, 0 if most is None else most - fragment.needs)
    for state in fragment.accepting.tolist():
        builder.link(state + shift, JUMP, closing)
    return START + shift


def capped_text(context: Context, dfa: CharDfa, max_tokens: int) -> int:
    """Return the entry of a module that takes a text of `dfa`, in at most `max_tokens` tokens.

    `dfa` accepts each start of its texts. The states have the cap as their room, for
    `runtime/counted.py` to enforce; 0 is no cap.
    """
    fragment = encode(dfa, UTF8, context.builder.allowance)
    return context.builder.language(context.builder.module(), fragment, min(max_tokens, UNBOUNDED))


def banned_token(context: Context, token_id: int, text: str) -> int:
    """Return the entry of a module that tells the guide when this token has been taken here."""
    allowance, longer = context.builder.allowance, text + " "  # A thread needs a way on, to stay.
    dfa = from_strings((longer[: n + 1] for n in range(len(longer))), allowance)
    fragment = encode(dfa, UTF8, allowance)
    rooms = np.ones(fragment.n_states, np.int32)
    state = START
    for _ in text:  # The automaton is a chain.
        state = int(dfa.targets[state].max())
    rooms[state - 1] = FIRST_BAN + token_id
    flags = np.zeros(fragment.n_states, np.int32)
    flags[fragment.accepting - 1] = EXIT
    return START + context.builder.fragment(context.builder.module(), fragment, flags, rooms)
