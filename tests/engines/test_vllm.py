"""The backend and the logits processor, in real vLLM servers."""

import concurrent.futures
import json
import os
import re
import subprocess
import sys
from typing import Annotated

import openai
import pydantic
import pytest

import fsm_guide as fg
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

SERVE = f"""
    -m vllm.entrypoints.cli.main serve {MODEL} --dtype float32 --enforce-eager --max-model-len 256
    --max-num-seqs 4 --max-num-batched-tokens 32 --kv-cache-memory-bytes 268435456
    --compilation-config {{"custom_ops":["none"]}}
""".split()  # A prompt has more than 32 tokens, so it is read in chunks.
PROCESSOR = ["--logits-processors", "fsm_guide.integrations.vllm:LogitsProcessor"]
DRAFTS = json.dumps({"method": "ngram_gpu", "num_speculative_tokens": 3, "prompt_lookup_max": 2})
ON_CPU = {
    "PYTHONPATH": str(STAND_INS / "vllm"),
    "VLLM_TARGET_DEVICE": "cpu",
    "TRITON_INTERPRET": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
}
PATTERN = r"[A-C]\d-(yes|no)"
REPEATS = "(123){3}19"  # Each digit is a token, so drafts are right, and at last wrong.
VOCABULARY = fg.Vocabulary.from_pretrained(MODEL)
YES, SEVEN, CLOSE, SPACE = map(VOCABULARY.tokens.index, (b"yes", b"7", b">", b" "))


def launch(folder, *options, **environment):
    return server([*SERVE, *options], folder, **ON_CPU, **environment)


def run_python(script, **environment):
    command, environment = [sys.executable, "-c", script], {**os.environ, **ON_CPU, **environment}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout


def assert_some_drafts_were_accepted(client):
    metrics = client.get(str(client.base_url.join("/metrics")), cast_to=str)
    drafted, accepted = (
        float(re.search(rf"^vllm:spec_decode_num_{name}_tokens_total\S* (\S+)", metrics, re.M)[1])
        for name in ("draft", "accepted")
    )
    assert 0 < accepted < drafted


def choices(client, body=None, xargs=(), extra=(), **options):
    xargs = dict(xargs) | ({} if body is None else {"fsm_guide": json.dumps(body)})
    options = {"model": MODEL, "messages": QUESTION, "temperature": 0, "max_tokens": 60} | options
    extra_body = {"vllm_xargs": xargs, **dict(extra)}
    return client.chat.completions.create(**options, extra_body=extra_body).choices


def ask(*arguments, **options):
    return choices(*arguments, **options)[0].message.content


class Labels(pydantic.BaseModel):
    """No backend of vLLM's own takes a lookbehind."""

    model_config = pydantic.ConfigDict(regex_engine="python-re")

    tags: set[Annotated[str, pydantic.Field(pattern="^[ab]$")]] = pydantic.Field(min_length=2)
    code: str = pydantic.Field(pattern=r"^[xy]{2}(?<!x)$")


def constrained(client, outputs, prompt="Say:", max_tokens=14, extra=(), **options):
    """A completion has a short prompt, and no chat parser reads it."""
    extra_body = {"structured_outputs": outputs, **dict(extra)} if outputs else {}
    options = {"model": MODEL, "prompt": prompt, "temperature": 0} | options
    return client.completions.create(**options, max_tokens=max_tokens, extra_body=extra_body)


def text_of(*arguments, **options):
    return constrained(*arguments, **options).choices[0].text


class TestBackend:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, tmp_path_factory):
        options = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
        options += ["--max-num-seqs", "16", "--max-model-len", "512"]
        folder = tmp_path_factory.mktemp("vllm")
        with launch(folder, *options, FSM_GUIDE_VLLM="1") as client:
            yield client

    def test_parse_with_a_set_and_a_lookbehind(self, client):
        reply = client.chat.completions.parse(
            model=MODEL, messages=QUESTION, response_format=Labels, temperature=0, max_tokens=60
        )
        labels = reply.choices[0].message.parsed
        assert labels.tags == {"a", "b"} and labels.code in ("xy", "yy")

    @pytest.mark.parametrize("choice", TOOL_CHOICES)
    def test_a_strict_tool_takes_no_undeclared_argument(self, client, choice):
        assert pushed_call(client, VOCABULARY, choice) == {"unit": 1}

    def test_a_requests_options_hold_inside_a_tag(self, client):
        tag = json.dumps({"format": {"type": "json_schema", "json_schema": {"const": [1, 2]}}})
        outputs = {"structural_tag": tag, "disable_any_whitespace": True}
        assert text_of(client, outputs, logit_bias={SPACE: 100}) == "[1,2]"

    def test_streaming(self, client):
        chunks = [each.choices[0] for each in constrained(client, {"regex": PATTERN}, stream=True)]
        assert re.fullmatch(PATTERN, "".join(chunk.text for chunk in chunks))
        assert len(chunks) > 1 and chunks[-1].finish_reason == "stop"

    def test_sixteen_at_once_with_free_ones_and_a_malformed_one(self, client):
        content = {"type": "regex", "pattern": "[ab]"}
        tag = {"format": {"type": "tag", "begin": "<", "content": content, "end": ">"}}
        asked = [({"regex": f"{n}[a-c]"}, f"{n}[a-c]") for n in range(6)] + [
            ({"choice": ["up", "down"]}, "up|down"),
            ({"grammar": 'root ::= "<" [xy] ">"'}, "<[xy]>"),
            ({"grammar": 'start: "yes" | "no"'}, "yes|no"),
            ({"structural_tag": json.dumps({"type": "structural_tag", **tag})}, "<[ab]>"),
            ({"json": {"const": [1, 2]}, "disable_any_whitespace": True}, r"\[1,2\]"),
            ({"json": {"type": "object"}, "disable_additional_properties": True}, r"\{\s*\}"),
        ]
        alone = text_of(client, None, max_tokens=3)
        with concurrent.futures.ThreadPoolExecutor(16) as pool:
            bad = pool.submit(text_of, client, {"json": {"properties": {"a": {"type": "txet"}}}})
            texts = [pool.submit(text_of, client, outputs) for outputs, _ in asked]
            free = [pool.submit(text_of, client, None, max_tokens=3) for _ in range(3)]
        for text, (_, pattern) in zip(texts, asked, strict=True):
            assert re.fullmatch(pattern, text.result())
        assert [each.result() for each in free] == [alone] * 3
        assert isinstance(bad.exception(), openai.BadRequestError)
        assert "/properties/a/type" in str(bad.exception())

    def test_any_object(self, client):
        assert text_of(client, {"json_object": True}, max_tokens=2).startswith("{")

    def test_a_stop_id_ends_only_a_complete_text(self, client):
        extra, bias = {"stop_token_ids": [YES]}, {YES: 100}
        (reply,) = constrained(client, {"regex": "yes!+"}, extra=extra, logit_bias=bias).choices
        assert (reply.text, reply.finish_reason, reply.stop_reason) == ("yes!", "stop", YES)

    def test_a_text_that_cannot_go_on_is_an_error(self, client):
        with pytest.raises(openai.InternalServerError):
            text_of(client, {"regex": "a7[0-9]"}, extra={"stop_token_ids": [SEVEN]})
        assert text_of(client, {"regex": "a7"}) == "a7"

    @pytest.mark.parametrize(
        ("outputs", "why"),
        [
            ({"regex": "(unclosed"}, "Invalid structured outputs"),
            ({"json": "{"}, "JSON"),
            ({"json": " "}, "is empty"),
            ({"choice": []}, "is empty"),
            ({"json_object": False}, "json_object"),
            ({"json": {}, "whitespace_pattern": " *"}, "whitespace_pattern"),
            ({"json": '{"items":' * 400 + "{}" + "}" * 400}, "nested too deeply"),
        ],
    )
    def test_a_mistake_is_a_bad_request(self, client, outputs, why):
        with pytest.raises(openai.BadRequestError, match=why):
            text_of(client, outputs)


def test_the_backend_with_speculation_a_reasoning_parser_and_a_bundle(tmp_path):
    """SmolLM2 has no tokens for thought, so the parser is one that looks for plain text."""
    bundle = tmp_path / "all.bundle"
    fg.compile_many([fg.Regex(REPEATS), fg.Regex("7")], VOCABULARY, output=bundle, workers=1)
    options = ["--speculative-config", DRAFTS, "--reasoning-parser", "olmo3"]
    environment = {"FSM_GUIDE_BUNDLE": str(bundle), "FSM_GUIDE_BUNDLE_ONLY": "1"}
    with launch(tmp_path, *options, FSM_GUIDE_VLLM="1", **environment) as client:
        assert re.fullmatch(REPEATS, text_of(client, {"regex": REPEATS}, "<think>So </think>"))
        assert_some_drafts_were_accepted(client)
        thought = text_of(client, {"regex": "7"}, "<think>Well,", 2)
        assert thought == text_of(client, None, "<think>Well,", 2)
        text = text_of(client, {"regex": "7"}, "<think>So </think", logit_bias={CLOSE: 100})
        assert text == ">7"
        with pytest.raises(openai.BadRequestError, match="not in the bundle"):
            text_of(client, {"regex": "a+"})


@pytest.mark.parametrize("parallel", [True, False])
def test_required_calls_without_a_tag_are_closed_too(parallel):
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionToolsParam
    from vllm.tool_parsers.utils import get_json_schema_from_tools

    tools = [
        ChatCompletionToolsParam(function=WEIGH),
        ChatCompletionToolsParam(function={"name": "g"}),
    ]
    assert_calls_are_closed(get_json_schema_from_tools("required", tools, parallel), VOCABULARY)


OFFLINE = f"""
import sys
from vllm import LLM, SamplingParams
from vllm.sampling_params import StructuredOutputsParams

llm = LLM({MODEL!r}, dtype="float32", enforce_eager=True, max_model_len=64, max_num_seqs=2,
    kv_cache_memory_bytes=2**28, compilation_config={{"custom_ops": ["none"]}})
asked = StructuredOutputsParams(choice=["yes"])
params = SamplingParams(structured_outputs=asked, temperature=0, max_tokens=5)
texts = [llm.generate("Say:", params)[0].outputs[0].text for _ in range(2)]
print("RESULT", *texts, asked._backend, "fsm_guide_vllm" in sys.modules, "fsm_guide" in sys.modules)
"""


@pytest.mark.parametrize(
    ("switch", "expected"), [("1", "fsm_guide True True"), ("", "xgrammar True False")]
)
def test_offline_and_the_package_is_imported_only_with_the_variable(switch, expected):
    """The front end, the engine and the worker are all in the one process."""
    in_one = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
    assert f"RESULT yes yes {expected}\n" in run_python(OFFLINE, FSM_GUIDE_VLLM=switch, **in_one)


def test_a_vllm_whose_private_parts_have_moved_does_not_start(monkeypatch):
    from vllm import SamplingParams, plugins
    from vllm.v1.structured_output import StructuredOutputManager

    monkeypatch.setenv("FSM_GUIDE_VLLM", "1")
    for owner, name, moved in [
        (SamplingParams, "_validate_structured_outputs", None),
        (SamplingParams, "_validate_structured_outputs", lambda self, config: None),
        (SamplingParams, "verify", lambda self: None),
        (StructuredOutputManager, "_get_backend", lambda self, name: None),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(plugins, "plugins_loaded", False)
            patch.setattr(owner, name, moved) if moved else patch.delattr(owner, name)
            with pytest.raises(RuntimeError, match=r"It works with vLLM 0\.35\.0"):
                plugins.load_general_plugins()


class TestProcessor:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, tmp_path_factory):
        config = json.dumps({"backend": "guidance", "disable_any_whitespace": True})
        options = [*PROCESSOR, "--structured-outputs-config", config]
        with launch(tmp_path_factory.mktemp("vllm"), *options) as client:
            yield client

    def test_tools_are_closed_and_the_servers_options_hold(self, client):
        body = {"tools": [WEIGH], "tool_choice": "required", "parallel_tool_calls": False}
        bias = {SPACE: 100, VOCABULARY.tokens.index(b","): 100}
        assert '"arguments": {"unit":1}}' in ask(client, body, logit_bias=bias)

    def test_valid_json_in_a_batch_with_free_and_bad_requests(self, client):
        alone = ask(client, max_tokens=8)
        assert re.fullmatch(PATTERN, ask(client, {"regex": PATTERN}))
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            person = pool.submit(ask, client, {"json_schema": Person.model_json_schema()})
            code = pool.submit(ask, client, {"regex": PATTERN})
            bad = pool.submit(ask, client, {"json_schema": {"properties": {"a": {"type": "txet"}}}})
            free = pool.submit(ask, client, max_tokens=8)
        Person.model_validate_json(person.result())
        assert re.fullmatch(PATTERN, code.result())
        assert isinstance(bad.exception(), openai.BadRequestError)
        assert "/properties/a/type" in str(bad.exception())
        assert free.result() == alone
        assert ask(client, max_tokens=8) == alone  # In a slot that a constrained request has left.

    def test_several_samples(self, client):
        found = choices(client, {"regex": PATTERN}, n=3, temperature=1, seed=0)
        assert [each.finish_reason for each in found] == ["stop"] * 3
        assert all(re.fullmatch(PATTERN, each.message.content) for each in found)

    def test_thought_within_a_budget(self, client):
        xargs = {"fsm_guide_think_end": "</think>", "fsm_guide_max_tokens": 10}
        text = ask(client, {"regex": "yes|no"}, xargs, max_tokens=10)
        assert re.fullmatch(r"(?s).+</think>\s*(yes|no)", text)

    def test_a_stop_id_ends_only_a_complete_text(self, client):
        extra, bias = {"stop_token_ids": [YES]}, {YES: 100}
        assert ask(client, {"regex": "yes!+"}, extra=extra, logit_bias=bias) == "yes!"

    def test_the_constraint_wins_over_a_ban(self, client):
        assert ask(client, {"regex": "x"}, extra={"min_tokens": 5, "bad_words": ["x"]}) == "x"

    @pytest.mark.parametrize(
        ("xargs", "extra", "why"),
        [
            ({"fsm_guide": '{"type": "object"}'}, {}, "names no constraint"),
            ({"fsm_guide": 3}, {}, "names no constraint"),
            ({"fsm_guide": "{"}, {}, "JSON"),
            ({"fsm_guide_regex": "a"}, {}, "no use"),
            ({"fsm_guide": '{"regex": "a"}', "fsm_guide_max_tokens": 1}, {}, "max_tokens"),
            ({"fsm_guide": '{"regex": "a"}'}, {"structured_outputs": {"regex": "b"}}, "Keep one"),
        ],
    )
    def test_a_mistake_is_a_bad_request(self, client, xargs, extra, why):
        with pytest.raises(openai.BadRequestError, match=why):
            ask(client, None, xargs, extra)


def test_the_processor_with_speculation_and_a_bundle(tmp_path):
    bundle = tmp_path / "all.bundle"
    fg.compile_many([fg.Regex(REPEATS)], VOCABULARY, output=bundle, workers=1)
    environment = {"FSM_GUIDE_BUNDLE": str(bundle), "FSM_GUIDE_BUNDLE_ONLY": "1"}
    with launch(tmp_path, *PROCESSOR, "--speculative-config", DRAFTS, **environment) as client:
        assert re.fullmatch(REPEATS, ask(client, {"regex": REPEATS}))
        with pytest.raises(openai.BadRequestError, match="not in the bundle"):
            ask(client, {"regex": "a+"})
        assert_some_drafts_were_accepted(client)
