"""Lark itself, as the judge of a grammar's texts."""

import functools
import json
from typing import Any

import lark
from lark.indenter import DedentError, PythonIndenter

from benchmarks.checks.oracle import UndecidedError


@functools.lru_cache(maxsize=1)
def _parser(source: str) -> lark.Lark | None:
    arguments = json.loads(source)
    options: dict[str, Any] = {"lexer": "dynamic_complete"}
    if arguments.get("indent"):
        options = {"parser": "lalr", "postlex": PythonIndenter()}
    try:
        parser = lark.Lark(arguments["text"], start=arguments.get("start", "start"), **options)
    except lark.LarkError:  # GBNF, or llguidance's additions.
        return None
    return parser


def fault(source: str, text: bytes) -> str | None:
    """Return why Lark refuses `text`, or None. `source` is that of a case of the kind "grammar"."""
    if (parser := _parser(source)) is None:
        raise UndecidedError
    try:
        parser.parse(text.decode())
    except (lark.UnexpectedInput, DedentError) as error:
        return type(error).__name__
    except RuntimeError:  # Its Earley parser gives up on some ambiguous start rules.
        raise UndecidedError from None
    return None
