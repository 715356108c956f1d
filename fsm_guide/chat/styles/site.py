"""What building an object or an array in a style needs from the builder of values."""

from collections.abc import Callable
from dataclasses import dataclass

from fsm_guide.automaton.encode import encode
from fsm_guide.chat.markers import Markers
from fsm_guide.chat.styles.descriptions import GAP, Layout
from fsm_guide.constraints.base import Context
from fsm_guide.regex.analysis import is_endless
from fsm_guide.regex.dfa import START, CharDfa
from fsm_guide.schema.form import Node
from fsm_guide.tables.layout import FRESH_KEY, HASHED, JUMP


class Templates(Markers):
    """Adds texts that may hold gaps."""

    def __init__(self, context: Context, module: int, has_gaps: bool) -> None:
        super().__init__(context, module)
        self._has_gaps = has_gaps

    def template(self, template: str, then: int) -> int:
        first, *others = template.split(GAP)
        for text in reversed(others):
            then = self.gap(self.text(text, then))
        return self.text(first, then)

    def gap(self, then: int, op: int = JUMP, hints: int = 0) -> int:
        """Return a state that takes a blank or, after the action `op`, goes on without one."""
        if not self._has_gaps:
            return then
        state = self._builder.state(self._module, hints)
        self._builder.link(state, op, then)
        for byte in b" \n":
            self._builder.edge(state, byte, byte, then)
        return state


@dataclass(slots=True)
class Site:
    """The module of one container."""

    context: Context
    module: int
    layout: Layout
    texts: Templates
    value: Callable[[Node], int]  # The entry of a module from the layout's middle to its closer.
    lead: Callable[[str], int]  # The entry of a module that takes a template.
    ending: int  # Closes the container after a member,
    empty: int  # and where it has none.

    def act(self, op: int, then: int, a: int = 0, b: int = 0) -> int:
        return then and self.context.builder.action(self.module, op, then, a, b)

    def either(self, *states: int) -> int:
        return self.context.builder.either(self.module, states)

    def fresh_text(self, dfa: CharDfa, spelling: int, then: int, is_demanded: bool = False) -> int:
        """Return a state that takes a text which no earlier one in this container equals.

        That holds only if each text can be made longer, since a refusal would else be a trap.
        `is_demanded` says that the container may need several before it can close.
        """
        builder, is_hashed = self.context.builder, is_endless(dfa)
        fragment = encode(dfa, spelling, builder.allowance)
        shift = builder.fragment(self.module, fragment, HASHED if is_hashed else 0)
        for state in fragment.accepting.tolist():
            if is_hashed:
                builder.link(state + shift, FRESH_KEY, then, 0, int(not is_demanded))
            else:
                builder.link(state + shift, JUMP, then)
        return START + shift
