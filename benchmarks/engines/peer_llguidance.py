"""llguidance: a lazy lexer and an Earley parser, walked over the token trie at each step."""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import llguidance

from benchmarks.cases import Kind
from benchmarks.engines.base import Bitmask, Engine, Matcher, RefusedError, Settings
from benchmarks.token_table import TokenTable

_FREE_TURN = 'start: (lead call)* TEXT\nlead[lazy]: TEXT "<tool_call>"\nTEXT: /(?s:.*)/'
_CALLS_ONLY = r'start: "<tool_call>" call ("\n<tool_call>" call)*'
_CALL = r'call: "\n{\"name\": \"" tool "}\n</tool_call>"'


@dataclass
class _Compiled:
    grammar: str
    matcher: llguidance.LLMatcher
    is_used: bool = False


class Llguidance(Engine):
    refusals = (ValueError,)  # From the translation of GBNF.

    def __init__(self, table: TokenTable, settings: Settings) -> None:
        super().__init__(table, settings)
        options: Any = {"n_vocab": len(table.tokens), "eos_token": table.eos_token_ids}
        if table.tokenizer_json is not None:
            self._tokenizer = llguidance.LLTokenizer(table.tokenizer_json, **options)
        else:  # A native tokenizer too: a wrapped one would call Python in the middle of a step.
            special = {f"<{i}>": i for i, token in enumerate(table.tokens) if token is None}
            self._tokenizer = llguidance.LLTokenizer.from_tiktoken(  # type: ignore[attr-defined]
                encoder=table.ranks(), special_tokens=special, pattern=table.pattern, **options
            )

    def compile(self, kind: Kind, source: str) -> Any:
        if kind == "schema":  # What grammar_from_json_schema returns, less one parse.
            source = f'{{"grammars": [{{"json_schema": {source}}}]}}'
        elif kind == "regex":
            source = llguidance.LLMatcher.grammar_from_regex(source)
        elif kind == "tools":
            source = _hermes_grammar(json.loads(source))
        elif kind == "grammar":
            source = _as_lark(**json.loads(source))
        elif kind == "quote":
            source = f"start: QUOTE\nQUOTE: %regex {json.dumps({'substring_words': source})}"
        return _Compiled(source, self._matcher(source))

    def _matcher(self, grammar: str) -> llguidance.LLMatcher:
        matcher = llguidance.LLMatcher(self._tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise RefusedError(matcher.get_error())
        return matcher

    def start(self, compiled: Any, bitmask: Bitmask) -> Matcher:
        # A reset keeps the lexer states that earlier sequences built; a copy would lose them.
        if compiled.is_used and not compiled.matcher.reset():
            compiled.matcher = self._matcher(compiled.grammar)
        compiled.is_used = True
        matcher, row = compiled.matcher, bitmask[0]
        fill = functools.partial(matcher.unsafe_compute_mask_ptr, row.ctypes.data, row.nbytes)
        return Matcher(fill, matcher.consume_token)

    def start_batch(self, compiled: Any, bitmask: Bitmask) -> Callable[[list[int]], object] | None:
        # On one core, a loop is quicker than LLExecutor's hand-over to another thread.
        matchers = [self.start(self._copy(compiled), row[None]) for row in bitmask]

        def step(tokens: list[int]) -> None:
            for (fill, advance, _), token in zip(matchers, tokens, strict=True):
                fill()
                advance(token)

        return step

    def _copy(self, compiled: _Compiled) -> _Compiled:
        return _Compiled(compiled.grammar, compiled.matcher.deep_copy(), compiled.is_used)


def _as_lark(text: str, syntax: str, **options: Any) -> str:
    if options:
        raise RefusedError(f"llguidance has no option {', '.join(options)}")
    return llguidance.grammar_from("gbnf", text) if syntax == "gbnf" else text


def _hermes_grammar(request: dict[str, Any]) -> str:
    """Return the calls that a request allows, with free text around them if it is "auto".

    All tools share one lazy lexeme for the text. `StructTag.to_grammar` would give each its own.
    """
    functions = [tool["function"] for tool in request["tools"]]
    tools = "\n  | ".join(
        json.dumps(f'{function["name"]}", "arguments": ')
        + f" %json {json.dumps(function['parameters'])}"
        for function in functions
    )
    turn = _FREE_TURN if request["tool_choice"] == "auto" else _CALLS_ONLY
    return f"{turn}\n{_CALL}\ntool: {tools}\n"
