"""Gemini's spellings of a response format, of tools and of the choice among them.

Its API takes each field's name in snake_case and in camelCase, and its SDK sends both.
"""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from fsm_guide.chat.documents import Fields, as_data, as_mapping, conflict
from fsm_guide.schema.meanings import KINDS, keyword_meant

FIELDS = ("config", "generationConfig", "generation_config")  # Each holds further fields.
_HOSTED = (
    *("retrieval", "file_search", "google_search", "google_search_retrieval", "google_maps"),
    *("code_execution", "enterprise_web_search", "parallel_ai_search", "exa_ai_search"),
    *("url_context", "mcp_servers"),
)
_KINDS = {"text/plain": "text", "application/json": "json_object", "text/x.enum": "enum"}
_KINDS |= {"text_plain": "text", "application_json": "json_object"}  # As members of an enum.
_MODES = {"mode_unspecified": "auto", "validated": "auto", "any": "required"}
_MODES |= {"auto": "auto", "none": "none"}


def key_of(holder: Fields, *names: str) -> str | None:
    """Return the key under which one of these fields stands, in either case."""
    found = [key for key in _spellings(*names) if key in holder.data]
    if len(found) > 1:
        raise conflict(*(f"{holder.pointer}/{key}" for key in found))
    return next(iter(found), None)


def _spellings(*names: str) -> list[str]:
    camel = (name[0] + name.title().replace("_", "")[1:] for name in names)
    return list(dict.fromkeys((*names, *camel)))


def is_format(value: Any) -> bool:
    """Tell Gemini's `response_format` from OpenAI's."""
    keys = (as_mapping(value) or {}).keys()
    return isinstance(value, list) or bool(keys & {"text", *_spellings("mime_type")})


def formats_in(holder: Fields) -> Iterator[tuple[str, Any, str]]:
    """Yield the kind, the schema and the pointer of each format that is asked for."""
    if key := key_of(holder, "cached_content"):
        raise holder.unsupported(key, "a cache may hold tools. Put its contents in the request")
    yield from _format(holder, "response_mime_type", "response_schema", "response_json_schema")
    if (key := key_of(holder, "response_format")) and is_format(value := holder.data[key]):
        for form in holder.children(key) if isinstance(value, list) else [holder.child(key)]:
            if "text" in form.data:
                form.allow_only(["text"])
                form = form.child("text")
            form.allow_only(_spellings("type", "mime_type", "schema", "json_schema"))
            if form.get("type", str, "text") != "text":
                raise form.unsupported("type", 'only "text" can be constrained')
            yield from _format(form, "mime_type", "schema", "json_schema")
    elif key == "responseFormat":
        raise holder.unsupported(key, 'this is not Gemini\'s. Call it "response_format"')


def _format(holder: Fields, type_name: str, *names: str) -> Iterator[tuple[str, Any, str]]:
    type_key, key = key_of(holder, type_name) or type_name, key_of(holder, *names)
    kind = _KINDS.get(
        holder.get(type_key, str, "application/json" if key else "text/plain").lower()
    )
    if kind is None or kind == ("text" if key else "enum"):
        raise holder.unsupported(
            type_key,
            'expected "application/json", "text/x.enum" with a schema, or "text/plain" without one',
        )
    if key:
        schema = holder.data[key]
        schema = standard_schema(schema) if key in _spellings("response_schema") else schema
        yield kind.removesuffix("_object"), schema, f"{holder.pointer}/{key}"
    elif kind != "text":
        yield kind, None, f"{holder.pointer}/{type_key}"


def standard_schema(schema: Any) -> Any:
    """Return one of Gemini's `Schema`s without what means something else to `JsonSchema`.

    There `nullable` adds null to any schema, and an `enum` lists numbers as strings.
    """
    if as_mapping(schema) is None:
        return schema
    pending = [root := as_data(schema, "The schema")]
    while pending:
        if not isinstance(raw := pending.pop(), dict):
            continue
        for key in [key for key, value in raw.items() if value is None and key != "const"]:
            del raw[key]
        keys = {keyword_meant(key) or "": key for key in raw}
        for keyword, key in keys.items():
            kind, value = KINDS.get(keyword), raw[key]
            value = [*value.values()] if kind == "map" and isinstance(value, dict) else value
            if kind in ("map", "schemas", "schema"):
                pending += value if isinstance(value, list) else [value]
        if str(raw.get("type")).lower() in ("integer", "number") and "enum" in raw:
            with contextlib.suppress(TypeError, ValueError):  # They are numbers already.
                raw["enum"] = [json.loads(each) for each in raw["enum"]]
        if raw.get("nullable") is True:
            if "$ref" in keys and "anyOf" not in keys:
                raw["anyOf"] = [{keys["$ref"]: raw.pop(keys["$ref"])}]
            for key, null in (("enum", None), (keys.get("anyOf", "anyOf"), {"type": "null"})):
                if isinstance(raw.get(key), list) and null not in raw[key]:
                    raw[key].append(null)
    return root


def is_group(tool: Fields) -> bool:
    """Return whether this is Gemini's `Tool`, which holds any number of tools."""
    keys = _spellings("function_declarations", "computer_use", *_HOSTED)
    return "type" not in tool.data and not tool.data.keys().isdisjoint(keys)


def members_of(group: Fields) -> tuple[list[Fields], list[str]]:
    """Return a `Tool`'s functions, and the names of what a server runs by itself."""
    group.allow_only(_spellings("function_declarations", *_HOSTED))
    key = key_of(group, "function_declarations")
    functions = group.children(key) if key else []
    for function in functions:
        if "parameters" in function.data:
            function.data["parameters"] = standard_schema(function.data["parameters"])
    return functions, [each for each in group.data if each != key]


def choices_in(holder: Fields) -> Iterator[tuple[Any, str]]:
    """Yield each choice of tools as OpenAI's `tool_choice`, with its pointer."""
    if key := key_of(holder, "tool_config"):
        config = holder.child(key)
        others = ("retrieval_config", "include_server_side_tool_invocations")
        config.allow_only(_spellings("function_calling_config", *others))
        if key := key_of(config, "function_calling_config"):
            yield _choice(config.child(key), "allowed_function_names")
    if holder.pointer and "tool_choice" in holder.data:  # The Interactions API's.
        if isinstance(mode := holder.data["tool_choice"], str):
            yield _choice(Fields({"mode": mode}, f"{holder.pointer}/tool_choice"), "tools")
        else:
            yield _choice(holder.child("tool_choice").child("allowed_tools"), "tools")


def _choice(config: Fields, listing: str) -> tuple[Any, str]:
    config.allow_only(_spellings("mode", listing, "stream_function_call_arguments"))
    if (mode := _MODES.get(config.get("mode", str, "auto").lower())) is None:
        raise config.error("mode", 'expected "AUTO", "ANY", "NONE" or "VALIDATED"')
    names = config.strings(key_of(config, listing) or listing, [])
    if mode == "none" or not names:
        return mode, config.pointer
    tools = [{"type": "function", "name": name} for name in names]
    return {"type": "allowed_tools", "mode": mode, "tools": tools}, config.pointer
