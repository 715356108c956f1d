"""The states of a turn in a format, given those of each tool's arguments."""

from collections.abc import Callable, Iterable

from fsm_guide.automaton.encode import encode
from fsm_guide.automaton.kernels.encode import UTF8
from fsm_guide.chat.bounded_text import text_unlike
from fsm_guide.chat.framing import BLANKS, HOLES, MOST_BLANKS, Framing, Group, Pieces, Rest, pieces
from fsm_guide.chat.markers import Markers
from fsm_guide.constraints.base import Context, build_states
from fsm_guide.constraints.text import Regex
from fsm_guide.regex.dfa import START
from fsm_guide.tables.layout import CALL, EXIT, JUMP

Build = Callable[[int], int]  # Given the state that follows a text, returns the state before it.


def blanks(context: Context, module: int, then: int) -> int:
    """Return a state that takes a few blanks or none."""
    builder, state = context.builder, then
    for _ in range(MOST_BLANKS):
        fewer, state = state, builder.action(module, JUMP, then)
        for blank in BLANKS.encode():
            builder.edge(state, blank, blank, fewer)
    return state


class CallStates:
    """One module takes a call from the tool's name on, and every group calls that.

    Each kind of turn returns two states: its entry, and the one that takes its first call.
    """

    def __init__(
        self,
        context: Context,
        module: int,
        framing: Framing,
        names: list[str],
        arguments: Callable[[str, int, int], int],  # (name, module, then) -> state
    ) -> None:
        self._context, self._builder, self._framing = context, context.builder, framing
        self._module, self._names, self._arguments = module, names, arguments
        self._home = self._builder.module()
        self._end = self._builder.state(self._home, EXIT)
        self._tails: dict[tuple[Pieces, ...], int] = {}
        self._bodies: dict[tuple[str, int], int] = {}
        self._middles: dict[tuple[Pieces, ...], int] = {}
        self._entries = {head: self._after_head(rest) for head, rest in framing.heads.items()}

    def free_turn(self, then: int, many: bool, all_names: list[str]) -> tuple[int, int]:
        """Free text holds no trigger. So where one begins, only the thread in a call gets on."""
        builder = self._builder
        dfa = text_unlike(self._framing.trigger_pattern(all_names), builder.quota)
        fragment = encode(dfa, UTF8, builder.quota)
        shift = builder.fragment(self._module, fragment)
        calls = self._groups(START + shift if many else self._blanks(then), many, is_free=True)
        ways = builder.either(self._module, (calls, then))
        for state in fragment.accepting.tolist():
            builder.link(state + shift, JUMP, ways)
        return START + shift, calls

    def bare_turn(self, then: int, many: bool, answer: Build | None) -> tuple[int, int]:
        """Calls and the blanks around them, or else the answer."""
        calls = self._groups(self._blanks(then), many)
        ways = calls and self._blanks(calls), answer(then) if answer else 0
        return self._builder.either(self._module, ways), calls

    def turn_of_messages(
        self, then: int, many: bool, may_answer: bool, answer: Build | None
    ) -> tuple[int, int]:
        """Messages, and then calls or the last message. Without an `answer`, its text is free."""
        builder, framing, markers = (
            self._builder,
            self._framing,
            Markers(self._context, self._module),
        )
        entry, starts = builder.state(self._module), []
        for opening in dict.fromkeys(each.opening for each in framing.messages):
            alike = [each for each in framing.messages if each.opening == opening]
            ends = [(each.closing, entry) for each in alike if each.kind != "answer"]
            lasts = [(each.closing, then) for each in alike if each.kind == "answer"]
            if not lasts or (may_answer and not answer):
                starts.append((opening, self._message(markers, ends + lasts)))
                continue
            # What opens as the answer does must be the answer, or else empty.
            ways = markers.one_of(ends), answer(markers.one_of(lasts)) if answer else 0
            starts += [(opening, way) for way in ways if way]
        calls = self._groups(then, many)
        builder.link(entry, JUMP, builder.either(self._module, (markers.one_of(starts), calls)))
        return entry, calls

    def _message(self, markers: Markers, ends: list[tuple[str, int]]) -> int:
        """Return the entry of a free text up to one of some markers, each with what follows it."""
        others = [(end, then) for end, then in ends if not end or end.endswith(markers.stops)]
        closings = [end for end, _ in ends if end]
        bodies = [then for end, then in ends if end]
        triggers = [*self._framing.triggers, *closings]
        return markers.free_text(markers.one_of(others), triggers, closings, lambda _: bodies)

    def _blanks(self, then: int) -> int:
        return blanks(self._context, self._module, then)

    def _one_of(self, module: int, choices: Iterable[tuple[Pieces, int]]) -> int:
        """Like `Markers.one_of`, for texts with holes."""
        markers, starts = Markers(self._context, module), []
        for (first, *rest), then in choices:
            while rest:
                then = markers.text(rest.pop(), then)
                then = build_states(Regex(HOLES[rest.pop()].pattern), self._context, module, then)
            starts.append((first, then))
        return markers.one_of(starts)

    def _after_head(self, rest: Rest) -> int:
        builder, starts = self._builder, list[tuple[Pieces, int]]()
        for name in self._names:
            body, middles = self._body(name, rest), tuple(pieces(m, name) for m in rest.middles)
            # A module takes at least one byte. It pays where it saves copies for each name.
            is_shared = middles[1:] or middles[0][1:]
            shared = tuple(each for each in middles if is_shared and any(each[::2]))
            if shared and shared not in self._middles:
                end = builder.state(module := builder.module(), EXIT)
                self._middles[shared] = self._one_of(module, ((each, end) for each in shared))
            if shared:
                starts.append(
                    ((name,), builder.action(self._home, CALL, self._middles[shared], body))
                )
            starts += [
                ((name + each[0], *each[1:]), body) for each in middles if each not in shared
            ]
        return self._one_of(self._home, starts)

    def _body(self, name: str, rest: Rest) -> int:
        """Return a state that takes a tool's arguments and a tail."""
        tails = tuple(pieces(each, name) for each in rest.tails)
        if tails not in self._tails:
            self._tails[tails] = self._one_of(self._home, ((each, self._end) for each in tails))
        if (key := (name, self._tails[tails])) not in self._bodies:
            self._bodies[key] = self._arguments(name, self._home, self._tails[tails])
        return self._bodies[key]

    def _groups(self, then: int, many: bool, is_free: bool = False) -> int:
        """Return a state that takes a group; 0 if no tool may be called."""
        builder, module, framing = self._builder, self._module, self._framing
        starts: list[tuple[Pieces, int]] = []
        has_bare = any(not g.opening and g.many and "" in g.closings for g in framing.groups)
        for group in framing.groups if self._names else ():
            entries = {head: builder.state(module) for head in self._entries}
            ways = [self._one_of(module, ((pieces(each), then) for each in group.closings))]
            # Free text that resumes at once can hold the separator and a further group.
            if many and group.many and not (is_free and has_bare and group.closings == ("",)):
                ways.append(self._further(group, entries))
            after = builder.either(module, ways)
            for head, entry in entries.items():
                builder.link(entry, CALL, self._entries[head], after)
                starts.append((pieces(group.opening + head), entry))
        return self._one_of(module, starts)

    def _further(self, group: Group, entries: dict[str, int]) -> int:
        """Calls with no markers around them all may have blanks in place of their separator."""
        module, separator = self._module, self._framing.separator

        def after(text: str) -> int:
            return self._one_of(module, ((pieces(text + head), at) for head, at in entries.items()))

        if group.opening or any(group.closings) or self._framing.messages:
            return after(separator)
        is_blank = len(separator) <= MOST_BLANKS and not separator.strip(BLANKS)
        ways = self._blanks(after("")), 0 if is_blank else after(separator)
        return self._builder.either(module, ways)
