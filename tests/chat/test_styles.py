"""Arguments in each style, against jsonschema and against XGrammar."""

import itertools
import json
import random

import jsonschema
import pytest
from naive import accepts
from wire import SPECIAL, TEXT, takes, walk, written

import fsm_guide as fg
from fsm_guide.chat.styles.descriptions import STYLES


def closed(required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {**schema, "additionalProperties": False}


ORDERS = ["declared", "required", "any"]
BOOLEAN, STRING = {"type": "boolean"}, {"type": "string"}
DIGIT = {"type": "integer", "minimum": 0, "maximum": 9}
PLAIN = closed(
    ["s", "n"],
    s=STRING,
    n=DIGIT,
    e={"enum": ["in", "out"]},
    l={"type": "array", "items": DIGIT, "maxItems": 2},
    o=closed(["k"], k=BOOLEAN, t=STRING),
)
SCHEMAS = [
    PLAIN,
    closed(),
    closed("ab", a={"type": "string", "minLength": 2, "maxLength": 3}, b={"pattern": "^[ \n]?a+$"}),
    closed(
        "ab", a={"type": ["string", "integer"], "minimum": 50}, b={"enum": ["1", 2, "", [], {}]}
    ),
    closed("u", u={"type": "array", "items": {"enum": ["a", "b", 1]}, "uniqueItems": True}),
    closed(
        "t", t={"type": "array", "prefixItems": [DIGIT, STRING], "items": BOOLEAN, "minItems": 3}
    ),
    {**closed(a=DIGIT, ab=DIGIT, c=DIGIT), "minProperties": 1, "maxProperties": 2},
    {
        "type": "object",
        "properties": {"a": DIGIT, "b-c": DIGIT},
        "minProperties": 2,
        "maxProperties": 3,
    },
    closed(n=DIGIT, next={"$ref": "#"}),
    {"anyOf": [closed("ab", a=DIGIT, b={"const": 1}), closed("ab", a=STRING, b={"const": "x"})]},
]


def styled(schema, style, key_order="declared", **fields):
    node = {"type": "json_schema", "json_schema": schema, "style": style, **fields}
    return fg.compile(fg.StructuralTag({"format": node}, key_order=key_order), TEXT, cache=None)


def value_of(text, style, schema):
    form = fg.ToolFormat("<$name>$arguments</>", ["<"], style=style)
    tools = fg.ToolCalls([{"name": "f", "parameters": schema}], format=form, extra_keys=True)
    (call,) = tools.parse(f"<f>{text}</>")["tool_calls"]
    return json.loads(call["function"]["arguments"])


@pytest.mark.filterwarnings("ignore:.*keys that are not declared")
@pytest.mark.parametrize("style", STYLES)
def test_every_walk_reads_back_as_a_valid_value(style):
    rng = random.Random(style)
    for number, schema in enumerate(SCHEMAS):
        index = styled(schema, style, rng.choice(ORDERS))
        for again in range(2):
            guide = walk(index, rng, check=not again and number == 2)
            value = value_of(TEXT.decode(guide.tokens).decode(), style, schema)
            jsonschema.validate(value, schema)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    "rules",
    [
        {"required": ["ab"], "additionalProperties": False},
        {"required": ["c"]},
        {"minProperties": 2, "maxProperties": 2, "additionalProperties": False},
        {"required": ["a"], "minProperties": 2, "maxProperties": 3},
        {"dependentRequired": {"a": ["ab"], "c": ["z"]}},
        {
            "allOf": [
                {"anyOf": [{"required": [key]} for key in pair]} for pair in (["a", "ab"], "cz")
            ]
        },
    ],
)
def test_every_small_set_of_keys(rules, order):
    names = ["a", "ab", "c", "z"]
    schema = {"properties": dict.fromkeys(names[:3], DIGIT), **rules}
    options = {"format": "glm_4_7", "key_order": order, "extra_keys": True}
    tools = fg.ToolCalls([{"name": "f", "parameters": schema}], **options)
    index = fg.compile(tools, TEXT, cache=None)
    for keys in itertools.chain(*(itertools.permutations(names, n) for n in range(5))):
        value = dict.fromkeys(keys, 1)
        valid = jsonschema.Draft202012Validator(schema).is_valid(value)
        valid &= order != "declared" or sorted(keys) == list(keys)
        if order == "required" and "z" in keys[:-1]:  # An undeclared key waits for required ones.
            if "required" not in rules and "z" in json.dumps(rules):
                continue
            valid &= set(rules.get("required", ())) <= set(keys[: keys.index("z")])
        assert accepts(index, written("glm_4_7", ("f", value))) == valid, keys
    twice = written("glm_4_7", ("f", {"a": 1, "ab": 1, "c": 1})).replace(">ab<", ">a<")
    assert not accepts(index, twice)


def test_the_older_name_of_qwens_style():
    node = {"type": "qwen_xml_parameter", "json_schema": closed("n", n=DIGIT)}
    index = fg.compile(fg.StructuralTag({"format": node}), TEXT, cache=None)
    assert [accepts(index, f"<parameter=n>{n}</parameter>") for n in (1, 10)] == [True, False]


def test_no_string_holds_the_marker_that_ends_a_value():
    index = styled(closed(s=STRING, l={"type": "array"}), "minimax_xml")
    for key, value in (("s", "a</parameter>b"), ("l", '["</parameter>"]')):
        text = f'<parameter name="{key}">{value}</parameter>'
        assert not accepts(index, text)
        assert accepts(index, text.replace("</parameter>", "</p>", 1))


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        (STRING, "only objects"),
        (closed(**{"a>b": DIGIT}), "cannot write the key"),
        (closed(a={"const": "</parameter>"}), "cannot be written here"),
        ({"propertyNames": {"maxLength": 9}, "minProperties": 2}, "minProperties"),
    ],
)
def test_what_a_style_cannot_write(schema, words):
    with pytest.raises(fg.UnsupportedError, match=f"#/format/json_schema.*{words}"):
        styled(schema, "qwen_xml")


@pytest.fixture(scope="module")
def xgrammar():
    return pytest.importorskip("xgrammar")


@pytest.fixture(scope="module")
def matcher_for(xgrammar):
    words = [token or b"<|none|>" for token in TEXT.tokens]
    info = xgrammar.TokenizerInfo(words, stop_token_ids=[0])
    compiler = xgrammar.GrammarCompiler(info, max_threads=1)
    return lambda tag: xgrammar.GrammarMatcher(compiler.compile_structural_tag(tag))


def they_take(matcher, text):
    matcher.reset()
    return matcher.accept_string(text) and matcher.accept_token(0)


def their_walk(xgrammar, matcher, rng):
    """Return a random text of theirs, with a blank only where there must be one."""
    matcher.reset()
    bitmask, text = xgrammar.allocate_token_bitmask(1, len(TEXT)), b""
    while True:
        matcher.fill_next_token_bitmask(bitmask)
        words = bitmask[0].tolist()
        allowed = [t for t in range(len(TEXT)) if words[t >> 5] >> (t & 31) & 1 and t != 1]
        solid = [t for t in allowed if not t or not set(TEXT.tokens[t]) & set(b" \t\r\n")]
        newline = [t for t in allowed if TEXT.tokens[t] == b"\n"]
        if not (token := rng.choice(solid or newline or allowed)):
            return text.decode()
        assert matcher.accept_token(token)
        text += TEXT.tokens[token]


THEIR_STYLES = [style for style in STYLES if style not in ("python", "function_gemma")]
WORD = {"enum": ["in", "out"]}  # Their walks would hardly ever leave a free string.
FINITE = closed(
    ["n"],
    n=DIGIT,
    e=WORD,
    l={"type": "array", "items": WORD, "maxItems": 2},
    o=closed("k", k=BOOLEAN),
)


@pytest.mark.parametrize("style", ["json", *THEIR_STYLES])
def test_styles_against_xgrammar(xgrammar, matcher_for, style):
    rng = random.Random(style)
    bounded = {"type": "string", "minLength": 1, "maxLength": 3}
    patterned = closed("pq", p={"type": "string", "pattern": "^[ab]{2}$"}, q=bounded)
    refused = patterned if style == "minimax_m3_xml" else None  # By XGrammar.
    for schema in (each for each in (PLAIN, closed(), patterned, FINITE) if each is not refused):
        index = styled(schema, style)
        matcher = matcher_for({"type": "structural_tag", **index.constraint._spec})
        for _ in range(6):
            text = TEXT.decode(walk(index, rng).tokens).decode()
            assert they_take(matcher, text) or (style == "json" and "\\" in text), text
    for _ in range(6):
        text = their_walk(xgrammar, matcher, rng)
        assert accepts(index, text), text


MODELS = """llama kimi kimi_k3 deepseek_r1 deepseek_v3_1 qwen_3_coder qwen_3_5 mimo qwen_3 harmony
    deepseek_v3_2 minimax minimax_m3 glm_4_7 gemma_4 deepseek_v4 deepseek_v4_1 cohere exaone"""
NAMED = {"type": "function", "function": {"name": "f"}}


@pytest.mark.parametrize("model", MODELS.split())
def test_model_tags_of_xgrammar(xgrammar, matcher_for, model):
    rng = random.Random(model)
    tools = [
        {"type": "function", "function": {"name": name, "parameters": FINITE}}
        for name in ("f", "fg")
    ]
    for choice in ("auto", "required", NAMED):
        tag = xgrammar.get_model_structural_tag(model, tools=tools, tool_choice=choice)
        assert fg.compile(fg.StructuralTag(tag), SPECIAL, cache=None).guide().allowed_tokens().size
    tag = xgrammar.get_model_structural_tag(model, tools=tools, tool_choice=NAMED, reasoning=False)
    index = fg.compile(fg.StructuralTag(tag, key_order="declared"), SPECIAL, cache=None)
    matcher = matcher_for(tag)
    names = {i: name.encode() for name, i in SPECIAL.special_tokens.items() if i}
    for _ in range(3):
        *ids, stop = walk(index, rng).tokens
        ids += [stop] * (model == "harmony")
        text = b"".join(SPECIAL.tokens[t] or names.get(t, b"") for t in ids).decode()
        assert they_take(matcher, text), text
        if "any_text" not in tag.model_dump_json():
            text = their_walk(xgrammar, matcher, rng)  # Harmony's go on after an EOS's name.
            assert accepts(index, text), text
            assert model == "harmony" or takes(index, text), text
