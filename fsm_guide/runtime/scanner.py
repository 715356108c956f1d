"""Where in a JSON document a text that is still being written stands."""

import contextlib
import enum
import json
from dataclasses import dataclass

from fsm_guide._util.pointers import escaped

_QUOTE, _BACKSLASH, _COMMA = b'"\\,'
_SEPARATORS = frozenset(b" \t\r\n:,")
_CLOSERS = frozenset(b"]}")
_AFTER_WORD = _SEPARATORS | _CLOSERS | frozenset(b'"[{')


class Kind(enum.Enum):
    OBJECT = enum.auto()
    ARRAY = enum.auto()
    STRING = enum.auto()
    WORD = enum.auto()  # A number, true, false or null.


_KIND_BY_OPENER = {ord("{"): Kind.OBJECT, ord("["): Kind.ARRAY, _QUOTE: Kind.STRING}


@dataclass(slots=True)
class Value:
    """A value that has begun, and the bytes `start:end` that spell it."""

    kind: Kind
    pointer: str
    parent: "Value | None"
    start: int
    end: int | None = None  # None while it is open.
    length: int = 0  # An array's items, with the one that a comma has announced.
    member: str | None = None  # The pointer of the member that a key or a comma has announced.


class Scanner:
    """Follows a JSON text piece by piece. It checks nothing, and so takes any bytes."""

    def __init__(self, text: bytes | bytearray = b"") -> None:
        self.values: list[Value] = []  # In the order in which they began.
        self.current: Value | None = None  # The innermost open value.
        self._at = 0
        self._key: bytearray | None = None  # The open key, as it is spelt.
        self._escaped = False
        self.feed(text)

    @property
    def pointer(self) -> str:
        """The value that is open or has been announced; between two members, their container."""
        return "" if self.current is None else self.current.member or self.current.pointer

    def feed(self, text: bytes | bytearray) -> None:
        for byte in text:
            current = self.current
            if current is not None and (self._key is not None or current.kind is Kind.STRING):
                self._take_quoted(byte, current)
            elif current is None or current.kind is not Kind.WORD:
                self._take_structure(byte)
            elif byte in _AFTER_WORD:
                self._close(current, self._at)
                self._take_structure(byte)
            self._at += 1

    def _take_quoted(self, byte: int, current: Value) -> None:
        if byte != _QUOTE or self._escaped:
            self._escaped = byte == _BACKSLASH and not self._escaped
            if self._key is not None:
                self._key.append(byte)
        elif self._key is None:
            self._close(current, self._at + 1)
        else:
            current.member = f"{current.pointer}/{_step(self._key)}"
            self._key = None

    def _take_structure(self, byte: int) -> None:
        current = self.current
        if byte in _CLOSERS:
            if current is not None:
                self._close(current, self._at + 1)
            return
        if current is not None and current.member is None:
            if current.kind is Kind.OBJECT and byte == _QUOTE:
                self._key = bytearray()
                return
            if current.kind is Kind.ARRAY and (byte == _COMMA or byte not in _SEPARATORS):
                current.member = f"{current.pointer}/{current.length}"
                current.length += 1
        if byte not in _SEPARATORS:
            kind = _KIND_BY_OPENER.get(byte, Kind.WORD)
            self.current = Value(kind, self.pointer, current, self._at)
            self.values.append(self.current)

    def _close(self, value: Value, end: int) -> None:
        value.end = end
        self.current = value.parent
        if self.current is not None:
            self.current.member = None


def pointer_at(text: bytes) -> str:
    """Return the RFC 6901 pointer of the value that the end of `text` lies in; "" is the root."""
    return Scanner(text).pointer


def _step(spelling: bytearray) -> str:
    key = spelling.decode(errors="replace")
    if "\\" in key:
        with contextlib.suppress(ValueError):  # Not JSON: then the spelling is its name.
            key = json.loads(f'"{key}"')
    return escaped(key)
