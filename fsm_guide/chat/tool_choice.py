"""Which tools may be called, as OpenAI's and Anthropic's APIs say it."""

from typing import NamedTuple

from fsm_guide.chat.documents import Fields
from fsm_guide.chat.tool_definitions import Toolbox, is_hosted, qualified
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
        chosen = [_referred_to(each, tools) for each in fields.children("tools")]
    else:
        mode, chosen = "one", [_referred_to(fields, tools)]
    names = list(dict.fromkeys(filter(None, chosen)))
    if mode in ("required", "one") and not names:
        if chosen:
            raise UnsupportedError(
                "a hosted tool is required, but has no schema to enforce. Define it as a function",
                _POINTER,
            )
        raise UnsatisfiableError("a call is required, but there is no tool", _POINTER)
    return ToolChoice(mode, names, parallel)


def _referred_to(mention: Fields, tools: Toolbox) -> str | None:
    kind = mention.get("type", str, "function")
    if kind != "tool" and is_hosted(mention):
        return None
    body = mention.child(kind) if kind in mention.data else mention
    name = qualified(body.get("namespace", str, ""), body.get("name", str))
    if name in tools.by_name:
        return name
    if name in tools.hosted:
        return None
    raise body.error("name", f"no tool is called {name!r:.60}. They are {[*tools.by_name]!r:.200}")
