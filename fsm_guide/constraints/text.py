"""Regular constraints. Each compiles to one finite automaton, with a count for long repeats."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fsm_guide.automaton.builder import Builder
from fsm_guide.automaton.encode import Fragment, encode
from fsm_guide.automaton.kernels.encode import UTF8
from fsm_guide.automaton.lists import list_fragment
from fsm_guide.automaton.runs import call_runs
from fsm_guide.constraints.base import Constraint, Context
from fsm_guide.constraints.sharing import check_sharing
from fsm_guide.errors import ConstraintError, UnsatisfiableError, UsageError
from fsm_guide.limits import Allowance
from fsm_guide.regex.algebra import from_interegular, from_table
from fsm_guide.regex.charset import is_writable
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.patterns import python_outline
from fsm_guide.regex.substring import UNITS, quotes
from fsm_guide.schema.dialects import QUOTE_OF, QUOTE_UNIT
from fsm_guide.tables.layout import JUMP


class Regular(Constraint):
    """A constraint whose index has a flat view."""

    def _spelt(self, dfa: CharDfa, allowance: Allowance) -> Fragment:
        if dfa.is_empty:
            raise UnsatisfiableError(f"{self!r} matches no text")
        return encode(dfa, UTF8, allowance)


def _copy_in(builder: Builder, fragment: Fragment, module: int, then: int) -> int:
    """Return the start of a copy of `fragment` that goes on as `then`."""
    shift = builder.fragment(module, fragment)
    for state in fragment.accepting.tolist():
        builder.links += (state + shift, JUMP, 0, 0, then)
    return shift + START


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

    def _build(self, context: Context, module: int, then: int) -> int:
        builder = context.builder
        outline = python_outline(self._pattern, builder.allowance, may_end=context.is_end(then))
        start = _copy_in(builder, self._spelt(outline.dfa, builder.allowance), module, then)
        call_runs(builder, outline, start - START, UTF8, b"", then)
        return start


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
            if not is_writable(text):
                raise ConstraintError(f"choice {i} has a lone surrogate, which no text can hold")
        if not texts:
            raise UnsatisfiableError("there are no choices. Give at least one.")
        self._choices = tuple(sorted(texts)) if isinstance(choices, set | frozenset) else texts

    @property
    def choices(self) -> tuple[str, ...]:
        return self._choices

    def _fields(self) -> dict[str, Any]:
        return {"choices": list(self._choices)}

    def _build(self, context: Context, module: int, then: int) -> int:
        builder = context.builder
        fragment = list_fragment([text.encode() for text in self._choices], builder.allowance)
        return _copy_in(builder, fragment, module, then)


class Substring(Regular):
    """A non-empty run of the whole words of `document`, or with `unit="character"` any part of it.

    In a Python type, `Annotated[str, Substring(document)]` is a string that holds such a quote.
    """

    _kind = "substring"

    def __init__(self, document: str, *, unit: str = "word") -> None:
        if not isinstance(document, str):
            raise ConstraintError(f"the document is a {type(document).__name__}, but must be a str")
        if unit not in UNITS:
            raise UsageError(f'unit is {unit!r:.60}, but must be "word" or "character"')
        if not (document.strip() if unit == "word" else document):
            raise UnsatisfiableError(f"the document has no {unit} to quote. Give it some text.")
        self._document, self._unit = document, unit

    def _fields(self) -> dict[str, Any]:
        return {"document": self._document, "unit": self._unit}

    def _build(self, context: Context, module: int, then: int) -> int:
        builder = context.builder
        dfa = quotes(self._document, self._unit, builder.allowance)
        return _copy_in(builder, self._spelt(dfa, builder.allowance), module, then)

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from fsm_guide.schema.pydantic_strings import quoting

        return quoting(handler(source), self._document, self._unit)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        from fsm_guide.schema.pydantic_strings import both

        quote = {QUOTE_OF: self._document} | (
            {QUOTE_UNIT: self._unit} if self._unit != "word" else {}
        )
        return both(handler(schema), quote)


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

    def _build(self, context: Context, module: int, then: int) -> int:
        builder = context.builder
        return _copy_in(builder, self._spelt(self._dfa, builder.allowance), module, then)
