"""Which definition uses which, and the names that are used wrongly."""

import difflib
from collections.abc import Iterable

from fsm_guide.grammar.lark_syntax import COMMON
from fsm_guide.grammar.parametric import PARAMETER
from fsm_guide.grammar.rules import Expression, Formula, Name, Options, Rules, leaves
from fsm_guide.limits import Quota

_MOST_LISTED = 20  # Undefined names in one error.


class Names:
    def __init__(self, rules: Rules, quota: Quota) -> None:
        self._rules, self._quota = rules, quota
        self.undefined: dict[str, int] = {}  # Each with the offset of its first use.
        if rules.start not in rules.definitions:
            raise rules.error(
                0,
                f"the start rule {rules.start!r} is undefined. Define it, or name another one "
                "with Grammar(..., start=...)",
            )
        self.roots = self._used_in(Options((Name(rules.start), *rules.ignored.values())))
        self._uses = {
            name: self._used_in(each.body, each.parameters)
            for name, each in rules.definitions.items()
        }

    def check(self) -> None:
        """Raise one error for all the names that are undefined."""
        places = sorted((at, name) for name, at in self.undefined.items())
        said = [f"{name!r:.80} is undefined. {self.fix(name)}" for _, name in places[:_MOST_LISTED]]
        for number, (at, _) in enumerate(places[1:_MOST_LISTED], 1):
            said[number] = f"At {self._rules.line_and_column(at)}: {said[number]}"
        if len(places) > _MOST_LISTED:
            said.append(f"{len(places) - _MOST_LISTED} more names are undefined")
        if places:
            raise self._rules.error(places[0][0], ". ".join(said))

    def fix(self, name: str) -> str:
        """Say what to do about an undefined name."""
        self._quota.check_time("Checking the grammar")
        defined = {each.lower(): each for each in self._rules.definitions}
        if name in COMMON and self._rules.has_terminals:
            return f"Add '%import common.{name}'"
        for close in difflib.get_close_matches(name.lower()[:80], defined, 1, 0.7):
            return f"Write {defined[close]!r:.80}, or define it"
        return "Define it, or for plain text use quotes"

    def reached_from(self, names: Iterable[str]) -> set[str]:
        pending = list(found := set(names))
        for name in pending:
            pending += self._uses[name] - found
            found |= self._uses[name]
        return found

    def unbounded(self) -> set[str]:
        """Return the names that lead to some recursion."""
        users: dict[str, list[str]] = {name: [] for name in self._uses}
        for name, used in self._uses.items():
            for other in used:
                users[other].append(name)
        n_open = {name: len(used) for name, used in self._uses.items()}
        bounded = [name for name, count in n_open.items() if not count]
        for name in bounded:
            for user in users[name]:
                n_open[user] -= 1
                if not n_open[user]:
                    bounded.append(user)
        return self._uses.keys() - bounded

    def _used_in(self, body: Expression, parameters: tuple[str, ...] = ()) -> set[str]:
        """Return the defined names in an expression, and raise if one has wrong arguments."""
        self._quota.check_time("Checking the grammar")
        names = set()
        for use in leaves(body):
            if not isinstance(use, Name) or (use.name in parameters and not use.arguments):
                continue
            if (definition := self._rules.definitions.get(use.name)) is None:
                self.undefined[use.name] = min(use.at, self.undefined.get(use.name, use.at))
                continue
            if use.arguments or definition.parameters:
                self._check_arguments(use, definition.parameters)
            names.add(use.name)
        return names

    def _check_arguments(self, use: Name, parameters: tuple[str, ...]) -> None:
        has_number = any(isinstance(each, Formula) for each in use.arguments)
        if has_number != (PARAMETER in parameters):
            problem = "is not parametric" if has_number else "needs a number, as in ::0"
            raise self._rules.error(use.at, f"{use.name!r} {problem}")
        if len(use.arguments) != len(parameters):
            raise self._rules.error(use.at, f"{use.name!r} takes {len(parameters)} arguments")
