"""Times the masks of speculative drafts, beside xgrammar's `traverse_draft_tree`.

    python -m benchmarks.drafts [--schemas FOLDER] [--vocabulary NAME]

A draft's trunk is the next tokens of a valid text. Its other nodes hang on random earlier ones, and
have tokens from elsewhere in that text. Only schemas whose text both libraries take are counted.
"""

import argparse
import random
import statistics
import time
from pathlib import Path
from typing import Any

import torch
import xgrammar

import fsm_guide as fg
from benchmarks.cases import read_folder
from benchmarks.vocabularies import load_tokenizer
from benchmarks.workloads.everyday import SCHEMAS

SHAPES = (4, 4), (4, 16), (8, 64)  # The nodes of the trunk, and of the whole draft.


def make_draft(
    text: list[int], at: int, shape: tuple[int, int], rng: random.Random
) -> tuple[list[int], list[int]]:
    """Return the tokens of a draft's nodes, and their parents."""
    tokens = text[at : at + shape[0]]
    parents = list(range(-1, len(tokens) - 1))
    while len(tokens) < shape[1]:
        parents.append(rng.randrange(-1, len(tokens)))
        tokens.append(rng.choice(text))
    return tokens, parents


def as_links(tokens: list[int], parents: list[int]) -> list[Any]:
    """Return xgrammar's form: first children, next siblings and tokens, after a root."""
    children, siblings = [-1] * (len(tokens) + 1), [-1] * (len(tokens) + 1)
    for node in range(len(tokens), 0, -1):
        parent = parents[node - 1] + 1
        siblings[node], children[parent] = children[parent], node
    return [torch.tensor(values) for values in (children, siblings, [0, *tokens])]


def time_text(
    index: fg.Index, compiled: Any, text: list[int], shape: tuple[int, int]
) -> list[tuple[int, int]]:
    """Return our nanoseconds and xgrammar's, for a draft after each trunk of a text."""
    guide, matcher, rng = index.guide(), xgrammar.GrammarMatcher(compiled), random.Random(0)
    ours, theirs = (fg.allocate_bitmask(shape[1] + 1, len(index.vocabulary)) for _ in range(2))
    tensor, times = torch.from_numpy(theirs), []
    for at in range(0, len(text), shape[0]):
        tokens, parents = make_draft(text, at, shape, rng)
        links, start = as_links(tokens, parents), time.perf_counter_ns()
        is_legal = guide.fill_draft(ours, tokens, parents)
        middle = time.perf_counter_ns()
        is_done = matcher.traverse_draft_tree(*links, tensor)
        times.append((middle - start, time.perf_counter_ns() - middle))
        for node, token in enumerate(text[at : at + shape[0]]):
            guide.advance(token)
            assert is_done and is_legal[node] and matcher.accept_token(token)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--vocabulary", default="tekken")
    parser.add_argument("--schemas", type=Path, help="a folder in MaskBench's form")
    parser.add_argument("--count", type=int, default=100, help="of schemas")
    options = parser.parse_args()
    cases = read_folder(options.schemas, options.count) if options.schemas else SCHEMAS
    tokenizer = load_tokenizer(options.vocabulary)
    tokens, eos = tokenizer.table.tokens, tokenizer.table.eos_token_ids
    vocabulary = fg.Vocabulary(tokens, eos)
    info = xgrammar.TokenizerInfo([token or b"" for token in tokens], stop_token_ids=eos)
    compiler, n_texts = xgrammar.GrammarCompiler(info, max_threads=1), 0
    times: dict[tuple[int, int], list[tuple[int, int]]] = {shape: [] for shape in SHAPES}
    for case in filter(lambda case: case.valid, cases[: options.count]):
        try:
            index = fg.compile(fg.JsonSchema(case.source), vocabulary, cache=None)
            compiled = compiler.compile_json_schema(case.source, strict_mode=False)
        except (fg.FsmGuideError, RuntimeError, ValueError):
            continue
        text, matcher = tokenizer.encode(case.valid[0]), xgrammar.GrammarMatcher(compiled)
        if index.guide().validate_tokens(text) == len(text) and all(
            map(matcher.accept_token, text)
        ):
            n_texts += 1
            for shape in SHAPES:
                times[shape] += time_text(index, compiled, text, shape)
    if not n_texts:
        parser.error("no schema has a valid instance that both libraries take")
    print(f"{n_texts} schemas, {len(tokens):,} tokens. Microseconds a draft.\n")
    print("| Nodes | Figure | fsm_guide | xgrammar |\n|--:|---|--:|--:|")
    for shape, pairs in times.items():
        for name, figure in (("median", statistics.median), ("mean", statistics.fmean)):
            ours, theirs = (figure(column) / 1000 for column in zip(*pairs, strict=True))
            print(f"| {shape[1]} | {name} | {ours:,.1f} | {theirs:,.1f} ({theirs / ours:.1f}×) |")


if __name__ == "__main__":
    main()
