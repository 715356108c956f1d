"""A bundle is found by what decides the masks, and never serves other masks."""

import concurrent.futures
import copy
import datetime
import enum
import pickle
import random
from pathlib import Path

import forgery
import pydantic
import pytest
from random_schemas import random_schema

import fsm_guide as fg
from fsm_guide.schema.documents import sub_schemas
from fsm_guide.storage.mask_keys import mask_key

VOCABULARY = forgery.vocabulary()
SAMPLES = Path(__file__).parent.parent / "samples"
WORDS = ("title", "description", "default", "examples", "$comment", "x-vendor")
A, B = {"properties": {"a": {}}, "required": ["a"]}, {"properties": {"b": {}}, "required": ["b"]}

pytestmark = pytest.mark.filterwarnings("ignore::fsm_guide.FsmGuideWarning")


def bundle_of(*constraints):
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        return fg.compile_many(constraints, VOCABULARY, executor=thread, cache=None)


def masks_along_walks(index):
    rng, found = random.Random(0), []
    for _ in range(6):
        guide = index.guide()
        while not guide.is_finished and len(guide.tokens) < 40:
            found.append(allowed := guide.allowed_tokens().tolist())
            guide.advance(rng.choice([t for t in allowed if 33 < t < 127] or allowed))
    return found


def reworded(schema, rng, keeps_order):
    """Return a copy with other annotations, and its keywords shuffled."""
    schema = copy.deepcopy(schema)
    for raw, path, _ in list(sub_schemas(schema, anywhere=False)):
        if path[1:] == ("dependentRequired",):
            continue
        raw.update({word: f"word {rng.random()}" for word in rng.sample(WORDS, 2)})
        fixed = [key for key in raw if keeps_order and key in ("properties", "allOf", "$ref")]
        in_order = iter(fixed)
        for key in rng.sample([*raw], len(raw)):
            key = next(in_order) if key in fixed else key
            raw[key] = raw.pop(key)
    return schema


def edited(schema, rng):
    """Return a copy in which some object, be it a schema, a map or data, has changed."""
    schema, objects = copy.deepcopy(schema), []
    for part in (parts := [schema]):
        objects += [part] if isinstance(part, dict) else []
        parts += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    target = rng.choice(objects)
    if target and rng.random() < 0.5:
        key = rng.choice([*target])
        value = target.pop(key)
        target[key] = value[::-1] if isinstance(value, list) else value
    else:
        target[rng.choice(WORDS)] = rng.choice([{"type": "null"}, False])
    return schema


def test_equal_keys_mean_equal_masks():
    rng, n_compared, n_told_apart = random.Random(0), 0, 0
    for _ in range(120):
        schema = random_schema(rng)[0]
        options = {"key_order": rng.choice(["required", "declared"]), "whitespace": "compact"}
        options["extra_keys"] = rng.choice([True, False, "nested"])
        try:
            stored = fg.compile(fg.JsonSchema(schema, **options), VOCABULARY, cache=None)
        except fg.ConstraintError:
            continue
        key, masks = mask_key(stored.constraint), masks_along_walks(stored)
        others = reworded(schema, rng, True), reworded(schema, rng, False), edited(schema, rng)
        for other in (fg.JsonSchema(each, **options) for each in others):
            if mask_key(other) == key:
                assert masks_along_walks(fg.compile(other, VOCABULARY, cache=None)) == masks
                n_compared += 1
            else:
                assert other != fg.JsonSchema(others[0], **options)
                n_told_apart += 1
    assert n_compared > 100 and n_told_apart > 10


@pytest.mark.parametrize(
    "make",
    [
        lambda x: {"properties": {"description": {"const": x}}},
        lambda x: {"properties": {"title": {"properties": {"title": x == "a"}}}},
        lambda x: {"const": {"description": x}},
        lambda x: {"enum": [{"properties": {"a": {"title": x}}}]},
        lambda x: {"const": {x: 1, "a": 1, "b": 1}},
        lambda x: {"$ref": "#/default", "default": {"const": x}},
        lambda x: {"$ref": "#/examples/0", "examples": [{"const": x}]},
        lambda x: {"$ref": "#/deprecated", "deprecated": x == "a"},
        lambda x: {"$ref": "#/$defs/title", "$defs": {"title": {"const": x}}},
        lambda x: {"$ref": "#/$defs", "$defs": {"const": {"title": x}}},
        lambda x: {"$ref": "#it", "description": {"$anchor": "it", "const": x}},
        lambda x: {"$ref": "#it", "$defs": {k: {"$anchor": "it", "const": k} for k in x + "ab"}},
        lambda x: {"properties": {key: {} for key in x + "ab"}, "required": ["a", "b"]},
        lambda x: {"required": [*dict.fromkeys(x + "ab")]},
        lambda x: {"allOf": [A], **B} if x == "a" else {**B, "allOf": [A]},
        lambda x: (
            {"$defs": {"a": A}}
            | ({"$ref": "#/$defs/a", **B} if x == "a" else B | {"$ref": "#/$defs/a"})
        ),
        lambda x: {"properties": {"a": {}, "b": {}}, "propertyOrdering": [x]},
        lambda x: {"dependentRequired": {"title": [x]}},
        lambda x: {"max_length": ord(x)},
        lambda x: {"x-guidance": {"whitespace_flexible": x == "a"}},
        lambda x: {"items": {"type": "array"} | ({"x-guidance": {}} if x == "a" else {})},
        lambda x: {"max_length": 1, "x-exact-keywords": x == "a"},
        lambda x: (
            {"type": "integer"}
            | ({"$schema": "http://json-schema.org/draft-04/schema"} if x == "a" else {})
        ),
        lambda x: {"items": {"minItems": 1, "items": {"$ref": "#" if x == "a" else "#/items"}}},
    ],
)
def test_what_only_looks_like_an_annotation_counts(make):
    assert mask_key(fg.JsonSchema(make("a"))) != mask_key(fg.JsonSchema(make("b")))


def of_each_kind(words, limit=9):
    city = {"description": words, "maxLength": limit, "type": "string"}
    schema = {"type": "object", "title": words, "properties": {"description": city}}
    tool = {"name": "f", "description": words, "parameters": schema}
    node = {"type": "json_schema", "json_schema": schema}
    return [
        fg.JsonSchema(schema),
        fg.JsonSchema({"$ref": "city.json"}, registry={"city.json": city}),
        fg.ToolCalls([tool]),
        fg.ToolCalls([{"name": "g", "description": words}], answer=schema),
        fg.Reasoning(schema),
        fg.StructuralTag({"format": {"type": "tag", "begin": "<", "content": node, "end": ">"}}),
    ]


def test_each_kind_is_found_and_keeps_the_callers_words():
    bundle = bundle_of(*of_each_kind("bundled words"))
    for wanted, other in zip(of_each_kind("my words"), of_each_kind("my words", 8), strict=True):
        index = fg.compile(wanted, VOCABULARY, bundle=bundle, bundle_only=True)
        assert index.constraint == pickle.loads(pickle.dumps(index)).constraint == wanted
        with pytest.raises(fg.ConstraintError, match="not in the bundle"):
            fg.compile(other, VOCABULARY, bundle=bundle, bundle_only=True)
    for wanted in of_each_kind("my words")[:2]:
        assert "my words" in fg.instructions(bundle.find(wanted).constraint)
    with pytest.raises(fg.ConstraintError, match=r"'0': [^;]*maxLength is 8 here and 9 there\.$"):
        fg.compile(of_each_kind("bundled", 8)[0], VOCABULARY, bundle=bundle, bundle_only=True)


def test_a_miss_names_an_order_that_counts():
    stored, wanted = (fg.JsonSchema({"properties": dict.fromkeys(k, True)}) for k in ("ab", "ba"))
    with pytest.raises(fg.ConstraintError, match="#/properties has its keys in another order"):
        fg.compile(wanted, VOCABULARY, bundle=bundle_of(stored), bundle_only=True)


def test_a_tools_name_and_a_custom_tools_grammar_count():
    def custom(pattern):
        form = {"type": "grammar", "syntax": "regex", "definition": pattern}
        return {"type": "custom", "name": "f", "format": form}

    tools = [{"name": "f"}, {"name": "g"}, {"type": "custom", "name": "f"}, *map(custom, "ab")]
    assert len({mask_key(fg.ToolCalls([tool])) for tool in tools}) == len(tools)


@pytest.mark.parametrize("version", [1, 2, 3])
def test_stored_entries_are_found_under_other_words(version):
    bundle = fg.Bundle(SAMPLES / f"v{version}.bundle", VOCABULARY)
    stored = forgery.constraints()["schema"]
    wanted = fg.JsonSchema({"title": "New", **stored.schema}, **stored._options())
    assert masks_along_walks(bundle.find(wanted)) == masks_along_walks(bundle["schema"])


class Team(enum.Enum):
    BILLING = "billing"
    SALES = "sales"


class Customer(pydantic.BaseModel):
    name: str


class Ticket(pydantic.BaseModel):
    """A request for help."""

    title: str = pydantic.Field(max_length=80)
    team: Team = pydantic.Field(description="Who answers it.")
    customers: list[Customer]
    due: datetime.date | None


class Draft(Ticket):
    urgent: bool = False


def sent_by_openai(model):
    """Return the body that the real client sends, which a transport in memory takes."""
    import openai

    class Sent(BaseException):
        pass

    class Client(openai.DefaultHttpxClient):
        def send(self, request, **_):
            raise Sent(request.content)

    with pytest.raises(Sent) as sent, Client() as http:
        client = openai.OpenAI(api_key="none", base_url="http://127.0.0.1/v1", http_client=http)
        client.chat.completions.parse(model="m", messages=[], response_format=model)
    return sent.value.args[0]


def test_a_bundled_model_serves_the_openai_client():
    openai = pytest.importorskip("openai")
    bundle = bundle_of(fg.JsonSchema(Ticket), fg.JsonSchema(Draft))
    wanted = fg.from_request(sent_by_openai(Ticket))
    afresh = fg.compile(wanted, VOCABULARY, cache=None)
    assert masks_along_walks(bundle.find(wanted)) == masks_along_walks(afresh)
    # The client makes a field with a default a required one, so the masks differ.
    wanted = fg.from_request(sent_by_openai(Draft))
    as_sent = openai.pydantic_function_tool(Draft)["function"]["parameters"]
    assert bundle.find(wanted) is None and bundle_of(fg.JsonSchema(as_sent)).find(wanted)
