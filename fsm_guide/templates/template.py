"""What a chat template says about its model's output."""

import functools
import json
import re
import warnings
from collections.abc import Mapping
from typing import Any

from fsm_guide.chat.fitting import (
    has_free_text,
    has_thoughts,
    lacks_format,
    thinking_of,
    with_format,
)
from fsm_guide.chat.reasoning import Reasoning
from fsm_guide.chat.tags import StructuralTag
from fsm_guide.chat.tool_formats import ToolFormat, format_data
from fsm_guide.chat.tools import ToolCalls
from fsm_guide.constraints.base import Constraint, check_constraint, source_of
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.errors import FsmGuideWarning, UsageError
from fsm_guide.templates.reading import Reading
from fsm_guide.templates.texts import MARKER

_TAIL = 500  # The characters of a prompt in which the markers at its end are looked for.
_ADVICE = 'Name the format, as in format="hermes", or describe it with a ToolFormat.'

_reading = functools.lru_cache(maxsize=32)(Reading)


class ChatTemplate:
    """Reads from a tokenizer's chat template how its model writes tool calls and thoughts.

    The template's text will do in place of a tokenizer. The keyword arguments are variables of the
    template, such as `enable_thinking=False`. A template is read once, and then remembered.

        template = ChatTemplate(tokenizer)
        constraint = template.adapt(Reasoning(ToolCalls(tools)), prompt_text)
    """

    def __init__(self, tokenizer: Any, /, **variables: Any) -> None:
        source = getattr(tokenizer, "chat_template", tokenizer)
        chosen = variables.pop("chat_template", None)  # As in transformers, a name or a text.
        if isinstance(source, Mapping):  # Some tokenizers have several, by name.
            source = source.get(chosen or "tool_use") or chosen or source.get("default")
        else:
            source = chosen or source
        if not isinstance(source, str):
            raise UsageError(
                f"the {type(tokenizer).__name__} has no chat template. Pass the template's text, "
                'or name the format, as in format="hermes".'
            )
        tokens = {
            name: str(getattr(tokenizer, name, None) or f"<{name}>")
            for name in ("bos_token", "eos_token")
        }
        self._reading = _reading(source, json.dumps(tokens | variables, default=str))

    @property
    def tool_format(self) -> ToolFormat:
        """The format of its calls. Raises `UsageError` unless one takes all that it renders."""
        reading = self._reading
        if reading.tool_format:
            return reading.tool_format
        if reading.call:
            raise UsageError(
                f"no format was found for all of the chat template's calls, such as "
                f"{reading.call!r:.600}. {_ADVICE}"
            )
        error = reading.renders["string"].error
        problem = f"fails on a tool call ({error})" if error else "shows no tool calls"
        raise UsageError(f"the chat template {problem}. {_ADVICE}")

    @property
    def thought_markers(self) -> tuple[str, str] | None:
        """The texts that begin and end a thought; None if the template knows no thoughts."""
        thought = self._reading.turns.thought
        return thought and (thought.begin, thought.end)

    def adapt(self, constraint: Constraint, prompt: str | None = None) -> Constraint:
        """Return the constraint for what this model writes after `prompt`, which is rendered text.

        A `ToolCalls` without a format gets the template's, and a `Reasoning` without markers too.
        If the prompt has closed the thought, only the answer is left. If it has not opened one,
        the thought is optional. A `ToolCalls` with free text may start with a thought as well.
        """
        check_constraint(constraint, "constraint")
        given = thinking_of(constraint) if isinstance(constraint, Reasoning) else None
        answer = constraint.answer if isinstance(constraint, Reasoning) else constraint
        if isinstance(answer, ToolCalls) and lacks_format(answer) and self._reading.tool_format:
            answer = with_format(answer, self._reading.tool_format)
        own_markers = given.markers if given and given.has_own_markers else None
        cap, optional = (given.max_tokens, given.optional) if given else (None, False)
        if not (markers := own_markers or self.thought_markers):
            return Reasoning(answer, max_tokens=cap, optional=optional) if given else answer
        (begin, end), text = markers, self._prompt(prompt)
        is_opened, thinks = bool(begin) and text.endswith(begin.strip()), has_thoughts(answer)
        if (
            self._has_closed(text, begin, end)
            or not (given or has_free_text(answer))
            or (thinks and not is_opened and cap is None)
        ):
            return answer
        if not own_markers:
            # Only `ToolCalls` knows the markers of an answer's message.
            opening = "" if isinstance(answer, ToolCalls) else self._reading.answer_opening
            end, optional = end + opening, not (opening or thinks)
        optional &= not is_opened
        return Reasoning(answer, begin=begin, end=end, max_tokens=cap, optional=optional)

    def answer_start(self, constraint: Constraint, prompt: str | None = None) -> str:
        """Return what to add to `prompt`, so that the output of an adapted constraint is an answer.

        That closes a thought for which the constraint has no room, or opens the answer's message.
        """
        text, reading, start = self._prompt(prompt), self._reading, ""
        opening, (begin, end) = reading.answer_opening, self.thought_markers or ("", "")
        is_tools = isinstance(constraint, ToolCalls)
        if isinstance(constraint, Reasoning | StructuralTag):
            return ""
        if not is_tools and not isinstance(constraint, JsonSchema):  # It may spell out the markers.
            source = source_of(constraint).replace("\\", "")
            if any(each in source for each in filter(None, (end, *MARKER.findall(end + opening)))):
                return ""
        if begin and text.endswith(begin):
            start = reading.turns.after_thought.removesuffix(opening) or end
        return start + ("" if is_tools or text.endswith(opening.rstrip()) else opening)

    def check(self, constraint: Constraint, prompt: str | None = None) -> None:
        """Warn if a constraint waits for other calls than the template's, or for a past thought."""
        reading, problem = self._reading, ""
        if isinstance(constraint, Reasoning):
            if self._has_closed(self._prompt(prompt), *thinking_of(constraint).markers):
                problem = "The prompt has closed the thought. Use the answer's constraint alone."
            constraint = constraint.answer
        if isinstance(constraint, ToolCalls) and not reading.agrees_with(form := constraint.format):
            name = data if isinstance(data := format_data(form), str) else form.call
            advice = (
                "Use format=ToolFormat.detect(tokenizer)"
                if reading.tool_format
                else "Name that format, or describe it with a ToolFormat"
            )
            problem = (
                f"The constraint's format, {name!r}, is not that of the chat template, which "
                f"writes a call as {reading.call!r:.300}. {advice}."
            )
        if problem:
            warnings.warn(problem, FsmGuideWarning, stacklevel=2)

    def _has_closed(self, prompt: str, begin: str, end: str) -> bool:
        """Where an answer has an opening, a thought may end just as the prompt always does."""
        begin, end, opening = (
            re.escape(s.strip()) for s in (begin, end, self._reading.answer_opening)
        )
        return bool(re.search(rf"({begin}\s*{end}|{end}\s*{opening})$", prompt[-_TAIL:]))

    def _prompt(self, prompt: str | None) -> str:
        default = self._reading.renders["own prompt"].text
        return (default if prompt is None else prompt).rstrip()
