"""Keeps a vocabulary that lacks some bytes out of the states that it could not finish from.

No token may end in such an *unsafe* state, and no call may wait in one. Where that is not enough,
the error names a character that is missing.
"""

import heapq
from collections.abc import Iterator

import numpy as np

from fsm_guide.automaton.kernels import facts
from fsm_guide.automaton.link import Automaton
from fsm_guide.errors import VocabularyError
from fsm_guide.masks.kernels.safety import flag_unsafe
from fsm_guide.masks.kernels.workspace import Workspace
from fsm_guide.tables import layout
from fsm_guide.vocabulary.kernels.tokens import SPECIAL
from fsm_guide.vocabulary.vocabulary import Vocabulary


def mark_unsafe(automaton: Automaton, work: Workspace, vocabulary: Vocabulary) -> None:
    """Flag the unsafe states, or raise `VocabularyError` if the model could still be trapped."""
    code, n_unsafe = automaton.code, flag_unsafe(work)
    actions = code[code[layout.ACTIONS_AT] : code[layout.BITSETS_AT]].reshape(
        -1, layout.ACTION_SIZE
    )
    ops = actions[:, layout.OP]
    if (ops == layout.ALL_SEEN).any():  # A required key may hide among the extra ones.
        for text in automaton.texts:
            if text.startswith(b'"') and (missing := _unspellable(text, vocabulary)):
                raise _cannot_spell(missing)
    if not n_unsafe:
        return
    # A register's test promises that the way behind it is open.
    tests = actions[np.isin(ops, (layout.COUNT_IN, layout.TALLY, layout.ANY_UNSEEN))]
    for state in (code[layout.START], *tests[:, layout.TARGET]):
        if layout.has_flag(code, state, layout.NO_REST):
            raise _cannot_spell(_needed_character(code.tolist(), int(state), vocabulary))
    calls = np.flatnonzero(ops == layout.CALL)
    ops[calls[code[actions[calls, layout.A] + layout.FLAGS] & layout.NO_REST != 0]] = layout.NEVER
    automaton.facts[automaton.facts[:, facts.HINTS] & facts.MIRROR != 0, facts.DONOR] = 0


def _cannot_spell(character: str) -> VocabularyError:
    what = f"{character!r} (U+{ord(character):04X})" if character else "some of the text"
    return VocabularyError(
        f"the vocabulary has no tokens that spell {what} where the constraint needs it. Use a "
        "model whose tokenizer has them, or a constraint that does without."
    )


def _unspellable(text: bytes, vocabulary: Vocabulary) -> str:
    """Return a character of `text` that no tokens spell by itself, or ""."""
    for character in dict.fromkeys(text.decode(errors="ignore")):
        try:
            vocabulary.encode(character)
        except VocabularyError:
            return character
    return ""


def _needed_character(code: list[int], start: int, vocabulary: Vocabulary) -> str:
    """Return the first unspellable character on the way to a safe state that has the fewest."""
    ranked, seen = [(0, "", start, b"")], set()
    while ranked:
        _, missing, state, partial = heapq.heappop(ranked)
        if not code[state + layout.FLAGS] & layout.NO_REST:
            if missing:
                return missing[0]
        elif state not in seen:
            seen.add(state)
            for more, after, rest in _ways_on(code, state, partial, vocabulary):
                heapq.heappush(ranked, (len(missing + more), missing + more, after, rest))
    return ""


def _ways_on(
    code: list[int], state: int, partial: bytes, vocabulary: Vocabulary
) -> Iterator[tuple[str, int, bytes]]:
    """Yield what each way cannot spell, where it leads, and the bytes of an open character."""
    for first, last, entry in layout.ranges_of(code, state):
        while entry < 0:
            op, resume, _, target, entry = code[-entry : layout.ACTION_SIZE - entry]
            can_return = op == layout.CALL and not code[target + layout.FLAGS] & layout.NO_REST
            yield ("", resume, b"") if can_return else ("", target, partial)
        if entry and first != SPECIAL:
            texts = [partial + bytes([byte]) for byte in range(first, last + 1)]
            missing = min((_unspellable(text, vocabulary) for text in texts), key=len)
            yield missing, entry, b"" if texts[0].decode(errors="ignore") else texts[0]
