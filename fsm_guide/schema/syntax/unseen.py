"""A trie of texts that each may be used once: an edge is open while an unused one lies below."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from fsm_guide.automaton.builder import Builder
from fsm_guide.tables.layout import ANY_UNSEEN


def unseen_trie(
    builder: Builder, module: int, texts: Sequence[tuple[bytes, int, int]], n_in_turn: int = 0
) -> int:
    """Return a state that takes a (text, members as bits, target) with an unmarked member, or 0.

    Each of the first `n_in_turn` members waits until the one before it is marked.
    """
    if not texts:
        return 0
    root = builder.state(module)
    pending = [(root, 0, sorted(texts))]
    while pending:
        node, depth, below = pending.pop()
        groups: dict[bytes, list[tuple[bytes, int, int]]] = {}
        for item in below:
            groups.setdefault(item[0][depth : depth + 1], []).append(item)
        for group in groups.values():
            text, _, target = group[0]
            end = len(text)
            if len(group) > 1:
                end, last = depth + 1, group[-1][0]
                while end < len(text) and text[end] == last[end]:
                    end += 1
                target = builder.state(module)
                pending.append((target, end, group))
            members = builder.bitset(reduce(or_, [bits for _, bits, _ in group]))
            rest = builder.text(module, text[depth:end], target)
            builder.link(node, ANY_UNSEEN, rest, members, n_in_turn)
        if not len(pending) % 256:
            builder.check_limits()
    return root
