"""The part of a constraint's source that a text has reached: a grammar's terminal, or a schema."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from fsm_guide._util.pointers import keys_of
from fsm_guide.chat.output.parts import Parts
from fsm_guide.chat.tools import ToolCalls, callable_in
from fsm_guide.constraints.base import Constraint, data_of
from fsm_guide.constraints.grammar import Grammar
from fsm_guide.constraints.json_schema import JsonSchema, documents_of
from fsm_guide.errors import LimitError
from fsm_guide.grammar.expected import Expected, Parser
from fsm_guide.limits import Quota
from fsm_guide.regex.dfa import CharDfa
from fsm_guide.schema.documents import pointer_to
from fsm_guide.schema.terms import Child, Subschema, Terms
from fsm_guide.schema.validate import matcher
from fsm_guide.storage.kinds import from_data

_parser = functools.lru_cache(maxsize=4)(Parser)


class Places(NamedTuple):
    pointer: str | None  # Of the value that is being written, in the output.
    names: list[str]
    runs_together: bool = False  # Whether the next character would fit after a gap.


def places_after(
    constraint: Constraint, text: str, next_bytes: Sequence[int], found: str, max_effort: int
) -> Places:
    """Return what `text` has reached. The masks allow `next_bytes` there, and not `found`."""
    try:
        return _places(constraint, text, next_bytes, found, max_effort)
    except (LimitError, RecursionError):  # The index was compiled with higher limits.
        return Places(None, [])


def _places(
    constraint: Constraint, text: str, next_bytes: Sequence[int], found: str, max_effort: int
) -> Places:
    parts = Parts(constraint)
    parts.feed(text.encode(), has_ended=False)
    part = parts.found[-1] if parts.found and not parts.found[-1].is_whole else None
    if part is None or part.kind == "thought":
        return Places(None, [])
    data = data_of(constraint)
    while data.get("answer") and not (part.name and data["kind"] == "tool_calls"):
        data = data["answer"]
    inner, inside = from_data(data), part.scanner.pointer if part.scanner else ""
    if part.arguments and part.arguments[-1].end is None:
        inside = part.arguments[-1].pointer
    if isinstance(inner, Grammar):
        return _terminals(
            data, parts.text[part.start :].decode(errors="ignore"), next_bytes, found, max_effort
        )
    if isinstance(inner, JsonSchema):
        return Places(part.pointer + inside, _schemas(inner, inside))
    for tool, schema in callable_in(inner) if isinstance(inner, ToolCalls) else ():
        if tool[tool["type"]]["name"] == part.name:
            names = [f"{each} of the tool {part.name!r}" for each in _schemas(schema, inside)]
            return Places(part.pointer + inside, names)
    return Places(None, [])


def _schemas(constraint: JsonSchema, pointer: str) -> list[str]:
    """Return where the sub-schemas are written that may describe the value at `pointer`."""
    schema, registry, _ = documents_of(constraint)
    terms = Terms(schema, registry, Quota(), share_leaves=False)
    found = [Child((), schema, terms.root)]
    for step in keys_of(pointer):
        subs = terms.in_place([child.term for child in found], with_tests=False)
        if not (inner := [child for sub in subs for child in _members(terms, sub, step)]):
            break
        found = inner
    paths = [
        child.term.path if isinstance(child.term, Subschema) else child.path for child in found
    ]
    return [f"the schema at #{pointer_to(path)}" for path in dict.fromkeys(paths)]


def _members(terms: Terms, sub: Subschema, step: str) -> list[Child]:
    named = [c for k in ("properties", "prefixItems", "items") for c in terms.children(sub, k)]
    found = [child for child in named if [*map(str, child.path[2:])] == [step]]
    for child in terms.children(sub, "patternProperties"):
        found += [child] * bool(matcher(child.path[-1], "ecma", Quota())(step))
    others = ("items", "additionalItems") * step.isdecimal() + ("additionalProperties",)
    return found or [c for k in others for c in terms.children(sub, k) if len(c.path) == 2]


def _terminals(
    data: dict[str, Any], text: str, next_bytes: Sequence[int], found: str, max_effort: int
) -> Places:
    expected = _parser(data["text"], data["syntax"], data["start"]).expected(text, max_effort)
    allowed = [each for each in expected if _takes_any(each.dfa, each.state, next_bytes)]
    fresh = [each for each in expected if each.place.rule and not each.has_begun]
    can_part = any(not each.place.rule and not each.has_begun for each in allowed)
    if can_part:  # What is not allowed at once is allowed after a gap.
        allowed += fresh
    allowed = [each for each in allowed if each.place.rule] or allowed
    allowed.sort(
        key=lambda each: (each.has_begun and each.dfa.accepting[each.state], each.place.line)
    )
    together = can_part and bool(found) and any(each.dfa.step(each.state, found) for each in fresh)
    names: dict[tuple[str, str, bool], str] = {}
    for each in allowed:
        names.setdefault((each.place.label, each.place.rule, each.has_begun), _name(each))
    return Places(None, [*names.values()], together)


def _takes_any(dfa: CharDfa, state: int, next_bytes: Sequence[int]) -> bool:
    wide = [code for code in (0x80, *dfa.starts.tolist()) if code >= 0x80]
    codes = [byte for byte in next_bytes if byte < 0x80] + wide * (
        max(next_bytes, default=0) >= 0x80
    )
    return any(dfa.step(state, chr(code)) for code in codes)


def _name(expected: Expected) -> str:
    label, rule, line = expected.place.label, expected.place.rule, expected.place.line
    rest = "more of " if expected.dfa.accepting[expected.state] else "the rest of "
    where = f"in the rule {rule}" if rule else "which is ignored"
    return f"{rest * expected.has_begun}{label:.60}, {where}, at line {line}"
