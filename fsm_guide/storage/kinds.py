"""Makes a constraint again from the data that an index file keeps of it."""

import json
from typing import Any

from fsm_guide.chat.reasoning import Reasoning
from fsm_guide.chat.tags import StructuralTag
from fsm_guide.chat.tools import ToolCalls
from fsm_guide.constraints.base import Constraint, from_fields
from fsm_guide.constraints.grammar import Grammar
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.constraints.text import Choice, Fsm, Regex, Substring
from fsm_guide.errors import FsmGuideError
from fsm_guide.storage.index_file import damaged

KINDS = Choice, Fsm, Grammar, JsonSchema, Reasoning, Regex, StructuralTag, Substring, ToolCalls


def from_data(data: dict[str, Any]) -> Constraint:
    """Undo `data_of`."""
    fields = dict(data)
    if fields.get("answer"):
        fields["answer"] = from_data(fields["answer"])
    return from_fields(KINDS, fields.pop("kind"), fields)


def from_source(source: str, name: str) -> Constraint:
    """Undo `source_of`. `name` is that of the file that holds the source, for errors."""
    try:
        return from_data(json.loads(source))
    except (FsmGuideError, ValueError, TypeError, LookupError, OverflowError, RecursionError) as e:
        raise damaged(name, f"its constraint is unreadable ({e})") from None
