"""The grammar backend and its drafts, in real SGLang servers and under its mask builders."""

import concurrent.futures
import json
import re

import numpy as np
import openai
import pytest
import torch
from sglang.srt.constrained.base_grammar_backend import InvalidGrammarObject
from sglang.srt.sampling.grammar_mask import build_grammar_mask, traverse_tree

import fsm_guide as fg
from fsm_guide.integrations.sglang import backend as backend_module
from tests.engines.drafting import assert_drafts_pay, run_sglang
from tests.engines.serving import (
    MODEL,
    QUESTION,
    TOOL_CHOICES,
    WEIGH,
    Person,
    assert_calls_are_closed,
    pushed_call,
    sglang_server,
)

TOOL = {
    "type": "function",
    "function": {"name": "save", "strict": True, "parameters": Person.model_json_schema()},
}
VOCABULARY = fg.Vocabulary.from_pretrained(MODEL)
EOS = VOCABULARY.eos_token_ids[0]
YES, SEVEN = map(VOCABULARY.tokens.index, (b"yes", b"7"))


def ask(client, method="create", **options):
    options = {"model": MODEL, "messages": QUESTION, "temperature": 0, "max_tokens": 80} | options
    return getattr(client.chat.completions, method)(**options).choices[0]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with sglang_server(tmp_path_factory.mktemp("sglang"), "--tool-call-parser", "hermes") as client:
        yield client


def budgeted(client, budget, pattern="7+!"):
    body = {"regex": pattern, "custom_params": {"fsm_guide_max_tokens": budget}}
    return ask(client, extra_body=body, logit_bias={SEVEN: 100}).message.content


class TestServer:
    def test_parse_and_a_tool_call_in_a_batch_with_free_and_bad_requests(self, client):
        alone = ask(client, max_tokens=30).message.content
        ask(client, "parse", response_format=Person, max_tokens=80)  # The next one hits the cache.
        with concurrent.futures.ThreadPoolExecutor(5) as pool:
            person = pool.submit(ask, client, "parse", response_format=Person)
            named = {"type": "function", "function": {"name": "save"}}
            call = pool.submit(ask, client, "parse", tools=[TOOL], tool_choice=named)
            bad = pool.submit(ask, client, extra_body={"regex": "(unclosed"})
            free = [pool.submit(ask, client, max_tokens=30) for _ in range(2)]
        assert isinstance(person.result().message.parsed, Person)
        function = call.result().message.tool_calls[0].function
        assert function.name == "save"
        Person.model_validate(function.parsed_arguments)
        assert isinstance(bad.exception(), openai.BadRequestError)
        assert [each.result().message.content for each in free] == [alone, alone]

    @pytest.mark.parametrize("choice", TOOL_CHOICES)
    def test_a_strict_tool_takes_no_undeclared_argument(self, client, choice):
        assert pushed_call(client, VOCABULARY, choice) == {"unit": 1}

    def test_a_required_tool_call(self, client):
        choice = ask(client, tools=[TOOL], tool_choice="required", parallel_tool_calls=False)
        Person.model_validate_json(choice.message.tool_calls[0].function.arguments)

    @pytest.mark.parametrize(
        ("body", "pattern"),
        [
            ({"regex": r"\d{3}-é"}, r"\d{3}-é"),
            ({"ebnf": 'root ::= "<" ("x" | "[" [a-c] "]") ">"'}, r"<(x|\[[a-c]\])>"),
            ({"ebnf": 'start: "yes" | "no"'}, "yes|no"),
        ],
    )
    def test_regex_and_ebnf_when_sampling(self, client, body, pattern):
        choice = ask(client, temperature=1, extra_body=body)
        assert re.fullmatch(pattern, choice.message.content)
        assert choice.finish_reason == "stop"

    def test_structural_tags_in_both_forms(self, client):
        schema = {"type": "boolean"}
        content = {"type": "json_schema", "json_schema": schema}
        new = {"format": {"type": "tag", "begin": "<n>", "content": content, "end": "</n>"}}
        old = {
            "structures": [{"begin": "<n>", "schema": schema, "end": "</n>"}],
            "triggers": ["<n"],
            "at_least_one": True,
        }
        for tag in (new, old):
            choice = ask(client, response_format={"type": "structural_tag", **tag}, max_tokens=10)
            assert re.match("<n>(true|false)</n>", choice.message.content)

    def test_a_budget_belongs_to_one_request(self, client):
        assert [budgeted(client, n) for n in (7, 4)] == ["77777!", "77!"]  # Compiled, then cached.
        endless = ask(client, extra_body={"regex": "7+!"}, logit_bias={SEVEN: 100}, max_tokens=9)
        assert endless.message.content == "7" * 9

    def test_a_stop_id_ends_only_a_complete_text(self, client):
        body = {"regex": "yes!+", "stop_token_ids": [YES]}
        assert ask(client, extra_body=body, logit_bias={YES: 100}).message.content == "yes!"

    @pytest.mark.parametrize(
        ("regex", "arguments", "why"),
        [
            ("4321", {"fsm_guide_max_tokens": 2}, "takes 5 tokens"),  # Compiled,
            ("4321", {"fsm_guide_max_tokens": 3}, "takes 5 tokens"),  # and then cached.
            ("4321", {"fsm_guide_max_tokens": 81}, "cut off after 80"),
            (None, {"fsm_guide_max_tokens": 9}, "needs a constraint"),
            (None, {"fsm_guide": "{}"}, "takes only fsm_guide_max_tokens"),
        ],
    )
    def test_a_wrong_argument_is_a_bad_request(self, client, regex, arguments, why):
        with pytest.raises(openai.BadRequestError, match=why):
            ask(client, extra_body={"regex": regex, "custom_params": arguments})

    def test_an_impossible_schema_is_a_bad_request_that_says_where(self, client):
        schema = {"properties": {"a": {"type": "txet"}}}
        form = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
        with pytest.raises(openai.BadRequestError, match="/properties/a/type"):
            ask(client, response_format=form)


def test_drafts_give_the_same_text_in_a_third_fewer_passes(client, tmp_path):
    options = ["--tool-call-parser", "hermes", "--speculative-algorithm", "fsm_guide"]
    with sglang_server(tmp_path, *options) as drafting:
        assert_drafts_pay(run_sglang, client, drafting)
        assert budgeted(drafting, 12, "12345!7+!6") == "12345!777!6"
        bodies = [{}, {"regex": "[1-3]1234[5-9]"}, {"regex": "yes|no"}, {}]
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            mixed = list(
                pool.map(lambda body: ask(drafting, extra_body=body, max_tokens=9), bodies)
            )
        alone = [ask(client, extra_body=body, max_tokens=9) for body in bodies]
        assert [each.message for each in mixed] == [each.message for each in alone]


def test_a_tool_call_with_arguments_in_xml(tmp_path):
    properties = {"n": {"type": "integer", "enum": [4]}, "unit": {"enum": ["kg"]}}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": "f", "strict": True, "parameters": schema | {"additionalProperties": False}}
    with sglang_server(tmp_path, "--tool-call-parser", "qwen3_coder") as client:
        named = {"type": "function", "function": {"name": "f"}}
        choice = ask(client, tools=[{"type": "function", "function": function}], tool_choice=named)
    call = choice.message.tool_calls[0].function
    assert (call.name, json.loads(call.arguments)) == ("f", {"n": 4, "unit": "kg"})


@pytest.mark.parametrize("choice", TOOL_CHOICES)
@pytest.mark.parametrize("parallel", [True, False])
def test_calls_without_a_tag_are_closed_too(choice, parallel):
    from sglang.srt.entrypoints.openai.protocol import Tool, ToolChoice
    from sglang.srt.function_call.utils import get_json_schema_constraint

    tools = [Tool(function=WEIGH), Tool(function={"name": "g"})]
    choice = choice if choice == "required" else ToolChoice(**choice)
    assert_calls_are_closed(get_json_schema_constraint(tools, choice, parallel), VOCABULARY)


def test_a_thinking_model_with_drafts_served_from_a_bundle(tmp_path):
    """SmolLM2 does not think, so SGLang's thinking budget closes the thought for it."""
    schema = Person.model_json_schema()
    bundle = tmp_path / "all.bundle"
    constraints = {"person": fg.JsonSchema(schema, whitespace="spaced")}
    fg.compile_many(constraints, VOCABULARY, output=bundle, workers=1)
    options = ["--reasoning-parser", "deepseek-r1", "--enable-strict-thinking"]
    options += ["--constrained-json-disable-any-whitespace", "--speculative-algorithm", "fsm_guide"]
    environment = {"FSM_GUIDE_BUNDLE": str(bundle), "FSM_GUIDE_BUNDLE_ONLY": "1"}
    with sglang_server(tmp_path, *options, SGLANG_MAX_THINK_TOKENS="6", **environment) as client:
        form = {"type": "json_schema", "json_schema": {"name": "person", "schema": schema}}
        message = ask(client, response_format=form).message
        assert message.reasoning_content
        assert message.content == json.dumps(Person.model_validate_json(message.content).__dict__)
        run = run_sglang(client, {"messages": QUESTION, "response_format": form})
        assert run.n_accepted >= 8
        assert ask(client, max_tokens=14).message.reasoning_content == message.reasoning_content
        with pytest.raises(openai.BadRequestError, match="not in the bundle"):
            ask(client, extra_body={"regex": "a+"})


@pytest.fixture(scope="module")
def backend():
    with fg.BackgroundCompiler(VOCABULARY, workers=1) as compiler:
        yield backend_module._Backend(compiler, {})


def allowed(row):
    return np.flatnonzero(np.unpackbits(row.numpy().view(np.uint8), bitorder="little")).tolist()


def test_a_tree_of_drafts_rolls_back_out_of_eos(backend):
    grammar = backend.dispatch_regex("ab?")
    a, b, c = (VOCABULARY.encode(letter)[0] for letter in "abc")
    # The root has the child a, whose children are EOS, the forbidden c, and b.
    drafts, children, siblings = [0, a, EOS, c, b], [1, 2, -1, -1, -1], [-1, -1, 3, 4, -1]
    mask = grammar.allocate_vocab_mask(len(VOCABULARY), 5, "cpu")
    traverse_tree(*map(torch.tensor, (children, siblings, drafts)), grammar, mask)
    assert [allowed(mask[node]) for node in (1, 4)] == [sorted([EOS, b]), [EOS]]
    assert not grammar.is_terminated()
    assert not grammar.try_accept_tokens([a, c])
    assert grammar.try_accept_tokens([a, b, EOS])
    assert grammar.is_terminated()
    assert not grammar.copy().is_terminated()


@pytest.mark.parametrize(
    ("parser", "before", "after"),
    [
        (
            "inkling",
            [
                "<|message_model|>",
                "<|content_thinking|>",
                "So",
                "<|end_message|>",
                "<|message_model|>",
                "<|content_text|>",
            ],
            ["<|end_message|>"],
        ),
        (
            "muse",
            [
                " to=self",
                "<|message|>",
                "So",
                "<|eom|>",
                "<|start|>",
                "assistant to=user",
                "<|message|>",
            ],
            [],
        ),
    ],
)
def test_a_parser_that_frames_the_whole_turn(monkeypatch, parser, before, after):
    """SmolLM2 lends some ids to the frame. They are text, which the answer must not hold."""
    import transformers
    from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
    from sglang.srt.parser import answer_frame, reasoning_parser

    ids = getattr(answer_frame, f"{parser.upper()}_SPECIAL_TOKEN_IDS")
    for token_id, name in enumerate(ids, 40_000):
        monkeypatch.setitem(ids, name, token_id)

    def encode(pieces):
        return [
            i for each in pieces for i in ([ids[each]] if each in ids else VOCABULARY.encode(each))
        ]

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    backend = backend_module._Backend(fg.BackgroundCompiler(VOCABULARY, workers=1), {})
    reasoner = reasoning_parser.ReasoningParser(parser, tokenizer=tokenizer)
    framing, opening = ReasonerGrammarBackend(backend, reasoner, tokenizer), encode(before)
    for key, answer in [
        (("json", '{"properties": {"a": {"const": 1}}}'), '{"a": 1, "b": 2}'),
        (("regex", "(?s).+"), "Hi"),
        (("ebnf", 'root ::= "<" [a-c] ">"'), "<b>"),
    ]:
        grammar = framing.get_cached_or_future_value(key, True)[0].result()
        assert isinstance(grammar, backend_module._Grammar), grammar
        assert not grammar.try_accept_tokens([*encode([answer]), *encode(after), EOS])
        assert grammar.try_accept_tokens(opening)
        assert not grammar.try_accept_tokens([opening[-1]])
        assert grammar.try_accept_tokens([*encode([answer]), *encode(after), EOS])
    backend._compiler.close()


def test_logits_wider_than_the_tokenizer(backend):
    width = len(VOCABULARY) + 100
    logits = torch.zeros(2, width)
    grammars = [None, backend.dispatch_json("$$ANY$$")]
    build_grammar_mask(grammars, vocab_size=width, device="cpu").apply(logits)
    assert logits[0].isfinite().all()
    assert logits[1, VOCABULARY.encode("[")[0]] == 0
    assert not logits[1, len(VOCABULARY) :].isfinite().any()


def test_a_limit_met_while_decoding_aborts_one_request(backend, monkeypatch):
    grammar = backend.dispatch_ebnf('root ::= "a" root "b" | "a" root "c" | "a" root | "a" "x"')
    assert not isinstance(grammar, InvalidGrammarObject)
    monkeypatch.setattr("fsm_guide.runtime.guide.MAX_ARENA_BYTES", 0)
    a = VOCABULARY.encode("a")[0]
    with pytest.raises(ValueError, match="EOS|MiB"):
        for _ in range(10_000):
            mask = build_grammar_mask([grammar], vocab_size=len(VOCABULARY), device="cpu")
            grammar.accept_token(a if a in allowed(mask.vocab_mask[0]) else EOS)
