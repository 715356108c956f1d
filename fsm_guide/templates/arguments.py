"""Guesses the style of a call's arguments from how a template writes strings and numbers."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fsm_guide.chat.styles.descriptions import (
    ALL_WORDS,
    KINDS,
    PYTHON_WORDS,
    STYLES,
    Layout,
    Style,
    with_maps,
)
from fsm_guide.schema.json.scalars import WORDS
from fsm_guide.templates.probes import ARGUMENTS, LINES, NAMES, TEXTS
from fsm_guide.templates.texts import between, common_end, common_start
from fsm_guide.templates.turns import Turns

_AS_JSON = re.compile(r"\s*".join(map(re.escape, re.findall(r'"\w+"|\S', json.dumps(TEXTS)))))


class _Members(NamedTuple):
    """The texts around two members."""

    before: str
    middle: str  # Between a key and its value.
    joint: str  # Between the first value and the second key.
    after: str


def styles(turns: Turns) -> Iterator[tuple[str, Style | str]]:
    """Yield the text of the arguments `TEXTS` with each style that may fit, narrowest first."""
    text = _text(turns, "string")
    if found := _AS_JSON.search(text):
        yield found[0], "json"
    strings, numbers = _members(turns, "string"), _members(turns, "number")
    if found or not strings or not numbers or str(TEXTS) in text:  # That one wants JSON text.
        return
    closer = common_start(numbers.joint, numbers.after).rstrip()
    lead = common_end(numbers.before.rpartition(NAMES[0])[2], numbers.joint.removeprefix(closer))
    separator = numbers.joint.removeprefix(closer).removesuffix(lead)
    layout = Layout(f"{lead}$key{numbers.middle}$value{closer}", separator=separator)
    quote = strings.middle.removeprefix(numbers.middle)
    quote *= strings.joint == quote + numbers.joint and strings.middle != quote
    last_key = [*TEXTS][1]
    after = strings.after.removeprefix(quote + closer).replace("$key", last_key)
    start, end = len(strings.before) - len(lead), len(text) - len(after)
    if quote in ("'", '"'):
        yield from ((text[start:end], each) for each in _pythonic(turns, layout))
    elif quote:  # Then objects and arrays are written likewise, as in Gemma.
        braces = replace(layout, opening="{", closing="}")
        style = Style(braces, braces, Layout("$value", "[", separator, "]"), quote=quote)
        yield text[start - 1 : end + 1], replace(style, padding="", words=ALL_WORDS)
    else:
        style = _marked_up(turns, layout, strings.middle)
        nested = (with_maps(each) for each in STYLES.values() if each.objects and not each.quote)
        lenient = replace(style, words=ALL_WORDS)
        for each in (style, lenient, replace(lenient, reprs=True), *nested):
            yield text[start:end], each


def _text(turns: Turns, probe: str) -> str:
    turn = turns.get(probe)
    return turn.text if turn else ""


def _members(turns: Turns, probe: str) -> _Members | None:
    (first, a), (second, b) = ARGUMENTS[probe].items()
    rest, texts = _text(turns, probe), []
    for mark in (first, a, second, b):
        text, found, rest = rest.partition(str(mark))
        if not found:
            return None
        texts.append(text)
    before, middle, joint, _ = texts
    return _Members(before, middle, joint.replace(first, "$key"), rest.replace(second, "$key"))


def _pythonic(turns: Turns, layout: Layout) -> Iterator[Style]:
    style = replace(STYLES["python"], newlines=LINES in _text(turns, "lines"))
    if (layout.member, layout.separator.strip()) != (style.arguments.member, ","):
        style = replace(style, arguments=layout)
    for words in (PYTHON_WORDS, ALL_WORDS, (*PYTHON_WORDS, *WORDS)):
        yield replace(style, words=words)


def _marked_up(turns: Turns, layout: Layout, middle: str) -> Style:
    """`layout` is that of numbers, and `middle` that of strings. They may show types."""
    style, key = Style(layout, padding=""), next(iter(TEXTS))
    if middle != layout.middle:
        before = common_start(middle, layout.middle)
        after = common_end(middle.removeprefix(before), layout.middle.removeprefix(before)) or "$"
        marks = [
            between(_text(turns, kind), next(iter(ARGUMENTS[kind])) + before, after)
            for kind in KINDS
        ]
        member = layout.member.replace(f"$key{layout.middle}", f"$key{before}$type{after}")
        types = tuple(marks[1] or "" if each is None else each for each in marks)
        style = replace(style, arguments=replace(layout, member=member), types=types)
    lines = between(_text(turns, "lines"), key + middle, layout.closer or "$") or ""
    opening, found, closing = lines.partition(LINES)
    return replace(style, frame=(opening, closing)) if found and opening and closing else style
