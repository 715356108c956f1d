"""The backend and its drafts, in real vLLM servers."""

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
from tests.engines.drafting import VLLM_DRAFTS, VLLM_TOOLS, assert_drafts_pay, run_vllm, vllm_counts
from tests.engines.serving import (
    MODEL,
    QUESTION,
    TOOL_CHOICES,
    VLLM_ON_CPU,
    WEIGH,
    Person,
    assert_calls_are_closed,
    pushed_call,
    vllm_server,
)

NGRAMS = json.dumps({"method": "ngram_gpu", "num_speculative_tokens": 3, "prompt_lookup_max": 2})
PATTERN = r"[A-C]\d-(yes|no)"
REPEATS = "(123){3}19"  # Each digit is a token, so drafts are right, and at last wrong.
REGEX = {"structured_outputs": {"regex": "123"}}
VOCABULARY = fg.Vocabulary.from_pretrained(MODEL)
YES, SEVEN, CLOSE, SPACE = map(VOCABULARY.tokens.index, (b"yes", b"7", b">", b" "))


def run_python(script, **environment):
    command, environment = (
        [sys.executable, "-c", script],
        {**os.environ, **VLLM_ON_CPU, **environment},
    )
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with vllm_server(tmp_path_factory.mktemp("vllm"), *VLLM_TOOLS.split()) as client:
        yield client


class Labels(pydantic.BaseModel):
    """No backend of vLLM's own takes a lookbehind."""

    model_config = pydantic.ConfigDict(regex_engine="python-re")

    tags: set[Annotated[str, pydantic.Field(pattern="^[ab]$")]] = pydantic.Field(min_length=2)
    code: str = pydantic.Field(pattern=r"^[xy]{2}(?<!x)$")


def constrained(client, outputs, prompt="Say:", max_tokens=14, extra=(), **options):
    """A completion has a short prompt, and no chat parser reads it."""
    extra_body = dict(extra) | ({"structured_outputs": outputs} if outputs else {})
    options = {"model": MODEL, "prompt": prompt, "temperature": 0} | options
    return client.completions.create(**options, max_tokens=max_tokens, extra_body=extra_body)


def text_of(*arguments, **options):
    return constrained(*arguments, **options).choices[0].text


class TestBackend:
    def test_parse_with_a_set_and_a_lookbehind(self, client):
        reply = client.chat.completions.parse(
            model=MODEL, messages=QUESTION, response_format=Labels, temperature=0, max_tokens=60
        )
        labels = reply.choices[0].message.parsed
        assert labels.tags == {"a", "b"} and labels.code in ("xy", "yy")

    @pytest.mark.parametrize("choice", TOOL_CHOICES)
    def test_a_strict_tool_takes_no_undeclared_argument(self, client, choice):
        assert pushed_call(client, VOCABULARY, choice) == {"unit": 1}

    def test_a_tool_that_is_not_strict_is_enforced_too(self, client):
        assert pushed_call(client, VOCABULARY, "required", strict=False) == {"unit": 1}

    def test_a_budget_closes_the_text_in_time(self, client):
        extra = {"vllm_xargs": {"fsm_guide_max_tokens": 7}}
        reply = constrained(
            client, {"regex": "7+!"}, extra=extra, logit_bias={SEVEN: 100}, n=2, temperature=1
        )
        assert [(each.text, each.finish_reason) for each in reply.choices] == [
            ("77777!", "stop")
        ] * 2

    def test_beam_search_still_serves_a_free_request(self, client):
        assert text_of(client, None, max_tokens=2, extra={"use_beam_search": True})

    @pytest.mark.parametrize(
        ("body", "why"),
        [
            ({"vllm_xargs": {"fsm_guide": '{"regex": "a"}'}}, "such as response_format"),
            ({"vllm_xargs": {"fsm_guide_think_end": "x"}, **REGEX}, "takes only fsm_guide_max"),
            ({"vllm_xargs": {"fsm_guide_max_tokens": 5}}, "needs a constraint"),
            ({"vllm_xargs": {"fsm_guide_max_tokens": "5"}, **REGEX}, "must be an integer"),
            ({"vllm_xargs": {"fsm_guide_max_tokens": 2}, **REGEX}, "takes 4 tokens"),
            ({"vllm_xargs": {"fsm_guide_max_tokens": 10}, **REGEX}, "cut off after 9"),
            ({"fsm_guide_max_tokens": 5, **REGEX}, "Put it in vllm_xargs"),
            ({"guided_regex": "a"}, "no longer reads guided_regex"),
            ({"ignore_eos": True, **REGEX}, "ignore_eos"),
            ({"use_beam_search": True, **REGEX}, "beam search"),
            ({"use_beam_search": True, "response_format": {"type": "json_object"}}, "beam search"),
            ({"use_beam_search": True, "vllm_xargs": {"fsm_guide": "{}"}}, "beam search"),
        ],
    )
    def test_what_would_not_hold_is_a_bad_request(self, client, body, why):
        options = {"model": MODEL, "max_tokens": 9, "extra_body": body}
        with pytest.raises(openai.BadRequestError, match=why):
            client.completions.create(prompt="Say:", **options)
        with pytest.raises(openai.BadRequestError, match=why):
            client.chat.completions.create(messages=QUESTION, **options)

    def test_beam_search_with_tools_is_a_bad_request(self, client):
        tools, beams = [{"type": "function", "function": WEIGH}], {"use_beam_search": True}
        with pytest.raises(openai.BadRequestError, match="beam search"):
            client.chat.completions.create(
                model=MODEL, messages=QUESTION, tools=tools, extra_body=beams
            )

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


class TestDrafts:
    @pytest.fixture(scope="class")
    @classmethod
    def drafting(cls, tmp_path_factory):
        options = [*VLLM_TOOLS.split(), "--speculative-config", VLLM_DRAFTS]
        options += ["--max-num-batched-tokens", "32"]  # So that a prompt is read in chunks.
        with vllm_server(tmp_path_factory.mktemp("vllm"), *options) as client:
            yield client

    def test_the_same_text_in_a_third_fewer_passes(self, client, drafting):
        assert_drafts_pay(run_vllm, client, drafting)

    def test_a_batch_of_free_constrained_and_bad_requests(self, client, drafting):
        asked = [None, {"regex": "[1-3]1234[5-9]"}, {"json": Person.model_json_schema()}, None]
        with concurrent.futures.ThreadPoolExecutor(5) as pool:
            bad = pool.submit(text_of, drafting, {"regex": "("})
            texts = list(pool.map(lambda outputs: text_of(drafting, outputs), asked))
        assert texts == [text_of(client, outputs) for outputs in asked]
        assert isinstance(bad.exception(), openai.BadRequestError)

    def test_a_free_request_gets_no_drafts(self, drafting):
        run = run_vllm(drafting, {"messages": QUESTION}, 3)
        assert (run.n_passes, run.n_drafted) == (3, 0)

    def test_sampling_within_a_budget_and_up_to_a_limit(self, drafting):
        extra, pattern = {"vllm_xargs": {"fsm_guide_max_tokens": 12}}, "12345[0-9]+!678"
        reply = constrained(drafting, {"regex": pattern}, extra=extra, temperature=1, n=2, seed=0)
        assert all(re.fullmatch(pattern, each.text) for each in reply.choices)
        (cut,) = constrained(drafting, {"regex": pattern}, max_tokens=3).choices
        assert (cut.text, cut.finish_reason) == ("123", "length")


@pytest.mark.parametrize("method", [VLLM_DRAFTS, NGRAMS], ids=["ours", "ngrams"])
def test_speculation_with_a_reasoning_parser_and_a_bundle(tmp_path, method):
    """SmolLM2 has no tokens for thought, so the parser is one that looks for plain text."""
    bundle = tmp_path / "all.bundle"
    fg.compile_many([fg.Regex(REPEATS), fg.Regex("7")], VOCABULARY, output=bundle, workers=1)
    options = ["--speculative-config", method, "--reasoning-parser", "olmo3"]
    environment = {"FSM_GUIDE_BUNDLE": str(bundle), "FSM_GUIDE_BUNDLE_ONLY": "1"}
    with vllm_server(tmp_path, *options, **environment) as client:
        if method == VLLM_DRAFTS:  # None in a thought, and one right after its end.
            text_of(client, {"regex": REPEATS}, "<think>Well,", 3)
            assert vllm_counts(client) == [3, 0, 0]
            text = text_of(client, {"regex": REPEATS}, "<think>So </think", logit_bias={CLOSE: 100})
            assert text == ">12312312319" and vllm_counts(client) == [3 + 3, 10, 10]
        assert re.fullmatch(REPEATS, text_of(client, {"regex": REPEATS}, "<think>So </think>"))
        assert vllm_counts(client)[2] > 0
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
from vllm.sampling_params import BeamSearchParams, StructuredOutputsParams

llm = LLM({MODEL!r}, dtype="float32", enforce_eager=True, max_model_len=64, max_num_seqs=2,
    kv_cache_memory_bytes=2**28, compilation_config={{"custom_ops": ["none"]}})
asked = StructuredOutputsParams(choice=["yes"])
params = SamplingParams(structured_outputs=asked, temperature=0, max_tokens=5)
texts = [llm.generate("Say:", params)[0].outputs[0].text for _ in range(2)]
print("RESULT", *texts, asked._backend, "fsm_guide_vllm" in sys.modules, "fsm_guide" in sys.modules)
try:
    llm.beam_search([{{"prompt": "Say:"}}], BeamSearchParams(1, 3, structured_outputs=asked))
except Exception as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("switch", "expected"),
    [("1", "None True True\nvLLM's beam search cannot"), ("", "xgrammar True False")],
)
def test_offline_and_the_package_is_imported_only_with_the_variable(switch, expected):
    """The front end, the engine and the worker are all in the one process."""
    in_one = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0"}
    assert f"RESULT yes yes {expected}" in run_python(OFFLINE, FSM_GUIDE_VLLM=switch, **in_one)


def test_drafts_turn_async_scheduling_off_and_refuse_a_model():
    """The CPU's platform would turn it off later anyway, so look at what it is given."""
    script = f"""
from vllm.engine.arg_utils import EngineArgs
from vllm.platforms.cpu import CpuPlatform

check = CpuPlatform.check_and_update_config
CpuPlatform.check_and_update_config = lambda _, config: (
    print("ASYNC", config.scheduler_config.async_scheduling), check(config))
for options, more in [({{}}, {{}}), ({{"async_scheduling": True}}, {{}}), ({{}}, {{"model": "x"}})]:
    options["speculative_config"] = {{"method": "fsm_guide", **more}}
    arguments = EngineArgs({MODEL!r}, **options)
    try:
        print("TOKENS", arguments.create_engine_config().speculative_config.num_speculative_tokens)
    except ValueError as error:
        print(error)
"""
    output = run_python(script, FSM_GUIDE_VLLM="1")
    assert "ASYNC True" not in output
    for expected in ("ASYNC False", "TOKENS 8", "Leave --async-scheduling out", "takes no model"):
        assert expected in output


def test_a_vllm_whose_private_parts_have_moved_does_not_start():
    script = """
from vllm import SamplingParams, plugins
from vllm.v1.engine.core import EngineCore, StructuredOutputManager
from vllm.v1.worker.gpu.model_runner import GPUModelRunner

for owner, name in [
    (SamplingParams, "_validate_structured_outputs"), (SamplingParams, "verify"),
    (StructuredOutputManager, "trim_spec_tokens"), (EngineCore, "__init__"),
    (GPUModelRunner, "update_requests"), (GPUModelRunner, "execute_model"),
]:
    kept, plugins.plugins_loaded = getattr(owner, name), False
    setattr(owner, name, lambda self: None)
    try:
        plugins.load_general_plugins()
    except RuntimeError as error:
        print(error)
    setattr(owner, name, kept)
"""
    assert run_python(script, FSM_GUIDE_VLLM="1").count("It works with vLLM 0.36.0") == 6
