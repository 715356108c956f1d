"""Schemas in files: in JSON or YAML, bare or inside an OpenAI-style wrapper."""

import contextlib
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fsm_guide.chat.wrappers import WRAPPER_TYPES, unwrapped
from fsm_guide.cli.files.json_text import parse_json
from fsm_guide.cli.files.text import FilePath, Malformed, name_of, read_text
from fsm_guide.cli.files.yaml_text import YamlReader
from fsm_guide.errors import FsmGuideWarning, LimitError
from fsm_guide.limits import Limits, Quota
from fsm_guide.schema.dialects import DEFAULT
from fsm_guide.schema.meanings import keyword_meant

_ENVELOPES = ("response_format", "text", "format", "tools")  # The fields of a request.


def read_document(path: FilePath, limits: Limits | None = None) -> Any:
    """Return the data in a JSON or YAML file."""
    text, suffix = read_text(path, limits), Path(path).suffix.lower()
    with faults_of(path):
        if not text.strip():
            raise Malformed("the file is empty.")
        if suffix in (".yaml", ".yml") or not (".json" in suffix or text.lstrip()[0] in "{[/"):
            return YamlReader(Quota(limits)).parse(text)
        return parse_json(text)


def schema_in(document: Any, path: FilePath) -> dict[str, Any] | bool:
    with faults_of(path):
        if is_openapi(document):
            raise Malformed("this is an OpenAPI document, not one schema. Give it its own file.")
        schema = unwrap(document)
    if isinstance(schema, dict) and schema and not _keywords(schema):
        warnings.warn(
            f'{name_of(path)} has no keyword such as "type" or "properties" at its top level, so '
            "it allows any JSON. Is it a schema?",
            FsmGuideWarning,
            stacklevel=2,
        )
    return schema


def is_openapi(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and isinstance(document.get("openapi", document.get("swagger")), str | int | float)
        and not _keywords(document)
    )


@contextlib.contextmanager
def faults_of(path: FilePath, line: int | None = None) -> Iterator[None]:
    """Put the file's name in any error of parsing. Give `line` if only that line is parsed."""
    place = path if line is None else f"{path}, line {line}"
    try:
        yield
    except Malformed as fault:
        raise Malformed(fault.problem, line or fault.line).located(path) from None
    except RecursionError:
        raise LimitError(
            f"{name_of(place)} is nested too deeply to read, far past max_depth. Move inner "
            "schemas into $defs."
        ) from None


def unwrap(document: Any) -> dict[str, Any] | bool:
    """Take the schema out of a request, a `response_format` or a tool."""
    if isinstance(document, list) and document and all(map(_is_tool, document)):
        if len(document) > 1:
            raise Malformed(f"it holds {len(document)} tools. Keep one in each file.")
        document = document[0]
    if isinstance(document, bool):
        return document
    if not isinstance(document, dict):
        shown = json.dumps(document)[:40]
        raise Malformed(f"a schema is an object, true or false, but this is {shown}.")
    # A schema may have keys of these names too, so a wrapper must have no keyword of its own.
    kind, keywords = document.get("type"), _keywords(document)
    keywords -= {"type"} if kind in WRAPPER_TYPES else set()
    keywords -= {"format"} if isinstance(document.get("format"), dict) else set()
    if kind != "json_object" and (keywords or "$schema" in document):
        return document
    for key in _ENVELOPES:
        inner = document.get(key)
        if isinstance(inner, dict | bool) or (key == "tools" and isinstance(inner, list)):
            if key != "text" or (isinstance(inner, dict) and "format" in inner):
                return unwrap(inner)
    kind = "function" if isinstance(document.get("function"), dict) else kind
    for each in WRAPPER_TYPES:
        schema, pointer = unwrapped(document, each)
        if pointer and isinstance(schema, dict | bool):
            return unwrap(schema)
    if isinstance(document.get("json_schema"), dict | bool):  # SGLang has the schema itself there.
        return unwrap(document["json_schema"])
    default = unwrapped({}, kind)[0] if kind in WRAPPER_TYPES else None
    return dict(default or document)


def request_with_tools(document: Any) -> dict[str, Any] | None:
    """Return a tool, a list of tools or a request that has some, as a request. Otherwise None."""
    is_request = isinstance(document, dict) and "tools" in document
    tools = document["tools"] if is_request else document
    if isinstance(tools, dict) and not is_request:
        is_lone_tool = "function" in tools or unwrapped(tools, "function")[1] is not None
        tools = [tools] if is_lone_tool else []
    if not (isinstance(tools, list) and tools and all(map(_is_tool, tools))):
        return None
    if is_request:
        return None if _keywords(document) else document
    is_other = any(tool.keys() & {"schema", "regex", "grammar"} for tool in tools)
    return None if is_other else {"tools": tools}


def _keywords(document: dict[str, Any]) -> set[str]:
    """Return the keys that constrain a value, in any spelling that is read."""
    return {key for key in document if keyword_meant(str(key)) in DEFAULT.keywords}


def _is_tool(entry: Any) -> bool:
    return isinstance(entry, dict) and not entry.keys().isdisjoint(("function", "custom", "name"))
