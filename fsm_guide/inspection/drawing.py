"""An index's automaton as a graph, in text and for Graphviz."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from fsm_guide.automaton import layout as c
from fsm_guide.index.index import Index
from fsm_guide.inspection.labels import byte_class, quoted

_LONGEST_RUN = 1000
_STEPS = {
    c.JUMP: "go on",
    c.TALLY: "count one",
    c.ANY_UNSEEN: "if a member is unused",
    c.ALL_SEEN: "if all required members are used",
    c.MARK: "mark a member as used",
    c.FRESH_KEY: "if the key is new",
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
    code = index._program.code
    actions = code[code[c.ACTIONS_AT] : code[c.BITSETS_AT]].reshape(-1, c.ACTION_SIZE)
    operations = set(actions[:, c.OP].tolist())
    n_modules = len(set(actions[actions[:, c.OP] == c.CALL, c.TARGET].tolist()))
    flags, words, state = 0, code.data, c.STATES_AT
    while state < words[c.ACTIONS_AT]:
        flags |= words[state + c.FLAGS]
        state += c.ENTRIES + words[words[state + c.SHAPE] + c.N_RANGES]
    parts = {
        f"a stack (modules that are called: {n_modules:,})": n_modules,
        "counters": flags & (c.COUNTED | c.INDENT) or c.TALLY in operations,
        "sets of used members": operations & {c.MARK, c.FRESH_KEY},
        "several readings at once": actions[:, c.OTHER].any(),
    }
    used = [name for name, is_used in parts.items() if is_used]
    return f"with {', '.join(used)}" if used else "flat: no stack, no counters"


def graph_of(index: Index, max_nodes: int) -> Graph | None:
    """Return the automaton, or None if it has too many nodes to draw."""
    if index.n_states > 100 * max_nodes:
        return None
    code: list[int] = index._program.code.tolist()
    start = code[c.TEXT_START]
    moves = _reachable(code, start)
    arrivals = Counter(end for row in moves.values() for e in row for end in _ends(code, e))

    def run_from(byte: int, state: int) -> tuple[bytes, int]:
        run = [byte]
        while state != start and len(moves[state]) == 1:
            ((entry, members),) = moves[state].items()
            if arrivals[state] > 1 and (members[0] >> 6 != 0b10 or len(run) > _LONGEST_RUN):
                break  # Runs that meet are drawn as meeting, except inside a character.
            if entry < 0 or len(members) > 1 or code[state + c.FLAGS] & c.EXIT:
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
                operation, a, b = (code[field - entry] for field in (c.OP, c.A, c.B))
                if operation == c.CALL:
                    step = f"call, and return to {number(a)}"
                elif operation == c.COUNT_IN:
                    step = f"if the count is {a} " + ("or more" if b >= c.UNBOUNDED else f"to {b}")
                else:
                    step = _STEPS[operation]
                label = f"before {label}: {step}"
            elif len(members) == 1:
                run, target = run_from(members[0], entry)
                label = quoted(run)
            edges.append(Edge(source, number(target), label, entry < 0))
        if len(states) > max_nodes:
            return None
    exits = frozenset(numbers[state] for state in states if code[state + c.FLAGS] & c.EXIT)
    return Graph([_note(code, state) for state in states], exits, edges)


def _reachable(code: list[int], start: int) -> dict[int, dict[int, list[int]]]:
    """Return, for each state, the bytes that lead to each state or action."""
    moves: dict[int, dict[int, list[int]]] = {}
    pending = [start]
    while pending:
        if (state := pending.pop()) in moves:
            continue
        row = moves[state] = defaultdict(list)
        shape, low = code[state + c.SHAPE], 0
        for rank in range(code[shape + c.N_RANGES]):
            end = code[shape + c.LAST_BYTES + rank] + 1
            for entry in _alternatives(code, code[state + c.ENTRIES + rank]):
                row[entry] += range(low, end)
                pending += _ends(code, entry)
            low = end
    return moves


def _alternatives(code: list[int], entry: int) -> Iterator[int]:
    while entry < 0:
        if code[c.OP - entry] != c.NEVER:
            yield entry
        entry = code[c.OTHER - entry]
    if entry:
        yield entry


def _ends(code: list[int], entry: int) -> list[int]:
    """Return where an entry leads and, for a call, where it returns."""
    if entry > 0:
        return [entry]
    return [code[c.TARGET - entry], *([code[c.A - entry]] if code[c.OP - entry] == c.CALL else ())]


def _note(code: list[int], state: int) -> str:
    flags, room = code[state + c.FLAGS], code[state + c.ROOM]
    if flags & c.INDENT:
        return f"indent of at most {room}"
    if flags & c.BOUNDARY:
        return f"at most {room} characters so far" if flags & c.METERED else "counts characters"
    return ""
