"""Computes the masks of one automaton, in a workspace that the next compile uses again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fsm_guide.automaton.kernels.facts import HINTS, OFFSET, RESTING, SOURCE
from fsm_guide.automaton.link import Automaton
from fsm_guide.errors import LimitError
from fsm_guide.limits import DEFAULT_LIMITS, Limits, mask_effort
from fsm_guide.masks.kernels import (
    alike,
    bases,
    classes,
    lazy_dfa,
    preorder,
    probes,
    prototypes,
    scan,
    workspace,
)
from fsm_guide.masks.kernels.states import compute_masks
from fsm_guide.masks.kernels.workspace import DONE, Workspace
from fsm_guide.masks.missing import mark_unsafe
from fsm_guide.native import Int32s, addresses_of
from fsm_guide.runtime.kernels.records import CROWDED, EFFORT, STATUS
from fsm_guide.tables import pools
from fsm_guide.tables.layout import RECORD
from fsm_guide.vocabulary.kernels.cursor import NO_TOKEN, NODE_SIZE, TOKEN
from fsm_guide.vocabulary.vocabulary import Vocabulary, per_vocabulary, token_tables, token_trie

_MAX_PARTS = 64  # Of one mask. The tokens of any further part are dynamic.
_GROWING = {workspace.POOL: "pool", workspace.BLOB_SLOTS: "blob_slots"}


class Masks(NamedTuple):
    """A pool of masks, and the workspace's counters of what it took."""

    pool: Int32s
    effort: int
    n_full_walks: int
    lazy: Int32s  # The states that were left without a mask.


def compute(
    automaton: Automaton,
    given: Int32s,
    shared: Sequence[Int32s],
    vocabulary: Vocabulary,
    limits: Limits | None,
) -> Masks:
    """Write a reference to each state's mask into the code, and return the masks.

    `given` holds, by the builder's state, the masks that are already in the `shared` pools. Without
    `limits`, the masks are to be shared: none is left out, and all hold for any further callers.
    """
    idle, n_states = _idle_workspaces(vocabulary), len(automaton.facts)
    try:
        work = idle.pop()
    except IndexError:
        work = _new_workspace(vocabulary)
    work.code, work.facts, work.follow = automaton.code, automaton.facts, automaton.follow
    work.given, work.shared = given, addresses_of(shared)
    work.progress = np.zeros(n_states, np.uint8)
    work.scratch(waiting=n_states, traits=n_states + len(automaton.follow) if limits else 0)
    work.max_effort = mask_effort(limits, n_states) if limits else 2**62
    if not token_trie(vocabulary).has_every_byte:
        mark_unsafe(automaton, work, vocabulary)
    small = {name: work.table(name) for name in _GROWING.values()}
    while not (is_done := compute_masks(work)):
        if work.arena[STATUS] == CROWDED:
            raise LimitError(
                "one token can be read in too many ways. Make the constraint less ambiguous."
            )
        if work.arena[STATUS] or work.effort > work.max_effort:
            break
        if work.shortage and not _grow(work, _GROWING[work.shortage], limits or DEFAULT_LIMITS):
            break
    pool, lazy = work.table("pool")[: work.pool_top].copy(), given[:0]
    if not is_done:
        lazy = _unfinished(automaton, given, work.table("progress"))
    masks = Masks(pool, work.effort, work.n_full_walks, lazy)
    # A workspace that has met a large automaton would hold on to much memory.
    if is_done and n_states < 50_000 and work.subset_arena_peak < 2**20:
        work.pool, work.blob_slots = small.values()
        _clear(work)
        idle.append(work)
    return masks


def _unfinished(automaton: Automaton, given: Int32s, progress: NDArray[Any]) -> Int32s:
    """Hand out the rest of the given masks, and return the states that still need one."""
    rows = automaton.facts[(progress != DONE) & (automaton.facts[:, HINTS] & RESTING != 0)]
    automaton.code[rows[:, OFFSET] + RECORD] = masks = given[rows[:, SOURCE]]
    return np.extract(masks == 0, rows[:, OFFSET])


@per_vocabulary
def _idle_workspaces(_vocabulary: Vocabulary) -> list[Workspace]:
    return []


@per_vocabulary
def preorder_of(vocabulary: Vocabulary) -> dict[str, NDArray[Any]]:
    """Return the workspace's tables that describe the vocabulary's preorder."""
    trie, spans = token_trie(vocabulary), token_tables(vocabulary).spans
    n_nodes, is_spelt = len(trie.nodes) // NODE_SIZE, spans[:, 0] < spans[:, 1]
    n_ranks = np.count_nonzero(trie.nodes[NODE_SIZE + TOKEN :: NODE_SIZE] != NO_TOKEN)
    tables: dict[str, NDArray[Any]] = {
        "preorder": np.empty(n_nodes * preorder.POS_SIZE, np.int32),
        "ranked": np.empty(n_ranks, np.int32),
        "byte_sets": np.empty(n_nodes, np.int64),
        "positions": np.empty(n_nodes, np.int32),
    }
    preorder.lay_out(preorder.PreorderTables(trie=trie.nodes, stack=trie.new_stack(), **tables))
    data, bounds = token_tables(vocabulary).data, spans[tables["ranked"]]
    rows = []
    for is_other in ((data >= 128) | ((data >= 65) & (data <= 90)), data >= 128):
        n_before = np.concatenate([[0], np.cumsum(is_other, dtype=np.int32)])[bounds]
        rows.append(_packed(n_before[:, 0] == n_before[:, 1], 1024 * _n_blocks(vocabulary)))
    spelt = _packed(is_spelt, len(spans) + -len(spans) % 32)
    return tables | {"spelt": spelt, "plain_words": np.concatenate(rows)}


def _packed(flags: NDArray[np.bool_], n_bits: int) -> Int32s:
    return np.packbits(np.pad(flags, (0, n_bits - len(flags))), bitorder="little").view("<i4")


def _n_blocks(vocabulary: Vocabulary) -> int:
    return len(vocabulary) // 1024 + 1


def _new_workspace(vocabulary: Vocabulary) -> Workspace:
    tokens, trie = token_tables(vocabulary), token_trie(vocabulary)
    n_blocks = _n_blocks(vocabulary)
    n_groups = n_blocks + -n_blocks % workspace.GROUP_STRIDE
    sizes = {
        **dict.fromkeys(("static", "dynamic"), tokens.n_words + n_groups),
        **dict.fromkeys(("drained", "chain", "changes"), len(vocabulary)),
        "pool": 2**18 + 2 * tokens.n_words,
        "parts": pools.PART_SIZE * _MAX_PARTS,
        "first_tokens": _MAX_PARTS,
        "arena": 2**20,
        "alike_stack": alike.STACK_SIZE,
        "draft": probes.DRAFT_NODE_SIZE * (len(tokens.data) + 1),
        "proxies": probes.PROXY_SIZE * 64,
        "blob_slots": 2**13,
        "lists": 2**16,
        "list_slots": 2**10,
        "pairs": alike.PAIR_SIZE * 2**14,
        "lookalikes": bases.LOOKALIKE_SIZE * 2**12,
        "marks": 2 * 33 * n_blocks,
        "listed": 2**8,
        "queue": 2**13,
        "misses": scan.MISS_SIZE * 2**14,
        "prototypes": prototypes.MOST_PROTOTYPES * 32 * n_blocks,
        "prototype_rows": prototypes.MOST_PROTOTYPES,
        "histograms": (prototypes.MOST_PROTOTYPES + 1) * n_blocks,
        "subsets": lazy_dfa.SUBSET_SIZE * lazy_dfa.MOST_SUBSETS,
        "subset_arena": 2**23,
        "subset_keys": 2**23,
        "subset_slots": 2 * lazy_dfa.MOST_SUBSETS,
        "classes": classes.N_WAYS * 2**10,
        "memos": 2**21,
        "memo_slots": 2**18,
    }
    work = Workspace(**tokens.by_name, **preorder_of(vocabulary), n_mark_words=32 * n_blocks)
    work.loops = np.zeros(lazy_dfa.MOST_SUBSETS, np.int64)
    work.moves, work.visited = (
        np.empty(256 * lazy_dfa.MOST_SUBSETS, np.int16),
        np.zeros(2**13, np.int64),
    )
    for name, size in sizes.items():  # Each by itself, so that untouched ones take no memory.
        work.zeros(**{name: size})
    work.trie, work.same_bytes, work.weights = trie.nodes, trie.same_bytes, trie.weights
    work.stack, work.outer_stack = trie.new_stack(), trie.new_stack()
    work.pool[0] = pools.MASK_PARTS << pools.KIND_BITS | pools.MASK  # The mask that allows nothing.
    _clear(work)
    return work


def _clear(work: Workspace) -> None:
    for name in ("blob_slots", "list_slots", "lookalikes", *["pairs"] * bool(work.n_pairs)):
        work.table(name).fill(0)
    work.n_started = work.n_blobs = work.lists_top = work.n_lists = work.n_pairs = 0
    work.n_prototypes = work.highest_count = work.has_traits = work.arena[EFFORT] = 0
    work.pool_top, work.effort, work.n_full_walks = pools.MASK_PARTS, 0, 0


def _grow(work: Workspace, name: str, limits: Limits) -> bool:
    """Enlarge a table, if the limits and the layout of pools allow that."""
    old = work.table(name)
    if 2 * old.nbytes > limits.max_memory or len(old) > pools.OFFSET_MASK:
        return False
    size = len(old) * (8 if name == "pool" and 8 * old.nbytes <= limits.max_memory else 2)
    setattr(work, name, new := np.zeros(min(size, pools.OFFSET_MASK + 1), np.int32))
    if name == "pool":
        new[: len(old)] = old
    return True
