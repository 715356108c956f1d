"""What every kind of constraint provides."""

import abc
import functools
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar

from fsm_guide.automaton.builder import Builder
from fsm_guide.errors import UnsupportedError, UsageError
from fsm_guide.tables.layout import EXIT
from fsm_guide.vocabulary.vocabulary import Vocabulary


@dataclass(slots=True)
class Context:
    """One compile: the automaton so far, and what its parts have to report."""

    builder: Builder
    vocabulary: Vocabulary
    deferred: list[str] = field(default_factory=list)
    narrowed: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # Misspelt keywords and useless rules.
    memo: dict[object, Any] = field(default_factory=dict)  # Lets parts share modules.

    def is_end(self, state: int) -> bool:
        """Return whether `state` is the one in which the whole text ends: the first to be made."""
        return self.builder.states[:3] == [state, 0, EXIT]


class _OfInstances:
    """A method that only instances have, so that Pydantic does not call it on the class."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, instance: object, owner: type) -> Any:
        return None if instance is None else functools.partial(self._method, instance)


class Constraint(abc.ABC):
    """A set of texts. Immutable; two are equal if they were made from the same source."""

    _kind: ClassVar[str]  # Stored in index files, so it never changes.

    @abc.abstractmethod
    def _fields(self) -> dict[str, Any]:
        """Return, as JSON data, everything that decides which texts are allowed."""

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> "Constraint":
        return cls(**fields)

    @abc.abstractmethod
    def _build(self, context: Context, module: int, then: int) -> int:
        """Return a state of `module` that takes one of the texts, and goes on as state `then`.

        Raise `UnsatisfiableError` if there is no such text.
        """

    def _as_keywords(self) -> dict[str, Any]:
        """Return the keywords that hold a JSON string to these texts, for `Annotated[str, ...]`."""
        raise UnsupportedError(
            f"a {type(self).__name__} cannot annotate a type. Use Regex, Choice or Substring on a "
            "str, or give the field a type of its own"
        )

    @_OfInstances
    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from fsm_guide.schema.annotated import core_schema_with

        return core_schema_with(self._as_keywords(), type(self).__name__, source, handler)

    @_OfInstances
    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        from fsm_guide.schema.annotated import json_schema_with

        return json_schema_with(self._as_keywords(), schema, handler)

    @functools.cached_property
    def _source(self) -> str:
        return json.dumps(data_of(self), separators=(",", ":"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constraint) and self._source == other._source

    def __hash__(self) -> int:
        return hash(self._source)

    def __repr__(self) -> str:
        text = ", ".join(f"{name}={value!r}" for name, value in self._fields().items())
        return f"{type(self).__name__}({text if len(text) < 200 else text[:197] + '...'})"


# What the rest of the library needs of a constraint. These are not methods, which would be public.


def build_states(constraint: Constraint, context: Context, module: int, then: int) -> int:
    """Return a state of `module` that takes one of its texts, and goes on as state `then`."""
    return constraint._build(context, module, then)


def fields_of(constraint: Constraint) -> dict[str, Any]:
    """Return, as JSON data, the arguments that it was made from."""
    return constraint._fields()


def from_fields(kinds: Iterable[type[Constraint]], kind: str, fields: dict[str, Any]) -> Constraint:
    """Undo `fields_of`, with the class among `kinds` that is stored as `kind`."""
    return {each._kind: each for each in kinds}[kind]._from_fields(fields)


def data_of(constraint: Constraint) -> dict[str, Any]:
    """Return its kind and its fields. `kinds.from_data` is the way back."""
    return {"kind": constraint._kind, **constraint._fields()}


def source_of(constraint: Constraint) -> str:
    """Return its data as ASCII text, which keys the cache and bundles, and is kept in files."""
    return constraint._source


def check_constraint(constraint: object, name: str) -> None:
    """Raise `UsageError` unless the argument `name` is a constraint."""
    if not isinstance(constraint, Constraint):
        raise UsageError(
            f"{name} is a {type(constraint).__name__}, but must be a Constraint. Wrap it, as in "
            "JsonSchema(schema) or Regex(pattern)."
        )
