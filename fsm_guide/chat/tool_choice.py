"""Which tools may be called, as OpenAI's and Anthropic's APIs say it."""

from typing import NamedTuple

from fsm_guide.chat.documents import Fields
from fsm_guide.chat.tool_definitions import Toolbox, name_in
from fsm_guide.errors import ConstraintError, UnsatisfiableError, UnsupportedError

_MODES = {"none": "none", "auto": "auto", "required": "required", "any": "required"}
_POINTER = "/tool_choice"


class ToolChoice(NamedTuple):
    mode: str  # "none", "auto", "required" or "one".
    names: list[str]  # Of the tools that may be called.
    parallel: bool


def read_choice(choice: object, tools: Toolbox) -> ToolChoice:
    if isinstance(choice, str) and choice not in _MODES:
        raise ConstraintError(
            f'expected "none", "auto", "required" or an object, not {choice!r:.60}. To force '
            'a tool, write {"type": "function", "function": {"name": ...}}',
            _POINTER,
        )
    fields = Fields({"type": choice} if isinstance(choice, str) else choice, _POINTER)
    kind = fields.get("type", str, "function")
    parallel = not fields.get("disable_parallel_tool_use", bool, False)
    chosen: list[str | None]  # None stands for a hosted tool.
    if kind in _MODES:
        fields.allow_only(("type", "disable_parallel_tool_use"))
        mode = _MODES[kind]
        chosen = [] if mode == "none" else [*tools.by_name, *(None for _ in tools.hosted)]
    elif kind == "allowed_tools":
        fields = fields.child(kind) if kind in fields.data else fields
        if (mode := fields.get("mode", str)) not in ("auto", "required"):
            raise fields.error("mode", 'expected "auto" or "required"')
        chosen = [name_in(each, tools) for each in fields.children("tools")]
    else:  # OpenAI's named choice is one call, and Anthropic's at least one.
        mode, chosen = "required" if kind == "tool" else "one", [name_in(fields, tools)]
    names = list(dict.fromkeys(filter(None, chosen)))
    if mode in ("required", "one") and not names:
        if chosen:
            raise UnsupportedError(
                "a hosted tool is required, but has no schema to enforce. Define it as a function",
                _POINTER,
            )
        raise UnsatisfiableError("a call is required, but there is no tool", _POINTER)
    return ToolChoice(mode, names, parallel)
