"""The way back from a model's text to its tool calls."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from fsm_guide.chat.styles.descriptions import STYLES
from fsm_guide.chat.styles.reader import Tree, read_arguments
from fsm_guide.chat.tool_formats import BLANK, BLANKS, Group, ToolFormat
from fsm_guide.errors import ValidationError


class Call(NamedTuple):
    name: str
    arguments: Tree
    call_id: str  # "" if the model wrote none.


class CallReader:
    """Finds the calls in a model's output."""

    def __init__(self, form: ToolFormat, names: list[str], known: list[str]) -> None:
        """`names` are those of the `known` tools that may be called."""
        self._form, self._names = form, sorted(names, key=len, reverse=True)
        self._triggers = re.compile("|".join(map(re.escape, form._triggers(known))) or "(?!)")

    def split(self, text: str) -> tuple[str, list[Call]]:
        """Return the text outside the calls, and the calls."""
        content, calls = [], []
        at = 0
        while trigger := self._triggers.search(text, at):
            # A trigger may itself hold the start of a group, as in '[{"name":'.
            found = (self.group(text, start) for start in range(trigger.start(), trigger.end()))
            start, group = next(
                ((start, each) for start, each in enumerate(found, trigger.start()) if each),
                (trigger.start(), None),
            )
            if group is None:
                raise bad_call(text, start)
            content.append(text[at:start])
            calls += group[0]
            at = group[1]
        return "".join([*content, text[at:]]), calls

    def group(self, text: str, start: int) -> tuple[list[Call], int] | None:
        """Return the calls of a group that starts here, and its end."""
        found = (self._group(group, text, start) for group in self._form._groups())
        return next(filter(None, found), None)

    def _group(self, group: Group, text: str, at: int) -> tuple[list[Call], int] | None:
        calls, lead = [], group.opening
        while text.startswith(lead, at) and (
            found := next(self._calls(text, at + len(lead)), None)
        ):
            calls.append(found[0])
            at, lead = found[1], self._form.separator
            if not group.many:
                break
        if calls and text.startswith(group.closing, at):
            return calls, at + len(group.closing)
        return None

    def _calls(self, text: str, start: int) -> Iterator[tuple[Call, int]]:
        """Yield the ways to read a call here, each with its end."""
        tail = self._form._tail()
        for head, middles in self._form._heads().items():
            names = [name for name in self._names if text.startswith(head + name, start)]
            for name, middle in ((name, middle) for name in names for middle in middles):
                if not (found := _pattern(middle).match(text, start + len(head + name))):
                    continue
                try:
                    arguments, end = self._arguments(text, found.end())
                except (ValueError, RecursionError):
                    continue
                if text.startswith(tail, end):
                    blanks = found.groupdict()
                    counted = f"functions.{name}:{blanks['index']}" if "index" in blanks else ""
                    yield Call(name, arguments, blanks.get("id", counted)), end + len(tail)

    def _arguments(self, text: str, start: int) -> tuple[Tree, int]:
        if self._form.style != "json":
            arguments, end = read_arguments(STYLES[self._form.style], text, start)
            tail = self._form._tail()  # The last gap has taken any blanks that this starts with.
            return arguments, end - len(tail) + len(tail.lstrip())
        _, end = json.JSONDecoder().raw_decode(text, start)
        return text[start:end], end


def _pattern(middle: str) -> re.Pattern[str]:
    pieces = enumerate(BLANK.split(middle))
    return re.compile(
        "".join(f"(?P<{p[1:]}>{BLANKS[p]})" if i % 2 else re.escape(p) for i, p in pieces)
    )


def bad_call(text: str, start: int) -> ValidationError:
    return ValidationError(
        f"the tool call at position {start} ({text[start : start + 60]!r}) is cut off, malformed, "
        "or names no tool"
    )
