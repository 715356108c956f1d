"""A model that knows only the masks: it first tries awkward things, and then tries to finish."""

import functools
import json
import random
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

import fsm_guide as fg
from benchmarks.checks.hints import Hints

_POOLS = {
    "any": rb"(?s).+",
    "char": rb"[!-~]",
    "mark": rb"[-_.:/@]",
    "word": rb"[0-9A-Za-z]",
    "punctuation": rb'[][{}",:\s]+',
    "crossing": rb'(?s)(?=..).*["\]}].*',
    "escape": rb"(?s).*\\.*",
    "digit": rb"[0-9]+",
    "number": rb"[-+.eE09]+",
    "space": rb"\s+",
    "odd": rb"(?s).*[\x00-\x1f\x7f-\xff].*",
    "fragment": rb"(?s)[\x80-\xbf].*|.*[\xc0-\xff]",
    "long": rb"(?s).{12,}",
}
_ESCAPES = r"\u0000 \u0041 \u0022 \u005C \n \/ \\ \ud83d\ude00 \ud800 \udc00 \u2028".split()  # noqa: SIM905
_NUMBERS = ["-0", "-0.0", "1e999", "1e-999", "1E+2", "0." + "9" * 30, "9" * 30, "1." + "0" * 30]
_STRING_SYNTAX = re.compile(rb'\\.|"', re.DOTALL)


class TrapError(Exception):
    """A guide left no way on, or its mask and its `advance` disagree."""


class _Pools:
    """Bitmasks of the kinds of token that are worth trying more often than chance would."""

    def __init__(self, vocabulary: fg.Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.masks = {name: self._mask(re.compile(p).fullmatch) for name, p in _POOLS.items()}
        self.byte_ids = {token: i for i, token in enumerate(vocabulary.tokens) if token}

    def _mask(self, test: Callable[[bytes], object]) -> NDArray[np.int32]:
        chosen = [bool(token and test(token)) for token in self.vocabulary.tokens]
        chosen += [False] * (-len(chosen) % 32)
        return np.packbits(chosen, bitorder="little").view(np.int32)


_pools = functools.lru_cache(maxsize=4)(_Pools)


class Walk:
    """One output. Each method that takes a token returns whether the mask allowed one."""

    def __init__(self, guide: fg.Guide, hints: Hints, rng: random.Random) -> None:
        self.guide, self.hints, self.rng = guide, hints, rng
        self.pools = pools = _pools(guide.index.vocabulary)
        self.text = bytearray()
        self.n_tokens = 0
        self._eos = pools.vocabulary.eos_token_ids[0]
        self._bitmask = fg.allocate_bitmask(1, len(pools.vocabulary))
        self._words = self._bitmask[0].data
        self._scanned, self._in_string = 0, False
        self._look()

    def follow(self, tokens: Sequence[int]) -> bool:
        return all(map(self._take, tokens))

    def explore(self, n_tokens: int) -> None:
        """Take about `n_tokens` more, and end only where nothing else is allowed."""
        rng, names, goal = self.rng, list(_POOLS), self.n_tokens + n_tokens
        while self.n_tokens < goal and not self.guide.is_finished:
            self._probe()
            before, roll, pool = self.n_tokens, rng.random(), rng.choice(names)
            if roll < 0.3:
                self._write(self._phrase())
            elif roll < 0.5:
                self._draw(rng.choice(["punctuation", "crossing"]))
            else:  # Now and then a long run, to reach the bounds on lengths, digits and indents.
                all(self._draw(pool) for _ in range(1 if roll < 0.97 else 70))
            if self.n_tokens == before and not (self._draw("char") or self._draw("any")):
                self._take(self._eos)

    def finish(self, n_tokens: int) -> None:
        """Close whatever is open, or give up after about `n_tokens` more."""
        goal = self.n_tokens + n_tokens
        while self.n_tokens < goal and not self.guide.is_finished:
            any(self._ways_out())

    def _ways_out(self) -> Iterator[bool]:
        rng, before = self.rng, self.n_tokens
        yield self._take(self._eos)
        if self._is_in_string():
            opened = self.text.endswith(b'"')
            is_key = opened and self.text[-80:-1].rstrip().endswith((b"{", b","))
            for _ in range(8 * is_key):  # Where any key may come, chance finds no required one.
                name = self._encode(json.dumps(rng.choice(self.hints.required))[1:])
                yield self.guide.validate_tokens(name) == len(name) and self.follow(name)
            yield (not is_key or rng.random() < 0.2) and self._take_byte(b'"')
            if rng.random() < 0.1:
                self._write(json.dumps(rng.choice(self.hints.words))[1:-1])
            yield self.n_tokens > before or self._draw("mark" if rng.random() < 0.2 else "word")
        else:
            yield from map(self._take_byte, (b"}", b"]", b",", b":"))
        yield self._draw("char") or self._draw("any")

    def _phrase(self) -> str:
        rng, hints = self.rng, self.hints
        if not self._is_in_string():
            number = str(rng.choice(hints.numbers)) + rng.choice(["", "", "0" * 20 + "1", "e0"])
            return rng.choice([number, rng.choice(_NUMBERS), '"', '"', ", ", "{", "["])
        if not self.text.endswith(b'"') or rng.random() < 0.1:
            return rng.choice([*_ESCAPES, '"', '"', '"'])
        word = json.dumps(rng.choice(rng.choice([hints.names, hints.words])))[1:]
        if word[0].isalpha() and rng.random() < 0.3:  # The same name, in another spelling.
            return f"\\u{ord(word[0]):04x}{word[1:]}"
        return word

    def _is_in_string(self) -> bool:
        for found in _STRING_SYNTAX.finditer(bytes(self.text), self._scanned):
            self._in_string ^= found[0] == b'"'
            self._scanned = found.end()
        return self._in_string

    def _encode(self, text: str) -> list[int]:
        return self.pools.vocabulary.encode(text)

    def _write(self, text: str) -> bool:
        return self.follow(self._encode(text))

    def _take_byte(self, byte: bytes) -> bool:
        return byte in self.pools.byte_ids and self._take(self.pools.byte_ids[byte])

    def _pick(self, mask: NDArray[np.int32]) -> int | None:
        if not len(places := mask.astype(bool).nonzero()[0]):
            return None
        # Few words are weighed by their bits, or a lone token would be as likely as 32.
        chosen = places.tolist() if len(places) < 8 else [int(self.rng.choice(places))]
        words = [(32 * place, int(mask[place])) for place in chosen]
        return self.rng.choice([at + i for at, word in words for i in range(32) if word >> i & 1])

    def _draw(self, pool: str) -> bool:
        token = self._pick(self._bitmask[0] & self.pools.masks[pool])
        return token is not None and self._take(token)

    def _probe(self) -> None:
        """Check that a token which the mask forbids is refused."""
        token = self._pick(~self._bitmask[0] & self.pools.masks[self.rng.choice(list(_POOLS))])
        if token is not None and self.guide.validate_tokens([token]):
            raise TrapError(f"the mask forbids {self._name(token)}, but the guide takes it")

    def _take(self, token: int) -> bool:
        if self.guide.is_finished or not self._words[token >> 5] >> (token & 31) & 1:
            return False
        try:
            self.guide.advance(token)
        except fg.TokenError:
            raise TrapError(f"the mask allows {self._name(token)}, but not the guide") from None
        self.text += self.pools.vocabulary.tokens[token] or b""
        self.n_tokens += 1
        self._look()
        return True

    def _look(self) -> None:
        self.guide.fill_bitmask(self._bitmask, 0)
        if not self._bitmask.any():
            raise TrapError("the mask is empty")

    def _name(self, token: int) -> str:
        return f"token {token} ({self.pools.vocabulary.tokens[token]!r})"
