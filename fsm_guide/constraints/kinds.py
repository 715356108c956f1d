"""Makes a constraint again from the data that an index file keeps of it."""

from typing import Any

from fsm_guide.constraints.base import Constraint
from fsm_guide.constraints.chat.reasoning import Reasoning
from fsm_guide.constraints.chat.tags import StructuralTag
from fsm_guide.constraints.chat.tools import ToolCalls
from fsm_guide.constraints.grammar import Grammar
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.constraints.text import Choice, Fsm, Regex, Substring

KINDS = Choice, Fsm, Grammar, JsonSchema, Reasoning, Regex, StructuralTag, Substring, ToolCalls


def from_data(data: dict[str, Any]) -> Constraint:
    """Undo `data_of`."""
    fields = dict(data)
    if fields.get("answer"):
        fields["answer"] = from_data(fields["answer"])
    return {kind._kind: kind for kind in KINDS}[fields.pop("kind")]._from_fields(fields)
