"""What the SGLang and vLLM integrations share. The engines' own tests are in tests/engines."""

import json

import pytest

import fsm_guide as fg
from fsm_guide.integrations.servers import constraint_of, served_vocabulary, start_compiler
from tests.naive import accepts, toy_vocabulary

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("FSM_GUIDE_BUNDLE", "FSM_GUIDE_BUNDLE_ONLY"):
        monkeypatch.delenv(name, raising=False)


def test_a_bundle_made_from_the_models_name_fits_the_server(smollm2):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    assert served_vocabulary(tokenizer, 50_000, [2]).fingerprint == smollm2.fingerprint


def test_no_stray_space_no_token_without_a_logit_and_every_eos(mistral_data):
    vocabulary = served_vocabulary(mistral_data / "tokenizer.model.v1", 31_000, [32_005])
    assert vocabulary.eos_token_ids == (2, 32_005)
    assert not any(vocabulary.tokens[31_000:])
    first = fg.compile(fg.Choice(["yes"]), vocabulary, cache=None).guide().allowed_tokens()
    assert {vocabulary.tokens[i] for i in first} == {b"y", b"ye", b"yes"}


def test_the_environment_names_a_bundle(monkeypatch, tmp_path):
    vocabulary = toy_vocabulary()
    fg.compile_many([fg.Regex("yes")], vocabulary, output=tmp_path / "all.bundle", workers=1)
    monkeypatch.setenv("FSM_GUIDE_BUNDLE", str(tmp_path / "all.bundle"))
    monkeypatch.setenv("FSM_GUIDE_BUNDLE_ONLY", "1")
    with start_compiler(vocabulary) as compiler:
        assert accepts(compiler.submit(fg.Regex("yes")).result(0), "yes")
        assert isinstance(compiler.submit(fg.Regex("no")).exception(0), fg.ConstraintError)
    with pytest.raises(fg.IndexFileError, match="FSM_GUIDE_BUNDLE: .*eos_token_ids="):
        start_compiler(toy_vocabulary("other"))


@pytest.mark.parametrize(("value", "why"), [("1", "must name a bundle"), ("maybe", "1 or 0")])
def test_a_bad_setting_stops_the_start(monkeypatch, value, why):
    monkeypatch.setenv("FSM_GUIDE_BUNDLE_ONLY", value)
    with pytest.raises(fg.UsageError, match=why):
        start_compiler(toy_vocabulary())


PROPERTIES = {"city": {"type": "string"}, "unit": {"$ref": "#/$defs/unit"}, "more": {}}
DEFINITIONS = {"$defs": {"unit": {"enum": ["C"]}}}
ARGUMENTS = {"type": "object", "properties": PROPERTIES, "required": ["city"]}
NAME_OF_F = {"type": "string", "enum": ["f"]}
CALL = {
    "properties": {"name": NAME_OF_F, "parameters": ARGUMENTS},
    "required": ["name", "parameters"],
}
LIST = {"type": "array", "minItems": 1, "items": {"type": "object", "anyOf": [CALL]}} | DEFINITIONS
CONTENT = {"type": "json_schema", "json_schema": ARGUMENTS | DEFINITIONS}
OLD_TAG = {"begin": "<", "schema": ARGUMENTS | DEFINITIONS, "end": ">"}
# Each way in which a server sends a tool, with the text around the arguments.
SENT = [
    ("structural_tag", {"format": CONTENT}, "%s"),
    ("structural_tag", {"structures": [OLD_TAG], "triggers": ["<"]}, "<%s>"),
    ("json", LIST, '[{"name": "f", "parameters": %s}]'),
    ("json", LIST | {"items": CALL, "maxItems": 1}, '[{"name": "f", "parameters": %s}]'),
]


def served(kind, spec, **options):
    return fg.compile(constraint_of(kind, json.dumps(spec), options), toy_vocabulary())


@pytest.mark.parametrize(("kind", "spec", "around"), SENT)
def test_a_tool_takes_its_own_arguments_and_no_others(kind, spec, around):
    index = served(kind, spec)
    assert accepts(index, around % '{"more": {"any": 1}, "unit": "C", "city": ""}')
    assert not accepts(index, around % '{"city": "", "units": "C"}')
    assert not accepts(index, around % '{"city": "", "unit": "F"}')


@pytest.mark.parametrize(("kind", "spec", "around"), SENT)
def test_a_servers_options_hold_for_tools(kind, spec, around):
    compact, around_compact = served(kind, spec, whitespace="compact"), around.replace(" ", "")
    assert accepts(compact, around_compact % '{"city":""}')
    assert not accepts(compact, around_compact % '{"city": ""}')
    shallow = served(kind, spec, max_indent=1)
    assert accepts(shallow, around % '{\n "city": ""}')
    assert not accepts(shallow, around % '{\n  "city": ""}')
    assert not accepts(served(kind, spec, extra_keys=False), around % '{"city": "", "units": 1}')


def test_the_number_of_calls_is_kept():
    two = json.dumps([{"name": "f", "parameters": {"city": ""}}] * 2)
    assert accepts(served("json", LIST), two) and not accepts(served("json", LIST), "[]")
    assert not accepts(served("json", LIST | {"maxItems": 1}), two)


@pytest.mark.parametrize(
    "schema",
    [
        ARGUMENTS | DEFINITIONS,
        LIST | {"maxItems": 2},
        LIST | {"$defs": {"unit": {"$ref": "#"}}},
        LIST | {"uniqueItems": True},
        LIST | {"items": CALL | {"minProperties": 3}},
        LIST | {"items": {"type": "object", "anyOf": [CALL, True]}},
        LIST | {"items": {"type": "object", "anyOf": [CALL], "required": ["id"]}},
    ],
)
def test_any_other_schema_keeps_its_meaning(schema):
    assert constraint_of("json", json.dumps(schema), {}) == fg.JsonSchema(schema)
