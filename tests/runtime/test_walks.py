"""Generated schemas, end to end: no dead end, no invalid output, and no valid value refused."""

import json
import random
from collections import Counter

import pytest
from random_schemas import random_schema, random_value

import fsm_guide as fg
from benchmarks.cases import spell
from benchmarks.checks.hunt import Hunt, accepts
from benchmarks.checks.oracle import fault

pytestmark = pytest.mark.filterwarnings("ignore::fsm_guide.FsmGuideWarning")


@pytest.fixture(scope="module")
def vocabulary():
    return json_fragments()


def json_fragments():
    """Return each byte, and pieces of JSON that are cut anywhere, even across values."""
    rng = random.Random(0)
    tokens = {bytes([byte]) for byte in range(256)}
    while len(tokens) < 2500:
        style = rng.choice([{}, {"indent": 1}, {"separators": (",", ":")}])
        text = json.dumps(random_value(rng, 3), ensure_ascii=rng.random() < 0.5, **style).encode()
        start = rng.randrange(len(text))
        tokens.add(text[start : start + rng.randint(2, 12)])
    return fg.Vocabulary([*sorted(tokens), None], eos_token_ids=[len(tokens)])


def check_schema(schema, texts, vocabulary, seed, **options):
    """Hunt through one schema, and return the counts of what was tried."""
    valid = [text for text in texts if fault(schema, text) is None]
    try:
        index = fg.compile(fg.JsonSchema(schema, **options), vocabulary, cache=None)
    except fg.UnsatisfiableError:
        assert not valid
        return Counter()
    except (fg.UnsupportedError, fg.LimitError):
        return Counter()
    accepted = [text for text in texts if accepts(index, text)]
    assert set(accepted) <= set(valid)
    if options == {"key_order": "any"} and not index.narrowed:
        assert accepted == valid
    hunt = Hunt(index, schema, accepted, seed)
    for _ in range(3):
        hunt.walk()
        hunt.mutate()
    return hunt.counts + Counter(accepted=len(accepted))


@pytest.mark.parametrize(
    "options",
    [{}, {"key_order": "any"}, {"whitespace": 2}, {"key_order": "any", "whitespace": "compact"}],
    ids=str,
)
def test_generated_schemas(vocabulary, options):
    counts = Counter()
    for number in range(50):
        rng = random.Random(seed := f"{options} {number}")
        schema, focus = random_schema(rng)
        texts = [spell(random_value(rng, 2, focus)) for _ in range(12)]
        counts += check_schema({"type": focus} | schema, texts, vocabulary, seed, **options)
    assert counts["walks that finished"] > 0.8 * counts["walks"] > 60
    assert counts["accepted"] > 20


def test_the_oracle_reads_nullable_only_where_no_draft_is_named():
    schema = {"type": "boolean", "nullable": True}
    assert fault(schema, "null") is None and fault(schema, "1")
    assert fault(schema | {"$schema": "http://json-schema.org/draft-07/schema#"}, "null")
