"""An engine's own process: it takes calls as lines of JSON, and answers each with one."""

import importlib
import json
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

from benchmarks.engines.base import Bitmask, Engine


class Session:
    """What a task is given: the state that earlier tasks left, and a way to show progress."""

    engine: Engine
    bitmask: Bitmask  # One row.

    def __init__(self, send: Callable[[str], None]) -> None:
        self._send = send
        self.kept: list[Any] = []  # Objects that must stay in memory.

    def restart_clock(self) -> None:
        """Say that one piece of work is over, so that the next gets the whole time limit."""
        self._send("")


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What an engine prints must not pass for an answer.
    warnings.simplefilter("ignore")
    session = Session(lambda line: print(line, file=answers, flush=True))
    for line in sys.stdin:
        module, function, arguments = json.loads(line)
        task = getattr(importlib.import_module(module), function)
        print(json.dumps(task(session, **arguments)), file=answers, flush=True)


if __name__ == "__main__":
    main()
