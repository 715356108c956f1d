"""What decides a constraint's masks, as a key under which a bundle finds it."""

import json
from typing import Any

from fsm_guide.chat.tags import StructuralTag
from fsm_guide.chat.tools import ToolCalls, callable_in
from fsm_guide.constraints.base import Constraint, data_of, source_of
from fsm_guide.constraints.json_schema import JsonSchema, documents_of, layout_of
from fsm_guide.errors import ConstraintError
from fsm_guide.schema.digest import schema_digest
from fsm_guide.storage.bundle_file import key_of
from fsm_guide.storage.kinds import from_data


def mask_key(constraint: Constraint) -> str:
    """Return a key that leaves out descriptions, and all else that no mask depends on.

    Bundles store these keys, so no release may change them without a new format version.
    """
    try:
        return key_of(json.dumps(_deciding(constraint), sort_keys=True))
    except (ConstraintError, RecursionError):  # It is then found only as it is written.
        return key_of(source_of(constraint))


def _deciding(constraint: Constraint) -> dict[str, Any]:
    data = data_of(constraint)
    registry = data.pop("registry", None)  # What a schema uses of it is in that schema's digest.
    if data.get("answer"):
        data["answer"] = _deciding(from_data(data["answer"]))
    if isinstance(constraint, JsonSchema):
        data["schema"] = _digest(constraint)
    elif isinstance(constraint, StructuralTag):
        data["spec"] = _with_digests(data["spec"], registry)
    elif isinstance(constraint, ToolCalls):
        bodies = [tool[tool["type"]] for tool in data["tools"]]
        data["tools"] = [(body["name"], body.get("format")) for body in bodies]
        data["arguments"] = [(t["type"], _digest(schema)) for t, schema in callable_in(constraint)]
    return data


def _digest(constraint: JsonSchema) -> str:
    schema, registry, slips = documents_of(constraint)
    if any(slip.outcome == "refused" for slip in slips):
        raise ConstraintError("the schema has a slip that cannot be read")
    layout_of(constraint)  # It refuses an `x-guidance` below the root, which no digest sees.
    return schema_digest(schema, registry)


def _with_digests(node: Any, registry: Any) -> Any:
    """Return a part of a structural tag, with a digest in place of each schema."""
    if isinstance(node, list):
        return [_with_digests(each, registry) for each in node]
    if not isinstance(node, dict):
        return node
    return {
        key: _digest(JsonSchema(value, registry=registry))
        if key in ("schema", "json_schema")
        else _with_digests(value, registry)
        for key, value in node.items()
    }
