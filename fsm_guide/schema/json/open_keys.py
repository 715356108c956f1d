"""The extra keys of an object that allows every name.

Plain ASCII is read in the object's own module, where declared keys can be laid over it, and the
rest of a key by one shared module. Each state takes what that module takes, so its mask follows
from the shared one without a walk of the vocabulary.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fsm_guide.limits import Quota
from fsm_guide.regex.charset import CODE_POINTS, SURROGATES
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.memo import remembered
from fsm_guide.schema.json.scalars import QUOTE, key_body_module
from fsm_guide.schema.syntax.base import Syntax
from fsm_guide.tables.layout import CALL

_BACKSLASH = 92
_PLAIN = [byte for byte in range(0x20, 0x80) if byte not in (QUOTE, _BACKSLASH)]
_NOT_PLAIN = (
    *((0, 0x20), (QUOTE, QUOTE + 1), (_BACKSLASH, _BACKSLASH + 1)),
    *((0x80, SURROGATES[0]), (SURROGATES[1], CODE_POINTS)),
)
_MAX_STATES = 2048


class _State(NamedTuple):
    """A prefix of plain ASCII. A kind is the number of a language of names."""

    edges: tuple[int, ...]  # For each edge in turn: first byte, last byte, target.
    kind: int  # Of the name, if it ends here.
    other_kind: int  # Of every name that goes on with a character that is not plain.


_ONE_KIND: tuple[_State, ...] = (_State((0x20, 0x7F, 0), 0, 0),)


def open_keys(
    syntax: Syntax, module: int, languages: Sequence[CharDfa | None], colons: Sequence[int]
) -> int:
    """Return a state that takes any quoted key, and goes on as the colon of its language.

    Return 0 unless the languages hold every name, and plain ASCII is enough to tell them apart.
    """
    builder, states = syntax.builder, _ONE_KIND
    if languages[0] is not None:
        if len(languages) == 1:
            return 0
        states = remembered(_sorted_names, (tuple(languages),), builder.quota)
        if not states:
            return 0
    body = syntax.modules.get(key_body_module) or syntax.modules.setdefault(
        key_body_module, key_body_module(builder)
    )
    calls = [-builder.action(module, CALL, body, colon) for colon in colons]
    start = builder.n_states
    for edges, kind, other_kind in states:
        state, call = builder.clone(module, body), calls[other_kind]
        for i in range(0, len(edges), 3):
            builder.edges += (state, edges[i], edges[i + 1], start + edges[i + 2])
        builder.edges += (state, 0x80, 0xFF, call, state, _BACKSLASH, _BACKSLASH, call)
        builder.edges += (state, QUOTE, QUOTE, colons[kind])
    return builder.text(module, b'"', start)


def _sorted_names(languages: tuple[CharDfa, ...], _quota: Quota) -> tuple[_State, ...]:
    """Run the disjoint `languages` side by side over plain ASCII; () where that is not enough."""
    rows = [dfa.targets[:, dfa.classes_of(_PLAIN)].tolist() for dfa in languages]
    captures = list(map(_captures, languages))
    pending = [(START,) * len(languages)]
    numbers = {pending[0]: 0}
    states = []
    for position in pending:
        kinds = [i for i, state in enumerate(position) if languages[i].accepting[state]]
        others = [i for i, state in enumerate(position) if captures[i][state]]
        if not kinds or not others or len(pending) > _MAX_STATES:
            return ()
        targets = zip(*[rows[i][state] for i, state in enumerate(position)], strict=True)
        edges: list[int] = []
        previous = None
        for byte, target in zip(_PLAIN, targets, strict=True):
            if target == previous:
                edges[-2] = byte
                continue
            if target not in numbers:
                numbers[target] = len(pending)
                pending.append(target)
            edges += (byte, byte, numbers[previous := target])
        states.append(_State(tuple(edges), kinds[0], others[0]))
    return tuple(states)


def _captures(dfa: CharDfa) -> list[bool]:
    """Return, per state, whether it accepts every text that starts with a character not plain."""
    starts = dfa.starts.tolist()
    cuts = [max(start, low) for low, end in _NOT_PLAIN for start in starts if start < end]
    others = dfa.targets[:, sorted(set(dfa.classes_of(cuts).tolist()))]
    every = np.hstack((others, dfa.targets[:, dfa.classes_of(_PLAIN)]))
    is_sink = dfa.accepting & (every == np.arange(len(every))[:, None]).all(axis=1)
    found: list[bool] = is_sink[others].all(axis=1).tolist()
    return found
