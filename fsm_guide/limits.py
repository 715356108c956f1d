"""Bounds on the work that one compile may do."""

import time
from dataclasses import dataclass, fields

from fsm_guide.errors import LimitError, UsageError

_EFFORT_PER_SECOND = 70_000_000
_LARGE, _MOST_SCALE = 40_000, 4  # The states from which masks get more effort, and how much more.


@dataclass(frozen=True, slots=True)
class Limits:
    """Adjustable limits. None changes what an index accepts."""

    max_input_bytes: int = 16 * 2**20  # The constraint's source text.
    max_depth: int = 128  # Nesting of schemas, regex groups and grammar expressions.
    max_states: int = 1_000_000  # States of any one automaton, finished or intermediate.
    max_memory: int = 512 * 2**20  # Bytes of any one table.
    max_seconds: float = 8.0  # Processor time of the compiling thread.
    # The part of that time that masks may take, counted and not timed. Further states are lazy.
    max_mask_share: float = 0.15

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
                raise UsageError(f"{field.name} is {value!r}, but must be a positive number")


class Quota:
    """What is left of the limits during one compile."""

    def __init__(self, limits: Limits | None = None) -> None:
        self.limits = limits or DEFAULT_LIMITS
        self._start = time.thread_time()
        self._earliest_end = time.monotonic() + self.limits.max_seconds

    def under(self, limits: Limits) -> "Quota":
        """Return a quota with other limits, whose time has run as long as this one's."""
        other = Quota.__new__(Quota)
        other.limits, other._start, other._earliest_end = limits, self._start, self._earliest_end
        return other

    def exceeded(self, limit: str, what: str, pointer: str | None = None) -> LimitError:
        """Return the error for passing `limit`, a field of `Limits`, while building `what`."""
        return LimitError(
            f"{what} passes the limit {limit}={getattr(self.limits, limit)}. Simplify the "
            f"constraint, or compile with limits=Limits({limit}=...).",
            pointer,
        )

    def check_time(self, what: str, pointer: str | None = None) -> None:
        """Raise `LimitError` once the time is spent."""
        if time.monotonic() < self._earliest_end:  # This clock is ten times quicker to read.
            return
        if time.thread_time() - self._start > self.limits.max_seconds:
            raise self.exceeded("max_seconds", what, pointer)


def mask_effort(limits: Limits | None, n_states: int = 0) -> int:
    """Return the effort that the masks of one index may take. A large automaton gets more."""
    limits, scale = limits or DEFAULT_LIMITS, min(max(n_states / _LARGE, 1), _MOST_SCALE)
    return int(min(limits.max_seconds * limits.max_mask_share * scale * _EFFORT_PER_SECOND, 2**62))


def check_limits(limits: object) -> None:
    """Raise `UsageError` unless a `limits` argument is None or a `Limits`."""
    if limits is not None and not isinstance(limits, Limits):
        raise UsageError(f"limits is a {type(limits).__name__}, but must be a Limits")


DEFAULT_LIMITS = Limits()
