"""The fixed text around tool calls, from a `ToolFormat` as a constraint stores it."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from fsm_guide.chat.tool_formats import BLANK, HARMONY, ToolFormat, read_format


class Lead(NamedTuple):
    """One way to start a call."""

    name: str
    name_offset: int  # In bytes.
    after_blanks: list[str]  # The texts that are still to come before the arguments.
    closing: str  # Of the group that the call opens.


class CallSyntax:
    def __init__(self, form: Mapping[str, Any]) -> None:
        known = read_format(ToolFormat(**form))
        calls = [known.call, *known.variants]
        self._starts = [call.rpartition("$arguments")[0].rpartition("$name")[::2] for call in calls]
        self._groups = [re.split(r"\$calls?", group, maxsplit=1) for group in known.groups]
        self._separator, self.style = known.separator, known.style
        self.tail = known.call.rpartition("$arguments")[2]
        self.has_channels = known == HARMONY

    def first_leads(self, names: Iterable[str]) -> dict[str, Lead]:
        """Return each text with which a group of calls starts."""
        return self._leads(names, self._groups)

    def further_leads(self, names: Iterable[str]) -> dict[str, Lead]:
        """Return each text with which a group goes on after a call."""
        return self._leads(names, [[self._separator, ""]])

    def _leads(self, names: Iterable[str], groups: list[list[str]]) -> dict[str, Lead]:
        leads = {}
        for name in names:
            for head, middle in self._starts:
                fixed, *rest = BLANK.split(middle)[::2]
                for opening, closing in groups:
                    offset = len((opening + head).encode())
                    leads[opening + head + name + fixed] = Lead(name, offset, rest, closing)
        return leads

    def spell(self, calls: Iterable[tuple[str, str]]) -> str:
        """Return calls, each a name and its arguments, as a model would write them."""
        (opening, closing), (head, middle) = self._groups[0], self._starts[0]
        middle = middle.replace("$id", "123456789")
        bodies = (
            head + name + middle.replace("$index", str(number)) + arguments + self.tail
            for number, (name, arguments) in enumerate(calls)
        )
        return opening + self._separator.join(bodies) + closing
