"""Splits an output into thought, answer and tool calls: while it is written, or all at once."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from fsm_guide.chat import harmony
from fsm_guide.chat.framing import BLANKS, Framing, Lead
from fsm_guide.chat.output.arguments import Argument, StyleReader, skip_json
from fsm_guide.chat.output.cursor import Cursor, MalformedError, Waiting
from fsm_guide.chat.output.values import Value
from fsm_guide.chat.styles.descriptions import STYLES
from fsm_guide.chat.tool_formats import HARMONY, ToolFormat
from fsm_guide.constraints.base import Constraint, data_of
from fsm_guide.runtime.scanner import Scanner

PartKind = Literal["thought", "answer", "call"]
_GAP = ("\n", " ")  # After a thought, up to two of these belong to no part.
_CHANNELS: dict[str, PartKind] = {harmony.THOUGHT: "thought", harmony.COMMENT: "answer"}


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
    call_id: str = ""  # and the id that the model gave the call, if any.
    style: str = "json"
    arguments: list[Argument] = field(default_factory=list)  # In a style: those that have begun,
    value: Value | None = None  # and all of them, once they are whole.


class Parts:
    """Follows an output of `constraint`. What may become a marker waits in no part.

    If a call is malformed, `fault` is where it starts, and all the rest is taken as an answer.
    """

    def __init__(self, constraint: Constraint) -> None:
        self.found: list[Part] = []
        self.fault: int | None = None
        self.is_final = False  # Whether the last part is the final message of a turn of gpt-oss.
        self._cursor, self._call_start = Cursor(), 0
        self.text = self._cursor.text
        self._reading = self._read(data_of(constraint), "")

    def feed(self, text: bytes, *, has_ended: bool) -> None:
        """Take more of the output. `has_ended` says that EOS came after it."""
        self.text += text
        self._cursor.has_ended = has_ended
        next(self._reading, None)
        if self.found and not self.found[-1].is_whole:
            self._extend(self.found[-1])

    def text_of(self, part: Part) -> str:
        return self.text[part.start : part.end].decode(errors="replace")

    def stop_following(self) -> None:
        """Let go of the reader, which is a generator and so cannot be copied or pickled."""
        del self._reading

    def _read(self, data: dict[str, Any], pointer: str, last: str = "") -> Waiting[None]:
        """`last` is a marker that may end the output, and is then no part of it."""
        cursor = self._cursor
        if data["kind"] == "reasoning":
            while (yield from cursor.take(_GAP)):
                pass
            yield from cursor.take([data["begin"]])
            yield from self._fill("thought", pointer, [data["end"]])
            yield from cursor.take([data["end"]])
            if (yield from cursor.take(_GAP)):
                yield from cursor.take(_GAP)
            yield from self._read(data["answer"], pointer)
        elif data["kind"] == "tool_calls":
            try:
                yield from self._turn(data, pointer)
            except (MalformedError, RecursionError):
                self.fault = self._call_start
                if self.found and not self.found[-1].is_whole:
                    self._close(self.found[-1])
                if (yield from cursor.has_more()):
                    yield from self._fill("answer", f"{pointer}/content", [])
        else:
            part = self._open(
                "answer", pointer, Scanner() if data["kind"] == "json_schema" else None
            )
            yield from cursor.until([last] * bool(last))
            while (yield from cursor.has_more(len(last.encode()))):
                cursor.at += 1
                yield from cursor.until([last])
            self._close(part)

    def _turn(self, data: dict[str, Any], pointer: str) -> Waiting[None]:
        cursor, form, content = self._cursor, ToolFormat(**data["format"]), f"{pointer}/content"
        kinds = {tool[tool["type"]]["name"]: tool["type"] for tool in data["tools"]}
        framing = Framing(form)
        first = framing.leads(kinds, [group.opening for group in framing.groups])
        if form == HARMONY:
            while (header := (yield from cursor.take([*_CHANNELS, harmony.FINAL]))) in _CHANNELS:
                yield from self._fill(_CHANNELS[header or ""], content, [harmony.NEXT_MESSAGE])
                yield from cursor.take([harmony.NEXT_MESSAGE])
            self.is_final = header == harmony.FINAL
        if self.is_final or (data["answer"] and not (yield from cursor.peek(first))):
            last = harmony.RETURN * self.is_final
            yield from self._read(data["answer"] or {"kind": "text"}, content, last)
            return
        stops, is_free = (
            [*first, *framing.triggers([*kinds])],
            form != HARMONY and not data["answer"],
        )
        while (yield from cursor.has_more()):
            self._call_start = cursor.at
            if (yield from cursor.peek(first)):
                yield from self._group(framing, kinds, first, pointer)
            elif is_free and not (yield from cursor.peek(stops)):
                yield from self._fill("answer", content, stops)
            else:
                raise MalformedError
        if form == HARMONY and not (self.found and self.found[-1].kind == "call"):
            raise MalformedError

    def _group(
        self, framing: Framing, kinds: dict[str, str], first: dict[str, Lead], pointer: str
    ) -> Waiting[None]:
        cursor, leads, start = self._cursor, first, self._cursor.at
        opening = first[(yield from cursor.peek(first)) or ""].before
        groups = [group for group in framing.groups if group.opening == opening]
        further = framing.leads(kinds, [framing.separator] * any(group.many for group in groups))
        gaps = []  # The opening and the separators.
        while lead := leads.get((yield from cursor.take(leads)) or ""):
            gaps.append((start, start + len(lead.before.encode())))
            blanks = {}
            for blank, text in zip(lead.rest[::2], lead.rest[1::2], strict=True):
                blanks[blank] = yield from cursor.match(BLANKS[blank])
                yield from cursor.expect(text)
            body = "custom" if kinds[lead.name] == "custom" else "function/arguments"
            number = sum(each.kind == "call" for each in self.found)
            part = self._open("call", f"{pointer}/tool_calls/{number}/{body}")
            part.name, part.name_start, part.style = (
                lead.name,
                start + lead.name_offset,
                framing.style,
            )
            counted = f"functions.{lead.name}:{blanks['$index']}" if "$index" in blanks else ""
            part.call_id = blanks.get("$id", counted)
            yield from self._arguments(part, framing.tail)
            leads, start = further, cursor.at
        if (yield from cursor.take(group.closing for group in groups)) is None:
            # In free text, a guide may have taken the "[" of "[$calls]" for text before a "$call".
            if not any(opening.endswith(g.opening) and not g.closing for g in framing.groups):
                raise MalformedError
            self.found += [
                Part("answer", f"{pointer}/content", *gap, is_whole=True) for gap in gaps
            ]

    def _arguments(self, part: Part, tail: str) -> Waiting[None]:
        cursor = self._cursor
        if part.style == "json":
            part.scanner = Scanner()
            yield from skip_json(cursor)
        else:
            reader = StyleReader(cursor, STYLES[part.style], tail, part.arguments)
            part.value = yield from reader.arguments()
        self._close(part)
        # The last gap of a style has taken any blanks that the tail starts with.
        yield from cursor.expect(tail, tail if part.style == "json" else tail.lstrip())

    def _fill(self, kind: PartKind, pointer: str, stops: Iterable[str]) -> Waiting[None]:
        """Make a part of all the text up to the first of the `stops`, or else up to the end."""
        part = self._open(kind, pointer)
        yield from self._cursor.until(stops)
        self._close(part)

    def _open(self, kind: PartKind, pointer: str, scanner: Scanner | None = None) -> Part:
        self.found.append(part := Part(kind, pointer, self._cursor.at, self._cursor.at, scanner))
        return part

    def _extend(self, part: Part) -> None:
        if part.scanner is not None:
            part.scanner.feed(self.text[part.end : self._cursor.at])
        part.end = self._cursor.at

    def _close(self, part: Part) -> None:
        self._extend(part)
        part.is_whole = True
