"""The tools that a request offers, after the changes that its conversation makes to them."""

from collections.abc import Iterator

from fsm_guide.chat.documents import Fields, as_mapping
from fsm_guide.chat.tool_definitions import Toolbox, name_in, qualified, read_tool, read_tools

_TOOL_ITEMS = ("additional_tools", "tool_search_output")  # The input items that add tools.


def items_of(holder: Fields, *names: str) -> Iterator[Fields]:
    """Yield the objects in these lists, such as messages or their blocks. Texts are left out."""
    for name in names:
        items = holder.data.get(name)
        for number, item in enumerate(items if isinstance(items, list | tuple) else ()):
            if (data := as_mapping(item)) is not None:
                yield Fields(data, f"{holder.pointer}/{name}/{number}")


def offered_tools(request: Fields, declared: Toolbox) -> Toolbox:
    """Return the tools that the model may call in its next turn."""
    offer = _Offer(declared)
    for item in items_of(request, "messages", "input"):
        kind = item.data.get("type")
        if kind == "configuration_update" and "tools" in item.data:
            offer.update(item.child("tools"))
        elif item.data.get("tools") and ("role" in item.data or kind in _TOOL_ITEMS):
            offer.add(read_tools(item.data["tools"], f"{item.pointer}/tools"))
        for block in items_of(item, "content"):
            for change in (block, *items_of(block, "tool_changes")):
                offer.change(change)
    tools = {name: tool for name, tool in offer.known.items() if name not in offer.removed}
    direct = {name: tool for name, tool in tools.items() if tool.is_direct}
    return Toolbox(direct, [*offer.hosted, *(name for name in tools if name not in direct)])


class _Offer:
    """A tool that was removed stays known, since a reference may bring it back."""

    def __init__(self, declared: Toolbox) -> None:
        self.known, self.hosted = dict(declared.by_name), list(declared.hosted)
        self.removed: set[str] = set()

    def add(self, tools: Toolbox) -> None:
        self.known |= tools.by_name
        self.hosted += tools.hosted
        self.removed -= tools.by_name.keys()

    def update(self, update: Fields) -> None:
        """Apply the `tools` of OpenAI's `configuration_update`."""
        update.allow_only(["replace"] if "replace" in update.data else ["add", "remove"])
        if "replace" in update.data:
            self.removed = set(self.known)
        for reference in update.children("remove") if "remove" in update.data else ():
            self.removed |= self._named_by(reference)
        for name in update.data.keys() - {"remove"}:
            for entry in update.children(name):
                self._enable(entry, entry.child("reference") if "reference" in entry.data else None)

    def change(self, block: Fields) -> None:
        """Apply one of Anthropic's blocks, if it is about tools."""
        if block.data.get("type") == "tool_removal":
            self.removed |= self._named_by(block.child("tool"))
        elif block.data.get("type") == "tool_addition":
            tool = block.child("tool")
            self._enable(tool, None if "definition" in tool.data else tool)

    def _enable(self, entry: Fields, reference: Fields | None) -> None:
        if reference is None:
            self.add(read_tool(entry.any("definition"), f"{entry.pointer}/definition"))
        else:
            self.removed -= self._named_by(reference)

    def _named_by(self, reference: Fields) -> set[str]:
        if reference.get("type", str) == "namespace":
            prefix = qualified(reference.get("name", str), "")
            return {name for name in self.known if name.startswith(prefix)}
        return set(filter(None, [name_in(reference, Toolbox(self.known, self.hosted))]))
