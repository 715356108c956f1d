"""A digest that two schemas share only if they allow the same texts.

It reads a schema through the compiler's own terms. So annotations and unused definitions are never
seen, a bare reference is its target, and data under `const` or `enum` is taken as it stands.
"""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from fsm_guide.limits import Quota
from fsm_guide.schema.dialects import DEFAULT, GUIDANCE, ORDER_KEYS, REFERENCES
from fsm_guide.schema.documents import held_by
from fsm_guide.schema.meanings import KINDS
from fsm_guide.schema.shapes import ANYTHING, NOTHING, Term
from fsm_guide.schema.terms import Subschema, Terms

_NEST = {keyword for keyword, kind in KINDS.items() if kind in ("schema", "schemas", "map")}
_NEST.remove("dependentRequired")  # It maps names to names.


def schema_digest(schema: Any, registry: Mapping[str, Any] | None) -> str:
    """Return the digest of a schema whose slips are put right, or raise `ConstraintError`."""
    terms = Terms(schema, registry, Quota(), share_leaves=True)
    digests: dict[Term, str] = {ANYTHING: "anything", NOTHING: "nothing"}
    entered: set[Term] = set()
    loops: dict[Term, str] = {}  # A name for each term that holds itself.

    def digest(term: Term) -> str:
        if term not in digests:
            if term in entered:
                return loops.setdefault(term, f"loop {len(loops)}")
            assert isinstance(term, Subschema)
            entered.add(term)
            keywords = sorted(term.keywords | (term.raw.keys() & {"then", "else"}))
            said = {keyword: value_of(term, keyword) for keyword in keywords}
            order = [keyword for keyword in term.raw if keyword in ORDER_KEYS]
            dialect = "" if term.scope.dialect is DEFAULT else term.scope.dialect.uri
            text = json.dumps([dialect, loops.get(term), order, said])
            digests[term] = hashlib.sha256(text.encode()).hexdigest()
        return digests[term]

    def value_of(sub: Subschema, keyword: str) -> Any:
        value, declared = sub.raw[keyword], sub.raw.get("properties")
        if keyword in REFERENCES:
            return digest(terms.target(sub, keyword))
        if keyword == "required" and isinstance(value, list) and isinstance(declared, dict):
            # `properties` orders the keys that it declares.
            known = {name for name in value if isinstance(name, str) and name in declared}
            return sorted(known), [n for n in value if not isinstance(n, str) or n not in known]
        if keyword not in _NEST:
            return [value]
        members: list[Any] = [isinstance(value, list)]
        for raw, steps in held_by(keyword, value):
            is_schema = isinstance(raw, dict) or raw is True
            members += steps, digest(terms.child(sub, raw, keyword, *steps)) if is_schema else [raw]
        return members

    # It counts even beside a bare reference, which is no term of its own.
    guidance = schema.get(GUIDANCE) if isinstance(schema, dict) else None
    return digest(terms.root) + ("" if guidance is None else json.dumps(guidance, sort_keys=True))
