"""A request's `whitespace_pattern`, as the widest of our layouts that stays within it."""

from typing import Any

from fsm_guide.errors import UnsupportedError
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import subtract
from fsm_guide.regex.patterns import python_regex

_INDENTS = (64, 32, 16, 8, 7, 6, 5, 4, 3, 2, 1, 0)


def whitespace_within(pattern: str) -> dict[str, Any]:
    """Return options for `JsonSchema` under which every gap matches the pattern."""
    quota = Quota()
    gaps = python_regex(pattern, quota)
    if not gaps.accepts(""):
        raise UnsupportedError('the pattern must also match the empty text, as " ?" does')
    if not gaps.accepts(" "):
        return {"whitespace": "compact"}
    for most in _INDENTS if gaps.accepts("\n") else ():
        if subtract(python_regex(rf"\n[ \t]{{0,{most}}}", quota), gaps, quota).is_empty:
            return {"whitespace": "flexible", "max_indent": most}
    return {"whitespace": "inline"}
