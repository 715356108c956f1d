"""By default, a tool takes its arguments in any order, and no argument that it does not declare."""

import itertools
import json
import random
import tarfile
from pathlib import Path

import jsonschema
import pytest
from naive import accepts
from wire import SPECIAL, TEXT, WIRES, takes, walk, written

import fsm_guide as fg

BFCL = Path(__file__).parents[3] / "shared" / "data" / "bfcl.tar.xz"
INT = {"type": "integer"}
A, B = {"properties": {"a": INT}}, {"properties": {"b": INT}}


def compiled(parameters, form="hermes", vocabulary=TEXT, **options):
    tools = [{"name": "f", "parameters": parameters}]
    options = {"tool_choice": "required", "parallel": False, "format": form} | options
    return fg.compile(fg.ToolCalls(tools, **options), vocabulary, cache=None)


def hermes(arguments, name="f"):
    call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{call}\n</tool_call>"


@pytest.mark.parametrize("form", WIRES)
def test_every_order_and_no_misspelling(form):
    properties = dict.fromkeys(["path", "limit", "offset"], INT)
    index = compiled({"properties": properties, "required": ["path", "limit"]}, form, SPECIAL)
    for keys in itertools.permutations(properties):
        arguments = dict.fromkeys(keys, 1)
        assert takes(index, written(form, ("f", arguments)))
        assert not takes(index, written(form, ("f", arguments | {"limit_": 1})))


@pytest.mark.parametrize(
    ("parameters", "allowed"),
    [
        (A, "a"),
        ({"properties": {}}, ""),
        ({"type": "object"}, "abz"),
        ({**A, "additionalProperties": True}, "abz"),
        ({**A, "additionalProperties": INT}, "abz"),
        ({**A, "unevaluatedProperties": INT}, "abz"),
        ({**A, "propertyNames": {"maxLength": 3}}, "abz"),
        ({**A, "patternProperties": {"^z": INT}}, "az"),
        ({**A, "dependentRequired": {"z": ["b"]}}, "abz"),
        ({**A, "dependentSchemas": {"a": B}}, "ab"),
        ({**A, "required": ["z"]}, "az"),
        ({**A, "minProperties": 2}, "abz"),
        ({"anyOf": [A, B]}, "ab"),
        ({"allOf": [A, {"$ref": "#/$defs/b"}], "$defs": {"b": B}}, "ab"),
        ({"$ref": "#/$defs/b", "$defs": {"b": B}}, "b"),
        ({**A, "if": {"required": ["a"]}, "then": B}, "ab"),
    ],
)
def test_which_arguments_a_schema_allows(parameters, allowed):
    index, is_valid = compiled(parameters), jsonschema.Draft202012Validator(parameters).is_valid
    tag = {"format": {"type": "json_schema", "json_schema": parameters}}
    served = fg.compile(fg.StructuralTag(tag, extra_keys="nested", key_order="any"), TEXT)
    for keys in itertools.chain(*(itertools.permutations("abz", n) for n in range(4))):
        arguments = dict.fromkeys(keys, 1)
        expected = is_valid(arguments) and set(keys) <= set(allowed)
        assert accepts(index, hermes(arguments)) == expected, keys
        assert accepts(served, json.dumps(arguments)) == expected, keys


def test_objects_inside_the_arguments_stay_open():
    index = compiled({"properties": {"a": A, "self": {"$ref": "#"}}})
    assert accepts(index, hermes({"a": {"z": 1}, "self": {"z": 1}}))
    assert not accepts(index, hermes({"z": 1}))


def test_explicit_options_keep_their_meaning():
    nested = {"properties": {"a": A, "b": INT}}
    assert accepts(compiled(nested, extra_keys=True), hermes({"z": 1}))
    assert not accepts(compiled(nested, extra_keys=False), hermes({"a": {"z": 1}}))
    assert not accepts(compiled(nested, key_order="declared"), hermes({"b": 1, "a": {}}))


def test_a_requests_tools_and_its_answer_each_have_their_own_defaults():
    schema = {"type": "object", "properties": {"a": INT, "b": INT}, "required": ["a", "b"]}
    answer = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    body = {"tools": [{"name": "f", "parameters": schema}], "response_format": answer}
    index = fg.compile(fg.from_request(body), TEXT, cache=None)
    turned, longer = {"b": 1, "a": 1}, {"a": 1, "b": 1, "z": 1}
    assert accepts(index, hermes(turned)) and not accepts(index, json.dumps(turned))
    assert accepts(index, json.dumps(longer)) and not accepts(index, hermes(longer))


def test_thirty_conditions_still_add_up_when_closed():
    names = [f"{letter}{i}" for letter in "ab" for i in range(30)]
    pairs = {a: [b] for a, b in zip(names, names[30:], strict=False)}
    index = compiled({"properties": dict.fromkeys(names, INT), "dependentRequired": pairs})
    assert accepts(index, hermes({"b7": 1, "a7": 1})) and not accepts(index, hermes({"a7": 1}))


@pytest.mark.skipif(not BFCL.exists(), reason="needs ../shared/data")
def test_the_right_calls_of_bfcl():
    with tarfile.open(BFCL) as archive:
        files = [archive.extractfile(each) for each in archive if each.name.endswith(".jsonl")]
        questions = [json.loads(line) for file in files for line in file]
    n_calls = 0
    for question in questions:
        index = fg.compile(fg.ToolCalls(question["tools"]), TEXT, cache=None)
        schemas = {t["function"]["name"]: t["function"]["parameters"] for t in question["tools"]}
        for call in question["calls"]:
            name, arguments = call["name"], call["arguments"]
            if jsonschema.Draft202012Validator(schemas[name]).is_valid(arguments):
                n_calls += 1
                members = list(arguments.items())
                for turned in (members[i:] + members[:i] for i in range(len(members))):
                    assert accepts(index, hermes(dict(turned), name)), question["name"]
                    assert accepts(index, hermes(dict(turned[::-1]), name)), question["name"]
                for key in ("undeclared", *(f"{key}_" for key in arguments)):
                    assert not accepts(index, hermes(arguments | {key: 1}, name)), question["name"]
    assert n_calls > 1000


BARE = ["qwen3_coder", "glm_4_7", "gemma_4", "llama4"]


def with_keys(form, keys):
    """Return a call whose keys may repeat, which no dict can hold."""
    text = written(form, ("f", {f"k{i}_": 1 for i in range(len(keys))}))
    for i, key in enumerate(keys):
        text = text.replace(f"k{i}_", key)
    return text


@pytest.mark.filterwarnings("ignore:.*keys? that (is|are) not declared")
@pytest.mark.parametrize("key_order", ["declared", "required", "any"])
@pytest.mark.parametrize("more", [{}, {"dependentRequired": {"x": ["y"], "v": ["w"]}}])
@pytest.mark.parametrize("form", BARE)
def test_bounded_names_never_repeat_and_never_trap(form, more, key_order):
    schema = {"propertyNames": {"maxLength": 3}, "additionalProperties": {"const": 1}, **more}
    index = compiled(schema, form, key_order=key_order)
    assert any("cannot be made longer" in each for each in index.narrowed)
    for keys in itertools.product(["a", "b", "ab", "abc"], repeat=3):
        expected = len(set(keys)) == 3 and "abc" not in keys[:2]
        assert takes(index, with_keys(form, keys)) == expected, keys
    rng = random.Random(0)
    for _ in range(3):
        (call,) = index.constraint.parse(walk(index, rng).tokens, TEXT)["tool_calls"]
        jsonschema.validate(json.loads(call["function"]["arguments"]), schema)


@pytest.mark.parametrize("form", BARE)
def test_a_few_possible_names_are_exact(form):
    index = compiled({"propertyNames": {"enum": ["a", "ab", "c"]}}, form)
    for keys in itertools.product(["a", "ab", "c", "z"], repeat=3):
        assert takes(index, with_keys(form, keys)) == (sorted(keys) == ["a", "ab", "c"]), keys


@pytest.mark.parametrize("key_order", ["declared", "required", "any"])
@pytest.mark.parametrize("form", BARE)
def test_min_properties_is_exact(form, key_order):
    schema = {**A, "additionalProperties": INT, "minProperties": 3, "maxProperties": 4}
    index = compiled(schema, form, key_order=key_order)
    assert index.narrowed == ()
    for keys in ("xy", "axy", "xyz", "xyzw", "axyzw", "xyx"):
        assert takes(index, with_keys(form, keys)) == (keys in ("axy", "xyz", "xyzw")), keys
    guide, rng = index.guide(max_tokens=400), random.Random(0)
    while not guide.is_finished:
        guide.advance(rng.choice(guide.allowed_tokens().tolist()))
    (call,) = index.constraint.parse(guide.tokens, TEXT)["tool_calls"]
    jsonschema.validate(json.loads(call["function"]["arguments"]), schema)


@pytest.mark.parametrize("form", ["qwen3_coder", "glm_4_7", "deepseek_v3_2", "gemma_4"])
def test_the_keys_of_a_map_need_not_be_identifiers(form):
    arguments = {"Content-Type": 1, "2024": 2, "größe": 3, "a b/c.d": 4}
    index, text = compiled({"additionalProperties": INT}, form), written(form, ("f", arguments))
    assert takes(index, text)
    (call,) = index.constraint.parse(text)["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == arguments
