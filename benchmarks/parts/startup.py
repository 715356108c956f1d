"""What a new process pays before its first mask, beside the peers and the import of numba."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.engines import OURS
from benchmarks.parts.plan import Plan, track
from benchmarks.supervisor import ONE_THREAD, ROOT
from benchmarks.vocabularies import tokenizer_source
from benchmarks.workloads import everyday

_ROUNDS = 5
_SCHEMA = '{"properties": {"code": {"type": "string", "pattern": "^[A-Z]{2}-[0-9]+$"}}}'
# Each compiles a schema with a pattern for a vocabulary of bytes, and fills a mask.
_FIRST_USE = {
    OURS: f"""
import fsm_guide as fg
vocabulary = fg.Vocabulary([*(bytes([byte]) for byte in range(256)), None], 256)
fg.compile(fg.JsonSchema({_SCHEMA}), vocabulary).guide().fill_bitmask(fg.allocate_bitmask(1, 257))
""",
    "llguidance": f"""
import llguidance, llguidance.numpy as arrays
tokenizer = llguidance.LLTokenizer("byte")
matcher = llguidance.LLMatcher(tokenizer, llguidance.LLMatcher.grammar_from_json_schema({_SCHEMA}))
arrays.fill_next_token_bitmask(matcher, arrays.allocate_token_bitmask(1, tokenizer.vocab_size))
""",
    "xgrammar": f"""
import xgrammar
info = xgrammar.TokenizerInfo([*(bytes([byte]) for byte in range(256)), b""], stop_token_ids=[256])
matcher = xgrammar.GrammarMatcher(xgrammar.GrammarCompiler(info).compile_json_schema({_SCHEMA}))
matcher.fill_next_token_bitmask(xgrammar.allocate_token_bitmask(1, 257))
""",
}
_FROM_TOKENS = """
import json, sys, time
import fsm_guide as fg
with open(sys.argv[2]) as file:
    table = json.load(file)
tokens = [token.encode("latin-1") for token in table["tokens"]]
def vocabulary_of(tokens):
    return fg.Vocabulary(tokens, table["eos_token_ids"], special_tokens=table["special_tokens"],
        strips_leading_space=table["strips_leading_space"])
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
# The cases of the warm-up, each under a title that no cache has seen. They are compiled for a
# vocabulary of bytes, and then twice for the real one. What the first of those two takes longer
# than the second is the vocabulary's own cost.
_VOCABULARY = """
from benchmarks.workloads.warm_up import warm_up_cases
schemas = [json.loads(case.source) for case in warm_up_cases(True) if case.kind == "schema"]
def compile_all(vocabulary):
    for schema in schemas:
        fg.compile(fg.JsonSchema(schema | {"title": str(time.time_ns())}), vocabulary)
    return time.perf_counter_ns()
started = compile_all(fg.Vocabulary([*(bytes([byte]) for byte in range(256)), None], 256))
halfway = compile_all(vocabulary := vocabulary_of(tokens))
print(2 * halfway - started - compile_all(vocabulary), flush=True)
"""
_LEAVE = "\nimport os; os._exit(0)"  # The interpreter's shutdown is no part of starting.


def startup(plan: Plan) -> dict[str, Any]:
    """Return median nanoseconds: for most scripts, from the launch of Python to the last line."""
    source = tokenizer_source(plan.vocabulary)
    if source and Path(source).exists():
        source = str(Path(source).resolve())
    from_tokens = _FROM_TOKENS + "vocabulary = vocabulary_of(tokens)\n"
    scripts = {"import numba": "import numba"}
    scripts |= {f"first use, {name}": _FIRST_USE[name] for name in plan.present(_FIRST_USE)}
    scripts["token list"] = from_tokens + _FIRST_MASK
    if source:
        scripts["tokenizer file"] = _FROM_TOKENIZER + _FIRST_MASK
    scripts["vocabulary, first"] = scripts["vocabulary, second"] = _FROM_TOKENS + _VOCABULARY
    schema = next(case.source for case in everyday.SCHEMAS if case.name == "recipe")
    times: dict[str, list[int]] = {name: [] for name in scripts}
    with tempfile.TemporaryDirectory() as folder:
        arguments = [f"{folder}/recipe.index", str(plan.tokenizer.table_path), source or "", schema]
        _run(from_tokens + _SAVE, arguments, folder)
        for name in track([*scripts] * _ROUNDS, "startup"):
            if name != "vocabulary, second":
                shutil.rmtree(f"{folder}/cache", ignore_errors=True)
            times[name].append(_run(scripts[name], arguments, folder))
        times["no kernels"] = [_run(_FIRST_USE[OURS], [], folder, NUMBA_CACHE_DIR=folder)]
    return {name: statistics.median(values) for name, values in times.items()}


def _run(script: str, arguments: list[str], folder: str, **variables: str) -> int:
    """Return the number that a script prints, or else how long it takes."""
    environment = os.environ | ONE_THREAD | {"FSM_GUIDE_CACHE": f"{folder}/cache", **variables}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    command = [sys.executable, "-c", script + _LEAVE, *arguments]
    started = time.perf_counter_ns()
    printed = subprocess.check_output(command, cwd=ROOT, env=environment)
    return int(printed or time.perf_counter_ns() - started)
