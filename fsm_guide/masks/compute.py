"""Computes the masks of one automaton, in a workspace that the next compile uses again."""

from collections.abc import Sequence

import numpy as np

from fsm_guide.automaton.link import Automaton
from fsm_guide.errors import LimitError
from fsm_guide.limits import Allowance
from fsm_guide.masks import workspace as w
from fsm_guide.masks.differ import PAIR_SIZE
from fsm_guide.masks.explore import LEVEL_SIZE
from fsm_guide.masks.spelling import mark_unsafe
from fsm_guide.masks.states import compute_masks
from fsm_guide.masks.trie import token_trie
from fsm_guide.memory import Directory, Int32s
from fsm_guide.runtime import layout as r
from fsm_guide.runtime.program import vocabulary_tables
from fsm_guide.vocabulary.tables import per_vocabulary, token_tables
from fsm_guide.vocabulary.vocabulary import Vocabulary

_NOTHING = np.zeros(0, np.int32)
_MAX_PARTS = 64  # Of one mask. The tokens of any further part are dynamic.


def compute(
    automaton: Automaton,
    given: Int32s,
    shared: Sequence[Int32s],
    vocabulary: Vocabulary,
    allowance: Allowance,
) -> Int32s:
    """Write each state's mask into the code, and return the pool that holds them.

    `given` holds, by the builder's state, the masks that are already in the `shared` pools.
    """
    idle = _idle_workspaces(vocabulary)
    try:
        d = idle.pop()
    except IndexError:
        d = _new_workspace(vocabulary)
    d[r.CODE], d[w.STATES], d[w.FOLLOW] = automaton.code, automaton.states, automaton.follow
    d[w.GIVEN], d[w.PROGRESS] = given, np.zeros(len(automaton.states), np.int32)
    for slot, words in enumerate(shared, r.POOLS + 1):
        d[slot] = words
    variables, heap = d.tables[w.VARIABLES], d.tables[w.HEAP]
    if not token_trie(vocabulary).has_every_byte:
        mark_unsafe(automaton, d, vocabulary)
    has_grown = False
    while not compute_masks(d.entries):
        if heap[r.STATUS]:
            raise LimitError(
                "one token can be read in too many ways. Make the constraint less ambiguous."
            )
        allowance.check_time("Computing the masks")
        if slot := int(variables[w.SHORTAGE]):
            _grow(d, slot, allowance)
            has_grown = True
    pool: Int32s = d.tables[r.POOLS][: variables[w.POOL_TOP]].copy()
    if not has_grown and len(automaton.states) < 50_000:  # Else it would hold on to much memory.
        _clear(d)
        idle.append(d)
    return pool


@per_vocabulary
def _idle_workspaces(_vocabulary: Vocabulary) -> list[Directory]:
    return []


def _new_workspace(vocabulary: Vocabulary) -> Directory:
    tokens, trie = token_tables(vocabulary), token_trie(vocabulary)
    n_tokens, n_words, depth = len(tokens.spans), tokens.n_words, trie.height + 2
    d = Directory([_NOTHING, *vocabulary_tables(tokens), *[_NOTHING] * (w.N_TABLES - r.POOLS)])
    d[w.TRIE], d[w.TWINS], d[w.WEIGHTS] = trie.nodes, trie.twins, trie.weights
    sizes = {
        r.POOLS: 2**18 + 2 * n_words,
        w.HEAP: 2**20,
        w.STACK: LEVEL_SIZE * depth,
        w.PAIR_STACK: 4 * depth,
        w.ALIKE_STACK: 2 * depth,
        w.TOKEN_LIST: n_tokens,
        w.CHAIN: n_tokens,
        w.DRAFT: 2**16,
        w.PARTS: r.PART_SIZE * _MAX_PARTS,
        w.LISTS: 2**16,
        w.STATIC: n_words + (n_words + 31) // 32,
        w.DYNAMIC: n_words + (n_words + 31) // 32,
        w.PAIRS: PAIR_SIZE * 2**14,
        w.BLOB_SLOTS: 2**13,
        w.LIST_SLOTS: 2**10,
        w.VARIABLES: w.N_VARIABLES,
    }
    for slot, size in sizes.items():
        d[slot] = np.zeros(size, np.int32)
    d.tables[w.HEAP][r.SIZE] = sizes[w.HEAP]
    d.tables[r.POOLS][0] = r.MASK_PARTS << r.KIND_BITS | r.MASK
    d.tables[w.VARIABLES][w.N_WORDS] = n_words
    _clear(d)
    return d


def _clear(d: Directory) -> None:
    variables = d.tables[w.VARIABLES]
    if variables[w.N_PAIRS]:
        d.tables[w.PAIRS].fill(0)
    d.tables[w.BLOB_SLOTS].fill(0)
    d.tables[w.LIST_SLOTS].fill(0)
    variables[w.N_WORDS + 1 :] = 0
    variables[w.POOL_TOP] = r.MASK_PARTS


def _grow(d: Directory, slot: int, allowance: Allowance) -> None:
    old = d.tables[slot]
    if 2 * old.nbytes > allowance.limits.max_memory:
        raise allowance.exceeded("max_memory", "The table of masks")
    if len(old) > r.OFFSET_MASK:
        raise LimitError(
            "the masks pass 256 MiB, the most that an index holds. Simplify the constraint."
        )
    d[slot] = new = np.zeros(min(2 * len(old), r.OFFSET_MASK + 1), np.int32)
    if slot == r.POOLS:
        new[: len(old)] = old
