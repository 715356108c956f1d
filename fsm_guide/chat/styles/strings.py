"""Strings with escapes, where JSON's own strings will not do."""

import dataclasses

import numpy as np

from fsm_guide.automaton.encode import Fragment, encode
from fsm_guide.automaton.kernels.encode import JSON_ANY, JSON_CANONICAL
from fsm_guide.chat.bounded_text import closed_text
from fsm_guide.chat.styles.descriptions import Style
from fsm_guide.constraints.base import Context
from fsm_guide.limits import Quota
from fsm_guide.native import Int32s
from fsm_guide.regex.algebra import intersect
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.patterns import python_regex
from fsm_guide.schema.form import StringRule
from fsm_guide.schema.json.syntax import JsonSyntax

_SWAP = {ord('"'): ord("'"), ord("'"): ord('"')}
_CUTS = [*_SWAP, *(each + 1 for each in _SWAP)]
_HEX, _HIGH, _LOW = "[0-9a-fA-F]", "[dD][89abAB]", "[dD][c-fC-F]"
_UNIT = f"(?:[0-9a-cefA-CEF]{_HEX}|[dD][0-7]|{_HIGH}{_HEX}{{2}}\\\\u{_LOW}){_HEX}{{2}}"
_ANY_SPELLING = rf'(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u{_UNIT})*'


class NestedJson(JsonSyntax):
    """The JSON in a style. A free string may hold what the style bans, as long as it escapes it."""

    def __init__(self, context: Context, plain: JsonSyntax, style: Style, free: CharDfa) -> None:
        words, spelling = style.words, JSON_CANONICAL if style.escapes else JSON_ANY
        dialect = plain.whitespace, (words[0], words[1], words[2]), spelling
        super().__init__(context.builder, plain.key_order, *dialect)
        self._context, self._free = context, None if style.escapes else free

    def string(self, rule: StringRule) -> int:
        if (
            not rule.text
            or rule.text is not self._free
            or rule.min_length
            or rule.max_length is not None
        ):
            return super().string(rule)
        quota = self.builder.quota
        spelt = intersect(python_regex(_ANY_SPELLING, quota), rule.text, quota)
        return closed_text(self._context, spelt, 0, None, ['"'], opening='"')


def python_string(
    dfa: CharDfa, quota: Quota, needs: Int32s | None, *, quote: str, newlines: bool
) -> Fragment:
    """Like `encode`, for the inside of a Python string. In single quotes, the two swap roles."""
    if quote == "'":
        starts = np.union1d(dfa.starts, _CUTS).astype(np.int32)
        swapped = [_SWAP.get(start, start) for start in starts.tolist()]
        dfa = CharDfa(starts, dfa.classes_of(swapped), dfa.targets, dfa.accepting)
    fragment = encode(dfa, JSON_CANONICAL, quota, needs)
    edges = []
    for source, first, last, target in fragment.edges.tolist():
        cuts = sorted(cut for cut in _CUTS if first < cut <= last and quote == "'")
        for start, end in zip([first, *cuts], [*cuts, last + 1], strict=True):
            shift = _SWAP.get(start, start) - start if quote == "'" else 0
            edges.append((source, start + shift, end - 1 + shift, target))
    if newlines:
        targets = dfa.targets[START:, dfa.classes_of([ord("\n")])[0]].tolist()
        edges += [(state, 10, 10, target) for state, target in enumerate(targets, START) if target]
    return dataclasses.replace(fragment, edges=np.array(sorted(edges), np.int32).reshape(-1, 4))
