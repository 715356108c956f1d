"""Turns what a `Builder` collected into code, keeping only the states that can be reached."""

from dataclasses import dataclass

import numpy as np

from fsm_guide.automaton.builder import Builder, SharedModule
from fsm_guide.automaton.kernels.facts import FOLLOW_SIZE, N_COLUMNS
from fsm_guide.automaton.kernels.link import emit, survey
from fsm_guide.automaton.kernels.nodes import DRAFT_HALF, EDGE_SIZE, LINK_SIZE, NODE_SIZE, Linking
from fsm_guide.native import Int32s, packed
from fsm_guide.tables.layout import ACTION_SIZE


@dataclass(slots=True, eq=False)
class Automaton:
    """Code without masks, and what the mask builder wants to know about it."""

    code: Int32s
    facts: Int32s  # [ordinal, column], as `kernels/facts.py` lists them
    follow: Int32s  # [module] -> 256 bits: the bytes that can come after the module
    n_sources: int  # The builder's number of states.
    shared: list[SharedModule]
    texts: list[bytes]  # The literal texts that it holds.


def link(builder: Builder, start: int, text_start: int | None = None) -> Automaton:
    """Link the states that `start` leads to; see `layout.TEXT_START` for the other start."""
    builder.check_limits()
    n, scale = builder.n_states, 1
    while not survey(work := _tables(builder, scale), start):
        scale *= 4
    # Each state could bring a shape, which is as long as itself but for a fixed part.
    size = 2 * work.n_state_words + 16 * work.n_states + ACTION_SIZE * work.n_actions
    work.code = code = np.empty(size + len(builder.bitsets) + 32, np.int32)
    work.facts = facts = np.empty((work.n_states, N_COLUMNS), np.int32)
    work.zeros(shape_slots=2 << work.n_states.bit_length())
    emit(work, start, text_start or start)
    code, follow = code[: work.code_top].copy(), work.table("follow")
    return Automaton(code, facts, follow, n, builder.shared, builder.texts)


def _tables(builder: Builder, scale: int) -> Linking:
    work = Linking(texts=np.frombuffer(b"".join(builder.texts), np.uint8))
    work.links, work.overlays = packed(builder.links), packed(builder.overlays)
    work.clones, work.bitsets = packed(builder.clones), packed(builder.bitsets)
    work.fragments, work.key_lists = packed(builder.fragments), packed(builder.key_lists)
    work.states = np.concatenate([packed(builder.states), *builder.state_blocks], axis=None)
    work.edges = edges = np.concatenate([packed(builder.edges), *builder.edge_blocks], axis=None)
    n, n_edges, n_links = builder.n_states, len(edges) // EDGE_SIZE, len(builder.links) // LINK_SIZE
    n_ranges, n_actions = scale * (24 * n + 4 * n_edges + 1024), scale * (16 * n_links + 4096)
    if 4 * n_ranges > builder.quota.limits.max_memory:
        raise builder.quota.exceeded("max_memory", "The byte automaton")
    work.scratch(
        next_edge=n_edges, next_link=n_links, stack=2 * n + n_edges + n_links, order=n,
        draft=2 * DRAFT_HALF, actions=n_actions, ranges=n_ranges,
    )  # fmt: skip
    work.zeros(nodes=n * NODE_SIZE, action_at=n_actions)
    work.follow = np.zeros((builder.n_modules, FOLLOW_SIZE), np.int32)
    return work
