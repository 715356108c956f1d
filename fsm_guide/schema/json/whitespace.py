"""What may stand between the tokens of a JSON text.

Each method takes the state that goes on after a gap, and returns the state before it.
"""

from fsm_guide.automaton.builder import Builder
from fsm_guide.tables.layout import INDENT


class Whitespace:
    """A fixed style on one line: with `space` after a comma and a colon, and nowhere else."""

    max_depth = 0  # Containers nested deeper are laid out as those at this depth.

    def __init__(self, builder: Builder, space: bytes) -> None:
        self._builder = builder
        self._space = space

    def after_opener(self, module: int, depth: int, first: int, closer: int) -> int:
        """Either `first` or `closer` may be 0, but not both."""
        return self._builder.either(module, (first, closer))

    def after_comma(self, module: int, depth: int, then: int) -> int:
        return self._builder.text(module, self._space, then)

    def after_colon(self, module: int, then: int) -> int:
        return self._builder.text(module, self._space, then)

    def before_closer(self, module: int, depth: int, closer: int) -> int:
        return closer


class Indented(Whitespace):
    """As `json.dumps(indent=width)`, except that an indent stops growing at `max_indent`."""

    def __init__(self, builder: Builder, width: int, max_indent: int) -> None:
        super().__init__(builder, b" ")
        self._width, self._max_indent = width, max_indent
        self.max_depth = -(-max_indent // width) if width else 0

    def _new_line(self, module: int, depth: int, then: int) -> int:
        indent = b" " * min(depth * self._width, self._max_indent)
        return self._builder.text(module, b"\n" + indent, then)

    def after_opener(self, module: int, depth: int, first: int, closer: int) -> int:
        first = first and self._new_line(module, depth + 1, first)
        return self._builder.either(module, (first, closer))

    def after_comma(self, module: int, depth: int, then: int) -> int:
        return self._new_line(module, depth + 1, then)

    def before_closer(self, module: int, depth: int, closer: int) -> int:
        return self._new_line(module, depth, closer)


class Flexible(Whitespace):
    """A gap is nothing, one space, or a newline and at most `max_indent` spaces or tabs.

    Without a `max_indent`, there are no newlines. If it is loose, a space or a tab may stand in
    place of the newline.
    """

    def __init__(self, builder: Builder, max_indent: int | None, is_loose: bool = False) -> None:
        super().__init__(builder, b"")
        self._max_indent, self._is_loose = max_indent, is_loose

    def after_colon(self, module: int, then: int) -> int:
        builder = self._builder
        if self._max_indent is None:
            return builder.text(module, b" ", then, then)
        gap = builder.n_states
        indent = gap + 1
        builder.n_states = gap + 2
        builder.states += (gap, module, 0, 0, then, indent, module, INDENT, self._max_indent, then)
        if self._is_loose:
            builder.edges += (gap, 32, 32, indent, gap, 9, 10, indent)
        else:
            builder.edges += (gap, 32, 32, then, gap, 10, 10, indent)
        builder.edges += (indent, 32, 32, indent, indent, 9, 9, indent)
        return gap

    def after_opener(self, module: int, depth: int, first: int, closer: int) -> int:
        return self.after_colon(module, self._builder.either(module, (first, closer)))

    def after_comma(self, module: int, depth: int, then: int) -> int:
        return self.after_colon(module, then)

    def before_closer(self, module: int, depth: int, closer: int) -> int:
        return self.after_colon(module, closer)


def make_whitespace(builder: Builder, style: str | int, max_indent: int) -> Whitespace:
    if isinstance(style, int):
        return Indented(builder, style, max_indent)
    if style in ("flexible", "loose", "inline"):
        return Flexible(builder, None if style == "inline" else max_indent, style == "loose")
    return Whitespace(builder, b" " if style == "spaced" else b"")
