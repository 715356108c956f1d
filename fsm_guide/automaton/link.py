"""Turns what a `Builder` collected into code, keeping only the states that can be reached."""

from array import array
from dataclasses import dataclass

import numpy as np

from fsm_guide.automaton import flatten as f
from fsm_guide.automaton import layout
from fsm_guide.automaton.builder import TWIN, Builder, SharedModule
from fsm_guide.automaton.layout import ACTION_SIZE, ALL_SEEN, ANY_UNSEEN, CALL, EXIT, OTHER, TARGET
from fsm_guide.jit import bare_kernel, inline, subroutine
from fsm_guide.memory import (
    Directory,
    Int32s,
    Words,
    find_equal,
    length_of,
    longs_of,
    popcount,
    set_bit,
    table,
)

# Columns of `Automaton.states`.
OFFSET, MODULE, HINTS, REFERENCE, SOURCE = range(5)
INFO_SIZE = 5
RESTING = 1 << 12  # A hint beside the builder's: a thread can stand here, so it needs a mask.

_ORDER, _ACTION_AT, _FOLLOW, _CODE, _INFO, _SLOTS = range(f.SIZES + 1, f.SIZES + 7)
_N_STATES, _N_STATE_WORDS, _N_ACTIONS, _N_CODE = range(2, 6)  # More of the table f.SIZES.
_NOTHING = np.zeros(0, np.int32)


@dataclass(frozen=True, slots=True, eq=False)
class Automaton:
    """Code without masks, and what the mask builder wants to know about it."""

    code: Int32s
    states: Int32s  # [ordinal] -> offset, module, hints, reference's offset, builder's number
    follow: Int32s  # [module] -> 256 bits: the bytes that can come after the module
    n_sources: int  # The builder's number of states.
    shared: list[SharedModule]
    texts: list[bytes]  # The literal texts that it holds.


def link(builder: Builder, start: int, text_start: int | None = None) -> Automaton:
    """Link the states that `start` leads to; see `layout.TEXT_START` for the other start."""
    builder.check_limits()
    n = builder.n_states
    states = np.concatenate([_words(builder.states), *builder.state_blocks], axis=None)
    edges = np.concatenate([_words(builder.edges), *builder.edge_blocks], axis=None)
    links, texts = _words(builder.links), np.frombuffer(b"".join(builder.texts), np.uint8)
    inputs = [states, edges, links, _words(builder.overlays), texts, _words(builder.bitsets)]
    n_edges, n_links = len(edges) // 4, len(links) // 5
    scale = 1
    while True:
        n_ranges, n_actions = scale * (24 * n + 4 * n_edges + 1024), scale * (16 * n_links + 4096)
        if 4 * n_ranges > builder.allowance.limits.max_memory:
            raise builder.allowance.exceeded("max_memory", "The byte automaton")
        nodes, sizes = np.zeros(n * f.NODE_SIZE, np.int32), np.zeros(6, np.int32)
        follow = np.zeros((builder.n_modules, 8), np.int32)
        lengths = (n_edges, n_links, n_ranges, n_actions, 2 * n + n_edges + n_links, f.DRAFT_SIZE)
        work = [np.empty(length, np.int32) for length in lengths]
        marks = [np.empty(n, np.int32), np.zeros(n_actions, np.int32)]
        directory = Directory([*inputs, nodes, *work, sizes, *marks, follow, *[_NOTHING] * 3])
        if _survey(directory.entries, start):
            break
        scale *= 4
    n_states, n_words, n_actions = sizes[_N_STATES : _N_ACTIONS + 1].tolist()
    # Each state could bring a shape, which is as long as itself but for a fixed part.
    size = 2 * n_words + 16 * n_states + ACTION_SIZE * n_actions + len(builder.bitsets) + 32
    directory[_CODE] = code = np.empty(size, np.int32)
    directory[_INFO] = info = np.empty((n_states, INFO_SIZE), np.int32)
    directory[_SLOTS] = np.zeros(2 << n_states.bit_length(), np.int32)
    _emit(directory.entries, start, text_start or start)
    code = code[: sizes[_N_CODE]].copy()
    return Automaton(code, info, follow, n, builder.shared, builder.texts)


def _words(values: list[int]) -> Int32s:
    return np.frombuffer(array("i", values), np.int32) if values else _NOTHING


@inline
def _reach(d: Words, state: int, hint: int) -> None:
    nodes, sizes = table(d, f.NODES), table(d, f.SIZES)
    node = state * f.NODE_SIZE
    nodes[node + f.FLAGS] |= hint
    if not nodes[node + f.OFFSET]:
        nodes[node + f.OFFSET] = layout.STATES_AT + sizes[_N_STATE_WORDS]
        sizes[_N_STATE_WORDS] += layout.ENTRIES + nodes[node + f.N_RANGES]
        table(d, _ORDER)[sizes[_N_STATES]] = state
        sizes[_N_STATES] += 1


@subroutine
def _place(d: Words, start: int) -> None:
    """Give offsets to the states that can be reached, breadth first, and mark their actions."""
    nodes, ranges, actions = table(d, f.NODES), table(d, f.RANGES), table(d, f.ACTIONS)
    sizes, action_at = table(d, f.SIZES), table(d, _ACTION_AT)
    _reach(d, start, RESTING)
    i = 0
    while i < sizes[_N_STATES]:
        node = table(d, _ORDER)[i] * f.NODE_SIZE
        i += 1
        if nodes[node + f.FLAGS] & TWIN:
            nodes[node + f.REFERENCE], nodes[node + f.ROOM] = nodes[node + f.ROOM], 0
        if nodes[node + f.REFERENCE]:
            _reach(d, nodes[node + f.REFERENCE], RESTING)
        for rank in range(nodes[node + f.N_RANGES]):
            entry = ranges[nodes[node + f.RANGES_AT] + 2 * rank + 1]
            while entry < 0 and not action_at[-entry]:
                action_at[-entry] = 1
                sizes[_N_ACTIONS] += 1
                _reach(d, actions[-entry + TARGET], 0)
                if actions[-entry + layout.OP] == CALL:
                    _reach(d, actions[-entry + layout.A], RESTING)
                entry = actions[-entry + OTHER]
            if entry > 0:
                _reach(d, entry, RESTING)


@inline
def _widen(follow: Words, module: int, source: int) -> bool:
    grew = False
    for i in range(8):
        grew |= (follow[8 * source + i] & ~follow[8 * module + i]) != 0
        follow[8 * module + i] |= follow[8 * source + i]
    return grew


@subroutine
def _find_follow(d: Words) -> None:
    nodes, ranges, links = table(d, f.NODES), table(d, f.RANGES), table(d, f.LINKS)
    follow = table(d, _FOLLOW)
    for at in range(0, length_of(d, f.LINKS), 5):
        if links[at + 1] == CALL:
            module = nodes[links[at + 4] * f.NODE_SIZE + f.MODULE]
            resume, low = links[at + 2] * f.NODE_SIZE, 0
            for rank in range(nodes[resume + f.N_RANGES]):
                pair = nodes[resume + f.RANGES_AT] + 2 * rank
                if ranges[pair + 1]:
                    for byte in range(low, ranges[pair] + 1):
                        set_bit(follow, 8 * module, byte)
                low = ranges[pair] + 1
    grew = True
    while grew:
        grew = False
        for at in range(0, length_of(d, f.LINKS), 5):
            if links[at + 1] != CALL or nodes[links[at + 2] * f.NODE_SIZE + f.FLAGS] & EXIT:
                source = nodes[links[at] * f.NODE_SIZE + f.MODULE]
                grew |= _widen(follow, nodes[links[at + 4] * f.NODE_SIZE + f.MODULE], source)


@bare_kernel
def _survey(directory: np.ndarray, start: int) -> bool:
    d = longs_of(directory)
    f.load(d)
    # Entry 0 is no action, so a blank one stands there.
    for i in range(ACTION_SIZE):
        table(d, f.ACTIONS)[i] = -1
    table(d, f.SIZES)[f.N_ACTION_WORDS] = ACTION_SIZE
    if not f.flatten(d):
        return False
    _place(d, start)
    _find_follow(d)
    return True


@inline
def _moved(d: Words, entry: int) -> int:
    if entry < 0:
        return -table(d, _ACTION_AT)[-entry]
    return table(d, f.NODES)[entry * f.NODE_SIZE + f.OFFSET]


@inline
def _shape(d: Words, node: int) -> int:
    nodes, ranges, sizes = table(d, f.NODES), table(d, f.RANGES), table(d, f.SIZES)
    code, slots = table(d, _CODE), table(d, _SLOTS)
    shape, n = sizes[_N_CODE], nodes[node + f.N_RANGES]
    code[shape + layout.N_RANGES] = n
    for rank in range(n):
        code[shape + layout.LAST_BYTES + rank] = ranges[nodes[node + f.RANGES_AT] + 2 * rank]
    slot = find_equal(slots, length_of(d, _SLOTS), code, shape + layout.N_RANGES, n + 1)
    if not slots[slot]:
        slots[slot] = shape + layout.N_RANGES
        sizes[_N_CODE] = shape + layout.LAST_BYTES + n
        for i in range(16):
            code[shape + i] = 0
        for rank in range(n):
            last = code[shape + layout.LAST_BYTES + rank]
            code[shape + 2 * (last >> 5)] |= 1 << (last & 31)
        for i in range(2, 16, 2):
            code[shape + i + 1] = code[shape + i - 1] + popcount(code[shape + i - 2] & 0xFFFFFFFF)
    return slots[slot] - layout.N_RANGES


@inline
def _emit_actions(d: Words) -> None:
    code, actions, action_at = table(d, _CODE), table(d, f.ACTIONS), table(d, _ACTION_AT)
    at = code[layout.ACTIONS_AT]
    for action in range(ACTION_SIZE, table(d, f.SIZES)[f.N_ACTION_WORDS], ACTION_SIZE):
        if action_at[action]:
            action_at[action] = at
            op, a = actions[action + layout.OP], actions[action + layout.A]
            if op == CALL:
                a = _moved(d, a)
            elif op in (ANY_UNSEEN, ALL_SEEN):
                a += code[layout.BITSETS_AT]
            code[at + layout.OP], code[at + layout.A] = op, a
            code[at + layout.B] = actions[action + layout.B]
            code[at + TARGET] = _moved(d, actions[action + TARGET])
            code[at + OTHER] = _moved(d, actions[action + OTHER])  # Always made earlier.
            at += ACTION_SIZE


@bare_kernel
def _emit(directory: np.ndarray, start: int, text_start: int) -> None:
    d = longs_of(directory)
    nodes, ranges, sizes = table(d, f.NODES), table(d, f.RANGES), table(d, f.SIZES)
    code, info = table(d, _CODE), table(d, _INFO)
    code[layout.START], code[layout.TEXT_START] = _moved(d, start), _moved(d, text_start)
    code[layout.ACTIONS_AT] = layout.STATES_AT + sizes[_N_STATE_WORDS]
    code[layout.BITSETS_AT] = code[layout.ACTIONS_AT] + ACTION_SIZE * sizes[_N_ACTIONS]
    code[layout.SHAPES_AT] = sizes[_N_CODE] = code[layout.BITSETS_AT] + length_of(d, f.BITSETS)
    for i in range(length_of(d, f.BITSETS)):
        code[code[layout.BITSETS_AT] + i] = table(d, f.BITSETS)[i]
    _emit_actions(d)
    for i in range(sizes[_N_STATES]):
        state = table(d, _ORDER)[i]
        node = state * f.NODE_SIZE
        at, flags = nodes[node + f.OFFSET], nodes[node + f.FLAGS]
        closed = 0 if nodes[node + f.N_LIVE] else layout.CLOSED
        code[at + layout.FLAGS] = flags & 0xFF | closed | i << layout.FLAG_BITS
        code[at + layout.ROOM] = nodes[node + f.ROOM]
        code[at + layout.RECORD] = 0
        code[at + layout.SHAPE] = _shape(d, node)
        for rank in range(nodes[node + f.N_RANGES]):
            entry = ranges[nodes[node + f.RANGES_AT] + 2 * rank + 1]
            code[at + layout.ENTRIES + rank] = _moved(d, entry)
        row = i * INFO_SIZE
        info[row + OFFSET], info[row + MODULE], info[row + HINTS] = (
            at,
            nodes[node + f.MODULE],
            flags,
        )
        info[row + REFERENCE], info[row + SOURCE] = _moved(d, nodes[node + f.REFERENCE]), state
