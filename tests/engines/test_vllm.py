"""The logits processor, in a real vLLM server."""

import concurrent.futures
import importlib.metadata
import json
import re

import openai
import pytest

import fsm_guide as fg
from tests.engines.serving import MODEL, QUESTION, STAND_INS, Person, server

SERVE = f"""
    -m vllm.entrypoints.cli.main serve {MODEL} --dtype float32 --enforce-eager --max-model-len 256
    --max-num-seqs 4 --max-num-batched-tokens 32 --kv-cache-memory-bytes 268435456
    --compilation-config {{"custom_ops":["none"]}}
    --logits-processors fsm_guide.integrations.vllm:LogitsProcessor
""".split()  # A prompt has more than 32 tokens, so it is read in chunks.
PATTERN = r"[A-C]\d-(yes|no)"


def launch(folder, *options, **environment):
    environment |= {
        "PYTHONPATH": str(STAND_INS / "vllm"),
        "VLLM_TARGET_DEVICE": "cpu",
        "TRITON_INTERPRET": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    }
    return server([*SERVE, *options], folder, **environment)


def choices(client, body=None, xargs=(), extra=(), **options):
    xargs = dict(xargs) | ({} if body is None else {"fsm_guide": json.dumps(body)})
    options = {"model": MODEL, "messages": QUESTION, "temperature": 0, "max_tokens": 60} | options
    extra_body = {"vllm_xargs": xargs, **dict(extra)}
    return client.chat.completions.create(**options, extra_body=extra_body).choices


def ask(*arguments, **options):
    return choices(*arguments, **options)[0].message.content


def test_installing_the_package_adds_nothing_to_vllm():
    groups = {entry.group for entry in importlib.metadata.distribution("fsm-guide").entry_points}
    assert groups == {"console_scripts", "sglang.srt.plugins"}


class TestServer:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, tmp_path_factory):
        with launch(tmp_path_factory.mktemp("vllm")) as client:
            yield client

    def test_valid_json_in_a_batch_with_free_and_bad_requests(self, client):
        alone = ask(client, max_tokens=8)
        assert re.fullmatch(PATTERN, ask(client, {"regex": PATTERN}))
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            person = pool.submit(ask, client, {"json_schema": Person.model_json_schema()})
            code = pool.submit(ask, client, {"regex": PATTERN})
            bad = pool.submit(ask, client, {"json_schema": {"properties": {"a": {"type": "text"}}}})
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


def test_speculation_served_from_a_bundle(tmp_path):
    pattern, bundle = r"(Ada is 36 and lives in Paris\. ){2}Ada is \d\?", tmp_path / "all.bundle"
    vocabulary = fg.Vocabulary.from_pretrained(MODEL)
    fg.compile_many([fg.Regex(pattern)], vocabulary, output=bundle, workers=1)
    drafts = {"method": "ngram_gpu", "num_speculative_tokens": 3, "prompt_lookup_max": 2}
    environment = {"FSM_GUIDE_BUNDLE": str(bundle), "FSM_GUIDE_BUNDLE_ONLY": "1"}
    with launch(tmp_path, "--speculative-config", json.dumps(drafts), **environment) as client:
        assert re.fullmatch(pattern, ask(client, {"regex": pattern}))
        with pytest.raises(openai.BadRequestError, match="not in the bundle"):
            ask(client, {"regex": "a+"})
        metrics = client.get(str(client.base_url.join("/metrics")), cast_to=str)
    drafted, accepted = (
        float(re.search(rf"^vllm:spec_decode_num_{name}_tokens_total\S* (\S+)", metrics, re.M)[1])
        for name in ("draft", "accepted")
    )
    assert 0 < accepted < drafted
