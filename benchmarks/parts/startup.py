"""From a new process to the first mask, beside the import of numba."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.parts.plan import Plan, track
from benchmarks.supervisor import ONE_THREAD, ROOT
from benchmarks.vocabularies import tokenizer_source
from benchmarks.workloads import everyday

_ROUNDS = 5
_FROM_TOKENS = """
import json, sys
import fsm_guide as fg
with open(sys.argv[2]) as file:
    table = json.load(file)
vocabulary = fg.Vocabulary(
    [token.encode("latin-1") for token in table["tokens"]], table["eos_token_ids"],
    special_tokens=table["special_tokens"], strips_leading_space=table["strips_leading_space"])
"""
_FROM_TOKENIZER = """
import sys
import fsm_guide as fg
vocabulary = fg.Vocabulary.from_pretrained(sys.argv[3])
"""
_SAVE = "fg.compile(fg.JsonSchema(sys.argv[4]), vocabulary, cache=None).save(sys.argv[1])"
_FIRST_MASK = """
guide = fg.Index.load(sys.argv[1], vocabulary).guide()
guide.fill_bitmask(fg.allocate_bitmask(1, len(vocabulary)), 0)
"""
_LEAVE = "\nimport os; os._exit(0)"  # The interpreter's shutdown is no part of starting.


def startup(plan: Plan) -> dict[str, Any]:
    """Return the median nanoseconds of each script, from the launch of Python to its last line."""
    source = tokenizer_source(plan.vocabulary)
    if source and Path(source).exists():
        source = str(Path(source).resolve())
    scripts = {"import numba": "import numba", "token list": _FROM_TOKENS + _FIRST_MASK}
    if source:
        scripts["tokenizer file"] = _FROM_TOKENIZER + _FIRST_MASK
    schema = next(case.source for case in everyday.SCHEMAS if case.name == "recipe")
    times: dict[str, list[int]] = {name: [] for name in scripts}
    with tempfile.TemporaryDirectory() as folder:
        arguments = [f"{folder}/recipe.index", str(plan.tokenizer.table_path), source or "", schema]
        _run(_FROM_TOKENS + _SAVE + _FIRST_MASK, arguments)  # Also puts the kernels in their cache.
        for name in track([*scripts] * _ROUNDS, "startup"):
            times[name].append(_run(scripts[name], arguments))
    return {name: statistics.median(values) for name, values in times.items()}


def _run(script: str, arguments: list[str]) -> int:
    command = [sys.executable, "-c", script + _LEAVE, *arguments]
    started = time.perf_counter_ns()
    subprocess.run(command, check=True, cwd=ROOT, env=os.environ | ONE_THREAD)
    return time.perf_counter_ns() - started
