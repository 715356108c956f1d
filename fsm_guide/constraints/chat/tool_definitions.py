"""Tools and tool choices, as either of OpenAI's APIs or a Python function or class defines them."""

import inspect
import re
from collections.abc import Iterable, Mapping
from typing import Any

from fsm_guide.constraints.chat.documents import Fields, as_data
from fsm_guide.errors import ConstraintError, UnsatisfiableError, UsageError

Definition = dict[str, Any]  # In the shape of the Chat Completions API.

_NAME = re.compile(r'[^"\\\x00-\x1f\ud800-\udfff]+')  # Written as it is, even in a JSON string.


def read_tools(tools: object) -> dict[str, Definition]:
    """Return the definitions by name, in order."""
    if isinstance(tools, str | bytes | Mapping) or not isinstance(tools, Iterable):
        raise UsageError(f"tools is a {type(tools).__name__}, but must be a list of tools")
    listed = [_from_function(tool) if callable(tool) else tool for tool in tools]
    definitions: dict[str, Definition] = {}
    for number, tool in enumerate(as_data(listed, "A tool")):
        kind, body = _unwrap(Fields(tool, f"/tools/{number}"))
        name = body.get("name", str)
        if not _NAME.fullmatch(name):
            raise body.error("name", "a name must be text with no quote, backslash or control code")
        if name in definitions:
            raise body.error("name", f"duplicate tool name {name!r}. Give each tool its own")
        if "input_schema" in body.data:
            raise body.unsupported("input_schema", 'a tool\'s schema goes under "parameters"')
        body.get("parameters", dict, {})
        fields = {key: value for key, value in body.data.items() if key != "type"}
        if kind == "custom" and "format" in fields:
            fields["format"] = _input_format(body.child("format"))
        definitions[name] = {"type": kind, kind: fields}
    return definitions


def _unwrap(tool: Fields) -> tuple[str, Fields]:
    """Return a tool's type, and its fields: Chat Completions nests them, and Responses does not."""
    kind = tool.get("type", str, "function")
    if kind not in ("function", "custom"):
        raise tool.unsupported(
            "type", f"a {kind!r:.40} tool has no schema to enforce. Define it as a function"
        )
    return kind, tool.child(kind) if kind in tool.data else tool


def _input_format(form: Fields) -> dict[str, Any]:
    if (kind := form.get("type", str)) == "text":
        return {"type": "text"}
    if kind != "grammar":
        raise form.error("type", 'expected "text" or "grammar"')
    grammar = form.child("grammar") if "grammar" in form.data else form
    if grammar.get("syntax", str) not in ("lark", "regex"):
        raise grammar.error("syntax", 'expected "lark" or "regex"')
    fields = {name: grammar.get(name, str) for name in ("syntax", "definition")}
    return {"type": "grammar", "grammar": fields}


def _from_function(function: Any) -> Definition:
    from fsm_guide.schema.python_types import schema_of

    if not (inspect.isroutine(function) or inspect.isclass(function)):
        raise UsageError(f"the tool {function!r:.60} has no name. Wrap it in a typed function")
    schema = schema_of(function)
    if schema.get("type") != "object":
        raise ConstraintError(
            f"{function.__name__} takes arguments by position, but a tool gets them by name. "
            "Remove '/' and '*args' from its signature."
        )
    description = function.__doc__ and inspect.cleandoc(function.__doc__)
    fields = {"name": function.__name__, "description": description}
    return {"type": "function", "function": {**fields, "parameters": schema}}


def read_choice(choice: object, names: Iterable[str]) -> tuple[str, list[str]]:
    """Return "none", "auto", "required" or "one", and the names that may be called."""
    known = list(names)
    if isinstance(choice, str):
        if choice not in ("none", "auto", "required"):
            raise ConstraintError(
                f'expected "none", "auto", "required" or an object, not {choice!r:.60}. To force '
                'a tool, write {"type": "function", "function": {"name": ...}}',
                "/tool_choice",
            )
        mode, chosen = choice, [] if choice == "none" else known
    else:
        fields = Fields(choice, "/tool_choice")
        mode, mentions = "one", [fields]
        if fields.data.get("type") == "allowed_tools":
            fields = fields.child("allowed_tools") if "allowed_tools" in fields.data else fields
            mode, mentions = fields.get("mode", str), fields.children("tools")
            if mode not in ("auto", "required"):
                raise fields.error("mode", 'expected "auto" or "required"')
        chosen = list(dict.fromkeys(_referred_to(each, known) for each in mentions))
    if mode == "required" and not chosen:
        raise UnsatisfiableError("a call is required, but there is no tool", "/tool_choice")
    return mode, chosen


def _referred_to(mention: Fields, known: list[str]) -> str:
    _, body = _unwrap(mention)
    if (name := body.get("name", str)) not in known:
        raise body.error("name", f"no tool is called {name!r:.60}. They are {known!r:.200}")
    return name
