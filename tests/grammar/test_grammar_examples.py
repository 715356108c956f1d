"""The examples of a grammar and of a tool call, with the real model."""

import random

from naive import toy_vocabulary
from openai.types.chat import ChatCompletionMessage

import fsm_guide as fg
from examples import agent_step, sql_query


def test_sqlite_runs_whatever_the_grammar_allows():
    vocabulary, rng = toy_vocabulary(), random.Random(0)
    index, queries = fg.compile(sql_query.QUERY, vocabulary, cache=None), set()
    for _ in range(100):
        guide = index.guide()
        while not guide.is_accepting:
            guide.advance(rng.choice(guide.allowed_tokens()))
        queries.add(vocabulary.decode(guide.tokens).decode())
    rows = [sql_query.run_query(query) for query in queries]
    assert any(rows) and not all(rows)


def test_the_model_writes_a_query(smollm2_model):
    query = sql_query.write_query(*smollm2_model, "Which planets have more than 0 moons?")
    assert sql_query.run_query(query), query


def test_the_model_calls_a_tool(smollm2_model):
    message, answer = agent_step.step(*smollm2_model, "Multiply 123 by 45.")
    (call,) = ChatCompletionMessage.model_validate(message).tool_calls
    assert answer == {"role": "tool", "tool_call_id": call.id, "content": str(123 * 45)}
