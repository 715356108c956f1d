"""Proves a format: guides take a template's turns, and `parse` reads them as they were meant."""

import json
from typing import Any

from fsm_guide.api import compile
from fsm_guide.chat.framing import Framing
from fsm_guide.chat.tool_formats import ToolFormat
from fsm_guide.chat.tools import ToolCalls
from fsm_guide.errors import ConstraintError, ValidationError
from fsm_guide.index import Index
from fsm_guide.templates.probes import ANSWER, CALLS, NUMBERS, QUOTES, TOOLS, Call
from fsm_guide.templates.turns import Turns
from fsm_guide.vocabulary.vocabulary import byte_vocabulary


def is_proved(form: ToolFormat, turns: Turns) -> bool:
    try:
        return _is_proved(form, turns)
    except ConstraintError:
        return False


def _is_proved(form: ToolFormat, turns: Turns) -> bool:
    tools, style = ToolCalls(TOOLS, format=form), Framing(form).style
    read: dict[str, str] = {}  # Reading costs less than compiling, and rules out most guesses.
    for probe in (*CALLS, "answer"):
        if not (turn := turns.get(probe)):
            continue
        if style and style.escapes and QUOTES in turn.text:
            continue  # The template forgets to escape, so no reader could take this one.
        meant = _shown(CALLS.get(probe, []), turn.text)
        content = (turns.labelled or ANSWER) if ANSWER in turn.text else ""
        if not (texts := [each for each in turn.spellings if _means(tools, each, meant, content)]):
            return False
        read[probe] = texts[-1]
    if not read.keys() >= {"string", "number"}:
        return False
    free, required = (
        compile(ToolCalls(TOOLS, format=form, tool_choice=choice), byte_vocabulary(), cache=None)
        for choice in ("auto", "required")
    )
    wrong = [read["number"].replace(str(NUMBERS["num_a"]), "0.5")]
    wrong += [
        "kay_z".join(read[each].rsplit("kay_b", 1)) for each in read.keys() & {"two", "three"}
    ]
    return not any(_takes(free, text) for text in wrong) and all(
        _takes(free, text) and (ANSWER in text or _takes(required, text)) for text in read.values()
    )


def _shown(calls: list[Call], text: str) -> list[Call]:
    """Some templates show only the first call, and some leave out nulls."""
    return [
        (name, {key: each for key, each in arguments.items() if each is not None or key in text})
        for name, arguments in calls
        if name in text
    ]


def _means(tools: ToolCalls, text: str, calls: list[Call], content: str) -> bool:
    try:
        message = tools.parse(text)
    except ValidationError:
        return False
    functions = [each["function"] for each in message.get("tool_calls", ())]
    found: list[Any] = [(each["name"], json.loads(each["arguments"])) for each in functions]
    said = (message["content"] or "").strip()
    return found == calls and (said == content or bool(calls and content))


def _takes(index: Index, text: str) -> bool:
    tokens = [*text.encode(errors="replace"), *index.vocabulary.eos_token_ids]
    return index.guide().validate_tokens(tokens) == len(tokens)
