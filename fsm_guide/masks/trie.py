"""The vocabulary as a trie. A node's children are adjacent, and sorted by byte."""

from dataclasses import dataclass

import numpy as np

from fsm_guide.jit import bare_kernel, inline
from fsm_guide.memory import Directory, Int32s, Words, byte_table, longs_of, table
from fsm_guide.vocabulary.tables import per_vocabulary, token_tables
from fsm_guide.vocabulary.vocabulary import Vocabulary

# A node, named by its offset. The root is at 0.
LABEL = 0  # The byte that leads here, and above it the longest way down to a leaf.
FIRST_CHILD = 1
END_CHILD = 2
TOKEN = 3  # A token with these bytes, or -1.
NODE_SIZE = 4

_DATA, _SPANS, _ORDER, _NODES, _TWINS = range(5)
_UNUSED_BYTES = {0xC0, 0xC1, *range(0xF5, 0x100)}  # UTF-8 has none of them.


@dataclass(frozen=True, slots=True, eq=False)
class Trie:
    nodes: Int32s
    twins: Int32s  # [token] -> another token with the same bytes, or -1
    weights: Int32s  # [byte] -> the number of tokens that start with a lower byte
    height: int
    has_every_byte: bool  # Whether each byte of any text is a token by itself.

    @property
    def nbytes(self) -> int:
        return self.nodes.nbytes + self.twins.nbytes


@per_vocabulary
def token_trie(vocabulary: Vocabulary) -> Trie:
    tables = token_tables(vocabulary)
    data, spans = tables.data.tobytes(), tables.spans
    spellings = [data[start:end] for start, end in zip(*spans.T.tolist(), strict=True)]
    lengths = spans[:, 1] - spans[:, 0]
    order = sorted(np.flatnonzero(lengths).tolist(), key=spellings.__getitem__)
    nodes = np.empty(NODE_SIZE * (len(data) + 1), np.int32)
    twins = np.full(len(spans), -1, np.int32)
    height = int(lengths.max())
    directory = Directory([tables.data, spans, np.array(order, np.int32), nodes, twins])
    size = _lay_out(directory.entries, len(order), np.empty(height + 1, np.int32))
    weights = np.zeros(257, np.int32)
    np.cumsum(np.bincount(tables.data[spans[lengths > 0, 0]], minlength=256), out=weights[1:])
    singles = set(tables.data[spans[lengths == 1, 0]].tolist())
    return Trie(nodes[:size].copy(), twins, weights, height, len(singles | _UNUSED_BYTES) == 256)


@bare_kernel
def _lay_out(directory: np.ndarray, n_tokens: int, path: np.ndarray) -> int:
    """Until a node is opened, its two child fields hold its range of the sorted tokens."""
    d = longs_of(directory)
    data, spans, order = byte_table(d, _DATA), table(d, _SPANS), table(d, _ORDER)
    nodes, twins = table(d, _NODES), table(d, _TWINS)
    nodes[LABEL], nodes[FIRST_CHILD], nodes[END_CHILD] = 0, 0, n_tokens
    size, depth, node = NODE_SIZE, 0, 0
    while True:
        path[depth] = node
        i, end = nodes[node + FIRST_CHILD], nodes[node + END_CHILD]
        nodes[node + TOKEN], nodes[node + FIRST_CHILD] = -1, size
        last, height = -1, 0
        while i < end:
            token = order[i]
            at = spans[2 * token] + depth
            height = max(height, spans[2 * token + 1] - at)
            if at == spans[2 * token + 1]:
                twins[token], nodes[node + TOKEN] = nodes[node + TOKEN], token
            else:
                if data[at] != last:
                    last = data[at]
                    nodes[size + LABEL], nodes[size + FIRST_CHILD] = last, i
                    size += NODE_SIZE
                nodes[size - NODE_SIZE + END_CHILD] = i + 1
            i += 1
        nodes[node + END_CHILD] = size
        nodes[node + LABEL] |= height << 8
        if height:
            node, depth = nodes[node + FIRST_CHILD], depth + 1
            continue
        while depth and path[depth] + NODE_SIZE == nodes[path[depth - 1] + END_CHILD]:
            depth -= 1
        if not depth:
            return size
        node = path[depth] + NODE_SIZE


@inline
def first_above(nodes: Words, child: int, end: int, byte: int) -> int:
    """Return the first of the siblings from `child` to `end` whose byte is above `byte`."""
    if byte == 255:
        return end
    n = (end - child) >> 2
    while n:
        half = n >> 1
        if nodes[child + NODE_SIZE * half + LABEL] & 255 <= byte:
            child, n = child + NODE_SIZE * (half + 1), n - half - 1
        else:
            n = half
    return child
