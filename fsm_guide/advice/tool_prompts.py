"""What a prompt says of tools, where no chat template does.

Small models copy what they are shown. Given a schema as JSON, they write the schema into their
call; given a call with placeholders, the placeholders. So arguments are described in words, and
of a call only the true beginning and end are shown.
"""

import json
import re
from typing import Any

from fsm_guide.advice.describe import describe
from fsm_guide.advice.outline import Field, outline
from fsm_guide.chat.framing import example
from fsm_guide.chat.styles.descriptions import GAP, Style, read_style
from fsm_guide.chat.tool_formats import ToolFormat
from fsm_guide.chat.tools import ToolCalls, callable_in, placed_in_tool
from fsm_guide.constraints.json_schema import JsonSchema, layout_of
from fsm_guide.errors import ConstraintError, LimitError

_CALLS = re.compile(r"\$calls?")
_ID = re.compile(r"\$id|\$word")


def describe_tools(tools: ToolCalls) -> str:
    """Return a description of the tools that may be called, and of how; "" if there are none."""
    form, sections = tools.format, []
    for each, schema in callable_in(tools):
        try:
            sections.append(_section(form, each[each["type"]], schema))
        except ConstraintError as error:
            raise placed_in_tool(tools, each[each["type"]]["name"], error) from None
    return "\n\n".join(["You can call these tools.", *sections, _ending(form)]) if sections else ""


def _section(form: ToolFormat, tool: dict[str, Any], schema: JsonSchema) -> str:
    try:
        root = outline(schema)
        arguments = describe(root)[1:]
    except RecursionError:
        raise LimitError(f"the tool {tool['name']!r} nests too deeply to be described") from None
    lines = [": ".join(filter(None, (tool["name"], tool.get("description"))))]
    lines += ["Arguments:", *arguments] if arguments else []
    if grammar := tool.get("format", {}).get("grammar"):
        lines += [f"The input must match this {grammar['syntax']}:", grammar["definition"]]
    start = _CALLS.split(form.groups[0])[0] + form.call.partition("$arguments")[0]
    start, *after_id = _ID.split(start)
    start = example(start, tool["name"])
    if not after_id:
        start += _opening(read_style(form.style), _first_key(root), layout_of(schema).whitespace)
    return "\n".join([*lines, "A call starts with:", start])


def _first_key(root: Field) -> str | None:
    """Return the key that is declared first, if every call needs it."""
    firsts = {
        next((key for key in list(shape.declared)[:1] if key in shape.required), None)
        for shape in root.values.objects
    }
    return firsts.pop() if len(firsts) == 1 else None


def _opening(style: Style | None, key: str | None, whitespace: str | int) -> str:
    """Return how arguments begin, up to the first thing that the model must choose."""
    if style is None:
        indent = whitespace if isinstance(whitespace, int) else None
        text = json.dumps({key: 0}, ensure_ascii=False, indent=indent).rpartition(" 0")[0]
        return "{" if key is None else text
    layout = style.arguments
    lead = layout.member.partition("$value")[0].partition("$type")[0] if key else ""
    return (layout.opening + lead).replace(GAP, "").replace("$key", layout.written(key or ""))


def _ending(form: ToolFormat) -> str:
    lines, closing = [], "}"
    if style := read_style(form.style):
        closing = style.arguments.closing.replace(GAP, "")
        if style.quote:
            lines += ["A string starts and ends with:", style.quote]
        if style.arguments.closer and not style.arguments.trailer:
            lines += ["A value is followed by:", style.arguments.closer]
    end = form.call.rpartition("$arguments")[2] + _CALLS.split(form.groups[0])[-1]
    lines += ["Go on with the values that fit, and end the call with:", closing + example(end)]
    return "\n".join(lines)
