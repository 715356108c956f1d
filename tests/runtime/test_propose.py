"""`Guide.propose`: drafts are legal, leave the guide alone, and guess what they should."""

import json
import random

import numpy as np
import pytest
from random_schemas import random_schema

import fsm_guide as fg

PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "zip": {"type": "string"},
        "age": {"type": "integer"},
        "pet": {"type": "object", "properties": {"kind": {"type": "string"}}},
    },
}


def guess(constraint, vocabulary, text, max_tokens=8, **options):
    guide = fg.compile(constraint, vocabulary).guide()
    for token_id in vocabulary.encode(text):
        guide.advance(token_id)
    return vocabulary.decode(guide.propose(max_tokens, **options)).decode()


@pytest.mark.parametrize("key_order", ["required", "any", "declared"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", '{"name": "'),
        ('{"name": "Ada",', ' "zip": "'),
        ('{"name":"Ada",', '"zip":"'),
        ('{"name": "Ada", "ag', 'e": '),
        ('{"zip": "N1",', ' "age": '),
        ('{"name": "Ada', '", "zip": "'),
        ('{\n    "name": "Ada",\n', '    "zip": "'),
        ('{\n\t"age": 3,', '\n\t"pet": {\n\t\t"kind": "'),
        ('{\n  "pet": {\n    "kind": "cat"', "\n  }\n}"),
    ],
)
def test_the_next_declared_key_comes_in_the_layout_so_far(tekken, key_order, text, expected):
    assert guess(fg.JsonSchema(PERSON, key_order=key_order), tekken, text, 16) == expected


def test_keys_come_as_in_the_earlier_item(tekken):
    people = fg.JsonSchema({"type": "array", "items": PERSON})
    assert guess(people, tekken, '[{"age": 3, "name": "Al"}, {').startswith('"age": ')
    assert guess(people, tekken, '[{"age": 3, "name": "Al"}, {"age": 4,').startswith(' "name": "')


def test_keys_of_an_object_with_conditions_are_guessed(tekken):
    properties = {name: {"type": "string"} for name in "zyxwvutsrqponm"}
    needs = {name: [other] for name, other in zip("xvtrpn", "wusqom", strict=True)}
    schema = {"type": "object", "properties": properties, "dependentRequired": needs}
    assert guess(fg.JsonSchema(schema), tekken, '{"y": "Ada",') == ' "x": "'


def test_choices_literals_and_quotes_are_finished(tekken):
    assert guess(fg.Choice(["United Kingdom", "France"]), tekken, "United") == " Kingdom"
    grammar = fg.Grammar('start: "SELECT" /[0-9]/ "ORDER" "BY" /[a-z]+/\n%ignore " "')
    assert guess(grammar, tekken, "SELECT 1").startswith(" ORDER BY")
    quote = fg.Substring("It rained. The old bridge was closed all week.")
    assert guess(quote, tekken, "The old").startswith(" bridge was closed")


def test_values_are_copied_from_the_prompt(tekken):
    prompt = tekken.encode("Write down that Augusta Lovelace, who is 36, lives here.")
    found = guess(fg.JsonSchema(PERSON), tekken, '{"name": "Augusta', prompt=prompt)
    assert found.startswith(" Lovelace") and "who" not in found


def test_prose_gets_no_guess_and_a_higher_bar_a_shorter_one(tekken):
    person = fg.JsonSchema(PERSON)
    assert guess(person, tekken, '{"name": "This goes on for quite a long while, and then') == ""
    assert guess(person, tekken, '{"name": "Ada', min_probability=0.5) == ""


def test_a_draft_is_split_as_the_tokenizer_splits(tekken, mistral):
    schema = fg.JsonSchema(PERSON | {"required": ["name"]})
    assert fg.compile(schema, tekken).guide().propose() == tekken.encode('{"name": "')
    assert fg.compile(schema, mistral).guide().propose() == mistral.encode(' {"name": "')
    assert fg.compile(schema, tekken).guide().propose(2) == tekken.encode('{"name')


@pytest.mark.filterwarnings("ignore::fsm_guide.errors.FsmGuideWarning")
@pytest.mark.parametrize("seed", range(40))
def test_drafts_are_legal_and_depend_only_on_the_tokens(mistral, seed):
    """The twin is a new guide, which learns from all the tokens at once."""
    rng = random.Random(seed)
    try:
        index = fg.compile(fg.JsonSchema(random_schema(rng)), mistral, cache=None)
        budget = rng.choice([None, 60])
        guide = index.guide(budget)
    except fg.FsmGuideError:
        return
    for _ in range(40):
        before, draft = guide.tokens, guide.propose(min_probability=0)
        twin = index.guide(budget)
        for token_id in before:
            twin.advance(token_id)
        assert guide.tokens == before and twin.propose(min_probability=0) == draft
        assert len(draft) <= 8 and not {*draft} & {*mistral.eos_token_ids}
        for token_id in draft:
            assert token_id in twin.allowed_tokens()
            twin.advance(token_id)
        if before and rng.random() < 0.1:
            guide.rollback(rng.randint(1, len(before)))
        for token_id in guide.propose()[: rng.randrange(9)]:
            guide.advance(token_id)
        guide.advance(rng.choice(guide.allowed_tokens().tolist()))


def test_a_long_text_and_a_long_prompt_outgrow_the_tables(tekken):
    index = fg.compile(fg.JsonSchema({"type": "array", "items": PERSON}), tekken)
    guide, prompt = index.guide(), np.array(tekken.encode(" internationalisation" * 3000))
    text = json.dumps([{"zip": "N1", "name": "Al"}] * 900)
    n_guessed = 0
    for token_id in (token_ids := tekken.encode(text)):
        n_guessed += guide.propose(1, prompt=prompt) == [token_id]
        guide.advance(token_id)
    assert n_guessed > 0.98 * len(token_ids)


@pytest.mark.parametrize(
    "options",
    [{"max_tokens": -1}, {"prompt": "Hello"}, {"prompt": [[1]]}, {"min_probability": 2}],
    ids=str,
)
def test_bad_arguments_are_named(tekken, options):
    with pytest.raises(fg.UsageError, match=next(iter(options))):
        fg.compile(fg.Regex("abc"), tekken).guide().propose(**options)
