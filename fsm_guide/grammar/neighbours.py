"""What can open, close and follow each symbol. A set of traits is the bits of an integer."""

from collections.abc import Container, Iterable, Mapping

from fsm_guide.grammar.machine import Machine
from fsm_guide.limits import Quota


class Neighbours:
    """Passes traits from the symbols that are no rules up to the rules, and along them."""

    def __init__(
        self, rules: Mapping[int, Machine], nullable: Container[int], quota: Quota
    ) -> None:
        self._quota = quota
        self._heads: list[tuple[int, int]] = []  # A symbol, and a rule that it can open.
        self._tails: list[tuple[int, int]] = []  # A symbol, and a rule that it can close.
        self._uses: list[tuple[list[int], list[int]]] = []  # Symbols into a state, and on from it.
        self._rules = rules
        for rule, machine in rules.items():
            quota.check_time("Checking the grammar")
            into: list[list[int]] = [[] for _ in range(machine.n_states)]
            out: list[list[int]] = [[] for _ in range(machine.n_states)]
            skips: dict[int, set[int]] = {}
            for source, symbol, target in machine.edges:
                into[target].append(symbol)
                out[source].append(symbol)
                if symbol in nullable:
                    skips.setdefault(source, set()).add(target)
            for state, ahead in enumerate(out):
                may_end = state in machine.finals
                if state in skips:
                    reached = self._reached(skips, state)
                    ahead = [*{symbol for each in reached for symbol in out[each]}]
                    may_end = not reached.isdisjoint(machine.finals)
                self._uses.append((into[state], ahead))
                if state == 0:
                    self._heads += [(symbol, rule) for symbol in ahead]
                if may_end:
                    self._tails += [(symbol, rule) for symbol in set(into[state])]

    def _reached(self, skips: dict[int, set[int]], state: int) -> set[int]:
        self._quota.check_time("Checking the grammar")
        states, seen = [state], {state}
        for each in states:
            more = skips.get(each, seen) - seen
            states += more
            seen |= more
        return seen

    def openings(self, traits: Mapping[int, int]) -> dict[int, int]:
        """Add to the `traits` of the other symbols, for each rule, those of its first symbols."""
        return self._spread(traits, self._heads)

    def closings(self, traits: Mapping[int, int]) -> dict[int, int]:
        """Like `openings`, for its last symbols."""
        return self._spread(traits, self._tails)

    def contents(self, traits: Mapping[int, int]) -> dict[int, int]:
        """Like `openings`, for all of its symbols."""
        return self._spread(
            traits, ((s, r) for r, each in self._rules.items() for s in each.symbols)
        )

    def followers(self, openings: Mapping[int, int]) -> dict[int, int]:
        """Return, per symbol, the traits of all that can come right after it."""
        found: dict[int, int] = {}
        for symbols, ahead in self._uses:
            traits = 0
            for symbol in ahead:
                traits |= openings.get(symbol, 0)
            for symbol in symbols:
                found[symbol] = found.get(symbol, 0) | traits
        return self._spread(found, ((rule, symbol) for symbol, rule in self._tails))

    def _spread(self, traits: Mapping[int, int], ways: Iterable[tuple[int, int]]) -> dict[int, int]:
        heirs: dict[int, list[int]] = {}
        for giver, heir in ways:
            heirs.setdefault(giver, []).append(heir)
        found, pending = dict(traits), list(traits)
        for giver in pending:
            self._quota.check_time("Checking the grammar")
            for heir in heirs.get(giver, ()):
                if found[giver] & ~found.get(heir, 0):
                    found[heir] = found.get(heir, 0) | found[giver]
                    pending.append(heir)
        return found
