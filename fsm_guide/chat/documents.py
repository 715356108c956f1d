"""Reads the JSON that clients send: requests, tool definitions and structural tags."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from fsm_guide.constraints.sharing import check_sharing
from fsm_guide.errors import ConstraintError, LimitError, UnsupportedError

_Value = TypeVar("_Value")
_TYPE_NAMES = {
    str: "a string",
    bool: "true or false",
    int: "an integer",
    list: "a list",
    dict: "an object",
}


def as_data(value: object, what: str) -> Any:
    """Return a copy as plain JSON data. JSON text is parsed, and a Pydantic object is dumped.

    A Pydantic model becomes its schema.
    """
    check_sharing(value, what)
    try:
        text = value if isinstance(value, str | bytes) else json.dumps(value, default=_dumped)
        return json.loads(text)
    except RecursionError:
        raise LimitError(f"{what} is nested too deeply for Python's recursion limit.") from None
    except (TypeError, ValueError) as error:
        raise ConstraintError(f"{what} is not JSON: {error}.") from None


def _dumped(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, type) and hasattr(value, "model_json_schema"):
        from fsm_guide.schema.python_types import schema_of

        return schema_of(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=False)
    raise TypeError(f"it holds a {type(value).__name__}")


def as_mapping(value: Any) -> Mapping[str, Any] | None:
    """Return the fields of a mapping, a Pydantic object, a dataclass or a msgspec struct."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, type):
        return None
    if type(value).__module__ == "google.genai.types":  # These may hold types and functions.
        return dict(value)
    if hasattr(value, "model_dump"):
        dumped = as_data(value, "The request")
        return dumped if isinstance(dumped, dict) else None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    names = getattr(value, "__struct_fields__", None)
    return None if names is None else {name: getattr(value, name) for name in names}


class Fields:
    """One JSON object, whose errors carry its pointer. A field that is null counts as absent."""

    def __init__(self, data: object, pointer: str) -> None:
        if (given := as_mapping(data)) is None:
            raise ConstraintError(f"expected an object, not {data!r:.60}", pointer)
        self.data: dict[str, Any] = {key: each for key, each in given.items() if each is not None}
        self.pointer = pointer

    def error(self, name: str, problem: str) -> ConstraintError:
        return ConstraintError(problem, f"{self.pointer}/{name}")

    def unsupported(self, name: str, problem: str) -> UnsupportedError:
        return UnsupportedError(problem, f"{self.pointer}/{name}")

    def any(self, name: str) -> Any:
        if name not in self.data:
            raise ConstraintError(f"the field {name!r} is missing", self.pointer)
        return self.data[name]

    def get(self, name: str, kind: type[_Value], default: _Value | None = None) -> _Value:
        """Return a field of this type; without a default, it is required."""
        value = self.any(name) if default is None else self.data.get(name, default)
        if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
            raise self.error(name, f"expected {_TYPE_NAMES[kind]}, not {value!r:.60}")
        return value

    def strings(self, name: str, default: list[str] | None = None) -> list[str]:
        values = self.get(name, list, default)
        if not all(isinstance(value, str) and value for value in values):
            raise self.error(name, "expected a list of strings, none of them empty")
        return values

    def child(self, name: str) -> "Fields":
        return Fields(self.any(name), f"{self.pointer}/{name}")

    def children(self, name: str) -> list["Fields"]:
        items = self.get(name, list)
        return [Fields(item, f"{self.pointer}/{name}/{i}") for i, item in enumerate(items)]

    def allow_only(self, names: Iterable[str]) -> None:
        known = sorted(names)
        for name in self.data:
            if name not in known:
                raise UnsupportedError(
                    f"the field {name!r:.60} is unknown, so it cannot be enforced. The fields "
                    f"here are {', '.join(known)}",
                    self.pointer,
                )


def moved(error: ConstraintError, pointer: str, subject: str = "") -> ConstraintError:
    """Return `error` as it reads in a document that holds its source at `pointer`."""
    return type(error)(subject + error.message, pointer + (error.pointer or ""))


def conflict(*pointers: str) -> ConstraintError:
    names = " and ".join(pointer[1:].replace("/", ".") for pointer in pointers)
    return ConstraintError(f"The request has conflicting constraints: {names}. Keep one of them.")
