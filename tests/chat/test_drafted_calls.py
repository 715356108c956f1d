"""A guide's drafts cover the markup of tool calls."""

import pytest
from wire import WIRES, written

import fsm_guide as fg
from benchmarks.parts.drafts import replay

PARAMETERS = {"properties": {"name": {"type": "string"}, "age": {"type": "integer"}}}


@pytest.mark.parametrize("form", WIRES)
def test_most_of_a_call_is_guessed(tekken, form):
    tool = {"name": "add_person", "parameters": PARAMETERS}
    index = fg.compile(fg.ToolCalls([tool], format=form, tool_choice="required"), tekken)
    token_ids = tekken.encode(written(form, ("add_person", {"name": "Ada", "age": 3})))
    counts = replay(index, [*token_ids, *tekken.eos_token_ids], fg.Guide.propose)
    assert counts["accepted"] > len(token_ids) / 2


@pytest.mark.parametrize("form", ["hermes", "llama3", "llama4", "qwen3_coder"])
def test_prose_before_a_call_gets_no_draft(tekken, form):
    tool = {"name": "add_person", "parameters": PARAMETERS}
    guide = fg.compile(fg.ToolCalls([tool], format=form), tekken).guide()
    for token_id in tekken.encode("I will add her to our list."):
        guide.advance(token_id)
        assert not guide.propose()
