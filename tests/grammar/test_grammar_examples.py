"""The example of a grammar, also with the real model."""

import random

from naive import toy_vocabulary

import fsm_guide as fg
from examples import sql_query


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
