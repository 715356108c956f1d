"""Requests with tools, and an assistant's turns that call them in the Hermes format."""

import json
import random
from typing import Any

from benchmarks.cases import Case, spell
from benchmarks.workloads import everyday, scaled

_LEAD = "I will look that up for you, and then save what I find.\n"
_Tool = tuple[str, Any, Any]  # A name, the schema of its arguments, and valid arguments.


def everyday_tools(tool_choice: str) -> list[Case]:
    """Return requests whose six tools each take one of the everyday schemas."""
    tools = [
        (f"save_{case.name}", json.loads(case.source), json.loads(case.valid[0]))
        for case in everyday.SCHEMAS
    ]
    return [_case(f"from-{at}", tools[at : at + 6], tool_choice) for at in range(0, len(tools), 6)]


def many_tools(count: int, seed: int) -> Case:
    """Return a request whose tools have one to six parameters, with names that no two share."""
    rng = random.Random(f"{count} {seed}")
    tools = [(scaled.random_name(rng), *scaled.fields(1 + n % 6, rng)) for n in range(count)]
    return _case(f"{count}-{seed}", tools, "auto")


def _case(name: str, tools: list[_Tool], tool_choice: str) -> Case:
    """Each valid turn has two calls; where free text is allowed, a sentence comes first."""
    definitions = [
        {"type": "function", "function": {"name": tool, "parameters": schema}}
        for tool, schema, _ in tools
    ]
    lead = _LEAD if tool_choice == "auto" else ""
    calls = [_call(tool, arguments) for tool, _, arguments in tools[-6:]]
    valid = [lead + "\n".join(calls[at : at + 2]) for at in range(0, len(calls), 2)]
    invalid = [_call("no_such_tool", {}), _call(tools[0][0], []), calls[0][:-1]]
    source = spell({"tools": definitions, "tool_choice": tool_choice})
    return Case(name, "tools", source, valid, [lead + text for text in invalid])


def _call(name: str, arguments: Any) -> str:
    return f"<tool_call>\n{spell({'name': name, 'arguments': arguments})}\n</tool_call>"
