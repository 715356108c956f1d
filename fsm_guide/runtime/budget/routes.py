"""The ways to an object's required members, where keys may come in any order.

A search would try the keys anew for each set of those that are missing. But such a member is on
offer until it is marked, so no test on the way to it can fail, and one route serves every set.
"""

from typing import NamedTuple

from fsm_guide.runtime.budget.arcs import Arcs
from fsm_guide.runtime.budget.configs import Completion, Config, after, chain, least_of
from fsm_guide.runtime.kernels.arcs import is_test
from fsm_guide.tables import layout


class Route(NamedTuple):
    estimate: int
    start: Completion  # As far as the first byte of the member's value.
    callees: tuple[Config, ...]


class Routes:
    """They lead from the *hub* and back: the state after any member, where the object may close."""

    def __init__(self, arcs: Arcs, hub: int) -> None:
        self.hub, required = hub, arcs.bounds_of(hub).required
        self.starts = starts = {hub: Completion(0, b"")}  # To each state between members.
        found: dict[int, list[Route]] = {}
        self._n_in_turn = 0
        may_close = any(op == layout.ALL_SEEN for a in arcs.of(hub) for op, _, _ in a.actions[:1])
        for state in (pending := [hub] * may_close):
            for arc in arcs.of(state):
                ops = [op for op, _, _ in arc.actions]
                turns = [b for op, _, b in arc.actions if op == layout.ANY_UNSEEN]
                self._n_in_turn = max([self._n_in_turn, *turns])
                n_own = ops.index(layout.CALL) if layout.CALL in ops else len(ops)
                changes = [(op, a) for op, a, _ in arc.actions[:n_own] if not is_test(op)]
                step = Completion(arc.cost, bytes([arc.byte]))
                if not changes and n_own == len(ops) and arc.target not in starts:
                    starts[arc.target] = chain(starts[state], step)
                    pending.append(arc.target)
                elif len(changes) == 1 and changes[0][0] == layout.MARK:
                    bit, start = 1 << changes[0][1], chain(starts[state], step)
                    configs = after(arcs, Config(state), arc._replace(actions=arc.actions[n_own:]))
                    if bit & required and configs and configs[0].state == hub:
                        estimate = start.cost + least_of(arcs, configs[1:])
                        found.setdefault(bit, []).append(Route(estimate, start, configs[:0:-1]))
        # By a member's bit; the most promising route comes first.
        self.to = {bit: sorted(found[bit], key=lambda route: route[0]) for bit in sorted(found)}

    def member_ahead(self, config: Config) -> int:
        """Return the bit of a missing member on whose route the config lies; 0 if there is none."""
        if start := self.starts.get(config.state):
            for bit, (route, *_) in self.to.items():
                is_due = bit & ~config.marked & (config.marked << 1 | 1 | -1 << self._n_in_turn)
                if is_due and route.start.text[:-1].startswith(start.text):
                    return bit
        return 0
