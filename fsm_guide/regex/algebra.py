"""Ways to make and combine automata. Every result is trimmed and minimal."""

import functools
from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fsm_guide.errors import ConstraintError, UsageError
from fsm_guide.limits import Quota
from fsm_guide.native import Int32s
from fsm_guide.regex.analysis import longest
from fsm_guide.regex.charset import CODE_POINTS, SURROGATES, CharSet, from_ranges
from fsm_guide.regex.dfa import DEAD, START, CharDfa, SparseDfa
from fsm_guide.regex.kernels import edges as kernels
from fsm_guide.regex.kernels.subsets import EDGE_SIZE, FREE
from fsm_guide.regex.lists import list_edges
from fsm_guide.regex.minimise import Table, minimal_edges, minimise, to_dfa
from fsm_guide.regex.subsets import Nfa, determinise

# Flags of the two automata in a product.
_A_ACCEPTS, _B_ACCEPTS, _A_LIVES, _B_LIVES = 1, 2, 4, 8
_FIXED_STARTS = np.array([0, *SURROGATES], np.int32)


@functools.cache
def any_text() -> CharDfa:
    """Return the automaton of all strings."""
    targets = np.array([[DEAD, DEAD], [START, DEAD]], np.int32)
    classes = np.array([0, 1, 0], np.int32)
    return CharDfa(_FIXED_STARTS.copy(), classes, targets, np.array([False, True]))


@functools.cache
def no_text() -> CharDfa:
    """Return the automaton of the empty language."""
    zeros = np.zeros(1, np.int32)
    return CharDfa(zeros, zeros, np.zeros((1, 1), np.int32), np.array([False]))


def intersect(a: CharDfa, b: CharDfa, quota: Quota) -> CharDfa:
    both = _A_ACCEPTS | _B_ACCEPTS
    return _product(a, b, _A_LIVES | _B_LIVES, (both,), quota)


def union(a: CharDfa, b: CharDfa, quota: Quota) -> CharDfa:
    return _product(a, b, 0, (_A_ACCEPTS, _B_ACCEPTS, _A_ACCEPTS | _B_ACCEPTS), quota)


def subtract(a: CharDfa, b: CharDfa, quota: Quota) -> CharDfa:
    return _product(a, b, _A_LIVES, (_A_ACCEPTS,), quota)


def complement(a: CharDfa, quota: Quota) -> CharDfa:
    return subtract(any_text(), a, quota)


def concatenate(a: CharDfa, b: CharDfa, quota: Quota) -> CharDfa:
    if a.is_empty or b.is_empty:
        return no_text()
    starts, classes, members, edges = _side_by_side(a, b, quota)
    joins = [(state, FREE, len(a.accepting) + START) for state in np.flatnonzero(a.accepting)]
    edges = np.concatenate((np.array([(0, FREE, START), *joins], np.int32), edges))
    flags = np.concatenate((np.zeros_like(a.accepting), b.accepting)).astype(np.uint8)
    return to_dfa(starts, classes, reduce(Nfa(edges, members, flags, members.shape[1]), quota))


def with_length(dfa: CharDfa, minimum: int, maximum: int | None, quota: Quota) -> CharDfa:
    """Keep the strings of `minimum` to `maximum` characters, by unrolling the count."""
    minimum = max(minimum, 0)
    if dfa.is_empty or (maximum is not None and maximum < minimum):
        return no_text()
    last = minimum if maximum is None else maximum
    if last >= len(dfa.accepting):  # A bound beyond a finite language needs no unrolling.
        bound = longest(dfa)
        if bound is not None:
            if minimum > bound:
                return no_text()
            last, maximum = minimum, None
    if last == 0 and maximum is None:
        return dfa
    if last >= quota.limits.max_states:
        raise quota.exceeded("max_states", f"Counting to a length of {last}")
    targets = np.zeros((last + 2, 2), np.int32)
    targets[START:, 0] = np.arange(2, last + 3)
    targets[-1, 0] = last + 1 if maximum is None else DEAD
    counter = CharDfa(_FIXED_STARTS, any_text().classes, targets, np.arange(last + 2) > minimum)
    return intersect(dfa, counter, quota)


def from_strings(strings: Iterable[str], quota: Quota) -> CharDfa:
    """Return the automaton of exactly these strings, less any that holds a surrogate."""
    texts = list(strings)
    return from_edges(*list_edges(texts, quota), quota) if texts else no_text()


def from_edges(edges: Int32s, accepting: NDArray[np.uint8], quota: Quota) -> CharDfa:
    """Convert edges (source, code point, target) that start in state 0; they are overwritten."""
    starts, classes, _, nfa = _by_letters(edges, accepting, quota)
    return to_dfa(starts, classes, reduce(nfa, quota))


def sparse_from_edges(edges: Int32s, accepting: NDArray[np.uint8], quota: Quota) -> SparseDfa:
    """Like `from_edges`, in a time that does not grow with the states times the characters."""
    starts, classes, letters, nfa = _by_letters(edges, accepting, quota)
    edges, flags = determinise(nfa, quota)
    edges, accepts = minimal_edges(edges, flags.astype(np.bool_), nfa.n_chars)
    edges[1] = letters[edges[1]]
    return SparseDfa(starts, classes, edges, accepts, quota.limits)


def _by_letters(
    edges: Int32s, accepting: NDArray[np.uint8], quota: Quota
) -> tuple[Int32s, Int32s, Int32s, Nfa]:
    """Give each character a class. Return starts, classes, the characters and the automaton."""
    letters = _distinct(edges[:, 1].copy())
    edges[:, 1] = letters.searchsorted(edges[:, 1])
    if 5 * len(letters) ** 2 > quota.limits.max_memory:
        raise quota.exceeded("max_memory", "The alphabet of a set of strings")
    starts = _intervals(letters, letters + 1)
    classes = np.full(len(starts), len(letters), np.int32)
    classes[starts.searchsorted(letters)] = np.arange(len(letters))
    members = np.eye(len(letters), len(letters) + 1, dtype=np.bool_)
    members[_is_surrogate(letters)] = False
    return starts, classes, letters, Nfa(edges, members, accepting, len(letters) + 1)


def from_table(
    starts: NDArray[np.integer[Any]],
    classes: NDArray[np.integer[Any]],
    targets: NDArray[np.integer[Any]],
    accepting: NDArray[np.bool_],
    quota: Quota,
) -> CharDfa:
    """Normalise any complete automaton whose state 0 is dead and whose state 1 is the start."""
    _check_table(starts, classes, targets, accepting)
    if len(accepting) == 1:
        return no_text()
    n_classes = targets.shape[1]
    new_starts = _intervals(starts)
    new_classes = classes[np.searchsorted(starts, new_starts, "right") - 1].astype(np.int32)
    new_classes[_is_surrogate(new_starts)] = n_classes
    used = np.zeros(n_classes + 1, np.bool_)
    used[new_classes] = True
    members = np.eye(n_classes, n_classes + 1, dtype=np.bool_) & used
    flags = accepting[START:].astype(np.uint8)
    nfa = Nfa(edges_of(targets, -START), members, flags, n_classes + 1)
    return to_dfa(new_starts, new_classes, reduce(nfa, quota))


def from_interegular(fsm: Any, quota: Quota) -> CharDfa:
    """Convert an `interegular.FSM` over single characters and `anything_else`."""
    try:
        from interegular.fsm import FSM, anything_else
    except ImportError:
        raise UsageError("Fsm needs the interegular package. Install it with pip.") from None
    if not isinstance(fsm, FSM):
        raise UsageError(
            f"Expected an interegular.FSM, not {type(fsm).__name__}. Make one with "
            "interegular.parse_pattern(pattern).to_fsm(), or use Regex(pattern)."
        )
    columns: dict[Any, int] = {}  # Column 0 is for characters that the alphabet lacks.
    class_of: dict[int, int] = {}
    other = 0
    for symbol, key in fsm.alphabet.items():
        column = columns.setdefault(key, len(columns) + 1)
        if symbol is anything_else:
            other = column
        elif isinstance(symbol, str) and len(symbol) == 1:
            class_of[ord(symbol)] = column
        else:
            raise ConstraintError(
                f"The automaton's alphabet holds {symbol!r:.40}, but each symbol must be one "
                "character or anything_else. Spell longer symbols as chains of states."
            )
    states = dict.fromkeys([fsm.initial, *fsm.states])
    rows = {state: row for row, state in enumerate(states, START)}
    if 4 * len(rows) * len(columns) > quota.limits.max_memory:
        raise quota.exceeded("max_memory", "The automaton's table")
    targets = np.zeros((len(rows) + 1, len(columns) + 1), np.int32)
    for state, row in rows.items():
        for key, target in fsm.map.get(state, {}).items():
            if target not in rows:
                raise ConstraintError(
                    f"The automaton leads to {target!r:.40}, which is not one of its states."
                )
            if key in columns:
                targets[row, columns[key]] = rows[target]
    starts = sorted({0, *class_of, *(code + 1 for code in class_of)} - {CODE_POINTS})
    classes = np.array([class_of.get(start, other) for start in starts])
    accepting = np.array([False, *(state in fsm.finals for state in rows)])
    return from_table(np.array(starts), classes, targets, accepting, quota)


def reduce(nfa: Nfa, quota: Quota) -> Table:
    """Return the minimal table of an automaton whose states with any flag accept."""
    edges, flags = determinise(nfa, quota)
    return minimise(edges, flags, nfa.members.shape[1], quota)


def edges_of(targets: NDArray[np.integer[Any]], shift: int) -> Int32s:
    """List a table's edges between live states, with `shift` added to the states."""
    table = np.ascontiguousarray(targets, np.int32)
    edges = np.empty((kernels.count_edges(table), EDGE_SIZE), np.int32)
    kernels.write_edges(table, edges, shift)
    return edges


def class_sets(dfa: CharDfa) -> dict[int, CharSet]:
    """Return the characters of each class that the automaton reads."""
    starts = dfa.starts.tolist()
    is_read = np.maximum.reduce(dfa.targets).tolist()
    bounds: dict[int, list[int]] = {}
    ends = [*starts[1:], CODE_POINTS]
    for first, end, char_class in zip(starts, ends, dfa.classes.tolist(), strict=True):
        if is_read[char_class]:
            bounds.setdefault(char_class, []).extend((first, end))
    return {char_class: tuple(each) for char_class, each in bounds.items()}


def ends_of(dfa: CharDfa) -> tuple[CharSet, CharSet]:
    """Return the characters that a text can begin with, and those that it can end with."""
    starts, classes = dfa.starts.tolist(), dfa.classes.tolist()
    ranges = list(zip(starts, [*starts[1:], CODE_POINTS], strict=True))
    rows = dfa.targets[START].tolist(), np.maximum.reduce(dfa.accepting.take(dfa.targets)).tolist()
    first, last = (from_ranges(compress(ranges, map(row.__getitem__, classes))) for row in rows)
    return first, last


def _side_by_side(
    a: CharDfa, b: CharDfa, quota: Quota
) -> tuple[Int32s, Int32s, NDArray[np.bool_], Int32s]:
    """Return starts, classes, members and edges of both; the states of `b` follow those of `a`."""
    a_states, a_classes = a.targets.shape
    b_classes = b.targets.shape[1]
    starts = _intervals(a.starts, b.starts)
    in_a = a.classes_of(starts)
    in_b = b.classes_of(starts)
    class_of: dict[tuple[int, int], int] = {}
    pairs = zip(in_a.tolist(), in_b.tolist(), strict=True)
    classes = np.array([class_of.setdefault(pair, len(class_of)) for pair in pairs], np.int32)
    if 5 * (a_classes + b_classes) * len(class_of) > quota.limits.max_memory:
        raise quota.exceeded("max_memory", "The table of character classes")
    members = np.zeros((a_classes + b_classes, len(class_of)), np.bool_)
    members[in_a, classes] = members[in_b + a_classes, classes] = True
    b_edges = edges_of(b.targets, a_states)
    b_edges[:, 1] += a_classes
    return starts, classes, members, np.concatenate((edges_of(a.targets, 0), b_edges))


def _product(
    a: CharDfa, b: CharDfa, needs: int, accepted: tuple[int, ...], quota: Quota
) -> CharDfa:
    """Run both side by side; accept where their _ACCEPTS flags are one of `accepted`."""
    starts, classes, members, edges = _side_by_side(a, b, quota)
    a_states, n_classes = len(a.accepting), members.shape[1]
    # The dead state of `a` has no edges, so its number is free for the common start.
    entries = [(0, FREE, at + START) for at, dfa in ((0, a), (a_states, b)) if not dfa.is_empty]
    edges = np.concatenate((np.array(entries, np.int32).reshape(-1, 3), edges))
    flags = np.empty(a_states + len(b.accepting), np.uint8)
    flags[:a_states] = a.accepting * _A_ACCEPTS | _A_LIVES
    flags[a_states:] = b.accepting * _B_ACCEPTS | _B_LIVES
    flags[0] = 0
    edges, flags = determinise(Nfa(edges, members, flags, n_classes), quota, needs)
    verdicts = np.array([bits in accepted for bits in range(4)])
    return to_dfa(starts, classes, minimise(edges, verdicts[flags & 3], n_classes, quota))


def _intervals(*starts: NDArray[np.integer[Any]]) -> Int32s:
    """Merge interval starts, and cut at the surrogates too."""
    merged = np.concatenate((_FIXED_STARTS, *starts), dtype=np.int32, casting="unsafe")
    return _distinct(merged[merged < CODE_POINTS])


def _distinct(values: Int32s) -> Int32s:
    """Sort the values in place, and return each once."""
    values.sort()
    is_new = np.empty(len(values), np.bool_)
    is_new[:1], is_new[1:] = True, values[1:] != values[:-1]
    return values[is_new]


def _is_surrogate(codes: NDArray[np.integer[Any]]) -> NDArray[np.bool_]:
    return (codes >= SURROGATES[0]) & (codes < SURROGATES[1])


def _check_table(
    starts: NDArray[np.integer[Any]],
    classes: NDArray[np.integer[Any]],
    targets: NDArray[np.integer[Any]],
    accepting: NDArray[np.bool_],
) -> None:
    if starts.ndim != 1 or not len(starts) or starts.shape != classes.shape:
        raise UsageError("starts and classes must be non-empty vectors of one length")
    if starts[0] != 0 or starts[-1] >= CODE_POINTS or (starts[1:] <= starts[:-1]).any():
        raise UsageError("starts must be ascending code points, from 0")
    if targets.ndim != 2 or not targets.size or accepting.shape != targets.shape[:1]:
        raise UsageError("targets must be a non-empty table, with one row per entry of accepting")
    if classes.min() < 0 or classes.max() >= targets.shape[1]:
        raise UsageError(f"classes must lie in range({targets.shape[1]})")
    if targets.min() < 0 or targets.max() >= len(targets):
        raise UsageError(f"targets must lie in range({len(targets)})")
    if accepting[DEAD] or targets[DEAD].any():
        raise UsageError("state 0 must reject and lead only to itself")
