"""Where a sub-schema stands, and what its references point to. Nothing is ever fetched."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urljoin

from fsm_guide._util.pointers import escaped, keys_of
from fsm_guide.errors import ConstraintError, UnsupportedError
from fsm_guide.schema.dialects import DEFAULT, Dialect, dialect_named

# () is the root, and (path, step, ...) lies below `path`. A pointer is spelt only for a message.
PointerPath = tuple[Any, ...]

_RECURSIVE_ANCHOR = "#"  # `$recursiveAnchor` acts as a dynamic anchor that nothing else can name.
HOLD_DATA = frozenset({"enum", "const", "default", "examples", "example"})
_HOLD_NAMED_SCHEMAS = frozenset(
    {"properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas"}
)
HOLD_SCHEMAS = DEFAULT.keywords | _HOLD_NAMED_SCHEMAS | {"then", "else"}


def pointer_to(path: PointerPath) -> str:
    steps: list[object] = []
    while path:
        steps.extend(path[:0:-1])
        path = path[0]
    return "".join("/" + escaped(step) for step in steps[::-1])


def malformed(path: PointerPath, value: object, expected: str) -> ConstraintError:
    found = f"a {type(value).__name__}"
    if value is None or isinstance(value, str | float | bool) or value in ([], {}):
        found = repr(value)[:60]
    elif isinstance(value, int) and value.bit_length() < 64:
        found = str(value)
    return ConstraintError(f"this is {found}, but must be {expected}", pointer_to(path))


@dataclass(slots=True, eq=False)
class Resource:
    """A document, or a part of one that has a URI of its own."""

    uri: str
    root: Any
    path: PointerPath
    dialect: Dialect
    anchors: dict[str, tuple[Any, PointerPath]] = field(default_factory=dict)
    dynamic_anchors: set[str] = field(default_factory=set)


Target = tuple[Any, PointerPath, Resource]


class Documents:
    """The schema and the registry. They are searched for identifiers only when one is needed."""

    def __init__(self, schema: object, registry: Mapping[str, Any] | None) -> None:
        self._registry = {uri.rstrip("#"): document for uri, document in (registry or {}).items()}
        self._by_uri: dict[str, Resource] = {}
        self._embedded: dict[tuple[int, Resource], Resource] = {}
        self._unsearched: list[Resource] = []
        self.root = self._open("", schema, (), DEFAULT)

    def resource_of(self, raw: Any, path: PointerPath, outer: Resource) -> Resource:
        """Return the resource that the sub-schema `raw`, which lies in `outer`, belongs to."""
        if raw is outer.root or not (name := _identifier(raw, outer.dialect).partition("#")[0]):
            return outer
        key = (id(raw), outer)
        if key not in self._embedded:
            dialect = _dialect_of(raw, path, outer.dialect)
            self._embedded[key] = Resource(_join(outer.uri, name, path), raw, path, dialect)
        return self._embedded[key]

    def has_dynamic_anchors(self, resource: Resource) -> bool:
        self._search()
        return bool(resource.dynamic_anchors)

    def resolve(
        self, keyword: str, reference: object, path: PointerPath, resources: tuple[Resource, ...]
    ) -> Target:
        """Return the target of the reference at `path`, reached through `resources`."""
        if not isinstance(reference, str):
            raise malformed(path, reference, "a URI reference")
        address, _, fragment = reference.partition("#")
        fragment = unquote(fragment)
        resource = resources[-1]
        if address:
            resource = self._find(_join(resource.uri, address, path), path, resource.dialect)
        if keyword != "$ref":
            self._search()
            anchor = _RECURSIVE_ANCHOR if keyword == "$recursiveRef" else fragment
            if anchor in resource.dynamic_anchors:
                resource = next((r for r in resources if anchor in r.dynamic_anchors), resource)
        if not fragment or fragment[0] == "/":
            target = self._follow(resource, fragment)
        else:
            self._search()
            found = resource.anchors.get(fragment)
            target = found and (*found, resource)
        if target is None:
            raise ConstraintError(
                f"the reference {reference[:200]!r} points to nothing. Correct it, or add the "
                "definition",
                pointer_to(path),
            )
        return target

    def _follow(self, resource: Resource, pointer: str) -> Target | None:
        raw, path = resource.root, resource.path
        for step in keys_of(pointer):
            if isinstance(raw, dict) and step in raw:
                raw = raw[step]
            elif isinstance(raw, list | tuple) and step in map(str, range(len(raw))):
                raw = raw[int(step)]
            else:
                return None
            path = (path, step)
            if isinstance(raw, dict) and resource.dialect.id_keyword in raw:
                resource = self.resource_of(raw, path, resource)
        return raw, path, resource

    def _open(self, uri: str, document: Any, path: PointerPath, dialect: Dialect) -> Resource:
        dialect = _dialect_of(document, path, dialect)
        name = _identifier(document, dialect, is_root=True).partition("#")[0]
        resource = Resource(_join(uri, name, path), document, path, dialect)
        self._by_uri.setdefault(uri, resource)
        self._by_uri.setdefault(resource.uri, resource)
        self._unsearched.append(resource)
        return resource

    def _find(self, uri: str, path: PointerPath, dialect: Dialect) -> Resource:
        if uri not in self._by_uri:
            self._search()
        if uri not in self._by_uri:
            document = self._registry[uri] if uri in self._registry else _metaschema(uri)
            if document is not None:
                return self._open(uri, document, path, dialect)
            for other in self._registry.keys() - self._by_uri.keys():  # It may be embedded in one.
                self._open(other, self._registry[other], path, dialect)
            self._search()
        if uri not in self._by_uri:
            raise ConstraintError(
                f"the document {uri[:200]!r} is unknown, and references are never fetched. Pass "
                "it in registry={uri: document}",
                pointer_to(path),
            )
        return self._by_uri[uri]

    def _search(self) -> None:
        """Record the identifiers and anchors of every document opened so far."""
        while self._unsearched:
            document = self._unsearched.pop()
            pending: deque[Target] = deque([(document.root, document.path, document)])
            seen = set()
            while pending:
                raw, path, resource = pending.pop()
                if isinstance(raw, dict) and id(raw) not in seen:
                    seen.add(id(raw))
                    resource = self.resource_of(raw, path, resource)
                    self._record(raw, path, resource)
                    for inner, at in inner_schemas(raw, path):
                        # What an unknown keyword holds may not be a schema, so it comes last.
                        known = at[1] in HOLD_SCHEMAS
                        (pending.append if known else pending.appendleft)((inner, at, resource))

    def _record(self, raw: dict[str, Any], path: PointerPath, resource: Resource) -> None:
        self._by_uri.setdefault(resource.uri, resource)
        names = [_identifier(raw, resource.dialect).partition("#")[2]]
        if resource.dialect is DEFAULT and isinstance(old := raw.get("id"), str):
            names.append(old.partition("#")[2])
        if not resource.dialect.ref_hides_siblings:
            names += [raw.get("$anchor", ""), raw.get("$dynamicAnchor", "")]
            if isinstance(raw.get("$dynamicAnchor"), str):
                resource.dynamic_anchors.add(raw["$dynamicAnchor"])
            if raw.get("$recursiveAnchor") is True and raw is resource.root:
                resource.dynamic_anchors.add(_RECURSIVE_ANCHOR)
        for name in names:
            if name and isinstance(name, str):
                resource.anchors.setdefault(name, (raw, path))


def held_by(keyword: str, value: Any) -> list[tuple[Any, tuple[str | int, ...]]]:
    """Return all that may be a sub-schema in a keyword's value, each with its name or index."""
    if isinstance(value, list | tuple):
        return [(inner, (i,)) for i, inner in enumerate(value)]
    if isinstance(value, dict) and keyword in _HOLD_NAMED_SCHEMAS:
        return [(inner, (name,)) for name, inner in value.items()]
    return [(value, ())]


def inner_schemas(raw: dict[str, Any], path: PointerPath) -> Iterator[tuple[Any, PointerPath]]:
    """Yield all that may be a sub-schema of `raw`. Item 1 of its path is the keyword."""
    for keyword, value in raw.items():
        if isinstance(value, (dict, list, tuple)) and keyword not in HOLD_DATA:
            yield from ((each, (path, keyword, *steps)) for each, steps in held_by(keyword, value))


def sub_schemas(document: Any, *, anywhere: bool) -> Iterator[tuple[Any, PointerPath, Dialect]]:
    """Yield every sub-schema of a document, used or not, in the order written.

    With `anywhere`, the objects under unknown keywords count too, since a `$ref` may lead there.
    """
    pending: list[tuple[Any, PointerPath, Dialect]] = [(document, (), DEFAULT)]
    while pending:
        raw, path, dialect = pending.pop()
        if isinstance(raw, dict):
            if isinstance(raw.get("$schema"), str):
                dialect = dialect_named(raw["$schema"]) or dialect
            yield raw, path, dialect
            inner = [(*found, dialect) for found in inner_schemas(raw, path)]
            pending += [each for each in reversed(inner) if anywhere or each[1][1] in HOLD_SCHEMAS]


def _identifier(raw: object, dialect: Dialect, *, is_root: bool = False) -> str:
    if not isinstance(raw, dict) or (dialect.ref_hides_siblings and "$ref" in raw and not is_root):
        return ""
    name = raw.get(dialect.id_keyword)
    if name is None and is_root and dialect is DEFAULT:  # Further in, "id" is too often a label.
        name = raw.get("id")
    return name if isinstance(name, str) else ""


def _dialect_of(raw: object, path: PointerPath, outer: Dialect) -> Dialect:
    if not isinstance(raw, dict) or raw.get("$schema") is None:
        return outer
    if not isinstance(raw["$schema"], str):
        raise malformed((path, "$schema"), raw["$schema"], "a URI")
    dialect = dialect_named(raw["$schema"])
    if dialect is None:
        raise UnsupportedError(
            "drafts before 4 are not supported. Convert the schema to a later draft",
            pointer_to((path, "$schema")),
        )
    return dialect


def _join(base: str, reference: str, path: PointerPath) -> str:
    try:
        return urljoin(base, reference)
    except ValueError:
        raise ConstraintError(f"{reference[:200]!r} is not a URI", pointer_to(path)) from None


def _metaschema(uri: str) -> Any:
    if "://json-schema.org/" not in uri:
        return None
    from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped,unused-ignore]

    return REGISTRY.contents(uri) if uri in REGISTRY else None
