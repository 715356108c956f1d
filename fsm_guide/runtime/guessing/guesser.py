"""One guide's guesses, as tokens."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fsm_guide.errors import UsageError, VocabularyError
from fsm_guide.native import Int32s
from fsm_guide.runtime.guessing import entries
from fsm_guide.runtime.guessing.gaps import N_PLACES
from fsm_guide.runtime.guessing.history import CHOICE_SIZE, N_CHOICES, Guessing
from fsm_guide.tables.program import Program
from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary, token_trie

_LONGEST_GUESS = 1024  # Bytes.
_LEAST_ROOM = 4096  # For the text; a power of two.
_MOST_KEPT = 2**14  # Guesses whose tokens a vocabulary remembers.
_CONTINUATIONS = bytes(range(0x80, 0xC0))  # Of a character that has begun.
_SPECIAL_TOKEN = re.compile(rb"\xff(\d{7})")


class Guesser:
    """Learns from a guide's tokens as they come, so it is of no use after those are taken back."""

    def __init__(self, program: Program, prompt: Any) -> None:
        self.prompt, self._program = prompt, program
        self._known = _known_splits(program.vocabulary)
        self._guess = bytearray(_LONGEST_GUESS)
        self._prompt_ids = _checked_prompt(prompt)
        self._start(_LEAST_ROOM << (8 * len(self._prompt_ids) // _LEAST_ROOM).bit_length())

    def _start(self, room: int) -> None:
        self._room = room
        self.work = work = Guessing(code=self._program.code, text=np.empty(room, np.uint8))
        work.options, work.guess = np.empty(256, np.uint8), np.frombuffer(self._guess, np.uint8)
        work.scratch(earlier=room)
        work.zeros(heads=room // 2, choices=CHOICE_SIZE * N_CHOICES, gaps=N_PLACES)

    def tokens(self, run: Callable[..., int], max_tokens: int, min_probability: Any) -> list[int]:
        """Return a guess that has yet to be checked. `run` calls a kernel on the guide's arena."""
        if not isinstance(min_probability, int | float) or not 0 <= min_probability <= 1:
            raise UsageError(f"min_probability is {min_probability!r}, but must be from 0 to 1")
        most, least = min(max_tokens, _LONGEST_GUESS), int(min_probability * entries.ONE)
        while run(entries.guess, self.work, self._prompt_ids, most, least):
            self._start(4 * self._room)
        text = bytes(self._guess[: self.work.n_guessed])
        if (token_ids := self._known.get(text)) is None:
            if len(self._known) >= _MOST_KEPT:
                self._known.clear()
            token_ids = self._known[text] = _split(self._program.vocabulary, text)
        return token_ids[:max_tokens]


def _checked_prompt(prompt: Any) -> Int32s:
    ids = np.asarray(
        prompt.tolist() if hasattr(prompt, "cpu") else () if prompt is None else prompt
    )
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise UsageError(f"prompt is {prompt!r:.60}, but must be a flat list of token ids")
    return np.array(ids, np.int32)


def _split(vocabulary: Vocabulary, text: bytes) -> list[int]:
    """Return the tokenizer's tokens for a text, up to where it is cut inside a character."""
    rest = text.lstrip(_CONTINUATIONS)
    token_ids = (
        token_trie(vocabulary).fewest_tokens(text[: -len(rest) or None])[0] if rest != text else []
    )
    for i, piece in enumerate(_SPECIAL_TOKEN.split(rest)):
        whole = piece.decode(errors="replace").partition("\ufffd")[0]
        try:
            token_ids += [int(piece)] if i % 2 else vocabulary.encode(whole) if whole else []
        except VocabularyError:
            break
        if len(whole.encode()) < len(piece):
            break
    eos = vocabulary.eos_token_ids
    return token_ids[:-1] if token_ids and token_ids[-1] in eos else token_ids


@per_vocabulary
def _known_splits(_vocabulary: Vocabulary) -> dict[bytes, list[int]]:
    return {}
