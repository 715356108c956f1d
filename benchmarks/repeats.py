"""Times the steps inside an array with `uniqueItems`, beside those of the same array without.

    python -m benchmarks.repeats [--vocabulary NAME] [--items 1000]

A guide follows `json.dumps` of the items. Each figure is the median of five new guides.
"""

import argparse
import json
import random
import statistics
import uuid
from typing import Any

import fsm_guide as fg
from benchmarks.budgets import mean_step
from benchmarks.engines.base import Settings
from benchmarks.engines.ours import FsmGuide
from benchmarks.token_table import TokenTable
from benchmarks.vocabularies import load_tokenizer
from benchmarks.workloads.everyday import record, text


def cases(vocabulary: fg.Vocabulary, n: int) -> dict[str, tuple[Any, list[Any]]]:
    """Return by name the schema of an item, and `n` different items."""
    rng = random.Random(0)
    spaced = (token[1:] for token in vocabulary.tokens if token and token.startswith(b" "))
    known = {word.decode() for word in spaced if word.isalpha() and word.islower()}
    words = rng.sample(sorted(known), n)
    short = rng.sample(sorted(word for word in known if len(word) <= 10), n)
    phrases = [" ".join([*rng.sample(words, 5), word]).capitalize() + "." for word in words]
    ids = [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(n)]
    return {
        "`item-0`, `item-1` and so on": (text(), [f"item-{i}" for i in range(n)]),
        "Words": (text(), words),
        "Sentences": (text(), phrases),
        "Links to one site": (text(), [f"https://example.com/wiki/{word}" for word in words]),
        "Words, `maxLength: 40`": (text(maxLength=40), words),
        "Words, `^[a-z]{1,40}$`": (text(pattern="^[a-z]{1,40}$"), words),
        "`format: uuid`": (text(format="uuid"), ids),
        "`format: email`": (text(format="email"), [f"{word}@example.com" for word in words]),
        "Words, where any value is allowed": (True, words),
        "Words that often reach `maxLength: 10`": (text(maxLength=10), short),
        "Integers": ({"type": "integer"}, rng.sample(range(10 * n), n)),
        "Objects of a word and an integer": (
            record(name=text(), size={"type": "integer"}),
            [{"name": word, "size": len(word)} for word in words],
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--vocabulary", default="tekken")
    parser.add_argument("--items", type=int, default=1000)
    options = parser.parse_args()
    tokenizer = load_tokenizer(options.vocabulary)
    vocabulary = FsmGuide(TokenTable.load(tokenizer.table_path), Settings()).vocabulary
    print("| Items | Plain step, µs | With `uniqueItems` |\n|---|--:|--:|")
    for name, (item, values) in cases(vocabulary, options.items).items():
        tokens = tokenizer.encode(json.dumps(values))
        schemas = [{"type": "array", "items": item, "uniqueItems": each} for each in (False, True)]
        indexes = [fg.compile(fg.JsonSchema(each), vocabulary, cache=None) for each in schemas]
        runs = [[mean_step(index.guide(), tokens) for index in indexes] for _ in range(5)]
        plain, unique = map(statistics.median, zip(*runs, strict=True))
        print(f"| {name} | {plain:.1f} | {unique:,.1f} ({unique / plain:.1f}×) |", flush=True)


if __name__ == "__main__":
    main()
