"""`fsm-guide serve` on loopback, with a model of random weights and the real `openai` client."""

import concurrent.futures
import functools
import json
import os
import re
import runpy
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace
from typing import Literal

import openai
import psutil
import pydantic
import pytest
import torch
import transformers
from typer.testing import CliRunner

import fsm_guide as fg
from fsm_guide.cli.app import app

pytest.importorskip("fastapi")
CHAT = [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}]


class Trip(pydantic.BaseModel):
    city: Literal["Rome", "Århus"]
    days: int = pydantic.Field(ge=1, le=9)


TOOL = openai.pydantic_function_tool(Trip)
ONE_CALL = {"tools": [TOOL], "tool_choice": "required", "parallel_tool_calls": False}


def version(number):
    return fg.JsonSchema({"const": number})


def asking_for(constraint):
    return {"type": "json_schema", "json_schema": {"name": "a", "schema": constraint.schema}}


@pytest.fixture(scope="module")
def server(tmp_path_factory, tiny_model, smollm2):
    folder = tmp_path_factory.mktemp("serve")
    tiny_model(max_position_embeddings=600).save_pretrained(folder / "tiny")
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.save_pretrained(folder / "tiny")
    for name in ("new", "old"):
        fg.compile_many([version(1)], smollm2, output=folder / name, workers=1)
    command = ["-m", "fsm_guide", "serve", "tiny", "--port=0", "--bundle=new", "--bundle=old"]
    settings = {"FSM_GUIDE_CACHE": str(folder / "cache"), "HF_HUB_OFFLINE": "1"}
    with (log := folder / "log").open("w") as stream:
        process = subprocess.Popen(
            [sys.executable, *command],
            cwd=folder,
            env=os.environ | settings,
            stdout=stream,
            stderr=stream,
        )
    try:
        while not (found := re.search(r"running on (http://127\.0\.0\.1:\d+)", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.2)
        direct = openai.DefaultHttpxClient(trust_env=False)
        with openai.OpenAI(
            base_url=f"{found[1]}/v1", api_key="unused", max_retries=0, http_client=direct
        ) as client:
            yield SimpleNamespace(client=client, folder=folder, pid=process.pid)
        children = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGINT)
        process.wait(120)
        assert psutil.wait_procs(children, 60)[1] == [] and "Traceback" not in log.read_text()
    finally:
        process.kill()


def chat(server, is_streamed=False, **request):
    """Return the choice as the client puts it together."""
    request = {"model": "tiny", "messages": CHAT, "temperature": 0, **request}
    if not is_streamed:
        return server.client.chat.completions.parse(**request).choices[0]
    with server.client.chat.completions.stream(**request) as stream:
        return stream.get_final_completion().choices[0]


def respond(server, is_streamed=False, **request):
    request = {"model": "tiny", "input": "Hello", "temperature": 0, **request}
    if not is_streamed:
        return server.client.responses.parse(**request)
    with server.client.responses.stream(**request) as stream:
        return list(stream)[-1].response


@pytest.mark.parametrize("is_streamed", [False, True])
def test_chat_completions(server, is_streamed):
    answer = chat(server, is_streamed, response_format=Trip)
    assert answer.finish_reason == "stop" and isinstance(answer.message.parsed, Trip)
    assert chat(server, is_streamed, extra_body={"regex": " é "}).message.content == " é "

    first = chat(server, is_streamed, **ONE_CALL)
    (call,) = first.message.tool_calls
    assert first.finish_reason == "tool_calls" and not first.message.content
    assert isinstance(call.function.parsed_arguments, Trip)
    turns = [*CHAT, first.message, {"role": "tool", "tool_call_id": call.id, "content": "Booked"}]
    second = chat(
        server, is_streamed, messages=turns, tools=[TOOL], tool_choice="none", response_format=Trip
    )
    assert isinstance(second.message.parsed, Trip) and not second.message.tool_calls

    for request in ({}, {"response_format": Trip}, ONE_CALL):
        with pytest.raises(openai.LengthFinishReasonError) as caught:
            chat(server, is_streamed, max_tokens=3, **request)
        assert not caught.value.completion.choices[0].message.tool_calls


@pytest.mark.parametrize("is_streamed", [False, True])
def test_responses(server, is_streamed):
    assert isinstance(respond(server, is_streamed, text_format=Trip).output_parsed, Trip)
    first = respond(server, is_streamed, text_format=Trip, **ONE_CALL)
    (call,) = first.output
    assert first.status == "completed" and isinstance(call.parsed_arguments, Trip)
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Booked"}
    turns = [{"role": "developer", "content": "Be brief."}, *CHAT, call, result]
    second = respond(server, is_streamed, input=turns, instructions="Book.", **ONE_CALL)
    assert second.usage.input_tokens > first.usage.input_tokens + 30  # The call and its result.

    cut = respond(server, is_streamed, max_output_tokens=3)
    assert (cut.status, cut.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert cut.usage.output_tokens == 3 and cut.output_text


def test_where_an_output_stops(server):
    def ending(**request):
        reply = server.client.chat.completions.create(model="tiny", messages=CHAT, **request)
        return reply.choices[0].finish_reason, reply.usage

    seven = asking_for(version(7))
    assert ending(response_format=seven, max_tokens=2, logit_bias={"39": 99, "2": 99})[0] == "stop"
    assert ending(extra_body={"regex": "12"}, stop="1")[0] == "length"
    assert ending(extra_body={"regex": "12?"}, stop="1")[0] == "stop"
    long = [{"role": "user", "content": "1" * 560}]
    assert (
        server.client.chat.completions.create(model="tiny", messages=long).usage.total_tokens == 600
    )


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("tools", [[], [TOOL]])
def test_free_text_ends_before_its_stop_string(server, smollm2, is_streamed, tools):
    pushed = {"logit_bias": {str(smollm2.tokens.index(b"the")): 99}, "max_tokens": 9}
    choice = chat(server, is_streamed, stop=["never", "ethet"], tools=tools, **pushed)
    assert (choice.message.content, choice.finish_reason) == ("th", "stop")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (
            {"response_format": asking_for(fg.JsonSchema({"items": {"$ref": "#/x"}}))},
            "#/items/$ref",
        ),
        ({"tools": [{"type": "function", "name": "f", "parameters": {"required": 1}}]}, "in 'f'"),
        ({"tool_choice": "required"}, "no tool"),
        ({"tools": [{"type": "web_search"}]}, "not 'web_search'"),
        ({"generation_config": json.dumps({"cache_implementation": "paged"})}, "cache_impl"),
        ({"n": 2}, "#/n"),
        ({"stop": ["a", ""]}, "#/stop"),
        ({"response_formats": {}}, "response_formats"),
        ({"model": "other"}, "pinned to 'tiny'"),
        ({"messages": [{"role": "user", "content": [{"type": "file"}]}]}, "only text"),
        ({"messages": [{"role": "user", "content": "1" * 600}]}, "at most 600"),
        ({"logit_bias": []}, "malformed"),
    ],
)
def test_what_cannot_be_served_gets_a_400(server, body, words):
    with pytest.raises(openai.BadRequestError, match=re.escape(words)):
        chat(server, True, extra_body=body)


def test_other_routes_refuse_a_constraint(server):
    for body in ({"response_format": {"type": "json_object"}}, {"regex": "a"}, {"tools": [TOOL]}):
        with pytest.raises(openai.UnprocessableEntityError) as caught:
            server.client.post("/completions", body={"prompt": "Hi", **body}, cast_to=object)
        assert next(iter(body)) in caught.value.response.text


def test_a_slow_compile_holds_up_no_other_request(server):
    chat(server, response_format=Trip)
    children = psutil.Process(server.pid).children()
    workers = [each for each in children if "fsm_guide" in " ".join(each.cmdline())]
    assert workers
    with concurrent.futures.ThreadPoolExecutor(1) as threads:
        try:
            for worker in workers:
                worker.suspend()
            slow = threads.submit(chat, server, response_format=asking_for(version(99)))
            assert all(chat(server, response_format=Trip).message.parsed for _ in range(2))
            assert not slow.done()
        finally:
            for worker in workers:
                worker.resume()
        assert json.loads(slow.result().message.content) == 99


def test_a_rollout_under_load_fails_no_request(server, smollm2):
    def ask(number):
        reply = chat(server, response_format=asking_for(version(number)))
        assert json.loads(reply.message.content) == number

    def load():
        ask(1)
        while not done.is_set():
            ask(1)

    done, new = threading.Event(), server.folder / "new"
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        old_clients = [threads.submit(load) for _ in range(3)]
        try:
            for number in (2, 3):
                fg.compile_many([version(number)], smollm2, output=new, workers=1)
                ask(number)
                new.write_bytes(new.read_bytes()[:-9])  # Damaged, so the last one stays.
                ask(number)
        finally:
            done.set()
        assert [each.exception() for each in old_clients] == [None] * 3
    for number in (1, 2, 3):  # The server compiled none of them.
        assert not fg.compile(version(number), smollm2, cache=server.folder / "cache").from_cache


def test_the_example(server, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(server.client.base_url)])
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert 1 <= runpy.run_module("examples.serve_client")["review"].stars <= 5


@pytest.mark.parametrize(
    "name", ["__version__", "cli.serving.utils.BaseHandler._build_generation_kwargs"]
)
def test_another_transformers_does_not_start(monkeypatch, name):
    if name == "__version__":
        monkeypatch.setattr("transformers.__version__", "6.0.0")
    else:
        monkeypatch.delattr(f"transformers.{name}")
    result = CliRunner().invoke(app, ["serve", "no such model"])
    assert result.exit_code == 1 and "Versions 5.25 to 5.27 work" in result.output


def test_thought_text_and_calls_go_their_own_ways(smollm2):
    """No random model writes this turn, so its tokens are handed in."""
    from fsm_guide.integrations.serve.turn import Turn

    call = '<tool_call>\n{"name": "Trip", "arguments": {"city": "Århus", "days": 2}}\n</tool_call>'
    ids = [*smollm2.encode(f"<think>\nHm, 🦜.\n</think>\n\nOne moment.\n{call}\n{call}"), 2]
    index = fg.compile(fg.Reasoning(fg.ToolCalls([TOOL])), smollm2)
    turn = Turn(None, index, {"input_ids": torch.zeros(1, 1)}, {"max_new_tokens": len(ids)})
    texts = {"reasoning_content": "", "content": ""}
    for event in (event for token_id in ids for event in turn.feed([token_id])):
        texts[event["field"]] += event["text"]
    assert texts == {"reasoning_content": "Hm, 🦜.", "content": "One moment."}
    assert turn._finish() == [] and len(turn.calls) == 2 and not turn.is_cut_off


# A model that always thinks first, and writes calls in a way of its own.
THINKER = """
{%- for m in messages %}<|{{ m.role }}|>
  {%- if m.reasoning_content %}<plan>{{ m.reasoning_content }}</plan>{% endif %}{{ m.content }}
  {%- for c in m.tool_calls or [] %}<run {{ c.function.name }}>
    {{- c.function.arguments | tojson }}</run>
  {%- endfor %}<|end|>
{%- endfor %}
{%- if add_generation_prompt %}<|assistant|><plan>{% endif %}"""
TRIP = '{"city": "Rome", "days": 2}'


@pytest.mark.parametrize(
    ("body", "added", "written", "texts", "n_calls"),
    [
        ({}, "", "Hm.</plan>Hi.", {"reasoning_content": "Hm.", "content": "Hi."}, 0),
        ({"regex": "a"}, "</plan>", "a", {"content": "a"}, 0),
        (ONE_CALL, "</plan>", f"<run Trip>{TRIP}</run>", {}, 1),
        (
            {"tools": [TOOL]},
            "",
            f"Hm.</plan><run Trip>{TRIP}</run>",
            {"reasoning_content": "Hm."},
            1,
        ),
    ],
)
def test_the_server_follows_the_template(monkeypatch, body, added, written, texts, n_calls):
    from fsm_guide.integrations.serve import model, turn

    monkeypatch.setattr(model, "start_compiler", lambda *_: None)
    served = model.ServedModel(thinker(), (), {})
    constraint, prompt = served.prompt_for(CHAT, served.constraint_of(body), {})
    assert served.tokenizer.decode(prompt).endswith(f"<|assistant|><plan>{added}")
    index, ids = fg.compile(constraint, served.vocabulary), [*served.vocabulary.encode(written), 2]
    reply = turn.Turn(None, index, {"input_ids": torch.zeros(1, 1)}, {"max_new_tokens": 99})
    reply._take(ids)
    assert (dict(reply._finish()), len(reply.calls), reply.is_cut_off) == (texts, n_calls, False)


@functools.cache
def thinker():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, chat_template=THINKER)
    return SimpleNamespace(processor=tokenizer, generation_config=SimpleNamespace(eos_token_id=2))
