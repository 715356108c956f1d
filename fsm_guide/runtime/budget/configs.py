"""Threads and texts as the planner holds them. `kernels/step.py` is the twin of `after`."""

from collections.abc import Container
from typing import NamedTuple

from fsm_guide.runtime.budget.arcs import Arc, Arcs, bits_of
from fsm_guide.runtime.kernels import records
from fsm_guide.runtime.kernels.distances import FAR, MAX_COMPLETION
from fsm_guide.runtime.kernels.step import hash_on
from fsm_guide.tables import layout


class Config(NamedTuple):
    """A *configuration*: a thread without its frames."""

    state: int
    count: int = 0  # type: ignore[assignment]
    marked: int = 0
    key_hash: int = 0
    used_keys: frozenset[int] = frozenset()


class Completion(NamedTuple):
    cost: int
    text: bytes


NO_COMPLETION = Completion(FAR, b"")


def lists_below(words: memoryview, first: int, known: Container[int]) -> dict[int, list[int]]:
    """Return the records of a list of threads or frames, and of its callers' that are not known."""
    found: dict[int, list[int]] = {}
    for head in (pending := [first]):
        if head not in known and head not in found:
            found[record := head] = listed = []
            while record:
                listed.append(record)
                pending.append(words[record + records.CALLERS])
                record = words[record + records.NEXT]
    return found


def config_at(
    code: memoryview, words: memoryview, record: int, is_thread: bool, with_hashes: bool
) -> Config:
    """Read a thread or a frame from an arena."""
    state, count, seen = words[record : record + records.CALLERS]
    used_keys, cell = [], words[seen + records.HASHES] if seen and with_hashes else 0
    while cell:
        used_keys.append(words[cell + records.VALUE])
        cell = words[cell + records.NEXT_CELL]
    in_key = with_hashes and is_thread and layout.has_flag(code, state, layout.HASHED)
    key_hash = words[record + records.KEY_HASH] if in_key else 0
    marked = seen and bits_of(words, seen + records.SET_WORDS, words[seen + records.N_SET_WORDS])
    return Config(state, count, marked, key_hash, frozenset(used_keys))


def with_new_hash(config: Config, arc: Arc) -> Arc:
    """Choose an arc's byte so that, if possible, the key or item is then unlike the used ones."""
    for byte in arc.spares:
        if hash_on(config.key_hash, byte) not in config.used_keys:
            return arc._replace(byte=byte)
    return arc._replace(byte=arc.spares[len(config.used_keys) % len(arc.spares)])


def chain(*completions: Completion) -> Completion:
    """Return one completion after the other."""
    cost, texts = sum([each.cost for each in completions]), [each.text for each in completions]
    is_lost = cost >= FAR or sum(map(len, texts)) > MAX_COMPLETION
    return NO_COMPLETION if is_lost else Completion(cost, b"".join(texts))


def after(arcs: Arcs, config: Config, arc: Arc) -> tuple[Config, ...] | None:
    """Return the thread after an arc, with the frames that it made, outermost first."""
    code, bounds_of = arcs.code, arcs.bounds_of
    _, count, marked, key_hash, used_keys = config
    frames: tuple[Config, ...] = ()
    for op, a, b in arc.actions:
        if op == layout.CALL:
            frames += (Config(a, bounds_of(a).clip(count), marked, 0, used_keys),)
            count, marked, key_hash, used_keys = 0, 0, 0, frozenset()
        elif op == layout.TALLY:
            count += 1
        elif op == layout.MARK:
            marked |= 1 << a
        elif op == layout.SETTLE:
            marked = arcs.settle(a, marked)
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
    flags, targets = code[arc.source + layout.FLAGS], code[arc.target + layout.FLAGS]
    count += bool(flags & layout.BOUNDARY and targets & layout.COUNTED)
    if targets & layout.LIMITED and count > code[arc.target + layout.LIMIT]:
        return None
    key_hash = hash_on(key_hash, arc.byte) if flags & layout.HASHED else 0
    count = bounds_of(arc.target).clip(count)
    return *frames, Config(arc.target, count, marked, key_hash, used_keys)


def least_of(arcs: Arcs, configs: tuple[Config, ...]) -> int:
    """Return what their completions would cost together, if every test passed."""
    return sum([arcs.least_of(config.state) for config in configs])
