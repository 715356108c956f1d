"""Gives each rule of a normal form one module, and calls it wherever the rule's values stand."""

from collections.abc import Callable
from typing import Any

from fsm_guide.automaton.builder import Builder
from fsm_guide.schema.form import ArrayRule, Node, ObjectRule, UniqueArrayRule
from fsm_guide.schema.json.arrays import build_array, build_unique_array
from fsm_guide.schema.json.conditional import build_conditional_object
from fsm_guide.schema.json.objects import build_ordered_object, build_unordered_object
from fsm_guide.schema.json.scalars import literal_module, number_module, spell, string_module
from fsm_guide.schema.json.site import Site
from fsm_guide.schema.json.whitespace import make_whitespace
from fsm_guide.tables.layout import CALL


class Values:
    """Builds JSON values in one style. Several documents may share one, and so their modules."""

    def __init__(
        self, builder: Builder, any_order: bool, style: str | int, max_indent: int
    ) -> None:
        self._builder = builder
        self._whitespace = make_whitespace(builder, style, max_indent)
        self._builders: dict[type, Callable[[Site, Any], None]] = {
            ArrayRule: build_array,
            UniqueArrayRule: build_unique_array,
            ObjectRule: self._object,
        }
        self.any_order = any_order
        self._modules: dict[Any, int] = {}
        self._entries: dict[tuple[Node, int], list[int]] = {}
        self._unbuilt: list[tuple[Any, int, int, int]] = []

    def document(self, module: int, root: Node, then: int) -> int:
        """Return a state that takes a value of `root`, and goes on as `then`."""
        start = self._value(module, root, then, 0)
        while self._unbuilt:
            rule, callee, entry, depth = self._unbuilt.pop()
            site = Site(
                self._builder, self._whitespace, self._value, self._modules, callee, entry, depth
            )
            self._builders[type(rule)](site, rule)
        return start

    def _object(self, site: Site, rule: ObjectRule) -> None:
        if rule.groups:
            build_conditional_object(site, rule, not self.any_order)
        else:
            (build_unordered_object if self.any_order else build_ordered_object)(site, rule)

    def _value(self, module: int, node: Node, then: int, depth: int) -> int:
        key = node, min(depth, self._whitespace.max_depth)
        entries = self._entries.get(key) or self._entries.setdefault(key, self._alternatives(*key))
        builder = self._builder
        state = builder.state(module)
        for entry in entries:
            builder.links += (state, CALL, then, 0, entry)
        return state

    def _alternatives(self, node: Node, depth: int) -> list[int]:
        entries = []
        if node.literals:
            texts = tuple(map(spell, node.literals))
            entries.append(self._scalar(frozenset(texts), literal_module, texts))
        for number in node.numbers:
            entries.append(self._scalar(number.shared or number, number_module, number))
        for string in node.strings:
            key = string.text, string.min_length, string.max_length
            entries.append(self._scalar(key, string_module, string))
        for rule in (*node.arrays, *node.objects):
            if (rule, depth) not in self._modules:
                module = self._builder.module()
                self._modules[rule, depth] = entry = self._builder.state(module)
                self._unbuilt.append((rule, module, entry, depth))
            entries.append(self._modules[rule, depth])
        return entries

    def _scalar(self, key: object, make: Callable[[Builder, Any], int], rule: object) -> int:
        return self._modules.get(key) or self._modules.setdefault(key, make(self._builder, rule))
