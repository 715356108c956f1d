"""The description of tools for a model whose chat template has none."""

import re

import pytest
from schema_cases import INT, STR

import fsm_guide as fg
from fsm_guide.advice.tool_prompts import describe_tools
from fsm_guide.chat.tool_formats import FORMATS

BYTES = fg.Vocabulary([*(bytes([byte]) for byte in range(256)), None], [256])
OWN = fg.ToolFormat("<$name#$id>$arguments;", ("<",), ("$call",))


def tool(name, required, **properties):
    schema = {"type": "object", "properties": properties, "required": required}
    return {"name": name, "description": f"Does {name}.", "parameters": schema}


TOOLS = [
    tool("read", ["path"], path=STR | {"description": "The file"}, limit=INT | {"default": 9}),
    tool("find", ["n"], near=STR, n=INT),
    {"name": "wait"},
    {"type": "custom", "name": "note"},
]


def test_arguments_are_in_words_and_a_call_is_shown_up_to_its_first_value():
    assert describe_tools(fg.ToolCalls(TOOLS[:1])).splitlines() == [
        "You can call these tools.",
        "",
        "read: Does read.",
        "Arguments:",
        '- "path": a string. The file.',
        '- "limit" (optional, 9 by default): an integer.',
        "A call starts with:",
        "<tool_call>",
        '{"name": "read", "arguments": {"path":',
        "",
        "Go on with the values that fit, and end the call with:",
        "}}",
        "</tool_call>",
    ]


@pytest.mark.parametrize(
    "options",
    [
        *({"format": form} for form in [*FORMATS, OWN]),
        *({"whitespace": style} for style in ("compact", "spaced", 2)),
        {"key_order": "declared"},
    ],
    ids=lambda options: str(*options.values())[:20],
)
def test_all_that_is_shown_of_a_call_can_be_copied(options):
    tools = fg.ToolCalls(TOOLS, tool_choice="required", **options)
    text, guide = describe_tools(tools), fg.compile(tools, BYTES).guide()
    starts = re.findall(r"starts with:\n(.*?)\n\n(?=[a-z]+(?::|\nA)|Go on|A [sv])", text, re.S)
    assert len(starts) == len(TOOLS) and "$" not in text and '"type"' not in text
    for start, each in zip(starts, TOOLS, strict=True):
        assert each["name"] in start
        assert guide.validate_tokens(list(start.encode())) == len(start.encode()), start
    if options.get("format") != OWN:
        call = starts[2] + text.rpartition("end the call with:\n")[2]
        assert tools.parse(call)["tool_calls"][0]["function"] == {"name": "wait", "arguments": "{}"}


def test_only_tools_that_may_be_called_are_shown():
    text = describe_tools(fg.ToolCalls(TOOLS, tool_choice={"type": "function", "name": "find"}))
    assert "find" in text and "read" not in text
    assert describe_tools(fg.ToolCalls(TOOLS, tool_choice="none")) == ""


def test_a_fault_in_a_schema_is_placed_in_its_tool():
    tools = fg.ToolCalls([{"name": "e"}, {"name": "f", "parameters": {"required": 1}}])
    with pytest.raises(fg.ConstraintError, match="/1/parameters/required: in 'f', this is 1"):
        describe_tools(tools)
