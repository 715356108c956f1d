"""JSON as people write it, with errors that name the line and the cause."""

import contextlib
import json
import math
import re
from typing import Any

from fsm_guide.cli.files.text import Malformed, line_at

_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*[\s\S]*?(\*/|\Z))")
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{]\s*,|(,)(?=\s*[\]}}])")  # Not the one in [,].
_TOKEN = re.compile(rf"({_STRING})(\s*:)?|[{{}}]|(NaN|-?Infinity|-?\d[\d.eE+-]*)")
JSON_HINTS = {
    "'": "JSON strings take double quotes",
    "\u201c\u201d\u2018\u2019": 'replace the curly quote with a straight one (")',
    "\u00a0": "replace the no-break space with a plain one",
    "#": "a comment starts with //; a YAML file's name ends in .yaml",
    "TFN": "JSON writes true, false and null in lower case",
    "`": "remove the Markdown fence",
}


def parse_json(text: str) -> Any:
    """Parse JSON, which may have comments and trailing commas."""
    with contextlib.suppress(ValueError):
        return _loads(text)
    text = _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, text))
    try:
        return _loads(text)
    except json.JSONDecodeError as error:
        found = text[error.pos : error.pos + 1] or "\0"
        hint = next((hint for starts, hint in JSON_HINTS.items() if found in starts), None)
        if "escape" in error.msg:
            hint = "a backslash in a JSON string is written twice"
        problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise Malformed(f"{problem}: {hint}." if hint else f"{problem}.", error.lineno) from None
    except ValueError as error:
        raise _first_fault(text) or Malformed(f"{error}.") from None


def _loads(text: str) -> Any:
    return json.loads(
        text, object_pairs_hook=_unique_keys, parse_float=finite, parse_constant=finite
    )


def _blank(match: re.Match[str]) -> str:
    """Replace group 1 with spaces, so that lines and columns stay where they are."""
    if match.lastindex is None or (match[1].startswith("/*") and not match[2]):
        return match[0]  # A string, or a comment that never ends.
    return re.sub(r"[^\n]", " ", match[0])


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return members


def finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number) or (number == 0 and re.match(r"[^eE]*[1-9]", text)):
        raise ValueError(f"{text[:40]} is not a number that a double can hold")
    return number


def _first_fault(text: str) -> Malformed | None:
    """Find the line of what the parser's hooks refused, since they are told no position."""
    objects: list[set[str]] = []
    for token in _TOKEN.finditer(text):
        try:
            if token[0] == "{":
                objects.append(set())
            elif token[0] == "}":
                objects.pop()
            elif token[2]:
                if (key := json.loads(token[1])) in objects[-1]:
                    return repeated(key, line_at(text, token.start()))
                objects[-1].add(key)
            elif token[3]:
                (int if token[3].lstrip("-").isdigit() else finite)(token[3])
        except ValueError as error:
            return Malformed(f"{error}.", line_at(text, token.start()))
    return None


def repeated(key: str, line: int) -> Malformed:
    return Malformed(f"the key {key[:80]!r} is repeated. Keep one, or merge the two.", line)
