"""Tools, as OpenAI, Anthropic, an MCP server, or a Python function or class defines them."""

import difflib
import inspect
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from fsm_guide.chat.documents import Fields, as_data
from fsm_guide.chat.wrappers import SCHEMA_KEYS
from fsm_guide.errors import ConstraintError, UsageError

Definition = dict[str, Any]  # In the shape of the Chat Completions API.

_NAME = re.compile(r'[^"\\\x00-\x1f\ud800-\udfff]+')  # Written as it is, even in a JSON string.
_KINDS = ("function", "custom", "namespace")
# The fields that say nothing of what a call looks like.
_NOTES = (
    *("type", "name", "description", "strict", "title", "annotations", "icons", "_meta", "meta"),
    *("execution", "outputSchema", "output_schema", "cache_control", "defer_loading", "async"),
    *("allowed_callers", "input_examples", "examples", "eager_input_streaming"),
)


class Tool(NamedTuple):
    definition: Definition
    pointer: str  # Of its schema or format, in what the user wrote.
    is_python: bool


class Toolbox(NamedTuple):
    by_name: dict[str, Tool]
    hosted: list[str]  # The tools that a server runs by itself, such as "web_search".


def read_tools(tools: object, pointer: str = "/tools") -> Toolbox:
    if isinstance(tools, str | bytes | Mapping) or not isinstance(tools, Iterable):
        raise UsageError(f"tools is a {type(tools).__name__}, but must be a list of tools")
    given, toolbox = list(tools), Toolbox({}, [])
    listed = as_data([_from_function(tool) if callable(tool) else tool for tool in given], "A tool")
    for number, data in enumerate(listed):
        tool = Fields(data, f"{pointer}/{number}")
        if tool.data.get("type") == "namespace":
            for member in tool.children("tools"):
                _add(toolbox, member, tool.get("name", str), False)
        else:
            _add(toolbox, tool, "", callable(given[number]))
    return toolbox


def qualified(namespace: str, name: str) -> str:
    """Return the name under which the model sees a tool."""
    return f"{namespace}__{name}" if namespace else name


def is_hosted(tool: Fields) -> bool:
    """Return whether a tool is the server's own. A type that looks like a slip is an error."""
    kind = tool.get("type", str, "function")
    if kind in ("function", "custom"):
        return False
    has_schema = kind != "tool_search" and tool.data.keys() & {*SCHEMA_KEYS, *_KINDS}
    if has_schema or difflib.get_close_matches(kind.lower(), _KINDS, cutoff=0.8):
        raise tool.unsupported("type", f'expected "function" or "custom", not {kind!r:.40}')
    return True


def _add(toolbox: Toolbox, tool: Fields, namespace: str, is_python: bool) -> None:
    kind = tool.get("type", str, "function")
    if is_hosted(tool):
        toolbox.hosted.append(tool.get("name", str, kind))
        return
    body = tool.child(kind) if kind in tool.data else tool  # Only Chat Completions nests.
    name = qualified(namespace, body.get("name", str))
    if not _NAME.fullmatch(name):
        raise body.error("name", "a name must be text with no quote, backslash or control code")
    if name in toolbox.by_name:
        raise body.error("name", f"duplicate tool name {name!r}. Give each tool its own")
    key = _schema_key(tool, body, kind)
    fields = {each: value for each, value in body.data.items() if each != "type"} | {"name": name}
    if key == "format":
        fields[key] = _input_format(body.child(key))
    elif key:
        if body.data[key] == []:  # As PHP writes {}.
            body.data[key] = fields[key] = {}
        kind, schema = "function", body.get(key, dict)  # Anthropic's "custom" is a function.
        if key != "parameters":
            kept = [each for each in ("name", "description", "strict") if each in fields]
            fields = {each: fields[each] for each in kept} | {"parameters": schema}
    pointer = f"{body.pointer}/{key or 'parameters'}"
    toolbox.by_name[name] = Tool({"type": kind, kind: fields}, pointer, is_python)


def _schema_key(tool: Fields, body: Fields, kind: str) -> str:
    """Return the field that says what the tool takes; "" only if none can be meant to."""
    keys = (*SCHEMA_KEYS, "format") if kind == "custom" else SCHEMA_KEYS
    found = [key for key in keys if key in body.data]
    for key in found[1:]:
        if body.data[key] != body.data[found[0]]:
            raise body.error(key, f"this differs from {found[0]!r}. Keep one of them")
    for key in keys if body is not tool else ():
        if key in tool.data and tool.data[key] != body.data.get(key):
            raise tool.error(key, f"this belongs inside {kind!r}")
    for holder in () if found else (tool, body):
        for key in holder.data:
            if key not in _NOTES and key != kind:
                raise holder.unsupported(
                    key,
                    f"the field {key!r:.60} is unknown, and the tool has no schema. Put its schema "
                    f'under "{keys[-1] if kind == "custom" else keys[0]}", or remove the field',
                )
    return found[0] if found else ""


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

    if not hasattr(function, "__name__") or not (
        inspect.isroutine(function) or inspect.isclass(function)
    ):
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
