"""How a model writes tool calls, and the way back from its text."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from fsm_guide.errors import UsageError, ValidationError

_CALL = re.compile(r"(.*)\$name(.+)\$arguments(.*)", re.DOTALL)
_GROUP = re.compile(r"(.*)\$call(s?)(.*)", re.DOTALL)


class Group(NamedTuple):
    opening: str  # Up to the first tool's name.
    many: bool
    closing: str


class Call(NamedTuple):
    name: str
    arguments: str  # As they were written.
    value: Any


@dataclass(frozen=True)
class ToolFormat:
    """The text around a model's tool calls.

    `call` is one call, with `$name` and then `$arguments`. Each of the `groups` is a way to
    write calls: `$call` stands for one, `$calls` for one or more with `separator` between
    them. In free text, any of the `triggers` commits the model to a group that starts with it.
    """

    call: str
    triggers: tuple[str, ...]
    groups: tuple[str, ...] = ("$calls",)
    separator: str = ""

    def __post_init__(self) -> None:
        for name in ("triggers", "groups"):
            texts = getattr(self, name)
            if not isinstance(texts, list | tuple) or not all(isinstance(t, str) for t in texts):
                raise UsageError(f"{name} is {texts!r}, but must be a list of strings")
            object.__setattr__(self, name, tuple(texts))
        if not isinstance(self.call, str) or not _CALL.fullmatch(self.call):
            raise UsageError(f"call is {self.call!r}, but needs $name, some text and $arguments")
        if not isinstance(self.separator, str):
            raise UsageError(f"separator is {self.separator!r}, but must be a string")
        if not self.groups or not all(map(_GROUP.fullmatch, self.groups)):
            raise UsageError(f"groups is {self.groups!r}, but each needs $call or $calls")
        for group in self._groups():
            if not all(self.triggers) or not group.opening.startswith(self.triggers):
                raise UsageError(
                    f"the text before the first name is {group.opening!r}, but it must start "
                    "with one of the triggers, and none of those may be empty"
                )

    def _parts(self) -> list[str]:
        """Return a call's text before the name, before the arguments, and after them."""
        return _CALL.split(self.call)[1:4]

    def _groups(self) -> list[Group]:
        parts = (_GROUP.split(group)[1:4] for group in self.groups)
        return [Group(prefix + self._parts()[0], bool(s), suffix) for prefix, s, suffix in parts]


_JSON_CALL = '{"name": "$name", "arguments": $arguments}'
FORMATS = {
    "hermes": ToolFormat(
        f"<tool_call>\n{_JSON_CALL}\n</tool_call>", ("<tool_call>",), separator="\n"
    ),
    "llama3": ToolFormat(
        '{"name": "$name", "parameters": $arguments}',
        ('{"name":', "<|python_tag|>"),
        ("$calls", "<|python_tag|>$calls"),
        "; ",
    ),
    "mistral": ToolFormat(
        _JSON_CALL, ("[TOOL_CALLS]",), ("[TOOL_CALLS][$calls]", "[TOOL_CALLS] [$calls]"), ", "
    ),
    "json": ToolFormat(_JSON_CALL, ('{"name":', '[{"name":'), ("$call", "[$calls]"), ", "),
}


class CallReader:
    """Finds the calls in a model's output."""

    def __init__(self, form: ToolFormat, names: Iterable[str]) -> None:
        self._form = form
        self._names = set(names)

    def split(self, text: str) -> tuple[str, list[Call]]:
        """Return the text outside the calls, and the calls."""
        triggers = re.compile("|".join(map(re.escape, self._form.triggers)))
        content, calls = [], []
        at = 0
        while trigger := triggers.search(text, at):
            # A trigger may itself hold the start of a group, as in '[{"name":'.
            found = (self.group(text, start) for start in range(trigger.start(), trigger.end()))
            start, group = next(
                ((start, each) for start, each in enumerate(found, trigger.start()) if each),
                (trigger.start(), None),
            )
            if group is None:
                raise ValidationError(
                    f"the tool call at position {start} ({text[start : start + 60]!r}) is cut "
                    "off, malformed, or names no tool"
                )
            content.append(text[at:start])
            calls += group[0]
            at = group[1]
        return "".join([*content, text[at:]]), calls

    def group(self, text: str, start: int) -> tuple[list[Call], int] | None:
        """Return the calls of a group that starts here, and its end."""
        again = self._form.separator + self._form._parts()[0]
        for group in self._form._groups():
            calls, at, lead = [], start, group.opening
            while text.startswith(lead, at) and (found := self._call(text, at + len(lead))):
                calls.append(found[0])
                at, lead = found[1], again
                if not group.many:
                    break
            if calls and text.startswith(group.closing, at):
                return calls, at + len(group.closing)
        return None

    def _call(self, text: str, start: int) -> tuple[Call, int] | None:
        _, middle, tail = self._form._parts()
        name_end = text.find(middle, start)
        if name_end < 0 or text[start:name_end] not in self._names:
            return None
        first = name_end + len(middle)
        try:
            value, end = json.JSONDecoder().raw_decode(text, first)
        except (ValueError, RecursionError):
            return None
        if not text.startswith(tail, end):
            return None
        return Call(text[start:name_end], text[first:end], value), end + len(tail)
