"""Reading calls out of any text, leniently, and comparing them with the right ones.

Every method is read and judged in the same way, so a free output loses nothing by its syntax.
"""

import ast
import contextlib
import itertools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from benchmarks.accuracy.questions import Call, Question

_STRING_OR_BRACKET = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[][{}()]|</tool_call>""")
_CLOSERS = {"{": "}", "[": "]", "(": ")"}
_JSON_WORDS = {"true": True, "false": False, "null": None}
_NOT_COMPARED = re.compile(r"[ ,./\-_*^]")  # In strings, as BFCL's own checker has it.


def is_right(question: Question, text: str) -> bool:
    """Return whether a text makes just the right calls, in any order. A repeat is forgiven."""
    tests: list[Callable[[Call], bool]]
    if question.ground_truth:
        tests = [_allowing(*each) for truth in question.ground_truth for each in truth.items()]
    else:
        tests = [_equal_to(call) for call in question.calls or ()]
    calls = calls_in(text)
    distinct = [call for number, call in enumerate(calls) if call not in calls[:number]]
    return _pairs_off(tests, calls) or _pairs_off(tests, distinct)


def calls_in(text: str) -> list[Call]:
    """Return the calls written as JSON, as Python's dicts or as Python's calls, in any text."""
    calls, end = [], 0
    for start in re.finditer(r"\{|[A-Za-z_][\w.]*\(", text):
        if start.start() >= end and (found := _expression_at(text, start.start())):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
                calls.append(_as_call(found[0]))
                end = found[1]
    return calls


def _expression_at(text: str, start: int) -> tuple[str, int] | None:
    """Return a bracketed text and its end. Brackets left open at `</tool_call>` are closed."""
    pending: list[str] = []
    for token in _STRING_OR_BRACKET.finditer(text, start):
        if token[0] == "</tool_call>":
            return text[start : token.start()] + "".join(reversed(pending)), token.end()
        if token[0] in _CLOSERS:
            pending.append(_CLOSERS[token[0]])
        elif token[0] in _CLOSERS.values():
            pending.pop()
            if not pending:
                return text[start : token.end()], token.end()
    return None


def _as_call(source: str) -> Call:
    try:
        data = json.loads(source, strict=False)
    except ValueError:
        tree = _WithJsonWords().visit(ast.parse(source, mode="eval").body)
        if isinstance(tree, ast.Call) and not tree.args:
            named = {str(each.arg): ast.literal_eval(each.value) for each in tree.keywords}
            return Call(name=ast.unparse(tree.func), arguments=named)
        data = ast.literal_eval(tree)
    data = dict(data)
    name = data.pop("name", None)
    arguments = data.get("arguments", data.get("parameters", data))
    return Call(
        name=name, arguments=json.loads(arguments) if isinstance(arguments, str) else arguments
    )


class _WithJsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node


def _pairs_off(tests: Sequence[Callable[[Call], bool]], calls: list[Call]) -> bool:
    if not tests or len(tests) != len(calls):
        return len(tests) == len(calls)
    return any(
        tests[0](call) and _pairs_off(tests[1:], calls[:number] + calls[number + 1 :])
        for number, call in enumerate(calls)
    )


def _allowing(name: str, choices: dict[str, list[Any]]) -> Callable[[Call], bool]:
    return lambda call: call.name == name and _matches(call.arguments, choices)


def _equal_to(call: Call) -> Callable[[Call], bool]:
    return _allowing(call.name, _as_choices(call.arguments))


def _as_choices(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: [_as_choices(inner)] for key, inner in value.items()}
    return list(map(_as_choices, value)) if isinstance(value, list) else value


def _matches(value: Any, right: Any) -> bool:
    """In `right`, an object lists the right values of each key, with "" if it may be left out."""
    if isinstance(right, dict):
        return (
            isinstance(value, dict)
            and value.keys() <= right.keys()
            and all(
                any(_matches(value.get(key, ""), each) for each in _listed(choices))
                for key, choices in right.items()
            )
        )
    if isinstance(right, list):
        return isinstance(value, list) and all(
            itertools.starmap(_matches, itertools.zip_longest(value, right, fillvalue=...))
        )
    if isinstance(right, str) and isinstance(value, str):
        return _plain(value) == _plain(right)
    return bool(value == right) and isinstance(value, bool) == isinstance(right, bool)


def _listed(choices: Any) -> Iterator[Any]:
    yield from choices if isinstance(choices, list) else [choices]


def _plain(text: str) -> str:
    return _NOT_COMPARED.sub("", text).lower().replace("'", '"')
