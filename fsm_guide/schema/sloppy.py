"""The marks of sloppy generators, which no draft allows but whose meaning is plain."""

from collections.abc import Iterator
from typing import Any

from fsm_guide.schema.documents import HOLD_SCHEMAS, Place, inner_schemas

_NEVER_NULL = (HOLD_SCHEMAS | {"$schema"}) - {"const"}
# A value in one of these places is there by definition, or its parent can require it.
_MAY_BE_REQUIRED = frozenset({"properties", "items", "prefixItems", "additionalProperties"})


def may_be_sloppy(text: str) -> bool:
    """Return False if a schema's compact JSON text surely has no such mark."""
    return ":null" in text or '"required":true' in text or '"required":false' in text


def marks(raw: dict[str, Any], place: Place) -> Iterator[str]:
    """Yield the keywords of a sub-schema that are null, or a boolean `required`."""
    yield from (name for name, value in raw.items() if value is None and name in _NEVER_NULL)
    required = raw.get("required")
    if required is False or (required is True and place and place[1] in _MAY_BE_REQUIRED):
        yield "required"


def tidy(document: object) -> None:
    """Rewrite a document, in place, as its author meant it."""
    pending: list[tuple[Any, Place]] = [(document, ())]
    while pending:
        raw, place = pending.pop()
        if not isinstance(raw, dict):
            continue
        for keyword in list(marks(raw, place)):
            del raw[keyword]
        properties, listed = raw.get("properties"), raw.get("required", [])
        if isinstance(properties, dict) and isinstance(listed, list):
            for name, inner in properties.items():
                if isinstance(inner, dict) and inner.get("required") is True and name not in listed:
                    listed.append(name)
                    raw["required"] = listed
        pending += inner_schemas(raw, place)
