"""Python types as schemas, and JSON texts as values of those types. Pydantic does both."""

from __future__ import annotations

import functools
import threading
import typing
from typing import Any

from fsm_guide.errors import ConstraintError, ValidationError
from fsm_guide.schema.documents import pointer_to

_BUILDING = threading.RLock()


def schema_of(python_type: Any) -> dict[str, Any]:
    """Return the schema of the JSON that `parse` reads as a `python_type`."""
    from pydantic_core import SchemaError

    from fsm_guide.schema.pydantic_schemas import StrictSchemas

    try:
        schema: dict[str, Any] = _adapter(python_type).json_schema(schema_generator=StrictSchemas)
    except (TypeError, NameError, RuntimeError) as error:  # Pydantic's errors derive from these.
        raise _unusable(python_type, error) from None
    except SchemaError as error:  # Such as a pattern that Pydantic's engine refuses.
        reason = str(error).rpartition("\n")[2].strip()
        raise ConstraintError(f"Pydantic refuses {python_type!r:.200}: {reason}") from None
    return schema


def parse(python_type: Any, text: str) -> Any:
    """Return `text` as a `python_type`, or raise `ValidationError`."""
    import pydantic

    try:
        return _adapter(python_type).validate_json(text)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise ValidationError(f"#{pointer_to(((), *first['loc']))}: {first['msg']}") from error


def _adapter(python_type: Any) -> Any:
    # Type expressions can be equal though their members' order differs, so only classes are kept.
    is_class = isinstance(python_type, type) and typing.get_origin(python_type) is None
    return (_class_adapter if is_class else _new_adapter)(python_type)


def _new_adapter(python_type: Any) -> Any:
    import pydantic
    from pydantic._internal import _generate_schema

    # Before Python 3.12 Pydantic refuses `typing.TypedDict`, only because it cannot see a
    # `__pydantic_config__` that one inherits. Without this flag, its error says what to use.
    flags = vars(_generate_schema)
    with _BUILDING:
        before = flags.get("_SUPPORTS_TYPEDDICT")
        flags["_SUPPORTS_TYPEDDICT"] = True
        try:
            return pydantic.TypeAdapter(python_type)
        finally:
            flags["_SUPPORTS_TYPEDDICT"] = before


_class_adapter = functools.lru_cache(maxsize=256)(_new_adapter)


def _unusable(python_type: Any, error: Exception) -> ConstraintError:
    reason = str(error).partition("\n")[0].partition(". Set `")[0].rstrip(".")
    return ConstraintError(
        f"{python_type!r:.200} has no JSON form: {reason}. Use a Pydantic model, a dataclass, a "
        "TypedDict, an enum or an expression such as list[int], all of whose types are defined"
    )
