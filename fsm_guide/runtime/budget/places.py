"""Threads and texts as the planner holds them. `kernels/step.py` is the twin of `after`."""

from typing import NamedTuple

from fsm_guide.runtime.budget.moves import Move, Moves
from fsm_guide.runtime.kernels.distances import FAR, MAX_ENDING
from fsm_guide.runtime.kernels.step import hash_on
from fsm_guide.tables import layout


class Place(NamedTuple):
    """A thread without its frames."""

    state: int
    count: int = 0  # type: ignore[assignment]
    marked: int = 0
    key_hash: int = 0
    used_keys: frozenset[int] = frozenset()


class Ending(NamedTuple):
    cost: int
    text: bytes


NO_ENDING = Ending(FAR, b"")


def chain(*endings: Ending) -> Ending:
    """Return one ending after the other."""
    cost, texts = sum([each.cost for each in endings]), [each.text for each in endings]
    is_lost = cost >= FAR or sum(map(len, texts)) > MAX_ENDING
    return NO_ENDING if is_lost else Ending(cost, b"".join(texts))


def after(moves: Moves, place: Place, move: Move) -> tuple[Place, ...] | None:
    """Return the thread after a move, with the frames that it made, outermost first."""
    code, bounds_of = moves.code, moves.bounds_of
    _, count, marked, key_hash, used_keys = place
    frames: tuple[Place, ...] = ()
    for op, a, b in move.actions:
        if op == layout.CALL:
            frames += (Place(a, bounds_of(a).clip(count), marked, 0, used_keys),)
            count, marked, key_hash, used_keys = 0, 0, 0, frozenset()
        elif op == layout.TALLY:
            count += 1
        elif op == layout.MARK:
            marked |= 1 << a
        elif op == layout.SETTLE:
            marked = moves.group(a).settle(marked, b)
        elif op == layout.FRESH_KEY and key_hash not in used_keys:
            used_keys |= {key_hash}
        elif op == layout.ANY_UNSEEN and not a & ~marked & (marked << 1 | 1 | -1 << b):
            return None
        elif not (
            a <= count <= b
            if op == layout.COUNT_IN
            else op != layout.FRESH_KEY and bool(a & ~marked) == (op == layout.ANY_UNSEEN)
        ):
            return None
    flags, targets = code[move.source + layout.FLAGS], code[move.target + layout.FLAGS]
    count += bool(flags & layout.BOUNDARY and targets & layout.COUNTED)
    if targets & layout.METERED and count > code[move.target + layout.ROOM]:
        return None
    key_hash = hash_on(key_hash, move.byte) if flags & layout.HASHED else 0
    count = bounds_of(move.target).clip(count)
    return *frames, Place(move.target, count, marked, key_hash, used_keys)


def least_of(moves: Moves, places: tuple[Place, ...]) -> int:
    """Return what their endings would cost together, if every test passed."""
    return sum([moves.least_of(place.state) for place in places])
