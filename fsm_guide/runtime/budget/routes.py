"""The ways to an object's required members, where keys may come in any order.

A search would try the keys anew for each set of those that are missing. But such a member is on
offer until it is marked, so no test on the way to it can fail, and one route serves every set.
"""

from typing import NamedTuple

from fsm_guide.runtime.budget.moves import Moves
from fsm_guide.runtime.budget.places import Ending, Place, after, chain, least_of
from fsm_guide.runtime.kernels.moves import is_test
from fsm_guide.tables import layout


class Route(NamedTuple):
    estimate: int
    start: Ending  # As far as the first byte of the member's value.
    callees: tuple[Place, ...]


class Routes:
    """They lead from the *hub* and back: the state after any member, where the object may close."""

    def __init__(self, moves: Moves, hub: int) -> None:
        self.hub, required = hub, moves.bounds_of(hub).required
        self.starts = starts = {hub: Ending(0, b"")}  # What leads to each state between members.
        found: dict[int, list[Route]] = {}
        self._n_in_turn = 0
        may_close = any(op == layout.ALL_SEEN for m in moves.of(hub) for op, _, _ in m.actions[:1])
        for state in (pending := [hub] * may_close):
            for move in moves.of(state):
                ops = [op for op, _, _ in move.actions]
                turns = [b for op, _, b in move.actions if op == layout.ANY_UNSEEN]
                self._n_in_turn = max([self._n_in_turn, *turns])
                n_own = ops.index(layout.CALL) if layout.CALL in ops else len(ops)
                changes = [(op, a) for op, a, _ in move.actions[:n_own] if not is_test(op)]
                step = Ending(move.cost, bytes([move.byte]))
                if not changes and n_own == len(ops) and move.target not in starts:
                    starts[move.target] = chain(starts[state], step)
                    pending.append(move.target)
                elif len(changes) == 1 and changes[0][0] == layout.MARK:
                    bit, start = 1 << changes[0][1], chain(starts[state], step)
                    places = after(moves, Place(state), move._replace(actions=move.actions[n_own:]))
                    if bit & required and places and places[0].state == hub:
                        route = Route(
                            start.cost + least_of(moves, places[1:]), start, places[:0:-1]
                        )
                        found.setdefault(bit, []).append(route)
        # By a member's bit; the most promising route comes first.
        self.to = {bit: sorted(found[bit], key=lambda route: route[0]) for bit in sorted(found)}

    def member_ahead(self, place: Place) -> int:
        """Return the bit of a missing member on whose route the place lies; 0 if there is none."""
        if start := self.starts.get(place.state):
            for bit, (route, *_) in self.to.items():
                is_due = bit & ~place.marked & (place.marked << 1 | 1 | -1 << self._n_in_turn)
                if is_due and route.start.text[:-1].startswith(start.text):
                    return bit
        return 0
