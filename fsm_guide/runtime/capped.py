"""The guide that ends a model's thought after a number of tokens.

The automaton reads bytes and cannot count tokens, so this guide narrows the automaton's masks.
"""

import codecs
import re
from typing import Any

from fsm_guide._util.arguments import as_index
from fsm_guide.errors import TokenError
from fsm_guide.runtime.counted import CountingGuide, Rules, character_ends
from fsm_guide.runtime.kernels.records import FORBIDDEN, N_TAKEN, OK
from fsm_guide.tables.program import Compiled
from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary

_LONGEST_CHARACTER = 4
_REST_OF_CHARACTER = b""  # In place of the rest of a marker.


class _Spellings:
    """What the cap needs to know of a vocabulary."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.texts = [token or b"" for token in vocabulary.tokens]
        for name, token_id in vocabulary.special_tokens.items():
            self.texts[token_id] = name.encode(errors="replace")
        self._specials = frozenset(vocabulary.special_tokens.values())
        names = sorted((self.texts[each] for each in self._specials), key=len, reverse=True)
        self.special = re.compile(b"|".join(map(re.escape, filter(None, names))) or b"(?!)")
        self._closers: dict[bytes, frozenset[int]] = {}

    def closers(self, rest: bytes) -> frozenset[int]:
        """Return the tokens that go on with `rest`. A name in it is written as its token."""
        if (found := self._closers.get(rest)) is None:
            name = self.special.search(rest)
            if name and not name.start():
                ids = {i for i in self._specials if self.texts[i] == name[0]}
            else:
                plain = rest[: name.start()] if name else rest
                ids = {
                    i
                    for i, text in enumerate(self.texts)
                    if text and (plain.startswith(text) or (not name and text.startswith(rest)))
                }
            found = self._closers[rest] = frozenset(ids)
        return found


_spellings = per_vocabulary(_Spellings)


class CappedGuide(CountingGuide):
    """Keeps the text's last bytes after each token of the thought, the one that ends it aside."""

    __slots__ = ("_cap", "_end", "_spellings", "_tails")

    def __init__(self, index: Compiled, cap: int, end: str, rules: Rules) -> None:
        super().__init__(index, rules)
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
        if (name := self._spellings.special.match(end)) and written < name.end():
            written = 0  # Servers look for the token, so it is used whatever came before.
        decoder = codecs.getincrementaldecoder("utf-8")("ignore")
        decoder.decode(tail)
        return _REST_OF_CHARACTER if decoder.getstate()[0] and not written else end[written:]

    def _closers(self) -> frozenset[int] | None:
        if (rest := self._rest()) is None:
            return super()._closers()
        if rest == _REST_OF_CHARACTER:  # Where no token ends just that, the model may choose.
            return character_ends(self._program.vocabulary) or None
        return self._spellings.closers(rest) or None

    def advance(self, token_id: int) -> None:
        if status := self._try(token_id):
            if status == FORBIDDEN and self._rest() is not None:
                raise TokenError(
                    f"token {token_id} is not allowed: the thought has had its {self._cap} "
                    f"tokens, so {self._end.decode()} must come now."
                )
            self._refuse(token_id, status)

    def _try(self, token_id: Any) -> int:
        if self._now(N_TAKEN) >= len(self._tails):
            return super()._try(token_id)
        if status := super()._try(token_id):
            return status
        if self._end not in (tail := self._tails[-1] + self._spellings.texts[as_index(token_id)]):
            self._tails.append(tail[-len(self._end) - _LONGEST_CHARACTER :])
        return OK

    def rollback(self, n: int = 1) -> None:
        super().rollback(n)
        del self._tails[self._now(N_TAKEN) + 1 :]

    def fork(self) -> Any:
        other: CappedGuide = super().fork()
        other._cap, other._end, other._spellings = self._cap, self._end, self._spellings
        other._tails = self._tails.copy()
        return other

    def forced_bytes(self) -> bytes:
        rest, closers = self._rest(), self._closers()
        if rest is None or closers is None:
            return super().forced_bytes()
        tokens = self._program.vocabulary.tokens
        if name := self._spellings.special.search(rest):
            return rest[: name.start()]
        return rest if all(tokens[token_id] for token_id in closers) else b""
