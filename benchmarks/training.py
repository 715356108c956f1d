"""What masks cost in training: `python -m benchmarks.training`.

It runs `masked_logprobs` forward and backward, in turns with a plain `log_softmax` and `gather` on
the same logits. The outputs are JSON with keys, numbers and strings, cut off at the given length.
Memory is the peak of torch's tensors, the logits included, plus our bitmasks.
"""

import argparse
import itertools
import json
import random
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

import fsm_guide as fg
from benchmarks.vocabularies import tokenizer_source

ITEM = {"name": {"type": "string"}, "count": {"type": "integer"}, "ok": {"type": "boolean"}}
SCHEMA = {"type": "array", "items": {"type": "object", "properties": ITEM, "required": [*ITEM]}}
WORDS = ("red", "desk", "with", "two", "drawers", "of", "oak", "and", "a", "lamp")


def outputs(vocabulary: fg.Vocabulary, n_rows: int, length: int) -> Any:
    rng = random.Random(0)

    def item() -> dict[str, Any]:
        return {"name": " ".join(rng.choices(WORDS, k=8)), "count": rng.randrange(999), "ok": True}

    texts = [json.dumps([item() for _ in range(length)]) for _ in range(n_rows)]
    return torch.tensor([vocabulary.encode(text)[:length] for text in texts])


def seconds(step: Callable[[], None]) -> float:
    started = time.perf_counter()
    step()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


def peak_bytes(step: Callable[[], None]) -> int:
    """Return the most that the tensors which `step` makes take at once."""
    with torch.profiler.profile(profile_memory=True) as profile:
        step()
    events = [each for each in profile.profiler.kineto_results.events() if each.nbytes()]
    events.sort(key=lambda each: each.start_ns())
    return int(max(itertools.accumulate(each.nbytes() for each in events)))


def measure(index: fg.Index, token_ids: Any, dtype: Any, rounds: int, **options: Any) -> str:
    shape = (*token_ids.shape, len(index.vocabulary))
    logits = torch.randn(shape, device=token_ids.device).mul_(3).to(dtype).requires_grad_()

    def plain() -> None:
        logprobs = logits.log_softmax(2)
        loss = logprobs.gather(2, token_ids[..., None]).sum()
        if options:
            loss = loss - (logprobs.exp() * logprobs).sum()
        torch.autograd.grad(loss, logits)

    def masked() -> None:
        found = fg.masked_logprobs(logits, token_ids, index, **options)
        torch.autograd.grad(sum(each.sum() for each in found), logits)

    theirs = logits.nbytes + peak_bytes(plain)
    ours = logits.nbytes + peak_bytes(masked) + logits.numel() // 8
    pairs = [(seconds(plain), seconds(masked)) for _ in range(rounds)]
    before, after = map(statistics.median, zip(*pairs, strict=True))
    return (
        f"{1e3 * before:,.0f} | {1e3 * after:,.0f} | {after / before:.2f} | "
        f"{theirs >> 20:,} | {ours >> 20:,} | {ours / theirs:.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--length", type=int, default=512, help="Tokens in each sequence.")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    vocabulary = fg.Vocabulary.from_pretrained(tokenizer_source("tekken"))
    index = fg.compile(fg.JsonSchema(SCHEMA), vocabulary)
    token_ids = outputs(vocabulary, arguments.batch, arguments.length).to(device)
    print(f"torch {torch.__version__}, {device}, {torch.get_num_threads()} threads, medians")
    print(f"Logits of {[*token_ids.shape, len(vocabulary)]}. Targets: time 1.3, memory 1.2.")
    print("| Logits | Plain, ms | Masked, ms | Ratio | Plain, MiB | Masked, MiB | Ratio |")
    for name, options in (("float32", {}), ("bfloat16", {}), ("float32", {"entropy": True})):
        figures = measure(index, token_ids, getattr(torch, name), arguments.rounds, **options)
        print(f"| {name}{', with entropy' * bool(options)} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
