"""JSON as a syntax. Python's literals are JSON with other words, and with fewer escapes."""

from collections.abc import Callable, Sequence
from json.encoder import encode_basestring
from typing import Any

from fsm_guide.automaton.builder import Builder
from fsm_guide.automaton.kernels.encode import JSON_ANY
from fsm_guide.schema.form import Node, ObjectRule, Scalar, StringRule
from fsm_guide.schema.json.extra_keys import extra_keys
from fsm_guide.schema.json.scalars import WORDS, literal_module, number_module, spell, string_module
from fsm_guide.schema.json.whitespace import Whitespace
from fsm_guide.schema.syntax.base import Syntax
from fsm_guide.schema.syntax.site import Site
from fsm_guide.schema.syntax.watches import key_operands
from fsm_guide.tables.layout import CALL, EXIT, NEW_KEY


class JsonSyntax(Syntax):
    """`words` are its null, true and false. `spelling` says which escapes its strings may have."""

    def __init__(
        self,
        builder: Builder,
        key_order: str,
        whitespace: Whitespace,
        words: tuple[str, str, str] = WORDS,
        spelling: int = JSON_ANY,
    ) -> None:
        super().__init__(builder, key_order)
        self.whitespace, self.words, self._spelling = whitespace, words, spelling
        self._entries: dict[tuple[Node, int], list[int]] = {}

    def document(self, module: int, root: Node, then: int) -> int:
        start = self.value(module, root, then, 0)
        self.finish()
        return start

    def value(self, module: int, node: Node, then: int, depth: int) -> int:
        """Return a state that calls the module of each of the node's rules."""
        key = node, min(depth, self.whitespace.max_depth)
        entries = self._entries.get(key) or self._entries.setdefault(key, self._alternatives(*key))
        builder = self.builder
        state = builder.state(module)
        for entry in entries:
            builder.links += (state, CALL, then, 0, entry)
        return state

    def _alternatives(self, node: Node, depth: int) -> list[int]:
        entries = []
        if node.literals:
            texts = tuple([spell(each, self.words) for each in node.literals])
            entries.append(self._scalar(frozenset(texts), literal_module, texts))
        for number in node.numbers:
            entries.append(self._scalar(number.shared or number, number_module, number))
        for string in node.strings:
            key = string.text, string.min_length, string.max_length
            entries.append(self._scalar(key, lambda _, rule: self.string(rule), string))
        if node.arrays:
            entries += self.containers(node.arrays, depth, lambda m: _Site(self, m, depth, b"[]"))
        if node.objects:
            entries += self.containers(node.objects, depth, lambda m: _Site(self, m, depth, b"{}"))
        return entries

    def string(self, rule: StringRule) -> int:
        """Return the entry of a new module that takes one of these strings."""
        return string_module(self.builder, rule, self._spelling)

    def _scalar(self, key: Any, make: Callable[..., int], *rule: object) -> int:
        return self.modules.get(key) or self.modules.setdefault(key, make(self.builder, *rule))


class _Site(Site):
    stops, punctuation = (b'"',), (b",", b"}", b'":')

    def __init__(self, syntax: JsonSyntax, module: int, depth: int, brackets: bytes) -> None:
        super().__init__(builder := syntax.builder, module)
        self._syntax, self._gaps, self._depth = syntax, syntax.whitespace, depth
        self._opening = brackets[:1]
        self.closer = builder.text(module, brackets[1:], builder.state(module, EXIT))

    def opener(self, first: int, may_be_empty: bool) -> int:
        closer = self.closer if may_be_empty else 0
        inside = self._gaps.after_opener(self.module, self._depth, first, closer)
        return self.builder.text(self.module, self._opening, inside)

    def comma(self, then: int) -> int:
        gap = self._gaps.after_comma(self.module, self._depth, then)
        return self.builder.text(self.module, b",", gap)

    def before_closer(self, then: int) -> int:
        return self._gaps.before_closer(self.module, self._depth, then)

    def value(self, node: Node, then: int, name: str = "") -> int:
        return self._syntax.value(self.module, node, then, self._depth + 1)

    def key(self, name: str) -> bytes:
        return encode_basestring(name)[:-1].encode(errors="surrogatepass")

    def colon(self, then: int) -> int:
        return self.builder.text(self.module, b'":', self._gaps.after_colon(self.module, then))

    def extra_keys(
        self, rule: ObjectRule, values: Sequence[int], n_needed: int, last: int
    ) -> tuple[int, int]:
        builder, module = self.builder, self.module
        operands = key_operands(rule, n_needed, builder.quota)
        gaps = [self._gaps.after_colon(module, value) for value in values]
        colons = [self.act(NEW_KEY, builder.text(module, b":", gap), *operands) for gap in gaps]
        return extra_keys(self._syntax, module, rule, colons)

    def literal(self, value: Scalar) -> bytes:
        return spell(value, self._syntax.words)
