"""Slips: what no draft allows, but schemas are sent with and has only one possible meaning.

A slip in a value, such as `"type": "dict"` or `"minimum": "2"`, makes a validator refuse the whole
schema, so it is always read. A misspelt keyword, such as `max_items`, is an annotation to a
validator. It is read only where that takes valid values away, and never lets an invalid one in.
"""

import contextlib
import json
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from fsm_guide._util.pointers import keys_of
from fsm_guide.errors import ConstraintError
from fsm_guide.schema.dialects import DEFAULT, DEFINITIONS, EXACT_KEYWORDS, ORDERING, REFERENCES
from fsm_guide.schema.documents import HOLD_DATA, Documents, PointerPath, held_by
from fsm_guide.schema.loosening import CONSTRAIN_NOTHING, Written, find_contexts, loosened_by
from fsm_guide.schema.meanings import KINDS, fits, keyword_meant, may_have_slips, value_meant
from fsm_guide.schema.type_names import type_schema

# A value in one of these places is there by definition, or its parent can require it.
_MAY_BE_REQUIRED = ("properties", "items", "prefixItems", "additionalProperties")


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


def tidied(schema_text: str, registry_text: str) -> Tidied:
    """Read a schema and its registry from compact JSON. Most have no slip, and are not walked."""
    keys: set[str] = set()

    def note(members: dict[str, Any]) -> dict[str, Any]:
        keys.update(members)
        return members

    text = f"[{schema_text},{registry_text}]"
    schema, registry = json.loads(text, object_hook=note)
    return Tidied(schema, registry, tidy(schema, registry) if may_have_slips(text, keys) else [])


def tidy(schema: Any, registry: dict[str, Any] | None) -> list[Slip]:
    """Rewrite, in place, all that a schema holds or refers to. Return the slips."""
    try:
        documents = Documents(schema, registry)
    except ConstraintError:  # Whatever reads the schema next says so.
        return []
    return _Reader(documents).run()


class _Reader:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        root = documents.root.root
        self._is_exact = isinstance(root, dict) and root.get(EXACT_KEYWORDS) is True
        self._subs: dict[int, Written] = {}  # By the id of its data.
        self._no_schemas: set[int] = set()  # The ids of data, and of maps from names to schemas.
        self._references: list[tuple[Written, str, str]] = []  # With its key and its keyword.
        self._slips: list[Slip] = []

    def run(self) -> list[Slip]:
        root = self._documents.root
        self._walk(root.root, (), root, "")
        for reference in self._references:  # The list grows meanwhile.
            self._follow(*reference)
        if any(sub.misspelt for sub in self._subs.values()):
            find_contexts(self._subs)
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
            sub = self._subs[id(raw)] = Written(raw, path, resource, holder)
            inner = []
            for key in list(raw):
                if key in HOLD_DATA and isinstance(data := raw[key], dict | list):
                    self._no_schemas.update(map(id, data if isinstance(data, list) else [data]))
                if not (keyword := keyword_meant(key)) or not self._read_keyword(sub, key, keyword):
                    continue
                if keyword in REFERENCES:
                    self._references.append((sub, key, keyword))
                elif KINDS.get(keyword) in ("schema", "schemas", "map"):
                    if KINDS[keyword] == "map":
                        self._no_schemas.add(id(raw[key]))
                    for each, steps in held_by(keyword, raw[key]):
                        inner.append((each, (path, key, *steps), resource, keyword))
                        if key == keyword and keyword not in DEFINITIONS:
                            sub.applied.append((keyword, each))
            pending += reversed(inner)

    def _read_keyword(self, sub: Written, key: str, keyword: str) -> bool:
        """Put the value under `key` right. Return whether the key is still there, and counts."""
        raw, written = sub.raw, sub.raw[key]
        if key != keyword and self._is_exact:
            return False
        if written is None and keyword != "const":
            del raw[key]
            if keyword not in ("description", ORDERING):
                self._note(sub, key, "is null, and is read as absent", "Remove it")
            return False
        meant = value_meant(keyword, written, raw, sub.resource.dialect)
        if key != keyword:
            if why := self._why_ignored(sub, keyword, meant):
                if keyword not in CONSTRAIN_NOTHING:
                    self._note_misspelt(sub, key, keyword, f"has no effect, since {why}", "ignored")
                return False
            if raw.get(keyword) is not None:  # That says the same.
                del raw[key]
                self._note(sub, key, f'repeats "{keyword}"', "Remove it", True)
                return False
            sub.misspelt[key] = keyword
        if meant != written:
            self._correct(sub, key, keyword, meant)
        return key in raw

    def _correct(self, sub: Written, key: str, keyword: str, meant: Any) -> None:
        """Replace the value under `key` with the one that was meant, and note the slip."""
        raw, written = sub.raw, sub.raw[key]
        raw[key] = meant
        shown = json.dumps(written)[:60]
        if keyword == "type" and (typed := type_schema(written)) is not None:
            raw.update({name: each for name, each in typed.items() if name not in (*raw, "type")})
            fix = f"Write {json.dumps(typed)[1:-1]}" if typed else "Remove it"
            self._note(sub, key, f"is {shown}, which is no JSON type", fix)
            if not typed:
                del raw[key]
                sub.misspelt.pop(key, None)
        elif KINDS[keyword] in ("map", "schemas") and written:
            self._note(sub, key, "holds a [], which is read as {}", "Write {}")
        else:
            right = json.dumps(meant)[:60]
            self._note(sub, key, f"is {shown}, read as {right}", f"Write {right}")

    def _why_ignored(self, sub: Written, keyword: str, value: Any) -> str | None:
        """Return why a misspelt keyword with this value stays an annotation, if it does."""
        if sub.resource.dialect is not DEFAULT and keyword != ORDERING:
            return '"$schema" names a draft in which it is no keyword'
        if not fits(keyword, value) or (keyword == "$ref" and not self._is_reference(sub, value)):
            return f'its value does not suit "{keyword}"'
        if keyword in ("allOf", "additionalProperties") and (name := self._forbidden_key(sub)):
            return f'it would forbid the declared key "{name:.60}"'
        for key, other in sub.raw.items():
            if sub.misspelt.get(key, key) == keyword and other is not None:
                if value_meant(keyword, other, sub.raw, sub.resource.dialect) != value:
                    return f'"{key}" beside it says otherwise'
        return None

    def _forbidden_key(self, sub: Written) -> str | None:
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

    def _is_reference(self, sub: Written, text: str) -> bool:
        """Other tools use "ref" for the name of a table or a model."""
        return text.startswith("#/") or bool(text and self._resolve(sub, "$ref", text))

    def _resolve(self, sub: Written, keyword: str, reference: object) -> tuple[Any, ...] | None:
        try:
            return self._documents.resolve(keyword, reference, (sub.path, keyword), (sub.resource,))
        except ConstraintError:
            return None

    def _follow(self, sub: Written, key: str, keyword: str) -> None:
        if target := self._resolve(sub, keyword, sub.raw[key]):
            raw, path, resource = target
            steps = (*path[0][1:][-1:], path[-1]) if path else ()
            self._walk(raw, path, resource, next((s for s in steps if s in _MAY_BE_REQUIRED), ""))
            if key == keyword:
                sub.applied.append((keyword, raw))

    def _respell(self, sub: Written) -> None:
        for key, keyword in list(sub.misspelt.items()):
            if rival := loosened_by(keyword, sub.raw[key], sub):
                del sub.misspelt[key]
                problem = (
                    f'is unknown to validators, and reading it as "{keyword}" could allow what '
                    f'"{rival}" forbids'
                )
                self._note_misspelt(sub, key, keyword, problem, "refused")
            elif keyword != ORDERING:
                problem = f'is read as "{keyword}", but other validators ignore it'
                self._note_misspelt(sub, key, keyword, problem, "read")
        if sub.misspelt:  # The order of keywords decides that of merged properties.
            members = {sub.misspelt.get(key, key): value for key, value in sub.raw.items()}
            sub.raw.clear()
            sub.raw.update(members)

    def _repoint(self, sub: Written, key: str) -> None:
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

    def _read_required(self, sub: Written) -> None:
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

    def _note(self, sub: Written, key: str, problem: str, fix: str, *more: Any) -> None:
        self._slips.append(Slip(sub.raw, (sub.path, key), f'"{key:.60}" {problem}', fix, *more))

    def _note_misspelt(
        self, sub: Written, key: str, keyword: str, problem: str, outcome: str
    ) -> None:
        fix = f'Write "{keyword}"' + f', or "_{key:.60}" to switch it off' * (outcome != "read")
        self._note(sub, key, problem, fix, True, outcome)


def _respelt(raw: object) -> dict[str | None, Any]:
    members = raw.items() if isinstance(raw, dict) else ()
    return {keyword_meant(key): value for key, value in members if value is not None}


def _order_properties(raw: dict[str, Any]) -> None:
    properties, names = raw.get("properties"), raw.get(ORDERING)
    if isinstance(properties, dict) and fits(ORDERING, names):
        first = {name: properties[name] for name in names or () if name in properties}
        raw["properties"] = first | properties
