"""Times a decoding step of vLLM's structured outputs: with fsm_guide, xgrammar and guidance.

    ENGINES_HOME/vllm/bin/python -m benchmarks.vllm_steps [--schemas FOLDER] [--model NAME]

It needs the environment that `make test-engines` makes for vLLM, and reads no weights. Requests
follow the valid texts of the schemas that all three backends take. Each step is timed twice: as the
backend's own calls, and through vLLM's manager, whose own work is the same for every backend.
The backends take turns, and each figure is the median of its rounds.
"""

import argparse
import gc
import itertools
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.cases import read_folder
from benchmarks.workloads.everyday import SCHEMAS

OURS = "fsm_guide"
BACKENDS = OURS, "xgrammar", "guidance"
SIZES = 1, 4, 16, 64, 256
SETTINGS = {
    "FSM_GUIDE_VLLM": "1",
    "VLLM_TARGET_DEVICE": "cpu",
    "TRITON_INTERPRET": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_LOGGING_LEVEL": "CRITICAL",
}

Text = tuple[str, list[int]]  # A schema, and the tokens of a valid instance.
Step = Callable[[Any, list[Any], list[list[int]]], int]


def make_managers(model: str) -> dict[str, Any]:
    """Return the manager of each backend. vLLM's own backends share one."""
    os.environ.update(SETTINGS)
    from vllm.engine.arg_utils import EngineArgs
    from vllm.v1.structured_output import StructuredOutputManager

    from fsm_guide.integrations.vllm.backend import Manager

    options = {"max_num_seqs": max(SIZES), "max_model_len": 512, "dtype": "float32"}
    config = EngineArgs(model=model, **options).create_engine_config()
    return dict.fromkeys(BACKENDS, StructuredOutputManager(config)) | {OURS: Manager(config)}


def admit(manager: Any, backend: str, schema: str, name: str) -> Any:
    """Return a request whose grammar is ready, or is the exception that refused it."""
    from vllm.sampling_params import SamplingParams, StructuredOutputsParams
    from vllm.v1.request import Request

    asked = StructuredOutputsParams(json=schema)
    asked._backend = backend
    params = SamplingParams(structured_outputs=asked)
    params.update_from_generation_config({}, manager.tokenizer.eos_token_id)
    manager.grammar_init(request := Request(name, [0], params, None))
    while grammar_of(request) is None:
        time.sleep(0.0002)
    return request


def grammar_of(request: Any) -> Any:
    return request.structured_output_request.grammar


def is_taken(manager: Any, backend: str, text: Text) -> bool:
    grammar = grammar_of(admit(manager, backend, text[0], "trial"))
    return not isinstance(grammar, Exception) and grammar.accept_tokens("trial", text[1])


def time_calls(manager: Any, requests: list[Any], tokens: list[list[int]]) -> int:
    """The lists are made beforehand, since that is no work of a backend's."""
    bitmask, grammars = manager._grammar_bitmask, [grammar_of(request) for request in requests]
    rows, steps = list(enumerate(grammars)), list(zip(grammars, tokens, strict=True))
    are_taken, start = True, time.perf_counter_ns()
    for row, grammar in rows:
        if not grammar.is_terminated():
            grammar.fill_bitmask(bitmask, row)
    for grammar, new in steps:
        are_taken &= grammar.accept_tokens("", new)
    elapsed = time.perf_counter_ns() - start
    assert are_taken
    return elapsed


def time_manager(manager: Any, requests: list[Any], tokens: list[list[int]]) -> int:
    by_name = {request.request_id: request for request in requests}
    names, start = list(by_name), time.perf_counter_ns()
    manager.grammar_bitmask(by_name, names, {})
    taken = [manager.accept_tokens(*pair) for pair in zip(requests, tokens, strict=True)]
    elapsed = time.perf_counter_ns() - start
    assert all(taken)
    return elapsed


def mean_step(
    manager: Any, backend: str, timer: Step, texts: list[Text], size: int, n_steps: int
) -> float:
    """Return a step's microseconds. A request that ends gives its row to the next text."""
    queue, total = itertools.cycle(texts), 0
    requests: list[Any] = [None] * size
    left: list[list[int]] = [[] for _ in range(size)]
    for _ in range(n_steps):
        for row in range(size):
            if not left[row]:
                schema, tokens = next(queue)
                requests[row], left[row] = admit(manager, backend, schema, str(row)), tokens[::-1]
        total += timer(manager, requests, [[tokens.pop()] for tokens in left])
    return total / n_steps / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--schemas", type=Path, help="a folder in MaskBench's form")
    parser.add_argument("--count", type=int, default=100, help="of schemas")
    parser.add_argument("--tokens", type=int, default=20_000, help="for each figure, in a round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    cases = read_folder(options.schemas, options.count) if options.schemas else SCHEMAS
    managers, texts = make_managers(options.model), []
    tokenizer = managers[OURS].tokenizer
    for case in filter(lambda case: case.valid, cases[: options.count]):
        text = case.source, tokenizer.encode(case.valid[0], add_special_tokens=False)
        if all(is_taken(managers[backend], backend, text) for backend in BACKENDS):
            texts.append(text)
    if not texts:
        parser.error("no schema has a valid instance that all three backends take")
    for backend, manager in managers.items():  # Each makes its bitmask and threads.
        mean_step(manager, backend, time_manager, texts, max(SIZES), 1)
    gc.freeze()  # As vLLM's engine does once it has started.
    print(f"{len(texts)} schemas, {len(tokenizer):,} tokens. Mean microseconds a step.\n")
    print("| Timed | Requests |", " | ".join(BACKENDS), "|\n|---|--:|--:|--:|--:|")
    for label, timer in (("The backend's calls", time_calls), ("With the manager", time_manager)):
        for size in SIZES:
            n_steps = -(-options.tokens // size)
            rounds = [
                [mean_step(managers[name], name, timer, texts, size, n_steps) for name in BACKENDS]
                for _ in range(options.rounds)
            ]
            ours, *peers = map(statistics.median, zip(*rounds, strict=True))
            cells = " | ".join(f"{peer:,.1f} ({peer / ours:.1f}×)" for peer in peers)
            print(f"| {label} | {size} | {ours:,.1f} | {cells} |", flush=True)
    for manager in set(managers.values()):
        manager.clear_backend()


if __name__ == "__main__":
    main()
