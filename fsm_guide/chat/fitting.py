"""What a chat template may fill in or overrule, in the constraints of a chat."""

from typing import NamedTuple

from fsm_guide.chat.reasoning import Reasoning
from fsm_guide.chat.tool_formats import ToolFormat
from fsm_guide.chat.tools import ToolCalls
from fsm_guide.constraints.base import Constraint


class Thinking(NamedTuple):
    markers: tuple[str, str]
    has_own_markers: bool  # Or else they are the defaults.
    max_tokens: int | None
    optional: bool


def thinking_of(given: Reasoning) -> Thinking:
    markers = given._begin, given._end
    return Thinking(markers, given._has_markers, given._max_tokens, given._optional)


def lacks_format(tools: ToolCalls) -> bool:
    return not tools._has_format


def with_format(tools: ToolCalls, form: ToolFormat) -> ToolCalls:
    return tools._with_format(form)


def has_free_text(constraint: Constraint) -> bool:
    return isinstance(constraint, ToolCalls) and constraint._has_free_text


def has_thoughts(constraint: Constraint) -> bool:
    """Tell whether it has a format with a message for thoughts."""
    messages = constraint._framing.messages if isinstance(constraint, ToolCalls) else []
    return any(each.kind == "thought" for each in messages)
