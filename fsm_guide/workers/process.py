"""A process that compiles, and its parent's handle on it.

Much of a compile is Python. On a thread it would hold the GIL, and a decoding loop would wait
out a switch interval after every tensor operation. A message is a list of byte strings.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import warnings
from collections.abc import Sequence
from typing import IO

from fsm_guide._util.processes import fork_guard, python_command
from fsm_guide.errors import FsmGuideError, FsmGuideWarning
from fsm_guide.native import library
from fsm_guide.workers import tasks


class NoProcess(FsmGuideError):
    """A process could not be started."""


class Worker:
    """Starts a process. Any thread may call `kill`; the other methods are for one thread."""

    def __init__(self) -> None:
        library.load()  # Else every process would compile the kernels for itself.
        command, pipe = python_command(__name__, "serve"), subprocess.PIPE
        try:
            with fork_guard():
                self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe)
        except OSError as error:
            raise NoProcess(f"cannot start a process to compile in: {error}") from error

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def prepare(self, setting: tasks.Setting) -> None:
        """Hand over the vocabulary, and wait until the process can compile."""
        self._ask(setting, NoProcess)

    def compile(self, sources: list[str]) -> tasks.Reply:
        """Run `tasks.compile_batch` there, and give its warnings here."""
        *reply, messages = self._ask([source.encode() for source in sources], FsmGuideError)
        for message in json.loads(messages):
            warnings.warn(message, FsmGuideWarning, stacklevel=1)
        return reply

    def _ask(self, message: Sequence[bytes], failure: type[FsmGuideError]) -> list[bytes]:
        assert self._process.stdin and self._process.stdout
        try:
            _send(self._process.stdin, message)
            return _receive(self._process.stdout)
        except (OSError, EOFError):
            self.close()
            raise failure(
                f"the process that compiles ended with status {self._process.returncode}, perhaps "
                "for want of memory. Send the constraint again, or simplify it."
            ) from None

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        with contextlib.suppress(OSError), self._process:  # Closes the pipes, and waits.
            pass
        self._process.wait()


def serve() -> None:
    """Answer the parent until it goes away."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # What Ctrl-C means is up to the server.
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Nothing that a library prints may land among the replies.
    with contextlib.suppress(EOFError, BrokenPipeError), replies:
        tasks.unpacked(setting := tasks.Setting(*_receive(requests)))
        _send(replies, [])
        while True:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", FsmGuideWarning)
                reply = tasks.compile_batch([part.decode() for part in _receive(requests)], setting)
            messages = [str(each.message) for each in caught if each.category is FsmGuideWarning]
            _send(replies, [*reply, json.dumps(messages).encode()])


def _send(stream: IO[bytes], parts: Sequence[bytes]) -> None:
    stream.writelines([json.dumps([len(part) for part in parts]).encode(), b"\n", *parts])
    stream.flush()


def _receive(stream: IO[bytes]) -> list[bytes]:
    line = stream.readline()
    sizes = json.loads(line) if line.endswith(b"\n") else None
    parts = [stream.read(size) for size in sizes or ()]
    if sizes != [len(part) for part in parts]:
        raise EOFError
    return parts
