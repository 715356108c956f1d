"""The outcome of one constrained generation."""

import codecs
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from fsm_guide.constraints.base import Constraint
from fsm_guide.constraints.chat.reasoning import Reasoning
from fsm_guide.constraints.chat.tools import ToolCalls
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.errors import FsmGuideError, TruncatedError, UsageError, ValidationError
from fsm_guide.results.attribution import (
    Attribution,
    attribute_json,
    attribute_text,
    pointers_under,
)
from fsm_guide.runtime.guide import Guide
from fsm_guide.runtime.scanner import pointer_at
from fsm_guide.vocabulary.vocabulary import Vocabulary

DEFAULT_THRESHOLD = 0.5


class Observation(NamedTuple):
    """What one mask did to the model's probabilities."""

    kept: float
    wanted_id: int | None  # The likeliest token that it forbade, if any had a chance.


@dataclass(frozen=True, slots=True)
class Token:
    """One token of an output. `kept` is None where it was not recorded."""

    id: int
    text: str  # The characters that it completes.
    kept: float | None
    wanted: str | None  # The likeliest token that the mask forbade here.
    counts: bool  # Whether some field's `kept` covers it.


@dataclass(frozen=True, slots=True)
class Field:
    """A scalar or an array of a JSON output, or the whole of any other output."""

    pointer: str
    text: str  # As it is spelt, with any quotes.
    kept: float | None  # The lowest over its tokens; None if nothing was recorded.
    flagged: bool  # Whether `kept` is under the threshold.
    wanted: str | None  # If flagged: the likeliest forbidden token where it was first overruled.
    budget_shaped: bool


class Result:
    """One output. Only a complete one has `text` and `value`; on others, both raise `error`."""

    def __init__(
        self,
        guide: Guide,
        observations: Sequence[Observation | None] | None = None,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        advice: str = "Raise max_new_tokens, bound the constraint's lengths, or set max_tokens",
        fault: str | None = None,
        free_text: str | None = None,
    ) -> None:
        """Judge the tokens that `guide` took. `fault` is why the next one could not be taken."""
        self.constraint = guide.index.constraint
        self.token_ids = tuple(guide.tokens)
        self.free_text = free_text
        self._vocabulary = guide.index.vocabulary
        self._observations = observations
        self._threshold = threshold
        self._shaped = frozenset(guide.budget_shaped)
        self._is_json = isinstance(self.constraint, JsonSchema)
        self._pieces = spell(self._vocabulary, self.token_ids)
        data = b"".join(self._pieces)
        self._text = data.decode(errors="replace")

        self.error: FsmGuideError | None = None
        if fault is not None:
            self.error = ValidationError(fault)
        elif not guide.is_finished:  # Without EOS, even a text that fits may be "12" of "125".
            pointer = pointer_at(data) if self._is_json else None
            place = f", in #{pointer}" if pointer else ""
            message = f"The output was cut off after {len(self.token_ids)} tokens{place}. {advice}."
            self.error = TruncatedError(message, self._text, pointer)
        else:
            try:
                self._value = _parse(self.constraint, self._text)
            except FsmGuideError as error:
                self.error = error

    @property
    def status(self) -> Literal["complete", "truncated", "invalid"]:
        """An output is invalid if it fails a deferred keyword or a Python type's validator."""
        if self.error is None:
            return "complete"
        return "truncated" if isinstance(self.error, TruncatedError) else "invalid"

    @property
    def text(self) -> str:
        self.raise_for_status()
        return self._text

    @property
    def value(self) -> Any:
        """Validated JSON, of the schema's Python type if any; a message of tool calls; or text."""
        self.raise_for_status()
        return self._value

    def raise_for_status(self) -> None:
        if self.error is not None:
            raise self.error

    @functools.cached_property
    def fields(self) -> Mapping[str, Field]:
        """The fields that were begun, by JSON Pointer."""
        return MappingProxyType({p: self._field(p, a) for p, a in self._attributions.items()})

    @functools.cached_property
    def budget_shaped(self) -> tuple[str, ...]:
        """The pointers at which the token budget forbade something, objects' included."""
        if not self._shaped:
            return ()
        return pointers_under(self._pieces, self._shaped) if self._is_json else ("",)

    @property
    def flagged(self) -> tuple[str, ...]:
        """The pointers at which the constraint overruled the model, or the budget shaped it."""
        overruled = (pointer for pointer, field in self.fields.items() if field.flagged)
        return tuple(dict.fromkeys((*overruled, *self.budget_shaped)))

    @functools.cached_property
    def tokens(self) -> tuple[Token, ...]:
        counted = {position for a in self._attributions.values() for position in a.positions}
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        tokens = []
        for position, (token_id, piece) in enumerate(
            zip(self.token_ids, self._pieces, strict=True)
        ):
            kept, wanted_id = self._observed(position) or (None, None)
            wanted = _name(self._vocabulary, wanted_id)
            tokens.append(Token(token_id, decoder.decode(piece), kept, wanted, position in counted))
        return tuple(tokens)

    def __repr__(self) -> str:
        shown = self._text if len(self._text) < 80 else self._text[:77] + "..."
        flagged = f", flagged {list(self.flagged)}" if self.flagged else ""
        return f"<Result {self.status}: {shown!r}{flagged}>"

    @functools.cached_property
    def _attributions(self) -> dict[str, Attribution]:
        observations = map(self._observed, range(len(self.token_ids)))
        wanted = [_bytes(self._vocabulary, seen and seen.wanted_id) for seen in observations]
        return (attribute_json if self._is_json else attribute_text)(self._pieces, wanted)

    def _observed(self, position: int) -> Observation | None:
        return None if self._observations is None else self._observations[position]

    def _field(self, pointer: str, attribution: Attribution) -> Field:
        text = attribution.text.decode(errors="replace")
        shaped = pointer in self.budget_shaped
        if self._observations is None:
            return Field(pointer, text, None, False, None, shaped)
        observations = list(filter(None, map(self._observed, sorted(attribution.positions))))
        kept = min((seen.kept for seen in observations), default=1.0)
        # Once it has been overruled, a model's wishes are about a text that it did not choose.
        wishes = (seen.wanted_id for seen in observations if seen.kept < self._threshold)
        wanted = _name(self._vocabulary, next(wishes, None))
        return Field(pointer, text, kept, kept < self._threshold, wanted, shaped)


def checked_threshold(threshold: Any) -> float:
    if isinstance(threshold, bool) or not (
        isinstance(threshold, int | float) and 0 <= threshold <= 1
    ):
        raise UsageError(f"threshold is {threshold!r}, but must be a number from 0 to 1")
    return float(threshold)


def spell(vocabulary: Vocabulary, token_ids: Sequence[int]) -> list[bytes]:
    """Return what each token adds to an output. A special token but EOS adds its name."""
    pieces = [
        vocabulary.tokens[token_id] or _marker(vocabulary, token_id) for token_id in token_ids
    ]
    if pieces and vocabulary.strips_leading_space:
        pieces[0] = pieces[0].removeprefix(b" ")
    return pieces


def _marker(vocabulary: Vocabulary, token_id: int) -> bytes:
    is_eos = token_id in vocabulary.eos_token_ids
    return b"" if is_eos else (_name(vocabulary, token_id) or "").encode()


def _parse(constraint: Constraint, text: str) -> Any:
    if isinstance(constraint, Reasoning):
        return _parse(constraint.answer, constraint.split(text)[1])
    return constraint.parse(text) if isinstance(constraint, JsonSchema | ToolCalls) else text


def _bytes(vocabulary: Vocabulary, token_id: int | None) -> bytes:
    if token_id is None or token_id >= len(vocabulary):  # Logits may outnumber the tokens.
        return b""
    return vocabulary.tokens[token_id] or b""


def _name(vocabulary: Vocabulary, token_id: int | None) -> str | None:
    if token_id is None:
        return None
    if data := _bytes(vocabulary, token_id):
        return data.decode(errors="backslashreplace")
    names = (name for name, named in vocabulary.special_tokens.items() if named == token_id)
    return next(names, "<EOS>" if token_id in vocabulary.eos_token_ids else f"<token {token_id}>")
