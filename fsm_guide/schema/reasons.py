"""Saying where and why a schema admits no value."""

from __future__ import annotations

from collections.abc import Container

from fsm_guide.errors import UnsatisfiableError
from fsm_guide.schema.documents import PointerPath, pointer_to
from fsm_guide.schema.shapes import NOTHING, Term, Values
from fsm_guide.schema.solver import Solver
from fsm_guide.schema.terms import Not, Subschema, parts_of

_RANGES = (
    ("minimum", "maximum"),
    ("minLength", "maxLength"),
    ("minItems", "maxItems"),
    ("minContains", "maxContains"),
    ("minProperties", "maxProperties"),
)


def unsatisfiable(solver: Solver, dead: Container[Term]) -> UnsatisfiableError:
    """Follow what the root cannot do without, down to the first contradiction."""
    term = solver.terms.root
    path: PointerPath = ()
    reason = "the schema is false"
    seen = set()
    while term is not NOTHING:
        path = term.path
        if term in seen:
            reason = "every value would have to hold another like it, without end"
            break
        seen.add(term)
        needed = _needed(solver.values(term), dead)
        if needed is None:
            reason = _contradiction(term)
            break
        what, term = needed
        reason = f"{what} is required, but also forbidden"
    return UnsatisfiableError(
        f"no value satisfies the schema: {reason}. Correct or relax it", pointer_to(path)
    )


def _needed(values: Values, dead: Container[Term]) -> tuple[str, Term] | None:
    for shape in values.objects:
        for name, term in shape.named.items():
            if name in shape.required and term in dead:
                return f"the key {name[:80]!r}", term
    for array in values.arrays:
        for i, term in enumerate((*array.prefix, array.rest)[: array.min_items]):
            if term in dead:
                return f"item {i}", term
    return None


def _contradiction(term: Term) -> str:
    parts = parts_of(term)
    keywords: dict[str, None] = {}
    for part in parts:
        if isinstance(part, Not):
            keywords["not"] = None
        elif isinstance(part, Subschema):
            raw = part.raw
            for low, high in _RANGES:
                ends = raw.get(low), raw.get(high)
                if all(isinstance(end, int | float) for end in ends) and raw[low] > raw[high]:
                    return f'"{low}" is above "{high}"'
            keywords.update((keyword, None) for keyword in raw if keyword in part.keywords)
    others = "".join(f" and at #{pointer_to(part.path)}" for part in parts[1:4])
    listed = ", ".join(f'"{keyword}"' for keyword in keywords)
    return f"nothing meets {listed} as written here{others}"
