"""Regular constraints. Each compiles to one flat automaton, with no stack and no registers."""

import abc
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fsm_guide.automaton.encode import encode
from fsm_guide.automaton.kernels.encode import UTF8
from fsm_guide.constraints.base import Constraint, Context
from fsm_guide.constraints.sharing import check_sharing
from fsm_guide.errors import ConstraintError, UnsatisfiableError
from fsm_guide.limits import Allowance
from fsm_guide.tables.layout import JUMP
from fsm_guide.text.algebra import from_interegular, from_strings, from_table
from fsm_guide.text.dfa import CharDfa
from fsm_guide.text.regex import python_regex


class Regular(Constraint):
    @abc.abstractmethod
    def _language(self, allowance: Allowance) -> CharDfa: ...

    def _build(self, context: Context, module: int, then: int) -> int:
        builder = context.builder
        dfa = self._language(builder.allowance)
        if dfa.is_empty:
            raise UnsatisfiableError(f"{self!r} matches no text")
        fragment = encode(dfa, UTF8, builder.allowance)
        shift = builder.fragment(module, fragment)
        for state in fragment.accepting.tolist():
            builder.links += (state + shift, JUMP, 0, 0, then)
        return shift + 1


class Regex(Regular):
    r"""The texts that `re.fullmatch` matches; `\d \w \s \b` are ASCII unless `(?u)` is set."""

    _kind = "regex"

    def __init__(self, pattern: str) -> None:
        if not isinstance(pattern, str):
            raise ConstraintError(
                f"the pattern is a {type(pattern).__name__}, but must be a str. Write any flags "
                "into it, as in (?i)."
            )
        self._pattern = pattern

    @property
    def pattern(self) -> str:
        return self._pattern

    def _fields(self) -> dict[str, Any]:
        return {"pattern": self._pattern}

    def _language(self, allowance: Allowance) -> CharDfa:
        return python_regex(self._pattern, allowance)


class Choice(Regular):
    """Exactly one of some texts."""

    _kind = "choice"

    def __init__(self, choices: Iterable[str]) -> None:
        if isinstance(choices, str | bytes | Mapping) or not isinstance(choices, Iterable):
            raise ConstraintError(
                f"choices is a {type(choices).__name__}, but must be a list of strings"
            )
        check_sharing(texts := tuple(choices), "The list of choices")
        for i, text in enumerate(texts):
            if not isinstance(text, str):
                raise ConstraintError(
                    f"choice {i} is {text!r}, but must be a str. For other values, use "
                    'JsonSchema({"enum": [...]}).'
                )
            if not text.isascii() and any(0xD800 <= ord(char) <= 0xDFFF for char in text):
                raise ConstraintError(f"choice {i} has a lone surrogate, which no text can hold")
        if not texts:
            raise UnsatisfiableError("there are no choices. Give at least one.")
        self._choices = tuple(sorted(texts)) if isinstance(choices, set | frozenset) else texts

    @property
    def choices(self) -> tuple[str, ...]:
        return self._choices

    def _fields(self) -> dict[str, Any]:
        return {"choices": list(self._choices)}

    def _language(self, allowance: Allowance) -> CharDfa:
        return from_strings(self._choices, allowance)


class Fsm(Regular):
    """The texts that an `interegular` automaton accepts."""

    _kind = "fsm"
    _TABLES = ("starts", "classes", "targets", "accepting")

    def __init__(self, fsm: Any) -> None:
        self._dfa = from_interegular(fsm, Allowance())

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self._dfa, name).astype(int).tolist() for name in self._TABLES}

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> "Fsm":
        self = object.__new__(cls)
        starts, classes, targets, accepting = (np.array(fields[name]) for name in cls._TABLES)
        self._dfa = from_table(starts, classes, targets, accepting != 0, Allowance())
        return self

    def _language(self, allowance: Allowance) -> CharDfa:
        return self._dfa
