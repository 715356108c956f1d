"""The index of a regular constraint, seen as a finite-state machine over tokens."""

from bisect import bisect_right
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from fsm_guide._util.arguments import whole_number
from fsm_guide.errors import UsageError
from fsm_guide.runtime.guide import Guide, arena_of
from fsm_guide.runtime.kernels import records
from fsm_guide.tables import layout
from fsm_guide.tables.program import Compiled, program_of

# A guide's threads without their count: each one's state, and the state that it returns to or 0.
# A regular constraint calls only loops, which call nothing, and its threads in loops count alike.
_Subset = frozenset[tuple[int, int]]


class TokenFsm:
    """States are numbered from 0, which is the start. The last is the state after EOS.

    Tokens are bytes, so some states lie inside a character. Where a register counts a repeat,
    there is a state for each count.
    """

    start = 0

    def __init__(self, index: Compiled) -> None:
        self._index = index
        code = program_of(index).code.tolist()
        self._subsets = [*_subsets_of(code), frozenset()]
        self._sizes = {subset: max(_counts_of(code, subset)) for subset in self._subsets}
        self._firsts = [0, *accumulate(self._sizes.values())]  # [subset] -> its first state
        self._numbers = dict(zip(self._subsets, self._firsts, strict=False))

    @property
    def states(self) -> range:
        return range(self._firsts[-1])

    def is_accepting(self, state: int) -> bool:
        """Return whether EOS is allowed in `state`."""
        return self._guide_in(state).is_accepting

    def allowed_tokens(self, state: int) -> NDArray[np.intp]:
        """Return the ids that are allowed in `state`, in ascending order."""
        return self._guide_in(state).allowed_tokens()

    def next_state(self, state: int, token_id: int) -> int | None:
        """Return the state after a token; None if it is not allowed."""
        guide = self._guide_in(state)
        status = guide._try(token_id)
        if status == records.OUT_OF_RANGE:
            guide._refuse(token_id, status)
        if status:
            return None
        words, thread, subset, count = arena_of(guide).data, guide._now(records.THREADS), set(), 1
        while thread:
            frame = words[thread + records.CALLERS]
            subset.add((words[thread + records.STATE], frame and words[frame + records.STATE]))
            thread, count = words[thread + records.NEXT], max(count, words[thread + records.COUNT])
        reached = frozenset(subset)
        return self._numbers[reached] + min(count, self._sizes[reached]) - 1

    def _guide_in(self, state: int) -> Guide:
        if whole_number(state, "state") not in self.states:
            raise UsageError(f"state is {state}, but must lie in {self.states}")
        number, guide = bisect_right(self._firsts, state) - 1, Guide(self._index)
        subset, count = (
            sorted(self._subsets[number], key=lambda pair: pair[1]),
            state - self._firsts[number] + 1,
        )
        guide._start_in(subset[0][0] if subset else 0)  # Only a thread in no loop can accept.
        if any(resume for _, resume in subset):
            _set_threads(guide, subset, count)
        return guide


def _set_threads(guide: Guide, subset: list[tuple[int, int]], count: int) -> None:
    arena, threads = arena_of(guide), 0
    for state, resume in subset:
        frame = resume and records.new_frame(arena, resume, 0, 0, 0)
        thread = records.new_thread(arena, state, count if resume else 0, 0, frame)
        arena[thread + records.NEXT], threads = threads, thread
    now = arena[records.CURRENT]
    arena[now + records.THREADS] = threads
    arena[now + records.ACCEPTING] *= not subset[0][1]


def _subsets_of(code: list[int]) -> list[_Subset]:
    """Return every subset that a guide can be in, the start first."""
    if code[layout.ACTIONS_AT] == code[layout.BITSETS_AT]:
        return [frozenset({(state, 0)}) for state in layout.states_of(code)]
    subsets = [frozenset({(code[layout.START], 0)})]
    known = {*subsets, frozenset()}
    for subset in subsets:
        counts = _counts_of(code, subset)
        for after in [_after(code, subset, count, byte) for count in counts for byte in range(256)]:
            if after not in known:
                known.add(after)
                subsets.append(after)
    return subsets


def _counts_of(code: list[int], subset: _Subset) -> list[int]:
    """Return the counts from which the subset's threads act differently, the highest included."""
    counts = {1}
    for state, _ in subset:
        if layout.has_flag(code, state, layout.COUNTED):
            actions = range(code[layout.ACTIONS_AT], code[layout.BITSETS_AT], layout.ACTION_SIZE)
            minimums = {code[at + layout.A] for at in actions if code[at] == layout.COUNT_IN}
            if layout.has_flag(code, state, layout.LIMITED):
                limit = code[state + layout.LIMIT]
                minimums = {limit, *(least for least in minimums if least < limit)}
            counts |= minimums
    return sorted(counts)


def _after(code: list[int], subset: _Subset, old_count: int, byte: int) -> _Subset:
    found, pending = set(), [(state, 0, resume, old_count) for state, resume in subset]
    for state, action, resume, count in pending:
        entry = action or layout.entry_of(code, state, byte)
        if entry < 0:
            op, operand, _, target, other = code[-entry : layout.ACTION_SIZE - entry]
            pending += [(state, other, resume, count)] * bool(other)
            if op == layout.CALL:
                pending.append((target, 0, operand, 0))
            elif op != layout.NEVER and (op != layout.COUNT_IN or operand <= count):
                pending.append((target, 0, resume, count))
        elif entry:
            count += layout.has_flag(code, state, layout.BOUNDARY)
            if layout.has_flag(code, entry, layout.LIMITED) and count > code[entry + layout.LIMIT]:
                continue
            if resume and layout.has_flag(code, entry, layout.EXIT):
                found.add((resume, 0))
            if not (resume and layout.has_flag(code, entry, layout.CLOSED)):
                found.add((entry, resume))
    return frozenset(found)
