"""The vocabulary as a trie. `kernels/cursor.py` has its layout."""

import numpy as np

from fsm_guide.native import Int32s
from fsm_guide.vocabulary.kernels.cursor import LEVEL_SIZE, NO_TOKEN, NODE_SIZE
from fsm_guide.vocabulary.kernels.trie import Planting, Splitting, plant, split_fewest
from fsm_guide.vocabulary.tables import TokenTables

_UNUSED_BYTES = {0xC0, 0xC1, *range(0xF5, 0x100)}  # UTF-8 has none of them.


class Trie:
    """The tokens by their bytes. `same_bytes` chains the tokens that share a node."""

    def __init__(self, tables: TokenTables) -> None:
        data, starts = tables.data, tables.spans[:, 0]
        lengths = tables.spans[:, 1] - starts
        order = np.flatnonzero(lengths).astype(np.int32)
        # [byte] -> the number of tokens that start with a lower byte
        self.weights = np.zeros(257, np.int32)
        np.cumsum(np.bincount(data[starts[order]], minlength=256), out=self.weights[1:])
        self.single_bytes = frozenset(data[starts[lengths == 1]].tolist())  # They are tokens too.
        self.same_bytes = np.full(len(lengths), NO_TOKEN, np.int32)  # [token] -> the one before it
        self.height = int(lengths.max())
        work = Planting(data=data, spans=tables.spans, order=order, same_bytes=self.same_bytes)
        work.scratch(keys=len(order), sorted_pairs=2 * len(order), ranges=2 * len(data) + 2)
        work.counts, work.stack = np.empty(258, np.int32), self.new_stack()
        work.trie = nodes = np.empty(NODE_SIZE * (len(data) + 1), np.int32)
        self.nodes: Int32s = nodes[
            : plant(work)
        ]  # The rest was never touched, so it takes no room.

    @property
    def has_every_byte(self) -> bool:
        """Whether each byte of any text is a token by itself."""
        return len(self.single_bytes | _UNUSED_BYTES) == 256

    @property
    def nbytes(self) -> int:
        return self.nodes.nbytes + self.same_bytes.nbytes

    def new_stack(self) -> Int32s:
        """Return a stack that is deep enough for any walk."""
        return np.empty(LEVEL_SIZE * (self.height + 2), np.int32)

    def fewest_tokens(self, text: bytes) -> tuple[list[int], int]:
        """Return the fewest tokens that spell as much of `text` as tokens can, and how much."""
        work, n = Splitting(trie=self.nodes, text=np.frombuffer(text, np.uint8)), len(text) + 1
        work.queue = queue = np.zeros(n, np.int32)
        work.zeros(lengths=n, tokens=n)
        end = split_fewest(work)
        return queue[: work.n_tokens][::-1].tolist(), end
