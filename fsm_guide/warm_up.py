"""Compiles the kernels ahead of their first use, by running each of them on a toy vocabulary."""

import numpy as np
from numba.core.caching import FunctionCache

from fsm_guide.compiler import compile
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.constraints.text import Regex
from fsm_guide.index import file
from fsm_guide.index.index import Index
from fsm_guide.runtime.batch import advance_guides, fill_bitmasks
from fsm_guide.runtime.bitmask import allocate_bitmask, apply_bitmask
from fsm_guide.vocabulary.vocabulary import Vocabulary

_SCHEMA = {"type": "string", "pattern": "^a+b$", "maxLength": 300}


def can_store() -> bool:
    """Return whether numba finds a writable folder for this package's kernels."""
    try:
        FunctionCache(can_store)
    except RuntimeError:
        return False
    return True


def warm_compiler() -> Index:
    """Run the kernels that compiling and loading use."""
    # A vocabulary that lacks a byte takes one more kernel.
    vocabulary = Vocabulary([None, *(bytes([byte]) for byte in range(1, 256)), b"ab"], 0)
    compile(Regex("a+b"), vocabulary, cache=None)
    index = compile(JsonSchema(_SCHEMA), vocabulary, cache=None)
    file.decode(file.encode(index._contents, vocabulary), vocabulary, "the index")
    return index


def warm_up() -> None:
    """Run every kernel, so that later processes load them from disk."""
    index = warm_compiler()
    n_tokens = len(index.vocabulary)
    bitmask = allocate_bitmask(1, n_tokens)
    for guide in (index.guide(), index.guide(max_tokens=8)):
        guide.forced_bytes()
        guide.fill_bitmask(bitmask)
        guide.advance(ord('"'))
        fill_bitmasks([guide], bitmask)
        advance_guides([guide], [ord("a")])
    for kind in (np.float16, np.float32, np.float64):
        apply_bitmask(np.zeros((1, n_tokens), kind), bitmask)


def warm_transformers() -> None:
    """Run the kernel of the transformers integration. Raise `ImportError` without that extra."""
    import torch

    from fsm_guide.integrations.transformers.logits import mask_scores

    mask_scores(torch.zeros(1, 32), allocate_bitmask(1, 32))
