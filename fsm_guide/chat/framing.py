"""The text around tool calls: a format's templates, cut into their pieces."""

import re
from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

CALL = re.compile(r"(.*)\$name(.*)\$arguments(.*)", re.DOTALL)
GROUP = re.compile(r"(.*)\$call(s?)(.*)", re.DOTALL)
# What may stand between a name and its arguments, besides text.
BLANKS = {"$index": "[0-9]{1,9}", "$id": "[A-Za-z0-9]{9}"}
BLANK = re.compile(r"(\$index|\$id)")


class Group(NamedTuple):
    opening: str  # Up to the first call.
    many: bool
    closing: str


class Lead(NamedTuple):
    """One way to start a call, up to its arguments or its first blank."""

    name: str
    before: str  # The group's opening, or the separator.
    name_offset: int  # In bytes.
    rest: list[str]  # Blanks, each with the text after it.


class Framing:
    """A call is a head, the tool's name, a middle, the arguments and the tail."""

    def __init__(self, form: Any) -> None:
        """`form` is a `ToolFormat`."""
        self.heads: dict[str, list[str]] = {}  # Each with its middles.
        for call in (form.call, *form.variants):
            head, middle, self.tail = CALL.split(call)[1:4]
            self.heads.setdefault(head, []).append(middle)
        pieces = (GROUP.split(group)[1:4] for group in form.groups)
        self.groups = [Group(opening, bool(s), closing) for opening, s, closing in pieces]
        self.separator: str = form.separator
        self.style: str = form.style
        self._triggers: tuple[str, ...] = form.triggers

    def triggers(self, names: Iterable[str]) -> list[str]:
        """Return the triggers, one with `$name` in it once for each tool."""
        plain = [each for each in self._triggers if "$name" not in each]
        named = [each for each in self._triggers if "$name" in each]
        return plain + [each.replace("$name", name) for each, name in product(named, names)]

    def leads(self, names: Iterable[str], befores: list[str]) -> dict[str, Lead]:
        """Return each text with which a call starts after one of `befores`."""
        leads = {}
        for (head, middles), before, name in product(self.heads.items(), befores, names):
            for fixed, *rest in map(BLANK.split, middles):
                offset = len((before + head).encode())
                leads[before + head + name + fixed] = Lead(name, before, offset, rest)
        return leads

    def written(self, calls: Iterable[tuple[str, str]]) -> str:
        """Return calls, each a name and the text of its arguments, as a model would write them."""
        (head, (middle, *_)), group = next(iter(self.heads.items())), self.groups[0]
        middle = middle.replace("$id", "123456789")
        bodies = (
            head + name + middle.replace("$index", str(number)) + arguments + self.tail
            for number, (name, arguments) in enumerate(calls)
        )
        return group.opening + self.separator.join(bodies) + group.closing
