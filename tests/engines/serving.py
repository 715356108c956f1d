"""What the tests of the engines share: a model, a schema, and a way to run a server."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Literal

import pydantic

import fsm_guide as fg
from fsm_guide.integrations.servers import constraint_of

MODEL = os.environ["ENGINES_MODEL"]  # A folder; run.sh sets it.
STAND_INS = Path(__file__).parent / "stand_ins"
QUESTION = [{"role": "user", "content": "Ada is 36 and lives in Paris. Describe her in JSON."}]
_PATIENCE = 900  # Kernels may have to be compiled first.
_VLLM = f"""
    -m vllm.entrypoints.cli.main serve {MODEL} --dtype float32 --enforce-eager --max-model-len 512
    --max-num-seqs 16 --max-num-batched-tokens 160 --kv-cache-memory-bytes 268435456
    --compilation-config {{"custom_ops":["none"]}}
""".split()
_SGLANG = f"""
    -m sglang.launch_server --model-path {MODEL} --device cpu --attention-backend torch_native
    --dtype float32 --sampling-backend pytorch --max-total-tokens 2048 --context-length 512
    --disable-overlap-schedule --skip-server-warmup --watchdog-timeout 900
    --grammar-backend fsm_guide
""".split()
VLLM_ON_CPU = {
    "PYTHONPATH": str(STAND_INS / "vllm"),
    "VLLM_TARGET_DEVICE": "cpu",
    "TRITON_INTERPRET": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
}


class Person(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")

    name: str = pydantic.Field(max_length=12)
    age: int = pydantic.Field(ge=0, le=120)
    city: Literal["London", "Paris"]


# Its schema does not forbid other keys.
WEIGH = {
    "name": "weigh",
    "strict": True,
    "parameters": {"type": "object", "properties": {"unit": {"const": 1}}, "required": ["unit"]},
}
TOOL_CHOICES = ["required", {"type": "function", "function": {"name": "weigh"}}]


def pushed_call(client, vocabulary, choice, strict=True):
    """Return the arguments that a model gives `WEIGH` when it is pushed to write further ones."""
    reply = client.chat.completions.create(
        model=MODEL,
        messages=[{"role": "user", "content": "Go"}],
        tools=[{"type": "function", "function": WEIGH | {"strict": strict}}],
        tool_choice=choice,
        parallel_tool_calls=False,
        logit_bias={vocabulary.tokens.index(b","): 100},
        temperature=0,
        max_tokens=60,
    )
    assert reply.choices[0].message.tool_calls, reply.choices[0]
    return json.loads(reply.choices[0].message.tool_calls[0].function.arguments)


def assert_calls_are_closed(schema, vocabulary):
    """Check the schema in which a server asks for a list of calls of `WEIGH`."""
    guide = fg.compile(constraint_of("json", json.dumps(schema), {}), vocabulary).guide()
    for arguments, is_valid in (({"unit": 1}, True), ({"units": 1, "unit": 1}, False)):
        ids = vocabulary.encode(json.dumps([{"name": "weigh", "parameters": arguments}]))
        assert (guide.validate_tokens(ids) == len(ids)) is is_valid


def vllm_server(folder, *options, **environment):
    return server([*_VLLM, *options], folder, **VLLM_ON_CPU, FSM_GUIDE_VLLM="1", **environment)


def sglang_server(folder, *options, **environment):
    environment |= {"SGLANG_USE_CPU_ENGINE": "0", "TORCHDYNAMO_DISABLE": "1"}
    return server([*_SGLANG, *options], folder, PYTHONPATH=str(STAND_INS / "sglang"), **environment)


def load_llama(n_threads=1, **options):
    import llama_cpp

    path = Path(os.environ["ENGINES_HOME"]) / "smollm2.gguf"
    if not path.exists():
        converter, unfinished = Path(sys.prefix, "bin/convert_hf_to_gguf.py"), f"{path}.part"
        arguments = [converter, MODEL, "--outtype", "q8_0", "--outfile", unfinished]
        subprocess.run([sys.executable, *arguments], check=True)
        os.replace(unfinished, path)
    threads = {"n_threads": n_threads, "n_threads_batch": n_threads}
    return llama_cpp.Llama(str(path), seed=0, verbose=False, **threads, **options)


@contextlib.contextmanager
def server(arguments, folder, **environment):
    """Run `python ARGUMENTS` on a free port of loopback, and yield an OpenAI client for it."""
    import openai

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, *arguments, "--host", "127.0.0.1", "--port", str(port)]
    url, log = f"http://127.0.0.1:{port}/v1", folder / "server.log"
    client = openai.OpenAI(base_url=url, api_key="unused", max_retries=0, timeout=_PATIENCE)
    with log.open("w") as stream:
        process = subprocess.Popen(
            command,
            env={**os.environ, **environment},
            stdout=stream,
            stderr=stream,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + _PATIENCE
        while not _answers(client):
            assert _runs(process) and time.monotonic() < deadline, log.read_text()[-6000:]
            time.sleep(1)
        yield client
        assert _runs(process), log.read_text()[-6000:]
    finally:
        # The server leads a group of its own, whose id nothing else can have until the wait.
        assert os.getpgid(process.pid) == process.pid != os.getpgrp()
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _runs(process):
    """Unlike `poll`, this does not free the id of a process that has ended."""
    return os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None


def _answers(client):
    import openai

    try:
        return bool(client.models.list().data)
    except openai.APIError:
        return False
