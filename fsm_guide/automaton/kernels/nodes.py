"""The linker's tables. A *node* is what it knows of one of the builder's states."""

from fsm_guide.automaton.kernels.facts import CHAINED, OVERLAY
from fsm_guide.native.kernel import Bytes, KernelArgs, Words, inline

# The records of the builder's lists. Its states are numbers from 1.
LISTED_STATE, LISTED_FIELDS, LISTED_SIZE = 0, 1, 5  # The fields are a node's first four.
SOURCE, FIRST_BYTE, LAST_BYTE, EDGE_TARGET, EDGE_SIZE = range(5)
LINK_OP, LINK_A, LINK_B, LINK_TARGET, LINK_SIZE = range(1, 6)  # After a SOURCE too.
_FIRST_STATE, _OVERLAYS_MODULE, _BASE, _OVERLAYS_TARGET, _LENGTH, _OVERLAY_SIZE = range(6)
_N_STATES, _N_EDGES, _FRAGMENT_SIZE = range(4, 7)  # After a state and a node's first three fields.
_CLONE, _ORIGINAL, _CLONE_SIZE = range(3)

# A node.
MODULE, FLAGS, LIMIT, FALLBACK = range(4)
FIRST_EDGE, FIRST_LINK = 4, 5  # Heads of linked lists, which count records from 1.
BYTE, BYTE_TARGET = 6, 7  # The one edge of an overlay state.
RANGES_AT, N_RANGES = 8, 9
N_LIVE = 10  # The number of bytes that it takes.
BASE = 11
STATUS = 12  # For `flatten`.
OFFSET = 13  # In the code; 0 until it is known to be reachable.
NODE_SIZE = 14

LAST, ENTRY, RANGE_SIZE = range(3)  # A range of bytes: its last, and where they all lead.
DRAFT_HALF = 520  # The draft has two halves, each with room for 256 ranges.


class Linking(KernelArgs):
    states: Words  # These nine are the builder's lists.
    edges: Words
    links: Words
    overlays: Words
    texts: Bytes
    clones: Words
    bitsets: Words
    key_lists: Words
    fragments: Words  # Their edges are the last ones.

    nodes: Words  # Zeros at first.
    next_edge: Words  # [edge] -> the next edge of its state, from 1
    next_link: Words
    ranges: Words
    ranges_top: int
    actions: Words  # As in code, but with the builder's numbers for states.
    actions_top: int
    stack: Words
    draft: Words

    order: Words  # The states that can be reached.
    n_states: int
    n_state_words: int
    action_at: (
        Words  # [action] -> not 0 if it can be reached, and in the end its offset in the code
    )
    n_actions: int
    follow: Words  # These three become the `Automaton`.
    facts: Words
    code: Words
    code_top: int
    shape_slots: Words


@inline
def _chain(nodes: Words, records: Words, size: int, head: int, following: Words) -> None:
    """Make each state's edges, or its links, a linked list."""
    for i in range(len(following) - 1, -1, -1):
        node = records[i * size + SOURCE] * NODE_SIZE
        following[i], nodes[node + head] = nodes[node + head], i + 1


@inline
def _load_fragments(work: Linking) -> None:
    nodes, fragments, edges, end = work.nodes, work.fragments, work.edges, len(work.edges)
    for at in range(len(fragments) - _FRAGMENT_SIZE, -1, -_FRAGMENT_SIZE):
        first, start = fragments[at + LISTED_STATE], end - EDGE_SIZE * fragments[at + _N_EDGES]
        for state in range(first, first + fragments[at + _N_STATES]):
            for field in range(FALLBACK):
                nodes[state * NODE_SIZE + field] = fragments[at + LISTED_FIELDS + field]
        for edge in range(start, end, EDGE_SIZE):
            edges[edge + SOURCE] += first - 1
            edges[edge + EDGE_TARGET] += first - 1
        end = start


@inline
def load(work: Linking) -> None:
    """Fill the nodes from the builder's lists, and give the fragments' edges their numbers."""
    nodes, states, overlays, clones = work.nodes, work.states, work.overlays, work.clones
    _load_fragments(work)
    for at in range(0, len(states), LISTED_SIZE):
        for field in range(FALLBACK + 1):
            nodes[states[at + LISTED_STATE] * NODE_SIZE + field] = states[
                at + LISTED_FIELDS + field
            ]
    for at in range(0, len(clones), _CLONE_SIZE):
        nodes[clones[at + _CLONE] * NODE_SIZE + BASE] = clones[at + _ORIGINAL]
    _chain(nodes, work.edges, EDGE_SIZE, FIRST_EDGE, work.next_edge)
    _chain(nodes, work.links, LINK_SIZE, FIRST_LINK, work.next_link)
    position = 0
    for at in range(0, len(overlays), _OVERLAY_SIZE):
        first, length = overlays[at + _FIRST_STATE], overlays[at + _LENGTH]
        nodes[first * NODE_SIZE + FALLBACK] = overlays[at + _BASE]
        for i in range(length):
            node = (first + i) * NODE_SIZE
            nodes[node + MODULE] = overlays[at + _OVERLAYS_MODULE]
            nodes[node + FLAGS] = OVERLAY | CHAINED if i else OVERLAY
            nodes[node + BYTE], nodes[node + BYTE_TARGET] = work.texts[position + i], first + i + 1
        nodes[(first + length - 1) * NODE_SIZE + BYTE_TARGET] = overlays[at + _OVERLAYS_TARGET]
        position += length


@inline
def range_of(work: Linking, node: int, rank: int) -> tuple[int, int]:
    """Return the last byte and the entry of one of a node's ranges."""
    at = work.nodes[node + RANGES_AT] + RANGE_SIZE * rank
    return work.ranges[at + LAST], work.ranges[at + ENTRY]
