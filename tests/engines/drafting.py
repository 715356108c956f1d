"""What drafts save in a real engine, on a few extractions and tool calls.

The tests compare texts and passes. `run.sh ENGINE FOLDER --measure` also prints the wall time.
"""

import contextlib
import dataclasses
import functools
import json
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsm_guide as fg
from tests.engines.serving import MODEL, load_llama, sglang_server, vllm_server

VLLM_TOOLS = "--enable-auto-tool-choice --tool-call-parser hermes --tool-strict-level parameter"
VLLM_DRAFTS = json.dumps({"method": "fsm_guide", "num_speculative_tokens": 8})
_TEXT, _MOST = {"type": "string", "maxLength": 30}, 120


def _object(**properties):
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def _up_to(most):
    return {"type": "integer", "minimum": 0, "maximum": most}


def _extraction(text, **properties):
    form = {"type": "json_schema", "json_schema": {"name": "it", "schema": _object(**properties)}}
    messages = [{"role": "user", "content": f"{text}\nExtract the facts as JSON."}]
    return {"messages": messages, "response_format": form}


_TOOLS = {
    "get_weather": _object(city=_TEXT, unit={"enum": ["celsius", "fahrenheit"]}),
    "book_table": _object(restaurant=_TEXT, guests=_up_to(20), outdoor={"type": "boolean"}),
}


def _call(text):
    functions = [{"name": name, "strict": True, "parameters": p} for name, p in _TOOLS.items()]
    return {
        "messages": [{"role": "user", "content": text}],
        "tools": [{"type": "function", "function": function} for function in functions],
        "tool_choice": "required",
        "parallel_tool_calls": False,
    }


JOBS = {
    "Extraction": [
        _extraction(
            "Ada Lovelace is 36. She lives in London and works as a mathematician.",
            full_name=_TEXT,
            age=_up_to(120),
            city=_TEXT,
            occupation=_TEXT,
        ),
        _extraction(
            "Northwind Traders ordered 12 office chairs. The order has been shipped.",
            customer_name=_TEXT,
            product=_TEXT,
            quantity=_up_to(999),
            status={"enum": ["pending", "shipped", "delivered"]},
        ),
    ],
    "Tool calls": [
        _call("What is the weather in Paris, in celsius?"),
        _call("Book a table for 4 at the Golden Dragon, indoors."),
    ],
}


@dataclasses.dataclass
class Run:
    """One greedy request. The pass that reads the prompt counts as one."""

    text: str
    n_tokens: int
    n_passes: int
    n_drafted: int = 0
    n_accepted: int = 0
    seconds: float = 0.0


def _chat(client, body, max_tokens, **extra):
    extra["ignore_eos"] = len(body) == 1  # A free output is as long as the constrained one.
    reply = client.chat.completions.create(
        model=MODEL, temperature=0, max_tokens=max_tokens, extra_body=extra, **body
    )
    message = reply.choices[0].message
    calls = [(each.function.name, each.function.arguments) for each in message.tool_calls or ()]
    return reply, repr((message.content, calls)), reply.usage.completion_tokens


def vllm_counts(client):
    """Return how many passes the server has run, and how many tokens it drafted and accepted."""
    metrics = client.get(str(client.base_url.join("/metrics")), cast_to=str)
    drafts = (f"spec_decode_num_{kind}_tokens_total" for kind in ("draft", "accepted"))
    return [
        int(sum(map(float, re.findall(rf"^vllm:{name}\S* (\S+)", metrics, re.M))))
        for name in ("iteration_tokens_total_count", *drafts)
    ]


def run_vllm(client, body, max_tokens=_MOST):
    before = vllm_counts(client)
    _, text, n_tokens = _chat(client, body, max_tokens)
    return Run(text, n_tokens, *(b - a for a, b in zip(before, vllm_counts(client), strict=True)))


def run_sglang(client, body, max_tokens=_MOST):
    extra = {"return_spec_tokens_details": True}
    if "tools" in body:  # SGLang's tag lets any text follow a call, and SmolLM2 may never end it.
        extra |= {"stop_regex": "</tool_call>", "no_stop_trim": True}
    reply, text, n_tokens = _chat(client, body, max_tokens, **extra)
    if not (found := (getattr(reply, "sglext", None) or {}).get("spec_tokens_details")):
        return Run(text, n_tokens, n_tokens)
    counts = found["spec_num_proposed_drafts"], found["spec_num_correct_drafts"]
    return Run(text, n_tokens, 1 + found["spec_verify_ct"], *counts)


def run_llama_cpp(llama, body, max_tokens=_MOST):
    from fsm_guide.integrations.llama_cpp import generate

    sizes, evaluate = [], type(llama).eval
    llama.reset()
    llama.eval = lambda tokens: (sizes.append(len(tokens)), evaluate(llama, tokens))
    if constraint := fg.from_request(body, "hermes"):
        options = {"temperature": 0, "show_tools": False}  # As in the servers.
        result = generate(llama, body["messages"], constraint, **options)
        text, n_tokens = result.text, len(result.token_ids)
    else:
        options = {"max_tokens": max_tokens, "logit_bias": {llama.token_eos(): -1000}}
        reply = llama.create_chat_completion(body["messages"], temperature=0, **options)
        text, n_tokens = reply["choices"][0]["message"]["content"], max_tokens
    return Run(text, n_tokens, len(sizes), sum(sizes[1:]) - len(sizes[1:]), n_tokens - len(sizes))


def assert_drafts_pay(run, plain, drafting):
    for bodies in JOBS.values():
        without, drafted = ([run(engine, body) for body in bodies] for engine in (plain, drafting))
        assert [each.text for each in drafted] == [each.text for each in without]
        assert all(each.n_passes == each.n_tokens < _MOST for each in without), without
        assert _total(drafted, "n_passes") <= _total(without, "n_passes") * 2 / 3


def _total(runs, field):
    return sum(getattr(each, field) for each in runs)


def _pace(runs):
    return 1000 * _total(runs, "seconds") / _total(runs, "n_tokens")


@contextlib.contextmanager
def _started(engine, with_drafts):
    with tempfile.TemporaryDirectory() as folder:
        if engine == "vllm":
            options = ["--speculative-config", VLLM_DRAFTS] * with_drafts
            started = vllm_server(Path(folder), *VLLM_TOOLS.split(), *options)
        elif engine == "sglang":
            options = ["--speculative-algorithm", "fsm_guide"] * with_drafts
            started = sglang_server(Path(folder), "--tool-call-parser", "hermes", *options)
        else:
            from fsm_guide.integrations.llama_cpp import DraftModel

            options = {"draft_model": DraftModel(), "logits_all": True} if with_drafts else {}
            started = contextlib.closing(load_llama(len(os.sched_getaffinity(0)), **options))
        with started as running:
            yield running


def _timed(run, engine, body, max_tokens=_MOST):
    run(engine, body, 1)  # This compiles the constraint.
    start = time.perf_counter()
    return dataclasses.replace(run(engine, body, max_tokens), seconds=time.perf_counter() - start)


def main(engine, *jobs):
    runs = {"vllm": run_vllm, "sglang": run_sglang, "llama_cpp": run_llama_cpp}
    if engine not in runs or set(jobs) - set(JOBS):
        sys.exit(f"The engines are {list(runs)}, and the jobs are {list(JOBS)}.")
    timed = functools.partial(_timed, runs[engine])
    at_once = 1 if engine == "llama_cpp" else 2  # A Llama that is loading redirects stdout.
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(at_once) as pool:
        plain, drafting = pool.map(stack.enter_context, [_started(engine, i) for i in (0, 1)])
        print("| Job | Passes | With drafts | Saved | Drafts accepted | Same text |", end="")
        print(" Free, ms a token | Constrained | With drafts |\n|---|" + "--:|" * 8)
        for name in jobs or JOBS:
            bodies = JOBS[name]
            without, drafted = (
                [timed(each, body) for body in bodies] for each in (plain, drafting)
            )
            assert all(each.n_tokens < _MOST for each in without), "An output was cut off."
            free = [timed(plain, {"messages": bodies[0]["messages"]}, without[0].n_tokens)]
            before, after = _total(without, "n_passes"), _total(drafted, "n_passes")
            share = _total(drafted, "n_accepted") / max(_total(drafted, "n_drafted"), 1)
            is_same = [each.text for each in drafted] == [each.text for each in without]
            paces = (f"{_pace(each):.1f}" for each in (free, without, drafted))
            cells = name, before, after, f"{1 - after / before:.0%}", f"{share:.0%}", is_same
            print("|", " | ".join(map(str, [*cells, *paces])), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
