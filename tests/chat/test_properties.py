"""Whatever the constraint, the vocabulary and the budget, a guide keeps its promises.

The mask is what `advance` takes, no walk is trapped or late, every output is valid, and `parse`
gives back the value that was written. To try more seeds:

    PROPERTY_SEEDS=1000:3000 pytest tests/chat/test_properties.py
"""

import json
import os
import random
import re

import pytest
from naive import BYTES
from random_schemas import oracle, random_schema
from wire import SPECIAL, TEXT, WIRES, dumps, tokens_of, written

import fsm_guide as fg
from fsm_guide.chat.tool_formats import FORMATS

pytestmark = pytest.mark.filterwarnings("ignore::fsm_guide.errors.FsmGuideWarning")

SEEDS = range(*map(int, os.environ.get("PROPERTY_SEEDS", f"0:{len(FORMATS)}").split(":")))
NAMES = ["a", "ab", "b", "city", "item", "x_1"]
TEXTS = ["", "a", "1", "10001", "true", "8e12345", "é", "a b", "a<", "[[", '"', "{}", "a,b", "a\nb"]
CALL_IN = {
    "hermes": '<tool_call>\n{{"name": "{}", "arguments": {}}}\n</tool_call>',
    "mistral": '[TOOL_CALLS][{{"name": "{}", "arguments": {}}}]',
    "json": '{{"name": "{}", "arguments": {}}}',
    "harmony": "<|channel|>commentary to=functions.{} <|constrain|>json<|message|>{}<|call|>",
}


def without(vocabulary, lacking):
    """Return a vocabulary in which no token holds any of these bytes."""
    tokens = [token if token and not {*token} & {*lacking} else None for token in vocabulary.tokens]
    return fg.Vocabulary(tokens, vocabulary.eos_token_ids, special_tokens=vocabulary.special_tokens)


VOCABULARIES = [
    *(TEXT, SPECIAL),
    without(SPECIAL, b"\x04\x06\x13\x14\x16\x1d\xc0\xc1\xf1\xf2"),  # As SmolLM2's.
    without(TEXT, b"\t\r~^`QZ" + b"".join(BYTES[0xF0:])),
]


def scalar(rng):
    """Return a schema, and a function that makes values for it."""
    n = rng.choice([1, 3, 8])
    return rng.choice(
        [
            ({"type": "string"}, lambda: rng.choice(TEXTS) + rng.choice(["", str(rng.random())])),
            ({"type": "string", "maxLength": n + 1}, lambda: rng.choice(TEXTS)[:n]),
            ({"type": "string", "minLength": n}, lambda: rng.choice(TEXTS) + "y" * n),
            ({"type": "string", "pattern": "^[a-z]+$"}, lambda: "".join(rng.sample("abcdefg", 3))),
            ({"type": "integer"}, lambda: rng.randint(-500, 500)),
            ({"type": "integer", "minimum": 7, "maximum": 99}, lambda: rng.randint(7, 99)),
            ({"type": "number"}, lambda: rng.randint(-500, 500) / 4),
            ({"type": "boolean"}, lambda: rng.random() < 0.5),
            ({"enum": ["low", "lower", "x" * 40]}, lambda: rng.choice(["low", "lower"])),
            ({"type": ["integer", "null"]}, lambda: rng.choice([None, rng.randint(0, 999)])),
        ]
    )


def array(rng, depth):
    items, make = typed(rng, depth - 1)
    is_flat = items.get("type") not in ("array", "object")
    least, is_unique = rng.choice([0, 0, 2, 15, 30] if is_flat else [0, 2, 5]), rng.random() < 0.5

    def value():
        made = [make() for _ in range(3 * least + rng.randint(0, 2))]
        return ([*{dumps(each): each for each in made}.values()] if is_unique else made)[
            : least + 2
        ]

    return {"type": "array", "items": items, "minItems": least, "uniqueItems": is_unique}, value


def record(rng, depth):
    members = {name: typed(rng, depth - 1) for name in rng.sample(NAMES, rng.randint(1, 3))}
    required = [name for name in members if rng.random() < 0.6]
    properties = {name: schema for name, (schema, _) in members.items()}
    schema = {"type": "object", "properties": properties, "required": required}
    schema |= rng.choice(
        [
            *({}, {"additionalProperties": False}),
            {"additionalProperties": {"type": "integer"}, "minProperties": rng.choice([1, 5])},
            {"dependentRequired": {rng.choice([*members]): [rng.choice([*members])]}},
        ]
    )
    return schema, lambda: {
        name: make()
        for name, (_, make) in members.items()
        if name in required or rng.random() < 0.7
    }


def typed(rng, depth):
    kind = rng.choice([None, None, array, record]) if depth else None
    return kind(rng, depth) if kind else scalar(rng)


def compiled(constraint, vocabulary):
    """Return None for what is openly refused."""
    try:
        return fg.compile(constraint, vocabulary, cache=None)
    except (fg.UnsatisfiableError, fg.UnsupportedError):
        return None


def checked_mask(guide, rng, n_tried):
    """Return the mask, once every token outside it and some inside have been offered."""
    allowed, vocabulary = guide.allowed_tokens().tolist(), guide.index.vocabulary
    where = [vocabulary.tokens[token] or token for token in guide.tokens]
    assert allowed, where
    inside = {*allowed}
    for token in ({*range(len(vocabulary))} - inside) | {*rng.choices(allowed, k=n_tried)}:
        assert guide.validate_tokens([token]) == (token in inside), (
            where,
            vocabulary.tokens[token],
        )
    assert guide.is_accepting == (not inside.isdisjoint(vocabulary.eos_token_ids))
    return allowed


def walks(index, rng):
    """Yield the tokens of outputs under a tight budget, and under a looser one."""
    try:
        index.guide(max_tokens=(least := 1))
    except fg.LimitError as error:
        found = re.search(r"takes (\d+) tokens", str(error))
        assert found, error
        least = int(found[1])
    tokens, stops = index.vocabulary.tokens, index.vocabulary.eos_token_ids
    for budget in (least + rng.choice([0, 1, 3, 10]), least + rng.choice([25, 60, 250])):
        guide = index.guide(max_tokens=budget)
        while not guide.is_finished:
            is_checked = rng.random() < 12 / budget
            allowed = checked_mask(guide, rng, 8) if is_checked else guide.allowed_tokens().tolist()
            going = [token for token in allowed if token not in stops] or allowed
            marks = [token for token in going if not (tokens[token] or b"").isalnum()]
            marks = [token for token in marks if (tokens[token] or b"").isascii()]
            guide.advance(rng.choice(rng.choice([going, marks or going])))
            assert len(guide.tokens) <= budget, index.vocabulary.decode(guide.tokens)
            if rng.random() < 0.05:
                guide = guide.fork()
                guide.rollback(1)
        yield guide.tokens


def takes(index, tokens):
    return index.guide().validate_tokens(tokens) == len(tokens)


def arguments_in(calls, tokens, vocabulary):
    message = calls.parse(tokens, vocabulary)
    functions = [call["function"] for call in message.get("tool_calls", [])]
    return [(each["name"], json.loads(each["arguments"])) for each in functions]


@pytest.mark.parametrize("seed", SEEDS)
def test_schemas(seed):
    rng, vocabulary = random.Random(seed), VOCABULARIES[seed % 4]
    index = None
    while not index:
        is_typed = seed % 3
        schema, make = (
            rng.choice([array, record])(rng, 2) if is_typed else (random_schema(rng)[0], None)
        )
        options = {
            "key_order": rng.choice(["required", "any", "declared"]),
            "whitespace": rng.choice(["flexible", "compact", 2]),
        }
        index = compiled(constraint := fg.JsonSchema(schema, **options), vocabulary)
    is_valid = oracle(schema)
    for tokens in walks(index, rng):
        text = vocabulary.decode(tokens).decode()
        assert is_valid(value := json.loads(text)) and constraint.parse(text) == value, text
    for value in filter(is_valid, [make() for _ in range(4)] if make else ()):
        if options["whitespace"] == "flexible":
            assert takes(index, [*vocabulary.encode(dumps(value)), 0]), value


@pytest.mark.parametrize("seed", SEEDS)
def test_tools(seed):
    rng, form = random.Random(seed), [*FORMATS][seed % len(FORMATS)]
    vocabulary, index = rng.choice(VOCABULARIES[:3]), None
    while not index:
        drawn = {
            name: record(rng, 2) for name in rng.sample(["f", "f_all", "g"], rng.randint(1, 2))
        }
        calls = fg.ToolCalls(
            [{"name": name, "parameters": schema} for name, (schema, _) in drawn.items()],
            format=form,
            tool_choice=rng.choice(["required", "required", "auto"]),
            parallel=rng.random() < 0.5,
            key_order=rng.choice(["any", "any", "required", "declared"]),
        )
        index = compiled(calls, vocabulary)
    for tokens in walks(index, rng):
        for name, value in arguments_in(calls, tokens, vocabulary):
            assert oracle(drawn[name][0])(value), value
    for name, (schema, make) in drawn.items():
        for value in filter(oracle(schema), [make() for _ in range(4)]):
            call = name, value
            text = (
                written(form, call) if form in WIRES else CALL_IN[form].format(name, dumps(value))
            )
            tokens = tokens_of(text, vocabulary)
            assert takes(index, tokens), text
            assert dumps(arguments_in(calls, tokens, vocabulary)) in (
                dumps([call]),
                json.dumps([call], ensure_ascii=False, sort_keys=True),
            )


@pytest.mark.parametrize("seed", SEEDS)
def test_caps_and_bans(seed):
    """A thought, a text and a rule with caps, then one token that is not banned, then an array."""
    rng, vocabulary = random.Random(seed), VOCABULARIES[seed % 4]
    caps = [rng.choice([0, 1, 2, 9]), rng.choice([1, 2, 9]), rng.choice([1, 4])]
    ordinary = [token for token, text in enumerate(vocabulary.tokens) if text]
    banned = rng.sample(ordinary, rng.choice([1, 100, 200]))
    items = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True, "minItems": 3}
    elements = [
        {"type": "const_string", "value": "("},
        {"type": "any_text", "max_tokens": caps[1], "excludes": [")"]},
        {"type": "grammar", "grammar": f'start: ")" x ";"\nx[max_tokens={caps[2]}]: /[^;]*/'},
        {"type": "exclude_token", "exclude_tokens": [*banned, *vocabulary.special_tokens.values()]},
        {"type": "const_string", "value": "="},
        {"type": "json_schema", "json_schema": items},
    ]
    tag = fg.StructuralTag({"format": {"type": "sequence", "elements": elements}})
    index = fg.compile(fg.Reasoning(tag, max_tokens=caps[0]), vocabulary, cache=None)
    names = {token: name.encode() for name, token in vocabulary.special_tokens.items()}
    for tokens in walks(index, rng):
        texts = [vocabulary.tokens[token] or names.get(token) for token in tokens[:-1]]
        pattern = rb"(?s)(?:<think>)?(.*?)</think>\s{0,2}\(([^)]*)\)([^;]*);(.+)=(\[[^=]*)"
        found = re.fullmatch(pattern, b"".join(texts))
        assert found, texts
        assert oracle(items)(json.loads(found[5])) and found[0].decode()
        starts = [len(b"".join(texts[:n])) for n in range(len(texts))]
        for group, cap in enumerate(caps, 1):  # A token may open it, and more may end a character.
            inside = [n for n, at in enumerate(starts) if at in range(*found.span(group))]
            assert len([n for n in inside if texts[n][0] & 0xC0 != 0x80]) <= cap + (group > 1), (
                texts
            )
        assert tokens[starts.index(found.start(4))] not in banned
