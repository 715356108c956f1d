"""What all syntaxes share: each array and object rule gets one module, built by the same code."""

import abc
from collections.abc import Callable, Hashable, Sequence

from fsm_guide.automaton.builder import Builder
from fsm_guide.schema.form import ArrayRule, Node, ObjectRule, UniqueArrayRule
from fsm_guide.schema.syntax.arrays import build_array, build_unique_array
from fsm_guide.schema.syntax.conditional import build_conditional_object
from fsm_guide.schema.syntax.objects import build_ordered_object, build_unordered_object
from fsm_guide.schema.syntax.site import Site
from fsm_guide.tables.layout import JUMP

Container = ArrayRule | UniqueArrayRule | ObjectRule


class Syntax(abc.ABC):
    """A way to write values. Several documents may share one, and so their modules."""

    def __init__(self, builder: Builder, key_order: str) -> None:
        self.builder, self.key_order = builder, key_order
        self.modules: dict[Hashable, int] = {}  # The entry of each, by what it takes.
        self._unbuilt: list[tuple[Callable[[int], int], int, int]] = []

    @abc.abstractmethod
    def document(self, module: int, root: Node, then: int) -> int:
        """Return a state that takes a value of `root`, and goes on as `then`."""

    def module(self, key: Hashable, build: Callable[[int], int]) -> int:
        """Return the entry of a module. `finish` builds it later, since values may be recursive."""
        if key not in self.modules:
            module = self.builder.module()
            self.modules[key] = self.builder.state(module)
            self._unbuilt.append((build, module, self.modules[key]))
        return self.modules[key]

    def finish(self) -> None:
        while self._unbuilt:
            build, module, entry = self._unbuilt.pop()
            self.builder.link(entry, JUMP, build(module))

    def containers(
        self, rules: Sequence[Container], position: Hashable, site: Callable[[int], Site]
    ) -> list[int]:
        """Return the entry of each alternative. `position` is all that their sites differ in."""
        # A key that only some alternatives require has no fixed turn. If it had, a model that wrote
        # it early would be forced into another alternative.
        objects = [rule for rule in rules if isinstance(rule, ObjectRule)] if rules[1:] else []
        optional = {
            n for rule in objects for n in {p.name for p in rule.properties} - {*rule.required}
        }

        def entry(rule: Container) -> int:
            in_turn: tuple[str, ...] = ()
            if self.key_order == "required" and isinstance(rule, ObjectRule):
                in_turn = tuple([name for name in rule.required if name not in optional])
            key = rule, position, in_turn
            return self.module(key, lambda module: self._build(site(module), rule, in_turn))

        return [entry(rule) for rule in rules]

    def _build(self, site: Site, rule: Container, in_turn: tuple[str, ...]) -> int:
        if isinstance(rule, UniqueArrayRule):
            return build_unique_array(site, rule)
        if isinstance(rule, ArrayRule):
            return build_array(site, rule)
        rule = site.writable(rule)
        if rule.groups:
            return build_conditional_object(site, rule, self.key_order, in_turn)
        if self.key_order == "declared" or len(in_turn) == sum(
            bool(p.value) for p in rule.properties
        ):
            return build_ordered_object(site, rule)
        return build_unordered_object(site, rule, self.key_order, in_turn)
