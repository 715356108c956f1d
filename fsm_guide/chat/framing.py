"""The text around tool calls: a format's templates, cut into their pieces."""

import re
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from fsm_guide.chat.styles.descriptions import Style, read_style


class Hole(NamedTuple):
    pattern: str
    characters: str  # Those that it can hold, as in a class of a regex.
    example: str


HOLES = {
    "$index": Hole("[0-9]{1,9}", "0-9", "0"),
    "$id": Hole("[A-Za-z0-9]{9}", "A-Za-z0-9", "123456789"),
    "$word": Hole("[A-Za-z0-9_.:-]{1,64}", "A-Za-z0-9_.:-", "call_0"),
    "$indent": Hole(" {0,32}", " ", ""),
    "$space": Hole(r"(?: |\n[ \t]{0,16})?", r" \t\r\n", ""),
}
# In a trigger, a hole is any run of its characters, so that no odd spelling of a call gets past it.
_RUNS = {"$string": '[^"]*'} | {name: f"[{hole.characters}]*" for name, hole in HOLES.items()}
BLANKS, MOST_BLANKS = "\n ", 2  # What may stand around calls, and around a thought.

CALL = re.compile(r"(.*?)\$name(.*)\$arguments(.*)", re.DOTALL)
GROUP = re.compile(r"(.*)\$call(s?)(.*)", re.DOTALL)
MESSAGE = re.compile(r"(.*)\$(thought|content|answer)(.*)", re.DOTALL)
_HOLE = re.compile(f"({'|'.join(map(re.escape, HOLES))})")
_RUN = re.compile(f"({'|'.join(map(re.escape, _RUNS))})")

Pieces = tuple[str, ...]  # Texts, with a hole between each two.


def pieces(template: str, name: str = "$name") -> Pieces:
    return tuple(each.replace("$name", name) for each in _HOLE.split(template))


def example(template: str, name: str = "$name") -> str:
    """Return a template with its holes filled."""
    template = re.sub(r"(?<=[:,])\$space", " ", template)
    return "".join(HOLES[p].example if i % 2 else p for i, p in enumerate(pieces(template, name)))


class Group(NamedTuple):
    opening: str  # Up to the first call.
    many: bool
    closings: tuple[str, ...]


class Rest(NamedTuple):
    """The ways in which a call goes on after its head."""

    middles: tuple[str, ...] = ()
    tails: tuple[str, ...] = ()


class Message(NamedTuple):
    opening: str
    kind: Literal["thought", "content", "answer"]  # An answer ends the turn.
    closing: str


class Framing:
    """A call is a head, the tool's name, a middle, the arguments and a tail."""

    def __init__(self, form: Any) -> None:
        """`form` is a `ToolFormat`."""
        self.heads: dict[str, Rest] = {}
        for call in (form.call, *form.variants):
            head, middle, tail = CALL.split(call)[1:4]
            middles, tails = self.heads.get(head, Rest())
            self.heads[head] = Rest(_with(middles, middle), _with(tails, tail))
        closings: dict[tuple[str, bool], tuple[str, ...]] = {}
        for opening, s, closing in (GROUP.split(group)[1:4] for group in form.groups):
            closings[opening, bool(s)] = _with(closings.get((opening, bool(s)), ()), closing)
        self.groups = [Group(*start, ends) for start, ends in closings.items()]
        self.messages = [Message._make(MESSAGE.split(each)[1:4]) for each in form.messages]
        self.separator: str = form.separator
        self.style: Style | None = read_style(form.style)
        self.triggers: tuple[str, ...] = form.triggers

    @property
    def markers(self) -> tuple[str, ...]:
        """The texts before a first name, which start a call even in a thought.

        There are none where a call has no marker, since a thought may well draft such a text.
        """
        if self.messages or any(_RUN.search(each) or "$name" in each for each in self.triggers):
            return ()
        return tuple(
            pieces(group.opening + head)[0] for group in self.groups for head in self.heads
        )

    @property
    def endings(self) -> list[str]:
        """The ways in which the last call of a group ends."""
        tails = [tail for rest in self.heads.values() for tail in rest.tails]
        return [tail + each for tail in tails for group in self.groups for each in group.closings]

    def trigger_pattern(self, names: Iterable[str]) -> str:
        """Return a regex that finds a trigger; "" if there is none."""
        patterns, any_name = [], "|".join(map(re.escape, names))
        for trigger in (each for each in self.triggers if any_name or "$name" not in each):
            parts = (_RUNS[p] if i % 2 else re.escape(p) for i, p in enumerate(_RUN.split(trigger)))
            patterns.append(f"(?:{any_name})".join("".join(parts).split(re.escape("$name"))))
        return "|".join(patterns)

    def written(self, calls: Iterable[tuple[str, str]]) -> str:
        """Return calls, each a name and the text of its arguments, as a model would write them."""
        (head, (middles, tails)), group = next(iter(self.heads.items())), self.groups[0]
        bodies = (
            example(f"{head}$name{middles[0]}".replace("$index", str(number)), name)
            + arguments
            + example(tails[0].replace("$index", str(number)), name)
            for number, (name, arguments) in enumerate(calls)
        )
        separator, closing = example(self.separator), example(group.closings[0])
        return example(group.opening) + separator.join(bodies) + closing


def _with(texts: tuple[str, ...], text: str) -> tuple[str, ...]:
    return texts if text in texts else (*texts, text)
