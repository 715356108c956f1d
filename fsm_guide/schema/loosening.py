"""Whether reading a misspelt keyword could let in a value that a validator refuses.

A further keyword mostly forbids more. But in `{"not": {"max_length": 1}}` it would forbid less.
"""

from dataclasses import dataclass, field
from typing import Any

from fsm_guide.schema import dialects
from fsm_guide.schema.dialects import DEPENDENCIES, NEEDS, REFERENCES, UNEVALUATED
from fsm_guide.schema.documents import PointerPath, Resource

CONSTRAIN_NOTHING = (*dialects.DEFINITIONS, "description", dialects.ORDERING)
_DYNAMIC_ANCHORS = {"$dynamicAnchor", "$recursiveAnchor"}
# The sub-schemas of these keywords apply to the value itself, and not to a part of it.
_IN_PLACE = dialects.LOGIC_KEYWORDS | {"then", "else"}
# What each keyword leaves to others: the more that those cover, the less it forbids.
_YIELDS_TO = {
    "additionalProperties": {"properties", "patternProperties"},
    "items": {"prefixItems"},
    "unevaluatedProperties": {"properties", "patternProperties", "additionalProperties"}
    | {"unevaluatedProperties", *_IN_PLACE} - {"not", "dependentRequired"},
    "unevaluatedItems": {"prefixItems", "items", "additionalItems", "contains"}
    | {"unevaluatedItems", *_IN_PLACE} - {"not", *DEPENDENCIES},
}


@dataclass(slots=True, eq=False)
class Written:
    """A sub-schema as its author wrote it."""

    raw: dict[str, Any]
    path: PointerPath
    resource: Resource
    holder: str  # The keyword that it stands under.
    misspelt: dict[str, str] = field(default_factory=dict)  # A key -> the keyword that it means.
    applied: list[tuple[str, Any]] = field(default_factory=list)  # What a validator goes on to.
    is_validated: bool = False  # Whether a validator gets here, by well-spelt keywords alone.
    # The negations above it, and the `unevaluated*` keywords that look into it.
    under: set[str] = field(default_factory=set)


def find_contexts(subs: dict[int, Written]) -> None:
    """Fill in `is_validated` and `under`. `subs` are by the id of their data, the root first."""
    anchored = [sub.raw for sub in subs.values() if sub.raw.keys() & _DYNAMIC_ANCHORS]
    pending = [next(iter(subs.values()))]
    pending[0].is_validated = True
    while pending:
        sub = pending.pop()
        sub.under.update(name for name in UNEVALUATED if _constrains(sub.raw, name))
        dynamic = [(k, raw) for k in sub.raw.keys() & REFERENCES - {"$ref"} for raw in anchored]
        for keyword, raw in sub.applied + dynamic:
            under = sub.under if keyword in _IN_PLACE else sub.under - UNEVALUATED
            if keyword in ("not", "oneOf", "if"):
                under = under | {keyword}
            elif keyword == "contains" and "maxContains" in sub.raw:
                under = under | {"maxContains"}
            inner = subs.get(id(raw))
            if inner and not (inner.is_validated and under <= inner.under):
                inner.is_validated, inner.under = True, inner.under | under
                pending.append(inner)


def loosened_by(keyword: str, value: Any, sub: Written) -> str | None:
    """Return a well-spelt keyword that could forbid less, if this misspelt one were read."""
    if keyword in CONSTRAIN_NOTHING or not sub.is_validated:
        return None
    if negations := sub.under - UNEVALUATED:
        return min(negations)
    for rival, others in _YIELDS_TO.items():
        if keyword in others and (rival in sub.under or _constrains(sub.raw, rival)):
            return rival
    if keyword in ("then", "else", "maxContains"):  # These only add to the keyword they need.
        return None
    is_harmless = value is False if keyword == "nullable" else keyword == "minContains" and value
    return NEEDS[keyword] if NEEDS.get(keyword) in sub.raw and not is_harmless else None


def _constrains(raw: dict[str, Any], keyword: str) -> bool:
    return raw.get(keyword, True) not in (True, {})
