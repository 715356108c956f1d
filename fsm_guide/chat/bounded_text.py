"""Text that ends at a marker, with a bound on its characters or its tokens."""

import re
from collections.abc import Callable, Iterable, Sequence

from fsm_guide.automaton.caps import capped_module
from fsm_guide.automaton.encode import Fragment, encode
from fsm_guide.automaton.kernels.encode import UTF8
from fsm_guide.chat.markers import Markers
from fsm_guide.constraints.base import Context
from fsm_guide.limits import Quota
from fsm_guide.native import Int32s
from fsm_guide.regex.algebra import any_text, complement, with_length
from fsm_guide.regex.analysis import distances, is_extendable, shortest
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.patterns import python_regex
from fsm_guide.schema.json.scalars import counted
from fsm_guide.tables.layout import COUNT_IN, EXIT, JUMP, UNBOUNDED


def text_without(parts: Iterable[str], quota: Quota) -> CharDfa:
    """Return the automaton of the texts that hold none of the `parts`."""
    return text_unlike("|".join(map(re.escape, sorted(set(parts)))), quota)


def text_unlike(pattern: str, quota: Quota) -> CharDfa:
    """Return the automaton of the texts in which a pattern, unless it is empty, finds nothing."""
    if not pattern:
        return any_text()
    return complement(python_regex(f"(?s).*(?:{pattern}).*", quota), quota)


def _as_utf8(dfa: CharDfa, quota: Quota, needs: Int32s | None) -> Fragment:
    return encode(dfa, UTF8, quota, needs)


def closed_text(
    context: Context,
    dfa: CharDfa,
    least: int,
    most: int | None,
    closers: Sequence[str],
    opening: str = "",
    spell: Callable[[CharDfa, Quota, Int32s | None], Fragment] = _as_utf8,
) -> int:
    """Return the entry of a module that takes a text of `dfa` and a closer; 0 if none fits.

    A register counts the text's characters.
    """
    builder, quota = context.builder, context.builder.quota
    most = most if most is not None and most < UNBOUNDED else None
    if least and not is_extendable(dfa):
        dfa, least = with_length(dfa, least, None, quota), 0
    if dfa.is_empty or (most is not None and shortest(dfa) > most):
        return 0
    module = builder.module()
    end = builder.state(module, EXIT)
    closing = Markers(context, module).one_of((closer, end) for closer in closers)
    if least:
        closing = builder.action(module, COUNT_IN, closing, min(least, UNBOUNDED), UNBOUNDED)
    fragment = spell(dfa, quota, None if most is None else distances(dfa))
    shift = counted(builder, module, fragment, least, most)
    for state in fragment.accepting.tolist():
        builder.link(state + shift, JUMP, closing)
    return builder.text(module, opening.encode(), START + shift)


def capped_text(context: Context, dfa: CharDfa, max_tokens: int) -> int:
    """Return the entry of a module that takes a text of `dfa`, in at most `max_tokens` tokens.

    `dfa` accepts each start of its texts. 0 is no cap.
    """
    return capped_module(context.builder, encode(dfa, UTF8, context.builder.quota), max_tokens)
