"""A request's `whitespace_pattern`, as the widest of our layouts that stays within it."""

from typing import Any

from fsm_guide.errors import UnsupportedError
from fsm_guide.schema.json.layouts import Layout, layout_within


def whitespace_within(pattern: str) -> dict[str, Any]:
    """Return options for `JsonSchema` under which every gap matches the pattern."""
    if (layout := layout_within(pattern, ",", ":", Layout("flexible", 64))) is None:
        raise UnsupportedError('the pattern must also match the empty text, as " ?" does')
    indent = {"max_indent": layout.max_indent} if layout.whitespace == "flexible" else {}
    return {"whitespace": layout.whitespace, **indent}
