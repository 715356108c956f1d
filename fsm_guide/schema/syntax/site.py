"""What a syntax tells the builder about one array or object."""

import abc
from collections.abc import Sequence

from fsm_guide.automaton.builder import Builder
from fsm_guide.schema.form import ArrayRule, Node, ObjectRule, Scalar
from fsm_guide.tables.layout import COUNT_IN, NEW_ITEM, UNBOUNDED

Test = tuple[int, int, int]  # An action's op and operands.


def count_in(least: int, most: int) -> list[Test]:
    """Return the test, if one is needed, of whether the count lies in a range that is not empty."""
    if least <= 0 and most >= UNBOUNDED:
        return []
    return [(COUNT_IN, min(max(least, 0), UNBOUNDED), min(most, UNBOUNDED))]


class Site(abc.ABC):
    """The module of one container. A method that takes a state `then` returns the state before."""

    closer: int  # Takes the closing text, and ends the module.
    stops: Sequence[bytes]  # The bytes that can come right after a key.
    punctuation: tuple[bytes, bytes, bytes]  # Without blanks: a comma, the closer, a key's end.
    may_run_out = False  # Whether an extra key can be the last one possible; see `extra_keys`.

    def __init__(self, builder: Builder, module: int) -> None:
        self.builder, self.module = builder, module
        self._ending = 0

    def act(self, op: int, then: int, a: int = 0, b: int = 0) -> int:
        return then and self.builder.action(self.module, op, then, a, b)

    def either(self, *states: int) -> int:
        return self.builder.either(self.module, states)

    def tested(self, tests: Sequence[Test], then: int) -> int:
        for op, a, b in reversed(tests):
            then = self.act(op, then, a, b)
        return then

    def close_if(self, tests: Sequence[Test], is_tracked: bool = False) -> None:
        """Say when the container may close after a member: if tracked, only after a new one."""
        closer = self.act(NEW_ITEM, self.closer) if is_tracked else self.closer
        self._ending = self.tested(tests, self.before_closer(closer))

    def list_keys(self, keys: Sequence[tuple[int, bytes]]) -> None:
        """Tell drafts which keys to expect, in which order. Each comes with its member, or -1."""
        comma, closer, end = self.punctuation
        texts = [(-1, comma), (-1, closer), *[(member, key + end) for member, key in keys]]
        self.builder.key_list(self.module, texts)

    def after_member(self, may_close: bool = True) -> int:
        """Return a new state to follow a member. Link it to the commas that may come."""
        return self.builder.state(self.module, 0, 0, self._ending if may_close else 0)

    @abc.abstractmethod
    def opener(self, first: int, may_be_empty: bool) -> int:
        """Take the opening text, and then what `first` takes, unless that is 0."""

    @abc.abstractmethod
    def comma(self, then: int) -> int:
        """Take what stands between a member and the next item or key."""

    @abc.abstractmethod
    def before_closer(self, then: int) -> int:
        """Take the whitespace after the last member."""

    @abc.abstractmethod
    def value(self, node: Node, then: int, name: str = "") -> int:
        """Take an item, or the value of the key `name`."""

    @abc.abstractmethod
    def key(self, name: str) -> bytes:
        """Return a declared key as it is written, up to one of the `stops`."""

    def colon(self, then: int) -> int:
        """Take what stands between a key and its value, unless `value` takes it."""
        return then

    @abc.abstractmethod
    def extra_keys(
        self, rule: ObjectRule, values: Sequence[int], n_needed: int, last: int
    ) -> tuple[int, int]:
        """Return two states that take a new extra key, and go on as its class's state in `values`.

        One of them is 0. The first takes the declared keys too, so these have to be laid over it;
        the second takes none. `n_needed` keys must come beside the required ones. If the site
        `may_run_out`, a key after which no other is possible marks the member `last`.
        """

    def writable(self, rule: ObjectRule) -> ObjectRule:
        """Return the rule without the keys that this syntax cannot write."""
        return rule

    def literal(self, value: Scalar) -> bytes:
        """Return an item's whole text, or b"" if it may be written in several ways."""
        return b""

    def can_track(self, rule: ArrayRule) -> bool:
        """Return whether the items look so much like JSON that a guide can remember them."""
        return True

    def distinct_value(self, rule: ArrayRule, node: Node, then: int) -> int:
        """Like `value`, for an item of a unique array that a guide cannot track."""
        raise NotImplementedError
