"""What building an array or an object needs from the builder of values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fsm_guide.automaton.builder import Builder
from fsm_guide.schema.form import Node
from fsm_guide.schema.json.whitespace import Whitespace
from fsm_guide.tables.layout import COUNT_IN, EXIT, NEW_ITEM, UNBOUNDED


@dataclass(slots=True)
class Site:
    """The module of one container, whose `entry` is still without its opening bracket."""

    builder: Builder
    whitespace: Whitespace
    value: Callable[[int, Node, int, int], int]  # (module, node, resume state, depth) -> state
    memo: dict[Any, int]  # Modules that containers share.
    module: int
    entry: int
    depth: int
    has_unique_items: bool = False

    def item(self, node: Node, then: int) -> int:
        return self.value(self.module, node, then, self.depth + 1)

    def byte(self, byte: int, then: int, fallback: int = 0) -> int:
        state = self.builder.state(self.module, 0, 0, fallback)
        self.builder.edges += (state, byte, byte, then)
        return state

    def act(self, op: int, then: int, a: int = 0, b: int = 0) -> int:
        return self.builder.action(self.module, op, then, a, b)

    def if_count(self, least: int, most: int, then: int) -> int:
        """Return a state that goes on as `then` if the count is in range; 0 if it never is."""
        if not then or most < max(least, 0):
            return 0
        if least <= 0 and most >= UNBOUNDED:
            return then
        return self.act(COUNT_IN, then, min(max(least, 0), UNBOUNDED), min(most, UNBOUNDED))

    def closer(self, byte: int) -> int:
        return self.byte(byte, self.builder.state(self.module, EXIT))

    def comma(self, then: int) -> int:
        gap = self.whitespace.after_comma(self.module, self.depth, then)
        return self._after_item(self.byte(44, gap))

    def before_closer(self, closer: int) -> int:
        return self.whitespace.before_closer(self.module, self.depth, self._after_item(closer))

    def _after_item(self, delimiter: int) -> int:
        return self.act(NEW_ITEM, delimiter) if self.has_unique_items else delimiter

    def open(self, byte: int, first: int, closer: int) -> None:
        inside = self.whitespace.after_opener(self.module, self.depth, first, closer)
        self.builder.edge(self.entry, byte, byte, inside)
