"""An index's automaton as a graph, in text and for Graphviz."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fsm_guide.index import Index
from fsm_guide.inspection.labels import byte_class, quoted
from fsm_guide.tables import layout
from fsm_guide.tables.program import program_of

_LONGEST_RUN = 1000
_STEPS = {
    layout.JUMP: "go on",
    layout.TALLY: "count one",
    layout.ANY_UNSEEN: "if a member is unused",
    layout.ALL_SEEN: "if all required members are used",
    layout.MARK: "mark a member as used",
    layout.FRESH_KEY: "if the key is new",
    layout.WATCH_ITEMS: "remember the items",
    layout.NEW_ITEM: "if the item is new",
    layout.NEW_KEY: "if the key is new",
    layout.SETTLE: "apply the conditions",
    layout.TOKEN_IN: "if the token is not excluded",
}


@dataclass(frozen=True, slots=True)
class Edge:
    source: int
    target: int
    label: str
    is_step: bool  # It looks at the next byte, and leaves it to the target.


@dataclass(frozen=True, slots=True)
class Graph:
    """Node 0 is the start. A run of states that offer no choice is one edge."""

    notes: list[str]  # [node] -> what it counts, if anything.
    exits: frozenset[int]
    edges: list[Edge]  # In the order of their sources.

    def as_text(self) -> str:
        names = [f"(({n}))" if n in self.exits else f"({n})" for n in range(len(self.notes))]
        width = max(map(len, names))
        leaving = {n: list(edges) for n, edges in itertools.groupby(self.edges, lambda e: e.source)}
        lines = []
        for node, note in enumerate(self.notes):
            rows = [note] if note else []
            for edge in leaving.get(node, ()):
                line = ".." if edge.is_step else "--"
                rows.append(f"{line} {edge.label} {line}> {names[edge.target]}")
            for name, row in itertools.zip_longest([names[node]], rows, fillvalue=""):
                lines.append(f"{name:>{width}} {row}".rstrip())
        return "\n".join(lines)

    def as_dot(self) -> str:
        lines = ["digraph {", "rankdir=LR", "start [shape=point]", "start -> 0"]
        for node, note in enumerate(self.notes):
            shape = "doublecircle" if node in self.exits else "circle"
            lines.append(f"{node} [shape={shape}, xlabel={_dot_string(note)}]")
        for edge in self.edges:
            style, label = "dotted" if edge.is_step else "solid", _dot_string(edge.label)
            lines.append(f"{edge.source} -> {edge.target} [style={style}, label={label}]")
        return "\n  ".join(lines) + "\n}\n"


def _dot_string(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'


def shape_of(index: Index) -> str:
    """Say what a guide has to keep beside a state."""
    code = program_of(index).code
    actions = layout.actions_of(code)
    operations = set(actions[:, layout.OP].tolist())
    n_modules = len(set(actions[actions[:, layout.OP] == layout.CALL, layout.TARGET].tolist()))
    flags = np.bitwise_or.reduce(code[np.add(layout.states_of(code.tolist()), layout.FLAGS)])
    parts = {
        f"a stack (modules that are called: {n_modules:,})": n_modules,
        "counters": flags & (layout.COUNTED | layout.INDENT) or layout.TALLY in operations,
        "sets of used members": operations & {layout.MARK, layout.FRESH_KEY, layout.SETTLE},
        "a memory of items or keys": operations & {layout.WATCH_ITEMS, layout.NEW_KEY},
        "several readings at once": actions[:, layout.OTHER].any(),
    }
    used = [name for name, is_used in parts.items() if is_used]
    return f"with {', '.join(used)}" if used else "flat: no stack, no counters"


def graph_of(index: Index, max_nodes: int) -> Graph | None:
    """Return the automaton, or None if it has too many nodes to draw."""
    if index.n_states > 100 * max_nodes:
        return None
    code: list[int] = program_of(index).code.tolist()
    start = code[layout.TEXT_START]
    moves = _reachable(code, start)
    arrivals = Counter(end for row in moves.values() for e in row for end in _ends(code, e))

    def run_from(byte: int, state: int) -> tuple[bytes, int]:
        run = [byte]
        while state != start and len(moves[state]) == 1:
            ((entry, members),) = moves[state].items()
            if arrivals[state] > 1 and (members[0] >> 6 != 0b10 or len(run) > _LONGEST_RUN):
                break  # Runs that meet are drawn as meeting, except inside a character.
            if entry < 0 or len(members) > 1 or code[state + layout.FLAGS] & layout.EXIT:
                break
            run, state = run + members, entry
        return bytes(run), state

    states, numbers, edges = [start], {start: 0}, []

    def number(state: int) -> int:
        if state not in numbers:
            numbers[state] = len(states)
            states.append(state)
        return numbers[state]

    for source, state in enumerate(states):
        for entry, members in moves[state].items():
            label, target = byte_class(members), _ends(code, entry)[0]
            if entry < 0:
                operation, a, b = (code[field - entry] for field in (layout.OP, layout.A, layout.B))
                if operation == layout.CALL:
                    step = f"call, and return to {number(a)}"
                elif operation == layout.COUNT_IN:
                    step = f"if the count is {a} " + (
                        "or more" if b >= layout.UNBOUNDED else f"to {b}"
                    )
                else:
                    step = _STEPS[operation]
                label = f"before {label}: {step}"
            elif len(members) == 1:
                run, target = run_from(members[0], entry)
                label = quoted(run)
            edges.append(Edge(source, number(target), label, entry < 0))
        if len(states) > max_nodes:
            return None
    exits = frozenset(
        numbers[state] for state in states if code[state + layout.FLAGS] & layout.EXIT
    )
    return Graph([_note(code, state) for state in states], exits, edges)


def _reachable(code: list[int], start: int) -> dict[int, dict[int, list[int]]]:
    """Return, for each state, the bytes that lead to each state or action."""
    moves: dict[int, dict[int, list[int]]] = {}
    pending = [start]
    while pending:
        if (state := pending.pop()) in moves:
            continue
        row = moves[state] = defaultdict(list)
        for first, last, entries in layout.ranges_of(code, state):
            for entry in _alternatives(code, entries):
                row[entry] += range(first, last + 1)
                pending += _ends(code, entry)
    return moves


def _alternatives(code: list[int], entry: int) -> Iterator[int]:
    while entry < 0:
        if code[layout.OP - entry] != layout.NEVER:
            yield entry
        entry = code[layout.OTHER - entry]
    if entry:
        yield entry


def _ends(code: list[int], entry: int) -> list[int]:
    """Return where an entry leads and, for a call, where it returns."""
    if entry > 0:
        return [entry]
    return [
        code[layout.TARGET - entry],
        *([code[layout.A - entry]] if code[layout.OP - entry] == layout.CALL else ()),
    ]


def _note(code: list[int], state: int) -> str:
    flags, limit = code[state + layout.FLAGS], code[state + layout.LIMIT]
    if flags & layout.INDENT:
        return f"indent of at most {limit}"
    if flags & layout.BOUNDARY:
        return (
            f"at most {limit} characters so far" if flags & layout.LIMITED else "counts characters"
        )
    return ""
