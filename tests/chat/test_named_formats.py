"""Each model's format: from arguments to its text, through the masks, and back."""

import json
import random
import types

import jsonschema
import pytest
from naive import assert_mask_is_walk
from wire import SPECIAL, TEXT, WIRES, takes, tokens_of, walk, written

import fsm_guide as fg

PLACE = {"type": "object", "properties": {"city": {"type": "string"}, "open": {"type": "boolean"}}}
BOOK = {
    "type": "object",
    "properties": {
        "venue": {"type": "string"},
        "seats": {"type": "integer", "minimum": 1, "maximum": 12},
        "seat": {"enum": ["in", "out", 3, None]},
        "code": {"type": "string", "minLength": 2, "maxLength": 4},
        "zip": {"type": "string", "pattern": "^[0-9]{2}$"},
        "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 2},
        "place": PLACE,
    },
    "required": ["venue", "seats"],
}
TOOLS = [{"name": "book", "parameters": BOOK}, {"name": "book_all"}]
LEAST = {"venue": "12", "seats": 4}
FULL = {
    "venue": 'Blue "Fig" <é>\n\\ </b>',
    "seats": 12,
    "seat": None,
    "code": "true",
    "zip": "10",
    "tags": ["1", "a,b"],
    "place": {"city": "Oslo", "open": False},
}
CALLS = [("book", FULL), ("book_all", {}), ("book", {**LEAST, "seat": "in", "tags": []})]
FAULTS = [
    *({"seats": 13}, {"seat": "up"}, {"code": "a"}, {"code": "abcde"}, {"zip": "1a"}),
    *({"tags": ["a", "b", "c"]}, {"place": {"open": 1}}),
]


def calls_in(message):
    functions = (call["function"] for call in message.get("tool_calls", []))
    return [(each["name"], json.loads(each["arguments"])) for each in functions]


def compiled(form, vocabulary, tools=TOOLS, **options):
    return fg.compile(fg.ToolCalls(tools, format=form, **options), vocabulary, cache=None)


@pytest.mark.parametrize("form", WIRES)
@pytest.mark.parametrize(("vocabulary", "choice"), [(TEXT, "required"), (SPECIAL, "auto")])
def test_round_trips(form, vocabulary, choice):
    index = compiled(form, vocabulary, tool_choice=choice)
    lead = "One [moment]." * (choice == "auto")
    text = lead + written(form, *CALLS)
    assert takes(index, text)
    for output in ((text,), (tokens_of(text, vocabulary), vocabulary)):
        message = index.constraint.parse(*output)
        assert (calls_in(message), message["content"]) == (CALLS, lead or None)
    wrong = [("book", LEAST | fault) for fault in FAULTS]
    wrong += [("book", {"seats": 1}), ("book_all", {"a": 1})]
    for text in [written(form, call) for call in wrong] + [written(form, CALLS[0])[:-1]]:
        assert not takes(index, text), text
        with pytest.raises(fg.ValidationError):
            index.constraint.parse(text)
    assert takes(index, "No call.") == (choice == "auto")


@pytest.mark.parametrize("form", [*WIRES, "harmony"])
def test_walks_parse_to_valid_arguments(form):
    options = {"tool_choice": "required", "parallel": False, "extra_keys": False}
    index, rng = compiled(form, SPECIAL, **options), random.Random(0)
    for number in range(3):
        guide = walk(index, rng, check=not number and form in ("llama4", "gemma_4"))
        ((name, arguments),) = calls_in(index.constraint.parse(guide.tokens, SPECIAL))
        jsonschema.validate(arguments, BOOK if name == "book" else {"maxProperties": 0})


@pytest.mark.parametrize("form", ["llama4", "mistral_v11", "llama3", "glm_4_5"])
def test_choices(form):
    one, two = written(form, CALLS[1]), written(form, CALLS[1], CALLS[1])
    for options, expected in [
        ({"tool_choice": "none"}, [True, False, False]),
        ({"parallel": False}, [True, True, False]),
        ({"tool_choice": {"name": "book_all"}}, [False, True, False]),
        ({"answer": fg.Choice(["no"])}, [False, True, True]),
    ]:
        index = compiled(form, SPECIAL, **options)
        assert [takes(index, text) for text in ("[hi]", one, two)] == expected


def test_no_call_of_llama3_passes_as_free_text():
    index = compiled("llama3", TEXT)
    for start in ('{"type": "function", ', '{"type":"function",'):
        assert not takes(index, start + '"name": "book", "parameters": {}}')


def test_ids_that_the_model_writes_are_kept():
    text = "[TOOL_CALLS]book_all[CALL_ID]abc123XYZ[ARGS]{}"
    index = compiled("mistral_v11", SPECIAL)
    assert takes(index, text)
    assert index.constraint.parse(text)["tool_calls"][0]["id"] == "abc123XYZ"
    message = fg.ToolCalls(TOOLS, format="kimi_k2").parse(written("kimi_k2", CALLS[1]))
    assert message["tool_calls"][0]["id"] == "functions.book_all:12"


def test_a_format_of_ones_own_with_a_style():
    form = fg.ToolFormat("<f=$name>$arguments\n</f>", ["<f="], style="qwen_xml")
    index = compiled(form, TEXT)
    text = "<f=book><parameter=venue>12</parameter><parameter=seats>4</parameter>\n</f>"
    assert takes(index, text)
    assert calls_in(index.constraint.parse(text)) == [("book", LEAST)]


def test_a_custom_tool_in_a_style():
    def tools(syntax, definition):
        form = {"type": "grammar", "syntax": syntax, "definition": definition}
        return [{"type": "custom", "name": "run", "format": form}]

    index = compiled("qwen3_coder", TEXT, tools("regex", "[0-9]+"))
    good, bad = (written("qwen3_coder", ("run", {"input": each})) for each in ("12", "a"))
    assert (takes(index, good), takes(index, bad)) == (True, False)
    assert index.constraint.parse(good)["tool_calls"][0]["custom"]["input"] == "12"
    with pytest.raises(fg.UnsupportedError, match="Use a regex"):
        compiled("qwen3_coder", TEXT, tools("lark", 'start: "a"'))


THOUGHT = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
FINAL = "<|channel|>final<|message|>Hello<|return|>"
HEADERS = [
    "<|channel|>commentary to=functions.book <|constrain|>json",
    "<|channel|>commentary to=functions.book<|constrain|>json",
    " to=functions.book<|channel|>commentary json",
]


@pytest.mark.parametrize("vocabulary", [TEXT, SPECIAL])
def test_harmony(vocabulary, tmp_path):
    compiled("harmony", vocabulary).save(tmp_path / "index")
    index = fg.Index.load(tmp_path / "index", vocabulary)
    for header in HEADERS:
        text = f"{THOUGHT}{header}<|message|>{json.dumps(LEAST)}<|call|>"
        assert takes(index, text)
        assert not takes(index, text.replace("4", "40"))
        message = index.constraint.parse(tokens_of(text, vocabulary), vocabulary)
        assert (calls_in(message), message["reasoning"]) == ([("book", LEAST)], "Hm.")
        assert calls_in(index.constraint.parse(text.removesuffix("<|call|>"))) == [("book", LEAST)]
    assert takes(index, THOUGHT + FINAL)
    assert index.constraint.parse(FINAL) == {"role": "assistant", "content": "Hello"}
    assert not any(takes(index, text) for text in ("Hello", THOUGHT))
    assert not takes(compiled("harmony", vocabulary, tool_choice="required"), FINAL)
    index = compiled("harmony", vocabulary, [], answer=fg.Choice(["Hi"]))
    assert [takes(index, text) for text in (FINAL, FINAL.replace("Hello", "Hi"))] == [False, True]


def test_the_name_of_an_eos_in_a_description_changes_nothing():
    plain, naming = (
        compiled("hermes", SPECIAL, [{"name": "f", "description": text}]).guide()
        for text in ("", 'Ends in <|call|>; "max_tokens":5, "exclude_token"')
    )
    for token in tokens_of(
        '<|call|><tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>', TEXT
    ):
        assert assert_mask_is_walk(naming) == plain.allowed_tokens().tolist()
        plain.advance(token)
        naming.advance(token)


def test_a_marker_that_is_eos_ends_the_text_as_itself():
    index, ids = compiled("harmony", SPECIAL), SPECIAL.special_tokens
    for text in (f"{HEADERS[0]}<|message|>{json.dumps(LEAST)}<|call|>", FINAL):
        guide, (*tokens, stop) = index.guide(), tokens_of(text, SPECIAL)
        for token in tokens:
            assert guide.is_accepting == bool({*assert_mask_is_walk(guide)} & {ids["<|return|>"]})
            guide.advance(token)
        assert {*assert_mask_is_walk(guide)} & {*SPECIAL.eos_token_ids} == {stop}
        guide.fork().advance(stop)
        assert index.guide(max_tokens=99).validate_tokens([*tokens, stop]) == len(tokens) + 1


@pytest.mark.parametrize("form", WIRES)
def test_detecting_a_format_from_a_template_that_spells_out_a_call(form):
    example = written(form, ("func_name1", {"a": 1}))
    template = "{{ '<|start_header_id|>' }}" * (form == "llama3") + "{{ '" + example + "' }}"
    tokenizer = types.SimpleNamespace(chat_template={"default": "", "tool_use": template})
    found = fg.ToolCalls(TOOLS, format=fg.ToolFormat.detect(tokenizer))
    assert found == fg.ToolCalls(TOOLS, format=form)


@pytest.mark.parametrize("tokenizer", ["{{ messages }}", types.SimpleNamespace(chat_template=None)])
def test_a_template_that_shows_no_format(tokenizer):
    with pytest.raises(fg.UsageError, match="format="):
        fg.ToolFormat.detect(tokenizer)


@pytest.mark.parametrize("key_order", ["declared", "any"])
@pytest.mark.parametrize("form", ["qwen3_coder", "gemma_4", "llama4", "kimi_k2"])
def test_a_budget_ends_a_call_in_time(form, key_order):
    tags = {"type": "array", "items": {"type": "integer"}, "minItems": 3}
    properties = {"a": {"type": "string", "minLength": 9}, "b": tags, "c": {"type": "boolean"}}
    tool = {
        "name": "f",
        "parameters": {"type": "object", "properties": properties, "required": ["a", "b"]},
    }
    calls = fg.ToolCalls([tool], format=form, tool_choice="required", key_order=key_order)
    index, rng = fg.compile(calls, TEXT, cache=None), random.Random(form)
    for budget in (220, 600):
        guide = index.guide(max_tokens=budget)
        while not guide.is_finished:
            guide.advance(rng.choice(guide.allowed_tokens().tolist()[1:] or guide.allowed_tokens()))
        assert len(guide.tokens) <= budget
        assert calls.parse(TEXT.decode(guide.tokens).decode())["tool_calls"]


@pytest.mark.parametrize("form", ["hermes", "gemma_4", "qwen3_coder"])
def test_arguments_are_an_object_though_a_reference_hides_the_type(form):
    def tool(target):
        draft = {"$schema": "http://json-schema.org/draft-07/schema#"}
        return {"name": "f", "parameters": {**draft, "$ref": "#/$defs/a", "$defs": {"a": target}}}

    rng = random.Random(0)
    index = compiled(form, TEXT, [tool({"maxProperties": 0})], tool_choice="required")
    for _ in range(10):
        text = TEXT.decode(walk(index, rng).tokens).decode()
        assert all(call == ("f", {}) for call in calls_in(index.constraint.parse(text)))
    with pytest.raises(fg.UnsatisfiableError, match="arguments are an object"):
        compiled(form, TEXT, [tool({"type": "string"})])


@pytest.mark.parametrize("form", WIRES)
def test_a_key_that_starts_with_a_slash(form):
    tools = [{"name": "f", "parameters": {"properties": {"/a": {"type": "integer"}}}}]
    if form == "minimax_m3":  # Its tag would read as a closing one.
        with pytest.raises(fg.UnsupportedError, match="cannot write the key"):
            compiled(form, TEXT, tools)
        return
    index, text = compiled(form, TEXT, tools), written(form, ("f", {"/a": 1}))
    assert takes(index, text) and calls_in(index.constraint.parse(text)) == [("f", {"/a": 1})]
