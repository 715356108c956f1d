"""Times the compile of a quote from a Chinese document, beside an English one of its length.

    python -m benchmarks.quotes [--vocabulary NAME] [--lengths N ...]

Both documents draw the words of the vocabulary itself, by Zipf's law, with commas and full stops.
"""

import argparse
import random
import re
import time

import fsm_guide as fg
from benchmarks.vocabularies import tokenizer_source

N_ROUNDS = 3
# What a word's token looks like, and the two marks that may follow a word.
SCRIPTS = {"English": (" [a-z]+", ",."), "Chinese": ("[\u4e00-\u9fff]+", "\uff0c\u3002")}


def document(vocabulary: fg.Vocabulary, script: str, length: int) -> str:
    pattern, marks = SCRIPTS[script]
    texts = (token.decode(errors="replace") for token in vocabulary.tokens if token)
    words, rng = [text for text in texts if re.fullmatch(pattern, text)], random.Random(0)
    drawn = rng.choices(words, [1 / (rank + 10) for rank in range(len(words))], k=length)
    return "".join(word + rng.choice([*marks, *[""] * 14]) for word in drawn)[:length]


def seconds(constraint: fg.Constraint, vocabulary: fg.Vocabulary) -> float:
    start = time.perf_counter()
    fg.compile(constraint, vocabulary, cache=None, limits=fg.Limits(max_seconds=60))
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--vocabulary", default="tekken")
    parser.add_argument("--lengths", type=int, nargs="+", default=[2000, 10_000, 30_000])
    arguments = parser.parse_args()
    vocabulary = fg.Vocabulary.from_pretrained(tokenizer_source(arguments.vocabulary))
    print("| Characters | Quote | English, ms | Chinese, ms | Ratio |\n|--:|---|--:|--:|--:|")
    for length in arguments.lengths:
        for place in ("alone", "in JSON"):
            best = []
            for script in SCRIPTS:
                text, times = document(vocabulary, script, length + N_ROUNDS), []
                for cut in range(N_ROUNDS):  # No round finds the last one's automaton in memory.
                    part = text[cut : cut + length]
                    in_json = fg.JsonSchema({"type": "string", "x-substring-of": part})
                    times.append(
                        seconds(fg.Substring(part) if place == "alone" else in_json, vocabulary)
                    )
                best.append(1000 * min(times))
            english, chinese = best
            print(f"| {length:,} | {place} | {english:.0f} | {chinese:.0f} |", end=" ")
            print(f"{chinese / english:.1f} |")


if __name__ == "__main__":
    main()
