"""What a stream says about an output that is still being written."""

import codecs
import json
import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from fsm_guide.chat.output.parts import Part, PartKind, Parts
from fsm_guide.runtime.scanner import Kind, Scanner

_CLOSERS = {Kind.OBJECT: "}", Kind.ARRAY: "]", Kind.STRING: '"'}
_HIGH = "[dD][89abAB]"  # Opens the first half of a surrogate pair.
_WHOLE_CHARACTERS = re.compile(rf"(?:[^\\]|\\[^u]|\\u{_HIGH}..\\u....|\\u(?!{_HIGH})....)*")


@dataclass(frozen=True, slots=True)
class Event:
    """A part of the output begins, grows by `text`, or ends."""

    kind: Literal["begin", "text", "end"]
    part: PartKind
    name: str | None  # The tool, if the part is a call.
    text: str
    value: Any  # The part so far: JSON data, or its text if it is no JSON.
    finished: Mapping[str, Any] = field(default_factory=dict)  # The fields that it completes.


class Announcer:
    """Tells what has happened to `parts` since it was last asked."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._n_ended = 0
        self._n_sent: int | None = None  # Characters of the next part; None until it has begun.
        self._finished: set[str] = set()

    def news(self) -> Iterator[Event]:
        for part in self._parts.found[self._n_ended :]:
            text, value = _text_of(self._parts, part), value_so_far(self._parts, part)
            if self._n_sent is None:
                self._n_sent = 0
                yield Event("begin", part.kind, part.name, "", None if part.scanner else "")
            if new := text[self._n_sent :]:
                self._n_sent = len(text)
                yield Event("text", part.kind, part.name, new, value, self._newly_finished(part))
            if part.is_whole:
                self._n_ended, self._n_sent = self._n_ended + 1, None
                yield Event("end", part.kind, part.name, "", value, self._newly_finished(part))

    def _newly_finished(self, part: Part) -> dict[str, Any]:
        found = finished_in(self._parts, part, self._finished)
        self._finished.update(found)
        return found


def finished_in(parts: Parts, part: Part, known: Container[str] = ()) -> dict[str, Any]:
    """Return the values of a part that have ended, by pointer and in the order of their ends."""
    if part.scanner is None:  # Arguments in a style do not show their types, so they are text.
        return {
            pointer: parts.text[each.start : each.end].decode(errors="replace").strip()
            for each in part.arguments
            if each.end is not None and (pointer := part.pointer + each.pointer) not in known
        }
    data = parts.text[part.start : part.end]
    ended = [
        (value.end or len(data), -value.start, pointer)
        for value in part.scanner.values
        if (value.end or part.is_whole) and (pointer := part.pointer + value.pointer) not in known
    ]
    return {pointer: _loaded(data[-start:end]) for end, start, pointer in sorted(ended)}


def value_so_far(parts: Parts, part: Part) -> Any:
    """Return what is sure of a part. It only grows, so a number waits until it has ended."""
    if part.scanner is None:
        return _text_of(parts, part)
    data = parts.text[part.start : part.end]
    return _loaded(data if part.is_whole else _closed(data, part.scanner))


def _loaded(text: bytearray | str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):  # No value has begun, or Python cannot hold it.
        return None


def _text_of(parts: Parts, part: Part) -> str:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    return decoder.decode(parts.text[part.start : part.end])


def _closed(data: bytearray, scanner: Scanner) -> str:
    """Return a JSON text without its unfinished key, word or escape, and with all else closed."""
    values = [v for v in scanner.values if v.end is not None or v.kind is not Kind.WORD]
    end = max((value.end or value.start + 1 for value in values), default=0)
    text = data[:end].decode(errors="replace")
    if values and values[-1].end is None and values[-1].kind is Kind.STRING:
        whole = _WHOLE_CHARACTERS.match(data[end:].decode(errors="ignore"))
        text += whole[0] if whole else ""
    return text + "".join(_CLOSERS[value.kind] for value in reversed(values) if value.end is None)
