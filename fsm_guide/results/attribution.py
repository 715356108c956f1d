"""Which tokens of an output decided which of its fields.

The tokens that spell a value count towards it. Keys, punctuation and whitespace do not, but for
two cases in which they are a value's fate: the token that ends a value that the model wanted to
go on with, and the token that opens one in whose place it wanted `null`.
"""

import bisect
import itertools
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from fsm_guide.chat.output.parts import Part, Parts
from fsm_guide.runtime.scanner import Kind, Scanner, Value

_JSON_CONTAINER = re.compile(rb'\{\s*["}]|\[\s*(?:["{[\]0-9-]|true|false|null)')


@dataclass(frozen=True, slots=True)
class Attribution:
    text: bytes  # The field, as it is spelt.
    spelling: Sequence[int]  # The positions of the tokens that hold any of that,
    positions: list[int]  # of those that decided it,
    inner: list[int] = field(default_factory=list)  # and of those that decided what it holds.


def attribute(
    parts: Parts, pieces: Sequence[bytes], wanted: Sequence[bytes]
) -> dict[str, Attribution]:
    """Return the fields of an output by pointer. A thought is free, and so has none.

    `pieces[i]` is the text of token i, and `wanted[i]` that of the likeliest token that was
    forbidden there. The piece of EOS is empty.
    """
    fields: dict[str, Attribution] = {}
    for part in parts.found:
        if part.name is not None:
            pointer, start = part.pointer.removesuffix("/arguments") + "/name", part.name_start
            name = _clipped(pieces, start, start + len(part.name.encode()))
            fields[pointer] = _attribute_text(name, wanted, has_eos=False)
        own = _clipped(pieces, part.start, part.end)
        if part.scanner is not None:
            fields |= {part.pointer + at: each for at, each in attribute_json(own, wanted).items()}
        elif part.style and not part.style.objects and not part.style.quote:
            fields |= {part.pointer + at: each for at, each in _attribute_markup(own, wanted, part)}
        elif part.kind != "thought":
            found = _attribute_text(own, wanted, _is_last(parts, part))
            if first := fields.get(part.pointer):  # Free text goes on after a call.
                spelling = [*first.spelling, *found.spelling]
                found = Attribution(
                    first.text + found.text, spelling, first.positions + found.positions
                )
            fields[part.pointer] = found
    return fields


def _attribute_text(pieces: Sequence[bytes], wanted: Sequence[bytes], has_eos: bool) -> Attribution:
    """Every token counts. So does EOS if the model wanted to go on, and not just to end a line."""
    positions = [position for position, piece in enumerate(pieces) if piece]
    eos = [len(pieces) - 1] if has_eos else []
    wanted_more = any(wanted[at] and not _ends_line(wanted[at]) for at in eos)
    return Attribution(b"".join(pieces), positions + eos, positions + eos * wanted_more)


def _ends_line(piece: bytes) -> bool:
    return piece.lstrip(b" \t").startswith((b"\n", b"\r"))


def _attribute_markup(
    pieces: Sequence[bytes], wanted: Sequence[bytes], part: Part
) -> Iterator[tuple[str, Attribution]]:
    """Yield the fields of marked-up arguments. The token after a value counts as EOS would."""
    output = _Output(pieces, wanted)
    for argument in part.arguments:
        start, end = argument.start - part.start, (argument.end or part.end) - part.start
        text, pointer = output.text[start:end], argument.pointer
        start += len(text) - len(text.lstrip())  # The blanks around a value are no part of it.
        end = start + len(text.strip())
        own = _clipped(pieces, start, end)
        if _JSON_CONTAINER.match(output.text, start, end):
            yield from ((pointer + at, each) for at, each in attribute_json(own, wanted).items())
            continue
        found = _attribute_text(own, wanted, has_eos=False)
        for at in output.covering(end, min(end + 1, len(output.text))):
            if wanted[at].strip() and not _ends_line(wanted[at]) and b"<" not in wanted[at]:
                found.positions.append(at)
        yield pointer, found


def attribute_json(pieces: Sequence[bytes], wanted: Sequence[bytes]) -> dict[str, Attribution]:
    """Return the fields of one JSON text: each scalar, and each array."""
    output = _Output(pieces, wanted)
    fields: dict[str, Attribution] = {}
    for value in Scanner(output.text).values:
        positions = list(output.deciding(value))
        if value.kind is not Kind.OBJECT:
            text = output.text[value.start : value.end]
            spelling = output.covering(value.start, value.start + len(text))
            fields[value.pointer] = Attribution(text, spelling, positions)
        outer = value.parent
        while outer is not None:
            if outer.kind is Kind.ARRAY:
                fields[outer.pointer].inner.extend(positions)
            outer = outer.parent
    return fields


def pointers_at(parts: Parts, pieces: Sequence[bytes], positions: Iterable[int]) -> tuple[str, ...]:
    """Like `pointers_under`, for an output of any parts. What lies in none is the root's."""
    pointers, unplaced = [], {at for at in positions if at < len(pieces)}
    for part in parts.found:
        own = _clipped(pieces, part.start, part.end)
        inside = {at for at in unplaced if own[at] or (_is_last(parts, part) and not pieces[at])}
        if inside and part.kind != "thought":
            inner = pointers_under(own, inside) if part.scanner else ("",)
            pointers += [part.pointer + each for each in inner]
            unplaced -= inside
    return tuple(dict.fromkeys(pointers + [""] * bool(unplaced)))


def _is_last(parts: Parts, part: Part) -> bool:
    """Tell whether EOS follows `part` at once."""
    return part.kind == "answer" and part.is_whole and part.end == len(parts.text)


def _clipped(pieces: Sequence[bytes], start: int, end: int) -> list[bytes]:
    """Return what each piece has of the bytes `start:end` of the output."""
    offsets = itertools.accumulate(map(len, pieces), initial=0)
    return [
        piece[max(start - at, 0) : max(end - at, 0)]
        for piece, at in zip(pieces, offsets, strict=False)
    ]


def pointers_under(pieces: Sequence[bytes], positions: Container[int]) -> tuple[str, ...]:
    """Return where the tokens at `positions` stand, what they begin, and the arrays around both."""
    scanner = Scanner()
    pointers = []
    for position, piece in enumerate(pieces):
        pointer, before, n_values = scanner.pointer, scanner.current, len(scanner.values)
        scanner.feed(piece)
        if position in positions:
            begun = scanner.values[n_values:]
            pointers += [pointer, *(value.pointer for value in begun)]
            while before is not None:
                if before.kind is Kind.ARRAY:
                    pointers.append(before.pointer)
                before = before.parent
    return tuple(dict.fromkeys(pointers))


class _Output:
    def __init__(self, pieces: Sequence[bytes], wanted: Sequence[bytes]) -> None:
        self.text = b"".join(pieces)
        self._starts = list(itertools.accumulate(map(len, pieces[:-1]), initial=0))
        self._wanted = wanted

    def deciding(self, value: Value) -> Iterator[int]:
        """Yield the positions of the tokens that decided `value` itself, and not its members."""
        end = len(self.text) if value.end is None else value.end
        if value.kind is Kind.OBJECT:
            return
        if value.kind is Kind.WORD:
            yield from self.covering(value.start, end)
            closing = self.covering(end, end + 1)
        else:
            if b"null" in self._wanted[opener := self._position(value.start)]:
                yield opener
            inner_end = end if value.end is None else end - 1
            if value.kind is Kind.STRING:
                yield from self.covering(value.start + 1, inner_end)
                closing = self.covering(inner_end, end)
            else:  # An array's end is settled where no comma follows its last item.
                last_byte = value.start + len(self.text[value.start : inner_end].rstrip()) - 1
                closing = self.covering(last_byte, end)
        yield from (position for position in closing if self._wanted_more(value, position))

    def _position(self, offset: int) -> int:
        return bisect.bisect_right(self._starts, offset) - 1

    def covering(self, start: int, end: int) -> range:
        return (
            range(self._position(start), self._position(end - 1) + 1) if start < end else range(0)
        )

    def _wanted_more(self, value: Value, position: int) -> bool:
        """Tell whether the token wanted at `position` would have made `value` longer."""
        start, wanted = self._starts[position], self._wanted[position]
        if start < value.start:  # The token holds punctuation too, which both must then share.
            shared, wanted = self.text[start : value.start].strip(), wanted.lstrip()
            wanted = wanted[len(shared) :] if wanted.startswith(shared) else b""
        others = Scanner(self.text[value.start : start] + wanted).values if wanted else []
        if not others or others[0].kind is not value.kind:
            return False
        if value.kind is Kind.ARRAY:
            return others[0].length > value.length
        return others[0].end is None
