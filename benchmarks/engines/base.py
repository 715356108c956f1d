"""What the harness asks of an engine."""

import abc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.cases import Kind
from benchmarks.token_table import TokenTable

Bitmask = NDArray[np.int32]  # [row, word]


class RefusedError(Exception):
    """The engine cannot take this constraint."""


@dataclass(frozen=True)
class Settings:
    """Options that only some engines have."""

    key_order: str = "required"
    cache: str | None = None  # A folder of compiled indexes.


class Matcher(NamedTuple):
    """One sequence. To keep our own Python out of a step, these are bound methods or partials."""

    fill: Callable[[], object]  # Writes the next mask into row 0 of the bitmask.
    advance: Callable[[int], object]  # Only ever given a token that the mask allows.
    is_accepting: Callable[[], bool] | None = None  # For masks that have no EOS bit.


class Engine(abc.ABC):
    """Its constructor does the work that is needed once per vocabulary."""

    refusals: ClassVar[tuple[type[Exception], ...]] = ()  # Any other exception is a crash.
    shares_tables: ClassVar[bool] = True  # If so, it is warmed up on every string format.

    def __init__(self, table: TokenTable, settings: Settings) -> None:
        self.table = table
        self.settings = settings

    @abc.abstractmethod
    def compile(self, kind: Kind, source: str) -> Any:
        """Return the compiled form of a constraint, or raise one of `refusals`."""

    @abc.abstractmethod
    def start(self, compiled: Any, bitmask: Bitmask) -> Matcher:
        """Begin a sequence. The one that was begun before it is over."""

    def nbytes(self, compiled: Any) -> int | None:
        """Return the size of the index, if the engine has one."""
        return None

    def shared_nbytes(self) -> int | None:
        """Return the size of the tables that all indexes share, if the engine can tell."""
        return None

    def release_memory(self) -> None:  # noqa: B027
        """Make the engine's own allocator, if it has one, give freed memory back."""

    def start_batch(self, compiled: Any, bitmask: Bitmask) -> Callable[[list[int]], object] | None:
        """Begin a sequence per row. Return a call that fills all rows and takes their tokens."""
        return None

    def mask_applier(self) -> Callable[[Any, Any], object] | None:
        """Return the call that applies a torch bitmask to torch logits, in place."""
        return None
