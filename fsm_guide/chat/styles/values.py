"""Builds the values of a schema in a style. Each part of a value is a module, made once."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from fsm_guide.automaton.kernels.encode import JSON_CANONICAL, UTF8
from fsm_guide.chat.bounded_text import closed_text
from fsm_guide.chat.styles.arrays import build_array, build_unique_array
from fsm_guide.chat.styles.conditional import build_conditional_object
from fsm_guide.chat.styles.descriptions import GAP, STYLES, Layout, Style
from fsm_guide.chat.styles.exclusions import Exclusions
from fsm_guide.chat.styles.objects import (
    build_ordered_object,
    build_unordered_object,
    may_be_empty,
)
from fsm_guide.chat.styles.site import Site, Templates
from fsm_guide.constraints.base import Context
from fsm_guide.constraints.json_schema import JsonSchema, root_of, values_of
from fsm_guide.errors import UnsupportedError
from fsm_guide.regex.algebra import any_text, from_strings, subtract
from fsm_guide.regex.patterns import python_regex
from fsm_guide.schema.form import ArrayRule, Node, ObjectRule, StringRule, UniqueArrayRule
from fsm_guide.schema.json.values import Values
from fsm_guide.tables.layout import CALL, EXIT, JUMP


def build_styled(
    schema: JsonSchema,
    context: Context,
    module: int,
    then: int,
    style: str,
    excludes: Sequence[str] = (),
    has_gaps: bool = True,
    root: Node | None = None,
) -> int:
    """Like `build_states`, in a style, and with no string or key that holds one of `excludes`.

    A `root` stands in for the schema's own values.
    """
    root = root or root_of(schema, context)

    def kept(key: Hashable, make: Callable[[], Any]) -> Any:
        return context.memo.get(key) or context.memo.setdefault(key, make())

    values, allowance = values_of(schema, context), context.builder.allowance
    banned = (*excludes, *(STYLES[style].banned if style in STYLES else ()))
    exclusions: Exclusions = kept((Exclusions, banned), lambda: Exclusions(banned, allowance))
    if style == "json":
        return values.document(module, exclusions.apply(root), then)
    styled: _Styled = kept(
        (style, values, banned, has_gaps),
        lambda: _Styled(context, STYLES[style], values, exclusions, has_gaps),
    )
    return styled.document(module, exclusions.apply(root), then)


class _Styled:
    def __init__(
        self,
        context: Context,
        style: Style,
        json_values: Values,
        exclusions: Exclusions,
        has_gaps: bool,
    ) -> None:
        self._context, self._builder, self._style = context, context.builder, style
        self._json, self._free, self._has_gaps = json_values, exclusions.free, has_gaps
        self._is_ordered = not json_values.any_order
        self._modules: dict[Hashable, int] = {}
        self._unbuilt: list[tuple[Callable[[int], int], int, int]] = []

    def document(self, module: int, root: Node, then: int) -> int:
        builder, layout = self._builder, self._style.arguments
        if layout.opening:  # Then any value can stand alone.
            ways = [builder.action(module, CALL, self._value(root, Layout("$value")), then)]
        elif not root.objects:
            raise UnsupportedError('this style writes only objects. Write "type": "object"', "")
        else:
            entries = [self._container(rule, layout, "") for rule in root.objects]
            ways = [builder.action(module, CALL, entry, then) for entry in entries]
            ways += [then] * any(map(may_be_empty, root.objects))
        while self._unbuilt:
            build, home, entry = self._unbuilt.pop()
            builder.link(entry, JUMP, build(home))
        return builder.either(module, ways)

    def _module(self, key: Hashable, build: Callable[[int], int]) -> int:
        """Return the entry of a module. It is built later, since values may be recursive."""
        if key not in self._modules:
            module = self._builder.module()
            self._modules[key] = self._builder.state(module)
            self._unbuilt.append((build, module, self._modules[key]))
        return self._modules[key]

    def _texts(self, module: int) -> Templates:
        return Templates(self._context, module, self._has_gaps)

    def _template(self, template: str) -> int:
        return self._module(
            template,
            lambda module: self._texts(module).template(
                template, self._builder.state(module, EXIT)
            ),
        )

    def _container(
        self, rule: ArrayRule | UniqueArrayRule | ObjectRule, layout: Layout, closer: str
    ) -> int:
        """The module takes the closer of the member that it is the value of, too."""

        def build(module: int) -> int:
            texts, end = self._texts(module), self._builder.state(module, EXIT)
            ending = texts.template(layout.closing + closer, end)
            gap = "" if closer else self._style.padding
            empty = texts.template(layout.closing.replace(GAP, gap) + closer, end)
            site = Site(
                self._context,
                module,
                layout,
                texts,
                lambda node: self._value(node, layout),
                self._template,
                ending,
                empty,
            )
            if isinstance(rule, ArrayRule):
                return build_array(site, rule, self._style)
            return texts.text(layout.opening, self._inside(site, rule))

        return self._module((rule, layout, closer), build)

    def _inside(self, site: Site, rule: UniqueArrayRule | ObjectRule) -> int:
        if isinstance(rule, UniqueArrayRule):
            return build_unique_array(site, rule)
        if rule.groups:
            return build_conditional_object(site, rule, self._is_ordered)
        return (build_ordered_object if self._is_ordered else build_unordered_object)(site, rule)

    def _value(self, node: Node, layout: Layout) -> int:
        def build(module: int) -> int:
            texts, marked = self._texts(module), defaultdict(list)
            for kind, state in self._ways(module, node, layout.closer):
                marked[self._style.types.get(kind, "")].append(state)
            if not any(map(any, marked.values())):
                raise UnsupportedError("this style can write none of a part's values", "")
            before, _, after = layout.middle.partition("$type")
            states = {mark: self._builder.either(module, each) for mark, each in marked.items()}
            choices = [(mark + after, state) for mark, state in states.items() if state]
            return texts.template(before, texts.one_of(choices))

        strings = tuple((each.text, each.min_length, each.max_length) for each in node.strings)
        numbers = tuple(each.shared or each for each in node.numbers)
        parts = json.dumps(node.literals), numbers, strings, node.arrays, node.objects
        return self._module((parts, layout), build)

    def _ways(self, module: int, node: Node, closer: str) -> list[tuple[str, int]]:
        """Return states that take a value and the closer, each with the value's JSON type."""
        builder, style, texts = self._builder, self._style, self._texts(module)
        end = builder.state(module, EXIT)
        after, padded = texts.template(style.padding + closer, end), []
        words = dict(zip(("null", "true", "false"), style.words, strict=True))
        for each in node.literals:
            if not isinstance(each, str):
                kind = "null" if each is None else "boolean" if type(each) is bool else "number"
                padded.append((kind, words.get(json.dumps(each), json.dumps(each))))
        ways = [
            (kind, texts.one_of((text, after) for other, text in padded if other == kind))
            for kind in dict(padded)
        ]
        if node.numbers:
            ways.append(("number", self._json.document(module, Node(numbers=node.numbers), after)))
        nested = []
        for kind, layout, part in (
            ("array", style.arrays, Node(arrays=node.arrays)),
            ("object", style.objects, Node(objects=node.objects)),
        ):
            if layout is not None:
                entries = [
                    self._container(r, layout, closer) for r in (*part.arrays, *part.objects)
                ]
                nested += [(kind, builder.action(module, CALL, entry, end)) for entry in entries]
            elif part.arrays or part.objects:
                ways.append((kind, self._json.document(module, part, after)))
        rules = list(node.strings)
        if literals := [each for each in node.literals if isinstance(each, str)]:
            rules.append(StringRule(from_strings(literals, builder.allowance)))
        return [
            *((kind, texts.template(style.padding, state)) for kind, state in ways),
            *nested,
            *(("string", self._string(module, rule, closer, end)) for rule in rules),
        ]

    def _string(self, module: int, rule: StringRule, closer: str, end: int) -> int:
        builder, style, texts = self._builder, self._style, self._texts(module)
        dfa, bounds = rule.text or any_text(), (rule.min_length, rule.max_length)

        def between(opening: str, closing: str, is_bare: bool, then: int) -> int:
            key = dfa, bounds, closing, is_bare
            if key not in self._modules:
                language, allowance = dfa, builder.allowance
                if is_bare:  # Such a string would lose its first or last character to the frame.
                    framed = python_regex(f"(?s){style.frame}.*|.*{style.frame}", allowance)
                    language = subtract(dfa, framed, allowance)
                spelling = JSON_CANONICAL if style.escapes else UTF8
                self._modules[key] = closed_text(
                    self._context, language, *bounds, [closing], spelling
                )
            entry = self._modules[key]
            return entry and texts.text(opening, builder.action(module, CALL, entry, then))

        if style.quote:
            return between(style.quote, style.quote, False, texts.text(closer, end))
        if not style.frame or (dfa is self._free and bounds == (0, None)):
            return between("", closer, False, end)
        framed = between(style.frame, style.frame + closer, False, end) if self._has_gaps else 0
        return builder.either(module, [framed, between("", closer, True, end)])
