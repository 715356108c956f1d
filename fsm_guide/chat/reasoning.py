"""Free thought, and then a constrained answer."""

import re
from typing import Any

from fsm_guide.chat.call_states import blanks
from fsm_guide.chat.framing import BLANKS, MOST_BLANKS
from fsm_guide.chat.markers import Markers
from fsm_guide.chat.options import Default, check_answer
from fsm_guide.chat.output.text import Output, text_of
from fsm_guide.chat.tools import ToolCalls
from fsm_guide.constraints.base import Constraint, Context, build_states, data_of
from fsm_guide.errors import UsageError, ValidationError
from fsm_guide.tables.layout import CALL, EXIT
from fsm_guide.vocabulary.vocabulary import Vocabulary

_BEGIN, _END = Default("<think>"), Default("</think>")


class Reasoning(Constraint):
    """Any text up to the marker `end`, and then the `answer`.

    The text may start with `begin` or not, so the chat template may have opened the block or
    not. An `optional` thought does start with `begin`, and the answer may come without it. After
    `max_tokens` tokens of thought, only the end marker is allowed. If the answer is `ToolCalls`,
    the start of a call ends the thought too.

    Left out, the markers are `<think>` and `</think>`, but `generate` takes the chat template's.
    """

    _kind = "reasoning"

    def __init__(
        self,
        answer: Any,
        *,
        begin: str = _BEGIN,
        end: str = _END,
        max_tokens: int | None = None,
        optional: bool = False,
    ) -> None:
        self._has_markers = begin is not _BEGIN or end is not _END
        if not isinstance(optional, bool) or (optional and not begin):
            raise UsageError(f"optional is {optional!r}, but must be False, or True with a begin")
        if not isinstance(begin, str) or not isinstance(end, str) or not end or end in begin:
            raise UsageError(
                f"begin and end are {begin!r} and {end!r}, but must be strings, and end must be "
                "neither empty nor a part of begin"
            )
        if max_tokens is not None and (type(max_tokens) is not int or max_tokens < 0):
            raise UsageError(f"max_tokens is {max_tokens!r}, but must be None or an integer from 0")
        self._answer, self._optional = check_answer(answer), optional
        self._begin, self._end, self._max_tokens = begin, end, max_tokens

    @property
    def answer(self) -> Constraint:
        return self._answer

    def _fields(self) -> dict[str, Any]:
        fields = {"answer": data_of(self._answer), "begin": self._begin, "end": self._end}
        optional = {"optional": True} if self._optional else {}
        return {**fields, "max_tokens": self._max_tokens, **optional}

    @property
    def _call_markers(self) -> tuple[str, ...]:
        answer = self._answer
        return answer._framing.markers if isinstance(answer, ToolCalls) else ()

    def _build(self, context: Context, module: int, then: int) -> int:
        builder = context.builder
        if isinstance(self._answer, ToolCalls) and self._call_markers:
            answer, calls = self._answer._turn(context, module, then)
            thought = self._thought(context, module, blanks(context, module, answer), calls)
        else:  # In a module of its own, the count of its tokens starts anew.
            answer, inner = build_states(self._answer, context, module, then), builder.module()
            entry = self._thought(context, inner, builder.state(inner, EXIT), 0)
            thought = builder.action(module, CALL, entry, blanks(context, module, answer))
        return builder.either(module, [thought, answer * self._optional])

    def _thought(self, context: Context, module: int, then: int, calls: int) -> int:
        """Return a state that takes the thought and its end marker, or goes on as `calls`."""
        builder, markers, ends = context.builder, Markers(context, module), [self._end]
        if self._max_tokens == 0:
            entry = builder.text(module, markers.rest_of(self._end, 0), then)
        else:
            triggers = [*ends, *self._call_markers]
            entry = markers.free_text(
                calls, triggers, ends, lambda _: [then], self._max_tokens or 0
            )
        if self._optional:
            return blanks(context, module, markers.text(self._begin, entry))
        # As text, `begin` is a part of the thought already.
        tokens = markers.spellings(self._begin)[1:] if self._max_tokens != 0 else []
        opened = [blanks(context, module, builder.text(module, each, entry)) for each in tokens]
        return builder.either(module, [entry, *opened])

    def split(self, output: Output, vocabulary: Vocabulary | None = None) -> tuple[str, str]:
        """Return the thought and the answer's text, without the markers and the blanks at them.

        `output` is token ids with their `vocabulary`, or a text that still holds the names of
        special tokens. If the thought never ends, raise `ValidationError`.
        """
        text = text_of(output, vocabulary)
        end = re.search("|".join(map(re.escape, (self._end, *self._call_markers))), text)
        if self._optional and not (end and text.lstrip(BLANKS).startswith(self._begin)):
            return "", text
        if not end:
            raise ValidationError(f"the output has no {self._end}, so it has no answer")
        answer = text[end.end() if end[0] == self._end else end.start() :]
        answer = answer[:MOST_BLANKS].lstrip(BLANKS) + answer[MOST_BLANKS:]
        return text[: end.start()].lstrip().removeprefix(self._begin).strip(), answer
