"""Splits an output into thought, answer and tool calls: while it is written, or all at once."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from fsm_guide.chat.framing import BLANKS, MOST_BLANKS, Framing, Pieces, pieces
from fsm_guide.chat.output.arguments import Argument, StyleReader, skip_json
from fsm_guide.chat.output.cursor import Cursor, MalformedError, Waiting
from fsm_guide.chat.output.values import Value
from fsm_guide.chat.styles.descriptions import Style
from fsm_guide.chat.tool_formats import format_from
from fsm_guide.constraints.base import Constraint, data_of
from fsm_guide.runtime.scanner import Scanner

PartKind = Literal["thought", "answer", "call"]
_BLANK_RUN = 2 * MOST_BLANKS  # Those after a thought, and those before a call.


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
    style: Style | None = None
    arguments: list[Argument] = field(default_factory=list)  # In a style: those that have begun,
    value: Value | None = None  # and all of them, once they are whole.


class _Lead(NamedTuple):
    """The start of a call, up to its arguments. Offsets count from the cursor."""

    end: int
    before: str  # The group's opening, or the separator,
    head_start: int  # and where that ends.
    name: str
    name_start: int
    holes: dict[str, str]
    tails: list[Pieces]


class _Tools(NamedTuple):
    framing: Framing
    kinds: dict[str, str]  # The type of each tool, by name.
    pointer: str


class Parts:
    """Follows an output of `constraint`. What may become a marker waits in no part.

    If a call is malformed, `fault` is where it starts, and all the rest is taken as an answer.
    """

    def __init__(self, constraint: Constraint) -> None:
        self.found: list[Part] = []
        self.fault: int | None = None
        self.is_final = False  # Whether the last part is the message that ends a turn of messages.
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

    def _read(self, data: dict[str, Any], pointer: str, lasts: Sequence[str] = ()) -> Waiting[None]:
        """`lasts` are markers that may end the output, and are then no part of it."""
        cursor = self._cursor
        if data["kind"] == "reasoning":
            yield from self._thought(data, pointer)
            yield from self._read(data["answer"], pointer, lasts)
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
            while (yield from cursor.has_more()):
                yield from cursor.until(filter(None, lasts))
                last = (yield from cursor.peek(lasts)) or ""
                if not (yield from cursor.has_more(len(last.encode()))):
                    break
                cursor.at += 1
            self._close(part)

    def _n_blanks(self, most: int) -> Waiting[int]:
        n = 0
        while n < most and (yield from self._cursor.peek(BLANKS, n)):
            n += 1
        return n

    def _thought(self, data: dict[str, Any], pointer: str) -> Waiting[None]:
        cursor, answer = self._cursor, data["answer"]
        n = yield from self._n_blanks(_BLANK_RUN)
        begin = yield from cursor.peek([data["begin"]], n)
        if data.get("optional") and not begin:
            return
        cursor.at += n + len((begin or "").encode())
        has_calls = answer["kind"] == "tool_calls"
        markers = Framing(format_from(answer["format"])).markers if has_calls else ()
        yield from self._fill("thought", pointer, [data["end"], *markers])
        if (yield from cursor.take([data["end"]])):
            cursor.at += yield from self._n_blanks(MOST_BLANKS)

    def _turn(self, data: dict[str, Any], pointer: str) -> Waiting[None]:
        cursor, content = self._cursor, f"{pointer}/content"
        kinds = {tool[tool["type"]]["name"]: tool["type"] for tool in data["tools"]}
        tools = _Tools(Framing(format_from(data["format"])), kinds, pointer)
        if tools.framing.messages:
            yield from self._messages(tools, data["answer"])
            return
        has_calls = False
        while True:
            n, lead = (yield from self._n_blanks(_BLANK_RUN)), None
            for offset in range(n + 1):  # Blanks around calls belong to no part.
                if lead := (yield from self._first_lead(tools, offset)):
                    break
            if lead:
                yield from self._group(tools, lead, offset)
                has_calls = True
            elif data["answer"] and not has_calls:
                yield from self._read(data["answer"], content)
                return
            elif not (yield from cursor.has_more(n * has_calls)):
                return
            elif data["answer"]:
                raise MalformedError
            else:
                yield from self._free_text(tools, content)

    def _free_text(self, tools: _Tools, pointer: str) -> Waiting[None]:
        """Take the text up to the next call. A trigger in it started no call as it should."""
        cursor, framing, part = self._cursor, tools.framing, self._open("answer", pointer)
        firsts = {pieces(g.opening + head)[0][:1] for g in framing.groups for head in framing.heads}
        while (yield from cursor.has_more()) and not (yield from self._first_lead(tools)):
            cursor.at += 1
            if all(firsts):
                yield from cursor.until(firsts)
        self._close(part)
        pattern = framing.trigger_pattern(tools.kinds).encode(errors="surrogatepass")
        if found := re.compile(pattern or b"(?!)").search(self.text, part.start, part.end):
            self._call_start = found.start()
            raise MalformedError

    def _messages(self, tools: _Tools, answer: dict[str, Any] | None) -> Waiting[None]:
        cursor, content = self._cursor, f"{tools.pointer}/content"
        while not (lead := (yield from self._first_lead(tools))):
            self._call_start = cursor.at
            opening = yield from cursor.take(each.opening for each in tools.framing.messages)
            alike = [each for each in tools.framing.messages if each.opening == opening]
            ends = [each.closing for each in alike if each.kind != "answer"]
            lasts = [each.closing for each in alike if each.kind == "answer"]
            if lasts and (answer or not ends) and not (yield from cursor.peek(ends)):
                self.is_final = True
                yield from self._read(answer or {"kind": "text"}, content, lasts)
                return
            if not alike:
                raise MalformedError
            kind: PartKind = "thought" if alike[0].kind == "thought" else "answer"
            yield from self._fill(kind, content, list(filter(None, ends + lasts)))
            yield from cursor.take(ends + lasts)
            if not (yield from cursor.has_more()):
                if not lasts:
                    raise MalformedError
                self.is_final = True
                return
        yield from self._group(tools, lead)
        if (yield from cursor.has_more()):
            raise MalformedError

    def _first_lead(self, tools: _Tools, offset: int = 0) -> Waiting[_Lead | None]:
        return self._lead(tools, [group.opening for group in tools.framing.groups], offset)

    def _lead(self, tools: _Tools, befores: list[str], offset: int = 0) -> Waiting[_Lead | None]:
        """Return the longest start of a call that follows one of the `befores`."""
        cursor, leads = self._cursor, []
        for before in befores:
            opened = yield from cursor.ahead(pieces(before), offset)
            for head, rest in tools.framing.heads.items() if opened else ():
                if not opened or not (at := (yield from cursor.ahead(pieces(head), opened.end))):
                    continue
                longest = (yield from cursor.peek(tools.kinds, at.end)) or ""
                for name in filter(longest.startswith, tools.kinds):
                    middles = [pieces(f"$name{middle}", name) for middle in rest.middles]
                    if found := (yield from cursor.longest(middles, at.end)):
                        holes, tails = at.holes | found.holes, [pieces(t, name) for t in rest.tails]
                        leads.append(
                            _Lead(found.end, before, opened.end, name, at.end, holes, tails)
                        )
        return max(leads, key=lambda lead: lead.end, default=None)

    def _group(self, tools: _Tools, first: _Lead, offset: int = 0) -> Waiting[None]:
        cursor, framing, opening = self._cursor, tools.framing, first.before
        groups = [group for group in framing.groups if group.opening == opening]
        separators = [framing.separator] * any(group.many for group in groups)
        lead: _Lead | None = first
        gaps, self._call_start = [], cursor.at + offset  # The opening and the separators.
        while lead:
            gaps.append((cursor.at, cursor.at + lead.head_start))
            yield from self._call(tools, lead)
            lead = yield from self._lead(tools, separators)
        closings = (pieces(each) for group in groups for each in group.closings)
        if closing := (yield from cursor.longest(closings)):
            cursor.at += closing.end
        elif any(not group.opening and "" in group.closings for group in framing.groups):
            # In free text, a guide may have taken the "[" of "[$calls]" for text before a "$call".
            pointer = f"{tools.pointer}/content"
            self.found += [Part("answer", pointer, *gap, is_whole=True) for gap in gaps]
        else:
            raise MalformedError

    def _call(self, tools: _Tools, lead: _Lead) -> Waiting[None]:
        cursor, style, name_start = (
            self._cursor,
            tools.framing.style,
            self._cursor.at + lead.name_start,
        )
        cursor.at += lead.end
        body = "custom" if tools.kinds[lead.name] == "custom" else "function/arguments"
        number = sum(each.kind == "call" for each in self.found)
        part = self._open("call", f"{tools.pointer}/tool_calls/{number}/{body}")
        part.name, part.name_start, part.style, tails = lead.name, name_start, style, lead.tails
        if style is None:
            part.scanner = Scanner()
            yield from skip_json(cursor)
        else:
            ends = ["".join(each[::2])[:1] for each in tails]
            part.value = yield from StyleReader(cursor, style, ends, part.arguments).arguments()
            # The last gap of a style has taken any blanks that a tail starts with.
            tails = [*tails, *((first.lstrip(), *rest) for first, *rest in tails)]
        self._close(part)
        if not (tail := (yield from cursor.longest(tails))):
            raise MalformedError
        cursor.at += tail.end
        holes = lead.holes | tail.holes
        counted = f"functions.{lead.name}:{holes['$index']}" if "$index" in holes else ""
        part.call_id = holes.get("$id") or holes.get("$word", counted)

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
