"""The chats that a template is shown. Each differs from the others in one thing."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fsm_guide.errors import LimitError

# For all the chats together: seconds of CPU, and bytes. For each of them: characters.
BOUNDS = {"seconds": 5, "memory": 2**29, "length": 2**17}
_PATIENCE = 20  # How much longer than its CPU time a render may take on a busy machine.

# Texts that no template holds by itself. Keys are in order, since some templates sort them.
QUESTION, SEQUEL, THOUGHT, ANSWER = "Qzq?", "Sqz?", "Thz", "Anz"
NAMES, IDS = ("fn_alpha", "get_beta", "do_gamma"), ("idaXaXaXa", "idbXbXbXb", "idcXcXcXc")
TEXTS, NUMBERS = {"kay_a": "Vxv", "kay_b": "Wyw"}, {"num_a": 7351, "num_b": 8462}
LINES, QUOTES = "Lxl\nLyl", 'it\'s "so" \\ <b> & c'

Call = tuple[str, dict[str, Any]]
_RECORD = {"flag": False, "items": ["u v", "w"], "kay_a": "x"}
ARGUMENTS: dict[str, dict[str, Any]] = {
    "string": TEXTS,
    "number": NUMBERS,
    "boolean": {"flag": True},
    "null": {"maybe": None},
    "array": {"items": ["u", "v w"]},
    "object": {"record": _RECORD},
    "none": {},
    "lines": {"kay_a": LINES},
    "quotes": {"kay_a": QUOTES},
    "mixed": {
        "flag": False,
        "kay_a": "é 北, 7",
        "kay_b": "12",
        "ratio": -0.5,
        "rows": [_RECORD] * 2,
    },
}
CALLS: dict[str, list[Call]] = {
    **{probe: [(NAMES[0], arguments)] for probe, arguments in ARGUMENTS.items()},
    "two": [(name, TEXTS) for name in NAMES[:2]],
    "three": [(name, TEXTS) for name in NAMES],
    "content": [(NAMES[0], TEXTS)],
}

_FIELDS: dict[str, Any] = {
    "flag": {"type": "boolean"},
    "items": {"type": "array", "items": {"type": "string"}},
    "kay_a": {"type": "string"},
}
_OBJECT = {"type": "object", "properties": _FIELDS}
_PARAMETERS = _FIELDS | {
    "kay_b": {"type": "string"},
    "maybe": {"type": ["string", "null"]},
    "num_a": {"type": "integer"},
    "num_b": {"type": "integer"},
    "ratio": {"type": "number"},
    "record": _OBJECT,
    "rows": {"type": "array", "items": _OBJECT},
}


def _tools(properties: dict[str, Any]) -> list[dict[str, Any]]:
    described = {key: each | {"description": "A value."} for key, each in properties.items()}
    parameters = {"type": "object", "properties": described, "required": []}
    functions = ({"name": n, "description": "A tool.", "parameters": parameters} for n in NAMES)
    return [{"type": "function", "function": each} for each in functions]


TOOLS = _tools(_PARAMETERS)
_PLAIN_TOOLS = _tools({key: {"type": "string"} for key in TEXTS})  # Some fail on other types.
_THOUGHT_KEYS = ("reasoning_content", "reasoning", "thinking", "tool_plan")


class Shape(NamedTuple):
    """How a template wants to be given a call."""

    as_text: bool = False  # Whether the arguments are JSON text.
    no_content: str | None = ""
    names_in_ids: bool = False  # Whether it prints the id in place of the name.


SHAPES = (Shape(), Shape(True), Shape(False, None), Shape(True, None), Shape(names_in_ids=True))


class Render(NamedTuple):
    text: str
    error: str


def rendered(source: str, settings: Mapping[str, Any], shape: Shape) -> dict[str, Render]:
    """Return each probe's text. `settings` are further variables of the template."""
    chats = {probe: _attempts(*chat, settings) for probe, chat in _chats(shape).items()}
    chats["own prompt"] = [
        {k: v for k, v in each.items() if k in settings or "thinking" not in k}
        for each in chats["prompt"]
    ]
    chats["no tools"] = [each | {"tools": None} for each in chats["answer"]]
    job = json.dumps({"source": source, "chats": [*chats.values()], **BOUNDS}, default=str)
    command = [sys.executable, str(Path(__file__).with_name("sandbox.py"))]
    # A program may have added to its path, and the child has to find Jinja too.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))}
    try:
        done = subprocess.run(
            command,
            input=job.encode(),
            env=environment,
            capture_output=True,
            timeout=_PATIENCE * BOUNDS["seconds"],
            check=True,
        )
    except subprocess.SubprocessError as error:
        raise LimitError(
            "The chat template is too costly to render: it may take {seconds} seconds, {memory:,} "
            "bytes, and {length:,} characters for a short chat. Name the format instead, as in "
            'format="hermes".'.format(**BOUNDS)
        ) from error
    return dict(zip(chats, map(Render._make, json.loads(done.stdout)), strict=True))


def _chats(shape: Shape) -> dict[str, tuple[list[dict[str, Any]], bool]]:
    """Return the messages after the question, and whether the generation prompt follows them."""

    def calling(calls: list[Call], **fields: Any) -> dict[str, Any]:
        listed = [
            {
                "id": f"functions.{name}:{n}" if shape.names_in_ids else IDS[n],
                "type": "function",
                "function": {
                    "name": name,
                    "arguments": json.dumps(values, ensure_ascii=False)
                    if shape.as_text
                    else values,
                },
            }
            for n, (name, values) in enumerate(calls)
        ]
        return {"role": "assistant", "content": shape.no_content, "tool_calls": listed, **fields}

    answer, thought = (
        {"role": "assistant", "content": ANSWER},
        dict.fromkeys(_THOUGHT_KEYS, THOUGHT),
    )
    turns = {probe: calling(calls) for probe, calls in CALLS.items()} | {
        "content": calling(CALLS["content"], content=ANSWER),
        "answer": answer,
        "thought": answer | thought,
        "thought and call": calling(CALLS["string"], **thought),
    }
    return {probe: ([turn], False) for probe, turn in turns.items()} | {
        "prompt": ([], True),
        "history": ([answer, {"role": "user", "content": SEQUEL}], True),
    }


def _attempts(
    messages: list[dict[str, Any]], is_prompt: bool, settings: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Return the variables for a chat, and then others for templates that fail on those."""
    common = {"enable_thinking": True, "thinking": True, **settings}
    question = {"role": "user", "content": QUESTION}
    thinking = [{"reasoning_content": ""} | each for each in messages]
    return [
        common | {"messages": [question, *chat], "tools": tools, "add_generation_prompt": is_prompt}
        for chat in (messages, thinking)
        for tools in (TOOLS, _PLAIN_TOOLS)
    ]
