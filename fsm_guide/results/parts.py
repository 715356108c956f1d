"""Splits an output, while it is being written, into thought, answer and tool calls."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from fsm_guide.constraints.base import Constraint, data_of
from fsm_guide.results.call_syntax import CallSyntax
from fsm_guide.runtime.scanner import Scanner

PartKind = Literal["thought", "answer", "call"]
_Found = TypeVar("_Found")
_Reading = Generator[None, None, _Found]  # It yields whenever it needs more text.
_GAP = ("\n", " ")  # After a thought, up to two of these belong to no part.
_CHANNELS: dict[str, PartKind] = {
    "<|channel|>analysis<|message|>": "thought",
    "<|channel|>commentary<|message|>": "answer",
}
_NEXT_MESSAGE, _FINAL, _RETURN = (
    "<|end|><|start|>assistant",
    "<|channel|>final<|message|>",
    "<|return|>",
)


@dataclass(slots=True)
class Part:
    """The bytes `start:end` of an output. Of a call, they are its arguments."""

    kind: PartKind
    pointer: str  # Where it stands in the result's value.
    start: int
    end: int  # It grows until the part is whole.
    scanner: Scanner | None = None  # If it is JSON. Its offsets count from `start`.
    is_whole: bool = False
    name: str | None = None  # The tool that is called,
    name_start: int = 0  # where that is written,
    style: str = "json"  # and how its arguments are.


class Parts:
    """Follows an output that fits `constraint`. What may become a marker waits in no part."""

    def __init__(self, constraint: Constraint) -> None:
        self.found: list[Part] = []
        self.text = bytearray()
        self._at = 0
        self._has_ended = False
        self._reading = self._read(data_of(constraint), "")

    def feed(self, text: bytes, *, has_ended: bool) -> None:
        """Take more of the output. `has_ended` says that EOS came after it."""
        self.text += text
        self._has_ended = has_ended
        next(self._reading, None)

    def stop_following(self) -> None:
        """Let go of the reader, which is a generator and so cannot be copied or pickled."""
        del self._reading

    def _read(
        self, data: dict[str, Any], pointer: str, stops: Sequence[str] = ()
    ) -> _Reading[None]:
        if data["kind"] == "reasoning":
            while (yield from self._take(_GAP)):
                pass
            yield from self._take([data["begin"]])
            yield from self._fill(self._open("thought", pointer), [data["end"]])
            yield from self._take([data["end"]])
            if (yield from self._take(_GAP)):
                yield from self._take(_GAP)
            yield from self._read(data["answer"], pointer)
        elif data["kind"] == "tool_calls":
            yield from self._turn(data, pointer)
        else:
            scanner = Scanner() if data["kind"] == "json_schema" else None
            yield from self._fill(self._open("answer", pointer, scanner), stops)

    def _turn(self, data: dict[str, Any], pointer: str) -> _Reading[None]:
        syntax, content = CallSyntax(data["format"]), f"{pointer}/content"
        kinds = {tool[tool["type"]]["name"]: tool["type"] for tool in data["tools"]}
        first, further = syntax.first_leads(kinds), syntax.further_leads(kinds)
        is_final = syntax.has_channels and (yield from self._messages(content))
        if is_final or (data["answer"] and not (yield from self._peek(first))):
            yield from self._read(data["answer"] or {"kind": "text"}, content, [_RETURN] * is_final)
            return
        n_calls = 0
        while self._at < len(self.text) or not self._has_ended:
            if not (marker := (yield from self._peek(first))):
                if self._at < len(self.text):
                    yield from self._fill(self._open("answer", content), first)
                elif not self._has_ended:
                    yield
                continue
            leads, closing = first, first[marker].closing
            ends = [syntax.tail + each for each in (closing, *further)]
            while marker:
                lead, start = leads[marker], self._at
                self._at += len(marker.encode())
                for text in lead.after_blanks:
                    yield from self._fill(Part("call", "", self._at, self._at), [text])
                    yield from self._take([text])
                body = "custom" if kinds[lead.name] == "custom" else "function/arguments"
                part = self._open("call", f"{pointer}/tool_calls/{n_calls}/{body}")
                part.name, part.name_start = lead.name, start + lead.name_offset
                part.style = syntax.style
                yield from self._json(part) if syntax.style == "json" else self._fill(part, ends)
                yield from self._take([syntax.tail])
                n_calls += 1
                leads, marker = further, (yield from self._peek(further))
            yield from self._take([closing])

    def _messages(self, pointer: str) -> _Reading[bool]:
        """Read the messages that open a turn of gpt-oss, and tell whether its final one follows."""
        while (header := (yield from self._take([*_CHANNELS, _FINAL])) or "") in _CHANNELS:
            yield from self._fill(self._open(_CHANNELS[header], pointer), [_NEXT_MESSAGE])
            yield from self._take([_NEXT_MESSAGE])
        return header == _FINAL

    def _json(self, part: Part) -> _Reading[None]:
        """Give `part` one object."""
        part.scanner = scanner = Scanner()
        while True:
            self._extend(part, len(self.text))
            if scanner.values and (size := scanner.values[0].end) is not None:
                break
            yield
        part.scanner = Scanner(self.text[part.start : part.start + size])
        part.end = self._at = part.start + size
        part.is_whole = True

    def _open(self, kind: PartKind, pointer: str, scanner: Scanner | None = None) -> Part:
        self.found.append(part := Part(kind, pointer, self._at, self._at, scanner))
        return part

    def _extend(self, part: Part, end: int) -> None:
        if part.scanner is not None:
            part.scanner.feed(self.text[part.end : end])
        part.end = self._at = end

    def _fill(self, part: Part, stops: Iterable[str]) -> _Reading[None]:
        """Give `part` all the text up to the first of the `stops`, or else up to the end."""
        firsts = {stop.encode()[:1] for stop in stops}
        while True:
            places = (self.text.find(first, self._at) for first in firsts)
            self._extend(part, min((at for at in places if at >= 0), default=len(self.text)))
            if self._at < len(self.text):
                if (yield from self._peek(stops)):
                    break
                self._extend(part, self._at + 1)
            elif self._has_ended:
                break
            else:
                yield
        part.is_whole = True

    def _peek(self, markers: Iterable[str]) -> _Reading[str | None]:
        """Return the longest of the markers that comes next, if any does."""
        spellings = {marker.encode(): marker for marker in markers}
        longest = max(map(len, spellings), default=0)
        while True:
            ahead = self.text[self._at : self._at + longest]
            if self._has_ended or not any(s != ahead and s.startswith(ahead) for s in spellings):
                found = (marker for data, marker in spellings.items() if ahead.startswith(data))
                return max(found, key=len, default=None)
            yield

    def _take(self, markers: Iterable[str]) -> _Reading[str | None]:
        if marker := (yield from self._peek(markers)):
            self._at += len(marker.encode())
        return marker
