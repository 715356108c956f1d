"""Where a response format or a tool keeps its schema, for requests and for files alike."""

from collections.abc import Mapping
from typing import Any

ANY_OBJECT = {"type": "object"}
NO_ARGUMENTS = {"type": "object", "additionalProperties": False}
SCHEMA_KEYS: tuple[str, ...] = ("parameters", "input_schema", "inputSchema")
SCHEMA_KEYS += ("parameters_json_schema", "parametersJsonSchema")  # Gemini's.
# By the `type` of a wrapper: the keys under which it may hold a schema, and what none means.
_WRAPPERS: dict[str, tuple[tuple[str, ...], Any]] = {
    "json_object": (("schema",), ANY_OBJECT),
    "json_schema": (("schema",), None),
    "function": (SCHEMA_KEYS, NO_ARGUMENTS),
}
WRAPPER_TYPES = tuple(_WRAPPERS)


def unwrapped(wrapper: Mapping[str, Any], kind: str) -> tuple[Any, str | None]:
    """Return the schema in a wrapper of this kind, and its pointer there.

    Where the wrapper has none, the pointer is None, and the schema what that means; perhaps None.
    """
    keys, default = _WRAPPERS[kind]
    nest = "function" if kind == "function" else "json_schema"  # Only Chat Completions nests.
    body, pointer = wrapper, ""
    if isinstance(wrapper.get(nest), Mapping):
        body, pointer = wrapper[nest], f"/{nest}"
    found = ((body[key], f"{pointer}/{key}") for key in keys if body.get(key) is not None)
    return next(found, (default, None))
