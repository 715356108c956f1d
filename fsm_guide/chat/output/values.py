"""Values as a model wrote them, and how their schema chooses where a text has several readings."""

import contextlib
import functools
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

from fsm_guide.chat.styles.descriptions import MEANINGS, PYTHON_WORDS, Style
from fsm_guide.constraints.json_schema import JsonSchema, documents_of, form_of
from fsm_guide.errors import ConstraintError
from fsm_guide.limits import Limits, Quota
from fsm_guide.schema.finite import identity
from fsm_guide.schema.form import ArrayRule, Node, ObjectRule, UniqueArrayRule
from fsm_guide.schema.json.scalars import spell


@dataclass(frozen=True, slots=True)
class Word:
    """A number, true, false or null, as it is spelt."""

    text: str


@dataclass(frozen=True, slots=True, eq=False)
class Either:
    """The readings of one text, the likeliest first: `1` may be a number or a string."""

    readings: Sequence["Value"]


Value: TypeAlias = str | Word | Either | list[Any] | dict[str, Any]


_LEXEME = re.compile(r"""(?s)"(?:[^"\\]|\\.)*"?|'(?:[^'\\]|\\.)*'?|\w+""")
_RESPELT = {"\\'": "'", '"': '\\"', "\n": "\\n"}


def from_literal(text: str, style: Style) -> Value | None:
    """Like `from_json`, with the words and the quotes that a style has."""
    if (word := text.strip()) in MEANINGS:
        return Word(MEANINGS[word]) if word in style.words else None

    def as_in_json(found: re.Match[str]) -> str:
        quote, inside, end = found[0][0], found[0][1:-1], found[0][1:][-1:]
        if quote not in "\"'" or end != quote:
            return MEANINGS[found[0]] if found[0] in PYTHON_WORDS else found[0]
        return '"' + re.sub(r'\\.|["\n]', lambda each: _RESPELT.get(each[0], each[0]), inside) + '"'

    return from_json(
        _LEXEME.sub(as_in_json, text) if style.reprs or style.words[0] == "None" else text
    )


def from_json(text: str) -> Value | None:
    """Return None if the text is no JSON, or has a key twice."""

    def refuse(_: object) -> NoReturn:
        raise ValueError

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return dict(pairs) if len(dict(pairs)) == len(pairs) else refuse(pairs)

    hooks: dict[str, Any] = {"parse_int": Word, "parse_float": Word, "parse_constant": refuse}
    try:
        return _with_words(json.loads(text, object_pairs_hook=members, **hooks))
    except (ValueError, RecursionError):
        return None


def _with_words(value: Any) -> Value:
    if isinstance(value, dict):
        return {key: _with_words(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_words(each) for each in value]
    return value if isinstance(value, str | Word) else Word(json.dumps(value))


def as_json(value: Value, schema: JsonSchema) -> str:
    """Return the likeliest reading that `schema` admits; if there is none, one to complain of."""
    try:
        return _Chooser().nearest(value, _root_of(schema))
    except RecursionError:  # The encoder needs far less of the stack.
        return json.dumps(value, ensure_ascii=False, default=_first_reading)


def _first_reading(value: Word | Either) -> Any:
    return json.loads(value.text) if isinstance(value, Word) else value.readings[0]


@functools.lru_cache(maxsize=256)
def _root_of(schema: JsonSchema) -> Node:
    try:
        return form_of(schema, documents_of(schema), Quota(Limits(max_seconds=3600))).root
    except ConstraintError:  # Then no guide has written the text either.
        return Node()


class _Chooser:
    """Follows the normal form that guides are built from, so it finds the reading that one took.

    The members of one rule are chosen independently, so the work is at most values times nodes.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[int, Node], str] = {}

    def fit(self, value: Value, node: Node | None) -> str:
        """Return the JSON of a reading that lies in `node`, or ""."""
        if node and (id(value), node) not in self._known:
            self._known[id(value), node] = self._fit(value, node)
        return self._known[id(value), node] if node else ""

    def _fit(self, value: Value, node: Node) -> str:
        if isinstance(value, Either):
            for each in value.readings:
                with contextlib.suppress(RecursionError):  # Countless brackets are also a string.
                    if text := self.fit(each, node):
                        return text
            return ""
        if isinstance(value, dict):
            found = (self._object(value, rule) for rule in node.objects)
        elif isinstance(value, list):
            found = (self._array(value, rule) for rule in node.arrays)
        elif isinstance(value, Word):
            is_listed = value.text.encode() in map(spell, node.literals)
            fits = is_listed or any(rule.spellings.accepts(value.text) for rule in node.numbers)
            return value.text * fits
        else:
            fits = value in node.literals or any(
                _is_within(len(value), rule.min_length, rule.max_length)
                and (rule.text is None or rule.text.accepts(value))
                for rule in node.strings
            )
            return _quoted(value) * fits
        return _best(found)

    def _object(self, members: dict[str, Value], rule: ObjectRule) -> str:
        declared = {each.name: each for each in rule.properties}
        if any(each.required and each.name not in members for each in rule.properties):
            return ""
        if not _is_within(len(members), rule.min_properties, rule.max_properties):
            return ""
        texts = {key: self.fit(value, _node_of(rule, key)) for key, value in members.items()}
        for group in rule.groups:
            keys = members.keys() & {key for each in group for key, _ in each.allowed}
            ways = []
            for alternative in (each for each in group if each.required <= keys):
                chosen = dict.fromkeys(keys, "")
                for key, case in (each for each in alternative.allowed if each[0] in keys):
                    text = self.fit(members[key], declared[key].cases[case])
                    chosen[key] = _best([chosen[key], text])
                ways += [chosen] * all(chosen.values())
            if not ways:
                return ""
            texts |= min(ways, key=lambda way: sum(map(len, way.values())))
        return _joined(texts) if all(texts.values()) else ""

    def _array(self, items: list[Value], rule: ArrayRule | UniqueArrayRule) -> str:
        if not _is_within(len(items), rule.min_items, rule.max_items):
            return ""
        if isinstance(rule, UniqueArrayRule):
            unused, texts = list(rule.members), []
            for item in items:
                if not (member := next((each for each in unused if self.fit(item, each)), None)):
                    return ""
                unused.remove(member)
                texts.append(self.fit(item, member))
            return _joined(texts)
        paths: dict[int, tuple[int, Any]] = {0: (0, ())}  # By state: a length, and a linked list.
        for item in items:
            steps = [
                (length + len(text), target, (path, text))
                for state, (length, path) in paths.items()
                for node, target in rule.states[state].items
                if (text := self.fit(item, node))
            ]
            steps.sort(key=lambda step: -step[0])
            paths = {target: (length, path) for length, target, path in steps}
        found = []
        for _, path in (each for state, each in paths.items() if rule.states[state].final):
            texts = []
            while path:
                path, text = path
                texts.append(text)
            if rule.unique is None or len({identity(json.loads(t)) for t in texts}) == len(texts):
                found.append(_joined(texts[::-1]))
        return _best(found)

    def nearest(self, value: Value, node: Node | None) -> str:
        """Return a reading in which at least the parts that are right look right."""
        if text := self.fit(value, node):
            return text
        if isinstance(value, Either):
            is_text = node and node.strings and not (node.numbers or node.arrays or node.objects)
            texts = [each for each in value.readings if is_text and isinstance(each, str)]
            return self.nearest([*texts, *value.readings][0], node)
        if isinstance(value, dict):
            rule = node.objects[0] if node and node.objects else ObjectRule()
            return _joined({k: self.nearest(v, _node_of(rule, k)) for k, v in value.items()})
        if isinstance(value, list):
            array = node.arrays[0] if node and node.arrays else None
            nodes = array.item_nodes if isinstance(array, ArrayRule) else []
            return _joined([self.nearest(each, nodes[-1] if nodes else None) for each in value])
        return value.text if isinstance(value, Word) else _quoted(value)


def _best(texts: Iterable[str]) -> str:
    """Of the readings that several rules admit, the shortest has the fewest strings."""
    return min(filter(None, texts), key=len, default="")


def _node_of(rule: ObjectRule, key: str) -> Node | None:
    for each in rule.properties:
        if each.name == key:
            return each.value
    for extra in rule.extras:
        if _is_within(len(key), 0, extra.max_length) and (
            not extra.names or extra.names.accepts(key)
        ):
            return extra.value
    return None


def _is_within(count: int, least: int, most: int | None) -> bool:
    return least <= count and (most is None or count <= most)


def _joined(texts: list[str] | dict[str, str]) -> str:
    if isinstance(texts, list):
        return f"[{', '.join(texts)}]"
    return "{" + ", ".join(f"{_quoted(key)}: {text}" for key, text in texts.items()) + "}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
