"""The constraint that the body of an OpenAI, vLLM or SGLang request asks for."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fsm_guide.constraints.base import Constraint
from fsm_guide.constraints.chat.documents import Fields, as_data, moved
from fsm_guide.constraints.chat.tags import StructuralTag
from fsm_guide.constraints.chat.tool_formats import ToolFormat
from fsm_guide.constraints.chat.tools import ToolCalls
from fsm_guide.constraints.chat.wrappers import ANY_OBJECT, unwrapped
from fsm_guide.constraints.grammar import Grammar
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.constraints.sharing import check_sharing
from fsm_guide.constraints.text import Choice, Regex
from fsm_guide.errors import ConstraintError

# The fields that hold a whole constraint, and the kind of each.
_TOP_LEVEL = {
    "json_schema": "json",
    "regex": "regex",
    "ebnf": "grammar",
    "grammar": "grammar",
    "structural_tag": "structural_tag",
    **{f"guided_{kind}": kind for kind in ("json", "regex", "choice", "grammar")},
}
_KINDS = ("json", "regex", "choice", "grammar", "json_object", "structural_tag")
_FORMAT_FIELDS = ("response_format", "text/format", "text_format")


def from_request(body: Any, tool_format: str | ToolFormat = "hermes") -> Constraint | None:
    """Return the constraint of a request, or None if its output is free.

    `body` is a mapping, JSON text or a Pydantic object. With tools the result is a `ToolCalls`,
    whose calls are written in `tool_format`.
    """
    check_sharing(body, "The request")
    request = Fields(body if isinstance(body, Mapping) else as_data(body, "The request"), "")
    if "extra_body" in request.data:  # The OpenAI client merges this in when it sends the request.
        request = Fields({**request.data, **request.child("extra_body").data}, "")
    found = dict(_answers(request))
    if len(found) > 1:
        raise _conflict(*found)
    answer = next(iter(found.values()), None)
    tools = _tools(request, tool_format, answer)
    # A response format is about the message's content, but the other fields are about all of it.
    if tools is not None and tools._mode in ("required", "one"):
        for pointer in found:
            if pointer[1:] not in _FORMAT_FIELDS:
                raise _conflict(pointer, "/tool_choice")
    return answer if tools is None or (answer and not tools._callable) else tools


def _conflict(*pointers: str) -> ConstraintError:
    names = " and ".join(pointer[1:].replace("/", ".") for pointer in pointers)
    return ConstraintError(f"The request has conflicting constraints: {names}. Keep one of them.")


def _answers(request: Fields) -> Iterator[tuple[str, Constraint]]:
    """Yield each constraint other than tools, with its pointer."""
    options = _schema_options(request)
    holders = [request, *(request.child(n) for n in ["sampling_params"] if n in request.data)]
    for holder in holders:
        for name, kind in _TOP_LEVEL.items():
            if holder.data.get(name, "") != "":
                yield _made(holder, name, kind, options)
    if "structured_outputs" in request.data:
        outputs = request.child("structured_outputs")
        for kind in _KINDS:
            if kind in outputs.data and (kind != "json_object" or outputs.get(kind, bool)):
                yield _made(outputs, kind, kind, options)
    # SGLang's native API has the prompt under "text".
    text = request.data.get("text")
    places = [(request, "response_format"), (request, "text_format")]
    places += [(request.child("text"), "format")] if isinstance(text, Mapping) else []
    for holder, name in places:
        if name in holder.data and (made := _response_format(holder, name, options)):
            yield f"{holder.pointer}/{name}", made


def _schema_options(request: Fields) -> dict[str, Any]:
    if "guided_whitespace_pattern" in request.data:
        raise request.unsupported("guided_whitespace_pattern", "use JsonSchema(whitespace=...)")
    if "structured_outputs" not in request.data:
        return {}
    outputs = request.child("structured_outputs")
    switches = ("disable_any_whitespace", "disable_additional_properties", "disable_fallback")
    outputs.allow_only((*_KINDS, *switches, "whitespace_pattern"))
    options: dict[str, Any] = {}
    if outputs.get("disable_any_whitespace", bool, False):
        options["whitespace"] = "spaced"
    if outputs.get("disable_additional_properties", bool, False):
        options["extra_keys"] = False
    if "whitespace_pattern" in outputs.data:
        if outputs.get("whitespace_pattern", str):
            raise outputs.unsupported(
                "whitespace_pattern",
                'only "" is supported. Whitespace is bounded by default; for one fixed style, '
                "set disable_any_whitespace",
            )
        options["whitespace"] = "compact"
    return options


def _made(holder: Fields, name: str, kind: str, options: dict[str, Any]) -> tuple[str, Constraint]:
    makers: dict[str, Callable[[Any], Constraint]] = {
        "json": lambda schema: JsonSchema(schema, **options),
        "json_object": lambda _: JsonSchema(ANY_OBJECT, **{**options, "extra_keys": True}),
        "regex": Regex,
        "choice": Choice,
        "grammar": Grammar,
        "structural_tag": StructuralTag,
    }
    pointer, value = f"{holder.pointer}/{name}", holder.any(name)
    try:
        return pointer, makers[kind](value)
    except ConstraintError as error:
        raise moved(error, pointer) from None


def _response_format(holder: Fields, name: str, options: dict[str, Any]) -> Constraint | None:
    if isinstance(holder.data[name], type):  # As the OpenAI client's `parse` takes it.
        return _made(holder, name, "json", options)[1]
    form = holder.child(name)
    kind = form.get("type", str)
    if kind == "text":
        return None
    if kind == "structural_tag":
        return _made(holder, name, kind, options)[1]
    if kind not in ("json_object", "json_schema"):
        raise form.unsupported(
            "type", 'expected "text", "json_object", "json_schema" or "structural_tag"'
        )
    body = form.child("json_schema") if "json_schema" in form.data else form
    if body is not form:
        body.allow_only(("name", "description", "schema", "strict"))
    elif kind == "json_schema":
        form.any("schema")
    if unwrapped(form.data, kind)[1] is None:
        return _made(holder, name, "json_object", options)[1]
    return _made(body, "schema", "json", options)[1]


def _tools(request: Fields, form: str | ToolFormat, answer: Constraint | None) -> ToolCalls | None:
    data = request.data
    if data.get("functions") and data.get("tools"):
        raise _conflict("/functions", "/tools")
    tools = data.get("tools") or data.get("functions") or []
    choice = data.get("tool_choice", data.get("function_call", "auto"))
    if not tools and choice in ("auto", "none"):
        return None
    parallel = request.get("parallel_tool_calls", bool, not data.get("functions"))
    return ToolCalls(tools, tool_choice=choice, parallel=parallel, format=form, answer=answer)
