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


def pushed_call(client, vocabulary, choice):
    """Return the arguments that a model gives `WEIGH` when it is pushed to write further ones."""
    reply = client.chat.completions.create(
        model=MODEL,
        messages=[{"role": "user", "content": "Go"}],
        tools=[{"type": "function", "function": WEIGH}],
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
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-6000:]
            time.sleep(1)
        yield client
        assert process.poll() is None, log.read_text()[-6000:]
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(client):
    import openai

    try:
        return bool(client.models.list().data)
    except openai.APIError:
        return False
