"""What the SGLang and vLLM integrations share. The engines' own tests are in tests/engines."""

import json

import pytest

import fsm_guide as fg
from fsm_guide.integrations.servers import (
    budget_of,
    constraint_of,
    served_vocabulary,
    start_compiler,
)
from tests.naive import accepts, toy_vocabulary

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in ("FSM_GUIDE_BUNDLE", "FSM_GUIDE_BUNDLE_ONLY"):
        monkeypatch.delenv(name, raising=False)


def test_a_bundle_made_from_the_models_name_fits_the_server(smollm2):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    vocabulary, text = served_vocabulary(tokenizer, 50_000, [2]), ',\n  "age": '
    assert vocabulary.fingerprint == smollm2.fingerprint
    assert vocabulary.encode(text) == tokenizer.encode(text)  # Drafts are split in this way.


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


def test_a_budget_among_the_arguments_of_others():
    assert budget_of({"other": 1, "fsm_guide_max_tokens": 9}, True, 9) == 9
    assert budget_of({"other": 1}, False, 9) is budget_of(None, True, None) is None


@pytest.mark.parametrize(
    ("arguments", "is_constrained", "why"),
    [
        ({"fsm_guide": "{}"}, False, "takes only fsm_guide_max_tokens"),
        ({"fsm_guide_max_tokens": True}, True, "must be an integer"),
        ({"fsm_guide_max_tokens": 0}, True, "at least 1"),
        ({"fsm_guide_max_tokens": 9}, False, "needs a constraint"),
        ({"fsm_guide_max_tokens": 10}, True, "cut off after 9"),
    ],
)
def test_an_argument_that_would_have_no_effect(arguments, is_constrained, why):
    with pytest.raises(fg.UsageError, match=why):
        budget_of(arguments, is_constrained, 9)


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


@pytest.mark.parametrize(
    ("kind", "spec", "valid", "invalid"),
    [
        ("json", json.dumps(ARGUMENTS | DEFINITIONS), '{"city": "", "units": 1}', "{}"),
        (
            "json",
            json.dumps(LIST),
            SENT[2][2] % '{"city": ""}',
            SENT[2][2] % '{"city": "", "a": 1}',
        ),
        ("regex", "a+", "aa", "b"),
        ("ebnf", 'root ::= "a"', "a", "aa"),
    ],
)
def test_a_frame_keeps_the_meaning_of_what_it_holds(kind, spec, valid, invalid):
    def frame(content):
        return {"format": {"type": "tag", "begin": "<", "content": content, "end": ">"}}

    index = fg.compile(constraint_of(kind, spec, {}, frame), toy_vocabulary())
    assert accepts(index, f"<{valid}>") and not accepts(index, f"<{invalid}>")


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
