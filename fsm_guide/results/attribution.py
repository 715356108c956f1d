"""Which tokens of an output decided which of its fields.

The tokens that spell a value count towards it. Keys, punctuation and whitespace do not, but for
two cases in which they are a value's fate: the token that ends a value that the model wanted to
go on with, and the token that opens one in whose place it wanted `null`.
"""

import bisect
import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from fsm_guide.runtime.scanner import Kind, Scanner, Value


@dataclass(frozen=True, slots=True)
class Attribution:
    text: bytes  # The field, as it is spelt.
    positions: list[int]


def attribute_text(pieces: Sequence[bytes], wanted: Sequence[bytes]) -> dict[str, Attribution]:
    """Treat a whole output as one field, "".

    `pieces[i]` is the text of token i, and `wanted[i]` that of the likeliest token that was
    forbidden there. Both are empty for a special token.
    """
    positions = [i for i, piece in enumerate(pieces) if piece or wanted[i]]
    return {"": Attribution(b"".join(pieces), positions)}


def attribute_json(pieces: Sequence[bytes], wanted: Sequence[bytes]) -> dict[str, Attribution]:
    """Like `attribute_text`, but each scalar is a field, and each array with all that it holds."""
    output = _Output(pieces, wanted)
    fields: dict[str, Attribution] = {}
    for value in Scanner(output.text).values:
        positions = list(output.deciding(value))
        if value.kind is not Kind.OBJECT:
            fields[value.pointer] = Attribution(output.text[value.start : value.end], positions)
        outer = value.parent
        while outer is not None:
            if outer.kind is Kind.ARRAY:
                fields[outer.pointer].positions.extend(positions)
            outer = outer.parent
    return fields


def may_count(scanner: Scanner, piece: bytes) -> bool:
    """Feed `scanner` a token, and tell whether `attribute_json` could count it."""
    before, n_values = scanner.current, len(scanner.values)
    scanner.feed(piece)
    touched = (before, scanner.current, *scanner.values[n_values:])
    return any(value is not None and value.kind is not Kind.OBJECT for value in touched)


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
            yield from self._covering(value.start, end)
            closing = self._covering(end, end + 1)
        else:
            if b"null" in self._wanted[opener := self._position(value.start)]:
                yield opener
            inner_end = end if value.end is None else end - 1
            if value.kind is Kind.STRING:
                yield from self._covering(value.start + 1, inner_end)
                closing = self._covering(inner_end, end)
            else:  # An array's end is settled where no comma follows its last item.
                last_byte = value.start + len(self.text[value.start : inner_end].rstrip()) - 1
                closing = self._covering(last_byte, end)
        yield from (position for position in closing if self._wanted_more(value, position))

    def _position(self, offset: int) -> int:
        return bisect.bisect_right(self._starts, offset) - 1

    def _covering(self, start: int, end: int) -> range:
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
