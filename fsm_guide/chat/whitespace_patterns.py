"""A request's `whitespace_pattern`, as the widest of our styles that stays within it."""

from typing import Any

from fsm_guide.chat.tags import StructuralTag
from fsm_guide.constraints.base import Constraint
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.errors import UnsupportedError
from fsm_guide.limits import Allowance
from fsm_guide.regex.algebra import subtract
from fsm_guide.regex.patterns import python_regex

_INDENTS = (64, 32, 16, 8, 7, 6, 5, 4, 3, 2, 1, 0)  # The first is `JsonSchema`'s default.


def whitespace_within(pattern: str) -> dict[str, Any]:
    """Return options for `json_in` under which every gap matches the pattern."""
    allowance = Allowance()
    gaps = python_regex(pattern, allowance)
    if not gaps.accepts(""):
        raise UnsupportedError('the pattern must also match the empty text, as " ?" does')
    if not gaps.accepts(" "):
        return {"whitespace": "compact"}
    for most in _INDENTS if gaps.accepts("\n") else ():
        if subtract(python_regex(rf"\n[ \t]{{0,{most}}}", allowance), gaps, allowance).is_empty:
            return {"whitespace": "flexible"} | (
                {} if most == _INDENTS[0] else {"max_indent": most}
            )
    return {"whitespace": "inline"}


def json_in(schema: Any, options: dict[str, Any]) -> Constraint:
    """Like `JsonSchema`, with the further whitespace "inline": compact or spaced."""
    if options.get("whitespace") != "inline":
        return JsonSchema(schema, **options)
    body = {"type": "json_schema", "json_schema": JsonSchema(schema).schema}
    either = [body | {"whitespace": style} for style in ("compact", "spaced")]
    others = {k: v for k, v in options.items() if k not in ("whitespace", "max_indent")}
    return StructuralTag({"format": {"type": "or", "elements": either}}, **others)
