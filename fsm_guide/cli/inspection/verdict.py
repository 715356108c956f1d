"""Where and why a constraint rejects a text."""

import itertools
import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import fsm_guide as fg
from fsm_guide.cli.inspection.labels import quoted, runs
from fsm_guide.constraints.base import fields_of
from fsm_guide.runtime.scanner import pointer_at

_MOST_LISTED = 12
_MOST_SHOWN = 80  # Of a text that is quoted.
_LOOSER_OPTIONS: list[tuple[dict[str, Any], str]] = [
    ({"whitespace": "flexible", "max_indent": 1024}, "its whitespace is not the chosen layout"),
    ({"key_order": "any"}, 'its keys are not in the declared order, which key_order="any" allows'),
    ({"extra_keys": True}, "it has a key that the schema does not name, and extra keys are off"),
]


@dataclass(frozen=True, slots=True)
class Rejection:
    at: int  # The first character that is refused, or the text's length if it ends too soon.
    expected: list[str]
    pointer: str | None  # Of the JSON value in which `at` lies.


class TextChecker:
    """Follows texts byte by byte. It compiles the constraint with a token added for every byte."""

    def __init__(
        self, constraint: fg.Constraint, vocabulary: fg.Vocabulary | None, limits: fg.Limits
    ) -> None:
        own = vocabulary or fg.Vocabulary([None], [0])
        self._own, self._limits, self._first_byte = vocabulary, limits, len(own)
        tokens = [*own.tokens, *(bytes([byte]) for byte in range(256))]
        self._specials = {
            name: token_id
            for name, token_id in own.special_tokens.items()
            if name and token_id not in own.eos_token_ids
        }
        self._vocabulary = fg.Vocabulary(
            tokens, own.eos_token_ids, special_tokens=own.special_tokens
        )
        self.index = self._compile(constraint)

    def _compile(self, constraint: fg.Constraint) -> fg.Index:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", fg.FsmGuideWarning)  # The index lists what is narrowed.
            return fg.compile(constraint, self._vocabulary, cache=None, limits=self._limits)

    def rejection(self, text: str) -> Rejection | None:
        """Return where the masks refuse `text`, if they do."""
        guide = self.index.guide()
        at = self._follow(guide, text)
        if at == len(text) and guide.is_accepting:
            return None
        is_json = isinstance(self.index.constraint, fg.JsonSchema)
        pointer = pointer_at(text[:at].encode()) if is_json else None
        return Rejection(at, self._expected(guide), pointer)

    def _follow(self, guide: fg.Guide, text: str) -> int:
        """Return how many characters the guide takes. A special token is written as its name."""
        names = tuple(name for name in self._specials if name in text)
        at = 0
        while at < len(text):
            data = text[at].encode(errors="surrogatepass")
            readings = [([self._specials[n]], len(n)) for n in names if text.startswith(n, at)]
            for token_ids, length in [*readings, ([self._first_byte + b for b in data], 1)]:
                if guide.validate_tokens(token_ids) == len(token_ids):
                    for token_id in token_ids:
                        guide.advance(token_id)
                    at += length
                    break
            else:
                break
        return at

    def _accepts(self, index: fg.Index, text: str) -> bool:
        guide = index.guide()
        return self._follow(guide, text) == len(text) and guide.is_accepting

    def _expected(self, guide: fg.Guide) -> list[str]:
        if forced := guide.forced_bytes()[:_MOST_SHOWN].decode(errors="ignore"):
            return [repr(forced)]
        simple = runs(byte for byte in self._next_bytes(guide) if byte < 0x80)
        expected = [" to ".join(repr(chr(byte)) for byte in ends) for ends in simple]
        others = list(itertools.islice(self._characters(guide.fork(), b""), _MOST_LISTED + 1))
        if len(others) > _MOST_LISTED:
            expected.append("one of many non-ASCII characters")
        else:
            expected += map(quoted, others)
        allowed = (name for name, i in self._specials.items() if guide.validate_tokens([i]))
        expected += (f"the token {name}" for name in itertools.islice(allowed, _MOST_LISTED))
        return expected + ["the end"] * guide.is_accepting

    def _next_bytes(self, guide: fg.Guide) -> list[int]:
        return [byte for byte in range(256) if guide.validate_tokens([self._first_byte + byte])]

    def _characters(self, guide: fg.Guide, begun: bytes) -> Iterator[bytes]:
        """Yield the non-ASCII characters that may come next, and that start with `begun`."""
        if begun.decode(errors="ignore"):
            yield begun
            return
        for byte in self._next_bytes(guide):
            if byte >= 0x80:
                guide.advance(self._first_byte + byte)
                yield from self._characters(guide, begun + bytes([byte]))
                guide.rollback()

    def reason(self, text: str, *, is_rejected: bool) -> str | None:
        """Say what its schema or its tokenizer has against `text`, if anything."""
        constraint = self.index.constraint
        if isinstance(constraint, fg.JsonSchema):
            try:
                constraint.parse(text)
            except fg.ValidationError as error:
                return str(error) if is_rejected else f"{error}. The masks leave this to parse()."
            if is_rejected:
                return f"The value is valid, but {self._misspelling(constraint, text)}."
        if self._own is not None and not is_rejected:
            try:
                self._own.encode(text)
            except fg.VocabularyError as error:
                return f"The text fits the constraint, but {error}."
        return None

    def _misspelling(self, constraint: fg.JsonSchema, text: str) -> str:
        """Find the fewest changes, to the options or the spelling, that let the text through."""
        fields = fields_of(constraint)
        plain = json.dumps(json.loads(text, parse_float=_plain_number), ensure_ascii=False)
        for count in range(len(_LOOSER_OPTIONS) + 1):
            for changes in itertools.combinations(_LOOSER_OPTIONS, count):
                looser = {name: v for options, _ in changes for name, v in options.items()}
                try:
                    index = self._compile(fg.JsonSchema(**fields | looser))
                except fg.ConstraintError:
                    continue
                causes = [cause for _, cause in changes]
                if self._accepts(index, text):
                    return ", and ".join(causes)
                if self._accepts(index, plain):
                    shown = plain if len(plain) <= _MOST_SHOWN else plain[:_MOST_SHOWN] + "..."
                    return ", and ".join([*causes, f"it needs a plainer spelling, as in {shown}"])
        if self.index.narrowed:
            return f"some valid values are left out. {self.index.narrowed[0]}"
        return "this spelling of it is never written"


def _plain_number(spelling: str) -> float:
    number = float(spelling)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
