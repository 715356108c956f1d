"""The engines that grammars are written for, as judges of whole texts."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import lark
import llguidance
from lark.indenter import PythonIndenter

from benchmarks.checks.oracle import UndecidedError

Parser = Callable[[str], bool]


def own_parser(arguments: dict[str, Any], valid: list[str]) -> tuple[str, Parser]:
    """Return the strictest engine that takes a grammar and all its `valid` texts, and its name.

    `arguments` are those of `Grammar`.
    """
    for name, make in _candidates(**arguments):
        with contextlib.suppress(lark.LarkError, RuntimeError, ValueError):
            if all(map(parser := make(), valid)):
                return name, parser
    raise UndecidedError


def _candidates(
    text: str, syntax: str = "lark", start: str | None = None, indent: int | None = None
) -> Iterator[tuple[str, Callable[[], Parser]]]:
    if syntax == "gbnf":
        yield "xgrammar", lambda: _xgrammar(text, start or "root")
        return
    with_lark = functools.partial(_lark, text, start=start or "start")
    yield "Lark's LALR", lambda: with_lark(parser="lalr", postlex=indent and PythonIndenter())
    yield "llguidance", lambda: with_llguidance(text)
    yield "Lark's Earley", with_lark


def _lark(grammar: str, **options: Any) -> Parser:
    parser = lark.Lark(grammar, **options)

    def parses(text: str) -> bool:
        with contextlib.suppress(lark.LarkError):
            parser.parse(text)
            return True
        return False

    return parses


class _Bytes:
    """A tokenizer for llguidance, with a token for each byte."""

    eos_token_id, bos_token_id = 256, None
    tokens = (*(bytes([byte]) for byte in range(256)), b"\xff<eos>")
    special_token_ids = (256,)

    def __call__(self, text: str | bytes) -> list[int]:
        return list(text.encode() if isinstance(text, str) else text)


def with_llguidance(grammar: str) -> Parser:
    tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(_Bytes()))
    if (start := llguidance.LLMatcher(tokenizer, grammar, log_level=0)).is_error():
        raise ValueError(start.get_error())

    def parses(text: str) -> bool:
        matcher = start.deep_copy()
        return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()

    return parses


def _xgrammar(grammar: str, start: str) -> Parser:
    import xgrammar

    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1)
    compiled = compiler.compile_grammar(grammar, root_rule_name=start)

    def parses(text: str) -> bool:
        matcher = xgrammar.GrammarMatcher(compiled, terminate_without_stop_token=True)
        return bool(matcher.accept_string(text) and matcher.is_terminated())

    return parses
