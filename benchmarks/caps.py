"""Times a step under a cap on tokens or with banned tokens, beside a step in plain free text.

    python -m benchmarks.caps [--vocabulary NAME]

Every guide follows the same prose. The caps are high enough for it, and it has no banned token.
"""

import argparse
import random
import statistics
from typing import Any

import fsm_guide as fg
from benchmarks.budgets import mean_step
from benchmarks.engines.base import Settings
from benchmarks.engines.ours import FsmGuide
from benchmarks.token_table import TokenTable
from benchmarks.vocabularies import load_tokenizer
from benchmarks.workloads import everyday

CAP, N_ROUNDS = 5000, 9


def tagged(content: dict[str, Any]) -> fg.StructuralTag:
    ending = {"type": "const_string", "value": "</a>"}
    return fg.StructuralTag({"format": {"type": "sequence", "elements": [content, ending]}})


def cases(unused: list[int]) -> dict[str, fg.Constraint]:
    bans = {
        f"{n:,} banned tokens": tagged(
            {
                "type": "star",
                "content": {
                    "type": "exclude_token",
                    "exclude_tokens": random.Random(n).sample(unused, n),
                },
            }
        )
        for n in (100, 1000, 10_000)
    }
    return {
        "A thought with no cap": fg.Reasoning(bool),
        "A thought with a cap": fg.Reasoning(bool, max_tokens=CAP),
        "A tag's text with a cap": tagged({"type": "any_text", "max_tokens": CAP}),
        "A Lark rule with a cap": fg.Grammar(f'start: x "~"\nx[max_tokens={CAP}]: /[^~]*/'),
        **bans,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--vocabulary", default="tekken")
    tokenizer = load_tokenizer(parser.parse_args().vocabulary)
    vocabulary = FsmGuide(TokenTable.load(tokenizer.table_path), Settings()).vocabulary
    tokens = tokenizer.encode((everyday.PROSE * 50)[:4000])
    unused = sorted({token for token, text in enumerate(vocabulary.tokens) if text} - {*tokens})
    named = cases(unused)
    indexes = [fg.compile(constraint, vocabulary, cache=None) for constraint in named.values()]
    rounds = [[mean_step(index.guide(), tokens) for index in indexes] for _ in range(N_ROUNDS)]
    steps = [statistics.median(times) for times in zip(*rounds, strict=True)]
    print("| Constraint | Step, µs | In plain steps |\n|---|--:|--:|")
    for name, step in zip(named, steps, strict=True):
        print(f"| {name} | {step:.2f} | {step / steps[0]:.1f} |")


if __name__ == "__main__":
    main()
