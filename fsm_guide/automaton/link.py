"""Turns what a `Builder` collected into code, keeping only the states that can be reached."""

from array import array
from dataclasses import dataclass

import numpy as np

from fsm_guide.automaton.builder import Builder, SharedModule
from fsm_guide.automaton.kernels.facts import FOLLOW_SIZE, N_COLUMNS
from fsm_guide.automaton.kernels.link import emit, survey
from fsm_guide.automaton.kernels.nodes import DRAFT_HALF, EDGE_SIZE, LINK_SIZE, NODE_SIZE, Linking
from fsm_guide.native import Int32s
from fsm_guide.tables.layout import ACTION_SIZE

_LISTS = ("states", "edges", "links", "overlays", "mirrors", "bitsets")


@dataclass(frozen=True, slots=True, eq=False)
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
    lists = {name: _words(getattr(builder, name)) for name in _LISTS}
    lists["states"] = np.concatenate([lists["states"], *builder.state_blocks], axis=None)
    lists["edges"] = np.concatenate([lists["edges"], *builder.edge_blocks], axis=None)
    n, n_edges = builder.n_states, len(lists["edges"]) // EDGE_SIZE
    n_links, scale = len(lists["links"]) // LINK_SIZE, 1
    while True:
        n_ranges, n_actions = scale * (24 * n + 4 * n_edges + 1024), scale * (16 * n_links + 4096)
        if 4 * n_ranges > builder.allowance.limits.max_memory:
            raise builder.allowance.exceeded("max_memory", "The byte automaton")
        work = Linking(**lists, texts=np.frombuffer(b"".join(builder.texts), np.uint8))
        work.scratch(next_edge=n_edges, next_link=n_links, ranges=n_ranges, actions=n_actions)
        work.scratch(stack=2 * n + n_edges + n_links, draft=2 * DRAFT_HALF, order=n)
        work.zeros(nodes=n * NODE_SIZE, action_at=n_actions)
        work.follow = follow = np.zeros((builder.n_modules, FOLLOW_SIZE), np.int32)
        if survey(work, start):
            break
        scale *= 4
    # Each state could bring a shape, which is as long as itself but for a fixed part.
    size = 2 * work.n_state_words + 16 * work.n_states + ACTION_SIZE * work.n_actions
    work.code = code = np.empty(size + len(builder.bitsets) + 32, np.int32)
    work.facts = facts = np.empty((work.n_states, N_COLUMNS), np.int32)
    work.zeros(shape_slots=2 << work.n_states.bit_length())
    emit(work, start, text_start or start)
    return Automaton(code[: work.code_top].copy(), facts, follow, n, builder.shared, builder.texts)


def _words(values: list[int]) -> Int32s:
    return np.frombuffer(array("i", values), np.int32)
