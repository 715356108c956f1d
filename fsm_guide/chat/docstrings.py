"""The `Args:` section of a function's docstring, as descriptions of its parameters."""

import re
import textwrap
from typing import Any

_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):[ \t]*\n((?:[ \t]+\S.*\n|[ \t]*\n)+)", re.M)
_ENTRY = re.compile(r"^(\w+)(?: *\(.*?\))?:(.*\n(?:[ \t]+.*\n|\n)*)", re.M)


def describe_parameters(function: dict[str, Any]) -> None:
    """Move the section from the `description` of a tool's fields into its `parameters`.

    A section that says anything about something else stays in the description as well.
    """
    text = function.get("description", "") + "\n"
    if not (section := _SECTION.search(text)):
        return
    properties, entries = function["parameters"].get("properties", {}), textwrap.dedent(section[1])
    is_moved = not _ENTRY.sub("", entries).strip()
    for name, words in _ENTRY.findall(entries):
        if isinstance(properties.get(name), dict) and "description" not in properties[name]:
            properties[name]["description"] = " ".join(words.split())
        else:
            is_moved = False
    if is_moved:
        function["description"] = (text[: section.start()] + text[section.end() :]).strip()
