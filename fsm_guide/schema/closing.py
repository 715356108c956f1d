"""Closes the outermost object of a schema, as the arguments of a tool are closed."""

from fsm_guide.schema.dialects import DEPENDENCIES
from fsm_guide.schema.shapes import Term
from fsm_guide.schema.solver import Solver
from fsm_guide.schema.terms import Subschema

_OPENING = ("additionalProperties", "unevaluatedProperties", "propertyNames", "enum", "const")


def closed_root(solver: Solver) -> Term:
    """Forbid the top-level keys that the schema does not name, unless a keyword allows them.

    A key counts as named in every alternative if any of them names it, so no valid object that has
    only such keys is lost.
    """
    terms, root = solver.terms, solver.terms.root
    solver.values(root)  # Reports malformed keywords, which are read without a check below.
    subs = terms.in_place([root], with_tests=True)
    for sub in subs:
        solver.values(sub)  # An `if` without branches has not been read yet.
    parts = [{k: sub.raw[k] for k in sub.raw if k in sub.keywords} for sub in subs]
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
