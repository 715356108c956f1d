"""A context-free grammar as a constraint."""

from typing import Any

from fsm_guide.automaton.kernels.encode import UTF8
from fsm_guide.constraints.base import Constraint, Context
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.errors import ConstraintError, UsageError
from fsm_guide.grammar.gbnf_syntax import is_gbnf
from fsm_guide.grammar.modules import READERS, Modules

_MAX_INDENT = 16


class Grammar(Constraint):
    """The texts of a context-free grammar, written in Lark's syntax or in llama.cpp's GBNF.

    `syntax` is "lark" or "gbnf"; by default the first rule tells. `start` names the rule for
    the whole text, by default `start` in Lark and `root` in GBNF. `indent` is the spaces of one
    level, for a Lark grammar with `%declare _INDENT _DEDENT`.
    """

    _kind = "grammar"

    def __init__(
        self,
        text: str,
        *,
        syntax: str | None = None,
        start: str | None = None,
        indent: int | None = None,
    ) -> None:
        if not isinstance(text, str):
            raise ConstraintError(f"A grammar must be a string, not {type(text).__name__}.")
        if syntax not in (None, *READERS):
            raise UsageError(f"syntax is {syntax!r}, but must be 'lark', 'gbnf' or None")
        if not isinstance(start, str | None):
            raise UsageError(f"start is {start!r}, but must be a rule's name or None")
        if indent is not None and (type(indent) is not int or not 1 <= indent <= _MAX_INDENT):
            raise UsageError(
                f"indent is {indent!r}, but must be 1 to {_MAX_INDENT} spaces, or None"
            )
        self._text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        self._syntax = syntax or ("gbnf" if is_gbnf(self._text) else "lark")
        self._start = start
        self._indent = indent

    @property
    def text(self) -> str:
        return self._text

    @property
    def syntax(self) -> str:
        return self._syntax

    def _fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = {"text": self._text, "syntax": self._syntax, "start": self._start}
        return fields if self._indent is None else {**fields, "indent": self._indent}

    def _build(self, context: Context, module: int, then: int) -> int:
        return build_grammar(self, context, module, then, UTF8)


def build_grammar(grammar: Grammar, context: Context, module: int, then: int, spelling: int) -> int:
    """Like `build_states`, with the characters spelt in any way that `encode` knows."""

    def build_schema(schema: str, home: int, end: int) -> int:
        return JsonSchema(schema)._build(context, home, end)

    source = grammar.text, grammar.syntax, grammar._start, grammar._indent
    modules = Modules(*source, context.is_end(then), context.vocabulary, context.builder.quota)
    context.narrowed += modules.rules.narrowed.values()
    if modules.rules.dropped:
        context.ignored.append(modules.rules.dropped)
    return modules.build(context.builder, module, then, build_schema, spelling)
