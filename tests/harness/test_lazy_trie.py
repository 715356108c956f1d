"""The harness's lazy trie finds, at each step, the mask that fsm_guide has precomputed."""

import numpy as np

import fsm_guide as fg
from benchmarks.engines.base import Settings
from benchmarks.engines.lazy_trie import LazyTrie
from benchmarks.engines.ours import FsmGuide
from benchmarks.vocabularies import load_tokenizer
from benchmarks.workloads import everyday, grammars


def test_the_masks_are_equal():
    tokenizer = load_tokenizer("tekken:8000")
    engines = [kind(tokenizer.table, Settings()) for kind in (FsmGuide, LazyTrie)]
    bitmasks = [fg.allocate_bitmask(1, 8000) for _ in engines]
    for case in [*everyday.SCHEMAS, *everyday.REGEXES, *grammars.cases()]:
        matchers = [
            engine.start(engine.compile(case.kind, case.source), bitmask)
            for engine, bitmask in zip(engines, bitmasks, strict=True)
        ]
        for token in [*tokenizer.encode(case.valid[0]), tokenizer.table.eos_token_ids[0]]:
            for matcher in matchers:
                matcher.fill()
                matcher.advance(token)
            assert np.array_equal(*bitmasks), case.name
