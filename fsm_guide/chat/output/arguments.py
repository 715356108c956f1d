"""Reads the arguments of a call, in JSON or in a style, without a look at their schema."""

import re
from dataclasses import dataclass
from typing import Any

from fsm_guide._util.pointers import escaped
from fsm_guide.chat.output.cursor import Cursor, MalformedError, Waiting
from fsm_guide.chat.output.values import Either, Value, from_literal
from fsm_guide.chat.styles.descriptions import GAP, Layout, Style
from fsm_guide.runtime.scanner import Scanner

_HOLES = re.compile(r"(\$gap|\$key|\$type)")
_WORD = r"[\w.+-]+"
_PYTHON_MARKS = "\"'[]{}"
_CHUNK = 256  # Bytes that a scanner gets at once, so that it does not run through later calls.


@dataclass(slots=True)
class Argument:
    """The text of the value at `pointer` is the bytes `start:end` of the output."""

    pointer: str
    start: int
    end: int | None = None  # None while it is open.


def skip_json(cursor: Cursor) -> Waiting[None]:
    """Take one string, array or object."""
    start, scanner = cursor.at, Scanner()
    if not (yield from cursor.peek('"[{')):
        raise MalformedError
    while not scanner.values or scanner.values[0].end is None:
        if not (yield from cursor.has_more()):
            raise MalformedError
        scanner.feed(chunk := cursor.text[cursor.at : cursor.at + _CHUNK])
        cursor.at += len(chunk)
    cursor.at = start + scanner.values[0].end


def _skip_python(cursor: Cursor) -> Waiting[None]:
    """Take one string, list or dict."""
    depth = 0
    while mark := (yield from cursor.take(_PYTHON_MARKS)):
        depth += (mark in "[{") - (mark in "]}")
        while mark in "\"'":
            yield from cursor.until([mark, "\\"])
            if (yield from cursor.take([mark])):
                break
            yield from cursor.expect("\\")
            yield from cursor.take([mark, "\\"])
        if not depth:
            return
        yield from cursor.until(_PYTHON_MARKS)
    raise MalformedError


class StyleReader:
    """Adds each argument to `found` as it begins. One of the `tails` follows the arguments."""

    def __init__(
        self, cursor: Cursor, style: Style, tails: list[str], found: list[Argument]
    ) -> None:
        self._cursor, self._style, self._tails, self._found = cursor, style, tails, found

    def arguments(self) -> Waiting[dict[str, Value]]:
        return _object((yield from self._members(self._style.arguments, is_outermost=True)))

    def _members(self, layout: Layout, is_outermost: bool = False) -> Waiting[list[Any]]:
        cursor, members = self._cursor, list[tuple[str, Value]]()
        yield from self._template(layout.opening)
        start = layout.member.partition("$value")[0]
        while (yield from self._goes_on(layout, start)):
            holes = yield from self._template(start)
            key = layout.read(holes.get("$key", ""))
            argument = Argument(f"/{escaped(key)}", cursor.at)
            self._found += [argument] * is_outermost
            if self._style.quote:
                members.append((key, (yield from self._bracketed())))
            else:
                members.append((key, (yield from self._marked_up(layout, holes.get("$type")))))
            argument.end = cursor.at
            again = yield from self._template(layout.closer + layout.trailer)
            if again and again["$key"] != holes["$key"] and not layout.extra_key:
                raise MalformedError
            start = layout.separator + layout.member.partition("$value")[0]
        yield from self._template(layout.closing)
        return members

    def _goes_on(self, layout: Layout, start: str) -> Waiting[bool]:
        """Return whether a further member comes, which would start as this template does."""
        if start.startswith(GAP):
            yield from self._cursor.match(r"\s*")
        if lead := _HOLES.split(start.removeprefix(GAP))[0]:
            closer = (
                [layout.closer] if layout.closer else []
            )  # In </key>, it starts as a lead does.
            return (yield from self._cursor.peek([lead, *closer])) == lead
        ends = [layout.closing] if layout.closing else self._tails
        return (yield from self._cursor.has_more()) and not (yield from self._cursor.peek(ends))

    def _template(self, template: str) -> Waiting[dict[str, str]]:
        """Take the text of a template, and return what fills its holes."""
        cursor, holes = self._cursor, {}
        first, *rest = _HOLES.split(template)
        yield from cursor.expect(first)
        for hole, text in zip(rest[::2], rest[1::2], strict=True):
            holes[hole] = yield from cursor.match(r"\s*") if hole == GAP else cursor.until([text])
            yield from cursor.expect(text)
        return holes

    def _bracketed(self) -> Waiting[Value]:
        cursor, style = self._cursor, self._style
        if not (opener := (yield from cursor.peek([style.quote, "[", "{", *"'" * style.reprs]))):
            return _sure(from_literal((yield from cursor.match(_WORD)), style))
        if not style.objects or not style.arrays:
            start = cursor.at
            yield from _skip_python(cursor)
            return _sure(from_literal(cursor.since(start), style))
        if opener == "{":
            return _object((yield from self._members(style.objects)))
        if opener == "[":
            return [value for _, value in (yield from self._members(style.arrays))]
        yield from cursor.expect(style.quote)
        string = yield from cursor.until([style.quote])
        yield from cursor.expect(style.quote)
        return string

    def _marked_up(self, layout: Layout, mark: str | None) -> Waiting[Value]:
        cursor, style = self._cursor, self._style
        if mark is not None and style.objects and style.arrays:
            if mark == style.mark("array"):
                return [value for _, value in (yield from self._members(style.arrays))]
            if mark == style.mark("object"):
                return _object((yield from self._members(style.objects)))
        text = yield from cursor.until([style.reserved or layout.closer])
        if mark is not None:
            is_string = mark == style.mark("string")
            return _unframed(text, style) if is_string else _sure(from_literal(text, style))
        if style.objects and not (yield from cursor.peek([layout.closer])):
            if text.strip():
                raise MalformedError
            members = yield from self._members(style.objects)
            if any(key != "item" for key, _ in members):
                return _object(members)
            items = [value for _, value in members]
            return Either((items, dict(members))) if len(items) == 1 else items
        return _untyped(text, style)


def _untyped(text: str, style: Style) -> Value:
    """Return the readings of a text whose type the style does not show, the likeliest first."""
    string, other = _unframed(text, style), from_literal(text, style)
    if style.objects and not text:
        return Either((string, [], {}))
    if (
        other is None
        or isinstance(other, str)
        or (style.objects and isinstance(other, list | dict))
    ):
        return string
    gap = "[ \n]?" if style.padding else ""  # With more blanks, a guide took it for a string.
    is_tight = re.fullmatch(rf"(?s){gap}\S(.*\S)?{gap}", text)
    return Either((other, string) if is_tight else (string, other))


def _unframed(text: str, style: Style) -> str:
    return text.removeprefix(style.frame[0]).removesuffix(style.frame[1])


def _object(members: list[tuple[str, Value]]) -> dict[str, Value]:
    if len(found := dict(members)) < len(members):
        raise MalformedError
    return found


def _sure(value: Value | None) -> Value:
    if value is None:
        raise MalformedError
    return value
