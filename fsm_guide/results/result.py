"""The outcome of one constrained generation."""

import codecs
import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from fsm_guide.chat.output.parts import Parts
from fsm_guide.chat.reasoning import Reasoning
from fsm_guide.chat.tools import ToolCalls, callable_in
from fsm_guide.constraints.base import Constraint, data_of
from fsm_guide.constraints.json_schema import JsonSchema, documents_of
from fsm_guide.constraints.text import Substring
from fsm_guide.errors import FsmGuideError, TruncatedError, UsageError, ValidationError
from fsm_guide.results.attribution import Attribution, attribute, pointers_at
from fsm_guide.runtime.guide import Guide
from fsm_guide.storage.kinds import from_data
from fsm_guide.vocabulary.vocabulary import Vocabulary

DEFAULT_THRESHOLD = 0.5
_MOST_QUOTED = 2000  # Characters of an output, in an error.


class Observation(NamedTuple):
    """What one mask did to the model's probabilities."""

    kept: float
    wanted_id: int | None  # The likeliest token that it forbade, if any had a chance.
    logprob: float | None = None  # Of the token that was taken, before the mask,
    masked_logprob: float | None = None  # and after the mask and the temperature.


@dataclass(frozen=True, slots=True)
class Passes:
    """The forward passes that wrote an output."""

    count: int
    drafted: int  # The guessed tokens that they checked,
    accepted: int  # and those of them that the model then took.


class Refused(NamedTuple):
    """An invalid output, and what the validator has against it."""

    text: str
    reason: str


@dataclass(frozen=True, slots=True)
class Token:
    """One token of an output. `kept` and `logprob` are None where they were not recorded."""

    id: int
    text: str  # The characters that it completes.
    kept: float | None
    wanted: str | None  # The likeliest token that the mask forbade here.
    counts: bool  # Whether some field's `kept` covers it.
    logprob: float | None = None  # The unmasked model's.
    masked_logprob: float | None = None  # Among the allowed tokens, at the temperature.


@dataclass(frozen=True, slots=True)
class Field:
    """A scalar or an array in JSON, a tool's name, or a text that is no JSON."""

    pointer: str
    text: str  # As it is spelt, with any quotes.
    kept: float | None  # The lowest over its tokens; None if nothing was recorded.
    flagged: bool  # Whether a token of its own, not a member's, kept less than the threshold.
    wanted: str | None  # If flagged: the likeliest forbidden token where it was first overruled.
    budget_shaped: bool
    logprob: float | None = None  # The sum over the tokens that spell it.


class _Fields(dict[str, Field]):
    """Where no field is the root, "" still looks up the whole output."""

    whole: Field

    def __missing__(self, pointer: str) -> Field:
        if pointer != "":
            raise KeyError(pointer)
        return self.whole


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
        prompt: str | None = None,
        prompt_ids: Sequence[int] = (),
        passes: Passes | None = None,
    ) -> None:
        """Judge the tokens that `guide` took. `fault` is why the next one could not be taken.

        `prompt` is all that the model read first. It may be private, so no log or error shows it.
        """
        self.prompt = prompt
        self.prompt_ids = tuple(prompt_ids)
        self.passes = passes
        self.constraint = guide.index.constraint
        self.token_ids = tuple(guide.tokens)
        self.free_text = free_text
        self._vocabulary = guide.index.vocabulary
        self._observations = observations
        self._threshold = threshold
        self._shaped = frozenset(guide.budget_shaped)
        self._has_ended = guide.is_finished
        self._pieces = spell(self._vocabulary, self.token_ids)
        self._text = b"".join(self._pieces).decode(errors="replace")
        self._reason = fault

        self.error: FsmGuideError | None = None
        if fault is None and not guide.is_finished:  # Without EOS, "12" may be a part of "125".
            last = self._parts.found[-1] if self._parts.found else None
            pointer = last.pointer + last.scanner.pointer if last and last.scanner else None
            place = f", in #{pointer}" if pointer else ""
            message = f"The output was cut off after {len(self.token_ids)} tokens{place}. {advice}."
            self.error = TruncatedError(message, self._text, pointer)
        elif fault is None:
            try:
                self._value = _parse(self.constraint, self._text)
            except ValidationError as error:
                self._reason = str(error)
            except FsmGuideError as error:
                self.error = error
        if self._reason is not None:
            shown = self._text[:_MOST_QUOTED] + "..." * (len(self._text) > _MOST_QUOTED)
            self.error = ValidationError(f"{self._reason}\nThe output was: {shown}")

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
        fields = _Fields({p: self._field(p, a) for p, a in self._attributions.items()})
        whole = Attribution(self._text.encode(), range(len(self._pieces)), [], list(self._counted))
        fields.whole = self._field("", whole)
        return MappingProxyType(fields)

    @functools.cached_property
    def spans(self) -> Mapping[str, list[tuple[int, int]]]:
        """For each quote, by JSON Pointer: the start and the end of its places in its document."""
        self.raise_for_status()
        return MappingProxyType(_spans(self.constraint, self._text))

    @functools.cached_property
    def budget_shaped(self) -> tuple[str, ...]:
        """The pointers at which the token budget forbade something, objects' included."""
        return pointers_at(self._parts, self._pieces, self._shaped) if self._shaped else ()

    @property
    def flagged(self) -> tuple[str, ...]:
        """The pointers at which the constraint overruled the model, or the budget shaped it."""
        overruled = (pointer for pointer, field in self.fields.items() if field.flagged)
        return tuple(dict.fromkeys((*overruled, *self.budget_shaped)))

    @functools.cached_property
    def tokens(self) -> tuple[Token, ...]:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        tokens = []
        for position, (token_id, piece) in enumerate(
            zip(self.token_ids, self._pieces, strict=True)
        ):
            kept, wanted_id, logprob, masked = self._observed(position) or (None,) * 4
            wanted = _name(self._vocabulary, wanted_id)
            text, counts = decoder.decode(piece), position in self._counted
            tokens.append(Token(token_id, text, kept, wanted, counts, logprob, masked))
        return tuple(tokens)

    def __repr__(self) -> str:
        shown = self._text if len(self._text) < 80 else self._text[:77] + "..."
        flagged = f", flagged {list(self.flagged)}" if self.flagged else ""
        return f"<Result {self.status}: {shown!r}{flagged}>"

    @functools.cached_property
    def _parts(self) -> Parts:
        parts = Parts(self.constraint)
        parts.feed(b"".join(self._pieces), has_ended=self._has_ended)
        parts.stop_following()
        return parts

    @functools.cached_property
    def _counted(self) -> set[int]:
        return {position for each in self._attributions.values() for position in each.positions}

    @functools.cached_property
    def _attributions(self) -> dict[str, Attribution]:
        observations = map(self._observed, range(len(self.token_ids)))
        wanted = [_bytes(self._vocabulary, seen and seen.wanted_id) for seen in observations]
        return attribute(self._parts, self._pieces, wanted)

    def _observed(self, position: int) -> Observation | None:
        return None if self._observations is None else self._observations[position]

    def _field(self, pointer: str, attribution: Attribution) -> Field:
        text = attribution.text.decode(errors="replace")
        shaped = pointer in self.budget_shaped
        if self._observations is None:
            return Field(pointer, text, None, False, None, shaped)
        own = self._observed_at(sorted(attribution.positions))
        kept = min((seen.kept for seen in own + self._observed_at(attribution.inner)), default=1.0)
        # Once it has been overruled, a model's wishes are about a text that it did not choose.
        wishes = [seen.wanted_id for seen in own if seen.kept < self._threshold]
        wanted = _name(self._vocabulary, wishes[0] if wishes else None)
        spelling = self._observed_at(attribution.spelling)
        logprobs = [seen.logprob for seen in spelling if seen.logprob is not None]
        logprob = sum(logprobs) if len(logprobs) == len(attribution.spelling) else None
        return Field(pointer, text, kept, bool(wishes), wanted, shaped, logprob)

    def _observed_at(self, positions: Iterable[int]) -> list[Observation]:
        return list(filter(None, map(self._observed, positions)))


def refusal_of(result: Result) -> Refused | None:
    """Return an invalid result's text and the validator's message; of any other, None."""
    return None if result._reason is None else Refused(result._text, result._reason)


def tools_called(result: Result) -> list[str]:
    """Return the name in each call that was begun."""
    return [part.name for part in result._parts.found if part.name is not None]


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


def _spans(constraint: Constraint, text: str) -> dict[str, list[tuple[int, int]]]:
    if isinstance(constraint, Reasoning):
        return _spans(constraint.answer, constraint.split(text)[1])
    if isinstance(constraint, JsonSchema):
        from fsm_guide.schema.validate import quote_spans

        return quote_spans(*documents_of(constraint)[:2], text)
    if not isinstance(constraint, ToolCalls):
        return {"": constraint.spans(text)} if isinstance(constraint, Substring) else {}
    message = constraint.parse(text)
    schemas = {tool[tool["type"]]["name"]: schema for tool, schema in callable_in(constraint)}
    parts: dict[str, tuple[Constraint, str]] = {
        f"/tool_calls/{n}/function/arguments": (schemas[body["name"]], body["arguments"])
        for n, call in enumerate(message.get("tool_calls", ()))
        if (body := call.get("function"))
    }
    if "tool_calls" not in message and (answer := data_of(constraint)["answer"]):
        parts["/content"] = from_data(answer), message["content"]
    return {at + inner: each for at in parts for inner, each in _spans(*parts[at]).items()}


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
