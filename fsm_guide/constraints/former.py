"""The source that a constraint had in an earlier release, whose bundles are filed under that."""

import contextlib
import json

from fsm_guide.constraints.base import Constraint, source_of, types_of


def former_source(constraint: Constraint) -> str | None:
    """Return its source with the schemas that its Python types first had, if any differs."""
    from fsm_guide.schema.python_types import first_schema_of, schema_of

    source = source_of(constraint)
    for python_type in types_of(constraint):
        with contextlib.suppress(TypeError, ValueError, RuntimeError):  # It had no schema then.
            now, then = (
                json.dumps(schema(python_type), separators=(",", ":"))
                for schema in (schema_of, first_schema_of)
            )
            source = source.replace(now, then)
    return None if source == source_of(constraint) else source
