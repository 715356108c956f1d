"""The guide that ends a model's thought after a number of tokens.

The automaton reads bytes and cannot count tokens, so this guide narrows the automaton's masks.
"""

import codecs
from typing import Any

import numpy as np

from fsm_guide.arguments import as_index
from fsm_guide.errors import TokenError
from fsm_guide.runtime.bitmask import keep_only
from fsm_guide.runtime.guide import Guide
from fsm_guide.runtime.kernels.records import FORBIDDEN, N_TAKEN, OK
from fsm_guide.tables.program import Compiled
from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary

_LONGEST_CHARACTER = 4
_REST_OF_CHARACTER = b""  # In place of the rest of a marker.
_CONTINUATIONS = bytes(range(0x80, 0xC0))


class _Spellings:
    """What the cap needs to know of a vocabulary."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.texts = [token or b"" for token in vocabulary.tokens]
        for name, token_id in vocabulary.special_tokens.items():
            self.texts[token_id] = name.encode(errors="replace")
        self._specials = frozenset(vocabulary.special_tokens.values())
        self._closers: dict[bytes, frozenset[int]] = {}

    def closers(self, rest: bytes) -> frozenset[int]:
        """Return the tokens that go on with `rest`; only the special ones, if there are any."""
        if (found := self._closers.get(rest)) is None:
            texts = ((token_id, text) for token_id, text in enumerate(self.texts) if text)
            if rest == _REST_OF_CHARACTER:
                ids = {i for i, text in texts if not text.strip(_CONTINUATIONS)}
            else:
                ids = {i for i, text in texts if rest.startswith(text) or text.startswith(rest)}
                ids = {i for i in ids & self._specials if rest.startswith(self.texts[i])} or ids
            found = self._closers[rest] = frozenset(ids)
        return found


_spellings = per_vocabulary(_Spellings)


class CappedGuide(Guide):
    """Keeps the text's last bytes after each token of the thought, the one that ends it aside."""

    __slots__ = ("_cap", "_end", "_spellings", "_tails")

    def __init__(self, index: Compiled, cap: int, end: str) -> None:
        super().__init__(index)
        self._cap, self._end = cap, end.encode()
        self._spellings = _spellings(self._program.vocabulary)
        self._tails = [b""]

    def _rest(self) -> bytes | None:
        """Return what has to be written now to end the thought; None if the model is free."""
        taken = self._now(N_TAKEN)
        if taken < self._cap or taken >= len(self._tails):
            return None
        tail, end = self._tails[-1], self._end
        written = next(n for n in range(len(end) - 1, -1, -1) if tail.endswith(end[:n]))
        if end.decode() in self._program.vocabulary.special_tokens:
            written = 0  # Servers look for the token, so it is used whatever came before.
        decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        decoder.decode(tail)
        return _REST_OF_CHARACTER if decoder.getstate()[0] and not written else end[written:]

    def _closers(self) -> frozenset[int] | None:
        rest = self._rest()
        # Where no token ends just the open character, the model may choose how to go on.
        return None if rest is None else self._spellings.closers(rest) or None

    def fill_bitmask(self, bitmask: Any, row: int = 0) -> None:
        super().fill_bitmask(bitmask, row)
        if (closers := self._closers()) is not None:
            kept = np.zeros(len(self._program.vocabulary), np.bool_)
            kept[list(closers)] = True
            keep_only(bitmask, row, kept)

    def advance(self, token_id: int) -> None:
        if status := self._try(token_id):
            if status == FORBIDDEN and self._closers() is not None:
                raise TokenError(
                    f"token {token_id} is not allowed: the thought has had its {self._cap} "
                    f"tokens, so {self._end.decode()} must come now."
                )
            self._refuse(token_id, status)

    def _try(self, token_id: Any) -> int:
        if self._now(N_TAKEN) >= len(self._tails):
            return super()._try(token_id)
        number, closers, texts = as_index(token_id), self._closers(), self._spellings.texts
        if closers is not None and 0 <= number < len(texts) and number not in closers:
            return FORBIDDEN
        if status := super()._try(token_id):
            return status
        if self._end not in (tail := self._tails[-1] + texts[number]):
            self._tails.append(tail[-len(self._end) - _LONGEST_CHARACTER :])
        return OK

    def rollback(self, n: int = 1) -> None:
        super().rollback(n)
        del self._tails[self._now(N_TAKEN) + 1 :]

    def fork(self) -> "CappedGuide":
        other = super().fork()
        other._cap, other._end, other._spellings = self._cap, self._end, self._spellings
        other._tails = self._tails.copy()
        return other

    def forced_bytes(self) -> bytes:
        rest, closers = self._rest(), self._closers()
        if rest is None or closers is None:
            return super().forced_bytes()
        tokens = self._program.vocabulary.tokens
        return rest if all(tokens[token_id] for token_id in closers) else b""
