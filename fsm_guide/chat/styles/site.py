"""An array or an object in a style whose text is not JSON."""

import dataclasses
from collections.abc import Callable, Sequence

from fsm_guide.automaton.encode import encode
from fsm_guide.automaton.kernels.encode import UTF8
from fsm_guide.automaton.kernels.facts import LEXICAL
from fsm_guide.chat.markers import Markers
from fsm_guide.chat.styles.descriptions import GAP, Layout, Style
from fsm_guide.constraints.base import Context, build_states
from fsm_guide.constraints.text import Regex
from fsm_guide.errors import UnsupportedError
from fsm_guide.limits import Quota
from fsm_guide.regex.algebra import any_text, from_strings, intersect, subtract, with_length
from fsm_guide.regex.analysis import is_endless, strings
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.regex.memo import remembered
from fsm_guide.regex.patterns import python_regex
from fsm_guide.schema.documents import pointer_to
from fsm_guide.schema.form import ArrayRule, ExtraKeys, Node, ObjectRule, Property, nodes_within
from fsm_guide.schema.syntax.site import Site, Test
from fsm_guide.tables.layout import CALL, EXIT, FRESH_KEY, HASHED, MARK

_MOST_LISTED = 1024  # So few possible extra keys are treated as declared ones.


class Templates(Markers):
    """Adds texts that may hold gaps."""

    def __init__(self, context: Context, module: int, has_gaps: bool) -> None:
        super().__init__(context, module)
        self._has_gaps = has_gaps

    def template(self, template: str, then: int) -> int:
        first, *others = template.split(GAP)
        for text in reversed(others):
            then = self.text(text, then)
            then = self._builder.either(self._module, (then, self.blank(then)))
        return self.text(first, then)

    def blank(self, then: int, hints: int = 0) -> int:
        """Return a state that takes a space or a newline; 0 if there are no gaps."""
        if not self._has_gaps:
            return 0
        state = self._builder.state(self._module, hints)
        for byte in b" \n":
            self._builder.edge(state, byte, byte, then)
        return state


@dataclasses.dataclass(frozen=True)
class Writer:
    """What a container needs of the syntax that it is written in."""

    context: Context
    style: Style
    key_order: str
    defer: bool
    free: CharDfa  # Any string that the style can hold.
    texts: Callable[[int], Templates]  # For a module.
    value: Callable[[Node, Layout], int]  # The entry of a module from a middle to a closer.
    template: Callable[[str], int]  # The entry of a module that takes a template.


class StyledSite(Site):
    """The module also takes `outer`: the closer of the member whose value the container is.

    Keys and items that must not repeat are hashed in a register. A text that turns out to be a
    repeat is no dead end only if it can be made longer.
    """

    def __init__(self, writer: Writer, layout: Layout, outer: str, module: int) -> None:
        super().__init__(writer.context.builder, module)
        self._writer, self._layout, self._outer = writer, layout, outer
        self._texts, self._stop = writer.texts(module), layout.middle.partition("$")[0]
        self.stops = sorted({each[:1] for each in self._texts.spellings(self._stop)})
        self._closing = layout.closing.replace(GAP, "") + outer
        self.closer = self._texts.text(self._closing, self.builder.state(module, EXIT))
        texts = (layout.separator + layout.lead).replace(GAP, ""), self._closing, self._stop
        comma, closer, end = (self._texts.spellings(text)[-1] for text in texts)
        self.punctuation = comma, closer, end
        self._early_tests: Sequence[Test] = ()
        self._may_close: set[int] = set()

    def close_if(self, tests: Sequence[Test], is_tracked: bool = False) -> None:
        """Tests run on a byte. With no closing text to run them on, `value` runs them early."""
        self._early_tests = () if self._closing else tests
        super().close_if(tests if self._closing else (), is_tracked)

    def after_member(self, may_close: bool = True) -> int:
        state = super().after_member(may_close and not self._early_tests)
        if may_close and self._early_tests:
            self._may_close.add(state)
        return state

    def value(self, node: Node, then: int, name: str = "") -> int:
        entry = self._writer.value(node, self._layout)
        more = self.act(CALL, entry, self._trailer(name, then))
        if then not in self._may_close:
            return more
        last = self.act(CALL, entry, self._trailer(name, self._ending))
        return self.either(more, self.tested(self._early_tests, last))

    def _trailer(self, name: str, then: int) -> int:
        """Take the second copy of a key, if there is one. That of an extra key may be any."""
        layout = self._layout
        if name or not layout.trailer:
            return self._texts.text(layout.trailer.replace("$key", layout.written(name)), then)
        then = self._texts.text(layout.trailer.removeprefix("$key"), then)
        return build_states(Regex(layout.extra_key), self._writer.context, self.module, then)

    def opener(self, first: int, may_be_empty: bool) -> int:
        gap = "" if self._outer or GAP not in self._layout.closing else self._writer.style.padding
        empty = self._texts.template(gap, self.closer) if may_be_empty else 0
        inside = self.either(first and self._before(self._layout.lead, first), empty)
        return self._texts.text(self._layout.opening, inside)

    def comma(self, then: int) -> int:
        return self._before(self._layout.separator + self._layout.lead, then)

    def _before(self, template: str, then: int) -> int:
        if template.endswith(GAP):  # Forked before the gap, which else would be hashed with a key.
            ways = filter(None, (then, self._texts.blank(then, LEXICAL)))
            return self.either(*(self._texts.text(template.removesuffix(GAP), way) for way in ways))
        return self.act(CALL, self._writer.template(template), then) if template else then

    def before_closer(self, then: int) -> int:
        return self._texts.template(GAP if GAP in self._layout.closing else "", then)

    def key(self, name: str) -> bytes:
        key = self._layout.written(name)
        closers = "/" if self._layout.trailer else "" if self._layout.lead else " \n})"
        if key.startswith(tuple(closers)) or not key or self._stop[0] in key:
            raise UnsupportedError(f"this style cannot write the key {name!r:.60}. Rename it", "")
        return key.encode(errors="surrogatepass")

    def writable(self, rule: ObjectRule) -> ObjectRule:
        properties, extras = list(rule.properties), []
        taken = {each.name for each in properties}
        for extra in rule.extras:
            names = self._names(extra)
            if (listed := strings(names, _MOST_LISTED)) is None:
                extras.append(ExtraKeys(names, extra.value))
            elif listed:
                properties += [Property(name, extra.value) for name in listed if name not in taken]
                if self._writer.key_order == "declared":
                    self._narrow("here, keys that are not declared come in alphabetical order")
            elif not (
                properties and extra.names is self._writer.free and extra.value.has_every_type
            ):
                self._narrow("this style cannot write keys that are not declared")
        self.may_run_out = not all(is_endless(extra.names or any_text()) for extra in extras)
        if self.may_run_out:
            self._narrow(
                "in this style, a key that is not declared and cannot be made longer is the last "
                "such key of its object"
            )
        enough = rule.enough_extras and bool(extras) and not self.may_run_out
        kept = [
            each for each in properties if each.value or (extras and self._is_extra(each, extras))
        ]
        if not enough and rule.min_properties > sum(bool(p.value) for p in kept) + bool(extras):
            raise UnsupportedError(
                'this style cannot write enough keys for "minProperties". Declare more of them',
                "",
            )
        return dataclasses.replace(
            rule, properties=tuple(kept), extras=tuple(extras), enough_extras=enough
        )

    def _is_extra(self, declared: Property, extras: Sequence[ExtraKeys]) -> bool:
        return any(extra.names and extra.names.accepts(declared.name) for extra in extras)

    def _narrow(self, message: str) -> None:
        if f"#: {message}" not in self._writer.context.narrowed:
            self._writer.context.narrowed.append(f"#: {message}")

    def _names(self, extra: ExtraKeys) -> CharDfa:
        """Return those of the names that can be written."""
        arguments = extra.names, extra.max_length, self._layout.extra_key
        return remembered(_matching, arguments, self.builder.quota)

    def extra_keys(
        self, rule: ObjectRule, values: Sequence[int], n_needed: int, last: int
    ) -> tuple[int, int]:
        quota, languages = self.builder.quota, [e.names or any_text() for e in rule.extras]
        is_covered = all(self._is_extra(each, rule.extras) for each in rule.properties)
        if len(languages) == 1 and is_covered and not self.may_run_out:
            return self._fresh(languages[0], values[0], n_needed > 1), 0
        declared = from_strings([each.name for each in rule.properties], quota)
        return 0, self.either(
            *(
                self._fresh(subtract(names, declared, quota), value, n_needed > 1, last)
                for names, value in zip(languages, values, strict=True)
            )
        )

    def _fresh(self, dfa: CharDfa, then: int, is_demanded: bool, last: int = 0) -> int:
        """Return a state that takes a text which no earlier one in this container equals.

        A text that cannot be made longer marks the member `last`, and no other may follow it. So it
        is always new itself. `is_demanded` says that the container may need several texts.
        """
        builder = self.builder
        fragment = encode(dfa, UTF8, builder.quota)
        shift = builder.fragment(self.module, fragment, HASHED)
        for state in fragment.accepting.tolist():
            if dfa.targets[state].any():
                builder.link(state + shift, FRESH_KEY, then, 0, int(not is_demanded))
            else:
                builder.link(state + shift, MARK, then, last)
        return START + shift

    def can_track(self, rule: ArrayRule) -> bool:
        return self._layout.opening == "[" and not any(
            node.strings or node.objects or any(isinstance(value, str) for value in node.literals)
            for node in nodes_within(rule.item_nodes)
        )

    def distinct_value(self, rule: ArrayRule, node: Node, then: int) -> int:
        writer, texts, style = self._writer, self._texts, self._writer.style
        languages = [
            with_length(each.text or any_text(), each.min_length, None, self.builder.quota)
            for each in node.strings
        ]
        are_strings = all(each.has_only_strings for each in rule.item_nodes)
        is_bounded = any(each.max_length is not None for each in node.strings)
        if are_strings and not is_bounded and all(map(is_endless, languages)):
            closing = texts.text(style.quote, texts.text(self._layout.closer, then))
            ways = [self._fresh(each, closing, rule.may_need_more) for each in languages]
            middle = self._layout.middle.replace("$type", style.mark("string"))
            return texts.template(middle, texts.text(style.quote, self.either(*ways)))
        pointer = pointer_to(rule.unique or ())
        if not writer.defer:
            raise UnsupportedError(
                'in this style, "uniqueItems" needs items from an "enum", or strings that can '
                "always be made longer. Change the items, or pass defer=True to check it after "
                "generation",
                pointer,
            )
        if pointer not in writer.context.deferred:
            writer.context.deferred.append(pointer)
        return self.value(node, then)


def _matching(names: CharDfa | None, most: int | None, pattern: str, quota: Quota) -> CharDfa:
    allowed = python_regex(pattern, quota) if pattern else from_strings([], quota)
    return with_length(intersect(names or any_text(), allowed, quota), 0, most, quota)
