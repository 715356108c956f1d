"""Slips: what no draft allows, but schemas are sent with and has only one possible meaning.

A slip in a value, such as `"type": "dict"` or `"minimum": "2"`, makes a validator refuse the whole
schema, so it is always read. A misspelt keyword, such as `max_items`, is an annotation to a
validator. It is read only where that takes valid values away, and never lets an invalid one in.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from fsm_guide._util.pointers import keys_of
from fsm_guide.errors import ConstraintError
from fsm_guide.schema import dialects
from fsm_guide.schema.dialects import DEFAULT, EXACT_KEYWORDS, REFERENCES
from fsm_guide.schema.documents import HOLD_DATA, Documents, PointerPath, Resource
from fsm_guide.schema.type_names import JSON_TYPES, type_schema

_ORDERING = "propertyOrdering"  # Gemini's list of the keys of `properties`, in their order.
# What the value of each keyword is.
_VALUES = {
    keyword: kind
    for kind, keywords in {
        "type": "type",
        "data": "const",
        "list": "enum",
        "names": f"required {_ORDERING}",
        "flag": "nullable uniqueItems",
        "bound": "exclusiveMinimum exclusiveMaximum",
        "number": "minimum maximum multipleOf minLength maxLength minItems maxItems minContains "
        "maxContains minProperties maxProperties",
        "text": f"$ref pattern format description {dialects.QUOTE_OF} {dialects.QUOTE_UNIT} "
        f"{dialects.PATTERN_SYNTAX}",
        "schema": "items additionalItems contains unevaluatedItems additionalProperties "
        "propertyNames unevaluatedProperties not if then else",
        "schemas": "prefixItems allOf anyOf oneOf",
        "map": "properties patternProperties $defs definitions dependencies dependentRequired "
        "dependentSchemas",
    }.items()
    for keyword in keywords.split()
}
_TYPES: dict[str, Any] = {
    "type": str | list,
    "data": object,
    "list": list,
    "names": list,
    "flag": bool,
    "text": str,
    "bound": int | float,
    "number": int | float,
    "schema": dict | bool,
    "schemas": list,
    "map": dict,
}
_KEYWORDS = REFERENCES.union(_VALUES, {"$schema"})
_DEFINITIONS = ("$defs", "definitions")
_CONSTRAIN_NOTHING = (*_DEFINITIONS, "description", _ORDERING)
# A value in one of these places is there by definition, or its parent can require it.
_MAY_BE_REQUIRED = ("properties", "items", "prefixItems", "additionalProperties")
# The sub-schemas of these keywords apply to the value itself, and not to a part of it.
_IN_PLACE = dialects.LOGIC_KEYWORDS | {"then", "else"}
# What each keyword leaves to others: the more that those cover, the less it forbids.
_YIELDS_TO = {
    "additionalProperties": {"properties", "patternProperties"},
    "items": {"prefixItems"},
    "unevaluatedProperties": {"properties", "patternProperties", "additionalProperties"}
    | {"unevaluatedProperties", *_IN_PLACE} - {"not", "dependentRequired"},
    "unevaluatedItems": {"prefixItems", "items", "additionalItems", "contains"}
    | {"unevaluatedItems", *_IN_PLACE} - {"not", *dialects.DEPENDENCIES},
}
# A keyword, and the one beside it whose meaning it changes.
_MODIFIES = {
    "nullable": "type",
    "minContains": "contains",
    dialects.PATTERN_SYNTAX: "pattern",
    dialects.QUOTE_UNIT: dialects.QUOTE_OF,
}

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,40})(?:\.[0-9]{1,40})?(?:[eE][+-]?[0-9]{1,2})?")
_BOOLEANS = {"true": True, "false": False}
_JSON_TYPE = f'"(?:{"|".join(JSON_TYPES)})"'
# In compact JSON, these find every value that may be a slip. Each opens with a literal, for speed.
_ODD_VALUES = (
    re.compile(rf'"type":(?!{_JSON_TYPE}|\{{|\[(?:{_JSON_TYPE},?)*\])'),
    re.compile(
        r'":"(?:[-0-9](?<=(?:mum|gth|ems|ies|ins|eOf)":".)|(?<!"default":")(?i:true|false)")'
    ),
    re.compile(r':null(?<!"default":null)(?<!"const":null)'),
    re.compile(r'"required":(?:[tf]|\{\})'),
    re.compile(r'\[\](?<!"required":\[\])(?<!"default":\[\])'),
)


def _letters(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "").replace(" ", "")


_SPELLINGS = {_letters(keyword): keyword for keyword in _VALUES} | {"ref": "$ref", "defs": "$defs"}


class Slip(NamedTuple):
    schema: dict[str, Any]  # The sub-schema that has it.
    path: PointerPath  # Of the keyword, as it is written.
    message: str
    fix: str
    is_misspelt: bool = False
    outcome: Literal["read", "ignored", "refused"] = "read"


class Tidied(NamedTuple):
    """Documents as their author meant them. A slip that was not read is still in them."""

    schema: Any
    registry: dict[str, Any] | None
    slips: list[Slip]


def keyword_meant(key: str) -> str | None:
    """Return the keyword that `key` is, or that it spells in another case or with underscores."""
    if key in _KEYWORDS:
        return key
    return None if key.startswith("_") else _SPELLINGS.get(_letters(key))


def tidied(schema_text: str, registry_text: str) -> Tidied:
    """Read a schema and its registry from compact JSON. Most have no slip, and are not walked."""
    keys: set[str] = set()

    def note(members: dict[str, Any]) -> dict[str, Any]:
        keys.update(members)
        return members

    text = f"[{schema_text},{registry_text}]"
    schema, registry = json.loads(text, object_hook=note)
    others = _letters("\n".join([key for key in keys - _KEYWORDS if key[:1] != "_"])).split("\n")
    if _ORDERING not in keys and _SPELLINGS.keys().isdisjoint(others):
        if not any(pattern.search(text) for pattern in _ODD_VALUES):
            return Tidied(schema, registry, [])
    return Tidied(schema, registry, tidy(schema, registry))


def tidy(schema: Any, registry: dict[str, Any] | None) -> list[Slip]:
    """Rewrite, in place, all that a schema holds or refers to. Return the slips."""
    try:
        documents = Documents(schema, registry)
    except ConstraintError:  # Whatever reads the schema next says so.
        return []
    return _Reader(documents).run()


@dataclass(slots=True, eq=False)
class _Written:
    raw: dict[str, Any]
    path: PointerPath
    resource: Resource
    holder: str  # The keyword that it stands under.
    misspelt: dict[str, str] = field(default_factory=dict)  # A key -> the keyword that it means.
    applied: list[tuple[str, Any]] = field(default_factory=list)  # What a validator goes on to.
    is_validated: bool = False  # Whether a validator gets here, by well-spelt keywords alone.
    # The negations above it, and the `unevaluated*` keywords that look into it.
    under: set[str] = field(default_factory=set)


class _Reader:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        root = documents.root.root
        self._is_exact = isinstance(root, dict) and root.get(EXACT_KEYWORDS) is True
        self._subs: dict[int, _Written] = {}  # By the id of its data.
        self._no_schemas: set[int] = set()  # The ids of data, and of maps from names to schemas.
        self._references: list[tuple[_Written, str, str]] = []  # With its key and its keyword.
        self._slips: list[Slip] = []

    def run(self) -> list[Slip]:
        root = self._documents.root
        self._walk(root.root, (), root, "")
        for reference in self._references:  # The list grows meanwhile.
            self._follow(*reference)
        if any(sub.misspelt for sub in self._subs.values()):
            self._spread_contexts()
            for sub in self._subs.values():
                self._respell(sub)
            for sub, key, keyword in self._references:
                self._repoint(sub, key if key in sub.raw else keyword)
        for sub in self._subs.values():  # A parent comes before its properties.
            self._read_required(sub)
            if not self._is_exact:
                _order_properties(sub.raw)
        return self._slips

    def _walk(self, *start: Any) -> None:
        pending = [start]
        while pending:
            raw, path, resource, holder = pending.pop()
            if not isinstance(raw, dict) or id(raw) in self._subs or id(raw) in self._no_schemas:
                continue
            with contextlib.suppress(ConstraintError):
                resource = self._documents.resource_of(raw, path, resource)
            sub = self._subs[id(raw)] = _Written(raw, path, resource, holder)
            inner = []
            for key in list(raw):
                if key in HOLD_DATA and isinstance(data := raw[key], dict | list):
                    self._no_schemas.update(map(id, data if isinstance(data, list) else [data]))
                if (keyword := keyword_meant(key)) and self._read_keyword(sub, key, keyword):
                    for each, *steps in self._held(sub, key, keyword):
                        inner.append((each, (path, key, *steps), resource, keyword))
                        if key == keyword and keyword not in _DEFINITIONS:
                            sub.applied.append((keyword, each))
            pending += reversed(inner)

    def _held(self, sub: _Written, key: str, keyword: str) -> Iterator[tuple[Any, ...]]:
        """Yield the sub-schemas of a keyword, each with its name or its index if it has one."""
        value, kind = sub.raw[key], _VALUES.get(keyword)
        if keyword in REFERENCES:
            self._references.append((sub, key, keyword))
        elif kind == "map" and isinstance(value, dict):
            self._no_schemas.add(id(value))
            yield from zip(value.values(), value, strict=True)
        elif kind in ("schema", "schemas") and isinstance(value, list):
            yield from ((each, i) for i, each in enumerate(value))
        elif kind == "schema":
            yield (value,)

    def _read_keyword(self, sub: _Written, key: str, keyword: str) -> bool:
        """Put the value under `key` right. Return whether the key is still there, and counts."""
        raw, written = sub.raw, sub.raw[key]
        if key != keyword and self._is_exact:
            return False
        if written is None and keyword != "const":
            del raw[key]
            if keyword not in ("description", _ORDERING):
                self._note(sub, key, "is null, and is read as absent", "Remove it")
            return False
        meant = _meant(keyword, written, sub)
        if key != keyword:
            if why := self._why_ignored(sub, keyword, meant):
                if keyword not in _CONSTRAIN_NOTHING:
                    self._note_misspelt(sub, key, keyword, f"has no effect, since {why}", "ignored")
                return False
            if raw.get(keyword) is not None:  # That says the same.
                del raw[key]
                self._note(sub, key, f'repeats "{keyword}"', "Remove it", True)
                return False
            sub.misspelt[key] = keyword
        if meant != written:
            raw[key] = meant
        if keyword == "type" and (typed := type_schema(written)) is not None and meant != written:
            raw.update({name: each for name, each in typed.items() if name not in (*raw, "type")})
            shown = f"Write {json.dumps(typed)[1:-1]}" if typed else "Remove it"
            self._note(sub, key, f"is {json.dumps(written)[:60]}, which is no JSON type", shown)
            if not typed:
                del raw[key]
                sub.misspelt.pop(key, None)
                return False
        elif meant != written and _VALUES[keyword] in ("map", "schemas") and written:
            self._note(sub, key, "holds a [], which is read as {}", "Write {}")
        elif meant != written:
            shown = json.dumps(meant)[:60]
            self._note(
                sub, key, f"is {json.dumps(written)[:60]}, read as {shown}", f"Write {shown}"
            )
        return True

    def _why_ignored(self, sub: _Written, keyword: str, value: Any) -> str | None:
        """Return why a misspelt keyword with this value stays an annotation, if it does."""
        if sub.resource.dialect is not DEFAULT and keyword != _ORDERING:
            return '"$schema" names a draft in which it is no keyword'
        if not _fits(keyword, value) or (keyword == "$ref" and not self._is_reference(sub, value)):
            return f'its value does not suit "{keyword}"'
        if keyword in ("allOf", "additionalProperties") and (name := self._forbidden_key(sub)):
            return f'it would forbid the declared key "{name:.60}"'
        for key, other in sub.raw.items():
            if sub.misspelt.get(key, key) == keyword and other is not None:
                if _meant(keyword, other, sub) != value:
                    return f'"{key}" beside it says otherwise'
        return None

    def _forbidden_key(self, sub: _Written) -> str | None:
        """Return a key that one part of an `allOf` declares, and that another part forbids.

        Such a schema works only as long as its misspelt keyword is ignored.
        """
        parts = [_respelt(sub.raw)]
        if isinstance(listed := parts[0].get("allOf"), list):
            parts += map(_respelt, listed)
        targets = [self._resolve(sub, "$ref", part["$ref"]) for part in parts if "$ref" in part]
        parts += [_respelt(target[0]) for target in targets if target]
        named: list[Any] = [
            p["properties"] if isinstance(p.get("properties"), dict) else {} for p in parts
        ]
        for part, own in zip(parts, named, strict=True):
            if part.get("additionalProperties") is False and "patternProperties" not in part:
                if others := [name for names in named for name in names if name not in own]:
                    return str(others[0])
        return None

    def _is_reference(self, sub: _Written, text: str) -> bool:
        """Other tools use "ref" for the name of a table or a model."""
        return text.startswith("#/") or bool(text and self._resolve(sub, "$ref", text))

    def _resolve(self, sub: _Written, keyword: str, reference: object) -> tuple[Any, ...] | None:
        try:
            return self._documents.resolve(keyword, reference, (sub.path, keyword), (sub.resource,))
        except ConstraintError:
            return None

    def _follow(self, sub: _Written, key: str, keyword: str) -> None:
        if target := self._resolve(sub, keyword, sub.raw[key]):
            raw, path, resource = target
            steps = (*path[0][1:][-1:], path[-1]) if path else ()
            self._walk(raw, path, resource, next((s for s in steps if s in _MAY_BE_REQUIRED), ""))
            if key == keyword:
                sub.applied.append((keyword, raw))

    def _spread_contexts(self) -> None:
        """Fill in `under` for all that a validator reaches from the root."""
        subs = self._subs
        anchored = [
            sub.raw
            for sub in subs.values()
            if sub.raw.keys() & {"$dynamicAnchor", "$recursiveAnchor"}
        ]
        pending = [next(iter(subs.values()))]
        pending[0].is_validated = True
        while pending:
            sub = pending.pop()
            sub.under.update(name for name in dialects.UNEVALUATED if _constrains(sub.raw, name))
            dynamic = [(k, raw) for k in sub.raw.keys() & REFERENCES - {"$ref"} for raw in anchored]
            for keyword, raw in sub.applied + dynamic:
                under = sub.under if keyword in _IN_PLACE else sub.under - dialects.UNEVALUATED
                if keyword in ("not", "oneOf", "if"):
                    under = under | {keyword}
                elif keyword == "contains" and "maxContains" in sub.raw:
                    under = under | {"maxContains"}
                inner = subs.get(id(raw))
                if inner and not (inner.is_validated and under <= inner.under):
                    inner.is_validated, inner.under = True, inner.under | under
                    pending.append(inner)

    def _respell(self, sub: _Written) -> None:
        for key, keyword in list(sub.misspelt.items()):
            if rival := _loosened_by(keyword, sub.raw[key], sub):
                del sub.misspelt[key]
                problem = (
                    f'is unknown to validators, and reading it as "{keyword}" could allow what '
                    f'"{rival}" forbids'
                )
                self._note_misspelt(sub, key, keyword, problem, "refused")
            elif keyword != _ORDERING:
                problem = f'is read as "{keyword}", but other validators ignore it'
                self._note_misspelt(sub, key, keyword, problem, "read")
        if sub.misspelt:  # The order of keywords decides that of merged properties.
            members = {sub.misspelt.get(key, key): value for key, value in sub.raw.items()}
            sub.raw.clear()
            sub.raw.update(members)

    def _repoint(self, sub: _Written, key: str) -> None:
        """Respell the keywords that a reference's pointer passes through."""
        address, _, fragment = str(sub.raw[key]).partition("#")
        if not fragment.startswith("/") or not (root := self._resolve(sub, "$ref", address + "#")):
            return
        raw, steps = root[0], fragment.split("/")
        for i, step in enumerate(steps[1:], 1):
            name = keys_of("/" + unquote(step))[0]
            if id(raw) in self._subs and name not in raw and (meant := keyword_meant(name)) in raw:
                name = steps[i] = str(meant)
                sub.raw[key] = f"{address}#{'/'.join(steps)}"
            members = {str(n): each for n, each in enumerate(raw)} if isinstance(raw, list) else raw
            raw = members.get(name) if isinstance(members, dict) else None

    def _read_required(self, sub: _Written) -> None:
        """Read draft 3's `"required": true`, which stands inside the property."""
        raw = sub.raw
        if raw.get("required") is False or (
            raw.get("required") is True and sub.holder in _MAY_BE_REQUIRED
        ):
            fix = "Remove it"
            if raw.pop("required") and sub.holder == "properties":
                fix += ', and list the key in its object\'s "required"'
            self._note(sub, "required", "is a boolean, where validators expect a list of keys", fix)
        properties, listed = raw.get("properties"), raw.get("required", [])
        if isinstance(properties, dict) and isinstance(listed, list):
            for name, inner in properties.items():
                if isinstance(inner, dict) and inner.get("required") is True and name not in listed:
                    listed.append(name)
                    raw["required"] = listed

    def _note(self, sub: _Written, key: str, problem: str, fix: str, *more: Any) -> None:
        self._slips.append(Slip(sub.raw, (sub.path, key), f'"{key:.60}" {problem}', fix, *more))

    def _note_misspelt(
        self, sub: _Written, key: str, keyword: str, problem: str, outcome: str
    ) -> None:
        fix = f'Write "{keyword}"' + f', or "_{key:.60}" to switch it off' * (outcome != "read")
        self._note(sub, key, problem, fix, True, outcome)


def _respelt(raw: object) -> dict[str | None, Any]:
    members = raw.items() if isinstance(raw, dict) else ()
    return {keyword_meant(key): value for key, value in members if value is not None}


def _meant(keyword: str, value: Any, sub: _Written) -> Any:
    """Return what a keyword's value stands for. Sub-schemas keep their identity."""
    kind = _VALUES.get(keyword)
    if kind == "type":
        typed = type_schema(value)
        is_clean = isinstance(value, list) and all(name in JSON_TYPES for name in value)
        return value if typed is None or is_clean else typed.get("type", list(JSON_TYPES))
    if isinstance(value, str):
        if kind in ("number", "bound") and _NUMBER.fullmatch(value):
            return json.loads(value)
        takes_flag = kind in ("flag", "bound", "schema") or keyword == "required"
        return _BOOLEANS.get(value.lower(), value) if takes_flag else value
    # PHP writes an empty object as [], and Lua an empty list as {}.
    if keyword == "items" and value == []:
        is_tuple = "additionalItems" in sub.resource.dialect.keywords
        return value if is_tuple and "prefixItems" not in sub.raw else {}
    if (kind in ("schema", "map") and value == []) or (kind == "names" and value == {}):
        return [] if kind == "names" else {}
    if kind in ("schema", "schemas") and isinstance(value, list):
        return [{} if each == [] else each for each in value]
    if kind == "map" and isinstance(value, dict) and keyword not in dialects.DEPENDENCIES[:2]:
        return {name: {} if each == [] else each for name, each in value.items()}
    return value


def _fits(keyword: str, value: Any) -> bool:
    """Return whether a value has the form that a keyword takes."""
    kind = _VALUES[keyword]
    if isinstance(value, bool):
        return kind in ("data", "flag", "bound", "schema") or keyword == "required"
    if kind == "type":
        return type_schema(value) is not None
    kind = "schemas" if keyword == "items" and isinstance(value, list) else kind
    if not isinstance(value, _TYPES[kind]):
        return False
    if kind == "names":
        return all(isinstance(each, str) for each in value)
    members = value.values() if kind == "map" else value if kind == "schemas" else ()
    inner = dict | bool | list if keyword in dialects.DEPENDENCIES else dict | bool
    return all(isinstance(each, inner) for each in members)


def _constrains(raw: dict[str, Any], keyword: str) -> bool:
    return raw.get(keyword, True) not in (True, {})


def _loosened_by(keyword: str, value: Any, sub: _Written) -> str | None:
    """Return a well-spelt keyword that could forbid less, if this misspelt one were read."""
    if keyword in _CONSTRAIN_NOTHING or not sub.is_validated:
        return None
    if negations := sub.under - dialects.UNEVALUATED:
        return min(negations)
    for rival, others in _YIELDS_TO.items():
        if keyword in others and (rival in sub.under or _constrains(sub.raw, rival)):
            return rival
    is_harmless = value is False if keyword == "nullable" else keyword == "minContains" and value
    return _MODIFIES[keyword] if _MODIFIES.get(keyword) in sub.raw and not is_harmless else None


def _order_properties(raw: dict[str, Any]) -> None:
    properties, names = raw.get("properties"), raw.get(_ORDERING)
    if isinstance(properties, dict) and _fits(_ORDERING, names):
        first = {name: properties[name] for name in names or () if name in properties}
        raw["properties"] = first | properties
