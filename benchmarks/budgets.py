"""Times the steps of a guide with a token budget, beside those of a plain guide.

    python -m benchmarks.budgets [--vocabulary NAME]

Each guide follows one valid text: with room to spare, and with a budget that the text nearly fills.
"""

import argparse
import json
import random
import statistics
import time

import fsm_guide as fg
from benchmarks.engines.base import Settings
from benchmarks.engines.ours import FsmGuide
from benchmarks.token_table import TokenTable
from benchmarks.vocabularies import load_tokenizer
from benchmarks.workloads import everyday
from benchmarks.workloads.scaled import random_name

ROOMY, TIGHT = 4000, 5  # Tokens to spare at the end.


def cases() -> dict[str, tuple[fg.JsonSchema | fg.Regex, str]]:
    rng, prose = random.Random(0), (everyday.PROSE.replace("\n", " ") * 20)[:900]
    keys = [random_name(rng) for _ in range(100)]
    schema = {
        "type": "object",
        "properties": dict.fromkeys(keys, everyday.text()),
        "required": keys,
    }
    many = fg.JsonSchema(schema, key_order="any")
    shuffled = dict.fromkeys(rng.sample(keys, len(keys)), "some text")
    return {
        **{
            f"`minLength: {n}`": (
                fg.JsonSchema(everyday.record(a=everyday.text(minLength=n))),
                json.dumps({"a": prose}),
            )
            for n in (200, 500)
        },
        "100 keys in any order": (many, json.dumps(shuffled)),
        "`.{1,3000}`": (fg.Regex(".{1,3000}"), prose),
    }


def mean_step(guide: fg.Guide, tokens: list[int]) -> float:
    """Return microseconds."""
    bitmask, started = fg.allocate_bitmask(1, len(guide.index.vocabulary)), time.perf_counter()
    for token in tokens:
        guide.fill_bitmask(bitmask, 0)
        guide.advance(token)
    return (time.perf_counter() - started) / len(tokens) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--vocabulary", default="tekken")
    tokenizer = load_tokenizer(parser.parse_args().vocabulary)
    vocabulary = FsmGuide(TokenTable.load(tokenizer.table_path), Settings()).vocabulary
    print(
        f"| Constraint | First guide, ms | Plain step, µs | {ROOMY:,} to spare | {TIGHT} to spare |"
    )
    print("|---|--:|--:|--:|--:|")
    for name, (constraint, text) in cases().items():
        index, tokens = fg.compile(constraint, vocabulary, cache=None), tokenizer.encode(text)
        started = time.perf_counter()
        index.guide(len(tokens) + ROOMY)
        first = (time.perf_counter() - started) * 1e3
        runs = [
            [mean_step(index.guide(budget), tokens) for budget in (None, len(tokens) + ROOMY)]
            for _ in range(5)
        ]
        plain, roomy = map(statistics.median, zip(*runs, strict=True))
        tight = mean_step(index.guide(len(tokens) + TIGHT), tokens)
        cells = f"{first:.0f} | {plain:.1f} | {roomy:.1f} ({roomy / plain:.1f}×) | {tight:,.0f}"
        print(f"| {name} | {cells} |")


if __name__ == "__main__":
    main()
