"""How far each state of an automaton is from acceptance."""

from fsm_guide.native.kernel import Bytes, KernelArgs, Words, long_entry
from fsm_guide.regex.kernels.subsets import NONE, fill

NEVER = 2**30  # The distance of the dead state: above any real one, yet safe to add to.
UNBOUNDED = -1


class Distances(KernelArgs):
    targets: Words  # Those of state s are `row_at[s]:row_at[s + 1]`. The dead state is 0.
    row_at: Words
    accepting: Bytes
    nearest: Words  # [state] -> the length of its shortest way to acceptance
    farthest: Words  # [state] -> that of its longest
    first_edge: Words  # The edges into each state, as linked lists.
    next_edge: Words
    sources: Words
    unknown: Words  # [state] -> its successors whose longest way is not known yet; zeros at first
    queue: Words


@long_entry
def measure(work: Distances) -> None:
    """Fill `nearest` and `farthest`."""
    first_edge, sources, unknown, queue = work.first_edge, work.sources, work.unknown, work.queue
    n_states, n_edges = len(work.accepting), 0
    fill(first_edge, NONE)
    for state in range(1, n_states):
        for at in range(work.row_at[state], work.row_at[state + 1]):
            target = work.targets[at]
            if target and (first_edge[target] == NONE or sources[first_edge[target]] != state):
                sources[n_edges], work.next_edge[n_edges] = state, first_edge[target]
                first_edge[target], n_edges = n_edges, n_edges + 1
                unknown[state] += 1
    # Backwards, breadth first: a state is settled by its first successor, then by its last.
    for by_last in range(2):
        lengths, done, size = work.farthest if by_last else work.nearest, 0, 0
        fill(lengths, UNBOUNDED if by_last else NEVER)
        for state in range(1, n_states):
            if unknown[state] == 0 if by_last else work.accepting[state] != 0:
                lengths[state], queue[size], size = 0, state, size + 1
        while done < size:
            edge = first_edge[queue[done]]
            while edge != NONE:
                state, edge = sources[edge], work.next_edge[edge]
                unknown[state] -= by_last
                if unknown[state] == 0 if by_last else lengths[state] == NEVER:
                    lengths[state], queue[size], size = lengths[queue[done]] + 1, state, size + 1
            done += 1
