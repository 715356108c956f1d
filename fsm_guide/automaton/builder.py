"""Collects the states and edges of an automaton, for `link` to turn into code."""

import struct
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from fsm_guide.automaton.encode import Fragment
from fsm_guide.automaton.kernels.facts import CLONE, LEXICAL
from fsm_guide.limits import Quota
from fsm_guide.native import Int32s
from fsm_guide.tables.layout import EXIT, JUMP

_LISTS = (
    *("states", "edges", "links", "overlays", "texts", "clones"),
    *("fragments", "edge_blocks", "state_blocks", "shared"),
)


@dataclass(slots=True)
class SharedModule:
    """States from `first` on that `recipe` makes, alike in every automaton with this `key`.

    One may hold others. It then comes before them in `Builder.shared`.
    """

    key: Hashable
    modules: slice  # Their numbers.
    first: int
    recipe: Callable[["Builder"], int]  # Returns the state to call.


class Builder:
    """An automaton under construction. States are numbered from 1; 0 is the dead state.

    A state takes a byte by its own edge if it has one, else as its `fallback` does; its links
    apply in addition. Whoever builds must leave no dead ends, and no cycle of fallbacks and
    links other than through a CALL. A call consumes at least one byte: where the callee
    matches the empty text, add a jump past the call as well.
    """

    def __init__(self, quota: Quota, position: tuple[int, int, int] = (1, 0, 0)) -> None:
        """With another builder's `position`, collect what is to `extend` that one."""
        self.quota = quota
        self.n_states, self.n_modules, n_words = position
        self.states: list[int] = []  # state, module, flags, limit, fallback
        self.edges: list[int] = []  # source, first byte, last byte, target
        self.links: list[int] = []  # source, op, a, b, target
        self.overlays: list[int] = []  # first state, module, base, target, length
        self.texts: list[bytes] = []  # One for each overlay.
        self.clones: list[int] = []  # state, original
        self.bitsets = [0] * n_words
        self.key_lists = [-1] * self.n_modules  # [module] -> where its list is in `bitsets`, or -1
        self.fragments: list[int] = []  # first state, module, flags, limit, states, edges
        self.edge_blocks: list[Int32s] = []  # One for each fragment, with its own numbers.
        self.state_blocks: list[Int32s] = []  # As `states`, for fragments whose states differ.
        self.shared: list[SharedModule] = []

    @property
    def position(self) -> tuple[int, int, int]:
        return self.n_states, self.n_modules, len(self.bitsets)

    def extend(self, other: "Builder") -> None:
        """Add what `other` has collected. It must have begun at this builder's position."""
        self.bitsets += other.bitsets[len(self.bitsets) :]
        self.key_lists += other.key_lists[self.n_modules :]
        self.n_states, self.n_modules = other.n_states, other.n_modules
        for name in _LISTS:
            getattr(self, name).extend(getattr(other, name))

    def module(self) -> int:
        """Open a group of states that end in the same callers."""
        self.check_limits()
        self.n_modules += 1
        self.key_lists.append(-1)
        return self.n_modules - 1

    def check_limits(self) -> None:
        if self.n_states > self.quota.limits.max_states:
            raise self.quota.exceeded("max_states", "The byte automaton")
        self.quota.check_time("Building the byte automaton")

    def state(self, module: int, flags: int = 0, limit: int = 0, fallback: int = 0) -> int:
        state = self.n_states
        self.n_states = state + 1
        self.states += (state, module, flags, limit, fallback)
        return state

    def clone(self, module: int, original: int) -> int:
        """Return a new state that is to take the texts of the callee `original`, up to its exit."""
        self.clones += (self.n_states, original)
        return self.state(module, CLONE)

    def edge(self, source: int, first: int, last: int, target: int) -> None:
        """Consume the bytes `first..last`; a target of `-state` lets that state take them."""
        self.edges += (source, first, last, target)

    def link(self, source: int, op: int, target: int, a: int = 0, b: int = 0) -> None:
        """Let `target` take the next byte too, after the action `op`."""
        self.links += (source, op, a, b, target)

    def action(self, module: int, op: int, target: int, a: int = 0, b: int = 0) -> int:
        """Return a new state whose only way on is one link."""
        state = self.state(module)
        self.links += (state, op, a, b, target)
        return state

    def either(self, module: int, alternatives: Iterable[int]) -> int:
        """Return a state that goes on as each of the live `alternatives`; 0 if there is none."""
        live = [state for state in alternatives if state]
        if len(live) < 2:
            return live[0] if live else 0
        state = self.state(module)
        for alternative in live:
            self.link(state, JUMP, alternative)
        return state

    def text(self, module: int, text: bytes, target: int, base: int = 0) -> int:
        """Return a state that behaves as `base`, except that `text` leads to `target`.

        Laying texts over each other builds a trie whose earlier versions stay usable. Where
        one text is a prefix of another, lay the shorter first. `base` must take the text's
        bytes, all but the last, without an action. `target` is as for `edge`.
        """
        if not text:
            return target
        state = self.n_states
        self.n_states = state + len(text)
        self.overlays += (state, module, base, target, len(text))
        self.texts.append(text)
        return state

    def choice(self, module: int, texts: Iterable[bytes]) -> int:
        """Return the entry of a module that matches exactly one of `texts`."""
        end = self.state(module, EXIT)
        entry = 0
        for text in sorted(dict.fromkeys(texts), key=len):
            entry = self.text(module, text, end, entry)
        return entry

    def bitset(self, members: int) -> int:
        """Store the non-empty set whose members are the bits of `members`, for an action."""
        start = len(self.bitsets)
        if members < 2**31:
            self.bitsets += (0, 1, members)
            return start
        skipped = ((members & -members).bit_length() - 1) >> 5
        n_words = ((members.bit_length() + 31) >> 5) - skipped
        data = (members >> (32 * skipped)).to_bytes(4 * n_words, "little")
        self.bitsets += (skipped, n_words, *struct.unpack(f"<{n_words}i", data))
        return start

    def key_list(self, module: int, texts: Iterable[tuple[int, bytes]]) -> None:
        """Store an object's texts, each with its member, as `tables/layout.py` describes them."""
        words = self.bitsets
        self.key_lists[module] = start = len(words)
        words += (0, 0)
        for member, text in texts:
            words += (member, len(text), *text)
        words[start + 1] = len(words) - start - 2

    def fragment(
        self, module: int, fragment: Fragment, flags: Int32s | int = 0, limit: Int32s | int = 0
    ) -> int:
        """Copy `fragment` in, and return what to add to its state numbers."""
        first, n = self.n_states, fragment.n_states
        self.n_states = first + n
        if isinstance(flags, int) and isinstance(limit, int):
            self.fragments += (first, module, flags | LEXICAL, limit, n, len(fragment.edges))
        else:
            self.fragments += (first, 0, 0, 0, 0, len(fragment.edges))
            block = np.zeros((n, 5), np.int32)
            block[:, 0], block[:, 1] = np.arange(first, first + n), module
            block[:, 2], block[:, 3] = flags | LEXICAL, limit
            self.state_blocks.append(block)
        self.edge_blocks.append(fragment.edges)
        return first - 1

    def language(self, module: int, fragment: Fragment, limit: int = 0) -> int:
        """Return the entry of a module that matches what `fragment` accepts."""
        shift = self.fragment(module, fragment, 0, limit)
        for state in fragment.accepting.tolist():
            self.states += (state + shift, module, EXIT | LEXICAL, limit, 0)
        return shift + 1
