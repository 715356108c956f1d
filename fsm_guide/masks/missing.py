"""Finds the character to name when a vocabulary cannot spell a constraint."""

import heapq
from collections.abc import Iterator

from fsm_guide.automaton import layout as c
from fsm_guide.errors import VocabularyError
from fsm_guide.vocabulary.tables import SPECIAL
from fsm_guide.vocabulary.vocabulary import Vocabulary


def cannot_spell(character: str) -> VocabularyError:
    what = f"{character!r} (U+{ord(character):04X})" if character else "some of the text"
    return VocabularyError(
        f"the vocabulary has no tokens that spell {what} where the constraint needs it. Use a "
        "model whose tokenizer has them, or a constraint that does without."
    )


def unspellable(text: bytes, vocabulary: Vocabulary) -> str:
    """Return a character of `text` that no tokens spell by itself, or ""."""
    for character in dict.fromkeys(text.decode(errors="ignore")):
        try:
            vocabulary.encode(character)
        except VocabularyError:
            return character
    return ""


def needed_character(code: list[int], start: int, vocabulary: Vocabulary) -> str:
    """Return the first unspellable character on the way to a safe state that has the fewest."""
    ranked, seen = [(0, "", start, b"")], set()
    while ranked:
        _, missing, state, partial = heapq.heappop(ranked)
        if not code[state + c.FLAGS] & c.NO_REST:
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
    shape, low = code[state + c.SHAPE], 0
    for rank in range(code[shape + c.N_RANGES]):
        entry, end = code[state + c.ENTRIES + rank], code[shape + c.LAST_BYTES + rank] + 1
        while entry < 0:
            op, resume, _, target, entry = code[-entry : c.ACTION_SIZE - entry]
            can_return = op == c.CALL and not code[target + c.FLAGS] & c.NO_REST
            yield ("", resume, b"") if can_return else ("", target, partial)
        if entry and low != SPECIAL:
            texts = [partial + bytes([byte]) for byte in range(low, end)]
            missing = min((unspellable(text, vocabulary) for text in texts), key=len)
            yield missing, entry, b"" if texts[0].decode(errors="ignore") else texts[0]
        low = end
