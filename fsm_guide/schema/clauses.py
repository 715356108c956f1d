"""Conditions on one object that are kept side by side, since multiplying them out would explode.

A *clause* is a union of object shapes that speak only of the keys they name. Clauses that share a
key form a *group*, and are multiplied out. A guide follows each group by itself.
"""

from __future__ import annotations

from collections.abc import Iterable

from fsm_guide.schema.shapes import ANY_OBJECT, ANYTHING, OPEN, Clause, ObjectShape, Values

_LEAST_GROUPS = 4  # Fewer are multiplied out at once, so that other keywords can see into them.


def set_aside(parts: list[Values]) -> list[Values]:
    """Return sets with the same intersection. Many independent clauses are not multiplied."""
    clauses = [part.objects for part in parts if _is_clause(part.objects)]
    if len(clauses) < _LEAST_GROUPS or len(groups_of(clauses)) < _LEAST_GROUPS:
        return parts
    return [
        part._replace(objects=(_holding(part.objects),)) if _is_clause(part.objects) else part
        for part in parts
    ]


def groups_of(clauses: Iterable[Clause]) -> list[tuple[set[str], list[Clause]]]:
    """Return the keys and the clauses of each group."""
    groups: list[tuple[set[str], list[Clause]]] = []
    for clause in clauses:
        names, members = {name for shape in clause for name in shape.named}, [clause]
        joined = [group for group in groups if not names.isdisjoint(group[0])]
        groups = [group for group in groups if names.isdisjoint(group[0])]
        for other_names, others in reversed(joined):
            names, members = names | other_names, others + members
        groups.append((names, members))
    return groups


def _is_clause(shapes: Clause) -> bool:
    return len(shapes) > 1 and all(
        shape.regions is OPEN and shape.limits == ANY_OBJECT.limits for shape in shapes
    )


def _holding(clause: Clause) -> ObjectShape:
    named = {name: ANYTHING for shape in clause for name in shape.named}
    declared = {name: None for shape in clause for name in shape.declared}
    return ObjectShape(named, declared=declared, unevaluated=frozenset(named), clauses=(clause,))
