"""The states of the calls in a format, given those of each tool's arguments."""

from collections.abc import Callable

from fsm_guide.chat.framing import BLANK, BLANKS, Framing, Group
from fsm_guide.chat.markers import Markers
from fsm_guide.constraints.base import Context, build_states
from fsm_guide.constraints.text import Regex
from fsm_guide.tables.layout import CALL, EXIT

Start = tuple[str, int]  # A text, and the state after it.


class CallStates:
    """One module takes a call from the tool's name on, and every group calls that."""

    def __init__(
        self,
        context: Context,
        module: int,
        framing: Framing,
        names: list[str],
        arguments: Callable[[str, int, int], int],  # (name, module, then) -> state
    ) -> None:
        self._context, self._builder, self._framing = context, context.builder, framing
        self._module, self._markers = module, Markers(context, module)
        self._groups = framing.groups if names else []
        self._home = self._builder.module()
        inner, end = Markers(context, self._home), self._builder.state(self._home, EXIT)
        end = inner.text(framing.tail, end)
        self._bodies = {name: arguments(name, self._home, end) for name in names}
        self._entries = {
            head: inner.one_of(self._after_head(middles)) for head, middles in framing.heads.items()
        }

    def _after_head(self, middles: list[str]) -> list[Start]:
        if len(middles) == 1 and not BLANK.search(middles[0]):
            return [(name + middles[0], body) for name, body in self._bodies.items()]
        builder, module = self._builder, self._builder.module()
        markers, end, starts = Markers(self._context, module), builder.state(module, EXIT), []
        for middle in middles:
            first, *pieces = BLANK.split(middle)
            then = end
            while pieces:
                then = markers.text(pieces.pop(), then)
                then = build_states(Regex(BLANKS[pieces.pop()]), self._context, module, then)
            starts.append((first, then))
        entry = markers.one_of(starts)
        home, bodies = self._home, self._bodies.items()
        called = [(name, builder.action(home, CALL, entry, body)) for name, body in bodies]
        return [*called, *(bodies if "" in middles else ())]

    def groups(self, then: int, many: bool, in_free_text: bool = False) -> list[Start]:
        """Return how each group starts. In free text, each start holds a whole trigger."""
        starts, framing = [], self._framing
        triggers = tuple(framing.triggers([]))
        for group in self._groups:
            # Free text that resumes at once can hold the separator and a further group.
            resumes = in_free_text and not group.closing and Group("", True, "") in self._groups
            entries, after = self._calls(group, then, many and group.many and not resumes)
            for head, entry in entries.items():
                if not in_free_text or (group.opening + head).startswith(triggers):
                    starts.append((group.opening + head, entry))
                    continue
                for middle in framing.heads[head]:
                    for name, body in self._bodies.items():
                        start = f"{group.opening}{head}{name}{middle}"
                        if start.startswith(tuple(framing.triggers([name]))):
                            starts.append(
                                (start, self._builder.action(self._module, CALL, body, after))
                            )
        return starts

    def _calls(self, group: Group, then: int, repeats: bool) -> tuple[dict[str, int], int]:
        """Return the state after each head, and the state after a call."""
        builder, markers, separator = self._builder, self._markers, self._framing.separator
        entries = {head: builder.state(self._module) for head in self._entries}
        again = [(separator + head, entry) for head, entry in entries.items() if repeats]
        ways = markers.text(group.closing, then), markers.one_of(again)
        after = builder.either(self._module, ways)
        for head, entry in entries.items():
            builder.link(entry, CALL, self._entries[head], after)
        return entries, after
