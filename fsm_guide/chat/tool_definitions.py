"""Tools, as OpenAI, Anthropic, Gemini, an MCP server or Python code defines them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from fsm_guide.chat import gemini
from fsm_guide.chat.documents import Fields, as_data
from fsm_guide.chat.python_tools import PythonTool, python_tool
from fsm_guide.chat.wrappers import SCHEMA_KEYS
from fsm_guide.errors import UsageError

Definition = dict[str, Any]  # In the shape of the Chat Completions API.

_NAME = re.compile(r'[^"\\\x00-\x1f\ud800-\udfff]+')  # Written as it is, even in a JSON string.
# The types of the tools that a server runs, perhaps with a version. The client runs all others,
# such as "shell", "apply_patch", "computer" and "bash_20250124".
_HOSTED = re.compile(
    "(web_search|web_fetch|file_search|google_search|google_maps|url_context|retrieval|tool_search"
    "|code_interpreter|code_execution|programmatic_tool_calling|image_generation|advisor|clock|mcp)"
    "(_.*)?"
)
# The fields that say nothing of what a call looks like.
_NOTES = (
    *("type", "name", "description", "strict", "title", "annotations", "icons", "_meta", "meta"),
    *("execution", "outputSchema", "output_schema", "cache_control", "defer_loading", "async"),
    *("allowed_callers", "input_examples", "examples", "eager_input_streaming", "behavior"),
    *("response", "responseJsonSchema", "response_json_schema"),
)


class Tool(NamedTuple):
    definition: Definition
    pointer: str  # Of its schema or format, in what the user wrote.
    python: PythonTool | None
    is_direct: bool  # False if only code that the model writes may call it.


class Toolbox(NamedTuple):
    by_name: dict[str, Tool]
    hosted: list[str]  # The tools that a server runs by itself, such as "web_search".


def read_tools(tools: object, pointer: str = "/tools") -> Toolbox:
    if isinstance(tools, Toolbox):
        return tools
    tools = getattr(tools, "tools", tools)  # What an MCP client's `list_tools` returns.
    if isinstance(tools, str | bytes | Mapping) or not isinstance(tools, Iterable):
        raise UsageError(f"tools is a {type(tools).__name__}, but must be a list of tools")
    toolbox = Toolbox({}, [])
    for number, tool in enumerate(tools):
        read_tool(tool, f"{pointer}/{number}", toolbox)
    return toolbox


def read_tool(given: object, pointer: str, toolbox: Toolbox | None = None) -> Toolbox:
    """Return `toolbox`, by default an empty one, with a tool or a group of tools added."""
    toolbox = toolbox or Toolbox({}, [])
    if python := python_tool(given):
        given = {"type": "function", "function": python.function()}
    (data,) = as_data([given], "A tool")
    tool, namespace = Fields(data, pointer), ""
    members = [tool]
    if tool.data.get("type") == "namespace":
        members, namespace = tool.children("tools"), tool.get("name", str)
    elif gemini.is_group(tool):
        members, hosted = gemini.members_of(tool)
        toolbox.hosted.extend(hosted)
    elif (tool.data.get("type"), tool.data.get("execution")) == ("tool_search", "client"):
        kept = {key: tool.data.get(key) for key in ("description", "parameters")}
        members = [Fields({"name": "tool_search", **kept}, pointer)]
    for member in members:
        _add(toolbox, member, namespace, python)
    return toolbox


def qualified(namespace: str, name: str) -> str:
    """Return the name under which the model sees a tool."""
    return f"{namespace}__{name}" if namespace else name


def name_in(mention: Fields, tools: Toolbox) -> str | None:
    """Return the tool that a choice or a change refers to; None stands for a hosted one."""
    kind = mention.get("type", str, "function")
    if kind not in ("function", "custom", "tool", "tool_reference"):
        if mention.data.keys() == {"type"} or _is_hosted(mention):
            return kind if kind == "tool_search" and kind in tools.by_name else None
    body = mention.child(kind) if kind in mention.data else mention
    name = qualified(body.get("namespace", str, ""), body.get("name", str))
    if name in tools.by_name:
        return name
    if name in tools.hosted:
        return None
    raise body.error("name", f"no tool is called {name!r:.60}. They are {[*tools.by_name]!r:.200}")


def _is_hosted(tool: Fields) -> bool:
    """Return whether a tool is the server's own. Any other that has no schema is an error."""
    kind = tool.get("type", str, "function")
    if kind in ("function", "custom"):
        return False
    place = tool.child("environment").data if kind == "shell" and "environment" in tool.data else {}
    is_remote = str(place.get("type")).startswith("container")
    has_schema = tool.data.keys() & {*SCHEMA_KEYS, "function", "custom"} and kind != "tool_search"
    if is_remote or tool.data.get("execution") == "server" or _HOSTED.fullmatch(kind):
        if not has_schema:
            return True
    raise tool.unsupported(
        "type",
        f'expected "function", "custom" or a tool that a server runs, not {kind!r:.40}. A tool '
        "that the client runs needs a schema for its calls: define it as a function",
    )


def _add(toolbox: Toolbox, tool: Fields, namespace: str, python: PythonTool | None) -> None:
    kind = tool.get("type", str, "function")
    if _is_hosted(tool):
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
    is_direct = "direct" in body.strings("allowed_callers", ["direct"])
    toolbox.by_name[name] = Tool({"type": kind, kind: fields}, pointer, python, is_direct)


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
