"""Makes a constraint again from the data that an index file keeps of it."""

from typing import Any

from fsm_guide.constraints.base import Constraint
from fsm_guide.constraints.grammar import Grammar
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.constraints.reasoning import Reasoning
from fsm_guide.constraints.tags import StructuralTag
from fsm_guide.constraints.text import Choice, Fsm, Regex
from fsm_guide.constraints.tools import ToolCalls

KINDS: tuple[type[Constraint], ...] = (
    Choice,
    Fsm,
    Grammar,
    JsonSchema,
    Reasoning,
    Regex,
    StructuralTag,
    ToolCalls,
)


def from_data(data: dict[str, Any]) -> Constraint:
    """Undo `Constraint._data`."""
    fields = dict(data)
    return {kind._kind: kind for kind in KINDS}[fields.pop("kind")]._from_fields(fields)
