"""Keywords that look as if they constrain a value, and do not."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from typing import Any

from fsm_guide.regex.formats import FORMATS
from fsm_guide.schema import dialects
from fsm_guide.schema.dialects import DEFAULT, NEEDS, Dialect
from fsm_guide.schema.documents import HOLD_SCHEMAS

_ANNOTATIONS = frozenset(
    {"$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"}
    | {"$comment", "title", "description", "default", "examples", "example", "deprecated"}
    | {"readOnly", "writeOnly", "contentEncoding", "contentMediaType", "contentSchema"}
    | {"discriminator", "externalDocs", "propertyOrder", "propertyOrdering", "comment"}
    | {"enumNames", "markdownDescription", "defaultSnippets", "errorMessage"}
)
_KNOWN = HOLD_SCHEMAS | _ANNOTATIONS
_FOREIGN = {
    "min": "minimum",
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "divisibleBy": "multipleOf",
    "max": "maximum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "regex": "pattern",
    "extends": "allOf",
    "disallow": "not",
    "choices": "enum",
    "optional": "required",
}
_FOREIGN_FORMATS = {"url": "uri", "guid": "uuid", "timestamp": "date-time", "ip-address": "ipv4"}
_TYPES_OF = {
    keyword: types
    for keywords, types in (
        (dialects.NUMBER_KEYWORDS, ("number", "integer")),
        (dialects.STRING_KEYWORDS - {"format"}, ("string",)),  # OpenAPI gives numbers formats.
        (dialects.ARRAY_KEYWORDS, ("array",)),
        (dialects.OBJECT_KEYWORDS, ("object",)),
    )
    for keyword in keywords
}
_SIZE_WORDS = {"string": "Length", "array": "Items", "object": "Properties"}


def idle_keywords(raw: dict[str, Any], dialect: Dialect) -> Iterator[tuple[str, str, str, str]]:
    """Yield each key of a sub-schema that has no effect: with a rule, a message and a fix."""
    for keyword, value in raw.items():
        if keyword not in _KNOWN and not _is_own_annotation(keyword):
            meant = _FOREIGN.get(keyword) or _nearest(keyword, _KNOWN)
            if meant in HOLD_SCHEMAS or meant == "description":  # Prompts show descriptions.
                message = f'"{keyword:.60}" is no keyword, so it has no effect'
                yield keyword, "misspelt-keyword", message, f'Use "{meant}"'
        elif keyword == "format" and isinstance(value, str) and value not in FORMATS:
            if meant := _FOREIGN_FORMATS.get(value.lower()) or _nearest(value, FORMATS):
                message = f'"{value:.60}" is no standard format, so it has no effect'
                yield keyword, "misspelt-keyword", message, f'Use "{meant}"'
        elif reason := _why_ignored(keyword, raw, dialect):
            yield keyword, "ignored-keyword", f'"{keyword}" {reason[0]}', reason[1]


def _is_own_annotation(keyword: str) -> bool:
    return keyword.startswith(("x-", "_")) and not keyword.startswith("x-substr")


def _why_ignored(keyword: str, raw: dict[str, Any], dialect: Dialect) -> tuple[str, str] | None:
    if keyword in DEFAULT.keywords and keyword not in dialect.keywords:
        return 'is not in the draft that "$schema" names', 'Change or remove "$schema"'
    if dialect.ref_hides_siblings and "$ref" in raw and keyword in dialect.keywords - {"$ref"}:
        return 'has no effect beside "$ref" in this draft', 'Move "$ref" into an "allOf"'
    if keyword == "nullable":
        if raw[keyword] is not True:
            return None
        if isinstance(members := raw.get("enum"), list) and None not in members:
            return 'has no effect, since "enum" does not list null', 'Add null to "enum"'
        if "type" not in raw and not raw.keys().isdisjoint(("anyOf", "oneOf", "allOf", "$ref")):
            return 'has no effect without "type"', 'Use "anyOf", with {"type": "null"} in it'
    if (needed := NEEDS.get(keyword)) and needed not in raw:
        return f'has no effect without "{needed}"', f'Add "{needed}", or remove it'
    if keyword == "additionalItems" and not isinstance(raw.get("items"), list):
        return 'has no effect unless "items" is a list', 'Use "items", or remove it'
    types = raw.get("type")
    types = [types] if isinstance(types, str) else types
    wanted = _TYPES_OF.get(keyword)
    if wanted is None or not isinstance(types, list) or any(name in wanted for name in types):
        return None
    fix = "Remove it"
    if keyword[:3] in ("min", "max") and types:
        fix = f'Use "{keyword[:3]}{_SIZE_WORDS.get(str(types[0]), "imum")}"'
    return f"applies only to {wanted[0]}s", fix


def _nearest(name: str, known: Iterable[str]) -> str | None:
    by_letters = {_letters(option): option for option in sorted(known)}
    letters = _letters(name[:40])
    swapped = [key for key in by_letters if len(key) > 3 and sorted(key) == sorted(letters)]
    close = swapped or difflib.get_close_matches(letters, by_letters, 1, 0.82)
    return by_letters[close[0]] if close else None


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
