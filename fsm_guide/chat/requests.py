"""The constraint that the body of a request asks for."""

from collections.abc import Iterator, Mapping
from typing import Any

from fsm_guide.chat.answers import FIELDS, find_answer, from_outlines
from fsm_guide.chat.documents import Fields, as_data, as_mapping, conflict
from fsm_guide.chat.options import schema_options
from fsm_guide.chat.tool_definitions import read_tools
from fsm_guide.chat.tool_formats import ToolFormat
from fsm_guide.chat.tools import ToolCalls
from fsm_guide.constraints.base import Constraint
from fsm_guide.constraints.sharing import check_sharing
from fsm_guide.errors import ConstraintError

_TOOL_ITEMS = ("additional_tools", "tool_search_output")  # The input items that add tools.


def from_request(
    body: Any,
    tool_format: str | ToolFormat = "hermes",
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
    return tools if tools is not None and tools._callable else answer.constraint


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
    if "extra_body" in request.data:  # The OpenAI client merges this in when it sends the request.
        return Fields({**request.data, **request.child("extra_body").data}, "")
    return request


def _further_tools(request: Fields) -> Iterator[tuple[str, Any]]:
    """Yield each list of tools that stands in the conversation, with its pointer."""
    for name in ("messages", "input"):
        items = request.data.get(name)
        for number, item in enumerate(items if isinstance(items, list | tuple) else ()):
            fields = as_mapping(item) or {}
            if fields.get("tools") and ("role" in fields or fields.get("type") in _TOOL_ITEMS):
                yield f"/{name}/{number}/tools", fields["tools"]


def _tools(
    request: Fields, form: str | ToolFormat, answer: Constraint | None, options: dict[str, Any]
) -> ToolCalls | None:
    data = request.data
    if data.get("functions") and data.get("tools"):
        raise conflict("/functions", "/tools")
    if data.get("tool_choice", "auto") != "auto" and data.get("function_call", "auto") != "auto":
        if data["tool_choice"] != data["function_call"]:
            raise conflict("/function_call", "/tool_choice")
    tools = data.get("tools") or data.get("functions") or []
    if further := list(_further_tools(request)):
        tools = list(tools) if isinstance(tools, Iterator) else tools
        known = [tool.definition for tool in read_tools(tools).by_name.values()]
        for pointer, listed in further:
            found = [tool.definition for tool in read_tools(listed, pointer).by_name.values()]
            found = [each for each in found if each not in known]  # Clients send them again.
            tools, known = [*tools, *found], known + found
    choice = data.get("tool_choice", "auto")
    choice = data.get("function_call", choice) if choice == "auto" else choice
    if not tools and choice in ("auto", "none"):
        return None
    parallel = request.get("parallel_tool_calls", bool, not data.get("functions"))
    calls = ToolCalls(
        tools, tool_choice=choice, parallel=parallel, format=form, answer=answer, **options
    )
    return calls if calls._tools else None
