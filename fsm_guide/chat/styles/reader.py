"""The way back from arguments in a style to JSON."""

import functools
import itertools
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from fsm_guide.chat.styles.descriptions import GAP, JSON_KEYS, Layout, Style
from fsm_guide.errors import ValidationError
from fsm_guide.schema.documents import pointer_to

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")
_MOST_READINGS = 1024

Tree = Any  # JSON text, `_Readings`, or a list or a dict of trees.


@dataclass(eq=False)
class _Readings:
    """A value whose type the style does not show: `1` may be a number or a string."""

    options: list[Tree]
    chosen: int = 0


def read_arguments(style: Style, text: str, start: int) -> tuple[Tree, int]:
    """Return the arguments that start here, and their end; or raise `ValueError`."""
    reader = _Reader(style, text, start)
    return dict(reader.members(style.arguments)), reader.at


def as_json(tree: Tree, check: Callable[[str], object]) -> str:
    """Return a reading of the tree for which `check` raises no `ValidationError`."""
    first_error, tried = None, itertools.islice(_blind_choices(tree), _MOST_READINGS)
    is_guided = True
    while is_guided or next(tried, False):
        try:
            check(text := _written(tree))
            return text
        except ValidationError as error:
            first_error = first_error or error
            # The error names a place, and another reading of that is nearly always the cure.
            at_fault = [
                each
                for pointer, each in _open_places(tree, ())
                if str(error).startswith(f"#{pointer}:") and each.chosen + 1 < len(each.options)
            ]
            if is_guided := is_guided and bool(at_fault):
                at_fault[0].chosen += 1
    assert first_error is not None
    raise first_error


def _blind_choices(tree: Tree) -> Iterator[bool]:
    places = [each for _, each in _open_places(tree, ())]
    for choices in itertools.product(*(range(len(each.options)) for each in places)):
        for each, choice in zip(places, choices, strict=True):
            each.chosen = choice
        yield True


def _open_places(tree: Tree, place: Any) -> Iterator[tuple[str, _Readings]]:
    if isinstance(tree, _Readings):
        yield pointer_to(place), tree
        yield from _open_places(tree.options[tree.chosen], place)
    elif not isinstance(tree, str):
        for key, each in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _open_places(each, (place, key))


def _written(tree: Tree) -> str:
    if isinstance(tree, _Readings):
        return _written(tree.options[tree.chosen])
    if isinstance(tree, dict):
        return "{" + ", ".join(f"{_quoted(k)}: {_written(v)}" for k, v in tree.items()) + "}"
    return tree if isinstance(tree, str) else "[" + ", ".join(map(_written, tree)) + "]"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _pattern(template: str, **groups: str) -> str:
    parts = {GAP: r"\s*", **{f"${name}": f"(?P<{name}>{each})" for name, each in groups.items()}}
    pieces = re.split(r"(\$gap|\$key|\$type)", template)
    return "".join(parts[piece] if i % 2 else re.escape(piece) for i, piece in enumerate(pieces))


@functools.cache
def _member_start(layout: Layout, is_first: bool) -> re.Pattern[str]:
    closing = layout.closing.replace(GAP, "") or ")"  # Python's arguments end in the call's text.
    bare = "(?!/)" * bool(layout.trailer) + f"[^{layout.middle[:1] or ' '}]+"
    key = r'(?:[^"\\]|\\.)*' if layout.keys is JSON_KEYS else bare
    start = _pattern(layout.member.partition("$value")[0], key=key, type=r"\w+")
    return re.compile(
        (f"(?!{re.escape(closing)})" if is_first else _pattern(layout.separator)) + start
    )


class _Reader:
    def __init__(self, style: Style, text: str, at: int) -> None:
        self._style, self._text, self.at = style, text, at

    def _expect(self, template: str) -> None:
        if not (found := re.compile(_pattern(template)).match(self._text, self.at)):
            raise ValueError(f"expected {template!r}")
        self.at = found.end()

    def _up_to(self, end: str) -> str:
        start, self.at = self.at, self._text.index(end, self.at)
        return self._text[start : self.at]

    def members(self, layout: Layout) -> list[tuple[str, Tree]]:
        self._expect(layout.opening)
        members: list[tuple[str, Tree]] = []
        while start := _member_start(layout, not members).match(self._text, self.at):
            self.at, key = start.end(), start.groupdict().get("key", "")
            if self._style.quote:
                value = self._bracketed()
            else:
                value = self._marked_up(layout.closer, start.groupdict().get("type"))
            self._expect(layout.closer + layout.trailer.replace("$key", key))
            members.append((layout.keys.read(key), value))
        self._expect(layout.closing)
        return members

    def _bracketed(self) -> Tree:
        style, text = self._style, self._text
        if style.objects and text.startswith(style.objects.opening[0], self.at):
            return dict(self.members(style.objects))
        if style.arrays and text.startswith(style.arrays.opening[0], self.at):
            return [value for _, value in self.members(style.arrays)]
        if text.startswith(style.quote, self.at):
            if style.escapes:
                string, self.at = json.JSONDecoder().raw_decode(text, self.at)
            else:
                self._expect(style.quote)
                string = self._up_to(style.quote)
                self._expect(style.quote)
            return _quoted(string)
        for word, meaning in zip(style.words, ("null", "true", "false"), strict=True):
            if text.startswith(word, self.at):
                self.at += len(word)
                return meaning
        if not (number := _NUMBER.match(text, self.at)):
            raise ValueError("expected a value")
        self.at = number.end()
        return number[0]

    def _marked_up(self, closer: str, mark: str | None) -> Tree:
        style = self._style
        if style.objects and style.arrays:
            if mark is not None and mark == style.types["array"]:
                return [value for _, value in self.members(style.arrays)]
            if mark is not None and mark == style.types["object"]:
                return dict(self.members(style.objects))
            if mark is None and _member_start(style.objects, True).match(self._text, self.at):
                members = self.members(style.objects)
                if any(key != "item" for key, _ in members):
                    return dict(members)
                items = [value for _, value in members]
                return _Readings([items, dict(members)]) if len(items) == 1 else items
        raw = self._up_to(closer)
        string = _quoted(raw.removeprefix(style.frame).removesuffix(style.frame))
        if mark is not None:
            return string if mark == style.types["string"] else raw.strip()
        if style.objects and not raw:
            return _Readings([string, "[]", "{}"])
        try:
            is_other = not isinstance(json.loads(raw, parse_constant=str), str)
        except ValueError:
            is_other = False
        return _Readings([raw.strip(), string]) if is_other else string
