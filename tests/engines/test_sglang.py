"""The grammar backend, in a real SGLang server and under SGLang's own mask builders."""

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
from fsm_guide.integrations import sglang as backend_module
from tests.engines.serving import (
    MODEL,
    QUESTION,
    STAND_INS,
    TOOL_CHOICES,
    WEIGH,
    Person,
    assert_calls_are_closed,
    pushed_call,
    server,
)

LAUNCH = f"""
    -m sglang.launch_server --device cpu --attention-backend torch_native --dtype float32
    --sampling-backend pytorch --max-total-tokens 2048 --context-length 512
    --disable-overlap-schedule --skip-server-warmup --watchdog-timeout 900
    --grammar-backend {backend_module._NAME}
""".split()
TOOL = {
    "type": "function",
    "function": {"name": "save", "strict": True, "parameters": Person.model_json_schema()},
}
VOCABULARY = fg.Vocabulary.from_pretrained(MODEL)
EOS = VOCABULARY.eos_token_ids[0]


def launch(folder, *options, **environment):
    environment |= {"SGLANG_USE_CPU_ENGINE": "0", "TORCHDYNAMO_DISABLE": "1"}
    arguments = [*LAUNCH, "--model-path", MODEL, *options]
    return server(arguments, folder, PYTHONPATH=str(STAND_INS / "sglang"), **environment)


def ask(client, method="create", **options):
    options = {"model": MODEL, "messages": QUESTION, "temperature": 0, "max_tokens": 80} | options
    return getattr(client.chat.completions, method)(**options).choices[0]


class TestServer:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, tmp_path_factory):
        with launch(tmp_path_factory.mktemp("sglang"), "--tool-call-parser", "hermes") as client:
            yield client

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

    def test_an_impossible_schema_is_a_bad_request_that_says_where(self, client):
        schema = {"properties": {"a": {"type": "txet"}}}
        form = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
        with pytest.raises(openai.BadRequestError, match="/properties/a/type"):
            ask(client, response_format=form)


def test_a_tool_call_with_arguments_in_xml(tmp_path):
    properties = {"n": {"type": "integer", "enum": [4]}, "unit": {"enum": ["kg"]}}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": "f", "strict": True, "parameters": schema | {"additionalProperties": False}}
    with launch(tmp_path, "--tool-call-parser", "qwen3_coder") as client:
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


def test_a_thinking_model_served_from_a_bundle(tmp_path):
    """SmolLM2 does not think, so SGLang's thinking budget closes the thought for it."""
    schema = Person.model_json_schema()
    bundle = tmp_path / "all.bundle"
    constraints = {"person": fg.JsonSchema(schema, whitespace="spaced")}
    fg.compile_many(constraints, VOCABULARY, output=bundle, workers=1)
    options = ["--reasoning-parser", "deepseek-r1", "--enable-strict-thinking"]
    options.append("--constrained-json-disable-any-whitespace")
    environment = {"FSM_GUIDE_BUNDLE": str(bundle), "FSM_GUIDE_BUNDLE_ONLY": "1"}
    with launch(tmp_path, *options, SGLANG_MAX_THINK_TOKENS="6", **environment) as client:
        form = {"type": "json_schema", "json_schema": {"name": "person", "schema": schema}}
        message = ask(client, response_format=form).message
        assert message.reasoning_content
        assert message.content == json.dumps(Person.model_validate_json(message.content).__dict__)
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
