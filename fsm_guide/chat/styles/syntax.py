"""A style as a syntax. Each part of a value is a module, made once."""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from fsm_guide.chat.bounded_text import closed_text
from fsm_guide.chat.styles.descriptions import MEANINGS, REPR, Layout, Style
from fsm_guide.chat.styles.exclusions import Exclusions
from fsm_guide.chat.styles.site import StyledSite, Templates, Writer
from fsm_guide.chat.styles.strings import NestedJson, python_string
from fsm_guide.constraints.base import Context
from fsm_guide.constraints.json_schema import JsonSchema, build_json, defers, root_of, syntax_of
from fsm_guide.errors import UnsupportedError
from fsm_guide.regex.algebra import any_text, from_strings, subtract
from fsm_guide.regex.patterns import python_regex
from fsm_guide.schema.form import ArrayRule, Node, StringRule, nodes_within
from fsm_guide.schema.json.scalars import spell
from fsm_guide.schema.json.syntax import JsonSyntax
from fsm_guide.schema.syntax.base import Container, Syntax
from fsm_guide.tables.layout import CALL, EXIT


def build_styled(
    schema: JsonSchema,
    context: Context,
    module: int,
    then: int,
    style: Style | None,
    excludes: Sequence[str] = (),
    has_gaps: bool = True,
    root: Node | None = None,
) -> int:
    """Like `build_states`, in a style, and with no string or key that holds one of `excludes`.

    Without a style, it is JSON. A `root` stands in for the schema's own values.
    """
    root = root or root_of(schema, context)

    def kept(key: Hashable, make: Callable[[], Any]) -> Any:
        return context.memo.get(key) or context.memo.setdefault(key, make())

    quota = context.builder.quota
    banned = (*excludes, *(style.banned if style else ()))
    exclusions: Exclusions = kept((Exclusions, banned), lambda: Exclusions(banned, quota))
    if style is None:
        return build_json(schema, context, module, exclusions.apply(root), then)
    plain, defer = syntax_of(schema, context), defers(schema)
    styled: _Styled = kept(
        (style, plain, banned, has_gaps, defer),
        lambda: _Styled(context, style, plain, exclusions, has_gaps, defer),
    )
    return styled.document(module, exclusions.apply(root), then)


class _Styled(Syntax):
    def __init__(
        self,
        context: Context,
        style: Style,
        plain: JsonSyntax,
        exclusions: Exclusions,
        has_gaps: bool,
        defer: bool,
    ) -> None:
        super().__init__(context.builder, plain.key_order)
        self._context, self._style = context, style
        self._free, self._has_gaps = exclusions.free, has_gaps
        self._json = NestedJson(context, plain, style, self._free)
        self._reprs = style.reprs and _Styled(context, REPR, plain, exclusions, has_gaps, defer)
        self._texts = functools.partial(Templates, context, has_gaps=has_gaps)
        self._writer = Writer(
            context,
            style,
            self.key_order,
            defer,
            self._free,
            self._texts,
            self._value,
            self._template,
        )

    def document(self, module: int, root: Node, then: int) -> int:
        builder, layout = self.builder, self._style.arguments
        if layout.opening:  # Then any value can stand alone.
            ways = [builder.action(module, CALL, self._value(root, Layout("$value")), then)]
        elif not root.objects:
            raise UnsupportedError('this style writes only objects. Write "type": "object"', "")
        else:
            ways = self._calls(module, root.objects, layout, "", then)
            ways += [then] * any(rule.may_be_empty for rule in root.objects)
        self.finish()
        return builder.either(module, ways)

    def _template(self, template: str) -> int:
        return self.module(
            template,
            lambda module: self._texts(module).template(template, self.builder.state(module, EXIT)),
        )

    def _calls(
        self, module: int, rules: Sequence[Container], layout: Layout, closer: str, then: int
    ) -> list[int]:
        """Return a state for each rule, which takes one of its containers and then `closer`."""
        site = functools.partial(StyledSite, self._writer, layout, closer)
        entries = self.containers(rules, (layout, closer), site)
        return [self.builder.action(module, CALL, entry, then) for entry in entries]

    def _value(self, node: Node, layout: Layout) -> int:
        def build(module: int) -> int:
            texts, marked = self._texts(module), defaultdict(list)
            for kind, state in self._ways(module, node, layout.closer):
                marked[self._style.mark(kind)].append(state)
            if not any(map(any, marked.values())):
                raise UnsupportedError("this style can write none of a part's values", "")
            before, _, after = layout.middle.partition("$type")
            states = {mark: self.builder.either(module, each) for mark, each in marked.items()}
            choices = [(mark + after, state) for mark, state in states.items() if state]
            return texts.template(before, texts.one_of(choices))

        strings = tuple((each.text, each.min_length, each.max_length) for each in node.strings)
        numbers = tuple(each.shared or each for each in node.numbers)
        parts = json.dumps(node.literals), numbers, strings, node.arrays, node.objects
        return self.module((parts, layout), build)

    def _ways(self, module: int, node: Node, closer: str) -> list[tuple[str, int]]:
        """Return states that take a value and the closer, each with the value's JSON type."""
        builder, style, texts = self.builder, self._style, self._texts(module)
        end = builder.state(module, EXIT)
        after, padded = texts.template(style.padding + closer, end), []
        for each in node.literals:
            if not isinstance(each, str):
                kind = "null" if each is None else "boolean" if type(each) is bool else "number"
                text = spell(each).decode()
                words = [word for word in style.words if MEANINGS[word] == text]
                padded += [(kind, word) for word in words or [text]]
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
                calls = self._calls(module, (*part.arrays, *part.objects), layout, closer, end)
                nested += [(kind, call) for call in calls]
            elif part.arrays or part.objects:
                ways.append((kind, self._json.document(module, part, after)))
                if self._reprs and self._has_repr(part):
                    ways.append((kind, self._reprs.document(module, part, after)))
        rules = list(node.strings)
        if literals := [each for each in node.literals if isinstance(each, str)]:
            rules.append(StringRule(from_strings(literals, builder.quota)))
        return [
            *((kind, texts.template(style.padding, state)) for kind, state in ways),
            *nested,
            *(("string", self._string(module, rule, closer, end)) for rule in rules),
        ]

    def _has_repr(self, root: Node) -> bool:
        """Return whether `REPR` can write all that is asked of a value. If not, JSON has to."""
        for node in nodes_within([root]):
            if any(isinstance(each, ArrayRule) and each.unique is not None for each in node.arrays):
                return False
            for rule in node.objects:
                if (
                    rule.min_properties > len(rule.required)
                    or not all(re.fullmatch(REPR.arguments.names, p.name) for p in rule.properties)
                    or any(e.names not in (None, self._free) or e.max_length for e in rule.extras)
                ):
                    return False
        return True

    def _string(self, module: int, rule: StringRule, closer: str, end: int) -> int:
        builder, style, texts = self.builder, self._style, self._texts(module)
        dfa, bounds = rule.text or any_text(), (rule.min_length, rule.max_length)

        def between(opening: str, closing: str, is_bare: bool, then: int) -> int:
            key = rule.text, bounds, closing, is_bare
            if key not in self.modules:
                language, quota = dfa, builder.quota
                if is_bare:  # Such a string would lose its start or its end to the frame.
                    framed = python_regex(
                        "(?s){}.*|.*{}".format(*map(re.escape, style.frame)), quota
                    )
                    language = subtract(dfa, framed, quota)
                escaped = functools.partial(python_string, quote=closing, newlines=style.newlines)
                how: dict[str, Any] = {"spell": escaped} if style.escapes else {}
                self.modules[key] = closed_text(self._context, language, *bounds, [closing], **how)
            entry = self.modules[key]
            return entry and texts.text(opening, builder.action(module, CALL, entry, then))

        if style.quote:
            quotes, then = (
                [style.quote, *[REPR.quote] * (style.escapes and style.reprs)],
                texts.text(closer, end),
            )
            return builder.either(module, [between(each, each, False, then) for each in quotes])
        if not any(style.frame) or (dfa is self._free and bounds == (0, None)):
            return between("", closer, False, end)
        before, after = style.frame
        framed = between(before, after + closer, False, end) if self._has_gaps else 0
        return builder.either(module, [framed, between("", closer, True, end)])
