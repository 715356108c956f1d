"""The constraint that the body of a request asks for."""

from collections.abc import Mapping
from typing import Any

from fsm_guide.chat import gemini
from fsm_guide.chat.answers import FIELDS, find_answer, from_outlines
from fsm_guide.chat.documents import Fields, as_data, as_mapping, conflict
from fsm_guide.chat.options import schema_options
from fsm_guide.chat.tool_changes import offered_tools
from fsm_guide.chat.tool_choice import read_choice
from fsm_guide.chat.tool_definitions import Toolbox, read_tools
from fsm_guide.chat.tool_formats import ToolFormat, read_format
from fsm_guide.chat.tools import HERMES, ToolCalls
from fsm_guide.constraints.base import Constraint
from fsm_guide.constraints.sharing import check_sharing
from fsm_guide.errors import ConstraintError

_CHOICES = ("function_call", "tool_choice")


def from_request(
    body: Any,
    tool_format: str | ToolFormat = HERMES,
    *,
    key_order: str | None = None,
    whitespace: str | int = "flexible",
    extra_keys: bool | str | None = None,
    defer: bool = False,
    registry: Mapping[str, Any] | None = None,
) -> Constraint | None:
    """Return the constraint of a request, or None if its output is free.

    `body` is a mapping, JSON text, a Pydantic object or one of vLLM's parameter objects. With
    tools the result is a `ToolCalls`, whose calls are written in `tool_format`. The other options
    are `JsonSchema`'s, and hold for each schema unless the request says otherwise. Left at
    None, `key_order` and `extra_keys` are `ToolCalls`' defaults for tools, and else `JsonSchema`'s.
    """
    chosen = {"key_order": key_order, "extra_keys": extra_keys}
    chosen = {name: value for name, value in chosen.items() if value is not None}
    options = schema_options(**chosen, whitespace=whitespace, defer=defer, registry=registry)
    if term := from_outlines(body, options):
        return term
    request = _read(body)
    answer = find_answer(request, options)
    tools = _tools(request, tool_format, answer and answer.constraint, options)
    if answer is None:
        return tools
    if tools is not None and tools._mode in ("required", "one") and not answer.is_content:
        raise conflict(answer.pointer, "/tool_choice")
    if tools is not None and tools._callable:
        return tools
    if read_format(tool_format).messages and answer.kind != "structural_tag":
        return ToolCalls([], format=tool_format, answer=answer.constraint)  # For its markers.
    return answer.constraint


def _read(body: Any) -> Fields:
    check_sharing(body, "The request")
    if isinstance(body, str | bytes):
        body = as_data(body, "The request")
    request = Fields(body, "")
    if not isinstance(body, Mapping) and not hasattr(body, "model_dump"):
        if not (as_mapping(body) or {}).keys() & {*FIELDS, "tools", "messages"}:
            raise ConstraintError(
                f"The request is a {type(body).__name__}, which has none of a request's fields. "
                "Pass a mapping, JSON text or a Pydantic object."
            )
    if "id" in (as_mapping(request.data.get("prompt")) or {}):
        raise request.unsupported(
            "prompt", "a stored prompt may hold tools and a format. Put its contents in the request"
        )
    if "extra_body" in request.data:  # The OpenAI client merges this in when it sends the request.
        return Fields({**request.data, **request.child("extra_body").data}, "")
    return request


def _tools(
    request: Fields, form: str | ToolFormat, answer: Constraint | None, options: dict[str, Any]
) -> ToolCalls | None:
    holders = [
        request,
        *(request.child(n) for n in gemini.FIELDS if as_mapping(request.data.get(n))),
    ]
    lists = [(holder, name) for holder in holders for name in ("functions", "tools")]
    lists = [(holder, name) for holder, name in lists if holder.data.get(name)]
    if len(lists) > 1:
        raise conflict(*(f"{holder.pointer}/{name}" for holder, name in lists))
    holder, name = lists[0] if lists else (request, "tools")
    declared = read_tools(holder.data.get(name) or [], f"{holder.pointer}/{name}")
    tools = offered_tools(request, declared)
    choice = _choice(holders, tools)
    parallel = request.get("parallel_tool_calls", bool, name != "functions")
    calls = ToolCalls(
        tools, tool_choice=choice, parallel=parallel, format=form, answer=answer, **options
    )
    return calls if calls._tools else None


def _choice(holders: list[Fields], tools: Toolbox) -> Any:
    """Return the request's choice of tools, as `ToolCalls` takes it."""
    found = [(holders[0].data.get(name, "auto"), f"/{name}") for name in _CHOICES]
    for choice, pointer in (each for holder in holders for each in gemini.choices_in(holder)):
        try:
            read_choice(choice, tools)
        except ConstraintError as error:  # Its pointer is into OpenAI's form.
            raise type(error)(error.message, pointer) from None
        found.append((choice, pointer))
    found = [each for each in found if each[0] != "auto"]
    if any(choice != found[0][0] for choice, _ in found):
        raise conflict(*(pointer for _, pointer in found))
    return found[0][0] if found else "auto"
