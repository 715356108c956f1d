"""A turn of gpt-oss: messages on channels, and then one call or the final message."""

import re
from collections.abc import Callable, Sequence

from fsm_guide.chat.call_reader import Call, CallReader, bad_call
from fsm_guide.chat.call_states import Start
from fsm_guide.chat.markers import Markers
from fsm_guide.constraints.base import Context
from fsm_guide.tables.layout import JUMP

_THOUGHT, _COMMENT, _FINAL = (
    f"<|channel|>{name}<|message|>" for name in ("analysis", "commentary", "final")
)
_END, _AGAIN, _RETURN = "<|end|>", "<|start|>assistant", "<|return|>"
_RESERVED = ("<|start|>", "<|channel|>", "<|message|>", "<|call|>", _END, _RETURN)
_MESSAGE = re.compile(
    f"({re.escape(_THOUGHT)}|{re.escape(_COMMENT)})(.*?){re.escape(_END + _AGAIN)}", re.DOTALL
)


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
    starts = [*calls, (_THOUGHT, message), (_COMMENT, message)]
    if may_answer and answer:
        starts.append((_FINAL, answer(markers.text(_RETURN, then))))
    elif may_answer:
        starts.append((_FINAL, markers.text_up_to([_RETURN], then, _RESERVED)))
    context.builder.link(entry, JUMP, markers.one_of(starts))
    return entry


def read_turn(text: str, reader: CallReader) -> tuple[str, list[Call], str]:
    """Return a turn's content, its calls and its thought."""
    texts: dict[str, list[str]] = {_THOUGHT: [], _COMMENT: []}
    at = 0
    while message := _MESSAGE.match(text, at):
        texts[message[1]].append(message[2])
        at = message.end()
    thought = "\n".join(texts[_THOUGHT])
    if text.startswith(_FINAL, at):
        return text[at + len(_FINAL) :].removesuffix(_RETURN), [], thought
    calls, end = reader.group(text, at) or ([], -1)
    if end != len(text):
        raise bad_call(text, at)
    return "\n".join(texts[_COMMENT]), calls, thought
