"""What llguidance adds to Lark: quotes, caps on tokens, stops and lists of grammars."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fsm_guide.errors import ConstraintError, UnsupportedError
from fsm_guide.grammar.rules import Expression, Name, Options, Repetition, Rules, Sequence, Text
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import from_table
from fsm_guide.regex.dfa import START, CharDfa

_WORDS = re.compile(r"\w+|\s+|[^\w\s]+")
_UTF8_STARTS = np.array([0, 0x80, 0x800, 0x10000])  # Of the characters with 1 to 4 bytes.


def chunks_of(settings: object) -> list[str] | None:
    """Return the pieces of which `%regex` allows any run; None if it is malformed."""
    match settings:
        case {"substring_words": str(text), **others} if not others:
            return _WORDS.findall(text)
        case {"substring_chars": str(text), **others} if not others:
            return list(text)
        case {"substring_chunks": list(chunks), **others} if not others:
            return chunks if all(isinstance(chunk, str) for chunk in chunks) else None
    return None


def listed_grammars(source: str) -> dict[str, str]:
    """Return the texts in a `{"grammars": [...]}` by their names; of any other source, itself."""
    if not source.lstrip().startswith("{"):
        return {"": source}
    try:
        listed, max_tokens = _top_level(**json.loads(source))
        texts = dict(_named_text(**each) for each in listed)
    except (ValueError, TypeError):
        pass
    else:
        if max_tokens is not None:
            raise UnsupportedError(
                'A "max_tokens" beside "grammars" cannot be enforced. Remove it, and pass it to '
                "index.guide(max_tokens=...)."
            )
        if texts and len(texts) == len(listed):
            return texts
    raise ConstraintError(
        'A grammar that starts with "{" must be llguidance\'s {"grammars": [...]}, of which each '
        'has a "lark_grammar" or a "json_schema", and a "name" of its own. For a schema alone, use '
        "JsonSchema."
    )


def _top_level(grammars: list[Any], max_tokens: object = None) -> tuple[list[Any], object]:
    return grammars, max_tokens


def _named_text(
    name: str | None = None, lark_grammar: str | None = None, json_schema: object = None
) -> tuple[str, str]:
    if (json_schema is None) == (not lark_grammar):
        raise ValueError
    return (name or "") + "", "" + (lark_grammar or f"start: %json {json.dumps(json_schema)}")


def with_stops_once(body: Expression, stops: Mapping[str, str], rules: Rules) -> Expression:
    """Where a rule is followed by its own `stop` string, let the stop stand for that string."""
    if isinstance(body, Repetition):
        return replace(body, part=with_stops_once(body.part, stops, rules))
    if not isinstance(body, Sequence | Options):
        return body
    parts = [with_stops_once(part, stops, rules) for part in body.parts]
    for at, part in enumerate(parts[:-1] if isinstance(body, Sequence) else ()):
        if isinstance(part, Name) and part.name in stops:
            parts[at + 1] = _past(stops[part.name], parts[at + 1], rules) or parts[at + 1]
    return replace(body, parts=tuple(parts))


def _past(stop: str, expression: Expression, rules: Rules, n_names: int = 4) -> Expression | None:
    """Return what is left of an expression that plainly begins with `stop`."""
    match expression:
        case Text(value, False) if value.startswith(stop):
            return Text(value.removeprefix(stop))
        case Sequence((first, *others)) if rest := _past(stop, first, rules, n_names):
            return Sequence((rest, *others))
        case Name(name, ()) if n_names and name in rules.definitions:
            return _past(stop, rules.definitions[name].body, rules, n_names - 1)
    return None


def within_bytes(most: int, quota: Quota) -> CharDfa:
    """Return the texts of up to `most` bytes, which no tokenizer spells in more tokens."""
    if most >= quota.limits.max_states:
        raise quota.exceeded("max_states", f"Counting to max_tokens={most}")
    states = np.arange(START + most + 1)
    targets = states[:, None] + np.arange(1, 5)
    targets[(targets > states[-1]) | (states[:, None] < START)] = 0
    return from_table(_UTF8_STARTS, np.arange(4), targets, states >= START, quota)
