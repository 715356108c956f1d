"""A process that compiles, and its parent's handle on it.

Much of a compile is Python. On a thread it would hold the GIL, and a decoding loop would wait
out a switch interval after every tensor operation. The process is a plain subprocess, since
`multiprocessing` imports the server's main module again, and refuses to start from a daemon.

A message is a list of byte strings, of which the first is JSON.
"""

import contextlib
import json
import os
import signal
import struct
import subprocess
import sys
import warnings
from typing import IO, Any

import numpy as np

from fsm_guide import compiler, errors
from fsm_guide.constraints.kinds import from_data
from fsm_guide.index import file
from fsm_guide.limits import Limits
from fsm_guide.vocabulary.vocabulary import Vocabulary

_LENGTH = struct.Struct("<Q")
_MAIN = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class Worker:
    """Starts a process. `options` are those of `compile`, as JSON data.

    Any thread may call `kill`; the other methods are for one thread.
    """

    def __init__(self, vocabulary: Vocabulary, options: dict[str, Any]) -> None:
        self._vocabulary, self._options = vocabulary, options
        command = [sys.executable, "-c", _MAIN, *(p for p in sys.path if isinstance(p, str))]
        try:
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as error:
            raise errors.FsmGuideError(f"cannot start a process to compile in: {error}") from error

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def prepare(self) -> None:
        """Hand over the vocabulary, and wait until the process can compile."""
        vocabulary = self._vocabulary
        traits = {
            "eos_token_ids": vocabulary.eos_token_ids,
            "special_tokens": dict(vocabulary.special_tokens),
            "strips_leading_space": vocabulary.strips_leading_space,
        }
        self._ask([traits, self._options], *(table.tobytes() for table in vocabulary.packed()))

    def compile(self, source: str) -> tuple[file.Contents, bool]:
        """Return the index of a constraint's source, and whether it was found and not built."""
        reply, parts = self._ask(None, source.encode())
        if "error" in reply:
            raise getattr(errors, reply["error"])(*reply["arguments"])
        for message in reply["warnings"]:
            warnings.warn(message, errors.FsmGuideWarning, stacklevel=1)
        shared = dict(zip(reply["shared"], parts[1:], strict=True))
        return file.decode(parts[0], self._vocabulary, "the index", shared.get), reply["found"]

    def _ask(self, header: Any, *parts: bytes) -> tuple[Any, list[bytes]]:
        assert self._process.stdin and self._process.stdout
        try:
            _send(self._process.stdin, header, *parts)
            return _receive(self._process.stdout)
        except (OSError, EOFError):
            self.close()
            raise errors.FsmGuideError(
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
        (traits, options), (data, offsets) = _receive(requests)
        ends = np.frombuffer(offsets, np.int32).tolist()
        vocabulary = Vocabulary(map(data.__getitem__, map(slice, ends, ends[1:])), **traits)
        options["limits"] = Limits(**options["limits"])
        _send(replies, None)
        while True:
            _, (source,) = _receive(requests)
            _send(replies, *_answer(source, vocabulary, options))


def _answer(source: bytes, vocabulary: Vocabulary, options: dict[str, Any]) -> list[Any]:
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", errors.FsmGuideWarning)
            index = compiler.compile(from_data(json.loads(source)), vocabulary, **options)
        index.guide().allowed_tokens()  # So that the parent finds the guides' kernels on disk.
    except errors.FsmGuideError as error:
        kind = next(k for k in type(error).__mro__ if k.__module__ == errors.__name__)
        return [{"error": kind.__name__, "arguments": error.args}]
    except Exception as error:
        return [{"error": "FsmGuideError", "arguments": [f"the compile failed: {error!r:.500}"]}]
    pools = index._program.shared
    reply = {
        "found": index.from_cache,
        "warnings": [str(w.message) for w in caught if w.category is errors.FsmGuideWarning],
        "shared": [pool.digest for pool in pools],
    }
    # The shared pools travel apart, or each index would keep a copy of them alive.
    data = file.encode(index._contents, vocabulary, embed_shared=False)
    return [reply, data, *(file.pool_bytes(pool.words) for pool in pools)]


def _send(stream: IO[bytes], header: Any, *parts: bytes) -> None:
    stream.write(_LENGTH.pack(1 + len(parts)))
    for part in (json.dumps(header, default=str).encode(), *parts):
        stream.write(_LENGTH.pack(len(part)))
        stream.write(part)
    stream.flush()


def _receive(stream: IO[bytes]) -> tuple[Any, list[bytes]]:
    def read(size: int) -> bytes:
        if len(data := stream.read(size)) < size:
            raise EOFError
        return data

    def number() -> int:
        return int(_LENGTH.unpack(read(_LENGTH.size))[0])

    header, *parts = (read(number()) for _ in range(number()))
    return json.loads(header), parts
