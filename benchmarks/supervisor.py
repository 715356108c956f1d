"""Runs an engine in a process of its own, on one core, under caps on time and memory."""

import contextlib
import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks import tasks
from benchmarks.cases import HarnessError
from benchmarks.engines.base import Settings
from benchmarks.vocabularies import Tokenizer

ROOT = Path(__file__).parents[1]
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON")}
_SET_UP_SECONDS = 900  # The first run ever compiles numba's kernels.


@dataclass(frozen=True)
class Caps:
    seconds: float = 10.0  # For one compile, or one instance.
    memory: int = 4 * 2**30  # Resident bytes.
    poll_seconds: float = 0.05
    pins_core: bool = True


class WorkerLostError(Exception):
    """The process passed a cap or died. The next call starts another."""

    def __init__(self, verdict: str, detail: str) -> None:
        super().__init__(detail)
        self.verdict = verdict


class Worker:
    """One engine with one vocabulary. The process starts at the first call."""

    def __init__(self, engine: str, tokenizer: Tokenizer, settings: Settings, caps: Caps) -> None:
        self.engine = engine
        self.tokenizer = tokenizer
        self.settings = settings
        self.caps = caps
        self.one_off: dict[str, Any] = {}  # What setting the engine up cost.
        self.peak_resident = 0  # The most that a poll saw since then.
        self._process: subprocess.Popen[bytes] | None = None
        self._resources = contextlib.ExitStack()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop()

    def start(self) -> None:
        if self._process is not None:
            return
        self._log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._process = self._resources.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "benchmarks.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                cwd=ROOT,
                env=os.environ | ONE_THREAD,
            )
        )
        self._watch = psutil.Process(self._process.pid)
        if self.caps.pins_core and hasattr(self._watch, "cpu_affinity"):
            self._watch.cpu_affinity(self._watch.cpu_affinity()[-1:])
        arguments = {
            "name": self.engine,
            "table_path": str(self.tokenizer.table_path),
            "settings": vars(self.settings),
        }
        try:
            one_off = self._exchange(tasks.set_up, arguments, _SET_UP_SECONDS)
        except WorkerLostError as error:
            raise HarnessError(f"{self.engine} could not be set up: {error}") from None
        self.one_off = self.one_off or one_off
        self.peak_resident = 0

    def call(self, task: Callable[..., Any], **arguments: Any) -> Any:
        """Return `task(session, **arguments)`, as run by the worker."""
        self.start()
        return self._exchange(task, arguments, self.caps.seconds)

    def record(self, task: Callable[..., Any], **arguments: Any) -> dict[str, Any]:
        """Like `call`, for a task that returns a record. A lost process is its verdict."""
        try:
            return dict(self.call(task, **arguments))
        except WorkerLostError as error:
            return {"verdict": error.verdict, "detail": str(error)}

    def _exchange(self, task: Callable[..., Any], arguments: Any, seconds: float) -> Any:
        assert self._process and self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):  # Then the read below finds the end.
            request = json.dumps([task.__module__, task.__name__, arguments])
            self._process.stdin.write(request.encode() + b"\n")
            self._process.stdin.flush()
        pipe, answer = self._process.stdout.fileno(), bytearray()
        deadline = time.monotonic() + seconds
        while not answer.endswith(b"\n"):
            if select.select([pipe], [], [], self.caps.poll_seconds)[0]:
                if not (chunk := os.read(pipe, 2**20)):
                    raise self._lost("crash", self._last_words())
                answer += chunk if answer else chunk.lstrip(b"\n")
                deadline = time.monotonic() + seconds
                continue
            if time.monotonic() > deadline:
                raise self._lost("timeout", f"over {seconds:g} s")
            with contextlib.suppress(psutil.NoSuchProcess):
                resident = self._watch.memory_info().rss
                self.peak_resident = max(self.peak_resident, resident)
                if resident > self.caps.memory:
                    raise self._lost("out of memory", f"over {self.caps.memory / 2**30:g} GiB")
        return json.loads(answer)

    def _last_words(self) -> str:
        assert self._process
        status = self._process.wait()
        self._log.seek(0)
        return f"exit status {status}: {self._log.read()[-1500:].decode(errors='replace')}"

    def _lost(self, verdict: str, detail: str) -> WorkerLostError:
        self._stop()
        return WorkerLostError(verdict, detail)

    def _stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process = None
        with contextlib.suppress(BrokenPipeError):
            self._resources.close()
