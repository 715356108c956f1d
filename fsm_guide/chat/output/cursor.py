"""A place in a text that is still being written. Each way to read on waits for enough text."""

import re
from collections.abc import Generator, Iterable
from typing import NamedTuple, TypeVar

from fsm_guide.chat.framing import HOLES, Pieces

_Found = TypeVar("_Found")
Waiting = Generator[None, None, _Found]  # It yields whenever it needs more text.


class MalformedError(Exception):
    """The text does not go on as it must."""


class Match(NamedTuple):
    end: int  # Counted from the cursor.
    holes: dict[str, str]


class Cursor:
    def __init__(self) -> None:
        self.text = bytearray()
        self.at = 0
        self.has_ended = False

    def since(self, start: int) -> str:
        return self.text[start : self.at].decode(errors="replace")

    def has_more(self, than: int = 0) -> Waiting[bool]:
        """Return whether more than so many bytes are left."""
        while self.at + than >= len(self.text) and not self.has_ended:
            yield
        return self.at + than < len(self.text)

    def peek(self, markers: Iterable[str], offset: int = 0) -> Waiting[str | None]:
        """Return the longest of the markers that comes after `offset` bytes, if any does."""
        spellings = {marker.encode(): marker for marker in markers}
        longest = max(map(len, spellings), default=0)
        while True:
            ahead = self.text[self.at + offset : self.at + offset + longest]
            if self.has_ended or not any(s != ahead and s.startswith(ahead) for s in spellings):
                found = (marker for data, marker in spellings.items() if ahead.startswith(data))
                return max(found, key=len, default=None)
            yield

    def ahead(self, pieces: Pieces, offset: int = 0) -> Waiting[Match | None]:
        """Look for texts and holes after `offset` bytes, and take nothing."""
        holes = {}
        for number, piece in enumerate(pieces):
            if number % 2:
                hole, start = HOLES[piece], self.at + offset
                is_open = re.compile(f"[{hole.characters}]*".encode()).fullmatch
                while is_open(self.text, start) and not self.has_ended:
                    yield
                if not (found := re.compile(hole.pattern.encode()).match(self.text, start)):
                    return None
                holes[piece] = text = found[0].decode()
            elif (yield from self.peek([text := piece], offset)) is None:
                return None
            offset += len(text.encode())
        return Match(offset, holes)

    def longest(self, templates: Iterable[Pieces], offset: int = 0) -> Waiting[Match | None]:
        found = []
        for pieces in templates:
            found.append((yield from self.ahead(pieces, offset)))
        return max(filter(None, found), key=lambda each: each.end, default=None)

    def take(self, markers: Iterable[str]) -> Waiting[str | None]:
        if marker := (yield from self.peek(markers)):
            self.at += len(marker.encode())
        return marker

    def expect(self, *markers: str) -> Waiting[None]:
        if (yield from self.take(markers)) is None:
            raise MalformedError

    def until(self, stops: Iterable[str]) -> Waiting[str]:
        """Take the text up to the first of the `stops`, or else up to the end."""
        start, stops = self.at, list(stops)
        first = re.compile(b"|".join({re.escape(stop.encode()[:1]) for stop in stops}) or b"(?!)")
        while (yield from self.has_more()):
            found = first.search(self.text, self.at)
            self.at = found.start() if found else len(self.text)
            if found:
                if (yield from self.peek(stops)):
                    break
                self.at += 1
        return self.since(start)

    def match(self, pattern: str) -> Waiting[str]:
        """Take what `pattern` matches, once some other text has followed it."""
        start, matcher = self.at, re.compile(pattern.encode())
        while True:
            found = matcher.match(self.text, start)
            if found and (found.end() < len(self.text) or self.has_ended):
                self.at = found.end()
                return self.since(start)
            if self.has_ended:
                raise MalformedError
            yield
