"""Structural tags: free text, markers and constrained bodies, as vLLM and SGLang take them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fsm_guide.automaton.tokens import token_except
from fsm_guide.chat.bounded_text import (
    capped_text,
    closed_text,
    text_without,
)
from fsm_guide.chat.documents import Fields, as_data
from fsm_guide.chat.markers import Markers
from fsm_guide.chat.options import placed, schema_options
from fsm_guide.chat.styles.descriptions import STYLES
from fsm_guide.chat.styles.syntax import build_styled
from fsm_guide.chat.token_fields import TokenFields
from fsm_guide.constraints.base import Constraint, Context, build_states
from fsm_guide.constraints.grammar import Grammar
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.constraints.text import Regex
from fsm_guide.errors import LimitError, UnsatisfiableError, UsageError
from fsm_guide.regex.algebra import with_length
from fsm_guide.tables.layout import CALL, EXIT, JUMP
from fsm_guide.vocabulary.tables import special_token


class StructuralTag(Constraint):
    """A `{"type": "structural_tag", ...}` object, as data or as JSON text.

    It has either `structures` and `triggers`, or a `format` made of XGrammar's nodes. The options
    are `JsonSchema`'s, and hold for each schema in it.
    """

    _kind = "structural_tag"

    def __init__(
        self,
        spec: Any,
        *,
        key_order: str = "required",
        whitespace: str | int = "flexible",
        max_indent: int = 64,
        extra_keys: bool | str = True,
        defer: bool = False,
        registry: Mapping[str, Any] | None = None,
    ) -> None:
        self._options = schema_options(
            key_order=key_order,
            whitespace=whitespace,
            max_indent=max_indent,
            extra_keys=extra_keys,
            defer=defer,
            registry=registry,
        )
        self._spec = as_data(spec, "The structural tag")

    def _fields(self) -> dict[str, Any]:
        return {"spec": self._spec, **self._options}

    def _build(self, context: Context, module: int, then: int) -> int:
        spec, nodes = Fields(self._spec, ""), _Nodes(context, self._options, module, 0)
        if spec.get("type", str, "structural_tag") != "structural_tag":
            raise spec.error("type", 'expected "structural_tag". Put other nodes under "format"')
        if "format" not in spec.data:
            spec.allow_only(("type", "structures", "triggers", "at_least_one"))
            return nodes.structures(spec, _After(then))
        spec.allow_only(("type", "format"))
        try:
            return nodes.build(spec.child("format"), _After(then))
        except RecursionError:
            raise LimitError("The format is nested too deeply for Python's stack.") from None


@dataclass(frozen=True, slots=True)
class _After:
    """What follows a node."""

    state: int
    ends: tuple[str, ...] = ()  # Of the enclosing tag. Free text cannot hold them.
    past_end: int = 0  # The state after those, if `state` does nothing but take one of them.

    def then(self, state: int) -> "_After":
        return _After(state, self.ends)


# A tag's begin, and how to build its rest given what follows the tag.
_Tag = tuple[str, Callable[[int], int]]


class _Nodes:
    """Builds format nodes in one module. Each type has a method of its name."""

    def __init__(self, context: Context, options: dict[str, Any], module: int, depth: int) -> None:
        self.options = options
        self.context = context
        self.builder = context.builder
        self.module = module
        self.markers = Markers(context, module)
        self.tokens = TokenFields(context.vocabulary)
        self.depth = depth

    def build(self, node: Fields, after: _After) -> int:
        kind = node.get("type", str)
        if kind not in _TYPES:
            raise node.unsupported("type", f"{kind!r:.60} is not among {', '.join(_TYPES)}")
        method, fields = _TYPES[kind]
        node.allow_only(("type", *fields.split()))
        self.builder.check_limits()
        if self.depth >= self.builder.quota.limits.max_depth:
            raise self.builder.quota.exceeded("max_depth", "The format's nesting", node.pointer)
        self.depth += 1
        entry = method(self, node, after)
        self.depth -= 1
        if not entry:
            raise UnsatisfiableError("no text matches this, as it offers no choice", node.pointer)
        return entry

    def _embed(self, make: Callable[[], Constraint], node: Fields, name: str, then: int) -> int:
        with placed(self.context, f"{node.pointer}/{name}"):
            return build_states(make(), self.context, self.module, then)

    def const_string(self, node: Fields, after: _After) -> int:
        return self.markers.text(node.get("value", str), after.state)

    def json_schema(self, node: Fields, after: _After) -> int:
        style = node.get("style", str, "json" if node.data["type"] == "json_schema" else "qwen_xml")
        if style != "json" and style not in STYLES:
            raise node.unsupported("style", f"{style!r:.60} is not among json, {', '.join(STYLES)}")
        excludes = node.strings("excludes", [])
        if any("\\" in each for each in excludes):
            raise node.unsupported(
                "excludes", "JSON's escapes hold backslashes. Exclude no such text"
            )
        options = dict(self.options)
        if "whitespace" in node.data:
            try:
                schema_options(whitespace=node.data["whitespace"])
                options["whitespace"] = node.data["whitespace"]
            except UsageError as error:
                raise node.error("whitespace", str(error)) from None
        if node.get("any_order", bool, False):
            options["key_order"] = "any"
        if (most := node.get("max_whitespace_cnt", int, 65)) <= 0:
            options["whitespace"] = "compact"
        elif node.data.get("max_whitespace_cnt"):  # A gap is one character, and then an indent.
            options["max_indent"] = min(most - 1, 64)
            if options.get("whitespace", "flexible") == "flexible":
                options["whitespace"] = "loose"
        schema = node.any("json_schema")
        with placed(self.context, f"{node.pointer}/json_schema"):
            place = self.context, self.module, after.state
            return build_styled(
                JsonSchema(schema, **options), *place, STYLES.get(style), excludes, most > 0
            )

    def regex(self, node: Fields, after: _After) -> int:
        pattern = node.get("pattern", str)
        return self._embed(lambda: Regex(pattern), node, "pattern", after.state)

    def grammar(self, node: Fields, after: _After) -> int:
        if node.get("syntax", str, "ebnf") not in ("ebnf", "lark"):
            raise node.error("syntax", 'expected "ebnf" or "lark"')
        text = node.get("grammar", str)
        return self._embed(lambda: Grammar(text), node, "grammar", after.state)

    def token(self, node: Fields, after: _After) -> int:
        vocabulary, token = self.context.vocabulary, node.any("token")
        if (token_id := self.tokens.id_of(node, "token", token)) in vocabulary.eos_token_ids:
            return self.markers.text(self.tokens.text_of(node, "token", token), after.state)
        spelling = vocabulary.tokens[token_id] or special_token(token_id)
        return self.builder.text(self.module, spelling, after.state)

    def exclude_token(self, node: Fields, after: _After) -> int:
        builder, vocabulary = self.builder, self.context.vocabulary
        excluded = frozenset((*self.tokens.ids(node, "exclude_tokens"), *vocabulary.eos_token_ids))
        if (key := (token_except, excluded)) not in self.context.memo:
            self.context.memo[key] = token_except(builder, vocabulary, excluded)
        entry = self.context.memo[key]
        special = 0
        for token_id in sorted({*vocabulary.special_tokens.values()} - excluded):
            special = builder.text(self.module, special_token(token_id), after.state, special)
        plain = entry and builder.action(self.module, CALL, entry, after.state)
        return builder.either(self.module, [plain, special])

    def sequence(self, node: Fields, after: _After) -> int:
        for element in reversed(node.children("elements")):
            after = after.then(self.build(element, after))
        return after.state

    def either(self, node: Fields, after: _After) -> int:
        entries = [self.build(element, after) for element in node.children("elements")]
        return self.builder.either(self.module, entries)

    def repeat(self, node: Fields, after: _After) -> int:
        least, most = _BOUNDS.get(node.data["type"]) or (node.get("min", int), node.get("max", int))
        if least < 0 or (most != -1 and most < least):
            raise node.error("max", "expected 0 <= min <= max, or a max of -1")
        builder, content, entry = self.builder, node.child("content"), after.state
        if (least, most) == (0, 1):
            return builder.either(self.module, [self.build(content, after), entry])
        # A call takes at least one byte, so content that can be empty makes no endless loop.
        inner = _Nodes(self.context, self.options, builder.module(), self.depth)
        body = inner.build(content, after.then(builder.state(inner.module, EXIT)))
        for _ in range(1 if most == -1 else most - least):
            builder.check_limits()
            resume, entry = entry, builder.action(self.module, JUMP, after.state)
            builder.link(entry, CALL, body, entry if most == -1 else resume)
        for _ in range(least):
            entry = self.build(content, after.then(entry))
        return entry

    def _tag(self, node: Fields) -> _Tag:
        node.allow_only(("type", "begin", "content", "end"))
        if node.get("type", str, "tag") != "tag":
            raise node.error("type", 'expected "tag"')
        many = isinstance(node.any("end"), list)
        ends = node.get("end", list) if many else [self.tokens.marker(node, "end")]
        if not ends or not all(isinstance(end, str) for end in ends):
            raise node.error("end", "expected a string, or a list of at least one")

        def rest(then: int) -> int:
            closing = self.markers.one_of((end, then) for end in ends)
            after = _After(closing, tuple(filter(None, ends)), then if all(ends) else 0)
            return self.build(node.child("content"), after)

        return self.tokens.marker(node, "begin"), rest

    def _one_tag(self, tags: Sequence[_Tag], then: int) -> int:
        return self.markers.one_of((begin, rest(then)) for begin, rest in tags)

    def tag(self, node: Fields, after: _After) -> int:
        return self._one_tag([self._tag(node)], after.state)

    def tags_with_separator(self, node: Fields, after: _After) -> int:
        tags, separator = list(map(self._tag, node.children("tags"))), node.get("separator", str)
        if not separator and not all(begin for begin, _ in tags):
            raise node.error("separator", "where this is empty, each tag needs a begin")
        between = self.builder.action(self.module, JUMP, after.state)
        entry = self._one_tag(tags, between)
        if entry and not node.get("stop_after_first", bool, False):
            self.builder.link(between, JUMP, self.markers.text(separator, entry))
        if node.get("at_least_one", bool, False):
            return entry
        return self.builder.either(self.module, [entry, after.state])

    def _free_text(
        self,
        after: _After,
        triggers: Sequence[str],
        tags: Sequence[_Tag] = (),
        loop: bool = True,
        tag_first: bool = False,
    ) -> int:
        begins = [begin for begin, _ in tags]
        bodies: list[int] = []

        def build_bodies(entry: int) -> list[int]:
            bodies.extend(rest(entry if loop else after.state) for _, rest in tags)
            return bodies

        if after.past_end:
            entry = self.markers.text_up_to(
                after.ends, after.past_end, triggers, begins, build_bodies
            )
        else:
            entry = self.markers.free_text(
                after.state, [*triggers, *after.ends], begins, build_bodies
            )
        return self.markers.one_of(zip(begins, bodies, strict=True)) if tag_first else entry

    def _excluded(self, node: Fields) -> list[str]:
        return node.strings("excludes", []) + self.tokens.texts(node, "exclude_tokens")

    def any_text(self, node: Fields, after: _After) -> int:
        excluded, builder = self._excluded(node), self.builder
        n_tokens, n_chars = (_bound(node, name) for name in ("max_tokens", "max_chars"))
        if n_tokens is None and n_chars is None:
            return self._free_text(after, excluded)
        if 0 in (n_tokens, n_chars):
            return after.state
        dfa = text_without([*excluded, *after.ends], builder.quota)
        if n_tokens is None and after.past_end:
            entry = closed_text(self.context, dfa, 0, n_chars, after.ends)
            return builder.action(self.module, CALL, entry, after.past_end)
        dfa = with_length(dfa, 0, n_chars, builder.quota)
        entry = capped_text(self.context, dfa, n_tokens or 0)
        call = builder.action(self.module, CALL, entry, after.state)
        return builder.either(self.module, [call, after.state])

    def triggered_tags(self, node: Fields, after: _After) -> int:
        tags = list(map(self._tag, node.children("tags")))
        by_token = "trigger_tokens" in node.data
        triggers = (
            self.tokens.texts(node, "trigger_tokens") if by_token else node.strings("triggers")
        )
        _check_triggers(node, "tags", tags, triggers)
        loop = not node.get("stop_after_first", bool, False)
        tag_first = node.get("at_least_one", bool, False)
        return self._free_text(after, triggers + self._excluded(node), tags, loop, tag_first)

    def dispatch(self, node: Fields, after: _After) -> int:
        def rule(number: int, pair: object) -> _Tag:
            if not isinstance(pair, list) or len(pair) != 2 or not (pair[0] or pair[0] == 0):
                raise node.error(f"rules/{number}", "expected a trigger and a format")
            trigger, content = pair[0], Fields(pair[1], f"{node.pointer}/rules/{number}/1")
            if node.data["type"] != "dispatch" or not isinstance(trigger, str):
                trigger = self.tokens.text_of(node, f"rules/{number}/0", trigger)
            return trigger, lambda then: self.build(content, after.then(then))

        tags = [rule(number, pair) for number, pair in enumerate(node.get("rules", list))]
        triggers = [begin for begin, _ in tags] + self._excluded(node)
        return self._free_text(after, triggers, tags, node.get("loop", bool, True))

    def structures(self, spec: Fields, after: _After) -> int:
        def tag(node: Fields) -> _Tag:
            node.allow_only(("begin", "schema", "end"))
            schema, end = node.data.get("schema", True), node.get("end", str)
            return node.get("begin", str), lambda then: self._embed(
                lambda: JsonSchema(schema, **self.options),
                node,
                "schema",
                self.markers.text(end, then),
            )

        tags, triggers = list(map(tag, spec.children("structures"))), spec.strings("triggers")
        _check_triggers(spec, "structures", tags, triggers)
        tag_first = spec.get("at_least_one", bool, False)
        return self._free_text(after, triggers, tags, tag_first=tag_first)


def _bound(node: Fields, name: str) -> int | None:
    if name in node.data and node.get(name, int) < 0:
        raise node.error(name, "expected an integer from 0")
    return node.data.get(name)


def _check_triggers(node: Fields, name: str, tags: list[_Tag], triggers: list[str]) -> None:
    starts = tuple(triggers)
    for number, (begin, _) in enumerate(tags):
        if not begin.startswith(starts):
            raise node.error(
                f"{name}/{number}/begin", f"{begin!r:.60} starts with no trigger. Add one for it"
            )


_BOUNDS = {"optional": (0, 1), "star": (0, -1), "plus": (1, -1)}
_OPTIONS = "tags at_least_one stop_after_first"
_TYPES: dict[str, tuple[Callable[[_Nodes, Fields, _After], int], str]] = {
    "const_string": (_Nodes.const_string, "value"),
    "json_schema": (
        _Nodes.json_schema,
        "json_schema style any_order max_whitespace_cnt excludes whitespace",
    ),
    "qwen_xml_parameter": (_Nodes.json_schema, "json_schema"),
    "regex": (_Nodes.regex, "pattern"),
    "grammar": (_Nodes.grammar, "grammar syntax"),
    "token": (_Nodes.token, "token"),
    "exclude_token": (_Nodes.exclude_token, "exclude_tokens"),
    "any_text": (_Nodes.any_text, "excludes max_tokens max_chars"),
    "any_tokens": (_Nodes.any_text, "exclude_tokens max_tokens"),
    "sequence": (_Nodes.sequence, "elements"),
    "or": (_Nodes.either, "elements"),
    "optional": (_Nodes.repeat, "content"),
    "star": (_Nodes.repeat, "content"),
    "plus": (_Nodes.repeat, "content"),
    "repeat": (_Nodes.repeat, "content min max"),
    "tag": (_Nodes.tag, "begin content end"),
    "tags_with_separator": (_Nodes.tags_with_separator, f"separator {_OPTIONS}"),
    "triggered_tags": (_Nodes.triggered_tags, f"triggers excludes {_OPTIONS}"),
    "token_triggered_tags": (_Nodes.triggered_tags, f"trigger_tokens exclude_tokens {_OPTIONS}"),
    "dispatch": (_Nodes.dispatch, "rules loop excludes"),
    "token_dispatch": (_Nodes.dispatch, "rules loop exclude_tokens"),
}
