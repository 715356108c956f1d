"""What every kind of constraint provides."""

import abc
import functools
import json
from dataclasses import dataclass, field
from typing import Any, ClassVar

from fsm_guide.automaton.builder import Builder
from fsm_guide.runtime.guide import Guide
from fsm_guide.vocabulary.vocabulary import Vocabulary


@dataclass(slots=True)
class Context:
    """One compile: the automaton so far, and what its parts have to report."""

    builder: Builder
    vocabulary: Vocabulary
    deferred: list[str] = field(default_factory=list)
    narrowed: list[str] = field(default_factory=list)
    memo: dict[object, Any] = field(default_factory=dict)  # Lets parts share modules.


class Constraint(abc.ABC):
    """A set of texts. Immutable; two are equal if they were made from the same source."""

    _kind: ClassVar[str]  # Stored in index files, so it never changes.
    _plain_guides = True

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

    def _data(self) -> dict[str, Any]:
        return {"kind": self._kind, **self._fields()}

    def _serialise(self) -> str:
        return json.dumps(self._data(), separators=(",", ":"))

    @functools.cached_property
    def _source(self) -> str:
        """The data as ASCII text, which keys the cache and is kept in index files."""
        return self._serialise()

    def _guide_class(self) -> type[Guide]:
        """Return the class of its guides. It is asked only if `_plain_guides` is False."""
        return Guide

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constraint) and self._source == other._source

    def __hash__(self) -> int:
        return hash(self._source)

    def __repr__(self) -> str:
        text = ", ".join(f"{name}={value!r}" for name, value in self._fields().items())
        return f"{type(self).__name__}({text if len(text) < 200 else text[:197] + '...'})"
