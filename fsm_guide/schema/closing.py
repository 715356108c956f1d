"""Closes the outermost object of a schema, as the arguments of a tool are closed."""

from collections.abc import Iterator

from fsm_guide.schema.dialects import DEPENDENCIES, REFERENCES
from fsm_guide.schema.shapes import Term
from fsm_guide.schema.solver import Solver
from fsm_guide.schema.terms import Subschema, Terms

_OPENING = ("additionalProperties", "unevaluatedProperties", "propertyNames", "enum", "const")


def closed_root(solver: Solver) -> Term:
    """Return the root's values without keys that the schema does not name, unless it allows some.

    A key counts as named in every alternative if any of them names it, so no valid object that has
    only such keys is lost.
    """
    terms, root = solver.terms, solver.terms.root
    solver.values(root)  # Reports malformed keywords, which are read without a check below.
    parts = [
        {k: sub.raw[k] for k in sub.raw if k in sub.keywords} for sub in _in_place(terms, root)
    ]
    if not isinstance(root, Subschema) or not any("properties" in part for part in parts):
        return root
    names, patterns = dict[str, bool](), dict[str, bool]()
    for part in parts:
        patterns |= dict.fromkeys(part.get("patternProperties", ()), True)
        lists = [part.get("properties", ()), part.get("required", ())]
        for dependent in (part[keyword] for keyword in DEPENDENCIES if keyword in part):
            lists += [dependent, *(each for each in dependent.values() if isinstance(each, list))]
        names |= {name: True for some in lists for name in some}
    for part in parts:
        if any(part.get(keyword, False) is not False for keyword in _OPENING):
            return root
        if part.get("minProperties", 0) > len(names) and not patterns:
            return root
    closed = {"properties": names, "additionalProperties": False}
    closed |= {"patternProperties": patterns} if patterns else {}
    return terms.both(root, terms.child(root, closed))


def _in_place(terms: Terms, root: Term) -> Iterator[Subschema]:
    """Yield the root, and each schema that may hold for the same value."""
    for sub in (found := [root]):
        if not isinstance(sub, Subschema):
            continue
        yield sub
        raw, inner = sub.raw, []
        for keyword in filter(sub.keywords.__contains__, raw):
            if keyword in REFERENCES:
                inner.append(terms.target(sub, keyword))
            elif keyword in ("allOf", "anyOf", "oneOf"):
                inner += [terms.child(sub, x, keyword, i) for i, x in enumerate(raw[keyword])]
            elif keyword == "if":
                inner += [terms.child(sub, raw[k], k) for k in ("if", "then", "else") if k in raw]
            elif keyword in DEPENDENCIES:
                schemas = [each for each in raw[keyword].items() if isinstance(each[1], dict)]
                inner += [terms.child(sub, x, keyword, name) for name, x in schemas]
        found += [each for each in dict.fromkeys(inner) if each not in found]
