"""The terminals that a lexer would try at each place of a grammar.

A lexer is told them by its parser: they are the terminals that some reading of the text so far
expects. Readings are grouped as in an LR(0) parser, so those in different rules count too. A set of
symbols is an integer, with a bit for each.
"""

from collections.abc import Iterator

from fsm_guide.grammar.neighbours import Neighbours
from fsm_guide.grammar.network import ROOT, Network
from fsm_guide.limits import Quota

Place = tuple[int, int]  # A rule, and a state of its machine.
Symbols = int

_KERNELS_PER_PLACE = 4  # Past that, readings in different rules are followed one by one.


def members(symbols: Symbols) -> Iterator[int]:
    while symbols:
        yield (symbol := symbols.bit_length() - 1)
        symbols ^= 1 << symbol


class Contexts:
    """Where a rule starts, its caller's terminals are tried too. They are left to the caller."""

    def __init__(self, network: Network, neighbours: Neighbours, quota: Quota) -> None:
        self._network, self._quota = network, quota
        self._rows = {rule: machine.outgoing() for rule, machine in network.rules.items()}
        used = {symbol for machine in network.rules.values() for symbol in machine.symbols}
        openings = neighbours.openings({symbol: 1 << symbol for symbol in used})
        self._own: dict[Place, Symbols] = {}
        for rule, machine in network.rules.items():
            for state, symbol, _ in machine.edges:
                self._own[rule, state] = self._own.get((rule, state), 0) | openings[symbol]
        followers = neighbours.followers(openings)
        self.tried: dict[Place, Symbols] = dict(self._own)
        at_ends: dict[int, Symbols] = {}  # What is expected beside a rule's end.
        for kernel, expected in self._kernels():
            following = 0
            for rule, state in kernel:
                if state in network.rules[rule].finals:
                    following |= followers.get(rule, 0)
                    at_ends[rule] = at_ends.get(rule, 0) | expected
            for place in kernel:
                self.tried[place] = self.tried.get(place, 0) | expected | following
        at_ends = neighbours.closings(at_ends)
        for rule, machine in network.rules.items():
            for _, symbol, state in machine.edges:
                if symbol in at_ends:
                    self.tried[rule, state] |= at_ends[symbol]

    def _kernels(self) -> Iterator[tuple[frozenset[Place], Symbols]]:
        """Yield each set of places that one sequence of symbols leads to, and what it expects."""
        rules = sum(1 << rule for rule in self._rows)
        most = _KERNELS_PER_PLACE * sum(map(len, self._rows.values()))
        kernels = [frozenset([(ROOT, 0)])]
        seen, called_moves = set(kernels), dict[Symbols, dict[int, list[Place]]]()
        for kernel in kernels:
            self._quota.check_time("Checking the grammar")
            expected = 0
            for place in kernel:
                expected |= self._own.get(place, 0)
            yield kernel, expected
            moves = self._moves(kernel)
            groups = list(moves.values())
            if (called := expected & rules) not in called_moves:
                called_moves[called] = self._moves(frozenset((r, 0) for r in members(called)))
                groups += called_moves[called].values()
            for symbol, places in moves.items():
                places += called_moves[called].get(symbol, ())
            if len(kernels) > most:
                groups = [[place] for places in groups for place in places]
            for new in map(frozenset, groups):
                if new not in seen:
                    seen.add(new)
                    kernels.append(new)

    def _moves(self, places: frozenset[Place]) -> dict[int, list[Place]]:
        moves: dict[int, list[Place]] = {}
        for rule, state in places:
            for symbol, target in self._rows[rule][state].items():
                moves.setdefault(symbol, []).append((rule, target))
        return moves
