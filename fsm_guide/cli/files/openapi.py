"""The schemas of an OpenAPI or Swagger document."""

import urllib.parse
from collections.abc import Iterator
from typing import Any

from fsm_guide._util.pointers import keys_of

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")


def schemas_of(document: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield by name each named schema, and each JSON body that an operation spells out.

    Each includes only the parts that it refers to, so an edit elsewhere leaves it unchanged.
    """
    for home in (("components", "schemas"), ("definitions",)):
        for name, schema in _member(document, *home).items():
            yield name, _with_targets(schema, document)
    for name, schema in _bodies(document):
        if schema and schema.keys() != {"$ref"}:
            yield name, _with_targets(schema, document)


def _member(value: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _bodies(document: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    holders = [
        (f"{kind}/{name}", holder)
        for kind in ("requestBodies", "responses")
        for name, holder in _member(document, "components", kind).items()
    ]
    for path in _member(document, "paths"):
        for method in _METHODS:
            operation = _member(document, "paths", path, method)
            name = operation.get("operationId", f"{method.upper()} {path}")
            parts = {"request": operation.get("requestBody"), **_member(operation, "responses")}
            holders += [(f"{name}.{part}", holder) for part, holder in parts.items()]
    for name, holder in holders:
        kinds = [kind for kind in _member(holder, "content") if "json" in kind]
        yield name, _member(holder, *(("content", kinds[0]) if kinds else ()), "schema")


def _with_targets(schema: Any, document: dict[str, Any]) -> Any:
    """Return the schema with the parts of the document that its `$ref`s reach, where they were."""
    if not isinstance(schema, dict):
        return schema
    targets: dict[tuple[str, ...], Any] = {}
    pending: list[Any] = [schema]
    while pending:
        value = pending.pop()
        members = value.values() if isinstance(value, dict) else value
        pending += [member for member in members if isinstance(member, dict | list)]
        reference = value.get("$ref") if isinstance(value, dict) else None
        if isinstance(reference, str) and reference.startswith("#/"):
            steps = keys_of(urllib.parse.unquote(reference))
            place = tuple(steps[: 2 if steps[0] == "definitions" else 3])
            parent = _member(document, *place[:-1])
            if place not in targets and place[-1] in parent:
                targets[place] = parent[place[-1]]
                pending.append({"": targets[place]})
    carried: dict[str, Any] = {}
    for place in sorted(targets, key=lambda place: (-len(place), place)):
        parent = carried
        for step in place[:-1]:
            parent = parent.setdefault(step, {})
        parent[place[-1]] = targets[place]
    return schema | carried
