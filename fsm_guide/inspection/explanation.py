"""Where and why an index refuses a text."""

import itertools
import json
from dataclasses import dataclass
from typing import Any

from fsm_guide._util.printing import printable
from fsm_guide.compiler import build
from fsm_guide.constraints.base import Constraint, fields_of
from fsm_guide.constraints.json_schema import JsonSchema
from fsm_guide.errors import ConstraintError, ValidationError
from fsm_guide.inspection.labels import quoted, runs
from fsm_guide.inspection.places import places_after
from fsm_guide.inspection.walker import Walker
from fsm_guide.runtime.guide import Guide, take_legal, try_token
from fsm_guide.tables.program import Compiled
from fsm_guide.vocabulary.vocabulary import byte_vocabulary, token_trie

_MOST_LISTED = 12
_MOST_SHOWN = 80  # Of a text that is quoted.
_EXCERPT = 50  # Characters before a fault. Half as many are shown after it.
# The steps that naming a grammar's terminals may take: on request, and in an error's message.
_EFFORT, _EFFORT_IN_ERROR = 5_000_000, 100_000
_LOOSER_OPTIONS: list[tuple[dict[str, Any], str]] = [
    ({"whitespace": "flexible", "max_indent": 1024}, "its whitespace is not the chosen layout"),
    ({"key_order": "any"}, 'its keys are not in the declared order, which key_order="any" allows'),
    ({"extra_keys": True}, "it has a key that the schema does not name, and extra keys are off"),
]


@dataclass(frozen=True, slots=True, repr=False)
class Explanation:
    """What `Index.explain` found. Print it."""

    text: str
    at: int | None = None  # The first character that the masks refuse; at the end, the length.
    expected: tuple[str, ...] = ()  # The characters that they allow there.
    places: tuple[str, ...] = ()  # The grammar's terminals, or the schemas, that ask for those.
    pointer: str | None = None  # Of the JSON value in which `at` lies.
    reason: str | None = None

    @property
    def is_accepted(self) -> bool:
        return self.at is None and self.reason is None

    def __repr__(self) -> str:
        from rich.cells import cell_len

        text, at, rows = self.text, self.at, []
        lines = ["accepted" if self.is_accepted else "rejected"]
        if at is not None:
            line, line_start = text.count("\n", 0, at) + 1, text.rfind("\n", 0, at) + 1
            lines[0] += f" at line {line}, column {at - line_start + 1}"
            lines[0] += f", in #{self.pointer}" if self.pointer else ""
            # Escaped beforehand, so that the caret can count its columns.
            before = printable(text[max(line_start, at - _EXCERPT) : at]).replace("\t", " ")
            after = text[at : at + _EXCERPT // 2].partition("\n")[0]
            lines += [f"  {before}{after}", f"  {' ' * cell_len(before)}^"]
            rows.append(("found", repr(text[at]) if at < len(text) else "the end"))
            rows.append(("expected", _either(self.expected)))
            rows += zip(
                ["for", *[""] * _MOST_LISTED], _first(self.places, _MOST_LISTED), strict=False
            )
        rows += [("why", self.reason)] if self.reason else []
        return printable("\n".join([*lines, *(f"{label:<12}{value}" for label, value in rows)]))


def explain(
    index: Compiled, constraint: Constraint, narrowed: tuple[str, ...], text: str
) -> Explanation:
    """Follow `text` through the masks, and say where they refuse it and why."""
    walker, data = Walker(index), text.encode(errors="surrogatepass")
    n_taken = walker.follow(data)
    is_refused = n_taken < len(data) or not walker.guide.is_accepting
    reason = None
    if isinstance(constraint, JsonSchema):
        try:
            constraint.parse(text)
        except ValidationError as error:
            reason = str(error) if is_refused else f"{error}. The masks leave this to parse()."
    if not is_refused:
        return Explanation(text, reason=reason)
    at = len(data[:n_taken].decode())
    found, next_bytes = text[at : at + 1], walker.next_tokens()[0]
    places = places_after(constraint, text[:at], next_bytes, found, _EFFORT)
    spellable = token_trie(walker.vocabulary).fewest_tokens(data[n_taken:][:_MOST_SHOWN])[1]
    if spellable < len(found.encode(errors="surrogatepass")):
        reason = reason or f"In this vocabulary, no token spells {found!r}."
    elif places.runs_together:
        reason = (
            "This would run into the text before it. Put ignored text, such as a space, between."
        )
    elif isinstance(constraint, JsonSchema) and reason is None:
        reason = f"The value is valid, but {_misspelling(constraint, narrowed, text)}."
    return Explanation(text, at, (*_expected(walker),), (*places.names,), places.pointer, reason)


def expectation(index: Compiled, constraint: Constraint, token_ids: list[int]) -> str:
    """Say in a sentence what may follow some legal tokens."""
    walker = Walker(index)
    walker.guide = Guide(index)
    take_legal(walker.guide, token_ids)
    text = walker.spelt(token_ids).decode(errors="ignore")
    text = text.removeprefix(" " * walker.vocabulary.strips_leading_space)
    names = places_after(constraint, text, walker.next_tokens()[0], "", _EFFORT_IN_ERROR).names
    places = f", for {'; '.join(_first(names, 4))}" if names else ""
    return printable(f"Expected {_either(_expected(walker))}{places}.")


def _either(texts: tuple[str, ...] | list[str]) -> str:
    return " or ".join(filter(None, (", ".join(texts[:-1]), *texts[-1:])))


def _first(texts: tuple[str, ...] | list[str], most: int) -> list[str]:
    return [*texts[:most], *[f"and {len(texts) - most} more"] * (len(texts) > most)]


def _expected(walker: Walker) -> list[str]:
    if forced := walker.guide.forced_bytes()[:_MOST_SHOWN].decode(errors="ignore"):
        return [repr(forced)]
    next_bytes, specials = walker.next_tokens()
    simple = runs(byte for byte in next_bytes if byte < 0x80)
    expected = [" to ".join(repr(chr(byte)) for byte in ends) for ends in simple]
    others = list(itertools.islice(_characters(walker, b""), _MOST_LISTED + 1))
    if len(others) > _MOST_LISTED:
        expected.append("one of many non-ASCII characters")
    elif max(next_bytes, default=0) >= 0x80:
        expected += [*map(quoted, others)] or ["a non-ASCII character"]
    expected += (f"the token {walker.spelt([each]).decode()}" for each in specials[:_MOST_LISTED])
    return expected + ["the end"] * walker.guide.is_accepting


def _characters(walker: Walker, begun: bytes) -> list[bytes]:
    """Return some of the non-ASCII characters that may come next, and that start with `begun`."""
    if begun.decode(errors="ignore") or len(begun) == 4:
        return [begun]
    found: list[bytes] = []
    for piece in (bytes([byte]) for byte in range(0x80, 0x100)):
        ids = walker.spellings.ids.get(piece)
        if ids and len(found) <= _MOST_LISTED and try_token(walker.guide, ids[0]):
            found += _characters(walker, begun + piece)
            walker.guide.rollback()
    return found


def _misspelling(constraint: JsonSchema, narrowed: tuple[str, ...], text: str) -> str:
    """Find the fewest changes, to the options or the spelling, that let the text through."""
    fields = fields_of(constraint)
    plain = json.dumps(json.loads(text, parse_float=_plain_number), ensure_ascii=False)
    for count in range(len(_LOOSER_OPTIONS) + 1):
        for changes in itertools.combinations(_LOOSER_OPTIONS, count):
            looser = {name: v for options, _ in changes for name, v in options.items()}
            try:
                program = build(
                    JsonSchema(**fields | looser), byte_vocabulary(), None, None
                ).program
            except ConstraintError:
                continue
            causes = [cause for _, cause in changes]
            if _accepts(Compiled(program), text):
                return ", and ".join(causes) or "the vocabulary cannot spell it"
            if _accepts(Compiled(program), plain):
                shown = plain if len(plain) <= _MOST_SHOWN else plain[:_MOST_SHOWN] + "..."
                return ", and ".join([*causes, f"it needs a plainer spelling, as in {shown}"])
    if narrowed:
        return f"some valid values are left out. {narrowed[0]}"
    return "this spelling of it is never written"


def _accepts(index: Compiled, text: str) -> bool:
    walker, data = Walker(index), text.encode(errors="surrogatepass")
    return walker.follow(data) == len(data) and walker.guide.is_accepting


def _plain_number(spelling: str) -> float:
    number = float(spelling)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
