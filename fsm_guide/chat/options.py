"""The options of `JsonSchema`, for the constraints that hold schemas."""

import contextlib
from collections.abc import Iterator
from typing import Any

from fsm_guide.chat.documents import moved
from fsm_guide.constraints.base import Constraint, Context, fields_of
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.errors import ConstraintError, UsageError

_DEFAULTS = {"whitespace": "flexible", "max_indent": 64, "defer": False, "registry": None}


class Default(str):
    """A text that stands in for an argument which was left out. A chat template may overrule it."""


def schema_options(**options: Any) -> dict[str, Any]:
    """Return the options as a source holds them, without `_DEFAULTS`; or raise `UsageError`."""
    given = fields_of(JsonSchema(True, **options))
    return {name: given[name] for name in options if given[name] != _DEFAULTS.get(name, ...)}


def check_answer(answer: object) -> Constraint:
    """Return `answer` as a part of another constraint. A schema or a type stands for its JSON."""
    if not isinstance(answer, Constraint):
        try:
            answer = JsonSchema(answer)
        except ConstraintError as error:
            raise UsageError(
                f"answer must be a Constraint, a schema or a Python type, but {error.message}"
            ) from None
    return answer


@contextlib.contextmanager
def placed(context: Context, pointer: str, subject: str = "") -> Iterator[None]:
    """Let the errors and reports of a part point to its place in the whole."""
    n_deferred, n_narrowed = len(context.deferred), len(context.narrowed)
    n_ignored = len(context.ignored)
    try:
        yield
    except ConstraintError as error:
        raise moved(error, pointer, subject) from None
    context.deferred[n_deferred:] = [pointer + each for each in context.deferred[n_deferred:]]
    for reports, start in ((context.ignored, n_ignored), (context.narrowed, n_narrowed)):
        reports[start:] = [
            f"#{pointer}{each[1:]}" if each.startswith("#") else each for each in reports[start:]
        ]
