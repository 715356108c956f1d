"""From a syntax tree to an automaton: Thompson's construction, and assertions.

An assertion is first read as a marker, a symbol of no width. Its context is compiled on its own,
with another marker for `Position.HERE`. The texts in which the marker stands at a place that the
context rules out are then removed, and the marker is erased.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fsm_guide.errors import LimitError
from fsm_guide.limits import Quota
from fsm_guide.native import Int32s, packed
from fsm_guide.regex.algebra import class_sets, edges_of, reduce
from fsm_guide.regex.charset import EVERYTHING, CharSet, partition
from fsm_guide.regex.dfa import DEAD, START, CharDfa
from fsm_guide.regex.kernels.subsets import AT_END, AT_START, FINAL, FREE
from fsm_guide.regex.minimise import Table, minimise, to_dfa
from fsm_guide.regex.subsets import Nfa, determinise
from fsm_guide.regex.tree import (
    EMPTY,
    Assertion,
    Automaton,
    Chars,
    Concat,
    Either,
    Marker,
    Node,
    Position,
    Repeat,
    concat,
)

_WHAT = "The pattern's automaton"
_ENTRY, _EXIT = 0, 1
_NO_MEMBERS = np.empty((0, 0), np.bool_)
_REJECTS, _ACCEPTS, _LIVES = 1, 2, 4  # Flags, while a marker's places are checked.


def tree_to_dfa(tree: Node, quota: Quota, *, search: bool = False) -> CharDfa:
    """Return the automaton of the texts that `tree` matches: whole, or with `search` anywhere."""
    try:
        return to_dfa(*_Translation(quota).run(tree, search))
    except RecursionError:
        raise too_deep() from None


def marked_table(tree: Node, quota: Quota) -> tuple[CharDfa, Table, dict[Any, int]]:
    """Translate a tree that holds `Marker`s, and no assertion.

    Return its edges over characters alone, its whole table, and each marker's symbol there.
    """
    translation = _Translation(quota)
    starts, classes, table = translation.run(tree, False)
    chars = Table(table.targets[:, : translation.n_chars], table.accepting)
    return to_dfa(starts, classes, chars), table, translation.markers


def over_leaves(tree: Node, quota: Quota) -> tuple[list[CharSet], Nfa]:
    """Return the distinct leaves of a tree without assertions, and Thompson's automaton.

    A label is a leaf's place in that list, and is left to the caller to give its `members`.
    """
    labels: dict[Any, int] = {}
    graph = _Graph(labels, tree, False, quota)
    return list(labels), graph.nfa(_NO_MEMBERS, 0)


def too_deep() -> LimitError:
    """Return the error for a tree that is deeper than Python's stack."""
    return LimitError(
        "The pattern is nested too deeply for Python's recursion limit. Remove needless groups."
    )


class _Graph:
    """Thompson's automaton for one tree. Labels are numbered across all of a pattern's graphs."""

    def __init__(
        self, labels: dict[CharSet | Node, int], tree: Node, search: bool, quota: Quota
    ) -> None:
        self.labels = labels
        self.quota = quota
        self.search = search
        self.edges: list[int] = []  # Flat triples of source, label and target.
        self.n_states = 2
        self.assertions: dict[Assertion, None] = {}
        # Per counted repeat, inner ones first: its first state, a copy's states, the copies.
        self.repeats: list[tuple[int, int, int]] = []
        if search:
            tree = _loosen(_loosen(tree, 0), -1)
            anything = labels.setdefault(EVERYTHING, len(labels))
            self.edges += (_EXIT, anything, _EXIT)
            if not (isinstance(tree, Concat) and tree.parts[:1] == (Position.START,)):
                self.edges += (_ENTRY, anything, _ENTRY)
        self._add(tree, _ENTRY, _EXIT)
        self.packed = packed(self.edges).reshape(-1, 3)
        self.edges.clear()

    def nfa(self, members: NDArray[np.bool_], n_chars: int) -> Nfa:
        flags = np.zeros(self.n_states, np.uint8)
        flags[_EXIT] = FINAL if self.search else 1
        if not self.repeats:
            return Nfa(self.packed, members, flags, n_chars)
        # A state in nested repeats joins a family of the outermost and one of the innermost.
        families = np.full((2, self.n_states), -1, np.int32)
        for row, repeats in zip(families, (self.repeats, self.repeats[::-1]), strict=True):
            for first, size, copies in repeats:
                row[first : first + size * copies].reshape(copies, size)[:] = np.arange(
                    first, first + size
                )
        return Nfa(self.packed, members, flags, n_chars, families)

    def _add(self, node: Node, source: int, target: int) -> None:
        """Add paths for `node`. They add no edge into `source` and none out of `target`."""
        if isinstance(node, Chars):
            key = node if isinstance(node, Marker) else node.chars
            self.edges += (source, self.labels.setdefault(key, len(self.labels)), target)
        elif isinstance(node, Concat):
            for part in node.parts[:-1]:
                middle = self.n_states
                self.n_states += 1
                if type(part) is Chars:
                    label = self.labels.setdefault(part.chars, len(self.labels))
                    self.edges += (source, label, middle)
                else:
                    self._add(part, source, middle)
                source = middle
            if node.parts:
                self._add(node.parts[-1], source, target)
            else:
                self.edges += (source, FREE, target)
            self._check(0, 0)
        elif isinstance(node, Repeat):
            self._add_repeat(node, source, target)
        elif isinstance(node, Either):
            for option in node.options:
                self._add(option, source, target)
            self._check(0, 0)
        elif isinstance(node, Automaton):
            self._add_automaton(node.dfa, source, target)
        elif node is Position.START:
            self.edges += (source, AT_START, target)
        elif node is Position.END:
            self.edges += (source, AT_END, target)
        else:
            if isinstance(node, Assertion):
                self.assertions[node] = None
            self.edges += (source, self.labels.setdefault(node, len(self.labels)), target)

    def _add_automaton(self, dfa: CharDfa, source: int, target: int) -> None:
        if dfa.is_empty:
            return
        edges, shift = edges_of(dfa.targets, self.n_states), self.n_states
        self._check(len(dfa.accepting), edges.size)
        self.n_states += len(dfa.accepting)
        labels = np.zeros(dfa.targets.shape[1], np.int32)
        for char_class, chars in class_sets(dfa).items():
            labels[char_class] = self.labels.setdefault(chars, len(self.labels))
        edges[:, 1] = labels[edges[:, 1]]
        self.edges += (source, FREE, START + shift, *edges.ravel().tolist())
        for state in np.flatnonzero(dfa.accepting).tolist():
            self.edges += (state + shift, FREE, target)

    def _add_repeat(self, node: Repeat, source: int, target: int) -> None:
        """Chain copies of the part. Each has its own entry state, followed by its inner states."""
        copies = max(node.minimum, 1) if node.maximum is None else node.maximum
        if node.minimum == 0:
            self.edges += (source, FREE, target)
        if copies <= 1 and node.maximum is not None:
            if copies:
                self._add(node.part, source, target)
            return
        first, n_edges, n_repeats = self.n_states, len(self.edges), len(self.repeats)
        self.n_states += 2
        self._add(node.part, first, first + 1)
        size = self.n_states - first
        self._check(size * (copies - 1), (len(self.edges) - n_edges + 6) * (copies - 1))
        body, inner_repeats = self.edges[n_edges:], self.repeats[n_repeats:]
        if copies > 1:
            body += (first + 1 - size, FREE, first)
            shifts = np.arange(size, size * copies, size)[:, None, None] * (1, 0, 1)
            self.edges += (np.array(body).reshape(-1, 3) + shifts).ravel().tolist()
            for start, inner_size, inner_copies in inner_repeats:
                starts = range(start + size, start + size * copies, size)
                self.repeats += [(at, inner_size, inner_copies) for at in starts]
        self.n_states = first + size * copies
        self.edges += (source, FREE, first)
        needed = max(node.minimum, 1)
        sufficient = first + size * (needed - 1)  # From this copy on, the repeat may be left.
        for entry in range(sufficient, self.n_states, size):
            self.edges += (entry + 1, FREE, target)
        if node.maximum is None:
            self.edges += (sufficient + 1, FREE, sufficient)
        elif copies - needed > 2:
            self.repeats.append((sufficient, size, copies - needed + 1))

    def _check(self, more_states: int, more_cells: int) -> None:
        limits = self.quota.limits
        if self.n_states + more_states > limits.max_states:
            raise self.quota.exceeded("max_states", _WHAT)
        if 48 * (len(self.edges) + more_cells) > limits.max_memory:  # A list of Python ints.
            raise self.quota.exceeded("max_memory", _WHAT)


def _loosen(node: Node, end: int) -> Node:
    """Drop what a search can always skip at one end of `node`: 0 is its front, -1 its back."""
    if isinstance(node, Repeat):
        if node.minimum == 0:
            return EMPTY
        if node.minimum == 1:
            return _loosen(node.part, end)
        return Repeat(node.part, node.minimum, node.minimum)
    if isinstance(node, Either):
        options = tuple(_loosen(option, end) for option in node.options)
        return EMPTY if EMPTY in options else Either(options)
    if isinstance(node, Concat):
        parts = node.parts
        for at in range(len(parts)) if end == 0 else reversed(range(len(parts))):
            if (part := _loosen(parts[at], end)) is not EMPTY:
                if part is parts[end]:
                    return node
                return concat((part, *parts[at + 1 :]) if end == 0 else (*parts[:at], part))
        return EMPTY
    return node


class _Translation:
    """One tree and its assertions, over one alphabet: the classes, then the markers."""

    def __init__(self, quota: Quota) -> None:
        self.quota = quota
        self.labels: dict[CharSet | Node, int] = {}
        self.graphs: dict[Assertion, _Graph] = {}
        self.contexts: dict[Assertion, Table] = {}
        self.markers: dict[CharSet | Node, int] = {}

    def run(self, tree: Node, search: bool) -> tuple[Int32s, Int32s, Table]:
        """Return the alphabet's intervals, their classes, and the table."""
        graph = self._graph(tree, search)
        sets = [key if isinstance(key, tuple) else () for key in self.labels]
        starts, classes, members = partition(sets, self.quota)
        self.n_chars = self.n_symbols = members.shape[1]
        for key in self.labels:
            if not isinstance(key, tuple):
                self.markers[key] = self.n_symbols
                self.n_symbols += 1
        if self.markers and 5 * self.n_symbols**2 > self.quota.limits.max_memory:
            raise self.quota.exceeded("max_memory", "The table of character classes")
        self.members = np.zeros((len(sets), self.n_symbols), np.bool_)
        self.members[:, : self.n_chars] = members
        for key, symbol in self.markers.items():
            self.members[self.labels[key], symbol] = True
        return starts, classes, self._table(graph)

    def _graph(self, tree: Node, search: bool) -> _Graph:
        graph = _Graph(self.labels, tree, search, self.quota)
        for assertion in graph.assertions:
            if assertion not in self.graphs:
                self.quota.check_time(_WHAT)
                self.labels.setdefault(Position.HERE, len(self.labels))
                self.graphs[assertion] = self._graph(assertion.context, True)
        return graph

    def _table(self, graph: _Graph) -> Table:
        table = reduce(graph.nfa(self.members, self.n_chars), self.quota)
        for assertion in graph.assertions:
            if len(table.accepting) == 1:
                break
            if assertion not in self.contexts:
                self.contexts[assertion] = self._table(self.graphs[assertion])
            table = self._erase(self._enforce(table, assertion), self.markers[assertion])
        return table

    def _enforce(self, table: Table, assertion: Assertion) -> Table:
        """Keep the texts of `table` in which `assertion` holds at each of its markers."""
        watcher, verdicts = self._watcher(assertion)
        shift = len(table.accepting)
        watcher[:, ::2] += shift
        entries = np.array([(0, FREE, START), (0, FREE, shift)], np.int32)
        edges = np.concatenate((entries, edges_of(table.targets, 0), watcher))
        flags = np.concatenate((table.accepting * _ACCEPTS | _LIVES, verdicts)).astype(np.uint8)
        flags[0] = 0
        nfa = Nfa(edges, np.eye(self.n_symbols, dtype=np.bool_), flags, self.n_symbols)
        edges, flags = determinise(nfa, self.quota, _LIVES)
        accepting = flags & (_ACCEPTS | _REJECTS) == _ACCEPTS
        return minimise(edges, accepting, self.n_symbols, self.quota)

    def _watcher(self, assertion: Assertion) -> tuple[Int32s, Int32s]:
        """Return edges and flags of an automaton that finds a marker where `assertion` fails.

        It starts in state 0, and holds the context's states twice: before HERE, then after.
        """
        targets, accepting = self.contexts[assertion]
        if 32 * targets.nbytes > self.quota.limits.max_memory:  # It is copied many times.
            raise self.quota.exceeded("max_memory", "The automaton of a lookaround")
        n_states = len(accepting)
        states = np.arange(n_states, dtype=np.int32)
        after = targets + (1 + n_states)
        after[:, self.n_chars :] = states[:, None] + (1 + n_states)
        fails = accepting == assertion.negated
        # No further character changes the verdict. Class 0 holds only the surrogates.
        is_settled = (targets[:, 1 : self.n_chars] == states[:, None]).all(axis=1)
        flags = np.concatenate(([0] * (1 + n_states), fails * (_REJECTS | FINAL * is_settled)))
        rows = np.concatenate((np.zeros_like(after[:1]), after - n_states, after))
        # A check that can no longer fail is dropped, or it would multiply the subsets.
        rows[np.isin(rows, states[is_settled & ~fails] + (1 + n_states))] = DEAD
        here = targets[:, self.markers[Position.HERE]]
        marker = np.full(n_states, self.markers[assertion])
        forks = np.stack((states + 1, marker, here + (1 + n_states)), axis=1)
        forks = forks[fails[here] | ~is_settled[here]]
        entry = [(0, FREE, 1 + min(START, n_states - 1))]
        return np.concatenate((entry, forks, edges_of(rows, 0)), dtype=np.int32), flags

    def _erase(self, table: Table, marker: int) -> Table:
        if len(table.accepting) == 1:
            return table
        edges = edges_of(table.targets, -START)
        edges[edges[:, 1] == marker, 1] = FREE
        members = np.eye(self.n_symbols, dtype=np.bool_)
        flags = table.accepting[START:].astype(np.uint8)
        return reduce(Nfa(edges, members, flags, self.n_symbols), self.quota)
