"""Free thought, and then a constrained answer."""

from typing import Any

from fsm_guide.chat.markers import Markers
from fsm_guide.chat.output.text import Output, text_of
from fsm_guide.constraints.base import Constraint, Context, build_states, data_of
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.errors import ConstraintError, UsageError, ValidationError
from fsm_guide.tables.layout import CALL, EXIT, JUMP
from fsm_guide.vocabulary.vocabulary import Vocabulary

_GAP = "\n "  # What may stand between the end marker and the answer,
_LONGEST_GAP = 2  # and how much of it.


class Reasoning(Constraint):
    """Any text up to the marker `end`, and then the `answer`.

    The text may start with `begin` or not, so the chat template may have opened the block or
    not. After `max_tokens` tokens of thought, only the end marker is allowed.
    """

    _kind = "reasoning"

    def __init__(
        self,
        answer: Any,
        *,
        begin: str = "<think>",
        end: str = "</think>",
        max_tokens: int | None = None,
    ) -> None:
        if not isinstance(begin, str) or not isinstance(end, str) or not end or end in begin:
            raise UsageError(
                f"begin and end are {begin!r} and {end!r}, but must be strings, and end must be "
                "neither empty nor a part of begin"
            )
        if max_tokens is not None and (type(max_tokens) is not int or max_tokens < 0):
            raise UsageError(f"max_tokens is {max_tokens!r}, but must be None or an integer from 0")
        self._answer = check_answer(answer)
        self._begin, self._end, self._max_tokens = begin, end, max_tokens

    @property
    def answer(self) -> Constraint:
        return self._answer

    def _fields(self) -> dict[str, Any]:
        markers = {"begin": self._begin, "end": self._end}
        return {"answer": data_of(self._answer), **markers, "max_tokens": self._max_tokens}

    def _build(self, context: Context, module: int, then: int) -> int:
        builder = context.builder
        gap = answer = build_states(self._answer, context, module, then)
        for _ in range(_LONGEST_GAP):
            shorter, gap = gap, builder.action(module, JUMP, answer)
            for blank in _GAP.encode():
                builder.edge(gap, blank, blank, shorter)
        return builder.action(module, CALL, self._thought(context), gap)

    def _thought(self, context: Context) -> int:
        """Return the entry of a module that takes the thought and its end marker."""
        builder, module, ends = context.builder, context.builder.module(), [self._end]
        markers, end = Markers(context, module), builder.state(module, EXIT)
        if self._max_tokens == 0:
            return builder.text(module, markers.rest_of(self._end, 0), end)
        entry = markers.free_text(0, ends, ends, lambda _: [end], self._max_tokens or 0)
        # As text, `begin` is a part of the thought already.
        tokens = [builder.text(module, each, entry) for each in markers.spellings(self._begin)[1:]]
        return builder.either(module, [entry, *tokens])

    def split(self, output: Output, vocabulary: Vocabulary | None = None) -> tuple[str, str]:
        """Return the thought and the answer's text, without the markers and the blanks at them.

        `output` is token ids with their `vocabulary`, or a text that still holds the names of
        special tokens. If the thought never ends, raise `ValidationError`.
        """
        thought, end, answer = text_of(output, vocabulary).partition(self._end)
        if not end:
            raise ValidationError(f"the output has no {self._end}, so it has no answer")
        gap = answer[:_LONGEST_GAP]
        answer = gap.lstrip(_GAP) + answer[len(gap) :]
        return thought.lstrip().removeprefix(self._begin).strip(), answer


def check_answer(answer: object) -> Constraint:
    """Return `answer` as a part of another constraint. A schema or a type stands for its JSON."""
    if not isinstance(answer, Constraint):
        try:
            answer = JsonSchema(answer)
        except ConstraintError as error:
            raise UsageError(
                f"answer must be a Constraint, a schema or a Python type, but {error.message}"
            ) from None
    return answer
