"""A turn of gpt-oss: messages on channels, and then one call or the final message."""

from collections.abc import Callable, Sequence

from fsm_guide.chat.call_states import Start
from fsm_guide.chat.markers import Markers
from fsm_guide.constraints.base import Context
from fsm_guide.tables.layout import JUMP

THOUGHT, COMMENT, FINAL = (
    f"<|channel|>{name}<|message|>" for name in ("analysis", "commentary", "final")
)
_END, _AGAIN, RETURN = "<|end|>", "<|start|>assistant", "<|return|>"
_RESERVED = ("<|start|>", "<|channel|>", "<|message|>", "<|call|>", _END, RETURN)
NEXT_MESSAGE = _END + _AGAIN


def build_turn(
    context: Context,
    module: int,
    then: int,
    calls: Sequence[Start],
    may_answer: bool,
    answer: Callable[[int], int] | None,
) -> int:
    """`answer` builds the final message's text, given what follows it. Without it, that is free."""
    markers, entry = Markers(context, module), context.builder.state(module)
    message = markers.text_up_to([_END], markers.text(_AGAIN, entry), _RESERVED)
    starts = [*calls, (THOUGHT, message), (COMMENT, message)]
    if may_answer and answer:
        starts.append((FINAL, answer(markers.text(RETURN, then))))
    elif may_answer:
        starts.append((FINAL, markers.text_up_to([RETURN], then, _RESERVED)))
    context.builder.link(entry, JUMP, markers.one_of(starts))
    return entry
