"""The options of `JsonSchema`, for the constraints that hold schemas."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from fsm_guide.chat.documents import moved
from fsm_guide.constraints.base import Context, fields_of
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.errors import ConstraintError


@dataclasses.dataclass(frozen=True)
class SchemaOptions:
    key_order: str = "declared"
    whitespace: str | int = "flexible"
    extra_keys: bool = True
    defer: bool = False
    registry: Mapping[str, Any] | None = None

    def checked(self) -> dict[str, Any]:
        """Return those that are not at their default, as JSON data; or raise `UsageError`.

        Only these go into a source, so that a new option leaves stored sources as they are.
        """
        given = fields_of(JsonSchema(True, **vars(self)))
        return {
            f.name: given[f.name] for f in dataclasses.fields(self) if given[f.name] != f.default
        }


@contextlib.contextmanager
def placed(context: Context, pointer: str, subject: str = "") -> Iterator[None]:
    """Let the errors and reports of a part point to its place in the whole."""
    n_deferred, n_narrowed = len(context.deferred), len(context.narrowed)
    try:
        yield
    except ConstraintError as error:
        raise moved(error, pointer, subject) from None
    context.deferred[n_deferred:] = [pointer + each for each in context.deferred[n_deferred:]]
    context.narrowed[n_narrowed:] = [
        f"#{pointer}{each[1:]}" if each.startswith("#") else each
        for each in context.narrowed[n_narrowed:]
    ]
