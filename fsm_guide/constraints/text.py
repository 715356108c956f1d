"""Regular constraints. Each compiles to one finite automaton, with a count for long repeats."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from types import EllipsisType
from typing import Any

import numpy as np

from fsm_guide.automaton.builder import Builder
from fsm_guide.automaton.encode import Fragment, encode
from fsm_guide.automaton.kernels.encode import UTF8
from fsm_guide.automaton.lists import list_fragment
from fsm_guide.automaton.loops import call_loops
from fsm_guide.constraints.base import Constraint, Context
from fsm_guide.constraints.sharing import check_sharing
from fsm_guide.errors import ConstraintError, UnsatisfiableError, UnsupportedError, UsageError
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import from_interegular, from_table
from fsm_guide.regex.charset import is_writable
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.patterns import parse_fullmatch, python_counting
from fsm_guide.regex.substring import UNITS, WHITESPACES, Quoting, quotes, spans
from fsm_guide.schema.dialects import PATTERN_SYNTAX, QUOTE_OF, QUOTE_UNIT, QUOTE_WHITESPACE
from fsm_guide.tables.layout import JUMP

_GLOBAL_FLAGS = re.compile(r"\(\?[a-zA-Z]+\)")


class Regular(Constraint):
    """A constraint whose index has a flat view."""

    def _spelt(self, dfa: CharDfa, quota: Quota) -> Fragment:
        if dfa.is_empty:
            raise UnsatisfiableError(f"{self!r} matches no text")
        return encode(dfa, UTF8, quota)


def _copy_in(builder: Builder, fragment: Fragment, module: int, then: int) -> int:
    """Return the start of a copy of `fragment` that goes on as `then`."""
    shift = builder.fragment(module, fragment)
    for state in fragment.accepting.tolist():
        builder.links += (state + shift, JUMP, 0, 0, then)
    return shift + START


class Regex(Regular):
    r"""The texts that `re.fullmatch` matches; `\d \w \s \b` are ASCII unless `(?u)` is set.

    In a Python type, `Annotated[str, Regex(pattern)]` is a string that holds such a text.
    """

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
        counting = python_counting(self._pattern, builder.quota, may_end=context.is_end(then))
        start = _copy_in(builder, self._spelt(counting.dfa, builder.quota), module, then)
        call_loops(builder, counting, start - START, UTF8, b"", then)
        return start

    def _as_keywords(self) -> dict[str, Any]:
        with contextlib.suppress(UnsupportedError):  # That is for the compile to refuse or defer.
            parse_fullmatch(self._pattern, Quota())
        # The anchors are for other readers of the schema. Flags must stay in front.
        has_flags = _GLOBAL_FLAGS.search(self._pattern)
        pattern = self._pattern if has_flags else f"^(?:{self._pattern})$"
        return {"pattern": pattern, PATTERN_SYNTAX: "fullmatch"}


class Choice(Regular):
    """Exactly one of some texts. In a Python type, write `Annotated[str, Choice(texts)]`."""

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
        fragment = list_fragment([text.encode() for text in self._choices], builder.quota)
        return _copy_in(builder, fragment, module, then)

    def _as_keywords(self) -> dict[str, Any]:
        return {"enum": list(dict.fromkeys(self._choices))}


class Substring(Regular):
    """A non-empty run of the whole words of `document`, or with `unit="character"` any part of it.

    By default, each character of a script without spaces counts as a word; not with `unit="word"`.
    With `whitespace="any"`, a quote may also have one space for each run of blanks.

    In a Python type, `Annotated[str, Substring(document)]` is a string that holds such a quote.
    There the document may be `...`, which leaves it to `JsonSchema(model, document=text)`.
    """

    _kind = "substring"

    def __init__(
        self, document: str | EllipsisType, *, unit: str = "auto", whitespace: str = "exact"
    ) -> None:
        if not isinstance(document, str | EllipsisType):
            raise ConstraintError(f"the document is a {type(document).__name__}, but must be a str")
        if unit not in UNITS:
            raise UsageError(f'unit is {unit!r:.60}, but must be "auto", "word" or "character"')
        if whitespace not in WHITESPACES:
            raise UsageError(f'whitespace is {whitespace!r:.60}, but must be "exact" or "any"')
        if isinstance(document, str) and not (
            document if unit == "character" else document.strip()
        ):
            raise UnsatisfiableError("the document has no word to quote. Give it some text.")
        self._document = document if isinstance(document, str) else None
        self._unit, self._whitespace = unit, whitespace

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Return the start and the end of each place that `text` quotes, in characters."""
        if not isinstance(text, str):
            raise UsageError(f"the quote is a {type(text).__name__}, but must be a str")
        return list(spans(self._quoting(), text))

    def _quoting(self) -> Quoting:
        if self._document is None:
            raise UsageError("Substring(...) is for a Python type. Alone, it needs its document.")
        return Quoting(self._document, self._unit, self._whitespace)

    def _fields(self) -> dict[str, Any]:
        more = {} if self._whitespace == "exact" else {"whitespace": self._whitespace}
        return {"document": self._document, "unit": self._unit, **more}

    def _build(self, context: Context, module: int, then: int) -> int:
        builder = context.builder
        dfa = quotes(self._quoting(), builder.quota)
        return _copy_in(builder, self._spelt(dfa, builder.quota), module, then)

    def _as_keywords(self) -> dict[str, Any]:
        keywords = {QUOTE_OF: self._document or True}
        keywords |= {} if self._unit == "auto" else {QUOTE_UNIT: self._unit}
        return keywords | ({} if self._whitespace == "exact" else {QUOTE_WHITESPACE: "any"})


class Fsm(Regular):
    """The texts that an `interegular` automaton accepts."""

    _kind = "fsm"
    _TABLES = ("starts", "classes", "targets", "accepting")

    def __init__(self, fsm: Any) -> None:
        self._dfa = from_interegular(fsm, Quota())

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self._dfa, name).astype(int).tolist() for name in self._TABLES}

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> "Fsm":
        self = object.__new__(cls)
        starts, classes, targets, accepting = (np.array(fields[name]) for name in cls._TABLES)
        self._dfa = from_table(starts, classes, targets, accepting != 0, Quota())
        return self

    def _build(self, context: Context, module: int, then: int) -> int:
        builder = context.builder
        return _copy_in(builder, self._spelt(self._dfa, builder.quota), module, then)
